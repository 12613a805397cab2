//! The benchmarks' inputs, and the check of a result against sums in f64.

use anyhow::{Context, Result, ensure};
use half::{bf16, f16};

/// How many elements of a result the CPU computes.
const SAMPLES: usize = 128;

#[derive(Clone, Copy)]
pub(super) struct Type {
    pub name: &'static str,
    /// In bytes.
    pub size: usize,
    /// Its numbers in `cudaDataType` and `cudnnDataType_t`.
    pub cuda: i64,
    pub cudnn: i64,
    /// The error that is allowed, as a share of an element's size plus that of a typical one.
    tolerance: f64,
    to_bits: fn(f32) -> u32,
    from_bytes: fn(&[u8]) -> f32,
}

const TYPES: [Type; 3] = [
    Type {
        name: "f32",
        size: 4,
        cuda: 0,
        cudnn: 0,
        tolerance: 1e-5,
        to_bits: f32::to_bits,
        from_bytes: |it| f32::from_le_bytes([it[0], it[1], it[2], it[3]]),
    },
    Type {
        name: "f16",
        size: 2,
        cuda: 2,
        cudnn: 2,
        tolerance: 2e-3,
        to_bits: |it| f16::from_f32(it).to_bits().into(),
        from_bytes: |it| f16::from_le_bytes([it[0], it[1]]).to_f32_const(),
    },
    Type {
        name: "bf16",
        size: 2,
        cuda: 14,
        cudnn: 9,
        tolerance: 1.6e-2,
        to_bits: |it| bf16::from_f32(it).to_bits().into(),
        from_bytes: |it| bf16::from_le_bytes([it[0], it[1]]).to_f32(),
    },
];

/// SplitMix64's mixing. It has no period, so a wrong stride shows.
fn hash(number: u64) -> u64 {
    let mixed = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}

/// The codes of eight neighbouring elements.
fn codes(input: u64, group: usize) -> [u8; 8] {
    hash(group as u64 * 2 + input).to_le_bytes()
}

/// A value in [-1, 1) that every type holds exactly.
fn decode(code: u8) -> f32 {
    f32::from(code.cast_signed()) / 128.0
}

/// An element of input 0 or 1.
pub(super) fn value(input: u64, index: usize) -> f64 {
    decode(codes(input, index / 8)[index % 8]).into()
}

impl Type {
    /// The types with these names, or all if there is none.
    pub(super) fn choose(names: &[String]) -> Result<Vec<Self>> {
        let named = |name: &String| TYPES.into_iter().find(|ty| ty.name == name);
        let chosen = names.iter().map(named).collect::<Option<Vec<_>>>();
        let chosen = chosen.context("--only takes f32, f16 or bf16")?;
        Ok(if chosen.is_empty() { TYPES.into() } else { chosen })
    }

    /// The first `count` elements of input 0 or 1.
    pub(super) fn input(self, input: u64, count: usize) -> Vec<u8> {
        fn fill<const SIZE: usize>(bits: &[u32; 256], input: u64, count: usize) -> Vec<u8> {
            let element = |code: u8| -> [u8; SIZE] {
                std::array::from_fn(|byte| bits[usize::from(code)].to_le_bytes()[byte])
            };
            let groups = (0..count.div_ceil(8)).map(|group| codes(input, group).map(element));
            let mut bytes = Vec::from_iter(groups).into_flattened().into_flattened();
            bytes.truncate(count * SIZE);
            bytes
        }
        let bits = std::array::from_fn(|code| (self.to_bits)(decode(code as u8)));
        if self.size == 2 { fill::<2>(&bits, input, count) } else { fill::<4>(&bits, input, count) }
    }

    /// Requires that every element was written, and that the first, the last and a sample of the
    /// others are as `expected`. Each is a sum of `depth` products.
    pub(super) fn check(
        self,
        result: &[u8],
        depth: usize,
        expected: impl Fn(usize) -> f64,
    ) -> Result<()> {
        let count = result.len() / self.size;
        let got = |index: usize| f64::from((self.from_bytes)(&result[index * self.size..]));
        let unwritten = (0..count).find(|&index| !got(index).is_finite());
        let sampled = (0..SAMPLES as u64).map(|sample| hash(!sample) as usize % count);
        let typical = (depth as f64).sqrt() / 3.0;
        for index in unwritten.into_iter().chain([0, count - 1]).chain(sampled) {
            let (got, want) = (got(index), expected(index));
            let is_close = (got - want).abs() <= self.tolerance * (want.abs() + typical);
            ensure!(is_close, "element {index} is {got:.5}, expected {want:.5}");
        }
        Ok(())
    }
}

#[cfg(test)]
#[test]
fn a_shifted_scaled_or_unwritten_result_fails() {
    for ty in TYPES {
        let mut result = ty.input(1, 1001);
        let check = |result: &[u8], want: fn(usize) -> f64| ty.check(result, 1, want).is_ok();
        assert!(check(&result, |index| value(1, index)));
        assert!(!check(&result, |index| value(0, index)));
        assert!(!check(&result, |index| value(1, index + 1)));
        assert!(!check(&result, |index| value(1, index) * 1.05));
        result[500 * ty.size..][..ty.size].fill(0xFF);
        assert!(!check(&result, |index| value(1, index)));
    }
}
