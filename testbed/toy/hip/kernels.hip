// The toy's own code object. It can include any header of shims/kernels/hip.

#include "portable.h"

// src/lib.rs declares the same struct.
struct Scale {
    u64 x;
    i32 n;
    float alpha;
};

TYPED_KERNEL(toy_scale, Scale, 256, 0, 1) {
    const Scale& scale = PARAMETER(Scale);
    u32 i = block_x() * 256 + thread_index();
    if (i < u32(scale.n)) ((GLOBAL float*)scale.x)[i] *= scale.alpha;
}
