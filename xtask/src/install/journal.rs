//! The record of an installation, kept in the folder that it changed.
//!
//! The journal is written before any file moves, and holds hashes and not steps. So whatever
//! moment a run was killed at, the next one can tell from the files alone where each one stands.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::digest::Sha256;
use crate::error::{Advise, failure};
use crate::files::{self, Lock};
use crate::paths;

/// The folder, inside the target, that holds the journal and the backups.
pub const STATE: &str = ".shimforge-install";
const SCHEMA_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Journal {
    schema_version: u32,
    /// False from the first change of a run to its last.
    pub settled: bool,
    pub files: BTreeMap<String, Entry>,
    /// The folders that were not there before.
    pub folders: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// What was there before, if anything.
    pub original: Option<Sha256>,
    /// What we put there. More than one only while an update is unfinished.
    pub ours: BTreeSet<Sha256>,
}

/// A folder that the stack is or will be installed in.
pub struct Site {
    pub root: PathBuf,
}

impl Site {
    pub fn state(&self) -> PathBuf {
        self.root.join(STATE)
    }

    /// Where new files wait until they are whole.
    pub fn staging(&self) -> PathBuf {
        self.state().join("new")
    }

    pub fn backups(&self) -> PathBuf {
        self.state().join("backups")
    }

    /// Named by contents, so that no backup ever replaces a different one.
    pub fn backup(&self, name: &str, contents: Sha256) -> PathBuf {
        self.backups().join(contents.short()).join(name)
    }

    fn journal(&self) -> PathBuf {
        self.state().join("journal.json")
    }

    pub fn lock(&self) -> Result<Lock> {
        Lock::acquire(&self.state().join("lock"), &paths::show(&self.root))
            .hint("run this as a user who may write to that folder")
    }

    pub fn read(&self) -> Result<Journal> {
        let path = self.journal();
        if !path.exists() {
            let (files, folders) = Default::default();
            return Ok(Journal { schema_version: SCHEMA_VERSION, settled: true, files, folders });
        }
        let advice = || format!("the files that were replaced are in {}", self.backups().display());
        let journal: Journal = files::read_versioned(&path, SCHEMA_VERSION).hint(advice())?;
        match journal.files.keys().chain(&journal.folders).find(|name| !paths::is_confined(name)) {
            Some(name) => Err(failure(
                format!("{} names `{name}`, outside its folder", path.display()),
                advice(),
            )),
            None => Ok(journal),
        }
    }

    pub fn write(&self, journal: &Journal) -> Result<()> {
        let staged = self.staging().join("journal.json");
        files::write(&staged, files::to_json(journal)?)?;
        flush(&staged)?;
        files::rename(&staged, &self.journal())
    }

    /// Removes the tool's own files, and each of its folders that holds nothing else.
    pub fn tidy(&self, lock: Lock, journal: &Journal) -> Result<()> {
        files::remove(&self.staging())?;
        let backups = walkdir::WalkDir::new(self.backups()).contents_first(true);
        for entry in backups.into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
            let _ = fs::remove_dir(entry.path());
        }
        if journal.files.is_empty() {
            files::remove(&self.journal())?;
            drop(lock);
            files::remove(&self.state().join("lock"))?;
            let _ = fs::remove_dir(self.state());
        }
        Ok(())
    }
}

/// Makes a file's contents survive a power cut, before a rename makes them count.
pub fn flush(path: &Path) -> Result<()> {
    let flushed = File::options().write(true).open(path).and_then(|file| file.sync_all());
    flushed.with_context(|| format!("cannot write {}", path.display()))
}

/// What is at `path`, if anything. A link stands for itself, not for what it points to.
pub fn fingerprint(path: &Path) -> Result<Option<Sha256>> {
    let unreadable = || format!("cannot read {}", path.display());
    let metadata = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other.with_context(unreadable)?,
    };
    if metadata.is_symlink() {
        let target = fs::read_link(path).with_context(unreadable)?;
        return Ok(Some(of_link(&target)));
    }
    ensure!(
        metadata.is_file(),
        failure(format!("{} is not a file", path.display()), "move it out of the way")
    );
    Sha256::of_file(path).map(Some)
}

pub fn of_link(target: &Path) -> Sha256 {
    Sha256::of(format!("link to {}", target.display()))
}
