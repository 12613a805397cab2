//! The parameters of the convolution kernels. Strides are in bytes.

use crate::prelude::*;

kernel_args! {
    "convolution";
    /// The result is the filter's gradient, so its rows are taps. Otherwise they are pixels.
    const ROWS_ARE_TAPS: u32 = 1;
    /// The result's columns are nearer in memory than its rows.
    const ALONG_COLUMNS: u32 = 2;
    /// In that direction, each four elements can be stored at once.
    const WHOLE_QUADS: u32 = 4;
    /// The result is clamped to `lower` and `upper`.
    const CLAMPED: u32 = 8;
    /// In the direct kernels, neighbouring threads take neighbouring channels, not pixels.
    const CHANNEL_LANES: u32 = 16;
    /// The last run along the first axis may be short.
    const RAGGED_RUNS: u32 = 32;
    ---
    /// One of the four axes along which the filter moves or extends: the channels of a group, and
    /// three in space. Tap t of pixel p reads `x` at `start + p·step + t·pitch`, or zero if that is
    /// not below `extent`. Along the axis of the runs, a tap is a whole run.
    struct WindowAxis {
        pixels: Divisor,
        taps: Divisor,
        x_stride: i64,
        y_stride: i64,
        w_stride: i64,
        /// What the offset in `x` gains when this tap advances and the inner ones start again.
        jump: i64,
        start: i32,
        step: i32,
        pitch: i32,
        extent: u32,
    }
    /// Where the sums go: `result = clamp(alpha·sum + beta·addend + bias)`.
    struct Destination {
        address: u64,
        /// Has the result's layout. Zero if beta is.
        addend: u64,
        /// One value for each channel, or zero.
        bias: u64,
        bias_stride: i64,
        column_stride: i64,
        group_stride: i64,
        /// If not zero, a kernel leaves its unscaled sums here for `finish`. Each slice and group
        /// has a matrix, stored in the direction of the result.
        partials: u64,
        /// Its size in that direction, and in the other.
        partial_sizes: [Divisor; 2],
        alpha: f64,
        beta: f64,
        lower: f64,
        upper: f64,
        element: u32,
        bias_element: u32,
    }
    /// `y` as the correlation of `x` with `w`, or `w` as that of `x` with `y`.
    struct ConvolutionArgs {
        /// The innermost first. Pixels count in this order, followed by images, and so do taps.
        axes: [WindowAxis; 4],
        x: u64,
        x_image: i64,
        x_group: i64,
        y: u64,
        y_image: i64,
        y_group: i64,
        y_channel: i64,
        w: u64,
        w_group: i64,
        w_channel: i64,
        /// Of all images together.
        pixels: u64,
        /// The product of the axes' taps.
        runs: u64,
        /// The channels of `y` in one group, which are the result's columns.
        channels: Divisor,
        groups: Divisor,
        /// Between the elements of a run.
        run_x_stride: i64,
        run_w_stride: i64,
        run_pitch: i32,
        /// The elements in a run, and in all the runs along their axis together.
        run_length: u32,
        run_total: u32,
        /// The innermost axis that has pixels.
        pixel_axis: u32,
        /// In the direct kernel, how many threads share the channels of a group.
        channel_threads: Divisor,
        /// How the blocks are numbered, with slices outermost.
        tiles: [Divisor; 2],
        /// The length of the sum, and of one slice of it, in steps of the main loop.
        steps: u64,
        slice_steps: u64,
        slices: u64,
        /// In the direct gradient, log2 of a block's threads along the filter, and along a row.
        lanes_log2: [u32; 2],
        to: Destination,
        flags: u32,
    }
    /// Copies a filter as runs, in the order in which the forward kernel reads them.
    struct PackArgs {
        /// The four axes' taps, the channels and the groups, in the order of `from_strides`.
        sizes: [Divisor; 6],
        from_strides: [i64; 6],
        to_strides: [i64; 6],
        from: u64,
        to: u64,
        count: u64,
        run_stride: i64,
        /// Which of `sizes` counts the runs that make up `run_total` elements.
        run_axis: u32,
        run_total: u32,
    }
}

kernels! {
    CONVOLVE: ConvolutionArgs, 128 =
        c"convolve_f32_chunks" c"convolve_f32_planes"
        c"convolve_f32_chunks_narrow" c"convolve_f32_planes_narrow"
        c"convolve_f32_ragged"
        c"convolve_f16_chunks" c"convolve_f16_planes"
        c"convolve_f16_chunks_narrow" c"convolve_f16_planes_narrow"
        c"convolve_f16_ragged"
        c"convolve_bf16_chunks" c"convolve_bf16_planes"
        c"convolve_bf16_chunks_narrow" c"convolve_bf16_planes_narrow"
        c"convolve_bf16_ragged"
        c"convolve_f64_ragged";
    FILTER_GRADIENT: ConvolutionArgs, 128 =
        c"filter_gradient_f32_chunks" c"filter_gradient_f32_planes"
        c"filter_gradient_f32_chunks_narrow" c"filter_gradient_f32_planes_narrow"
        c"filter_gradient_f32_ragged"
        c"filter_gradient_f16_chunks" c"filter_gradient_f16_planes"
        c"filter_gradient_f16_chunks_narrow" c"filter_gradient_f16_planes_narrow"
        c"filter_gradient_f16_ragged"
        c"filter_gradient_bf16_chunks" c"filter_gradient_bf16_planes"
        c"filter_gradient_bf16_chunks_narrow" c"filter_gradient_bf16_planes_narrow"
        c"filter_gradient_bf16_ragged"
        c"filter_gradient_f64_ragged";
    DEPTHWISE: ConvolutionArgs, 256 = c"convolve_depthwise_f32" c"convolve_depthwise_f64";
    DIRECT: ConvolutionArgs, 256 = c"convolve_direct_f32" c"convolve_direct_f64";
    DIRECT_FILTER_GRADIENT: ConvolutionArgs, 256 =
        c"filter_gradient_direct_f32" c"filter_gradient_direct_f64";
    FINISH: ConvolutionArgs, 256 = c"finish_slices_f32" c"finish_slices_f64";
    PACK_FILTER: PackArgs, 256 = c"pack_filter_16" c"pack_filter_32" c"pack_filter_64";
}
