//! Which files a release may carry.

use std::path::Path;
use std::process::Command;

use shimforge_base::{error, files};
use shimforge_model::source::{LIST, Source};
use shimforge_release::{release, signing};

use crate::support::{Outcome, Sandbox, run_in};

const TRACKED: [&str; 5] =
    ["Cargo.lock", "Cargo.toml", "shims/a/lib.rs", "toolchain.toml", "xtask/src/main.rs"];

fn git(dir: &Path, args: &[&str]) {
    run_in(dir, "git", args);
}

/// A small tree as a source download has it, or as a checkout.
fn tree(sandbox: &Sandbox, is_checkout: bool) -> Source {
    for name in TRACKED {
        sandbox.write(&format!("tree/{name}"), "");
    }
    for folder in ["bindings", "conformance", "exports"] {
        files::create_dir(&sandbox.path("tree/vendor").join(folder)).unwrap();
    }
    sandbox.write(&format!("tree/{LIST}"), TRACKED.join("\r\n"));
    sandbox.write("tree/.gitignore", "*.key\n");
    let root = sandbox.path("tree");
    if is_checkout {
        git(&root, &["init", "-q"]);
        git(&root, &["add", "-A"]);
    }
    Source { work: sandbox.path("work"), root }
}

fn names(source: &Source) -> Vec<String> {
    source.files().unwrap().into_iter().map(|(name, _)| name).collect()
}

fn refusal(source: &Source) -> String {
    error::one_line(&release::check_sources(source).unwrap_err())
}

#[test]
fn stray_files_are_neither_carried_nor_hashed_with_or_without_git() {
    for is_checkout in [true, false] {
        let sandbox = Sandbox::new();
        let source = tree(&sandbox, is_checkout);
        let digest = source.shim_digest().unwrap();
        sandbox.run(&["keygen", "tree/xtask", "--no-password"]).succeeds();
        for stray in ["shims/a/my.key", "shims/a/scratch.rs", "vendor/exports/notes.txt"] {
            sandbox.write(&format!("tree/{stray}"), "private");
        }
        #[cfg(unix)]
        files::link(&sandbox.path(""), &source.root.join("xtask/outside")).unwrap();
        // Someone else's repository around it tracks everything.
        git(&sandbox.path(""), &["init", "-q"]);
        if !is_checkout {
            git(&sandbox.path(""), &["add", "--force", "-A"]);
        }
        assert_eq!(names(&source), TRACKED);
        assert_eq!(source.shim_digest().unwrap(), digest);
        release::check_sources(&source).unwrap();
        let copy = source.copy_to(&sandbox.path("copy")).unwrap();
        assert_eq!(files::list(&copy.root).unwrap().len(), TRACKED.len() + 1);
        assert_eq!(names(&copy), TRACKED);
    }
}

#[test]
fn the_build_script_bundles_no_stray_file_even_with_no_git_on_path() {
    let sandbox = Sandbox::new();
    let source = tree(&sandbox, true);
    sandbox.run(&["keygen", "tree/xtask", "--no-password"]).succeeds();
    let script = sandbox.path("script").with_extension(std::env::consts::EXE_EXTENSION);
    let compile = ["--edition=2024", "xtask/crates/model/build.rs", "-o", script.to_str().unwrap()];
    run_in(shimforge_testkit::checkout(), "rustc", &compile);
    let package = source.root.join("xtask/crates/model");
    files::create_dir(&package).unwrap();
    for path in [std::env::var_os("PATH").unwrap(), sandbox.path("empty").into()] {
        let mut command = Command::new(&script);
        command.env("CARGO_MANIFEST_DIR", &package).env("PATH", path);
        Outcome::of(command.env("CARGO_FEATURE_BUNDLE", "1").env("OUT_DIR", sandbox.path("")))
            .succeeds();
        let rows = String::from_utf8(sandbox.read("bundle.rs")).unwrap();
        assert_eq!(Vec::from_iter(rows.lines().filter_map(|row| row.split('"').nth(1))), TRACKED);
    }
}

#[test]
fn new_code_is_built_at_once_and_released_only_when_tracked() {
    let sandbox = Sandbox::new();
    let source = tree(&sandbox, true);
    for (line, new) in [
        ("pub mod b;", "shims/a/b.rs"),
        ("mod c;", "shims/a/c/mod.rs"),
        ("const D: &str = include_str!(\"../d.txt\");", "shims/d.txt"),
        ("", "shims/a/build.rs"),
    ] {
        sandbox.write("tree/shims/a/lib.rs", line);
        let digests = ["one", "two"].map(|text| {
            sandbox.write(&format!("tree/{new}"), text);
            source.shim_digest().unwrap()
        });
        assert_ne!(digests[0], digests[1], "{new}");
        assert!(refusal(&source).contains(&format!("{new}, which is not tracked; `git add`")));
        git(&source.root, &["add", new]);
        assert!(names(&source).iter().any(|name| name == new));
    }
}

#[test]
fn with_neither_git_nor_the_list_nothing_is_carried() {
    let sandbox = Sandbox::new();
    let source = tree(&sandbox, false);
    files::remove(&source.root.join(LIST)).unwrap();
    assert!(refusal(&source).contains("cannot say which files are tracked"));
}

#[cfg(unix)]
#[test]
fn a_link_in_place_of_a_tracked_file_or_folder_is_refused() {
    for (name, target) in [("shims/a/lib.rs", "private/lib.rs"), ("shims/a", "private")] {
        let sandbox = Sandbox::new();
        let source = tree(&sandbox, true);
        sandbox.write("private/lib.rs", "private");
        files::remove(&source.root.join(name)).unwrap();
        files::link(&sandbox.path(target), &source.root.join(name)).unwrap();
        assert!(refusal(&source).contains(&format!("{name} is a link")));
    }
}

#[test]
fn a_secret_in_a_tracked_file_is_refused() {
    let sandbox = Sandbox::new();
    let source = tree(&sandbox, false);
    let (secret, public) = signing::generate(None).unwrap();
    let locked = secret.replace("RWQAAEIy", "RWRTY0Iy");
    let wide = format!("\u{FEFF}{secret}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let pem = format!("-----BEGIN {}-----\r\n{}\r\n", "PRIVATE KEY", "A".repeat(64));
    let pfx = vec![0x30, 0x82, 9, 9, 2, 1, 3, 0x30];
    for bytes in
        [format!("const K: &str = {secret:?};").into(), locked.into(), wide, pem.into(), pfx]
    {
        sandbox.write("tree/xtask/src/main.rs", bytes);
        assert!(refusal(&source).starts_with("xtask/src/main.rs holds a"));
    }
    sandbox.write("tree/xtask/src/main.rs", public);
    release::check_sources(&source).unwrap();
    for url in ["https://me:hunter2@example.org/a.zip", "https://example.org/a.zip?t=hunter2"] {
        sandbox.write("tree/toolchain.toml", format!("\nurl = '{url}'"));
        assert!(refusal(&source).starts_with("toolchain.toml:2: a URL has a password"));
    }
}

#[test]
fn the_generated_list_for_source_downloads_names_what_git_tracks() {
    let source = Source::locate().unwrap();
    expect_test::expect_file![source.root.join(LIST)]
        .assert_eq(&(names(&source).join("\n") + "\n"));
}
