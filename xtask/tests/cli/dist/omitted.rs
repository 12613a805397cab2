//! What a release leaves out, and what it must not depend on.

use std::collections::BTreeSet;

use serde_json::Value;
use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_base::step::Artifact;
use shimforge_build::stage::{Item, Stage};
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::manifest::Origin;

use super::{dist, unpack, verify, with_key};
use crate::support::fixtures::{dll, sdk_config, tree, wheels, zip};
use crate::support::server::Server;
use crate::support::{Sandbox, run_in};

const SOURCELESS: &str = "bin/nvcudart_hybrid64.dll";
const FROM_PACK: &str = "bin/rocblas/library/TensileLibrary_lazy_gfx1031.dat";
const PINNED: [&str; 8] =
    ["--config", "pins.toml", "--sdk", "test", "--zluda", "release", "--gfx", "gfx1200"];

/// Serves an SDK, and a ZLUDA whose driver library has these imports.
fn serve(sandbox: &Sandbox, imports: &[(&str, &str)]) -> Server {
    let server = Server::start();
    let pins: Vec<_> = wheels().iter().map(|(name, bytes)| server.serve(name, bytes)).collect();
    let zluda = zip(&tree(&[
        ("zluda/nvcuda.dll", &dll("nvcuda.dll", &["cuInit"], imports)),
        ("zluda/nvcudart_hybrid64.dll", &dll("nvcudart_hybrid64.dll", &["hybrid"], &[])),
    ]));
    let release = server.serve("zluda.zip", &zluda);
    sandbox.write(
        "pins.toml",
        format!("{}[zluda]\nrelease = {release}\n", sdk_config("wheels", &pins)),
    );
    server
}

/// As `port --pack` does, from `packs/pack.zip`.
fn add_pack(sandbox: &Sandbox) {
    let archive = zip(&tree(&[
        ("library/TensileLibrary_lazy_gfx1031.dat", b"community"),
        ("library/Kernels.so-000-gfx1031.hsaco", b"code"),
    ]));
    let origin =
        Origin::Prebuilt { from: "pack.zip".to_owned(), sha256: Some(Sha256::of(&archive)) };
    sandbox.write("packs/pack.zip", archive);
    let file = Artifact::of_file(&FROM_PACK[4..], &sandbox.write("index", "community")).unwrap();
    let stack = Stack { root: sandbox.path("out"), target: Platform::Windows };
    Stage::open(&stack)
        .unwrap()
        .amend("port --pack", &[Item::shipped("bin", file, origin)])
        .unwrap();
}

