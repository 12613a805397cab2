//! The types of operands, and conversions between their bits and numbers.

use half::f16;
use multiversion::multiversion;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    U16,
    I16,
    F16,
    U32,
    I32,
    F32,
    U64,
    I64,
    F64,
    /// Two 16-bit values, as a dot product takes them.
    Pair,
    /// One bit per lane, in a scalar register.
    Mask,
}

impl Type {
    /// From a mnemonic's suffix.
    pub(crate) fn parse(suffix: &str) -> Option<Self> {
        Some(match suffix {
            "u16" | "b16" => Self::U16,
            "i16" => Self::I16,
            "f16" => Self::F16,
            "u32" | "b32" => Self::U32,
            "i32" => Self::I32,
            "f32" => Self::F32,
            "u64" | "b64" => Self::U64,
            "i64" => Self::I64,
            "f64" => Self::F64,
            _ => return None,
        })
    }

    pub(crate) fn bits(self) -> u32 {
        match self {
            Self::U16 | Self::I16 | Self::F16 => 16,
            Self::U64 | Self::I64 | Self::F64 => 64,
            Self::U32 | Self::I32 | Self::F32 | Self::Pair | Self::Mask => 32,
        }
    }

    pub(crate) fn registers(self) -> usize {
        self.bits().div_ceil(32) as usize
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Self::I16 | Self::I32 | Self::I64)
    }

    /// Keeps this type's bits and extends them to 64, with the sign if it is a signed integer.
    pub(crate) fn extend(self, bits: u64) -> u64 {
        let spare = 64 - self.bits();
        let top = bits << spare;
        if self.is_signed() { (top as i64 >> spare) as u64 } else { top >> spare }
    }

    /// Exact for every type but the 64-bit integers.
    pub(crate) fn to_number(self, bits: u64) -> f64 {
        match self {
            Self::F16 => widen_f16(bits as u16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
            _ => self.extend(bits) as i64 as f64,
        }
    }

    /// Floats round to nearest even. Integers truncate and saturate, and NaN gives 0.
    pub(crate) fn to_bits(self, number: f64) -> u64 {
        match self {
            Self::F16 => narrow_f16(round_to_odd(number)).into(),
            Self::F32 => (number as f32).to_bits().into(),
            Self::F64 => number.to_bits(),
            Self::U16 => (number as u16).into(),
            Self::I16 => (number as i16 as u16).into(),
            Self::I32 => (number as i32 as u32).into(),
            Self::U32 | Self::Pair | Self::Mask => (number as u32).into(),
            Self::U64 => number as u64,
            Self::I64 => number as i64 as u64,
        }
    }

    /// The smallest positive normal number of a float type.
    pub(crate) fn min_normal(self) -> f64 {
        match self {
            Self::F16 => f16::MIN_POSITIVE.to_f64_const(),
            Self::F32 => f32::MIN_POSITIVE.into(),
            _ => f64::MIN_POSITIVE,
        }
    }
}

/// Written without calls or early returns, so that loops over lanes vectorise.
#[inline(always)]
pub(crate) fn widen_f16(bits: u16) -> f32 {
    let magnitude = u32::from(bits & 0x7fff);
    let widened = if magnitude < 0x400 {
        (magnitude as i32 as f32 * (1.0 / 16_777_216.0)).to_bits()
    } else {
        let rebias = if magnitude >= 0x7c00 { 255 - 31 } else { 127 - 15 };
        (magnitude << 13).wrapping_add(rebias << 23)
    };
    f32::from_bits(widened | u32::from(bits & 0x8000) << 16)
}

#[inline(always)]
pub(crate) fn widen_bf16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

#[inline(never)]
pub(crate) fn narrow_f16(number: f32) -> u16 {
    f16::from_f32_const(number).to_bits()
}

#[inline(never)]
pub(crate) fn narrow_bf16(number: f32) -> u16 {
    half::bf16::from_f32_const(number).to_bits()
}

/// Narrows to f32 with round-to-odd, so that a second rounding, to a still shorter type, gives the
/// same result as rounding once.
fn round_to_odd(number: f64) -> f32 {
    let nearest = number as f32;
    if f64::from(nearest) == number || !nearest.is_finite() {
        return nearest;
    }
    let overshot = f64::from(nearest).abs() > number.abs();
    f32::from_bits((nearest.to_bits() - u32::from(overshot)) | 1)
}

/// The CPU's own instruction where there is one: MinGW's `fma` is not correctly rounded.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn fma_f64(a: f64, b: f64, c: f64) -> f64 {
    a.mul_add(b, c)
}

#[multiversion(targets("x86_64+avx2+fma"))]
pub fn fma_f32(a: f32, b: f32, c: f32) -> f32 {
    a.mul_add(b, c)
}

/// 2 to the power of `exponent`, which must give a normal number.
pub(crate) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Splits a finite, non-zero number into a mantissa in [0.5, 1) and an exponent.
pub(crate) fn frexp(number: f64) -> (f64, i32) {
    if number == 0.0 || !number.is_finite() {
        return (number, 0);
    }
    let shift = if number.is_subnormal() { 64 } else { 0 };
    let bits = (number * power_of_two(shift)).to_bits();
    let exponent = (bits >> 52 & 0x7ff) as i32 - 1022 - shift;
    (f64::from_bits(bits & !(0x7ff << 52) | 1022 << 52), exponent)
}

/// Rounds once, even where the result is subnormal.
pub(crate) fn ldexp(number: f64, exponent: i32) -> f64 {
    let (mantissa, own) = frexp(number);
    let total = own.saturating_add(exponent).clamp(-1200, 1200);
    mantissa * power_of_two(total / 2) * power_of_two(total - total / 2)
}
