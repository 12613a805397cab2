//! The parameters of the kernels in `hip/rnn`.

use crate::prelude::*;

const _: () = assert!(RNN_FORWARD[0].threads == STEP_THREADS);

kernel_args! {
    "rnn";
    const STEP_THREADS: u32 = 256;
    const CELL_RELU: u32 = 0;
    const CELL_TANH: u32 = 1;
    const CELL_LSTM: u32 = 2;
    const CELL_GRU: u32 = 3;
    /// A step has both stages, in one launch unless a projection comes between them.
    const STAGE_CELL: u32 = 1;
    const STAGE_OUTPUT: u32 = 2;
    ---
    /// Copies a matrix for each direction into panels. A null `from` gives zeros.
    struct Pack {
        from: u64,
        to: u64,
        /// In elements. Row `gate * units + unit` belongs to that gate of that unit.
        direction_stride: u64,
        row_stride: u64,
        depth_stride: u64,
        depth: u64,
        depth_quads: Divisor,
        panels: Divisor,
        directions: u32,
        gates: u32,
        units: u32,
        panel_units: u32,
        width: u32,
        width_shift: u32,
        element: u32,
    }
    /// Panels of weights times panels of the batch.
    struct Product {
        weights: u64,
        operand: u64,
        by_row_panels: Divisor,
        by_column_panels: Divisor,
        column_panels: u32,
        directions: u32,
        units: u32,
        batch: u32,
        depth: u32,
        panel_units: u32,
        /// The logarithms of the number of threads along a tile's rows, and along its columns.
        row_shift: u32,
        column_shift: u32,
        /// For each direction, how many sequences need the product. A panel past them gets zeros.
        needed: [u32; 2],
    }
    /// A state, as one step reads and writes it. Null reads as zeros, and is not written.
    struct Carried {
        from: u64,
        to: u64,
        from_element: u32,
        to_element: u32,
    }
    /// In the backward pass, `y`, `h` and `c` are their gradients.
    struct Step {
        product: Product,
        /// Null if every sequence has all the `steps`.
        lengths: u64,
        /// For each direction, the row of the first sequence at its `time`.
        first_row: [u64; 2],
        row_stride: u64,
        /// The input's bias and the recurrent one. Either may be null.
        biases: [u64; 2],
        bias_stride: u64,
        /// These three are as in `Saved`.
        gates: u64,
        memory: u64,
        slopes: u64,
        /// Rows for the stage to keep one more value in, or null.
        saved: u64,
        /// The previous step's output: panels in the forward pass, and rows in the backward one.
        previous: u64,
        /// The panels that the next launch multiplies.
        next: u64,
        y: u64,
        h: Carried,
        c: Carried,
        /// For the padding of `y`, and for the final state of an empty sequence.
        y_fill: f64,
        fill: f64,
        clip: [f64; 2],
        time: [u32; 2],
        steps: u32,
        /// Whether a sequence has rows past its end.
        padded: u32,
        cell: u32,
        gate_count: u32,
        stages: u32,
        training: u32,
        clips_nan: u32,
        element: u32,
        y_element: u32,
    }
    /// A row of `from` has `terms` parts. Their sum is repeated along the same row of `to`.
    struct Rows {
        from: u64,
        to: u64,
        count: u64,
        /// If this is not null, the padding gets `fill`. If `from` is null, everything does.
        lengths: u64,
        fill: f64,
        width: Divisor,
        term_width: Divisor,
        /// The size of the batch, or with `batch_major`, the number of steps.
        inner_rows: Divisor,
        batch_major: u32,
        terms: u32,
        from_element: u32,
        to_element: u32,
    }
}

kernels! {
    RNN_PACK: Pack, 256 = c"rnn_pack_f32" c"rnn_pack_f64";
    RNN_FORWARD: Step, 256 = c"rnn_forward_f32" c"rnn_forward_f64";
    RNN_BACKWARD: Step, 256 = c"rnn_backward_f32" c"rnn_backward_f64";
    RNN_ROWS: Rows, 256 = c"rnn_rows_f32" c"rnn_rows_f64";
}
