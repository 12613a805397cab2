//! A built stack, and replays of recorded cases through it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::process::Command;

use shimforge_probe::replay::Summary;
use shimforge_testkit::{
    checkout, debian_environment, debian_stack, linux_stack, windows_path, windows_stack, wine,
};

use crate::subject::Subject;

#[derive(Clone)]
pub struct Stack<S> {
    pub windows: bool,
    pub version: u16,
    /// The folder of our libraries.
    pub shims: PathBuf,
    /// The root of the SDK.
    pub sdk: PathBuf,
    /// Whether AMD's real libraries take the place of the SDK's imitations.
    pub is_real: bool,
    subject: PhantomData<S>,
}

impl<S: Subject> Stack<S> {
    fn of(root: &Path, windows: bool) -> Self {
        let shims = root.join(if windows { "bin" } else { "lib" });
        let (version, sdk) = (S::shim().newest(), root.join("reference"));
        Self { windows, version, shims, sdk, is_real: false, subject: PhantomData }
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

    pub fn version(self, version: u16) -> Self {
        Self { version, ..self }
    }

    /// The file of one of the shim's libraries.
    pub fn library(&self, stem: &str) -> PathBuf {
        let library = S::shim().libraries.iter().find(|library| library.stem == stem);
        let library = library.unwrap_or_else(|| panic!("{} has no library {stem}", S::NAME));
        self.shims.join(S::shim().staged(&match self.windows {
            true => library.dll(self.version),
            false => library.shared_object(self.version),
        }))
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
        link_tree(&self.shims, &copy.shims);
        link_tree(&self.sdk, &copy.sdk);
        copy
    }

    /// A copy in a folder that lasts as long as the first value.
    pub fn temporary_copy(&self) -> (tempfile::TempDir, Self) {
        // On the stack's own file system, so that hard links work.
        let parent = checkout().join("target/tmp");
        fs::create_dir_all(&parent).unwrap();
        let folder = tempfile::tempdir_in(parent).unwrap();
        let copy = self.copied_to(folder.path());
        (folder, copy)
    }

    /// A [temporary copy](Self::temporary_copy) with no code object of ours.
    pub fn without_own_kernels(&self) -> (tempfile::TempDir, Self) {
        let (folder, copy) = self.temporary_copy();
        fs::remove_dir_all(copy.shims.join("kernels")).unwrap();
        (folder, copy)
    }

    pub fn replay(&self, gfx: &str, variables: &[(&str, &str)], arguments: &[&str]) -> Replay {
        let folder = tempfile::tempdir().unwrap();
        let statistics = folder.path().join("statistics.jsonl");
        let mut command = match self.windows {
            true => wine(),
            false => Command::new(self.shims.join("shimforge-probe")),
        };
        command.args(self.windows.then(|| self.path(&self.shims.join("shimforge-probe.exe"))));
        command.args(["replay", "--hip", &self.path(&self.runtime())]);
        for library in &S::shim().libraries {
            command
                .arg(format!("--{}", library.key()))
                .arg(self.path(&self.library(&library.stem)));
        }
        self.prepare(command.args(arguments), gfx);
        command.envs(S::REPLAY_VARIABLES.iter().copied());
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
            let has = |prefix| name.to_string_lossy().starts_with(prefix);
            let is_for_tests = has("SHIMFORGE_TEST") || has("SHIMFORGE_REFERENCE");
            if (has("SHIMFORGE_") && !is_for_tests) || has("ROC") || has("HIP") {
                command.env_remove(name);
            }
        }
        command.env("HIP_PATH", self.path(&self.sdk));
        if self.is_real {
            command.envs(debian_environment().iter().cloned());
        }
        command.env("SHIMFORGE_REFERENCE_GFX", gfx).env("SHIMFORGE_TUNED", "off");
    }

    /// The argument for a file of cases that lies beside the one that `shim.toml` names.
    pub fn cases(&self, name: &str) -> String {
        let shim = S::shim();
        let declared = shim.cases.as_ref().expect("shim.toml sets `cases`");
        self.path(&checkout().join(shim.path(declared, self.version)).with_file_name(name))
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
