//! Keeps `clean` away from the cache entries that a running command uses.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::lock_path;
use crate::files::Lock;

const EXTENSION: &str = "used";

/// A shared lock on each entry that a command has asked for. The last clone releases them.
#[derive(Clone, Debug, Default)]
pub struct Holds(Arc<Mutex<BTreeMap<PathBuf, Option<Lock>>>>);

impl Holds {
    /// Call this before looking at the entry. It waits if `clean` is removing it just now.
    pub fn add(&self, cache: &Path, entry: &str) {
        let path = lock_path(cache, entry).with_extension(EXTENSION);
        let mut held = self.0.lock().expect("nothing panics with this lock");
        // A read-only cache takes no lock, and must still be usable.
        held.entry(path).or_insert_with_key(|path| Lock::share(path).ok());
    }
}

/// Takes the entry whose lock is at `lock`, unless a command is making or using it.
pub fn try_claim(lock: &Path) -> Result<Option<[Lock; 2]>> {
    let Some(users) = Lock::try_acquire(&lock.with_extension(EXTENSION))? else { return Ok(None) };
    Ok(Lock::try_acquire(lock)?.map(|maker| [users, maker]))
}
