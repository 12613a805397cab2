//! Starts the stack's programs: directly, or under Wine for a Windows stack on another host.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard};

use anyhow::Result;
use shimforge_base::ascii;
use shimforge_base::error::usage;
use shimforge_build::preflight;
use shimforge_build::preflight::Need;
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::settings::Settings;

use crate::wine::Wine;

pub struct Runner {
    pub wine: Option<Wine>,
    target: Platform,
    /// Folders whose paths are not ASCII, each with its copy from [`ascii::twin`].
    twins: Mutex<Vec<(PathBuf, PathBuf)>>,
}

impl Runner {
    pub fn new(settings: &Settings, stack: &Stack) -> Result<Self> {
        let target = stack.target;
        let wine = match target {
            _ if target == Platform::HOST => None,
            Platform::Linux => {
                return Err(usage("a Linux stack cannot run on Windows", "run it in WSL"));
            }
            Platform::Windows => {
                preflight::ensure(settings.tools(), None, &Need::to_run(target))?;
                Some(Wine::prepare(&settings.config)?)
            }
        };
        let runner = Self { wine, target, twins: Mutex::default() };
        runner.admit(&stack.shipped()).map(|()| runner)
    }

    /// Lets programs use the libraries in `folder`, even if its path is not ASCII.
    pub(crate) fn admit(&self, folder: &Path) -> Result<()> {
        if self.target == Platform::Windows && !folder.as_os_str().is_ascii() && folder.is_dir() {
            let twin = ascii::twin(folder)?;
            self.twins().push((folder.to_owned(), twin));
        }
        Ok(())
    }

    fn twins(&self) -> MutexGuard<'_, Vec<(PathBuf, PathBuf)>> {
        self.twins.lock().expect("nothing panics with this lock")
    }

    fn admitted(&self, path: &Path) -> PathBuf {
        let moved = |(folder, twin): &(PathBuf, PathBuf)| {
            Some(twin.iter().chain(path.strip_prefix(folder).ok()?).collect())
        };
        self.twins().iter().find_map(moved).unwrap_or_else(|| path.to_owned())
    }

    pub(crate) fn is_for_windows(&self) -> bool {
        self.target == Platform::Windows
    }

    pub fn command(&self, program: &Path) -> Command {
        let program = self.admitted(program);
        self.wine.as_ref().map_or_else(|| Command::new(&program), |wine| wine.command(&program))
    }

    /// A path of this host, as the program names it.
    pub fn path(&self, host: &Path) -> OsString {
        let host = self.admitted(host);
        if self.wine.is_some() { Wine::path(&host).into() } else { host.into() }
    }

    /// The reverse of [`Self::path`].
    pub(crate) fn host_path(&self, theirs: &str) -> PathBuf {
        self.wine.as_ref().map_or(theirs.into(), |wine| Wine::host_path(&wine.prefix, theirs))
    }

    /// The variable that puts `folders` first in the search for libraries, and its value.
    pub fn library_path(&self, folders: &[PathBuf]) -> (&'static str, OsString) {
        let (name, separator) = match (&self.wine, Platform::HOST) {
            (Some(_), _) => ("WINEPATH", ";"),
            (None, Platform::Windows) => ("PATH", ";"),
            (None, Platform::Linux) => ("LD_LIBRARY_PATH", ":"),
        };
        let inherited = std::env::var_os(name).filter(|value| !value.is_empty());
        let entries: Vec<_> =
            folders.iter().map(|folder| self.path(folder)).chain(inherited).collect();
        (name, entries.join(OsStr::new(separator)))
    }
}
