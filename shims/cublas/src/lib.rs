//! The core of the cuBLAS and cuBLASLt shims. `README.md` maps the modules, and follows one GEMM.
//!
//! An export in `exports/` calls [`blas`] or [`lt`], which check the arguments. The work runs in a
//! session, which holds AMD's handles and scratch memory for that call. Every kind of GEMM becomes
//! one description, for which `gemm` chooses a route.
//!
//! The unsafe code relies on the application's promise that each pointer it passes is null, or is
//! what cuBLAS's documentation says.

#![deny(unsafe_code)]
#![allow(clippy::too_many_arguments, reason = "BLAS's argument lists are what they are")]

pub mod api;
#[allow(unsafe_code)]
mod backend;
mod batch;
pub mod blas;
#[allow(unsafe_code)]
mod context;
mod device;
mod fast_path;
mod gemm;
pub mod handle;
#[allow(unsafe_code)]
pub mod loggers;
pub mod lt;
#[allow(unsafe_code)]
pub mod pointer;
#[allow(unsafe_code)]
mod pool;
mod session;
mod settings;
pub mod status;
pub mod types;
pub mod version;
mod winners;

pub use backend::rocblas::Form;
#[doc(hidden)]
pub use {pastey, shimforge_rocm as rocm};

shimforge_rocm::bindings!(declared = "cublas13.rs");

/// NVIDIA's declarations. A function has the same prototype in every version that has it.
#[allow(nonstandard_style)]
pub mod cuda {
    pub use crate::declared::*;

    include!("../../../vendor/bindings/cublas_undeclared.rs");
}
