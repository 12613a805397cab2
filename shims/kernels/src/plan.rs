//! Plans, and how they unfold into launches.

use crate::args::View;
use crate::symmetric::Panels;
use crate::triangular::Blocks;
use crate::{Address, Args, Kernel, Matrix, Scalar, Target, Type};

/// No plan asks for more scratch memory than this.
pub const MAX_SCRATCH_BYTES: u64 = 4 << 20;

const WAVE: u64 = 32;

/// Why the kernels cannot serve a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unsupported(pub &'static str);

impl core::fmt::Display for Unsupported {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str(self.0)
    }
}

impl core::error::Error for Unsupported {}

pub(crate) fn require(holds: bool, reason: &'static str) -> Result<(), Unsupported> {
    if holds { Ok(()) } else { Err(Unsupported(reason)) }
}

/// Kernels index with i64, and round sizes up to whole tiles.
pub(crate) fn require_sizes(sizes: &[u64]) -> Result<(), Unsupported> {
    require(sizes.iter().all(|&size| size < 1 << 62), "a size is 2^62 or more")
}

/// One kernel launch. It needs no dynamic shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    pub kernel: Kernel,
    /// In blocks.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub args: Args,
}

/// The launches that solve one problem.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    target: Target,
    body: Body,
}

#[derive(Clone, Copy, Debug)]
#[expect(clippy::large_enum_variant, reason = "plans live on the stack; boxing would allocate")]
pub(crate) enum Body {
    Stages([Option<Stage>; 2]),
    Triangular(Blocks),
    Symmetric(Panels),
}

impl Plan {
    pub(crate) fn of(target: &Target, stage: Stage) -> Self {
        Self::of_two(target, stage, None)
    }

    pub(crate) fn of_two(target: &Target, first: Stage, second: Option<Stage>) -> Self {
        Self::new(target, Body::Stages([Some(first), second]))
    }

    pub(crate) fn new(target: &Target, body: Body) -> Self {
        Self { target: *target, body }
    }

    /// How much scratch memory lets this plan spread a long sum over the whole GPU. Usually zero.
    pub fn scratch_bytes(&self) -> u64 {
        let Body::Stages(stages) = &self.body else { return 0 };
        stages.iter().flatten().map(Stage::scratch_bytes).max().unwrap_or(0)
    }

    /// The launches, to be enqueued in order on one stream.
    ///
    /// `scratch` is device memory of [`Plan::scratch_bytes`], aligned to 16 bytes, that nothing
    /// else uses until they finish. Its contents do not matter. Every plan also works with `None`,
    /// more slowly and with its sums in another order.
    pub fn launches(&self, scratch: Option<Address>) -> impl Iterator<Item = Launch> + '_ {
        let mut stages = (0..).map_while(|index| self.stage(index));
        let mut current: Option<Pieces> = None;
        let mut pending: Option<Stage> = None;
        let scratch = scratch.filter(|_| self.scratch_bytes() > 0);
        core::iter::from_fn(move || {
            loop {
                if let Some(launch) = current.as_mut().and_then(Pieces::next) {
                    return Some(launch);
                }
                let mut stage = pending.take().or_else(|| stages.next())?;
                if let (Some(split), Some(scratch)) = (stage.split, scratch) {
                    pending = Some(stage.divide(split, scratch));
                }
                current = Some(Pieces::new(stage, self.target.grid_limit));
            }
        })
    }

    fn stage(&self, index: u64) -> Option<Stage> {
        match &self.body {
            Body::Stages(stages) => *stages.get(index as usize)?,
            Body::Triangular(blocks) => blocks.stage(index, &self.target),
            Body::Symmetric(panels) => panels.stage(index, &self.target),
        }
    }
}

/// A kernel over a grid of any size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stage {
    pub kernel: Kernel,
    pub blocks: [u64; 3],
    pub args: Args,
    pub split: Option<Split>,
}

/// How to cut a stage's sum over k into slices, whose results a second kernel merges.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Split {
    pub slice_length: u64,
    pub partial: Type,
    pub merge: Kernel,
}

impl Split {
    /// Each slice's result is column-major, padded so that four rows can be stored at once.
    pub fn slice_bytes(partial: Type, m: u64, n: u64) -> u64 {
        m.next_multiple_of(4).saturating_mul(n).saturating_mul(partial.size())
    }
}

impl Stage {
    pub fn new(kernel: Kernel, blocks: [u64; 3], args: Args) -> Self {
        Self { kernel, blocks, args, split: None }
    }

    /// A pointwise kernel whose threads each take `rows_per_thread` rows of the result.
    pub fn pointwise(kernel: Kernel, mut args: Args, rows_per_thread: u64, batch: u64) -> Self {
        let threads = u64::from(kernel.threads());
        let (m, n) = (args.m as u64, args.n as u64);
        // When an input runs along rows, a squat block uses each cache line that it touches.
        let crosses = |view: &View| {
            view.address != 0
                && view.column_stride != 0
                && view.column_stride.unsigned_abs() < view.row_stride.unsigned_abs()
        };
        let tallest = if n > 1 && (crosses(&args.a) || crosses(&args.c)) { 8 } else { threads };
        let needed = m.div_ceil(rows_per_thread);
        let mut row_threads = needed.min(tallest).next_power_of_two();
        // Shorter blocks leave fewer threads idle below the last row, given columns to fill them.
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

    fn scratch_bytes(&self) -> u64 {
        self.split.map_or(0, |split| {
            let slices = (self.args.k as u64).div_ceil(split.slice_length);
            slices * Split::slice_bytes(split.partial, self.args.m as u64, self.args.n as u64)
        })
    }

    /// Makes this stage write each slice's plain sum to `scratch`, and returns the merging stage.
    fn divide(&mut self, split: Split, scratch: Address) -> Self {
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
            // A reduction of one vector merges its own results, read as a row.
            let a = View { column_stride: slice_bytes, ..merge.a };
            Self::new(split.merge, [1; 3], Args { a, ..merge })
        } else {
            Self::pointwise(split.merge, Args { term_stride: slice_bytes, ..merge }, 4, 1)
        }
    }
}

/// A stage's grid, cut into launches that respect the limits.
struct Pieces {
    stage: Stage,
    limit: [u32; 3],
    origin: Option<[u64; 3]>,
}

impl Pieces {
    fn new(stage: Stage, limit: [u32; 3]) -> Self {
        let origin = (!stage.blocks.contains(&0)).then_some([0; 3]);
        Self { stage, limit, origin }
    }

    fn next(&mut self) -> Option<Launch> {
        let origin = self.origin.take()?;
        let Stage { kernel, blocks, args, .. } = self.stage;
        let grid = [0, 1, 2].map(|axis| (blocks[axis] - origin[axis]).min(self.limit[axis].into()));
        let mut following = origin;
        for axis in 0..3 {
            following[axis] += grid[axis];
            if following[axis] < blocks[axis] {
                self.origin = Some(following);
                break;
            }
            following[axis] = 0;
        }
        Some(Launch {
            kernel,
            grid: grid.map(|count| count as u32),
            block: [kernel.threads(), 1, 1],
            args: Args { origin: origin.map(|index| index as i64), ..args },
        })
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

    /// Transposes the result and everything that has its shape, which leaves `a` and `b`.
    pub(crate) fn transpose_result(&mut self) {
        (self.m, self.n) = (self.n, self.m);
        for view in [&mut self.c, &mut self.d, &mut self.bias, &mut self.alphas, &mut self.betas] {
            *view = view.transposed();
        }
    }
}
