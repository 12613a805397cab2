// Pooling and its gradient, with a thread for each element that is written.
#pragma once

#include "functions.h"
#include "image.h"
#include "lanes.h"
#include "args/pooling.h"

// From `first` to before `end`.
struct Extent {
    u32 first, end;
    DEVICE u32 size() const { return end - first; }
};

DEVICE Extent clipped_extent(i64 first, i64 end, i64 size) {
    return {u32(smaller(larger<i64>(first, 0), size)), u32(smaller(larger<i64>(end, 0), size))};
}

// The part of an output's window that is not padding.
struct PoolingWindow {
    Extent d, h, w;
    // Its sizes with the padding. A window may reach beyond even that.
    u32 padded[3];

    DEVICE PoolingWindow(const PoolingArgs& args, Pixel output) {
        auto extent = [&](u32 axis, u32 at) {
            i64 first = i64(at * args.steps[axis].value) - args.padding[axis];
            i64 room = i64(args.x.sizes[2 + axis]) + args.padding[axis] - first;
            padded[axis] = clipped_extent(0, room, args.window[axis]).end;
            return clipped_extent(first, first + args.window[axis], args.x.sizes[2 + axis]);
        };
        d = extent(0, output.d), h = extent(1, output.h), w = extent(2, output.w);
    }

    template <class T> DEVICE T divisor(const PoolingArgs& args) const {
        if (args.mode == POOL_WITH_PADDING) return T(padded[0]) * T(padded[1]) * T(padded[2]);
        return T(d.size()) * T(h.size()) * T(w.size());
    }
};

// The lanes are channels, or else neighbours in a row of the window.
template <class T> DEVICE void pooling(const PoolingArgs& args) {
    Pixel at;
    if (!find_pixel(args.threads, at)) return;
    at.c *= args.channel_lanes;
    u32 channels = smaller<u32>(args.channel_lanes, args.x.sizes[1] - at.c);
    PoolingWindow window(args, at);
    bool is_max = args.mode >= POOL_MAX;
    auto merge = [&](T a, T b) {
        return !is_max ? a + b : b > a || (b != b && args.mode == POOL_MAX_OR_NAN) ? b : a;
    };
    T neutral = is_max ? lowest_finite<T>() : 0;
    Lanes<T> result;
    UNROLL for (int i = 0; i < LANES<T>; i++) result[i] = neutral;
    u64 plane = address_of(args.x, {at.n, at.c, window.d.first, window.h.first, window.w.first});
    ROLLED for (u32 d = window.d.size(); d > 0; d--, plane += args.x.strides[2]) {
        u64 row = plane;
        ROLLED for (u32 h = window.h.size(); h > 0; h--, row += args.x.strides[3]) {
            u64 address = row;
            ROLLED for (i32 left = window.w.size(); left > 0; left -= args.row_lanes) {
                u32 count = channels * smaller<u32>(args.row_lanes, left);
                Lanes<T> x = load_lanes<T>(address, args.element, count);
                UNROLL for (u32 i = 0; i < LANES<T>; i++) {
                    result[i] = merge(result[i], i < count ? x[i] : neutral);
                }
                address += args.row_lanes * args.x.strides[4];
            }
        }
    }
    if (args.row_lanes > 1) {
        UNROLL for (int i = 1; i < LANES<T>; i++) result[0] = merge(result[0], result[i]);
    }
    T alpha = is_max ? T(args.alpha) : T(args.alpha) / window.divisor<T>(args);
    blend_lanes<T>(address_of(args.y, at), args.element, channels, alpha, result, args.beta);
}

// Calls `body` for each pixel of a box in order, until it returns false.
template <class Body>
DEVICE void for_each_pixel(Pixel at, Extent d, Extent h, Extent w, Body body) {
    if (d.first >= d.end || h.first >= h.end || w.first >= w.end) return;
    at.d = d.first, at.h = h.first, at.w = w.first;
    ROLLED while (at.d < d.end && body(at)) {
        if (++at.w == w.end) at.w = w.first, at.h++;
        if (at.h == h.end) at.h = h.first, at.d++;
    }
}

// Each input gathers from the windows that hold it. Of equal maxima, the first gets the gradient.
template <class T> DEVICE void pooling_gradient(const PoolingArgs& args) {
    Pixel at;
    if (!find_pixel(args.threads, at)) return;
    auto outputs = [&](u32 axis, u32 input) {
        i64 last = i64(input) + args.padding[axis], step = args.steps[axis].value;
        auto steps_in = [&](i64 length) { return u64(larger<i64>(length, 0)) / args.steps[axis]; };
        return clipped_extent(steps_in(last - args.window[axis] + step), steps_in(last + step),
                              args.y.sizes[2 + axis]);
    };
    u64 own = address_of(args.x, at);
    auto holds = [&](u64 address, T value) {
        T x = load_real<T>(address, args.element);
        return x == value || (x != x && value != value);
    };
    T sum = 0;
    for_each_pixel(at, outputs(0, at.d), outputs(1, at.h), outputs(2, at.w), [&](Pixel output) {
        PoolingWindow window(args, output);
        u64 offset = address_of(args.y, output) - args.y.address;
        T dy = load_real<T>(args.dy + offset, args.element);
        if (args.mode < POOL_MAX) return sum += dy / window.divisor<T>(args), true;
        T y = load_real<T>(args.y.address + offset, args.element);
        if (!holds(own, y)) return true;
        u64 first = 0;
        for_each_pixel(at, window.d, window.h, window.w, [&](Pixel input) {
            first = address_of(args.x, input);
            return !holds(first, y);
        });
        if (first == own) sum += dy;
        return true;
    });
    blend<T>(args.dx + (own - args.x.address), args.element, args.alpha, sum, args.beta);
}
