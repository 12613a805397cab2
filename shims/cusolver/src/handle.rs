//! Handles, and the objects that hold a routine's options.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::sync::{Arc, Mutex};

use shimforge_common::gpu::Gpu;
use shimforge_common::handle;
use shimforge_common::handle_kind;
use shimforge_common::own_kernels::OwnKernels;
use shimforge_common::pointer::{Out, Stream};
use shimforge_common::rocblas::Rocblas;
use shimforge_common::scratch::Scratch;
use shimforge_common::status::{Error, Result, ensure_supported, ensure_valid};

use crate::cuda::*;

/// About how much scratch memory is kept for the routines that are given no workspace size.
const SCRATCH_BYTES: usize = 64 << 20;

pub(crate) type Handle<'call> = handle::Handle<'call, State>;

/// Threads may share a handle.
pub(crate) struct State {
    pub gpu: &'static Gpu,
    pub kernels: &'static OwnKernels,
    pub scratch: Arc<Scratch>,
    /// One set for each concurrent call, made when a call first needs rocSOLVER.
    pub idle: Mutex<Vec<Rocblas>>,
    stream: AtomicUsize,
    hints: [AtomicI32; 3],
}

handle_kind!(
    State as cusolverDnHandle_t,
    refusal: Error::uninitialised("the handle is null, destroyed or not ours"),
);

/// Settings that permit NVIDIA's library to trade accuracy or repeatability for speed. They are
/// kept and reported, and no routine makes use of the permission.
#[derive(Clone, Copy)]
pub(crate) enum Hint {
    Deterministic,
    Math,
    Emulation,
}

impl Hint {
    /// The default comes first.
    fn values(self) -> &'static [i32] {
        match self {
            Self::Deterministic => &[1, 2],
            Self::Math => &[1, 2, 4, 6],
            Self::Emulation => &[0, 1, 2],
        }
    }
}

impl State {
    pub(crate) fn new() -> Result<Self> {
        let gpu = Gpu::current()?;
        let kernels = OwnKernels::of(gpu);
        let hints = [Hint::Deterministic, Hint::Math, Hint::Emulation];
        let (idle, stream) = Default::default();
        let (scratch, hints) = (gpu.scratch(SCRATCH_BYTES), hints.map(|it| it.values()[0].into()));
        Ok(Self { gpu, kernels, scratch, idle, stream, hints })
    }

    pub(crate) fn stream(&self) -> Stream {
        // SAFETY: `set_stream` stored it, and the application keeps a handle's stream alive for
        // the calls that use it.
        unsafe { Stream::from_address(self.stream.load(Relaxed)) }
    }

    pub(crate) fn set_stream(&self, stream: Stream) {
        self.stream.store(stream.address(), Relaxed);
    }

    pub(crate) fn hint(&self, hint: Hint) -> i32 {
        self.hints[hint as usize].load(Relaxed)
    }

    pub(crate) fn set_hint(&self, hint: Hint, value: i32) -> Result<()> {
        ensure_valid(hint.values().contains(&value), "there is no such mode")?;
        self.hints[hint as usize].store(value, Relaxed);
        Ok(())
    }
}

/// The options of the 64-bit API. They choose among NVIDIA's algorithms, so none is kept.
pub(crate) struct Params;

handle_kind!(Params as cusolverDnParams_t, refusal: Error::invalid("the params are not live"));

/// The options of a Jacobi routine. The routines always converge to full precision and sort, which
/// meets any option. Those for one matrix are direct methods, and so make no sweeps.
#[derive(Default)]
pub(crate) struct Jacobi<const IS_SVD: bool> {
    was_batched: AtomicBool,
}

pub(crate) type Syevj<'call> = handle::Handle<'call, Jacobi<false>>;
pub(crate) type Gesvdj<'call> = handle::Handle<'call, Jacobi<true>>;

handle_kind!(Jacobi<false> as syevjInfo_t, refusal: Error::invalid("the syevjInfo is not live"));
handle_kind!(Jacobi<true> as gesvdjInfo_t, refusal: Error::invalid("the gesvdjInfo is not live"));

impl<const IS_SVD: bool> Jacobi<IS_SVD> {
    pub(crate) fn note_call(&self, is_batched: bool) {
        self.was_batched.store(is_batched, Relaxed);
    }

    /// The last call's sweeps, or what they left off the diagonal.
    pub(crate) fn report<T: Copy + Default>(&self, handle: Handle, value: Out<T>) -> Result<()> {
        handle.state()?;
        let reason = "as in NVIDIA's library, a batch has no residual or count of sweeps";
        ensure_supported(!self.was_batched.load(Relaxed), reason)?;
        value.write(T::default())
    }
}
