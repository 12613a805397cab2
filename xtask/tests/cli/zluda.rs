//! ZLUDA from source, with a small local repository that builds the way upstream does.

use std::path::{Path, PathBuf};

use serde_json::Value;
use shimforge::files;

use crate::support::fixtures::{tree, write_tree};
use crate::support::server::Server;
use crate::support::{Outcome, Sandbox, run_in};

/// Like upstream's, it has CMake build a submodule, and makes links to its libraries.
const XTASK: &str = r#"
use std::{fs, os::unix::fs::symlink, process::Command};
fn main() {
    assert!(std::env::args().skip(1).eq(["--release"]));
    let cmake = |args: &[&str]| assert!(Command::new("cmake").args(args).status().unwrap().success());
    cmake(&["-S", "ext/llvm", "-B", "target/llvm", "-G", "Ninja"]);
    cmake(&["--build", "target/llvm"]);
    fs::create_dir_all("target/release/trace").unwrap();
    fs::copy("target/llvm/libnvcuda.so", "target/release/libnvcuda.so").unwrap();
    let _ = symlink("libnvcuda.so", "target/release/libcuda.so.1");
    fs::copy("kernels.bc", "target/release/libcufft.so.11").unwrap();
    for name in ["libcublas.so", "libcublas.so.12", "libcublasLt.so.13", "libnvcuda.d", "trace/libcublas.so.12"] {
        fs::write(format!("target/release/{name}"), "upstream").unwrap();
    }
}
"#;
const CMAKE: &str =
    "cmake_minimum_required(VERSION 3.20)\nproject(llvm C)\nadd_library(nvcuda SHARED driver.c)\n";
const DRIVER: &str = "const char *built_by = \"one \" __clang_version__;\n";

fn git(dir: &Path, args: &[&str]) -> String {
    let identity = [
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.org",
        "-c",
        "protocol.file.allow=always",
    ];
    run_in(dir, "git", &[&identity, args].concat()).stdout.trim().to_owned()
}

fn commit(dir: &Path) -> String {
    git(dir, &["add", "--all"]);
    git(dir, &["commit", "--quiet", "--allow-empty", "--message", "change"]);
    git(dir, &["rev-parse", "HEAD"])
}

struct Upstream {
    sandbox: Sandbox,
    /// One before the tip, as a pin usually is.
    pinned: String,
}

impl Upstream {
    /// `mirror/ZLUDA` and its submodule `mirror/llvm`, which names a host that does not exist.
    fn new() -> Self {
        let sandbox = Sandbox::new();
        write_tree(
            &sandbox,
            "mirror/llvm",
            &tree(&[("CMakeLists.txt", CMAKE.as_bytes()), ("driver.c", DRIVER.as_bytes())]),
        );
        write_tree(
            &sandbox,
            "mirror/ZLUDA",
            &tree(&[
                ("Cargo.toml", b"[workspace]\n[package]\nname = 'xtask'\nedition = '2021'\n"),
                (".cargo/config.toml", b"[alias]\nxtask = 'run --package xtask --'\n"),
                ("src/main.rs", XTASK.as_bytes()),
                ("kernels.bc", b"BC bitcode"),
            ]),
        );
        let (llvm, zluda) = (sandbox.path("mirror/llvm"), sandbox.path("mirror/ZLUDA"));
        git(&llvm, &["init", "--quiet"]);
        commit(&llvm);
        git(&zluda, &["init", "--quiet"]);
        git(&zluda, &["lfs", "install", "--local"]);
        git(&zluda, &["lfs", "track", "*.bc"]);
        git(&zluda, &["submodule", "--quiet", "add", llvm.to_str().unwrap(), "ext/llvm"]);
        git(
            &zluda,
            &[
                "config",
                "--file",
                ".gitmodules",
                "submodule.ext/llvm.url",
                "https://example.invalid/llvm.git",
            ],
        );
        let pinned = commit(&zluda);
        commit(&zluda);
        let upstream = Self { sandbox, pinned };
        upstream.configure("vendor", "");
        upstream.sandbox.write("patches/series", "# none\n");
        upstream
    }

    fn configure(&self, checkouts: &str, more: &str) {
        let pin =
            format!("repository = 'https://example.invalid/ZLUDA.git'\ncommit = '{}'", self.pinned);
        self.sandbox.write(
            "my.toml",
            format!("[zluda]\n{pin}\ncheckouts = '{checkouts}'\npatches = 'patches'\n{more}"),
        );
    }

    fn run(&self, command: &str, zluda: &str, more: &[&str]) -> Outcome {
        let line = [
            command,
            "--config",
            "my.toml",
            "--target",
            "linux",
            "--gfx",
            "gfx1200",
            "--mirror",
            "mirror",
            "--offline",
        ];
        self.sandbox.run(&[&line, &["--zluda", zluda][..], more].concat())
    }

    fn checkout(&self) -> PathBuf {
        self.sandbox.path(format!("vendor/zluda-{}", &self.pinned[..7]))
    }

    fn patch(&self, name: &str, from: &str, to: &str) {
        let (old, new) = (DRIVER.replace("one", from), DRIVER.replace("one", to));
        let patch =
            format!("--- a/ext/llvm/driver.c\n+++ b/ext/llvm/driver.c\n@@ -1 +1 @@\n-{old}+{new}");
        self.sandbox.write(&format!("patches/{name}"), patch);
    }

    fn driver_says(&self, text: &str) -> bool {
        self.sandbox
            .read("out/lib/libcuda.so.1")
            .windows(text.len())
            .any(|bytes| bytes == text.as_bytes())
    }

