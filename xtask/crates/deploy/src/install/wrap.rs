//! Wrappers: shims that take the name of an application's own library, and call that library.
//!
//! A wrapper replaces a file as any shim does, so the original goes to the backups and returns from
//! there. The wrapper loads a second copy, which lies beside it and is one more file of ours.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use shimforge_base::digest::Sha256;
use shimforge_base::error::failure;
use shimforge_base::files;
use shimforge_base::owned::{self, Content, fingerprint};
use shimforge_binary::dll_vendor;
use shimforge_binary::linkage::Linkage;
use shimforge_model::catalogue::original_of;

use super::site::REINSTALL;
use super::{Journal, Payload, Site};

/// The copy that a wrapper loads. `name` is the wrapper's, as it is spelled in the site, and
/// `original` is the hash of the application's file, which is there or among the backups.
pub(super) fn copy_of_original(site: &Site, name: &str, original: Sha256) -> Result<Payload> {
    let (place, copy) = (site.root.join(name), original_of(name));
    let source = site.find_original(name, original)?;
    if source == place {
        ensure!(
            !dll_vendor::is_shim(&place),
            failure(
                format!("{} is a wrapper that `install` did not put there", place.display()),
                format_args!(
                    "put the application's own file back, which may be {copy}; or {REINSTALL}"
                ),
            )
        );
    }
    let content = match fs::read_link(&source) {
        Ok(target) => Content::Link(target.to_string_lossy().into_owned()),
        Err(_) => Content::Copy(source, original),
    };
    Ok(Payload { name: copy, content, wraps: false })
}

/// A warning, if a library is newer than its wrapper and has functions that the wrapper lacks.
pub(super) fn hidden_exports(original: &Path, wrapper: &Payload) -> Option<String> {
    let Content::Copy(wrapper, _) = &wrapper.content else { return None };
    let (theirs, ours) = (Linkage::read(original)?, Linkage::read(wrapper)?);
    // An ELF file also lists its symbol version, which is its file name.
    let hidden = theirs.exports.difference(&ours.exports).filter(|name| !name.contains('.'));
    let hidden = Vec::from_iter(hidden.map(String::as_str)).join(", ");
    (!hidden.is_empty()).then(|| {
        format!(
            "the wrapper of {} lacks {hidden}; if the application needs those, update shimforge",
            original.display()
        )
    })
}

/// Remakes each lost backup of a wrapped library from the copy that its wrapper loads. Otherwise
/// removing that copy would lose the application's file.
pub(super) fn mend_backups(site: &Site, journal: &Journal) -> Result<()> {
    for (name, entry) in &journal.files {
        let (copy, Some(original)) = (original_of(name), entry.original) else { continue };
        let backup = site.folder().backup(name, original);
        if !journal.files.contains_key(&copy) || fingerprint(&backup)? == Some(original) {
            continue;
        }
        let (copy, found) = (site.root.join(copy), fingerprint(&site.root.join(name))?);
        if found.is_none_or(|it| journal.owns(name, it)) && fingerprint(&copy)? == Some(original) {
            if fs::symlink_metadata(&backup).is_ok() {
                owned::set_aside(&backup)?;
            }
            files::create_parent(&backup)?;
            fs::hard_link(&copy, &backup).or_else(|_| files::rename(&copy, &backup))?;
        }
    }
    Ok(())
}
