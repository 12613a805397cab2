//! File operations that are safe to interrupt, and to run beside another copy of the tool.
//!
//! `fs_err` names the file in each error. It hides the system's error code, so the operations that
//! are retried on that code use `std::fs`.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Advise, failure};
use crate::{paths, text, ui};

const SHARING_VIOLATION: i32 = 32;
/// How long to retry while another program has a file open, before reporting it as in use.
const A_MOMENT: Duration = Duration::from_secs(2);
/// How long to wait for an antivirus to scan a new file, or (below) all the files of a new folder.
const A_FILE_SCAN: Duration = Duration::from_secs(20);
const A_FOLDER_SCAN: Duration = Duration::from_secs(120);

pub fn create_dir(dir: &Path) -> Result<()> {
    Ok(fs_err::create_dir_all(dir)?)
}

pub fn create_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), create_dir)
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    Ok(fs_err::read(path)?)
}

/// Writes a file and the folders above it. For files that nobody reads until a later rename.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    create_parent(path)?;
    Ok(fs_err::write(path, bytes)?)
}

/// Copies a file, creating the folders above it.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    create_parent(to)?;
    Ok(fs_err::copy(from, to).map(drop)?)
}

/// Copies a file to a new one that its owner can write, even if the original is read-only.
pub(crate) fn copy_writable(from: &Path, to: &Path) -> Result<()> {
    create_parent(to)?;
    let copy = || {
        let (mut original, mut options) = (File::open(from)?, File::options());
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
            options.mode(0o666 | original.metadata()?.mode() & 0o111);
        }
        io::copy(&mut original, &mut options.write(true).create_new(true).open(to)?).map(drop)
    };
    copy().with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}

/// Syncs a file to disk, so that it is complete after a power cut. Call it before renaming the file
/// into place.
pub fn flush(path: &Path) -> Result<()> {
    let flush = || File::options().write(true).open(path)?.sync_all();
    retry_for(A_FILE_SCAN, path, flush).with_context(|| format!("cannot write {}", path.display()))
}

/// Makes a symbolic link, and the folders above it. Only Linux stacks have any.
pub fn link(target: &Path, path: &Path) -> Result<()> {
    #[cfg(unix)]
    use std::os::unix::fs::symlink;
    #[cfg(windows)]
    use std::os::windows::fs::symlink_file as symlink;
    create_parent(path)?;
    symlink(target, path).with_context(|| format!("cannot make the link {}", path.display()))
}

/// Replaces a file so that a reader sees either the old bytes or the new ones.
pub fn write_atomic(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    create_parent(path)?;
    let write = || -> io::Result<()> {
        let beside = path.parent().unwrap_or(Path::new("."));
        // `make_in` keeps the usual permissions, where `tempfile_in` would make the file private.
        let mut file = tempfile::Builder::new()
            .prefix(".shimforge-")
            .make_in(beside, |path| File::create_new(path))?;
        file.write_all(bytes.as_ref())?;
        let temporary = file.into_temp_path();
        retry_for(A_MOMENT, path, || fs::rename(&temporary, path))
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Renames a file or folder, creating the folders above its new name.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    create_parent(to)?;
    let patience = if from.is_dir() { A_FOLDER_SCAN } else { A_FILE_SCAN };
    retry_for(patience, from, || fs::rename(from, to))
        .with_context(|| format!("cannot move {} to {}", from.display(), to.display()))
}

/// Removes a file, a link or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let remove = || match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) => Err(error),
    };
    match retry_for(A_MOMENT, path, remove) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// Fails if a running program has the file open. Windows lets a loaded DLL be renamed, so an update
/// would otherwise succeed and leave that program with half a stack.
pub fn refuse_if_in_use(path: &Path) -> Result<()> {
    // Any other refusal, as of a read-only file, does not stop a rename.
    let open = || match File::options().write(true).open(path) {
        Err(error) if error.raw_os_error() == Some(SHARING_VIOLATION) => Err(error),
        _ => Ok(()),
    };
    if cfg!(windows) && retry_for(A_MOMENT, path, open).is_err() {
        return Err(failure(
            format!("{} is in use by a running program; nothing was changed", path.display()),
            "close that program (Resource Monitor's CPU tab finds it by file name), then try again",
        ));
    }
    Ok(())
}

/// Retries `operation` for up to `patience` while another program has the file open. On Windows,
/// antivirus and indexing services hold new files open, and a folder cannot be renamed while any
/// file in it is open.
fn retry_for(
    patience: Duration,
    path: &Path,
    mut operation: impl FnMut() -> io::Result<()>,
) -> io::Result<()> {
    let held = |error: &io::Error| {
        error.kind() == ErrorKind::PermissionDenied
            || error.raw_os_error() == Some(SHARING_VIOLATION)
    };
    let (started, mut announced) = (Instant::now(), false);
    loop {
        match operation() {
            Err(error) if cfg!(windows) && held(&error) && started.elapsed() < patience => {}
            result => return result,
        }
        if started.elapsed() > A_MOMENT && !std::mem::replace(&mut announced, true) {
            let path = paths::show(path);
            ui::status(
                "Waiting",
                format_args!("for another program, such as an antivirus, to close {path}"),
            );
        }
        std::thread::sleep(started.elapsed().clamp(Duration::from_millis(10), A_MOMENT / 4));
    }
}

