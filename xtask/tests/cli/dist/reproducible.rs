//! The same bytes, wherever and by whomever they are built.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use shimforge_base::digest::Sha256;
use shimforge_base::{files, paths};
use shimforge_model::source::Source;
use shimforge_testkit::checkout;

use super::{NAME, certificate, dist, unpack, with_authenticode, with_key};
use crate::support::{Outcome, Sandbox, run_in};

const NOBODY: u32 = 65534;

fn cargo_home() -> PathBuf {
    paths::from_env("CARGO_HOME").unwrap_or_else(|| dirs::home_dir().unwrap().join(".cargo"))
}

#[test]
fn the_zip_ignores_the_folder_time_zone_and_umask_and_names_no_local_path() {
    let sandbox = with_key();
    let zip = dist(&sandbox, &[]);
    let mut again = Command::new("sh");
    again.args(["-c", "umask 077 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_shimforge"), "dist"]);
    again.args(["--key", "release.key", "--out", "another földer", "--gfx", "gfx1200"]);
    Outcome::of(again.current_dir(sandbox.path("")).env("TZ", "Pacific/Kiritimati")).succeeds();
    assert!(files::read(&zip).unwrap() == sandbox.read(&format!("another földer/{NAME}.zip")));

    unpack(&zip, &sandbox.path("release"));
    let sysroot = run_in(checkout(), "rustc", &["--print=sysroot"]).stdout.trim().into();
    let folders = [
        checkout().join("shims"),
        checkout().join("testbed"),
        checkout().join("xtask"),
        checkout().join("target"),
    ];
    let local = [cargo_home(), sysroot, paths::home().unwrap(), sandbox.path("")];
    for (name, path) in files::list(&sandbox.path("release")).unwrap() {
        let bytes = files::read(&path).unwrap();
        let texts = folders.iter().chain(&local).map(|folder| folder.to_str().unwrap());
        for text in texts.chain(["/cargo/index.", "/registry/src/"]) {
            assert!(memchr::memmem::find(&bytes, text.as_bytes()).is_none(), "{name} has {text}");
        }
    }
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn a_rebuild_proves_a_release_and_exposes_a_file_that_the_sources_do_not_build() {
    let sandbox = with_key();
    let zip = dist(&sandbox, &[]);
    sandbox.run(&["verify", zip.to_str().unwrap(), "--rebuild"]).succeeds().says("same bytes");

    // A signed DLL is swapped for another, and the lists are made to agree. The unsigned hash
    // still names the honest one.
    certificate(&sandbox);
    Outcome::of(&mut with_authenticode(&sandbox, "secret word")).succeeds();
    let mut manifest = unpack(&zip, &sandbox.path("release"));
    let other = sandbox.read("release/bin/cublas64_12.dll");
    let entry = manifest.files.iter_mut().find(|it| it.path == "bin/cublas64_11.dll").unwrap();
    (entry.sha256, entry.size) = (Sha256::of(&other), other.len() as u64);
    let (json, sums) = manifest.render().unwrap();
    sandbox.write("release/bin/cublas64_11.dll", other);
    sandbox.write("release/manifest.json", json);
    sandbox.write("release/SHA256SUMS", sums);
    let report = sandbox.run(&["verify", "release", "--rebuild", "--json"]).exits(1).json();
    let names = report["not_reproduced"].as_array().unwrap().iter().map(|it| &it["name"]);
    assert_eq!(names.collect::<Vec<_>>(), ["bin/cublas64_11.dll"]);
}

