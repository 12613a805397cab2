//! NVIDIA's NVRTC in a Python environment, and a program that calls it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use shimforge_base::files;
use shimforge_model::catalogue::{self, Shim};
use shimforge_model::layout::Platform;
use shimforge_model::python::Environment;
use shimforge_testkit::{checkout, linux_stack, windows_path, windows_stack};

use crate::support::fixtures::LLVM;
use crate::support::pip::PIP;
use crate::support::stand_ins::{compile, link_tree};
use crate::support::{Outcome, Sandbox, program, run_in};

/// The environment's folder. Its name is in no single code page of Windows.
pub(super) const ENV: &str = "my énv 環境 Ж";

const CLIENT: &str = include_str!("client.c");

/// A status, and the bytes that came with it.
pub(super) type Answer = (i32, Vec<u8>);

pub(super) fn shim() -> &'static Shim {
    catalogue::load().unwrap().get("nvrtc").unwrap()
}

/// A sandbox with the stack for one system, the client, and an environment with an empty torch.
pub(super) struct Rig {
    pub sandbox: Sandbox,
    pub target: Platform,
    pub version: u16,
}

impl Rig {
    pub(super) fn new(target: Platform, version: u16) -> Self {
        static WINDOWS: LazyLock<Vec<u8>> = LazyLock::new(|| compile(CLIENT, &["-municode"]));
        let sandbox = Sandbox::new();
        if target == Platform::Windows {
            link_tree(windows_stack(), &sandbox.path("out"));
            sandbox.write("client.exe", &*WINDOWS);
        } else {
            link_tree(linux_stack(), &sandbox.path("out"));
            sandbox.write("client.c", CLIENT);
            run_in(
                &sandbox.path(""),
                &LLVM.clang,
                &["client.c", "-o", "client", "-ldl", "-pthread"],
            );
        }
        run_in(&sandbox.path(""), "python3", &["-m", "venv", "--without-pip", ENV]);
        let rig = Self { sandbox, target, version };
        files::write(&rig.packages().join("torch/__init__.py"), "").unwrap();
        files::create_dir(&rig.packages().join("torch/lib")).unwrap();
        rig
    }

    pub(super) fn packages(&self) -> PathBuf {
        Environment::at(&self.sandbox.path(ENV)).unwrap().packages
    }

    pub(super) fn file_name(&self) -> String {
        self.target.library(&shim().libraries[0], self.version)
    }

    /// Has pip put NVIDIA's wheel in the environment, and returns the path of the library.
    pub(super) fn pip_install(&self, requirement: &str) -> PathBuf {
        static DOWNLOAD: Mutex<()> = Mutex::new(());
        let wheels = checkout().join("target/python-tools/nvrtc-wheels");
        let [wheels, packages] = [wheels, self.packages()].map(|it| it.display().to_string());
        let mut wanted = vec!["--no-deps", "--only-binary", ":all:", requirement];
        let mut install = vec!["install", "--no-index", "--find-links", &wheels, "--no-compile"];
        if self.target == Platform::Windows {
            wanted.extend(["--platform", "win_amd64"]);
            install.extend(["--target", &packages]);
        }
        let download = [&["download", "--dest", &wheels], &wanted[..]].concat();
        DOWNLOAD.lock().map(|_alone| self.pip(&download)).unwrap();
        self.pip(&[install, wanted].concat());
        let files = files::list_except(&self.packages().join("nvidia"), |it| it.starts_with('.'));
        let mut paths = files.unwrap().into_iter().map(|(_, path)| path);
        paths.find(|path| path.ends_with(self.file_name())).unwrap()
    }

    pub(super) fn pip(&self, words: &[&str]) {
        let own = ["--quiet", "--disable-pip-version-check", "--python", ENV];
        run_in(&self.sandbox.path(""), &*PIP, &[&own, words].concat());
    }

    pub(super) fn path(&self, path: &Path) -> String {
        match self.target {
            Platform::Windows => windows_path(path),
            Platform::Linux => path.display().to_string(),
        }
    }

    /// Runs `client.c`, and returns its answers by their keys, and its stderr.
    pub(super) fn call(
        &self,
        library: &Path,
        exports: &[&str],
        jobs: &[&str],
        variables: &[(&str, &str)],
    ) -> (BTreeMap<String, Answer>, String) {
        let mut command = program(&self.sandbox.path(self.target.program("client")));
        command.arg(self.path(library)).arg(exports.join(",")).args(jobs);
        // Wine decodes file names and arguments by the locale.
        command
            .env("LC_ALL", "C.UTF-8")
            .env_remove("SHIMFORGE_LOG")
            .envs(variables.iter().copied());
        let outcome = Outcome::of(command.current_dir(self.sandbox.path(""))).succeeds();
        let answer = |line: &str| {
            let [key, status, hex] = Vec::from_iter(line.split(' '))[..] else { panic!("{line}") };
            let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
            (
                key.to_owned(),
                (status.parse().unwrap(), (0..hex.len()).step_by(2).map(byte).collect()),
            )
        };
        (outcome.stdout.lines().map(answer).collect(), outcome.stderr)
    }
}
