//! Finds Visual Studio's C++ toolsets, and the programs that it bundles but leaves off PATH.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use shimforge_base::{files, paths};

use super::version_numbers;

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
        // Look for `cl.exe`, not `link.exe`: in a developer prompt PATH is searched, and Git has a
        // `link.exe` too.
        let cl = cc::windows_registry::find_tool("x86_64-pc-windows-msvc", "cl.exe");
        let cl = cl.context("not found")?;
        // `<toolset>\bin\Hostx64\x64\cl.exe`
        let toolset = cl.path().ancestors().nth(4).context("not found")?;
        let env = cl.get_envs().map(|(name, value)| (name.into(), value.into()));
        Ok(Self::new(toolset, env.collect()))
    }

    /// Fails if the Windows SDK is missing. The C++ tools can be installed without it, and then
    /// nothing links.
    pub(super) fn with_windows_sdk(self) -> Result<Self> {
        let libraries =
            self.variable("LIB").or_else(|| std::env::var_os("LIB")).unwrap_or_default();
        let mut folders = std::env::split_paths(&libraries);
        let has_sdk = folders.any(|folder| folder.join("kernel32.lib").is_file());
        ensure!(has_sdk, "found MSVC {}, but no Windows SDK", self.version);
        Ok(self)
    }

    /// A command with this toolset's variables. Those that it already sets stay as they are.
    pub fn prepare(&self, command: duct::Expression) -> duct::Expression {
        self.env.iter().fold(command, |command, (name, value)| command.env(name, value))
    }

    pub fn variable(&self, name: &str) -> Option<OsString> {
        let found = self.env.iter().rev().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.clone())
    }

    /// This toolset and those beside it, in the order of choice: it, then the newest.
    pub fn choices(&self) -> Vec<Self> {
        let mut found = self.clone();
        // A developer prompt sets these to its own toolset, and clang would inherit them. They are
        // copied here, so that `with_siblings` can point them at each other toolset.
        for name in ["INCLUDE", "LIB", "LIBPATH", "PATH"] {
            if self.variable(name).is_none() {
                found.env.extend(std::env::var_os(name).map(|value| (name.into(), value)));
            }
        }
        let mut all = found.with_siblings();
        all.sort_by_key(|msvc| msvc.version != self.version);
        all
    }

    pub fn new(toolset: &Path, env: Vec<(OsString, OsString)>) -> Self {
        let version = toolset.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { toolset: toolset.to_owned(), version, env }
    }

    /// Every toolset of the same installation, newest first.
    fn with_siblings(&self) -> Vec<Self> {
        let own = self.toolset.to_string_lossy();
        let retarget = |(version, toolset): (String, PathBuf)| {
            let moved = |(name, value): &(OsString, OsString)| {
                let value = value.to_string_lossy().replace(&*own, &toolset.to_string_lossy());
                (name.clone(), value.into())
            };
            let mut env: Vec<_> = self.env.iter().map(moved).collect();
            // clang takes the toolset from this variable before it looks anywhere else.
            env.push(("VCToolsInstallDir".into(), toolset.clone().into()));
            // The `cc` crate and rustc take it from this one.
            env.push(("VCToolsVersion".into(), version.into()));
            toolset.join("include").is_dir().then(|| Self::new(&toolset, env))
        };
        let folder = self.toolset.parent().map(files::children).unwrap_or_default();
        let mut all: Vec<Self> = folder.into_iter().filter_map(retarget).collect();
        all.sort_by_key(|msvc| std::cmp::Reverse(version_numbers(&msvc.version)));
        all
    }
}

/// A program from inside Visual Studio, which is at `VSINSTALLDIR` or else in the registry.
pub(crate) fn bundled_program(name: &str) -> Option<PathBuf> {
    let registered = || Some(Msvc::find().ok()?.toolset.ancestors().nth(4)?.to_owned());
    let root = paths::from_env("VSINSTALLDIR").or_else(|| cfg!(windows).then(registered)?)?;
    let file = format!("{name}{}", std::env::consts::EXE_SUFFIX);
    BUNDLED.iter().map(|folder| root.join(folder).join(&file)).find(|path| path.is_file())
}
