//! The core of the cuBLAS and cuBLASLt overlay.
//!
//! A call enters through an export that [`edge`] generates, is checked in [`blas`] or [`lt`], and
//! runs in a session, which lends it AMD's handles and scratch memory. Matrix products of every kind
//! become one description, for which `gemm` chooses a route.
//!
//! Only `pointer`, `registry`, `engine`, `thread`, `backend` and the loggers hold unsafe code.
//! They rest on one promise, which is the application's: each pointer that it passes is null, or
//! is what cuBLAS's documentation says that it is.

#![allow(clippy::too_many_arguments, reason = "BLAS's argument lists are what they are")]

mod backend;
mod batch;
pub mod blas;
mod context;
mod device;
pub mod edge;
mod engine;
mod gate;
mod gemm;
pub mod handle;
pub mod lt;
pub mod pointer;
mod registry;
pub mod report;
mod scratch;
mod session;
mod settings;
pub mod status;
mod thread;
pub mod types;
pub mod version;

pub use backend::rocblas::Form;
#[doc(hidden)]
pub use {pastey, shimforge_rocm as rocm};

shimforge_rocm::bindings!(declared = "cublas13.rs");

/// NVIDIA's declarations. A function has the same prototype in every version that has it.
#[allow(nonstandard_style)]
pub mod cuda {
    pub use crate::declared::*;

    // In no header, but cuSOLVER imports them, and so PyTorch does not load without them.
    pub type cublasSetEnvironmentMode = unsafe extern "C" fn(cublasHandle_t, i32) -> cublasStatus_t;
    pub type cublasGetEnvironmentMode =
        unsafe extern "C" fn(cublasHandle_t, *mut i32) -> cublasStatus_t;
}
