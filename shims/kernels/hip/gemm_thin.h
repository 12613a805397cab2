// GEMM with few columns, as in gemv and token-by-token inference. Reading A limits its speed, so A
// goes straight to registers in wide loads, and the threads divide both k and the rows among them.
#pragma once

#include "result.h"

namespace thin {

constexpr int THREADS = 128;

// One thread's accumulators: four rows by COLUMNS, over its lane's part of the k dimension.
template <class Sum> struct Share {
    static constexpr int COLUMNS = sizeof(Sum) == 8 ? 1 : 4;

    Block block;
    Matrix a, b;
    i64 depth, first_row, first_column;
    u32 rows, columns;
    // An absent B is all ones, which makes this a sum of A's rows.
    bool ones;
    Quad<Sum> sums[COLUMNS] = {};

    DEVICE Share(const Args& args, u32 groups, u32 group)
        : block(args), a(member(args.a, block.z)), b(member(args.b, block.z)) {
        depth = count_terms<Sum>(args, block);
        first_row = (block.x * groups + group) * 4;
        first_column = block.y * COLUMNS;
        rows = first_row < args.m ? smaller<i64>(args.m - first_row, 4) : 0;
        columns = smaller<i64>(args.n - first_column, COLUMNS);
        ones = args.b.address == 0;
        a.base = a.at(first_row, 0);
        b.base = b.at(0, first_column);
    }

    // Rows past the edge repeat the last one. Their accumulators are never stored.
    DEVICE u64 row(u32 i) const { return a.at(smaller(i, rows - 1), 0); }

    // Accumulates N columns of A times the matching rows of B. The columns start at k = `step`, and
    // are `spacing` apart.
    template <class Format, int N> DEVICE void add(const Quad<Sum> (&x)[N], i64 step, u32 spacing) {
        u64 address = b.at(step, 0);
        UNROLL for (int j = 0; j < COLUMNS; j++) {
            if (j >= columns) break;
            Sum y[N];
            UNROLL for (int s = 0; s < N; s++) y[s] = 1;
            if (!ones) {
                UNROLL for (int s = 0; s < N; s++) {
                    y[s] = load<Format>(address + s * spacing * b.row_stride);
                }
            }
            UNROLL for (int s = 0; s < N; s++) {
                UNROLL for (int i = 0; i < 4; i++) {
                    sums[j][i] = multiply_add(x[s][i], y[s], sums[j][i]);
                }
            }
            address += b.column_stride;
        }
    }

    // The element-by-element loop, for strides that rule out wide loads, and for the rest of k
    // after the wide loop.
    template <class Format> DEVICE void add_rest(i64 step, u32 lanes) {
        ROLLED for (; step < depth; step += lanes) {
            Quad<Sum> x[1];
            UNROLL for (int i = 0; i < 4; i++) {
                x[0][i] = load<Format>(row(i) + step * a.column_stride);
            }
            add<Format>(x, step, 0);
        }
    }

    // Adds up the lanes' accumulators in a fixed order, and stores the block's part of the result.
    template <int GROUPS> DEVICE void finish(const Args& args, u32 group, u32 lane) {
        constexpr int LANES = THREADS / GROUPS;
        SHARED Quad<Sum> shares[COLUMNS * GROUPS][LANES + 1];
        UNROLL for (int j = 0; j < COLUMNS; j++) shares[j * GROUPS + group][lane] = sums[j];
        barrier();
        u32 thread = thread_index();
        if (thread >= columns * GROUPS) return;
        Piece<Sum> piece = {(block.x * GROUPS + thread % GROUPS) * 4,
                            first_column + thread / GROUPS, {}};
        UNROLL_BY(4) for (int l = 0; l < LANES; l++) {
            Quad<Sum> share = shares[thread][l];
            UNROLL for (int i = 0; i < 4; i++) piece.sums[i] += share[i];
        }
        write_result<Sum>(args, block.z, 1, [&](u32) { return piece; });
    }
};

template <class Format>
DEVICE typename Format::Sum dot_chunks(Words<4> x, Words<4> y, typename Format::Sum sum) {
    if constexpr (same_type<Format, FormatF64>) {
        auto a = bit_cast<Run<double, 2>>(x), b = bit_cast<Run<double, 2>>(y);
        return multiply_add(a[1], b[1], multiply_add(a[0], b[0], sum));
    } else {
        UNROLL for (int w = 0; w < 4; w++) sum = Format::dot(x[w], y[w], sum);
        return sum;
    }
}

template <class Format> DEVICE Words<4> chunk_of_ones() {
    if constexpr (same_type<Format, FormatF64>) return bit_cast<Words<4>>(Run<double, 2>{{1, 1}});
    else return {{Format::ONES, Format::ONES, Format::ONES, Format::ONES}};
}

// For an A whose rows are contiguous: 16 rows a block, and 32 lanes along k with 16 bytes each.
template <class Sum> DEVICE void gemm_rows(const Args& args) {
    constexpr int GROUPS = 4, LANES = THREADS / GROUPS, COLUMNS = Share<Sum>::COLUMNS;
    u32 group = thread_index() / LANES, lane = thread_index() % LANES;
    Share<Sum> share(args, GROUPS, group);

    auto accumulate = [&](auto format) {
        using Format = decltype(format);
        constexpr int CHUNK = 16 / Format::SIZE;
        const Matrix &a = share.a, &b = share.b;
        bool wide = is_aligned(a.base | a.row_stride, 16) &&
                    (share.ones ||
                     (b.row_stride == Format::SIZE &&
                      is_aligned(b.base | (share.columns > 1 ? b.column_stride : 0), 16)));
        i64 wide_depth = wide ? share.depth & -CHUNK : 0;
        ROLLED for (i64 offset = lane * 16; offset < wide_depth * Format::SIZE;
                    offset += LANES * 16) {
            Words<4> x[4];
            UNROLL for (int i = 0; i < 4; i++) x[i] = load_words<4>(share.row(i) + offset);
            // Every load starts before any is waited for.
            Words<4> y[COLUMNS];
            UNROLL for (int j = 0; j < COLUMNS; j++) {
                y[j] = chunk_of_ones<Format>();
                if (j < share.columns && !share.ones) y[j] = load_words<4>(b.at(0, j) + offset);
            }
            UNROLL for (int j = 0; j < COLUMNS; j++) {
                if (j >= share.columns) break;
                UNROLL for (int i = 0; i < 4; i++) {
                    share.sums[j][i] = dot_chunks<Format>(x[i], y[j], share.sums[j][i]);
                }
            }
        }
        share.template add_rest<Format>(wide_depth + lane, LANES);
    };
    if (share.rows > 0) {
        if constexpr (same_type<Sum, u32>) accumulate(FormatI8{});
        else with_float_format<Sum>(args.a.element, accumulate);
    }
    share.template finish<GROUPS>(args, group, lane);
}

// For any other A, best with contiguous columns: 64 rows a block, and 8 lanes along k.
template <class Sum> DEVICE void gemm_columns(const Args& args) {
    constexpr int GROUPS = 16, LANES = THREADS / GROUPS, AT_ONCE = 4;
    u32 group = thread_index() % GROUPS, lane = thread_index() / GROUPS;
    Share<Sum> share(args, GROUPS, group);

    auto accumulate = [&](auto format) {
        using Format = decltype(format);
        const Matrix& a = share.a;
        bool wide = share.rows == 4 && a.row_stride == Format::SIZE &&
                    is_aligned(a.base | a.column_stride, 4 * Format::SIZE);
        i64 wide_depth = wide ? share.depth & -(AT_ONCE * LANES) : 0;
        ROLLED for (i64 step = lane; step < wide_depth; step += AT_ONCE * LANES) {
            Quad<Sum> x[AT_ONCE];
            UNROLL for (int s = 0; s < AT_ONCE; s++) {
                x[s] = load_whole<Format, 4>(a.at(0, step) + s * LANES * a.column_stride);
            }
            share.template add<Format>(x, step, LANES);
        }
        share.template add_rest<Format>(wide_depth + lane, LANES);
    };
    if (share.rows > 0) with_float_format<Sum>(args.a.element, accumulate);
    share.template finish<GROUPS>(args, group, lane);
}

}  // namespace thin
