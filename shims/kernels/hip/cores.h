// The two inner loops that compute a 128×128 GEMM tile: one uses vector arithmetic, and the other
// matrix instructions (WMMA). A "line" is a row of A or a column of B.
#pragma once

#include "formats.h"
#include "wmma.h"

namespace tiled {

constexpr int TILE = 128, THREADS = 128, STEP_WORDS = 8;
// Each thread accumulates this many quads. A quad is four neighbouring rows of one column.
constexpr int QUADS = TILE * TILE / THREADS / 4;

// On AMD targets other than RDNA, the compiler hoists so many loads in an unrolled step that it
// spills registers.
#ifdef __AMDGCN__
constexpr bool CAN_UNROLL_STEP = RDNA;
#else
constexpr bool CAN_UNROLL_STEP = true;
#endif

// 192 registers leave room for 8 waves in RDNA's larger register file, and 5 in the smaller.
// Without a limit, the compiler takes a few more. Clang 20 would spill to meet the limit, so it
// gets zero, which means no limit.
#if RDNA && __clang_major__ >= 22
constexpr u32 LEAN_REGISTERS = 192;
#else
constexpr u32 LEAN_REGISTERS = 0;
#endif

// Each thread has 16×8 accumulators, which it updates by FMA or by packed dot product. Six 16-byte
// reads of shared memory feed 128 instructions.
template <class Format> struct VectorCore {
    using Sum = typename Format::Sum;
    static constexpr int ROW_LANES = THREADS / 16, COLUMN_LANES = 16;
    static constexpr int ROW_QUADS = TILE / 4 / ROW_LANES, COLUMN_QUADS = TILE / 4 / COLUMN_LANES;
    static constexpr u32 REGISTERS = Format::DOT_IS_ONE_INSTRUCTION ? LEAN_REGISTERS : 0;

    // Neighbouring lines are neighbouring words. Padding would spare `put_line` a two-way bank
    // conflict, but eight blocks would no longer fit in a Radeon's 128 KiB.
    struct Tile {
        Words<4> quads[STEP_WORDS][TILE / 4];

        DEVICE u32& word(u32 line, u32 word) { return ((u32*)quads[word])[line]; }
        DEVICE void put_quad(u32 quad, u32 word, Words<4> lines) { quads[word][quad] = lines; }
        DEVICE void put_line(u32 slot, u32 chunk, Words<4> words) {
            UNROLL for (int i = 0; i < 4; i++) word(slot, chunk * 4 + i) = words[i];
        }
    };

    DEVICE static u32 line_in_slot(u32 slot) { return slot; }
    static constexpr int LANES_ALONG_K = 1;

    Quad<Sum> sums[COLUMN_QUADS * 4][ROW_QUADS];

    template <int UNROLLED_WORDS> DEVICE void multiply(const Tile& a, const Tile& b) {
        // Unrolling a whole step is worth its compile time only if each word takes one instruction.
        constexpr int WORDS_AT_ONCE =
            CAN_UNROLL_STEP && Format::DOT_IS_ONE_INSTRUCTION ? UNROLLED_WORDS : 1;
        u32 row_lane = thread_index() % ROW_LANES, column_lane = thread_index() / ROW_LANES;
        UNROLL_BY(WORDS_AT_ONCE) for (int word = 0; word < STEP_WORDS; word++) {
            Words<4> rows[ROW_QUADS], columns[COLUMN_QUADS];
            UNROLL for (int i = 0; i < ROW_QUADS; i++) {
                rows[i] = a.quads[word][row_lane + i * ROW_LANES];
            }
            UNROLL for (int j = 0; j < COLUMN_QUADS; j++) {
                columns[j] = b.quads[word][column_lane + j * COLUMN_LANES];
            }
            UNROLL for (int i = 0; i < ROW_QUADS * 4; i++) {
                UNROLL for (int j = 0; j < COLUMN_QUADS * 4; j++) {
                    Sum& sum = sums[j][i / 4][i % 4];
                    sum = Format::dot(rows[i / 4][i % 4], columns[j / 4][j % 4], sum);
                }
            }
        }
    }

    DEVICE Quad<Sum> quad(int i) const { return sums[i / ROW_QUADS][i % ROW_QUADS]; }

    DEVICE static u32 quad_row(u32 i) {
        return (thread_index() % ROW_LANES + i % ROW_QUADS * ROW_LANES) * 4;
    }

    DEVICE static u32 quad_column(u32 i) {
        u32 j = i / ROW_QUADS;
        return (thread_index() / ROW_LANES + j / 4 * COLUMN_LANES) * 4 + j % 4;
    }
};

#ifdef WMMA_GENERATION

// Each of four waves accumulates 64×64 elements, as 4×4 WMMA fragments.
//
// Of a wave's 64 lines, fragment f holds lines f, f + 4, f + 8 and so on. A lane therefore ends up
// with four neighbouring rows, and the next lane with the next four, which suits the stores.
template <class Format> struct MatrixCore {
    using Sum = typename Format::Sum;
    static_assert(THREADS == 128 && STEP_WORDS == 8);
    // All of a thread's quads are on the same rows.
    static constexpr int ROW_QUADS = 1;
    // gfx11's operands are twice the size, and would spill.
    static constexpr u32 REGISTERS = WMMA_GENERATION == 12 ? LEAN_REGISTERS : 0;

    // The lines are stored in slots, one fragment after another. Four words of a line are
    // contiguous.
    struct Tile {
        // The padding puts the two halves of a line in different banks.
        Words<4> halves[2][TILE + 4];

        DEVICE u32& word(u32 line, u32 word) {
            return halves[word / 4][line / 64 * 64 + line % 4 * 16 + line % 64 / 4][word % 4];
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

    DEVICE static u32 line_in_slot(u32 slot) {
        return slot / 64 * 64 + slot % 16 * 4 + slot / 16 % 4;
    }

    // With k varying fastest among lanes, `put_quad` spreads over the banks.
    static constexpr int LANES_ALONG_K = 8;

    DEVICE static u32 wave_row() { return thread_index() / 32 % 2 * 64; }
    DEVICE static u32 wave_column() { return thread_index() / 64 * 64; }

    wmma::Sums<Sum> sums[4][4];

    template <int> DEVICE void multiply(const Tile& a, const Tile& b) {
        u32 lane = thread_index() % 16;
        wmma::Operand rows[4];
        UNROLL for (int i = 0; i < 4; i++) rows[i] = a.operand(wave_row() + i * 16 + lane);
        UNROLL for (int j = 0; j < 4; j++) {
            wmma::Operand columns = b.operand(wave_column() + j * 16 + lane);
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
        return wave_column() + wmma::first_line(i % 8, thread_index() / 16 % 2) * 4 + i / 8;
    }
};

template <class Format> using NarrowCore = MatrixCore<Format>;

#else

template <class Format> using NarrowCore = VectorCore<Format>;

#endif

}  // namespace tiled
