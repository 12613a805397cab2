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
    compute_units * 6
}

/// What a tiling is made for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Matrix {
    pub columns: u64,
    pub rows: u64,
    pub rows_first: bool,
    /// How many neighbouring threads should read neighbouring memory. A power of two.
    pub run: u64,
    pub compute_units: u64,
}

impl Matrix {
    /// The rows that a thread should have. A block's fixed costs, of merging above all, are those
    /// of several rows, so it gets more as soon as the GPU is full.
    fn steps(&self) -> u64 {
        let threads = 2 * self.compute_units * u64::from(TILE_THREADS);
        (self.columns * self.rows / threads).clamp(8, 32).next_power_of_two()
    }

    fn whole(&self) -> Tiling {
        let (Self { columns, rows, rows_first, run, .. }, threads) =
            (*self, u64::from(TILE_THREADS));
        let [all_columns, all_rows, wanted] = [columns, rows, rows.div_ceil(self.steps())]
            .map(|it| it.min(threads).next_power_of_two());
        let wanted = if rows_first { wanted.max(run) } else { wanted.min(threads / run) };
        Tiling::unsplit(columns, rows, wanted.max(threads / all_columns).min(all_rows), rows_first)
    }

    /// Splits the rows if the columns alone leave much of the GPU idle. That costs a launch.
    pub(super) fn for_merging(&self) -> Tiling {
        let whole = self.whole();
        let splits = enough_blocks(self.compute_units) / whole.tiles.value;
        whole.split(splits.min(whole.steps() / self.steps()))
    }

    /// Splits the rows freely, for work that has nothing to merge.
    pub(super) fn for_mapping(&self) -> Tiling {
        let whole = self.whole();
        let splits = enough_blocks(self.compute_units) / 2 / whole.tiles.value;
        whole.split(splits.max(whole.steps() / self.steps()))
    }
}

impl Tiling {
    fn unsplit(columns: u64, rows: u64, block_rows: u64, rows_first: bool) -> Self {
        Self {
            tiles: Divisor::new(columns.div_ceil(u64::from(TILE_THREADS) / block_rows)),
            columns,
            rows,
            splits: 1,
            split_rows: rows,
            row_bits: block_rows.ilog2(),
            rows_first: rows_first.into(),
        }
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
        let block_rows = self.splits.min(TILE_THREADS.into()).next_power_of_two();
        Self::unsplit(self.columns, self.splits, block_rows, true)
    }

    pub(super) fn blocks(&self) -> u64 {
        self.tiles.value * self.splits
    }
}
