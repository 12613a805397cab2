// Reduces any of a tensor's dimensions.
#pragma once

#include "functions.h"
#include "lanes.h"
#include "tiling.h"
#include "walk.h"
#include "args/reduction.h"

// `weight` is a softmax's sum of e^(x − value), and `index` is where an extreme is.
template <class T> struct Reduced {
    T value, weight;
    u32 index;
};

template <class T> DEVICE Reduced<T> merge_reduced(Reduced<T> a, Reduced<T> b, u32 merge) {
    if (merge == MERGE_SUM) return {a.value + b.value, 0, 0};
    if (merge == MERGE_PRODUCT) return {a.value * b.value, 0, 0};
    bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
    bool tied = a.value == b.value || (a_is_nan && b_is_nan);
    bool b_wins = tied ? b.index < a.index : b_is_nan || b.value > a.value;
    Reduced<T> high = b_wins ? b : a, low = b_wins ? a : b;
    if (merge == MERGE_SOFTMAX) {
        high.weight += low.weight * exponential(tied ? 0 : low.value - high.value);
    }
    return high;
}

template <class T> DEVICE void reduction(const ReductionArgs& args) {
    Share share(args.tiling);
    if (share.split >= args.tiling.splits) return;
    u32 merge = args.merge, map = args.map;
    Run<u64, 3> at = {args.x, args.y, args.indices};
    locate(args.kept, share.column, at);
    Reduced<T> result = {merge == MERGE_PRODUCT ? T(1) : T(0), 0, ~0u};
    if (merge >= MERGE_LARGEST && !(map & MAP_MAGNITUDE)) result.value = lowest_finite<T>();
    auto partial = [&](u64 base, u64 split) {
        return base + (share.column * args.partial_count + split) * 3 * sizeof(T);
    };
    u64 row = share.row;
    ROLLED for (u32 step = 0; step < share.steps; step++, row += share.rows) {
        Reduced<T> next = {0, 1, 0};
        Lanes<T> x = {};
        u32 count = 1;
        if (args.partials_in) {
            u64 address = partial(args.partials_in, row);
            x[0] = global<T>(address)[0], next.weight = global<T>(address)[1];
            next.index = *global<u32>(address + 2 * sizeof(T));
        } else {
            Run<u64, 2> place = {at[0], 0};
            count = locate(args.reduced, row, place);
            x = load_lanes<T>(place[0], args.x_element, count), next.index = place[1];
            UNROLL for (int i = 0; i < LANES<T>; i++) {
                if (map & MAP_MAGNITUDE) x[i] = magnitude(x[i]);
                if (map & MAP_SQUARE) x[i] *= x[i];
                if (map & MAP_NEGATE) x[i] = -x[i];
                if (map & MAP_SKIP_ZERO && x[i] == 0) x[i] = 1;
                if (map & MAP_SKIP_NAN && x[i] != x[i]) x[i] = -infinity<T>();
            }
        }
        ROLLED for (; count > 0; count--, shift_lanes(x), next.index += args.index_step) {
            next.value = x[0];
            result = merge_reduced(result, next, merge);
        }
    }

    SHARED Reduced<T> shared[TILE_THREADS];
    shared[thread_index()] = result;
    share.merge_rows([&](u32 into, u32 from) {
        shared[into] = merge_reduced(shared[into], shared[from], merge);
    });
    if (share.rank != 0 || share.column >= args.tiling.columns) return;
    result = shared[thread_index()];
    if (args.partials_out) {
        u64 address = partial(args.partials_out, share.split);
        global<T>(address)[0] = result.value, global<T>(address)[1] = result.weight;
        *global<u32>(address + 2 * sizeof(T)) = result.index;
        return;
    }
    if (map & MAP_SQUARE) result.value = square_root(result.value);
    if (map & MAP_NEGATE) result.value = -result.value;
    blend<T>(at[1], args.y_element, args.alpha, result.value / T(args.divisor), args.beta);
    if (merge == MERGE_SOFTMAX) *global<T>(at[1] + args.weight_offset) = result.weight;
    if (args.indices) *global<u32>(at[2]) = result.index;
}
