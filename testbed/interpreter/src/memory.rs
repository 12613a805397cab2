//! Global memory, which the caller of a launch supplies.

/// Where the interpreter maps what a runtime would have put in device memory. The address
/// is canonical, because kernels sign-extend the 48-bit program counter.
pub(crate) const RESERVED: u64 = 0xffff_8000 << 32;
pub(crate) const IMAGE_BASE: u64 = RESERVED + (1 << 32);

/// Device memory. An access that is not wholly inside one allocation must be refused, with a
/// description; the launch then ends in [`FaultKind::OutOfBounds`](crate::FaultKind).
///
/// Lanes that touch adjacent bytes arrive as one call. Addresses from `0xFFFF8000 << 32` up never
/// arrive: the interpreter keeps the kernel arguments and the code object's constants there.
pub trait Memory {
    fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), String>;
    fn write(&mut self, address: u64, from: &[u8]) -> Result<(), String>;
}

/// A plain [`Memory`]: separate buffers, far enough apart that no overrun reaches a neighbour.
#[derive(Debug, Default)]
pub struct Buffers(Vec<Vec<u8>>);

const SPACING_BITS: u32 = 40;
/// Just below a 4 GiB boundary, so that a dropped carry in address arithmetic faults.
const START: u64 = (1 << 33) - 256;

impl Buffers {
    /// Adds a buffer and returns its device address, which is aligned to 256 bytes.
    pub fn add(&mut self, bytes: Vec<u8>) -> u64 {
        self.0.push(bytes);
        ((self.0.len() as u64) << SPACING_BITS) + START
    }

    /// The buffer for which [`add`](Self::add) returned `address`.
    ///
    /// # Panics
    /// If there is none.
    pub fn get(&self, address: u64) -> &[u8] {
        &self.0[(address >> SPACING_BITS) as usize - 1]
    }

    fn slice(&mut self, address: u64, len: usize) -> Result<&mut [u8], String> {
        let index = ((address >> SPACING_BITS) as usize).wrapping_sub(1);
        let buffer = self.0.get_mut(index).ok_or("no buffer is near that address")?;
        let offset = (address & ((1 << SPACING_BITS) - 1)) as i64 - START as i64;
        let size = buffer.len();
        usize::try_from(offset)
            .ok()
            .and_then(|start| buffer.get_mut(start..start + len))
            .ok_or_else(|| format!("that is offset {offset} of buffer {index}, of {size} bytes"))
    }
}

impl Memory for Buffers {
    fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), String> {
        into.copy_from_slice(self.slice(address, into.len())?);
        Ok(())
    }

    fn write(&mut self, address: u64, from: &[u8]) -> Result<(), String> {
        self.slice(address, from.len())?.copy_from_slice(from);
        Ok(())
    }
}
