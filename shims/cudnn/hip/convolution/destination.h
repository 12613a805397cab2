// Scales the sums, adds the addend and the bias, clamps, and stores.
#pragma once

#include "../blend.h"
#include "cores.h"
#include "window.h"

namespace convolution {

template <class T> DEVICE T bias_of(const ConvolutionArgs& args, u64 channel) {
    // Adding -0 changes nothing, not even the sign of a zero.
    if (args.to.bias == 0) return T(-0.0);
    return load_real<T>(args.to.bias + channel * args.to.bias_stride, args.to.bias_element);
}

template <class T> DEVICE T clamped(const ConvolutionArgs& args, T x) {
    T lower = args.to.lower, upper = args.to.upper;
    return x < lower ? lower : x > upper ? upper : x;
}

// Stores one element, which is already scaled and has its bias.
template <class Format>
DEVICE void store_one(const ConvolutionArgs& args, i64 offset, typename Format::Sum x) {
    const Destination& to = args.to;
    if (to.addend != 0) x += decltype(x)(to.beta) * load<Format>(to.addend + offset);
    store<Format>(to.address + offset, args.flags & CLAMPED ? clamped(args, x) : x);
}

template <class T> DEVICE u64 partials_of(const ConvolutionArgs& args, u64 slice, u64 group) {
    u64 size = args.to.partial_sizes[0].value * args.to.partial_sizes[1].value;
    return args.to.partials + (slice * args.groups.value + group) * size * sizeof(T);
}

// Adds up the slices' partial sums in order, and stores the result. A thread takes four neighbours.
template <class Format> DEVICE void finish_quad(const ConvolutionArgs& args) {
    using Sum = typename Format::Sum;
    const Destination& to = args.to;
    u64 index = 4 * global_index(256), group = index;
    u64 inner = take_digit(group, to.partial_sizes[0]);
    u64 outer = take_digit(group, to.partial_sizes[1]);
    bool along_columns = args.flags & ALONG_COLUMNS, is_tap = args.flags & ROWS_ARE_TAPS;
    u64 row = along_columns ? outer : inner, column = along_columns ? inner : outer;
    if (group >= args.groups.value || column >= args.channels.value) return;
    i64 offset = row_offset(args, row, is_tap, args.run_length);
    if (offset == -1) return;
    u64 address = to.partials + index * sizeof(Sum);
    u64 stride = partials_of<Sum>(args, 1, 0) - to.partials;
    Quad<Sum> x = {};
    UNROLL_BY(4) for (u32 left = args.slices; left != 0; left--, address += stride) {
        auto terms = bit_cast<Quad<Sum>>(load_words<sizeof(Sum)>(address));
        UNROLL for (int i = 0; i < 4; i++) x[i] += terms[i];
    }
    u32 columns = along_columns ? smaller<u32>(args.channels.value - column, 4) : 1;
    UNROLL for (u32 i = 0; i < 4; i++) {
        u64 channel = group * args.channels.value + column + smaller(i, columns - 1);
        x[i] = multiply_add(Sum(to.alpha), x[i], bias_of<Sum>(args, channel));
    }

    i64 corner = group * to.group_stride + column * to.column_stride;
    if (args.flags & WHOLE_QUADS) {
        if (to.addend != 0) {
            Quad<Sum> added = load_whole<Format, 4>(to.addend + corner + offset);
            UNROLL for (int i = 0; i < 4; i++) x[i] += Sum(to.beta) * added[i];
        }
        UNROLL for (int i = 0; i < 4; i++) x[i] = args.flags & CLAMPED ? clamped(args, x[i]) : x[i];
        return store_whole<Format, 4>(to.address + corner + offset, x);
    }
    ROLLED for (u32 next = 1; offset != -1; next++) {
        store_one<Format>(args, corner + offset, x[0]);
        if (next == (along_columns ? columns : 4)) return;
        UNROLL for (int i = 1; i < 4; i++) x[i - 1] = x[i];
        if (along_columns) corner += to.column_stride;
        else offset = row_offset(reloaded(args), row + next, is_tap, args.run_length);
    }
}

template <class T> DEVICE void finish(const ConvolutionArgs& args) {
    with_float_format<T>(args.to.element,
                         [&](auto format) { finish_quad<decltype(format)>(reloaded(args)); });
}

// The tile that a block computes.
template <int COLUMNS> struct Place {
    u64 row, group, slice;
    u32 column;

    // Neighbouring blocks share their rows of `x`, the larger operand, while it is in the cache.
    DEVICE explicit Place(const ConvolutionArgs& args) : slice(block_index()) {
        column = take_digit(slice, args.tiles[1]) * COLUMNS;
        row = take_digit(slice, args.tiles[0]) * tiled::TILE;
        group = take_digit(slice, args.groups);
    }

    DEVICE u64 first_step(const ConvolutionArgs& args) const { return slice * args.slice_steps; }

    DEVICE u32 steps(const ConvolutionArgs& args) const {
        return smaller(args.slice_steps, args.steps - first_step(args));
    }
};

// What the stores need to know of a tile's rows and columns. It lives in shared memory.
template <class Sum, int COLUMNS> struct Margins {
    Quad<i64> offsets[tiled::TILE / 4];
    Quad<Sum> biases[COLUMNS / 4];

    // Each thread describes one row. A barrier must follow.
    DEVICE void fill(const ConvolutionArgs& args, const Place<COLUMNS>& place, u32 row,
                     i64 offset) {
        offsets[row / 4][row % 4] = offset;
        u32 i = thread_index(), last = args.channels.value - 1;
        u64 channel = place.group * args.channels.value + smaller(place.column + i, last);
        if (i < COLUMNS) biases[i / 4][i % 4] = bias_of<Sum>(args, channel);
    }
};

template <class T> DEVICE void transpose(Quad<T> (&x)[4]) {
    UNROLL for (int i = 0; i < 4; i++) {
        UNROLL for (int j = 0; j < i; j++) {
            T kept = x[i][j];
            x[i][j] = x[j][i];
            x[j][i] = kept;
        }
    }
}

// Stores a square of the result, as four quads at these offsets. A quad at -1 does not exist.
template <class Format>
DEVICE void store_quads(const ConvolutionArgs& args, i64 corner, Quad<i64> offsets,
                        Quad<typename Format::Sum> (&x)[4]) {
    using Sum = typename Format::Sum;
    if (args.to.addend != 0) {
        // Two at a time, since four would cost a Radeon one of its waves.
        UNROLL for (int first = 0; first < 4; first += 2) {
            Quad<Sum> added[2];
            UNROLL for (int j = 0; j < 2; j++) {
                // The first exists, and reading it again is cheaper than a branch.
                i64 offset = offsets[first + j] == -1 ? offsets[0] : offsets[first + j];
                added[j] = load_whole<Format, 4>(args.to.addend + corner + offset);
            }
            UNROLL for (int i = 0; i < 8; i++) {
                x[first + i / 4][i % 4] += Sum(args.to.beta) * added[i / 4][i % 4];
            }
            keep_branch();
        }
    }
    if (args.flags & CLAMPED) {
        UNROLL for (int i = 0; i < 16; i++) x[i / 4][i % 4] = clamped(args, x[i / 4][i % 4]);
    }
    UNROLL for (int j = 0; j < 4; j++) {
        if (offsets[j] != -1) store_whole<Format, 4>(args.to.address + corner + offsets[j], x[j]);
    }
}

// Stores the square at `row` and `column` of the tile. `x` has its columns.
template <class Format, int COLUMNS>
DEVICE void store_square(const ConvolutionArgs& args, const Place<COLUMNS>& place,
                         const Margins<typename Format::Sum, COLUMNS>& margins, u32 row, u32 column,
                         Quad<typename Format::Sum> (&x)[4]) {
    using Sum = typename Format::Sum;
    const Destination& to = args.to;
    Quad<i64> offsets = margins.offsets[row / 4];
    Quad<Sum> biases = margins.biases[column / 4];
    column += place.column;
    if (offsets[0] == -1 || column >= args.channels.value) return;
    bool along_columns = args.flags & ALONG_COLUMNS;
    if (to.partials != 0) {
        u64 pitch = to.partial_sizes[0].value, first = place.row + row;
        u64 index = along_columns ? first * pitch + column : column * pitch + first;
        auto* sums = global<Sum>(partials_of<Sum>(args, place.slice, place.group)) + index;
        if (along_columns) transpose(x);
        UNROLL for (int j = 0; j < 4; j++) {
            store_words(u64(sums + j * pitch), bit_cast<Words<sizeof(Sum)>>(x[j]));
        }
        return;
    }

    UNROLL for (int i = 0; i < 16; i++) {
        x[i / 4][i % 4] = multiply_add(Sum(to.alpha), x[i / 4][i % 4], biases[i / 4]);
    }
    i64 corner = place.group * to.group_stride + column * to.column_stride;
    u32 columns = smaller<u32>(args.channels.value - column, 4);
    if (args.flags & WHOLE_QUADS) {
        if (along_columns) {
            transpose(x);
        } else {
            UNROLL for (u32 j = 1; j < 4; j++) {
                offsets[j] = j < columns ? offsets[0] + j * to.column_stride : -1;
            }
        }
        return store_quads<Format>(args, corner, offsets, x);
    }
    ROLLED do {
        UNROLL for (int i = 0; i < 4; i++) {
            if (offsets[i] != -1) store_one<Format>(args, corner + offsets[i], x[0][i]);
        }
        UNROLL for (int j = 1; j < 4; j++) x[j - 1] = x[j];
        corner += to.column_stride;
    } while (--columns);
}

template <class Format, class Core>
DEVICE void store_tile(const ConvolutionArgs& parameter, const Place<Core::COLUMNS>& place,
                       const Margins<typename Format::Sum, Core::COLUMNS>& margins,
                       const Core& core) {
    ROLLED for (u32 square = 0; square < Core::QUADS / 4; square++) {
        Quad<typename Format::Sum> x[4];
        // Registers cannot be indexed, so each square has a branch of its own.
        UNROLL for (u32 i = 0; i < Core::QUADS / 4; i++) {
            if (i != 0 && i != square) continue;
            keep_branch();
            UNROLL for (int j = 0; j < 4; j++) x[j] = core.quad(Core::quad_in(i, j));
        }
        u32 first = Core::quad_in(square, 0);
        store_square<Format>(reloaded(parameter), place, margins, Core::quad_row(first),
                             Core::quad_column(first), x);
    }
}

}  // namespace convolution
