// Convolution as a GEMM on the tiled cores. The columns are the channels of `y`. A thread gathers
// one run of `x` in each step, so the matrix of patches never exists in memory.
#pragma once

#include "destination.h"

namespace convolution {

using tiled::THREADS;
using tiled::TILE;

// While one step is multiplied from shared memory, the next is loaded into registers.
template <class Format, class Core, class Operands>
DEVICE void multiply_tile(const ConvolutionArgs& args) {
    constexpr int COLUMNS = Core::COLUMNS;
    // Two buffers need only one barrier a step: no thread can be more than one step ahead.
    SHARED typename Core::template Tile<TILE> rows[2];
    SHARED typename Core::template Tile<COLUMNS> columns[2];
    SHARED Margins<typename Format::Sum, COLUMNS> margins;

    Place<COLUMNS> place(args);
    if (place.slice >= args.slices) return;
    u32 left = place.steps(args);
    Operands operands(reloaded(args), place, margins);
    operands.fetch(args, true);
    Core core = {};
    ROLLED for (u32 buffer = 0; left != 0; buffer ^= 1) {
        operands.commit(rows[buffer], columns[buffer]);
        left--;
        operands.advance(args, left != 0);
        operands.fetch(args, left != 0);
        barrier();
        core.template multiply<tiled::STEP_WORDS>(rows[buffer], columns[buffer]);
    }
    store_tile<Format>(args, Place<COLUMNS>(reloaded(args)), margins, core);
}

// Rows are pixels, and k runs over the filter, which is packed in that order. A thread keeps its
// pixel, and the whole block moves from tap to tap together.
template <class Format, class Core, Access ACCESS> struct Forward {
    static constexpr int COLUMNS = Core::COLUMNS, CHUNKS = 2 * COLUMNS / THREADS;
    using Rows = typename Core::template Tile<TILE>;
    using Columns = typename Core::template Tile<COLUMNS>;

    Pixel pixel;
    Odometer tap;
    i64 run_stride;
    u64 x, w[CHUNKS];
    Staged<Format, ACCESS> run;
    Words<4> weights[CHUNKS];

    // Rows and columns past the edge repeat the last ones. Their results are never stored.
    template <class Margins>
    DEVICE Forward(const ConvolutionArgs& args, const Place<COLUMNS>& place, Margins& margins)
        : pixel(args, smaller(place.row + Rows::line_in_slot(thread_index()), args.pixels - 1)),
          tap(args, place.first_step(args)),
          run_stride(args.run_x_stride) {
        // With waves of 64, the masks of a ragged run leave no scalar registers for it.
        if constexpr (ACCESS == RAGGED && !RDNA) complete(run_stride);
        u32 row = Rows::line_in_slot(thread_index());
        margins.fill(args, place, row, place.row + row < args.pixels ? pixel.y : -1);
        x = args.x + place.group * args.x_group + pixel.x;
        u64 first = args.w + place.group * args.w_group + place.first_step(args) * 32;
        UNROLL for (int i = 0; i < CHUNKS; i++) {
            u32 chunk = thread_index() + i * THREADS, last = args.channels.value - 1;
            u32 column = smaller(place.column + Columns::line_in_slot(chunk / 2), last);
            w[i] = first + column * args.w_channel + chunk % 2 * 16;
        }
    }

    DEVICE void advance(const ConvolutionArgs&, bool wanted) {
        tap.advance();
        // The last step loads its weights again, which is cheaper than a branch.
        UNROLL for (int i = 0; i < CHUNKS; i++) w[i] += wanted ? 32 : 0;
    }

    DEVICE void fetch(const ConvolutionArgs& args, bool wanted) {
        UNROLL for (int i = 0; i < CHUNKS; i++) weights[i] = load_words<4>(w[i]);
        UNROLL for (int a = ACCESS == RAGGED; a < 4; a++) {
            wanted &= u32(pixel.position[a] + tap.shift[a]) < args.axes[a].extent;
        }
        u32 first = pixel.position[0] + tap.shift[0], left = tap.elements_left(args);
        run.fetch(wanted, x + tap.x, run_stride, [&](u32 i) {
            return (i < left) & (first + i * args.run_pitch < args.axes[0].extent);
        });
    }

    DEVICE void commit(Rows& rows, Columns& columns) const {
        run.put_along_k(rows, thread_index());
        UNROLL for (int i = 0; i < CHUNKS; i++) {
            u32 chunk = thread_index() + i * THREADS;
            columns.put_line(chunk / 2, chunk % 2, weights[i]);
        }
    }
};

// Rows are the filter's elements, and k runs over the pixels. A thread keeps one run of the filter
// and one of `y`'s channels, and visits one pixel in each step.
template <class Format, class Core, Access ACCESS> struct FilterGradient {
    static constexpr int COLUMNS = Core::COLUMNS, STEP = Staged<Format, ACCESS>::LENGTH;

    DEVICE static u32 run() { return thread_index() / STEP; }
    DEVICE static u32 k() { return thread_index() % STEP; }

    u64 index, x_start, y_start, x, y;
    i32 shift[4], position[2], pixels_left;
    // What exists of the two runs, whatever the pixel.
    u32 x_elements, y_elements;
    bool is_pixel, is_inside;
    // Between the elements of the runs, and what a step adds within a row of pixels.
    i64 x_stride, y_stride, x_step, y_step;
    i32 position_step[2];
    Staged<Format, ACCESS> inputs, outputs;

    template <class Margins>
    DEVICE FilterGradient(const ConvolutionArgs& args, const Place<COLUMNS>& place,
                          Margins& margins) {
        u32 row = thread_index();
        margins.fill(args, place, row, row_offset(args, place.row + row, true, STEP));
        u64 number = place.row / STEP + run();
        Tap tap(args, number);
        UNROLL for (int a = 0; a < 4; a++) shift[a] = tap.shift[a];
        x_elements = number >= args.runs ? 0 : ACCESS == RAGGED ? tap.elements_left(args) : STEP;
        x_start = args.x + place.group * args.x_group + tap.x;
        u32 column = place.column + run() * STEP, channels = args.channels.value;
        y_elements = run() * STEP < COLUMNS && column < channels ? channels - column : 0;
        y_start = args.y + place.group * args.y_group + column * args.y_channel;
        const WindowAxis& axis = args.axes[args.pixel_axis];
        x_stride = args.run_x_stride, x_step = axis.x_stride * axis.step * STEP;
        y_stride = args.y_channel, y_step = axis.y_stride * STEP;
        UNROLL for (int a = 0; a < 2; a++) {
            position_step[a] = a == args.pixel_axis ? axis.step * STEP : 0;
        }
        index = place.first_step(args) * STEP + k();
        locate(reloaded(args));
    }

    DEVICE void locate(const ConvolutionArgs& args) {
        Pixel pixel(args, index);
        x = x_start + pixel.x;
        y = y_start + pixel.y;
        pixels_left = pixel.left;
        is_inside = is_pixel = index < args.pixels;
        UNROLL for (int a = 0; a < 4; a++) {
            if (a < 2) position[a] = pixel.position[a] + shift[a];
            else is_inside &= u32(pixel.position[a] + shift[a]) < args.axes[a].extent;
        }
    }

    // Only the end of a row of pixels takes any division.
    DEVICE void advance(const ConvolutionArgs& args, bool) {
        index += STEP;
        pixels_left -= STEP;
        UNROLL for (int a = 0; a < 2; a++) position[a] += position_step[a];
        x += x_step;
        y += y_step;
        if (pixels_left <= 0) locate(reloaded(args));
    }

    DEVICE void fetch(const ConvolutionArgs& args, bool wanted) {
        // With waves of 64, there are too few scalar registers to keep each element's mask.
        if constexpr (ACCESS == RAGGED && !RDNA) complete(x_elements), complete(y_elements);
        outputs.fetch(wanted & is_pixel & (y_elements != 0), y, y_stride,
                      [&](u32 i) { return i < y_elements; });
        wanted &= is_inside & (x_elements != 0);
        UNROLL for (int a = ACCESS == RAGGED; a < 2; a++) {
            wanted &= u32(position[a]) < args.axes[a].extent;
        }
        inputs.fetch(wanted, x, x_stride, [&](u32 i) {
            return (i < x_elements) & (position[0] + i * args.run_pitch < args.axes[0].extent);
        });
    }

    template <class Rows, class Columns> DEVICE void commit(Rows& rows, Columns& columns) const {
        inputs.put_across(rows, run(), k());
        if (COLUMNS == THREADS || thread_index() < COLUMNS) outputs.put_across(columns, run(), k());
    }
};

}  // namespace convolution
