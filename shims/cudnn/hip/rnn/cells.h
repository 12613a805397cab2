// One time step of a layer, in both of its directions: the product, and then the cell.
#pragma once

#include "../functions.h"
#include "product.h"

namespace rnn {

// A place at the step's time.
template <class T> struct Cursor {
    const Step& step;
    Place at;
    // Whether the sequence has this step, and whether the buffers have a row for it.
    bool active, stored, empty;
    // Its index in a buffer of rows, and in a state.
    u64 row, index, state;

    DEVICE Cursor(const Step& step, Place at) : step(step), at(at) {
        const Product& product = step.product;
        u32 length = step.lengths ? global<u32>(step.lengths)[at.sequence] : step.steps;
        active = step.time[at.direction] < length, empty = length == 0;
        stored = active || step.padded;
        row = step.first_row[at.direction] + at.sequence * step.row_stride;
        row = row * product.directions + at.direction;
        index = row * product.units + at.unit;
        state = (u64(at.direction) * product.batch + at.sequence) * product.units + at.unit;
    }

    DEVICE u64 gate_index(u32 gate) const {
        return (row * step.gate_count + gate) * step.product.units + at.unit;
    }

    DEVICE T read(const Carried& carried) const {
        return carried.from ? load_at<T>(carried.from, state, carried.from_element) : 0;
    }

    // The final state of an empty sequence is the padding's value.
    DEVICE void write(const Carried& carried, T x) const {
        if (carried.to) store_at(carried.to, state, carried.to_element, empty ? T(step.fill) : x);
    }

    DEVICE void save(u64 buffer, T x) const {
        if (buffer && stored) store_at(buffer, index, step.element, active ? x : T(0));
    }

    DEVICE bool clips(T c) const { return c < T(step.clip[0]) || c > T(step.clip[1]); }

    // As in NVIDIA's library, c is clipped wherever it is used, so cx is and cy is not.
    DEVICE T clipped(T c) const {
        if (c != c && step.clips_nan) return step.clip[0];
        return c < T(step.clip[0]) ? T(step.clip[0]) : c > T(step.clip[1]) ? T(step.clip[1]) : c;
    }
};

// Gives the cell's output, and leaves the gates' values where their inputs were. ReLU leaves its
// argument, because NVIDIA's library gives it a slope of one at zero.
template <class T, class Sum> DEVICE T cell_forward(const Cursor<T>& it, T before, Sum sum) {
    const Step& step = it.step;
    u32 cell = step.cell;
    auto* gates = global<T>(step.gates);
    // The gates but the last, the latest first.
    T last = 0, earlier[3] = {};
    ROLLED for (u32 gate = 0; gate < step.gate_count; gate++) {
        u64 bias = it.at.direction * step.bias_stride + gate * step.product.units + it.at.unit;
        T input = gates[it.gate_index(gate)], recurrent = sum(gate);
        if (step.biases[0]) input += load_at<T>(step.biases[0], bias, step.element);
        if (step.biases[1]) recurrent += load_at<T>(step.biases[1], bias, step.element);
        earlier[2] = earlier[1], earlier[1] = earlier[0], earlier[0] = last;
        if (cell == CELL_GRU && gate == 2) {
            if (step.memory) global<T>(step.memory)[it.index] = recurrent;
            recurrent *= earlier[1];
        }
        T x = input + recurrent;
        if (cell == CELL_RELU) last = x < 0 ? 0 : x;
        else if (cell == CELL_TANH || gate == 2) last = hyperbolic_tangent(x);
        else last = sigmoid(x);
        if (step.training) gates[it.gate_index(gate)] = cell == CELL_RELU ? x : last;
    }
    if (cell == CELL_GRU) return (1 - earlier[0]) * last + earlier[0] * before;
    if (cell != CELL_LSTM) return last;
    T c = it.read(step.c);
    if (step.memory) global<T>(step.memory)[it.index] = c;
    c = multiply_add(earlier[1], it.clipped(c), earlier[2] * earlier[0]);
    it.write(step.c, c);
    return last * hyperbolic_tangent(it.clipped(c));
}

template <class T> DEVICE void step_forward(const Step& parameter) {
    step_product<T>(parameter.product, [&](Place at, auto sum) {
        const Step& step = reloaded(parameter);
        Cursor<T> it(step, at);
        u64 slot = panel_index(step.product, at);
        T before = step.stages & STAGE_OUTPUT ? global<T>(step.previous)[slot] : 0, h = before;
        if (!(step.stages & STAGE_CELL)) {
            if (it.active) h = sum(0);
        } else if (it.active) {
            h = cell_forward(it, before, sum);
        } else if (step.cell == CELL_LSTM) {
            it.write(step.c, it.read(step.c));
        }
        global<T>(step.next)[slot] = h;
        it.save(step.saved, step.stages & STAGE_OUTPUT ? before : h);
        if (!(step.stages & STAGE_OUTPUT)) return;
        if (it.stored) store_at(step.y, it.index, step.y_element, it.active ? h : T(step.y_fill));
        it.write(step.h, h);
    });
}

// Sets the gradients of the gates' inputs, and of what the recurrent product adds to the third.
// Gives the gradient that reaches the previous output without passing through that product.
template <class T> DEVICE T cell_backward(const Cursor<T>& it, T dh, Quad<T>& slopes, T& third) {
    const Step& step = it.step;
    auto gate = [&](u32 gate) { return global<T>(step.gates)[it.gate_index(gate)]; };
    T first = gate(0);
    if (step.cell == CELL_RELU || step.cell == CELL_TANH) {
        slopes[0] = step.cell == CELL_TANH ? dh * (1 - first * first) : first >= 0 ? dh : 0;
        return 0;
    }
    T keep = gate(1), fresh = gate(2), memory = global<T>(step.memory)[it.index];
    if (step.cell == CELL_GRU) {
        T before = load_at<T>(step.previous, it.index, step.element);
        slopes[2] = dh * (1 - keep) * (1 - fresh * fresh);
        slopes[1] = dh * (before - fresh) * keep * (1 - keep);
        slopes[0] = slopes[2] * memory * first * (1 - first);
        third = slopes[2] * first;
        return dh * keep;
    }
    T output = gate(3), c = multiply_add(keep, it.clipped(memory), first * fresh);
    T squashed = hyperbolic_tangent(it.clipped(c));
    T dc = it.read(step.c);
    if (!it.clips(c)) dc += dh * output * (1 - squashed * squashed);
    it.write(step.c, it.clips(memory) ? 0 : dc * keep);
    slopes[0] = dc * fresh * first * (1 - first);
    slopes[1] = dc * it.clipped(memory) * keep * (1 - keep);
    slopes[2] = third = dc * first * (1 - fresh * fresh);
    slopes[3] = dh * squashed * output * (1 - output);
    return 0;
}

template <class T> DEVICE void step_backward(const Step& parameter) {
    step_product<T>(parameter.product, [&](Place at, auto sum) {
        const Step& step = reloaded(parameter);
        Cursor<T> it(step, at);
        T dh = sum(0), direct = 0;
        if (step.stages & STAGE_OUTPUT) {
            dh += it.read(step.h);
            if (it.active) dh += load_at<T>(step.y, it.index, step.y_element);
        }
        if (step.stages & STAGE_CELL) {
            Quad<T> slopes = {};
            T third = 0;
            if (it.active) direct = cell_backward(it, dh, slopes, third);
            else if (step.cell == CELL_LSTM) it.write(step.c, it.read(step.c));
            ROLLED for (u32 gate = 0; gate < step.gate_count; gate++) {
                T slope = slopes[0];
                slopes = {slopes[1], slopes[2], slopes[3], 0};
                u64 slot = panel_index(step.product, at, gate, step.gate_count);
                global<T>(step.next)[slot] = gate == 2 ? third : slope;
                if (it.stored) store_at(step.slopes, it.gate_index(gate), step.element, slope);
            }
            it.save(step.saved, third);
        } else if (step.next) {
            global<T>(step.next)[panel_index(step.product, at)] = it.active ? dh : 0;
            it.save(step.saved, dh);
        }
        if (step.stages & STAGE_OUTPUT) it.write(step.h, it.active ? direct : dh);
    });
}

template <class T> DEVICE void gather_rows(const Rows& args) {
    u64 index = global_index(256), row = index;
    if (index >= args.count) return;
    u64 column = take_digit(row, args.width), outer = row;
    u64 inner = take_digit(outer, args.inner_rows);
    u64 time = args.batch_major ? inner : outer, sequence = args.batch_major ? outer : inner;
    T x = args.fill;
    if (args.from && (!args.lengths || time < global<u32>(args.lengths)[sequence])) {
        u64 from = row * args.terms * args.term_width.value + take_digit(column, args.term_width);
        x = 0;
        ROLLED for (u32 term = 0; term < args.terms; term++, from += args.term_width.value) {
            x += load_at<T>(args.from, from, args.from_element);
        }
    }
    store_at(args.to, index, args.to_element, x);
}

}  // namespace rnn
