//! Offload bundles: one file with a code object for each of several GPUs, often compressed.
//!
//! Clang's `ClangOffloadBundler.rst` describes the format. A bundle of rocSOLVER's expands to as
//! much as 250 MB, so it is read as a stream, and only as far as the code object that is wanted.

use std::io::{self, ErrorKind, Read};

use shimforge_interpreter::Processor;

const PLAIN: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8; 4] = b"CCOB";

/// Whether a bundle starts with these four bytes.
pub(super) fn starts_with(magic: &[u8]) -> bool {
    magic == COMPRESSED || magic == &PLAIN[..4]
}

/// The code object for `gfx`, if the bundle has one. Nothing past the bundle's end is read.
pub(super) fn extract(mut bundle: impl Read, gfx: &str) -> io::Result<Option<Vec<u8>>> {
    let magic = bytes::<4>(&mut bundle)?;
    if &magic != COMPRESSED {
        return from_plain(magic.as_slice().chain(bundle), gfx);
    }
    let (version, method) = (number::<2>(&mut bundle)?, number::<2>(&mut bundle)?);
    // The whole size is followed by the expanded size and a hash.
    let (size, header) = match version {
        2 => (number::<4>(&mut bundle)?, bytes::<12>(&mut bundle).map(|_| 24)?),
        3 => (number::<8>(&mut bundle)?, bytes::<16>(&mut bundle).map(|_| 32)?),
        _ => return Err(unknown(format!("version {version} of compressed bundles"))),
    };
    let packed = bundle.take(size.saturating_sub(header));
    match method {
        0 => from_plain(flate2::read::ZlibDecoder::new(packed), gfx),
        1 => from_plain(zstd::Decoder::new(packed)?, gfx),
        _ => Err(unknown(format!("compression method {method}"))),
    }
}

fn from_plain(bundle: impl Read, gfx: &str) -> io::Result<Option<Vec<u8>>> {
    // What is left of the limit tells how far the stream has been read.
    let mut bundle = bundle.take(u64::MAX);
    if &bytes(&mut bundle)? != PLAIN {
        return Err(unknown("this kind of file".into()));
    }
    for _ in 0..number::<8>(&mut bundle)? {
        let (offset, size) = (number::<8>(&mut bundle)?, number::<8>(&mut bundle)?);
        let name_length = number::<8>(&mut bundle)?;
        let name = exactly(&mut bundle, name_length)?;
        if Processor::new(&String::from_utf8_lossy(&name)).name() == gfx {
            let gap = offset.saturating_sub(u64::MAX - bundle.limit());
            io::copy(&mut bundle.by_ref().take(gap), &mut io::sink())?;
            return exactly(&mut bundle, size).map(Some);
        }
    }
    Ok(None)
}

fn unknown(what: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("{what} is not known"))
}

fn bytes<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn number<const N: usize>(from: &mut impl Read) -> io::Result<u64> {
    Ok(bytes::<N>(from)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// Reads `size` bytes. Memory is allocated as they arrive, so a damaged size cannot exhaust it.
fn exactly(from: &mut impl Read, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = from.take(size).read_to_end(&mut bytes)?;
    if read as u64 == size { Ok(bytes) } else { Err(ErrorKind::UnexpectedEof.into()) }
}
