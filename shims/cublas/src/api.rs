//! cuBLAS's statuses, which are the same in cuBLASLt and in every version.

use std::ffi::CStr;

use shimforge_common::status::{Api, ErrorKind, Result};

use crate::cuda::*;
use crate::loggers;

pub type Status = cublasStatus_t;

pub struct Cublas;

impl Api for Cublas {
    type Status = Status;
    const SUCCESS: Status = CUBLAS_STATUS_SUCCESS;

    fn status(kind: ErrorKind) -> Status {
        match kind {
            ErrorKind::NotInitialized => CUBLAS_STATUS_NOT_INITIALIZED,
            ErrorKind::NoMemory => CUBLAS_STATUS_ALLOC_FAILED,
            ErrorKind::Invalid => CUBLAS_STATUS_INVALID_VALUE,
            ErrorKind::Unsupported => CUBLAS_STATUS_NOT_SUPPORTED,
            ErrorKind::ArchMismatch => CUBLAS_STATUS_ARCH_MISMATCH,
            ErrorKind::Mapping => CUBLAS_STATUS_MAPPING_ERROR,
            ErrorKind::ExecutionFailed => CUBLAS_STATUS_EXECUTION_FAILED,
            ErrorKind::Internal => CUBLAS_STATUS_INTERNAL_ERROR,
            ErrorKind::Specific(status) => cublasStatus_t(status.into()),
        }
    }

    fn status_name(status: Status) -> &'static str {
        describe(status)[0].to_str().unwrap_or_default()
    }

    fn init_logger() {
        loggers::init();
    }

    fn log(function: &'static str, outcome: Result<&'static str>, text: &str) {
        loggers::write(function, outcome, text);
    }
}

/// What `cublasGetStatusName` and `cublasGetStatusString` return.
pub const fn describe(status: Status) -> [&'static CStr; 2] {
    match status {
        CUBLAS_STATUS_SUCCESS => [c"CUBLAS_STATUS_SUCCESS", c"success"],
        CUBLAS_STATUS_NOT_INITIALIZED => {
            [c"CUBLAS_STATUS_NOT_INITIALIZED", c"the library was not initialized"]
        }
        CUBLAS_STATUS_ALLOC_FAILED => {
            [c"CUBLAS_STATUS_ALLOC_FAILED", c"the resource allocation failed"]
        }
        CUBLAS_STATUS_INVALID_VALUE => [
            c"CUBLAS_STATUS_INVALID_VALUE",
            c"an unsupported value or parameter was passed to the function",
        ],
        CUBLAS_STATUS_ARCH_MISMATCH => [
            c"CUBLAS_STATUS_ARCH_MISMATCH",
            c"the function requires an architectural feature absent from the device",
        ],
        CUBLAS_STATUS_MAPPING_ERROR => {
            [c"CUBLAS_STATUS_MAPPING_ERROR", c"an access to GPU memory space failed"]
        }
        CUBLAS_STATUS_EXECUTION_FAILED => {
            [c"CUBLAS_STATUS_EXECUTION_FAILED", c"the function failed to launch on the GPU"]
        }
        CUBLAS_STATUS_INTERNAL_ERROR => {
            [c"CUBLAS_STATUS_INTERNAL_ERROR", c"an internal operation failed"]
        }
        CUBLAS_STATUS_NOT_SUPPORTED => {
            [c"CUBLAS_STATUS_NOT_SUPPORTED", c"the requested functionality is not supported"]
        }
        CUBLAS_STATUS_LICENSE_ERROR => {
            [c"CUBLAS_STATUS_LICENSE_ERROR", c"the license check failed"]
        }
        _ => [c"unrecognized status"; 2],
    }
}
