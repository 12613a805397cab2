//! `port GFX`.

use serde_json::Value;
use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_deploy::port::shapes;
use shimforge_interpreter::{CodeObject, Program};
use shimforge_model::catalogue;
use shimforge_model::gfx::Gfx;
use shimforge_model::manifest::Manifest;

use crate::support::{Outcome, Sandbox};

fn with_stack() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_stack(shimforge_testkit::windows_stack());
    sandbox
}

fn manifest(sandbox: &Sandbox) -> Manifest {
    Manifest::read(&sandbox.path("out/manifest.json")).unwrap()
}

fn outcomes(report: &Value) -> Vec<&str> {
    let checks = report["checks"].as_array().unwrap().iter();
    checks.map(|check| check["outcome"].as_str().unwrap()).collect()
}

#[test]
fn a_new_target_is_checked_and_joins_the_stack() {
    let sandbox = with_stack();
    let before = manifest(&sandbox);
    let ported = sandbox.run(&["port", "RX", "5700", "XT", "--json"]).succeeds();
    let report = ported.never_says("ZLUDA cannot").json();

    assert_eq!((&report["gfx"], &report["executed"]), (&"gfx1010".into(), &true.into()));
    let replays = catalogue::load().unwrap().shims.iter().filter(|shim| shim.port.is_some());
    assert_eq!(outcomes(&report), vec!["pass"; 2 + replays.count()], "{report:#}");
    assert_eq!(report["routes"]["gemm"], "own");
    assert!(
        report["toolchain_toml"].as_str().unwrap().starts_with(r#"gfx = ["gfx1010", "gfx1030""#)
    );
    assert!(report["next"][1].as_str().unwrap().contains("smoke --device gpu"));

    let after = manifest(&sandbox);
    assert!(after.check(&sandbox.path("out")).unwrap().is_empty());
    assert_eq!(after.gfx[1..], before.gfx);
    assert_eq!(after.files.len(), before.files.len() + 2);
    let objects = [("gfx1010.hsaco", &report), ("cudnn/gfx1010.hsaco", &report["shims"][0])];
    for (name, reported) in objects {
        let entry = after.file(&format!("bin/kernels/{name}")).unwrap();
        assert_eq!(entry.sha256.to_string(), reported["sha256"]);
    }

    let build = |gfx: &str| {
        sandbox.run(&["build", "--gfx", gfx]).succeeds();
        assert!(manifest(&sandbox).check(&sandbox.path("out")).unwrap().is_empty());
        Gfx::join(&manifest(&sandbox).gfx)
    };
    assert_eq!(build("gfx1200"), "gfx1010, gfx1200");
    files::create_dir(&sandbox.path("app")).unwrap();
    sandbox.run(&["install", "app"]).succeeds();
    for (name, reported) in objects {
        let installed = sandbox.read(&format!("app/kernels/{name}"));
        assert_eq!(Sha256::of(installed).to_string(), reported["sha256"]);
    }
    sandbox.run(&["port", "gfx1200", "--remove"]).succeeds().says("has not added");
    sandbox.run(&["port", "--remove", "gfx1010"]).succeeds().says("no longer");
    for (name, reported) in objects {
        let listing = format!("reference/listings/{}.s", reported["sha256"].as_str().unwrap());
        for path in [format!("bin/kernels/{name}"), listing] {
            assert!(!sandbox.path("out").join(&path).exists(), "{path}");
        }
    }
    assert_eq!(build("gfx1200"), "gfx1200");
}

#[test]
fn a_wave64_target_compiles_and_is_not_called_correct() {
    let sandbox = with_stack();
    (sandbox.run(&["port", "GFX906"]).succeeds())
        .says("not executed: gfx906 is a wave64 target")
        .says("gemm_tiled_f32")
        .says("cuDNN's code object has")
        .says("GEMM route")
        .says("toolchain.toml")
        .says("warning: ZLUDA cannot run CUDA kernels on gfx906")
        .says("--gfx gfx906 --zluda none")
        .never_says("is correct");
    assert!(sandbox.path("out/bin/kernels/gfx906.hsaco").is_file());
}

#[test]
fn a_failed_check_leaves_the_stack_as_it_was() {
    let sandbox = with_stack();
    let before = sandbox.read("out/manifest.json");
    let mut command = sandbox.tool(&["port", "gfx1010"]);
    command.env("SHIMFORGE_REFERENCE_FAULT", "crash");
    Outcome::of(&mut command).exits(1).says("gfx1010 failed").never_says("toolchain.toml");
    assert_eq!(sandbox.read("out/manifest.json"), before);
    assert!(!sandbox.path("out/bin/kernels/gfx1010.hsaco").exists());
}

#[test]
fn a_code_object_for_another_target_is_refused() {
    let sandbox = with_stack();
    let mut command = sandbox.tool(&["port", "gfx1034"]);
    // The wrong object must not reach the real cache of finished steps.
    command.env("SHIMFORGE_WORK", sandbox.path("work"));
    let edits = format!("{} s/arch=gfx1034/arch=gfx1030/", sandbox.trivial_kernels());
    command.env("CCC_OVERRIDE_OPTIONS", edits);
    Outcome::of(&mut command)
        .exits(1)
        .says("asked for gfx1034, but its code object is for gfx1030");
}

#[test]
fn a_wrong_tiled_kernel_fails_the_multi_tile_check() {
    let stack = shimforge_testkit::windows_stack();
    let object = std::fs::read(stack.join("bin/kernels/gfx1030.hsaco")).unwrap();
    let listing = stack.join(format!("reference/listings/{}.s", Sha256::of(&object)));
    let listing = std::fs::read_to_string(listing).unwrap();
    let planted = listing.replace("v_dot2c_f32_f16", "v_fmac_f32");
    let program = Program::new(CodeObject::parse(&object).unwrap(), planted);
    let check = shapes::check(&program, "gfx1030".parse().unwrap());
    assert_eq!(check.outcome.to_string(), "wrong");
    assert!(check.detail.starts_with("F16 150x133x70 on the Tiled path: C["), "{}", check.detail);
}

#[test]
fn bad_targets_are_usage_errors_and_build_nothing() {
    let sandbox = Sandbox::new();
    sandbox.run(&["port", "gfx1210"]).exits(2).says("the nearest is `gfx1201`").says("gfx.rs");
    sandbox.run(&["port", "RTX 4090"]).exits(2).says("docs/porting.md");
    sandbox.run(&["port", "Vega 8"]).exits(2).says("`doctor` shows").never_says("gfx9");
    sandbox.run(&["port", "Steam Deck", "--remove"]).exits(1).says("Steam Deck is gfx1033");
    sandbox.run(&["port", "gfx1010,gfx1034"]).exits(2).says("one target at a time");
    sandbox.run(&["port", "gfx11-generic"]).exits(2).says("exact target");
    sandbox.run(&["port", "gfx700"]).exits(2).says("gfx801");
    sandbox.run(&["port"]).exits(2).says("GFX");
    assert!(!sandbox.path("out").exists());
}

#[test]
fn zluda_is_said_to_serve_only_rdna() {
    let warns = |name: &str| name.parse::<Gfx>().unwrap().beyond_zluda().is_some();
    assert!(["gfx803", "gfx906", "gfx90c", "gfx942"].into_iter().all(warns));
    assert!(Gfx::radeons().all(|gfx| gfx.beyond_zluda().is_none()));
}

/// The SDK is missing, so each run stops before it compiles.
#[cfg(unix)]
#[test]
fn a_release_is_for_every_rdna_target_unless_the_user_lists_some() {
    let sandbox = Sandbox::new();
    let targets = |more: &[&str]| {
        let line = ["dist", "--target", "linux", "--sdk", "rocm-7.2", "--offline"];
        let stopped = sandbox.run(&[&line, more].concat()).exits(1).says("rocm_sdk");
        let said = stopped.stderr.lines().find_map(|line| line.split_once("Releasing for "));
        Gfx::parse_list(said.unwrap().1).unwrap()
    };
    let all = targets(&[]);
    for card in ["RX 6400", "RX 5700", "680M", "860M", "Steam Deck", "RX 9070"] {
        assert!(all.contains(&Gfx::of_card(card).unwrap()), "{card}");
    }
    assert_eq!(all, Vec::from_iter(Gfx::radeons()));
    sandbox.write("other.toml", "[limits]\nattempts = 2");
    assert_eq!(targets(&["--config", "other.toml"]), all);
    sandbox.write("mine.toml", "gfx = ['gfx1100']");
    assert_eq!(Gfx::join(&targets(&["--config", "mine.toml"])), "gfx1100");
    assert_eq!(Gfx::join(&targets(&["--gfx", "gfx1031"])), "gfx1031");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "compiles ten more targets: cargo xtask test --full"]
fn every_target_of_a_release_compiles_without_spills_and_computes() {
    let (sandbox, all) = (Sandbox::new(), Gfx::join(&Vec::from_iter(Gfx::radeons())));
    sandbox.run(&["build", "--target", "linux", "--sdk", "none", "--gfx", &all]).succeeds();
    let objects = files::list(&sandbox.path("out/lib/kernels")).unwrap();
    assert_eq!(objects.len(), 2 * Gfx::radeons().count());
    for (name, path) in objects {
        let object = CodeObject::parse(&std::fs::read(path).unwrap());
        for kernel in object.unwrap().kernels() {
            let waste = [kernel.vgpr_spills, kernel.sgpr_spills, kernel.scratch_bytes];
            assert_eq!(waste, [0; 3], "{name}: {} spills or uses scratch", kernel.name);
        }
    }
    for gfx in Gfx::radeons() {
        let line = ["bench", "gemm", "conv", "--runs", "1", "--device", "reference", "--json"];
        let measured = sandbox.run_with(&[("SHIMFORGE_REFERENCE_GFX", gfx.name())], &line);
        let measured = measured.succeeds().json();
        let mut rows = measured["results"].as_array().unwrap().iter();
        assert!(rows.len() > 0 && rows.all(|row| row["routes"]["own"].is_number()), "{gfx}");
    }
}

#[test]
fn the_guide_lists_every_card() {
    let guide =
        std::fs::read_to_string(shimforge_testkit::checkout().join("docs/porting.md")).unwrap();
    for gfx in Gfx::all().filter(|gfx| !gfx.cards().is_empty()) {
        let row = format!("| {gfx} | {} |", gfx.cards().join(", "));
        assert!(guide.contains(&row), "docs/porting.md lacks the row {row}");
    }
}
