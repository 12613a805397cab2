//! Counts the fat binaries in a program or DLL, and those of them that have PTX.
//!
//! nvcc makes one fat binary for each source file. It is a header and then entries, each of which
//! holds that file's kernels in one form: PTX, or machine code for one NVIDIA GPU.
//!
//! | Part | Offset | Field |
//! |---|---|---|
//! | Header | 0, 4, 6, 8 | Magic number, version, size of the header, size of all entries |
//! | Entry | 0, 4, 8 | Kind, size of the entry's header, size of its payload with padding |
//! | | 16, 28, 40, 56 | Compressed size, architecture, flags, size after decompression |

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use memchr::memmem;
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use serde::Serialize;

use crate::mapped;

/// The section of the fat binaries that CUDA's runtime registers.
pub(crate) const SECTION: &str = ".nv_fatb";

/// The magic number, version 1, and a header of 16 bytes.
const HEADER: [u8; 8] = [0x50, 0xED, 0x55, 0xBA, 1, 0, 16, 0];
const ENTRY_HEADER: usize = 64;
const PTX: u64 = 1;
const MACHINE_CODE: u64 = 2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

/// A larger entry is not decompressed. It counts as what its header says.
const MAX_ENTRY: usize = 64 << 20;
/// The same goes for all entries once this many times the file's size has been decompressed.
const MAX_EXPANSION: usize = 32;
/// What an entry takes from that allowance at least: one block of zstd, whatever size it states.
const MIN_COST: usize = 128 << 10;
/// Machine code with no kernel takes a few kilobytes. Anything over this is taken to have one.
const MAX_EMPTY: usize = 16 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Census {
    pub fat_binaries: usize,
    pub with_ptx: usize,
    /// Those that have kernels and no PTX, so that ZLUDA runs none of them. The rest are empty.
    pub lost: usize,
    /// How many of `lost` are cut short, or have PTX that cannot be read.
    pub damaged: usize,
    /// The compute capabilities that the PTX is for, such as 86.
    pub ptx_for: BTreeSet<u64>,
    /// Whether these are the ones that the runtime registers. If not, the file loads them itself,
    /// and may keep each form of a kernel in a fat binary of its own.
    pub registered: bool,
}

impl Census {
    pub fn read(path: &Path) -> Result<Self> {
        let file = mapped::map(path).with_context(|| format!("cannot read {}", path.display()))?;
        let section = mapped::section(&file, SECTION);
        Ok(Self { registered: section.is_some(), ..Self::of(section.unwrap_or(&file)) })
    }

    /// Takes any bytes. Time is linear in their length, and memory is bounded.
    pub fn of(mut bytes: &[u8]) -> Self {
        let mut census = Self::default();
        let mut budget = bytes.len().saturating_mul(MAX_EXPANSION).max(MAX_ENTRY);
        let finder = memmem::Finder::new(&HEADER);
        while let Some(start) = finder.find(bytes) {
            bytes = &bytes[start + HEADER.len()..];
            let size = number(bytes, 0, 8).and_then(|size| usize::try_from(size).ok());
            bytes = bytes.get(8..).unwrap_or_default();
            let whole = size.and_then(|size| bytes.get(..size));
            let (mut rest, mut forms) = (whole.unwrap_or_default(), Forms::default());
            while let Some(entry) = Entry::take(&mut rest) {
                forms.add(&entry, &mut budget);
            }
            forms.is_damaged |= whole.is_none() || !rest.is_empty();
            // After damage, the search goes on from there, so that no byte is parsed twice.
            bytes = &bytes[whole.map_or(0, |whole| whole.len() - rest.len())..];
            census.add(forms);
        }
        census
    }

    fn add(&mut self, forms: Forms) {
        self.fat_binaries += 1;
        if !forms.ptx_for.is_empty() {
            self.with_ptx += 1;
            self.ptx_for.extend(forms.ptx_for);
        } else if forms.has_other_kernels || forms.is_damaged {
            self.lost += 1;
            self.damaged += usize::from(forms.is_damaged);
        }
    }
}

/// What one fat binary holds.
#[derive(Default)]
struct Forms {
    ptx_for: BTreeSet<u64>,
    has_other_kernels: bool,
    is_damaged: bool,
}

impl Forms {
    fn add(&mut self, entry: &Entry, budget: &mut usize) {
        let limit = match entry.kind {
            PTX => MAX_ENTRY,
            MACHINE_CODE if !self.has_other_kernels => MAX_EMPTY,
            // Such as NVVM IR, which only NVIDIA's linker compiles.
            _ => 0,
        };
        let cost = entry.size.max(MIN_COST);
        let is_read = entry.size <= limit && cost <= *budget;
        *budget -= if is_read { cost } else { 0 };
        let has = |text: &str| match is_read {
            true => entry.contents().map(|it| memmem::find(&it, text.as_bytes()).is_some()),
            false => Some(true),
        };
        if entry.kind != PTX {
            // Each kernel has a section of this name. What cannot be read may have one too.
            self.has_other_kernels |= has(".text.") != Some(false);
        } else if has(".target") == Some(true) {
            // The field has 32 bits, and a real one has three digits at most.
            self.ptx_for.insert(entry.architecture.min(999));
        } else {
            self.is_damaged = true;
        }
    }
}

struct Entry<'a> {
    kind: u64,
    architecture: u64,
    flags: u64,
    stored: &'a [u8],
    /// After decompression.
    size: usize,
}

impl<'a> Entry<'a> {
    /// Takes the first entry off `rest`, if it is whole.
    fn take(rest: &mut &'a [u8]) -> Option<Self> {
        let size = |at, width| usize::try_from(number(rest, at, width)?).ok();
        let header = size(4, 4).filter(|&header| header >= ENTRY_HEADER)?;
        let (payload, after) = rest.get(header..)?.split_at_checked(size(8, 8)?)?;
        let flags = number(rest, 40, 8)?;
        let (stored, size) = match flags & (LZ4 | ZSTD) {
            0 => (payload, payload.len()),
            _ => (payload.get(..size(16, 4)?)?, size(56, 8)?),
        };
        let (kind, architecture) = (number(rest, 0, 2)?, number(rest, 28, 4)?);
        *rest = after;
        Some(Self { kind, architecture, flags, stored, size })
    }

    /// `None` if it does not decompress to at most its stated size.
    fn contents(&self) -> Option<Cow<'a, [u8]>> {
        if self.flags & LZ4 != 0 {
            return lz4_flex::block::decompress(self.stored, self.size).ok().map(Cow::Owned);
        } else if self.flags & ZSTD == 0 {
            return Some(Cow::Borrowed(self.stored));
        }
        // Decoding stops after the block that passes the stated size.
        let (mut input, mut frame) = (self.stored, FrameDecoder::new());
        frame.init(&mut input).ok()?;
        frame.decode_blocks(input, BlockDecodingStrategy::UptoBytes(self.size + 1)).ok()?;
        let contents = frame.is_finished().then(|| frame.collect())??;
        (contents.len() <= self.size).then_some(Cow::Owned(contents))
    }
}

/// The little-endian number of `width` bytes at this offset.
fn number(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    let field = bytes.get(at..at + width)?;
    Some(field.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}