#[test]
fn left_out_files_and_the_sdk_are_fetched_by_pin_and_the_signature_still_holds() {
    let sandbox = with_key();
    let server =
        serve(&sandbox, &[("amdhip64_7.dll", "hipInit"), ("nvcudart_hybrid64.dll", "hybrid")]);
    sandbox.run(&[&["build"][..], &PINNED].concat()).succeeds();
    add_pack(&sandbox);
    let release = sandbox.path("release");
    let manifest = unpack(&dist(&sandbox, &PINNED), &release);
    let omitted: Vec<_> = manifest.omitted().iter().map(|it| it.file.path.as_str()).collect();
    assert_eq!(omitted, [SOURCELESS, FROM_PACK]);
    assert!(release.join("bin/nvcuda.dll").exists() && !release.join(SOURCELESS).exists());
    verify(&sandbox, &release).succeeds();
    run_in(&release, "sha256sum", &["--check", "--strict", "SHA256SUMS"]);

    let bom: Value = serde_json::from_slice(&sandbox.read("release/sbom.cdx.json")).unwrap();
    let components = bom["components"].as_array().unwrap().iter();
    let names: BTreeSet<_> = components.map(|it| it["name"].as_str().unwrap()).collect();
    for name in
        ["serde", "shimforge-cublas", "rocm_sdk_core", "ZLUDA", "clang", "rustc", SOURCELESS]
    {
        assert!(names.contains(name), "{name}");
    }
    assert!(!names.contains("proptest") && !names.contains("shimforge-reference"));

    // Another machine: an empty cache, and no config.
    let there =
        |args: &[&str]| sandbox.run(&[&["--out", "release", "--cache", "theirs"], args].concat());
    files::create_dir(&sandbox.path("app")).unwrap();
    server.take_requests();
    there(&["install", "app", "--offline"]).exits(1).says("leaves out").says("--offline");
    assert!(server.take_requests().is_empty());
    there(&["install", "app"]).succeeds().says("pack.zip with --mirror");
    assert_eq!(server.take_requests().len(), 4, "three wheels and ZLUDA");
    assert_eq!(
        sandbox.read("app/nvcudart_hybrid64.dll"),
        sandbox.read(&format!("out/{SOURCELESS}"))
    );
    let fetched = there(&["fetch", "--mirror", "packs", "--json"]);
    let fetched = fetched.succeeds().says("the manifest pins it").json();
    assert!(fetched["sdk_root"].as_str().unwrap().contains("theirs"));
    assert_eq!(sandbox.read(&format!("release/{FROM_PACK}")), b"community");
    verify(&sandbox, &release).succeeds().never_says("left out");

    for command in [&["smoke", "--only", "files"][..], &["run", "--dry-run", "--", "cmd"]] {
        files::remove(&release.join(SOURCELESS)).unwrap();
        there(command);
        assert!(release.join(SOURCELESS).exists(), "{command:?}");
    }

    let asked = [&PINNED[..], &["--with-sourceless", "--with-amd-files"]].concat();
    let whole = sandbox.path("whole");
    assert!(unpack(&dist(&sandbox, &asked), &whole).omitted().is_empty());
    for path in [SOURCELESS, FROM_PACK, "sdk/bin/rocblas.dll"] {
        assert!(whole.join(path).is_file(), "{path}");
    }
    verify(&sandbox, &whole).succeeds();
    sandbox.run(&["doctor", "--out", "whole"]).says("the release carries it");
}

#[test]
fn a_release_that_loads_only_with_an_sdk_on_path_is_refused() {
    let sandbox = with_key();
    let imports =
        [("rocblas.dll", "rocblas_sgemm"), ("zlib1.dll", "inflate"), ("cublas64_12.dll", "absent")];
    let _server = serve(&sandbox, &imports);
    // A stray file in the stack does not ship, so it satisfies no import.
    sandbox.write("out/bin/zlib1.dll", dll("zlib1.dll", &["inflate"], &[]));
    let refused = sandbox.run(&[&["dist"][..], &PINNED].concat()).exits(1);
    refused
        .says("rocblas.dll, which nvcuda.dll needs")
        .says("zlib1.dll, which")
        .says("lacks absent");
    assert!(files::children(&sandbox.path("out")).iter().all(|(name, _)| !name.ends_with(".zip")));
}

#[test]
fn a_release_with_multi_arch_wheels_has_their_kernel_packs_and_pins_only_its_devices() {
    let sandbox = with_key();
    let server = crate::multi_arch::serve(&sandbox, true);
    let flags = ["--config", "my.toml", "--sdk", "test", "--gfx", "gfx1010"];
    unpack(&dist(&sandbox, &[&flags[..], &["--with-amd-files"]].concat()), &sandbox.path("whole"));
    assert!(sandbox.path("whole/sdk/.kpack/blas_lib_gfx1010.kpack").is_file());

    // Another machine, whose gfx list is the default, which lacks this target.
    unpack(&dist(&sandbox, &flags), &sandbox.path("release"));
    server.take_requests();
    let fetched = sandbox.run(&["fetch", "--out", "release", "--cache", "theirs", "--json"]);
    assert_eq!(fetched.succeeds().json()["sdk"]["rocblas_kernels"]["targets"][0], "gfx1010");
    assert_eq!(server.take_requests().len(), 4);
}
