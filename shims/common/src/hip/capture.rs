//! Graph capture: detecting one, not invalidating one, and tying memory to a graph's lifetime.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use shimforge_rocm::hip::*;
use shimforge_rocm::module::own_folder;

use crate::call;
use crate::pointer::Stream;
use crate::status::{Error, ErrorKind, Result};

/// Restores this thread's capture mode when dropped.
#[must_use]
pub struct Relaxed(hipStreamCaptureMode);

/// Keeps this thread's allocations and waits from invalidating a capture on another stream.
pub fn relax() -> Relaxed {
    Relaxed(exchange(hipStreamCaptureModeRelaxed))
}

/// Sets this thread's capture mode, and gives the previous one.
fn exchange(mut mode: hipStreamCaptureMode) -> hipStreamCaptureMode {
    // SAFETY: it reads and writes one local.
    unsafe { call!(Hip, hip::hipThreadExchangeStreamCaptureMode(&mut mode)) }.ok();
    mode
}

impl Drop for Relaxed {
    fn drop(&mut self) {
        exchange(self.0);
    }
}

/// A capture in progress.
pub struct Capture {
    /// Unique in the process.
    pub id: u64,
    graph: hipGraph_t,
}

impl Capture {
    /// The capture that records work on `stream`, if one does.
    pub fn of(stream: Stream) -> Result<Option<Self>> {
        // The null stream cannot be captured, and asking about it fails while some others are.
        if stream.raw().is_null() {
            return Ok(None);
        }
        let (mut status, mut found) =
            (hipStreamCaptureStatusNone, Self { id: 0, graph: null_mut() });
        let (stream, id, graph) = (stream.raw(), &mut found.id, &mut found.graph);
        // SAFETY: the stream is that of the call in progress, and the results go to locals.
        unsafe {
            call!(
                Hip,
                hip::hipStreamGetCaptureInfo_v2(
                    stream,
                    &mut status,
                    id,
                    graph,
                    null_mut(),
                    null_mut()
                )
            )
        }?;
        if status == hipStreamCaptureStatusInvalidated {
            let reason = "the stream's graph capture has failed";
            return Err(Error::new(ErrorKind::ExecutionFailed, reason));
        }
        Ok((status == hipStreamCaptureStatusActive).then_some(found))
    }

    /// Gives `value` to the graph. It is dropped once the graph, its executables and their launches
    /// are all gone, perhaps on a thread of HIP's, where it must not call HIP.
    pub fn attach<T: Send + 'static>(&self, value: T) -> Result<()> {
        unsafe extern "C" fn destroy<T>(value: *mut c_void) {
            // SAFETY: this is the box from below, and it is destroyed once.
            let value = unsafe { Box::from_raw(value.cast::<T>()) };
            catch_unwind(AssertUnwindSafe(|| drop(value))).ok();
        }
        // This keeps our code loaded for as long as HIP can call it.
        own_folder();
        let (mut object, value) = (null_mut(), Box::into_raw(Box::new(value)).cast());
        let (destructor, flags): (hipHostFn_t, _) =
            (Some(destroy::<T>), hipUserObjectNoDestructorSync.0 as u32);
        let moved = hipGraphUserObjectMove.0 as u32;
        // SAFETY: the graph is live during its capture. The box belongs to the object if that is
        // made, and our one reference to the object goes to the graph or is released.
        unsafe {
            call!(Hip, hip::hipUserObjectCreate(&mut object, value, destructor, 1, flags))
                .inspect_err(|_| destroy::<T>(value))?;
            call!(Hip, hip::hipGraphRetainUserObject(self.graph, object, 1, moved))
                .inspect_err(|_| _ = call!(Hip, hip::hipUserObjectRelease(object, 1)))
        }
    }
}

/// If HIP cannot tell, this counts as capturing.
pub fn is_capturing(stream: Stream) -> bool {
    !matches!(Capture::of(stream), Ok(None))
}
