//! The user's files in and around `<out>`, and a stack's SDK, with the tool's own commands.

use std::fs;

use shimforge_base::files;
use shimforge_base::owned::seal;
use shimforge_model::manifest::Manifest;

use crate::port_pack::{ROCBLAS, pack};
use crate::support::fixtures::{HIP_6_4, ROCM_7_2, under, write_tree};
use crate::support::{Outcome, Sandbox, snapshot};

/// A Python environment with AMD's wheels, which `--sdk` joins in the cache.
pub(super) fn write_python_sdk(sandbox: &Sandbox, name: &str) {
    let (core, libraries) = ROCM_7_2.clone();
    let wheels = [under("_rocm_sdk_core", core), under("_rocm_sdk_libraries_custom", libraries)];
    write_tree(sandbox, &format!("{name}/Lib/site-packages"), &wheels.concat());
}

fn build(sandbox: &Sandbox, more: &[&str]) -> Outcome {
    sandbox.run(&[&["build", "--gfx", "gfx1200"], more].concat())
}

#[test]
fn an_edited_file_stops_a_build_that_needs_its_place_and_outlives_one_that_does_not() {
    let sandbox = Sandbox::new();
    build(&sandbox, &[]).succeeds();
    for name in ["bin/cublas64_12.dll", "reference/bin/rocblas.dll", "SHA256SUMS", "manifest.json"]
    {
        let edited = sandbox.write(&format!("out/{name}"), "mine");
        let before = snapshot(&sandbox.path("out"));
        build(&sandbox, &["--gfx", "gfx1100"]).exits(1).says(name).says("has changed since");
        assert_eq!(snapshot(&sandbox.path("out")), before);
        files::remove(&edited).unwrap();
    }
    sandbox.write("out/bin/kernels/gfx1200.hsaco", "mine");
    build(&sandbox, &["--gfx", "gfx1100"])
        .succeeds()
        .says("gfx1200.hsaco is not part of the stack");
    assert_eq!(sandbox.read("out/bin/kernels/gfx1200.hsaco"), b"mine");
}

#[test]
fn a_pack_stays_through_builds_and_stops_one_that_it_does_not_fit() {
    let sandbox = Sandbox::new();
    write_tree(&sandbox, "six", &HIP_6_4);
    write_tree(&sandbox, "pack", &pack(&ROCBLAS, "TensileLibrary_lazy_gfx1031.dat"));
    write_python_sdk(&sandbox, "env");
    sandbox.run(&["port", "--pack", "pack", "--sdk", "six", "--gfx", "gfx1200"]).succeeds();
    for sdk in ["none", "six"] {
        build(&sandbox, &["--sdk", sdk]).succeeds().never_says("not part of the stack");
        assert!(sandbox.read("out/bin/rocblas.dll") == *ROCBLAS);
    }
    let before = snapshot(&sandbox.path("out"));
    for other in [["--sdk", "env"], ["--target", "linux"]] {
        build(&sandbox, &other).exits(1).says("port --remove-pack");
        assert_eq!(snapshot(&sandbox.path("out")), before);
    }
    sandbox.run(&["port", "--remove-pack"]).succeeds();
    build(&sandbox, &["--sdk", "env"]).succeeds();
}

#[test]
fn a_joined_sdk_is_kept_or_made_again_and_never_gives_way_to_the_reference_device() {
    let sandbox = Sandbox::new();
    write_python_sdk(&sandbox, "env");
    let root = build(&sandbox, &["--sdk", "env", "--json"]).succeeds().json()["sdk_root"].clone();
    assert_eq!(build(&sandbox, &["--json"]).succeeds().json()["sdk_root"], root);
    let rocblas = std::path::Path::new(root.as_str().unwrap()).join("bin/rocblas.dll");
    let clean = |more: &[&str]| {
        let mut tool = sandbox.tool(&[&["clean", "--out", "another"], more].concat());
        Outcome::of(tool.env("SHIMFORGE_WORK", sandbox.path("work"))).succeeds();
        rocblas.exists()
    };
    assert!(clean(&[]) && !clean(&["--all"]));
    sandbox
        .run(&["env", "--shell", "bash"])
        .succeeds()
        .says("Joining")
        .says(root.as_str().unwrap());

    // Now only the stack leads to it.
    files::remove(&sandbox.path("env")).unwrap();
    assert!(clean(&[]) && !clean(&["--all"]));
    for line in [&["run", "--", "cmd"][..], &["smoke"]] {
        sandbox.run(line).exits(1).says("is gone").says("--device reference");
    }
    sandbox.run(&["run", "--device", "reference", "--dry-run", "--", "cmd"]).succeeds();
    build(&sandbox, &[]).exits(1).says("is gone").says("--sdk none");
    build(&sandbox, &["--sdk", "none"]).succeeds();
    assert_eq!(Manifest::read(&sandbox.path("out/manifest.json")).unwrap().inputs.sdk, None);
}

#[test]
fn clean_removes_a_joined_sdk_once_nothing_leads_to_it() {
    let sandbox = Sandbox::new();
    write_python_sdk(&sandbox, "env");
    sandbox.run(&["env", "--sdk", "env"]).succeeds();
    sandbox.run(&["clean"]).succeeds().never_says("Removing");
    sandbox.write("env/Lib/site-packages/_rocm_sdk_core/bin/newer.dll", "");
    sandbox.run(&["clean"]).succeeds();
    assert_eq!(files::children(&sandbox.path("cache/unpacked")), []);
}

#[test]
fn a_report_replaces_only_an_unchanged_report() {
    let sandbox = crate::support::stand_ins::with_stack();
    let smoke = || sandbox.run(&["smoke", "--only", "files", "--junit", "junit.xml"]);
    smoke().succeeds();
    smoke().succeeds().never_says("Kept");
    sandbox.run(&["smoke", "--only", "files", "--junit", "out/logs/smoke.xml"]).succeeds();
    sandbox.write("out/logs/smoke.json", "my notes");
    smoke().succeeds().says("Kept");
    let kept = files::list(&sandbox.path("out/.shimforge/backups")).unwrap();
    assert_eq!(Vec::from_iter(kept.iter().map(|it| fs::read(&it.1).unwrap())), [b"my notes"]);

    let edited = [b" ", &sandbox.read("junit.xml")[..]].concat();
    sandbox.write("junit.xml", &edited);
    smoke().exits(2).says("name another file");
    sandbox.run(&["doctor", "--report=junit.xml", "--out", "none"]).exits(2).says("name another");
    assert_eq!(sandbox.read("junit.xml"), edited);
}

#[test]
fn a_log_replaces_only_an_unchanged_log() {
    let sandbox = Sandbox::new();
    let log = |text: &str| {
        let _log = seal::Log::start(&sandbox.path("logs/a.log")).unwrap();
        sandbox.write("logs/a.log", text);
    };
    log("first\n");
    log("second\n");
    let annotated = [&sandbox.read("logs/a.log")[..], b"my note"].concat();
    sandbox.write("logs/a.log", &annotated);
    log("third\n");
    assert_eq!(files::children(&sandbox.path("logs")).len(), 2);
    assert_eq!(sandbox.read("logs/a.kept-1.log"), annotated);
    assert!(sandbox.read("logs/a.log").starts_with(b"third\n"));
}
