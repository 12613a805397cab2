//! What each scalar integer instruction computes.
//!
//! Sources arrive extended to 64 bits by their type, so a 32-bit operation is exact and its carry
//! or overflow can be read off the result. Where generations differ in name, both are listed.

use crate::float::pack_toward_zero;
use crate::number::Type::{self, F32, I16, I32, I64, U32, U64};
use crate::number::widen_f16;

/// Computes the result from two sources and SCC, the scalar condition code.
pub(super) type Function = fn(u64, u64, bool) -> u64;

/// What SCC becomes.
#[derive(Clone, Copy)]
pub(super) enum Flag {
    Unchanged,
    NonZero,
    Carry,
    Overflow,
    /// How the first source compares with the second.
    Less,
    NotLess,
}

pub(super) struct ScalarOp {
    pub result: Option<Type>,
    pub sources: Vec<Type>,
    /// The destination is also the first source.
    pub reads_destination: bool,
    pub flag: Flag,
    pub function: Function,
}

fn op(result: Type, sources: &[Type], flag: Flag, function: Function) -> ScalarOp {
    let sources = sources.to_vec();
    ScalarOp { result: Some(result), sources, reads_destination: false, flag, function }
}

fn in_place(ty: Type, source: Type, flag: Flag, function: Function) -> ScalarOp {
    ScalarOp { reads_destination: true, ..op(ty, &[ty, source], flag, function) }
}

fn test(ty: Type, function: Function) -> ScalarOp {
    ScalarOp { result: None, ..op(ty, &[ty, U32], Flag::NonZero, function) }
}

pub(super) fn bitwise(operation: &str) -> Option<Function> {
    Some(match operation {
        "and" => |a, b, _| a & b,
        "or" => |a, b, _| a | b,
        "xor" => |a, b, _| a ^ b,
        "nand" => |a, b, _| !(a & b),
        "nor" => |a, b, _| !(a | b),
        "xnor" => |a, b, _| !(a ^ b),
        "andn1" | "and_not0" => |a, b, _| !a & b,
        "orn1" | "or_not0" => |a, b, _| !a | b,
        "andn2" | "and_not1" => |a, b, _| a & !b,
        "orn2" | "or_not1" => |a, b, _| a | !b,
        _ => return None,
    })
}

pub(super) fn find(name: &str) -> Option<ScalarOp> {
    arithmetic(name).or_else(|| bits(name)).or_else(|| any_width(name))
}

fn any_width(name: &str) -> Option<ScalarOp> {
    use Flag::{NonZero, Unchanged};
    let (stem, suffix) = name.rsplit_once('_')?;
    let ty = Type::parse(suffix).filter(|ty| matches!(ty, U32 | U64))?;
    Some(match stem {
        "mov" => op(ty, &[ty], Unchanged, |a, _, _| a),
        "cmov" => in_place(ty, ty, Unchanged, |old, a, scc| if scc { a } else { old }),
        "cselect" => op(ty, &[ty, ty], Unchanged, |a, b, scc| if scc { a } else { b }),
        "not" => op(ty, &[ty], NonZero, |a, _, _| !a),
        "bcnt1_i32" => op(U32, &[ty], NonZero, |a, _, _| a.count_ones().into()),
        "ff1_i32" | "ctz_i32" => op(U32, &[ty], Unchanged, |a, _, _| found(a, a.trailing_zeros())),
        _ => op(ty, &[ty, ty], NonZero, bitwise(stem)?),
    })
}

