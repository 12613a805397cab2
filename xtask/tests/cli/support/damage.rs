//! Ways to damage a file.

use proptest::prelude::*;
use proptest::sample::Index;

pub(crate) fn edits() -> impl Strategy<Value = Vec<(Index, u8)>> {
    prop::collection::vec((any::<Index>(), prop_oneof![Just(0), Just(0xFF), any::<u8>()]), 1..8)
}

pub(crate) fn damaged(original: &[u8], edits: Vec<(Index, u8)>) -> Vec<u8> {
    let mut bytes = original.to_vec();
    edits.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
    bytes
}

/// A 64-bit DLL whose `count` import descriptors all share one list of `count` ordinals.
pub(crate) fn overlapping_imports(dll: &[u8], count: u32) -> Vec<u8> {
    let mut bytes = dll.to_vec();
    let word = |bytes: &[u8], at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap());
    let header = word(&bytes, 0x3C) as usize;
    let last_section = header + 264 + 40 * (usize::from(bytes[header + 6]) - 1);
    let start = word(&bytes, last_section + 12) + word(&bytes, last_section + 16);
    let descriptor = [start, 0, 0, start, start].map(u32::to_le_bytes).concat();
    bytes.extend([[1, 0, 0, 0, 0, 0, 0, 0x80].repeat(count as usize), vec![0; 8]].concat());
    bytes.extend([descriptor.repeat(count as usize), vec![0; 20]].concat());
    let size = bytes.len() as u32 - word(&bytes, last_section + 20);
    for (at, value) in [
        (last_section + 8, size),
        (last_section + 16, size),
        (header + 144, start + 8 * (count + 1)),
        (header + 148, 20 * (count + 1)),
    ] {
        bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
    }
    bytes
}
