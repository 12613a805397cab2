//! The three instructions around the Newton-Raphson steps of an IEEE division.
//!
//! AMD's pseudocode for them cannot be followed literally: its `div_fmas` multiplies by 2^32,
//! although `div_scale` scales the quotient by 2^64 in either direction. The three places where
//! this file departs from it are marked. Each follows from the stated purpose of the sequence, a
//! correctly rounded quotient, and affects only quotients near overflow or underflow.

use crate::number::{Type, fma_f32, fma_f64, frexp, ldexp, power_of_two};

struct Format {
    bias: i32,
    mantissa_bits: i32,
    /// The power of two by which operands are scaled.
    step: i32,
    /// An exponent difference from which the quotient counts as near overflow.
    wide_gap: i32,
    /// A biased exponent up to which the numerator counts as tiny.
    tiny: i32,
}

impl Format {
    fn of(ty: Type) -> Self {
        if ty == Type::F64 {
            Self { bias: 1023, mantissa_bits: 52, step: 128, wide_gap: 768, tiny: 53 }
        } else {
            Self { bias: 127, mantissa_bits: 23, step: 64, wide_gap: 96, tiny: 23 }
        }
    }

    /// The biased exponent field.
    fn exponent(&self, x: f64) -> i32 {
        if x.is_finite() { (frexp(x).1 - 1 + self.bias).max(0) } else { 2 * self.bias + 1 }
    }
}

/// `v_div_scale`: `value` is the denominator or the numerator. The flag asks `v_div_fmas` to
/// scale the quotient back.
pub(crate) fn scale(ty: Type, value: f64, denominator: f64, numerator: f64) -> (f64, bool) {
    let format = Format::of(ty);
    let (up, down) = (ldexp(value, format.step), ldexp(value, -format.step));
    let only = |operand: f64, scaled: f64| (if value == operand { scaled } else { value }, true);
    let subnormal = |x: f64| x.abs() < ty.min_normal();
    if numerator == 0.0 || denominator == 0.0 {
        (f64::NAN, false)
    } else if format.exponent(numerator) - format.exponent(denominator) >= format.wide_gap {
        only(denominator, up)
    } else if subnormal(denominator) {
        (up, false)
    } else if subnormal(1.0 / denominator) && subnormal(numerator / denominator) {
        // Departure: the pseudocode scales up, which would overflow this huge denominator.
        only(denominator, down)
    } else if subnormal(1.0 / denominator) {
        (down, false)
    } else if subnormal(numerator / denominator) {
        only(numerator, up)
    } else if format.exponent(numerator) <= format.tiny {
        (up, false)
    } else {
        (value, false)
    }
}

/// `v_div_fmas`: `a * b + quotient`, scaled back if asked, and rounded once.
pub(crate) fn fused_scale(ty: Type, a: f64, b: f64, quotient: f64, scale_back: bool) -> f64 {
    let format = Format::of(ty);
    let sum = match ty {
        Type::F64 => fma_f64(a, b, quotient),
        _ => fma_f32(a as f32, b as f32, quotient as f32).into(),
    };
    if !scale_back {
        return sum;
    }
    // Departure: undo what `scale` did. The size of the scaled quotient shows which way it went.
    if quotient.abs() >= 1.0 {
        return ldexp(sum, format.step);
    }
    // Avoid double rounding: a sum that was rounded onto the midpoint of two subnormals must then
    // round toward its exact value.
    let half_gap = power_of_two(format.step - format.bias - format.mantissa_bits);
    let lost = fma_f64(a, b, quotient - sum);
    let on_midpoint = (sum / half_gap).abs() % 2.0 == 1.0;
    let nudge = if on_midpoint && lost != 0.0 { half_gap.copysign(lost) } else { 0.0 };
    ldexp(sum + nudge, -format.step)
}

/// `v_div_fixup`: the quotient's sign and its special cases.
pub(crate) fn fix_up(ty: Type, quotient: f64, denominator: f64, numerator: f64) -> f64 {
    let special = |x: f64| x == 0.0 || !x.is_finite();
    if special(numerator) || special(denominator) {
        return numerator / denominator;
    }
    let format = Format::of(ty);
    let gap = format.exponent(numerator) - format.exponent(denominator);
    let size = if ty == Type::F16 {
        quotient.abs()
    } else if gap < -(format.bias + format.mantissa_bits) {
        0.0
    } else if !quotient.is_finite() {
        // Departure: the pseudocode tests the denominator, whose infinity is handled above.
        f64::INFINITY
    } else {
        quotient.abs()
    };
    size.copysign(numerator.signum() * denominator.signum())
}
