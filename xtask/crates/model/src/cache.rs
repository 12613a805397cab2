//! The cache folder, its locks, and where the files that it lacks may come from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use shimforge_base::files::Lock;
use url::Url;

use crate::config::Limits;

/// The extension of the lock that commands share while they use an entry.
const USED: &str = "used";

/// All that fetching and unpacking need to know.
#[derive(Clone, Debug)]
pub struct Cache {
    pub dir: PathBuf,
    pub mirror: Option<Mirror>,
    pub offline: bool,
    pub limits: Limits,
    /// A shared lock on each entry that this command has asked for. The last clone releases them.
    held: Arc<Mutex<BTreeMap<PathBuf, Option<Lock>>>>,
}

#[derive(Clone, Debug)]
pub enum Mirror {
    Url(Url),
    Folder(PathBuf),
}

impl Cache {
    pub fn new(dir: PathBuf, mirror: Option<Mirror>, offline: bool, limits: Limits) -> Self {
        Self { dir, mirror, offline, limits, held: Arc::default() }
    }

    /// Keeps `clean` away from an entry of the cache in `dir`, until the command ends. Call this
    /// before looking at the entry. It waits if `clean` is removing the entry just now.
    pub fn hold(&self, dir: &Path, entry: &str) {
        let path = lock_path(dir, entry).with_extension(USED);
        let mut held = self.held.lock().expect("nothing panics with this lock");
        // A read-only cache takes no lock, and must still be usable.
        held.entry(path).or_insert_with_key(|path| Lock::share(path).ok());
    }
}

/// The lock that a command takes to make one entry of the cache.
pub fn lock_path(dir: &Path, entry: &str) -> PathBuf {
    dir.join("locks").join(entry)
}

/// Locks an entry exclusively, for removal. Returns `None` if a command is making or using it.
pub fn try_claim(lock: &Path) -> Result<Option<[Lock; 2]>> {
    let Some(users) = Lock::try_acquire(&lock.with_extension(USED))? else { return Ok(None) };
    Ok(Lock::try_acquire(lock)?.map(|maker| [users, maker]))
}
