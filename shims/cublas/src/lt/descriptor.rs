//! Descriptors, which are all one thing: a header and a row of attributes.
//!
//! An application may put a descriptor in its own memory, copy it, and size that memory by an
//! older header. So a descriptor holds no pointer to itself and records its own size. Attributes
//! are stored as their difference from the default, oldest first, so that zeroed or missing bytes
//! read as defaults.

use std::ops::RangeInclusive;
use std::sync::Mutex;

use crate::pointer::{Out, Ptr};
use crate::status::{Error, Result, ensure_valid};
use crate::version::Version;
use shimforge_common::pointer::RawPtr;
use shimforge_common::sync::lock;

const HEADER: usize = 4;
const MAX_BYTES: usize = 256;
const MAX_IDS: usize = 48;

pub struct Attribute {
    pub id: i32,
    pub bytes: usize,
    pub default: i64,
    pub versions: RangeInclusive<Version>,
}

#[derive(Clone, Copy)]
struct Place {
    offset: usize,
    bytes: usize,
    default: i64,
}

pub struct Kind {
    /// Tells a descriptor of this kind from any other memory.
    tag: u16,
    /// The least memory that NVIDIA's library accepts for one.
    least_bytes: usize,
    /// By version, then by id.
    places: [[Option<Place>; MAX_IDS]; 3],
    /// Where the last version that has each attribute keeps it. That is where all of them do.
    newest: [Option<Place>; MAX_IDS],
}

impl Kind {
    pub const fn new(tag: u16, least_bytes: usize, attributes: &[Attribute]) -> Self {
        let mut kind =
            Self { tag, least_bytes, places: [[None; MAX_IDS]; 3], newest: [None; MAX_IDS] };
        let (mut index, mut offset) = (0, HEADER);
        while index < attributes.len() {
            let Attribute { id, bytes, default, ref versions } = attributes[index];
            assert!(matches!(bytes, 1 | 2 | 4 | 8));
            let place = Some(Place { offset, bytes, default });
            let mut version = *versions.start() as usize;
            while version <= *versions.end() as usize {
                kind.places[version][id as usize] = place;
                version += 1;
            }
            kind.newest[id as usize] = place;
            (index, offset) = (index + 1, offset + bytes);
        }
        assert!(offset <= MAX_BYTES);
        kind
    }

    fn place(&self, version: Version, id: i32) -> Result<Place> {
        let place = self.places[version as usize].get(id as usize).copied().flatten();
        place.ok_or(Error::invalid("there is no such attribute"))
    }

    /// The descriptor at an address that the application gave.
    #[inline(always)]
    pub(super) fn open(&'static self, address: Ptr) -> Result<Descriptor> {
        let [tag, length] = address.read_host::<[u16; 2]>(0)?;
        let length = usize::from(length);
        let is_ours = tag == self.tag && (HEADER..=MAX_BYTES).contains(&length);
        ensure_valid(is_ours, "a descriptor is uninitialised, destroyed or of another kind")?;
        Ok(Descriptor { kind: self, address, length })
    }

    /// Makes a descriptor with these attributes set, in memory of `bytes`.
    #[inline(always)]
    pub fn initialise(
        &'static self,
        address: Ptr,
        bytes: usize,
        values: &[(i32, i64)],
    ) -> Result<()> {
        ensure_valid(!address.is_null(), "the descriptor is null")?;
        let made = Descriptor { kind: self, address, length: bytes.min(MAX_BYTES) };
        let fits = |&(id, value): &(i32, i64)| {
            let place = made.newest(id);
            made.locate(place).is_some() || value == place.default
        };
        if bytes < self.least_bytes || (bytes < MAX_BYTES && !values.iter().all(fits)) {
            return Err(TOO_SMALL);
        }
        address.write_host_bytes(&[0; MAX_BYTES][..made.length])?;
        values.iter().try_for_each(|&(id, value)| made.write(made.newest(id), value))?;
        let header = [self.tag, made.length as u16].map(u16::to_le_bytes);
        address.write_host_bytes(header.as_flattened())
    }

    #[inline(always)]
    pub fn create(&'static self, result: Out<Ptr>, values: &[(i32, i64)]) -> Result<()> {
        ensure_valid(!result.is_null(), "the pointer that receives the descriptor is null")?;
        let address = heap::allocate();
        self.initialise(address, MAX_BYTES, values)?;
        result.write(address)
    }

    pub fn destroy(&'static self, address: Ptr) -> Result<()> {
        heap::release(address);
        Ok(())
    }

    pub fn set(
        &'static self,
        version: Version,
        address: Ptr,
        id: i32,
        from: Ptr,
        bytes: usize,
    ) -> Result<()> {
        let (descriptor, place) = (self.open(address)?, self.place(version, id)?);
        ensure_valid(bytes == place.bytes, "the attribute has another size")?;
        descriptor.write(place, read_integer(from, bytes)?)
    }

