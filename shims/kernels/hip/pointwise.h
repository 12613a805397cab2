// Kernels in which each element of the result depends on the same element of the inputs.
#pragma once

#include "result.h"

namespace pointwise {

constexpr int THREADS = 256;

// A thread's first row and column. The planner shapes the block to suit the matrix.
struct Place {
    i64 row, column;
    u32 column_threads;

    DEVICE Place(const Args& args, const Block& block, u32 rows_per_thread) {
        u32 shift = args.row_threads_log2, thread = thread_index();
        column_threads = THREADS >> shift;
        row = ((block.x << shift) + (thread & ((1 << shift) - 1))) * rows_per_thread;
        column = block.y * (column_threads * args.columns_per_thread) + (thread >> shift);
    }
};

// D = function(A + bias). A thread takes 8 rows, which is one byte of a ReLU mask.
template <class T> DEVICE void epilogue(const Args& args) {
    Block block(args);
    Place place(args, block, 8);
    if (place.row >= args.m) return;
    i64 row = place.row, column = place.column;
    u32 rows = smaller<i64>(args.m - row, 8);
    Matrix input = member(args.a, block.z), d = member(args.d, block.z);
    Matrix bias = member(args.bias, block.z), aux = member(args.aux, block.z);
    bool has_bias = args.bias.address != 0, has_aux = args.aux.address != 0;
    Run<T, 8> offsets = {};

    ROLLED for (u32 visit = 0; visit < args.columns_per_thread && column < args.n; visit++) {
        if (has_bias && (visit == 0 || bias.column_stride != 0)) {
            offsets = load_run<T, 8>(bias, row, column, rows);
        }
        Run<T, 8> x = load_run<T, 8>(input, row, column, rows);
        UNROLL for (int i = 0; i < 8; i++) x[i] += offsets[i];
        auto mask = [&] { return global<u8>(aux.base + (row >> 3) + column * aux.column_stride); };

        if (args.function == FUNCTION_RELU) {
            if (has_aux) {
                u32 bits = 0, ours = (1 << rows) - 1;
                UNROLL for (int i = 0; i < 8; i++) bits |= (x[i] >= 0) << i;
                if (rows < 8) bits = (bits & ours) | (*mask() & ~ours);
                *mask() = bits;
            }
            UNROLL for (int i = 0; i < 8; i++) x[i] = relu(x[i]);
        } else if (args.function == FUNCTION_GELU) {
            if (has_aux) store_run(aux, row, column, rows, x);
            UNROLL for (int i = 0; i < 8; i++) x[i] = gelu(x[i]);
        } else if (args.function == FUNCTION_RELU_GRADIENT) {
            u32 bits = *mask();
            UNROLL for (int i = 0; i < 8; i++) x[i] = bits >> i & 1 ? x[i] : 0;
        } else if (args.function == FUNCTION_GELU_GRADIENT) {
            Run<T, 8> inputs = load_run<T, 8>(aux, row, column, rows);
            UNROLL for (int i = 0; i < 8; i++) x[i] *= gelu_slope(inputs[i]);
        }
        store_run(d, row, column, rows, x);
        column += place.column_threads;
    }
}

// The address of an element of `size` bytes. Tiled orders keep their leading dimension in the
// column stride, and step by it once for every 32 columns.
DEVICE u64 locate(const Args& args, const Matrix& matrix, u32 order, i64 row, i64 column,
                  u32 size) {
    if (order == STRIDED) return matrix.at(row, column);
    if (order == PACKED) {
        i64 before = args.flags & UPPER_ONLY ? column + 1 : 2 * args.m - column - 1;
        return matrix.base + (row + (column * before >> 1)) * size;
    }
    u32 r = row & 31, c = column & 31, within = r * 32 + c;
    if (order == COL4_4R2_8C) {
        within = (r / 8 * 8 + r % 2 * 4 + c / 8) * 32 + (c / 4 % 2 * 4 + r % 8 / 2) * 4 + c % 4;
    } else if (order == COL32_2R_4R4) {
        within = (r % 8 / 2 * 8 + r / 8 * 2 + r % 2) * 32 + c;
    }
    return matrix.base + (column >> 5) * matrix.column_stride + ((row >> 5) * 1024 + within) * size;
}

template <class Bits> DEVICE void move(u64 from, u64 to, bool exchange) {
    Bits bits = *global<Bits>(from);
    if (exchange) *global<Bits>(from) = *global<Bits>(to);
    *global<Bits>(to) = bits;
}

// Moves elements of k bytes from one storage order to another, without looking at them.
DEVICE void copy(const Args& args) {
    Block block(args);
    Place place(args, block, 1);
    i64 row = place.row, column = place.column;
    if (row >= args.m || column >= args.n) return;
    if (row < column ? args.flags & LOWER_ONLY : row > column && (args.flags & UPPER_ONLY)) return;
    u32 size = args.k;
    u64 from = locate(args, member(args.a, block.z), args.a_order, row, column, size);
    u64 to = locate(args, member(args.d, block.z), args.d_order, row, column, size);
    bool exchange = args.flags & EXCHANGE;
    if (size == 1) {
        move<u8>(from, to, exchange);
    } else if (size == 2) {
        move<u16>(from, to, exchange);
    } else {
        ROLLED for (u32 i = 0; i < size; i += 4) move<u32>(from + i, to + i, exchange);
    }
}

}  // namespace pointwise
