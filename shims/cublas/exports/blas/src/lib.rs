//! The exports of cuBLAS 11, 12 and 13. The macros are in `family.rs` and `shimforge_common::ffi`.

mod context;
mod family;
mod gemm;
mod lapack;
mod legacy;
mod level1;
mod level2;
mod level3;
mod transfer;
mod xt;

use shimforge_cublas::api::Cublas;
use shimforge_cublas::cuda;

shimforge_common::library!(bindings: cuda, api: Cublas, versions: [11, 12, 13]);

mod prelude {
    pub(crate) use shimforge_common::{
        export, exports, ffi, guarded, infallible_exports, unsupported, versioned_exports,
    };
    pub(crate) use shimforge_cublas::api::Status;
    pub(crate) use shimforge_cublas::blas::{
        fast_gemm, gemm, lapack, level1, level1_ex, level2, level3, matrix, rotmg,
    };
    pub(crate) use shimforge_cublas::cuda::*;
    pub(crate) use shimforge_cublas::handle::Handle;
    pub(crate) use shimforge_cublas::pointer::{DevicePtr, Out, Ptr, Stream, Text};
    pub(crate) use shimforge_cublas::types::{Type::*, *};
    pub(crate) use shimforge_cublas::{Form, form};

    pub(crate) use crate::family::family;
}
