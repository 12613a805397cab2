//! The BLAS kernels of `shimforge-kernels`, from `kernels/<gfx>.hsaco` beside this library.

use std::sync::atomic::{AtomicBool, Ordering};

use shimforge_common::code_object::CodeObject;
use shimforge_common::gpu::Gpu;
use shimforge_kernels::{Kernel, Launch};

use crate::pointer::Stream;
use crate::status::{ErrorKind, Result};

/// All kernels are resolved when a handle is made. `cublasCreate` must report a lack of memory,
/// and a GEMM's route depends on whether the code object is usable.
pub(crate) struct OwnKernels {
    object: CodeObject,
    is_loaded: AtomicBool,
}

impl OwnKernels {
    pub(crate) fn new(gpu: &'static Gpu) -> Self {
        let names = Kernel::ALL.iter().map(|kernel| kernel.c_name());
        Self { object: CodeObject::new(gpu, "kernels", names), is_loaded: false.into() }
    }

    /// The GPU must be current. Only a lack of memory is an error here.
    pub(crate) fn load(&self) -> Result<()> {
        match self.object.preload() {
            Ok(()) => self.is_loaded.store(true, Ordering::Release),
            Err(error) if error.kind == ErrorKind::NoMemory => return Err(error),
            Err(_) => {}
        }
        Ok(())
    }

    pub(crate) fn get(&self) -> Result<&Self> {
        if self.is_loaded.load(Ordering::Acquire) {
            Ok(self)
        } else {
            Err(self.object.last_failure())
        }
    }

    pub(crate) fn launch(&self, launch: &Launch, stream: Stream) -> Result<()> {
        let Launch { kernel, grid, block, args } = *launch;
        // SAFETY: every kernel takes one `Args`, which holds the call's operands and scratch.
        unsafe { self.object.launch(kernel as usize, [grid, block], args, stream) }
    }
}
