//! Affine grids and bilinear sampling, with their gradients.

use super::image::{Image, ImageThreads};
use super::pointwise::{copy, fill};
use super::reduction::Reduction;
use super::tiling::{TILE_THREADS, enough_blocks};
use super::{Blend, Operand, check_compute_type, ensure_alike};
use crate::prelude::*;
use crate::tensor::address;

kernel_args! {
    "spatial_transformer";
    ---
    /// The grid is `[N][height][width][2]`, and theta is `[N][2][3]`.
    struct AffineGridArgs {
        width: Divisor,
        height: Divisor,
        /// From one pixel to the next, along x and y.
        steps: [f64; 2],
        count: u64,
        grid: u64,
        theta: u64,
        /// If it is not null, the grid is a gradient, and this gets its products with x, y and 1.
        terms: u64,
        element: u32,
        element_size: u32,
    }
    struct SamplerArgs {
        threads: ImageThreads,
        x: Image,
        /// The output, or its gradient.
        y: Image,
        /// Null, or zeroed accumulators for x's gradient.
        dx: Image,
        grid: u64,
        /// Each thread's part of the grid's gradient, as `[point][thread][2]` accumulators.
        grid_sums: u64,
        alpha: f64,
        beta: f64,
        element: u32,
        element_size: u32,
    }
}

