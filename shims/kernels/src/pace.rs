//! Keeps each launch of a batched solver short. Windows resets a GPU that is busy for two seconds.

use crate::{Matrix, Plan, Scalar, Side, Target, Triangle, Triangular, Unsupported};

/// The multiplications that one launch may give a compute unit. In c64, a Radeon's arithmetic does
/// that many in a quarter to a half of a second.
const MULTIPLICATIONS: u64 = 1 << 28;

/// How many pieces fit one launch, if each takes the product of `work` in multiplications.
fn pieces_per_launch<const N: usize>(target: &Target, work: [u64; N]) -> u64 {
    let work = work.into_iter().fold(1, u64::saturating_mul).max(1);
    (MULTIPLICATIONS * target.compute_units() / work).max(1)
}

/// The target on which a plan cuts its batch, which lies along z, into launches that are short
/// enough. Each member takes the product of `work` in multiplications.
pub(crate) fn paced<const N: usize>(target: &Target, work: [u64; N]) -> Target {
    paced_along(2, target, work)
}

/// The same for any axis of the grid, where `work` is that of one step along it.
pub(crate) fn paced_along<const N: usize>(axis: usize, target: &Target, work: [u64; N]) -> Target {
    let mut limit = target.grid_limit;
    limit[axis] = pieces_per_launch(target, work).min(limit[axis].into()) as u32;
    target.with_grid_limit(limit)
}

/// `op(A)·X = B` for each member of a batch, where A is a triangle of order n.
#[derive(Clone, Copy)]
pub(crate) struct Substitution {
    pub n: u64,
    pub sides: u64,
    pub batch: u64,
    pub triangle: Triangle,
    pub transpose: bool,
    pub unit_diagonal: bool,
    pub a: Matrix,
    pub b: Matrix,
}

impl Substitution {
    /// One `trsm` for each run of as many right-hand sides as fit a launch.
    pub(crate) fn plans(self, target: &Target) -> impl Iterator<Item = Result<Plan, Unsupported>> {
        let Self { n, sides, batch, triangle, transpose, unit_diagonal, a, b } = self;
        // The work for one column. The kernel for diagonal blocks repeats some in every thread.
        let column = n.saturating_mul(n).saturating_add(6 * n.min(128).next_power_of_two().pow(2));
        // A block has up to this many columns, and takes as long for one.
        const WIDTH: u64 = 128;
        let run = WIDTH * pieces_per_launch(target, [column, WIDTH]);
        (0..sides).step_by(run as usize).map(move |first| {
            let (side, alpha, b) = (Side::Left, Scalar::ONE, b.at(0, first));
            let (m, n) = (n, run.min(sides - first));
            Triangular { m, n, batch, side, triangle, transpose, unit_diagonal, alpha, a, b }
                .solve(&paced(target, [column, n.next_multiple_of(WIDTH)]))
        })
    }
}
