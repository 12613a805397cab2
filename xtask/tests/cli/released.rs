//! A stack, a cache and an installation that the first release made, opened by today's tool.
//!
//! The release is compiled from git history, and builds its own shims. `ownership::earlier_release`
//! checks the same formats in every run, on records that it writes itself.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use shimforge_base::files;
use shimforge_model::manifest::Manifest;
use shimforge_testkit::checkout;

use crate::support::fixtures::{dll, pin, sdk_config, wheels};
use crate::support::server::Server;
use crate::support::{Outcome, Sandbox, run_in, snapshot};

const RELEASE: &str = "49afdb5";
const SDK: [&str; 4] = ["--config", "my.toml", "--sdk", "test"];

fn released_tool() -> &'static PathBuf {
    static TOOL: OnceLock<PathBuf> = OnceLock::new();
    TOOL.get_or_init(|| {
        let root = checkout().join("target").join(format!("release-{RELEASE}"));
        files::create_dir(&root).unwrap();
        // A shallow clone lacks the commit. `git fetch --unshallow` gets it.
        let archive = root.with_extension("tar");
        run_in(checkout(), "git", &["archive", "--output", archive.to_str().unwrap(), RELEASE]);
        run_in(&root, "tar", &["-xf", archive.to_str().unwrap()]);
        let build = ["build", "--locked", "--no-default-features", "--target-dir", "target"];
        run_in(&root, env!("CARGO"), &build);
        root.join("target/debug/shimforge")
    })
}

/// Runs the release as [`Sandbox::run`] runs today's tool.
fn released(sandbox: &Sandbox, args: &[&str]) -> Outcome {
    let todays = sandbox.tool(args);
    let mut command = Command::new(released_tool());
    command.args(todays.get_args()).current_dir(sandbox.path(""));
    shimforge_base::process::set_variables(&mut command, todays.get_envs());
    Outcome::of(&mut command).succeeds()
}

/// The release's stack in `out`, on an SDK in its cache, with a ported target and a bridge.
fn with_released_stack() -> Sandbox {
    let sandbox = Sandbox::new();
    let wheels = wheels();
    let server = Server::start();
    wheels.iter().for_each(|(name, bytes)| drop(server.serve(name, bytes)));
    let pins = wheels.iter().map(|(name, bytes)| pin(&format!("{}/{name}", server.url), bytes));
    let config = sdk_config("wheels", &Vec::from_iter(pins));
    sandbox.write("my.toml", format!("gfx = ['gfx1200']\n{config}"));
    sandbox.write("old.dll", dll("old.dll", &["f"], &[("hipblas.dll", "hipblasGemmEx_v2")]));
    released(&sandbox, &[&["build"], &SDK[..]].concat());
    released(&sandbox, &["port", "gfx1030", "--config", "my.toml"]);
    released(&sandbox, &["abi", "old.dll", "--config", "my.toml"]);
    sandbox
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn its_stack_is_verified_smoke_tested_and_rebuilt_with_what_was_added() {
    let sandbox = with_released_stack();
    let manifest = || Manifest::read(&sandbox.path("out/manifest.json")).unwrap();
    let paths = || Vec::from_iter(manifest().files.into_iter().map(|entry| entry.path));
    let (before, source) = (paths(), manifest().inputs.source);
    assert!(
        ["bin/hipblas.dll", "bin/kernels/gfx1030.hsaco"]
            .iter()
            .all(|it| before.contains(&(*it).into()))
    );
    sandbox.run(&["verify"]).succeeds();
    let smoke = ["smoke", "--device", "reference", "--only", "files,load,cublas"];
    sandbox.run(&smoke).succeeds();

    sandbox.run(&[&["build", "--offline"], &SDK[..]].concat()).succeeds();
    assert_ne!(manifest().inputs.source, source);
    assert!(before.iter().all(|path| paths().contains(path)), "{before:?} became {:?}", paths());
    sandbox.run(&["verify"]).succeeds();
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn its_cache_serves_without_a_download_or_an_unpacking_and_survives_clean() {
    let sandbox = with_released_stack();
    let entries = || ["cache/downloads", "cache/unpacked"].map(|it| snapshot(&sandbox.path(it)));
    let before = entries();
    let env = sandbox.run(&[&["env", "--offline"], &SDK[..]].concat()).succeeds();
    env.says("cache/unpacked").never_says("Unpacking").never_says("damaged");
    sandbox.run(&["clean", "--config", "my.toml"]).succeeds();
    assert_eq!(entries(), before);
    sandbox.run(&["clean", "--all", "--dry-run"]).succeeds().says("unpacked").says(".whl");
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn its_installation_is_checked_updated_and_undone() {
    let sandbox = with_released_stack();
    for app in ["kept", "updated"] {
        sandbox.write(&format!("{app}/cublas64_12.dll"), "NVIDIA's");
        sandbox.write(&format!("{app}/program.exe"), "the user's");
    }
    let original = snapshot(&sandbox.path("kept"));
    for app in ["kept", "updated"] {
        released(&sandbox, &["install", app]);
        sandbox.run(&["install", app, "--check"]).succeeds().says("up to date");
    }
    sandbox.run(&[&["build", "--offline"], &SDK[..]].concat()).succeeds();
    sandbox.run(&["install", "updated"]).succeeds().says("updated");
    assert!(sandbox.read("updated/cublas64_12.dll") == sandbox.read("out/bin/cublas64_12.dll"));
    for app in ["kept", "updated"] {
        sandbox.run(&["uninstall", app]).succeeds();
        assert_eq!(snapshot(&sandbox.path(app)), original);
    }
}
