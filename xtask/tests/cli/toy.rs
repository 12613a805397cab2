//! A library is added by one folder under `shims/`, and the same tool then serves it.
//!
//! The folder is `testbed/toy`. It goes into a copy of the sources, which stays under `target`, so
//! that the next run compiles only what has changed. Of the other shims, the copy declares only
//! cuBLAS, except under `--full`.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use clap::Parser;
use serde_json::Value;
use shimforge::cli::Cli;
use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_build::pipeline;
use shimforge_model::catalogue::Catalogue;
use shimforge_model::manifest::{Manifest, Origin};
use shimforge_model::settings::Settings;
use shimforge_model::source::Source;
use shimforge_release::release::{self, Extras};
use shimforge_testkit::{checkout, full, windows_stack};

use crate::support::fixtures::dll;
use crate::support::{Outcome, Sandbox, run_in, snapshot};

const DLLS: [&str; 2] = ["toy64_1.dll", "toy64_2.dll"];
const KERNELS: &str = "bin/kernels/toy/gfx1200.hsaco";
const BUILD: [&str; 3] = ["build", "--gfx", "gfx1200"];

/// The project's sources, and the toy among the shims.
fn copy_sources(root: &Path) {
    let toy = files::list(&checkout().join("testbed/toy")).unwrap().into_iter();
    let mut wanted = Source::locate().unwrap().files().unwrap();
    let is_other = |name: &str| name.starts_with("shims/") && !name.starts_with("shims/cublas/");
    wanted.retain(|(name, _)| full() || !(is_other(name) && name.ends_with("/shim.toml")));
    wanted.extend(toy.map(|(name, path)| (format!("shims/toy/{name}"), path)));
    files::create_dir(root).unwrap();
    for (name, path) in files::list_except(root, |name| name == "target" || name == ".git").unwrap()
    {
        if wanted.iter().all(|(wanted, _)| *wanted != name) {
            files::remove(&path).unwrap();
        }
    }
    for (name, path) in &wanted {
        if files::read(&root.join(name)).ok() != files::read(path).ok() {
            files::write(&root.join(name), files::read(path).unwrap()).unwrap();
        }
    }
    files::write(&root.join(".gitignore"), "/target").unwrap();
    // A contributor's `cargo xtask` adds the new package to the lock file by itself.
    run_in(root, env!("CARGO"), &["update", "--workspace", "--offline"]);
    run_in(root, "git", &["init", "-q"]);
    run_in(root, "git", &["add", "-A"]);
}

/// The copy, once its stack is built.
fn root() -> &'static Path {
    static ROOT: OnceLock<PathBuf> = OnceLock::new();
    ROOT.get_or_init(|| {
        let root = checkout().join("target/toy-checkout");
        copy_sources(&root);
        let out = root.join("target/stack");
        files::remove(&out).unwrap();
        run_on(&root, &Sandbox::new(), &[&BUILD[..], &["--out", out.to_str().unwrap()]].concat())
            .succeeds();
        dunce::canonicalize(root).unwrap()
    })
}

fn run_on(root: &Path, sandbox: &Sandbox, args: &[&str]) -> Outcome {
    Outcome::of(sandbox.tool(args).env("SHIMFORGE_CHECKOUT", root).env_remove("SHIMFORGE_WORK"))
}

fn run(sandbox: &Sandbox, args: &[&str]) -> Outcome {
    run_on(root(), sandbox, args)
}

fn with_stack() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_stack(&root().join("target/stack"));
    sandbox
}

fn lists_the_toy(bom: &Value) -> bool {
    let is_toy = |name: &Value| name.as_str().unwrap().contains("shimforge-toy");
    bom["components"].as_array().unwrap().iter().any(|it| is_toy(&it["name"]))
        && bom["dependencies"][0]["dependsOn"].as_array().unwrap().iter().any(is_toy)
}

#[test]
fn it_is_built_staged_and_hashed() {
    let sandbox = with_stack();
    let manifest = Manifest::read(&sandbox.path("out/manifest.json")).unwrap();
    let sums = String::from_utf8(sandbox.read("out/SHA256SUMS")).unwrap();
    for name in DLLS {
        let entry = manifest.file(&format!("bin/{name}")).unwrap();
        let sha256 = Sha256::of(sandbox.read(&format!("out/bin/{name}")));
        assert_eq!((entry.sha256, &entry.origin), (sha256, &Origin::built("toy")));
        assert!(sums.contains(&format!("{sha256}  bin/{name}\n")), "{sums}");
    }
    run(&sandbox, &["verify"]).succeeds();
}

/// The copy has another path, and nothing compiled. Only the probe knows of the toy.
#[test]
fn the_rest_of_the_stack_is_the_same_bytes_as_the_checkouts() {
    let (theirs, ours) = (snapshot(&root().join("target/stack")), snapshot(windows_stack()));
    let differing = theirs.iter().filter(|file| !ours.contains(file)).map(|(name, _)| name);
    let object = files::read(&root().join("target/stack").join(KERNELS)).unwrap();
    let listing = format!("reference/listings/{}.s", Sha256::of(&object));
    assert!(memchr::memmem::find(&object, b"toy-checkout").is_none());
    assert_eq!(
        Vec::from_iter(differing),
        [
            "SHA256SUMS",
            KERNELS,
            "bin/shimforge-probe.exe",
            "bin/toy64_1.dll",
            "bin/toy64_2.dll",
            "manifest.json",
            &listing,
        ]
    );
    assert!(theirs.iter().any(|(name, _)| name == "bin/cublas64_13.dll"));
}

