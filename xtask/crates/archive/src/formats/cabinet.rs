//! Unpacks Microsoft cabinets (MS-CAB) in one pass.
//!
//! The `cab` crate decompresses a folder from its start for each file, and an SDK has thousands of
//! files in folders of a gigabyte.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};

use anyhow::{Context, Result, anyhow, bail, ensure};
use lzxd::{Lzxd, WindowSize};

use crate::Unpacker;

const CONTINUES: u16 = 0b11;
const HAS_RESERVES: u16 = 0b100;
const DEFLATE_WINDOW: usize = 32 << 10;

pub(super) trait Input: Read + Seek {}
impl<T: Read + Seek> Input for T {}

/// Writes the files that `members` maps to a name, and takes them out of the map.
pub(super) fn unpack(
    input: &mut dyn Input,
    members: &mut HashMap<String, String>,
    unpacker: &Unpacker,
) -> Result<()> {
    let header: [u8; 36] = bytes(input)?;
    ensure!(header.starts_with(b"MSCF"), "it is not a cabinet");
    let flags = u16_at(&header, 30);
    ensure!(flags & CONTINUES == 0, "it spans several files");
    let reserves: [u8; 4] = if flags & HAS_RESERVES == 0 { [0; 4] } else { bytes(input)? };
    input.seek(SeekFrom::Current(u16_at(&reserves, 0).into()))?;
    let mut folders = Vec::new();
    for _ in 0..u16_at(&header, 26) {
        folders.push(bytes::<8>(input)?);
        input.seek(SeekFrom::Current(reserves[2].into()))?;
    }

    input.seek(SeekFrom::Start(u32_at(&header, 16)))?;
    let mut files = Vec::new();
    for _ in 0..u16_at(&header, 28) {
        let entry: [u8; 16] = bytes(input)?;
        if let Some(name) = members.remove(&file_name(input)?) {
            files.push((u16_at(&entry, 8), u32_at(&entry, 4), u32_at(&entry, 0), name));
        }
    }
    files.sort();

    for group in files.chunk_by(|a, b| a.0 == b.0) {
        let entry = folders.get(usize::from(group[0].0)).context("a file has no folder")?;
        input.seek(SeekFrom::Start(u32_at(entry, 0)))?;
        let mut folder = Folder {
            input,
            blocks_left: u16_at(entry, 4),
            reserve: reserves[3],
            codec: Codec::new(u16_at(entry, 6))?,
            block: io::Cursor::default(),
        };
        let (mut position, mut last) = (0, None);
        for (_, start, size, name) in group {
            match last {
                // WiX stores identical files once.
                Some((range, twin)) if range == (start, size) => unpacker.hard_link(name, twin)?,
                _ => {
                    let gap = start.checked_sub(position).context("its files overlap")?;
                    unpacker.tally.count_skipped(0, gap)?;
                    io::copy(&mut folder.by_ref().take(gap), &mut io::sink())?;
                    unpacker.file(name, *size, false, &mut folder.by_ref().take(*size))?;
                    (position, last) = (start + size, Some(((start, size), name.as_str())));
                }
            }
        }
    }
    Ok(())
}

enum Codec {
    Stored,
    Deflate { window: Vec<u8> },
    Lzx(Box<Lzxd>),
}

impl Codec {
    fn new(kind: u16) -> Result<Self> {
        use WindowSize::{KB32, KB64, KB128, KB256, KB512, MB1, MB2};
        Ok(match (kind & 0xF, kind >> 8) {
            (0, _) => Self::Stored,
            (1, _) => Self::Deflate { window: Vec::new() },
            (3, bits @ 15..=21) => {
                let sizes = [KB32, KB64, KB128, KB256, KB512, MB1, MB2];
                Self::Lzx(Box::new(Lzxd::new(sizes[usize::from(bits - 15)])))
            }
            _ => bail!("it uses compression type {kind:#x}; only MSZIP and LZX are read"),
        })
    }

    fn decode(&mut self, packed: Vec<u8>, size: usize) -> Result<Vec<u8>> {
        let block = match self {
            Self::Stored => packed,
            Self::Lzx(decoder) => {
                decoder.decompress_next(&packed, size).map_err(|error| anyhow!("{error}"))?.to_vec()
            }
            Self::Deflate { window } => {
                // Each block is a deflate stream that may refer to the block before. A stored
                // deflate block that holds those bytes puts them in the decoder's window.
                let length = window.len() as u16;
                let mut stream =
                    [&[0][..], &length.to_le_bytes(), &(!length).to_le_bytes()].concat();
                stream.extend_from_slice(window);
                stream
                    .extend_from_slice(packed.strip_prefix(b"CK").context("a block has no mark")?);
                let mut all = Vec::with_capacity(window.len() + size);
                let decoder = flate2::bufread::DeflateDecoder::new(&stream[..]);
                decoder.take((window.len() + size) as u64).read_to_end(&mut all)?;
                let block = all.get(window.len()..).unwrap_or_default().to_vec();
                *window = all.split_off(all.len().saturating_sub(DEFLATE_WINDOW));
                block
            }
        };
        ensure!(block.len() == size, "a block has the wrong size");
        Ok(block)
    }
}

/// The decompressed bytes of one folder.
struct Folder<'a> {
    input: &'a mut dyn Input,
    blocks_left: u16,
    reserve: u8,
    codec: Codec,
    block: io::Cursor<Vec<u8>>,
}

impl Read for Folder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.position() == self.block.get_ref().len() as u64 && self.blocks_left > 0 {
            self.blocks_left -= 1;
            let header: [u8; 8] = bytes(self.input)?;
            self.input.read_exact(&mut vec![0; self.reserve.into()])?;
            let mut packed = vec![0; u16_at(&header, 4).into()];
            self.input.read_exact(&mut packed)?;
            let block = self.codec.decode(packed, u16_at(&header, 6).into());
            self.block = io::Cursor::new(block.map_err(io::Error::other)?);
        }
        self.block.read(buffer)
    }
}

fn file_name(input: &mut dyn Input) -> Result<String> {
    let mut name = Vec::new();
    while let [byte @ 1..=255] = bytes(input)? {
        ensure!(name.len() < 1024, "a file name never ends");
        name.push(byte);
    }
    Ok(String::from_utf8_lossy(&name).into_owned())
}

fn bytes<const N: usize>(input: &mut dyn Input) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn u16_at(bytes: &[u8], at: usize) -> u16 {
    u16::from_le_bytes([bytes[at], bytes[at + 1]])
}

fn u32_at(bytes: &[u8], at: usize) -> u64 {
    u64::from(u16_at(bytes, at)) | u64::from(u16_at(bytes, at + 2)) << 16
}
