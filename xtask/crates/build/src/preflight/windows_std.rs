//! Rust's standard library for Windows, on a host that is not Windows.
//!
//! With micromamba it is built once from conda-forge's `rust-src`, which needs only a package
//! registry. Otherwise rustup adds the target.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use duct::cmd;
use shimforge_base::digest::Sha256;
use shimforge_base::error::{Advise, failure};
use shimforge_base::{files, paths, process, text, ui};
use shimforge_model::config::Config;

use super::{Llvm, Rust};
use crate::preflight::cargo;

pub(super) const TRIPLE: &str = "x86_64-pc-windows-gnu";

/// The sysroot that has the Windows standard library. The one that we built comes first, so that a
/// later `rustup target add` does not change the output.
pub(super) fn find(rust: &Rust) -> Result<PathBuf> {
    let has_std = |sysroot: &PathBuf| {
        files::children(&libraries(sysroot)).iter().any(|(name, _)| name.starts_with("libstd-"))
    };
    let own = Some(own_sysroot(rust)?).filter(has_std);
    own.or_else(|| rust.sysroot().ok().filter(has_std)).context("not found")
}

pub(super) fn install(rust: &Rust, config: &Config) -> Result<()> {
    if find(rust).is_ok() {
        return Ok(());
    }
    let log = paths::home()?.join("logs").join("windows-std.log");
    ui::status("Installing", "Rust's Windows standard library");
    let rustup = which::which("rustup")
        .map(|rustup| || process::logged("rustup", &cmd!(rustup, "target", "add", TRIPLE), &log));
    match (which::which("micromamba"), rustup) {
        (Ok(micromamba), rustup) => build(rust, config, &micromamba, &log).or_else(|error| {
            // conda-forge follows a new Rust release by some days.
            let Ok(rustup) = rustup else { return Err(error) };
            ui::warn(format_args!("{}; trying rustup", shimforge_base::error::one_line(&error)));
            rustup()
        }),
        (Err(_), Ok(rustup)) => {
            rustup().hint("with micromamba on PATH, it is built from conda-forge")
        }
        (Err(_), Err(_)) => Err(failure(
            "Rust's Windows standard library comes through micromamba or rustup, and neither is on \
             PATH",
            "install one of the two",
        )),
    }
}

fn own_sysroot(rust: &Rust) -> Result<PathBuf> {
    let name = format!("{}-{}", rust.release(), Sha256::of(&rust.version).short());
    Ok(paths::home()?.join("rust-std").join(name))
}

fn libraries(sysroot: &Path) -> PathBuf {
    sysroot.join("lib/rustlib").join(TRIPLE).join("lib")
}

fn build(rust: &Rust, config: &Config, micromamba: &Path, log: &Path) -> Result<()> {
    let dlltool = cargo::dlltool(&Llvm::find(config, None)?)?;
    let sysroot = own_sysroot(rust)?;
    let scratch = sysroot.with_file_name("partial");
    files::remove(&scratch)?;
    files::create_dir(&scratch)?;
    let (package, prefix) = (format!("rust-src=={}", rust.release()), scratch.join("package"));
    super::install::conda(micromamba, &prefix, &["--no-deps", "--always-copy", &package], log)?;

    // A dylib of std would need a linker, and nothing here uses one.
    let library = prefix.join("lib/rustlib/src/rust/library");
    let manifest = library.join("std/Cargo.toml");
    let original = text::read(&manifest)?;
    let rlib_only = original.replace(r#"["dylib", "rlib"]"#, r#"["rlib"]"#);
    ensure!(rlib_only != original, "{} has an unknown layout", manifest.display());
    files::write_atomic(&manifest, rlib_only)?;

    let mut flags = Vec::from(
        [
            "-Zforce-unstable-if-unmarked",
            "-Cembed-bitcode=yes",
            "--cap-lints=allow",
            "-Clinker=true",
        ]
        .map(String::from),
    );
    flags.extend([
        cargo::remap_cargo_home(rust, &library, TRIPLE),
        cargo::remap(&library, "/rust/library"),
    ]);
    flags.push(dlltool);
    let target_dir = scratch.join("target");
    let compile = cmd!(
        &rust.cargo,
        "build",
        "--release",
        "--locked",
        "--target",
        TRIPLE,
        "--package",
        "sysroot",
        "--features",
        "backtrace,panic-unwind",
        "--target-dir",
        &target_dir
    )
    .dir(&library)
    // Only the standard library itself is compiled with unstable features on.
    .env("RUSTC_BOOTSTRAP", "1")
    .env("__CARGO_DEFAULT_LIB_METADATA", "shimforge")
    .env("CARGO_PROFILE_RELEASE_DEBUG", "0");
    process::logged("the Windows standard library", &cargo::isolated(compile, rust, &flags), log)?;

    let staged = scratch.join("sysroot");
    // Cargo keeps them in `deps`, or from 1.99 each in a folder of its own.
    for (name, path) in files::list(&target_dir.join(TRIPLE).join("release"))? {
        if let Some((_, name)) = name.rsplit_once('/').filter(|_| name.ends_with(".rlib")) {
            files::copy(&path, &libraries(&staged).join(name))?;
        }
    }
    for name in ["rsbegin", "rsend"] {
        let (source, object) =
            (format!("rtstartup/{name}.rs"), libraries(&staged).join(format!("{name}.o")));
        let compile = cmd!(&rust.rustc, "--target", TRIPLE, "--emit=obj", "-o", object, source);
        process::output("rustc", &compile.dir(&library).env("RUSTC_BOOTSTRAP", "1"))?;
    }
    files::remove(&sysroot)?;
    files::rename(&staged, &sysroot)?;
    files::remove(&scratch)
}
