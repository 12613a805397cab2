//! Free disk space, checked before the work that would run out of it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::error::failure;
use crate::ui;

/// What one piece of work will write.
pub struct Space {
    pub what: String,
    /// Where it will be written. The folder need not exist yet.
    pub folder: PathBuf,
    pub bytes: u64,
    /// The flag or key that moves `folder`.
    pub setting: &'static str,
}

impl Space {
    fn existing_folder(&self) -> &Path {
        self.folder.ancestors().find(|folder| folder.exists()).unwrap_or(&self.folder)
    }
}

/// Fails unless each disk has room for all that goes to it.
pub fn require(needs: impl IntoIterator<Item = Space>) -> Result<()> {
    let needs = Vec::from_iter(needs);
    for need in &needs {
        let folder = need.existing_folder();
        // Some network drives do not report their free space.
        let Ok(free) = fs4::available_space(folder) else { continue };
        let sharing =
            needs.iter().filter(|other| disk_of(other.existing_folder()) == disk_of(folder));
        let total = sharing.clone().map(|it| it.bytes).fold(0, u64::saturating_add);
        if total > free {
            let row = |it: &Space| {
                vec![it.what.clone(), ui::size(it.bytes), it.folder.display().to_string()]
            };
            let settings = Vec::from_iter(sharing.clone().map(|it| it.setting));
            return Err(failure(
                format!(
                    "there is not enough disk space: {} is free, and about {} is needed\n{}",
                    ui::size(free),
                    ui::size(total),
                    ui::table(&Vec::from_iter(sharing.map(row)))
                ),
                format_args!(
                    "free some space, or name another disk with {}",
                    settings.join(" or ")
                ),
            ));
        }
    }
    Ok(())
}

/// The bytes in a file or folder. Hard links make this an upper bound.
pub fn used(path: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(path).follow_root_links(false).into_iter().flatten();
    entries
        .filter_map(|entry| entry.metadata().ok())
        .filter(|metadata| metadata.is_file())
        .map(|metadata| metadata.len())
        .sum()
}

#[cfg(unix)]
fn disk_of(folder: &Path) -> Option<u64> {
    folder.metadata().ok().map(|metadata| std::os::unix::fs::MetadataExt::dev(&metadata))
}

/// The drive or network share that holds `folder`.
#[cfg(windows)]
fn disk_of(folder: &Path) -> Option<std::ffi::OsString> {
    Some(folder.canonicalize().ok()?.iter().next()?.to_owned())
}
