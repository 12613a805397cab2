//! The launches of one sweep, and what the tiled and the direct kernels' parameters share.

use super::args::*;
use super::sweep::{Axis, Sweep};
use crate::kernel::Kernel;
use crate::prelude::*;

/// The most memory that partial sums take, unless the result alone is larger.
const PARTIAL_BYTES: u64 = 64 << 20;

pub(super) struct Launches {
    /// Copies the filter to the start of the scratch memory, where `kernel` then reads it.
    pub pack: Option<PackArgs>,
    pub kernel: Kernel<ConvolutionArgs>,
    pub blocks: u64,
    pub args: ConvolutionArgs,
    pub element: Type,
    /// Whether `kernel` leaves partial sums, which one more kernel adds up.
    pub is_sliced: bool,
}

impl Launches {
    fn packed_bytes(&self) -> u64 {
        self.pack.map_or(0, |pack| pack.count * 32)
    }

    pub(super) fn scratch_bytes(&self) -> u64 {
        let slices = if self.is_sliced { self.args.slices } else { 0 };
        self.packed_bytes() + slices * self.args.slice_bytes(self.element)
    }

    pub(super) fn enqueue(self, call: &Call, scratch: u64) -> Result<()> {
        let mut args = self.args;
        if let Some(pack) = self.pack {
            let kernel = PACK_FILTER[self.element.size().ilog2() as usize - 1];
            call.launch_threads(kernel, pack.count, PackArgs { to: scratch, ..pack })?;
            args.w = scratch;
        }
        if !self.is_sliced {
            return call.launch(self.kernel, self.blocks, args);
        }
        args.to.partials = scratch + self.packed_bytes();
        call.launch(self.kernel, self.blocks, args)?;
        call.launch_threads(kernel::for_type(FINISH, self.element), args.slice_sums() / 4, args)
    }
}

impl ConvolutionArgs {
    /// With the sum in one slice. Along `axes[run_axis]`, a tap becomes a run of `run_length`.
    pub(super) fn new(
        sweep: &Sweep,
        mut axes: [Axis; 4],
        run_axis: usize,
        run_length: u64,
    ) -> Self {
        let run = axes[run_axis];
        axes[run_axis].taps = (run.taps as u64).div_ceil(run_length) as i64;
        axes[run_axis].pitch *= run_length as i64;
        axes[run_axis].w_stride *= run_length as i64;
        let mut passed = 0;
        let window_axes = axes.map(|axis| {
            let (jump, reach) = (axis.pitch.wrapping_mul(axis.x_stride), passed);
            passed = jump.wrapping_mul(axis.taps - 1).wrapping_add(passed);
            WindowAxis {
                pixels: Divisor::new(axis.pixels as u64),
                taps: Divisor::new(axis.taps as u64),
                x_stride: axis.x_stride,
                y_stride: axis.y_stride,
                w_stride: axis.w_stride,
                jump: jump.wrapping_sub(reach),
                start: axis.start as i32,
                step: axis.step as i32,
                pitch: axis.pitch as i32,
                extent: axis.extent as u32,
            }
        });
        let mut args = Self {
            axes: window_axes,
            x: sweep.x.address,
            x_image: sweep.x.outer,
            x_group: sweep.x.group,
            y: sweep.y.address,
            y_image: sweep.y.outer,
            y_group: sweep.y.group,
            y_channel: sweep.y_channel,
            w: sweep.w.address,
            w_group: sweep.w.group,
            w_channel: sweep.w.outer,
            pixels: sweep.pixels(),
            runs: axes.iter().map(|axis| axis.taps as u64).product(),
            channels: Divisor::new(sweep.outputs as u64),
            groups: Divisor::new(sweep.groups as u64),
            run_x_stride: run.pitch.wrapping_mul(run.x_stride),
            run_w_stride: run.w_stride,
            run_pitch: run.pitch as i32,
            run_length: run_length as u32,
            run_total: run.taps as u32,
            slices: 1,
            ..Self::default()
        };
        args.set_destination(sweep, &run);
        args
    }

