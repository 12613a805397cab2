//! `dist`, and what can be done with its zip.

mod interrupted;
mod omitted;
mod reproducible;

use std::path::{Path, PathBuf};
use std::process::Command;

use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_model::manifest::Manifest;
use shimforge_testkit::{windows_path, wine};

use crate::support::{Outcome, Sandbox, run_in, snapshot};

const NAME: &str = concat!("shimforge-", env!("CARGO_PKG_VERSION"), "-windows");
const SIGNED: [&str; 5] = ["dist", "--key", "release.key", "--gfx", "gfx1200"];

fn with_key() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&["keygen", "release.key", "--no-password"]).succeeds();
    sandbox
}

/// Runs `dist` with the key, and returns the zip.
fn dist(sandbox: &Sandbox, args: &[&str]) -> PathBuf {
    let made = sandbox.run(&[&SIGNED[..], &["--json"], args].concat());
    made.succeeds().json()["release"]["archive"].as_str().unwrap().into()
}

fn unpack(zip: &Path, dir: &Path) -> Manifest {
    shimforge_archive::unpack(zip, dir).unwrap();
    Manifest::read(&dir.join("manifest.json")).unwrap()
}

fn verify(sandbox: &Sandbox, path: &Path) -> Outcome {
    sandbox.run(&["verify", path.to_str().unwrap(), "--public-key", "release.pub"])
}

#[test]
fn a_signed_release_verifies_and_works_with_no_rust() {
    let sandbox = with_key();
    let zip = dist(&sandbox, &[]);
    verify(&sandbox, &sandbox.path("out")).succeeds();
    verify(&sandbox, &zip).succeeds().says("zip.minisig").says("intoto.jsonl");
    let release = sandbox.path("my release");
    let manifest = unpack(&zip, &release);
    assert_eq!(manifest.files, Manifest::read(&sandbox.path("out/manifest.json")).unwrap().files);
    for name in ["LICENSE-MIT", "LICENSE-APACHE", "sbom.cdx.json", "bin/shimforge-probe.exe"] {
        assert!(release.join(name).is_file(), "{name}");
    }
    assert!(!release.join("reference").exists());
    let bom = String::from_utf8(sandbox.read("my release/sbom.cdx.json")).unwrap();
    for shim in ["cublas", "cudnn", "cufft", "cusolver", "cusparse", "nvrtc"] {
        assert!(bom.contains(&format!("\"shimforge-{shim}\"")), "{shim}");
    }
    let notices = String::from_utf8(sandbox.read("my release/NOTICES.txt")).unwrap();
    assert!(notices.contains("\n  anyhow 1.") && notices.contains("Permission is hereby granted"));

    // Wine has no Rust, and the tool's home must stay empty: nothing here needs the sources.
    let tool = |args: &[&str]| {
        let mut command = wine();
        command.arg(release.join("shimforge.exe")).args(args).current_dir(sandbox.path(""));
        let folders = ["HOME", "CACHE"].map(|name| (name, windows_path(&sandbox.path(name))));
        Outcome::of(command.envs(folders.map(|(name, path)| (format!("SHIMFORGE_{name}"), path))))
    };
    let sdk = windows_path(&sandbox.path("out/reference"));
    let probe = windows_path(&release.join("bin/shimforge-probe.exe"));
    tool(&["doctor", "--sdk", &sdk]).succeeds();
    tool(&["smoke", "--sdk", &sdk, "--only", "load"]).succeeds();
    tool(&["run", "--sdk", &sdk, "--", "cmd", "/c", "echo", "started"]).succeeds().says("started");
    tool(&["doctor", &probe]).succeeds();
    files::create_dir(&sandbox.path("app")).unwrap();
    tool(&["install", "app"]).succeeds();
    assert_eq!(sandbox.read("app/cublas64_12.dll"), sandbox.read("out/bin/cublas64_12.dll"));
    tool(&["verify", "--public-key", "release.pub"]).succeeds();
    assert!(!sandbox.path("HOME/sources").exists());

    // Provenance that is honestly signed, but for another zip.
    let envelope = format!("out/{NAME}.intoto.jsonl");
    let earlier = sandbox.read(&envelope);
    dist(&sandbox, &["--gfx", "gfx1100"]);
    let backups = files::list(&sandbox.path("out/.shimforge/backups")).unwrap();
    let (_, replaced) = backups.iter().find(|(name, _)| name.ends_with(".zip")).unwrap();
    verify(&sandbox, replaced).succeeds().says("zip.minisig").says("intoto.jsonl");
    sandbox.write(&envelope, earlier);
    verify(&sandbox, &zip).exits(1).says("provenance of another archive");
}