kernels! {
    AFFINE_GRID: AffineGridArgs, 256 =
        c"affine_grid_f32" c"affine_grid_f64";
    SAMPLER: SamplerArgs, 256 =
        c"sampler_f32" c"sampler_f64";
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Transformer {
    data_type: cudnnDataType_t,
    /// The output's N, C, H and W. They are zero if it has another number of dimensions.
    sizes: [i32; 4],
}

impl Default for Transformer {
    fn default() -> Self {
        Self { data_type: CUDNN_DATA_FLOAT, sizes: [0; 4] }
    }
}

descriptor!(
    TransformerDesc = Transformer as cudnnSpatialTransformerDescriptor_t,
    cudnnCreateSpatialTransformerDescriptor,
    cudnnDestroySpatialTransformerDescriptor
);

fn packed(data_type: cudnnDataType_t, sizes: &[i64], data: DevicePtr) -> Result<Operand> {
    Operand::new(&Tensor::packed(data_type, CUDNN_TENSOR_NCHW, sizes), address(data)?)
}

impl Transformer {
    /// The grid, as `[N][H][W][2]`.
    fn grid(&self, data: DevicePtr) -> Result<Operand> {
        let [n, _, h, w] = self.sizes.map(i64::from);
        ensure_supported(n > 0 && h > 0 && w > 0, "the transformer must have 4 positive sizes")?;
        packed(self.data_type, &[n, h, w, 2], data)
    }
}

fn launch_affine_grid(call: &Call, grid: &Operand, theta: u64, terms: u64) -> Result<()> {
    let [height, width] = [1, 2].map(|axis| grid.sizes()[axis] as u64);
    let args = AffineGridArgs {
        width: Divisor::new(width),
        height: Divisor::new(height),
        steps: [width, height].map(|size| 2.0 / (size - 1).max(1) as f64),
        count: grid.tensor.count(),
        grid: grid.address,
        theta,
        terms,
        element: grid.element as u32,
        element_size: grid.element.size() as u32,
    };
    call.launch_threads(kernel::for_type(AFFINE_GRID, grid.element), args.count, args)
}

/// The grid has y's sizes, whatever the descriptor says.
fn sampler_args(call: &Call, x: &Operand, grid: DevicePtr, y: &Operand) -> Result<SamplerArgs> {
    ensure_supported(x.tensor.rank() == 4 && y.tensor.rank() == 4, "the tensors must be 4-D")?;
    ensure_valid(x.sizes()[..2] == y.sizes()[..2], "x and y differ in N or C")?;
    ensure_valid(x.element == y.element, "the tensors' types differ")?;
    let output = Image::of(y)?;
    let enough = enough_blocks(call.target().compute_units()) * u64::from(TILE_THREADS);
    let groups = enough.div_ceil(output.threads(1).count).min(output.sizes[1]);
    Ok(SamplerArgs {
        threads: output.threads(groups),
        x: Image::of(x)?,
        y: output,
        grid: address(grid)?,
        element: x.element as u32,
        element_size: x.element.size() as u32,
        ..SamplerArgs::default()
    })
}

exports! {
    via "host"
    cudnnSetSpatialTransformerNdDescriptor(
        transformer: TransformerDesc, sampler: cudnnSamplerType_t, data_type: cudnnDataType_t,
        rank: i32, sizes: In<i32>,
    ) => transformer.set(|| {
        ensure_valid(sampler == CUDNN_SAMPLER_BILINEAR, "there is no such sampler")?;
        ensure_supported(data_type != CUDNN_DATA_INT8, "int8 cannot be sampled")?;
        check_compute_type(data_type)?;
        // SAFETY: the array has `rank` elements.
        let sizes = unsafe { read_array(sizes, if rank == 4 { 4 } else { 0 }) }?;
        Ok(Transformer { data_type, sizes: sizes.try_into().unwrap_or_default() })
    });
}

exports! {
    via "own"
    cudnnSpatialTfGridGeneratorForward(
        handle: Handle, transformer: TransformerDesc, theta: DevicePtr, grid: DevicePtr,
    ) => Call::run(handle, |call| {
        launch_affine_grid(call, &transformer.get()?.grid(grid)?, address(theta)?, 0)
    });
    cudnnSpatialTfGridGeneratorBackward(
        handle: Handle, transformer: TransformerDesc, d_grid: DevicePtr, d_theta: DevicePtr,
    ) => Call::run(handle, |call| {
        let d_grid = transformer.get()?.grid(d_grid)?;
        let sizes = d_grid.sizes();
        let d_theta = packed(d_grid.tensor.data_type, &[sizes[0], 1, 6], d_theta)?;
        let terms = d_grid.accumulators(call, &[sizes[0], sizes[1] * sizes[2], 6])?;
        launch_affine_grid(call, &d_grid, 0, terms.address)?;
        Reduction::sum().run(call, terms, Blend::REPLACE, d_theta)
    });
    cudnnSpatialTfSamplerForward(
        handle: Handle, transformer: TransformerDesc, alpha: Factor, x_desc: TensorDesc,
        x: DevicePtr, grid: DevicePtr, beta: Factor, y_desc: TensorDesc, y: DevicePtr,
    ) => Call::run(handle, |call| {
        transformer.get()?;
        let (x, y) = (Operand::read(x_desc, x)?, Operand::read(y_desc, y)?);
        let args = sampler_args(call, &x, grid, &y)?;
        let Blend { alpha, beta } = Blend::read(alpha, beta, y.element)?;
        let kernel = kernel::for_type(SAMPLER, x.element);
        call.launch_threads(kernel, args.threads.count, SamplerArgs { alpha, beta, ..args })
    });
    cudnnSpatialTfSamplerBackward(
        handle: Handle, transformer: TransformerDesc, alpha: Factor, x_desc: TensorDesc,
        x: DevicePtr, beta: Factor, dx_desc: TensorDesc, dx: DevicePtr, grid_alpha: Factor,
        dy_desc: TensorDesc, dy: DevicePtr, grid: DevicePtr, grid_beta: Factor, d_grid: DevicePtr,
    ) => Call::run(handle, |call| {
        transformer.get()?;
        let (x, dx) = (Operand::read(x_desc, x)?, Operand::read(dx_desc, dx)?);
        ensure_alike(&x, &[dx])?;
        let args = sampler_args(call, &x, grid, &Operand::read(dy_desc, dy)?)?;
        let blend = Blend::read(alpha, beta, x.element)?;
        let grid_blend = Blend::read(grid_alpha, grid_beta, x.element)?;
        let [points, groups] = [args.y.threads(1).count, args.threads.sizes[1].value];
        let d_grid = packed(x.tensor.data_type, &[points as i64, 1, 2], d_grid)?;
        let grid_sums = x.accumulators(call, &[points as i64, groups as i64, 2])?;
        let sums = x.accumulators(call, x.sizes())?;
        fill(call, 0.0, sums)?;
        let args = SamplerArgs { dx: Image::of(&sums)?, grid_sums: grid_sums.address, ..args };
        let kernel = kernel::for_type(SAMPLER, x.element);
        call.launch_threads(kernel, args.threads.count, args)?;
        copy(call, sums, blend, dx)?;
        Reduction::sum().run(call, grid_sums, grid_blend, d_grid)
    });
}
