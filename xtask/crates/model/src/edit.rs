//! Edits a text file of the user's.
//!
//! The file is written in place. Only that keeps its mode, owner, access list and links, on every
//! system. Each step leaves a whole text in it, and a copy of the old one is kept meanwhile.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result};
use shimforge_base::error::Advise;
use shimforge_base::files::Lock;
use shimforge_base::text::Saved;
use shimforge_base::{files, text};

/// `change` maps the old text, which is empty for a new file, to the new one. Both have `\n` line
/// ends. A new file that is `private` can be read by its owner alone.
pub fn text_file(
    path: &Path,
    cache: &Path,
    private: bool,
    change: impl FnOnce(&str) -> Result<String>,
) -> Result<()> {
    let _lock = Lock::acquire(&crate::cache::lock_path(cache, "edit"), "the file")?;
    let unreadable = || format!("cannot read {}", path.display());
    let old = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.with_context(unreadable)?,
    };
    let saved = Saved::parse(&old).with_context(unreadable).hint("save the file as UTF-8")?;
    let edited = change(&text::decode(&old)?)?;
    let new = saved.with(&edited);
    if new == old {
        return Ok(());
    }
    // Pad with spaces to the old length, so that the file is valid even before it is truncated.
    let space = saved.encode(" ");
    let rest = space.iter().cycle().take(old.len().saturating_sub(new.len()));
    let padded: Vec<u8> = new.iter().chain(rest).copied().collect();

    let unwritable = || format!("cannot write {}, which is unchanged", path.display());
    let copy = keep_copy(&old, cache).with_context(unwritable)?;
    let mut file = open(path, private)
        .with_context(unwritable)
        .hint("make it writable, or name another file")?;
    let Err(error) = overwrite(&mut file, &padded, new.len()) else { return Ok(()) };
    if overwrite(&mut file, &old, old.len()).is_ok() {
        return Err(error).with_context(unwritable);
    }
    let (_, copy) = copy.keep()?;
    Err(error).with_context(|| {
        format!("cannot write {}; its old contents are in {}", path.display(), copy.display())
    })
}

/// Saves the old contents in a temporary file, which only its owner can read from the start.
fn keep_copy(bytes: &[u8], cache: &Path) -> io::Result<tempfile::NamedTempFile> {
    let mut copy = tempfile::Builder::new().prefix("before-edit-").tempfile_in(cache)?;
    copy.write_all(bytes)?;
    copy.as_file().sync_all().map(|()| copy)
}

fn open(path: &Path, private: bool) -> Result<File> {
    files::create_parent(path)?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if private { 0o600 } else { 0o666 });
    // On Windows a new file takes its folder's access list.
    #[cfg(not(unix))]
    let _ = private;
    Ok(options.write(true).create(true).truncate(false).open(path)?)
}

fn overwrite(file: &mut File, bytes: &[u8], length: usize) -> io::Result<()> {
    file.rewind()?;
    file.write_all(bytes)?;
    file.set_len(length as u64)?;
    file.sync_all()
}
