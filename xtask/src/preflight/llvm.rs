//! clang, and the lld and LLVM tools that go with it.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::{version, version_numbers};
use crate::config::Config;
use crate::paths;
use crate::sdk::Sdk;

#[derive(Clone, Debug)]
pub struct Llvm {
    pub clang: PathBuf,
    pub lld_link: PathBuf,
    pub objdump: PathBuf,
    /// The first line of each one's `--version`, which holds no path of this machine.
    pub clang_version: String,
    pub lld_version: String,
}

impl Llvm {
    pub fn find(config: &Config, sdk: Option<&Sdk>) -> Result<Self> {
        let clang = find_clang(config, sdk).context("clang")?;
        let lld_link = sibling(Some(&clang), "lld-link", config).context("lld-link")?;
        let first_line = |program: &Path| -> Result<String> {
            Ok(version(program, "--version")?.lines().next().unwrap_or_default().trim().to_owned())
        };
        Ok(Self {
            objdump: sibling(Some(&clang), "llvm-objdump", config).context("llvm-objdump")?,
            clang_version: first_line(&clang)?,
            lld_version: first_line(&lld_link)?,
            clang,
            lld_link,
        })
    }

    /// Another program of the same LLVM, such as `clang++`.
    pub fn tool(&self, name: &str) -> Result<PathBuf> {
        beside(&self.clang, name)
            .with_context(|| format!("there is no {name} beside {}", self.clang.display()))
    }
}

/// `SHIMFORGE_CLANG`; on Windows the SDK's clang; then PATH.
pub(super) fn find_clang(config: &Config, sdk: Option<&Sdk>) -> Result<PathBuf> {
    if let Some(chosen) = paths::from_env("SHIMFORGE_CLANG") {
        return recent(chosen, config.tools.llvm_oldest).context("SHIMFORGE_CLANG");
    }
    let in_sdk = sdk.and_then(|sdk| sdk.clang.clone()).filter(|_| cfg!(windows));
    let names = config.tools.programs.get("clang").into_iter().flat_map(|entry| &entry.names);
    let installed = paths::from_env("ProgramFiles").map(|dir| dir.join(r"LLVM\bin\clang.exe"));
    let others = names
        .filter_map(|name| which::which(name).ok())
        .chain(installed.filter(|path| path.is_file()));
    let candidates = (in_sdk.map(|clang| (clang, config.tools.llvm_oldest)).into_iter())
        .chain(others.map(|clang| (clang, config.tools.llvm)));
    let mut problem = anyhow!("not found");
    for (clang, oldest) in candidates {
        match recent(clang, oldest) {
            Ok(clang) => return Ok(clang),
            Err(error) => problem = error,
        }
    }
    Err(problem)
}

/// An LLVM program from clang's own folder, else from PATH.
pub(super) fn sibling(clang: Option<&Path>, name: &str, config: &Config) -> Result<PathBuf> {
    if let Some(own) = clang.and_then(|clang| beside(clang, name)) {
        return version(&own, "--version").map(|_| own);
    }
    // The plain name is often a system's older LLVM, which crashes on newer targets.
    let on_path =
        which::which(format!("{name}-{}", config.tools.llvm)).or_else(|_| which::which(name));
    recent(on_path.ok().context("not found")?, config.tools.llvm)
}

fn recent(program: PathBuf, oldest: u32) -> Result<PathBuf> {
    let found = version_numbers(&version(&program, "--version")?).first().copied().unwrap_or(0);
    ensure!(found >= oldest, "found version {found}, and {oldest} is needed");
    Ok(program)
}

/// Debian's `clang-22` is a link into the folder where the unversioned names are.
fn beside(clang: &Path, name: &str) -> Option<PathBuf> {
    let path = dunce::canonicalize(clang).ok()?.with_file_name(format!("{name}{EXE_SUFFIX}"));
    path.is_file().then_some(path)
}
