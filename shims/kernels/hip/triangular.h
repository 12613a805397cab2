// trsm (forward substitution) and trmm for a lower triangle of up to 128 rows. The planner turns
// every other case into this one, and does the rest of a larger problem with GEMM.
#pragma once

#include "result.h"

namespace triangular {

constexpr int THREADS = 128;
// A thread works on one row of this many columns of D.
constexpr int COLUMNS = 4;
// It loads this many elements of its row of A at once, while it uses the ones before.
constexpr int PANEL = 8;

// Division by one number, in three multiplications. One step of Newton's method corrects the
// rounding of the reciprocal.
template <class T> struct Divisor {
    T value, reciprocal;

    DEVICE explicit Divisor(T x) : value(x), reciprocal(T{1} / x) {}

    DEVICE void divide(Run<T, COLUMNS>& x) const {
        Run<T, COLUMNS> quotients;
        T zero = {};
        UNROLL for (int i = 0; i < COLUMNS; i++) {
            T guess = x[i] * reciprocal;
            quotients[i] = multiply_add(multiply_add(-value, guess, x[i]), reciprocal, guess);
            zero = multiply_add(T{}, quotients[i], zero);
        }
        // Something overflowed, or was not finite.
        if (!is_zero(zero)) {
            ROLLED for (int i = 0; i < COLUMNS; i++) {
                UNROLL for (int j = 1; j < COLUMNS; j++) quotients[j - 1] = quotients[j];
                quotients[COLUMNS - 1] = take_first<COLUMNS>(x.at) / value;
            }
        }
        x = quotients;
    }
};

// For each column of A in turn, the thread on the diagonal passes its row of D to those below it.
// With a small triangle, a block has several groups of rows, each for other columns.
template <class Format> DEVICE void apply(const Args& args) {
    using T = typename Format::Sum;
    // Registers cannot be indexed, so each thread keeps its panel here.
    SHARED T panel[PANEL][THREADS];
    SHARED Run<T, COLUMNS> passed[2][THREADS];
    Block block(args);
    Matrix a = member(args.a, block.z), d = member(args.d, block.z);
    u32 thread = thread_index(), order = args.m, shift = args.row_threads_log2;
    u32 own_row = thread & ((1 << shift) - 1), group = thread >> shift;
    i64 first = (block.x * (THREADS >> shift) + group) * COLUMNS;
    // Threads past an edge repeat the last row or column, and store nothing.
    u32 row = smaller(own_row, order - 1);
    bool unit = args.flags & UNIT_DIAGONAL, multiplies = args.flags & MULTIPLY;
    T alpha = read_factor<T>(args.alpha);
    Run<T, COLUMNS> x, sums = {};

    // With a zero alpha, A may be unreadable.
    if (!uniform(is_zero(alpha))) {
        T next[PANEL];
        auto fetch = [&](u32 start) {
            UNROLL for (int j = 0; j < PANEL; j++) {
                next[j] = load<Format>(a.at(row, smaller(start + j, row)));
            }
        };
        fetch(0);
        bool conjugate = args.a.flags & CONJUGATE;
        Divisor<T> diagonal(conjugate_if(conjugate, load<Format>(a.at(row, row))));
        UNROLL for (int i = 0; i < COLUMNS; i++) {
            x[i] = load<Format>(d.at(row, smaller(first + i, args.n - 1)));
            if (multiplies) sums[i] = unit ? x[i] : diagonal.value * x[i];
            else sums[i] = args.flags & ALREADY_SCALED ? x[i] : scale(alpha, x[i]);
        }
        ROLLED for (u32 start = 0; start < order; start += PANEL) {
            UNROLL for (int j = 0; j < PANEL; j++) {
                panel[j][thread] = conjugate_if(conjugate, multiplies ? next[j] : -next[j]);
            }
            fetch(start + PANEL);
            ROLLED for (u32 j = start; j < smaller(start + PANEL, order); j++) {
                T factor = panel[j - start][thread];
                if (own_row == j) {
                    if (!multiplies && !unit) diagonal.divide(sums);
                    UNROLL for (int i = 0; i < COLUMNS; i++) {
                        passed[j % 2][group][i] = multiplies ? T(x[i]) : T(sums[i]);
                    }
                }
                barrier();
                if (own_row <= j) continue;
                Run<T, COLUMNS> above = passed[j % 2][group];
                UNROLL for (int i = 0; i < COLUMNS; i++) {
                    sums[i] = multiply_add(factor, above[i], sums[i]);
                }
            }
        }
        UNROLL for (int i = 0; i < COLUMNS; i++) {
            if (multiplies) sums[i] = scale(alpha, sums[i]);
        }
    }
    UNROLL for (int i = 0; i < COLUMNS; i++) {
        if (own_row < order && first + i < args.n) store<Format>(d.at(row, first + i), sums[i]);
    }
}

}  // namespace triangular
