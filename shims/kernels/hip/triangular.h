// trsm (forward substitution) and trmm for a lower triangle of up to 32 rows. The planner turns
// every other case into this one, and does the rest of a larger problem with GEMM.
#pragma once

#include "result.h"

namespace triangular {

constexpr int THREADS = 64, ORDER = 32;

// Each thread works on one column of D, in place.
template <class Format> DEVICE void apply(const Args& args) {
    using T = typename Format::Sum;
    SHARED T triangle[ORDER][ORDER];
    SHARED T known[ORDER][THREADS];
    Block block(args);
    Matrix a = member(args.a, block.z), d = member(args.d, block.z);
    u32 thread = thread_index(), order = args.m;
    bool unit = args.flags & UNIT_DIAGONAL;
    T alpha = read_factor<T>(args.alpha);
    i64 column = block.x * THREADS + thread;
    // With a zero alpha, A may be unreadable.
    if (uniform(is_zero(alpha))) {
        if (column >= args.n) return;
        ROLLED for (u32 i = 0; i < order; i++) store<Format>(d.at(i, column), T{});
        return;
    }

    // The indices are clamped instead of tested, so that many loads are in flight at once. Whatever
    // the other half of A holds is copied too, and never used.
    UNROLL_BY(8) for (u32 first = 0; first < ORDER; first += THREADS / ORDER) {
        u32 i = thread % ORDER, j = first + thread / ORDER;
        T x = load<Format>(a.at(smaller(i, order - 1), smaller(j, order - 1)));
        triangle[j][i] = conjugate_if(args.a.flags & CONJUGATE, x);
    }
    barrier();
    if (column >= args.n) return;

    UNROLL_BY(8) for (u32 i = 0; i < ORDER; i++) {
        known[i][thread] = load<Format>(d.at(smaller(i, order - 1), column));
    }
    ROLLED for (u32 i = 0; i < order; i++) {
        T x = known[i][thread];
        if (args.flags & MULTIPLY) {
            if (!unit) x = triangle[i][i] * x;
            UNROLL_BY(4) for (u32 j = 0; j < i; j++) {
                x = multiply_add(triangle[j][i], known[j][thread], x);
            }
            x = scale(alpha, x);
        } else {
            if (!(args.flags & ALREADY_SCALED)) x = scale(alpha, x);
            UNROLL_BY(4) for (u32 j = 0; j < i; j++) {
                x = multiply_add(-triangle[j][i], known[j][thread], x);
            }
            if (!unit) x = x / triangle[i][i];
            known[i][thread] = x;
        }
        store<Format>(d.at(i, column), x);
    }
}

}  // namespace triangular
