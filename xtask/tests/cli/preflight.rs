//! Missing tools: all named at once, and installed only with consent.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::fixtures::LLVM;
use crate::support::{Outcome, Sandbox};

/// The tool on a machine whose PATH has only `path/` in the sandbox.
fn bare(sandbox: &Sandbox, args: &[&str]) -> std::process::Command {
    shimforge_base::files::create_dir(&sandbox.path("path")).unwrap();
    let mut tool = sandbox.tool(args);
    tool.env("PATH", sandbox.path("path")).env("SHIMFORGE_HOME", sandbox.path("home"));
    tool.env("CARGO", script(sandbox, "rust/cargo", ""))
        .env_remove("RUSTC")
        .env_remove("SHIMFORGE_CLANG");
    tool
}

pub(crate) fn script(sandbox: &Sandbox, name: &str, body: &str) -> std::path::PathBuf {
    // Written by another process, since a file that this one has open cannot be executed, and a
    // test on another thread may fork at any moment.
    let path = sandbox.path(name);
    let text = sandbox.write("script", format!("#!/bin/sh\n{body}\n"));
    shimforge_base::files::create_parent(&path).unwrap();
    crate::support::run_in(&sandbox.path(""), "cp", &[text.to_str().unwrap(), name]);
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    path
}

fn rust(sandbox: &Sandbox, release: &str) {
    script(
        sandbox,
        "rust/rustc",
        &format!("[ \"$1\" = --version ] && echo rustc {release} || echo /nowhere"),
    );
}

#[test]
fn everything_missing_is_listed_once_and_nothing_is_installed() {
    let sandbox = Sandbox::new();
    rust(&sandbox, "1.80.1");
    script(&sandbox, "path/clang", "echo clang version 14.0.6");
    script(&sandbox, "path/apt-get", "echo ran > apt-get.log");
    let mut outcome = Outcome::of(&mut bare(&sandbox, &[])).exits(1);
    for text in [
        "found 1.80.1, and 1.95 or newer is needed",
        "found version 14, and 22 is needed",
        "apt-get install lld-22",
        "MinGW",
        "CMake",
        "Ninja",
        "Wine",
        "Rust's Windows standard library",
        "git-lfs",
        "Python 3",
        "--install-tools",
    ] {
        outcome = outcome.says(text);
    }
    assert_eq!(outcome.stderr.matches("error:").count(), 1);
    assert!(["apt-get.log", "out", "home"].iter().all(|name| !sandbox.path(name).exists()));
}

#[test]
fn with_consent_the_package_manager_gets_the_list() {
    let sandbox = Sandbox::new();
    rust(&sandbox, "1.95.0");
    script(&sandbox, "path/apt-get", "echo \"$@\" >> apt-get.log");
    script(&sandbox, "path/id", "echo 0");
    script(&sandbox, "path/llvm-objdump", "echo Debian LLVM version 14.0.6");
    symlink("/usr/bin/env", sandbox.path("path/env")).unwrap();
    let build = ["build", "--target", "linux", "--install-tools"];
    Outcome::of(bare(&sandbox, &build).arg("--offline")).exits(1).says("leave out --offline");
    assert!(!sandbox.path("apt-get.log").exists());
    // This one installs nothing, which the second look must notice.
    Outcome::of(&mut bare(&sandbox, &build)).exits(1).says("clang 22");
    let log = String::from_utf8(sandbox.read("apt-get.log")).unwrap();
    assert!(
        log.contains("clang-22 lld-22 llvm-22 cmake ninja-build") && !log.contains("wine"),
        "{log}"
    );
}

#[test]
fn without_micromamba_rustup_adds_the_windows_target() {
    let sandbox = Sandbox::new();
    rust(&sandbox, "1.95.0");
    Outcome::of(&mut bare(&sandbox, &["build", "--install-tools"])).exits(1).says("no apt-get");
    script(&sandbox, "path/rustup", "echo \"$@\" > rustup.log");
    Outcome::of(&mut bare(&sandbox, &["build", "--install-tools"])).exits(1);
    assert_eq!(sandbox.read("rustup.log"), b"target add x86_64-pc-windows-gnu\n");
}

#[test]
fn ninja_is_found_inside_visual_studio() {
    let sandbox = Sandbox::new();
    rust(&sandbox, "1.95.0");
    script(&sandbox, "VS/Common7/IDE/CommonExtensions/Microsoft/CMake/Ninja/ninja", "");
    let mut tool = bare(&sandbox, &["build", "--target", "linux", "--zluda", "source"]);
    Outcome::of(tool.env("VSINSTALLDIR", sandbox.path("VS")))
        .exits(1)
        .says("CMake")
        .never_says("Ninja");
}

/// A clang that is the real one, until `fault`, a shell pattern for its arguments, matches.
fn faulty_clang(sandbox: &Sandbox, fault: &str) -> std::process::Command {
    let real = &LLVM.clang;
    let body = format!(
        "case \"$*\" in {fault}) echo 'error: broken' >&2; exit 1;; esac\nexec {real:?} \"$@\""
    );
    let mut tool = sandbox.tool(&["build", "--target", "linux"]);
    tool.env("SHIMFORGE_CLANG", script(sandbox, "llvm/clang", &body));
    tool.env("SHIMFORGE_WORK", sandbox.path("work"));
    tool
}

#[test]
fn a_tool_that_cannot_do_its_job_is_named_before_anything_compiles() {
    for (fault, job) in [("*offload-arch*", "compile for amdgcn"), ("*fuse-ld*", "link a program")]
    {
        let sandbox = Sandbox::new();
        Outcome::of(&mut faulty_clang(&sandbox, fault)).exits(1).says(&format!("cannot {job}"));
        assert!(!sandbox.path("work/cargo").exists());
    }
}
