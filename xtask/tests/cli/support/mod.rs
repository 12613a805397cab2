//! What the command tests share.

#![allow(dead_code, reason = "Windows builds leave out the tests that need a Linux host")]

pub(crate) mod damage;
pub(crate) mod fixtures;
pub(crate) mod pip;
pub(crate) mod server;
pub(crate) mod stand_in_build;
pub(crate) mod stand_ins;
#[cfg(unix)]
pub(crate) mod upstream;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use shimforge_model::config::Config;
use shimforge_model::layout::Platform;
use shimforge_model::source::Source;

/// The project's own config.
pub(crate) fn config() -> Config {
    Config::load(&Source::toolchain_toml().unwrap(), None).unwrap()
}

/// The file names of cuBLAS and cuBLASLt, as they were released.
pub(crate) fn overlay_files(target: Platform) -> Vec<String> {
    let name = |stem, version| match target {
        Platform::Windows => format!("{stem}64_{version}.dll"),
        Platform::Linux => format!("lib{stem}.so.{version}"),
    };
    ["cublas", "cublasLt"].iter().flat_map(|stem| [11, 12, 13].map(|it| name(stem, it))).collect()
}

/// The tool under test. `cargo xtask test` runs some of the tests again on its Windows build.
pub(crate) fn executable() -> PathBuf {
    let windows = std::env::var_os("SHIMFORGE_TEST_WINDOWS_TOOL");
    windows.unwrap_or(env!("CARGO_BIN_EXE_shimforge").into()).into()
}

pub(crate) fn tool_is_for_windows() -> bool {
    executable().extension().is_some_and(|extension| extension == "exe")
}

/// A path that the tool printed, as this host knows it.
pub(crate) fn printed_path(value: &Value) -> PathBuf {
    let text = value.as_str().unwrap();
    match text.strip_prefix("Z:").filter(|_| !cfg!(windows)) {
        Some(under_wine) => under_wine.replace('\\', "/").into(),
        None => text.into(),
    }
}

/// A command for a program of either system.
pub(crate) fn program(path: &Path) -> Command {
    if cfg!(windows) || path.extension().is_none_or(|extension| extension != "exe") {
        return Command::new(path);
    }
    let mut command = shimforge_testkit::wine();
    command.arg(path);
    command
}

/// A temporary folder that the tool runs in, with `out` and `cache` inside it.
pub(crate) struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self(tempfile::Builder::new().prefix("sf").tempdir().unwrap())
    }

    pub(crate) fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(relative).components().collect()
    }

    pub(crate) fn write(&self, relative: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        shimforge_base::files::write(&path, bytes).unwrap();
        path
    }

    pub(crate) fn read(&self, relative: &str) -> Vec<u8> {
        shimforge_base::files::read(&self.path(relative)).unwrap()
    }

    /// Copies a built stack to `out`, for a test that changes it.
    pub(crate) fn copy_stack(&self, stack: &Path) {
        for (name, path) in shimforge_base::files::list(stack).unwrap() {
            shimforge_base::files::copy(&path, &self.path("out").join(name)).unwrap();
        }
    }

    /// Makes `work` a work folder that has some of the checkout's steps, by their folders' names.
    #[cfg(unix)]
    pub(crate) fn share_steps(&self, work: &str, wanted: impl Fn(&str) -> bool) {
        let steps = self.path(work).join("steps");
        shimforge_base::files::create_dir(&steps).unwrap();
        let all = shimforge_base::files::children(&Source::locate().unwrap().work.join("steps"));
        for (name, step) in all.into_iter().filter(|(name, _)| wanted(name)) {
            std::os::unix::fs::symlink(step, steps.join(name)).unwrap();
        }
    }

    /// A value for `CCC_OVERRIDE_OPTIONS` that has clang compile a trivial kernel in place of ours.
    /// The tool needs a work folder of its own, so that the result cannot reach the checkout's.
    pub(crate) fn trivial_kernels(&self) -> String {
        let file = self.write("trivial.hip", fixtures::TRIVIAL_KERNEL);
        format!("# s/^shims.*[.]hip$/{}/", file.display().to_string().replace('\\', "/"))
    }

    /// The tool with these arguments, which may override `--out`. It sees no SDK, GPU setting,
    /// winner or proxy of this machine.
    pub(crate) fn tool(&self, args: &[&str]) -> Command {
        let mut command = program(&executable());
        command.current_dir(self.path("")).stdin(Stdio::null());
        command.args(["--out", "out"]).args(args).env("SHIMFORGE_CACHE", self.path("cache"));
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            let starts =
                ["HIP", "ROCM", "HSA_", "ZLUDA", "VIRTUAL_ENV", "CONDA_PREFIX", "SCCACHE_"];
            if starts.iter().any(|start| upper.starts_with(start)) {
                command.env_remove(name);
            }
        }
        command.env("SHIMFORGE_TUNED", self.path("tuned"));
        command.env("no_proxy", "127.0.0.1,localhost").env("NO_PROXY", "127.0.0.1,localhost");
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(&mut self.tool(args))
    }
}

