// Plane rotations: rot, rotm and rotg.
#pragma once

#include "factor.h"

namespace rotation {

constexpr int THREADS = 256;

// The values of `function`.
enum : u32 { COSINE_AND_SINE, MODIFIED };

// Multiplies each pair of elements of the columns A and D by a 2 × 2 matrix H. Alpha and beta are a
// cosine and a sine, or under MODIFIED the columns of H, unless B has rotm's five parameters.
template <class T> DEVICE void apply(const Args& args) {
    i64 i = Block(args).x * THREADS + thread_index();
    if (i >= args.m) return;
    T h11 = read_real_or_complex<T>(args.alpha), h12 = read_real_or_complex<T>(args.beta);
    T h21 = -conjugate_if(true, h12), h22 = h11;
    if constexpr (same_type<T, float> || same_type<T, double>) {
        if (args.function == MODIFIED) {
            h21 = read_factor<Complex<T>>(args.alpha).im;
            h22 = read_factor<Complex<T>>(args.beta).im;
        }
        if (args.b.address) {
            T flag;
            with_float_format<T>(args.b.element, [&](auto format) {
                auto at = [&](int k) { return load<decltype(format)>(member(args.b, 0).at(k, 0)); };
                flag = at(0), h11 = at(1), h21 = at(2), h12 = at(3), h22 = at(4);
            });
            if (flag == -2) return;
            if (flag == 0) h11 = h22 = 1;
            if (flag > 0) h21 = -1, h12 = 1;
        }
    }
    auto rotate = [&](auto format) {
        using Format = decltype(format);
        u64 first = member(args.a, 0).at(i, 0), second = member(args.d, 0).at(i, 0);
        T x = load<Format>(first), y = load<Format>(second);
        store<Format>(first, scale(h11, x) + scale(h12, y));
        store<Format>(second, scale(h21, x) + scale(h22, y));
    };
    if constexpr (same_type<T, Complex<float>>) rotate(ComplexOf<FormatF32>{});
    else if constexpr (same_type<T, Complex<double>>) rotate(ComplexOf<FormatF64>{});
    else with_float_format<T>(args.d.element, rotate);
}

// rotg, for scalars that the host cannot read without waiting. The overlay's blas/rotation.rs does
// the same arithmetic on the host. A, B, C and D are a, b, the cosine and the sine, of k parts.
DEVICE void construct(const Args& args) {
    using Pair = Complex<double>;
    using solver::modulus;
    bool is_real = args.k == 1;
    auto get = [&](const View& view) {
        u64 last = view.address + (args.k - 1) * view.row_stride;
        double second = solver::load_real(last, view.element);
        return Pair{solver::load_real(view.address, view.element), is_real ? 0 : second};
    };
    auto put = [&](const View& view, Pair x, u32 parts) {
        ROLLED for (u32 i = 0; i < parts; i++) {
            solver::store_real(view.address + i * view.row_stride, view.element, i ? x.im : x.re);
        }
    };
    auto over = [](Pair x, double divisor) { return Pair{x.re / divisor, x.im / divisor}; };
    Pair a = get(args.a), b = get(args.b), r = b, sine = {1, 0};
    double size = modulus(a), norm = modulus(Pair{size, modulus(b)}), cosine = 0;
    if (is_real) {
        bool a_is_larger = size > magnitude(b.re);
        r.re = (a_is_larger ? a.re : b.re) < 0 ? -norm : norm;
        cosine = norm == 0 ? 1 : a.re / r.re;
        sine.re = norm == 0 ? 0 : b.re / r.re;
        put(args.b, {a_is_larger || norm == 0 ? sine.re : cosine == 0 ? 1 : 1 / cosine, 0}, 1);
    } else if (size != 0) {
        Pair phase = over(a, size);
        r = solver::times_real(phase, norm);
        cosine = size / norm;
        sine = phase * over(conjugate_if(true, b), norm);
    }
    put(args.a, r, args.k), put(args.c, {cosine, 0}, 1), put(args.d, sine, args.k);
}

}  // namespace rotation
