//! Local response normalisation across channels.

use super::image::{Image, ImageThreads};
use super::{Blend, Operand, ensure_alike};
use crate::prelude::*;

kernel_args! {
    "lrn";
    ---
    /// y = x · (constant + weight · the window's sum of x²) ^ power
    struct LrnArgs {
        threads: ImageThreads,
        x: Image,
        y: Image,
        constant: f64,
        weight: f64,
        power: f64,
        alpha: f64,
        beta: f64,
        window: u32,
        element: u32,
    }
}

kernels! {
    LRN: LrnArgs, 256 =
        c"lrn_f32" c"lrn_f64";
}

/// `CUDNN_LRN_MIN_K` and `CUDNN_LRN_MIN_BETA`.
const MIN_K: f64 = 1e-5;
const MIN_BETA: f64 = 0.01;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Lrn {
    window: u32,
    alpha: f64,
    beta: f64,
    k: f64,
}

impl Default for Lrn {
    fn default() -> Self {
        Self { window: 5, alpha: 1e-4, beta: 0.75, k: 2.0 }
    }
}

descriptor!(
    LrnDesc = Lrn as cudnnLRNDescriptor_t,
    cudnnCreateLRNDescriptor,
    cudnnDestroyLRNDescriptor
);

fn write_if_wanted<T: Copy>(output: Out<T>, value: T) -> Result<()> {
    if output.is_null() { Ok(()) } else { output.write(value) }
}

exports! {
    via "host"
    cudnnSetLRNDescriptor(lrn: LrnDesc, window: u32, alpha: f64, beta: f64, k: f64) => lrn.set(|| {
        let windows = CUDNN_LRN_MIN_N as u32..=CUDNN_LRN_MAX_N as u32;
        ensure_valid(windows.contains(&window), "the window must have 1 to 16 channels")?;
        ensure_valid(k >= MIN_K && beta >= MIN_BETA, "k or beta is too small")?;
        Ok(Lrn { window, alpha, beta, k })
    });
    cudnnGetLRNDescriptor(
        lrn: LrnDesc, window: Out<u32>, alpha: Out<f64>, beta: Out<f64>, k: Out<f64>,
    ) => {
        let lrn = lrn.get()?;
        write_if_wanted(window, lrn.window)?;
        write_if_wanted(alpha, lrn.alpha)?;
        write_if_wanted(beta, lrn.beta)?;
        write_if_wanted(k, lrn.k)
    };
}

exports! {
    via "own"
    cudnnLRNCrossChannelForward(
        handle: Handle, lrn: LrnDesc, mode: cudnnLRNMode_t, alpha: Factor, x_desc: TensorDesc,
        x: DevicePtr, beta: Factor, y_desc: TensorDesc, y: DevicePtr,
    ) => Call::run(handle, |call| {
        ensure_valid(mode == CUDNN_LRN_CROSS_CHANNEL_DIM1, "there is no such mode")?;
        let (x, y) = (Operand::read(x_desc, x)?, Operand::read(y_desc, y)?);
        ensure_alike(&x, &[y])?;
        ensure_supported(x.address != y.address, "LRN cannot work in place")?;
        let (lrn, Blend { alpha, beta }) = (lrn.get()?, Blend::read(alpha, beta, y.element)?);
        let (element, x, y) = (x.element, Image::of(&x)?, Image::of(&y)?);
        let args = LrnArgs {
            threads: y.threads(y.sizes[1]),
            x,
            y,
            constant: lrn.k,
            weight: lrn.alpha / f64::from(lrn.window),
            power: -lrn.beta,
            alpha,
            beta,
            window: lrn.window,
            element: element as u32,
        };
        call.launch_threads(kernel::for_type(LRN, element), args.threads.count, args)
    });
}
