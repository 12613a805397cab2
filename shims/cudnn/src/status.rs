//! cuDNN's statuses. Version 9 renumbered them, and split some into finer ones.

use std::cell::Cell;

use shimforge_common::status::{Api, Error, ErrorKind, Result};

use crate::cuda::*;
use crate::v8;

pub(crate) struct Cudnn<const VERSION: u16>;

/// An error with one of version 9's finer statuses. Version 8 reports its category.
pub(crate) const fn error(status: cudnnStatus_t, reason: &'static str) -> Error {
    Error::new(ErrorKind::Specific(status.0 as u16), reason)
}

pub(crate) fn ensure(condition: bool, status: cudnnStatus_t, reason: &'static str) -> Result<()> {
    if condition { Ok(()) } else { Err(error(status, reason)) }
}

/// Stands for a fault that version 8 calls an invalid value, and version 9 a bad parameter.
pub(crate) const ONCE_INVALID_VALUE: cudnnStatus_t =
    cudnnStatus_t(v8::CUDNN_STATUS_INVALID_VALUE.0);

thread_local! {
    static LAST_ERROR: Cell<Option<(&'static str, Error)>> = const { Cell::new(None) };
}

/// Describes this thread's last failed call, and forgets it.
pub(crate) fn take_last_error() -> String {
    LAST_ERROR.take().map(|(function, error)| format!("{function}: {error}")).unwrap_or_default()
}

fn in_version_8(status: cudnnStatus_t) -> v8::cudnnStatus_t {
    match status {
        CUDNN_STATUS_INVALID_VALUE | ONCE_INVALID_VALUE => v8::CUDNN_STATUS_INVALID_VALUE,
        CUDNN_STATUS_ARCH_MISMATCH => v8::CUDNN_STATUS_ARCH_MISMATCH,
        CUDNN_STATUS_ALLOC_FAILED => v8::CUDNN_STATUS_ALLOC_FAILED,
        CUDNN_STATUS_MAPPING_ERROR => v8::CUDNN_STATUS_MAPPING_ERROR,
        cudnnStatus_t(1000..2000) => v8::CUDNN_STATUS_NOT_INITIALIZED,
        cudnnStatus_t(2000..3000) => v8::CUDNN_STATUS_BAD_PARAM,
        cudnnStatus_t(3000..4000) => v8::CUDNN_STATUS_NOT_SUPPORTED,
        cudnnStatus_t(5000..6000) => v8::CUDNN_STATUS_EXECUTION_FAILED,
        _ => v8::CUDNN_STATUS_INTERNAL_ERROR,
    }
}

impl<const VERSION: u16> Api for Cudnn<VERSION> {
    type Status = cudnnStatus_t;
    const SUCCESS: Self::Status = CUDNN_STATUS_SUCCESS;

    fn status(kind: ErrorKind) -> Self::Status {
        let status = match kind {
            ErrorKind::NotInitialized => CUDNN_STATUS_NOT_INITIALIZED,
            ErrorKind::NoMemory if VERSION == 8 => CUDNN_STATUS_ALLOC_FAILED,
            ErrorKind::NoMemory => CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED,
            ErrorKind::Invalid => CUDNN_STATUS_BAD_PARAM,
            ErrorKind::Unsupported => CUDNN_STATUS_NOT_SUPPORTED,
            ErrorKind::ArchMismatch => CUDNN_STATUS_ARCH_MISMATCH,
            ErrorKind::Mapping => CUDNN_STATUS_MAPPING_ERROR,
            ErrorKind::ExecutionFailed => CUDNN_STATUS_EXECUTION_FAILED,
            ErrorKind::Internal => CUDNN_STATUS_INTERNAL_ERROR,
            ErrorKind::Specific(status) => cudnnStatus_t(status.into()),
        };
        match status {
            _ if VERSION == 8 => cudnnStatus_t(in_version_8(status).0),
            ONCE_INVALID_VALUE => CUDNN_STATUS_BAD_PARAM,
            _ => status,
        }
    }

    fn status_name(status: Self::Status) -> &'static str {
        name::<VERSION>(status).trim_end_matches('\0')
    }

    fn failed(function: &'static str, error: Error) {
        LAST_ERROR.set(Some((function, error)));
    }
}

