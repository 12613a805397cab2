// Convolution without tiles, for depthwise layers and others whose groups would leave a tile nearly
// empty. The axes are the channels, and then space from the innermost.
#pragma once

#include "destination.h"

namespace convolution {

constexpr int DIRECT_THREADS = 256, DIRECT_PIXELS = 4;

DEVICE bool is_within(const WindowAxis& axis, i32 position) { return u32(position) < axis.extent; }

// A thread computes four pixels of one row, which share each weight, in `CHANNELS` channels, which
// share each input. The pixels are `tiles[0]` apart, so that neighbouring threads read neighbouring
// elements.
template <class Format, int CHANNELS> DEVICE void direct_pixels(const ConvolutionArgs& args) {
    using Sum = typename Format::Sum;
    const WindowAxis &channels = args.axes[0], &across = args.axes[1];
    const WindowAxis &down = args.axes[2], &deep = args.axes[3];
    u64 index = global_index(DIRECT_THREADS), channel = 0;
    if (args.flags & CHANNEL_LANES) channel = take_digit(index, args.tiles[1]);
    u32 first = take_digit(index, args.tiles[0]), spacing = args.tiles[0].value;
    u32 row = take_digit(index, down.pixels), plane = take_digit(index, deep.pixels);
    if (!(args.flags & CHANNEL_LANES)) channel = take_digit(index, args.tiles[1]);
    if (index >= args.steps) return;
    u64 group = channel, column = take_digit(group, args.channel_threads) * CHANNELS;
    u32 columns = smaller<u32>(args.channels.value - column, CHANNELS);
    u64 x_start = args.x + index * args.x_image + group * args.x_group;
    u64 w_start = args.w + group * args.w_group + column * args.w_channel;
    i64 x_spacing = i64(spacing) * across.step * across.x_stride;
    u32 pixels = across.pixels.value, planes = args.runs == 0 ? 0 : deep.taps.value;

    Run<Sum, DIRECT_PIXELS> sums[CHANNELS] = {};
    ROLLED for (u32 t = 0; t < planes; t++) {
        i32 z = deep.start + plane * deep.step + t * deep.pitch;
        ROLLED for (u32 r = 0; r < u32(down.taps.value); r++) {
            i32 y = down.start + row * down.step + r * down.pitch;
            if (!is_within(deep, z) || !is_within(down, y)) continue;
            i32 position = across.start + first * across.step;
            u64 x_row = x_start + z * deep.x_stride + y * down.x_stride;
            u64 x_tap = x_row + position * across.x_stride;
            u64 w_tap = w_start + t * deep.w_stride + r * down.w_stride;
            ROLLED for (u32 s = across.taps.value; s != 0; s--) {
                bool wanted[DIRECT_PIXELS];
                UNROLL for (u32 i = 0; i < DIRECT_PIXELS; i++) {
                    wanted[i] = is_within(across, position + i * spacing * across.step);
                }
                u64 x = x_tap, w = w_tap;
                ROLLED for (u32 c = channels.taps.value; c != 0; c--) {
                    Sum weights[CHANNELS], inputs[DIRECT_PIXELS];
                    // Reading a weight again is cheaper than a branch between the loads.
                    UNROLL for (u32 j = 0; j < CHANNELS; j++) {
                        weights[j] = load<Format>(j < columns ? w + j * args.w_channel : w);
                    }
                    UNROLL for (u32 i = 0; i < DIRECT_PIXELS; i++) {
                        inputs[i] = load<Format>(wanted[i] ? x + i * x_spacing : w);
                    }
                    UNROLL for (u32 i = 0; i < DIRECT_PIXELS; i++) {
                        UNROLL for (u32 j = 0; j < CHANNELS; j++) {
                            Sum sum = multiply_add(inputs[i], weights[j], sums[j][i]);
                            sums[j][i] = wanted[i] ? sum : sums[j][i];
                        }
                    }
                    x += channels.x_stride;
                    w += channels.w_stride;
                }
                position += across.pitch;
                x_tap += across.pitch * across.x_stride;
                w_tap += across.w_stride;
            }
        }
    }

    const ConvolutionArgs& again = reloaded(args);
    i64 offset = index * again.y_image + group * again.y_group + column * again.y_channel +
                 plane * again.axes[3].y_stride + row * again.axes[2].y_stride;
    ROLLED for (u32 j = 0; j < columns; j++, offset += again.y_channel) {
        Sum bias = bias_of<Sum>(again, group * again.channels.value + column + j);
        ROLLED for (u32 pixel = first; pixel < pixels; pixel += spacing) {
            Sum scaled = multiply_add(Sum(again.to.alpha), sums[0][0], bias);
            store_one<Format>(again, offset + pixel * again.axes[1].y_stride, scaled);
            UNROLL for (int i = 1; i < DIRECT_PIXELS; i++) sums[0][i - 1] = sums[0][i];
        }
        UNROLL for (int i = 1; i < CHANNELS; i++) sums[i - 1] = sums[i];
    }
}

template <class T, int CHANNELS> DEVICE void direct(const ConvolutionArgs& args) {
    with_float_format<T>(args.to.element, [&](auto format) {
        direct_pixels<decltype(format), CHANNELS>(reloaded(args));
    });
}

// The sum of `x · y` over some of the pixels in one row.
template <class Format>
DEVICE auto row_product(const WindowAxis& axis, u64 x, u64 y, i32 shift, u32 first, u32 lanes) {
    typename Format::Sum sum = 0;
    i32 position = axis.start + shift + first * axis.step;
    x += position * axis.x_stride;
    y += first * axis.y_stride;
    ROLLED for (u32 pixel = first; pixel < u32(axis.pixels.value); pixel += lanes) {
        if (is_within(axis, position)) sum = multiply_add(load<Format>(x), load<Format>(y), sum);
        position += lanes * axis.step;
        x += axis.x_stride * axis.step * lanes;
        y += axis.y_stride * lanes;
    }
    return sum;
}

// A block takes a few elements of the filter's gradient and one slice of the rows of pixels, and
// leaves partial sums. Its threads lie along channels, then along a row, and then across rows.
template <class T> DEVICE void direct_filter_gradient(const ConvolutionArgs& args) {
    SHARED T sums[DIRECT_THREADS];
    u32 thread = thread_index(), channel_lanes = 1 << args.lanes_log2[0];
    u32 row_lanes = 1 << args.lanes_log2[1], both = args.lanes_log2[0] + args.lanes_log2[1];
    u64 slice = block_index(), run = take_digit(slice, args.tiles[0]);
    u64 group = take_digit(slice, args.tiles[1]) * channel_lanes + thread % channel_lanes;
    u64 column = take_digit(group, args.channels);
    bool exists = slice < args.slices && group < args.groups.value;
    Tap tap(args, run);
    u64 x_start = args.x + group * args.x_group + tap.shift[0] * args.axes[0].x_stride;
    u64 y_start = args.y + group * args.y_group + column * args.y_channel;

    T sum = 0;
    u64 end = exists ? smaller((slice + 1) * args.slice_steps, args.steps) : 0;
    u64 line = slice * args.slice_steps + (thread >> both);
    ROLLED for (; line < end; line += DIRECT_THREADS >> both) {
        const ConvolutionArgs& again = reloaded(args);
        u64 image = line, x = x_start, y = y_start;
        bool is_inside = true;
        UNROLL for (int a = 2; a < 4; a++) {
            const WindowAxis& axis = again.axes[a];
            u32 digit = take_digit(image, axis.pixels);
            i32 position = axis.start + digit * axis.step + tap.shift[a];
            is_inside &= is_within(axis, position);
            x += position * axis.x_stride;
            y += digit * axis.y_stride;
        }
        if (!is_inside) continue;
        with_float_format<T>(again.to.element, [&](auto format) {
            sum += row_product<decltype(format)>(again.axes[1], x + image * again.x_image,
                                                 y + image * again.y_image, tap.shift[1],
                                                 thread / channel_lanes % row_lanes, row_lanes);
        });
    }

    ROLLED for (u32 half = DIRECT_THREADS / 2; half >= channel_lanes; half /= 2) {
        if (thread >= half && thread < 2 * half) sums[thread] = sum;
        barrier();
        if (thread < half) sum += sums[thread + half];
    }
    if (!exists || thread >= channel_lanes) return;
    const ConvolutionArgs& again = reloaded(args);
    u64 pitch = again.to.partial_sizes[0].value;
    u64 index = again.flags & ALONG_COLUMNS ? run * pitch + column : column * pitch + run;
    global<T>(partials_of<T>(again, slice, group))[index] = sum;
}

}  // namespace convolution
