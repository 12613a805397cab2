//! `trsm` and `trmm`: small diagonal blocks by their own kernel, the rest by GEMM.

use crate::refusal::{ensure_sizes, ensure_supported};
use crate::stage::Stage;
use crate::{
    Args, Gemm, Kernel, Matrix, Order, Reorder, Scalar, Side, Target, Transform, Triangle,
    Unsupported,
};

/// Rows in a diagonal block.
const BLOCK: u64 = 128;
/// The columns of B that one thread of its kernel takes.
const COLUMNS: u64 = 4;
/// The rows that it solves at once.
const STRIDE: u64 = 4;

const KERNELS: [Kernel; 4] =
    [Kernel::TriangularF32, Kernel::TriangularF64, Kernel::TriangularC32, Kernel::TriangularC64];

/// The operands of `trsm` or `trmm`: a triangular A and an m × n B, in f32, f64, c32 or c64.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Triangular {
    pub m: u64,
    pub n: u64,
    pub batch: u64,
    pub side: Side,
    pub triangle: Triangle,
    /// Whether op(A) is the transpose of `a`, which may also be [`Matrix::conjugated`].
    pub transpose: bool,
    pub unit_diagonal: bool,
    pub alpha: Scalar,
    pub a: Matrix,
    pub b: Matrix,
}

impl Triangular {
    /// The steps of `trsm`, or of `trmm` if `product` gives the matrix for its result.
    pub(crate) fn steps(&self, product: Option<Matrix>) -> Result<Steps, Unsupported> {
        let Self { m, n, batch, alpha, a, b, .. } = *self;
        let d = product.unwrap_or(b);
        ensure_sizes(&[m, n, batch])?;
        let kernel = Kernel::for_type(KERNELS, d.element)?;
        ensure_supported([a.element, b.element] == [d.element; 2], "the matrices differ in type")?;
        ensure_supported(
            alpha.fits(d.element) && !matches!(alpha, Scalar::PerRow(_)),
            "alpha has the wrong type",
        )?;
        if alpha == Scalar::ZERO || [m, n, batch].contains(&0) {
            let zero = Scalar::ZERO;
            let clear = Transform { m, n, batch, alpha: zero, a: d, beta: zero, b: None, d };
            return clear.stage(0).map(Steps::Zero);
        }
        let (from, to) = ((b, Order::Strided), (d, Order::Strided));
        let copy = (d != b).then(|| Reorder { m, n, batch, from, to, triangle: None }.stage());
        // X·A = B is Aᵀ·Xᵀ = Bᵀ.
        let right = self.side == Side::Right;
        let flip = self.transpose != right;
        let blocks = Blocks {
            copy: copy.transpose()?,
            kernel,
            multiply: product.is_some(),
            order: if right { n } else { m },
            sides: if right { m } else { n },
            batch,
            lower: (self.triangle == Triangle::Lower) != flip,
            unit_diagonal: self.unit_diagonal,
            alpha,
            a: if flip { a.transposed() } else { a },
            b: if right { d.transposed() } else { d },
        };
        Ok(Steps::Blocks(blocks))
    }
}

pub(crate) enum Steps {
    /// The result is zero or empty.
    Zero(Stage),
    Blocks(Blocks),
}

/// The problem in normal form: A is on the left, B has `sides` columns, and the result replaces B.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Blocks {
    /// A copy that runs first, to put the input where the result will be.
    copy: Option<Stage>,
    kernel: Kernel,
    multiply: bool,
    order: u64,
    sides: u64,
    batch: u64,
    lower: bool,
    unit_diagonal: bool,
    alpha: Scalar,
    a: Matrix,
    b: Matrix,
}

impl Blocks {
    /// Stages for diagonal blocks alternate with GEMM updates. `trmm` is the inverse of `trsm`, so
    /// it takes the same steps in reverse.
    pub(crate) fn stage(&self, index: u64, target: &Target) -> Option<Stage> {
        let Some(index) = index.checked_sub(self.copy.is_some().into()) else { return self.copy };
        let from_the_end = (2 * (self.order.div_ceil(BLOCK) - 1)).checked_sub(index)?;
        let step = if self.multiply { from_the_end } else { index };
        let block = step.div_ceil(2);
        if step.is_multiple_of(2) { Some(self.diagonal(block)) } else { self.update(block, target) }
    }

    /// The lowest index among the next `count` rows, once `solved` rows are done. An upper triangle
    /// is solved from the bottom.
    fn first_row(&self, solved: u64, count: u64) -> u64 {
        if self.lower { solved } else { self.order - solved - count }
    }

    fn diagonal(&self, block: u64) -> Stage {
        let solved = block * BLOCK;
        let start = self.first_row(solved, 1);
        let mut args = Args::sized([BLOCK.min(self.order - solved), self.sides, 0]);
        args.set_factors(&self.alpha, &Scalar::ZERO, self.b.element);
        (args.a, args.d) = (self.a.at(start, start).view, self.b.at(start, 0).view);
        if !self.lower {
            // Read backwards, an upper triangle is a lower one.
            for stride in
                [&mut args.a.row_stride, &mut args.a.column_stride, &mut args.d.row_stride]
            {
                *stride = stride.wrapping_neg();
            }
        }
        if self.unit_diagonal {
            args.flags |= Args::UNIT_DIAGONAL;
        }
        if self.multiply {
            args.flags |= Args::MULTIPLY;
        } else if block > 0 {
            args.flags |= Args::ALREADY_SCALED;
        }
        args.row_threads_log2 = (args.m as u64).max(STRIDE).next_power_of_two().ilog2();
        let groups = u64::from(self.kernel.threads() >> args.row_threads_log2);
        Stage::new(self.kernel, [self.sides.div_ceil(groups * COLUMNS), 1, self.batch], args)
    }

    /// The GEMM between two diagonal blocks. `trsm` subtracts solved rows from those that come
    /// next, and `trmm` adds rows that are not yet multiplied. The order is that of recursive
    /// halving, so that most of the work falls in a few large GEMMs.
    fn update(&self, blocks_solved: u64, target: &Target) -> Option<Stage> {
        let solved = blocks_solved * BLOCK;
        let span = BLOCK << blocks_solved.trailing_zeros();
        let rows = span.min(self.order - solved);
        let (from, to) = (self.first_row(solved - span, span), self.first_row(solved, rows));
        let (alpha, beta) = match self.multiply {
            true => (self.alpha, Scalar::ONE),
            // Alpha is applied by the first launch that touches a row.
            false => (Scalar::real(-1.0), if span == solved { self.alpha } else { Scalar::ONE }),
        };
        let shape = [rows, self.sides, span];
        let product = Gemm {
            batch: self.batch,
            alpha,
            beta,
            ..Gemm::new(shape, self.a.at(to, from), self.b.at(from, 0), self.b.at(to, 0))
        };
        let mut stage = product.unsplit_stage(target)?;
        stage.args.guard = self.alpha.encode(self.b.element, rows).0;
        Some(stage)
    }
}
