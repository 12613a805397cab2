//! Convolution, in its three directions.
//!
//! A [`Problem`] is what either API asked for. It becomes one or more sweeps, each of which is a
//! plain correlation, and each sweep becomes a few launches.

pub(crate) mod args;
mod descriptor;
mod direct;
mod exports;
mod launches;
mod problem;
mod sweep;
mod tiled;

use shimforge_kernels::Target;

use self::launches::Launches;
pub(crate) use self::problem::{Direction, Epilogue, Problem, Window};
use crate::call::workspace_size;
use crate::operators::activation::{self, Function};
use crate::prelude::*;

/// An address at which every tensor is as aligned as can be.
const ALIGNED: u64 = 1 << 32;

impl Problem {
    /// What [`Problem::run`] takes from the workspace, if the tensors are aligned.
    pub(crate) fn workspace_size(&self, target: &Target) -> usize {
        let sweeps = self.sweeps([ALIGNED; 3], &Epilogue::scaled(1.0, 0.0, ALIGNED));
        workspace_size([sweeps.map(|it| plan(&it, target).scratch_bytes()).max().unwrap_or(0)])
    }

    /// `addresses` are those of x, w and y, or of their gradients.
    pub(crate) fn run(&self, call: &mut Call, addresses: [u64; 3], then: &Epilogue) -> Result<()> {
        let plans = Vec::from_iter(self.sweeps(addresses, then).map(|it| plan(&it, call.target())));
        let scratch = call.take(plans.iter().map(Launches::scratch_bytes).max().unwrap_or(0))?;
        plans.into_iter().try_for_each(|plan| plan.enqueue(call, scratch))
    }
}

impl Epilogue {
    /// Adds `beta` times a tensor of the result's type. One with another layout, or that is
    /// broadcast, is first copied to the result.
    pub(crate) fn set_addend(
        &mut self,
        call: &Call,
        beta: f64,
        addend: (&Tensor, u64),
        result: (&Tensor, u64),
    ) -> Result<()> {
        let must_copy = beta != 0.0 && !addend.0.has_layout_of(result.0);
        (self.beta, self.addend) = (beta, if must_copy { result.1 } else { addend.1 });
        match must_copy {
            true => activation::apply(call, Function::Identity, addend, result),
            false => Ok(()),
        }
    }
}

/// The choice depends on the shapes and the GPU alone, so results repeat bit for bit.
fn plan(sweep: &sweep::Sweep, target: &Target) -> Launches {
    let direct = direct::plan(sweep, target);
    if sweep.taps() == 0 {
        return direct;
    }
    let (tiled, cycles) = tiled::plan(sweep, target);
    if direct::cycles(sweep, direct.blocks, target) < cycles { direct } else { tiled }
}
