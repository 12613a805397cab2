//! Plans a sweep on the kernels that have no tiles.

use shimforge_kernels::Target;

use super::args::{CHANNEL_LANES, ConvolutionArgs};
use super::args::{DEPTHWISE, DIRECT, DIRECT_FILTER_GRADIENT};
use super::launches::Launches;
use super::sweep::Sweep;
use crate::prelude::*;

const THREADS: u64 = 256;
/// The pixels that a thread of the forward kernel computes.
const PIXELS: u64 = 4;
/// The channels that it computes, unless each group has only one.
const CHANNELS: u64 = 4;
/// About how many instructions a thread takes to find its place, and to store its result.
const SETUP: u64 = 300;
/// With this many blocks, a compute unit has work while some wait for memory.
const BLOCKS_PER_UNIT: u64 = 4;

/// Whether the channels are what is contiguous in `y`.
fn has_channel_lanes(sweep: &Sweep) -> bool {
    sweep.y_channel == sweep.size()
}

/// An estimate of the time, in [`Tiles::cycles`](shimforge_kernels::Tiles::cycles).
pub(super) fn cycles(sweep: &Sweep, blocks: u64, target: &Target) -> u64 {
    let outputs = sweep.outputs as u64;
    // The time for each input that a thread takes, in instructions on 128 lanes.
    let (threads, instructions) = match sweep.computes_filter {
        true => (outputs, 16),
        false => (outputs.div_ceil(CHANNELS), if outputs == 1 { 12 } else { 24 }),
    };
    // Where threads lie along channels that are far apart in `x`, each load is spread over several
    // lines of the cache.
    let spread = if has_channel_lanes(sweep) { sweep.inputs.taps.min(4) as u64 } else { 1 };
    let factors = [sweep.taps(), threads * sweep.groups as u64, instructions, spread];
    let work = factors.into_iter().fold(sweep.pixels(), u64::saturating_mul);
    // A thread of the forward kernel waits for memory at each tap.
    let latency = if sweep.computes_filter { 0 } else { sweep.taps() * 256 };
    (work.saturating_add(blocks * THREADS * SETUP) / 128 / target.processors()).max(latency)
}

pub(super) fn plan(sweep: &Sweep, target: &Target) -> Launches {
    let [across, down, deep] = sweep.space;
    let mut args = ConvolutionArgs::new(sweep, [sweep.inputs, across, down, deep], 0, 1);
    let channels = (sweep.outputs * sweep.groups) as u64;
    let (row, rows) = (across.pixels as u64, args.pixels / across.pixels as u64);
    let (kernels, blocks) = if sweep.computes_filter {
        let channel_lanes = if has_channel_lanes(sweep) { channels.min(64) } else { 1 };
        let channel_lanes = channel_lanes.next_power_of_two();
        // Unless a row is long, some of the threads take other rows.
        let row_lanes = row.div_ceil(8).max(row.min(32 / channel_lanes.min(32)));
        let row_lanes = row_lanes.next_power_of_two().min(THREADS / channel_lanes);
        args.lanes_log2 = [channel_lanes.ilog2(), row_lanes.ilog2()];
        args.tiles = [args.runs, channels.div_ceil(channel_lanes)].map(Divisor::new);
        args.set_partial_sizes(args.runs, sweep.outputs as u64);
        let blocks = args.tiles[0].value * args.tiles[1].value;
        let slices = (target.compute_units() * BLOCKS_PER_UNIT).div_ceil(blocks);
        let passes = rows.div_ceil(THREADS / channel_lanes / row_lanes);
        args.slice(rows, slices.min(passes).min(args.most_slices(sweep.element)));
        (DIRECT_FILTER_GRADIENT, blocks * args.slices)
    } else {
        args.flags |= if has_channel_lanes(sweep) { CHANNEL_LANES } else { 0 };
        args.channel_threads = Divisor::new((sweep.outputs as u64).div_ceil(CHANNELS));
        let channels = args.channel_threads.value * sweep.groups as u64;
        args.tiles = [row.div_ceil(PIXELS), channels].map(Divisor::new);
        args.steps = sweep.images as u64;
        let kernels = if sweep.outputs == 1 { DEPTHWISE } else { DIRECT };
        (kernels, (args.tiles[0].value * rows * channels).div_ceil(THREADS))
    };
    let (element, is_sliced) = (sweep.element, sweep.computes_filter);
    let kernel = kernel::for_type(kernels, element);
    Launches { pack: None, kernel, blocks, args, element, is_sliced }
}
