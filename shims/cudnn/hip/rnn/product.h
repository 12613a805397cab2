// The matrix product of one time step. src/rnn/panels.rs describes the layout of its operands.
//
// The product has few columns, so a block takes a small tile and its threads share out the k
// dimension. Their sums meet in shared memory, from where the same block applies the cell.
#pragma once

#include "../blend.h"
#include "../grid.h"
// Generated headers include nothing, so this comes after the types that it uses.
#include "../args/rnn.h"

namespace rnn {

template <class T> DEVICE T load_at(u64 base, u64 index, u32 element) {
    return load_real<T>(base + index * (element == F32 ? 4 : sizeof(T) == 8 ? 8 : 2), element);
}

template <class T> DEVICE void store_at(u64 base, u64 index, u32 element, T x) {
    store_real(base + index * (element == F32 ? 4 : sizeof(T) == 8 ? 8 : 2), element, x);
}

template <class T> DEVICE void pack_panels(const Pack& args) {
    u64 rest = global_index(256);
    u32 lane = rest & (args.width - 1);
    rest >>= args.width_shift;
    u64 first = 4 * take_digit(rest, args.depth_quads), whole = rest;
    u32 gate = lane / args.panel_units, place = lane - gate * args.panel_units;
    u64 unit = take_digit(rest, args.panels) * args.panel_units + place;
    if (rest >= args.directions) return;
    bool present = args.from != 0 && gate < args.gates && unit < args.units;
    u64 row = rest * args.direction_stride + (u64(gate) * args.units + unit) * args.row_stride;
    ROLLED for (u64 k = first; k < smaller(first + 4, args.depth); k++) {
        T x = present ? load_at<T>(args.from, row + k * args.depth_stride, args.element) : 0;
        global<T>(args.to)[(whole * args.depth + k) * args.width + lane] = x;
    }
}

// One unit of one sequence.
struct Place {
    u32 direction, unit, sequence;
};

// Where a place's value for `gate` goes in an operand that has `gates` values for each unit.
DEVICE u64 panel_index(const Product& product, Place at, u32 gate = 0, u32 gates = 1) {
    u32 shift = product.column_shift + 3;
    u64 panel = at.direction * product.column_panels + (at.sequence >> shift);
    u64 k = (panel * gates + gate) * product.units + at.unit;
    return k << shift | (at.sequence & ((1 << shift) - 1));
}

template <class T> struct Tile {
    // A thread sums this many quads of rows, in each of eight columns.
    static constexpr int QUADS = 8 / sizeof(T);
    // The padding spreads a column's neighbours over the banks.
    using Sums = Quad<T>[8 * QUADS][STEP_THREADS / 2 + 1];

    struct Operands {
        Quad<T> rows[QUADS], columns[2];
    };

    DEVICE static Quad<T> quad(u64 address) {
        return bit_cast<Quad<T>>(load_words<sizeof(T)>(address));
    }

    // Leaves the sums of half as many slices of k in `shared` as the block has.
    DEVICE static void multiply(const Product& product, u64 weights, u64 operand, u32 depth,
                                Sums& shared) {
        constexpr u32 QUAD = sizeof(Quad<T>);
        u32 thread = thread_index(), row_shift = product.row_shift;
        u32 shift = row_shift + product.column_shift;
        u32 k = thread >> shift, slices = STEP_THREADS >> shift;
        u32 row_gap = QUAD << row_shift, column_gap = QUAD << product.column_shift;
        weights += k * QUADS * row_gap + (thread * QUAD & (row_gap - 1));
        operand += k * 2 * column_gap + ((thread >> row_shift) * QUAD & (column_gap - 1));
        Quad<T> sums[8 * QUADS] = {};
        auto fetch = [&] {
            Operands next;
            UNROLL for (int i = 0; i < QUADS; i++) next.rows[i] = quad(weights + i * row_gap);
            UNROLL for (int i = 0; i < 2; i++) next.columns[i] = quad(operand + i * column_gap);
            weights += slices * QUADS * row_gap, operand += slices * 2 * column_gap;
            return next;
        };
        auto add = [&](const Operands& next) {
            UNROLL for (int i = 0; i < 32 * QUADS; i++) {
                int column = i / (4 * QUADS);
                T& sum = sums[i / 4][i % 4];
                sum = multiply_add(next.rows[i / 4 % QUADS][i % 4],
                                   next.columns[column / 4][column % 4], sum);
            }
        };
        // A multiprocessor may hold only this block, so each thread keeps many loads in flight.
        constexpr int AHEAD = sizeof(T) == 4 ? 4 : 0;
        if constexpr (AHEAD > 0) {
            ROLLED for (; k + (AHEAD - 1) * slices < depth; k += AHEAD * slices) {
                Operands next[AHEAD];
                UNROLL for (int i = 0; i < AHEAD; i++) next[i] = fetch();
                UNROLL for (int i = 0; i < AHEAD; i++) add(next[i]);
            }
        }
        ROLLED for (; k < depth; k += slices) add(fetch());

        u32 slot = thread % (STEP_THREADS / 2);
        if (thread != slot) {
            UNROLL for (int i = 0; i < 8 * QUADS; i++) shared[i][slot] = sums[i];
        }
        barrier();
        if (thread == slot) {
            UNROLL for (int i = 0; i < 8 * QUADS; i++) {
                Quad<T> other = shared[i][slot];
                UNROLL for (int j = 0; j < 4; j++) other[j] += sums[i][j];
                shared[i][slot] = other;
            }
        }
        barrier();
    }

    // Adds up the slices of one element of the tile.
    DEVICE static T total(const Product& product, const Sums& shared, u32 row, u32 column) {
        u32 row_shift = product.row_shift, column_shift = product.column_shift;
        u32 own_column = (column / 4 >> column_shift) * 4 + column % 4;
        auto& slots = shared[own_column * QUADS + (row / 4 >> row_shift)];
        u32 slot = (column / 4 & ((1 << column_shift) - 1)) << row_shift;
        slot |= row / 4 & ((1 << row_shift) - 1);
        u32 gap = 1 << (row_shift + column_shift);
        T sum = 0;
        ROLLED for (; slot < STEP_THREADS / 2; slot += 4 * gap) {
            UNROLL for (int i = 0; i < 4; i++) sum += slots[slot + i * gap][row % 4];
        }
        return sum;
    }
};

// Calls `finish(place, sum)` for each place of the block's tile. `sum(gate)` is the product there.
template <class T, class Finish> DEVICE void step_product(const Product& product, Finish finish) {
    SHARED typename Tile<T>::Sums shared;
    u64 rest = block_index();
    u32 column_panel = take_digit(rest, product.by_column_panels);
    u64 weight_panel = rest;
    u32 row_panel = take_digit(rest, product.by_row_panels), direction = rest;
    if (direction >= product.directions) return;
    u32 columns = 8 << product.column_shift, rows = 4 * Tile<T>::QUADS << product.row_shift;
    u64 bytes = u64(product.depth) * sizeof(T);
    u64 operand_panel = direction * product.column_panels + column_panel;
    bool needed = column_panel * columns < product.needed[direction];
    Tile<T>::multiply(product, product.weights + weight_panel * rows * bytes,
                      product.operand + operand_panel * columns * bytes,
                      needed ? product.depth : 0, shared);

    u32 units = product.panel_units;
    ROLLED for (u32 item = thread_index(); item < units * columns; item += STEP_THREADS) {
        u32 column = item / units, unit = item - column * units;
        Place at = {direction, row_panel * units + unit, column_panel * columns + column};
        if (at.unit >= product.units || at.sequence >= product.batch) continue;
        finish(at, [&](u32 gate) {
            return Tile<T>::total(product, shared, gate * units + unit, column);
        });
    }
}

}  // namespace rnn
