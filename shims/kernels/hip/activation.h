// ReLU, and GELU in its tanh form.
#pragma once

#include "args.h"

template <class T> DEVICE T relu(T x) { return x < 0 ? 0 : x; }

template <class T> DEVICE T clamp_magnitude(T x, T limit) {
    return x > limit ? limit : x < -limit ? -limit : x;
}

constexpr double LOG2_E = 1.4426950408889634;

DEVICE float logistic(float x) { return fast_reciprocal(1 + fast_exp2(float(-LOG2_E) * x)); }

// There is no device library to call, so e^-x is (e^(-x / 2^10))^(2^10). Squaring e^y - 1 instead
// of e^y keeps the small terms from being rounded away.
DEVICE double logistic(double x) {
    double y = clamp_magnitude(x, 700.0) * (-1.0 / 1024);
    double excess = 0;
    ROLLED for (double term = 17; term > 0; term--) excess = y / term * (1 + excess);
    ROLLED for (int i = 0; i < 10; i++) excess *= excess + 2;
    // Below the clamp the result must be exactly 0: GELU multiplies it by x, which may be huge.
    return x < -700 ? 0 : 1 / (2 + excess);
}

// (1 + tanh(u)) / 2 is logistic(2u), and 2u = x (GELU_LINEAR + GELU_CUBIC x²).
constexpr double GELU_LINEAR = 1.5957691216057308;
constexpr double GELU_CUBIC = GELU_LINEAR * 0.044715;

template <class T> DEVICE T gelu(T x) {
    return x * logistic(x * (T(GELU_LINEAR) + T(GELU_CUBIC) * x * x));
}

// Applies a `Function` that needs no other operand.
template <class T, int N> DEVICE void activate(u32 function, Run<T, N>& x) {
    if (function == FUNCTION_RELU) {
        UNROLL for (int i = 0; i < N; i++) x[i] = relu(x[i]);
    } else if (function == FUNCTION_GELU) {
        UNROLL for (int i = 0; i < N; i++) x[i] = gelu(x[i]);
    }
}

template <class T> DEVICE T gelu_slope(T x) {
    // The slope is 0 or 1 long before this, and x³ must not overflow. As in cuBLASLt, an infinite x
    // gives NaN, so that an overflow in the forward pass shows in the gradient.
    x = clamp_magnitude(x, T(32)) + (x - x);
    T gate = logistic(x * (T(GELU_LINEAR) + T(GELU_CUBIC) * x * x));
    return gate + x * gate * (1 - gate) * (T(GELU_LINEAR) + T(3 * GELU_CUBIC) * x * x);
}
