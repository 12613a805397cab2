//! Handles.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use shimforge_common::gpu::Gpu;
use shimforge_common::pointer::Stream;
use shimforge_common::scratch::Scratch;
use shimforge_common::{handle, handle_kind};

use crate::prelude::*;

/// About how much scratch memory is kept for calls whose workspace is absent or too small.
const SCRATCH_BYTES: usize = 64 << 20;

pub(crate) type Handle<'call, Declared = cudnnHandle_t> = handle::Handle<'call, State, Declared>;

pub(crate) struct State {
    pub gpu: &'static Gpu,
    pub scratch: Arc<Scratch>,
    stream: AtomicUsize,
}

handle_kind!(
    State as cudnnHandle_t,
    refusal: Error::invalid("the handle is null, destroyed or not ours"),
);

impl State {
    fn new() -> Result<Self> {
        let gpu = Gpu::current()?;
        Ok(Self { gpu, scratch: gpu.scratch(SCRATCH_BYTES), stream: AtomicUsize::default() })
    }

    pub(crate) fn stream(&self) -> Stream {
        // SAFETY: `cudnnSetStream` stored it, and the application keeps a handle's stream alive for
        // the calls that use it.
        unsafe { Stream::from_address(self.stream.load(Relaxed)) }
    }
}

exports! {
    via "host"
    cudnnCreate(handle: Out<Handle>) => Handle::create(handle, State::new);
    // SAFETY: this call borrows nothing from the handle, and the API forbids a concurrent one.
    cudnnDestroy(handle: Handle) => unsafe { handle.destroy_unless_null() };
    cudnnSetStream(handle: Handle, stream: Stream) =>
        handle.state().map(|state| state.stream.store(stream.address(), Relaxed));
    cudnnGetStream(handle: Handle, stream: Out<Stream>) => stream.write(handle.state()?.stream());
}
