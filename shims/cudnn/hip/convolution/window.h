// Where a pixel and a tap lie in the tensors, and the loading of a run.
//
// A run is the 32 bytes of one step of the GEMM's k: neighbouring channels at one tap or, if there
// are few channels, neighbouring taps of one channel. All of a run is inside the image or outside
// it, so padding costs one test for each run.
#pragma once

#include "../grid.h"
#include "../args/convolution.h"

namespace convolution {

enum Access {
    // A run is contiguous and aligned, as in NHWC.
    CHUNKS,
    // A run's elements are evenly spaced, as in NCHW.
    PLANES,
    // Only some of a run's elements may exist, so each is tested.
    RAGGED,
};

// A pixel's first tap in `x`, and its own place in `y`. The offsets are from the group's start.
struct Pixel {
    i32 position[4];
    i64 x = 0, y = 0;
    // Itself and those after it, along `pixel_axis`.
    i32 left;

    DEVICE Pixel(const ConvolutionArgs& args, u64 index) {
        UNROLL for (int a = 0; a < 4; a++) {
            const WindowAxis& axis = args.axes[a];
            u32 digit = take_digit(index, axis.pixels);
            position[a] = axis.start + digit * axis.step;
            x += position[a] * axis.x_stride;
            y += digit * axis.y_stride;
            if (a == 0 || (a == 1 && args.pixel_axis == 1)) left = u32(axis.pixels.value) - digit;
        }
        x += index * args.x_image;
        y += index * args.y_image;
    }
};

// A run's place in the filter, and its distance from a pixel's first tap.
struct Tap {
    u32 digits[4];
    i32 shift[4];
    i64 x = 0, w = 0;

    DEVICE Tap(const ConvolutionArgs& args, u64 index) {
        UNROLL for (int a = 0; a < 4; a++) {
            const WindowAxis& axis = args.axes[a];
            digits[a] = take_digit(index, axis.taps);
            shift[a] = digits[a] * axis.pitch;
            x += shift[a] * axis.x_stride;
            w += digits[a] * axis.w_stride;
        }
    }

    // The filter's elements from this run's first to the end of the first axis, along which
    // ragged runs lie.
    DEVICE u32 elements_left(const ConvolutionArgs& args) const {
        return args.run_total - digits[0] * args.run_length;
    }
};

// Goes through the runs in order. A block's threads all have the same, in scalar registers.
struct Odometer : Tap {
    // Copies of the parameter's fields. Read inside a branch, each would be waited for.
    i32 pitch[4], end[3];
    i64 jump[4];

    DEVICE Odometer(const ConvolutionArgs& args, u64 index) : Tap(args, index) {
        UNROLL for (int a = 0; a < 4; a++) {
            pitch[a] = args.axes[a].pitch;
            jump[a] = args.axes[a].jump;
            if (a < 3) end[a] = pitch[a] * u32(args.axes[a].taps.value);
        }
    }

    template <int A = 0> DEVICE void advance() {
        shift[A] += pitch[A];
        digits[0] += A == 0;
        if constexpr (A < 3) {
            if (shift[A] == end[A]) {
                digits[0] = shift[A] = 0;
                return advance<A + 1>();
            }
        }
        x += jump[A];
    }
};

// The offset of one row of the result, or -1 if there is no such row.
DEVICE i64 row_offset(const ConvolutionArgs& args, u64 row, bool is_tap, u32 run_length) {
    if (!is_tap) return row < args.pixels ? Pixel(args, row).y : -1;
    u32 shift = 31 - __builtin_clz(run_length), element = row & (run_length - 1);
    Tap tap(args, row >> shift);
    bool exists = row >> shift < args.runs;
    if (args.flags & RAGGED_RUNS) exists &= element < tap.elements_left(args);
    return exists ? tap.w + element * args.run_w_stride : -1;
}

template <class Format, Access ACCESS> struct Staged {
    using Bits = typename Format::Bits;
    static constexpr int LENGTH = 32 / Format::SIZE;
    // Each 16-bit load gets a register of its own, since packing it would wait for it.
    static constexpr bool UNPACKED = ACCESS != CHUNKS && Format::SIZE == 2;

    u32 held[UNPACKED ? LENGTH : 8];

    DEVICE void clear() {
        UNROLL for (u32& word : held) word = 0;
    }

    DEVICE void load_element(int i, u64 address) {
        Bits bits = *global<Bits>(address);
        if constexpr (Format::SIZE == 8) held[2 * i] = bits, held[2 * i + 1] = bits >> 32;
        else held[i] = bits;
    }

    // Starts to load a run, and does not wait for it. `exists(i)` matters only if it is ragged.
    template <class Exists> DEVICE void fetch(bool wanted, u64 address, i64 stride, Exists exists) {
        clear();
        if (!wanted) return;
        if constexpr (ACCESS == CHUNKS) {
            UNROLL for (int half = 0; half < 2; half++) {
                Words<4> words = load_words<4>(address + 16 * half);
                UNROLL for (int i = 0; i < 4; i++) held[4 * half + i] = words[i];
            }
        } else {
            UNROLL for (int i = 0; i < LENGTH; i++, address += stride) {
                if (ACCESS == PLANES || exists(i)) load_element(i, address);
            }
        }
    }

    DEVICE Words<4> half(int which) const {
        Words<4> words;
        UNROLL for (int i = 0; i < 4; i++) {
            int word = 4 * which + i;
            if constexpr (UNPACKED) words[i] = held[2 * word] | held[2 * word + 1] << 16;
            else words[i] = held[word];
        }
        return words;
    }

    // Stores the run as one step of one line.
    template <class Tile> DEVICE void put_along_k(Tile& tile, u32 slot) const {
        UNROLL for (int i = 0; i < 2; i++) tile.put_line(slot, i, half(i));
    }

    // Stores the run as neighbouring lines, at one k.
    template <class Tile> DEVICE void put_across(Tile& tile, u32 run, u32 k) const {
        if constexpr (Format::SIZE == 4) {
            UNROLL for (int i = 0; i < 2; i++) tile.put_quad(2 * run + i, k, half(i));
        } else if constexpr (Format::SIZE == 8) {
            UNROLL for (int i = 0; i < 8; i++) tile.word(4 * run + i / 2, 2 * k + i % 2) = held[i];
        } else {
            typedef u16 __attribute__((may_alias)) HalfWord;
            UNROLL for (int i = 0; i < LENGTH; i++) {
                u32 bits = UNPACKED ? held[i] : held[i / 2] >> i % 2 * 16;
                ((HalfWord*)&tile.word(run * LENGTH + i, k / 2))[k % 2] = bits;
            }
        }
    }
};

template <class Format> DEVICE void pack(const PackArgs& args) {
    u64 index = global_index(256), from = args.from, to = args.to;
    if (index >= args.count) return;
    using Run = Staged<Format, RAGGED>;
    u32 left = 0;
    ROLLED for (u32 a = 0; a < 6; a++) {
        u64 digit = take_digit(index, args.sizes[a]);
        from += digit * args.from_strides[a];
        to += digit * args.to_strides[a];
        if (a == args.run_axis) left = args.run_total - digit * Run::LENGTH;
    }
    Run run;
    run.fetch(true, from, args.run_stride, [&](u32 i) { return i < left; });
    UNROLL for (int i = 0; i < 2; i++) store_words(to + 16 * i, run.half(i));
}

}  // namespace convolution
