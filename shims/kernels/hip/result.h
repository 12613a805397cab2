// The general store path of the GEMMs. It computes D = function(alpha · accumulator + beta · C +
// bias), four rows at a time.
#pragma once

#include "activation.h"
#include "runs.h"

// The accumulators of four rows, and their position in D. They may lie partly or wholly outside it.
template <class Sum> struct Piece {
    i64 row, column;
    Quad<Sum> sums;
};

template <class T> DEVICE T read_factor(const Factor& factor) {
    if (factor.address != 0) return load_element<T>(factor.address, factor.element);
    if constexpr (same_type<T, Complex<double>>) {
        return {bit_cast<double>(factor.bits[0]), bit_cast<double>(factor.bits[1])};
    } else if constexpr (same_type<T, Complex<float>>) {
        return {bit_cast<float>(u32(factor.bits[0])), bit_cast<float>(u32(factor.bits[1]))};
    } else if constexpr (same_type<T, double>) {
        return bit_cast<double>(factor.bits[0]);
    } else {
        return bit_cast<T>(u32(factor.bits[0]));
    }
}

// How much of the k dimension this block accumulates. That is none if alpha is zero, because A and
// B may then be unreadable.
template <class Sum> DEVICE i64 count_terms(const Args& args, const Block& block) {
    const Factor& guard = args.guard;
    if (guard.address != 0 && uniform(is_zero(load_element<Sum>(guard.address, guard.element)))) {
        return 0;
    }
    return block.depth(args);
}

// Applies the epilogue in type T, and stores the result in one member of the batch.
template <class T> struct Writer {
    const Args& args;
    i64 index;
    T alpha, beta;
    Matrix d;

    DEVICE Writer(const Args& args, i64 index)
        : args(args),
          index(index),
          alpha(read_factor<T>(args.alpha)),
          beta(read_factor<T>(args.beta)),
          d(member(args.d, index)) {}

    DEVICE void write(i64 row, i64 column, Quad<T> x) const {
        if (row >= args.m || column >= args.n) return;
        u32 rows = smaller<i64>(args.m - row, 4);
        bool strict = args.flags & STRICT_ALPHA;
        if (args.alphas.address == 0) {
            UNROLL for (int i = 0; i < 4; i++) {
                x[i] = is_zero(alpha) && !strict ? T{} : alpha * x[i];
            }
        }
        if (args.alphas.address | args.betas.address | args.bias.address || !is_zero(beta)) {
            add_operands(row, column, rows, x);
        }
        if constexpr (same_type<T, float> || same_type<T, double>) activate(args.function, x);
        store_run(d, row, column, rows, x);
    }

    // One loop visits the four optional operands, so that the code to read one exists only once.
    DEVICE void add_operands(i64 row, i64 column, u32 rows, Quad<T>& x) const {
        enum Step : u32 { ALPHAS = 1, BETAS = 2, C = 4, BIAS = 8 };
        u32 steps = (args.alphas.address ? ALPHAS : 0) | (args.betas.address ? BETAS | C : 0) |
                    (is_zero(beta) ? 0 : C) | (args.bias.address ? BIAS : 0);
        steps = uniform(steps);
        Quad<T> betas = {{beta, beta, beta, beta}};
        ROLLED while (steps != 0) {
            u32 step = steps & -steps;
            steps -= step;
            const View& view = step == ALPHAS  ? args.alphas
                               : step == BETAS ? args.betas
                               : step == C     ? args.c
                                               : args.bias;
            Quad<T> y = load_run<T, 4>(member(view, index), row, column, rows);
            if (step == C) {
                UNROLL for (int i = 0; i < 4; i++) {
                    T c = conjugate_if(view.flags & CONJUGATE, y[i]);
                    x[i] = is_zero(betas[i]) ? x[i] : multiply_add(betas[i], c, x[i]);
                }
            } else if (step == BIAS) {
                UNROLL for (int i = 0; i < 4; i++) x[i] = x[i] + y[i];
            } else if (step == ALPHAS) {
                UNROLL for (int i = 0; i < 4; i++) x[i] = is_zero(y[i]) ? T{} : y[i] * x[i];
            } else {
                betas = y;
            }
        }
    }
};

// Writes the pieces `source(0)` to `source(count - 1)`, which it asks for in that order.
template <class Sum, class Source>
DEVICE void write_result(const Args& parameter, i64 index, u32 count, Source source) {
    const Args& args = reloaded(parameter);
    if constexpr (same_type<Sum, u32>) {
        Writer<u32> as_integer(args, index);
        Writer<float> as_float(args, index);
        ROLLED for (u32 i = 0; i < count; i++) {
            Piece<u32> piece = source(i);
            if (args.flags & INTEGER_SCALE) {
                as_integer.write(piece.row, piece.column, piece.sums);
            } else {
                Quad<float> sums;
                UNROLL for (int j = 0; j < 4; j++) sums[j] = float(i32(piece.sums[j]));
                as_float.write(piece.row, piece.column, sums);
            }
        }
    } else {
        Writer<Sum> writer(args, index);
        ROLLED for (u32 i = 0; i < count; i++) {
            Piece<Sum> piece = source(i);
            writer.write(piece.row, piece.column, piece.sums);
        }
    }
}

// Removes and returns the first of COUNT quads. Registers cannot be indexed at run time, so a loop
// that is not unrolled reads an array by shifting it.
template <int COUNT, class Sum> DEVICE Quad<Sum> take_first(Quad<Sum>* quads) {
    Quad<Sum> first = quads[0];
    UNROLL for (int i = 1; i < COUNT; i++) quads[i - 1] = quads[i];
    return first;
}
