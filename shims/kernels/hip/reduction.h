// Dot products and norms. One block reduces a vector, or a slice of one, in a fixed order.
#pragma once

#include "formats.h"

namespace reduction {

constexpr int THREADS = 256;

// Adds up each of N values over the first `count` threads, a power of two. Thread 0 gets the
// totals, and leaves them at the start of each row of `shares`.
template <class T, int N>
DEVICE void add_over_threads(T (&values)[N], T (&shares)[N][THREADS], u32 count) {
    u32 thread = thread_index();
    UNROLL for (int i = 0; i < N; i++) shares[i][thread] = values[i];
    ROLLED for (u32 half = count / 2; half > 0; half /= 2) {
        barrier();
        if (thread < half) {
            UNROLL for (int i = 0; i < N; i++) {
                shares[i][thread] = values[i] = values[i] + shares[i][thread + half];
            }
        }
    }
}

template <class T, int N> DEVICE void add_over_block(T (&values)[N]) {
    SHARED T shares[N][THREADS];
    add_over_threads(values, shares, THREADS);
}

// Hands this thread's elements to `consume`, with several `read`s in flight at once.
template <class Read, class Consume> DEVICE void visit(i64 length, Read read, Consume consume) {
    constexpr int AT_ONCE = 4;
    i64 i = thread_index();
    ROLLED for (; i + (AT_ONCE - 1) * THREADS < length; i += AT_ONCE * THREADS) {
        decltype(read(i)) values[AT_ONCE];
        UNROLL for (int j = 0; j < AT_ONCE; j++) values[j] = read(i + j * THREADS);
        UNROLL for (int j = 0; j < AT_ONCE; j++) consume(values[j]);
    }
    ROLLED for (; i < length; i += THREADS) consume(read(i));
}

// The dot product of the row A and the column B. An absent B counts as all ones.
template <class T> DEVICE void dot(const Args& args) {
    Block block(args);
    Matrix x = member(args.a, block.z), y = member(args.b, block.z);
    bool ones = args.b.address == 0;
    // Without B, reading x a second time avoids a branch between the loads.
    if (ones) y = x.transposed();
    T sum[1] = {};
    with_float_format<T>(x.element, [&](auto format) {
        using Format = decltype(format);
        auto read = [&](i64 i) {
            return Run<T, 2>{{load<Format>(x.at(0, i)), load<Format>(y.at(i, 0))}};
        };
        visit(block.depth(args), read, [&](Run<T, 2> pair) {
            sum[0] = multiply_add(pair[0], ones ? T(1) : pair[1], sum[0]);
        });
    });
    add_over_block(sum);
    if (thread_index() == 0) store_element(member(args.d, block.z).base, args.d.element, sum[0]);
}

// The same for complex numbers, where A may be conjugated.
template <class Format> DEVICE void complex_dot(const Args& args) {
    using T = typename Format::Sum;
    Block block(args);
    Matrix x = member(args.a, block.z), y = member(args.b, block.z);
    T sum[1] = {};
    ROLLED for (i64 i = thread_index(), length = block.depth(args); i < length; i += THREADS) {
        T term = conjugate_if(args.a.flags & CONJUGATE, load<Format>(x.at(0, i)));
        if (args.b.address) sum[0] = multiply_add(term, load<Format>(y.at(i, 0)), sum[0]);
        else sum[0] = sum[0] + term;
    }
    add_over_block(sum);
    if (thread_index() == 0) store<Format>(member(args.d, block.z).base, sum[0]);
}

// Blue's algorithm: squares that would overflow or underflow are summed apart, scaled by a power
// of two. The square of a narrower type always fits an f64.
struct Squares {
    static constexpr double SMALL = 0x1p-511, LARGE = 0x1p486, GROW = 0x1p537, SHRINK = 0x1p-538;
    enum { LOW, MIDDLE, HIGH };
    double sums[3] = {};

    DEVICE void add(float x) { sums[MIDDLE] += double(x) * double(x); }

    DEVICE void add(double x) {
        double size = x < 0 ? -x : x;
        bool tiny = size < SMALL, huge = size > LARGE;
        double scaled = size * (tiny ? GROW : huge ? SHRINK : 1), square = scaled * scaled;
        sums[LOW] += tiny ? square : 0;
        sums[HIGH] += huge ? square : 0;
        sums[MIDDLE] += tiny || huge ? 0 : square;
    }

    template <class T> DEVICE void add(Complex<T> x) { add(x.re), add(x.im); }

    DEVICE bool are_zero() const { return sums[LOW] == 0 && sums[MIDDLE] == 0 && sums[HIGH] == 0; }

    // The norm times `factor`, a power of two that keeps it far from overflow and underflow.
    DEVICE double scaled_root(double& factor) const {
        double total = sums[LOW];
        factor = GROW;
        if (sums[HIGH] != 0) {
            total = sums[HIGH] + sums[MIDDLE] * SHRINK * SHRINK;
            factor = SHRINK;
        } else if (sums[MIDDLE] != 0) {
            total = sums[MIDDLE] + total * (1 / GROW) * (1 / GROW);
            factor = 1;
        }
        return square_root(total);
    }

    DEVICE double root() const {
        double factor, scaled = scaled_root(factor);
        return scaled / factor;
    }
};

// Hands `consume` this thread's real numbers of the row A: its elements, or both parts of them.
template <class Consume> DEVICE void visit_parts(const Args& args, Consume consume) {
    Block block(args);
    Matrix x = member(args.a, block.z);
    auto add_all = [&](auto format) {
        auto read = [&](i64 i) { return load<decltype(format)>(x.at(0, i)); };
        visit(block.depth(args), read, consume);
    };
    u32 parts = x.element == C32 || x.element == C64 ? 2 : 1;
    ROLLED for (u32 part = 0; part < parts; part++) {
        bool wide = x.element == F64 || x.element == C64;
        if (wide) add_all(FormatF64{});
        else with_float_format<float>(x.element == C32 ? F32 : x.element, add_all);
        x.base += wide ? 8 : 4;
    }
}

DEVICE void store_total(const Args& args, double total) {
    u64 result = member(args.d, Block(args).z).base;
    if (args.d.element == F64) store<FormatF64>(result, total);
    else store_element(result, args.d.element, float(total));
}

// The Euclidean norm of the row A. The norm of the slices' norms is the norm of the whole vector,
// so this kernel merges slices too.
DEVICE void nrm2(const Args& args) {
    Squares squares;
    visit_parts(args, [&](auto value) { squares.add(value); });
    add_over_block(squares.sums);
    if (thread_index() == 0) store_total(args, squares.root());
}

// The sum of |re| + |im| over the row A.
DEVICE void asum(const Args& args) {
    double sum[1] = {};
    visit_parts(args, [&](auto value) { sum[0] += magnitude(value); });
    add_over_block(sum);
    if (thread_index() == 0) store_total(args, sum[0]);
}

}  // namespace reduction