/// Every file under a folder, sorted, as its portable relative path and its full path. Links to
/// files count as files; links to folders are not entered.
pub fn list(root: &Path) -> Result<Vec<(String, PathBuf)>> {
    list_except(root, |_| false)
}

/// Like [`list`], but without the files and folders whose names `skip` accepts.
pub fn list_except(root: &Path, skip: impl Fn(&str) -> bool) -> Result<Vec<(String, PathBuf)>> {
    let mut found = Vec::new();
    let walk = walkdir::WalkDir::new(root).min_depth(1).into_iter();
    for entry in walk.filter_entry(|entry| !skip(&entry.file_name().to_string_lossy())) {
        let entry = entry.with_context(|| format!("cannot list {}", root.display()))?;
        if entry.file_type().is_file() || entry.path_is_symlink() && entry.path().is_file() {
            found.push((paths::portable(entry.path().strip_prefix(root)?), entry.into_path()));
        }
    }
    found.sort();
    Ok(found)
}

/// The entries of one folder, sorted, as their names and full paths. Empty if it cannot be read.
pub fn children(dir: &Path) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
        .collect();
    found.sort();
    found
}

/// Pretty JSON with a final newline.
pub fn to_json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

/// Reads a JSON file whose `schema_version` is at most `known`.
pub fn read_versioned<T: DeserializeOwned>(path: &Path, known: u32) -> Result<T> {
    parse_versioned(&text::read(path)?, &path.display().to_string(), known)
}

/// Like [`read_versioned`], but from text. `name` identifies its source in errors.
pub fn parse_versioned<T: DeserializeOwned>(text: &str, name: &str, known: u32) -> Result<T> {
    let damaged = || format!("{name} is damaged, or was not written by shimforge");
    let advice = "restore it, or run the command that wrote it again";
    let value: serde_json::Value = serde_json::from_str(text).with_context(damaged).hint(advice)?;
    match value["schema_version"].as_u64() {
        Some(version) if version > known.into() => Err(failure(
            format!("{name} has format version {version}, and this shimforge reads up to {known}"),
            "use a newer shimforge",
        )),
        _ => serde_json::from_value(value).with_context(damaged).hint(advice),
    }
}

/// A lock on a file, which the system releases if the process dies.
#[derive(Debug)]
pub struct Lock {
    /// Closing it releases the lock.
    file: File,
    path: PathBuf,
}

impl Lock {
    /// Waits for the lock at `path`. `what` names the thing that it guards.
    pub fn acquire(path: &Path, what: &str) -> Result<Self> {
        loop {
            if let Some(lock) = Self::try_acquire(path)? {
                return Ok(lock);
            }
            ui::status("Waiting", format_args!("for another shimforge to finish with {what}"));
            let lock = Self::open(path)?;
            lock.file.lock().with_context(|| format!("cannot lock {}", path.display()))?;
            if lock.is_current() {
                return Ok(lock);
            }
        }
    }

    /// Waits for a shared lock. Others may share it too, but nobody can [`Self::acquire`] it
    /// meanwhile.
    pub fn share(path: &Path) -> Result<Self> {
        let lock = Self::open(path)?;
        lock.file.lock_shared().with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(lock)
    }

    /// Takes the lock unless another process has it.
    pub fn try_acquire(path: &Path) -> Result<Option<Self>> {
        let lock = Self::open(path)?;
        match lock.file.try_lock() {
            Ok(()) => Ok(Some(lock).filter(Self::is_current)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => {
                Err(error).with_context(|| format!("cannot lock {}", path.display()))
            }
        }
    }

    /// Deletes the lock's file, then releases it. Whoever was waiting starts again with a new one.
    pub fn remove(self) {
        let _ = fs::remove_file(&self.path);
    }

    /// Whether `path` still names the file that we locked. The previous holder may have deleted it.
    fn is_current(&self) -> bool {
        let Ok(named) = File::open(&self.path) else { return false };
        let is_same = || {
            let held = same_file::Handle::from_file(self.file.try_clone()?)?;
            io::Result::Ok(held == same_file::Handle::from_file(named)?)
        };
        // Some network file systems cannot tell.
        is_same().unwrap_or(true)
    }

    fn open(path: &Path) -> Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let open = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            options.open(path)
        };
        // The last holder may be removing the file and its folder just now.
        let file = open().or_else(|_| {
            std::thread::sleep(Duration::from_millis(50));
            open()
        });
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { file, path: path.to_owned() })
    }
}