/// A finished command. Each check prints the whole output when it fails.
pub(crate) struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub(crate) fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{self}");
        self
    }

    #[track_caller]
    pub(crate) fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// Checks that stdout or stderr has this text.
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.to_string().contains(text), "expected {text:?} in\n{self}");
        self
    }

    #[track_caller]
    pub(crate) fn never_says(self, text: &str) -> Self {
        assert!(!self.to_string().contains(text), "did not expect {text:?} in\n{self}");
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in\n{self}"))
    }
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.stderr, self.stdout)
    }
}

/// Runs another program in a folder, and fails the test if it fails.
#[track_caller]
pub(crate) fn run_in(dir: &Path, program: impl AsRef<OsStr>, args: &[&str]) -> Outcome {
    Outcome::of(Command::new(program).args(args).current_dir(dir).stdin(Stdio::null())).succeeds()
}

/// The same command, started by `wrapper`.
pub(crate) fn through(wrapper: &[&str], tool: &Command) -> Outcome {
    let mut command = Command::new(wrapper[0]);
    command.args(&wrapper[1..]).arg(tool.get_program()).args(tool.get_args());
    command.current_dir(tool.get_current_dir().unwrap());
    for (name, value) in tool.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    Outcome::of(&mut command)
}

/// The same command under sh's `ulimit`: `-f` for a file's size in blocks of 512 bytes, which
/// stands in for a full disk, or `-d` for memory in KiB.
pub(crate) fn with_limit(resource: &str, amount: u64, tool: &Command) -> Outcome {
    through(&["sh", "-c", &format!("ulimit {resource} {amount} && exec \"$@\""), "sh"], tool)
}

/// A seeded property test, with this many cases by default and under `--full`.
pub(crate) fn cases(quick: u32, full: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: if shimforge_testkit::full() { full } else { quick },
        rng_seed: proptest::test_runner::RngSeed::Fixed(0x5EED),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Starts `command` and kills it, as a power cut would, after a seeded share of `within`.
/// Returns whether it was still running by then.
pub(crate) fn kill_at_random(
    command: &mut Command,
    seed: u32,
    within: std::time::Duration,
) -> bool {
    let bytes = fixtures::noise(seed.into(), 2);
    let share = f64::from(u16::from_le_bytes([bytes[0], bytes[1]])) / 65536.0;
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    std::thread::sleep(within.mul_f64(share));
    let running = child.try_wait().unwrap().is_none();
    child.kill().unwrap();
    child.wait().unwrap();
    running
}

/// Every file under a folder with its hash, apart from the tool's own records and logs.
pub(crate) fn snapshot(dir: &Path) -> Vec<(String, shimforge_base::digest::Sha256)> {
    let listed =
        shimforge_base::files::list_except(dir, |name| name == ".shimforge" || name == "logs")
            .unwrap();
    listed
        .into_iter()
        .map(|(name, path)| (name, shimforge_base::digest::Sha256::of_file(&path).unwrap()))
        .collect()
}
