// iamax and iamin. One block searches a whole vector, one slice of a vector, or the best candidates
// that the slices found.
#pragma once

#include "reduction.h"

namespace extreme {

using reduction::THREADS;

// The highest score wins, and then the lowest index.
struct Candidate {
    double score;
    i64 index;

    DEVICE void meet(Candidate other) {
        if (other.score > score || (other.score == score && other.index < index)) *this = other;
    }
};

// As in BLAS, the size of a complex number is |re| + |im|.
template <class T> DEVICE double size_of(u64 address, u32 part, bool is_pair) {
    T size = 0;
    with_float_format<T>(part, [&](auto format) {
        using Format = decltype(format);
        size = magnitude(load<Format>(address));
        if (is_pair) size += magnitude(load<Format>(address + Format::SIZE));
    });
    return size;
}

DEVICE void find(const Args& args) {
    constexpr u64 MINUS_INFINITY = 0xfff0000000000000;
    SHARED Candidate shares[THREADS];
    Block block(args);
    Matrix x = member(args.a, block.z);
    u32 thread = thread_index();
    i64 first = block.z * args.slice_length, length = block.depth(args);
    bool is_pair = x.element == C32 || x.element == C64;
    // The first element wins if all are NaN.
    Candidate best = {bit_cast<double>(MINUS_INFINITY), 0};
    ROLLED for (i64 i = thread; i < length; i += THREADS) {
        u64 address = x.at(0, i);
        if (x.element == I32) {
            best.meet({*global<double>(address), *global<i64>(address + 8)});
            continue;
        }
        double size = x.element == F64 || x.element == C64
                          ? size_of<double>(address, F64, is_pair)
                          : size_of<float>(address, is_pair ? F32 : x.element, is_pair);
        best.meet({args.flags & SMALLEST ? -size : size, first + i});
    }
    shares[thread] = best;
    ROLLED for (u32 half = THREADS / 2; half > 0; half /= 2) {
        barrier();
        if (thread < half) {
            best.meet(shares[thread + half]);
            shares[thread] = best;
        }
    }
    if (thread != 0) return;
    u64 result = member(args.d, block.z).base;
    if (args.slice_length != 0) {
        *global<double>(result) = best.score;
        *global<i64>(result + 8) = best.index;
    } else if (args.flags & WIDE_INDEX) {
        *global<i64>(result) = best.index + 1;
    } else {
        *global<u32>(result) = best.index + 1;
    }
}

}  // namespace extreme
