//! Kills, full disks, read-only caches and company.

use std::process::Stdio;
use std::time::{Duration, Instant};

use shimforge_base::files;

use crate::build::{WITH_INPUTS, serve_inputs};
use crate::support::fixtures::{self, noise, sdk_config, tree};
use crate::support::server::{Fault, Server};
use crate::support::{Outcome, Sandbox, kill_at_random, run_in, snapshot, through, with_limit};

fn moments(quick: u32) -> u32 {
    if shimforge_testkit::full() { 200 } else { quick }
}

fn timed(run: impl FnOnce()) -> Duration {
    let start = Instant::now();
    run();
    start.elapsed()
}

fn build(more: &'static [&'static str]) -> Vec<&'static str> {
    [&["build"], &WITH_INPUTS[..], more].concat()
}

#[test]
fn a_killed_fetch_is_safe_to_repeat() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    let many = (0..300)
        .map(|index| (format!("_rocm_sdk_more/bin/{index}.co"), noise(index, 1500)))
        .collect();
    let wheels = [fixtures::wheels(), tree(&[("more.whl", &fixtures::zip(&many))])].concat();
    let pins: Vec<_> = wheels.iter().map(|(name, bytes)| server.serve(name, bytes)).collect();
    sandbox.write("my.toml", sdk_config("wheels", &pins));
    server.fail_always(Some(Fault::Slow(Duration::from_millis(5))));
    // With no cargo to fetch crates, the whole run is ours.
    let fetch = || {
        let mut tool = sandbox.tool(&["fetch", "--config", "my.toml", "--sdk", "test", "--json"]);
        tool.env("CARGO", "absent").env("SHIMFORGE_CLANG", "absent");
        tool
    };
    let fetched = || {
        let root =
            Outcome::of(&mut fetch()).succeeds().json()["sdk_root"].as_str().unwrap().to_owned();
        snapshot(std::path::Path::new(&root).parent().unwrap())
    };
    let whole = fetched();
    files::remove(&sandbox.path("cache")).unwrap();
    let within = timed(|| drop(Outcome::of(&mut fetch())));
    let mut interrupted = 0;
    for seed in 0..moments(10) {
        files::remove(&sandbox.path("cache")).unwrap();
        interrupted += u32::from(kill_at_random(&mut fetch(), seed, within));
        assert!(fetched() == whole, "seed {seed}");
    }
    assert!(interrupted > 0);
}

#[test]
fn a_killed_build_is_safe_to_repeat() {
    let sandbox = Sandbox::new();
    let _server = serve_inputs(&sandbox);
    let mine = sandbox.write("out/bin/mine.txt", "mine");
    // Each run turns one stack into the other, so that every file is on the move.
    let lines = [build(&[]), vec!["build", "--target", "linux", "--gfx", "gfx1100"]];
    let built = |line: &Vec<&str>| {
        sandbox.run(line).succeeds();
        snapshot(&sandbox.path("out"))
    };
    let whole = lines.each_ref().map(built);
    let within = timed(|| drop(lines.each_ref().map(|line| sandbox.run(line)))) / 2;
    let mut interrupted = 0;
    for seed in 0..moments(6) {
        let turn = seed as usize % 2;
        interrupted += u32::from(kill_at_random(&mut sandbox.tool(&lines[turn]), seed, within));
        assert!(built(&lines[turn]) == whole[turn], "seed {seed}");
    }
    assert!(interrupted > 0 && mine.is_file());
}

/// Above, every step is finished and only the stack changes. Here the downloads, the bridges and
/// the links are under way, and the killed run's children live on.
#[test]
fn a_killed_first_build_is_safe_to_repeat() {
    let sandbox = Sandbox::new();
    let _server = serve_inputs(&sandbox);
    sandbox.run(&build(&[])).succeeds();
    let whole = snapshot(&sandbox.path("out"));
    let from_nothing = |name: &str| {
        let work = format!("work-{name}");
        let compiles = ["shims-", "kernels-", "reference-device-s-code-"];
        sandbox.share_steps(&work, |step| compiles.iter().any(|start| step.starts_with(start)));
        ["out", "cache"].iter().for_each(|name| files::remove(&sandbox.path(name)).unwrap());
        let mut tool = sandbox.tool(&build(&[]));
        tool.env("SHIMFORGE_WORK", sandbox.path(work));
        tool
    };
    let within = timed(|| drop(Outcome::of(&mut from_nothing("timed")).succeeds()));
    let mut interrupted = 0;
    for seed in 0..if shimforge_testkit::full() { 40 } else { 2 } {
        let mut tool = from_nothing(&seed.to_string());
        interrupted += u32::from(kill_at_random(&mut tool, seed, within));
        Outcome::of(tool.stderr(Stdio::piped())).succeeds();
        assert!(snapshot(&sandbox.path("out")) == whole, "seed {seed}");
    }
    assert!(interrupted > 0);
}

#[test]
fn four_builds_share_a_cache_and_two_share_a_stack() {
    let sandbox = Sandbox::new();
    let server = serve_inputs(&sandbox);
    let lines = [build(&[]), build(&[]), build(&["--out", "b"]), build(&["--out", "c"])];
    std::thread::scope(|scope| {
        lines.iter().for_each(|line| drop(scope.spawn(|| drop(sandbox.run(line).succeeds()))))
    });
    assert_eq!(server.take_requests().len(), 4);
    let first = snapshot(&sandbox.path("out"));
    assert!(["b", "c"].iter().all(|out| snapshot(&sandbox.path(out)) == first));
}

#[test]
fn a_wrong_hash_or_a_full_disk_leaves_the_last_stack_whole() {
    let sandbox = Sandbox::new();
    let server = serve_inputs(&sandbox);
    sandbox.run(&["build", "--target", "linux", "--gfx", "gfx1200"]).succeeds();
    let whole = snapshot(&sandbox.path("out"));
    let one_error = |outcome: Outcome, text: &str| {
        assert_eq!(outcome.exits(1).says(text).stderr.matches("error:").count(), 1);
        assert!(snapshot(&sandbox.path("out")) == whole);
    };
    // No file may pass 4 or 100 KiB, which the wheels and then only the DLLs do.
    for blocks in [8, 200] {
        one_error(with_limit("-f", blocks, &sandbox.tool(&build(&[]))), "the disk is full");
        sandbox.run(&build(&["--out", "elsewhere"])).succeeds();
    }
    server.serve("zluda.zip", b"other bytes");
    one_error(sandbox.run(&build(&["--cache", "empty"])), "does not match its pin");
    sandbox.run(&build(&[])).succeeds();
}

#[test]
fn a_read_only_cache_serves_what_it_has_and_explains_the_rest() {
    let sandbox = Sandbox::new();
    let _server = serve_inputs(&sandbox);
    sandbox.run(&["fetch", "--config", "my.toml", "--sdk", "test"]).succeeds();
    run_in(&sandbox.path(""), "chmod", &["-R", "a-w", "cache"]);
    let is_root = run_in(&sandbox.path(""), "id", &["-u"]).stdout.trim() == "0";
    let as_user: &[&str] = if is_root {
        &["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    } else {
        &["env"]
    };
    through(as_user, &sandbox.tool(&build(&["--zluda", "none"]))).succeeds();
    through(as_user, &sandbox.tool(&build(&[]))).exits(1).says("must be writable").says("--cache");
    run_in(&sandbox.path(""), "chmod", &["-R", "u+w", "cache"]);
}
