//! `--sdk debian`, against a signed repository on the loopback interface.

use shimforge_base::digest::Sha256;
use shimforge_model::sdk::Sdk;

use crate::support::server::Server;
use crate::support::{Outcome, Sandbox, printed_path, run_in};

const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
const FETCH: [&str; 8] =
    ["fetch", "--json", "--target", "linux", "--sdk", "debian", "--config", "debian.toml"];

/// A name, what it depends on, and its files.
const PACKAGES: [(&str, &str, &[&str]); 5] = [
    (
        "librocblas5",
        "libamdhip64-7, librocblas-common",
        &[
            "librocblas.so.5",
            "rocblas/5/library/TensileLibrary_lazy_gfx1030.dat",
            "rocblas/5/library/Kernels.so-000-gfx1030.hsaco",
            "../../bin/rocblas-bench",
        ],
    ),
    ("libamdhip64-7", "", &["libamdhip64.so.7"]),
    ("librocblas-common", "", &["../../share/rocblas.txt"]),
    ("librocblas-dev", "clang", &["../../include/rocblas/rocblas.h"]),
    ("clang", "", &["libclang.so"]),
];

fn gpg(home: &Sandbox, args: &[&str]) -> String {
    let folder = home.path("");
    let options = ["--homedir", folder.to_str().unwrap(), "--batch", "--passphrase", ""];
    run_in(&folder, "gpg", &[&options[..], args].concat()).stdout
}

struct Mirror {
    server: Server,
    sandbox: Sandbox,
    /// gpg's home, with the keys `debian` and `stranger`, and the first's public half in `debian.gpg`.
    keys: Sandbox,
}

impl Mirror {
    fn new() -> Self {
        let keys = Sandbox::new();
        for name in ["debian", "stranger"] {
            gpg(&keys, &["--quick-generate-key", name, "ed25519", "sign"]);
        }
        gpg(&keys, &["--output", "debian.gpg", "--export", "debian"]);
        let mirror = Self { server: Server::start(), sandbox: Sandbox::new(), keys };
        mirror.publish("7.2-1", "debian", &PACKAGES);
        mirror.configure(&format!("mirror = \"{}\"", mirror.server.url));
        mirror
    }

    fn configure(&self, more: &str) {
        let keyring = self.keys.path("debian.gpg");
        let names = r#"suites = ["sid"]
            packages = ["librocblas5"]
            headers = ["librocblas-dev"]"#;
        self.sandbox.write(
            "debian.toml",
            format!("[sdk.debian]\n{names}\nkeyring = {keyring:?}\n{more}\n"),
        );
    }

    fn publish(&self, version: &str, signer: &str, packages: &[(&str, &str, &[&str])]) {
        let (work, mut list) = (Sandbox::new(), String::new());
        for (name, depends, files) in packages {
            let control = format!(
                "Package: {name}\nVersion: {version}\nArchitecture: amd64\nDepends: {depends}\n\
                 Maintainer: nobody\nDescription: a stand-in\n"
            );
            work.write(&format!("{name}/DEBIAN/control"), &control);
            std::fs::create_dir_all(work.path(format!("{name}/{LIBRARIES}"))).unwrap();
            for file in *files {
                work.write(&format!("{name}/{LIBRARIES}/{file}"), version);
            }
            let file = format!("{name}_{version}_amd64.deb");
            run_in(&work.path(""), "dpkg-deb", &["--nocheck", "--build", name, &file]);
            let bytes = work.read(&file);
            self.server.serve(&file, &bytes);
            list += &format!(
                "{control}Filename: pool/{file}\nSize: {}\nSHA256: {}\n\n",
                bytes.len(),
                Sha256::of(&bytes)
            );
        }
        self.server.serve("Packages", list.as_bytes());
        let release = work.write(
            "Release",
            format!(
                "Origin: Debian\nLabel: Debian\nSuite: sid\nDate: Thu, 01 Jan 2015 00:00:00 UTC\n\
             Architectures: amd64\nComponents: main\nSHA256:\n {} {} main/binary-amd64/Packages\n",
                Sha256::of(&list),
                list.len()
            ),
        );
        let signed = gpg(
            &self.keys,
            &["--local-user", signer, "--output", "-", "--clearsign", release.to_str().unwrap()],
        );
        self.server.serve("InRelease", signed.as_bytes());
    }

    /// On a machine whose apt settings are in the sandbox's `etc`.
    fn fetch(&self, more: &[&str]) -> Outcome {
        let [etc, state] = ["etc", "var"].map(|name| self.sandbox.path(name));
        let settings = self
            .sandbox
            .write("etc/apt.conf", format!("Dir::Etc {etc:?};\nDir::State {state:?};\n"));
        Outcome::of(self.sandbox.tool(&[&FETCH, more].concat()).env("APT_CONFIG", settings))
    }

