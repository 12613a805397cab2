//! A batch of sequences, as an RNN data descriptor describes it. Each step of a sequence is a row.

use std::sync::Arc;

use crate::prelude::*;
use crate::tensor::element;

/// NVIDIA's limit.
const MAX_STEPS: i32 = 65_535;

#[derive(Clone)]
pub(crate) struct Sequences {
    pub data_type: cudnnDataType_t,
    pub layout: cudnnRNNDataLayout_t,
    pub steps: u64,
    pub width: u64,
    pub lengths: Arc<[i32]>,
    /// The bytes of the padding's value, in `data_type`.
    pub fill: [u8; 8],
}

impl Default for Sequences {
    fn default() -> Self {
        let (data_type, layout) = (CUDNN_DATA_FLOAT, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED);
        Self { data_type, layout, steps: 0, width: 0, lengths: Arc::default(), fill: [0; 8] }
    }
}

descriptor!(
    DataDesc = Sequences as cudnnRNNDataDescriptor_t,
    cudnnCreateRNNDataDescriptor,
    cudnnDestroyRNNDataDescriptor
);

/// The rows at one time.
#[derive(Clone, Copy)]
pub(super) struct Time {
    pub first_row: u64,
    /// One more than the number of the last sequence that is this long.
    pub sequences: u32,
}

impl Sequences {
    pub(super) fn batch(&self) -> u64 {
        self.lengths.len() as u64
    }

    pub(super) fn is_packed(&self) -> bool {
        self.layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED
    }

    pub(super) fn is_batch_major(&self) -> bool {
        self.layout == CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED
    }

    pub(super) fn is_ragged(&self) -> bool {
        self.lengths.iter().any(|&length| length as u64 != self.steps)
    }

    pub(super) fn has_padding(&self) -> bool {
        !self.is_packed() && self.is_ragged()
    }

    pub(super) fn rows(&self) -> u64 {
        match self.is_packed() {
            true => self.lengths.iter().map(|&length| length as u64).sum(),
            false => self.steps * self.batch(),
        }
    }

    /// From one sequence's row to the next one's, at the same time.
    pub(super) fn row_stride(&self) -> u64 {
        if self.is_batch_major() { self.steps } else { 1 }
    }

    pub(super) fn times(&self) -> Vec<Time> {
        let (mut next_row, mut sequences) = (0, self.lengths.len());
        Vec::from_iter((0..self.steps).map(|time| {
            let running = self.lengths[..sequences].iter().rposition(|&it| it as u64 > time);
            sequences = running.map_or(0, |last| last + 1);
            let first_row = next_row;
            next_row += match self.layout {
                CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED => sequences as u64,
                CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED => self.batch(),
                _ => 1,
            };
            Time { first_row, sequences: sequences as u32 }
        }))
    }

    pub(super) fn fill(&self) -> f64 {
        let bits = u64::from_le_bytes(self.fill);
        match self.data_type {
            CUDNN_DATA_DOUBLE => f64::from_bits(bits),
            CUDNN_DATA_FLOAT => f32::from_bits(bits as u32).into(),
            CUDNN_DATA_BFLOAT16 => f32::from_bits((bits as u32) << 16).into(),
            _ => from_half(bits as u16),
        }
    }

    /// Checks that `other` has the same rows, of this width.
    pub(super) fn ensure_matches(&self, other: &Self, width: u64) -> Result<()> {
        ensure_valid(other.width == width, "a sequence's vector size is not the RNN's")?;
        ensure_valid(other.data_type == self.data_type, "the sequences differ in type")?;
        let same = (other.layout, other.steps) == (self.layout, self.steps);
        ensure_valid(same && other.lengths == self.lengths, "x and y differ in layout or lengths")
    }
}

fn from_half(bits: u16) -> f64 {
    let (exponent, fraction) = (i32::from(bits >> 10 & 31), f64::from(bits & 1023));
    let magnitude = match exponent {
        0 => fraction * 2_f64.powi(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (1024.0 + fraction) * 2_f64.powi(exponent - 25),
    };
    if bits >> 15 == 0 { magnitude } else { -magnitude }
}

#[cfg(test)]
#[test]
fn every_half_is_decoded() {
    for bits in 0..=u16::MAX {
        let (got, want) = (from_half(bits), half::f16::from_bits(bits).to_f64());
        assert!(got.to_bits() == want.to_bits() || (got.is_nan() && want.is_nan()), "{bits:#x}");
    }
}

exports! {
    via "host"
    cudnnSetRNNDataDescriptor(
        data: DataDesc, data_type: cudnnDataType_t, layout: cudnnRNNDataLayout_t, steps: i32,
        batch: i32, width: i32, lengths: In<i32>, padding: RawPtr,
    ) => data.set(|| {
        ensure_valid((0..=2).contains(&layout.0), "there is no such layout")?;
        ensure_valid(steps.min(batch).min(width) > 0, "a size is not positive")?;
        ensure_supported(steps <= MAX_STEPS, "a sequence has at most 65,535 steps")?;
        let mut fill = [0; 8];
        let size = element(data_type)?.size() as usize;
        for (index, byte) in fill[..size].iter_mut().enumerate().filter(|_| !padding.is_null()) {
            // SAFETY: it points at one element of this type.
            *byte = unsafe { padding.read(index) }?;
        }
        // SAFETY: the array has an element for each sequence.
        let lengths = unsafe { read_array(lengths, batch as usize) }?;
        let fit = lengths.iter().all(|length| (0..=steps).contains(length));
        ensure_valid(fit, "a sequence's length is negative, or more than the maximum")?;
        if layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED {
            let sorted = lengths.is_sorted_by(|longer, shorter| longer >= shorter);
            let spans = lengths[0] == steps && !lengths.contains(&0);
            ensure_valid(sorted && spans, "packed lengths must fall from the maximum, above 0")?;
        }
        let (steps, width, lengths) = (steps as u64, width as u64, lengths.into());
        Ok(Sequences { data_type, layout, steps, width, lengths, fill })
    });
    cudnnGetRNNDataDescriptor(
        data: DataDesc, data_type: Out<cudnnDataType_t>, layout: Out<cudnnRNNDataLayout_t>,
        steps: Out<i32>, batch: Out<i32>, width: Out<i32>, requested: i32, lengths: Out<i32>,
        padding: RawPtr,
    ) => {
        let data = data.get()?;
        ensure_valid(requested >= 0, "the number of lengths is negative")?;
        data_type.write(data.data_type)?;
        layout.write(data.layout)?;
        steps.write(data.steps as i32)?;
        batch.write(data.batch() as i32)?;
        width.write(data.width as i32)?;
        let padded = data.lengths.iter().copied().chain(std::iter::repeat(0));
        // SAFETY: the array has `requested` elements, and `padding` has one of the data's type.
        unsafe {
            write_array(lengths, padded.take(requested as usize))?;
            padding.write_bytes(&data.fill[..element(data.data_type)?.size() as usize])
        }
    };
}
