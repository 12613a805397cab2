//! A built stack, and replays of recorded cases through it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use shimforge_probe::replay::Summary;
use shimforge_testkit::{
    checkout, debian_environment, debian_stack, linux_stack, windows_path, windows_stack, wine,
};

#[derive(Clone)]
pub struct Stack {
    pub windows: bool,
    pub version: u32,
    /// The folder of the overlay's libraries.
    pub overlay: PathBuf,
    /// The root of the SDK.
    pub sdk: PathBuf,
    /// Whether AMD's real libraries take the place of the SDK's imitations.
    pub is_real: bool,
}

impl Stack {
    fn of(root: &Path, windows: bool) -> Self {
        let overlay = root.join(if windows { "bin" } else { "lib" });
        Self { windows, version: 13, overlay, sdk: root.join("reference"), is_real: false }
    }

    pub fn windows() -> Self {
        Self::of(windows_stack(), true)
    }

    pub fn native() -> Self {
        if cfg!(windows) { Self::windows() } else { Self::of(linux_stack(), false) }
    }

    pub fn real() -> Self {
        Self { is_real: true, ..Self::of(&debian_stack(), false) }
    }

    pub fn version(self, version: u32) -> Self {
        Self { version, ..self }
    }

    /// `cublas` or `cublasLt`.
    pub fn library(&self, name: &str) -> PathBuf {
        let version = self.version;
        self.overlay.join(match self.windows {
            true => format!("{name}64_{version}.dll"),
            false => format!("lib{name}.so.{version}"),
        })
    }

    /// A file among the SDK's libraries, by its Windows and its Linux name.
    pub fn in_sdk(&self, windows: &str, linux: &str) -> PathBuf {
        let (folder, name) = if self.windows { ("bin", windows) } else { ("lib", linux) };
        self.sdk.join(folder).join(name)
    }

    pub fn runtime(&self) -> PathBuf {
        self.in_sdk("amdhip64_7.dll", "libamdhip64.so.7")
    }

    /// A path as this stack's programs see it.
    pub fn path(&self, path: &Path) -> String {
        if self.windows { windows_path(path) } else { path.display().to_string() }
    }

    /// The same stack under `folder`, to be tampered with.
    pub fn copied_to(&self, folder: &Path) -> Self {
        let copy = Self::of(folder, self.windows);
        link_tree(&self.overlay, &copy.overlay);
        link_tree(&self.sdk, &copy.sdk);
        copy
    }

    /// A copy with no code object of ours, in a folder that lasts as long as the first value.
    pub fn without_own_kernels(&self) -> (tempfile::TempDir, Self) {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let copy = self.copied_to(folder.path());
        fs::remove_dir_all(copy.overlay.join("kernels")).unwrap();
        (folder, copy)
    }

    pub fn replay(&self, gfx: &str, variables: &[(&str, &str)], arguments: &[&str]) -> Replay {
        let folder = tempfile::tempdir().unwrap();
        let statistics = folder.path().join("statistics.jsonl");
        let mut command = match self.windows {
            true => wine(),
            false => Command::new(self.overlay.join("shimforge-probe")),
        };
        command.args(self.windows.then(|| self.path(&self.overlay.join("shimforge-probe.exe"))));
        command.args(["replay", "--hip", &self.path(&self.runtime())]);
        command.args(["--cublas", &self.path(&self.library("cublas"))]);
        command.args(["--cublaslt", &self.path(&self.library("cublasLt"))]).args(arguments);
        self.prepare(&mut command, gfx);
        // A refused case never reaches its `cublasDestroy`, and so leaks a workspace.
        command.env("SHIMFORGE_BLAS_WORKSPACE_MB", "1");
        command.env("SHIMFORGE_STATS", self.path(&statistics)).envs(variables.iter().copied());
        let output = command.output().unwrap();
        let [stdout, log] =
            [output.stdout, output.stderr].map(|raw| String::from_utf8_lossy(&raw).into_owned());
        let summary = Summary::find(&stdout);
        let summary = summary.unwrap_or_else(|| panic!("{}:\n{stdout}\n{log}", output.status));
        Replay { summary, log, routes: routes(&statistics) }
    }

    /// Replays cases that a test has made or changed.
    pub fn replay_lines(&self, gfx: &str, variables: &[(&str, &str)], lines: &str) -> Replay {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("cases.jsonl");
        fs::write(&file, lines).unwrap();
        self.replay(gfx, variables, &[&self.path(&file)])
    }

    /// Points a program at this SDK, free of the developer's own settings.
    pub fn prepare(&self, command: &mut Command, gfx: &str) {
        for (name, _) in std::env::vars_os() {
            let prefixes = ["SHIMFORGE_BLAS", "SHIMFORGE_LOG", "SHIMFORGE_STATS", "ROCBLAS", "HIP"];
            if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.env("HIP_PATH", self.path(&self.sdk));
        if self.is_real {
            command.envs(debian_environment().iter().cloned());
        }
        command.env("SHIMFORGE_REFERENCE_GFX", gfx);
    }

    /// The argument for a file of `vendor/conformance`.
    pub fn cases(&self, name: &str) -> String {
        self.path(&checkout().join("vendor/conformance").join(name))
    }
}

/// Hard links where it can, so a test must replace a file and never write to it.
fn link_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            link_tree(&from, &to);
        } else {
            fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop)).unwrap();
        }
    }
}

pub struct Replay {
    pub summary: Summary,
    pub log: String,
    /// The routes on which each function succeeded.
    pub routes: BTreeMap<String, BTreeSet<String>>,
}

impl Replay {
    #[track_caller]
    pub fn assert_passed(&self) -> &Self {
        let Summary { passed, wrong, unsupported, .. } = &self.summary;
        let all_passed = *passed > 0 && wrong.is_empty() && unsupported.is_empty();
        assert!(all_passed, "{}\n{}", self.summary, self.log);
        self
    }

    /// The routes that did this function's work on the device.
    pub fn routes_of(&self, function: &str) -> Vec<&str> {
        self.routes[function].iter().map(String::as_str).filter(|&route| route != "host").collect()
    }
}

pub fn statistics(file: &Path) -> Vec<serde_json::Value> {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn routes(file: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let mut routes = BTreeMap::<_, BTreeSet<_>>::new();
    for line in statistics(file).iter().filter(|line| line["route"] != "none") {
        let [function, route] =
            ["function", "route"].map(|key| line[key].as_str().unwrap().to_owned());
        routes.entry(function).or_default().insert(route);
    }
    routes
}
