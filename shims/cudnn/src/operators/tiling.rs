//! Shares a reduction among threads. It is a matrix, each of whose columns gives one result.

use crate::prelude::*;

kernel_args! {
    "tiling";
    const TILE_BITS: u32 = 8;
    const TILE_THREADS: u32 = 1 << TILE_BITS;
    ---
    /// A block has a tile of columns, and one of the `splits` ranges of their rows.
    struct Tiling {
        tiles: Divisor,
        columns: u64,
        rows: u64,
        splits: u64,
        split_rows: u64,
        /// Two to this power is how many of a block's threads share a column.
        row_bits: u32,
        /// Whether neighbouring threads have neighbouring rows, not columns.
        rows_first: u32,
    }
}

/// How many blocks keep the GPU's memory busy.
pub(super) fn enough_blocks(compute_units: u64) -> u64 {
    compute_units * 8
}

/// The rows that a thread should have, to be worth its share of the merging.
const STEPS: u64 = 8;

impl Tiling {
    /// At least `run` neighbouring threads read neighbouring memory, if the matrix is that large.
    pub(super) fn whole(columns: u64, rows: u64, rows_first: bool, run: u64) -> Self {
        let threads = u64::from(TILE_THREADS);
        let [all_columns, all_rows] = [columns, rows].map(|it| it.min(threads).next_power_of_two());
        let wanted = rows.div_ceil(STEPS).min(threads).next_power_of_two();
        let wanted = if rows_first { wanted.max(run) } else { wanted.min(threads / run) };
        let block_rows = wanted.max(threads / all_columns).min(all_rows);
        Self {
            tiles: Divisor::new(columns.div_ceil(threads / block_rows)),
            columns,
            rows,
            splits: 1,
            split_rows: rows,
            row_bits: block_rows.ilog2(),
            rows_first: rows_first.into(),
        }
    }

    /// Splits the rows if the columns alone leave much of the GPU idle. That costs a launch.
    pub(super) fn filling(self, compute_units: u64) -> Self {
        let splits = enough_blocks(compute_units) / self.tiles.value;
        self.split(splits.min(self.steps() / STEPS))
    }

    /// Splits the rows finely, for work that has nothing to merge.
    pub(super) fn spread(self, compute_units: u64) -> Self {
        let splits = enough_blocks(compute_units) / self.tiles.value;
        self.split(splits.max(self.steps() / STEPS))
    }

    pub(super) fn block_rows(&self) -> u64 {
        1 << self.row_bits
    }

    fn steps(&self) -> u64 {
        self.rows.div_ceil(self.block_rows())
    }

    fn split(self, splits: u64) -> Self {
        let split_rows = self.steps().div_ceil(splits.max(1)) * self.block_rows();
        Self { split_rows, splits: self.rows.div_ceil(split_rows), ..self }
    }

    /// The tiling that merges this one's partial results.
    pub(super) fn of_partials(&self) -> Self {
        Self::whole(self.columns, self.splits, true, TILE_THREADS.into())
    }

    pub(super) fn blocks(&self) -> u64 {
        self.tiles.value * self.splits
    }
}
