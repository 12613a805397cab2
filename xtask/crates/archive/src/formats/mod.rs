//! One reader for each archive format. They write only through [`Unpacker`].

mod cabinet;
mod msi;
mod msi_strings;
mod seven_zip;
mod tar;
mod zip;
mod zip_index;

use std::fs::{self, File};
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::Unpacker;

/// The most that an xz or 7z dictionary may ask for.
const DECODER_MEMORY_KB: u32 = 2 << 20;

fn unpack(path: &Path, unpacker: &Unpacker) -> Result<()> {
    let mut file = File::open(path)?;
    let mut start = Vec::new();
    (&mut file).take(512).read_to_end(&mut start)?;
    file.rewind()?;
    let mut file = BufReader::with_capacity(128 << 10, file);
    match start[..] {
        [b'P', b'K', 3 | 5, 4 | 6, ..] => zip::unpack(path, unpacker),
        [0x1F, 0x8B, ..] => tar::unpack(&mut flate2::bufread::MultiGzDecoder::new(file), unpacker),
        [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => {
            let mut decoder = lzma_rust2::XzReader::new_mem_limit(file, true, DECODER_MEMORY_KB);
            tar::unpack(&mut decoder, unpacker)
        }
        [b'7', b'z', 0xBC, 0xAF, ..] => seven_zip::unpack(path, unpacker, &|_| true),
        _ if start.get(257..262) == Some(b"ustar") => tar::unpack(&mut file, unpacker),
        _ => bail!("it is not a zip, 7z, tar, tar.gz or tar.xz archive"),
    }
}

impl Unpacker {
    /// Unpacks an archive, whose format is read from its first bytes.
    pub fn archive(&self, path: &Path) -> Result<()> {
        let read = || {
            self.tally.credit(fs::metadata(path)?.len());
            fs::create_dir_all(&self.root)?;
            unpack(path, self)
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        read().with_context(|| format!("cannot unpack {name}"))
    }

    /// Unpacks an archive that an earlier one held, and removes it. Its size does not count as
    /// compressed input for the ratio limit.
    pub fn nested_archive(&self, member: &str) -> Result<()> {
        let path = self.root.join(member);
        unpack(&path, self).with_context(|| format!("cannot unpack {member}"))?;
        self.files().remove(member);
        // An antivirus may still be reading it, which is no reason to lose the rest.
        let _ = fs::remove_file(&path);
        Ok(())
    }

    /// Unpacks the members that `wanted` accepts from the 7z stream inside an installer program.
    pub fn installer(&self, path: &Path, wanted: &dyn Fn(&str) -> bool) -> Result<()> {
        self.tally.credit(fs::metadata(path)?.len());
        seven_zip::unpack(path, self, wanted)
    }

    /// Unpacks a tar stream that another program takes out of an archive of `packed` bytes. `place`
    /// maps each member to its name in the folder, or leaves it out.
    pub fn tar(
        &self,
        stream: &mut dyn Read,
        packed: u64,
        place: &dyn Fn(&str) -> Option<String>,
    ) -> Result<()> {
        self.tally.credit(packed);
        tar::unpack_to(stream, self, place)
    }

    /// Unpacks a Windows Installer package without running it. `place` maps the path that a file
    /// would be installed at to its member name, or leaves it out.
    pub fn msi(&self, path: &Path, place: &dyn Fn(&str) -> Option<String>) -> Result<()> {
        self.tally.credit(fs::metadata(path)?.len());
        msi::unpack(path, self, place)
    }
}
