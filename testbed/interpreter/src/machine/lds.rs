//! A workgroup's LDS (local data share, CUDA's shared memory). Beside each byte of data is a byte
//! of marks that records how it was accessed.
//!
//! Between two barriers each wave runs once, from start to end. So it is enough to know, for each
//! byte, what the running wave did to it and what the waves before it did. A race is found
//! whichever of its two accesses happens to run first.

use crate::fault::{Result, fault};
use crate::{Checks, Fault};

const READ: u8 = 1;
const WRITTEN: u8 = 2;
const UPDATED: u8 = 4;
const OWN: u8 = READ | WRITTEN | UPDATED;
/// Shifts the running wave's marks to those of the other waves.
const OTHERS: u8 = 3;
const UNINITIALISED: u8 = 0x80;

const BLOCKS_READ: u8 = UNINITIALISED | (WRITTEN | UPDATED) << OTHERS;
const BLOCKS_WRITE: u8 = OWN << OTHERS;
/// Atomic updates do not race with each other, but do with any plain access.
const BLOCKS_UPDATE: u8 = UNINITIALISED | (READ | WRITTEN) << OTHERS;

pub(crate) struct Lds {
    data: Vec<u8>,
    /// Empty with relaxed checks.
    marks: Vec<u8>,
    checks: Checks,
    /// A dummy target for an atomic update that is out of range.
    nowhere: [u8; 8],
    /// Whether the running wave has left any mark.
    touched: bool,
}

impl Lds {
    pub(crate) fn new(size: usize, checks: Checks) -> Self {
        let marks = vec![UNINITIALISED; if checks == Checks::Strict { size } else { 0 }];
        Self { data: vec![0; size], marks, checks, nowhere: [0; _], touched: false }
    }

    pub(crate) fn is_checked(&self) -> bool {
        self.checks == Checks::Strict
    }

    pub(crate) fn start_workgroup(&mut self) {
        self.marks.fill(UNINITIALISED);
        self.touched = false;
    }

    pub(crate) fn switch_wave(&mut self) {
        if std::mem::take(&mut self.touched) {
            for mark in &mut self.marks {
                *mark = *mark & !OWN | (*mark & OWN) << OTHERS;
            }
        }
    }

    pub(crate) fn pass_barrier(&mut self) {
        self.marks.iter_mut().for_each(|mark| *mark &= UNINITIALISED);
        self.touched = false;
    }

    /// Inlined so that a constant length becomes a few word operations.
    #[inline(always)]
    pub(crate) fn read(&mut self, address: u32, into: &mut [u8]) -> Result<()> {
        let range = address as usize..address as usize + into.len();
        match self.marks.get_mut(range.clone()) {
            Some(marks) if gather(marks) & spread(BLOCKS_READ) == 0 => {
                scatter(gather(marks) | spread(READ), marks);
            }
            // The hardware gives zeros for what is out of range, and drops such a write.
            _ if self.checks == Checks::Relaxed => {
                match self.data.get(range) {
                    Some(data) => into.copy_from_slice(data),
                    None => into.iter_mut().zip(address as usize..).for_each(|(byte, at)| {
                        *byte = self.data.get(at).copied().unwrap_or(0);
                    }),
                }
                return Ok(());
            }
            _ => return Err(self.explain("read", address, into.len(), BLOCKS_READ)),
        }
        self.touched = true;
        into.copy_from_slice(&self.data[range]);
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, address: u32, from: &[u8]) -> Result<()> {
        let range = address as usize..address as usize + from.len();
        match self.marks.get_mut(range.clone()) {
            Some(marks) if gather(marks) & spread(BLOCKS_WRITE) == 0 => {
                scatter(gather(marks) & !spread(UNINITIALISED) | spread(WRITTEN), marks);
            }
            _ if self.checks == Checks::Relaxed => {
                if let Some(data) = self.data.get_mut(range) {
                    data.copy_from_slice(from);
                }
                return Ok(());
            }
            _ => return Err(self.explain("write", address, from.len(), BLOCKS_WRITE)),
        }
        self.touched = true;
        self.data[range].copy_from_slice(from);
        Ok(())
    }

    /// The bytes for an atomic operation to change.
    pub(crate) fn update(&mut self, address: u32, len: usize) -> Result<&mut [u8]> {
        let range = address as usize..address as usize + len;
        match self.marks.get_mut(range.clone()) {
            Some(marks) if gather(marks) & spread(BLOCKS_UPDATE) == 0 => {
                scatter(gather(marks) | spread(UPDATED), marks);
            }
            _ if self.checks == Checks::Relaxed => {
                self.nowhere = [0; _];
                return Ok(self.data.get_mut(range).unwrap_or(&mut self.nowhere[..len]));
            }
            _ => return Err(self.explain("atomic update", address, len, BLOCKS_UPDATE)),
        }
        self.touched = true;
        Ok(&mut self.data[range])
    }

    #[cold]
    fn explain(&self, action: &str, address: u32, len: usize, blocking: u8) -> Fault {
        let access = format!("LDS {action} of {len} bytes at offset {address}");
        let Some(marks) = self.marks.get(address as usize..address as usize + len) else {
            return fault!(OutOfBounds, "{access}: the workgroup has {} bytes", self.data.len());
        };
        let found = marks.iter().fold(0, |all, mark| all | mark) & blocking;
        if found & UNINITIALISED != 0 {
            return fault!(
                UninitialisedLds,
                "{access}, which nothing has written; if another wave writes it, a barrier is missing"
            );
        }
        let other = if found == READ << OTHERS { "read" } else { "wrote" };
        fault!(LdsRace, "{access}, which another wave {other} with no barrier between")
    }
}

/// The marks of one access, which is at most 16 bytes, as one word.
#[inline(always)]
fn gather(marks: &[u8]) -> u128 {
    let mut word = [0; 16];
    word[..marks.len()].copy_from_slice(marks);
    u128::from_le_bytes(word)
}

#[inline(always)]
fn scatter(word: u128, marks: &mut [u8]) {
    marks.copy_from_slice(&word.to_le_bytes()[..marks.len()]);
}

const fn spread(mark: u8) -> u128 {
    u128::from_le_bytes([mark; 16])
}
