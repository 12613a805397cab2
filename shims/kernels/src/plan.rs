//! Plans, and how each becomes a sequence of kernel launches.
//!
//! A triangular or symmetric plan makes its stages one at a time, out of GEMMs, transforms and
//! copies. So this module imports those problems, and holds their `plan` methods.

use crate::stage::Stage;
use crate::symmetric::Panels;
use crate::triangular::{Blocks, Steps};
use crate::{
    Address, Args, Gemm, Kernel, Matrix, Path, RankUpdate, Reorder, Symm, Target, Transform,
    Triangular, Unsupported,
};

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
enum Body {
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

    fn new(target: &Target, body: Body) -> Self {
        Self { target: *target, body }
    }

    /// How much scratch memory lets this plan split a long k dimension over the whole GPU. Usually
    /// zero.
    pub fn scratch_bytes(&self) -> u64 {
        let Body::Stages(stages) = &self.body else { return 0 };
        stages.iter().flatten().map(Stage::scratch_bytes).max().unwrap_or(0)
    }

    /// The launches, to be enqueued in order on one stream.
    ///
    /// `scratch` is device memory of [`Plan::scratch_bytes`], aligned to 16 bytes, that nothing
    /// else uses until they finish. Its contents do not matter. Every plan also works with `None`,
    /// more slowly and with its additions in another order.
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

impl Gemm {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        self.plan_on(self.path(), target)
    }

    /// Plans on the given path, whatever the shape. It fails if the path lacks these types.
    pub fn plan_on(&self, path: Path, target: &Target) -> Result<Plan, Unsupported> {
        self.check()?;
        let stage = |gemm: &Self| {
            gemm.stage(path, target).ok_or(Unsupported("that GEMM path lacks these types"))
        };
        Ok(match (path == Path::Tiled).then(|| self.in_two(target)).flatten() {
            Some([head, tail]) => Plan::of_two(target, stage(&head)?, Some(stage(&tail)?)),
            None => Plan::of(target, stage(self)?),
        })
    }
}

impl Transform {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        Ok(Plan::of(target, self.stage(0)?))
    }
}

impl Reorder {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        Ok(Plan::of(target, self.stage()?))
    }
}

impl Symm {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        Ok(Plan::new(target, Body::Symmetric(self.panels()?)))
    }
}

impl RankUpdate {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        self.plan_batch(1, target)
    }

    pub(crate) fn plan_batch(&self, batch: u64, target: &Target) -> Result<Plan, Unsupported> {
        Ok(Plan::new(target, Body::Symmetric(self.panels(batch)?)))
    }
}

impl Triangular {
    /// `trsm`: solves `op(A)·X = alpha · B` or `X·op(A) = alpha · B`. X replaces B.
    pub fn solve(&self, target: &Target) -> Result<Plan, Unsupported> {
        self.plan(None, target)
    }

    /// `trmm`: `C = alpha · op(A)·B` or `C = alpha · B·op(A)`. C may be B.
    pub fn multiply(&self, c: Matrix, target: &Target) -> Result<Plan, Unsupported> {
        self.plan(Some(c), target)
    }

    fn plan(&self, product: Option<Matrix>, target: &Target) -> Result<Plan, Unsupported> {
        Ok(match self.steps(product)? {
            Steps::Zero(stage) => Plan::of(target, stage),
            Steps::Blocks(blocks) => Plan::new(target, Body::Triangular(blocks)),
        })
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
