//! RDNA4's 8-bit floats, which are those of the Open Compute Project.

use crate::number::{power_of_two, widen_f16};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    /// AMD's `fp8`. It has no infinity, and one NaN of each sign.
    E4m3,
    /// AMD's `bf8`: the upper byte of an f16.
    E5m2,
}

impl Format {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        match name {
            "fp8" => Some(Self::E4m3),
            "bf8" => Some(Self::E5m2),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn widen(self, byte: u8) -> f32 {
        let (sign, magnitude) = (u16::from(byte & 0x80) << 8, u16::from(byte & 0x7f));
        match self {
            Self::E5m2 => widen_f16(sign | magnitude << 8),
            Self::E4m3 if magnitude == 0x7f => f32::NAN,
            // With its bits in f16's places, only the exponent's bias differs.
            Self::E4m3 => widen_f16(sign | magnitude << 7) * 256.0,
        }
    }

    /// Rounds to nearest even. Overflow gives infinity where there is one, and otherwise NaN.
    pub(crate) fn narrow(self, number: f32) -> u8 {
        let (mantissa_bits, least_exponent, overflow) = match self {
            Self::E4m3 => (3, -6, 0x7f),
            Self::E5m2 => (2, -14, 0x7c),
        };
        let sign = if number.is_sign_negative() { 0x80 } else { 0 };
        if number.is_nan() {
            return sign | 0x7f;
        }
        let exponent = ((number.to_bits() >> 23 & 0xff) as i32 - 127).max(least_exponent);
        let units = f64::from(number.abs()) * power_of_two(mantissa_bits - exponent);
        // For a normal number, `units` includes the implicit leading one, which adds the missing 1
        // to the exponent field.
        let code =
            f64::from((exponent - least_exponent) << mantissa_bits) + units.round_ties_even();
        sign | (code as u8).min(overflow)
    }
}
