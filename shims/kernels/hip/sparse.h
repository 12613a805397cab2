// Products of a sparse and a dense matrix, and conversions of index arrays. src/sparse.rs says
// which fields of `Args` hold what.
#pragma once

#include "atomic.h"
#include "result.h"

namespace sparse {

constexpr u32 THREADS = 256;
// How many entries one thread of a scatter takes.
constexpr i64 RUN = 8;

enum Mode : u32 { ONE_BASED = 1, COMPRESSED = 2, SCATTER = 4, ACROSS_COLUMNS = 8 };
enum Conversion : u32 { COUNT_UP, COPY, COMPRESS, EXPAND, ACCUMULATE, FIND_DIAGONAL };

// An array of 32-bit or 64-bit indices, read as if it counted from zero.
struct Indices {
    Matrix array;
    i64 base;

    DEVICE i64 operator[](i64 i) const {
        u64 address = array.at(i, 0);
        return (array.row_stride == 8 ? *global<i64>(address) : *global<i32>(address)) - base;
    }

    DEVICE void set(i64 i, i64 value) const {
        u64 address = array.at(i, 0);
        if (array.row_stride == 8) *global<i64>(address) = value + base;
        else *global<i32>(address) = value + base;
    }

    // How many of the first `count`, which are sorted, are less than `bound`.
    DEVICE i64 count_below(i64 count, i64 bound) const {
        i64 low = 0;
        ROLLED while (low < count) {
            i64 middle = low + (count - low) / 2;
            if ((*this)[middle] < bound) low = middle + 1;
            else count = middle;
        }
        return low;
    }
};

DEVICE Indices indices(const Args& args, const View& view, i64 index) {
    return {member(view, index), (args.flags & ONE_BASED) != 0};
}

// Like `load_element`, but for operands that are narrower than the accumulator.
template <class T> DEVICE T load_widened(const Matrix& matrix, i64 row, i64 column) {
    u64 address = matrix.at(row, column);
    if constexpr (same_type<T, u32>) {
        return load<FormatI8>(address);
    } else if constexpr (same_type<T, Complex<float>>) {
        if (matrix.element == F32) return {load<FormatF32>(address), 0};
        return load<ComplexOf<FormatF32>>(address);
    } else if constexpr (same_type<T, Complex<double>>) {
        if (matrix.element == F64) return {load<FormatF64>(address), 0};
        return load<ComplexOf<FormatF64>>(address);
    } else if constexpr (same_type<T, double>) {
        return matrix.element == F32 ? load<FormatF32>(address) : load<FormatF64>(address);
    } else {
        return load_element<T>(address, matrix.element);
    }
}

// One member of the batch, and this thread's place in it.
template <class T> struct Product {
    const Args& args;
    Matrix values, b, d;
    Indices majors, minors;
    // Neighbouring threads form a team, which shares a row or a run.
    u32 team, place;
    i64 item;

    DEVICE Product(const Args& args, const Block& block)
        : args(args),
          values(member(args.a, block.z)),
          b(member(args.b, block.z)),
          d(member(args.d, block.z)),
          majors(indices(args, args.aux, block.z)),
          minors(indices(args, args.bias, block.z)),
          team(1 << args.row_threads_log2),
          place(thread_index() & (team - 1)),
          item((block.x * THREADS + thread_index()) >> args.row_threads_log2) {}

    DEVICE T add_term(T sum, i64 entry, i64 inner, i64 column) const {
        T x = conjugate_if(args.a.flags & CONJUGATE, load_widened<T>(values, entry, 0));
        T y = conjugate_if(args.b.flags & CONJUGATE, load_widened<T>(b, inner, column));
        return multiply_add(x, y, sum);
    }

    // A team computes one row of D. Its threads take a column each, or share one column's terms.
    DEVICE void gather(i64 column_block) const {
        SHARED T shares[THREADS];
        bool across = args.flags & ACROSS_COLUMNS;
        i64 row = item, column = across ? column_block * team + place : column_block;
        bool inside = row < args.m && column < args.n;
        T sum = {};
        if (inside && args.k != 0) {
            bool compressed = args.flags & COMPRESSED;
            i64 entry = compressed ? majors[row] : majors.count_below(args.k, row);
            i64 end = compressed ? majors[row + 1] : majors.count_below(args.k, row + 1);
            ROLLED for (entry += across ? 0 : place; entry < end; entry += across ? 1 : team) {
                sum = add_term(sum, entry, minors[entry], column);
            }
        }
        if (!across) {
            shares[thread_index()] = sum;
            ROLLED for (u32 half = team / 2; half > 0; half /= 2) {
                barrier();
                if (place >= half) continue;
                sum = sum + shares[thread_index() + half];
                shares[thread_index()] = sum;
            }
        }
        if (!inside || (!across && place != 0)) return;
        const Args& late = reloaded(args);
        T beta = read_factor<T>(late.beta);
        sum = read_factor<T>(late.alpha) * sum;
        u64 address = d.at(row, column);
        if (!is_zero(beta)) sum = multiply_add(beta, load_element<T>(address, d.element), sum);
        store_element(address, d.element, sum);
    }

    // A team takes a run of entries, and each of its threads adds them to one column of D.
    DEVICE void scatter(i64 column_block) const {
        bool compressed = args.flags & COMPRESSED;
        i64 column = column_block * team + place, entry = item * RUN, major = 0;
        i64 end = smaller(entry + RUN, args.k);
        if (compressed) {
            end = smaller(end, majors[args.term_stride]);
            if (entry < majors[0]) entry = majors[0];
        }
        if (column >= args.n || entry >= end) return;
        if (compressed) major = majors.count_below(args.term_stride, entry + 1) - 1;
        T alpha = read_factor<T>(args.alpha), sum = {};
        i64 row = minors[entry];
        ROLLED while (row >= 0) {
            if (!compressed) major = majors[entry];
            ROLLED while (compressed && majors[major + 1] <= entry) major++;
            sum = add_term(sum, entry, major, column);
            i64 next = ++entry < end ? minors[entry] : -1;
            if (next == row) continue;
            add_atomically(d.at(row, column), alpha * sum);
            sum = {};
            row = next;
        }
    }
};

template <class T> DEVICE void multiply(const Args& args) {
    Block block(args);
    if (args.flags & SCATTER) Product<T>(args, block).scatter(block.y);
    else Product<T>(args, block).gather(block.y);
}

// One block turns `k` counts into one more offset. Each thread takes a contiguous share.
DEVICE void accumulate(const Args& args) {
    SHARED i64 totals[THREADS];
    Indices counts = {member(args.a, 0), 0}, offsets = indices(args, args.d, 0);
    i64 share = args.m / THREADS + 1, first = thread_index() * share, sum = 0;
    ROLLED for (i64 i = first; i < smaller(first + share, args.k); i++) sum += counts[i];
    totals[thread_index()] = sum;
    barrier();
    if (first >= args.m) return;
    sum = 0;
    ROLLED for (u32 thread = 0; thread < thread_index(); thread++) sum += totals[thread];
    ROLLED for (i64 i = first; i < smaller(first + share, args.m); i++) {
        offsets.set(i, sum);
        if (i < args.k) sum += counts[i];
    }
}

// Writes the `m` indices of `d` from the `k` of `a`, or looks for the diagonal in `m` entries.
DEVICE void reindex(const Args& args) {
    if (args.function == ACCUMULATE) return accumulate(args);
    i64 i = Block(args).x * THREADS + thread_index();
    if (i >= args.m) return;
    Indices from = indices(args, args.a, 0);
    i64 value = i;
    if (args.function == FIND_DIAGONAL) {
        if (from[i] != indices(args, args.b, 0)[i]) return;
        i = from[i];
        value = args.k;
    } else if (args.function == COPY) {
        value = from[i];
    } else if (args.function != COUNT_UP) {
        i64 expands = args.function == EXPAND;
        value = from.count_below(args.k, i + expands) - expands;
    }
    indices(args, args.d, 0).set(i, value);
}

// Calls `body` with an unsigned integer of this many bytes.
template <class Body> DEVICE void with_width(i64 bytes, Body body) {
    if (bytes == 1) body(u8{});
    else if (bytes == 2) body(u16{});
    else if (bytes == 4) body(u32{});
    else body(u64{});
}

// Element i of `d` becomes element `aux[i]` of the `k` in `a`. `b` and `c` have its row and column.
DEVICE void permute(const Args& args) {
    i64 i = Block(args).x * THREADS + thread_index();
    if (i >= args.m) return;
    i64 source = indices(args, args.aux, 0)[i];
    bool is_pair = args.a.element == C32 || args.a.element == C64;
    bool on_diagonal =
        args.b.address != 0 && indices(args, args.b, 0)[i] == indices(args, args.c, 0)[i];
    with_width(args.a.row_stride >> is_pair, [&](auto zero) {
        using Bits = decltype(zero);
        constexpr Bits SIGN = Bits(1) << (8 * sizeof(Bits) - 1);
        auto* from = global<Bits>(member(args.a, 0).at(source, 0));
        auto* to = global<Bits>(member(args.d, 0).at(i, 0));
        constexpr Bits ONE = Bits(sizeof(Bits) == 8 ? 0x3ff0000000000000 : 0x3f800000);
        Bits re = source < args.k ? from[0] : on_diagonal ? ONE : zero;
        Bits im = source < args.k && is_pair ? from[1] : zero;
        to[0] = re | (on_diagonal && ((re | im) & ~SIGN) == 0);
        if (is_pair) to[1] = args.a.flags & CONJUGATE ? im ^ SIGN : im;
    });
}

}  // namespace sparse
