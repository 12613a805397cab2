// Elementary functions in f32 and f64. There is no device library to call.
#pragma once

#include "formats.h"

template <class T> DEVICE T larger(T a, T b) { return a > b ? a : b; }
template <class T> DEVICE T infinity() { return bit_cast<float>(0x7f800000u); }

// The high part has few enough bits that its product with any exponent is exact.
constexpr double LN_2_HIGH = 0.693359375, LN_2_LOW = -2.12194440054690583e-4;

// Returns r and `power` such that e^x = (1 + r) · 2^power.
template <class T> DEVICE T reduced_exponential(T x, i32& power) {
    x = x > 1000 ? 1000 : x < -1000 ? -1000 : x;
    T whole = round_to_even(x * T(1.4426950408889634));
    power = whole == whole ? i32(whole) : 0;
    T rest = multiply_add(whole, T(-LN_2_LOW), multiply_add(whole, T(-LN_2_HIGH), x)), sum = 0;
    UNROLL for (int term = sizeof(T) == 8 ? 13 : 7; term > 0; term--) {
        sum = rest * T(1.0 / term) * (1 + sum);
    }
    return sum;
}

DEVICE double exponential(double x) {
    i32 power;
    double excess = reduced_exponential(x, power);
    return times_power_of_two(1 + excess, power);
}

template <class T> DEVICE T exponential_minus_one(T x) {
    i32 power;
    T excess = reduced_exponential(x, power);
    return power == 0 ? excess : times_power_of_two(1 + excess, power) - 1;
}

DEVICE double logarithm(double x) {
    i32 power;
    double fraction = fraction_and_power(x, power);
    if (fraction < 0.7071067811865476) fraction *= 2, power--;
    // ln f = 2 artanh((f - 1) / (f + 1))
    double ratio = (fraction - 1) / (fraction + 1), sum = 0;
    UNROLL for (int term = 21; term > 0; term -= 2) sum = sum * (ratio * ratio) + 1.0 / term;
    double finite = power * LN_2_HIGH + (2 * ratio * sum + power * LN_2_LOW);
    return x > 0 && x < infinity<double>() ? finite : logarithm(float(x < 0 ? -1 : x));
}

template <class T> DEVICE T sigmoid(T x) { return 1 / (1 + exponential(-x)); }

template <class T> DEVICE T hyperbolic_tangent(T x) {
    T excess = exponential_minus_one(-2 * magnitude(x)), y = -excess / (excess + 2);
    return x < 0 ? -y : y;
}
