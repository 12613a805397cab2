//! Pooling in one to three dimensions, and its gradient.

use super::image::{Image, ImageThreads};
use super::reduction::{MAP_SKIP_NAN, MERGE_LARGEST, Reduction};
use super::walk::lanes;
use super::{Blend, Operand, check_nan_option, ensure_alike};
use crate::prelude::*;
use crate::tensor::MAX_RANK;

kernel_args! {
    "pooling";
    const POOL_WITH_PADDING: u32 = 0;
    const POOL_WITHOUT_PADDING: u32 = 1;
    const POOL_MAX: u32 = 2;
    const POOL_MAX_OR_NAN: u32 = 3;
    ---
    struct PoolingArgs {
        threads: ImageThreads,
        x: Image,
        y: Image,
        /// With the strides of x and y.
        dx: u64,
        dy: u64,
        steps: [Divisor; 3],
        window: [i32; 3],
        padding: [i32; 3],
        alpha: f64,
        beta: f64,
        /// The elements that a thread loads at once, along C and along W. One of the two is 1.
        channel_lanes: u32,
        row_lanes: u32,
        element: u32,
        mode: u32,
    }
}

kernels! {
    POOLING: PoolingArgs, 256 =
        c"pooling_f32" c"pooling_f64";
    POOLING_GRADIENT: PoolingArgs, 256 =
        c"pooling_gradient_f32" c"pooling_gradient_f64";
}

const MAX_SPATIAL: usize = MAX_RANK - 2;

/// From this many elements, a window is better shared among threads.
const LARGE_WINDOW: f64 = 32.0;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pooling {
    mode: cudnnPoolingMode_t,
    nan: cudnnNanPropagation_t,
    rank: usize,
    window: [i32; MAX_SPATIAL],
    padding: [i32; MAX_SPATIAL],
    steps: [i32; MAX_SPATIAL],
}

impl Default for Pooling {
    fn default() -> Self {
        let (mode, nan, zeros) = (CUDNN_POOLING_MAX, CUDNN_NOT_PROPAGATE_NAN, [0; MAX_SPATIAL]);
        Self { mode, nan, rank: 0, window: zeros, padding: zeros, steps: zeros }
    }
}

descriptor!(
    PoolingDesc = Pooling as cudnnPoolingDescriptor_t,
    cudnnCreatePoolingDescriptor,
    cudnnDestroyPoolingDescriptor
);

impl Pooling {
    /// The slices have one length, of at most [`MAX_SPATIAL`].
    fn new(
        mode: cudnnPoolingMode_t,
        nan: cudnnNanPropagation_t,
        lists @ [window, _, steps]: [&[i32]; 3],
    ) -> Result<Self> {
        let known = (0..=CUDNN_POOLING_MAX_DETERMINISTIC.0).contains(&mode.0);
        ensure_valid(known, "there is no such mode")?;
        check_nan_option(nan)?;
        let positive = window.iter().chain(steps).all(|&it| it > 0);
        ensure_valid(positive, "a window's size or stride is not positive")?;
        let rank = window.len();
        let [window, padding, steps] =
            lists.map(|list| std::array::from_fn(|axis| list.get(axis).copied().unwrap_or(0)));
        Ok(Self { mode, nan, rank, window, padding, steps })
    }

    fn check_rank(&self, tensor: &Tensor) -> Result<()> {
        let fits = self.rank > 0 && tensor.rank() == self.rank + 2;
        ensure_valid(fits, "the window and the tensor have different numbers of dimensions")
    }

    fn output_sizes(&self, x: &Tensor, rank: i32) -> Result<Vec<i32>> {
        self.check_rank(x)?;
        ensure_valid(rank as usize == x.rank(), "the tensor has another number of dimensions")?;
        let mut sizes = Vec::from_iter(x.sizes().iter().map(|&size| size as i32));
        for (axis, size) in sizes[2..].iter_mut().enumerate() {
            let padded = i64::from(*size) + 2 * i64::from(self.padding[axis]);
            let room = padded - i64::from(self.window[axis]);
            ensure_valid(room >= 0, "the window is larger than the padded input")?;
            let outputs = i32::try_from(1 + room / i64::from(self.steps[axis]));
            *size = outputs.map_err(|_| Error::unsupported("a size of the output overflows"))?;
        }
        Ok(sizes)
    }