    pub fn get(
        &'static self,
        version: Version,
        address: Ptr,
        id: i32,
        to: Ptr,
        bytes: usize,
        written: Out<usize>,
    ) -> Result<()> {
        let (descriptor, place) = (self.open(address)?, self.place(version, id)?);
        write_attribute(&descriptor.read(place).to_le_bytes()[..place.bytes], to, bytes, written)
    }
}

const TOO_SMALL: Error = Error::no_memory("the descriptor's memory is too small");

/// The reply of every getter. With a size of zero, the caller asks only for the size.
pub(super) fn write_attribute(
    value: &[u8],
    to: Ptr,
    bytes: usize,
    written: Out<usize>,
) -> Result<()> {
    if bytes == 0 {
        return written.write(value.len());
    }
    ensure_valid(bytes == value.len(), "the attribute has another size")?;
    to.write_host_bytes(value)?;
    if written.is_null() { Ok(()) } else { written.write(bytes) }
}

/// Sign-extended.
#[inline(always)]
fn read_integer(address: Ptr, bytes: usize) -> Result<i64> {
    match bytes {
        1 => address.read_host::<i8>(0).map(i64::from),
        2 => address.read_host::<i16>(0).map(i64::from),
        4 => address.read_host::<i32>(0).map(i64::from),
        _ => address.read_host(0),
    }
}

/// A descriptor, read and written where it lies. PyTorch makes twenty calls on descriptors for each
/// linear layer, so none of them copies one, and inlining makes each attribute's place a constant.
pub(super) struct Descriptor {
    kind: &'static Kind,
    address: Ptr,
    length: usize,
}

impl Descriptor {
    #[inline(always)]
    fn newest(&self, id: i32) -> Place {
        self.kind.newest[id as usize].expect("the shim names only attributes in its own tables")
    }

    /// Where an attribute is, if the descriptor is long enough to hold it.
    #[inline(always)]
    fn locate(&self, Place { offset, bytes, .. }: Place) -> Option<Ptr> {
        (offset + bytes <= self.length).then(|| self.address.offset(offset as i64))
    }

    #[inline(always)]
    fn read(&self, place: Place) -> i64 {
        let stored = self.locate(place).and_then(|at| read_integer(at, place.bytes).ok());
        stored.unwrap_or(0) ^ place.default
    }

    /// `value` is sign-extended from the attribute's size.
    #[inline(always)]
    fn write(&self, place: Place, value: i64) -> Result<()> {
        let difference = value ^ place.default;
        match self.locate(place) {
            // The usual sizes are named, so that each is one store.
            Some(at) => match (difference.to_le_bytes(), place.bytes) {
                (all, 8) => at.write_host_bytes(&all),
                (all, 4) => at.write_host_bytes(&all[..4]),
                (all, bytes) => at.write_host_bytes(&all[..bytes]),
            },
            None if difference == 0 => Ok(()),
            None => Err(TOO_SMALL),
        }
    }

    #[inline(always)]
    pub(super) fn integer(&self, id: i32) -> i64 {
        self.read(self.newest(id))
    }

    /// An attribute of 32 bits, such as an enum.
    #[inline(always)]
    pub(super) fn word(&self, id: i32) -> i32 {
        self.integer(id) as i32
    }

    #[inline(always)]
    pub(super) fn pointer(&self, id: i32) -> Ptr {
        // SAFETY: the application set the attribute, and promised the memory for the calls that
        // are given this descriptor.
        unsafe { Ptr::new(RawPtr(self.integer(id) as usize)) }
    }

    #[inline(always)]
    pub(super) fn leaves_unset(&self, ids: &[i32]) -> bool {
        let mut bits = 0;
        for &id in ids {
            bits |= self.integer(id);
        }
        bits == 0
    }
}

/// The memory of created descriptors. It is reused and never freed, so that a destroyed descriptor
/// can still be read, and be refused.
mod heap {
    use rustc_hash::{FxBuildHasher, FxHashSet};

    use super::*;

    struct Blocks {
        live: FxHashSet<u64>,
        free: Vec<Ptr>,
    }

    static BLOCKS: Mutex<Blocks> =
        Mutex::new(Blocks { live: FxHashSet::with_hasher(FxBuildHasher), free: Vec::new() });

    pub(super) fn allocate() -> Ptr {
        let mut blocks = lock(&BLOCKS);
        // SAFETY: the block is never freed, and holds the largest descriptor.
        let fresh = || unsafe { Ptr::of_mut(Box::leak(Box::new([0_u64; MAX_BYTES / 8]))) };
        let block = blocks.free.pop().unwrap_or_else(fresh);
        blocks.live.insert(block.address());
        block
    }

    /// Anything but a live block is left alone: null, the application's own memory, or a block
    /// that was already released.
    pub(super) fn release(block: Ptr) {
        let mut blocks = lock(&BLOCKS);
        if blocks.live.remove(&block.address()) {
            block.write_host_bytes(&[0; HEADER]).ok();
            blocks.free.push(block);
        }
    }
}
