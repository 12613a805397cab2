//! Holds a result in the accumulator type until the epilogue is done, so that it is rounded once.

use shimforge_kernels::{Block, Tiling};

use super::problem::{Gemm, Layout};
use crate::pointer::Ptr;
use crate::session::Session;
use crate::settings;
use crate::status::Result;
use crate::types::Type;

/// Calls `compute` for each block of D, with a buffer for that block in `ty`. It is the same one
/// each time, and at most half of the workspace, which leaves the rest to the GEMM's kernel.
pub(super) fn in_blocks(
    session: &mut Session,
    gemm: &Gemm,
    ty: Type,
    mut compute: impl FnMut(&mut Session, Block, (Ptr, Layout)) -> Result<()>,
) -> Result<()> {
    let [m, n, _, batch] = gemm.sizes();
    let most = settings::get().workspace_bytes as u64 / 2 / ty.size() as u64;
    let tiling = Tiling::new([m, n, batch], most);
    let buffer = session.reserve(tiling.elements() as i64 * ty.size())?;
    tiling.blocks().try_for_each(|block| {
        compute(session, block, (buffer, Layout::dense(ty, block.m as i64, block.n as i64)))
    })
}