    /// y's spatial sizes are free. ONNX Runtime makes them larger or smaller than `output_sizes`,
    /// for `ceil_mode` and for padding that differs between the sides.
    fn args(&self, x: &Operand, blend: Blend, y: &Operand) -> Result<PoolingArgs> {
        self.check_rank(&x.tensor)?;
        self.check_rank(&y.tensor)?;
        ensure_valid(x.sizes()[..2] == y.sizes()[..2], "x and y differ in N or C")?;
        ensure_valid(x.element == y.element, "the tensors' types differ")?;
        let images = [Image::of(x)?, Image::of(y)?];
        let spatial = |list: [i32; MAX_SPATIAL], absent| -> [i32; 3] {
            std::array::from_fn(|axis| {
                (axis + self.rank).checked_sub(3).map_or(absent, |it| list[it])
            })
        };
        Ok(PoolingArgs {
            x: images[0],
            y: images[1],
            steps: spatial(self.steps, 1).map(|step| Divisor::new(step as u64)),
            window: spatial(self.window, 1),
            padding: spatial(self.padding, 0),
            alpha: blend.alpha,
            beta: blend.beta,
            element: x.element as u32,
            mode: match self.mode {
                CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING => POOL_WITH_PADDING,
                CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING => POOL_WITHOUT_PADDING,
                _ if self.nan == CUDNN_PROPAGATE_NAN => POOL_MAX_OR_NAN,
                _ => POOL_MAX,
            },
            ..PoolingArgs::default()
        })
    }

    /// If every window lies within x: x and y with the window's dimensions after their own.
    fn as_reduction(&self, x: &Operand, y: &Operand) -> Option<[Operand; 2]> {
        let (mut sizes, mut strides) = (y.sizes().to_vec(), x.tensor.strides().to_vec());
        for axis in 0..self.rank {
            let (window, step) = (i64::from(self.window[axis]), i64::from(self.steps[axis]));
            let end = (sizes[2 + axis] - 1) * step + window;
            if self.padding[axis] != 0 || end > x.sizes()[2 + axis] {
                return None;
            }
            sizes.push(window);
            strides.push(strides[2 + axis]);
            strides[2 + axis] = strides[2 + axis].checked_mul(step)?;
        }
        let extended = |list: &[i64]| [list, &vec![1; self.rank]].concat();
        let windows = Tensor::new(x.tensor.data_type, &sizes, &strides);
        let (sizes, strides) = (extended(y.sizes()), extended(y.tensor.strides()));
        let results = Tensor::new(y.tensor.data_type, &sizes, &strides);
        Some([Operand::new(&windows, x.address).ok()?, Operand::new(&results, y.address).ok()?])
    }

    fn forward(&self, call: &mut Call, x: Operand, blend: Blend, y: Operand) -> Result<()> {
        let mut args = self.args(&x, blend, &y)?;
        let is_large = args.window.into_iter().map(f64::from).product::<f64>() >= LARGE_WINDOW;
        if is_large && let Some([x, y]) = self.as_reduction(&x, &y) {
            let largest = |map| Reduction { merge: MERGE_LARGEST, map, ..Reduction::default() };
            let reduction = match args.mode {
                POOL_MAX => largest(MAP_SKIP_NAN),
                POOL_MAX_OR_NAN => largest(0),
                _ => Reduction { averages: true, ..Reduction::sum() },
            };
            return reduction.run(call, x, blend, y);
        }
        let (size, lanes) = (x.element.size(), lanes(x.element) as u32);
        (args.channel_lanes, args.row_lanes) = match [args.x.strides[1], args.y.strides[1]] {
            steps if steps == [size; 2] => (lanes, 1),
            _ if args.x.strides[4] == size => (1, lanes),
            _ => (1, 1),
        };
        args.threads = args.y.threads(args.y.sizes[1].div_ceil(args.channel_lanes.into()));
        call.launch_threads(kernel::for_type(POOLING, x.element), args.threads.count, args)
    }
}

