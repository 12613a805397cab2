//! `verify` on a small stack, which needs no build.

use std::collections::BTreeMap;

use serde_json::json;
use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_model::layout::Platform;
use shimforge_model::manifest::{Entry, Inputs, Manifest, Omitted, Origin, Release};
use shimforge_release::signing;
use shimforge_release::signing::SecretKey;

use crate::support::Sandbox;
use crate::support::fixtures::{under, zip};

fn entry(path: &str, text: &str) -> Entry {
    let (size, sha256) = (text.len() as u64, Sha256::of(text));
    Entry {
        path: path.to_owned(),
        size,
        sha256,
        origin: Origin::built("test"),
        link: None,
        added_by: None,
    }
}

/// Each file holds its own name.
fn manifest(paths: &[&str]) -> Manifest {
    Manifest {
        schema_version: 1,
        shimforge: "0.1.0".to_owned(),
        target: Platform::Windows,
        gfx: shimforge_model::gfx::Gfx::parse_list("gfx1200").unwrap(),
        inputs: Inputs {
            source: Sha256::of("source"),
            rust_target: "x86_64-pc-windows-gnu".to_owned(),
            profile: "shim".to_owned(),
            sdk: None,
            zluda: None,
        },
        tools: BTreeMap::from([("clang".to_owned(), "22.1.0".to_owned())]),
        files: paths.iter().map(|path| entry(path, path)).collect(),
        release: None,
    }
}

fn stack() -> Manifest {
    manifest(&["bin/a.dll", "bin/b.dll", "bin/kernels/gfx1200.hsaco"])
}

fn release() -> Manifest {
    let release = Release {
        source: Sha256::of("all"),
        files: vec![entry("shimforge.exe", "shimforge.exe")],
        omitted: vec![Omitted { file: entry("bin/b.dll", "bin/b.dll"), pin: None }],
        unsigned: BTreeMap::new(),
    };
    Manifest { release: Some(release), ..manifest(&["bin/a.dll", "bin/kernels/gfx1200.hsaco"]) }
}

fn write_lists(sandbox: &Sandbox, manifest: &Manifest) {
    let (json, sums) = manifest.render().unwrap();
    sandbox.write("out/manifest.json", json);
    sandbox.write("out/SHA256SUMS", sums);
}

/// Signed with a new key, whose public half is `key.pub`.
fn signed(manifest: &Manifest) -> Sandbox {
    let sandbox = Sandbox::new();
    for entry in manifest.listed() {
        sandbox.write(&format!("out/{}", entry.path), &entry.path);
    }
    write_lists(&sandbox, manifest);
    let (secret, public) = signing::generate(None).unwrap();
    let key = SecretKey::parse(&secret, || unreachable!("it has no password")).unwrap();
    let signature = key.sign_file(&sandbox.path("out/SHA256SUMS"), "a test").unwrap();
    sandbox.write("out/SHA256SUMS.minisig", signature);
    sandbox.write("key.pub", public);
    sandbox
}

fn pack(sandbox: &Sandbox, top: &str) -> Vec<u8> {
    let listed = files::list(&sandbox.path("out")).unwrap().into_iter();
    zip(&under(top, listed.map(|(name, path)| (name, files::read(&path).unwrap())).collect()))
}

#[test]
fn changed_missing_and_extra_files_are_each_named_in_a_folder_or_an_archive() {
    let sandbox = signed(&stack());
    sandbox.write("out/logs/smoke.json", "{}");
    sandbox.write("out/reference/bin/amdhip64_7.dll", "");
    sandbox.run(&["verify"]).succeeds().says("3 files match").says("not checked");

    sandbox.write("out/bin/a.dll", "bin/A.dll");
    files::remove(&sandbox.path("out/bin/b.dll")).unwrap();
    sandbox.write("out/bin/kernels/c.dll", "");
    sandbox.write("flat.zip", pack(&sandbox, "."));
    sandbox.write("nested.download", pack(&sandbox, "top"));
    for path in ["out", "out/manifest.json", "flat.zip", "nested.download"] {
        let report = sandbox.run(&["verify", path, "--json"]).exits(1).says("antivirus").json();
        assert_eq!(
            json!([report["changed"], report["missing"], report["extra"], report["passed"]]),
            json!([["bin/a.dll"], ["bin/b.dll"], ["bin/kernels/c.dll"], false])
        );
    }
    sandbox.run(&["verify"]).exits(1).says("missing  bin/b.dll");
}

