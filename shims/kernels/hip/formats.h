// Element types. A format says how one type is stored, and its `Sum` is the accumulator's type.
#pragma once

#include "args.h"

template <class T> struct alignas(2 * sizeof(T)) Complex {
    T re, im;
};

template <class T> DEVICE Complex<T> operator+(Complex<T> a, Complex<T> b) {
    return {a.re + b.re, a.im + b.im};
}

template <class T> DEVICE Complex<T> operator*(Complex<T> a, Complex<T> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

template <class T> DEVICE Complex<T> operator-(Complex<T> a) { return {-a.re, -a.im}; }

template <class T> DEVICE T magnitude(T x) { return x < 0 ? -x : x; }

// Both operands are scaled first, so that the divisor's square neither overflows nor underflows.
template <class T> DEVICE Complex<T> operator/(Complex<T> a, Complex<T> b) {
    T size = magnitude(b.re) < magnitude(b.im) ? magnitude(b.im) : magnitude(b.re);
    T re = b.re / size, im = b.im / size, square = re * re + im * im;
    return Complex<T>{a.re / size, a.im / size} * Complex<T>{re / square, -im / square};
}

// A real factor scales each part alone, so that an infinity in one does not make the other NaN.
template <class T> DEVICE T scale(T factor, T x) { return factor * x; }
template <class T> DEVICE Complex<T> scale(Complex<T> factor, Complex<T> x) {
    return factor.im == 0 ? Complex<T>{factor.re * x.re, factor.re * x.im} : factor * x;
}

template <class T> DEVICE Complex<T> multiply_add(Complex<T> a, Complex<T> b, Complex<T> c) {
    return {multiply_add(a.re, b.re, multiply_add(-a.im, b.im, c.re)),
            multiply_add(a.re, b.im, multiply_add(a.im, b.re, c.im))};
}

// Integer accumulators are unsigned, because unsigned overflow is defined to wrap.
DEVICE u32 multiply_add(u32 a, u32 b, u32 c) { return a * b + c; }

template <class T> DEVICE bool is_zero(T x) { return x == 0; }
template <class T> DEVICE bool is_zero(Complex<T> x) { return x.re == 0 && x.im == 0; }

template <class T> DEVICE bool is_one(T x) { return x == 1; }
template <class T> DEVICE bool is_one(Complex<T> x) { return x.re == 1 && x.im == 0; }

template <class T> DEVICE T real_if(bool, T x) { return x; }
template <class T> DEVICE Complex<T> real_if(bool wanted, Complex<T> x) {
    return {x.re, wanted ? 0 : x.im};
}

template <class T> DEVICE T conjugate_if(bool, T x) { return x; }
template <class T> DEVICE Complex<T> conjugate_if(bool wanted, Complex<T> x) {
    return {x.re, wanted ? -x.im : x.im};
}

#if defined(__AMDGCN__) && __has_builtin(__builtin_amdgcn_fdot2)
#define HAS_PACKED_DOT true
#else
#define HAS_PACKED_DOT false
#endif

// `PACK` elements of a real format fill a 32-bit word, and `dot` adds the dot product of two such
// words to an accumulator.

struct FormatF32 {
    using Sum = float;
    using Bits = u32;
    static constexpr int SIZE = 4, PACK = 1;
    static constexpr u32 ONES = 0x3f800000;
    static constexpr bool DOT_IS_ONE_INSTRUCTION = true;
    DEVICE static float decode(u32 bits) { return bit_cast<float>(bits); }
    DEVICE static u32 encode(float x) { return bit_cast<u32>(x); }
    DEVICE static float dot(u32 a, u32 b, float sum) {
        return multiply_add(decode(a), decode(b), sum);
    }
};

struct FormatF16 {
    using Sum = float;
    using Bits = u16;
    static constexpr int SIZE = 2, PACK = 2;
    static constexpr u32 ONES = 0x3c003c00;
    static constexpr bool DOT_IS_ONE_INSTRUCTION = HAS_PACKED_DOT;
    DEVICE static float decode(u32 bits) { return half_to_float(bits); }
    DEVICE static u32 encode(float x) { return float_to_half(x); }
    DEVICE static float dot(u32 a, u32 b, float sum) {
#if HAS_PACKED_DOT
        using Pair = Vector<_Float16, 2>;
        return __builtin_amdgcn_fdot2(bit_cast<Pair>(a), bit_cast<Pair>(b), sum, false);
#else
        sum = multiply_add(decode(a), decode(b), sum);
        return multiply_add(decode(a >> 16), decode(b >> 16), sum);
#endif
    }
};

struct FormatBF16 {
    using Sum = float;
    using Bits = u16;
    static constexpr int SIZE = 2, PACK = 2;
    static constexpr u32 ONES = 0x3f803f80;
    static constexpr bool DOT_IS_ONE_INSTRUCTION = false;
    DEVICE static float decode(u32 bits) { return bit_cast<float>(bits << 16); }
    DEVICE static u32 encode(float x) {
        u32 bits = bit_cast<u32>(x);
        // Rounding a NaN's payload could carry into the sign.
        return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
    DEVICE static float dot(u32 a, u32 b, float sum) {
        sum = multiply_add(decode(a), decode(b), sum);
        return multiply_add(decode(a >> 16), decode(b >> 16), sum);
    }
};

struct FormatI8 {
    using Sum = u32;
    using Bits = u8;
    static constexpr int SIZE = 1, PACK = 4;
    static constexpr u32 ONES = 0x01010101;
    static constexpr bool DOT_IS_ONE_INSTRUCTION = HAS_PACKED_DOT;
    DEVICE static u32 decode(u32 bits) { return i32(i8(bits)); }
    DEVICE static u32 dot(u32 a, u32 b, u32 sum) {
#if !defined(__AMDGCN__)
        return __dp4a(i32(a), i32(b), i32(sum));
#elif __has_builtin(__builtin_amdgcn_sdot4)
        return __builtin_amdgcn_sdot4(a, b, sum, false);
#elif __has_builtin(__builtin_amdgcn_sudot4)
        return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#else
        UNROLL for (int shift = 0; shift < 32; shift += 8) {
            sum += decode(a >> shift) * decode(b >> shift);
        }
        return sum;
#endif
    }
};

struct FormatI32 {
    using Sum = u32;
    using Bits = u32;
    static constexpr int SIZE = 4, PACK = 1;
    DEVICE static u32 decode(u32 bits) { return bits; }
    DEVICE static u32 encode(u32 x) { return x; }
};

// An integer format seen as f32. It rounds to nearest even and saturates, and NaN becomes zero.
template <class Integer> struct AsFloat {
    using Sum = float;
    using Bits = typename Integer::Bits;
    static constexpr int SIZE = Integer::SIZE, PACK = Integer::PACK;
    DEVICE static float decode(u32 bits) { return float(i32(Integer::decode(bits))); }
    DEVICE static u32 encode(float x) {
        constexpr u32 LIMIT = 1u << (8 * SIZE - 1);
        x = round_to_even(x);
        if (x >= float(LIMIT)) return LIMIT - 1;
        if (x < -float(LIMIT)) return LIMIT;
        return x == x ? Bits(i32(x)) : 0;
    }
};

struct FormatF64 {
    using Sum = double;
    using Bits = u64;
    static constexpr int SIZE = 8;
    DEVICE static double decode(u64 bits) { return bit_cast<double>(bits); }
    DEVICE static u64 encode(double x) { return bit_cast<u64>(x); }
    // Radeons are so slow at f64 that unrolling would gain nothing.
    static constexpr bool DOT_IS_ONE_INSTRUCTION = false;
    DEVICE static double dot(u64 a, u64 b, double sum) {
        return multiply_add(decode(a), decode(b), sum);
    }
};

template <class Real> struct ComplexOf {
    using Part = Real;
    using Sum = Complex<typename Real::Sum>;
    static constexpr int SIZE = 2 * Real::SIZE;
};

template <class Format> constexpr bool is_complex = false;
template <class Real> constexpr bool is_complex<ComplexOf<Real>> = true;

template <class Format> DEVICE typename Format::Sum load(u64 address) {
    if constexpr (is_complex<Format>) {
        using Part = typename Format::Part;
        return {load<Part>(address), load<Part>(address + Part::SIZE)};
    } else {
        return Format::decode(*global<typename Format::Bits>(address));
    }
}

template <class Format> DEVICE void store(u64 address, typename Format::Sum x) {
    if constexpr (is_complex<Format>) {
        using Part = typename Format::Part;
        store<Part>(address, x.re);
        store<Part>(address + Part::SIZE, x.im);
    } else {
        *global<typename Format::Bits>(address) = Format::encode(x);
    }
}

// Loads N neighbouring elements of a real format at once. The address must pass `is_aligned`.
template <class Format, int N, class Width = AtOnce>
DEVICE Run<typename Format::Sum, N> load_whole(u64 address) {
    auto words = Width::template load<N * Format::SIZE / 4>(address);
    if constexpr (Format::SIZE >= 4) {
        return bit_cast<Run<typename Format::Sum, N>>(words);
    } else {
        Run<typename Format::Sum, N> run;
        UNROLL for (int i = 0; i < N; i++) {
            int shift = i % Format::PACK * Format::SIZE * 8;
            run[i] = Format::decode(words[i / Format::PACK] >> shift);
        }
        return run;
    }
}

template <class Format, int N, class Width = AtOnce>
DEVICE void store_whole(u64 address, Run<typename Format::Sum, N> run) {
    Words<N * Format::SIZE / 4> words = {};
    if constexpr (Format::SIZE >= 4) {
        words = bit_cast<decltype(words)>(run);
    } else {
        UNROLL for (int i = 0; i < N; i++) {
            int shift = i % Format::PACK * Format::SIZE * 8;
            words[i / Format::PACK] |= Format::encode(run[i]) << shift;
        }
    }
    Width::store(address, words);
}

// Calls `body` with the floating-point format of `element`, among those whose accumulator is T.
template <class T, class Body> DEVICE void with_float_format(u32 element, Body body) {
    if constexpr (same_type<T, double>) body(FormatF64{});
    else if (element == F32) body(FormatF32{});
    else if (element == F16) body(FormatF16{});
    else body(FormatBF16{});
}

// Calls `body` with the format that reads and writes `element` as a T.
template <class T, class Body> DEVICE void with_format(u32 element, Body body) {
    if constexpr (same_type<T, Complex<double>>) {
        body(ComplexOf<FormatF64>{});
    } else if constexpr (same_type<T, Complex<float>>) {
        if (element == C8) body(ComplexOf<AsFloat<FormatI8>>{});
        else body(ComplexOf<FormatF32>{});
    } else if constexpr (same_type<T, u32>) {
        body(FormatI32{});
    } else if constexpr (same_type<T, float>) {
        if (element == I8) body(AsFloat<FormatI8>{});
        else if (element == I32) body(AsFloat<FormatI32>{});
        else with_float_format<T>(element, body);
    } else {
        body(FormatF64{});
    }
}

template <class T> DEVICE T load_element(u64 address, u32 element) {
    T x;
    with_format<T>(element, [&](auto format) { x = load<decltype(format)>(address); });
    return x;
}

template <class T> DEVICE void store_element(u64 address, u32 element, T x) {
    with_format<T>(element, [&](auto format) { store<decltype(format)>(address, x); });
}
