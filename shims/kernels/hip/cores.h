// The two inner loops that compute a tile of a GEMM or a convolution: one uses vector arithmetic,
// and the other matrix instructions (WMMA). A tile has 128 rows, and 128 or 64 columns. A "line" is
// a row of A or a column of B, and a "quad" is four neighbouring rows of one column.
#pragma once

#include "formats.h"
#include "wmma.h"

namespace tiled {

constexpr int TILE = 128, THREADS = 128, STEP_WORDS = 8;

// On AMD targets other than RDNA, the compiler hoists so many loads in an unrolled step that it
// spills registers.
#ifdef __AMDGCN__
constexpr bool CAN_UNROLL_STEP = RDNA;
#else
constexpr bool CAN_UNROLL_STEP = true;
#endif

// How many quads of rows a thread has registers to read ahead.
constexpr int SPARE_QUADS = RDNA ? 2 : 4;

// 192 registers leave room for 8 waves in RDNA's larger register file, and 5 in the smaller.
// Without a limit, the compiler takes a few more. Clang 20 would spill to meet the limit, so it
// gets zero, which means no limit.
#if RDNA && __clang_major__ >= 22
constexpr u32 LEAN_REGISTERS = 192;
#else
constexpr u32 LEAN_REGISTERS = 0;
#endif

// Clang 20 would spill.
#if RDNA && __clang_major__ < 22
constexpr bool INT8_READS_AHEAD = false;
#else
constexpr bool INT8_READS_AHEAD = true;
#endif

// Each thread has 16×8 or 8×8 accumulators, which it updates by FMA or by packed dot product. In a
// wide tile, six 16-byte reads of shared memory feed 128 instructions.
template <class Format, int WIDTH> struct VectorCore {
    using Sum = typename Format::Sum;
    static constexpr int COLUMNS = WIDTH, COLUMN_QUADS = 2, COLUMN_LANES = COLUMNS / 8;
    static constexpr int ROW_LANES = THREADS / COLUMN_LANES, ROW_QUADS = TILE / 4 / ROW_LANES;
    static constexpr int QUADS = ROW_QUADS * COLUMN_QUADS * 4;
    // Packing words takes a few more registers.
    static constexpr u32 REGISTERS = Format::SIZE == 4 ? LEAN_REGISTERS : 0;

    // Neighbouring lines are neighbouring words. The padding spares `put_line` its bank conflicts.
    template <int LINES> struct Tile {
        Words<4> quads[STEP_WORDS][LINES / 4 + 1];

        DEVICE static u32 line_in_slot(u32 slot) { return slot; }
        DEVICE u32& word(u32 line, u32 word) { return ((u32*)quads[word])[line]; }
        DEVICE void put_quad(u32 quad, u32 word, Words<4> lines) { quads[word][quad] = lines; }
        DEVICE void put_line(u32 slot, u32 chunk, Words<4> words) {
            UNROLL for (int i = 0; i < 4; i++) word(slot, chunk * 4 + i) = words[i];
        }

        // The four lines of a quad at one k, which for f64 is two words.
        DEVICE auto lines(u32 quad, u32 word) const {
            if constexpr (Format::SIZE == 8) {
                Words<4> low = quads[word][quad], high = quads[word + 1][quad];
                Quad<u64> both;
                UNROLL for (int i = 0; i < 4; i++) both[i] = u64(high[i]) << 32 | low[i];
                return both;
            } else {
                return quads[word][quad];
            }
        }
    };

    static constexpr int LANES_ALONG_K = 1;

    // A wave covers eight quads of rows and four of columns.
    DEVICE static u32 row_lane() {
        u32 beyond = ROW_LANES == 8 ? 0 : thread_index() / (8 * COLUMN_LANES) * 8;
        return thread_index() % 8 + beyond;
    }
    DEVICE static u32 column_lane() { return thread_index() / 8 % COLUMN_LANES; }

    Quad<Sum> sums[COLUMN_QUADS * 4][ROW_QUADS];

    template <int UNROLLED_WORDS>
    DEVICE void multiply(const Tile<TILE>& a, const Tile<COLUMNS>& b) {
        // Unrolling a whole step is worth its compile time only if each word takes one instruction.
        constexpr int WORDS_AT_ONCE =
            CAN_UNROLL_STEP && Format::DOT_IS_ONE_INSTRUCTION ? UNROLLED_WORDS : 1;
        constexpr int WORDS = Format::SIZE == 8 ? 2 : 1;
        UNROLL_BY(WORDS_AT_ONCE) for (int word = 0; word < STEP_WORDS; word += WORDS) {
            decltype(a.lines(0, 0)) rows[ROW_QUADS], columns[COLUMN_QUADS];
            UNROLL for (int i = 0; i < ROW_QUADS; i++) {
                rows[i] = a.lines(row_lane() + i * ROW_LANES, word);
            }
            UNROLL for (int j = 0; j < COLUMN_QUADS; j++) {
                columns[j] = b.lines(column_lane() + j * COLUMN_LANES, word);
            }
            UNROLL for (int i = 0; i < ROW_QUADS * 4; i++) {
                UNROLL for (int j = 0; j < COLUMN_QUADS * 4; j++) {
                    Sum& sum = sums[j][i / 4][i % 4];
                    sum = Format::dot(rows[i / 4][i % 4], columns[j / 4][j % 4], sum);
                }
            }
        }
    }

    // A step is a sequence of turns, each of which multiplies one quad of rows by all the columns
    // at one word. Operands are read AHEAD turns before their use, across the barrier too.
    static constexpr bool READS_AHEAD = CAN_UNROLL_STEP && Format::DOT_IS_ONE_INSTRUCTION &&
                                        (Format::SIZE > 1 || INT8_READS_AHEAD);
    static constexpr int TURNS = STEP_WORDS * ROW_QUADS;
    static constexpr int AHEAD = SPARE_QUADS < ROW_QUADS ? SPARE_QUADS : ROW_QUADS;

    struct Operands {
        Words<4> rows[2 * ROW_QUADS], columns[2][COLUMN_QUADS];

        DEVICE void read(const Tile<TILE>& a, const Tile<COLUMNS>& b, int turn) {
            int word = turn / ROW_QUADS, i = turn % ROW_QUADS;
            UNROLL for (int j = 0; j < (i == 0 ? COLUMN_QUADS : 0); j++) {
                columns[word % 2][j] = b.quads[word][column_lane() + j * COLUMN_LANES];
            }
            rows[turn % (2 * ROW_QUADS)] = a.quads[word][row_lane() + i * ROW_LANES];
        }

        DEVICE Operands(const Tile<TILE>& a, const Tile<COLUMNS>& b) {
            UNROLL for (int turn = 0; turn < AHEAD; turn++) read(a, b, turn);
        }
    };

    // Multiplies the step in `buffer`. On the way it calls `refill` to store the next step in the
    // other buffer, passes a barrier, and starts to read that step.
    template <class Refill>
    DEVICE void multiply_ahead(Operands& operands, const Tile<TILE>* a, const Tile<COLUMNS>* b,
                               u32 buffer, Refill refill) {
        UNROLL for (int turn = 0; turn < TURNS; turn++) {
            if (turn == TURNS / 2) refill();
            if (turn == TURNS - AHEAD) {
                barrier();
                buffer ^= 1;
            }
            operands.read(a[buffer], b[buffer], (turn + AHEAD) % TURNS);
            keep_order();
            Words<4> rows = operands.rows[turn % (2 * ROW_QUADS)];
            const Words<4>* columns = operands.columns[turn / ROW_QUADS % 2];
            UNROLL for (int x = 0; x < 4 * 8; x++) {
                // To and fro, so that each instruction shares an operand with the one before.
                int i = x / 8, j = i % 2 ? 7 - x % 8 : x % 8;
                Sum& sum = sums[j][turn % ROW_QUADS][i];
                sum = Format::dot(rows[i], columns[j / 4][j % 4], sum);
            }
            UNROLL for (int x = 0; x < 4 * 8; x++) complete(sums[x / 4][turn % ROW_QUADS][x % 4]);
            keep_order();
        }
    }

    DEVICE Quad<Sum> quad(int i) const { return sums[i / ROW_QUADS][i % ROW_QUADS]; }

    DEVICE static u32 quad_row(u32 i) { return (row_lane() + i % ROW_QUADS * ROW_LANES) * 4; }

    DEVICE static u32 quad_column(u32 i) {
        u32 j = i / ROW_QUADS;
        return (column_lane() + j / 4 * COLUMN_LANES) * 4 + j % 4;
    }

    // A thread's quads make up squares of 4×4. This is the quad in one square's `column`.
    DEVICE static u32 quad_in(u32 square, u32 column) {
        return (square / ROW_QUADS * 4 + column) * ROW_QUADS + square % ROW_QUADS;
    }
};

#ifdef WMMA_GENERATION

// Each of four waves accumulates a quarter of the tile, as 4×4 or 4×2 WMMA fragments.
//
// Of a wave's 64 lines, fragment f holds lines f, f + 4, f + 8 and so on. A lane therefore ends up
// with four neighbouring rows, and the next lane with the next four, which suits the stores. Two
// fragments share 32 lines in the same way.
template <class Format, int WIDTH> struct MatrixCore {
    using Sum = typename Format::Sum;
    static_assert(THREADS == 128 && STEP_WORDS == 8);
    static constexpr int COLUMNS = WIDTH, FRAGMENTS = COLUMNS / 32, QUADS = FRAGMENTS * 8;
    // All of a thread's quads are on the same rows.
    static constexpr int ROW_QUADS = 1;
    // gfx11's operands are twice the size, and would spill.
    static constexpr u32 REGISTERS = WMMA_GENERATION == 12 ? LEAN_REGISTERS : 0;

    // The lines are stored in slots, one fragment after another. Four words of a line are
    // contiguous.
    template <int LINES> struct Tile {
        static constexpr u32 HALF = LINES / 2, WAYS = HALF / 16;
        // The padding puts the two halves of a line in different banks.
        Words<4> halves[2][LINES + 4];

        DEVICE static u32 line_in_slot(u32 slot) {
            return slot / HALF * HALF + slot % 16 * WAYS + slot / 16 % WAYS;
        }
        DEVICE u32& word(u32 line, u32 word) {
            u32 slot = line / HALF * HALF + line % WAYS * 16 + line % HALF / WAYS;
            return halves[word / 4][slot][word % 4];
        }
        DEVICE void put_quad(u32 quad, u32 index, Words<4> lines) {
            UNROLL for (int i = 0; i < 4; i++) word(quad * 4 + i, index) = lines[i];
        }
        DEVICE void put_line(u32 slot, u32 chunk, Words<4> words) { halves[chunk][slot] = words; }

        DEVICE wmma::Operand operand(u32 slot) const {
#if WMMA_GENERATION == 11
            return {{halves[0][slot], halves[1][slot]}};
#else
            return {{halves[thread_index() / 16 % 2][slot]}};
#endif
        }
    };

    // With k varying fastest among lanes, `put_quad` spreads over the banks.
    static constexpr int LANES_ALONG_K = 8;

    DEVICE static u32 wave_row() { return thread_index() / 32 % 2 * 64; }
    DEVICE static u32 wave_column() { return thread_index() / 64 * (COLUMNS / 2); }

    // The slot of a column fragment that a lane supplies. With two fragments, a square takes two
    // accumulators of each. Swapping two bits makes those neighbours on gfx11, as they are on gfx12.
    DEVICE static u32 column_slot(u32 lane) {
        if (FRAGMENTS == 4 || WMMA_GENERATION == 12) return lane;
        return lane / 4 * 4 + lane % 2 * 2 + lane / 2 % 2;
    }

    static constexpr bool READS_AHEAD = false;

    wmma::Sums<Sum> sums[FRAGMENTS][4];

    template <int> DEVICE void multiply(const Tile<TILE>& a, const Tile<COLUMNS>& b) {
        u32 lane = thread_index() % 16;
        wmma::Operand rows[4];
        UNROLL for (int i = 0; i < 4; i++) rows[i] = a.operand(wave_row() + i * 16 + lane);
        UNROLL for (int j = 0; j < FRAGMENTS; j++) {
            wmma::Operand columns = b.operand(wave_column() + j * 16 + column_slot(lane));
            // The instruction spreads its second operand's lines over lanes, so rows go second.
            UNROLL for (int i = 0; i < 4; i++) wmma::multiply<Format>(columns, rows[i], sums[j][i]);
        }
    }

    DEVICE Quad<Sum> quad(int i) const {
        const auto& fragments = sums[i / 8];
        int e = i % 8;
        return {{fragments[0][e], fragments[1][e], fragments[2][e], fragments[3][e]}};
    }

    DEVICE static u32 quad_row(u32) { return wave_row() + thread_index() % 16 * 4; }

    DEVICE static u32 quad_column(u32 i) {
        u32 slot = column_slot(wmma::first_line(i % 8, thread_index() / 16 % 2));
        return wave_column() + slot * FRAGMENTS + i / 8;
    }

    DEVICE static u32 quad_in(u32 square, u32 column) {
        return column % FRAGMENTS * 8 + (square * 4 + column) / FRAGMENTS;
    }
};

#endif

template <class Format, int COLUMNS> DEVICE auto best_core() {
#ifdef WMMA_GENERATION
    if constexpr (Format::SIZE < 4) return MatrixCore<Format, COLUMNS>{};
    else
#endif
        return VectorCore<Format, COLUMNS>{};
}

// The fastest core that the target has for a format.
template <class Format, int COLUMNS> using CoreFor = decltype(best_core<Format, COLUMNS>());

}  // namespace tiled