    fn sdk(&self, more: &[&str]) -> Sdk {
        Sdk::inspect(&printed_path(&self.fetch(more).succeeds().json()["sdk_root"]), "")
    }

    fn downloads(&self) -> Vec<String> {
        let names =
            self.server.take_requests().into_iter().map(|it| it.target.replace("/pool/", ""));
        let mut names: Vec<_> = names.filter(|name| name.ends_with(".deb")).collect();
        names.sort();
        names
    }
}

#[test]
fn only_what_is_needed_is_fetched_unpacked_and_recorded() {
    let mirror = Mirror::new();
    let sdk = mirror.sdk(&[]);
    let wanted = ["libamdhip64-7", "librocblas-dev", "librocblas5"];
    assert_eq!(mirror.downloads(), wanted.map(|name| format!("{name}_7.2-1_amd64.deb")));
    let files = Vec::from_iter(
        shimforge_base::files::list(&sdk.root).unwrap().into_iter().map(|(name, _)| name),
    );
    for file in ["include/rocblas/rocblas.h", "lib/librocblas.so.5", "runtime/libamdhip64.so.7"] {
        assert!(files.iter().any(|name| name == file), "{file} is not in {files:?}");
    }
    assert!(!files.iter().any(|name| name.contains("bench")), "{files:?}");
    assert!(sdk.rocblas_kernels.serves("gfx1030".parse().unwrap()));
    let recorded = sdk.as_input().packages;
    assert_eq!(
        Vec::from_iter(recorded.iter().map(|it| (&*it.name, &*it.version))),
        wanted.map(|name| (name, "7.2-1"))
    );

    assert_eq!(mirror.sdk(&["--offline"]).root, sdk.root);
    assert_eq!(mirror.server.take_requests(), []);
    assert_eq!(mirror.sdk(&[]).root, sdk.root);
    assert_eq!(mirror.downloads(), [""; 0]);

    mirror.publish("7.2-2", "debian", &PACKAGES);
    assert_eq!(mirror.sdk(&[]).packages[0].version, "7.2-2");
}

#[test]
fn the_mirror_is_the_machines_own_unless_one_is_named() {
    let mirror = Mirror::new();
    mirror.configure("");
    mirror.fetch(&[]).exits(2).says("none of this machine's apt sources").says("mirror =");
    let (keyring, url) = (mirror.keys.path("debian.gpg"), &mirror.server.url);
    mirror.sandbox.write(
        "etc/sources.list",
        format!("deb [signed-by={}] {url} sid main\n", keyring.display()),
    );
    assert_eq!(mirror.sdk(&[]).packages.len(), 3);
    assert!(!mirror.sandbox.path("var").exists(), "the machine's own state was written");
}

#[test]
fn what_debian_has_not_signed_is_refused() {
    let mirror = Mirror::new();
    mirror.server.serve("librocblas5_7.2-1_amd64.deb", b"something else");
    mirror.fetch(&[]).exits(1).says("cannot fetch librocblas5 7.2-1");
    mirror.downloads();
    mirror.publish("7.2-2", "stranger", &PACKAGES);
    mirror.fetch(&[]).exits(1).says("debian-archive-keyring");
    assert_eq!(mirror.downloads(), [""; 0]);
    assert!(shimforge_base::files::children(&mirror.sandbox.path("cache/unpacked")).is_empty());
}

#[test]
fn a_package_that_has_gone_is_named() {
    let mirror = Mirror::new();
    mirror.publish("7.3-1", "debian", &PACKAGES[1..]);
    mirror
        .fetch(&[])
        .exits(1)
        .says("Debian sid no longer has the package librocblas5")
        .says("[sdk.debian]");
}

#[test]
fn it_needs_the_network_once_and_a_linux_stack() {
    let mirror = Mirror::new();
    mirror.fetch(&["--offline"]).exits(1).says("Debian's packages are not in the cache");
    mirror.sandbox.run(&["build", "--sdk", "debian"]).exits(2).says("add --target linux");
}

#[test]
fn tests_without_the_packages_are_skipped_and_not_passed() {
    let sandbox = Sandbox::new();
    let outcome =
        sandbox.run(&["test", "--real", "--offline", "--json"]).succeeds().says("SKIPPED");
    let report = outcome.json();
    assert_eq!(report["passed"], serde_json::json!([]));
    assert!(report["skipped"][0].as_str().unwrap().contains("not in the cache"), "{report}");
}
