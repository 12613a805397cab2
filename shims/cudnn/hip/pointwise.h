// Computes each element of a tensor from the same element of up to three others.
#pragma once

#include "functions.h"
#include "lanes.h"
#include "walk.h"
#include "args/pointwise.h"

template <class T> DEVICE T algebraic_formula(u32 formula, T a, T b, T c, T p, T q, T r) {
    switch (formula) {
    case POINT_RELU_GRADIENT: return a > p && a <= q ? b : 0;
    case POINT_SIGMOID_GRADIENT: return b * c * (1 - c);
    case POINT_TANH_GRADIENT: return b * (1 - c * c);
    case POINT_ELU_GRADIENT: return a > 0 ? b : b * (c + p);
    case POINT_SOFTMAX_GRADIENT: return a * (b - c);
    case POINT_CONSTANT: return p;
    }
    a *= p, b *= q;
    switch (formula) {
    case POINT_ADD: return a + b;
    case POINT_MULTIPLY: return a * b;
    case POINT_SQRT: return square_root(a);
    case POINT_NOT: return 1 - a;
    }
    if (a != a || b != b) return (a != a) == (r != 0) ? a : b;
    return (a < b) == (formula == POINT_MIN) ? a : b;
}

// The formulas share one exponential and one logarithm, which are most of the code.
template <class T> DEVICE T transcendental_formula(u32 formula, T a, T b, T c, T p) {
    T t = a;
    switch (formula) {
    case POINT_SIGMOID: t = -a; break;
    case POINT_TANH: t = -2 * magnitude(a); break;
    case POINT_SWISH:
    case POINT_SWISH_GRADIENT: t = -p * a; break;
    case POINT_SOFTPLUS: t = -magnitude(p * a); break;
    case POINT_GELU: t = T(-1.5957691216057308) * (a + T(0.044715) * a * a * a); break;
    case POINT_SOFTMAX: t = a - b; break;
    }
    i32 power;
    T excess = reduced_exponential(t, power), e = times_power_of_two(1 + excess, power);
    T e_minus_one = power == 0 ? excess : e - 1;
    if (formula == POINT_ELU) return a < 0 ? p * e_minus_one : a;
    if (formula == POINT_LOG_SOFTMAX_GRADIENT) return b - e * c;
    // The softmax of nothing but −∞ is zero.
    T sum = formula != POINT_SOFTMAX && formula != POINT_LOG_SOFTMAX ? 1 + e : c == 0 ? 1 : c;
    T inverse = 1 / sum;
    switch (formula) {
    case POINT_SIGMOID: return inverse;
    case POINT_TANH: return (a < 0 ? e_minus_one : -e_minus_one) * inverse;
    case POINT_SWISH:
    case POINT_GELU: return a * inverse;
    case POINT_SWISH_GRADIENT: return b * inverse * (1 - t * (1 - inverse));
    case POINT_SOFTMAX: return e * inverse;
    }
    T log = logarithm(sum);
    if (formula == POINT_LOG_SOFTMAX) return a - b - log;
    // The last term is what rounding 1 + e lost.
    return (larger(p * a, T(0)) + log + (e - (sum - 1)) * inverse) / p;
}

template <class T> DEVICE void pointwise(const PointwiseArgs& args) {
    u64 place = global_index(256);
    if (place >= args.walk.places) return;
    Run<u64, WALKED> at;
    UNROLL for (u32 i = 0; i < WALKED; i++) at[i] = args.addresses[i];
    u32 count = locate(args.walk, place, at), formula = args.formula;
    auto input = [&](u32 i) {
        if (i > args.inputs) return Lanes<T>{};
        return load_lanes<T>(at[i], args.elements[i], args.walk.strides[0][i] == 0 ? 1 : count);
    };
    Lanes<T> a = input(1);
    T p = args.parameters[0], q = args.parameters[1], r = args.parameters[2];
    if (formula == POINT_RELU || formula == POINT_CLAMP) {
        UNROLL for (int i = 0; i < LANES<T>; i++) {
            bool low = formula == POINT_RELU ? a[i] < p : !(a[i] >= p);
            a[i] = low ? (r == 0 ? p : p + r * (a[i] - p)) : a[i] > q ? q : a[i];
        }
    } else if (formula != POINT_COPY) {
        Lanes<T> b = input(2), c = input(3);
        bool algebraic = formula >= POINT_RELU_GRADIENT && formula <= POINT_SOFTMAX_GRADIENT &&
                         formula != POINT_SWISH_GRADIENT && formula != POINT_SOFTMAX &&
                         formula != POINT_LOG_SOFTMAX;
        ROLLED for (int i = 0; i < LANES<T>; i++, shift_lanes(b), shift_lanes(c)) {
            shift_lanes(a, algebraic ? algebraic_formula(formula, a[0], b[0], c[0], p, q, r)
                                     : transcendental_formula(formula, a[0], b[0], c[0], p));
        }
    }
    blend_lanes<T>(at[0], args.elements[0], count, args.alpha, a, args.beta);
}