fn arithmetic(name: &str) -> Option<ScalarOp> {
    use Flag::{Carry, Less, NonZero, NotLess, Overflow, Unchanged};
    let add: Function = |a, b, _| a.wrapping_add(b);
    let sub: Function = |a, b, _| a.wrapping_sub(b);
    let mul: Function = |a, b, _| a.wrapping_mul(b);
    let mul_high: Function = |a, b, _| a.wrapping_mul(b) >> 32;
    let min: Function = |a, b, _| (a as i64).min(b as i64) as u64;
    let max: Function = |a, b, _| (a as i64).max(b as i64) as u64;
    let unsigned = |flag, function| op(U32, &[U32, U32], flag, function);
    let signed = |flag, function| op(I32, &[I32, I32], flag, function);
    Some(match name {
        "add_u32" | "add_co_u32" => unsigned(Carry, add),
        "sub_u32" | "sub_co_u32" => unsigned(Carry, sub),
        "add_i32" | "add_co_i32" => signed(Overflow, add),
        "sub_i32" | "sub_co_i32" => signed(Overflow, sub),
        "addc_u32" | "add_co_ci_u32" => unsigned(Carry, |a, b, scc| a + b + u64::from(scc)),
        "subb_u32" | "sub_co_ci_u32" => {
            unsigned(Carry, |a, b, scc| a.wrapping_sub(b + u64::from(scc)))
        }
        "add_nc_u64" => op(U64, &[U64, U64], Unchanged, add),
        "sub_nc_u64" => op(U64, &[U64, U64], Unchanged, sub),
        "mul_u64" => op(U64, &[U64, U64], Unchanged, mul),
        "mul_i32" => signed(Unchanged, mul),
        "mul_hi_u32" => unsigned(Unchanged, mul_high),
        "mul_hi_i32" => signed(Unchanged, mul_high),
        "min_u32" => unsigned(Less, min),
        "min_i32" => signed(Less, min),
        "max_u32" => unsigned(NotLess, max),
        "max_i32" => signed(NotLess, max),
        "abs_i32" => op(I32, &[I32], NonZero, |a, _, _| (a as i64).unsigned_abs()),
        "absdiff_i32" => {
            signed(NonZero, |a, b, _| (a.wrapping_sub(b) as i32).unsigned_abs().into())
        }
        "lshl1_add_u32" => unsigned(Carry, |a, b, _| (a << 1) + b),
        "lshl2_add_u32" => unsigned(Carry, |a, b, _| (a << 2) + b),
        "lshl3_add_u32" => unsigned(Carry, |a, b, _| (a << 3) + b),
        "lshl4_add_u32" => unsigned(Carry, |a, b, _| (a << 4) + b),
        "movk_i32" | "sext_i32_i16" => op(I32, &[I16], Unchanged, |a, _, _| a),
        "sext_i32_i8" => op(I32, &[U32], Unchanged, |a, _, _| a as i8 as u64),
        "cmovk_i32" => in_place(I32, I16, Unchanged, |old, a, scc| if scc { a } else { old }),
        "addk_i32" | "addk_co_i32" => in_place(I32, I16, Overflow, add),
        "mulk_i32" => in_place(I32, I16, Unchanged, mul),
        "cvt_hi_f32_f16" => {
            op(F32, &[U32], Unchanged, |a, _, _| widen_f16((a >> 16) as u16).to_bits().into())
        }
        "cvt_pk_rtz_f16_f32" => op(U32, &[F32, F32], Unchanged, |a, b, _| {
            pack_toward_zero(f32::from_bits(a as u32), f32::from_bits(b as u32)).into()
        }),
        _ => return None,
    })
}

