//! Runs cargo for the target, so that the bytes depend on the sources and the tools alone.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use duct::Expression;
use shimforge_base::error::Advise;
use shimforge_base::{paths, process, step};
use shimforge_model::source::Source;

use super::{Llvm, Rust, Toolchain};

/// Changes with the code that chooses cargo's flags, so that finished steps run again.
pub const RECIPE: u64 = step::recipe(&[include_bytes!("cargo.rs"), include_bytes!("toolchain.rs")]);

/// `--offline` sets this to `true`, for every run of cargo.
pub const OFFLINE: &str = "CARGO_NET_OFFLINE";

/// Variables that would change what rustc emits.
const OVERRIDES: [&str; 5] = [
    "CARGO_PROFILE_",
    "CARGO_BUILD_RUSTFLAGS",
    "CARGO_INCREMENTAL",
    "RUSTFLAGS",
    "RUSTC_WORKSPACE_WRAPPER",
];

/// Compiles packages of the workspace, and returns the folder where their outputs are.
pub fn build(
    source: &Source,
    toolchain: &Toolchain,
    profile: &str,
    packages: &[&str],
) -> Result<PathBuf> {
    let mut args = vec!["--profile", profile];
    args.extend(packages.iter().flat_map(|package| ["--package", package]));
    let log = source.work.join("logs").join(format!("cargo-{}.log", toolchain.target));
    let built = process::logged("cargo build", &command(source, toolchain, "build", &args)?, &log);
    explain_offline(built, &toolchain.rust, &source.root, toolchain.target.triple())?;
    let folder = if profile == "dev" { "debug" } else { profile };
    Ok(target_dir(source).join(toolchain.target.triple()).join(folder))
}

/// If cargo failed under `--offline`, checks whether a crate of `workspace` is missing, and adds a
/// hint.
pub(crate) fn explain_offline<T>(
    result: Result<T>,
    rust: &Rust,
    workspace: &Path,
    triple: &str,
) -> Result<T> {
    let is_offline = std::env::var_os(OFFLINE).is_some_and(|value| value == "true");
    match result {
        Err(_) if is_offline && fetch(rust, workspace, triple).is_err() => {
            result.hint("a crate is missing; run `fetch` with the same flags, without --offline")
        }
        _ => result,
    }
}

fn fetch(rust: &Rust, workspace: &Path, triple: &str) -> Result<()> {
    let fetch = duct::cmd!(&rust.cargo, "fetch", "--locked", "--target", triple).dir(workspace);
    // The standard library's manifests use unstable features.
    process::output("cargo fetch", &fetch.env("RUSTC_BOOTSTRAP", "1")).map(drop)
}

pub fn target_dir(source: &Source) -> PathBuf {
    source.work.join("cargo")
}

/// `cargo SUBCOMMAND --target … ARGS` in the workspace, linking with clang and lld.
pub fn command(
    source: &Source,
    toolchain: &Toolchain,
    subcommand: &str,
    args: &[&str],
) -> Result<Expression> {
    let triple = toolchain.target.triple();
    let mut line: Vec<OsString> =
        [subcommand, "--locked", "--target", triple].map(Into::into).into();
    line.extend(["--target-dir".into(), target_dir(source).into()]);
    // The released tool is a dev build, and incremental output is not reproducible.
    line.extend(["--config", "profile.dev.incremental=false"].map(Into::into));
    line.extend(args.iter().map(Into::into));
    let variable = triple.replace('-', "_");
    let cargo = duct::cmd(&toolchain.rust.cargo, line)
        .dir(&source.root)
        .env(format!("CC_{variable}"), &toolchain.llvm.clang);
    Ok(toolchain.prepare(isolated(cargo, &toolchain.rust, &flags(source, toolchain)?)))
}

fn flags(source: &Source, toolchain: &Toolchain) -> Result<Vec<String>> {
    let mut flags = vec![
        "-Cstrip=symbols".to_owned(),
        remap(&source.root, "/shimforge"),
        remap(&source.work, "/work"),
        remap_cargo_home(&toolchain.rust, &source.root, toolchain.target.triple()),
    ];
    // With the `rust-src` component installed, rustc would name std's files by their local path.
    let rust_src = toolchain.rust.sysroot()?.join("lib/rustlib/src/rust");
    flags.push(remap(&rust_src, &format!("/rustc/{}", toolchain.rust.commit()?)));
    if toolchain.msvc.is_some() {
        flags.push(format!("-Clinker={}", toolchain.llvm.lld_link.display()));
        // Without the static C runtime, every DLL would need the Visual C++ redistributable.
        let rest = ["-Ctarget-feature=+crt-static", "-Clink-arg=/Brepro", "-Clink-arg=/DEBUG:NONE"];
        flags.extend(rest.map(String::from));
    } else {
        flags.push(format!("-Clinker={}", toolchain.llvm.clang.display()));
        flags.extend(toolchain.clang_link_args().iter().map(|arg| format!("-Clink-arg={arg}")));
    }
    if let Some(cross) = &toolchain.cross {
        flags.push(format!("--sysroot={}", cross.sysroot.display()));
        flags.push(dlltool(&toolchain.llvm)?);
    }
    Ok(flags)
}

/// The rustc flag that selects LLVM's dlltool. GNU dlltool puts the name of its temporary folder in
/// its output, and fails if that has a space.
pub(crate) fn dlltool(llvm: &Llvm) -> Result<String> {
    Ok(format!("-Cdlltool={}", llvm.tool("llvm-dlltool")?.display()))
}

/// A cargo command without the variables that `cargo run` gave this tool. Some build scripts watch
/// them, and would run again at every change between the outer cargo and the inner.
pub fn nested(cargo: Expression) -> Expression {
    without(cargo, is_from_cargo_run)
}

pub fn is_from_cargo_run(variable: &str) -> bool {
    ["CARGO_MANIFEST_", "CARGO_PKG_", "OUT_DIR"].iter().any(|start| variable.starts_with(start))
}

fn without(command: Expression, unwanted: fn(&str) -> bool) -> Expression {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.filter(|name| unwanted(name)).fold(command, |command, name| command.env_remove(name))
}

/// A cargo command that takes exactly these rustc flags, whatever the user's environment says.
pub fn isolated(cargo: Expression, rust: &Rust, flags: &[String]) -> Expression {
    let cargo = cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")).env("RUSTC", &rust.rustc);
    without(nested(cargo), |name| OVERRIDES.iter().any(|start| name.starts_with(start)))
        .env("CARGO_TERM_COLOR", "never")
}

pub(crate) fn remap(from: &Path, to: &str) -> String {
    format!("--remap-path-prefix={}={to}", from.display())
}

/// The flags that keep local paths out of the output: the cargo home, and the name of the
/// registry's folder, which differs by mirror.
///
/// That folder exists only once a crate has been downloaded, so the crates of `workspace` are
/// fetched first. If that fails, the build either does without the missing ones or gives cargo's
/// own error.
pub(crate) fn remap_cargo_home(rust: &Rust, workspace: &Path, triple: &str) -> String {
    let _ = fetch(rust, workspace, triple);
    let home = paths::from_env("CARGO_HOME").or_else(|| Some(dirs::home_dir()?.join(".cargo")));
    let sources = home.unwrap_or_default().join("registry").join("src");
    let registries =
        shimforge_base::files::children(&sources).into_iter().filter(|(_, path)| path.is_dir());
    // The last remapping that matches wins.
    let mut flags = vec![remap(&sources, "/cargo")];
    flags.extend(registries.map(|(_, registry)| remap(&registry, "/cargo")));
    flags.join("\x1f")
}
