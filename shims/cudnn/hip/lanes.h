// Up to four neighbouring elements, which one thread moves with one instruction.
#pragma once

#include "blend.h"

// f64 is too slow to gain from wide loads, and its kernels compile sooner without them.
template <class T> constexpr int LANES = sizeof(T) == 8 ? 1 : 4;
template <class T> using Lanes = Run<T, LANES<T>>;

// Where cuDNN starts a maximum, which shows if there is nothing but −∞ to compare.
template <class T> DEVICE T lowest_finite() {
    if constexpr (sizeof(T) == 8) return bit_cast<T>(0xffefffffffffffffull);
    else return bit_cast<T>(0xff7fffffu);
}

template <class T> DEVICE u32 element_size(u32 element) {
    return sizeof(T) == 8 ? 8 : element == F32 ? 4 : 2;
}

// Loads `count` elements, at least one. They are decoded apart, so that several loads can be in
// flight.
template <class T> DEVICE Words<4> fetch_lanes(u64 address, u32 element, u32 count) {
    Words<4> words = {};
    if (sizeof(T) == 8 || (element != F32 && count == 4 && is_aligned(address, 8))) {
        Words<2> pair = load_words<2>(address);
        words[0] = pair[0], words[1] = pair[1];
    } else if (element != F32) {
        UNROLL for (u32 i = 0; i < 4; i++) {
            words[i / 2] |= u32(global<u16>(address)[smaller(i, count - 1)]) << i % 2 * 16;
        }
    } else if (count == 4 && is_aligned(address, 16)) {
        words = load_words<4>(address);
    } else {
        UNROLL for (u32 i = 0; i < 4; i++) words[i] = global<u32>(address)[smaller(i, count - 1)];
    }
    return words;
}

// The lanes beyond the count repeat the last element, so a count of one broadcasts it.
template <class T> DEVICE Lanes<T> decode_lanes(Words<4> words, u32 element) {
    Lanes<T> x;
    if constexpr (sizeof(T) == 8) {
        x[0] = bit_cast<double>(Words<2>{{words[0], words[1]}});
    } else if (element == F32) {
        x = bit_cast<Lanes<T>>(words);
    } else if (element == F16) {
        UNROLL for (int i = 0; i < 4; i++) x[i] = FormatF16::decode(words[i / 2] >> i % 2 * 16);
    } else {
        UNROLL for (int i = 0; i < 4; i++) x[i] = FormatBF16::decode(words[i / 2] >> i % 2 * 16);
    }
    return x;
}

template <class T> DEVICE Lanes<T> load_lanes(u64 address, u32 element, u32 count) {
    return decode_lanes<T>(fetch_lanes<T>(address, element, count), element);
}

// Moves each lane down by one, and puts `last` at the top. A rolled loop visits the lanes this way,
// since indexing them at run time would put them in scratch memory.
template <class T, int N> DEVICE void shift_lanes(Run<T, N>& x, T last = {}) {
    UNROLL for (int i = 1; i < N; i++) x[i - 1] = x[i];
    x[N - 1] = last;
}

template <class T> DEVICE void store_lanes(u64 address, u32 element, u32 count, Lanes<T> x) {
    with_float_format<T>(element, [&](auto format) {
        using Format = decltype(format);
        if (count == LANES<T> && is_aligned(address, LANES<T> * Format::SIZE)) {
            return store_whole<Format>(address, x);
        }
        ROLLED for (u32 i = 0; i < count; i++, shift_lanes(x)) {
            store<Format>(address + i * Format::SIZE, x[0]);
        }
    });
}

template <class T>
DEVICE void blend_lanes(u64 address, u32 element, u32 count, T alpha, Lanes<T> x, T beta) {
    UNROLL for (int i = 0; i < LANES<T>; i++) x[i] *= alpha;
    if (beta != 0) {
        Lanes<T> old = load_lanes<T>(address, element, count);
        UNROLL for (int i = 0; i < LANES<T>; i++) x[i] += beta * old[i];
    }
    store_lanes(address, element, count, x);
}
