// A kernel for only the commonest epilogue, D = activation(D + bias), so that no other case slows
// it.
//
// A thread takes 4 rows of 4 columns, and issues all of its loads before it waits for any. It
// visits the columns from last to first: the last ones that the GEMM wrote are still in the cache,
// and the first ones are then left there for whichever kernel reads D next.
#pragma once

#include "pointwise.h"

namespace finish {

constexpr int ROWS = 4, COLUMNS = 4;

// Applies the epilogue to N rows of `count` columns. The first column is at `address`, and each
// next one is `step` bytes earlier.
template <class Format, int N>
DEVICE void apply_to(u64 address, i64 step, u32 count, Run<float, N> offsets, u32 function) {
    Run<float, N> x[COLUMNS];
    UNROLL for (u32 j = 0; j < COLUMNS; j++) {
        // Reading a column twice is cheaper than a branch between the loads.
        u64 from = j < count ? address - j * step : address;
        if constexpr (N == 1) x[j][0] = load<Format>(from);
        else x[j] = load_whole<Format, N>(from);
    }
    UNROLL for (u32 j = 0; j < COLUMNS; j++) {
        UNROLL for (int i = 0; i < N; i++) x[j][i] += offsets[i];
        activate(function, x[j]);
        if (j >= count) continue;
        if constexpr (N == 1) store<Format>(address - j * step, x[j][0]);
        else store_whole<Format, N>(address - j * step, x[j]);
    }
}

DEVICE void apply(const Args& args) {
    Block block(args);
    pointwise::Place place(args, block, ROWS);
    i64 row = place.row, column = args.n - 1 - place.column;
    if (row >= args.m || column < 0) return;
    u32 rows = smaller<i64>(args.m - row, ROWS), count = 1;
    UNROLL for (u32 j = 1; j < COLUMNS; j++) count += column >= j * place.column_threads;
    Matrix d = member(args.d, block.z);
    u64 address = d.at(row, column);
    i64 step = place.column_threads * d.column_stride;
    Quad<float> offsets = {};
    if (args.bias.address != 0) {
        offsets = load_run<float, ROWS>(member(args.bias, block.z), row, 0, rows);
    }

    auto whole = [&](auto format) {
        apply_to<decltype(format)>(address, step, count, offsets, args.function);
    };
    if (try_whole<float, ROWS>(d, rows, whole)) return;
    ROLLED do {
        with_float_format<float>(d.element, [&](auto format) {
            apply_to<decltype(format), 1>(address, step, count, {offsets[0]}, args.function);
        });
        UNROLL for (int i = 1; i < ROWS; i++) offsets[i - 1] = offsets[i];
        address += d.row_stride;
    } while (--rows);
}

}  // namespace finish
