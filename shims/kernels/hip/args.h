// The parameter that every kernel takes. src/args.rs declares the same struct in Rust, and
// describes the fields.
#pragma once

#include "portable.h"

enum Element : u32 { F32, F16, BF16, I8, I32, F64, C32, C64, C8 };

enum ViewFlag : u32 { INDIRECT = 1, CONJUGATE = 2 };

enum Function : u32 {
    FUNCTION_NONE,
    FUNCTION_RELU,
    FUNCTION_GELU,
    FUNCTION_RELU_GRADIENT,
    FUNCTION_GELU_GRADIENT,
};

enum Flag : u32 {
    INTEGER_SCALE = 1,
    STRICT_ALPHA = 2,
    UNIT_DIAGONAL = 4,
    ALREADY_SCALED = 8,
    LOWER_ONLY = 16,
    UPPER_ONLY = 32,
    MULTIPLY = 64,
    MIRRORED = 128,
    HERMITIAN = 256,
    CONJUGATE_ALPHA = 512,
    EXCHANGE = 1024,
    SMALLEST = 2048,
    WIDE_INDEX = 4096,
};

enum Order : u32 { STRIDED, PACKED, COL32, COL4_4R2_8C, COL32_2R_4R4 };

struct View {
    u64 address;
    i64 row_stride, column_stride, batch_stride;
    u32 element, flags;
};

struct Factor {
    u64 address;
    u64 bits[2];
    u32 element, reserved;
};

struct Args {
    i64 origin[3];
    i64 m, n, k;
    i64 slice_length, term_stride;
    View a, b, c, d, bias, aux, alphas, betas;
    Factor alpha, beta, guard;
    u32 function, flags;
    u32 row_threads_log2, columns_per_thread;
    u32 a_order, d_order;
};

// A block's index in the whole grid. A grid past the launch limits is cut into several launches.
struct Block {
    i64 x, y, z;

    DEVICE explicit Block(const Args& args)
        : x(args.origin[0] + block_x()),
          y(args.origin[1] + block_y()),
          z(args.origin[2] + block_z()) {}

    // How much of the k dimension this block covers: all of it, or one slice under split-K.
    DEVICE i64 depth(const Args& args) const {
        if (args.slice_length == 0) return args.k;
        return smaller(args.slice_length, args.k - z * args.slice_length);
    }
};

// One member of a batch.
struct Matrix {
    u64 base;
    i64 row_stride, column_stride;
    u32 element;

    DEVICE u64 at(i64 row, i64 column) const {
        return base + row * row_stride + column * column_stride;
    }

    DEVICE Matrix transposed() const { return {base, column_stride, row_stride, element}; }
};

DEVICE Matrix member(const View& view, i64 index) {
    u64 base = view.address + index * view.batch_stride;
    // The pointer array of an operand that will not be read may be null.
    if ((view.flags & INDIRECT) && view.address != 0) {
#ifdef __AMDGCN__
        // Every thread wants the same pointer, and constant memory puts it in scalar registers.
        auto* table = (const __attribute__((address_space(4))) u64*)view.address;
#else
        auto* table = global<u64>(view.address);
#endif
        base = table[index] + view.batch_stride;
    }
    return {base, view.row_stride, view.column_stride, view.element};
}
