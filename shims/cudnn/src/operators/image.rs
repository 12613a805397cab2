//! Tensors as the kernels that work on neighbourhoods see them: N, C, depth, height and width.

use super::Operand;
use crate::prelude::*;

kernel_args! {
    "image";
    ---
    struct Image {
        address: u64,
        sizes: [u64; 5],
        /// In bytes.
        strides: [u64; 5],
    }
    /// Gives each thread five coordinates.
    struct ImageThreads {
        sizes: [Divisor; 5],
        count: u64,
        /// Whether neighbouring threads differ in their channel, not their column.
        channels_last: u64,
    }
}

impl Image {
    /// With fewer than three spatial dimensions, the first ones have size 1.
    pub(super) fn of(operand: &Operand) -> Result<Self> {
        let rank = operand.tensor.rank();
        ensure_supported((3..=5).contains(&rank), "the tensors must have 3 to 5 dimensions")?;
        let mut image = Self { address: operand.address, sizes: [1; 5], strides: [0; 5] };
        for axis in 0..rank {
            let index = if axis < 2 { axis } else { axis + 5 - rank };
            image.sizes[index] = operand.sizes()[axis] as u64;
            image.strides[index] = operand.stride(axis);
        }
        Ok(image)
    }

    pub(super) fn is_channels_last(&self) -> bool {
        let step = self.strides[1];
        step != 0 && self.strides[2..].iter().all(|&stride| stride == 0 || stride > step)
    }

    /// Threads in this image's order in memory, with `channels` of them for each pixel.
    pub(super) fn threads(&self, channels: u64) -> ImageThreads {
        let mut sizes = self.sizes;
        sizes[1] = channels;
        let (count, channels_last) = (sizes.iter().product(), self.is_channels_last().into());
        ImageThreads { sizes: sizes.map(Divisor::new), count, channels_last }
    }
}