#[test]
fn a_key_from_the_environment_reaches_no_child_and_no_file() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = with_key();
    let key = String::from_utf8(sandbox.read("release.key")).unwrap();
    // `dist` asks git for the commit, so this one sees what any child would.
    let git = sandbox.write("path/git", "#!/bin/sh\nenv > \"$0.saw\"\nexit 1\n");
    std::fs::set_permissions(&git, PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", sandbox.path("path").display(), std::env::var("PATH").unwrap());
    let mut command = sandbox.tool(&["dist", "--gfx", "gfx1200"]);
    let line = key.lines().last().unwrap();
    Outcome::of(command.env("SHIMFORGE_SIGNING_KEY", &key).env("PATH", path))
        .succeeds()
        .never_says(line);
    verify(&sandbox, &sandbox.path("out")).succeeds();
    let written = files::list(&sandbox.path("out")).unwrap().into_iter().map(|(_, path)| path);
    let spied = shimforge_testkit::checkout().join(".git").exists();
    for path in written.chain(spied.then(|| sandbox.path("path/git.saw"))) {
        let bytes = files::read(&path).unwrap();
        assert!(memchr::memmem::find(&bytes, line.as_bytes()).is_none(), "{}", path.display());
    }

    let signed = snapshot(&sandbox.path("out"));
    sandbox.run(&["dist", "--gfx", "gfx1100"]).exits(1).says("is signed").says("--key");
    assert_eq!(snapshot(&sandbox.path("out")), signed);

    // A build voids the stack's signature, which is kept with the list that it signs.
    sandbox.run(&["build", "--gfx", "gfx1100"]).succeeds().says("Kept");
    verify(&sandbox, &sandbox.path(format!("out/{NAME}.zip"))).succeeds();
    let [(_, kept)] = &files::children(&sandbox.path("out/.shimforge/backups"))[..] else {
        panic!("expected one set of backups")
    };
    let lists = ["SHA256SUMS", "SHA256SUMS.minisig", "manifest.json"];
    assert_eq!(
        snapshot(kept),
        Vec::from_iter(signed.into_iter().filter(|it| lists.contains(&&*it.0)))
    );
    assert!(!sandbox.path("out/SHA256SUMS.minisig").exists());

    // An unsigned zip must not keep the last one's provenance.
    files::remove(&sandbox.path(format!("out/{NAME}.zip.minisig"))).unwrap();
    sandbox.run(&["dist", "--gfx", "gfx1200"]).succeeds().says("unsigned");
    let has = |extension: &str| sandbox.path(format!("out/{NAME}.{extension}")).exists();
    assert!(has("intoto.json") && !has("intoto.jsonl") && !has("zip.minisig"));
}

/// Makes `code.pfx`, whose password is `secret word`.
fn certificate(sandbox: &Sandbox) {
    let openssl = |line: &str| run_in(&sandbox.path(""), "sh", &["-c", &format!("openssl {line}")]);
    openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout code.pem -out code.crt");
    openssl(
        "pkcs12 -export -inkey code.pem -in code.crt -passout 'pass:secret word' -out code.pfx",
    );
}

fn with_authenticode(sandbox: &Sandbox, password: &str) -> Command {
    let mut command = sandbox.tool(&SIGNED);
    command.args(["--authenticode", "code.pfx"]).env("SHIMFORGE_CERTIFICATE_PASSWORD", password);
    command
}

#[test]
fn authenticode_comes_before_the_hashes_and_the_unsigned_ones_are_kept() {
    use shimforge_release::signing::authenticode::only_adds_signature;
    let sandbox = with_key();
    certificate(&sandbox);
    let zip = sandbox.path(format!("out/{NAME}.zip"));
    Outcome::of(&mut with_authenticode(&sandbox, "wrong word"))
        .exits(1)
        .says("SHIMFORGE_CERTIFICATE_PASSWORD")
        .never_says("wrong word");
    assert!(!zip.exists());
    Outcome::of(&mut with_authenticode(&sandbox, "secret word"))
        .succeeds()
        .never_says("secret word");
    sandbox.run(&["dist", "--gfx", "gfx1200"]).exits(1).says("is signed");
    verify(&sandbox, &zip).succeeds();
    sandbox.run(&["verify", zip.to_str().unwrap(), "--against", "out"]).succeeds();

    let unsigned = unpack(&zip, &sandbox.path("release")).release.unwrap().unsigned;
    assert_eq!(unsigned.len(), 21, "nineteen DLLs, the probe and the tool: {unsigned:?}");
    let [before, mut after] =
        ["out", "release"].map(|folder| sandbox.read(&format!("{folder}/bin/cublas64_12.dll")));
    assert_eq!(unsigned["bin/cublas64_12.dll"], Sha256::of(&before));
    assert!(only_adds_signature(&before, &after) && !only_adds_signature(&before, &before));
    after[before.len() / 2] ^= 1;
    assert!(!only_adds_signature(&before, &after));
}
