//! Whether a wave's arithmetic keeps subnormal numbers, or flushes them to zero.

use crate::number::Type;

/// The MODE register's four bits: two for f32, then two for f16 and f64. The first of each pair
/// keeps subnormal inputs, and the second subnormal results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Denormals(u8);

impl Denormals {
    pub(crate) const KEPT: Self = Self(0xf);

    pub(crate) fn from_mode(bits: u32) -> Self {
        Self(bits as u8 & 0xf)
    }

    pub(crate) fn input(self, ty: Type, bits: u64) -> u64 {
        self.flush(0, ty, bits)
    }

    pub(crate) fn output(self, ty: Type, bits: u64) -> u64 {
        self.flush(1, ty, bits)
    }

    fn flush(self, direction: u8, ty: Type, bits: u64) -> u64 {
        let kept = self.0 >> (direction + if ty == Type::F32 { 0 } else { 2 }) & 1 != 0;
        let flushed = ty.is_float() && !kept && ty.to_number(bits).abs() < ty.min_normal();
        if flushed { bits & 1 << (ty.bits() - 1) } else { bits }
    }
}