#[test]
fn it_has_a_smoke_layer_that_fails_when_it_is_wrong() {
    let sandbox = with_stack();
    let rows = |code| {
        let report = run(&sandbox, &["smoke", "--only", "load,toy", "--json"]).exits(code).json();
        let row = |it: &Value| {
            ["layer", "name", "outcome"].map(|key| it[key].as_str().unwrap()).join(" ")
        };
        let rows = report["results"].as_array().unwrap().iter().map(row);
        Vec::from_iter(rows.filter(|row| row.contains("toy")))
    };
    assert_eq!(rows(0), ["load toy64_1.dll pass", "load toy64_2.dll pass", "toy scale pass"]);
    sandbox.write("out/bin/toy64_2.dll", dll(DLLS[1], &["toyGetProperty"], &[]));
    assert!(!rows(1).contains(&"toy scale pass".to_owned()));
}

#[test]
fn port_checks_its_kernels_and_replays_its_cases() {
    let sandbox = with_stack();
    let report = run(&sandbox, &["port", "gfx1200", "--json"]).succeeds().json();
    let find = |list: &str, name: &str| {
        report[list].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
    };
    assert_eq!(find("checks", "Recorded toy cases")["outcome"], "pass");
    let toy = find("shims", "toy");
    assert_eq!(toy["sha256"], Sha256::of(sandbox.read(&format!("out/{KERNELS}"))).to_string());
    assert_eq!(
        (&toy["kernels"][0]["name"], &toy["kernels"][0]["spills"]),
        (&"toy_scale".into(), &0.into())
    );
}

#[test]
fn it_is_installed_and_doctor_knows_it() {
    let sandbox = with_stack();
    let imports = [(DLLS[1], "toyCreate")];
    sandbox.write("app/client.dll", dll("client.dll", &["f"], &imports));
    sandbox.write("app/toy64_2.dll", dll(DLLS[1], &["toyCreate", "toyGetProperty"], &[]));
    let before = snapshot(&sandbox.path("app"));
    run(&sandbox, &["doctor", "app/client.dll", "--json"]).exits(1).says("foreign-toy");

    run(&sandbox, &["install", "app"]).succeeds();
    assert!(sandbox.read("app/toy64_2.dll") == sandbox.read("out/bin/toy64_2.dll"));
    assert!(sandbox.path("app/kernels/toy/gfx1200.hsaco").is_file());
    run(&sandbox, &["doctor", "app/client.dll"]).says("all 1 functions used from toy64_2.dll");
    run(&sandbox, &["uninstall", "app"]).succeeds();
    assert_eq!(snapshot(&sandbox.path("app")), before);
}

/// This is the part of `dist` that writes the SBOM. The whole command compiles the tool again.
#[test]
fn it_is_in_the_sbom() {
    let (sandbox, root) = (Sandbox::new(), root());
    let source = Source { root: root.to_owned(), work: root.join("target/shimforge") };
    let flags = Cli::parse_from([&["shimforge"], &BUILD[..]].concat()).flags;
    let catalogue = Box::leak(Catalogue::read(root).unwrap().into());
    let settings =
        Settings { out: sandbox.path("out"), catalogue, ..Settings::resolve(flags).unwrap() };
    let built = pipeline::build_from(&settings, &source, &[]).unwrap();
    let inventory = release::inventory(&settings, &source, &built, &[], Extras::default()).unwrap();
    assert!(lists_the_toy(&inventory.bom), "{}", inventory.bom);
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn it_is_in_the_zip_of_a_release() {
    let sandbox = Sandbox::new();
    run(&sandbox, &["dist", "--gfx", "gfx1200"]).succeeds();
    let zip = files::children(&sandbox.path("out")).into_iter().find(|it| it.0.ends_with(".zip"));
    shimforge_archive::unpack(&zip.unwrap().1, &sandbox.path("release")).unwrap();
    assert!(lists_the_toy(
        &serde_json::from_slice(&sandbox.read("release/sbom.cdx.json")).unwrap()
    ));
    // The release's own tool carries the toy's declaration.
    let mut tool = crate::support::program(&sandbox.path("release/shimforge.exe"));
    tool.args(["smoke", "--help"]);
    Outcome::of(&mut tool).succeeds().says("toy");
}

#[test]
fn a_mistake_in_a_declaration_is_named() {
    let toml =
        String::from_utf8(files::read(&checkout().join("testbed/toy/shim.toml")).unwrap()).unwrap();
    let sandbox = Sandbox::new();
    sandbox.write("tree/toolchain.toml", Source::toolchain_toml().unwrap());
    sandbox.write("tree/shims/toy/shim.toml", format!("\u{FEFF}{}", toml.replace('\n', "\r\n")));
    let clean = || run_on(&sandbox.path("tree"), &sandbox, &["clean", "--dry-run"]);
    clean().succeeds();
    for (right, wrong, message) in [
        ("title", "titel", "unknown field `titel`"),
        ("schema_version = 1", "schema_version = 2", "schema_version 2"),
        ("versions = [1, 2]", "versions = [1, 2, 3]", "no value for version 3"),
        ("cases = ", "# ", "`cases` must be set"),
        ("title", "title", "both declare the library `toy`"),
    ] {
        sandbox.write("tree/shims/twin/shim.toml", toml.replace(right, wrong));
        clean().exits(2).says("shims/twin/shim.toml").says(message);
    }
    run_on(&sandbox.path("out"), &sandbox, &["clean"]).exits(2).says("SHIMFORGE_CHECKOUT");
}
