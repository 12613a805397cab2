//! 7z archives, alone or inside an installer program.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result};
use sevenz_rust2::{Archive, ArchiveReader, Error, Password};

use crate::Unpacker;

const MAGIC: &[u8] = b"7z\xBC\xAF\x27\x1C";
const START_HEADER: usize = 32;

pub(super) fn unpack(
    path: &Path,
    unpacker: &Unpacker,
    wanted: &dyn Fn(&str) -> bool,
) -> Result<()> {
    let mut file = File::open(path)?;
    let start = find_start(&mut file)?.context("it holds no 7z stream")?;
    file.seek(SeekFrom::Start(start))?;
    let mut stream = BufReader::with_capacity(128 << 10, Offset { file, start });
    check_index(&mut stream, unpacker)?;
    stream.rewind()?;
    let mut reader = ArchiveReader::new_with_memory_limit(
        stream,
        Password::empty(),
        super::DECODER_MEMORY_KB as usize,
    )?;
    // The threaded decoder holds whole blocks in memory, and a solid stream is one block.
    reader.set_thread_count(1);
    let mut outcome = Ok(());
    reader.for_each_entries(|entry, data| {
        if outcome.is_ok() {
            outcome = if !wanted(&entry.name.replace('\\', "/")) {
                // In a solid stream, the next member starts only where this one ends.
                io::copy(data, &mut io::sink()).map(drop).map_err(Into::into)
            } else if entry.is_directory {
                unpacker.folder(&entry.name)
            } else {
                unpacker.file(&entry.name, entry.size, false, data).map(drop)
            };
        }
        Ok(outcome.is_ok())
    })?;
    outcome
}

/// Checks the archive's index against the limits. The 7z crate has one memory limit for both the
/// index and the dictionaries, which may be far larger, so the index is first read by itself.
fn check_index(stream: &mut BufReader<Offset>, unpacker: &Unpacker) -> Result<()> {
    let limit_kb = usize::try_from(unpacker.tally.index_bytes() >> 10)?;
    let entries = match Archive::read_with_memory_limit(stream, &Password::empty(), limit_kb) {
        Err(Error::MaxMemLimited { .. }) => return Err(unpacker.tally.index_too_large()),
        archive => archive?.files,
    };
    let total = entries.iter().fold(0_u64, |total, entry| total.saturating_add(entry.size));
    unpacker.tally.expect(entries.len() as u64, total)
}

/// Finds the offset of the 7z stream. A self-extractor's own code contains the magic bytes too, so
/// only a header with a valid checksum counts.
fn find_start(file: &mut File) -> io::Result<Option<u64>> {
    let (mut window, mut offset) = (Vec::new(), 0);
    while file.by_ref().take(1 << 20).read_to_end(&mut window)? > 0 {
        let is_header = |at: &usize| {
            let header = window.get(*at..at + START_HEADER);
            header.is_some_and(|h| h[8..12] == crc32fast::hash(&h[12..]).to_le_bytes())
        };
        if let Some(at) = memchr::memmem::find_iter(&window, MAGIC).find(is_header) {
            return Ok(Some(offset + at as u64));
        }
        let searched = window.len().saturating_sub(START_HEADER);
        window.drain(..searched);
        offset += searched as u64;
    }
    Ok(None)
}

/// A view of a file that begins at `start`.
struct Offset {
    file: File,
    start: u64,
}

impl Read for Offset {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

impl Seek for Offset {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let to = match to {
            SeekFrom::Start(position) => SeekFrom::Start(position.saturating_add(self.start)),
            relative => relative,
        };
        Ok(self.file.seek(to)?.saturating_sub(self.start))
    }
}
