//! Protects reports and logs that no ledger covers from being overwritten after a user edits them.
//!
//! Each ends in a "seal": a line with the hash of what comes before it. So the file itself shows
//! whether it is still as we wrote it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::set_aside;
use crate::digest::Sha256;
use crate::error::usage;
use crate::{files, paths, ui};

/// The seal for `body`. It is a comment in both XML and Markdown.
fn line_for(body: &[u8]) -> String {
    format!("<!-- written by shimforge, sha256 {} -->\n", Sha256::of(body))
}

/// Whether writing at `path` loses nothing: it is absent, empty, or sealed and unchanged.
fn is_free(path: &Path) -> bool {
    let is_sealed = |bytes: Vec<u8>| {
        let (body, line) = bytes.split_at(bytes.len().saturating_sub(line_for(b"").len()));
        bytes.is_empty() || line == line_for(body).as_bytes()
    };
    fs::symlink_metadata(path)
        .map_or(true, |it| it.is_file() && fs::read(path).is_ok_and(is_sealed))
}

/// Refuses a path that the user named for a report, if it holds anything but an earlier report.
pub fn require_free(path: &Path) -> Result<()> {
    if is_free(path) {
        return Ok(());
    }
    Err(usage(
        format!("{} exists, and is not a report as shimforge wrote it", path.display()),
        "remove it, or name another file",
    ))
}

/// Writes a report where the user asked for it, and returns its text with the seal.
pub fn write_report(path: &Path, text: &str) -> Result<String> {
    require_free(path)?;
    let body = format!("{}\n", text.trim_end());
    let sealed = format!("{body}{}", line_for(body.as_bytes()));
    files::write_atomic(path, &sealed).map(|()| sealed)
}

/// A log that a child process is writing. It is sealed when this is dropped.
pub struct Log(PathBuf);

impl Log {
    /// Clears `path` for a new log. An earlier log is deleted if its seal is intact, and renamed if
    /// it was edited or its run was killed.
    pub fn start(path: &Path) -> Result<Self> {
        if is_free(path) {
            files::remove(path)?;
        } else {
            let kept = paths::show(&set_aside(path)?);
            ui::note(format_args!("the earlier {} is now {kept}", paths::show(path)));
        }
        Ok(Self(path.to_owned()))
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        // Failure is harmless: the next run keeps an unsealed log instead of deleting it.
        let _ = fs::read(&self.0).and_then(|body| {
            File::options().append(true).open(&self.0)?.write_all(line_for(&body).as_bytes())
        });
    }
}
