//! `geqrf` and `gels` for batches of column-major matrices in f32, f64, c32 or c64.
//!
//! One block factors a panel of a member. Then many blocks apply its reflectors to the columns on
//! its right, a few columns each.

use crate::pace::{Substitution, paced, paced_along};
use crate::refusal::ensure_supported;
use crate::stage::Stage;
use crate::{Address, Args, Kernel, Matrix, Plan, Target, Triangle, Unsupported, ZeroPivot};

const THREADS: u64 = 256;

/// The most multiplications in a panel, since one block does them all.
const PANEL_WORK: u64 = 1 << 25;
/// The multiplications that take as long as a block's barriers for one reflector.
const BARRIER_WORK: u64 = 1 << 14;

/// m × n matrices as `A = Q·R`, in LAPACK's layout. Each method gives plans to run in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Qr {
    pub m: u64,
    pub n: u64,
    pub batch: u64,
    pub a: Matrix,
    /// A column of min(m, n) factors, one for each reflector.
    pub tau: Matrix,
}

impl Qr {
    /// R and the reflectors replace A.
    pub fn factor(self, target: &Target) -> impl Iterator<Item = Result<Plan, Unsupported>> {
        self.panels().flat_map(move |[first, count]| {
            let rest = (self.a.at(0, first + count), self.n - first - count);
            [None, Some(rest)].map(|columns| self.reflect([first, count], columns, target))
        })
    }

    /// Solves least squares problems with the factors, for m ≥ n. The solutions replace the first n
    /// rows of the `sides` columns of C. `info` gets zero, or the number of the first zero on R's
    /// diagonal, and that member's solutions are then not finite.
    pub fn solve(
        self,
        c: Matrix,
        sides: u64,
        info: Address,
        target: &Target,
    ) -> impl Iterator<Item = Result<Plan, Unsupported>> {
        let Self { m, n, batch, a, .. } = self;
        let ranks = ensure_supported(m >= n, "least squares needs a tall matrix")
            .map(|()| ZeroPivot { a, n, batch, claimed: 0, info }.plan(target));
        let reflections =
            self.panels().map(move |panel| self.reflect(panel, Some((c, sides)), target));
        let (triangle, transpose, unit_diagonal) = (Triangle::Upper, false, false);
        let back = Substitution { n, sides, batch, triangle, transpose, unit_diagonal, a, b: c };
        [ranks].into_iter().chain(reflections).chain(back.plans(target))
    }

    /// The first reflector of each panel, and how many it has. A very tall matrix has narrow ones.
    fn panels(self) -> impl Iterator<Item = [u64; 2]> {
        let (total, width) =
            (self.m.min(self.n), (PANEL_WORK / self.m.max(1)).isqrt().clamp(1, 32));
        (0..total).step_by(width as usize).map(move |first| [first, width.min(total - first)])
    }

    /// Applies a panel's reflectors to a number of columns of a matrix, or else makes them.
    fn reflect(
        &self,
        [first, count]: [u64; 2],
        columns: Option<(Matrix, u64)>,
        target: &Target,
    ) -> Result<Plan, Unsupported> {
        use Kernel::*;
        let Self { m, batch, a, tau, .. } = *self;
        let kernel = Kernel::for_type([ReflectF32, ReflectF64, ReflectC32, ReflectC64], a.element)?;
        let (d, n) = columns.unwrap_or((a.at(0, first), count));
        ensure_supported(
            [d.element, tau.element] == [a.element; 2],
            "the matrices differ in type",
        )?;
        ensure_supported(m.max(n) < 1 << 31, "a size is 2^31 or more")?;
        let rows = m - first;
        let lanes = (rows / 16).next_power_of_two().clamp(8, THREADS);
        let passes = n.div_ceil(THREADS / lanes);
        let args = Args {
            a: a.at(first, first).view,
            d: d.at(first, 0).view,
            aux: tau.at(first, 0).view,
            function: columns.is_none().into(),
            row_threads_log2: lanes.ilog2(),
            ..Args::sized([rows, n, count])
        };
        let blocks = if columns.is_none() { 1 } else { passes };
        let pass = count * (2 * rows * (THREADS / lanes) + BARRIER_WORK);
        let target = paced(&paced_along(0, target, [pass]), [passes, pass]);
        Ok(Plan::of(&target, Stage::new(kernel, [blocks, 1, batch], args)))
    }
}
