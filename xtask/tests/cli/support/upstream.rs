//! A small local repository with the traits of upstream ZLUDA that a build meets.

use std::path::Path;

use super::fixtures::{tree, write_tree};
use super::{Sandbox, run_in};

/// Runs cargo again, with the cargo that ran it, and makes links on Linux.
const XTASK: &str = r#"
use std::{env, fs, os::unix::fs::symlink, process::Command};
fn main() {
    assert!(env::args().skip(1).eq(["--release"]));
    let build = ["build", "--locked", "--release", "--package", "zluda"];
    assert!(Command::new(env::var("CARGO").unwrap()).args(build).status().unwrap().success());
    env::set_current_dir(env::var("CARGO_TARGET_DIR").unwrap() + "/release").unwrap();
    fs::create_dir_all("trace").unwrap();
    for name in "libcublas.so libcublaslt.so libcudnn.so libcusparse.so libnvml.so libzluda_trace.so".split(' ') {
        fs::write(name, name).unwrap();
    }
    for (real, link) in [
        ("libnvcuda.so", "libcuda.so"),
        ("libnvcuda.so", "libcuda.so.1"),
        ("libcublas.so", "libcublas.so.12"),
        ("libcublaslt.so", "libcublasLt.so.13"),
        ("libcudnn.so", "libcudnn.so.9"),
        ("libcusparse.so", "libcusparse.so.10"),
        ("libcusparse.so", "libcusparse.so.12"),
        ("../libzluda_trace.so", "trace/libcuda.so.1"),
    ] {
        let _ = symlink(real, link);
    }
}
"#;

/// Has CMake build a submodule as the `cmake` crate would, links to ROCm, and asks for the commit
/// as the `vergen` crate does.
const BUILD_SCRIPT: &str = r#"
use std::{env, process::Command};
fn main() {
    let out = env::var("OUT_DIR").unwrap();
    assert_eq!(out.split_whitespace().count(), 1, "llvm-config's paths are split at spaces");
    let cmake = |args: &[&str]| assert!(Command::new("cmake").args(args).status().unwrap().success());
    let flags = format!("-DCMAKE_CXX_FLAGS=-fPIC {}", env::var("CXXFLAGS").unwrap_or_default());
    cmake(&["-S", "../ext/HiGHS", "-B", &out, "-G", "Ninja", &flags]);
    cmake(&["--build", &out]);
    println!("cargo:rustc-link-search=native={out}");
    println!("cargo:rustc-link-lib=static=highs");
    println!("cargo:rustc-link-lib=dylib=stdc++");
    println!("cargo:rustc-link-lib=dylib=amdhip64");
    println!("cargo:rerun-if-changed=../ext/HiGHS/solver.cpp");

    let head = Command::new("git").args(["rev-parse", "HEAD"]).output().unwrap().stdout;
    let commit = env::var("VERGEN_GIT_SHA").unwrap_or(String::from_utf8(head).unwrap());
    println!("cargo:rustc-env=VERGEN_GIT_SHA={}", commit.trim());
    println!("cargo:rerun-if-changed=../.git/HEAD");
}
"#;

pub(crate) const DRIVER: &str = r#"extern "C" { fn solve() -> *const u8; }
#[no_mangle] pub unsafe extern "C" fn cuInit() -> *const u8 { solve() }
#[no_mangle] pub static CACHE_KEY: &str = concat!("cache key ", env!("VERGEN_GIT_SHA"));
#[no_mangle] pub static BITCODE: &[u8] = include_bytes!("../../ptx/ockl.bc");
"#;
pub(crate) const SOLVER: &str = "extern \"C\" const char *solve() { try { throw \"one \" __clang_version__; } \
                          catch (const char *text) { return text; } }\n";
pub(crate) const BITCODE: &[u8] = b"BC\xC0\xDE prebuilt bitcode";
const CMAKE: &str = "cmake_minimum_required(VERSION 3.20)\nproject(highs CXX)\nadd_library(highs STATIC solver.cpp)\n";

pub(crate) fn git(dir: &Path, args: &[&str]) -> String {
    let settings = ["user.name=Test", "user.email=test@example.org", "protocol.file.allow=always"];
    let options = Vec::from_iter(settings.into_iter().flat_map(|setting| ["-c", setting]));
    run_in(dir, "git", &[&options, args].concat()).stdout.trim().to_owned()
}

fn commit(dir: &Path) -> String {
    git(dir, &["add", "--all"]);
    git(dir, &["commit", "--quiet", "--allow-empty", "--message", "change"]);
    git(dir, &["rev-parse", "HEAD"])
}

/// Makes `mirror/ZLUDA` and its submodule `mirror/HiGHS`, which names a host that does not exist.
/// One of its crates asks for `rust`. Returns the commit before the tip, as a pin usually is.
pub(crate) fn create(sandbox: &Sandbox, rust: &str) -> String {
    let highs = tree(&[
        ("CMakeLists.txt", CMAKE.as_bytes()),
        ("solver.cpp", SOLVER.as_bytes()),
        ("LICENSE.txt", b"The solver's licence"),
    ]);
    write_tree(sandbox, "mirror/HiGHS", &highs);
    // This project uses `itoa` too, so cargo has it without a network.
    let zluda = format!(
        "[package]\nname = 'zluda'\nedition = '2021'\nrust-version = '{rust}'\n\
         [lib]\nname = 'nvcuda'\ncrate-type = ['cdylib']\n[dependencies]\nitoa = '1'\n"
    );
    let files = tree(&[
        (
            "Cargo.toml",
            b"[workspace]\nmembers = ['zluda']\n[package]\nname = 'xtask'\nedition = '2021'\n",
        ),
        (".cargo/config.toml", b"[alias]\nxtask = 'run --package xtask --'\n"),
        ("src/main.rs", XTASK.as_bytes()),
        ("zluda/Cargo.toml", zluda.as_bytes()),
        ("zluda/build.rs", BUILD_SCRIPT.as_bytes()),
        ("zluda/src/lib.rs", DRIVER.as_bytes()),
        ("ptx/ockl.bc", BITCODE),
    ]);
    write_tree(sandbox, "mirror/ZLUDA", &files);
    let (highs, zluda) = (sandbox.path("mirror/HiGHS"), sandbox.path("mirror/ZLUDA"));
    run_in(&zluda, env!("CARGO"), &["generate-lockfile", "--offline"]);
    let locked = std::fs::read_to_string(shimforge_testkit::checkout().join("Cargo.lock")).unwrap();
    let ours = locked.split("name = \"itoa\"\nversion = \"").nth(1).unwrap().split('"').next();
    run_in(&zluda, env!("CARGO"), &["update", "--offline", "itoa", "--precise", ours.unwrap()]);
    git(&highs, &["init", "--quiet"]);
    commit(&highs);
    git(&zluda, &["init", "--quiet"]);
    git(&zluda, &["lfs", "install", "--local"]);
    git(&zluda, &["lfs", "track", "*.bc"]);
    git(&zluda, &["submodule", "--quiet", "add", highs.to_str().unwrap(), "ext/HiGHS"]);
    let url = ["submodule.ext/HiGHS.url", "https://example.invalid/HiGHS.git"];
    git(&zluda, &[&["config", "--file", ".gitmodules"], &url[..]].concat());
    let pinned = commit(&zluda);
    commit(&zluda);
    pinned
}
