//! Writes reproducible zips, whose bytes depend only on the names and contents of their files.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shimforge_base::files;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, System, ZipWriter};

/// Deflate can grow a file a little, so 64-bit sizes start well below the 4 GiB limit.
const LARGE_FILE: u64 = 2 << 30;

pub fn write(dir: &Path, zip: &Path) -> Result<()> {
    write_members(&files::list(dir)?, zip)
}

/// `members` are names in the zip, each with its file.
pub fn write_members(members: &[(String, PathBuf)], zip: &Path) -> Result<()> {
    let write = || -> Result<()> {
        let mut archive = ZipWriter::new(BufWriter::with_capacity(1 << 20, File::create(zip)?));
        for (name, path) in members {
            let plain = SimpleFileOptions::default()
                .last_modified_time(DateTime::DEFAULT)
                .system(System::Unix);
            if let Ok(target) = path.read_link() {
                archive.add_symlink(name, target.display(), plain)?;
                continue;
            }
            let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
            let mut start = Vec::new();
            (&mut file).take(4).read_to_end(&mut start)?;
            // The mode comes from the contents, as the one on disk depends on the umask.
            let runs = start == b"\x7FELF" || name.ends_with(".exe");
            let options = plain
                .compression_method(CompressionMethod::Deflated)
                .compression_level(Some(6))
                .unix_permissions(if runs { 0o755 } else { 0o644 })
                .large_file(file.get_ref().metadata()?.len() >= LARGE_FILE);
            archive.start_file(name, options)?;
            io::copy(&mut start.as_slice().chain(file), &mut archive)?;
        }
        let file = archive.finish()?.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(file.sync_all()?)
    };
    write().with_context(|| format!("cannot write {}", zip.display()))
}
