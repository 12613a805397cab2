// Stores a tile of the result from its threads' accumulators.
//
// The general store path, `write_result`, serves every case, but it stores one quad at a time and
// waits for C and the bias in each. So the usual case, in which those have D's type and contiguous
// columns, has a fast store path.
#pragma once

#include "cores.h"
#include "result.h"

namespace tiled {

// Registers cannot be indexed, so a thread writes its first BUNCH quads and shifts the rest down.
constexpr int BUNCH = 8;

DEVICE bool has_whole_quads(const Matrix& matrix, u32 element) {
    u32 size = element == F32 ? 4 : 2;
    return matrix.element == element && matrix.row_stride == size &&
           is_aligned(matrix.base | matrix.column_stride, 4);
}

// Whether the block's tile can take the fast store path. D must be f32, or of the inputs' type.
DEVICE bool is_usual(const Args& args, const Block& block) {
    Matrix d = member(args.d, block.z), bias = member(args.bias, block.z);
    u32 element = d.element == F32 ? F32 : args.a.element;
    u32 rows = smaller<i64>(args.m - block.x * TILE, TILE);
    bool bias_fits = bias.column_stride == 0 && has_whole_quads(bias, element);
    bool adds_c = read_factor<float>(args.beta) != 0;
    return (args.alphas.address | args.betas.address) == 0 && read_factor<float>(args.alpha) != 0 &&
           rows % 4 == 0 && has_whole_quads(d, element) && (args.bias.address == 0 || bias_fits) &&
           (!adds_c || has_whole_quads(member(args.c, block.z), element));
}

// The fast store path. It stores BUNCH quads, of which `quads[0]` is the thread's quad number
// `first`.
template <class Format, class Core>
DEVICE void write_usual(const Args& args, const Block& block, u32 first, Quad<float>* quads) {
    // As many quads of C as the registers beside the accumulators can hold.
    constexpr int AT_ONCE = 4;
    static_assert(BUNCH % Core::ROW_QUADS == 0 && BUNCH % AT_ONCE == 0);
    i64 top = block.x * TILE, left = block.y * Core::COLUMNS;
    u32 rows = smaller<i64>(args.m - top, TILE);
    u32 columns = smaller<i64>(args.n - left, Core::COLUMNS);
    float alpha = read_factor<float>(args.alpha), beta = read_factor<float>(args.beta);
    Matrix d = member(args.d, block.z), c = beta == 0 ? d : member(args.c, block.z);
    u64 bias = args.bias.address == 0 ? 0 : member(args.bias, block.z).at(top, 0);
    // Quads past the edge read the last row or column, so that no branch comes between the loads.
    auto down = [&](int i) { return smaller(Core::quad_row(i), rows - 4) * Format::SIZE; };
    auto at = [&](const Matrix& matrix, int i) {
        u32 column = smaller(Core::quad_column(first + i), columns - 1);
        return matrix.at(top, left) + column * matrix.column_stride + down(i);
    };
    auto add = [&](int i, float factor, Quad<float> x) {
        UNROLL for (int j = 0; j < 4; j++) quads[i][j] = multiply_add(factor, x[j], quads[i][j]);
    };
    UNROLL for (int i = 0; i < 4 * BUNCH; i++) quads[i / 4][i % 4] *= alpha;
    with_width(d.base | d.column_stride | c.base | c.column_stride | bias, [&](auto width) {
        using Width = decltype(width);
        if (uniform(beta != 0)) {
            UNROLL for (int i = 0; i < BUNCH; i++) {
                add(i, beta, load_whole<Format, 4, Width>(at(c, i)));
                if (i % AT_ONCE == AT_ONCE - 1) keep_order();
            }
        }
        if (bias != 0) {
            UNROLL for (int i = 0; i < Core::ROW_QUADS; i++) {
                Quad<float> offsets = load_whole<Format, 4, Width>(bias + down(i));
                UNROLL for (int j = i; j < BUNCH; j += Core::ROW_QUADS) add(j, 1, offsets);
            }
        }
        UNROLL for (int i = 0; i < BUNCH; i++) {
            if (Core::quad_row(i) >= rows || Core::quad_column(first + i) >= columns) continue;
            Quad<float> x = quads[i];
            activate(args.function, x);
            store_whole<Format, 4, Width>(at(d, i), x);
        }
    });
}

template <class Format, class Core>
DEVICE void write_tile(const Args& parameter, const Block& block, const Core& core) {
    using Sum = typename Format::Sum;
    constexpr int QUADS = Core::QUADS;
    Quad<Sum> quads[QUADS];
    UNROLL for (int i = 0; i < QUADS; i++) quads[i] = core.quad(i);
    bool usual = same_type<Sum, float> && uniform(is_usual(reloaded(parameter), block));
    ROLLED for (u32 first = 0; first < QUADS; first += BUNCH) {
        if constexpr (same_type<Sum, float>) {
            if (usual) {
                const Args& args = reloaded(parameter);
                if (same_type<Format, FormatF32> || args.d.element == F32) {
                    write_usual<FormatF32, Core>(args, block, first, quads);
                } else {
                    write_usual<Format, Core>(args, block, first, quads);
                }
            }
        }
        write_result<Sum>(parameter, block.z, usual ? 0 : BUNCH, [&](u32 i) {
            return Piece<Sum>{block.x * TILE + Core::quad_row(i),
                              block.y * Core::COLUMNS + Core::quad_column(first + i),
                              take_first<BUNCH>(quads)};
        });
        UNROLL for (int i = BUNCH; i < QUADS; i++) quads[i - BUNCH] = quads[i];
    }
}

}  // namespace tiled
