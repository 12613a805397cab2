//! Streams and capture.

use std::ffi::c_void;
use std::sync::Arc;

use shimforge_rocm::hip::{self, *};

use super::objects;
use crate::error::{HipResult, require};
use crate::host::Ptr;
use crate::memory::Memory;
use crate::runtime::{self, CAPTURE_MODE, Runtime};

export! { hip -> hipError_t;
    fn hipStreamCreate(rt, out: *mut hipStream_t) { create(rt, out, 0) }

    fn hipStreamCreateWithFlags(rt, out: *mut hipStream_t, flags: u32) { create(rt, out, flags) }

    fn hipStreamDestroy(rt, stream: hipStream_t) { rt.destroy_stream(stream.address()) }

    fn hipStreamGetFlags(rt, stream: hipStream_t, out: *mut u32) {
        let stream = rt.unchecked_stream(stream.required()?.address())?;
        let flags = if rt.is_blocking(stream) { hipStreamDefault } else { hipStreamNonBlocking };
        Ok(out.write(flags as u32)?)
    }

    fn hipStreamSynchronize(rt, stream: hipStream_t) {
        let stream = rt.unchecked_stream(stream.address())?;
        rt.synchronize(stream)
    }

    fn hipStreamQuery(rt, stream: hipStream_t) {
        let stream = rt.unchecked_stream(stream.address())?;
        rt.refuse_wait(stream)?;
        rt.poll_stream(stream)
    }

    fn hipLaunchHostFunc(rt, stream: hipStream_t, function: hipHostFn_t, data: *mut c_void) {
        call_in_order(rt, stream.address(), function, data)
    }

    fn hipStreamBeginCapture(rt, stream: hipStream_t, mode: hipStreamCaptureMode) {
        let stream = rt.unchecked_stream(stream.address())?;
        rt.begin_capture(stream, mode)
    }

    fn hipStreamEndCapture(rt, stream: hipStream_t, out: *mut hipGraph_t) {
        let stream = rt.unchecked_stream(stream.address())?;
        out.write_address(0)?;
        let (id, graph) = rt.end_capture(stream)?;
        objects(rt).graphs.insert(id, graph);
        Ok(out.write_address(id)?)
    }

    fn hipStreamIsCapturing(rt, stream: hipStream_t, out: *mut hipStreamCaptureStatus) {
        let stream = rt.unchecked_stream(stream.address())?;
        Ok(out.write(rt.capture_status(stream)?.0)?)
    }

    fn hipStreamGetCaptureInfo(rt, stream: hipStream_t, out: *mut hipStreamCaptureStatus,
        out_id: *mut u64) {
        describe_capture(rt, stream.address(), out, &[out_id])
    }

    fn hipStreamGetCaptureInfo_v2(rt, stream: hipStream_t, out: *mut hipStreamCaptureStatus,
        out_id: *mut u64, graph: *mut hipGraph_t, nodes: *mut *const hipGraphNode_t,
        count: *mut usize) {
        // Nodes have no handles here.
        require(nodes.is_null() && count.is_null(), hipErrorNotSupported)?;
        describe_capture(rt, stream.address(), out, &[out_id, graph.cast()])
    }

    fn hipThreadExchangeStreamCaptureMode(_, mode: *mut hipStreamCaptureMode) {
        let new = mode.read()?;
        require((0..=2).contains(&new.0), hipErrorInvalidValue)?;
        Ok(mode.write(CAPTURE_MODE.replace(new))?)
    }
}

/// Returns a device's number, or -1, instead of a status.
#[unsafe(no_mangle)]
extern "C" fn hipGetStreamDeviceId(stream: hipStream_t) -> i32 {
    runtime::lock().stream(stream.addr() as u64).map_or(-1, |stream| stream.device as i32)
}

const _: hipGetStreamDeviceId = hipGetStreamDeviceId;

fn create(rt: &mut Runtime, out: Ptr<hipStream_t>, flags: u32) -> HipResult {
    let flags = flags as i32;
    require([hipStreamDefault, hipStreamNonBlocking].contains(&flags), hipErrorInvalidValue)?;
    Ok(out.required()?.write_address(rt.create_stream(flags == hipStreamDefault)?)?)
}

/// A capture's id is also the handle of its graph.
fn describe_capture(
    rt: &mut Runtime,
    stream: u64,
    out: Ptr<hipStreamCaptureStatus>,
    ids: &[Ptr<u64>],
) -> HipResult {
    let stream = rt.unchecked_stream(stream)?;
    let (status, id) = rt.capture_status(stream)?;
    out.write(status)?;
    let mut wanted =
        ids.iter().filter(|out| status == hipStreamCaptureStatusActive && !out.is_null());
    Ok(wanted.try_for_each(|out| out.write(id))?)
}

fn call_in_order(rt: &mut Runtime, stream: u64, function: hipHostFn_t, data: Ptr) -> HipResult {
    let stream = rt.unchecked_stream(stream)?;
    let function = function.ok_or(hipErrorInvalidValue)?;
    let call = move |_: &mut Memory| {
        // SAFETY: the caller gave this function to be called with this pointer. HIP forbids it to
        // call back into the runtime, whose lock is held.
        unsafe { function(std::ptr::with_exposed_provenance_mut(data.address() as usize)) };
        Ok(())
    };
    rt.submit(stream, Arc::new(call))
}
