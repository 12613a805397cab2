//! Streams, capture and graphs.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use shimforge_rocm::hip::{self, *};

use crate::export::require;
use crate::host::Ptr;
use crate::runtime::{self, CAPTURE_MODE, HipResult, Memory, Runtime, fresh_id};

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
        let graph = rt.end_capture(stream)?;
        Ok(out.write_address(rt.hip.graphs.add(graph))?)
    }

    fn hipStreamIsCapturing(rt, stream: hipStream_t, out: *mut hipStreamCaptureStatus) {
        let stream = rt.unchecked_stream(stream.address())?;
        Ok(out.write(rt.capture_status(stream)?.0)?)
    }

    fn hipStreamGetCaptureInfo(rt, stream: hipStream_t, out: *mut hipStreamCaptureStatus,
        out_id: *mut u64) {
        let stream = rt.unchecked_stream(stream.address())?;
        let (status, id) = rt.capture_status(stream)?;
        out.write(status)?;
        if status == hipStreamCaptureStatusActive && !out_id.is_null() {
            out_id.write(id)?;
        }
        Ok(())
    }

    fn hipThreadExchangeStreamCaptureMode(_, mode: *mut hipStreamCaptureMode) {
        let new = mode.read()?;
        require((0..=2).contains(&new.0), hipErrorInvalidValue)?;
        Ok(mode.write(CAPTURE_MODE.replace(new))?)
    }

    fn hipGraphGetNodes(rt, graph: hipGraph_t, nodes: *mut hipGraphNode_t, count: *mut usize) {
        let mut len = rt.hip.graphs.get(graph).ok_or(hipErrorInvalidValue)?.len();
        if !nodes.is_null() {
            len = len.min(count.read()?);
            (0..len).try_for_each(|index| nodes.skip(index).write_address(fresh_id()))?;
        }
        Ok(count.write(len)?)
    }

    fn hipGraphInstantiate(rt, out: *mut hipGraphExec_t, graph: hipGraph_t,
        _node: *mut hipGraphNode_t, _log: *mut c_char, _log_len: usize) {
        instantiate(rt, out, graph)
    }

    fn hipGraphInstantiateWithFlags(rt, out: *mut hipGraphExec_t, graph: hipGraph_t, _flags: u64) {
        instantiate(rt, out, graph)
    }

    fn hipGraphLaunch(rt, executable: hipGraphExec_t, stream: hipStream_t) {
        let stream = rt.unchecked_stream(stream.address())?;
        let graph = rt.hip.executables.get(executable).ok_or(hipErrorInvalidValue)?.clone();
        graph.into_iter().try_for_each(|work| rt.submit_work(stream, work))
    }

    fn hipGraphDestroy(rt, graph: hipGraph_t) {
        rt.hip.graphs.remove(graph).map(drop).ok_or(hipErrorInvalidValue)
    }

    fn hipGraphExecDestroy(rt, executable: hipGraphExec_t) {
        rt.hip.executables.remove(executable).map(drop).ok_or(hipErrorInvalidValue)
    }
}

/// It answers with a device's number, or -1.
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

fn instantiate(rt: &mut Runtime, out: Ptr<hipGraphExec_t>, graph: Ptr<ihipGraph>) -> HipResult {
    let graph = rt.hip.graphs.get(graph).ok_or(hipErrorInvalidValue)?.clone();
    Ok(out.required()?.write_address(rt.hip.executables.add(graph))?)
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
