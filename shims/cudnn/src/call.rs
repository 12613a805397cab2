//! One call's work on the GPU: its stream, its workspace and its launches.

use shimforge_common::code_object::CodeObject;
use shimforge_common::gpu::{Entered, PerGpu};
use shimforge_common::own_kernels::OwnKernels;
use shimforge_common::pointer::Stream;
use shimforge_common::scratch::{Buffer, CallScratch};
use shimforge_kernels::{Plan, Target};

use crate::kernel::{GRID_WIDTH, Kernel};
use crate::prelude::*;

/// The name of the only route, for the log and the statistics.
const ROUTE: &str = "own";

/// What each piece of a workspace is aligned to.
const ALIGNMENT: u64 = 256;

pub(crate) struct Call<'call> {
    pub stream: Stream,
    blas: &'static OwnKernels,
    kernels: &'static CodeObject,
    workspace: Buffer,
    scratch: CallScratch<'call>,
    _entered: Entered,
}

impl<'call> Call<'call> {
    /// Runs `work` with the handle's GPU current, and gives the route.
    pub(crate) fn run<Declared>(
        handle: Handle<'call, Declared>,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<&'static str> {
        Self::run_with(handle, (DevicePtr::NULL, 0), work)
    }

    /// Like [`Call::run`], with the application's workspace and its size.
    pub(crate) fn run_with<Declared>(
        handle: Handle<'call, Declared>,
        (address, bytes): (DevicePtr, usize),
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<&'static str> {
        static KERNELS: PerGpu<CodeObject> = PerGpu::new();
        let state = handle.state()?;
        let load = || CodeObject::new(state.gpu, "kernels/cudnn", []);
        let mut call = Self {
            _entered: state.gpu.enter()?,
            stream: state.stream(),
            blas: OwnKernels::of(state.gpu),
            kernels: KERNELS.get_or_init(state.gpu, load),
            workspace: Buffer::aligned(address, bytes),
            scratch: CallScratch::new(&state.scratch),
        };
        work(&mut call).map(|()| ROUTE)
    }

    pub(crate) fn target(&self) -> &'static Target {
        &self.blas.target
    }

    /// Device memory for the rest of the call: from the application's workspace while that lasts,
    /// and then ours. So no result depends on the workspace's size.
    pub(crate) fn take(&mut self, bytes: u64) -> Result<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        let buffer = self.scratch.take(&mut self.workspace, self.stream, bytes as usize)?;
        Ok(buffer.address.untyped().address())
    }

    /// Enqueues at least `blocks` blocks. A kernel gets its number from `block_index`, and must
    /// ignore any beyond those it needs.
    pub(crate) fn launch<A: Copy>(&self, kernel: Kernel<A>, blocks: u64, args: A) -> Result<()> {
        if blocks == 0 {
            return Ok(());
        }
        let rows = blocks.div_ceil(GRID_WIDTH);
        ensure_supported(rows <= Target::GRID_LIMIT[1].into(), "the tensors are too large")?;
        let sizes = [[blocks.min(GRID_WIDTH) as u32, rows as u32, 1], [kernel.threads, 1, 1]];
        // SAFETY: `kernels!` gives each kernel its parameter's type. The addresses in that are
        // the application's tensors, or pieces from `take`, which outlast the kernel.
        unsafe { self.kernels.launch_by_name(kernel.name, sizes, args, self.stream) }
    }

    /// Enqueues at least `threads` threads, which `global_index` numbers.
    pub(crate) fn launch_threads<A: Copy>(
        &self,
        kernel: Kernel<A>,
        threads: u64,
        args: A,
    ) -> Result<()> {
        self.launch(kernel, threads.div_ceil(kernel.threads.into()), args)
    }

    /// Enqueues a plan of the BLAS kernels, with the `scratch` that [`Plan::launches`] takes.
    pub(crate) fn enqueue(&self, plan: &Plan, scratch: Option<u64>) -> Result<()> {
        // SAFETY: as in `launch`.
        unsafe { self.blas.enqueue(plan, scratch, self.stream) }
    }
}

/// What plans for a handle's GPU are made for.
pub(crate) fn target<Declared>(handle: Handle<Declared>) -> Result<&'static Target> {
    Ok(&OwnKernels::of(handle.state()?.gpu).target)
}

/// The size of a workspace, at any address, from which [`Call::take`] can cut these pieces.
pub(crate) fn workspace_size(pieces: impl IntoIterator<Item = u64>) -> usize {
    let total: u64 = pieces.into_iter().map(|bytes| bytes.next_multiple_of(ALIGNMENT)).sum();
    if total == 0 { 0 } else { (total + ALIGNMENT) as usize }
}
