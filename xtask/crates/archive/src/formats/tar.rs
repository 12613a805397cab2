//! Tar streams.

use std::cell::Cell;
use std::io::{self, Read};

use anyhow::{Context, Result, bail};
use tar::EntryType;

use crate::{Unpacker, name};

/// The most that may lie between two members' contents: long names, PAX records and sparse maps.
/// The `tar` crate reads those into memory, whatever size they claim.
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// A reader that fails after `allowance` bytes.
struct Rationed<'a> {
    stream: &'a mut dyn Read,
    allowance: &'a Cell<u64>,
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64).ok_or_else(|| {
            io::Error::other(format!("a header is over the limit of {MAX_HEADER_BYTES} bytes"))
        })?;
        self.allowance.set(left);
        Ok(count)
    }
}

pub(super) fn unpack(stream: &mut dyn Read, unpacker: &Unpacker) -> Result<()> {
    unpack_to(stream, unpacker, &|name| Some(name.to_owned()))
}

/// `place` gives each member its name in the folder, or leaves it out. A link is left out if its
/// target is.
pub(super) fn unpack_to(
    stream: &mut dyn Read,
    unpacker: &Unpacker,
    place: &dyn Fn(&str) -> Option<String>,
) -> Result<()> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    for entry in tar::Archive::new(Rationed { stream, allowance: &allowance }).entries()? {
        let mut entry = entry?;
        allowance.set(entry.size().saturating_add(MAX_HEADER_BYTES));
        member(&mut entry, unpacker, place)?;
        allowance.set(MAX_HEADER_BYTES);
    }
    Ok(())
}

fn member(
    entry: &mut tar::Entry<'_, Rationed<'_>>,
    unpacker: &Unpacker,
    place: &dyn Fn(&str) -> Option<String>,
) -> Result<()> {
    let kind = entry.header().entry_type();
    if kind == EntryType::XGlobalHeader {
        return unpacker.tally.count(1, entry.size());
    }
    let stored = name::member_name(&String::from_utf8_lossy(&entry.path_bytes()))?;
    let Some(name) = place(&stored) else {
        unpacker.tally.count_skipped(1, entry.size())?;
        return Ok(io::copy(entry, &mut io::sink()).map(drop)?);
    };
    if !matches!(kind, EntryType::Regular | EntryType::Continuous) {
        unpacker.tally.count_skipped(0, entry.size())?;
    }
    let target = entry.link_name_bytes().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let target = || target.with_context(|| format!("the link {name:?} has no target"));
    let link = |to: String| place(&to).map_or(Ok(()), |to| unpacker.hard_link(&name, &to));
    match kind {
        EntryType::Regular | EntryType::Continuous => {
            let executable = entry.header().mode().is_ok_and(|mode| mode & 0o111 != 0);
            unpacker.file(&name, entry.size(), executable, entry)?;
        }
        EntryType::Directory => unpacker.folder(&name)?,
        EntryType::Symlink => link(name::link_target(&stored, &target()?)?)?,
        EntryType::Link => link(name::member_name(&target()?)?)?,
        other => bail!("the member {name:?} is a {other:?}, not a file, folder or link"),
    }
    Ok(())
}
