//! A file in memory, of which only the pages that are used are read.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use memmap2::Mmap;
use object::read::pe::PeFile64;

pub(crate) fn map(path: &Path) -> Result<Mmap> {
    // Opening a pipe would wait for a writer.
    ensure!(path.metadata()?.is_file(), "it is not a file");
    let file = File::open(path)?;
    ensure!(file.metadata()?.len() > 0, "it is empty");
    // SAFETY: the map is only read, and no caller keeps it. These files reach a gigabyte. Windows
    // refuses to truncate a mapped file; elsewhere, doing so meanwhile ends the process and
    // corrupts nothing.
    Ok(unsafe { Mmap::map(&file) }?)
}

/// The contents of the first section of this name, in a 64-bit PE file.
pub(crate) fn section<'a>(file: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let sections = PeFile64::parse(file).ok()?.section_table();
    sections.iter().find(|it| it.raw_name() == name.as_bytes())?.pe_data(file).ok()
}
