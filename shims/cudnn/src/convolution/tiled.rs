//! Plans a sweep as an implicit GEMM. `hip/convolution/window.h` explains runs.

use shimforge_kernels::{Target, TiledProduct, Tiles, Unit};

use super::args::*;
use super::launches::Launches;
use super::sweep::{Axis, Sweep};
use crate::kernel::Kernel;
use crate::prelude::*;

/// How a kernel loads a run. The values are places in a family of kernels.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Chunks = 0,
    Planes = 1,
    Ragged = 4,
}

/// The launches, and an estimate of their time in [`Tiles::cycles`].
pub(super) fn plan(sweep: &Sweep, target: &Target) -> (Launches, u64) {
    let (length, size) = (Tiles::step(sweep.element), sweep.size());
    let (inputs, [across, down, deep]) = (sweep.inputs, sweep.space);
    let is_whole = |count: i64| (count as u64).is_multiple_of(length);
    let is_ragged = sweep.element == Type::F64
        || !is_whole(inputs.taps)
        || (sweep.computes_filter && !is_whole(sweep.outputs));
    let access = match is_ragged {
        true => Access::Ragged,
        false if has_chunks(sweep) => Access::Chunks,
        false => Access::Planes,
    };

    // Runs lie along whichever axis pads them less. Where channels are planes, the taps of a few
    // channels go first, since they read the same lines of the cache.
    let padded = |axis: Axis| (axis.taps as u64).next_multiple_of(length) as i64;
    let runs_across = is_ragged && padded(across) * inputs.taps < padded(inputs) * across.taps;
    let channels_last = runs_across || (!is_ragged && inputs.x_stride != size);
    let (axes, run_axis) = match channels_last {
        true => ([across, down, deep, inputs], if runs_across { 0 } else { 3 }),
        false => ([inputs, across, down, deep], 0),
    };
    let mut args = ConvolutionArgs::new(sweep, axes, run_axis, length);
    args.flags |= if is_ragged { RAGGED_RUNS } else { 0 };
    args.pixel_axis = u32::from(!channels_last);

    let (m, steps) = match sweep.computes_filter {
        true => (args.runs * length, args.pixels.div_ceil(length)),
        false => (args.pixels, args.runs),
    };
    let (n, batch) = (sweep.outputs as u64, sweep.groups as u64);
    args.set_partial_sizes(m, n);
    let (widths, most_slices) = ([!is_ragged, true], args.most_slices(sweep.element));
    let tiles = TiledProduct { m, n, steps, batch, widths, most_slices }.choose(target);
    args.slice(steps, tiles.slices);
    let counts = [m.div_ceil(Tiles::ROWS), n.div_ceil(tiles.columns)];
    args.tiles = counts.map(Divisor::new);

    let must_pack = !sweep.computes_filter && (is_ragged || !is_packed(&args));
    let launches = Launches {
        pack: must_pack.then(|| pack(&mut args, run_axis)),
        kernel: kernel_for(sweep, access, tiles.columns),
        blocks: counts[0] * counts[1] * batch * args.slices,
        args,
        element: sweep.element,
        is_sliced: args.slices > 1,
    };
    // Matrix instructions take at most half the time for a step.
    (launches, tiles.cycles >> u32::from(target.unit(sweep.element) == Unit::Wmma))
}

fn kernel_for(sweep: &Sweep, access: Access, columns: u64) -> Kernel<ConvolutionArgs> {
    let kernels = if sweep.computes_filter { FILTER_GRADIENT } else { CONVOLVE };
    let narrow = if columns == Tiles::NARROW && access != Access::Ragged { 2 } else { 0 };
    match sweep.element {
        Type::F32 => kernels[access as usize + narrow],
        Type::F16 => kernels[5 + access as usize + narrow],
        Type::BF16 => kernels[10 + access as usize + narrow],
        _ => kernels[15],
    }
}

/// Whether every run that is gathered is contiguous, and aligned to 16 bytes.
fn has_chunks(sweep: &Sweep) -> bool {
    let (x, y) = (sweep.x, sweep.y);
    let fits = |channel: i64, starts: [i64; 3], strides: [i64; 3]| {
        channel == sweep.size() && starts.iter().chain(&strides).all(|it| it % 16 == 0)
    };
    let x_strides = sweep.space.map(|axis| axis.x_stride);
    let y_strides = sweep.space.map(|axis| axis.y_stride);
    fits(sweep.inputs.x_stride, [x.address as i64, x.group, x.outer], x_strides)
        && (!sweep.computes_filter
            || fits(sweep.y_channel, [y.address as i64, y.group, y.outer], y_strides))
}

/// Whether the filter is already as `pack` would leave it, apart from the gaps between channels.
fn is_packed(args: &ConvolutionArgs) -> bool {
    let mut stride = 32;
    let is_in_order = args.axes.iter().filter(|axis| axis.taps.value > 1).all(|axis| {
        std::mem::replace(&mut stride, axis.w_stride * axis.taps.value as i64) == axis.w_stride
    });
    let is_aligned = (args.w as i64 | args.w_channel | args.w_group) % 16 == 0;
    is_in_order && is_aligned && args.run_w_stride * i64::from(args.run_length) == 32
}

/// Describes the copy of the filter, and changes `args` to read that.
fn pack(args: &mut ConvolutionArgs, run_axis: usize) -> PackArgs {
    let [a, b, c, d] = args.axes.map(|axis| (axis.taps, axis.w_stride));
    let (mut place, mut stride) = (0, 32);
    let all = [a, b, c, d, (args.channels, args.w_channel), (args.groups, args.w_group)];
    let mut dimensions = all.map(|(size, from)| {
        let dimension = (size, from, stride, place == run_axis);
        (place, stride) = (place + 1, stride * size.value as i64);
        dimension
    });
    (args.w_channel, args.w_group) = (dimensions[4].2, dimensions[5].2);
    // Neighbouring threads then read neighbouring weights.
    dimensions.sort_by_key(|&(_, from, ..)| from.abs());
    PackArgs {
        sizes: dimensions.map(|it| it.0),
        from_strides: dimensions.map(|it| it.1),
        to_strides: dimensions.map(|it| it.2),
        from: args.w,
        to: 0,
        count: stride as u64 / 32,
        run_stride: args.run_w_stride,
        run_axis: dimensions.iter().position(|it| it.3).unwrap_or_default() as u32,
        run_total: args.run_total,
    }
}
