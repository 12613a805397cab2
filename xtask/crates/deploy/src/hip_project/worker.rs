//! The child process that runs the `cmake` crate.
//!
//! That crate is written for build scripts: it prints to the standard streams, and reports a
//! failure by panicking. In a child, its output goes to a log and its panic is an exit status.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shimforge_base::files;
use shimforge_model::layout::Platform;

pub const VERSION: u32 = 1;

/// The description of one build. It is saved in the build's folder, as a record of its settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub schema_version: u32,
    pub source: PathBuf,
    /// The `cmake` crate builds in this folder's `build` subfolder.
    pub folder: PathBuf,
    pub clang: PathBuf,
    /// The MSVC toolset's version, on Windows.
    pub msvc: Option<String>,
    pub build_type: String,
    pub defines: BTreeMap<String, String>,
    /// The user's arguments, which come last and so win.
    pub arguments: Vec<String>,
}

pub fn run(job: &Path, install: bool) -> Result<ExitCode> {
    let job: Job = files::read_versioned(job, VERSION)?;
    // Otherwise the crate looks for the system's compiler, and on Windows takes the newest MSVC.
    let mut compiler = cc::Build::new();
    compiler.compiler(&job.clang).out_dir(&job.folder).cargo_warnings(false);
    let mut config = cmake::Config::new(&job.source);
    config.init_c_cfg(compiler.clone()).init_cxx_cfg(compiler).no_default_flags(true);
    config.host(Platform::HOST.triple()).target(Platform::HOST.triple());
    config.out_dir(&job.folder).generator("Ninja").profile(&job.build_type);
    config.no_build_target(!install);
    for (name, value) in &job.defines {
        config.define(name, value);
    }
    // The crate defines these, which would hide CMake's own defaults and a toolchain file's.
    for language in ["C", "CXX", "ASM"] {
        config.configure_arg(format!("-UCMAKE_{language}_FLAGS"));
    }
    config.configure_arg("--no-warn-unused-cli");
    for argument in &job.arguments {
        config.configure_arg(argument);
    }
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or_default();
        eprintln!("{}", message.trim().lines().next().unwrap_or_default());
    }));
    let built = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| config.build()));
    Ok(if built.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
