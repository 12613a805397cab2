//! Folders in the cache that archives were unpacked into.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shimforge_archive::{Inventory, Unpacker};
use shimforge_base::digest::Sha256;
use shimforge_base::error::Advise;
use shimforge_base::files::Lock;
use shimforge_base::{error, files, ui};
use shimforge_model::cache::{Cache, lock_path};

/// Where the entry for `key` is, once it is unpacked.
fn folder(cache: &Cache, key: Sha256) -> PathBuf {
    cache.dir.join("unpacked").join(key.short())
}

/// Checks a folder against its inventory. Returns `None` if nothing has been unpacked there.
fn check(dir: &Path) -> Option<Result<()>> {
    let record = std::fs::read_to_string(dir.with_extension("inventory")).ok()?;
    Some(Inventory::from_text(record).check(dir))
}

/// Whether the folder for `key` is there, and whole.
pub(crate) fn is_unpacked(cache: &Cache, key: Sha256) -> bool {
    matches!(check(&folder(cache, key)), Some(Ok(())))
}

/// Whether the folder for `key` was once finished. It may have been damaged since.
pub(crate) fn was_unpacked(cache: &Cache, key: Sha256) -> bool {
    folder(cache, key).with_extension("inventory").is_file()
}

/// Returns the folder for `key`, first calling `fill` if it is absent or damaged.
pub fn unpacked(
    cache: &Cache,
    name: &str,
    key: Sha256,
    fill: impl FnOnce(&Unpacker) -> Result<()>,
) -> Result<PathBuf> {
    let dir = folder(cache, key);
    let (record, partial) = (dir.with_extension("inventory"), dir.with_extension("partial"));
    cache.hold(&cache.dir, &key.short());
    if is_unpacked(cache, key) {
        return Ok(dir);
    }
    let _lock = Lock::acquire(&lock_path(&cache.dir, &key.short()), name)
        .hint("the cache must be writable to unpack into it; choose another with --cache")?;
    match check(&dir) {
        Some(Ok(())) => return Ok(dir),
        Some(Err(damage)) => ui::warn(format_args!(
            "the cached {name} is damaged ({}), so it is unpacked again",
            error::one_line(&damage)
        )),
        None => {}
    }
    // An earlier run may have unpacked everything and then failed to rename the folder. Reuse that.
    let finished = partial.with_added_extension("inventory");
    let is_whole = |text| Inventory::from_text(text).check(&partial).is_ok();
    if !std::fs::read_to_string(&finished).is_ok_and(is_whole) {
        files::remove(&finished)?;
        files::remove(&partial)?;
        let unpacker = Unpacker::new(&partial, cache.limits.unpacking());
        let filled = fill(&unpacker).and_then(|()| {
            (unpacker.finish().with_context(|| format!("cannot unpack {name}")))
                .hint("check that the config lists every file of this SDK")
        });
        let inventory = filled.inspect_err(|_| drop(files::remove(&partial)))?;
        files::write_atomic(&finished, inventory.text())?;
    }
    let publish = || {
        files::remove(&record)?;
        files::remove(&dir)?;
        files::rename(&partial, &dir)?;
        files::rename(&finished, &record)
    };
    publish()
        .hint("the unpacked files are kept; close what holds them, then run the command again")?;
    Ok(dir)
}