fn bits(name: &str) -> Option<ScalarOp> {
    use Flag::{NonZero, Unchanged};
    let shift = |ty, function| op(ty, &[ty, U32], NonZero, function);
    let pack = |function| op(U32, &[U32, U32], Unchanged, function);
    let scan = |ty, function| op(U32, &[ty], Unchanged, function);
    Some(match name {
        "lshl_b32" => shift(U32, |a, b, _| a << (b & 31)),
        "lshr_b32" => shift(U32, |a, b, _| a >> (b & 31)),
        "ashr_i32" => shift(I32, |a, b, _| a >> (b & 31)),
        "lshl_b64" => shift(U64, |a, b, _| a << (b & 63)),
        "lshr_b64" => shift(U64, |a, b, _| a >> (b & 63)),
        "ashr_i64" => shift(I64, |a, b, _| (a as i64 >> (b & 63)) as u64),
        "bfe_u32" => shift(U32, |a, b, _| field(a >> (b & 31), b, false)),
        "bfe_i32" => shift(I32, |a, b, _| field((a as i64 >> (b & 31)) as u64, b, true)),
        "bfe_u64" => shift(U64, |a, b, _| field(a >> (b & 63), b, false)),
        "bfe_i64" => shift(I64, |a, b, _| field((a as i64 >> (b & 63)) as u64, b, true)),
        "bfm_b32" => pack(|a, b, _| ((1 << (a & 31)) - 1) << (b & 31)),
        "bfm_b64" => op(U64, &[U32, U32], Unchanged, |a, b, _| ((1 << (a & 63)) - 1) << (b & 63)),
        "brev_b32" => scan(U32, |a, _, _| a.reverse_bits() >> 32),
        "brev_b64" => op(U64, &[U64], Unchanged, |a, _, _| a.reverse_bits()),
        "bcnt0_i32_b32" => op(U32, &[U32], NonZero, |a, _, _| (a as u32).count_zeros().into()),
        "bcnt0_i32_b64" => op(U32, &[U64], NonZero, |a, _, _| a.count_zeros().into()),
        "flbit_i32_b32" | "clz_i32_u32" => scan(U32, |a, _, _| found(a, a.leading_zeros() - 32)),
        "flbit_i32_b64" | "clz_i32_u64" => scan(U64, |a, _, _| found(a, a.leading_zeros())),
        "flbit_i32" | "cls_i32" => {
            scan(I32, |a, _, _| found(unlike_sign(a), unlike_sign(a).leading_zeros() - 32))
        }
        "flbit_i32_i64" | "cls_i32_i64" => {
            scan(I64, |a, _, _| found(unlike_sign(a), unlike_sign(a).leading_zeros()))
        }
        "bitset0_b32" => in_place(U32, U32, Unchanged, |old, bit, _| old & !(1 << (bit & 31))),
        "bitset1_b32" => in_place(U32, U32, Unchanged, |old, bit, _| old | 1 << (bit & 31)),
        "bitset0_b64" => in_place(U64, U32, Unchanged, |old, bit, _| old & !(1 << (bit & 63))),
        "bitset1_b64" => in_place(U64, U32, Unchanged, |old, bit, _| old | 1 << (bit & 63)),
        "bitcmp0_b32" => test(U32, |a, bit, _| !a >> (bit & 31) & 1),
        "bitcmp1_b32" => test(U32, |a, bit, _| a >> (bit & 31) & 1),
        "bitcmp0_b64" => test(U64, |a, bit, _| !a >> (bit & 63) & 1),
        "bitcmp1_b64" => test(U64, |a, bit, _| a >> (bit & 63) & 1),
        "pack_ll_b32_b16" => pack(|a, b, _| a & 0xffff | b << 16),
        "pack_lh_b32_b16" => pack(|a, b, _| a & 0xffff | b & 0xffff_0000),
        "pack_hl_b32_b16" => pack(|a, b, _| a >> 16 | b << 16),
        "pack_hh_b32_b16" => pack(|a, b, _| a >> 16 | b & 0xffff_0000),
        _ => return None,
    })
}

/// A bit scan's answer, which is -1 if there was no bit to find.
fn found(bits: u64, position: u32) -> u64 {
    if bits == 0 { u64::MAX } else { position.into() }
}

fn unlike_sign(bits: u64) -> u64 {
    bits ^ (bits as i64 >> 63) as u64
}

/// The low bits of `shifted`, as many as bits 16 to 22 of `control` say.
fn field(shifted: u64, control: u64, signed: bool) -> u64 {
    let spare = 64 - (control >> 16 & 0x7f).min(64);
    match (spare, signed) {
        (64, _) => 0,
        (_, true) => ((shifted << spare) as i64 >> spare) as u64,
        (_, false) => shifted << spare >> spare,
    }
}
