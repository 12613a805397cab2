//! Ownership of files in a folder that the user shares with the tool.
//!
//! A file is ours only if its hash is in the folder's [`Ledger`]. No other file is overwritten or
//! deleted: a caller either refuses to go on, or has it moved to the backups. Stacks, releases and
//! installations all change their folders through [`Folder::commit`].

mod commit;
mod ledger;
pub mod seal;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use self::commit::{Change, Content};
pub use self::ledger::{Entry, Ledger};
use crate::digest::Sha256;
use crate::files::Lock;
use crate::{files, paths};

/// A shared folder, and the place inside it where the tool keeps its records.
#[derive(Clone, Debug)]
pub struct Folder {
    pub root: PathBuf,
    pub state: PathBuf,
    pub ledger: PathBuf,
}

impl Folder {
    /// Locks the folder. Hold the lock from reading the ledger until the last change.
    pub fn lock(&self) -> Result<Lock> {
        Lock::acquire(&self.state.join("lock"), &paths::show(&self.root))
    }

    /// The folder where new files are written before they are renamed into place. It never holds a
    /// file of the user's.
    fn staging(&self) -> PathBuf {
        self.state.join("incoming")
    }

    pub fn backups(&self) -> PathBuf {
        self.state.join("backups")
    }

    /// The path of a backup. It includes the hash of the contents, so different backups cannot
    /// collide.
    pub fn backup(&self, name: &str, contents: Sha256) -> PathBuf {
        self.backups().join(contents.short()).join(name)
    }

    pub fn list_backups(&self) -> Vec<PathBuf> {
        let listed = walkdir::WalkDir::new(self.backups()).sort_by_file_name().into_iter();
        let files = listed.flatten().filter(|entry| !entry.file_type().is_dir());
        files.map(|entry| entry.into_path()).collect()
    }

    /// Removes the empty folders among the backups. With an empty `ledger`, the records go too.
    pub fn tidy<N>(&self, lock: Lock, ledger: &Ledger<N>) -> Result<()> {
        let backups = walkdir::WalkDir::new(self.backups()).contents_first(true);
        for entry in backups.into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
            let _ = fs::remove_dir(entry.path());
        }
        if ledger.files.is_empty() {
            files::remove(&self.ledger)?;
            files::remove(&self.staging())?;
            lock.remove();
            let _ = fs::remove_dir(&self.state);
        }
        Ok(())
    }
}

/// A hash that identifies what is at `path`, if anything. A symbolic link is not followed: its
/// target's name is hashed. A folder or a device has a fingerprint that no file of ours has.
pub fn fingerprint(path: &Path) -> Result<Option<Sha256>> {
    let unreadable = || format!("cannot read {}", path.display());
    let metadata = match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        other => other.with_context(unreadable)?,
    };
    Ok(Some(if metadata.is_symlink() {
        of_link(&fs::read_link(path).with_context(unreadable)?)
    } else if metadata.is_file() {
        Sha256::of_file(path)?
    } else {
        Sha256::of("not a file")
    }))
}

/// The fingerprint of a symbolic link.
pub fn of_link(target: &Path) -> Sha256 {
    Sha256::of(format!("link to {}", target.display()))
}

/// Whether two names from a ledger are one file on this system.
pub fn same_name(a: &str, b: &str) -> bool {
    if cfg!(windows) { a.eq_ignore_ascii_case(b) } else { a == b }
}

/// Renames what is at `path` to the first free name like `zluda.kept-1.log`, and returns that.
pub fn set_aside(path: &Path) -> Result<PathBuf> {
    let extension = path.extension().unwrap_or_default();
    let name = |n: u64| path.with_extension(format!("kept-{n}")).with_added_extension(extension);
    let free = (1..=u64::MAX).map(name).find(|name| fs::symlink_metadata(name).is_err());
    let free = free.expect("no folder has that many files");
    files::rename(path, &free).map(|()| free)
}
