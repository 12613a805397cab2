//! What each vector integer instruction computes. Where generations differ in name, both are
//! listed.

use super::op::{Bit, Op, binary, ternary, unary};
use crate::machine::wave::join;

pub(super) fn find(name: &str) -> Option<Op> {
    arithmetic(name).or_else(|| bits(name)).or_else(|| narrow(name))
}

/// The forms with the `clamp` modifier.
pub(super) fn find_saturating(name: &str) -> Option<Op> {
    let to_u32 = |x: i64| x.clamp(0, u32::MAX.into()) as u32;
    Some(match name {
        "add_nc_u32" => binary(u32::saturating_add),
        "sub_nc_u32" => binary(u32::saturating_sub),
        "subrev_nc_u32" => binary(|a: u32, b: u32| b.saturating_sub(a)),
        "add_nc_i32" => binary(i32::saturating_add),
        "sub_nc_i32" => binary(i32::saturating_sub),
        "add_nc_u16" | "add_u16" => binary(u16::saturating_add),
        "sub_nc_u16" | "sub_u16" => binary(u16::saturating_sub),
        "add_nc_i16" | "add_i16" => binary(i16::saturating_add),
        "sub_nc_i16" | "sub_i16" => binary(i16::saturating_sub),
        "dot4_i32_i8" => saturating_dot4([true; 2]),
        "dot4_u32_u8" => ternary(move |a, b, c: u32| to_u32(i64::from(c) + dot4(a, b, [false; 2]))),
        _ => return None,
    })
}

/// `v_dot4_i32_iu8`, whose modifiers say which sources are signed.
pub(super) fn mixed_dot4(signed: [bool; 2]) -> Op {
    ternary(move |a, b, c: i32| c.wrapping_add(dot4(a, b, signed) as i32))
}

pub(super) fn saturating_dot4(signed: [bool; 2]) -> Op {
    ternary(move |a, b, c: i32| c.saturating_add(dot4(a, b, signed) as i32))
}

#[inline(always)]
fn dot4(a: u32, b: u32, signed: [bool; 2]) -> i64 {
    // Flipping the top bit and taking it away again extends the sign, with no branch.
    let byte = |word: u32, index: u32, signed: bool| {
        let top = i32::from(signed) << 7;
        ((word >> (8 * index) & 0xff) as i32 ^ top).wrapping_sub(top) as i16
    };
    let product = |i| i32::from(byte(a, i, signed[0])).wrapping_mul(byte(b, i, signed[1]).into());
    product(0).wrapping_add(product(1)).wrapping_add(product(2)).wrapping_add(product(3)).into()
}

