// Generated from the Rust types by tests/it/layout.rs. To rewrite it, run that test with
// SHIMFORGE_TEST_BLESS=1.
#pragma once

#include "args.h"

#define FIELD(type, field, offset, size) \
    static_assert(OFFSET_OF(type, field) == offset && sizeof(type::field) == size)

static_assert(sizeof(View) == 40);
FIELD(View, address, 0, 8);
FIELD(View, row_stride, 8, 8);
FIELD(View, column_stride, 16, 8);
FIELD(View, batch_stride, 24, 8);
FIELD(View, element, 32, 4);
FIELD(View, flags, 36, 4);

static_assert(sizeof(Factor) == 32);
FIELD(Factor, address, 0, 8);
FIELD(Factor, bits, 8, 16);
FIELD(Factor, element, 24, 4);
FIELD(Factor, reserved, 28, 4);

static_assert(sizeof(Args) == 504);
FIELD(Args, origin, 0, 24);
FIELD(Args, m, 24, 8);
FIELD(Args, n, 32, 8);
FIELD(Args, k, 40, 8);
FIELD(Args, slice_length, 48, 8);
FIELD(Args, term_stride, 56, 8);
FIELD(Args, a, 64, 40);
FIELD(Args, b, 104, 40);
FIELD(Args, c, 144, 40);
FIELD(Args, d, 184, 40);
FIELD(Args, bias, 224, 40);
FIELD(Args, aux, 264, 40);
FIELD(Args, alphas, 304, 40);
FIELD(Args, betas, 344, 40);
FIELD(Args, alpha, 384, 32);
FIELD(Args, beta, 416, 32);
FIELD(Args, guard, 448, 32);
FIELD(Args, function, 480, 4);
FIELD(Args, flags, 484, 4);
FIELD(Args, row_threads_log2, 488, 4);
FIELD(Args, columns_per_thread, 492, 4);
FIELD(Args, a_order, 496, 4);
FIELD(Args, d_order, 500, 4);

static_assert(F32 == 0);
static_assert(F16 == 1);
static_assert(BF16 == 2);
static_assert(I8 == 3);
static_assert(I32 == 4);
static_assert(F64 == 5);
static_assert(C32 == 6);
static_assert(C64 == 7);
static_assert(C8 == 8);
static_assert(INDIRECT == 1);
static_assert(CONJUGATE == 2);
static_assert(FUNCTION_NONE == 0);
static_assert(FUNCTION_RELU == 1);
static_assert(FUNCTION_GELU == 2);
static_assert(FUNCTION_RELU_GRADIENT == 3);
static_assert(FUNCTION_GELU_GRADIENT == 4);
static_assert(INTEGER_SCALE == 1);
static_assert(STRICT_ALPHA == 2);
static_assert(UNIT_DIAGONAL == 4);
static_assert(ALREADY_SCALED == 8);
static_assert(LOWER_ONLY == 16);
static_assert(UPPER_ONLY == 32);
static_assert(MULTIPLY == 64);
static_assert(MIRRORED == 128);
static_assert(HERMITIAN == 256);
static_assert(CONJUGATE_ALPHA == 512);
static_assert(EXCHANGE == 1024);
static_assert(SMALLEST == 2048);
static_assert(WIDE_INDEX == 4096);
static_assert(STRIDED == 0);
static_assert(PACKED == 1);
static_assert(COL32 == 2);
static_assert(COL4_4R2_8C == 3);
static_assert(COL32_2R_4R4 == 4);