#[test]
fn each_link_of_the_signed_chain_is_checked() {
    let with_key = ["verify", "--public-key", "key.pub"];
    let sandbox = signed(&stack());
    sandbox.run(&with_key).succeeds().says("good signature").says("a test");
    let text = String::from_utf8(sandbox.read("key.pub")).unwrap();
    sandbox.run(&["verify", "--public-key", text.lines().last().unwrap()]).succeeds();

    // The file and the manifest agree, and the signed list does not.
    let mut forged = stack();
    forged.files[0] = entry("bin/a.dll", "evil");
    sandbox.write("out/bin/a.dll", "evil");
    sandbox.write("out/manifest.json", forged.render().unwrap().0);
    sandbox.run(&with_key).exits(1).says("manifest.json").never_says("bad signature");

    // All three agree, and only the signature can tell.
    write_lists(&sandbox, &forged);
    sandbox.run(&["verify"]).succeeds();
    sandbox.run(&with_key).exits(1).says("bad signature").says("does not match");

    files::remove(&sandbox.path("out/SHA256SUMS.minisig")).unwrap();
    sandbox.run(&with_key).exits(1).says("nothing here is signed");
    let sums = String::from_utf8(sandbox.read("out/SHA256SUMS")).unwrap();
    sandbox.write("out/SHA256SUMS", sums.split_once('\n').unwrap().1);
    sandbox.run(&["verify"]).exits(1).says("changed  SHA256SUMS");
    sandbox.write("out/SHA256SUMS", sums);
    files::remove(&sandbox.path("out/manifest.json")).unwrap();
    sandbox.run(&["verify"]).exits(1).says("missing  manifest.json").says("antivirus");
}

#[test]
fn the_key_must_be_the_signers_and_come_from_outside() {
    let (sandbox, other) = (signed(&stack()), signed(&stack()));
    sandbox.write("other.pub", other.read("key.pub"));
    sandbox.run(&["verify", "--public-key", "other.pub"]).exits(1).says("made with the key");
    sandbox.write("out/key.pub", sandbox.read("key.pub"));
    sandbox.run(&["verify", "--public-key", "out/key.pub"]).exits(2).says("outside this folder");

    let signature = String::from_utf8(sandbox.read("out/SHA256SUMS.minisig")).unwrap();
    for damaged in [signature.replace("a test", "another"), signature[..100].to_owned()] {
        sandbox.write("out/SHA256SUMS.minisig", damaged);
        sandbox.run(&["verify", "--public-key", "key.pub"]).exits(1).says("bad signature");
    }
}

#[test]
fn what_a_release_leaves_out_is_checked_once_it_is_there() {
    let sandbox = signed(&release());
    let report = sandbox.run(&["verify", "--json"]).succeeds().json();
    assert_eq!(report["omitted"], json!(["bin/b.dll"]));
    sandbox.write("out/bin/b.dll", "bin/b.dll");
    sandbox.run(&["verify", "--public-key", "key.pub"]).succeeds().says("4 files match");
    sandbox.write("out/bin/b.dll", "another");
    sandbox.run(&["verify"]).exits(1).says("changed  bin/b.dll");
}

#[test]
fn a_release_takes_no_code_beside_its_tool_and_its_zip_nothing_at_all() {
    let sandbox = signed(&release());
    sandbox.write("out/notes.txt", "");
    sandbox.run(&["verify"]).succeeds();
    sandbox.write("r.zip", pack(&sandbox, "."));
    sandbox.run(&["verify", "r.zip"]).exits(1).says("extra  notes.txt");
    sandbox.write("out/Version.DLL", "");
    sandbox.write("out/shimforge.exe", "another");
    sandbox.run(&["verify"]).exits(1).says("Version.DLL").says("changed  shimforge.exe");
}

#[test]
fn against_names_each_input_and_file_that_differs() {
    let sandbox = signed(&stack());
    sandbox.write("release.json", release().render().unwrap().0);
    sandbox.run(&["verify", "--against", "release.json"]).succeeds();

    let mut other = manifest(&["bin/a.dll", "bin/b.dll", "bin/c.dll"]);
    other.files[1] = entry("bin/b.dll", "other");
    other.inputs.source = Sha256::of("edited");
    other.tools.insert("clang".to_owned(), "20.0.0".to_owned());
    sandbox.write("other.json", other.render().unwrap().0);
    let report = sandbox.run(&["verify", "--against", "other.json", "--json"]).exits(1).json();
    let names = report["differences"].as_array().unwrap().iter().map(|it| &it["name"]);
    assert_eq!(
        names.collect::<Vec<_>>(),
        ["inputs.source", "tools.clang", "bin/b.dll", "bin/c.dll", "bin/kernels/gfx1200.hsaco"]
    );
    sandbox.run(&["verify", "--against", "other.json"]).says("22.1.0 here, 20.0.0 there");
}

#[test]
fn what_cannot_be_a_stack_is_refused_with_its_cause() {
    let sandbox = signed(&stack());
    let whole = pack(&sandbox, ".");
    sandbox.write("cut.zip", &whole[..whole.len() / 2]);
    sandbox.run(&["verify", "cut.zip"]).exits(1).says("download it again");
    sandbox.write("climbs.zip", pack(&sandbox, ".."));
    sandbox.run(&["verify", "climbs.zip"]).exits(1).says("outside the folder");
    sandbox.run(&["verify", "nowhere"]).exits(1).says("nowhere");

    let mut climbing = release();
    climbing.release.as_mut().unwrap().omitted[0].file.path = "../x.dll".to_owned();
    write_lists(&sandbox, &climbing);
    sandbox.run(&["verify"]).exits(1).says("outside its folder");
    write_lists(&sandbox, &Manifest { schema_version: 2, ..stack() });
    sandbox.run(&["verify"]).exits(1).says("newer shimforge");
}
