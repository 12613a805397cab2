//! The element types of buffers, and how their bytes decode.

use half::{bf16, f16};
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Element {
    F16,
    Bf16,
    F32,
    F64,
    C32,
    C64,
    I8,
    U8,
    I32,
    U32,
    I64,
    Ptr,
}

pub(super) enum Numbers {
    /// A complex element gives two: its real part, then its imaginary part.
    Floats(Vec<f64>),
    Integers(Vec<i64>),
}

impl Element {
    /// In bytes.
    pub(super) fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::C32 | Self::I64 | Self::Ptr => 8,
            Self::C64 => 16,
        }
    }

    /// How many numbers make one element.
    pub(super) fn parts(self) -> usize {
        if matches!(self, Self::C32 | Self::C64) { 2 } else { 1 }
    }

    pub(super) fn is_float(self) -> bool {
        matches!(self.decode(&[]), Numbers::Floats(_))
    }

    pub(super) fn decode(self, bytes: &[u8]) -> Numbers {
        fn each<const N: usize, T>(bytes: &[u8], convert: fn([u8; N]) -> T) -> Vec<T> {
            bytes.as_chunks().0.iter().copied().map(convert).collect()
        }
        use Numbers::{Floats, Integers};
        match self {
            Self::F16 => Floats(each(bytes, |b| f16::from_le_bytes(b).into())),
            Self::Bf16 => Floats(each(bytes, |b| bf16::from_le_bytes(b).into())),
            Self::F32 | Self::C32 => Floats(each(bytes, |b| f32::from_le_bytes(b).into())),
            Self::F64 | Self::C64 => Floats(each(bytes, f64::from_le_bytes)),
            Self::I8 => Integers(each(bytes, |b| i8::from_le_bytes(b).into())),
            Self::U8 => Integers(each(bytes, |b| u8::from_le_bytes(b).into())),
            Self::I32 => Integers(each(bytes, |b| i32::from_le_bytes(b).into())),
            Self::U32 => Integers(each(bytes, |b| u32::from_le_bytes(b).into())),
            Self::I64 | Self::Ptr => Integers(each(bytes, i64::from_le_bytes)),
        }
    }
}
