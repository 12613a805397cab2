//! The temporary D of a trial run, and the comparison of two routes' results.

use half::{bf16, f16};
use shimforge_common::hip::{self, memory::DeviceMemory};

use crate::gemm::problem::Problem;
use crate::pointer::{Ptr, Stream};
use crate::status::{Error, Result};
use crate::types::Type;

/// A large result is compared in this many pieces, from its first element to its last.
const PIECES: usize = 16;
const PIECE_BYTES: usize = 32 << 10;

pub(super) struct Output {
    memory: DeviceMemory,
    ty: Type,
}

impl Output {
    pub(super) fn new(&Problem { m, n, batch, d, .. }: &Problem) -> Result<Self> {
        let bytes = || {
            let (rows, columns) = d.op.apply(m, n);
            let last_column = d.ld.checked_mul(columns - 1)?;
            let elements = d.stride.checked_mul(batch - 1)?.checked_add(last_column)?;
            usize::try_from(elements.checked_add(rows)?.checked_mul(d.ty.size())?).ok()
        };
        let bytes = bytes().ok_or(Error::no_memory("a copy of D is too large"))?;
        Ok(Self { memory: DeviceMemory::new(bytes)?, ty: d.ty.real() })
    }

    pub(super) fn address(&self) -> Ptr {
        self.memory.address().into()
    }

    /// Fills it with NaN, so that a route cannot pass on what the last one wrote.
    pub(super) fn erase(&self, stream: Stream) -> Result<()> {
        // SAFETY: the memory is ours, and has this size.
        unsafe { hip::fill(self.memory.address(), 0xFF, self.memory.bytes, stream) }
    }

    pub(super) fn sample(&self, stream: Stream) -> Result<Sample> {
        let (total, size) = (self.memory.bytes, self.ty.size() as usize);
        let (pieces, length) =
            if total > PIECES * PIECE_BYTES { (PIECES, PIECE_BYTES) } else { (1, total) };
        let mut bytes = vec![0_u8; pieces * length];
        for (index, piece) in bytes.chunks_mut(length.max(1)).enumerate() {
            let start = (total - length) / size * index / (PIECES - 1) * size;
            // SAFETY: `start` is at most `total - length`, so the piece lies within our memory.
            unsafe { hip::download(piece, self.memory.address().offset(start as i64), stream) }?;
        }
        Ok(Sample::decode(self.ty, &bytes))
    }
}

pub(super) struct Sample {
    values: Vec<f64>,
    /// What rounding and the order of the sums can explain, as a share of the largest value.
    tolerance: f64,
}

impl Sample {
    fn decode(ty: Type, bytes: &[u8]) -> Self {
        fn each<const N: usize>(bytes: &[u8], convert: fn([u8; N]) -> f64) -> Vec<f64> {
            bytes.as_chunks().0.iter().copied().map(convert).collect()
        }
        let (values, tolerance) = match ty.real() {
            Type::F16 => (each(bytes, |it| f16::from_le_bytes(it).into()), 2e-3),
            Type::BF16 => (each(bytes, |it| bf16::from_le_bytes(it).into()), 1.6e-2),
            Type::F32 => (each(bytes, |it| f32::from_le_bytes(it).into()), 1e-4),
            Type::F64 => (each(bytes, f64::from_le_bytes), 1e-10),
            Type::I32 => (each(bytes, |it| i32::from_le_bytes(it).into()), 0.0),
            // Results of eight bits must be the same bits.
            _ => (each(bytes, |it| i8::from_le_bytes(it).into()), 0.0),
        };
        Self { values, tolerance }
    }

    fn largest(&self) -> f64 {
        self.values.iter().filter(|it| it.is_finite()).fold(0.0, |most, it| it.abs().max(most))
    }

    pub(super) fn is_blank(&self) -> bool {
        self.largest() == 0.0
    }

    pub(super) fn agrees_with(&self, expected: &Self) -> bool {
        let allowed = expected.tolerance * expected.largest();
        self.values.iter().zip(&expected.values).all(|(&got, &want)| {
            got == want || (got - want).abs() <= allowed || (got.is_nan() && want.is_nan())
        })
    }
}

#[cfg(test)]
#[test]
fn results_agree_only_within_rounding() {
    let sample =
        |values: [f32; 4]| Sample::decode(Type::F32, values.map(f32::to_le_bytes).as_flattened());
    let (gap, huge) = (f32::NAN, f32::INFINITY);
    let agrees = |values| sample(values).agrees_with(&sample([100.0, 1.0, gap, huge]));
    assert!(agrees([100.001, 1.001, gap, huge]));
    assert!(!agrees([100.0, 1.1, gap, huge]), "a wrong number");
    assert!(!agrees([100.0, gap, gap, huge]), "an unwritten element");
    assert!(!agrees([100.0, 1.0, 0.0, huge]), "a write between the columns");
    assert!(!agrees([100.0, 1.0, gap, -huge]));
    assert!(sample([0.0, -0.0, gap, huge]).is_blank());
    assert!(!sample([0.0, 0.0, 0.0, 1e-9]).is_blank());
}