    fn set_destination(&mut self, sweep: &Sweep, run: &Axis) {
        let (then, size) = (&sweep.then, sweep.size());
        let (result, column_stride, rows) = match sweep.computes_filter {
            true => (sweep.w, sweep.w.outer, if run.w_stride == size { run.taps } else { 1 }),
            false => (sweep.y, sweep.y_channel, contiguous_pixels(sweep)),
        };
        let (bias, bias_type, bias_stride) = then.bias.unwrap_or((0, sweep.element, 0));
        let [lower, upper] = then.clamp.unwrap_or_default();
        self.to = Destination {
            address: result.address,
            addend: if then.beta == 0.0 { 0 } else { then.addend },
            bias,
            bias_stride: bias_stride * bias_type.size() as i64,
            column_stride,
            group_stride: result.group,
            alpha: then.alpha,
            beta: then.beta,
            lower,
            upper,
            element: sweep.element as u32,
            bias_element: bias_type as u32,
            ..Destination::default()
        };

        let along_columns = column_stride == size && sweep.outputs > 1;
        let length = if along_columns { sweep.outputs } else { rows };
        // A stride within the contiguous length is an element or a whole number of shorter rows.
        let strides = match sweep.computes_filter {
            true => Vec::from_iter(self.axes.map(|it| it.w_stride)),
            false => Vec::from_iter(self.axes.map(|it| it.y_stride)),
        };
        let is_inside = |stride: &i64| {
            !along_columns && !sweep.computes_filter && (1..length * size).contains(stride)
        };
        let across = strides.into_iter().filter(|stride| !is_inside(stride));
        let starts = [result.address as i64, self.to.addend as i64, result.group, result.outer];
        let columns = if along_columns { 0 } else { column_stride };
        let bits = across.chain(starts).fold(columns, |bits, it| bits | it);
        let is_whole = length % 4 == 0 && bits % (4 * size) == 0;
        let flags = [
            (sweep.computes_filter, ROWS_ARE_TAPS),
            (along_columns, ALONG_COLUMNS),
            (is_whole, WHOLE_QUADS),
            (then.clamp.is_some(), CLAMPED),
        ];
        self.flags = flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag).sum();
    }

    /// Says how many rows and columns the partial sums of one slice and group have.
    pub(super) fn set_partial_sizes(&mut self, rows: u64, columns: u64) {
        let sizes = if self.flags & ALONG_COLUMNS != 0 { [columns, rows] } else { [rows, columns] };
        self.to.partial_sizes = sizes.map(|size| Divisor::new(size.next_multiple_of(4)));
    }

    fn slice_sums(&self) -> u64 {
        self.to.partial_sizes.iter().fold(self.groups.value, |count, it| count * it.value)
    }

    fn slice_bytes(&self, element: Type) -> u64 {
        self.slice_sums() * element.size().max(4)
    }

    pub(super) fn most_slices(&self, element: Type) -> u64 {
        (PARTIAL_BYTES / self.slice_bytes(element)).max(1)
    }

    /// Cuts a sum of `steps` into at most `slices`, none of them empty.
    pub(super) fn slice(&mut self, steps: u64, slices: u64) {
        // A kernel counts one slice's steps in 32 bits.
        self.slice_steps = steps.div_ceil(slices).min(u32::MAX.into());
        (self.steps, self.slices) = (steps, steps.div_ceil(self.slice_steps));
    }
}

/// How many pixels of `y` follow each other in memory.
fn contiguous_pixels(sweep: &Sweep) -> i64 {
    let mut count = 1;
    for axis in sweep.space.iter().filter(|axis| axis.pixels > 1) {
        if axis.y_stride != count * sweep.size() {
            break;
        }
        count *= axis.pixels;
    }
    count
}
