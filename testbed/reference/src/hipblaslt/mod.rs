//! hipBLASLt. It checks far less than cuBLASLt does. Arguments that it lets pass are computed here
//! as its kernels would compute them, so a caller that relies on a missing check gets wrong
//! numbers.

mod descriptors;
mod handle;
mod kernels;
mod matmul;
mod transform;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use shimforge_rocm::hip::*;
use shimforge_rocm::hipblaslt::{self, *};

use self::descriptors::Descriptor;
pub(crate) use self::handle::exit_unless;
use crate::error::require;
use crate::host::Ptr;
use crate::math::Kind;
use crate::memory::Memory;
use crate::runtime::{Runtime, StreamId, Table};

type Answer<T = ()> = Result<T, hipblasStatus_t>;

/// hipBLASLt 1.2.2.
const VERSION: i32 = 100_202;

struct Handle {
    device: usize,
    /// The device memory of its synchronisation buffer.
    buffer: u64,
    /// Set once the latest kernel that uses the handle's synchronisation buffer has run.
    buffer_released: Arc<AtomicBool>,
}

#[derive(Default)]
struct Objects {
    handles: Table<Handle>,
    descriptors: Table<Descriptor>,
}

fn objects(rt: &mut Runtime) -> &mut Objects {
    rt.library_state()
}

/// How many handles and descriptors have not been destroyed.
pub(crate) fn live_objects(rt: &mut Runtime) -> usize {
    let Objects { handles, descriptors } = objects(rt);
    handles.len() + descriptors.len()
}

export! { hipblaslt -> hipblasStatus_t;
    fn hipblasLtGetVersion(rt, handle: hipblasLtHandle_t, out: *mut i32) {
        device_of(rt, handle)?;
        Ok(out.write(VERSION)?)
    }
}

fn device_of(rt: &mut Runtime, handle: Ptr) -> Answer<usize> {
    objects(rt)
        .handles
        .get(handle)
        .map(|handle| handle.device)
        .ok_or(HIPBLAS_STATUS_NOT_INITIALIZED)
}

/// The stream of a launch. It, the handle and the calling thread must be on one device.
fn launch_stream(rt: &mut Runtime, device: usize, stream: Ptr<ihipStream_t>) -> Answer<StreamId> {
    let stream = rt.stream(stream.address()).map_err(|_| HIPBLAS_STATUS_INTERNAL_ERROR)?;
    if stream.device != device || rt.device() != Ok(device) {
        report!("{}: the handle, the stream and the current device differ", rt.controls.call);
        return Err(HIPBLAS_STATUS_INTERNAL_ERROR);
    }
    Ok(stream)
}

/// Queues a use of the handle's buffer, which faults unless it is ordered after the one before.
fn claim_buffer(rt: &mut Runtime, handle: Ptr, stream: StreamId) -> Answer {
    // Captured work is not checked: its order depends on where the graph is launched, if it ever
    // is.
    if rt.is_capturing(stream) {
        return Ok(());
    }
    let handle = objects(rt).handles.get(handle).ok_or(HIPBLAS_STATUS_NOT_INITIALIZED)?;
    let released = Arc::new(AtomicBool::new(false));
    let earlier = std::mem::replace(&mut handle.buffer_released, Arc::clone(&released));
    let buffer = handle.buffer;
    let check = move |memory: &mut Memory| {
        memory.span(buffer, 1).map_err(|why| format!("the handle's buffer: {why}"))?;
        released.store(true, Ordering::Relaxed);
        let race = "one hipBLASLt handle has split-K kernels in flight on two streams";
        Ok(require(earlier.load(Ordering::Relaxed), String::from(race))?)
    };
    rt.submit(stream, Arc::new(check)).map_err(|_| HIPBLAS_STATUS_INTERNAL_ERROR)
}

fn kind(datatype: i64) -> Option<Kind> {
    Some(match hipDataType(datatype as i32) {
        HIP_R_8F_E4M3 => Kind::E4m3,
        HIP_R_8F_E5M2 => Kind::E5m2,
        HIP_R_16F => Kind::F16,
        HIP_R_16BF => Kind::Bf16,
        HIP_R_32F => Kind::F32,
        HIP_R_64F => Kind::F64,
        HIP_R_8I => Kind::I8,
        HIP_R_32I => Kind::I32,
        _ => return None,
    })
}
