//! The kernel that reduces any of a tensor's dimensions.

use super::tiling::{Matrix, Tiling};
use super::walk::{Axis, Walk};
use super::{Blend, Operand, ensure_same_precision};
use crate::prelude::*;

kernel_args! {
    "reduction";
    const MERGE_SUM: u32 = 0;
    const MERGE_PRODUCT: u32 = 1;
    /// Of equal elements it takes the first, and NaN counts as the largest.
    const MERGE_LARGEST: u32 = 2;
    /// The maximum, and the sum of e^(x − maximum).
    const MERGE_SOFTMAX: u32 = 3;
    /// What is done to each element first. A square or a negation is undone on the result.
    const MAP_MAGNITUDE: u32 = 1;
    const MAP_SQUARE: u32 = 2;
    const MAP_NEGATE: u32 = 4;
    const MAP_SKIP_ZERO: u32 = 8;
    const MAP_SKIP_NAN: u32 = 16;
    ---
    struct ReductionArgs {
        tiling: Tiling,
        /// Goes through x, y and the indices.
        kept: Walk,
        /// Goes through x. Its second address is the element's index.
        reduced: Walk,
        x: u64,
        y: u64,
        indices: u64,
        /// From an element of y to its softmax's sum, in bytes.
        weight_offset: u64,
        /// Three accumulators for each `[column][split]`, in place of x or of y.
        partials_in: u64,
        partials_out: u64,
        partial_count: u64,
        divisor: f64,
        alpha: f64,
        beta: f64,
        /// From one lane's index to the next one's.
        index_step: u32,
        x_element: u32,
        y_element: u32,
        merge: u32,
        map: u32,
        padding: u32,
    }
}

kernels! {
    REDUCTION: ReductionArgs, 256 =
        c"reduction_f32" c"reduction_f64";
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reduction {
    pub merge: u32,
    pub map: u32,
    pub averages: bool,
    /// Where to store each extreme's place among the reduced elements, or null.
    pub indices: u64,
    pub weight_offset: u64,
}

impl Reduction {
    pub(super) fn sum() -> Self {
        Self { merge: MERGE_SUM, ..Self::default() }
    }

    fn args(&self, compute_units: u64, x: &Operand, y: &Operand) -> Result<ReductionArgs> {
        ensure_valid(y.broadcasts_to(x), "a size of the result is neither 1 nor the input's")?;
        ensure_same_precision(x, y)?;
        let count = x.tensor.count() / y.tensor.count();
        ensure_supported(self.indices == 0 || count < 1 << 32, "the indices overflow 32 bits")?;
        let (mut kept, mut reduced) = (Vec::new(), Vec::new());
        let (mut index_bytes, mut index) = if self.indices == 0 { (0, 0) } else { (4, 1) };
        for dimension in (0..x.tensor.rank()).rev() {
            let mut axis = Axis::of(x, dimension, &[*x, *y]);
            if y.sizes()[dimension] > 1 {
                (axis.strides[2], index_bytes) = (index_bytes, index_bytes * axis.size);
                kept.push(axis);
            } else {
                (axis.strides[1], index) = (index, index * axis.size);
                reduced.push(axis);
            }
        }
        let (kept, narrow) = (Walk::in_memory_order(kept), Walk::in_memory_order(reduced));
        let rows_first = kept.rank == 0 || narrow.strides[0][0] < kept.strides[0][0];
        let reduced = narrow.widened(&[*x]);
        let (columns, rows) = (kept.places, reduced.places);
        Ok(ReductionArgs {
            tiling: Matrix { columns, rows, rows_first, run: 32, compute_units }.for_merging(),
            kept,
            reduced,
            x: x.address,
            y: y.address,
            indices: self.indices,
            weight_offset: self.weight_offset,
            divisor: if self.averages { count as f64 } else { 1.0 },
            index_step: narrow.strides[0][1] as u32,
            x_element: x.element as u32,
            y_element: y.element as u32,
            merge: self.merge,
            map: self.map,
            ..ReductionArgs::default()
        })
    }

    /// The bytes that [`Reduction::run`] takes.
    pub(super) fn partials(&self, compute_units: u64, x: &Operand, y: &Operand) -> Result<u64> {
        self.args(compute_units, x, y).map(|args| partial_bytes(&args.tiling, x.element))
    }

    /// Reduces each dimension in which y has size 1.
    pub(super) fn run(&self, call: &mut Call, x: Operand, blend: Blend, y: Operand) -> Result<()> {
        let args = self.args(call.target().compute_units(), &x, &y)?;
        let (tiling, kernel) = (args.tiling, kernel::for_type(REDUCTION, x.element));
        let (partials, partial_count) =
            (call.take(partial_bytes(&tiling, x.element))?, tiling.splits);
        let args = ReductionArgs { alpha: blend.alpha, beta: blend.beta, partial_count, ..args };
        call.launch(kernel, tiling.blocks(), ReductionArgs { partials_out: partials, ..args })?;
        if partials == 0 {
            return Ok(());
        }
        let tiling = tiling.of_partials();
        call.launch(
            kernel,
            tiling.blocks(),
            ReductionArgs { tiling, partials_in: partials, ..args },
        )
    }
}

fn partial_bytes(tiling: &Tiling, element: Type) -> u64 {
    if tiling.splits == 1 { 0 } else { tiling.columns * tiling.splits * 3 * element.size().max(4) }
}
