//! Device memory. A device address faults if the host dereferences it, because the bytes are stored
//! in a separate host allocation.

use std::alloc::{Layout, alloc_zeroed};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{PoisonError, RwLock};

use crate::os;

/// The memory of each GPU.
pub(crate) const CAPACITY: usize = 16 << 30;

const ARENA_BYTES: usize = 1 << 30;
const LEAST_GAP: usize = 64 << 10;

/// New memory holds this byte, which reads as NaN in every float type.
const POISON: u8 = 0xff;
/// Larger blocks stay zero, so that a test of 64-bit indexing touches only the pages it uses.
const POISON_LIMIT: usize = 64 << 20;

static ARENAS: RwLock<Vec<Range<u64>>> = RwLock::new(Vec::new());

/// Whether `address` lies in the device's address space, allocated or not.
pub(crate) fn is_device_address(address: u64) -> bool {
    let arenas = ARENAS.read().unwrap_or_else(PoisonError::into_inner);
    arenas.iter().any(|arena| arena.contains(&address))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Device(usize),
    /// From `hipHostMalloc`. This and those below are host memory that every GPU can reach.
    Pinned,
    Managed,
    Registered,
}

struct Block {
    place: Place,
    len: usize,
    /// Empty for registered memory, which belongs to the caller.
    storage: Vec<u8>,
    /// False until the stream reaches the block's `hipMallocAsync`, and after its `hipFreeAsync`.
    usable: bool,
}

#[derive(Default)]
pub(crate) struct Memory {
    blocks: BTreeMap<u64, Block>,
    /// What is left of the newest arena. No address is used twice, so a stale one always faults.
    unused: Range<u64>,
    /// The device whose task is running.
    pub running_on: usize,
    /// Whether the running task was told to give wrong numbers.
    pub skew_results: bool,
}

fn fresh_bytes(len: usize) -> Option<Vec<u8>> {
    let layout = Layout::array::<u8>(len).ok().filter(|_| len > 0)?;
    // SAFETY: the layout is not empty, and is that of a `Vec<u8>` of `len` initialised bytes.
    // `vec![0; len]` would abort the process where HIP reports that it is out of memory.
    let mut bytes = unsafe {
        let start = alloc_zeroed(layout);
        (!start.is_null()).then(|| Vec::from_raw_parts(start, len, len))?
    };
    if len <= POISON_LIMIT {
        bytes.fill(POISON);
    }
    Some(bytes)
}

impl Memory {
    pub(crate) fn allocate(&mut self, place: Place, len: usize) -> Option<u64> {
        if len > CAPACITY.saturating_sub(self.used(place)) {
            return None;
        }
        let (address, storage) = if let Place::Device(_) = place {
            (self.take_addresses(len)?, fresh_bytes(len)?)
        } else {
            let mut storage = fresh_bytes(len + 255)?;
            (storage.as_mut_ptr().expose_provenance().next_multiple_of(256) as u64, storage)
        };
        self.blocks.insert(address, Block { place, len, storage, usable: true });
        Some(address)
    }

    fn take_addresses(&mut self, len: usize) -> Option<u64> {
        // With a gap as long as the block, an overrun does not land in a neighbour.
        let room = (len + len.max(LEAST_GAP)).next_multiple_of(256);
        if self.unused.end - self.unused.start < room as u64 {
            let arena_len = ARENA_BYTES.max(room + LEAST_GAP);
            let start = os::reserve_addresses(arena_len)?;
            let end = start + arena_len as u64;
            ARENAS.write().unwrap_or_else(PoisonError::into_inner).push(start..end);
            self.unused = start + LEAST_GAP as u64..end;
        }
        self.unused.start += room as u64;
        Some(self.unused.start - room as u64)
    }

    /// Lets GPUs reach host memory that the caller vouches for until it is released.
    pub(crate) fn register(&mut self, address: u64, len: usize) {
        let block = Block { place: Place::Registered, len, storage: Vec::new(), usable: true };
        self.blocks.insert(address, block);
    }

    pub(crate) fn release(&mut self, address: u64) {
        self.blocks.remove(&address);
    }

