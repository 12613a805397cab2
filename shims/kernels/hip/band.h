// Level 2 on a matrix in full, banded or packed storage, and dgmm. src/band.rs describes them.
#pragma once

#include "factor.h"
#include "pointwise.h"

namespace band {

constexpr int THREADS = 256;

// The bits of `function`.
enum : u32 { PACKED_BY_ROWS = 1, BACKWARDS = 2 };

// Each packed column, or row, is `term_stride` bytes longer than the one before it.
DEVICE u64 locate(const Args& args, const Matrix& a, i64 i, i64 j) {
    i64 line = args.function & PACKED_BY_ROWS ? i : j;
    return a.at(i, j) + (line * (line + 1) >> 1) * args.term_stride;
}

// D = alpha · A·B + beta · D, for columns B and D. A has k diagonals below the main one, and
// `slice_length` above it. Adjacent threads share a row.
template <class Format> DEVICE void multiply(const Args& args) {
    using T = typename Format::Sum;
    SHARED T sums[THREADS];
    Matrix a = member(args.a, 0), x = member(args.b, 0), y = member(args.d, 0);
    u32 shift = args.row_threads_log2, lanes = 1 << shift, lane = thread_index() & (lanes - 1);
    i64 i = (Block(args).x * THREADS + thread_index()) >> shift;
    T alpha = read_factor<T>(args.alpha), beta = read_factor<T>(args.beta), sum = {};
    bool is_hermitian = args.flags & HERMITIAN;
    // With a zero alpha, A and B may be unreadable.
    i64 end = i < args.m && !is_zero(alpha) ? smaller(i + args.slice_length + 1, args.n) : 0;
    ROLLED for (i64 j = i - smaller(i, args.k) + lane; j < end; j += lanes) {
        bool is_mirrored = (args.flags & MIRRORED) && j > i;
        T element = load<Format>(locate(args, a, is_mirrored ? j : i, is_mirrored ? i : j));
        bool is_conjugated = bool(args.a.flags & CONJUGATE) != (is_mirrored && is_hermitian);
        element = real_if(is_hermitian && i == j, conjugate_if(is_conjugated, element));
        T term = load<Format>(x.at(j, 0));
        bool is_unit = i == j && (args.flags & UNIT_DIAGONAL);
        sum = is_unit ? sum + term : multiply_add(element, term, sum);
    }
    sum = solver::reduce<THREADS>(sum, sums, [](T p, T q) { return p + q; }, lanes);
    if (i >= args.m || lane != 0) return;
    sum = scale(alpha, sum);
    if (!is_zero(beta)) sum = sum + scale(beta, load<Format>(y.at(i, 0)));
    store<Format>(y.at(i, 0), sum);
}

// Substitution in the column D, for a triangle of up to THREADS rows. Each thread has one row.
template <class Format> DEVICE void solve(const Args& args) {
    using T = typename Format::Sum;
    SHARED T solved[THREADS];
    Matrix a = member(args.a, 0), d = member(args.d, 0);
    u32 thread = thread_index(), order = args.m;
    bool is_backwards = args.function & BACKWARDS, is_inside = thread < order;
    i64 reach = is_backwards ? args.slice_length : args.k;
    auto index = [&](u32 step) { return is_backwards ? order - 1 - step : step; };
    T x = {};
    if (is_inside) x = load<Format>(d.at(index(thread), 0));
    ROLLED for (u32 step = 0; step < order; step++) {
        bool is_in_band = is_inside && thread >= step && thread - step <= reach;
        T element = {};
        if (is_in_band) element = load<Format>(locate(args, a, index(thread), index(step)));
        element = conjugate_if(args.a.flags & CONJUGATE, element);
        if (thread == step) {
            if (!(args.flags & UNIT_DIAGONAL)) x = x / element;
            solved[step] = x;
        }
        barrier();
        if (is_in_band && thread > step) x = multiply_add(-element, solved[step], x);
    }
    if (is_inside) store<Format>(d.at(index(thread), 0), x);
}

// Adds alpha · B·Bᵀ to the lower or upper triangle of A. With C, it adds alpha · B·Cᵀ and the
// transpose of that.
template <class Format> DEVICE void update(const Args& args) {
    using T = typename Format::Sum;
    pointwise::Place place(args, Block(args), 1);
    i64 i = place.row, j = place.column;
    if (i >= args.m || j >= args.n || i - j > args.k || j - i > args.slice_length) return;
    T alpha = read_real_or_complex<T>(args.alpha);
    if (is_zero(alpha)) return;
    bool is_hermitian = args.flags & HERMITIAN, is_pair = args.c.address != 0;
    Matrix x = member(args.b, 0), y = member(is_pair ? args.c : args.b, 0);
    auto term = [&](i64 first, i64 second) {
        T right = conjugate_if(is_hermitian, load<Format>(y.at(second, 0)));
        return scale(alpha, load<Format>(x.at(first, 0))) * right;
    };
    u64 address = locate(args, member(args.a, 0), i, j);
    T sum = load<Format>(address) + term(i, j);
    if (is_pair) sum = sum + conjugate_if(is_hermitian, term(j, i));
    store<Format>(address, real_if(is_hermitian && i == j, sum));
}

// D = A times B, element by element. For dgmm, B repeats a row or a column.
template <class Format> DEVICE void scale_by_diagonal(const Args& args) {
    pointwise::Place place(args, Block(args), 1);
    if (place.row >= args.m || place.column >= args.n) return;
    auto at = [&](const View& view) { return member(view, 0).at(place.row, place.column); };
    store<Format>(at(args.d), load<Format>(at(args.a)) * load<Format>(at(args.b)));
}

}  // namespace band
