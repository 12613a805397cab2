//! What a call comes to, and AMD's statuses in cuBLAS's terms.

use shimforge_kernels::Unsupported;
use shimforge_rocm::{hip::*, hipblaslt::*, rocblas::*};

use crate::cuda::*;

pub type Status = cublasStatus_t;
pub type Result<T, E = Error> = std::result::Result<T, E>;
pub type Outcome = Result<Route>;

/// What did a call's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    /// Nothing ran on the device.
    Host,
    Hip,
    Hipblaslt,
    Rocblas,
    /// rocBLAS, with our kernels before or after it.
    RocblasAndOwn,
    Rocsolver,
    Own,
}

impl Route {
    /// The routes of a matrix product, best first.
    pub(crate) const GEMM: [Self; 3] = [Self::Hipblaslt, Self::Rocblas, Self::Own];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Hip => "hip",
            Self::Hipblaslt => "hipblaslt",
            Self::Rocblas => "rocblas",
            Self::RocblasAndOwn => "rocblas+own",
            Self::Rocsolver => "rocsolver",
            Self::Own => "own",
        }
    }

    pub(crate) fn of_gemm(name: &str) -> Option<Self> {
        Self::GEMM.into_iter().find(|route| name.eq_ignore_ascii_case(route.name()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    pub status: Status,
    pub reason: &'static str,
}

impl Error {
    pub const fn invalid(reason: &'static str) -> Self {
        Self { status: CUBLAS_STATUS_INVALID_VALUE, reason }
    }

    pub const fn unsupported(reason: &'static str) -> Self {
        Self { status: CUBLAS_STATUS_NOT_SUPPORTED, reason }
    }

    pub const fn uninitialised(reason: &'static str) -> Self {
        Self { status: CUBLAS_STATUS_NOT_INITIALIZED, reason }
    }

    pub const fn no_memory(reason: &'static str) -> Self {
        Self { status: CUBLAS_STATUS_ALLOC_FAILED, reason }
    }
}

impl From<Unsupported> for Error {
    fn from(Unsupported(reason): Unsupported) -> Self {
        Self::unsupported(reason)
    }
}

/// `INVALID_VALUE` unless it holds.
#[inline(always)]
pub(crate) fn require(holds: bool, reason: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid(reason)) }
}

/// `NOT_SUPPORTED` unless it holds.
#[inline(always)]
pub(crate) fn support(holds: bool, reason: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::unsupported(reason)) }
}

/// A status of one of AMD's libraries.
pub(crate) trait AmdStatus {
    fn check(self) -> Result<()>;
}

#[allow(non_upper_case_globals, reason = "AMD's names")]
impl AmdStatus for hipError_t {
    fn check(self) -> Result<()> {
        let (status, reason) = match self {
            hipSuccess => return Ok(()),
            hipErrorOutOfMemory => (CUBLAS_STATUS_ALLOC_FAILED, "HIP is out of device memory"),
            hipErrorNotInitialized | hipErrorNoDevice | hipErrorInvalidDevice => {
                (CUBLAS_STATUS_NOT_INITIALIZED, "HIP finds no usable GPU")
            }
            hipErrorNoBinaryForGpu | hipErrorInvalidImage => {
                (CUBLAS_STATUS_ARCH_MISMATCH, "HIP says that the code is not for this GPU")
            }
            _ => (CUBLAS_STATUS_EXECUTION_FAILED, "a HIP call failed"),
        };
        crate::backend::hip::forget_last_error();
        Err(Error { status, reason })
    }
}

#[allow(non_upper_case_globals, reason = "AMD's names")]
impl AmdStatus for rocblas_status {
    fn check(self) -> Result<()> {
        Err(match self {
            rocblas_status_success | rocblas_status_perf_degraded => return Ok(()),
            rocblas_status_invalid_handle => Error::uninitialised("rocBLAS refused its handle"),
            rocblas_status_not_implemented | rocblas_status_excluded_from_build => {
                Error::unsupported("rocBLAS does not implement this")
            }
            rocblas_status_invalid_pointer => Error::invalid("a pointer is null"),
            rocblas_status_invalid_size => Error::invalid("rocBLAS refused a size"),
            rocblas_status_invalid_value => Error::invalid("rocBLAS refused a value"),
            rocblas_status_memory_error => Error::no_memory("rocBLAS is out of memory"),
            rocblas_status_arch_mismatch => Error {
                status: CUBLAS_STATUS_ARCH_MISMATCH,
                reason: "rocBLAS has no code for this GPU",
            },
            rocblas_status_check_numerics_fail => Error {
                status: CUBLAS_STATUS_EXECUTION_FAILED,
                reason: "ROCBLAS_CHECK_NUMERICS found a NaN or an infinity",
            },
            _ => Error { status: CUBLAS_STATUS_INTERNAL_ERROR, reason: "rocBLAS failed" },
        })
    }
}

impl AmdStatus for hipblasStatus_t {
    fn check(self) -> Result<()> {
        let status = match self {
            HIPBLAS_STATUS_SUCCESS => return Ok(()),
            HIPBLAS_STATUS_NOT_INITIALIZED | HIPBLAS_STATUS_HANDLE_IS_NULLPTR => {
                CUBLAS_STATUS_NOT_INITIALIZED
            }
            HIPBLAS_STATUS_ALLOC_FAILED => CUBLAS_STATUS_ALLOC_FAILED,
            HIPBLAS_STATUS_INVALID_VALUE | HIPBLAS_STATUS_INVALID_ENUM => {
                CUBLAS_STATUS_INVALID_VALUE
            }
            HIPBLAS_STATUS_MAPPING_ERROR => CUBLAS_STATUS_MAPPING_ERROR,
            HIPBLAS_STATUS_EXECUTION_FAILED => CUBLAS_STATUS_EXECUTION_FAILED,
            HIPBLAS_STATUS_NOT_SUPPORTED => CUBLAS_STATUS_NOT_SUPPORTED,
            HIPBLAS_STATUS_ARCH_MISMATCH => CUBLAS_STATUS_ARCH_MISMATCH,
            _ => CUBLAS_STATUS_INTERNAL_ERROR,
        };
        Err(Error { status, reason: "hipBLASLt refused the call" })
    }
}

/// What `cublasGetStatusName` and `cublasGetStatusString` answer.
pub const fn describe(status: Status) -> [&'static std::ffi::CStr; 2] {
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
