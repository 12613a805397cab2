//! Limits the memory and reading that the `zip` crate may spend on opening an archive.
//!
//! That crate reserves room for as many entries as an end record claims, reads them all, and on
//! failure tries each earlier end record. It has no limit of its own, so its reads are watched.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use anyhow::{Error, Result};

use crate::limits::Tally;

/// Only this end record can claim more than 65,535 entries.
const ZIP64_END: &[u8] = b"PK\x06\x06";

pub(super) struct Guard<'a> {
    tally: &'a Tally,
    /// How many more bytes may be read. None once the archive is open.
    allowance: Cell<Option<u64>>,
    refusal: RefCell<Option<Error>>,
}

pub(super) struct Watched<'a> {
    file: BufReader<File>,
    length: u64,
    guard: &'a Guard<'a>,
}

impl<'a> Guard<'a> {
    pub(super) fn new(tally: &'a Tally) -> Self {
        Self { tally, allowance: Cell::new(Some(tally.index_bytes())), refusal: RefCell::default() }
    }

    pub(super) fn watch(&'a self, file: File) -> io::Result<Watched<'a>> {
        let length = file.metadata()?.len();
        Ok(Watched { file: BufReader::with_capacity(1 << 10, file), length, guard: self })
    }

    /// Stops watching, and gives the reason if a read was refused.
    pub(super) fn release(&self) -> Result<()> {
        self.allowance.set(None);
        self.refusal.take().map_or(Ok(()), Err)
    }
}

impl Watched<'_> {
    /// Charges `bytes`, which have just been read, to the allowance, and checks the entry count of
    /// any ZIP64 end record in them.
    fn check(&mut self, bytes: &[u8], allowance: u64) -> Result<()> {
        let Guard { tally, .. } = self.guard;
        let left = allowance.checked_sub(bytes.len() as u64);
        self.guard.allowance.set(Some(left.ok_or_else(|| tally.index_too_large())?));
        for at in memchr::memmem::find_iter(bytes, ZIP64_END) {
            let (end, mut record) = (self.file.stream_position()?, [0; 40]);
            self.file.seek_relative(at as i64 - bytes.len() as i64)?;
            let is_whole = self.file.read_exact(&mut record).is_ok();
            self.file.seek(SeekFrom::Start(end))?;
            let field = |at: usize| u64::from_le_bytes(std::array::from_fn(|it| record[at + it]));
            // The same four bytes may turn up by chance, but not with a record's size after them.
            if is_whole && (44..self.length).contains(&field(4)) {
                tally.expect(field(24).max(field(32)), 0)?;
            }
        }
        Ok(())
    }
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(allowance) = self.guard.allowance.get() else { return self.file.read(buffer) };
        if self.guard.refusal.borrow().is_none() {
            // A short read could split a signature in two.
            let count = crate::unpacker::fill(&mut self.file, buffer)?;
            match self.check(&buffer[..count], allowance) {
                Ok(()) => return Ok(count),
                Err(refusal) => self.guard.refusal.replace(Some(refusal)),
            };
        }
        Err(io::Error::other("the archive is refused"))
    }
}

impl Seek for Watched<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.file.stream_position()
    }
}
