//! A range of device memory, ours or the application's.

use crate::pointer::DevicePtr;

/// The alignment of every piece of scratch memory.
const ALIGNMENT: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Buffer {
    pub address: DevicePtr,
    pub bytes: usize,
}

impl Buffer {
    /// The aligned part of an application's workspace, which may start at any address.
    #[inline]
    pub fn aligned(address: DevicePtr, bytes: usize) -> Self {
        let skipped = address.untyped().0.wrapping_neg() % ALIGNMENT;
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