/// The name of a status's constant, with a NUL after it.
pub(crate) fn name<const VERSION: u16>(status: cudnnStatus_t) -> &'static str {
    macro_rules! names {
        ($module:ident: $($name:ident)*) => {
            match crate::$module::cudnnStatus_t(status.0) {
                $(crate::$module::$name => concat!(stringify!($name), "\0"),)*
                _ => "CUDNN_UNKNOWN_STATUS\0",
            }
        };
    }
    if VERSION == 8 {
        return names! { v8:
            CUDNN_STATUS_SUCCESS CUDNN_STATUS_NOT_INITIALIZED CUDNN_STATUS_ALLOC_FAILED
            CUDNN_STATUS_BAD_PARAM CUDNN_STATUS_INTERNAL_ERROR CUDNN_STATUS_INVALID_VALUE
            CUDNN_STATUS_ARCH_MISMATCH CUDNN_STATUS_MAPPING_ERROR CUDNN_STATUS_EXECUTION_FAILED
            CUDNN_STATUS_NOT_SUPPORTED CUDNN_STATUS_LICENSE_ERROR
            CUDNN_STATUS_RUNTIME_PREREQUISITE_MISSING CUDNN_STATUS_RUNTIME_IN_PROGRESS
            CUDNN_STATUS_RUNTIME_FP_OVERFLOW CUDNN_STATUS_VERSION_MISMATCH
        };
    }
    names! { v9:
        CUDNN_STATUS_SUCCESS CUDNN_STATUS_NOT_INITIALIZED CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH
        CUDNN_STATUS_SERIALIZATION_VERSION_MISMATCH CUDNN_STATUS_DEPRECATED
        CUDNN_STATUS_LICENSE_ERROR CUDNN_STATUS_RUNTIME_IN_PROGRESS CUDNN_STATUS_RUNTIME_FP_OVERFLOW
        CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED CUDNN_STATUS_BAD_PARAM
        CUDNN_STATUS_BAD_PARAM_NULL_POINTER CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER
        CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED CUDNN_STATUS_BAD_PARAM_OUT_OF_BOUND
        CUDNN_STATUS_BAD_PARAM_SIZE_INSUFFICIENT CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH
        CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH CUDNN_STATUS_BAD_PARAM_DUPLICATED_ENTRIES
        CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE CUDNN_STATUS_BAD_PARAM_CUDA_GRAPH_MISMATCH
        CUDNN_STATUS_BAD_PARAM_DESCRIPTOR_TYPE CUDNN_STATUS_NOT_SUPPORTED
        CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN CUDNN_STATUS_NOT_SUPPORTED_SHAPE
        CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE CUDNN_STATUS_NOT_SUPPORTED_LAYOUT
        CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER
        CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH
        CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING
        CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE
        CUDNN_STATUS_NOT_SUPPORTED_SHARED_MEMORY_INSUFFICIENT CUDNN_STATUS_NOT_SUPPORTED_PADDING
        CUDNN_STATUS_NOT_SUPPORTED_BAD_LAUNCH_PARAM CUDNN_STATUS_NOT_SUPPORTED_CUDA_GRAPH_NATIVE_API
        CUDNN_STATUS_NOT_SUPPORTED_INVALID_DYNAMIC_SHAPE CUDNN_STATUS_INTERNAL_ERROR
        CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED CUDNN_STATUS_INTERNAL_ERROR_UNEXPECTED_VALUE
        CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED
        CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED
        CUDNN_STATUS_INTERNAL_ERROR_BAD_LAUNCH_PARAM
        CUDNN_STATUS_INTERNAL_ERROR_TEXTURE_CREATION_FAILED CUDNN_STATUS_EXECUTION_FAILED
        CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER CUDNN_STATUS_EXECUTION_FAILED_CUBLAS
        CUDNN_STATUS_EXECUTION_FAILED_CUDART CUDNN_STATUS_EXECUTION_FAILED_CURAND
        CUDNN_STATUS_INVALID_VALUE
    }
}
