//! Starts the stack's programs: directly, or under Wine for a Windows stack on another host.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::error::usage;
use crate::layout::Target;
use crate::loader::Machine;
use crate::preflight::{self, Need};
use crate::settings::Settings;
use crate::wine::Wine;

pub struct Runner {
    pub wine: Option<Wine>,
}

impl Runner {
    pub fn new(settings: &Settings, target: Target) -> Result<Self> {
        if target == Target::HOST {
            return Ok(Self { wine: None });
        }
        if target == Target::Linux {
            return Err(usage("a Linux stack cannot run on Windows", "run it in WSL"));
        }
        preflight::ensure(settings, None, &Need::to_run(target))?;
        Ok(Self { wine: Some(Wine::prepare(&settings.config)?) })
    }

    pub fn command(&self, program: &Path) -> Command {
        self.wine.as_ref().map_or_else(|| Command::new(program), |wine| wine.command(program))
    }

    /// A path of this host, as the program names it.
    pub fn path(&self, host: &Path) -> OsString {
        self.wine.as_ref().map_or_else(|| host.into(), |_| Wine::path(host).into())
    }

    /// The reverse of [`Self::path`].
    pub fn host_path(&self, theirs: &str) -> PathBuf {
        let Some(wine) = &self.wine else { return theirs.into() };
        let path = theirs.trim_start_matches(r"\\?\").replace('\\', "/");
        match path.split_at_checked(2) {
            Some(("Z:" | "z:", rest)) => rest.into(),
            Some((drive, rest)) if drive.ends_with(':') => {
                let root = wine.prefix.join("dosdevices").join(drive.to_lowercase());
                root.join(rest.trim_start_matches('/'))
            }
            _ => path.into(),
        }
    }

    /// The Windows that the programs see.
    pub fn machine(&self) -> Machine {
        let prefix = self.wine.as_ref().map(|wine| wine.prefix.join("drive_c/windows"));
        let here = Machine::here();
        Machine { windows: prefix.or(here.windows), ..here }
    }

    /// The variable that puts `folders` first in the search for libraries, and its value.
    pub fn library_path(&self, folders: &[PathBuf]) -> (&'static str, OsString) {
        let (name, separator) = match (&self.wine, Target::HOST) {
            (Some(_), _) => ("WINEPATH", ";"),
            (None, Target::Windows) => ("PATH", ";"),
            (None, Target::Linux) => ("LD_LIBRARY_PATH", ":"),
        };
        let inherited = std::env::var_os(name).filter(|value| !value.is_empty());
        let entries: Vec<_> =
            folders.iter().map(|folder| self.path(folder)).chain(inherited).collect();
        (name, entries.join(OsStr::new(separator)))
    }
}
