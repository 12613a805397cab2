//! The last error, and the names of errors.

use std::ffi::c_char;

use shimforge_rocm::hip::*;

use crate::runtime::{self, LAST_ERROR};

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> hipError_t {
    let error = hipPeekAtLastError();
    LAST_ERROR.set(hipSuccess);
    error
}

#[unsafe(no_mangle)]
extern "C" fn hipExtGetLastError() -> hipError_t {
    hipGetLastError()
}

#[unsafe(no_mangle)]
extern "C" fn hipPeekAtLastError() -> hipError_t {
    runtime::lock().fault.unwrap_or(LAST_ERROR.get())
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(error: hipError_t) -> *const c_char {
    describe(error).0.as_ptr().cast()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorString(error: hipError_t) -> *const c_char {
    describe(error).1.as_ptr().cast()
}

const _: hipGetLastError = hipGetLastError;
const _: hipExtGetLastError = hipExtGetLastError;
const _: hipPeekAtLastError = hipPeekAtLastError;
const _: hipGetErrorName = hipGetErrorName;
const _: hipGetErrorString = hipGetErrorString;

/// The name and meaning of each error that the device can return, both terminated for C.
fn describe(error: hipError_t) -> (&'static str, &'static str) {
    macro_rules! table {
        ($($name:ident $meaning:literal)*) => {
            match error {
                $($name => (concat!(stringify!($name), "\0"), concat!($meaning, "\0")),)*
                _ => ("hipErrorUnknown\0", "unknown error\0"),
            }
        };
    }
    table! {
        hipSuccess "no error"
        hipErrorInvalidValue "invalid argument"
        hipErrorOutOfMemory "out of memory"
        hipErrorInvalidConfiguration "the grid, the block or the LDS size is outside the limits"
        hipErrorInvalidSymbol "no such variable"
        hipErrorInvalidDeviceFunction "no such kernel was registered"
        hipErrorMissingConfiguration "a kernel was called without a grid"
        hipErrorNotSupported "not supported by the reference device"
        hipErrorInvalidPitchValue "a pitch is shorter than its row"
        hipErrorInvalidMemcpyDirection "no such direction of copy"
        hipErrorNoDevice "there is no device"
        hipErrorInvalidDevice "no such device"
        hipErrorInvalidImage "not a code object"
        hipErrorNoBinaryForGpu "the code object is for another GPU"
        hipErrorFileNotFound "file not found"
        hipErrorSharedObjectInitFailed "the code object could not be prepared"
        hipErrorInvalidHandle "invalid handle"
        hipErrorIllegalState "not allowed in the present state"
        hipErrorNotFound "no such kernel"
        hipErrorNotReady "the work has not finished"
        hipErrorIllegalAddress "queued work touched memory that it may not"
        hipErrorContextIsDestroyed "no such stream"
        hipErrorHostMemoryAlreadyRegistered "the memory is already registered"
        hipErrorHostMemoryNotRegistered "the memory is not registered"
        hipErrorLaunchFailure "a kernel failed"
        hipErrorStreamCaptureUnsupported "not allowed during stream capture"
        hipErrorStreamCaptureInvalidated "an earlier error ended the capture"
        hipErrorStreamCaptureMerge "two captures would merge"
        hipErrorStreamCaptureUnmatched "the capture began on another stream"
        hipErrorStreamCaptureUnjoined "a captured stream was not joined"
        hipErrorStreamCaptureImplicit "the null stream would depend on a capture"
        hipErrorCapturedEvent "the event belongs to a capture"
        hipErrorStreamCaptureWrongThread "the capture began on another thread"
    }
}
