// Sums of matrices, stored through the GEMMs' store path. A thread takes four rows.
#pragma once

#include "pointwise.h"

namespace combine {

using pointwise::Place;

// Adds up `args.k` matrices. With one matrix this is a transform, axpy or scal. With several it
// merges the slices of a split-K GEMM.
template <class Sum> DEVICE void add(const Args& args) {
    Block block(args);
    Place place(args, block, 4);
    if (place.row >= args.m || place.column >= args.n) return;
    u32 rows = smaller<i64>(args.m - place.row, 4);
    Matrix a = member(args.a, block.z);
    Piece<Sum> piece = {place.row, place.column, {}};
    ROLLED for (u32 term = 0; term < u32(args.k); term++) {
        Quad<Sum> x = load_run<Sum, 4>(a, place.row, place.column, rows);
        UNROLL for (int i = 0; i < 4; i++) {
            x[i] = conjugate_if(args.a.flags & CONJUGATE, x[i]);
            // Adding the first term to zero would lose the sign of -0.
            piece.sums[i] = term == 0 ? x[i] : piece.sums[i] + x[i];
        }
        a.base += args.term_stride;
    }
    write_result<Sum>(args, block.z, 1, [&](u32) { return piece; });
}

// The same for slices in f32, which are padded to whole quads. A small result has few threads, so
// each keeps several loads in flight.
DEVICE void merge(const Args& args) {
    constexpr u32 AT_ONCE = 8;
    Block block(args);
    Place place(args, block, 4);
    if (place.row >= args.m || place.column >= args.n) return;
    u64 address = member(args.a, 0).at(place.row, place.column);
    // Adding to -0 changes nothing, not even the sign of a zero.
    Piece<float> piece = {place.row, place.column, {{-0.0f, -0.0f, -0.0f, -0.0f}}};
    ROLLED for (i32 left = args.k; left > 0; left -= AT_ONCE) {
        Quad<float> x[AT_ONCE];
        UNROLL for (i32 i = 0; i < AT_ONCE; i++) {
            // Reading a slice twice is cheaper than a branch between the loads.
            x[i] = load_whole<FormatF32, 4>(address);
            address += i + 1 < left ? args.term_stride : 0;
        }
        UNROLL for (i32 i = 0; i < AT_ONCE; i++) {
            UNROLL for (int j = 0; j < 4; j++) piece.sums[j] += i < left ? x[i][j] : -0.0f;
        }
    }
    write_result<float>(args, 0, 1, [&](u32) { return piece; });
}

// A transform of a matrix whose rows are contiguous. A thread reads four rows of a 4×4 square and
// writes its four columns, so that both move whole quads.
template <class Sum> DEVICE void transpose(const Args& args) {
    Block block(args);
    Place place(args, block, 4);
    i64 row = place.row, column = place.column + 3 * (thread_index() >> args.row_threads_log2);
    if (row >= args.m || column >= args.n) return;
    u32 rows = smaller<i64>(args.m - row, 4), columns = smaller<i64>(args.n - column, 4);
    Matrix a = member(args.a, block.z);
    Quad<Sum> square[4] = {};
    auto read = [&](auto format, auto width) {
        UNROLL for (u32 i = 0; i < 4; i++) {
            u64 address = a.at(row + smaller(i, rows - 1), column);
            Quad<Sum> x = load_whole<decltype(format), 4, decltype(width)>(address);
            UNROLL for (int j = 0; j < 4; j++) square[j][i] = x[j];
        }
    };
    bool is_whole = columns == 4 && is_aligned(a.base | a.row_stride, 4);
    if (is_whole) {
        with_width(a.base | a.row_stride, [&](auto width) {
            with_float_format<Sum>(a.element, [&](auto format) { read(format, width); });
        });
    }
    write_result<Sum>(args, block.z, columns, [&](u32 j) {
        Quad<Sum> x = is_whole ? take_first<4>(square) : load_run<Sum, 4>(a, row, column + j, rows);
        return Piece<Sum>{row, column + j, x};
    });
}

}  // namespace combine
