// A block's and a thread's place in the grid, and the division that turns it into coordinates.
#pragma once

#include "formats.h"
// Generated headers include nothing, so this comes after the types that it uses.
#include "args/grid.h"

// The body calls `function` with the kernel's parameter.
#define KERNEL(name, Type, threads, ...) \
    TYPED_KERNEL(name, Type, threads, 0, 1) { __VA_ARGS__(PARAMETER(Type)); }

DEVICE u64 block_index() { return block_y() * GRID_WIDTH + block_x(); }
DEVICE u64 global_index(u32 threads) { return block_index() * threads + thread_index(); }

DEVICE u64 operator/(u64 number, const Divisor& by) {
    return (multiply_high(number, by.magic) + number) >> u32(by.shift);
}

// Returns `number % by`, and leaves `number / by` in its place.
DEVICE u64 take_digit(u64& number, const Divisor& by) {
    u64 quotient = number / by, digit = number - quotient * by.value;
    number = quotient;
    return digit;
}
