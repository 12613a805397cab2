// trsm (forward substitution) and trmm for a lower triangle of up to 128 rows. The planner turns
// every other case into this one, and does the rest of a larger problem with GEMM.
#pragma once

#include "result.h"

namespace triangular {

constexpr int THREADS = 128;
// A thread works on one row of this many columns of D.
constexpr int COLUMNS = 4;
// The columns of A that are applied between two barriers.
constexpr int STRIDE = 4;

template <class T> DEVICE bool is_finite(T x) { return is_zero(x + -x); }

// Division by one number, in a few multiplications and with no branch.
template <class T> struct Divisor {
    T value, reciprocal;
    // A subnormal number is enlarged by this, since its reciprocal would overflow.
    float enlarged;

    DEVICE static Divisor of(T x) {
        float by = is_finite(T{1} / x) ? 1 : 0x1p64f;
        T value = scale(T{by}, x);
        return {value, T{1} / value, by};
    }

    DEVICE T divide(T x) const {
        // One step of Newton's method corrects the rounding of the reciprocal.
        T guess = x * reciprocal;
        T better = multiply_add(multiply_add(-value, guess, x), reciprocal, guess);
        return scale(T{enlarged}, is_finite(better) ? T(better) : T(guess));
    }
};

// What a thread on the diagonal passes to those below it.
template <class T> struct Passed {
    Run<T, COLUMNS> values;
    // Its row of A, in the columns that are being applied.
    Run<T, STRIDE> factors;
    Divisor<T> diagonal;
};

template <class T> DEVICE void solve(const Passed<T>* rows, bool unit, Run<T, COLUMNS>* x) {
    UNROLL for (int j = 0; j < STRIDE; j++) {
        UNROLL for (int k = 0; k < j; k++) {
            UNROLL for (int i = 0; i < COLUMNS; i++) {
                x[j][i] = multiply_add(rows[j].factors[k], x[k][i], x[j][i]);
            }
        }
        if (unit) continue;
        UNROLL for (int i = 0; i < COLUMNS; i++) x[j][i] = rows[j].diagonal.divide(x[j][i]);
    }
}

// A is applied a few columns at a time. Every thread below solves the small triangle on the
// diagonal for itself, which is quicker than waiting at a barrier for each of its rows.
//
// With a small A, a block has several groups of rows, each for other columns of D.
template <class Format> DEVICE void apply(const Args& args) {
    using T = typename Format::Sum;
    SHARED Passed<T> passed[THREADS];
    Block block(args);
    Matrix a = member(args.a, block.z), d = member(args.d, block.z);
    u32 thread = thread_index(), order = args.m, shift = args.row_threads_log2;
    u32 own_row = thread & ((1 << shift) - 1);
    i64 first = (block.x * (THREADS >> shift) + (thread >> shift)) * COLUMNS;
    // Threads past an edge repeat the last row or column, and store nothing.
    u32 row = smaller(own_row, order - 1);
    bool unit = args.flags & UNIT_DIAGONAL, multiplies = args.flags & MULTIPLY;
    bool conjugate = args.a.flags & CONJUGATE;
    T alpha = read_factor<T>(args.alpha);
    Run<T, COLUMNS> sums = {};

    // With a zero alpha, A may be unreadable.
    if (!uniform(is_zero(alpha))) {
        Run<T, STRIDE> next;
        auto fetch = [&](u32 start) {
            UNROLL for (int j = 0; j < STRIDE; j++) {
                next[j] = load<Format>(a.at(row, smaller(start + j, row)));
            }
        };
        fetch(0);
        T diagonal = conjugate_if(conjugate, load<Format>(a.at(row, row)));
        passed[thread].diagonal = Divisor<T>::of(diagonal);
        UNROLL for (int i = 0; i < COLUMNS; i++) {
            T x = load<Format>(d.at(row, smaller(first + i, args.n - 1)));
            passed[thread].values[i] = x;
            if (multiplies) sums[i] = unit ? x : diagonal * x;
            else sums[i] = args.flags & ALREADY_SCALED ? x : scale(alpha, x);
        }
        ROLLED for (u32 start = 0; start < order; start += STRIDE) {
            Run<T, STRIDE> factors;
            UNROLL for (int j = 0; j < STRIDE; j++) {
                factors[j] = conjugate_if(conjugate, multiplies ? T(next[j]) : -next[j]);
            }
            fetch(start + STRIDE);
            if (!multiplies && own_row - start < STRIDE) {
                passed[thread].values = sums;
                passed[thread].factors = factors;
            }
            barrier();
            if (own_row < start) continue;
            const Passed<T>* above = passed + (thread - own_row + start);
            Run<T, COLUMNS> known[STRIDE];
            UNROLL for (int j = 0; j < STRIDE; j++) known[j] = above[j].values;
            if (!multiplies) solve(above, unit, known);
            UNROLL for (int x = 0; x < STRIDE * COLUMNS; x++) {
                u32 j = x / COLUMNS, i = x % COLUMNS;
                if (own_row == start + j && !multiplies) sums[i] = known[j][i];
                if (own_row > start + j) sums[i] = multiply_add(factors[j], known[j][i], sums[i]);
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
