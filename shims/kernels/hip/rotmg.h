// The modified Givens rotation, for scalars that the host cannot read without waiting. The
// overlay's blas/rotmg.rs does the same arithmetic on the host.
#pragma once

#include "formats.h"

namespace rotmg {

// The weights d1 and d2 are kept between 1 / LIMIT and LIMIT, by scaling them in steps of LIMIT.
constexpr double STEP = 4096, LIMIT = STEP * STEP;

// Brings a weight into range, and returns the factor for its row of H.
DEVICE double rescale(double& weight, bool& changed) {
    double factor = 1;
    ROLLED for (;;) {
        double size = magnitude(weight);
        bool is_normal = size >= 0x1p-1022 && size <= 0x1.fffffffffffffp1023;
        if (!is_normal || (size > 1 / LIMIT && size < LIMIT)) return factor;
        weight *= size < 1 ? LIMIT : 1 / LIMIT;
        factor *= size < 1 ? 1 / STEP : STEP;
        changed = true;
    }
}

// The operands d1, d2, x1 and y1 arrive as A, B, C and the bias. D receives the flag, h11, h21, h12
// and h22. Entries of H that the flag implies are not written.
DEVICE void construct(const Args& args) {
    bool is_double = args.d.element == F64;
    auto get = [&](const View& view) {
        return is_double ? load<FormatF64>(view.address) : double(load<FormatF32>(view.address));
    };
    auto put = [&](const View& view, int index, double x) {
        u64 address = view.address + index * view.row_stride;
        if (is_double) store<FormatF64>(address, x);
        else store<FormatF32>(address, float(x));
    };
    double d1 = get(args.a), d2 = get(args.b), x1 = get(args.c), y1 = get(args.bias);
    double p1 = d1 * x1, p2 = d2 * y1, q1 = p1 * x1, q2 = p2 * y1;
    if (d1 >= 0 && p2 == 0) return put(args.d, 0, -2);

    bool x_is_larger = magnitude(q1) > magnitude(q2), whole = false;
    double h11 = 1, h21 = -1, h12 = 1, h22 = 1;
    if (x_is_larger) h21 = -y1 / x1, h12 = p2 / p1;
    else h11 = p1 / p2, h22 = x1 / y1;
    double determinant = h11 * h22 - h21 * h12;
    if (d1 < 0 || determinant <= 0 || (!x_is_larger && q2 < 0)) {
        d1 = d2 = x1 = h11 = h21 = h12 = h22 = 0;
        whole = true;
    } else {
        double first = x_is_larger ? d1 : d2, second = x_is_larger ? d2 : d1;
        d1 = first / determinant, d2 = second / determinant;
        double upper = rescale(d1, whole), lower = rescale(d2, whole);
        x1 = (x_is_larger ? x1 : y1) * determinant * upper;
        h11 *= upper, h12 *= upper, h21 *= lower, h22 *= lower;
    }
    put(args.a, 0, d1), put(args.b, 0, d2), put(args.c, 0, x1);
    put(args.d, 0, whole ? -1 : x_is_larger ? 0 : 1);
    if (whole || x_is_larger) put(args.d, 2, h21), put(args.d, 3, h12);
    if (whole || !x_is_larger) put(args.d, 1, h11), put(args.d, 4, h22);
}

}  // namespace rotmg
