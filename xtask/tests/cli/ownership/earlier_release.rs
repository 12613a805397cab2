//! Stacks whose records are in version 1 of their formats.

use serde_json::json;
use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_model::gfx::Gfx;
use shimforge_model::manifest::Manifest;

use super::stack::write_python_sdk;
use crate::support::fixtures::dll;
use crate::support::{Sandbox, snapshot};

/// Builds a stack, and gives it the ledger of version 1, which has paths and no hashes.
fn with_old_records(sandbox: &Sandbox, lines: &[&[&str]]) {
    lines.iter().for_each(|line| drop(sandbox.run(line).succeeds()));
    let paths = snapshot(&sandbox.path("out")).into_iter().map(|(path, _)| path);
    let paths = Vec::from_iter(paths.filter(|path| path.contains('/')));
    let ledger = json!({ "schema_version": 1, "paths": paths });
    sandbox.write("out/.shimforge/files.json", ledger.to_string());
}

#[test]
fn its_ported_target_bridge_and_sdk_stay_even_if_it_was_killed_without_a_manifest() {
    let sandbox = Sandbox::new();
    write_python_sdk(&sandbox, "env");
    sandbox.write("old.dll", dll("old.dll", &["f"], &[("hipblas.dll", "hipblasGemmEx_v2")]));
    sandbox.write("my.toml", "gfx = ['gfx1200']");
    let build = ["build", "--sdk", "env", "--gfx", "gfx1030,gfx1200"];
    let root = sandbox.run(&[&build[..], &["--json"]].concat()).json()["sdk_root"].clone();
    for was_killed in [false, true] {
        with_old_records(&sandbox, &[&["abi", "old.dll"]]);
        let before = snapshot(&sandbox.path("out"));
        let bridge = json!({ "sha256": Sha256::of(sandbox.read("out/bin/hipblas.dll")), "abi": 2 });
        let bridges = json!({ "schema_version": 1, "files": { "hipblas.dll": bridge } });
        sandbox.write("out/.shimforge/abi.json", bridges.to_string());
        let sdk = json!({ "schema_version": 1, "root": root });
        sandbox.write("out/.shimforge/sdk.json", sdk.to_string());
        if was_killed {
            let staged = sandbox.path("out/.shimforge/staging/manifest.json");
            files::rename(&sandbox.path("out/manifest.json"), &staged).unwrap();
        }
        sandbox.run(&["build", "--config", "my.toml"]).succeeds();
        assert_eq!(snapshot(&sandbox.path("out")), before);
        assert_eq!(
            files::children(&sandbox.path("out/.shimforge")).len(),
            2,
            "a ledger and a lock"
        );
    }
    sandbox.run(&["port", "gfx1030", "--remove"]).succeeds();
    let manifest = Manifest::read(&sandbox.path("out/manifest.json")).unwrap();
    assert_eq!(Gfx::join(&manifest.gfx), "gfx1200");
}

#[test]
fn a_file_with_no_recorded_hash_is_kept_and_a_later_ledger_is_refused() {
    let (sandbox, build) = (Sandbox::new(), ["build", "--gfx", "gfx1200"]);
    with_old_records(&sandbox, &[&build]);
    let before = snapshot(&sandbox.path("out"));
    let shipped = sandbox.write("out/bin/cublas64_12.dll", "the manifest has its hash");
    sandbox.write("out/reference/bin/rocblas.dll", "ours or not");
    sandbox.run(&build).exits(1).says("cublas64_12.dll is in the way");
    files::remove(&shipped).unwrap();
    sandbox.run(&build).succeeds().says("Kept");
    assert_eq!(snapshot(&sandbox.path("out")), before);
    let backup = format!("out/.shimforge/backups/{}", Sha256::of("ours or not").short());
    assert_eq!(sandbox.read(&format!("{backup}/reference/bin/rocblas.dll")), b"ours or not");

    sandbox.write("out/.shimforge/files.json", r#"{ "schema_version": 3 }"#);
    sandbox.run(&build).exits(1).says("format version 3");
}

#[test]
fn clean_keeps_a_joined_sdk_though_the_cache_has_no_record_of_who_uses_it() {
    let sandbox = Sandbox::new();
    write_python_sdk(&sandbox, "env");
    sandbox.run(&["env", "--sdk", "env"]).succeeds();
    let unpacked = sandbox.path("cache/unpacked");
    let record = files::children(&unpacked).into_iter().find(|it| it.0.ends_with(".joined.json"));
    files::remove(&record.unwrap().1).unwrap();
    sandbox.run(&["clean"]).succeeds().never_says("Removing");
    sandbox.run(&["clean", "--all", "--dry-run"]).succeeds().says("unpacked");
}
