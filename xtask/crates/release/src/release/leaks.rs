//! Refuses to release a secret, even one that is tracked.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use shimforge_base::error::failure;
use shimforge_base::{parallel, redact, secret_scan, text};
use shimforge_model::source::Source;

/// The files that the released tool will carry, if they are fit to be published.
pub fn check_sources(source: &Source) -> Result<Vec<(String, PathBuf)>> {
    let sources = source.files()?;
    check_files(&sources)?;
    let config = text::read(&source.root.join("toolchain.toml"))?;
    match config.lines().position(redact::has_credentials) {
        None => Ok(sources),
        Some(index) => Err(failure(
            format!(
                "toolchain.toml:{}: a URL has a password or a query, and a release carries this \
                 file",
                index + 1
            ),
            "move that setting to a file of your own, and name it with --config",
        )),
    }
}

pub(super) fn check_files(files: &[(String, PathBuf)]) -> Result<()> {
    let check = |(name, path): &(String, PathBuf)| {
        // SAFETY: the map is only read, and is dropped before this returns. Windows refuses to
        // truncate a mapped file; elsewhere, doing so meanwhile ends the process.
        let bytes = File::open(path).and_then(|file| unsafe { memmap2::Mmap::map(&file) });
        let bytes = bytes.with_context(|| format!("cannot read {}", path.display()))?;
        secret_scan::secret_key_in(&bytes).map_or(Ok(()), |kind| {
            Err(failure(
                format!("{name} holds {kind}, and would go into the release"),
                "take the key out; if it was ever pushed or released, make a new one",
            ))
        })
    };
    parallel::try_map(files, check).map(drop)
}
