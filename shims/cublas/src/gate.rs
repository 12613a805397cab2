//! Whether a handle's products may take the [express path](crate::blas::express).
//!
//! Only the thread that owns the handle's engine opens the gate, or passes through it. Other
//! threads bar it, in a word of their own, which the owner's opening cannot overwrite.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

use shimforge_rocm::rocblas::rocblas_handle;

use crate::backend::hip;
use crate::backend::rocblas_handles::Rocblas;
use crate::context::SharedContext;
use crate::device::Device;
use crate::pointer::Ptr;
use crate::{report, thread};

/// Added to a thread's number where there are several GPUs.
const CHECK_DEVICE: usize = 1;

#[derive(Default)]
pub struct Gate {
    /// `key` while the owner has left the handle's context as `bound`, and otherwise zero.
    open: AtomicUsize,
    /// Whether another thread may have changed the context since `bound` was copied from it.
    barred: AtomicBool,
    /// The owner while `rocblas` is set to `bound`, and otherwise zero.
    key: AtomicUsize,
    rocblas: AtomicUsize,
    ordinal: AtomicI32,
    bound: SharedContext,
}

impl Gate {
    /// For the owner. It opens if `rocblas` is set to `context`, with scalars on the host.
    pub fn try_open(&self, device: &Device, rocblas: &Rocblas, context: &SharedContext) {
        // A change that the copy below misses sets the bar again after this.
        if self.barred.load(Relaxed) {
            self.barred.swap(false, Acquire);
        }
        self.bound.copy_from(context);
        let bound = self.bound.load();
        let handle = rocblas.bound_to(bound).filter(|_| !bound.device_scalars);
        let key = handle.map_or(0, |handle| {
            self.rocblas.store(handle.expose_provenance(), Relaxed);
            self.ordinal.store(device.ordinal, Relaxed);
            thread::id() | if device.only { 0 } else { CHECK_DEVICE }
        });
        self.key.store(key, Relaxed);
        self.open.store(key, Relaxed);
    }

    /// For the owner, before it does anything else with its rocBLAS handle.
    pub fn lock(&self) {
        self.key.store(0, Relaxed);
        self.open.store(0, Relaxed);
    }

    /// For any thread, after it has changed the handle. PyTorch sets the stream and the workspace
    /// before every product, which leaves the context as it was.
    #[inline(always)]
    pub fn follow(&self, context: &SharedContext) {
        let key = self.key.load(Relaxed);
        if key & !CHECK_DEVICE == thread::id() {
            self.open.store(if self.bound.equals(context) { key } else { 0 }, Relaxed);
        } else {
            self.barred.store(true, Release);
        }
    }

    /// rocBLAS's handle, if this thread may call it straight away, and no log is to hear of it.
    #[inline(always)]
    pub fn pass(&self) -> Option<rocblas_handle> {
        let difference = self.open.load(Relaxed) ^ thread::id();
        let is_open =
            difference == 0 || (difference == CHECK_DEVICE && hip::is_current(&self.ordinal));
        (is_open && !(self.barred.load(Relaxed) | report::is_watched()))
            .then(|| Ptr(self.rocblas.load(Relaxed)).raw())
    }
}
