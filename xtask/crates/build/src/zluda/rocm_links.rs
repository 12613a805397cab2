//! Provides the ROCm libraries that ZLUDA links to on Linux.
//!
//! Upstream's build scripts ask for the unversioned names, look only in `/opt/rocm/lib` and the
//! linker's own folders, and do not read `HIP_PATH`. Linking comes after the long compile, so it is
//! tried beforehand.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shimforge_base::error::failure;
use shimforge_base::{files, process};
use shimforge_model::sdk::Sdk;

use crate::crates::Workspace;
use crate::preflight::Llvm;

const LIBRARIES: [&str; 6] =
    ["amdhip64", "rocblas", "hipblaslt", "MIOpen", "rocsparse", "rocm_smi64"];
const UPSTREAMS_FOLDER: &str = "/opt/rocm/lib";

/// The libraries that ZLUDA links to: all of them for a pinned commit, and otherwise those that its
/// build scripts name.
pub(super) fn needed(workspace: &Workspace, is_pinned: bool) -> Vec<&'static str> {
    let scripts =
        workspace.own_folders().filter_map(|it| std::fs::read_to_string(it.join("build.rs")).ok());
    let scripts: String = scripts.collect();
    let is_named = |name: &&str| {
        scripts
            .lines()
            .any(|line| line.contains("link-lib") && line.contains(&format!("={name}\"")))
    };
    LIBRARIES.into_iter().filter(|name| is_pinned || is_named(name)).collect()
}

/// Fills `folder` with symbolic links to the SDK's libraries, and tries linking against each name.
/// Returns the value for `LIBRARY_PATH`.
pub(super) fn provide(
    names: &[&str],
    sdk: Option<&Sdk>,
    llvm: &Llvm,
    folder: &Path,
) -> Result<OsString> {
    files::remove(folder)?;
    files::create_dir(folder)?;
    let inherited = std::env::var_os("LIBRARY_PATH");
    let folders =
        [folder.to_owned()].into_iter().chain(inherited.iter().flat_map(std::env::split_paths));
    let path = std::env::join_paths(folders).context("LIBRARY_PATH cannot be extended")?;
    let mut missing = Vec::new();
    for name in names {
        let file = format!("lib{name}.so");
        if let Some(library) = sdk.and_then(|sdk| in_sdk(sdk, &file)) {
            files::link(&library, &folder.join(&file))?;
        }
        let (output, search) = (folder.join("trial"), format!("-L{UPSTREAMS_FOLDER}"));
        let link = duct::cmd!(
            &llvm.clang,
            "-shared",
            "-fuse-ld=lld",
            search,
            format!("-l{name}"),
            "-o",
            output
        );
        if process::output("clang", &link.env("LIBRARY_PATH", &path)).is_err() {
            missing.push(file);
        }
    }
    if missing.is_empty() {
        return Ok(path);
    }
    let in_sdk = sdk.map(|sdk| format!("{}, ", sdk.libraries().display())).unwrap_or_default();
    Err(failure(
        format!(
            "ZLUDA links to {}, and the linker finds none in {in_sdk}{UPSTREAMS_FOLDER} or the \
             system's folders",
            missing.join(", ")
        ),
        "install ROCm's development packages, or name an SDK that has them with --sdk; for \
         --sdk debian, add their packages under [sdk.debian]",
    ))
}

/// Finds `file` in the SDK, with or without a version suffix. A runtime package has only versioned
/// names.
fn in_sdk(sdk: &Sdk, file: &str) -> Option<PathBuf> {
    let runtime = sdk.runtime.iter().map(|it| (it.name.clone(), it.path.clone()));
    let is_it =
        |name: &str| name.strip_prefix(file).is_some_and(|it| it.is_empty() || it.starts_with('.'));
    let mut libraries = files::children(&sdk.libraries()).into_iter().chain(runtime);
    libraries.find(|(name, path)| is_it(name) && path.is_file()).map(|(_, path)| path)
}
