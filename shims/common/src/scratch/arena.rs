//! Blocks of device memory that serve one call after another.

use std::cmp::Reverse;

use super::Buffer;
use crate::hip::memory::DeviceMemory;
use crate::status::Result;

const MIN_BLOCK_BYTES: usize = 4 << 10;

/// The caller must make sure that the calls run in order on the device.
pub(super) struct Arena {
    blocks: Vec<DeviceMemory>,
    budget: usize,
}

impl Arena {
    pub(super) fn new(budget: usize) -> Self {
        Self { blocks: Vec::new(), budget }
    }

    /// A call's next piece of scratch. The call has `taken` pieces, which are the first blocks.
    pub(super) fn take(&mut self, taken: usize, bytes: usize) -> Result<Buffer> {
        let fitting = (taken..self.blocks.len()).filter(|&index| self.blocks[index].bytes >= bytes);
        let index = match fitting.min_by_key(|&index| self.blocks[index].bytes) {
            Some(index) if self.blocks[index].exists() => index,
            Some(index) => {
                self.blocks.swap_remove(index);
                return self.take(taken, bytes);
            }
            None => {
                // Sizes double, so that a growing need makes few blocks.
                let is_usual = bytes <= self.budget;
                let size =
                    if is_usual { bytes.max(MIN_BLOCK_BYTES).next_power_of_two() } else { bytes };
                self.blocks.push(DeviceMemory::new(size)?);
                self.blocks.len() - 1
            }
        };
        self.blocks.swap(taken, index);
        Ok(Buffer { address: self.blocks[taken].address(), bytes })
    }

    pub(super) fn bytes(&self) -> usize {
        self.blocks.iter().map(|block| block.bytes).sum()
    }

    /// Keeps the largest blocks that fit in twice the budget. Freeing the others waits for the
    /// device.
    pub(super) fn shrink(&mut self) {
        let mut limit = 2 * self.budget.next_power_of_two();
        if self.bytes() > limit {
            self.blocks.sort_by_key(|block| Reverse(block.bytes));
            self.blocks
                .retain(|block| limit.checked_sub(block.bytes).map(|rest| limit = rest).is_some());
        }
    }
}
