// A thread's share of a `Tiling`.
#pragma once

#include "grid.h"
#include "args/tiling.h"

struct Share {
    // The thread has every `block_rows`th row of its column, from `row` to before `end`.
    u64 column, split, row, end;
    // Its place among the threads that share the column, and how far apart their indices are.
    u32 rank, distance;

    DEVICE explicit Share(const Tiling& tiling) {
        split = block_index();
        u32 block_columns = TILE_THREADS / tiling.block_rows, thread = thread_index();
        u32 inner = tiling.rows_first ? tiling.block_rows : block_columns;
        u32 low = thread & (inner - 1), high = thread / inner;
        rank = tiling.rows_first ? low : high;
        distance = tiling.rows_first ? 1 : block_columns;
        column = take_digit(split, tiling.tiles) * block_columns + (tiling.rows_first ? high : low);
        row = split * tiling.split_rows + rank;
        end = column < tiling.columns ? smaller(row - rank + tiling.split_rows, tiling.rows) : 0;
    }

    // The thread whose place in shared memory holds the column's result after `merge_rows`.
    DEVICE u32 leader() const { return thread_index() - rank * distance; }

    // `merge(into, from)` combines two threads' places in shared memory. All threads must call this.
    template <class Merge> DEVICE void merge_rows(const Tiling& tiling, Merge merge) const {
        barrier();
        ROLLED for (u32 half = tiling.block_rows / 2; half > 0; half /= 2) {
            if (rank < half) merge(thread_index(), thread_index() + half * distance);
            barrier();
        }
    }
};
