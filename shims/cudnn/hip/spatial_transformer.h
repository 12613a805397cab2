// Affine grids and bilinear sampling, with their gradients. ±1 are the corner pixels' centres.
#pragma once

#include "atomic.h"
#include "blend.h"
#include "image.h"
#include "args/spatial_transformer.h"

// A thread has one coordinate of one point. For the gradient it stores three terms of a sum.
template <class T> DEVICE void affine_grid(const AffineGridArgs& args) {
    u64 index = global_index(256), image = index / 2;
    if (index >= args.count) return;
    T x = T(u32(take_digit(image, args.width))) * T(args.steps[0]) - 1;
    T y = T(u32(take_digit(image, args.height))) * T(args.steps[1]) - 1;
    u64 size = args.element_size, point = args.grid + index * size, sum_at = index * 3 * sizeof(T);
    if (args.terms) {
        T gradient = load_real<T>(point, args.element);
        auto* terms = global<T>(args.terms + sum_at);
        terms[0] = gradient * x, terms[1] = gradient * y, terms[2] = gradient;
        return;
    }
    u64 row = args.theta + (image * 2 + index % 2) * 3 * size;
    T sum = 0;
    ROLLED for (u32 i = 0; i < 3; i++) {
        sum += load_real<T>(row + i * size, args.element) * (i == 0 ? x : i == 1 ? y : 1);
    }
    store_real(point, args.element, sum);
}

// A thread has one point of the grid, and every `threads.sizes[1]`th channel.
template <class T> DEVICE void sampler(const SamplerArgs& args) {
    Pixel at;
    if (!find_pixel(args.threads, at)) return;
    u64 point = (at.n * args.y.sizes[3] + at.h) * args.y.sizes[4] + at.w;
    u32 height = args.x.sizes[3], width = args.x.sizes[4], groups = args.threads.sizes[1].value;
    u64 sums = args.grid_sums + (point * groups + at.c) * 2 * sizeof(T);
    T half_width = T(width - 1) / 2, half_height = T(height - 1) / 2;
    u64 coordinates = args.grid + point * 2 * args.element_size;
    T x = (load_real<T>(coordinates, args.element) + 1) * half_width;
    T y = (load_real<T>(coordinates + args.element_size, args.element) + 1) * half_height;
    // Any point that is further out, or NaN, has no neighbour in the image either.
    if (!(x >= -1 && x < T(width) && y >= -1 && y < T(height))) x = y = -2;
    i32 left = i32(x) - (T(i32(x)) > x), top = i32(y) - (T(i32(y)) > y);
    x -= T(left), y -= T(top);
    T along_x = 0, along_y = 0;
    ROLLED for (; at.c < args.x.sizes[1]; at.c += groups) {
        u64 output = address_of(args.y, at);
        T sum = 0, dy = args.dx.address ? load_real<T>(output, args.element) : 0;
        ROLLED for (u32 corner = 0; corner < 4; corner++) {
            bool right = corner & 1, below = corner & 2;
            Pixel input = {at.n, at.c, 0, u32(top + below), u32(left + right)};
            if (input.h >= height || input.w >= width) continue;
            T value = load_real<T>(address_of(args.x, input), args.element);
            T x_weight = right ? x : 1 - x, y_weight = below ? y : 1 - y;
            sum += value * x_weight * y_weight;
            if (!args.dx.address) continue;
            along_x += (right ? dy : -dy) * value * y_weight;
            along_y += (below ? dy : -dy) * value * x_weight;
            // Any point may touch any pixel, so the sums cannot be gathered in a fixed order.
            add_atomically(address_of(args.dx, input), dy * x_weight * y_weight);
        }
        if (!args.dx.address) blend<T>(output, args.element, args.alpha, sum, args.beta);
    }
    if (args.dx.address) {
        global<T>(sums)[0] = along_x * half_width, global<T>(sums)[1] = along_y * half_height;
    }
}
