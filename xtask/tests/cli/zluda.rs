//! ZLUDA from source, with a small local repository that builds the way upstream does.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_testkit::linux_stack;

use crate::preflight::script;
use crate::support::fixtures::{self, under, zip};
use crate::support::server::{Fault, Server};
use crate::support::stand_ins::zluda_files;
use crate::support::upstream::{self, BITCODE, DRIVER, SOLVER, git};
use crate::support::{Outcome, Sandbox, run_in};

struct Upstream {
    sandbox: Sandbox,
    /// One before the tip, as a pin usually is.
    pinned: String,
}

impl Upstream {
    fn new() -> Self {
        Self::needing("1.83")
    }

    fn needing(rust: &str) -> Self {
        let sandbox = Sandbox::new();
        let upstream = Self { pinned: upstream::create(&sandbox, rust), sandbox };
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

    /// The reference device is the SDK. Like a runtime package, it has only versioned names.
    fn tool(&self, command: &str, zluda: &str, more: &[&str]) -> Command {
        let sdk = linux_stack().join("reference");
        let line = "--config my.toml --target linux --gfx gfx1200 --mirror mirror --sdk".split(' ');
        let line = Vec::from_iter([command].into_iter().chain(line).chain(sdk.to_str()));
        let mut tool = self.sandbox.tool(&[&line, &["--zluda", zluda][..], more].concat());
        tool.env("CARGO_NET_OFFLINE", "true");
        tool
    }

    fn run(&self, command: &str, zluda: &str, more: &[&str]) -> Outcome {
        Outcome::of(self.tool(command, zluda, more).arg("--offline"))
    }

    fn checkout(&self) -> PathBuf {
        self.sandbox.path(format!("vendor/zluda-{}", &self.pinned[..7]))
    }

    fn patch(&self, name: &str, from: &str, to: &str) {
        let (old, new) = (SOLVER.replace("one", from), SOLVER.replace("one", to));
        let patch = format!(
            "--- a/ext/HiGHS/solver.cpp\n+++ b/ext/HiGHS/solver.cpp\n@@ -1 +1 @@\n-{old}+{new}"
        );
        self.sandbox.write(&format!("patches/{name}"), patch);
    }

    fn driver_says(&self, text: &str) -> bool {
        self.sandbox
            .read("out/lib/libcuda.so.1")
            .windows(text.len())
            .any(|bytes| bytes == text.as_bytes())
    }

    fn cache_key(&self) -> String {
        let driver = self.sandbox.read("out/lib/libcuda.so.1");
        let start = memchr::memmem::find(&driver, b"cache key ").unwrap() + 10;
        String::from_utf8(driver[start..start + 40].to_vec()).unwrap()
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
    for ours in ["libcublas.so.12", "libcublasLt.so.13"] {
        assert!(upstream.sandbox.read(&format!("out/lib/{ours}")).starts_with(b"\x7FELF"));
    }
    assert!(!upstream.sandbox.path("out/lib/libnvcuda.d").exists());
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
    let driver = upstream.checkout().join("ext/HiGHS/solver.cpp");
    upstream.patch("a.patch", "one", "two");
    upstream.sandbox.write("patches/series", "a.patch\na.patch\n");
    let in_the_way = upstream.checkout().join("notes.txt");
    files::write(&in_the_way, "mine").unwrap();
    upstream.run("fetch", "source", &[]).exits(1).says("is not a checkout");
    std::fs::remove_file(&in_the_way).unwrap();
    upstream.run("fetch", "source", &[]).exits(1).says("a.patch does not apply");
    let half_patched = files::read(&driver).unwrap();
    files::write(&driver, "rebased by hand").unwrap();
    upstream.run("fetch", "source", &[]).exits(1).says("the patch series did not make");
    files::write(&driver, half_patched).unwrap();
    upstream.sandbox.write("patches/series", "a.patch\n");
    upstream.run("fetch", "source", &[]).succeeds();
    upstream.run("fetch", "source", &[]).succeeds().never_says("Checking out");
    upstream.sandbox.write("patches/series", "");
    upstream.run("fetch", "source", &[]).succeeds();
    assert_eq!(files::read(&driver).unwrap(), SOLVER.as_bytes());

    files::write(&driver, "mine").unwrap();
    upstream
        .run("fetch", "source", &[])
        .exits(1)
        .says("changes that the patch series did not make");
    assert_eq!(files::read(&driver).unwrap(), b"mine");

    files::write(&driver, SOLVER).unwrap();
    files::write(&in_the_way, "mine").unwrap();
    git(&upstream.checkout(), &["add", "notes.txt"]);
    git(&upstream.checkout(), &["commit", "--message", "mine"]);
    upstream.run("fetch", "source", &[]).exits(1).says("the patch series did not make");
    assert_eq!(files::read(&in_the_way).unwrap(), b"mine");
}

#[test]
fn a_checkout_that_was_stopped_is_finished_and_edits_made_since_are_kept() {
    let upstream = Upstream::new();
    let (sandbox, dir) = (&upstream.sandbox, upstream.checkout());
    let kept = |name: &str, text: &str| {
        let backups = dir.with_extension("backups");
        files::read(&backups.join(Sha256::of(text).short()).join(name)).unwrap() == text.as_bytes()
    };
    files::rename(&sandbox.path("mirror/HiGHS"), &sandbox.path("away")).unwrap();
    upstream.run("fetch", "source", &[]).exits(1).says("cannot check out");
    files::rename(&sandbox.path("away"), &sandbox.path("mirror/HiGHS")).unwrap();
    // As a kill leaves a submodule's clone, before any commit has arrived.
    files::create_dir(&dir.join(".git/modules/ext")).unwrap();
    git(&dir, &["init", "--separate-git-dir", ".git/modules/ext/HiGHS", "ext/HiGHS"]);
    files::write(&dir.join("zluda/src/lib.rs"), "edited").unwrap();
    files::write(&dir.join("my notes.txt"), "added").unwrap();
    upstream.run("fetch", "source", &[]).succeeds().says("Kept");
    assert!(kept("zluda/src/lib.rs", "edited") && kept("my notes.txt", "added"));
    assert_eq!(files::read(&dir.join("zluda/src/lib.rs")).unwrap(), DRIVER.as_bytes());

    // As a kill leaves it, when git has written the files and not yet an index.
    for name in ["shimforge.json", "index", "modules/ext/HiGHS/index"] {
        std::fs::remove_file(dir.join(".git").join(name)).unwrap();
    }
    files::write(&dir.join(".git/index.lock"), "").unwrap();
    files::write(&dir.join("ext/HiGHS/solver.cpp"), "in a submodule").unwrap();
    upstream.run("fetch", "source", &[]).succeeds();
    assert!(kept("ext/HiGHS/solver.cpp", "in a submodule"));
    assert_eq!(files::list(&dir.with_extension("backups")).unwrap().len(), 3);
    assert_eq!(git(&dir, &["status", "--porcelain"]), "");
    assert_eq!(files::read(&dir.join("ptx/ockl.bc")).unwrap(), BITCODE);
}

#[test]
fn a_mirrors_password_reaches_its_server_and_no_file() {
    let server = Server::start();
    server.fail_always(Some(Fault::Status(401)));
    let private = server.url.replace("//", "//me:hunter2=@");
    for repository in ["ZLUDA.git", "HiGHS.git"] {
        let upstream = Upstream::new();
        let mirror = format!("'https://example.invalid/{repository}' = '{private}/{repository}'");
        upstream.configure("vendor", &format!("mirrors = {{ {mirror} }}"));
        let mut fetch = upstream.tool("fetch", "source", &[]);
        Outcome::of(&mut fetch).exits(1).says("cannot check out").never_says("hunter2");
        let mut logins = server.take_requests().into_iter().filter_map(|request| request.login);
        assert_eq!(logins.next().as_deref(), Some("Basic bWU6aHVudGVyMj0="));
        for (name, path) in files::list(&upstream.sandbox.path("")).unwrap() {
            let found = memchr::memmem::find(&files::read(&path).unwrap(), b"hunter2");
            assert_eq!(found.is_some(), name == "my.toml", "{name}");
        }
    }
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
        .says("the submodule ext/HiGHS is empty")
        .says("ockl.bc is a Git LFS pointer")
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

    upstream.sandbox.write("mirror/ZLUDA/ext/HiGHS/solver.cpp", "frob x;\n");
    let outcome = upstream.run("build", "mirror/ZLUDA", &[]).exits(1).says("local source changed");
    outcome.says("solver.cpp:1:1: error: unknown type name 'frob'").says("zluda.log");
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

#[test]
fn changed_source_never_shares_the_unchanged_builds_kernel_cache() {
    let upstream = Upstream::new();
    let key = |zluda: &str| {
        upstream.run("build", zluda, &[]).succeeds();
        upstream.cache_key()
    };
    assert_eq!(key("source"), upstream.pinned);
    upstream.patch("a.patch", "one", "two");
    upstream.sandbox.write("patches/series", "a.patch\n");
    let mut keys = vec![upstream.pinned.clone(), key("source"), key("mirror/ZLUDA")];
    // An edit that no build script watches.
    upstream.sandbox.write("mirror/ZLUDA/zluda/src/lib.rs", format!("{DRIVER}// edited\n"));
    keys.push(key("mirror/ZLUDA"));
    assert_eq!(std::collections::BTreeSet::from_iter(&keys).len(), 4, "{keys:?}");
}

/// Checks that Linux would load one driver and one cuBLAS from this folder, by any name.
#[track_caller]
fn has_one_of_each(lib: &Path) {
    for names in [
        &["libnvcuda.so", "libcuda.so", "libcuda.so.1"][..],
        &["libcublas.so.13", "libcublas.so"],
        &["libcublasLt.so.13", "libcublasLt.so"],
        &["libcudnn.so.9", "libcudnn.so"],
    ] {
        let is_first = |name| same_file::is_same_file(lib.join(name), lib.join(names[0])).unwrap();
        assert!(names.iter().all(is_first), "{names:?} in {}", lib.display());
    }
}

#[test]
fn a_linux_stack_has_one_driver_under_all_its_names_wherever_it_goes() {
    let upstream = Upstream::new();
    let sandbox = &upstream.sandbox;
    upstream.run("build", "source", &[]).succeeds();
    has_one_of_each(&sandbox.path("out/lib"));
    assert_eq!(
        sandbox.path("out/lib/trace/libcuda.so.1").read_link().unwrap(),
        Path::new("../libzluda_trace.so")
    );
    run_in(&sandbox.path("out"), "sha256sum", &["--check", "--strict", "--quiet", "SHA256SUMS"]);

    sandbox.write("app/libcuda.so.1", "theirs");
    sandbox.run(&["install", "app"]).succeeds();
    has_one_of_each(&sandbox.path("app"));
    sandbox.run(&["install", "app", "--check"]).succeeds();
    sandbox.run(&["uninstall", "app"]).succeeds();
    assert_eq!(files::children(&sandbox.path("app")).len(), 1);
    assert_eq!(sandbox.read("app/libcuda.so.1"), b"theirs");

    shimforge_release::release::write_zip(&sandbox.path("out"), &sandbox.path("stack.zip"))
        .unwrap();
    sandbox.run(&["verify", "stack.zip"]).succeeds();
    shimforge_archive::unpack(&sandbox.path("stack.zip"), &sandbox.path("unpacked")).unwrap();
    has_one_of_each(&sandbox.path("unpacked/lib"));

    // A copy in a link's place has the right bytes, and is a second driver.
    files::write_atomic(&sandbox.path("out/lib/libcuda.so"), sandbox.read("out/lib/libcuda.so"))
        .unwrap();
    sandbox.run(&["verify"]).exits(1).says("lib/libcuda.so");
    upstream.run("build", "source", &[]).succeeds().says("1 changed");
    upstream.run("build", "none", &[]).succeeds();
    assert!(files::children(&sandbox.path("out/lib")).iter().all(|(_, path)| !path.is_symlink()));
}

#[test]
fn rocm_libraries_that_the_link_will_lack_are_named_before_the_compile() {
    let upstream = Upstream::new();
    let script = upstream.sandbox.read("mirror/ZLUDA/zluda/build.rs");
    let script = String::from_utf8(script).unwrap().replace("=amdhip64", "=rocm_smi64");
    upstream.sandbox.write("mirror/ZLUDA/zluda/build.rs", script);
    let outcome = upstream.run("build", "mirror/ZLUDA", &[]).exits(1);
    outcome.says("links to librocm_smi64.so, and").says("--sdk").never_says("Compiling");
}

#[test]
fn a_folder_with_a_space_is_refused_for_a_pinned_version_before_the_compile() {
    let upstream = Upstream::new();
    let zluda = "[zluda]\nrepository = 'https://example.invalid/ZLUDA.git'\ncheckouts = 'my src'";
    let version = format!("[zluda.versions.'v7-preview.10']\ncommit = '{}'", upstream.pinned);
    let needs = "rust = '1.10'\nrust_newest = '1.999'\ndisk_bytes = 0";
    upstream.sandbox.write("my.toml", format!("{zluda}\n{version}\n{needs}"));
    upstream.run("build", "source", &[]).exits(1).says("has a space").never_says("Checking out");
}

#[test]
fn a_compiler_that_fails_the_trial_stops_the_build_before_the_compile() {
    let upstream = Upstream::new();
    let mut tool = upstream.tool("build", "source", &["--offline"]);
    let outcome = Outcome::of(tool.env("CXXFLAGS", "-fno-exceptions")).exits(1);
    outcome.says("a trial build failed").says("exceptions disabled").never_says("Compiling");
}

#[test]
fn a_rust_that_the_source_needs_is_named_then_installed_and_used() {
    let upstream = Upstream::needing("1.999");
    let sandbox = &upstream.sandbox;
    let rust = shimforge_build::preflight::Rust::find(&crate::support::config()).unwrap();
    // The machine's own Rust, claiming to be newer.
    let (rustc, release) = (&rust.rustc, rust.release());
    let claim = format!(
        "case $1 in -vV|--version) {rustc:?} $1 | sed s/{release}/1.999.0/;; *) exec {rustc:?} \"$@\";; esac"
    );
    script(sandbox, "newer/rustc", &claim);
    let cargo = script(sandbox, "newer/cargo", &format!("exec {:?} \"$@\"", rust.cargo));
    let state = sandbox.path("installed");
    let rustup = format!(
        "case \"$1 $2\" in\n'toolchain install') echo \"$3\" > {state:?};;\n\
         'toolchain list') echo 'nightly (default)'; cat {state:?};;\n\
         which*) [ \"$3\" = 1.999 ] && echo {cargo:?};;\nesac"
    );
    script(sandbox, "path/rustup", &rustup);
    let build = |more: &[&str]| {
        let mut tool = upstream.tool("build", "source", more);
        Outcome::of(crate::support::stand_ins::on_path(&mut tool, &sandbox.path("path")))
    };
    build(&[])
        .exits(1)
        .says("1.999 or newer is needed")
        .says("rustup toolchain install 1.999")
        .never_says("Compiling");
    build(&["--install-tools"]).succeeds().says("with Rust 1.999.0");
    assert_eq!(upstream.manifest()["tools"]["rustc"], rust.version);
}

#[test]
fn a_pinned_versions_rust_and_disk_space_are_checked_before_any_download() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    let sdk = fixtures::sdk_config("wheels", &[server.serve("core.whl", b"x")]);
    let build = |version: &str| {
        let zluda = format!("[zluda]\nrepository = '{}'\ncheckouts = 'co'", server.url);
        sandbox
            .write("my.toml", format!("{sdk}{zluda}\n[zluda.versions.'v7-preview.10']\n{version}"));
        sandbox
            .run(&[
                "build", "--config", "my.toml", "--sdk", "test", "--zluda", "source", "--target",
                "linux",
            ])
            .exits(1)
    };
    build("rust = '1.998'\nrust_newest = '1.999'").says("Rust 1.998 to 1.999, for ZLUDA");
    build("rust = '1.10'\nrust_newest = '1.11'")
        .says("1.10 to 1.11 is needed")
        .says("install 1.10");
    build("rust = '1.10'\nrust_newest = '1.999'\ndisk_bytes = 900_000_000_000_000")
        .says("not enough disk space")
        .says("ZLUDA's source and build");
    assert_eq!(server.take_requests(), []);
}

#[test]
fn a_checkout_of_a_pinned_commit_needs_that_pins_rust() {
    let upstream = Upstream::new();
    let head = git(&upstream.sandbox.path("mirror/ZLUDA"), &["rev-parse", "HEAD"]);
    let version = format!("[zluda.versions.'v7-preview.10']\ncommit = '{head}'");
    upstream.configure("vendor", &format!("{version}\nrust = '1.10'\nrust_newest = '1.11'"));
    upstream.run("build", "mirror/ZLUDA", &[]).exits(1).says("1.10 to 1.11 is needed");
}

#[test]
fn a_release_is_taken_only_if_it_carries_the_patch_series() {
    let upstream = Upstream::new();
    let sandbox = &upstream.sandbox;
    upstream.patch("a.patch", "one", "two");
    sandbox.write("patches/series", "a.patch\n");
    upstream
        .run("build", "release", &["--target", "windows"])
        .exits(2)
        .says("not built with the ZLUDA patch series (a.patch)");

    upstream.run("pack-zluda", "source", &["mirror/patched.zip"]).succeeds();
    upstream.run("pack-zluda", "source", &["mirror/patched.zip"]).exits(2).says("exists");
    shimforge_archive::unpack(&sandbox.path("mirror/patched.zip"), &sandbox.path("packed"))
        .unwrap();
    let has = |name| sandbox.path("packed/zluda").join(name).exists();
    assert!(has("libnvml.so") && !has("libcublas.so") && !has("libcublasLt.so.13"));
    assert!(!has("libcudnn.so") && !has("libcudnn.so.9"));
    assert!(has("libcusparse.so.10") && !has("libcusparse.so.12"));
    let pin =
        fixtures::pin("https://example.invalid/patched.zip", &sandbox.read("mirror/patched.zip"));
    upstream.configure("vendor", &format!("release = {pin}"));
    upstream.run("build", "release", &[]).succeeds();
    has_one_of_each(&sandbox.path("out/lib"));
    assert!(upstream.driver_says("two 2"));
    assert_eq!(sandbox.read("out/lib/zluda-patches/01-a.patch"), sandbox.read("patches/a.patch"));
    assert_eq!(upstream.manifest()["inputs"]["zluda"]["patches"][0]["name"], "a.patch");

    upstream.patch("a.patch", "one", "three");
    upstream.run("build", "release", &[]).exits(2).says("patched.zip was not built with");
}

#[test]
fn the_manifest_names_the_prebuilt_bitcode_in_what_was_built() {
    let upstream = Upstream::new();
    upstream.run("build", "source", &[]).succeeds();
    let manifest = upstream.manifest();
    let origin = |path: &str| {
        let files = manifest["files"].as_array().unwrap();
        &files.iter().find(|file| file["path"] == path).unwrap()["origin"]
    };
    let embeds = json!([{ "prebuilt": "ptx/ockl.bc", "sha256": Sha256::of(BITCODE) }]);
    assert_eq!(origin("lib/libnvcuda.so")["embeds"], embeds);
    assert_eq!(*origin("lib/libnvml.so"), json!({ "kind": "built", "step": "zluda" }));
    assert_eq!(*origin("lib/libcudnn.so"), json!({ "kind": "built", "step": "cudnn" }));
}

#[test]
fn a_release_accounts_for_all_that_zluda_holds() {
    let upstream = Upstream::new();
    let sandbox = &upstream.sandbox;
    let archive = zip(&under("zluda", zluda_files()));
    sandbox.write("mirror/zluda.zip", &archive);
    let pin = fixtures::pin("https://example.invalid/zluda.zip", &archive);
    let version = format!(
        "[zluda.versions.'v7-preview.10']\ncommit = '{}'\nrelease = {pin}",
        upstream.pinned
    );
    upstream.configure("vendor", &version);
    let made = upstream.run("dist", "release", &["--target", "windows", "--sdk", "none", "--json"]);
    let made = made.succeeds().never_says("cannot list").json();
    shimforge_archive::unpack(
        made["release"]["archive"].as_str().unwrap().as_ref(),
        &sandbox.path("release"),
    )
    .unwrap();

    let notices = String::from_utf8(sandbox.read("release/NOTICES.txt")).unwrap();
    let bom: Value = serde_json::from_slice(&sandbox.read("release/sbom.cdx.json")).unwrap();
    let zluda = bom["components"].as_array().unwrap().iter().find(|it| it["name"] == "ZLUDA");
    let inside = zluda.unwrap()["components"].to_string();
    for name in ["LLVM", "HiGHS", "Detours", "SQLite", "zstd", "LZ4", "device libraries"] {
        assert!(notices.contains(name) && inside.contains(name), "{name}");
    }
    assert!(notices.contains("ZLUDA's source uses these crates:\n\n  itoa 1."), "{notices}");
    assert!(inside.contains("pkg:cargo/itoa@1."));

    // With no way to the source, and nothing to say that this is meant.
    let server = Server::start();
    let version = version.replace("https://example.invalid", &server.url);
    server.serve("zluda.zip", &archive);
    sandbox.write("my.toml", format!("[zluda]\nrepository = '{}/gone'\n{version}", server.url));
    let dist = [
        "dist", "--config", "my.toml", "--zluda", "release", "--gfx", "gfx1200", "--cache", "other",
    ];
    sandbox.run(&dist).exits(1).says("cannot read the licences of ZLUDA's crates");
}