exports! {
    via "host"
    cudnnSetPooling2dDescriptor(
        pooling: PoolingDesc, mode: cudnnPoolingMode_t, nan: cudnnNanPropagation_t, height: i32,
        width: i32, h_padding: i32, w_padding: i32, h_step: i32, w_step: i32,
    ) => pooling.set(|| {
        Pooling::new(mode, nan, [&[height, width], &[h_padding, w_padding], &[h_step, w_step]])
    });
    cudnnSetPoolingNdDescriptor(
        pooling: PoolingDesc, mode: cudnnPoolingMode_t, nan: cudnnNanPropagation_t, rank: i32,
        window: In<i32>, padding: In<i32>, steps: In<i32>,
    ) => pooling.set(|| {
        ensure_valid(rank > 0, "the number of dimensions is not positive")?;
        ensure_supported(rank as usize <= MAX_SPATIAL, "a window has at most 6 dimensions")?;
        // SAFETY: each array has `rank` elements.
        let read = |array| unsafe { read_array(array, rank as usize) };
        Pooling::new(mode, nan, [&read(window)?, &read(padding)?, &read(steps)?])
    });
    cudnnGetPooling2dDescriptor(
        pooling: PoolingDesc, mode: Out<cudnnPoolingMode_t>, nan: Out<cudnnNanPropagation_t>,
        height: Out<i32>, width: Out<i32>, h_padding: Out<i32>, w_padding: Out<i32>,
        h_step: Out<i32>, w_step: Out<i32>,
    ) => {
        let pooling = pooling.get()?;
        mode.write(pooling.mode)?;
        nan.write(pooling.nan)?;
        let values = [pooling.window, pooling.padding, pooling.steps].map(|it| [it[0], it[1]]);
        let outputs = [height, width, h_padding, w_padding, h_step, w_step];
        outputs.iter().zip(values.as_flattened()).try_for_each(|(output, &it)| output.write(it))
    };
    cudnnGetPoolingNdDescriptor(
        pooling: PoolingDesc, requested: i32, mode: Out<cudnnPoolingMode_t>,
        nan: Out<cudnnNanPropagation_t>, rank: Out<i32>, window: Out<i32>, padding: Out<i32>,
        steps: Out<i32>,
    ) => {
        let pooling = pooling.get()?;
        ensure_supported(requested <= CUDNN_DIM_MAX, "a tensor has at most 8 dimensions")?;
        mode.write(pooling.mode)?;
        nan.write(pooling.nan)?;
        rank.write(pooling.rank as i32)?;
        let count = pooling.rank.min(requested.max(0) as usize);
        let lists = [(window, pooling.window), (padding, pooling.padding), (steps, pooling.steps)];
        // SAFETY: each array has `requested` elements.
        lists.into_iter().try_for_each(|(array, it)| unsafe {
            write_array(array, it.into_iter().take(count))
        })
    };
    cudnnGetPoolingNdForwardOutputDim(
        pooling: PoolingDesc, x: TensorDesc, rank: i32, sizes: Out<i32>,
    ) => {
        let found = pooling.get()?.output_sizes(&x.get()?, rank)?;
        // SAFETY: the array has `rank` elements, and so has `found`.
        unsafe { write_array(sizes, found) }
    };
    cudnnGetPooling2dForwardOutputDim(
        pooling: PoolingDesc, x: TensorDesc, n: Out<i32>, c: Out<i32>, h: Out<i32>, w: Out<i32>,
    ) => {
        let found = pooling.get()?.output_sizes(&x.get()?, 4)?;
        [n, c, h, w].iter().zip(found).try_for_each(|(output, size)| output.write(size))
    };
}

exports! {
    via "own"
    cudnnPoolingForward(
        handle: Handle, pooling: PoolingDesc, alpha: Factor, x_desc: TensorDesc, x: DevicePtr,
        beta: Factor, y_desc: TensorDesc, y: DevicePtr,
    ) => Call::run(handle, |call| {
        let (x, y) = (Operand::read(x_desc, x)?, Operand::read(y_desc, y)?);
        ensure_valid(x.element == y.element, "the tensors' types differ")?;
        pooling.get()?.forward(call, x, Blend::read(alpha, beta, y.element)?, y)
    });
    cudnnPoolingBackward(
        handle: Handle, pooling: PoolingDesc, alpha: Factor, y_desc: TensorDesc, y: DevicePtr,
        dy_desc: TensorDesc, dy: DevicePtr, x_desc: TensorDesc, x: DevicePtr, beta: Factor,
        dx_desc: TensorDesc, dx: DevicePtr,
    ) => Call::run(handle, |call| {
        let (dx, dy) = (Operand::read(dx_desc, dx)?, Operand::read(dy_desc, dy)?);
        let mut args = pooling.get()?.args(&dx, Blend::read(alpha, beta, dx.element)?, &dy)?;
        (args.dx, args.dy) = (dx.address, dy.address);
        args.threads = args.x.threads(args.x.sizes[1]);
        // An average's gradient depends on neither x nor y, so they may be null.
        if args.mode >= POOL_MAX {
            let (x, y) = (Operand::read(x_desc, x)?, Operand::read(y_desc, y)?);
            ensure_alike(&dx, &[x]).and(ensure_alike(&dy, &[y]))?;
            let alike = x.is_laid_out_as(&dx) && y.is_laid_out_as(&dy);
            ensure_valid(alike, "a tensor's strides differ from its gradient's")?;
            (args.x.address, args.y.address) = (x.address, y.address);
        }
        let kernel = kernel::for_type(POOLING_GRADIENT, dx.element);
        call.launch_threads(kernel, args.threads.count, args)
    });
}
