// Local response normalisation across channels.
#pragma once

#include "blend.h"
#include "functions.h"
#include "image.h"
#include "args/lrn.h"

template <class T> DEVICE void lrn(const LrnArgs& args) {
    Pixel at;
    if (!find_pixel(args.threads, at)) return;
    u32 behind = (args.window - 1) / 2, first = at.c - smaller(at.c, behind);
    u32 end = smaller<u32>(at.c + args.window - behind, args.x.sizes[1]);
    u64 address = address_of(args.x, {at.n, first, at.d, at.h, at.w});
    T own = 0, squares = 0;
    ROLLED for (u32 c = first; c < end; c++, address += args.x.strides[1]) {
        T x = load_real<T>(address, args.element);
        squares += x * x;
        if (c == at.c) own = x;
    }
    T scale = exponential(T(args.power) * logarithm(T(args.constant) + T(args.weight) * squares));
    blend<T>(address_of(args.y, at), args.element, args.alpha, own * scale, args.beta);
}
