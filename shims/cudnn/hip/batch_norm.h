// Batch normalisation of packed tensors: one kernel, whose parameter chooses among its phases.
#pragma once

#include "lanes.h"
#include "tiling.h"
#include "args/batch_norm.h"

// Of x: how many, their mean, and their squared distances from it. For the gradient, the last two
// are the sums of dy and of dy · (x − mean).
template <class T> struct Moments {
    T count, first, second;
};

template <class T> DEVICE T quick_reciprocal(T x) {
    if constexpr (sizeof(T) == 8) return 1 / x;
    else return fast_reciprocal(x);
}

// Chan's formula, which never subtracts one large sum from another.
template <class T> DEVICE Moments<T> merge_moments(Moments<T> a, Moments<T> b, bool backward) {
    T count = a.count + b.count, gap = b.first - a.first;
    if (backward) return {count, a.first + b.first, a.second + b.second};
    if (a.count == 0) return b;
    T shift = gap * (b.count * quick_reciprocal(count));
    return {count, a.first + shift, a.second + b.second + gap * shift * a.count};
}

template <class T> struct BatchNorm {
    static constexpr int N = LANES<T>;
    static constexpr u32 PARAMETER_TYPE = sizeof(T) == 8 ? F64 : F32;

    const BatchNormArgs& args;
    Share share;
    bool backward, lanes_are_channels;
    u64 channel;
    u32 channels;

    DEVICE explicit BatchNorm(const BatchNormArgs& args)
        : args(args), share(args.tiling), backward(args.dy != 0),
          lanes_are_channels(args.inner == 1) {
        // A thread past the last column has no rows, and reads the last column's parameters.
        channel = smaller(share.column, args.tiling.columns - 1) * (lanes_are_channels ? N : 1);
        channels = lanes_are_channels ? smaller<u64>(N, args.channels - channel) : 1;
    }

    DEVICE Lanes<T> per_channel(u64 array) const {
        return load_lanes<T>(array + channel * sizeof(T), PARAMETER_TYPE, channels);
    }

    // Steps through the thread's rows without dividing.
    struct Cursor {
        u64 offset, place;
        u32 left;
    };

    DEVICE Cursor start() const {
        u64 outer = share.row, place = take_digit(outer, args.places);
        u64 element = (outer * args.channels + channel) * args.inner + place * N;
        return {element * element_size<T>(args.element), place, share.steps};
    }

    DEVICE void advance(Cursor& at) const {
        u64 places = args.places.value, wrap_bytes = args.wrap_bytes;
        at.left--, at.place += args.step_places;
        at.offset += args.step_bytes + (at.place >= places ? wrap_bytes : 0);
        at.place -= at.place >= places ? places : 0;
    }

    // Rows that are loaded together. Four loads in flight for each thread keep memory busy.
    template <bool BACKWARD> struct Batch {
        static constexpr bool HAS_DY = BACKWARD;
        static constexpr int ROWS = BACKWARD ? 2 : 4;
        u64 offsets[ROWS];
        Lanes<T> x[ROWS], dy[ROWS];
    };

    // The fast path. If all rows fill their lanes, it calls `body(format, batch)` for as many
    // batches as there are, and leaves the rest to `for_each_row`.
    template <bool BACKWARD, class Body> DEVICE void for_each_batch(Cursor& at, Body body) const {
        if constexpr (N > 1) {
            u64 length = lanes_are_channels ? args.channels : args.inner;
            if (backward != BACKWARD || length % N != 0) return;
            with_float_format<T>(args.element, [&](auto format) {
                using Format = decltype(format);
                if (!is_aligned(args.x | args.dy | args.output, N * Format::SIZE)) return;
                Batch<BACKWARD> batch;
                ROLLED for (u32 batches = at.left / batch.ROWS; batches > 0; batches--) {
                    UNROLL for (int row = 0; row < batch.ROWS; row++, advance(at)) {
                        batch.offsets[row] = at.offset;
                        batch.x[row] = load_whole<Format, N>(args.x + at.offset);
                        if (BACKWARD) batch.dy[row] = load_whole<Format, N>(args.dy + at.offset);
                    }
                    body(format, batch);
                }
            });
        }
    }

    // Calls `body(offset, count, x, dy)` for each row that is left. dy is not yet decoded.
    template <class Body> DEVICE void for_each_row(Cursor at, Body body) const {
        ROLLED for (; at.left > 0; advance(at)) {
            u32 count = lanes_are_channels ? channels : smaller<u64>(N, args.inner - at.place * N);
            Words<4> x = fetch_lanes<T>(args.x + at.offset, args.element, count), dy = {};
            if (backward) dy = fetch_lanes<T>(args.dy + at.offset, args.element, count);
            body(at.offset, count, decode_lanes<T>(x, args.element), dy);
        }
    }

    DEVICE void measure(Moments<T> (&moments)[N], Lanes<T> mean) const {
        Cursor at = start();
        for_each_batch<false>(at, [&](auto, const Batch<false>& batch) {
            // Chan's formula again, with one count for all lanes.
            T before = moments[0].count, count = before + 4, weight = 4 * quick_reciprocal(count);
            UNROLL for (int i = 0; i < N; i++) {
                auto& x = batch.x;
                T centre = (x[0][i] + x[1][i] + (x[2][i] + x[3][i])) / 4;
                T gap = centre - moments[i].first, squares = gap * (weight * before) * gap;
                UNROLL for (int row = 0; row < batch.ROWS; row++) {
                    squares += (x[row][i] - centre) * (x[row][i] - centre);
                }
                moments[i] = {count, moments[i].first + gap * weight, moments[i].second + squares};
            }
        });
        for_each_batch<true>(at, [&](auto, const Batch<true>& batch) {
            UNROLL for (int row = 0; row < batch.ROWS; row++) {
                UNROLL for (int i = 0; i < N; i++) {
                    moments[i].first += batch.dy[row][i];
                    moments[i].second += batch.dy[row][i] * (batch.x[row][i] - mean[i]);
                }
            }
        });
        for_each_row(at, [&](u64, u32 count, Lanes<T> x, Words<4> fetched) {
            if (backward) {
                Lanes<T> dy = decode_lanes<T>(fetched, args.element);
                UNROLL for (u32 i = 0; i < N; i++) {
                    moments[i].first += i < count ? dy[i] : 0;
                    moments[i].second += i < count ? dy[i] * (x[i] - mean[i]) : 0;
                }
                return;
            }
            // Welford's update.
            UNROLL for (u32 i = 0; i < N; i++) {
                Moments<T>& it = moments[i];
                T gap = i < count ? x[i] - it.first : 0, weight = quick_reciprocal(it.count + 1);
                it.count += i < count ? 1 : 0;
                it.first += gap * weight;
                it.second += gap * (x[i] - it.first);
            }
        });
    }

    DEVICE u64 partial(u64 base, u64 split, u32 lane) const {
        u64 index = split * args.channels + channel + smaller(lane, channels - 1);
        return base + index * sizeof(Moments<T>);
    }

    // Leaves each channel's moments in all of the threads that have it.
    DEVICE void gather(Moments<T> (&moments)[N]) const {
        SHARED Moments<T> shared[N][TILE_THREADS];
        UNROLL for (u32 i = 0; i < N; i++) shared[i][thread_index()] = moments[i];
        u32 thread = thread_index(), lanes = lanes_are_channels ? N : 1;
        ROLLED for (u32 i = lanes; i < N; i++) {
            shared[0][thread] = merge_moments(shared[0][thread], shared[i][thread], backward);
        }
        ROLLED for (u64 split = share.rank; split < args.partial_count; split += share.rows) {
            ROLLED for (u32 i = 0; i < lanes; i++) {
                auto* it = global<T>(partial(args.partials_in, split, i));
                Moments<T> found = {it[0], it[1], it[2]};
                shared[i][thread] = merge_moments(shared[i][thread], found, backward);
            }
        }
        share.merge_rows([&](u32 into, u32 from) {
            ROLLED for (u32 i = 0; i < lanes; i++) {
                shared[i][into] = merge_moments(shared[i][into], shared[i][from], backward);
            }
        });
        UNROLL for (u32 i = 0; i < N; i++) moments[i] = shared[i < lanes ? i : 0][share.leader()];
    }

    DEVICE bool leads() const { return share.rank == 0 && share.column < args.tiling.columns; }

    DEVICE void publish(u32 index, Lanes<T> value) const {
        const ChannelResult& result = reloaded(args).results[index];
        if (result.address == 0 || share.split != 0 || !leads()) return;
        u64 address = result.address + channel * sizeof(T);
        blend_lanes<T>(address, PARAMETER_TYPE, channels, result.alpha, value, result.beta);
    }

    DEVICE void run() const {
        if (share.split >= args.tiling.splits) return;
        Lanes<T> mean = {}, spread = {};
        if (args.mean) mean = per_channel(args.mean), spread = per_channel(args.spread);
        Moments<T> moments[N] = {};
        if (args.measures) measure(moments, mean);
        if (args.measures || args.partial_count) gather(moments);
        if (args.partials_out) {
            UNROLL for (u32 i = 0; i < N; i++) {
                if (i >= channels || !leads()) break;
                auto* it = global<T>(partial(args.partials_out, share.split, i));
                it[0] = moments[i].count, it[1] = moments[i].first, it[2] = moments[i].second;
            }
            return;
        }

        const BatchNormArgs& late = reloaded(args);
        Lanes<T> scale = per_channel(late.scale), slope, constant = {}, first, second;
        if (late.bias) constant = per_channel(late.bias);
        T inverse_count = late.inverse_count;
        UNROLL for (int i = 0; i < N; i++) {
            first[i] = moments[i].first, second[i] = moments[i].second;
            if (!late.mean) mean[i] = first[i], spread[i] = second[i] * inverse_count;
            if (!backward) spread[i] = quick_reciprocal(square_root(spread[i] + T(late.epsilon)));
            slope[i] = scale[i] *= spread[i];
            if (backward) {
                second[i] *= spread[i];
                slope[i] *= -spread[i] * second[i] * inverse_count;
                constant[i] = -scale[i] * first[i] * inverse_count;
            }
        }
        if (late.measures || late.partial_count) {
            Run<Lanes<T>, 4> results = {first, second, first, spread};
            ROLLED for (u32 i = 0; i < 4; i++, shift_lanes(results)) publish(i, results[0]);
        }
        if (late.output) apply(mean, slope, constant, scale);
    }

    // The output is slope · (x − mean) + constant + scale · dy.
    DEVICE void apply(Lanes<T> mean, Lanes<T> slope, Lanes<T> constant, Lanes<T> scale) const {
        T alpha = args.alpha, beta = args.beta;
        UNROLL for (int i = 0; i < N; i++) {
            slope[i] *= alpha, constant[i] *= alpha, scale[i] *= alpha;
        }
        auto output = [&](Lanes<T> x, bool has_dy, const Lanes<T>& dy) {
            UNROLL for (int i = 0; i < N; i++) {
                x[i] = slope[i] * (x[i] - mean[i]) + constant[i];
                if (has_dy) x[i] += scale[i] * dy[i];
            }
            return x;
        };
        Cursor at = start();
        auto store_batch = [&](auto format, const auto& batch) {
            UNROLL for (int row = 0; row < batch.ROWS; row++) {
                store_whole<decltype(format)>(args.output + batch.offsets[row],
                                              output(batch.x[row], batch.HAS_DY, batch.dy[row]));
            }
        };
        if (beta == 0) {
            for_each_batch<false>(at, store_batch);
            for_each_batch<true>(at, store_batch);
        }
        for_each_row(at, [&](u64 offset, u32 count, Lanes<T> x, Words<4> dy) {
            x = output(x, backward, decode_lanes<T>(dy, args.element));
            blend_lanes<T>(args.output + offset, args.element, count, 1, x, beta);
        });
    }
};

template <class T> DEVICE void batch_norm(const BatchNormArgs& args) { BatchNorm<T>(args).run(); }
