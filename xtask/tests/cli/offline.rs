//! `fetch`, as the step before `build --offline`.

use crate::preflight::script;
use crate::support::{Outcome, Sandbox};

/// The tool, with a cargo that records where and how it was run, and then does `body`.
fn fetch(sandbox: &Sandbox, body: &str, args: &[&str]) -> (Outcome, String) {
    let log = sandbox.write("cargo.log", "");
    let record = format!("echo \"$PWD: $*\" >> '{}'\n{body}", log.display());
    let mut tool = sandbox.tool(&[&["fetch", "--json"], args].concat());
    let outcome = Outcome::of(tool.env("CARGO", script(sandbox, "rust/cargo", &record)));
    (outcome.succeeds(), String::from_utf8(sandbox.read("cargo.log")).unwrap())
}

#[test]
fn fetch_has_cargo_download_the_crates_of_everything_that_is_compiled() {
    let sandbox = Sandbox::new();
    shimforge_testkit::windows_stack();
    let (outcome, log) = fetch(&sandbox, "", &[]);
    assert_eq!(outcome.json()["ready_offline"], true, "{outcome}");
    let targets = "--target x86_64-pc-windows-gnu --target x86_64-unknown-linux-gnu";
    let checkout = shimforge_testkit::checkout().canonicalize().unwrap();
    assert_eq!(log, format!("{}: fetch --locked {targets}\n", checkout.display()));

    let zluda = ["--target", "linux", "--zluda", "zluda"];
    sandbox.write("zluda/Cargo.toml", "");
    assert!(!fetch(&sandbox, "", &zluda).1.contains("/zluda: "));
    sandbox.write("zluda/Cargo.lock", "");
    assert!(fetch(&sandbox, "", &zluda).1.contains("/zluda: fetch --locked"));
    assert_eq!(fetch(&sandbox, "", &["--offline"]).1, "");
}

#[test]
fn fetch_says_what_an_offline_build_would_lack() {
    let sandbox = Sandbox::new();
    let (outcome, _) = fetch(&sandbox, "echo 'error: no route' >&2; exit 101", &[]);
    assert_eq!(outcome.json()["ready_offline"], false);
    outcome.says("the crates were not fetched").says("no route");

    let mut tool = sandbox.tool(&["fetch", "--json"]);
    let outcome = Outcome::of(tool.env("SHIMFORGE_CLANG", "absent")).succeeds();
    assert_eq!(outcome.json()["ready_offline"], false);
    outcome.says("a build also needs clang").says("fetch --install-tools");
}

#[test]
fn an_offline_build_without_the_crates_points_to_fetch() {
    let sandbox = Sandbox::new();
    shimforge_testkit::linux_stack();
    sandbox.share_steps("work", |step| step.starts_with("kernels-"));
    let mut tool = sandbox.tool(&["build", "--offline", "--target", "linux", "--gfx", "gfx1200"]);
    tool.env("CARGO_HOME", sandbox.path("empty")).env("SHIMFORGE_WORK", sandbox.path("work"));
    Outcome::of(&mut tool).exits(1).says("run `fetch`");
}
