//! A stretch of device memory, ours or the application's.

use crate::pointer::Ptr;

/// What cuBLAS asks of a workspace, and what every piece of scratch keeps to.
const ALIGNMENT: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Buffer {
    pub address: Ptr,
    pub bytes: usize,
}

impl Buffer {
    /// The part of an application's workspace that is aligned as cuBLAS asks, but does not check.
    pub fn aligned(address: Ptr, bytes: usize) -> Self {
        let skipped = address.0.wrapping_neg() % ALIGNMENT;
        if address.is_null() || bytes <= skipped {
            return Self::default();
        }
        Self { address: address.offset(skipped as i64), bytes: bytes - skipped }
    }

    /// Cuts `bytes` off the front, if it has so many. The rest stays aligned.
    pub fn split_off(&mut self, bytes: usize) -> Option<Self> {
        let (address, rest) = (self.address, self.bytes.checked_sub(bytes)?);
        *self = Self::aligned(address.offset(bytes as i64), rest);
        Some(Self { address, bytes })
    }
}
