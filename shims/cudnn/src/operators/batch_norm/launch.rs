//! Runs batch normalisation on packed tensors, in one to three launches of one kernel.

use crate::operators::tiling::{Matrix, Tiling};
use crate::operators::walk::lanes;
use crate::prelude::*;

kernel_args! {
    "batch_norm";
    ---
    /// An array with an element for each channel, blended with alpha and beta. It may be null.
    struct ChannelResult {
        address: u64,
        alpha: f64,
        beta: f64,
    }
    /// The tensors are `[outer][channels][inner]`. A column of the tiling is a channel, or with an
    /// `inner` of 1, a thread's lanes of channels.
    struct BatchNormArgs {
        tiling: Tiling,
        /// The rows of the tiling that make up `inner`.
        places: Divisor,
        /// From one of a thread's rows to its next, and the rest of that step if it leaves `inner`.
        step_places: u64,
        step_bytes: u64,
        wrap_bytes: u64,
        channels: u64,
        inner: u64,
        x: u64,
        /// Null unless the output is the gradient.
        dy: u64,
        /// Null if only the results are wanted.
        output: u64,
        scale: u64,
        bias: u64,
        /// Null if the kernel is to find them. `spread` is the variance, or for the gradient, the
        /// inverse of the standard deviation.
        mean: u64,
        spread: u64,
        /// Moments as `[split][channel]`. A launch that writes them does nothing more.
        partials_in: u64,
        partial_count: u64,
        partials_out: u64,
        /// The mean, the sum of squared deviations, the mean again, and the inverse of the standard
        /// deviation. For the gradient, the first two are those of the bias and the scale.
        results: [ChannelResult; 4],
        inverse_count: f64,
        epsilon: f64,
        alpha: f64,
        beta: f64,
        element: u32,
        measures: u32,
    }
}

kernels! {
    BATCH_NORM: BatchNormArgs, 256 =
        c"batch_norm_f32" c"batch_norm_f64";
}

/// Packed tensors, as `[outer][channels][inner]`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Packing {
    pub element: Type,
    pub outer: u64,
    pub channels: u64,
    pub inner: u64,
    pub compute_units: u64,
}

impl Packing {
    /// The elements in each channel.
    pub(super) fn count(&self) -> u64 {
        self.outer * self.inner
    }

    fn places(&self) -> u64 {
        self.inner.div_ceil(lanes(self.element))
    }

    fn matrix(&self) -> Matrix {
        let columns = match self.inner {
            1 => self.channels.div_ceil(lanes(self.element)),
            _ => self.channels,
        };
        // With only a few elements in `inner`, the next channel is nearer than the next image.
        let rows_first = self.places() >= 4;
        let run = if rows_first { self.places().min(64).next_power_of_two() } else { 16 };
        let rows = self.outer * self.places();
        Matrix { columns, rows, rows_first, run, compute_units: self.compute_units }
    }

    /// The bytes that [`Packing::measure_and_apply`] takes for each round of partial results.
    pub(super) fn partials(&self) -> [u64; 2] {
        let tiling = self.matrix().for_merging();
        let bytes = 3 * self.channels * self.element.size().max(4);
        // Each block merges its channels' partial results for itself, unless there are many.
        let is_many = tiling.splits > 2 * tiling.block_rows();
        [if tiling.splits > 1 { tiling.splits * bytes } else { 0 }, if is_many { bytes } else { 0 }]
    }

    fn launch(&self, call: &Call, tiling: Tiling, args: BatchNormArgs) -> Result<()> {
        let (places, step) = (self.places(), tiling.block_rows());
        let place_bytes = lanes(self.element) * self.element.size();
        let image_bytes = self.channels * self.inner * self.element.size();
        let args = BatchNormArgs {
            tiling,
            places: Divisor::new(places),
            step_places: step % places,
            step_bytes: (step / places).wrapping_mul(image_bytes) + step % places * place_bytes,
            wrap_bytes: image_bytes.wrapping_sub(places * place_bytes),
            channels: self.channels,
            inner: self.inner,
            inverse_count: 1.0 / self.count() as f64,
            element: self.element as u32,
            ..args
        };
        call.launch(kernel::for_type(BATCH_NORM, self.element), tiling.blocks(), args)
    }

    pub(super) fn apply(&self, call: &Call, args: BatchNormArgs) -> Result<()> {
        self.launch(call, self.matrix().for_mapping(), args)
    }

    pub(super) fn measure_and_apply(&self, call: &mut Call, args: BatchNormArgs) -> Result<()> {
        let tiling = self.matrix().for_merging();
        let mut next = BatchNormArgs { measures: 1, ..args };
        for (bytes, round) in self.partials().into_iter().zip([tiling, tiling.of_partials()]) {
            if bytes > 0 {
                let partials = call.take(bytes)?;
                self.launch(call, round, BatchNormArgs { partials_out: partials, ..next })?;
                next = BatchNormArgs { partials_in: partials, partial_count: round.splits, ..args };
            }
        }
        self.launch(call, tiling, next)
    }
}
