// Coordinates in a tensor of N, C, depth, height and width.
#pragma once

#include "grid.h"
#include "args/image.h"

struct Pixel {
    u32 n, c, d, h, w;
};

// Returns false in a thread past the last.
DEVICE bool find_pixel(const ImageThreads& threads, Pixel& pixel) {
    u64 index = global_index(256);
    if (index >= threads.count) return false;
    // Each new digit shifts the others up, so they end in the order of memory.
    u32 a = 0, b = 0, c = 0, d = 0;
    ROLLED for (u32 i = 0; i < 4; i++) {
        u32 axis = !threads.channels_last ? 4 - i : i == 0 ? 1 : 5 - i;
        d = c, c = b, b = a;
        a = threads.sizes[axis].value > 1 ? take_digit(index, threads.sizes[axis]) : 0;
    }
    pixel = threads.channels_last ? Pixel{u32(index), d, a, b, c} : Pixel{u32(index), a, b, c, d};
    return true;
}

DEVICE u64 address_of(const Image& image, Pixel at) {
    return image.address + at.n * image.strides[0] + at.c * image.strides[1] +
           at.d * image.strides[2] + at.h * image.strides[3] + at.w * image.strides[4];
}
