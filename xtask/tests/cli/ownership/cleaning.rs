//! `clean`, while another command uses the cache.

use std::fs::File;
use std::process::Stdio;
use std::time::{Duration, Instant};

use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_build::provision;

use super::stack::write_python_sdk;
use crate::support::fixtures::{self, sdk_config};
use crate::support::server::Server;
use crate::support::{Outcome, Sandbox, run_in, stand_in_build};

#[track_caller]
fn wait_until(is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(120), "the command never got this far");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Runs `meanwhile` while a command is stopped half way, reading the named pipe `pipe`.
fn during(sandbox: &Sandbox, line: &[&str], pipe: &str, meanwhile: impl FnOnce()) -> Outcome {
    files::create_parent(&sandbox.path(pipe)).unwrap();
    run_in(&sandbox.path(""), "mkfifo", &[pipe]);
    let child = sandbox.tool(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let path = sandbox.path(pipe);
    let opened = std::thread::spawn(move || File::create(path).unwrap());
    wait_until(|| opened.is_finished());
    let writer = opened.join().unwrap();
    meanwhile();
    files::remove(&sandbox.path(pipe)).unwrap();
    drop(writer);
    child.wait_with_output().unwrap().into()
}

#[test]
fn an_sdk_that_is_joined_after_clean_has_begun_stays() {
    let sandbox = Sandbox::new();
    write_python_sdk(&sandbox, "env");
    let join = || sandbox.run(&["env", "--sdk", "env"]).succeeds();
    // `clean` hashes the downloads after it has decided what to keep.
    let pipe = format!("cache/downloads/{}/pipe", "0".repeat(64));
    during(&sandbox, &["clean"], &pipe, || drop(join().says("Joining"))).succeeds();
    join().never_says("Joining");
}

#[test]
fn an_sdk_stays_while_a_command_uses_it() {
    let sandbox = Sandbox::new();
    write_python_sdk(&sandbox, "env");
    let built = sandbox.run(&["build", "--gfx", "gfx1200", "--sdk", "env", "--json"]).succeeds();
    let root = built.json()["sdk_root"].as_str().unwrap().to_owned();
    let env = sandbox.path("env");
    for flags in [&["--sdk", env.to_str().unwrap()][..], &["--sdk", &root], &[]] {
        let settings = stand_in_build::settings(&sandbox.path(""), flags).unwrap();
        provision::required(settings.sdk_request(), &settings.stack(), "abi").unwrap();
        let mut clean = sandbox.tool(&["clean", "--all"]);
        let cleaned = Outcome::of(clean.env("SHIMFORGE_WORK", sandbox.path("work")));
        cleaned.succeeds().says("is in use").never_says("Removing");
    }
}

#[test]
fn a_download_stays_until_it_is_unpacked() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    let wheels = fixtures::wheels();
    let pins = Vec::from_iter(wheels.iter().map(|(name, bytes)| server.serve(name, bytes)));
    sandbox.write("my.toml", sdk_config("wheels", &pins));
    let fetch = ["fetch", "--config", "my.toml", "--sdk", "test", "--zluda", "none"];
    let (name, bytes) = &wheels[1];
    let second = sandbox.path(format!("cache/downloads/{}/{name}", Sha256::of(bytes)));
    // `fetch` first looks for a file where the user may have put it by hand.
    during(&sandbox, &fetch, &format!("cache/{}", wheels[0].0), || {
        wait_until(|| second.exists());
        sandbox.run(&["clean"]).succeeds().says("is in use").never_says("Removing");
    })
    .succeeds();
}
