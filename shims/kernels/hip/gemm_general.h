// GEMM for every type and stride: 32×32 tiles, with 4×4 accumulators in each of 64 threads.
#pragma once

#include "result.h"

namespace general {

constexpr int TILE = 32, DEPTH = 16, THREADS = 64;

// Reads an operand as it is stored. Outside the matrix it returns the first element instead. The
// results that depend on that value are never stored.
struct Plain {
    template <class Format>
    DEVICE typename Format::Sum read(const Matrix& lines, u64 address, bool inside, u32,
                                     u32) const {
        return load<Format>(inside ? address : lines.base);
    }

    DEVICE void advance() {}
};

// Half of the threads copy A's rows to shared memory, and the other half B's columns.
template <class Sum> struct Stager {
    // Lines are rows of A or columns of B, and run along k.
    Matrix lines;
    u32 line_count, line, step;
    bool along_k, conjugate;

    DEVICE Stager(const Args& args, const Block& block, bool second, u32 lane) {
        Matrix a = member(args.a, block.z), b = member(args.b, block.z).transposed();
        i64 first = (second ? block.y : block.x) * TILE;
        lines = {second ? b.base : a.base, second ? b.row_stride : a.row_stride,
                 second ? b.column_stride : a.column_stride, a.element};
        lines.base = lines.at(first, 0);
        line_count = smaller<i64>((second ? args.n : args.m) - first, TILE);
        conjugate = (second ? args.b.flags : args.a.flags) & CONJUGATE;
        // Neighbouring threads take neighbouring addresses.
        along_k = u64(lines.column_stride) < u64(lines.row_stride);
        line = along_k ? lane / DEPTH : lane;
        step = along_k ? lane % DEPTH : 0;
    }

    template <class Format, class Reader>
    DEVICE void copy(Quad<Sum> (*tile)[TILE / 4 + 1], u32 depth, const Reader& reader) const {
        constexpr int LINES_AT_ONCE = TILE / DEPTH;
        u32 l = line, s = step;
        u64 address = lines.at(l, s);
        i64 stride = along_k ? LINES_AT_ONCE * lines.row_stride : lines.column_stride;
        UNROLL_BY(8) for (int i = 0; i < DEPTH; i++) {
            Sum x = reader.template read<Format>(lines, address, l < line_count && s < depth, l, s);
            ((Sum*)tile[s])[l] = conjugate_if(conjugate, x);
            address += stride;
            l += along_k ? LINES_AT_ONCE : 0;
            s += !along_k;
        }
    }
};

// The main loop. It accumulates `terms` elements of the k dimension into this thread's 4×4 `sums`.
template <class Sum, class Reader>
DEVICE void accumulate(const Args& args, const Block& block, i64 terms, Reader reader,
                       Quad<Sum>* sums) {
    SHARED Quad<Sum> tiles[2][DEPTH][TILE / 4 + 1];
    u32 thread = thread_index(), side = thread / TILE;
    u32 row_quad = thread % 8, column_quad = thread / 8;
    Stager<Sum> stager(args, block, side, thread % TILE);

    for (i64 left = terms; left > 0; left -= DEPTH) {
        u32 depth = smaller<i64>(left, DEPTH);
        auto copy = [&](auto format) {
            stager.template copy<decltype(format)>(tiles[side], depth, reader);
        };
        if constexpr (same_type<Sum, u32>) copy(FormatI8{});
        else with_format<Sum>(args.a.element, copy);
        stager.lines.base += DEPTH * stager.lines.column_stride;
        reader.advance();
        barrier();
        ROLLED for (u32 step = 0; step < depth; step++) {
            Quad<Sum> a = tiles[0][step][row_quad], b = tiles[1][step][column_quad];
            UNROLL for (int j = 0; j < 4; j++) {
                UNROLL for (int i = 0; i < 4; i++) {
                    sums[j][i] = multiply_add(a[i], b[j], sums[j][i]);
                }
            }
        }
        barrier();
    }
}

template <class Sum> DEVICE void gemm(const Args& args) {
    Block block(args);
    u32 row_quad = thread_index() % 8, column_quad = thread_index() / 8;
    Quad<Sum> sums[4] = {};
    accumulate(args, block, count_terms<Sum>(args, block), Plain{}, sums);
    write_result<Sum>(args, block.z, 4, [&](u32 j) {
        return Piece<Sum>{block.x * TILE + row_quad * 4, block.y * TILE + column_quad * 4 + j,
                          take_first<4>(sums)};
    });
}

}  // namespace general
