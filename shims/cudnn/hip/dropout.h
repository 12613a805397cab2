// Dropout. A mask is a function of a key and the element's number, so only the key is kept.
#pragma once

#include "blend.h"
#include "grid.h"
// Generated headers include nothing, so this comes after the types that it uses.
#include "args/dropout.h"

// Number `index` of the SplitMix64 sequence that starts at `key`.
DEVICE u64 random_bits(u64 key, u64 index) {
    u64 bits = key + (index + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

DEVICE void advance_generator(const Generator& args) {
    if (thread_index() != 0) return;
    auto* state = global<u64>(args.states);
    if (args.key == 0) {
        state[0] = args.seed, state[1] = 0;
    } else {
        *global<u64>(args.key) = random_bits(random_bits(state[0], 0), state[1]++);
    }
}

template <class T> DEVICE void apply_mask(const Mask& args) {
    u64 index = global_index(256);
    if (index >= args.count) return;
    u64 rest = index, from = args.from, to = args.to;
    ROLLED for (u32 axis = args.rank; axis-- > 0;) {
        u64 digit = take_digit(rest, args.sizes[axis]);
        from += digit * args.from_strides[axis], to += digit * args.to_strides[axis];
    }
    bool kept = args.threshold == 0 ||
                random_bits(*global<u64>(args.key), args.first + index) >> 32 >= args.threshold;
    store_real(to, args.element, kept ? T(args.scale) * load_real<T>(from, args.element) : T(0));
}
