// The 16×16×16 matrix instructions of gfx11 and gfx12, in waves of 32.
//
// Lane l holds line l % 16 of each operand: all of it on gfx11, and half number l / 16 of it on
// gfx12. The lane accumulates the dot products of that line of the second operand with 8 lines of
// the first.
#pragma once

#include "formats.h"

#if RDNA && defined(__GFX12__)
#define WMMA_GENERATION 12
#elif RDNA && defined(__GFX11__)
#define WMMA_GENERATION 11
#endif

#ifdef WMMA_GENERATION

namespace wmma {

// A lane's part of one step of 8 words. That is one instruction of f16 or bf16, and two of int8.
struct Operand {
    Words<4> halves[WMMA_GENERATION == 11 ? 2 : 1];
};

// The line of the first operand that a lane's accumulator number `element` belongs to.
DEVICE u32 first_line(u32 element, u32 half_wave) {
    return WMMA_GENERATION == 11 ? 2 * element + half_wave : 8 * half_wave + element;
}

#ifdef __AMDGCN__

template <class Sum> using Sums = Vector<Sum, 8>;

#if WMMA_GENERATION == 11
#define WMMA(types) __builtin_amdgcn_wmma_##types##_w32
#else
#define WMMA(types) __builtin_amdgcn_wmma_##types##_w32_gfx12
#endif

template <class Format>
DEVICE void multiply(Operand first, Operand second, Sums<typename Format::Sum>& sums) {
    constexpr int WORDS = sizeof(Operand) / 4;
    if constexpr (same_type<Format, FormatF16>) {
        using Line = Vector<_Float16, 2 * WORDS>;
        sums = WMMA(f32_16x16x16_f16)(bit_cast<Line>(first), bit_cast<Line>(second), sums);
    } else if constexpr (same_type<Format, FormatBF16>) {
        using Line = Vector<short, 2 * WORDS>;
        sums = WMMA(f32_16x16x16_bf16)(bit_cast<Line>(first), bit_cast<Line>(second), sums);
    } else {
        using Line = Vector<i32, WORDS>;
        Line x = bit_cast<Line>(first), y = bit_cast<Line>(second);
        auto total = bit_cast<Sums<i32>>(sums);
        total = WMMA(i32_16x16x16_iu8)(true, x.lo, true, y.lo, total, false);
        total = WMMA(i32_16x16x16_iu8)(true, x.hi, true, y.hi, total, false);
        sums = bit_cast<Sums<u32>>(total);
    }
}

#else

// With -DWMMA_GENERATION=11 or 12, nvcc emulates the instructions with shuffles. That is slow, but
// it lets NVIDIA's race and memory checkers see the code around them.
template <class Sum> using Sums = Run<Sum, 8>;

template <class Format>
__device__ __noinline__ void multiply(Operand first, Operand second,
                                      Sums<typename Format::Sum>& sums) {
    u32 lane = thread_index() % 32;
    for (int element = 0; element < 8; element++) {
        u32 line = first_line(element, lane / 16);
        for (int word = 0; word < 8; word++) {
            u32 holder = WMMA_GENERATION == 11 ? lane / 16 * 16 : word / 4 * 16;
            u32 half = WMMA_GENERATION == 11 ? word / 4 : 0;
            u32 x = __shfl_sync(~0u, first.halves[half][word % 4], holder + line);
            u32 y = __shfl_sync(~0u, second.halves[half][word % 4], holder + lane % 16);
            sums[element] = Format::dot(x, y, sums[element]);
        }
    }
}

#endif

}  // namespace wmma

#endif