/// Installs the tool from a git repository of the sources, which is then removed.
fn install(sandbox: &Sandbox) -> PathBuf {
    let name = format!("shimforge-test-{}", std::process::id());
    let repository = Source::locate().unwrap().copy_to(&sandbox.path(&name)).unwrap().root;
    let commit = "git init -q && git add -A && git -c user.name=T -c user.email=t@example.org commit -qm All";
    run_in(&repository, "sh", &["-c", commit]);
    let url = format!("file://{}", repository.display());
    // The folder is kept for the dependencies. Cargo would reuse our own crates from it too, as it
    // takes a git source never to change.
    let clean = ["clean", "--workspace", "--target-dir", "target/test-install"];
    run_in(checkout(), env!("CARGO"), &clean);
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "install",
        "--locked",
        "--debug",
        "--git",
        &url,
        "shimforge",
        "--root",
        "installed",
    ]);
    cargo.arg("--target-dir").arg(checkout().join("target/test-install"));
    let installed = Outcome::of(cargo.current_dir(sandbox.path("")));
    // Cargo keeps copies of its own, under the repository's name.
    let copies = ["git/db", "git/checkouts"].map(|it| files::children(&cargo_home().join(it)));
    let copies = copies.concat().into_iter().filter(|(it, _)| it.starts_with(&format!("{name}-")));
    copies.map(|(_, path)| path).chain([repository]).for_each(|it| files::remove(&it).unwrap());
    installed.succeeds();
    sandbox.path("installed/bin/shimforge")
}

/// A home with an empty folder and a copy of Rust.
fn prepare_home(sandbox: &Sandbox) {
    files::create_dir(&sandbox.path("their home/empty")).unwrap();
    let sysroot = run_in(checkout(), "rustc", &["--print=sysroot"]).stdout.trim().to_owned();
    let copy = "mkdir rust && cp -R \"$0/bin\" \"$0/lib\" rust && chmod a+rx ..";
    run_in(&sandbox.path("their home"), "sh", &["-c", copy, &sysroot]);
}

/// A command in that folder, with a cargo home of its own. Where the tests run as root, it is
/// another user's.
fn stranger(sandbox: &Sandbox, tool: &Path) -> Command {
    let (home, here) = (sandbox.path("their home"), sandbox.path("their home/empty"));
    let mut command = Command::new(tool);
    let path = format!("{}:{}", home.join("rust/bin").display(), std::env::var("PATH").unwrap());
    for (name, _) in std::env::vars() {
        if ["CARGO", "RUSTUP", "SHIMFORGE", "XDG_", "MAMBA", "LD_"]
            .iter()
            .any(|it| name.starts_with(it))
        {
            command.env_remove(name);
        }
    }
    command.current_dir(&here).env("HOME", &home).env("PATH", path).env("TZ", "Asia/Kathmandu");
    if sandbox.path("").metadata().unwrap().uid() == 0 {
        for folder in [&home, &here] {
            chown(folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        command.uid(NOBODY).gid(NOBODY).env("USER", "nobody");
    }
    command
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn an_installed_tool_gives_a_stranger_the_checkouts_zip() {
    let sandbox = Sandbox::new();
    let args = ["dist", "--gfx", "gfx1200", "--offline"];
    let theirs = || {
        let tool = install(&sandbox);
        prepare_home(&sandbox);
        Outcome::of(stranger(&sandbox, &tool).args(["fetch", "--install-tools"])).succeeds();
        Outcome::of(stranger(&sandbox, &tool).args(args)).succeeds()
    };
    shimforge_base::parallel::join(|| sandbox.run(&args[..3]).succeeds(), theirs);
    let [ours, theirs] =
        ["out", "their home/empty/target/stack"].map(|it| format!("{it}/{NAME}.zip"));
    sandbox.run(&["verify", &theirs, "--against", &ours]).succeeds();
    assert!(sandbox.read(&ours) == sandbox.read(&theirs));
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn the_tool_in_a_linux_release_builds_the_checkouts_stack_and_spares_its_own() {
    let sandbox = with_key();
    let flags = ["--target", "linux", "--gfx", "gfx1200"];
    unpack(&dist(&sandbox, &flags), &sandbox.path("release"));
    files::create_dir(&sandbox.path("empty")).unwrap();
    let mut tool = Command::new(sandbox.path("release/shimforge"));
    tool.arg("build").args(flags).current_dir(sandbox.path("empty"));
    Outcome::of(tool.env("SHIMFORGE_HOME", sandbox.path("home"))).succeeds();
    assert!(sandbox.read("empty/target/stack/manifest.json") == sandbox.read("out/manifest.json"));
    super::verify(&sandbox, &sandbox.path("release")).succeeds();
}
