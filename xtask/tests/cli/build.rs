//! The whole pipeline, and what it does when little or nothing has changed.

use serde_json::Value;
use shimforge_base::files;
use shimforge_binary::pe::Image;
use shimforge_model::layout::Platform;
use shimforge_model::manifest::{Manifest, Origin};

use crate::support::fixtures::{self, sdk_config, tree, under};
use crate::support::server::Server;
use crate::support::{Outcome, Sandbox, run_in, snapshot};

/// A release of ZLUDA in upstream's layout. Only its file names are real.
pub(crate) fn zluda_release() -> Vec<u8> {
    let library = fixtures::dll("nvcuda.dll", &["cuInit"], &[]);
    let names = ["nvcuda.dll", "nvcudart_hybrid64.dll", "trace/cublas64_12.dll"].map(str::to_owned);
    let files = names
        .into_iter()
        .chain(crate::support::overlay_files(Platform::Windows))
        .map(|name| (name, library.clone()));
    fixtures::zip(&under("zluda", files.collect()))
}

/// Serves both test inputs, and names them in `my.toml`.
pub(crate) fn serve_inputs(sandbox: &Sandbox) -> Server {
    let server = Server::start();
    let wheels: Vec<_> =
        fixtures::wheels().iter().map(|(name, bytes)| server.serve(name, bytes)).collect();
    let release = server.serve("zluda.zip", &zluda_release());
    sandbox.write(
        "my.toml",
        format!("{}[zluda]\nrelease = {release}\n", sdk_config("wheels", &wheels)),
    );
    server
}

pub(crate) const WITH_INPUTS: [&str; 8] =
    ["--config", "my.toml", "--sdk", "test", "--zluda", "release", "--gfx", "gfx1200"];

fn ran(outcome: &Outcome) -> Vec<String> {
    let steps = outcome.json()["ran"].as_array().unwrap().clone();
    steps
        .iter()
        .map(|step: &Value| {
            format!("{}: {}", step["step"].as_str().unwrap(), step["reason"].as_str().unwrap())
        })
        .collect()
}

#[test]
fn with_an_sdk_and_zluda_every_step_leaves_its_mark() {
    let sandbox = Sandbox::new();
    let server = serve_inputs(&sandbox);
    sandbox.run(&[&["build"], &WITH_INPUTS[..]].concat()).succeeds().never_says("Left out");

    let manifest = Manifest::read(&sandbox.path("out/manifest.json")).unwrap();
    let origin = |name: &str| {
        manifest.file(&format!("bin/{name}")).unwrap_or_else(|| panic!("no {name}")).origin.clone()
    };
    for name in crate::support::overlay_files(Platform::Windows) {
        assert_eq!(origin(&name), Origin::built("overlay"));
        assert!(Image::read(&sandbox.path("out/bin").join(name)).unwrap().exports.len() > 30);
    }
    let pinned = Origin::Prebuilt {
        from: format!("{}/zluda.zip", server.url),
        sha256: Some(shimforge_base::digest::Sha256::of(zluda_release())),
    };
    assert_eq!([origin("nvcuda.dll"), origin("trace/cublas64_12.dll")], [pinned.clone(), pinned]);
    for name in ["kernels/gfx1200.hsaco", "kernels/cudnn/gfx1200.hsaco"] {
        assert_eq!(origin(name), Origin::built("kernels"));
    }
    assert!(matches!(origin("libhipblas.dll"), Origin::Built { .. }));
    assert_eq!(manifest.inputs.sdk.as_ref().unwrap().pins.len(), 3);
    assert!(["clang", "lld", "rustc"].iter().all(|tool| manifest.tools.contains_key(*tool)));
    assert!(manifest.check(&sandbox.path("out")).unwrap().is_empty());
    run_in(&sandbox.path("out"), "sha256sum", &["--strict", "-c", "SHA256SUMS"])
        .says("manifest.json: OK");

    // Without them, their files go, and the summary says how to get them back.
    let plain = sandbox.run(&["build", "--gfx", "gfx1200"]).succeeds();
    plain.says("--sdk rocm-7.2").says("--zluda release");
    assert!(
        ["nvcuda.dll", "libhipblas.dll", "trace"]
            .iter()
            .all(|name| !sandbox.path("out/bin").join(name).exists())
    );
}

#[test]
fn the_bare_command_builds_and_then_smoke_tests() {
    let sandbox = Sandbox::new();
    let _server = serve_inputs(&sandbox);
    let outcome = sandbox.run(&WITH_INPUTS).succeeds().says("Fetching").says("Unpacking");
    outcome.says("Finished").says("reference device").says("Wine");
}

#[test]
fn only_what_changed_is_rebuilt_and_it_says_why() {
    // A work folder of its own, which has every finished step but the kernels for gfx1034.
    let sandbox = Sandbox::new();
    shimforge_testkit::windows_stack();
    sandbox.share_steps("work", |step| !step.contains("gfx1034"));
    let build = |gfx: &str| {
        let mut tool = sandbox.tool(&["build", "--json", "--gfx", gfx]);
        tool.env("SHIMFORGE_WORK", sandbox.path("work"));
        // Only once the steps that it shares with the checkout are finished.
        let is_new = gfx.contains("gfx1034");
        tool.envs(is_new.then(|| ("CCC_OVERRIDE_OPTIONS", sandbox.trivial_kernels())));
        Outcome::of(&mut tool).succeeds()
    };
    build("gfx1200");
    let modified = || sandbox.path("out/manifest.json").metadata().unwrap().modified().unwrap();
    let (before, again) = (modified(), build("gfx1200"));
    assert_eq!((ran(&again).len(), &again.json()["changed"], modified()), (0, &0.into(), before));

    let mut new = ran(&build("gfx1200 gfx1034"));
    new.sort();
    let kernels = ["kernels for gfx1034", "kernels of cudnn for gfx1034"];
    assert_eq!(new, kernels.map(|step| format!("{step}: not built before")));
    let whole = snapshot(&sandbox.path("out"));
    files::remove(&sandbox.path("out/bin/cublas64_12.dll")).unwrap();
    files::remove(&sandbox.path("out/reference")).unwrap();
    assert_eq!(ran(&build("gfx1200 gfx1034")).len(), 0);
    assert_eq!(snapshot(&sandbox.path("out")), whole);
}

#[test]
fn files_that_the_tool_did_not_write_are_never_touched() {
    let sandbox = Sandbox::new();
    let build = |more: &[&str]| sandbox.run(&[&["build", "--gfx", "gfx1200"], more].concat());
    for name in ["out/manifest.json", "out/bin/cublas64_12.dll"] {
        let theirs = sandbox.write(name, "{ \"theirs\": true }");
        let before = snapshot(&sandbox.path("out"));
        build(&[]).exits(1).says("did not write it");
        assert_eq!(snapshot(&sandbox.path("out")), before);
        files::remove(&theirs).unwrap();
    }
    let mine = tree(&[
        ("bin/app.exe", b"mine"),
        ("bin/kernels/mine", b"mine"),
        ("notes.txt", b"mine"),
        ("reference/x", b"mine"),
    ]);
    fixtures::write_tree(&sandbox, "out", &mine);
    build(&[]).succeeds().says("bin/app.exe is not part of the stack");
    build(&["--target", "linux"]).succeeds();
    assert!(!sandbox.path("out/bin/cublas64_12.dll").exists());
    assert!(mine.iter().all(|(name, bytes)| sandbox.read(&format!("out/{name}")) == *bytes));
}
