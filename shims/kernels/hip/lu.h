// LU factors of any order, and their row interchanges. src/lu.rs puts GEMM and trsm between these.
#pragma once

#include "extreme.h"
#include "solver.h"

namespace lu {

constexpr int THREADS = 256;

// Crout's method on n columns and n rows of a matrix of order m, from (k, k). It leaves the rest of
// the matrix to a GEMM, except that it exchanges whole rows. Each block has one member.
template <class Format> DEVICE void panel(const Args& args) {
    using T = typename Format::Sum;
    using extreme::Candidate;
    constexpr u64 INFINITE = 0x7ff0000000000000;
    SHARED Candidate candidates[THREADS];
    i64 index = Block(args).z;
    Matrix a = member(args.d, index);
    u32 thread = thread_index(), order = args.m, first = args.k, failed = 0;
    ROLLED for (u32 k = first; k < first + u32(args.n); k++) {
        // An element, less the terms of this panel's earlier steps.
        auto reduced = [&](u32 i, u32 j) {
            T x = load<Format>(a.at(i, j));
            UNROLL_BY(2) for (u32 l = first; l < k; l++) {
                x = multiply_add(-load<Format>(a.at(i, l)), load<Format>(a.at(l, j)), x);
            }
            return x;
        };
        Candidate best = {-1, k};
        ROLLED for (u32 i = k + thread; i < order; i += THREADS) {
            T x = reduced(i, k);
            store<Format>(a.at(i, k), x);
            // As in LAPACK, a NaN is the pivot only if it is on the diagonal.
            double size = solver::modulus(x);
            best.meet({i == k && size != size ? bit_cast<double>(INFINITE) : size, i});
        }
        memory_barrier();
        if (args.aux.address) {
            auto better = [](Candidate x, Candidate y) { return x.meet(y), x; };
            u32 chosen = uniform(solver::reduce<THREADS>(best, candidates, better).index);
            if (thread == 0) *global<i32>(member(args.aux, index).at(k, 0)) = chosen + 1;
            ROLLED for (u32 j = thread; chosen != k && j < order; j += THREADS) {
                solver::exchange<Format>(a.at(k, j), a.at(chosen, j));
            }
            memory_barrier();
        }
        T pivot = load<Format>(a.at(k, k));
        if (is_zero(pivot) && failed == 0) failed = k + 1;
        ROLLED for (u32 i = k + 1 + thread; i < order; i += THREADS) {
            store<Format>(a.at(k, i), reduced(k, i));
            if (!is_zero(pivot)) store<Format>(a.at(i, k), load<Format>(a.at(i, k)) / pivot);
        }
        memory_barrier();
    }
    auto* info = global<i32>(member(args.bias, index).base);
    if (thread == 0 && (first == 0 || *info == 0)) *info = failed;
}

constexpr int INTERCHANGE_THREADS = 64;

// The values of `function`.
enum : u32 { FORWARDS, BACKWARDS, OF_IDENTITY };

// Applies m interchanges to the rows of D, whose elements have k bytes. Each thread has one column.
// OF_IDENTITY takes a D of zeros, and writes the ones of the identity where they would end.
DEVICE void interchange(const Args& args) {
    Block block(args);
    Matrix d = member(args.d, block.z), pivots = member(args.aux, block.z);
    i64 column = block.x * INTERCHANGE_THREADS + thread_index();
    if (column >= args.n) return;
    u32 order = args.m, one = column;
    ROLLED for (u32 step = 0; args.aux.address && step < order; step++) {
        u32 row = args.function == BACKWARDS ? order - 1 - step : step;
        // A pivot that is out of range must not lead outside the matrix.
        u32 other = smaller(*global<u32>(pivots.at(row, 0)) - 1, order - 1);
        if (args.function == OF_IDENTITY) {
            one = one == row ? other : one == other ? row : one;
            continue;
        }
        ROLLED for (u32 i = 0; other != row && i < u32(args.k); i += 4) {
            solver::exchange<FormatI32>(d.at(row, column) + i, d.at(other, column) + i);
        }
    }
    if (args.function == OF_IDENTITY) solver::store_real(d.at(one, column), d.element, 1);
}

}  // namespace lu