fn arithmetic(name: &str) -> Option<Op> {
    let u24 = |x: u32| u64::from(x & 0xff_ffff);
    let i24 = |x: i32| i64::from(x << 8 >> 8);
    Some(match name {
        "add_nc_u32" | "add_nc_i32" => binary(u32::wrapping_add),
        "sub_nc_u32" | "sub_nc_i32" => binary(u32::wrapping_sub),
        "subrev_nc_u32" => binary(|a: u32, b: u32| b.wrapping_sub(a)),
        "add3_u32" => ternary(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        "add_co_u32" => binary(|a, b| add_with_carry(a, b, Bit(false))),
        "sub_co_u32" => binary(|a, b| sub_with_borrow(a, b, Bit(false))),
        "subrev_co_u32" => binary(|a, b| sub_with_borrow(b, a, Bit(false))),
        "add_co_ci_u32" => ternary(add_with_carry),
        "sub_co_ci_u32" => ternary(sub_with_borrow),
        "subrev_co_ci_u32" => ternary(|a, b, borrow| sub_with_borrow(b, a, borrow)),
        "mul_lo_u32" => binary(u32::wrapping_mul),
        "mul_hi_u32" => binary(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        "mul_hi_i32" => binary(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        "mul_u32_u24" => binary(move |a, b| (u24(a) * u24(b)) as u32),
        "mul_i32_i24" => binary(move |a, b| (i24(a) * i24(b)) as i32),
        "mul_hi_u32_u24" => binary(move |a, b| ((u24(a) * u24(b)) >> 32) as u32),
        "mul_hi_i32_i24" => binary(move |a, b| ((i24(a) * i24(b)) >> 32) as i32),
        "mad_u32_u24" => ternary(move |a, b, c: u32| c.wrapping_add((u24(a) * u24(b)) as u32)),
        "mad_i32_i24" => ternary(move |a, b, c: i32| c.wrapping_add((i24(a) * i24(b)) as i32)),
        "mad_u64_u32" | "mad_co_u64_u32" => {
            ternary(|a: u32, b: u32, c: u64| c.overflowing_add(u64::from(a) * u64::from(b)))
        }
        "mad_i64_i32" | "mad_co_i64_i32" => ternary(|a: i32, b: i32, c: i64| {
            // The flag is bit 64 of the exact sum.
            let sum = i128::from(i64::from(a) * i64::from(b)) + i128::from(c);
            (sum as i64, sum < 0)
        }),
        "min_u32" => binary(u32::min),
        "max_u32" => binary(u32::max),
        "min_i32" => binary(i32::min),
        "max_i32" => binary(i32::max),
        "min3_u32" => ternary(|a: u32, b: u32, c: u32| a.min(b).min(c)),
        "max3_u32" => ternary(|a: u32, b: u32, c: u32| a.max(b).max(c)),
        "min3_i32" => ternary(|a: i32, b: i32, c: i32| a.min(b).min(c)),
        "max3_i32" => ternary(|a: i32, b: i32, c: i32| a.max(b).max(c)),
        "minmax_u32" => ternary(|a: u32, b: u32, c: u32| a.min(b).max(c)),
        "maxmin_u32" => ternary(|a: u32, b: u32, c: u32| a.max(b).min(c)),
        "minmax_i32" => ternary(|a: i32, b: i32, c: i32| a.min(b).max(c)),
        "maxmin_i32" => ternary(|a: i32, b: i32, c: i32| a.max(b).min(c)),
        "med3_u32" => ternary(median::<u32>),
        "med3_i32" => ternary(median::<i32>),
        "sad_u32" => ternary(|a: u32, b: u32, c: u32| a.abs_diff(b).wrapping_add(c)),
        "dot4_i32_i8" => mixed_dot4([true; 2]),
        "dot4_u32_u8" => mixed_dot4([false; 2]),
        "dot2_i32_i16" => ternary(|a: i32, b: i32, c: i32| {
            c.wrapping_add((a << 16 >> 16) * (b << 16 >> 16)).wrapping_add((a >> 16) * (b >> 16))
        }),
        "dot2_u32_u16" => ternary(|a: u32, b: u32, c: u32| {
            c.wrapping_add((a & 0xffff) * (b & 0xffff)).wrapping_add((a >> 16) * (b >> 16))
        }),
        _ => return None,
    })
}

fn bits(name: &str) -> Option<Op> {
    let found = |bits: u32, position: u32| if bits == 0 { u32::MAX } else { position };
    let ones = |width: u32| 1u32.wrapping_shl(width).wrapping_sub(1);
    Some(match name {
        "mov_b32" => unary(|a: u32| a),
        "cndmask_b32" => ternary(|a: u32, b: u32, Bit(second)| if second { b } else { a }),
        "not_b32" => unary(|a: u32| !a),
        "and_b32" => binary(|a: u32, b: u32| a & b),
        "or_b32" => binary(|a: u32, b: u32| a | b),
        "xor_b32" => binary(|a: u32, b: u32| a ^ b),
        "xnor_b32" => binary(|a: u32, b: u32| !(a ^ b)),
        "or3_b32" => ternary(|a: u32, b: u32, c: u32| a | b | c),
        "xor3_b32" => ternary(|a: u32, b: u32, c: u32| a ^ b ^ c),
        "and_or_b32" => ternary(|a: u32, b: u32, c: u32| a & b | c),
        "xad_u32" => ternary(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        "lshlrev_b32" => binary(|by: u32, a: u32| a.wrapping_shl(by)),
        "lshrrev_b32" => binary(|by: u32, a: u32| a.wrapping_shr(by)),
        "ashrrev_i32" => binary(|by: u32, a: i32| a.wrapping_shr(by)),
        "lshlrev_b64" => binary(|by: u32, a: u64| a.wrapping_shl(by)),
        "lshrrev_b64" => binary(|by: u32, a: u64| a.wrapping_shr(by)),
        "ashrrev_i64" => binary(|by: u32, a: i64| a.wrapping_shr(by)),
        "lshl_or_b32" => ternary(|a: u32, by: u32, c: u32| a.wrapping_shl(by) | c),
        "lshl_add_u32" => ternary(|a: u32, by: u32, c: u32| a.wrapping_shl(by).wrapping_add(c)),
        "add_lshl_u32" => ternary(|a: u32, b: u32, by: u32| a.wrapping_add(b).wrapping_shl(by)),
        "bfe_u32" => ternary(move |a: u32, at: u32, width| a.wrapping_shr(at) & ones(width)),
        "bfe_i32" => ternary(|a: i32, at: u32, width: u32| match width & 31 {
            0 => 0,
            width => a.wrapping_shr(at) << (32 - width) >> (32 - width),
        }),
        "bfi_b32" => ternary(|mask: u32, a: u32, b: u32| mask & a | !mask & b),
        "bfm_b32" => binary(move |width, at: u32| ones(width).wrapping_shl(at)),
        "bfrev_b32" => unary(u32::reverse_bits),
        "alignbit_b32" => ternary(|high, low, by: u16| (join(low, high) >> (by & 31)) as u32),
        "alignbyte_b32" => ternary(|high, low, by: u16| (join(low, high) >> (by % 4 * 8)) as u32),
        "perm_b32" => ternary(permute_bytes),
        "bcnt_u32_b32" => binary(|a: u32, b: u32| a.count_ones().wrapping_add(b)),
        "ffbh_u32" | "clz_i32_u32" => unary(move |a: u32| found(a, a.leading_zeros())),
        "ffbl_b32" | "ctz_i32_b32" => unary(move |a: u32| found(a, a.trailing_zeros())),
        "ffbh_i32" | "cls_i32" => unary(move |a: i32| {
            let unlike_sign = (a ^ a >> 31) as u32;
            found(unlike_sign, unlike_sign.leading_zeros())
        }),
        _ => return None,
    })
}

/// The names without `_nc` are those of the packed forms.
fn narrow(name: &str) -> Option<Op> {
    Some(match name {
        "mov_b16" => unary(|a: u16| a),
        "cndmask_b16" => ternary(|a: u16, b: u16, Bit(second)| if second { b } else { a }),
        "not_b16" => unary(|a: u16| !a),
        "and_b16" => binary(|a: u16, b: u16| a & b),
        "or_b16" => binary(|a: u16, b: u16| a | b),
        "xor_b16" => binary(|a: u16, b: u16| a ^ b),
        "add_nc_u16" | "add_nc_i16" | "add_u16" | "add_i16" => binary(u16::wrapping_add),
        "sub_nc_u16" | "sub_nc_i16" | "sub_u16" | "sub_i16" => binary(u16::wrapping_sub),
        "mul_lo_u16" => binary(u16::wrapping_mul),
        "mad_u16" | "mad_i16" => {
            ternary(|a: u16, b: u16, c: u16| a.wrapping_mul(b).wrapping_add(c))
        }
        "mad_u32_u16" => ternary(|a: u16, b: u16, c: u32| c.wrapping_add(a as u32 * b as u32)),
        "mad_i32_i16" => ternary(|a: i16, b: i16, c: i32| c.wrapping_add(a as i32 * b as i32)),
        "lshlrev_b16" => binary(|by: u16, a: u16| a << (by & 15)),
        "lshrrev_b16" => binary(|by: u16, a: u16| a >> (by & 15)),
        "ashrrev_i16" => binary(|by: u16, a: i16| a >> (by & 15)),
        "min_u16" => binary(u16::min),
        "max_u16" => binary(u16::max),
        "min_i16" => binary(i16::min),
        "max_i16" => binary(i16::max),
        "min3_u16" => ternary(|a: u16, b: u16, c: u16| a.min(b).min(c)),
        "max3_u16" => ternary(|a: u16, b: u16, c: u16| a.max(b).max(c)),
        "min3_i16" => ternary(|a: i16, b: i16, c: i16| a.min(b).min(c)),
        "max3_i16" => ternary(|a: i16, b: i16, c: i16| a.max(b).max(c)),
        "med3_u16" => ternary(median::<u16>),
        "med3_i16" => ternary(median::<i16>),
        "cvt_u32_u16" => unary(|a: u16| u32::from(a)),
        "cvt_i32_i16" => unary(|a: i16| i32::from(a)),
        "cvt_pk_u16_u32" => binary(|a: u32, b: u32| a.min(0xffff) | b.min(0xffff) << 16),
        "cvt_pk_i16_i32" => binary(|a: i32, b: i32| {
            a.clamp(-0x8000, 0x7fff) & 0xffff | b.clamp(-0x8000, 0x7fff) << 16
        }),
        _ => return None,
    })
}

#[inline(always)]
fn add_with_carry(a: u32, b: u32, Bit(carry): Bit) -> (u32, bool) {
    let partial = a.wrapping_add(b);
    let sum = partial.wrapping_add(carry.into());
    (sum, (partial < a) | (sum < partial))
}

#[inline(always)]
fn sub_with_borrow(a: u32, b: u32, Bit(borrow): Bit) -> (u32, bool) {
    (a.wrapping_sub(b).wrapping_sub(borrow.into()), (a < b) | ((a == b) & borrow))
}

fn median<T: Ord + Copy>(a: T, b: T, c: T) -> T {
    a.min(b).max(a.max(b).min(c))
}

/// This is not inlined: 32 copies of it would cost more compile time than they save in run time.
#[inline(never)]
fn permute_bytes(high: u32, low: u32, selectors: u32) -> u32 {
    let bytes = join(low, high).to_le_bytes();
    u32::from_le_bytes(selectors.to_le_bytes().map(|selector| match usize::from(selector) {
        index @ 0..8 => bytes[index],
        index @ 8..12 => (bytes[2 * (index - 8) + 1] as i8 >> 7) as u8,
        12 => 0,
        _ => 0xff,
    }))
}
