// Addition in global memory, for the few kernels whose sums cannot be gathered in a fixed order.
#pragma once

#include "formats.h"

template <class T> struct SameSize : FormatI32 {};
template <> struct SameSize<double> : FormatF64 {};

// RDNA2 has no atomic addition of floating-point numbers.
template <class T> DEVICE void add_atomically(u64 address, T x) {
    using Bits = typename SameSize<T>::Bits;
    Bits seen = *global<Bits>(address), expected;
    ROLLED do {
        expected = seen;
        seen = compare_and_swap(address, expected, bit_cast<Bits>(bit_cast<T>(expected) + x));
    } while (seen != expected);
}

template <class T> DEVICE void add_atomically(u64 address, Complex<T> x) {
    add_atomically(address, x.re);
    add_atomically(address + sizeof(T), x.im);
}
