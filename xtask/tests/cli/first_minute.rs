//! The `cargo xtask` alias, on a tiny project that is slow to compile.

use std::process::Command;

use crate::support::{Outcome, Sandbox};

#[test]
fn compiling_the_tool_shows_progress_and_never_repeats_the_command_line() {
    let sandbox = Sandbox::new();
    let alias = shimforge_testkit::checkout().join(".cargo/config.toml");
    sandbox.write(".cargo/config.toml", std::fs::read(alias).unwrap());
    sandbox.write("Cargo.toml", "[workspace]\n[package]\nname = 'shimforge'\nedition = '2024'\n");
    sandbox
        .write("build.rs", "fn main() { std::thread::sleep(std::time::Duration::from_secs(2)) }");
    sandbox.write("src/main.rs", "fn main() { print!(\"result\") }");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["xtask", "hunter2"]).current_dir(sandbox.path("")).env_remove("CARGO_TARGET_DIR");
    let outcome = Outcome::of(&mut cargo).succeeds().says("1/3: shimforge").never_says("hunter2");
    assert_eq!(outcome.stdout, "result");
}
