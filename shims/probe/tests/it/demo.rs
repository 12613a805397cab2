//! Builds the probe in a copy of the workspace that has `tests/demo` as one more shim, and
//! compiles that shim's library with clang.

use std::env::consts::EXE_SUFFIX;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{LazyLock, OnceLock};

use serde_json::Value;
use shimforge_probe::replay::Summary;
use shimforge_testkit::{checkout, llvm, windows_path, wine};

const MINGW: &str = "x86_64-pc-windows-gnu";
const PACKAGE: &str =
    "[package]\nname = \"demo\"\nedition = \"2024\"\n[lib]\npath = \"empty.rs\"\n";

/// The probe and the demo library, for one system.
pub(crate) struct Demo {
    probe: PathBuf,
    under_wine: bool,
}

impl Demo {
    pub(crate) fn native() -> &'static Self {
        static DEMO: OnceLock<Demo> = OnceLock::new();
        DEMO.get_or_init(|| {
            succeed(&mut cargo_build());
            let probe = folder().join(format!("target/debug/shimforge-probe{EXE_SUFFIX}"));
            Self { probe, under_wine: false }
        })
    }

    pub(crate) fn windows() -> &'static Self {
        static DEMO: OnceLock<Demo> = OnceLock::new();
        if cfg!(windows) {
            return Self::native();
        }
        DEMO.get_or_init(|| {
            let mut flags = vec![format!(
                "-Cdlltool={}",
                llvm::program("llvm-dlltool").get_program().display()
            )];
            flags.extend(windows_std().map(|sysroot| format!("--sysroot={}", sysroot.display())));
            let mut cargo = cargo_build();
            succeed(
                cargo.args(["--target", MINGW]).env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")),
            );
            let probe = folder().join(format!("target/{MINGW}/debug/shimforge-probe.exe"));
            Self { probe, under_wine: true }
        })
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Output {
        let mut command = if self.under_wine { wine() } else { Command::new(&self.probe) };
        command.args(self.under_wine.then(|| self.path(&self.probe)));
        command.args(arguments).output().expect("the probe starts")
    }

    /// Replays `cases`, or with none the built-in ones, on this major version of the library.
    pub(crate) fn try_replay(&self, major: u32, cases: &[Value]) -> Result<Summary, String> {
        let scratch = tempfile::tempdir().unwrap();
        let library = self.path(&self.compile(major, scratch.path()));
        let file = scratch.path().join("cases.jsonl");
        fs::write(&file, cases.iter().map(|case| format!("{case}\n")).collect::<String>()).unwrap();
        let file = self.path(&file);
        let mut arguments = vec!["replay", "--hip", &library, "--demo", &library];
        arguments.extend((!cases.is_empty()).then_some(file.as_str()));
        let output = self.run(&arguments);
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        Summary::find(&stdout).ok_or_else(|| format!("{}\n{stdout}\n{stderr}", output.status))
    }

    fn compile(&self, major: u32, folder: &Path) -> PathBuf {
        let mut clang = llvm::program("clang");
        clang.args(["-shared", "-nostdlib", "-ffreestanding", "-fuse-ld=lld", "-O1"]);
        // NVIDIA builds its DLLs with Microsoft's compiler, so the DLL follows that ABI.
        let (flags, name) = match self.under_wine || cfg!(windows) {
            true => (["--target=x86_64-pc-windows-msvc", "-Wl,/noentry"], "demo.dll"),
            false => (["-fPIC", "-Wl,--no-undefined"], "libdemo.so"),
        };
        let (source, library) = (fixture().join("demo.c"), folder.join(name));
        succeed(
            clang.args(flags).arg(format!("-DMAJOR={major}")).arg(source).arg("-o").arg(&library),
        );
        library
    }

    fn path(&self, path: &Path) -> String {
        if self.under_wine { windows_path(path) } else { path.display().to_string() }
    }
}

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/demo")
}

/// It outlives the test, so that the next run compiles no dependencies.
fn folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("probe-demo")
}

fn cargo_build() -> Command {
    static WORKSPACE: LazyLock<PathBuf> = LazyLock::new(|| {
        let root = folder().join("workspace");
        if root.exists() {
            fs::remove_dir_all(&root).unwrap();
        }
        fs::create_dir_all(&root).unwrap();
        for name in ["Cargo.toml", "Cargo.lock", "shims", "testbed", "vendor", "xtask"] {
            copy(&checkout().join(name), &root.join(name));
        }
        // Every folder under `shims/` is a package of the workspace.
        let shim = root.join("shims/demo");
        copy(&fixture(), &shim);
        fs::write(shim.join("Cargo.toml"), PACKAGE).unwrap();
        fs::write(shim.join("empty.rs"), "").unwrap();
        root
    });
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(&*WORKSPACE).args(["build", "--package", "shimforge-probe"]);
    cargo.args(["--config", "profile.dev.package.zlib-rs.opt-level=0", "--target-dir"]);
    cargo.arg(folder().join("target"));
    cargo
}

/// Keeps each file's time, by which cargo decides what to recompile.
fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            copy(&entry.path(), &to.join(entry.file_name()));
        }
    } else {
        fs::write(to, fs::read(from).unwrap()).unwrap();
        let modified = from.metadata().unwrap().modified().unwrap();
        File::options().write(true).open(to).unwrap().set_modified(modified).unwrap();
    }
}

/// Where `cargo xtask build` has installed this rustc's standard library for Windows. None if it
/// has not, because rustup provides one.
fn windows_std() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let data = variable("XDG_DATA_HOME").or_else(|| Some(variable("HOME")?.join(".local/share")));
    let home = variable("SHIMFORGE_HOME").or_else(|| Some(data?.join("shimforge")))?;
    let version = succeed(Command::new("rustc").arg("--version"));
    let prefix = format!("{}-", version.split(' ').nth(1)?);
    let mut installed = fs::read_dir(home.join("rust-std")).ok()?.map(Result::unwrap);
    installed.find(|it| it.file_name().to_string_lossy().starts_with(&prefix)).map(|it| it.path())
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
