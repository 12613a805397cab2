//! The order of hipBLASLt's algorithms for a GEMM, which is the same in every process.
//!
//! Its heuristic lists the kernels that were tuned for the size, and fills the list with all others
//! in the order of their addresses. Nothing marks where those start, so only the first entry keeps
//! its place. The rest are ordered by how like that one they are.

use std::collections::BTreeMap;

use shimforge_rocm::kernel_name::Tile;

use crate::backend::hipblaslt::Algorithm;

/// More than hipBLASLt has for any GEMM, since a part of its list would be a random part.
const ALL: usize = 4096;

/// The algorithm of this rank among those that are safe for `sizes`. `offered` asks the heuristic
/// for so many.
pub(super) fn ranked(
    rank: usize,
    sizes: [u64; 3],
    offered: impl Fn(usize) -> Option<Vec<Algorithm>>,
    tile: impl Fn(&Algorithm) -> Option<Tile>,
) -> Option<Algorithm> {
    let is_safe = |algorithm: &Algorithm| tile(algorithm).is_none_or(|it| !it.overreads(sizes));
    let first = *offered(1)?.first()?;
    if rank == 0 && is_safe(&first) {
        return Some(first);
    }
    let Some(model) = tile(&first) else {
        return offered(rank + 1)?.get(rank).copied().filter(is_safe);
    };
    let mut others = offered(ALL)?;
    others.retain(|other| other.algo.data != first.algo.data && is_safe(other));
    others.sort_by_key(|other| other.algo.data);
    // Each tile comes once before any comes again, which gives autotuning the widest choice.
    let mut seen = BTreeMap::new();
    let mut keyed = Vec::from_iter(others.into_iter().filter_map(|other| {
        let tile = tile(&other)?;
        let repeats = seen.entry([tile.rows, tile.columns, tile.depth]).or_insert(0);
        *repeats += 1;
        Some(((*repeats, difference(tile, model)), other))
    }));
    keyed.sort_by_key(|(key, _)| *key);
    let others = keyed.into_iter().map(|(_, other)| other);
    Some(first).filter(is_safe).into_iter().chain(others).nth(rank)
}

/// How unlike two kernels are, with what matters most to speed first.
fn difference(tile: Tile, model: Tile) -> impl Ord + Copy {
    // In sixteenths.
    let ratio = |a: u64, b: u64| a.max(b).saturating_mul(16) / a.min(b).max(1);
    (
        tile.wmma != model.wmma,
        tile.is_tiny() && !model.is_tiny(),
        ratio(tile.rows, model.rows).saturating_mul(ratio(tile.columns, model.columns)),
        ratio(tile.depth, model.depth),
    )
}
