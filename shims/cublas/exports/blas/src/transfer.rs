//! Copies of vectors and matrices between the host and the device.

use shimforge_cublas::blas::transfer::{TO_DEVICE, TO_HOST, matrix, vector};

use crate::prelude::*;

/// Defines a copy's four forms: blocking and on a stream, each with 32-bit and 64-bit sizes.
macro_rules! copies {
    (via $routes:literal $(
        $copy:ident($kind:ident, $sizes:tt): $plain:ident $wide:ident $queued:ident $both:ident;
    )*) => {$(
        copies!(@form $copy $kind $sizes $plain i32 None,);
        copies!(@form $copy $kind $sizes $wide i64 None,);
        copies!(@form $copy $kind $sizes $queued i32 Some(stream), stream);
        copies!(@form $copy $kind $sizes $both i64 Some(stream), stream);
    )*};
    (
        @form $copy:ident $kind:ident [$($size:ident),*] $name:ident $int:ident
        $on:expr, $($stream:ident)?
    ) => {
        exports! {
            via "hip"
            $name(
                $($size: $int,)* from: Ptr, from_step: $int, to: Ptr, to_step: $int
                $(, $stream: Stream)?
            ) => {
                let (from, to) = ((from, from_step.into()), (to, to_step.into()));
                $copy($kind, [$($size.into()),*], from, to, $on)
            };
        }
    };
}

copies! {
    via "hip"
    vector(TO_DEVICE, [n, element]):
        cublasSetVector cublasSetVector_64 cublasSetVectorAsync cublasSetVectorAsync_64;
    matrix(TO_DEVICE, [rows, columns, element]):
        cublasSetMatrix cublasSetMatrix_64 cublasSetMatrixAsync cublasSetMatrixAsync_64;
    vector(TO_HOST, [n, element]):
        cublasGetVector cublasGetVector_64 cublasGetVectorAsync cublasGetVectorAsync_64;
    matrix(TO_HOST, [rows, columns, element]):
        cublasGetMatrix cublasGetMatrix_64 cublasGetMatrixAsync cublasGetMatrixAsync_64;
}
