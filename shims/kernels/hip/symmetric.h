// The general GEMM, where A or the result is symmetric or Hermitian and only its lower triangle is
// stored. The planner turns every other case into this one.
#pragma once

#include "gemm_general.h"

namespace symmetric {

using general::DEPTH;
using general::TILE;

// The Hermitian routines have real scalars beside complex matrices.
template <class Format> DEVICE typename Format::Sum read_scalar(const Factor& factor) {
    if constexpr (is_complex<Format>) {
        if (factor.address != 0 && (factor.element == F32 || factor.element == F64)) {
            return {load<typename Format::Part>(factor.address), 0};
        }
    }
    return read_factor<typename Format::Sum>(factor);
}

// Reads an element above the diagonal from its mirror image below the diagonal.
struct Mirror {
    bool wanted, hermitian;
    // Column minus row, at the first element of the tile being copied.
    i64 corner;

    template <class Format>
    DEVICE typename Format::Sum read(const Matrix& lines, u64 address, bool inside, u32 line,
                                     u32 step) const {
        i64 excess = wanted && inside ? corner + step - line : -1;
        if (excess > 0) address += excess * (lines.row_stride - lines.column_stride);
        auto x = load<Format>(inside ? address : lines.base);
        return real_if(hermitian && excess == 0, conjugate_if(hermitian && excess > 0, x));
    }

    DEVICE void advance() { corner += DEPTH; }
};

// D = alpha · A·B + beta · D.
template <class Format> DEVICE void gemm(const Args& parameter) {
    using T = typename Format::Sum;
    Block block(parameter);
    if ((parameter.flags & LOWER_ONLY) && block.x < block.y) return;
    u32 thread = thread_index();
    i64 depth = is_zero(read_scalar<Format>(parameter.alpha)) ? 0 : parameter.k;
    Mirror mirror = {(parameter.flags & MIRRORED) && thread < TILE,
                     (parameter.flags & HERMITIAN) != 0, -block.x * TILE};
    Quad<T> sums[4] = {};
    general::accumulate(parameter, block, depth, mirror, sums);

    const Args& args = reloaded(parameter);
    T alpha = conjugate_if(args.flags & CONJUGATE_ALPHA, read_scalar<Format>(args.alpha));
    T beta = read_scalar<Format>(args.beta);
    // In this case BLAS leaves D alone, even the imaginary parts of a Hermitian diagonal.
    if (depth == 0 && is_one(beta)) return;
    bool lower_only = args.flags & LOWER_ONLY;
    Matrix d = member(args.d, block.z);
    ROLLED for (u32 j = 0; j < 4; j++) {
        Quad<T> quad = take_first<4>(sums);
        i64 column = block.y * TILE + thread / 8 * 4 + j;
        UNROLL for (int i = 0; i < 4; i++) {
            i64 row = block.x * TILE + thread % 8 * 4 + i;
            if (row >= args.m || column >= args.n || (lower_only && row < column)) continue;
            bool is_real = lower_only && (args.flags & HERMITIAN) && row == column;
            T x = depth == 0 ? T{} : scale(alpha, quad[i]);
            u64 address = d.at(row, column);
            if (!is_zero(beta)) x = x + scale(beta, real_if(is_real, load<Format>(address)));
            store<Format>(address, real_if(is_real, x));
        }
    }
}

}  // namespace symmetric
