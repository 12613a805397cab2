//! Zip archives, wheels included. Members are independent, so each core takes its own.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, bail, ensure};
use zip::{CompressionMethod, ZipArchive};

use super::zip_index::Guard;
use crate::{Unpacker, member_name};

struct Member {
    name: String,
    start: u64,
    packed: u64,
    size: u64,
    crc: u32,
    deflated: bool,
    is_link: bool,
    executable: bool,
}

pub(super) fn unpack(path: &Path, unpacker: &Unpacker) -> Result<()> {
    let mut members = list(path, unpacker)?;
    // The largest go first, so that no thread starts a large member when the others are done.
    members.sort_by_key(|member| Reverse(member.size));
    let next = AtomicUsize::new(0);
    let work = || -> Result<()> {
        let mut file = File::open(path)?;
        while let Some(member) = members.get(next.fetch_add(1, Ordering::Relaxed)) {
            extract(member, &mut file, unpacker)
                .inspect_err(|_| next.store(members.len(), Ordering::Relaxed))?;
        }
        Ok(())
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(8);
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| {
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

/// Checks every name and the claimed sizes before any file is written.
fn list(path: &Path, unpacker: &Unpacker) -> Result<Vec<Member>> {
    let guard = Guard::new(&unpacker.tally);
    let archive = ZipArchive::new(guard.watch(File::open(path)?)?);
    let mut archive = guard.release().and_then(|()| Ok(archive?))?;
    unpacker.tally.expect(archive.len() as u64, 0)?;
    let (mut members, mut folders, mut total) = (Vec::new(), Vec::new(), 0_u64);
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index)?;
        let name = entry.name().to_owned();
        member_name(&name)?;
        ensure!(!entry.encrypted(), "the member {name:?} needs a password");
        if entry.is_dir() {
            folders.push(name);
            continue;
        }
        let deflated = match entry.compression() {
            CompressionMethod::STORE => false,
            CompressionMethod::DEFLATE => true,
            other => bail!("the member {name:?} uses {other}; only Deflate is read"),
        };
        let Some(start) = entry.data_start() else { bail!("the member {name:?} has no data") };
        total = total.saturating_add(entry.size());
        members.push(Member {
            name,
            start,
            packed: entry.compressed_size(),
            size: entry.size(),
            crc: entry.crc32(),
            deflated,
            is_link: entry.is_symlink(),
            executable: entry.unix_mode().is_some_and(|mode| mode & 0o111 != 0),
        });
    }
    unpacker.tally.expect(0, total)?;
    folders.iter().try_for_each(|name| unpacker.folder(name))?;
    Ok(members)
}

fn extract(member: &Member, file: &mut File, unpacker: &Unpacker) -> Result<()> {
    file.seek(SeekFrom::Start(member.start))?;
    let capacity = member.packed.min(256 << 10) as usize;
    let packed = BufReader::with_capacity(capacity, file.take(member.packed));
    let mut data: Box<dyn Read> = match member.deflated {
        true => Box::new(flate2::bufread::DeflateDecoder::new(packed)),
        false => Box::new(packed),
    };
    if member.is_link {
        let mut target = String::new();
        data.take(4096).read_to_string(&mut target)?;
        return unpacker.symbolic_link(&member.name, &target);
    }
    let content = unpacker.file(&member.name, member.size, member.executable, &mut data)?;
    ensure!(content.crc == member.crc, "the member {:?} fails its checksum", member.name);
    Ok(())
}
