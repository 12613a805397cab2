//! The exports of cuBLAS 11, 12 and 13. See `shimforge_cublas::edge` for the macros.

mod context;
mod gemm;
mod lapack;
mod legacy;
mod level1;
mod level2;
mod level3;
mod transfer;
mod xt;

mod prelude {
    pub use shimforge_cublas::blas::{
        express, gemm, lapack, level1, level1_ex, level2, level3, matrix, rotmg,
    };
    pub use shimforge_cublas::cuda::*;
    pub use shimforge_cublas::pointer::{Out, Ptr, Text};
    pub use shimforge_cublas::status::{Route, Status};
    pub use shimforge_cublas::types::{Type::*, *};
    pub use shimforge_cublas::{Form, form};
    pub use shimforge_cublas::{
        answers, export, family, functions, guarded, unsupported, versioned,
    };
}
