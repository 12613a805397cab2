//! Upstream's documented build, `cargo xtask --release`, with our choice of C++ compiler.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::sccache::Server;
use crate::config::Compiler;
use crate::error::Advise;
use crate::preflight::{self, Toolchain};
use crate::settings::Settings;
use crate::shims::cargo;
use crate::{paths, process, ui};

pub(super) fn compiler_version(settings: &Settings, toolchain: &Toolchain) -> String {
    match (&toolchain.msvc, settings.config.zluda.compiler) {
        (Some(msvc), Compiler::Msvc) => format!("MSVC {}", msvc.version),
        _ => toolchain.llvm.clang_version.clone(),
    }
}

/// Returns the folder with what it built.
pub(super) fn run(settings: &Settings, toolchain: &Toolchain, checkout: &Path) -> Result<PathBuf> {
    let mut build =
        cargo::nested(duct::cmd!(&toolchain.rust.cargo, "xtask", "--release")).dir(checkout);
    let mut target_dir = checkout.join("target");
    match settings.config.zluda.compiler {
        Compiler::Clang if cfg!(windows) => {
            let bundled = |error| preflight::bundled_program("clang-cl").ok_or(error);
            let clang_cl = toolchain.llvm.tool("clang-cl").or_else(bundled);
            let clang_cl =
                clang_cl.hint("install LLVM, or set compiler = \"msvc\" under [zluda]")?;
            build = build.env("CC", &clang_cl).env("CXX", &clang_cl);
        }
        Compiler::Clang => {
            build =
                build.env("CC", &toolchain.llvm.clang).env("CXX", toolchain.llvm.tool("clang++")?);
        }
        Compiler::Msvc => {
            // CMake cannot change compilers within one build folder.
            target_dir.push("msvc");
            build = build.env_remove("CC").env_remove("CXX");
        }
    }
    build = build.env("CARGO_TARGET_DIR", &target_dir).env_remove("CARGO_BUILD_TARGET");
    build = build.env("PATH", search_path(settings, toolchain)?);
    let sccache = Server::start(settings, checkout)?;
    if let Some(server) = &sccache {
        build = server.wrap(build);
    }

    let log = settings.stack().logs().join("zluda.log");
    ui::status(
        "Compiling",
        format_args!("ZLUDA and its LLVM, which takes long; the log is {}", paths::show(&log)),
    );
    let built =
        cargo::explain_offline(process::logged("ZLUDA's build", &toolchain.prepare(build), &log));
    match cfg!(windows) && settings.config.zluda.compiler == Compiler::Clang {
        true => built.hint("upstream tests only MSVC; try compiler = \"msvc\" under [zluda]")?,
        false => built?,
    }
    if let Some(summary) = sccache.and_then(|server| server.summary()) {
        ui::status("sccache", summary);
    }
    Ok(target_dir.join("release"))
}

/// Upstream looks for CMake and Ninja on PATH, and Visual Studio keeps its copies off it.
fn search_path(settings: &Settings, toolchain: &Toolchain) -> Result<std::ffi::OsString> {
    let from_msvc =
        toolchain.msvc.iter().flat_map(|msvc| &msvc.env).find(|(name, _)| name == "PATH");
    let current =
        from_msvc.map(|(_, value)| value.clone()).or(std::env::var_os("PATH")).unwrap_or_default();
    let programs = ["cmake", "ninja"]
        .into_iter()
        .filter_map(|key| preflight::program(&settings.config, key).ok());
    let folders = programs.filter_map(|program| program.parent().map(Path::to_owned));
    std::env::join_paths(std::env::split_paths(&current).chain(folders))
        .context("PATH cannot be extended")
}
