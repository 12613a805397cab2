//! The exports of cuBLAS 11, 12 and 13. See `shimforge_overlay::edge` for the macros.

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
    pub use shimforge_overlay::blas::{
        express, gemm, lapack, level1, level1_ex, level2, level3, matrix, rotmg,
    };
    pub use shimforge_overlay::cuda::*;
    pub use shimforge_overlay::pointer::{Out, Ptr, Text};
    pub use shimforge_overlay::status::{Route, Status};
    pub use shimforge_overlay::types::{Type::*, *};
    pub use shimforge_overlay::{Form, form};
    pub use shimforge_overlay::{
        answers, export, family, functions, guarded, unsupported, versioned,
    };
}
