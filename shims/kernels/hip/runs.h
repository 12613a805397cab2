// Moves a few rows of one column between registers and a matrix of any type, stride and alignment.
//
// Every kernel inlines this several times, so only the common case is unrolled.
#pragma once

#include "formats.h"

// If N rows of `matrix` can be moved by one wide load or store, calls `body` with the matrix's
// format and returns true.
template <class T, int N, class Body>
DEVICE bool try_whole(const Matrix& matrix, u32 rows, Body body) {
    if constexpr (same_type<T, float> || same_type<T, double> || same_type<T, u32>) {
        bool narrow = same_type<T, float> && matrix.element != F32;
        u32 size = narrow ? 2 : sizeof(T);
        if (narrow && matrix.element > BF16) return false;
        if (matrix.row_stride != size) return false;
        if (!is_aligned(matrix.base | matrix.column_stride, N * size)) return false;
        if (rows < N) return false;
        if constexpr (same_type<T, u32>) body(FormatI32{});
        else with_float_format<T>(matrix.element, body);
        return true;
    } else {
        return false;
    }
}

// Reads `rows` rows, from 1 to N. `row` is a multiple of N.
template <class T, int N>
DEVICE Run<T, N> load_run(const Matrix& matrix, i64 row, i64 column, u32 rows) {
    u64 address = matrix.at(row, column);
    Run<T, N> run = {};
    auto whole = [&](auto format) { run = load_whole<decltype(format), N>(address); };
    if (try_whole<T, N>(matrix, rows, whole)) return run;
    // Last row first: each step shifts the others up, which needs no indexed registers.
    address += rows * matrix.row_stride;
    ROLLED do {
        address -= matrix.row_stride;
        UNROLL for (int i = N - 1; i > 0; i--) run[i] = run[i - 1];
        run[0] = load_element<T>(address, matrix.element);
    } while (--rows);
    return run;
}

template <class T, int N>
DEVICE void store_run(const Matrix& matrix, i64 row, i64 column, u32 rows, Run<T, N> run) {
    u64 address = matrix.at(row, column);
    auto whole = [&](auto format) { store_whole<decltype(format), N>(address, run); };
    if (try_whole<T, N>(matrix, rows, whole)) return;
    ROLLED do {
        store_element(address, matrix.element, run[0]);
        UNROLL for (int i = 1; i < N; i++) run[i - 1] = run[i];
        address += matrix.row_stride;
    } while (--rows);
}
