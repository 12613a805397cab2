//! Folders in the cache that archives were unpacked into.

use std::path::PathBuf;

use anyhow::{Context, Result};
use shimforge_archive::{Inventory, Unpacker};

use super::lock_path;
use crate::digest::Sha256;
use crate::error::{self, Advise};
use crate::files::{self, Lock};
use crate::settings::Settings;
use crate::ui;

/// Returns the folder for `key`, first calling `fill` if it is absent or damaged.
pub fn unpacked(
    settings: &Settings,
    name: &str,
    key: Sha256,
    fill: impl FnOnce(&Unpacker) -> Result<()>,
) -> Result<PathBuf> {
    let dir = settings.cache.join("unpacked").join(key.short());
    let (record, partial) = (dir.with_extension("inventory"), dir.with_extension("partial"));
    let check = || Some(Inventory::from_text(std::fs::read_to_string(&record).ok()?).check(&dir));
    if let Some(Ok(())) = check() {
        return Ok(dir);
    }
    let _lock = Lock::acquire(&lock_path(&settings.cache, &key.short()), name)
        .hint("the cache must be writable to unpack into it; choose another with --cache")?;
    match check() {
        Some(Ok(())) => return Ok(dir),
        Some(Err(damage)) => ui::warn(format_args!(
            "the cached {name} is damaged ({}), so it is unpacked again",
            error::one_line(&damage)
        )),
        None => {}
    }
    files::remove(&partial)?;
    let unpacker = Unpacker::new(&partial, settings.config.limits.unpacking());
    let filled = fill(&unpacker).and_then(|()| {
        (unpacker.finish().with_context(|| format!("cannot unpack {name}")))
            .hint("check that the config lists every file of this SDK")
    });
    let inventory = filled.inspect_err(|_| drop(files::remove(&partial)))?;
    files::remove(&record)?;
    files::remove(&dir)?;
    files::rename(&partial, &dir)?;
    files::write_atomic(&record, inventory.text())?;
    Ok(dir)
}