    fn manifest(&self) -> Value {
        serde_json::from_slice(&self.sandbox.read("out/manifest.json")).unwrap()
    }
}

#[test]
fn the_pinned_commit_is_checked_out_patched_built_and_cached() {
    let upstream = Upstream::new();
    upstream.patch("b.patch", "one", "two");
    upstream.patch("a.patch", "two", "three");
    upstream.sandbox.write("patches/series", "b.patch\r\na.patch # second\r\n");
    upstream.run("build", "source", &[]).succeeds();

    assert_eq!(git(&upstream.checkout(), &["log", "--format=%H"]), upstream.pinned);
    assert!(
        !files::read(&upstream.checkout().join(".git/config"))
            .unwrap()
            .windows(9)
            .any(|word| word == b"longpaths")
    );
    assert!(upstream.driver_says("three 2"));
    assert_eq!(upstream.sandbox.read("out/lib/libcufft.so.11"), b"BC bitcode");
    for ours in ["libcublas.so.12", "libcublasLt.so.13"] {
        assert!(upstream.sandbox.read(&format!("out/lib/{ours}")).starts_with(b"\x7FELF"));
    }
    assert!(
        ["libcublas.so", "libnvcuda.d"].iter().all(|name| !upstream
            .sandbox
            .path("out/lib")
            .join(name)
            .exists())
    );
    let input = upstream.manifest()["inputs"]["zluda"].take();
    assert_eq!([&input["commit"], &input["patches"][0]["name"]], [&upstream.pinned, "b.patch"]);

    // Neither the gfx list nor the loss of the source sends it through the compiler again.
    files::remove(&upstream.sandbox.path("vendor")).unwrap();
    upstream.run("build", "source", &["--gfx", "gfx1100"]).succeeds().never_says("ZLUDA");
    upstream.sandbox.write("patches/series", "b.patch\n");
    upstream
        .run("build", "source", &[])
        .succeeds()
        .says("Rebuilding ZLUDA for linux: patches changed");
    assert!(upstream.driver_says("two 2"));
}

#[test]
fn patches_can_change_but_edits_by_hand_are_never_lost() {
    let upstream = Upstream::new();
    let driver = upstream.checkout().join("ext/llvm/driver.c");
    upstream.patch("a.patch", "one", "two");
    upstream.sandbox.write("patches/series", "a.patch\na.patch\n");
    upstream.run("fetch", "source", &[]).exits(1).says("a.patch does not apply");
    upstream.sandbox.write("patches/series", "a.patch\n");
    upstream.run("fetch", "source", &[]).succeeds();
    upstream.run("fetch", "source", &[]).succeeds().never_says("Checking out");
    upstream.sandbox.write("patches/series", "");
    upstream.run("fetch", "source", &[]).succeeds();
    assert_eq!(files::read(&driver).unwrap(), DRIVER.as_bytes());

    files::write(&driver, "mine").unwrap();
    upstream
        .run("fetch", "source", &[])
        .exits(1)
        .says("changes that the patch series did not make");
    assert_eq!(files::read(&driver).unwrap(), b"mine");
}

#[test]
fn an_incomplete_checkout_is_named_before_the_build_starts() {
    let upstream = Upstream::new();
    let unfiltered = [
        "-c",
        "filter.lfs.smudge=",
        "-c",
        "filter.lfs.process=",
        "-c",
        "filter.lfs.required=false",
    ];
    git(
        &upstream.sandbox.path(""),
        &[&unfiltered[..], &["clone", "--quiet", "mirror/ZLUDA", "mine"]].concat(),
    );
    let outcome = upstream.run("build", "mine", &[]).exits(1).never_says("Compiling");
    outcome
        .says("the submodule ext/llvm is empty")
        .says("kernels.bc is a Git LFS pointer")
        .says("git lfs pull");
}

#[test]
fn a_local_checkout_rebuilds_on_edits_and_a_failure_keeps_the_last_stack() {
    let upstream = Upstream::new();
    upstream.run("build", "mirror/ZLUDA", &[]).succeeds();
    upstream
        .run("build", "mirror/ZLUDA", &[])
        .succeeds()
        .says("up to date")
        .never_says("Compiling");
    let before = upstream.manifest();
    assert!(!before.to_string().contains(upstream.sandbox.path("").to_str().unwrap()));

    upstream.sandbox.write("mirror/ZLUDA/ext/llvm/driver.c", "frob x;\n");
    let outcome = upstream.run("build", "mirror/ZLUDA", &[]).exits(1).says("local source changed");
    outcome.says("driver.c:1:1: error: unknown type name 'frob'").says("zluda.log");
    assert!(upstream.manifest() == before && upstream.driver_says("one 2"));
}

#[test]
fn a_second_checkout_hits_the_teams_sccache() {
    let (upstream, store) = (Upstream::new(), Server::start());
    let sccache = format!("[zluda.sccache.env]\nSCCACHE_WEBDAV_ENDPOINT = '{}'\n", store.url);
    upstream.configure("vendor", &sccache);
    upstream.run("build", "source", &[]).succeeds().says("sccache 0 hits");
    assert!(store.take_requests().iter().any(|request| request.method == "PUT"));
    upstream.configure("elsewhere", &sccache);
    upstream
        .run("build", "source", &["--cache", "other-cache"])
        .succeeds()
        .says("sccache")
        .never_says(" 0 hits");
    assert!(upstream.driver_says("one 2"));
}

#[test]
fn a_cross_build_is_refused_with_the_way_out() {
    Sandbox::new()
        .run(&["build", "--zluda", "source"])
        .exits(2)
        .says("does not cross-build")
        .says("--zluda release");
}
