// A thread's share of a `Tiling`.
#pragma once

#include "grid.h"
#include "args/tiling.h"

struct Share {
    // The thread has `steps` rows of its column: `row`, and every `rows`th one after that.
    u64 column, split, row;
    u32 steps, rows;
    // Its place among the `rows` threads that share the column, and the gap between their indices.
    u32 rank, distance;

    DEVICE explicit Share(const Tiling& tiling) : split(block_index()), rows(1 << tiling.row_bits) {
        u32 column_bits = TILE_BITS - tiling.row_bits;
        u32 low_bits = tiling.rows_first ? tiling.row_bits : column_bits;
        u32 low = thread_index() & ((1 << low_bits) - 1), high = thread_index() >> low_bits;
        rank = tiling.rows_first ? low : high;
        distance = tiling.rows_first ? 1 : 1 << column_bits;
        column = take_digit(split, tiling.tiles) << column_bits | (tiling.rows_first ? high : low);
        u64 first = split * tiling.split_rows;
        u64 count = smaller(tiling.split_rows, tiling.rows - first);
        row = first + rank;
        steps = column < tiling.columns ? (count + rows - 1 - rank) >> tiling.row_bits : 0;
    }

    // The thread whose place in shared memory holds the column's result after `merge_rows`.
    DEVICE u32 leader() const { return thread_index() - rank * distance; }

    // `merge(into, from)` combines two threads' places in shared memory. Every thread calls this.
    template <class Merge> DEVICE void merge_rows(Merge merge) const {
        barrier();
        ROLLED for (u32 half = rows / 2; half > 0; half /= 2) {
            if (rank < half) merge(thread_index(), thread_index() + half * distance);
            barrier();
        }
    }
};
