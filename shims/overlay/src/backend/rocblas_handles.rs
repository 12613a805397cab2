//! rocBLAS's handles: one for each stream.
//!
//! `rocblas_set_stream` queries the stream that it replaces. The application may have destroyed
//! that one, and HIP 7 would read its freed memory. So a handle is given a stream only once.

use std::ptr;

use shimforge_rocm::environment;
use shimforge_rocm::rocblas::*;

use super::{call, hip};
use crate::context::Context;
use crate::pointer::Ptr;
use crate::status::{Error, Result};
use crate::workspace::Buffer;

/// Twice the streams in one of PyTorch's pools. A handle holds no device memory.
const MOST_HANDLES: usize = 64;

/// With these a handle is made without device memory, and so can be made under graph capture. It
/// also keeps out of hipBLASLt, where it would take the kernels that we have passed over, wait for
/// the stream to read arrays of pointers, and end the process if a handle could not be made.
const SETTINGS: [(&str, &str); 3] = [
    ("ROCBLAS_USE_HIPBLASLT", "0"),
    ("ROCBLAS_DEVICE_MEMORY_SIZE", "0"),
    ("ROCBLAS_STREAM_ORDER_ALLOC", "0"),
];

pub struct Rocblas {
    /// Never empty. The one that was used last comes first.
    handles: Vec<Handle>,
    /// The context that the first is ready for.
    bound: Option<Context>,
}

impl Rocblas {
    /// rocBLAS always works in a buffer of ours or the application's. Left to itself it frees and
    /// allocates in the middle of calls, which waits for the device and breaks a capture.
    pub fn new(workspace: Buffer) -> Result<Self> {
        let mut handle = Handle::new()?;
        handle.apply(Context { workspace, ..Context::default() })?;
        Ok(Self { handles: vec![handle], bound: None })
    }

    /// The handle, if it is ready for calls in this context.
    pub fn bound_to(&self, context: Context) -> Option<rocblas_handle> {
        (self.bound == Some(context)).then(|| self.handles[0].raw)
    }

    pub fn unbind(&mut self) {
        self.bound = None;
    }

    /// A handle set to `wanted`, which from now on counts as ready for `bound`.
    pub fn bind(&mut self, wanted: Context, bound: Option<Context>) -> Result<rocblas_handle> {
        self.bound = None;
        let on = |stream| self.handles.iter().position(|handle| handle.applied.stream == stream);
        // The null stream is never destroyed, so it can be replaced.
        match on(wanted.stream).or_else(|| on(Ptr::NULL)) {
            Some(index) => self.handles[..=index].rotate_right(1),
            None => {
                self.handles.insert(0, Handle::new()?);
                self.handles.truncate(MOST_HANDLES);
            }
        }
        self.handles[0].apply(wanted)?;
        self.bound = bound;
        Ok(self.handles[0].raw)
    }
}

struct Handle {
    raw: rocblas_handle,
    applied: Context,
}

impl Handle {
    fn new() -> Result<Self> {
        let (mut raw, _relaxed) = (ptr::null_mut(), hip::relax_capture());
        // SAFETY: the result goes to a local.
        let create = || unsafe { call!(Rocblas, rocblas::rocblas_create_handle(&mut raw)) };
        environment::with(&SETTINGS, create)
            .unwrap_or(Err(Error::no_memory("the process cannot open another file or mutex")))?;
        // Atomics start on in rocBLAS 4 and off in 5, so they are set whatever is wanted.
        let mut handle = Self { raw, applied: Context { atomics: true, ..Context::default() } };
        handle.apply(Context::default()).map(|()| handle)
    }

    fn apply(&mut self, wanted: Context) -> Result<()> {
        let (handle, applied) = (self.raw, &mut self.applied);
        // SAFETY: the handle is live and this thread's alone, and rocBLAS checks the values.
        unsafe {
            if applied.workspace != wanted.workspace {
                let Buffer { address, bytes } = wanted.workspace;
                call!(Rocblas, rocblas::rocblas_set_workspace(handle, address.raw(), bytes))?;
                applied.workspace = wanted.workspace;
            }
            if applied.stream != wanted.stream {
                // It queries the new stream too, which would end another thread's capture.
                let _relaxed = hip::relax_capture();
                call!(Rocblas, rocblas::rocblas_set_stream(handle, wanted.stream.raw()))?;
                applied.stream = wanted.stream;
            }
            if applied.device_scalars != wanted.device_scalars {
                let modes = [rocblas_pointer_mode_host, rocblas_pointer_mode_device];
                let mode = modes[usize::from(wanted.device_scalars)];
                call!(Rocblas, rocblas::rocblas_set_pointer_mode(handle, mode))?;
                applied.device_scalars = wanted.device_scalars;
            }
            if applied.atomics != wanted.atomics {
                let modes = [rocblas_atomics_not_allowed, rocblas_atomics_allowed];
                let mode = modes[usize::from(wanted.atomics)];
                call!(Rocblas, rocblas::rocblas_set_atomics_mode(handle, mode))?;
                applied.atomics = wanted.atomics;
            }
        }
        Ok(())
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let _relaxed = hip::relax_capture();
        // SAFETY: the handle is live, and is not used again.
        unsafe { call!(Rocblas, rocblas::rocblas_destroy_handle(self.raw)) }.ok();
    }
}
