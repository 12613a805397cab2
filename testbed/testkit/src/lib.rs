//! Built stacks for integration tests.
//!
//! `cargo xtask test` builds both stacks first and names them in the environment. Under a plain
//! `cargo test`, the first test that asks for one builds it.

pub mod llvm;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

/// The root of the checkout.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("testbed/testkit has a root")
}

/// Whether the long runs were asked for, with `cargo xtask test --full`.
pub fn full() -> bool {
    std::env::var_os("SHIMFORGE_TEST_FULL").is_some()
}

/// The `<out>` folder of a default build for Linux. Tests must not change it.
pub fn linux_stack() -> &'static Path {
    static STACK: OnceLock<PathBuf> = OnceLock::new();
    STACK.get_or_init(|| stack("linux"))
}

/// The `<out>` folder of a default build for Windows. Tests must not change it.
pub fn windows_stack() -> &'static Path {
    static STACK: OnceLock<PathBuf> = OnceLock::new();
    STACK.get_or_init(|| stack("windows"))
}

/// The `<out>` folder of a build on Debian's ROCm. A test that uses it must be marked `#[ignore]`
/// and have `real` in its name; `cargo xtask test --real` runs those.
pub fn debian_stack() -> PathBuf {
    std::env::var_os("SHIMFORGE_TEST_STACK_DEBIAN").expect("run `cargo xtask test --real`").into()
}

/// The cache that holds the SDK of [`debian_stack`].
pub fn debian_cache() -> PathBuf {
    std::env::var_os("SHIMFORGE_TEST_CACHE").expect("run `cargo xtask test --real`").into()
}

/// The variables with which `run` starts a program on [`debian_stack`].
pub fn debian_environment() -> &'static [(String, String)] {
    static VARIABLES: OnceLock<Vec<(String, String)>> = OnceLock::new();
    VARIABLES.get_or_init(|| {
        let mut command = tool();
        command.args(["run", "--device", "reference", "--dry-run", "--json", "--out"]);
        command.arg(debian_stack()).arg("--cache").arg(debian_cache());
        let output = command.args(["--", "true"]).output().expect("the tool starts");
        let plan: serde_json::Value =
            serde_json::from_slice(&output.stdout).expect("it prints JSON");
        let set = |(name, value): (&String, &serde_json::Value)| {
            Some((name.clone(), value.as_str()?.into()))
        };
        plan["env"].as_object().expect("the stack can run").iter().filter_map(set).collect()
    })
}

/// A command that runs the Windows program given as its first argument: through Wine, in the
/// tool's prefix, or on Windows through `cmd`.
pub fn wine() -> Command {
    static SETUP: OnceLock<serde_json::Value> = OnceLock::new();
    if cfg!(windows) {
        let mut command = Command::new("cmd");
        command.arg("/c");
        return command;
    }
    let setup = SETUP.get_or_init(|| {
        let output = tool().args(["wine", "--json"]).stderr(Stdio::inherit()).output();
        serde_json::from_slice(&output.expect("the tool starts").stdout).expect("it prints JSON")
    });
    let mut command = Command::new(setup["program"].as_str().expect("Wine is set up"));
    for (name, value) in setup["env"].as_object().expect("Wine has variables") {
        command.env(name, value.as_str().expect("a variable is text"));
    }
    command
}

/// An absolute path as a Windows program sees it.
pub fn windows_path(path: &Path) -> String {
    let drive = if cfg!(windows) { "" } else { "Z:" };
    format!("{drive}{}", path.display()).replace('/', "\\")
}

/// The tool that is running the tests, else `cargo xtask`.
fn tool() -> Command {
    let running = std::env::var_os("SHIMFORGE_TEST_TOOL").filter(|tool| Path::new(tool).exists());
    let mut command = Command::new(running.clone().unwrap_or(env!("CARGO").into()));
    command.current_dir(checkout()).args(running.is_none().then_some("xtask"));
    command
}

fn stack(target: &str) -> PathBuf {
    if let Some(built) = std::env::var_os(format!("SHIMFORGE_TEST_STACK_{}", target.to_uppercase()))
    {
        return built.into();
    }
    let out = checkout().join("target/test-stacks").join(target);
    let status = tool()
        .args(["build", "--sdk", "none", "--zluda", "none", "--target", target, "--out"])
        .arg(&out)
        .status()
        .expect("cargo starts");
    assert!(status.success(), "the {target} stack did not build; run `cargo xtask test`");
    out
}
