// GEMM in tiles of 128×128 or 128×64, for large problems.
//
// It works on 32-bit words, each of which packs 1, 2 or 4 elements that are neighbours along k. The
// main loop takes k in steps of 8 words. While it multiplies one step from shared memory, the next
// is being loaded from global memory into registers. A core (cores.h) decides the layout in shared
// memory and does the multiplying.
#pragma once

#include "cores.h"
#include "tile_result.h"

namespace tiled {

// Brings the lines of one operand, rows of A or columns of B, to shared memory.
template <class Format, class Core, int LINES> struct Stager {
    using Tile = typename Core::template Tile<LINES>;
    static constexpr int PACK = Format::PACK, SIZE = Format::SIZE;
    // A chunk is 16 bytes: of one line if k is contiguous, and otherwise of GROUP lines at one k.
    // Fetching is the same either way. A branch there would make the compiler wait for A's loads
    // before it starts B's.
    static constexpr int CHUNKS = STEP_WORDS / 4;
    static constexpr int CHUNKS_PER_LINE = STEP_WORDS / 4, GROUP = 16 / SIZE;

    // It takes as many threads as there are lines. Any others repeat their loads, and store nothing.
    DEVICE static u32 worker() { return thread_index() % LINES; }

    Matrix lines;
    u32 line_count;
    bool along_k;
    // One address for the whole block, and a 32-bit offset for each chunk, leave the vector unit
    // no address arithmetic to do.
    u64 source;
    u32 offsets[CHUNKS];
    Words<4> chunks[CHUNKS];

    // When k is not contiguous, chunks come in pairs: the same group of lines at an even k, and at
    // k + 1.
    struct Pair {
        u32 group, k;

        DEVICE explicit Pair(int chunk) {
            constexpr int GROUPS = LINES / GROUP, K_LANES = Core::LANES_ALONG_K;
            u32 index = worker() + chunk / 2 * LINES;
            group = index / K_LANES % GROUPS;
            k = 2 * (index / (K_LANES * GROUPS) * K_LANES + index % K_LANES);
        }
    };

    DEVICE Stager(Matrix matrix, i64 first, i64 total) : lines(matrix) {
        source = lines.base = matrix.at(first, 0);
        line_count = smaller<i64>(total - first, LINES);
        along_k = lines.column_stride == SIZE;
        // Lines past the edge repeat the last ones. Their results are never stored.
        u32 last = line_count - 1;
        UNROLL for (int i = 0; i < CHUNKS; i++) {
            u32 chunk = worker() + i * LINES;
            u32 line = along_k ? smaller(Tile::line_in_slot(chunk / CHUNKS_PER_LINE), last)
                               : smaller(Pair(i).group, last / GROUP) * GROUP;
            u32 k = along_k ? chunk % CHUNKS_PER_LINE * GROUP : Pair(i).k + i % 2;
            offsets[i] = line * u32(lines.row_stride) + k * u32(lines.column_stride);
        }
    }

    DEVICE u64 alignment() const {
        return lines.base | (along_k ? lines.row_stride : lines.column_stride);
    }

    // How many of `depth` elements along k can be read in chunks, given the strides and alignment.
    DEVICE i64 chunked_depth(i64 depth) const {
        if (u64(lines.row_stride | lines.column_stride) >= (1ull << 32) / LINES) return 0;
        if (!is_aligned(alignment(), 4)) return 0;
        if (along_k) return depth;
        if (lines.row_stride != SIZE || lines.column_stride < 16) return 0;
        // A chunk that extends past the last line still lies within the matrix's memory, except at
        // the last k.
        return line_count % GROUP == 0 || depth == 0 ? depth : depth - 1;
    }

    // Moves on by `elements` along k, starts loading that step, and does not wait for it.
    template <class Width> DEVICE void fetch(u32 elements, Width) {
        source += elements * u32(lines.column_stride);
        UNROLL for (int i = 0; i < CHUNKS; i++) chunks[i] = Width::load(source, offsets[i]);
    }

    // Stores the fetched step in shared memory.
    DEVICE void commit(Tile& tile) const {
        if (LINES < THREADS && thread_index() >= LINES) return;
        if (along_k) {
            UNROLL for (int i = 0; i < CHUNKS; i++) {
                u32 chunk = worker() + i * LINES;
                tile.put_line(chunk / CHUNKS_PER_LINE, chunk % CHUNKS_PER_LINE, chunks[i]);
            }
        } else {
            UNROLL for (int i = 0; i < CHUNKS; i += 2) {
                put_pair(tile, Pair(i), chunks[i], chunks[i + 1]);
            }
        }
    }

    // Two values of k make two words of f32, one of f16 or bf16, and half of one of int8.
    DEVICE static void put_pair(Tile& tile, Pair pair, Words<4> even, Words<4> odd) {
        auto both = [&](int line) {
            u32 shift = line % PACK * SIZE * 8;
            using Bits = typename Format::Bits;
            u32 low = Bits(even[line / PACK] >> shift), high = Bits(odd[line / PACK] >> shift);
            return low | high << (PACK == 2 ? 16 : 8);
        };
        if constexpr (PACK == 1) {
            tile.put_quad(pair.group, pair.k, even);
            tile.put_quad(pair.group, pair.k + 1, odd);
        } else if constexpr (PACK == 2) {
            tile.put_quad(2 * pair.group, pair.k / 2, {{both(0), both(1), both(2), both(3)}});
            tile.put_quad(2 * pair.group + 1, pair.k / 2, {{both(4), both(5), both(6), both(7)}});
        } else {
            typedef u16 __attribute__((may_alias)) HalfWord;
            UNROLL for (int line = 0; line < GROUP; line++) {
                u32& word = tile.word(pair.group * GROUP + line, pair.k / 4);
                ((HalfWord*)&word)[pair.k / 2 % 2] = both(line);
            }
        }
    }

    // Copies a step element by element. This serves strides that rule out chunks, and the last
    // step, which it pads with zeros.
    DEVICE void gather(Tile& tile, i64 done, u32 depth) const {
        constexpr int AT_ONCE = 4 / PACK;
        u64 start = lines.base + done * lines.column_stride;
        ROLLED for (u32 first = 0; first < LINES * STEP_WORDS; first += AT_ONCE * THREADS) {
            UNROLL for (int i = 0; i < AT_ONCE; i++) {
                u32 index = first + i * THREADS + thread_index();
                u32 line = along_k ? index / STEP_WORDS : index % LINES;
                u32 word = along_k ? index % STEP_WORDS : index / LINES;
                u64 address = start + smaller(line, line_count - 1) * lines.row_stride;
                u32 packed = 0;
                UNROLL for (int p = 0; p < PACK; p++) {
                    u32 step = word * PACK + p;
                    u32 bits = *global<typename Format::Bits>(
                        address + smaller(step, depth - 1) * lines.column_stride);
                    packed |= (step < depth ? bits : 0) << (p * SIZE * 8);
                }
                tile.word(line, word) = packed;
            }
        }
    }
};

// A block's tile. Blocks start in the order of the grid, down whole columns of tiles, and a tall A
// would leave the cache before the next column reads it. So they go across eight columns first.
DEVICE Block place_tile(const Args& args, i64 columns_per_tile) {
    constexpr i64 BAND = 8;
    Block block(args);
    i64 first = block.y & -BAND;
    if ((first + BAND - 1) * columns_per_tile >= args.n) return block;
    u64 turn = block.x + (block.y - first) * (u64(args.m + TILE - 1) / TILE);
    block.x = turn / BAND;
    block.y = first + turn % BAND;
    return block;
}

template <class Format, class Core> DEVICE void gemm(const Args& args) {
    constexpr int STEP = STEP_WORDS * Format::PACK;
    // Two buffers need only one barrier a step: no thread can be more than one step ahead.
    SHARED typename Core::template Tile<TILE> rows[2];
    SHARED typename Core::template Tile<Core::COLUMNS> columns[2];

    Block block = place_tile(args, Core::COLUMNS);
    Stager<Format, Core, TILE> a(member(args.a, block.z), block.x * TILE, args.m);
    Stager<Format, Core, Core::COLUMNS> b(member(args.b, block.z).transposed(),
                                          block.y * Core::COLUMNS, args.n);
    Core core = {};

    i64 total = count_terms<typename Format::Sum>(args, block);
    i64 chunked = smaller(a.chunked_depth(total), b.chunked_depth(total)) & -STEP;
    u32 buffer = 0;
    auto main_loop = [&](auto width) {
        i64 left = chunked;
        // Stores the fetched step, and starts to load the next. Past the end it takes the last one
        // again, which is cheaper than a branch. Issuing the loads before a barrier keeps the
        // compiler from moving them after the arithmetic.
        auto refill = [&](u32 into) {
            a.commit(rows[into]);
            b.commit(columns[into]);
            left -= STEP;
            a.fetch(left > 0 ? STEP : 0, width);
            b.fetch(left > 0 ? STEP : 0, width);
        };
        a.fetch(0, width);
        b.fetch(0, width);
        if constexpr (Core::READS_AHEAD) {
            refill(0);
            barrier();
            typename Core::Operands operands(rows[0], columns[0]);
            ROLLED for (; left >= 0; buffer ^= 1) {
                core.multiply_ahead(operands, rows, columns, buffer, [&] { refill(buffer ^ 1); });
            }
            // Other threads may still be reading the buffer that was filled last.
            buffer ^= 1;
        } else {
            ROLLED for (; left > 0; buffer ^= 1) {
                refill(buffer);
                barrier();
                core.template multiply<STEP_WORDS>(rows[buffer], columns[buffer]);
            }
        }
    };
    if (chunked > 0) with_width(a.alignment() | b.alignment(), main_loop);
    ROLLED for (i64 done = chunked; done < total; done += STEP, buffer ^= 1) {
        u32 depth = smaller<i64>(total - done, STEP);
        a.gather(rows[buffer], done, depth);
        b.gather(columns[buffer], done, depth);
        barrier();
        core.template multiply<1>(rows[buffer], columns[buffer]);
    }

    write_tile<Format>(args, block, core);
}

}  // namespace tiled
