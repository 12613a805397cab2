//! Creating and destroying a handle. As in hipBLASLt, the process exits if a HIP call fails there.
//!
//! The HIP calls go through the imports of the emulated hipBLASLt library: see `c/hipblaslt.c`.

use std::ptr;
use std::sync::Arc;

use shimforge_rocm::hip::*;
use shimforge_rocm::hipblaslt::*;

use super::{Handle, objects};
use crate::error::HipResult;
use crate::export::enter;
use crate::host::Ptr;

/// As in ROCm 6.4. ROCm 7.2 takes 25 MiB.
const BUFFER_BYTES: usize = 64 << 10;

pub(crate) fn exit_unless(outcome: HipResult, call: &str) {
    if let Err(error) = outcome {
        report!("{call}: HIP returned {}, on which hipBLASLt exits", error.0);
        std::process::exit(1);
    }
}

fn checked(status: hipError_t) -> HipResult {
    if status == hipSuccess { Ok(()) } else { Err(status) }
}

/// # Safety
/// `out` is null or has room for a handle, and the two functions behave as HIP's.
#[unsafe(no_mangle)]
unsafe extern "C" fn shimforge_reference_hipblaslt_create(
    out: *mut hipblasLtHandle_t,
    allocate: hipMalloc,
    clear: hipMemset,
) -> hipblasStatus_t {
    const CALL: &str = "hipblasLtCreate";
    // SAFETY: promised by the caller.
    let out = unsafe { Ptr::new(out) };
    let admitted = enter(CALL, &mut |_| Ok::<_, hipblasStatus_t>(out.required().map(drop)?));
    if admitted != HIPBLAS_STATUS_SUCCESS {
        return admitted;
    }
    let mut buffer = ptr::null_mut();
    // SAFETY: the result goes to a local, and that much is then cleared. The lock is not held.
    let made = unsafe {
        checked(allocate(&mut buffer, BUFFER_BYTES))
            .and_then(|()| checked(clear(buffer, 0, BUFFER_BYTES)))
    };
    exit_unless(made, CALL);
    let rt = &mut *crate::runtime::lock();
    let Ok(device) = rt.device() else { return HIPBLAS_STATUS_INTERNAL_ERROR };
    let (buffer, buffer_released) = (buffer.addr() as u64, Arc::new(true.into()));
    let handle = objects(rt).handles.add(Handle { device, buffer, buffer_released });
    out.write_address(handle).map_or_else(Into::into, |()| HIPBLAS_STATUS_SUCCESS)
}

/// # Safety
/// `release` behaves as HIP's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn shimforge_reference_hipblaslt_destroy(
    handle: hipblasLtHandle_t,
    release: hipFree,
) -> hipblasStatus_t {
    const CALL: &str = "hipblasLtDestroy";
    // SAFETY: a handle is only ever compared, never read.
    let (handle, mut buffer) = (unsafe { Ptr::new(handle) }, 0);
    let status = enter(CALL, &mut |rt| {
        buffer = objects(rt).handles.remove(handle).ok_or(HIPBLAS_STATUS_INVALID_VALUE)?.buffer;
        Ok(())
    });
    // SAFETY: HIP checks the address. The lock is not held.
    exit_unless(checked(unsafe { release(ptr::without_provenance_mut(buffer as usize)) }), CALL);
    status
}
