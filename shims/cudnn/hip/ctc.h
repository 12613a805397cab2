// CTC loss, in log space. A target of n labels has 2n + 1 states: its labels, between blanks.
#pragma once

#include "functions.h"
#include "grid.h"
// Generated headers include nothing, so this comes after the types that it uses.
#include "args/ctc.h"

namespace ctc {

enum Verdict : u64 { FEASIBLE, INFEASIBLE, INVALID };
// Marks the link of a label that has an equal one before it.
constexpr u32 REPEAT = 1u << 31;

// Combines one value of each thread, in a fixed order, and gives all of them the result.
template <u32 THREADS, class T, class Combine> DEVICE T over_block(T x, Combine combine) {
    SHARED T values[THREADS];
    u32 thread = thread_index();
    barrier();
    values[thread] = x;
    ROLLED for (u32 half = THREADS / 2; half > 0; half /= 2) {
        barrier();
        if (thread < half) values[thread] = combine(values[thread], values[thread + half]);
    }
    barrier();
    return values[0];
}

template <u32 THREADS, class T> DEVICE T block_sum(T x) {
    return over_block<THREADS>(x, [](T a, T b) { return a + b; });
}

template <u32 THREADS, class T> DEVICE T block_largest(T x) {
    return over_block<THREADS>(x, [](T a, T b) { return larger(a, b); });
}

// Adds numbers that are given as their logarithms.
template <class T> DEVICE T log_sum(T a, T b, T c) {
    T top = larger(a, larger(b, c));
    if (top == -infinity<T>()) top = 0;
    return top + logarithm(exponential(a - top) + exponential(b - top) + exponential(c - top));
}

// The input at one time of one sequence.
template <class T> struct Frame {
    const Ctc& args;
    u64 time, sequence;

    DEVICE u64 offset(const u64 (&strides)[3], u32 label) const {
        return time * strides[0] + sequence * strides[1] + label * strides[2];
    }
    DEVICE T input(u32 label) const { return global<T>(args.x)[offset(args.x_strides, label)]; }
    DEVICE auto& gradient(u32 label) const {
        return global<T>(args.dx)[offset(args.dx_strides, label)];
    }
    DEVICE auto& norm() const { return global<T>(args.norms)[time * args.batch + sequence]; }
    DEVICE T log_probability(u32 label) const {
        return args.norms ? input(label) - norm() : logarithm(input(label));
    }
    DEVICE T probability(u32 label) const {
        return args.norms ? exponential(input(label) - norm()) : input(label);
    }
    // Alpha, or with `backward`, beta. Both include this frame's probability.
    DEVICE auto* lattice(u32 backward) const {
        u64 frame = (backward * u64(args.batch) + sequence) * args.steps + time;
        return global<T>(args.lattice) + frame * (2 * u64(args.longest) + 1);
    }
};

template <class T> DEVICE Frame<T> block_frame(const Ctc& args) {
    u64 time = block_index(), sequence = take_digit(time, args.by_batch);
    return {args, time, sequence};
}

template <class T> DEVICE void normalise(const Ctc& args) {
    Frame<T> frame = block_frame<T>(args);
    if (frame.time >= args.steps) return;
    T top = -infinity<T>(), sum = 0;
    ROLLED for (u32 label = thread_index(); label < args.classes; label += 64) {
        top = larger(top, frame.input(label));
    }
    top = block_largest<64>(top);
    ROLLED for (u32 label = thread_index(); label < args.classes; label += 64) {
        sum += exponential(frame.input(label) - top);
    }
    sum = block_sum<64>(sum);
    if (thread_index() == 0) frame.norm() = top + logarithm(sum);
}

// Checks a sequence's labels, which the host may never have seen.
DEVICE Verdict judge(const Ctc& args, u64 labels, u32 count, u32 length) {
    if (length > args.steps || i32(count) < 0) return INVALID;
    if (count > length) return INFEASIBLE;
    if (count > args.longest) return INVALID;
    // Equal neighbours need a blank between them. The high half counts labels that do not exist.
    u64 tally = 0;
    ROLLED for (u32 i = thread_index(); i < count; i += 256) {
        u32 label = global<u32>(labels)[i];
        tally += label >= args.classes ? 1ull << 32 : i > 0 && label == global<u32>(labels)[i - 1];
    }
    tally = block_sum<256>(tally);
    return tally >> 32 ? INVALID : count + tally > length ? INFEASIBLE : FEASIBLE;
}

// Chains the places of equal labels, so that one thread can add them up in order.
DEVICE void link(u64 links, u64 labels, u32 count) {
    ROLLED for (u32 i = thread_index(); i < count; i += 256) {
        u32 label = global<u32>(labels)[i], next = count, repeat = 0;
        ROLLED for (u32 other = count; other-- > 0;) {
            if (global<u32>(labels)[other] != label) continue;
            if (other > i) next = other;
            if (other < i) repeat = REPEAT;
        }
        global<u32>(links)[i] = next | repeat;
    }
}

// A block fills one sequence's alpha or beta. Beta is alpha with time and the states reversed.
template <class T> DEVICE void fill_lattice(const Ctc& args) {
    u64 backward = block_index(), sequence = take_digit(backward, args.by_batch);
    if (backward > (args.dx != 0)) return;
    u64 first = 0;
    ROLLED for (u32 other = thread_index(); other < sequence; other += 256) {
        first += larger(global<i32>(args.counts)[other], 0);
    }
    u64 labels = args.labels + 4 * block_sum<256>(first);
    u32 count = global<u32>(args.counts)[sequence], length = global<u32>(args.lengths)[sequence];
    Verdict verdict = judge(args, labels, count, length);
    bool reports = !backward && thread_index() == 0;
    if (reports) {
        global<u64>(args.targets)[2 * sequence] = labels;
        global<u64>(args.targets)[2 * sequence + 1] = verdict;
    }
    // NVIDIA's library gives an empty target no cost, unless its input is empty too.
    if (verdict != FEASIBLE || count == 0) {
        T cost = verdict == INFEASIBLE ? 0 : length == 0 ? infinity<T>() : T(-0.0);
        if (verdict == INVALID) cost = bit_cast<float>(0x7fc00000u);
        if (reports) global<T>(args.costs)[sequence] = cost;
        return;
    }
    if (backward) link(args.links + 4 * sequence * args.longest, labels, count);

    u32 states = 2 * count + 1;
    i32 ahead = backward ? -1 : 1;
    ROLLED for (u32 step = 0; step < length; step++) {
        ROLLED for (u32 rank = thread_index(); rank < states; rank += 256) {
            Frame<T> frame = {reloaded(args), backward ? length - 1 - step : step, sequence};
            Frame<T> earlier = {frame.args, frame.time - ahead, sequence};
            u32 state = backward ? states - 1 - rank : rank;
            auto* place = global<u32>(labels) + state / 2;
            u32 label = state % 2 ? *place : 0;
            T sum = rank < 2 ? 0 : -infinity<T>();
            if (step > 0) {
                auto* from = earlier.lattice(backward) + state;
                bool skips = state % 2 && rank > 1 && place[-ahead] != label;
                T stay = *from, move = rank > 0 ? from[-ahead] : -infinity<T>();
                T skip = skips ? from[-2 * ahead] : -infinity<T>();
                sum = log_sum(stay, move, skip);
            }
            frame.lattice(backward)[state] = sum + frame.log_probability(label);
        }
        memory_barrier();
    }
    if (backward || thread_index() != 0) return;
    // A path ends in the last label, or in the blank after it.
    Frame<T> last = {reloaded(args), length - 1, sequence};
    auto* ends = last.lattice(0) + states - 2;
    global<T>(last.args.costs)[sequence] = -log_sum<T>(ends[0], ends[1], -infinity<T>());
}

template <class T> DEVICE void differentiate(const Ctc& args) {
    Frame<T> frame = block_frame<T>(args);
    if (frame.time >= args.steps) return;
    u32 thread = thread_index(), count = global<u32>(args.counts)[frame.sequence];
    auto* labels = global<u32>(global<u64>(args.targets)[2 * frame.sequence]);
    u64 verdict = global<u64>(args.targets)[2 * frame.sequence + 1];
    bool live = verdict == FEASIBLE && frame.time < global<u32>(args.lengths)[frame.sequence];
    if (!live && args.skips && verdict != INVALID) return;
    T idle = verdict == INVALID ? bit_cast<float>(0x7fc00000u) : 0;
    ROLLED for (u32 label = thread; label < args.classes; label += 64) {
        frame.gradient(label) = live ? frame.probability(label) : idle;
    }
    if (!live || count == 0) return;

    // Alpha is replaced by the weight of the paths through each state. Dividing by this frame's
    // own total cancels the rounding errors that its states have in common.
    auto* weights = frame.lattice(0);
    T top = -infinity<T>(), total = 0, blanks = 0;
    ROLLED for (u32 state = thread; state <= 2 * count; state += 64) {
        T paths = weights[state] + frame.lattice(1)[state];
        u32 label = state % 2 ? labels[state / 2] : 0;
        if (paths > -infinity<T>()) paths -= frame.log_probability(label);
        weights[state] = paths, top = larger(top, paths);
    }
    top = block_largest<64>(top);
    ROLLED for (u32 state = thread; state <= 2 * count; state += 64) {
        // Only a state that no path reaches has no weight.
        T paths = weights[state];
        T weight = paths == -infinity<T>() ? 0 : larger(T(1e-37), exponential(paths - top));
        weights[state] = weight, total += weight;
        if (state % 2 == 0 || labels[state / 2] == 0) blanks += weight;
    }
    total = block_sum<64>(total), blanks = block_sum<64>(blanks);
    memory_barrier();

    auto* links = global<u32>(args.links) + frame.sequence * args.longest;
    // The place after the last label stands for the blank.
    ROLLED for (u32 i = thread; i <= count; i += 64) {
        u32 label = i < count ? labels[i] : 0;
        if (i < count && (label == 0 || links[i] & REPEAT)) continue;
        T weight = i < count ? 0 : blanks;
        ROLLED for (u32 j = i; j < count; j = links[j] & ~REPEAT) weight += weights[2 * j + 1];
        // Without softmax, NVIDIA's library also leaves the probability where no path passes.
        if (weight == 0) continue;
        T probability = frame.gradient(label), share = weight / total;
        frame.gradient(label) = args.norms ? probability - share : -share / probability;
    }
}

}  // namespace ctc
