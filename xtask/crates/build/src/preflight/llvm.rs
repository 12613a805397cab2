//! clang, and the lld and LLVM tools that go with it.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use shimforge_archive::Unpacker;
use shimforge_base::disk::Space;
use shimforge_base::error::{Advise, usage};
use shimforge_base::{disk, files, paths, ui};
use shimforge_model::config::Config;
use shimforge_model::request::ToolsRequest;
use shimforge_model::sdk::Sdk;

use super::{bundled_program, install, search, version, version_numbers};
use crate::fetch;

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

    /// Every clang-cl on this machine with its version, one for each version, and this LLVM's
    /// first. They need no AMDGPU target.
    pub(crate) fn clang_cl_choices(&self) -> Vec<(PathBuf, String)> {
        let official = paths::from_env("ProgramFiles").map(|it| it.join(r"LLVM\bin\clang.exe"));
        let clangs = [Some(self.clang.clone()), installed(), official].into_iter().flatten();
        let all = (clangs.filter_map(|clang| beside(&clang, "clang-cl")))
            .chain(bundled_program("clang-cl"))
            .chain(search::all("clang-cl"));
        let mut found: Vec<(PathBuf, String)> = Vec::new();
        for clang_cl in all {
            let is_new = |version: &String| found.iter().all(|(_, known)| known != version);
            if let Some(version) = first_line(&clang_cl).ok().filter(is_new) {
                found.push((clang_cl, version));
            }
        }
        found
    }
}

/// Finds clang. The order is `SHIMFORGE_CLANG`; on Windows, the SDK's clang and the one that we
/// installed; then PATH.
pub(super) fn find_clang(config: &Config, sdk: Option<&Sdk>) -> Result<PathBuf> {
    if let Some(chosen) = paths::from_env("SHIMFORGE_CLANG") {
        return for_amdgcn(chosen, config.tools.llvm_oldest).context("SHIMFORGE_CLANG");
    }
    let amds = sdk.and_then(|sdk| sdk.clang.clone()).into_iter().chain(installed());
    let amds = amds.filter(|_| cfg!(windows)).map(|clang| (clang, config.tools.llvm_oldest));
    let names = config.tools.programs.get("clang").into_iter().flat_map(|entry| &entry.names);
    let others = names.flat_map(|name| search::all(name)).map(|clang| (clang, config.tools.llvm));
    let mut problem = anyhow!("not found");
    for (clang, oldest) in amds.chain(others) {
        match for_amdgcn(clang, oldest) {
            Ok(clang) => return Ok(clang),
            Err(error) => problem = error,
        }
    }
    Err(problem)
}

fn for_amdgcn(clang: PathBuf, oldest: u32) -> Result<PathBuf> {
    let clang = recent(clang, oldest)?;
    // Linux distributions build every target, and there the build's trial compile is check enough.
    let knows = !cfg!(windows) || version(&clang, "--print-targets")?.contains("amdgcn");
    ensure!(knows, "{} has no AMDGPU target", clang.display());
    Ok(clang)
}

/// The clang that [`install`] has put in place.
fn installed() -> Option<PathBuf> {
    let clang = install::own_prefix("llvm").ok()?.join("bin").join(format!("clang{EXE_SUFFIX}"));
    clang.is_file().then_some(clang)
}

/// Takes AMD's LLVM for Windows from the core wheel of `tools.llvm_sdk`.
pub(super) fn install(tools: ToolsRequest) -> Result<()> {
    if installed().is_some() {
        return Ok(());
    }
    let name = &tools.config.tools.llvm_sdk;
    let mut wheels = tools.config.sdk.get(name).into_iter().flat_map(|sdk| &sdk.files);
    let core =
        wheels.find(|pin| pin.file_name().starts_with("rocm_sdk_core")).ok_or_else(|| {
            usage(format!("[sdk.{name}] has no core wheel"), "set `llvm_sdk` under [tools]")
        })?;
    ui::status("Installing", format_args!("AMD's LLVM, from {}", core.file_name()));
    let prefix = install::own_prefix("llvm")?;
    let bytes = fetch::space_for(tools.cache, core);
    disk::require([Space {
        what: "LLVM".into(),
        folder: prefix.clone(),
        bytes,
        setting: "SHIMFORGE_HOME",
    }])?;
    let scratch = prefix.with_extension("partial");
    files::remove(&scratch)?;
    let unpacker = Unpacker::new(&scratch, tools.config.limits.unpacking());
    unpacker.archive(fetch::one(tools.cache, core)?.path()).hint(fetch::BAD_ARCHIVE)?;
    unpacker.finish()?;
    files::remove(&prefix)?;
    files::rename(&scratch.join("_rocm_sdk_core").join("lib").join("llvm"), &prefix)?;
    files::remove(&scratch)
}

/// An LLVM program from clang's own folder, else from the LLVM that we installed, else from PATH.
pub(super) fn sibling(clang: Option<&Path>, name: &str, config: &Config) -> Result<PathBuf> {
    let own = clang.and_then(|clang| beside(clang, name));
    if let Some(own) = own.or_else(|| beside(&installed()?, name)) {
        return version(&own, "--version").map(|_| own);
    }
    // The plain name is often a system's older LLVM, which crashes on newer targets.
    let on_path =
        search::first(&format!("{name}-{}", config.tools.llvm)).or_else(|| search::first(name));
    recent(on_path.context("not found")?, config.tools.llvm)
}

fn recent(program: PathBuf, oldest: u32) -> Result<PathBuf> {
    let found = version_numbers(&version(&program, "--version")?).first().copied().unwrap_or(0);
    ensure!(found >= oldest, "found version {found}, and {oldest} is needed");
    Ok(program)
}

fn first_line(program: &Path) -> Result<String> {
    Ok(version(program, "--version")?.lines().next().unwrap_or_default().trim().to_owned())
}

/// Finds a program in clang's real folder. Debian's `clang-22` is a link into the folder that has
/// the unversioned names.
fn beside(clang: &Path, name: &str) -> Option<PathBuf> {
    let path = dunce::canonicalize(clang).ok()?.with_file_name(format!("{name}{EXE_SUFFIX}"));
    path.is_file().then_some(path)
}
