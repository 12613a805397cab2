//! The state that instructions act on.

pub(crate) mod lds;
pub(crate) mod waits;
pub(crate) mod wave;

use crate::fault::{Result, fault};
use crate::memory::{IMAGE_BASE, Memory, RESERVED};
use lds::Lds;

pub(crate) const KERNARG_BASE: u64 = RESERVED + (2 << 32);
pub(crate) const PACKET_BASE: u64 = RESERVED + (3 << 32);
/// Flat addresses with these upper halves mean LDS and scratch.
pub(crate) const SHARED_APERTURE: u64 = 0xffff_9000 << 32;
pub(crate) const PRIVATE_APERTURE: u64 = 0xffff_a000 << 32;
/// A marker in the last word of the scratch buffer descriptor, which tells it from any other
/// descriptor.
pub(crate) const SCRATCH_DESCRIPTOR_MARK: u32 = 0x5c2a_7c40;

/// What the waves of a workgroup share.
pub(crate) struct Machine<'a> {
    pub memory: &'a mut dyn Memory,
    pub image: &'a [u8],
    pub kernarg: Vec<u8>,
    /// The HSA dispatch packet.
    pub packet: [u8; 64],
    pub lds: Lds,
}

impl Machine<'_> {
    pub(crate) fn read(&mut self, address: u64, into: &mut [u8]) -> Result<()> {
        let len = into.len();
        let outcome = if address < RESERVED {
            self.memory.read(address, into)
        } else {
            self.read_reserved(address, into)
        };
        outcome.map_err(|why| fault!(OutOfBounds, "read of {len} bytes at {address:#x}: {why}"))
    }

    pub(crate) fn write(&mut self, address: u64, from: &[u8]) -> Result<()> {
        let outcome = if address < RESERVED {
            self.memory.write(address, from)
        } else {
            Err("kernel arguments and the code object are read-only here".to_owned())
        };
        let len = from.len();
        outcome.map_err(|why| fault!(OutOfBounds, "write of {len} bytes at {address:#x}: {why}"))
    }

    fn read_reserved(&self, address: u64, into: &mut [u8]) -> std::result::Result<(), String> {
        let (name, bytes) = match address >> 32 << 32 {
            IMAGE_BASE => ("the code object", self.image),
            KERNARG_BASE => ("the kernel arguments", &self.kernarg[..]),
            PACKET_BASE => ("the dispatch packet", &self.packet[..]),
            _ => return Err("nothing is mapped there".to_owned()),
        };
        let start = address as u32 as usize;
        let found = bytes.get(start..start + into.len());
        into.copy_from_slice(found.ok_or_else(|| format!("that is past the end of {name}"))?);
        Ok(())
    }
}
