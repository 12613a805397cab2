//! `v_trig_preop_f64`, which sin and cos use for the range reduction of a large argument.

use crate::number::ldexp;

/// The binary digits of 2/π, from the first after the point.
const DIGITS: [u64; 19] = [
    0xa2f9_836e_4e44_1529,
    0xfc27_57d1_f534_ddc0,
    0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0,
    0x0649_2eea_09d1_921c,
    0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41,
    0x3991_d639_8353_39f4,
    0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f,
    0x6d36_7ecf_27cb_09b7,
    0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea,
    0x6bfb_5fb1_1f8d_5d08,
    0x5603_3046_fc7b_6bab,
];

/// One of the 53-bit pieces of 2/π. They start at the first digit that matters for `argument`.
pub(crate) fn two_over_pi(argument: f64, piece: u32) -> f64 {
    let exponent = (argument.to_bits() >> 52 & 0x7ff) as usize;
    let skipped = 53 * (piece as usize & 31) + exponent.saturating_sub(1077);
    let word = |index: usize| u128::from(DIGITS.get(skipped / 64 + index).copied().unwrap_or(0));
    let digits = (word(0) << 64 | word(1)) << (skipped % 64) >> (128 - 53);
    // The caller scales a huge argument down, so that the pieces do not underflow.
    let scale = if exponent >= 1968 { 128 } else { 0 };
    ldexp(digits as f64, scale - 53 - skipped as i32)
}
