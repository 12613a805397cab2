//! Floating-point operations and conversions, shared by the scalar and the vector unit.
//!
//! Each is computed in f64 and rounded once. That is exact for f16 and f32 add, multiply, divide
//! and square root, so one table serves all three widths.

mod denormals;
pub(crate) mod division;
pub(crate) mod fp8;
pub(crate) mod reduction;

use std::f64::consts::TAU;

pub(crate) use self::denormals::Denormals;
use crate::number::{Type, fma_f32, fma_f64, frexp, ldexp};

type Function = fn(f64, f64, f64) -> f64;

pub(crate) struct FloatOp {
    pub result: Type,
    pub sources: Vec<Type>,
    function: Function,
    /// The f32 transcendental unit and the unfused `mad` treat subnormals as zero in any mode.
    flushes: bool,
}

impl FloatOp {
    /// `name` is a mnemonic without its `s_` or `v_`.
    pub(crate) fn find(name: &str) -> Option<Self> {
        let (stem, suffix) = name.rsplit_once('_')?;
        let ty = Type::parse(suffix)?;
        if let Some(op) = Self::conversion(stem, ty) {
            return Some(op);
        }
        if !ty.is_float() {
            return None;
        }
        // RDNA4 renamed min and max to min_num and max_num.
        let stem = stem.strip_suffix("_num").unwrap_or(stem);
        let (arity, function) = arithmetic(stem, ty)?;
        let mut sources = vec![ty; arity];
        if stem == "ldexp" {
            sources[1] = if ty == Type::F16 { Type::I16 } else { Type::I32 };
        }
        if stem == "trig_preop" {
            sources[1] = Type::U32;
        }
        let flushes = ty == Type::F32
            && matches!(stem, "rcp" | "rcp_iflag" | "rsq" | "sqrt" | "exp" | "log" | "mad");
        Some(Self { result: ty, sources, function, flushes })
    }

    fn conversion(stem: &str, from: Type) -> Option<Self> {
        let (operation, to) = stem.rsplit_once('_')?;
        let result = Type::parse(to)?;
        let function: Function = match operation {
            "cvt" if from.is_float() || result.is_float() => |a, _, _| a,
            "cvt_flr" | "cvt_floor" => |a, _, _| a.floor(),
            "cvt_rpi" | "cvt_nearest" => |a, _, _| (a + 0.5).floor(),
            "frexp_exp" => |a, _, _| frexp(a).1.into(),
            _ => return None,
        };
        Some(Self { result, sources: vec![from], function, flushes: false })
    }

    /// Computes the result's bits from the sources' bits.
    pub(crate) fn apply(&self, bits: [u64; 3]) -> u64 {
        let flush = |x: f64| if self.flushes { flush_f32(x) } else { x };
        let mut numbers = [0.0; 3];
        for (index, ty) in self.sources.iter().enumerate() {
            numbers[index] = flush(ty.to_number(bits[index]));
        }
        self.result.to_bits(flush((self.function)(numbers[0], numbers[1], numbers[2])))
    }
}

fn arithmetic(stem: &str, ty: Type) -> Option<(usize, Function)> {
    Some(match (stem, ty) {
        ("add", _) => (2, |a, b, _| a + b),
        ("sub", _) => (2, |a, b, _| a - b),
        ("subrev", _) => (2, |a, b, _| b - a),
        ("mul", _) => (2, |a, b, _| a * b),
        ("fma", Type::F32) => (3, |a, b, c| fma_f32(a as f32, b as f32, c as f32).into()),
        ("fma", _) => (3, fma_f64),
        ("mad", Type::F32) => (3, |a, b, c| flush_f32(((a * b) as f32).into()) + c),
        ("min", _) => (2, |a, b, _| min(a, b)),
        ("max", _) => (2, |a, b, _| max(a, b)),
        ("min3", _) => (3, |a, b, c| min(min(a, b), c)),
        ("max3", _) => (3, |a, b, c| max(max(a, b), c)),
        ("minmax", _) => (3, |a, b, c| max(min(a, b), c)),
        ("maxmin", _) => (3, |a, b, c| min(max(a, b), c)),
        ("med3", _) => (3, median),
        ("minimum", _) => (2, |a, b, _| minimum(a, b)),
        ("maximum", _) => (2, |a, b, _| maximum(a, b)),
        ("minimum3", _) => (3, |a, b, c| minimum(minimum(a, b), c)),
        ("maximum3", _) => (3, |a, b, c| maximum(maximum(a, b), c)),
        ("minimummaximum", _) => (3, |a, b, c| maximum(minimum(a, b), c)),
        ("maximumminimum", _) => (3, |a, b, c| minimum(maximum(a, b), c)),
        ("trunc", _) => (1, |a, _, _| a.trunc()),
        ("floor", _) => (1, |a, _, _| a.floor()),
        ("ceil", _) => (1, |a, _, _| a.ceil()),
        ("rndne", _) => (1, |a, _, _| a.round_ties_even()),
        ("fract", Type::F16) => (1, |a, _, _| fraction(a, 1.0 - 1.0 / 2048.0)),
        ("fract", Type::F32) => (1, |a, _, _| fraction(a, 1f32.next_down().into())),
        ("fract", _) => (1, |a, _, _| fraction(a, 1f64.next_down())),
        ("rcp" | "rcp_iflag", _) => (1, |a, _, _| 1.0 / a),
        ("rsq", _) => (1, |a, _, _| 1.0 / a.sqrt()),
        ("sqrt", _) => (1, |a, _, _| a.sqrt()),
        ("exp", _) => (1, |a, _, _| a.exp2()),
        ("log", _) => (1, |a, _, _| a.log2()),
        ("sin", _) => (1, |a, _, _| (a.fract() * TAU).sin()),
        ("cos", _) => (1, |a, _, _| (a.fract() * TAU).cos()),
        ("frexp_mant", _) => (1, |a, _, _| frexp(a).0),
        ("ldexp", _) => (2, |a, b, _| ldexp(a, b as i32)),
        ("trig_preop", Type::F64) => (2, |a, b, _| reduction::two_over_pi(a, b as u32)),
        ("div_fixup", Type::F16) => (3, |q, d, n| division::fix_up(Type::F16, q, d, n)),
        ("div_fixup", Type::F32) => (3, |q, d, n| division::fix_up(Type::F32, q, d, n)),
        ("div_fixup", _) => (3, |q, d, n| division::fix_up(Type::F64, q, d, n)),
        _ => return None,
    })
}

