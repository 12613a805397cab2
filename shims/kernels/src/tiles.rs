//! The choice of a tile's width, and of how to split k, for everything that runs on the tiled cores.

use crate::{Target, Type};

/// An m × n result for each member of a batch, with k measured in steps of the main loop.
#[derive(Clone, Copy, Debug)]
pub struct TiledProduct {
    pub m: u64,
    pub n: u64,
    pub steps: u64,
    pub batch: u64,
    /// Whether there is a kernel for wide tiles, and one for narrow tiles. One of them is true.
    pub widths: [bool; 2],
    /// How many slices the memory for partial sums allows.
    pub most_slices: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiles {
    pub columns: u64,
    /// Into how many slices k is cut. Each has a block of its own, and a second kernel adds them.
    pub slices: u64,
    /// An estimate of the time, in cycles of one of [`Target::processors`].
    pub cycles: u64,
}

impl Tiles {
    pub const ROWS: u64 = 128;
    pub const WIDE: u64 = 128;
    pub const NARROW: u64 = 64;
    /// The start of one more kernel, in cycles.
    pub(crate) const LAUNCH: u64 = 4096;

    /// The elements along k in one step, which is 32 bytes.
    pub const fn step(element: Type) -> u64 {
        32 / element.size()
    }
}

/// What a thread issues in a step besides its multiplications: loads, stores and addresses.
const STEP_OVERHEAD: u64 = 128;
/// Waiting for a block's first loads, and storing its result, take about this many steps.
const BLOCK_STEPS: u64 = 4;
/// So does writing its partial sums, and reading them again.
const SLICE_STEPS: u64 = 8;
/// With more blocks than this on each processor, one more or less hardly shows.
const MOST_BLOCKS: u64 = 16;

impl TiledProduct {
    /// Takes the plan whose busiest processor finishes first.
    pub fn choose(&self, target: &Target) -> Tiles {
        let units = target.processors();
        let widths = [Tiles::WIDE, Tiles::NARROW].into_iter().zip(self.widths);
        let candidates = widths.filter(|&(_, exists)| exists).flat_map(|(columns, _)| {
            let tiles = [self.n.div_ceil(columns), self.batch].into_iter();
            let tiles = tiles.fold(self.m.div_ceil(Tiles::ROWS), u64::saturating_mul).max(1);
            // The most slices that give each processor no more than so many blocks.
            (0..=if tiles < MOST_BLOCKS * units { MOST_BLOCKS } else { 0 }).map(move |blocks| {
                let slices = (units * blocks / tiles).min(self.most_slices).min(self.steps).max(1);
                Tiles { columns, slices, cycles: self.cycles(columns, tiles, slices, units) }
            })
        });
        let unsplit = Tiles { columns: Tiles::WIDE, slices: 1, cycles: u64::MAX };
        let is_unwanted = |tiles: &Tiles| target.tile_columns.is_some_and(|it| it != tiles.columns);
        candidates.min_by_key(|tiles| (is_unwanted(tiles), tiles.cycles)).unwrap_or(unsplit)
    }

    fn cycles(&self, columns: u64, tiles: u64, slices: u64, units: u64) -> u64 {
        let blocks = tiles.saturating_mul(slices).div_ceil(units);
        let is_split = u64::from(slices > 1);
        let steps = self.steps.div_ceil(slices) + BLOCK_STEPS + is_split * SLICE_STEPS;
        // Blocks run together in rounds, of two wide tiles or four narrow ones. One that is left
        // alone in the last round has no other to run while it waits, and takes half as long again.
        let is_alone = blocks % (2 * Tiles::WIDE / columns) == 1;
        let block = 8 * columns + STEP_OVERHEAD;
        let step =
            block.saturating_mul(blocks).saturating_add(if is_alone { block / 2 } else { 0 });
        step.saturating_mul(steps).saturating_add(is_split * Tiles::LAUNCH)
    }
}
