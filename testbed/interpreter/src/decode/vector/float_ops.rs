//! Vector float instructions and comparisons. Those that fill a GEMM's inner loop have loops of
//! their own; the rest go lane by lane through [`FloatOp`].

use multiversion::multiversion;

use super::op::{Bit, Column, Half, Op, Pair, Slots, Value, binary, quaternary, ternary, unary};
use crate::float::fp8::Format;
use crate::float::{self, FloatOp, division};
use crate::machine::wave::{LANES, Results, VectorFile, join};
use crate::number::{Type, fma_f32, widen_bf16, widen_f16};

pub(super) fn find(name: &str) -> Option<Op> {
    let three = |ty, factors, kernel: fn(&VectorFile, &Slots, &mut Results)| Op {
        result: Some(ty),
        flag: false,
        sources: vec![factors, factors, ty],
        obeys_mode: factors != Type::Pair,
        kernel: Box::new(kernel),
    };
    Some(match name {
        "fma_f32" => three(Type::F32, Type::F32, fma_lanes_f32),
        "fma_f64" => three(Type::F64, Type::F64, fma_lanes_f64),
        "dot2_f32_f16" => three(Type::F32, Type::Pair, dot2_lanes::<false>),
        "dot2_f32_bf16" => three(Type::F32, Type::Pair, dot2_lanes::<true>),
        "add_f32" => binary(|a: f32, b: f32| a + b),
        "sub_f32" => binary(|a: f32, b: f32| a - b),
        "mul_f32" => binary(|a: f32, b: f32| a * b),
        "add_f64" => binary(|a: f64, b: f64| a + b),
        "mul_f64" => binary(|a: f64, b: f64| a * b),
        "cvt_f32_f16" => unary(|Half(a)| a),
        "cvt_f16_f32" => unary(Half),
        "cvt_f32_i32" => unary(|a: i32| a as f32),
        "cvt_f32_ubyte0" | "cvt_f32_ubyte1" | "cvt_f32_ubyte2" | "cvt_f32_ubyte3" => {
            let shift = 8 * (name.as_bytes()[name.len() - 1] - b'0');
            unary(move |a: u32| f32::from((a >> shift) as u8))
        }
        "cvt_pkrtz_f16_f32" | "cvt_pk_rtz_f16_f32" => binary(float::pack_toward_zero),
        "pack_b32_f16" => {
            Op { sources: vec![Type::F16; 2], ..binary(|low: u16, high: u16| Pair(low, high)) }
        }
        "div_scale_f32" => div_scale::<f32>(),
        "div_scale_f64" => div_scale::<f64>(),
        "div_fmas_f32" => div_fmas::<f32>(),
        "div_fmas_f64" => div_fmas::<f64>(),
        _ => return FloatOp::find(name).map(lane_by_lane).or_else(|| fp8_conversion(name)),
    })
}

/// `v_fma_mixlo_f16` and `v_fma_mixhi_f16`: an f32 FMA whose result is narrowed.
pub(super) fn narrowing_fma() -> Op {
    ternary(|a, b, c| Half(fma_f32(a, b, c)))
}

fn fp8_conversion(name: &str) -> Option<Op> {
    let widening = |prefix| name.strip_prefix(prefix).and_then(Format::parse);
    if let Some(format) = widening("cvt_f32_") {
        return Some(unary(move |bits: u32| format.widen(bits as u8)));
    }
    if let Some(format) = widening("cvt_pk_f32_") {
        return Some(unary(move |bits: u16| {
            let [low, high] = bits.to_le_bytes().map(|byte| format.widen(byte).to_bits());
            join(low, high)
        }));
    }
    let format = Format::parse(name.strip_prefix("cvt_pk_")?.strip_suffix("_f32")?)?;
    Some(binary(move |low, high| u16::from_le_bytes([low, high].map(|x| format.narrow(x)))))
}

fn lane_by_lane(op: FloatOp) -> Op {
    let (result, sources) = (Some(op.result), op.sources.clone());
    Op { result, sources, ..ternary(move |a: u64, b: u64, c: u64| op.apply([a, b, c])) }
}

fn number<T: Value>(value: T) -> f64 {
    T::TYPE.to_number(value.bits())
}

fn div_scale<T: Value>() -> Op {
    ternary(|value: T, denominator: T, numerator: T| {
        let (scaled, flag) =
            division::scale(T::TYPE, number(value), number(denominator), number(numerator));
        (T::from_bits(T::TYPE.to_bits(scaled)), flag)
    })
}

fn div_fmas<T: Value>() -> Op {
    quaternary(|a: T, b: T, c: T, Bit(scale_back)| {
        let result = division::fused_scale(T::TYPE, number(a), number(b), number(c), scale_back);
        T::from_bits(T::TYPE.to_bits(result))
    })
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn fma_lanes_f32(file: &VectorFile, slots: &Slots, results: &mut Results) {
    let (a, b, c) = (&file[slots[0]], &file[slots[1]], &file[slots[2]]);
    for (lane, result) in results.low.iter_mut().enumerate() {
        let (a, b, c) = (f32::from_bits(a[lane]), f32::from_bits(b[lane]), f32::from_bits(c[lane]));
        *result = a.mul_add(b, c).to_bits();
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn fma_lanes_f64(file: &VectorFile, slots: &Slots, results: &mut Results) {
    let column = |index: usize| Column::new(file, slots[index]);
    let (a, b, c) = (column(0), column(1), column(2));
    for lane in 0..LANES {
        let bits = a.get::<f64>(lane).mul_add(b.get(lane), c.get(lane)).to_bits();
        (results.low[lane], results.high[lane]) = (bits as u32, (bits >> 32) as u32);
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn dot2_lanes<const BF16: bool>(file: &VectorFile, slots: &Slots, results: &mut Results) {
    let widen = |bits: u32| if BF16 { widen_bf16(bits as u16) } else { widen_f16(bits as u16) };
    let (a, b, c) = (&file[slots[0]], &file[slots[1]], &file[slots[2]]);
    for (lane, result) in results.low.iter_mut().enumerate() {
        let sum = widen(a[lane]).mul_add(widen(b[lane]), f32::from_bits(c[lane]));
        *result = widen(a[lane] >> 16).mul_add(widen(b[lane] >> 16), sum).to_bits();
    }
}

/// `name` is what follows `v_cmp_`, such as `lt_f32`.
pub(super) fn comparison(name: &str) -> Option<Op> {
    fn of<T: Value + PartialOrd>(accepted: u8) -> Op {
        binary(move |a: T, b: T| float::satisfies(accepted, a, b))
    }
    let (condition, suffix) = name.split_once('_')?;
    let ty = Type::parse(suffix)?;
    if condition == "class" {
        let test = binary(move |a: u64, classes: u32| classes >> float::class(ty, a) & 1 != 0);
        let classes = if ty == Type::F16 { Type::U16 } else { Type::U32 };
        return Some(Op { sources: vec![ty, classes], obeys_mode: false, ..test });
    }
    let accepted = float::accepted_outcomes(condition)?;
    Some(match ty {
        Type::U16 => of::<u16>(accepted),
        Type::I16 => of::<i16>(accepted),
        Type::F16 => of::<Half>(accepted),
        Type::U32 => of::<u32>(accepted),
        Type::I32 => of::<i32>(accepted),
        Type::F32 => of::<f32>(accepted),
        Type::U64 => of::<u64>(accepted),
        Type::I64 => of::<i64>(accepted),
        Type::F64 => of::<f64>(accepted),
        Type::Pair | Type::Mask => return None,
    })
}
