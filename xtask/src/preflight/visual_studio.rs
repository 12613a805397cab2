//! Visual Studio: its C++ toolsets, and the programs that it carries but leaves off PATH.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::version_numbers;
use crate::{files, paths};

/// Where Visual Studio keeps Ninja, CMake and clang.
const BUNDLED: [&str; 3] = [
    "Common7/IDE/CommonExtensions/Microsoft/CMake/Ninja",
    "Common7/IDE/CommonExtensions/Microsoft/CMake/CMake/bin",
    "VC/Tools/Llvm/x64/bin",
];

/// One MSVC toolset.
#[derive(Clone, Debug)]
pub struct Msvc {
    /// `VC\Tools\MSVC\<version>`.
    pub toolset: PathBuf,
    pub version: String,
    /// What a developer prompt for this toolset would set.
    pub env: Vec<(OsString, OsString)>,
}

impl Msvc {
    /// The toolset of this developer prompt, else the newest.
    pub fn find() -> Result<Self> {
        let link = cc::windows_registry::find_tool("x86_64-pc-windows-msvc", "link.exe");
        let link = link.context("not found")?;
        // `<toolset>\bin\Hostx64\x64\link.exe`
        let toolset = link.path().ancestors().nth(4).context("not found")?;
        Ok(Self::new(
            toolset,
            link.get_envs().map(|(name, value)| (name.into(), value.into())).collect(),
        ))
    }

    pub fn new(toolset: &Path, env: Vec<(OsString, OsString)>) -> Self {
        let version = toolset.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { toolset: toolset.to_owned(), version, env }
    }

    /// Every toolset of the same installation, newest first.
    pub fn with_siblings(&self) -> Vec<Self> {
        let own = self.toolset.to_string_lossy();
        let retarget = |(_, toolset): (String, PathBuf)| {
            let moved = |(name, value): &(OsString, OsString)| {
                let value = value.to_string_lossy().replace(&*own, &toolset.to_string_lossy());
                (name.clone(), value.into())
            };
            let mut env: Vec<_> = self.env.iter().map(moved).collect();
            // clang takes the toolset from this variable before it looks anywhere else.
            env.push(("VCToolsInstallDir".into(), toolset.clone().into()));
            toolset.join("include").is_dir().then(|| Self::new(&toolset, env))
        };
        let folder = self.toolset.parent().map(files::children).unwrap_or_default();
        let mut all: Vec<Self> = folder.into_iter().filter_map(retarget).collect();
        all.sort_by_key(|msvc| std::cmp::Reverse(version_numbers(&msvc.version)));
        all
    }
}

/// A program from inside Visual Studio, which is at `VSINSTALLDIR` or else in the registry.
pub fn bundled_program(name: &str) -> Option<PathBuf> {
    let registered = || Some(Msvc::find().ok()?.toolset.ancestors().nth(4)?.to_owned());
    let root = paths::from_env("VSINSTALLDIR").or_else(|| cfg!(windows).then(registered)?)?;
    let file = format!("{name}{}", std::env::consts::EXE_SUFFIX);
    BUNDLED.iter().map(|folder| root.join(folder).join(&file)).find(|path| path.is_file())
}