fn flush_f32(x: f64) -> f64 {
    if x.abs() < f32::MIN_POSITIVE.into() { 0f64.copysign(x) } else { x }
}

/// Ignores a NaN, and orders -0 below +0.
pub(crate) fn min(a: f64, b: f64) -> f64 {
    if b.is_nan() || (!a.is_nan() && a.total_cmp(&b).is_lt()) { a } else { b }
}

pub(crate) fn max(a: f64, b: f64) -> f64 {
    -min(-a, -b)
}

fn minimum(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { min(a, b) }
}

fn maximum(a: f64, b: f64) -> f64 {
    -minimum(-a, -b)
}

fn median(a: f64, b: f64, c: f64) -> f64 {
    if a.is_nan() || b.is_nan() || c.is_nan() {
        return min(min(a, b), c);
    }
    max(min(a, b), min(max(a, b), c))
}

fn fraction(x: f64, below_one: f64) -> f64 {
    (x - x.floor()).clamp(0.0, below_one)
}

/// The `clamp` modifier: to [0, 1], with NaN giving 0.
pub(crate) fn saturate(ty: Type, bits: u64) -> u64 {
    ty.to_bits(min(max(ty.to_number(bits), 0.0), 1.0))
}

/// Two f32 values as f16, rounded toward zero.
pub(crate) fn pack_toward_zero(low: f32, high: f32) -> u32 {
    let narrow = |x: f32| {
        let nearest = Type::F16.to_bits(x.into());
        (nearest - u64::from(Type::F16.to_number(nearest).abs() > x.abs().into())) as u32
    };
    narrow(low) | narrow(high) << 16
}

/// The bit that `v_cmp_class` tests: the NaNs, then from -infinity up to +infinity.
pub(crate) fn class(ty: Type, bits: u64) -> u32 {
    let x = ty.to_number(bits);
    if x.is_nan() {
        let quiet_bit = match ty {
            Type::F16 => 9,
            Type::F32 => 22,
            _ => 51,
        };
        return (bits >> quiet_bit & 1) as u32;
    }
    let size = x.abs();
    let rank = u32::from(size > 0.0) + u32::from(size >= ty.min_normal());
    let rank = rank + u32::from(size.is_infinite());
    if x.is_sign_negative() { 5 - rank } else { 6 + rank }
}

/// For a comparison's name, the outcomes that satisfy it: bit 0 is less, bit 1 equal, bit 2
/// greater and bit 3 unordered.
pub(crate) fn accepted_outcomes(condition: &str) -> Option<u8> {
    const BY_ENCODING: [&str; 16] = [
        "f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq",
        "nlt", "tru",
    ];
    let condition = match condition {
        "ne" => "lg",
        "t" => "tru",
        other => other,
    };
    BY_ENCODING.iter().position(|&name| name == condition).map(|bits| bits as u8)
}

#[inline(always)]
pub(crate) fn satisfies<T: PartialOrd>(accepted: u8, a: T, b: T) -> bool {
    let (less, equal, greater) = (a < b, a == b, a > b);
    let wants = |bit: u8| accepted & bit != 0;
    (less & wants(1))
        | (equal & wants(2))
        | (greater & wants(4))
        | (!(less | equal | greater) & wants(8))
}
