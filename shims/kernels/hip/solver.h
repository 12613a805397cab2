// The parts of LAPACK that rocSOLVER lacks, or computes with a data race. src/solver.rs describes
// each problem. Only lower triangles are handled here; the planner turns upper ones into those.
#pragma once

#include "formats.h"

namespace solver {

template <class T> DEVICE T real_part(T x) { return x; }
template <class T> DEVICE T real_part(Complex<T> x) { return x.re; }

template <class T> DEVICE T imaginary_part(T) { return 0; }
template <class T> DEVICE T imaginary_part(Complex<T> x) { return x.im; }

// nvcc 13 leaves the imaginary part of `T{x}` undefined inside a conditional expression.
template <class T, class Real> DEVICE T from_real(Real x) {
    if constexpr (same_type<T, Real>) return x;
    else return {x, 0};
}

template <class T> DEVICE T times_real(T x, T factor) { return x * factor; }
template <class T> DEVICE Complex<T> times_real(Complex<T> x, T factor) {
    return {x.re * factor, x.im * factor};
}

// The measure by which LAPACK chooses pivots.
template <class T> DEVICE T pivot_size(T x) { return magnitude(x); }
template <class T> DEVICE T pivot_size(Complex<T> x) { return magnitude(x.re) + magnitude(x.im); }

// cuBLAS chooses a complex pivot by this, unlike LAPACK. Dividing first keeps the square in range.
template <class T> DEVICE T modulus(T x) { return magnitude(x); }
template <class T> DEVICE T modulus(Complex<T> x) {
    T re = magnitude(x.re), im = magnitude(x.im), larger = re < im ? im : re;
    T ratio = re == im ? 1 : (re < im ? re : im) / larger;
    return larger * square_root(1 + ratio * ratio);
}

// Merges the `value` of each `group` adjacent threads, and gives all of them the result.
template <int THREADS, class T, class Merge>
DEVICE T reduce(T value, T* shared, Merge merge, u32 group = THREADS) {
    u32 thread = thread_index(), place = thread & (group - 1);
    shared[thread] = value;
    ROLLED for (u32 half = group / 2; half > 0; half /= 2) {
        barrier();
        if (place < half) shared[thread] = merge(shared[thread], shared[thread + half]);
    }
    barrier();
    value = shared[thread - place];
    barrier();
    return value;
}

constexpr int ORDER = 32;

// Factors the diagonal block of order m that starts at column k. Each thread has one row. A NaN is
// a failure unless `function` is set.
template <class Format> DEVICE void cholesky(const Args& args) {
    using T = typename Format::Sum;
    using Real = decltype(real_part(T{}));
    SHARED T columns[ORDER][ORDER];
    SHARED Real pivots[ORDER];
    Block block(args);
    Matrix a = member(args.d, block.x);
    u32 row = thread_index(), order = args.m, failed = 0;
    ROLLED for (u32 j = 0; j < order; j++) {
        bool is_stored = row >= j && row < order;
        T x = {};
        if (is_stored) {
            x = load<Format>(a.at(row, j));
            ROLLED for (u32 i = 0; i < j; i++) {
                x = multiply_add(-columns[i][row], conjugate_if(true, columns[i][j]), x);
            }
        }
        if (row == j) pivots[j] = real_part(x);
        barrier();
        Real pivot = pivots[j];
        if (uniform(pivot <= 0 || (pivot != pivot && !args.function))) {
            failed = j + 1;
            break;
        }
        Real root = Real(square_root(pivot));
        x = row == j ? from_real<T>(root) : times_real(x, 1 / root);
        columns[j][row] = x;
        if (is_stored) store<Format>(a.at(row, j), x);
        barrier();
    }
    auto* info = global<i32>(member(args.bias, block.x).base);
    if (row == 0 && (args.k == 0 || *info == 0)) *info = failed ? args.k + failed : 0;
}

template <class T> DEVICE void swap_values(T& x, T& y) {
    T first = x;
    x = y;
    y = first;
}

// Clang would copy a whole c64 through scratch memory.
template <class T> DEVICE void swap_values(Complex<T>& x, Complex<T>& y) {
    swap_values(x.re, y.re);
    swap_values(x.im, y.im);
}

// LU factors of order m, with partial pivoting if `aux` takes the pivots. Each thread has one row,
// but exchanges the elements of one column.
template <class Format> DEVICE void small_lu(const Args& args) {
    using T = typename Format::Sum;
    SHARED T columns[ORDER][ORDER + 1];
    SHARED decltype(real_part(T{})) sizes[ORDER];
    i64 index = Block(args).z;
    Matrix a = member(args.d, index);
    u32 thread = thread_index(), order = args.m, info = 0;
    bool is_inside = thread < order;
    ROLLED for (u32 j = 0; is_inside && j < order; j++) {
        columns[j][thread] = load<Format>(a.at(thread, j));
    }
    ROLLED for (u32 k = 0; k < order; k++) {
        if (is_inside) sizes[thread] = modulus(columns[k][thread]);
        barrier();
        u32 chosen = k;
        ROLLED for (u32 i = k + 1; args.aux.address && i < order; i++) {
            if (sizes[i] > sizes[chosen]) chosen = i;
        }
        T pivot = columns[k][chosen];
        bool is_zero = pivot_size(pivot) == 0;
        if (is_zero && info == 0) info = k + 1;
        if (thread == 0 && args.aux.address) {
            *global<i32>(member(args.aux, index).at(k, 0)) = chosen + 1;
        }
        barrier();
        if (is_inside) swap_values(columns[thread][k], columns[thread][chosen]);
        barrier();
        if (is_inside && thread > k && !is_zero) {
            T factor = columns[k][thread] / pivot;
            columns[k][thread] = factor;
            ROLLED for (u32 j = k + 1; j < order; j++) {
                columns[j][thread] = multiply_add(-factor, columns[j][k], columns[j][thread]);
            }
        }
    }
    ROLLED for (u32 j = 0; is_inside && j < order; j++) {
        store<Format>(a.at(thread, j), columns[j][thread]);
    }
    if (thread == 0) *global<i32>(member(args.bias, index).base) = info;
}

// The inverse of a pivot block, [p q; q r]. A 1 × 1 block has only p.
template <class T> struct Inverse {
    T p, q, r;

    DEVICE T first(T x, T y) const { return multiply_add(p, x, q * y); }
    DEVICE T second(T x, T y) const { return multiply_add(q, x, r * y); }
};

template <class Format>
DEVICE Inverse<typename Format::Sum> invert_pivot(const Matrix& a, i32 k, bool is_pair) {
    using T = typename Format::Sum;
    T one = {1}, first = load<Format>(a.at(k, k));
    if (!is_pair) return {one / first, {}, {}};
    // Dividing by the off-diagonal element, which is the largest, avoids overflow.
    T scale = one / load<Format>(a.at(k + 1, k));
    T p = load<Format>(a.at(k + 1, k + 1)) * scale, r = first * scale;
    T factor = scale / (p * r + -one);
    return {factor * p, -factor, factor * r};
}

template <class Format> DEVICE void exchange(u64 first, u64 second) {
    auto x = load<Format>(first), y = load<Format>(second);
    store<Format>(first, y);
    store<Format>(second, x);
}

// Between a row of the planner's matrix and LAPACK's number for it, in either direction.
DEVICE i32 mirrored(const Args& args, i32 row) {
    return args.flags & UPPER_ONLY ? i32(args.m) - 1 - row : row;
}

constexpr int LDL_THREADS = 256;

template <class Real> struct Largest {
    Real size;
    i32 row;
};

// Bunch-Kaufman's L·D·Lᵀ, in one block.
template <class Format> DEVICE void ldl(const Args& args) {
    using T = typename Format::Sum;
    using Real = decltype(real_part(T{}));
    constexpr Real ALPHA = 0.6403882032022076;
    SHARED Largest<Real> candidates[LDL_THREADS];
    Matrix a = member(args.d, 0), pivots = member(args.aux, 0);
    i32 n = args.m, thread = thread_index(), info = 0;
    auto at = [&](i32 i, i32 j) { return i < j ? a.at(j, i) : a.at(i, j); };
    auto larger = [&](Largest<Real> x, Largest<Real> y) {
        bool is_earlier = mirrored(args, y.row) < mirrored(args, x.row);
        return y.size > x.size || (y.size == x.size && is_earlier) ? y : x;
    };
    // The largest element off the diagonal, in one column of what is left to factor.
    auto search = [&](i32 k, i32 column) {
        Largest<Real> best = {0, column};
        ROLLED for (i32 i = k + thread; i < n; i += LDL_THREADS) {
            if (i != column) best = larger(best, {pivot_size(load<Format>(at(i, column))), i});
        }
        return reduce<LDL_THREADS>(best, candidates, larger);
    };

    ROLLED for (i32 k = 0, step; k < n; k += step) {
        step = 1;
        i32 chosen = k;
        Real diagonal = pivot_size(load<Format>(a.at(k, k)));
        Largest<Real> column = pivots.base ? search(k, k) : Largest<Real>{0, k};
        bool is_singular = uniform(diagonal != diagonal || diagonal + column.size == 0);
        if (uniform(diagonal < ALPHA * column.size)) {
            Real across = search(k, uniform(column.row)).size;
            if (diagonal < ALPHA * column.size * (column.size / across)) {
                chosen = column.row;
                if (pivot_size(load<Format>(a.at(chosen, chosen))) < ALPHA * across) step = 2;
            }
        }
        step = uniform(step);
        i32 last = k + step - 1, number = mirrored(args, chosen) + 1;
        if (pivots.base && thread < step) {
            *global<i32>(pivots.at(k + thread, 0)) = step == 2 ? -number : number;
        }
        if (is_singular) {
            if (info == 0) info = mirrored(args, k) + 1;
            continue;
        }

        memory_barrier();
        ROLLED for (i32 i = k + thread; chosen != last && i < n; i += LDL_THREADS) {
            if (i != chosen) exchange<Format>(at(i, last), at(i == last ? chosen : i, chosen));
        }
        memory_barrier();
        Inverse<T> inverse = invert_pivot<Format>(a, k, step == 2);
        ROLLED for (i32 j = last + 1 + thread / 32; j < n; j += LDL_THREADS / 32) {
            T x = load<Format>(a.at(j, k)), y = load<Format>(a.at(j, last));
            T first = -inverse.first(x, y), second = -inverse.second(x, y);
            ROLLED for (i32 i = j + thread % 32; i < n; i += 32) {
                T sum = multiply_add(load<Format>(a.at(i, k)), first, load<Format>(a.at(i, j)));
                store<Format>(a.at(i, j), multiply_add(load<Format>(a.at(i, last)), second, sum));
            }
        }
        memory_barrier();
        ROLLED for (i32 i = last + 1 + thread; i < n; i += LDL_THREADS) {
            T x = load<Format>(a.at(i, k)), y = load<Format>(a.at(i, last));
            store<Format>(a.at(i, k), inverse.first(x, y));
            if (step == 2) store<Format>(a.at(i, last), inverse.second(x, y));
        }
    }
    if (thread == 0) *global<i32>(args.bias.address) = info;
}

constexpr int SOLVE_THREADS = 64;

// Solves with the factors of `ldl` and 64-bit pivots. Each block has one right-hand side.
template <class Format> DEVICE void ldl_solve(const Args& args) {
    using T = typename Format::Sum;
    SHARED T sums[SOLVE_THREADS];
    Matrix a = member(args.a, 0), pivots = member(args.aux, 0), b = member(args.d, 0);
    b.base = b.at(0, Block(args).x);
    i32 n = args.m, thread = thread_index();
    auto pivot = [&](i32 k) {
        return pivots.base ? i32(uniform(*global<i32>(pivots.at(k, 0)))) : mirrored(args, k) + 1;
    };
    // A pivot that is out of range must not lead outside the matrix.
    auto interchange = [&](i32 row, i32 number) {
        i32 other = mirrored(args, smaller(u32(magnitude(number)) - 1, u32(n) - 1));
        memory_barrier();
        if (thread == 0) exchange<Format>(b.at(row, 0), b.at(other, 0));
        memory_barrier();
    };

    ROLLED for (i32 k = 0, last; k < n; k = last + 1) {
        i32 number = pivot(k);
        last = smaller(k + (number < 0), n - 1);
        interchange(last, number);
        T x = load<Format>(b.at(k, 0)), y = last > k ? load<Format>(b.at(last, 0)) : T{};
        ROLLED for (i32 i = last + 1 + thread; i < n; i += SOLVE_THREADS) {
            T sum = multiply_add(load<Format>(a.at(i, k)), -x, load<Format>(b.at(i, 0)));
            store<Format>(b.at(i, 0), multiply_add(load<Format>(a.at(i, last)), -y, sum));
        }
        Inverse<T> inverse = invert_pivot<Format>(a, k, last > k);
        memory_barrier();
        if (thread == 0) {
            store<Format>(b.at(last, 0), inverse.second(x, y));
            store<Format>(b.at(k, 0), inverse.first(x, y));
        }
    }
    memory_barrier();
    ROLLED for (i32 last = n - 1, k; last >= 0; last = k - 1) {
        i32 number = pivot(last);
        k = last - (number < 0 && last > 0);
        ROLLED for (i32 j = k; j <= last; j++) {
            T sum = {};
            ROLLED for (i32 i = last + 1 + thread; i < n; i += SOLVE_THREADS) {
                sum = multiply_add(load<Format>(a.at(i, j)), load<Format>(b.at(i, 0)), sum);
            }
            sum = reduce<SOLVE_THREADS>(sum, sums, [](T x, T y) { return x + y; });
            if (thread == 0) store<Format>(b.at(j, 0), load<Format>(b.at(j, 0)) + -sum);
        }
        interchange(last, number);
    }
}

DEVICE double load_real(u64 address, u32 element) {
    return element == F32 ? double(load<FormatF32>(address)) : load<FormatF64>(address);
}

DEVICE void store_real(u64 address, u32 element, double x) {
    if (element == F32) store<FormatF32>(address, float(x));
    else store<FormatF64>(address, x);
}

// Finds the first zero pivot, from the one that `aux` names. The diagonal is a row of n elements
// with k parts.
DEVICE void confirm_singular(const Args& args) {
    i64 index = Block(args).x;
    Matrix diagonal = member(args.d, index);
    i32 info = args.aux.address ? *global<i32>(member(args.aux, index).base) : 1;
    auto is_zero_at = [&](i64 j) {
        return load_real(diagonal.at(0, j), diagonal.element) == 0 &&
               load_real(diagonal.at(args.k - 1, j), diagonal.element) == 0;
    };
    ROLLED while (info > 0 && !is_zero_at(info - 1)) info = info < args.n ? info + 1 : 0;
    *global<i32>(member(args.bias, index).base) = info;
}

}  // namespace solver
