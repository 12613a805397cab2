//! `getrf`, `getrs` and `getri` for batches of square matrices in f32, f64, c32 or c64.

use crate::args::View;
use crate::pace::{Substitution, paced, paced_along};
use crate::refusal::ensure_supported;
use crate::solver::per_member;
use crate::stage::Stage;
use crate::{
    Address, Args, Gemm, Kernel, Matrix, Plan, Scalar, SmallLu, Target, Tiles, Transform, Triangle,
    Type, Unsupported, ZeroPivot,
};

/// The columns of a panel.
const PANEL: u64 = 32;

const FORWARDS: u32 = 0;
const BACKWARDS: u32 = 1;
const OF_IDENTITY: u32 = 2;

/// Matrices of order n as `P·A = L·U`, in LAPACK's layout. Each method gives plans to run in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lu {
    pub n: u64,
    pub batch: u64,
    /// Column-major. It may be [`Matrix::conjugated`] for [`Lu::solve`].
    pub a: Matrix,
    /// n row numbers of 32 bits for each member, or zero for no pivoting.
    pub pivots: Address,
}

impl Lu {
    /// The factors replace A. `info` gets zero, or the number of the first zero pivot, for each
    /// member. As in cuBLAS, a complex pivot is chosen by its modulus.
    pub fn factor(
        self,
        info: Address,
        target: &Target,
    ) -> impl Iterator<Item = Result<Plan, Unsupported>> {
        use Kernel::*;
        let Self { n, batch, a, pivots } = self;
        let panel = move |first: u64| {
            if n <= SmallLu::MAX_ORDER {
                return SmallLu { n, batch, a, pivots, info }.plan(target);
            }
            let family = [LuPanelF32, LuPanelF64, LuPanelC32, LuPanelC64];
            let (d, aux, bias) = (a.view, self.pivot_rows()?, per_member(info, Type::I32));
            let args = Args { d, aux, bias, ..Args::sized([n, PANEL.min(n - first), first]) };
            let stage = Stage::new(Kernel::for_type(family, a.element)?, [1, 1, batch], args);
            // Below a row for each thread, its barriers take most of the time.
            Ok(Plan::of(&paced(target, [n.max(256), PANEL, 2 * PANEL]), stage))
        };
        // This takes the terms of the panel that ends at `split` out of the rest of the matrix.
        let update = move |split: u64| {
            let (shape, first) = ([n - split, n - split, PANEL], split - PANEL);
            let terms =
                Gemm::new(shape, a.at(split, first), a.at(first, split), a.at(split, split));
            let tiled = shape.map(|size| size.next_multiple_of(PANEL));
            let target = paced(&paced_along(1, target, [n - split, Tiles::WIDE, PANEL]), tiled);
            Gemm { batch, alpha: Scalar::real(-1.0), beta: Scalar::ONE, ..terms }.plan(&target)
        };
        (0..n).step_by(PANEL as usize).flat_map(move |first| {
            (first > 0).then(|| update(first)).into_iter().chain([panel(first)])
        })
    }

    /// The solution of `A·X = B`, or with `transpose` of `Aᵀ·X = B`, replaces the `sides` columns
    /// of B.
    pub fn solve(
        self,
        transpose: bool,
        b: Matrix,
        sides: u64,
        target: &Target,
    ) -> impl Iterator<Item = Result<Plan, Unsupported>> {
        let interchange = |is_due: bool, order| {
            (is_due && self.pivots != 0).then(|| self.interchange(order, b, sides, target))
        };
        let (before, after) =
            (interchange(!transpose, FORWARDS), interchange(transpose, BACKWARDS));
        before.into_iter().chain(self.substitute(transpose, b, sides, target)).chain(after)
    }

    /// Writes the inverses to C. `info` gets zero, or the number of the first zero pivot.
    pub fn invert(
        self,
        c: Matrix,
        info: Address,
        target: &Target,
    ) -> impl Iterator<Item = Result<Plan, Unsupported>> {
        let (Self { n, batch, a, .. }, zero) = (self, Scalar::ZERO);
        let clear = Transform { m: n, n, batch, alpha: zero, a: c, beta: zero, b: None, d: c };
        let start = [
            Ok(ZeroPivot { a, n, batch, claimed: 0, info }.plan(target)),
            clear.plan(target),
            self.interchange(OF_IDENTITY, c, n, target),
        ];
        start.into_iter().chain(self.substitute(false, c, n, target))
    }

    fn substitute(
        self,
        transpose: bool,
        b: Matrix,
        sides: u64,
        target: &Target,
    ) -> impl Iterator<Item = Result<Plan, Unsupported>> {
        let (Self { n, batch, a, .. }, lower, upper) = (self, Triangle::Lower, Triangle::Upper);
        let triangles = if transpose { [upper, lower] } else { [lower, upper] };
        triangles.into_iter().flat_map(move |triangle| {
            let unit_diagonal = triangle == lower;
            Substitution { n, sides, batch, triangle, transpose, unit_diagonal, a, b }.plans(target)
        })
    }

    fn interchange(
        &self,
        function: u32,
        b: Matrix,
        sides: u64,
        target: &Target,
    ) -> Result<Plan, Unsupported> {
        let kernel = Kernel::for_type([Kernel::Interchange; 4], b.element)?;
        let (d, aux) = (View { element: b.element.part() as u32, ..b.view }, self.pivot_rows()?);
        let args = Args { d, aux, function, ..Args::sized([self.n, sides, b.element.size()]) };
        let threads = kernel.threads().into();
        let blocks = sides.div_ceil(threads);
        let stage = Stage::new(kernel, [blocks, 1, self.batch], args);
        // Each exchange waits for memory, which takes as long as many multiplications.
        Ok(Plan::of(&paced(target, [self.n, blocks, threads, 16]), stage))
    }

    fn pivot_rows(&self) -> Result<View, Unsupported> {
        ensure_supported(self.n < 1 << 31, "the order is 2^31 or more")?;
        Ok(Matrix::column_major(self.pivots, Type::I32, 1).strided(self.n as i64).view)
    }
}
