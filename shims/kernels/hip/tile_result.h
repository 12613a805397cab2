// Stores a tile of the result from its threads' accumulators.
//
// The general store path, `write_result`, serves every case, but it stores one quad at a time and
// waits for the bias in each. So the usual case, D = function(alpha · accumulator + bias), has a
// fast store path.
#pragma once

#include "cores.h"
#include "result.h"

namespace tiled {

// Registers cannot be indexed, so a thread writes its first BUNCH quads and shifts the rest down.
constexpr int BUNCH = 8;

DEVICE bool has_whole_quads(const Matrix& matrix, u32 element) {
    u32 size = element == F32 ? 4 : 2;
    return matrix.element == element && matrix.row_stride == size &&
           is_aligned(matrix.base | matrix.column_stride, 4 * size);
}

// Whether the block's tile can take the fast store path. D must be f32, or of the inputs' type.
DEVICE bool is_usual(const Args& args, const Block& block) {
    Matrix d = member(args.d, block.z), bias = member(args.bias, block.z);
    u32 element = d.element == F32 ? F32 : args.a.element;
    u32 rows = smaller<i64>(args.m - block.x * TILE, TILE);
    bool bias_fits = bias.column_stride == 0 && has_whole_quads(bias, element);
    return (args.alphas.address | args.betas.address) == 0 && read_factor<float>(args.alpha) != 0 &&
           read_factor<float>(args.beta) == 0 && rows % 4 == 0 && has_whole_quads(d, element) &&
           (args.bias.address == 0 || bias_fits);
}

// The fast store path. It stores BUNCH quads, of which `quads[0]` is the thread's quad number
// `first`.
template <class Format, class Core>
DEVICE void write_usual(const Args& args, const Block& block, u32 first, const Quad<float>* quads) {
    static_assert(BUNCH % Core::ROW_QUADS == 0);
    u32 rows = smaller<i64>(args.m - block.x * TILE, TILE);
    u32 columns = smaller<i64>(args.n - block.y * Core::COLUMNS, Core::COLUMNS);
    Matrix d = member(args.d, block.z);
    u64 corner = d.at(block.x * TILE, block.y * Core::COLUMNS);
    float alpha = read_factor<float>(args.alpha);
    Quad<float> offsets[Core::ROW_QUADS];
    UNROLL for (int i = 0; i < Core::ROW_QUADS; i++) {
        // Adding -0 changes nothing, not even the sign of a zero.
        offsets[i] = {{-0.0f, -0.0f, -0.0f, -0.0f}};
    }
    if (args.bias.address != 0) {
        u64 bias = member(args.bias, block.z).at(block.x * TILE, 0);
        UNROLL for (int i = 0; i < Core::ROW_QUADS; i++) {
            u32 row = smaller(Core::quad_row(i), rows - 4);
            offsets[i] = load_whole<Format, 4>(bias + row * Format::SIZE);
        }
    }
    UNROLL for (int i = 0; i < BUNCH; i++) {
        u32 row = Core::quad_row(i), column = Core::quad_column(first + i);
        if (row >= rows || column >= columns) continue;
        Quad<float> x;
        UNROLL for (int j = 0; j < 4; j++) {
            x[j] = multiply_add(alpha, quads[i][j], offsets[i % Core::ROW_QUADS][j]);
        }
        activate(args.function, x);
        store_whole<Format, 4>(corner + column * d.column_stride + row * Format::SIZE, x);
    }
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
