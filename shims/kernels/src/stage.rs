//! A stage: one kernel over a grid of any size, which a plan turns into launches.

use crate::args::View;
use crate::{Address, Args, Kernel, Matrix, Scalar, Type};

/// No plan asks for more scratch memory than this, unless its target raises the limit.
pub const MAX_SCRATCH_BYTES: u64 = 4 << 20;

const WAVE: u64 = 32;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stage {
    pub kernel: Kernel,
    pub blocks: [u64; 3],
    pub args: Args,
    pub split: Option<Split>,
}

/// Split-K: how to cut a stage's k dimension into slices, whose results a second kernel merges.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Split {
    pub slice_length: u64,
    pub partial: Type,
    pub merge: Kernel,
}

impl Split {
    /// Each slice's result is column-major, padded so that four rows can be stored at once.
    pub(crate) fn slice_bytes(partial: Type, m: u64, n: u64) -> u64 {
        m.next_multiple_of(4).saturating_mul(n).saturating_mul(partial.size())
    }
}

impl Stage {
    pub(crate) fn new(kernel: Kernel, blocks: [u64; 3], args: Args) -> Self {
        Self { kernel, blocks, args, split: None }
    }

    /// A pointwise kernel whose threads each take `rows_per_thread` rows of the result.
    pub(crate) fn pointwise(
        kernel: Kernel,
        mut args: Args,
        rows_per_thread: u64,
        batch: u64,
    ) -> Self {
        let threads = u64::from(kernel.threads());
        let (m, n) = (args.m as u64, args.n as u64);
        // When an input is row-major, a short and wide block uses all of each cache line that it
        // touches.
        let crosses = |view: &View| {
            view.address != 0
                && view.column_stride != 0
                && view.column_stride.unsigned_abs() < view.row_stride.unsigned_abs()
        };
        let tallest = if n > 1 && (crosses(&args.a) || crosses(&args.c)) { 8 } else { threads };
        let needed = m.div_ceil(rows_per_thread);
        let mut row_threads = needed.min(tallest).next_power_of_two();
        // Shorter blocks leave fewer threads idle below the last row, provided that there are
        // enough columns to fill them.
        let many_columns = n >= threads;
        while many_columns && row_threads > WAVE && needed.wrapping_neg() % row_threads >= WAVE {
            row_threads /= 2;
        }
        args.row_threads_log2 = row_threads.ilog2();
        args.columns_per_thread = args.columns_per_thread.max(1);
        let columns = threads / row_threads * u64::from(args.columns_per_thread);
        let blocks = [m.div_ceil(row_threads * rows_per_thread), n.div_ceil(columns), batch];
        Self::new(kernel, blocks, args)
    }

    pub(crate) fn scratch_bytes(&self) -> u64 {
        self.split.map_or(0, |split| {
            let slices = (self.args.k as u64).div_ceil(split.slice_length);
            slices * Split::slice_bytes(split.partial, self.args.m as u64, self.args.n as u64)
        })
    }

    /// Makes this stage write each slice's unscaled result to `scratch`, and returns the merging
    /// stage.
    pub(crate) fn divide(&mut self, split: Split, scratch: Address) -> Self {
        let whole = self.args;
        let (m, n) = (whole.m as u64, whole.n as u64);
        let slices = (whole.k as u64).div_ceil(split.slice_length);
        let length = split.slice_length as i64;
        let slice_bytes = Split::slice_bytes(split.partial, m, n) as i64;
        let partials = Matrix::column_major(scratch, split.partial, m.next_multiple_of(4) as i64);

        self.blocks[2] = slices;
        self.args = Args {
            m: whole.m,
            n: whole.n,
            k: whole.k,
            slice_length: length,
            a: View { batch_stride: whole.a.column_stride.wrapping_mul(length), ..whole.a },
            b: View { batch_stride: whole.b.row_stride.wrapping_mul(length), ..whole.b },
            d: View { batch_stride: slice_bytes, ..partials.view },
            alpha: Scalar::ONE.encode(split.partial, m).0,
            guard: whole.guard,
            flags: whole.flags & Args::SMALLEST
                | if split.partial == Type::I32 { Args::INTEGER_SCALE } else { 0 },
            ..Args::default()
        };

        let merge = Args { k: slices as i64, a: partials.view, b: View::default(), ..whole };
        if split.merge == self.kernel {
            // A vector reduction merges its slices with the same kernel, which reads their results
            // as a row.
            let a = View { column_stride: slice_bytes, ..merge.a };
            Self::new(split.merge, [1; 3], Args { a, ..merge })
        } else {
            Self::pointwise(split.merge, Args { term_stride: slice_bytes, ..merge }, 4, 1)
        }
    }
}

impl Args {
    pub(crate) fn sized([m, n, k]: [u64; 3]) -> Self {
        Self { m: m as i64, n: n as i64, k: k as i64, ..Self::default() }
    }

    pub(crate) fn set_factors(&mut self, alpha: &Scalar, beta: &Scalar, scale: Type) {
        (self.alpha, self.alphas) = alpha.encode(scale, self.m as u64);
        (self.beta, self.betas) = beta.encode(scale, self.m as u64);
        if scale == Type::I32 {
            self.flags |= Self::INTEGER_SCALE;
        }
    }

    /// Transposes the result and every operand that has its shape. It does not change `a` and `b`.
    pub(crate) fn transpose_result(&mut self) {
        (self.m, self.n) = (self.n, self.m);
        for view in [&mut self.c, &mut self.d, &mut self.bias, &mut self.alphas, &mut self.betas] {
            *view = view.transposed();
        }
    }
}