    pub(crate) fn release_device(&mut self, device: usize) {
        self.blocks.retain(|_, block| block.place != Place::Device(device));
    }

    pub(crate) fn set_usable(&mut self, address: u64, usable: bool) {
        if let Some(block) = self.blocks.get_mut(&address) {
            block.usable = usable;
        }
    }

    pub(crate) fn used(&self, place: Place) -> usize {
        self.blocks.values().filter(|block| block.place == place).map(|block| block.len).sum()
    }

    pub(crate) fn live_allocations(&self) -> u64 {
        self.blocks.len() as u64
    }

    /// The place and extent of the block that holds `address`.
    pub(crate) fn block_at(&self, address: u64) -> Option<(Place, Range<u64>)> {
        let (&start, block) = self.blocks.range(..=address).next_back()?;
        let extent = start..start + block.len as u64;
        extent.contains(&address).then_some((block.place, extent))
    }

    /// The bytes at `address`, as the running device sees them.
    pub(crate) fn span(&mut self, address: u64, len: usize) -> Result<&mut [u8], String> {
        self.span_from(Some(self.running_on), address, len)
    }

    /// The same for the copy engine, which reaches every device.
    pub(crate) fn span_for_copy(&mut self, address: u64, len: usize) -> Result<&mut [u8], String> {
        self.span_from(None, address, len)
    }

    fn span_from(
        &mut self,
        device: Option<usize>,
        address: u64,
        len: usize,
    ) -> Result<&mut [u8], String> {
        if len == 0 {
            return Ok(&mut []);
        }
        let nearest = self.blocks.range_mut(..=address).next_back();
        let Some((&start, block)) = nearest.filter(|(start, block)| {
            let reach = if block.place == Place::Registered { 0 } else { LEAST_GAP };
            address - **start < (block.len + reach) as u64
        }) else {
            return Err(if is_device_address(address) {
                format!("{address:#x} is in no allocation: it is out of bounds or was freed")
            } else {
                format!("{address:#x} is not device memory; is it a host pointer?")
            });
        };
        let offset = (address - start) as usize;
        if offset.saturating_add(len) > block.len {
            return Err(format!(
                "{len} bytes at offset {offset} are out of bounds of the {} bytes at {start:#x}",
                block.len
            ));
        }
        if !block.usable {
            return Err(format!(
                "{start:#x} is used before its hipMallocAsync or after its hipFreeAsync"
            ));
        }
        match (block.place, device) {
            (Place::Device(owner), Some(device)) if owner != device => {
                Err(format!("{address:#x} is memory of device {owner}, used on device {device}"))
            }
            (Place::Device(_), _) => Ok(&mut block.storage[offset..offset + len]),
            // SAFETY: the range is inside a block of host memory that is ours, or that the caller
            // has registered and not yet released.
            _ => Ok(unsafe {
                let first = std::ptr::with_exposed_provenance_mut(address as usize);
                std::slice::from_raw_parts_mut(first, len)
            }),
        }
    }

    /// The factor by which the running task's results are to be wrong, if they are.
    pub(crate) fn skew(&self) -> Option<f64> {
        self.skew_results.then_some(1.25)
    }

    /// Element `index` of an array of pointers in device memory.
    pub(crate) fn pointer(&mut self, array: u64, index: i64) -> Result<u64, String> {
        let mut bytes = [0; 8];
        bytes.copy_from_slice(self.span(array.wrapping_add_signed(8 * index), 8)?);
        Ok(u64::from_le_bytes(bytes))
    }
}

impl shimforge_interpreter::Memory for Memory {
    fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), String> {
        into.copy_from_slice(self.span(address, into.len())?);
        Ok(())
    }

    fn write(&mut self, address: u64, from: &[u8]) -> Result<(), String> {
        let skew = self.skew_results;
        let bytes = self.span(address, from.len())?;
        bytes.copy_from_slice(from);
        if skew {
            // A kernel's stores have no type. This bit is high in the mantissa of an f32.
            for (byte, _) in bytes.iter_mut().zip(address..).filter(|(_, at)| at % 4 == 2) {
                *byte ^= 0x20;
            }
        }
        Ok(())
    }
}
