// The way that nearly every cuDNN function stores its result.
#pragma once

#include "formats.h"

// Loads an f16, bf16 or f32 element as an f32, or an f64 as it is.
template <class T> DEVICE T load_real(u64 address, u32 element) {
    T x;
    with_float_format<T>(element, [&](auto format) { x = load<decltype(format)>(address); });
    return x;
}

template <class T> DEVICE void store_real(u64 address, u32 element, T x) {
    with_float_format<T>(element, [&](auto format) { store<decltype(format)>(address, x); });
}

// Stores alpha · x + beta · what was there. With a zero beta that is not read.
template <class T> DEVICE void blend(u64 address, u32 element, T alpha, T x, T beta) {
    x *= alpha;
    if (beta != 0) x += beta * load_real<T>(address, element);
    store_real(address, element, x);
}
