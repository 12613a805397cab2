// QR factors as LAPACK's geqrf stores them. src/qr.rs describes the steps.
#pragma once

#include "reduction.h"
#include "solver.h"

namespace householder {

using reduction::Squares;

constexpr int THREADS = 256;

DEVICE double widen(double x) { return x; }
template <class T> DEVICE Complex<double> widen(Complex<T> x) { return {x.re, x.im}; }

template <class T> DEVICE T narrow(double x) { return T(x); }
template <class T> DEVICE T narrow(Complex<double> x) {
    using Real = decltype(T::re);
    return {Real(x.re), Real(x.im)};
}

// Turns column k into a reflector that clears it below the diagonal. The first `lanes` threads do
// the work, in f64 and on a scale at which nothing overflows or underflows.
template <class Format>
DEVICE void generate(const Matrix& a, u32 k, u32 rows, u32 lanes, u64 tau_address) {
    using T = typename Format::Sum;
    using Wide = decltype(widen(T{}));
    using solver::times_real;
    SHARED double shares[3][THREADS];
    u32 thread = thread_index(), first = thread < lanes ? k + 1 + thread : rows;
    T diagonal = load<Format>(a.at(k, k));
    Squares squares;
    ROLLED for (u32 i = first; i < rows; i += lanes) squares.add(load<Format>(a.at(i, k)));
    // Every thread has read the diagonal before one writes it.
    memory_barrier();
    reduction::add_over_threads(squares.sums, shares, lanes);
    barrier();
    if (thread >= lanes) return;
    UNROLL for (int i = 0; i < 3; i++) squares.sums[i] = shares[i][0];

    Wide tau = {};
    // As in LAPACK, a column that is already clear and real is not reflected.
    if (!squares.are_zero() || !is_zero(solver::imaginary_part(diagonal))) {
        squares.add(diagonal);
        double factor, beta = squares.scaled_root(factor);
        Wide alpha = times_real(widen(diagonal), factor);
        if (bit_cast<i64>(solver::real_part(alpha)) >= 0) beta = -beta;
        Wide head = alpha + solver::from_real<Wide>(-beta);
        tau = times_real(head, -1 / beta);
        Wide inverse = solver::from_real<Wide>(1.0) / head;
        ROLLED for (u32 i = first; i < rows; i += lanes) {
            Wide x = times_real(widen(load<Format>(a.at(i, k))), factor);
            store<Format>(a.at(i, k), narrow<T>(x * inverse));
        }
        diagonal = narrow<T>(solver::from_real<Wide>(beta / factor));
        if (thread == 0) store<Format>(a.at(k, k), diagonal);
    }
    if (thread == 0) store<Format>(tau_address, narrow<T>(tau));
}

// Applies the adjoints of the k reflectors in A to the m × n matrix D. If `function` is set, D is
// A, one block has all of it, and each reflector is first made from its column. Otherwise a block
// has as many columns as it has groups of threads. The reflectors' factors are the column `aux`.
template <class Format> DEVICE void reflect(const Args& args) {
    using T = typename Format::Sum;
    SHARED T sums[THREADS];
    Block block(args);
    Matrix a = member(args.a, block.z), d = member(args.d, block.z);
    Matrix taus = member(args.aux, block.z);
    u32 shift = args.row_threads_log2, lanes = 1 << shift, groups = THREADS >> shift;
    u32 lane = thread_index() & (lanes - 1), rows = args.m, start = block.x * groups;
    u32 end = args.function ? u32(args.n) : smaller<u32>(start + groups, args.n);
    ROLLED for (u32 k = 0; k < u32(args.k); k++) {
        if (args.function) {
            generate<Format>(a, k, rows, lanes, taus.at(k, 0));
            memory_barrier();
            start = k + 1;
        }
        T tau = conjugate_if(true, load<Format>(taus.at(k, 0)));
        auto v = [&](u32 i) {
            T x = load<Format>(a.at(i, k));
            return i == k ? solver::from_real<T>(decltype(solver::real_part(x))(1)) : x;
        };
        ROLLED for (u32 left = start; left < end && uniform(!is_zero(tau)); left += groups) {
            u32 j = left + (thread_index() >> shift), first = j < end ? k + lane : rows;
            T sum = {};
            ROLLED for (u32 i = first; i < rows; i += lanes) {
                sum = multiply_add(conjugate_if(true, v(i)), load<Format>(d.at(i, j)), sum);
            }
            sum = -tau * solver::reduce<THREADS>(sum, sums, [](T x, T y) { return x + y; }, lanes);
            ROLLED for (u32 i = first; i < rows; i += lanes) {
                store<Format>(d.at(i, j), multiply_add(v(i), sum, load<Format>(d.at(i, j))));
            }
        }
        memory_barrier();
    }
}

}  // namespace householder
