// Finds a place of a `Walk` in its tensors.
#pragma once

#include "grid.h"
#include "args/walk.h"

// Adds the place's offsets to the addresses of the first N tensors, and returns how many elements
// it has.
template <int N> DEVICE u32 locate(const Walk& walk, u64 place, Run<u64, N>& addresses) {
    u32 count = 1;
    ROLLED for (u32 axis = 0; axis < walk.rank; axis++) {
        u64 digit = axis + 1 == walk.rank ? place : take_digit(place, walk.sizes[axis]);
        if (axis == 0) count = smaller<u64>(walk.width, walk.length - digit * walk.width);
        UNROLL for (int i = 0; i < N; i++) addresses[i] += digit * walk.strides[axis][i];
    }
    return count;
}
