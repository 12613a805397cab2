//! The API of `cublas.h`: no handle, modes as letters, and scalars by value.

use shimforge_cublas::blas::legacy::{self, Letter, Modern, Value};

use crate::prelude::*;

/// Defines routines that pass their arguments on to a function of the core. Each row gives an
/// export, the types `A` and `B` of its scalars, and the value by which the core tells it apart.
macro_rules! legacy {
    (
        @rows $routes:literal $parameters:tt $result:tt $core:path,
        $($name:ident $(<$a:ty $(, $b:ty)?>)? = $value:expr;)*
    ) => {$(
        const _: () = {
            $(type A = Value<$a>; $(type B = Value<$b>;)?)?
            legacy!(@export $routes $name $parameters $result $core, $value);
        };
    )*};
    (
        @export $routes:literal $name:ident ($($parameter:ident: $ty:ty),* $(,)?) []
        $core:path, $value:expr
    ) => {
        export!(via $routes $name($($parameter: $ty),*) -> () {
            $(let mut $parameter = $parameter;)*
            legacy::call(stringify!($name), &mut |handle| {
                // SAFETY: the parameters outlive the call.
                $core(handle, $value, $(unsafe { $parameter.modern() }),*)
            });
        });
    };
    (
        @export $routes:literal $name:ident ($($parameter:ident: $ty:ty),*) [$result:ident]
        $core:path, $value:expr
    ) => {
        export!(via $routes $name($($parameter: $ty),*) -> $result {
            $(let mut $parameter = $parameter;)*
            let mut result = $result::default();
            legacy::call(stringify!($name), &mut |handle| {
                // SAFETY: the result outlives the call.
                let result = unsafe { result.modern() };
                // SAFETY: so do the parameters.
                $core(handle, $value, $(unsafe { $parameter.modern() },)* result)
            });
            result
        });
    };
    ($parameters:tt $(-> $result:ident)? $core:path, via $routes:literal { $($rows:tt)* }) => {
        legacy!(@rows $routes $parameters [$($result)?] $core, $($rows)*);
    };
}

exports! {
    via "host"
    cublasInit() => legacy::handle().map(drop);
    cublasShutdown() => legacy::shut_down();
    cublasSetKernelStream(stream: Stream) => legacy::handle()?.set_stream(stream);
}

exports! {
    via "hip"
    cublasAlloc(n: i32, element: i32, address: Out<DevicePtr>) =>
        legacy::allocate(n, element, address);
    // SAFETY: the application frees its own allocation.
    cublasFree(address: DevicePtr) => unsafe { legacy::free(address) };
}

infallible_exports! {
    via "host"
    cublasGetError() -> Status { legacy::take_status() }
    cublasXerbla(routine: Text, position: i32) -> () {
        guarded!(crate::Cublas, "cublasXerbla", (routine, position) =>
            legacy::xerbla(routine, position));
    }
}

legacy! {
    (n: i32, x: Ptr, incx: i32) -> A
    level1::nrm2, via "rocblas own" {
        cublasSnrm2<f32> = form!(F32, rocblas_snrm2);
        cublasDnrm2<f64> = form!(F64, rocblas_dnrm2);
        cublasScnrm2<f32> = form!(C32, rocblas_scnrm2);
        cublasDznrm2<f64> = form!(C64, rocblas_dznrm2);
    }
}

legacy! {
    (n: i32, x: Ptr, incx: i32) -> A
    level1::asum, via "rocblas own" {
        cublasSasum<f32> = form!(F32, rocblas_sasum);
        cublasDasum<f64> = form!(F64, rocblas_dasum);
        cublasScasum<f32> = form!(C32, rocblas_scasum);
        cublasDzasum<f64> = form!(C64, rocblas_dzasum);
    }
}

legacy! {
    (n: i32, x: Ptr, incx: i32) -> A
    level1::index, via "rocblas own" {
        cublasIsamax<i32> = (form!(F32, rocblas_isamax), true, 4);
        cublasIdamax<i32> = (form!(F64, rocblas_idamax), true, 4);
        cublasIcamax<i32> = (form!(C32, rocblas_icamax), true, 4);
        cublasIzamax<i32> = (form!(C64, rocblas_izamax), true, 4);
        cublasIsamin<i32> = (form!(F32, rocblas_isamin), false, 4);
        cublasIdamin<i32> = (form!(F64, rocblas_idamin), false, 4);
        cublasIcamin<i32> = (form!(C32, rocblas_icamin), false, 4);
        cublasIzamin<i32> = (form!(C64, rocblas_izamin), false, 4);
    }
}

legacy! {
    (n: i32, x: Ptr, incx: i32, y: Ptr, incy: i32) -> A
    level1::dot, via "rocblas own" {
        cublasSdot<f32> = (form!(F32, rocblas_sdot), false);
        cublasDdot<f64> = (form!(F64, rocblas_ddot), false);
        cublasCdotu<float2> = (form!(C32, rocblas_cdotu), false);
        cublasZdotu<double2> = (form!(C64, rocblas_zdotu), false);
        cublasCdotc<float2> = (form!(C32, rocblas_cdotc), true);
        cublasZdotc<double2> = (form!(C64, rocblas_zdotc), true);
    }
}

legacy! {
    (n: i32, alpha: A, x: Ptr, incx: i32)
    level1::scal, via "rocblas own" {
        cublasSscal<f32> = form!(F32, rocblas_sscal);
        cublasDscal<f64> = form!(F64, rocblas_dscal);
        cublasCscal<float2> = form!(C32, rocblas_cscal);
        cublasZscal<double2> = form!(C64, rocblas_zscal);
        cublasCsscal<f32> = form!(F32 -> C32, rocblas_csscal);
        cublasZdscal<f64> = form!(F64 -> C64, rocblas_zdscal);
    }
}

legacy! {
    (n: i32, alpha: A, x: Ptr, incx: i32, y: Ptr, incy: i32)
    level1::axpy, via "rocblas own" {
        cublasSaxpy<f32> = form!(F32, rocblas_saxpy);
        cublasDaxpy<f64> = form!(F64, rocblas_daxpy);
        cublasCaxpy<float2> = form!(C32, rocblas_caxpy);
        cublasZaxpy<double2> = form!(C64, rocblas_zaxpy);
    }
}

legacy! {
    (n: i32, x: Ptr, incx: i32, y: Ptr, incy: i32)
    level1::copy, via "rocblas own" {
        cublasScopy = form!(F32, rocblas_scopy);
        cublasDcopy = form!(F64, rocblas_dcopy);
        cublasCcopy = form!(C32, rocblas_ccopy);
        cublasZcopy = form!(C64, rocblas_zcopy);
    }
}

legacy! {
    (n: i32, x: Ptr, incx: i32, y: Ptr, incy: i32)
    level1::swap, via "rocblas own" {
        cublasSswap = form!(F32, rocblas_sswap);
        cublasDswap = form!(F64, rocblas_dswap);
        cublasCswap = form!(C32, rocblas_cswap);
        cublasZswap = form!(C64, rocblas_zswap);
    }
}

legacy! {
    (n: i32, x: Ptr, incx: i32, y: Ptr, incy: i32, c: A, s: B)
    level1::rot, via "rocblas own" {
        cublasSrot<f32, f32> = form!(F32, rocblas_srot);
        cublasDrot<f64, f64> = form!(F64, rocblas_drot);
        cublasCrot<f32, float2> = form!(C32, rocblas_crot);
        cublasZrot<f64, double2> = form!(C64, rocblas_zrot);
        cublasCsrot<f32, f32> = form!(F32 -> C32, rocblas_csrot);
        cublasZdrot<f64, f64> = form!(F64 -> C64, rocblas_zdrot);
    }
}

legacy! {
    (n: i32, x: Ptr, incx: i32, y: Ptr, incy: i32, param: Ptr)
    level1::rotm, via "rocblas own" {
        cublasSrotm = form!(F32, rocblas_srotm);
        cublasDrotm = form!(F64, rocblas_drotm);
    }
}

legacy! {
    (a: Ptr, b: Ptr, c: Ptr, s: Ptr)
    level1::rotg, via "rocblas host" {
        cublasSrotg = form!(F32, Rocblas rocblas::rocblas_srotg);
        cublasDrotg = form!(F64, Rocblas rocblas::rocblas_drotg);
    }
}

legacy! {
    (a: Ptr, b: A, c: Ptr, s: Ptr)
    level1::rotg, via "rocblas host" {
        cublasCrotg<float2> = form!(C32, Rocblas rocblas::rocblas_crotg);
        cublasZrotg<double2> = form!(C64, Rocblas rocblas::rocblas_zrotg);
    }
}

legacy! {
    (d1: Ptr, d2: Ptr, x1: Ptr, y1: Ptr, param: Ptr)
    rotmg::rotmg, via "host" {
        cublasSrotmg = form!(F32, Rocblas rocblas::rocblas_srotmg);
        cublasDrotmg = form!(F64, Rocblas rocblas::rocblas_drotmg);
    }
}

legacy! {
    (
        trans: Letter, m: i32, n: i32, alpha: A, a: Ptr, lda: i32, x: Ptr, incx: i32, beta: B,
        y: Ptr, incy: i32,
    )
    level2::gemv, via "rocblas own" {
        cublasSgemv<f32, f32> = form!(F32, rocblas_sgemv);
        cublasDgemv<f64, f64> = form!(F64, rocblas_dgemv);
        cublasCgemv<float2, float2> = form!(C32, rocblas_cgemv);
        cublasZgemv<double2, double2> = form!(C64, rocblas_zgemv);
    }
}

legacy! {
    (
        trans: Letter, m: i32, n: i32, kl: i32, ku: i32, alpha: A, a: Ptr, lda: i32, x: Ptr,
        incx: i32, beta: B, y: Ptr, incy: i32,
    )
    level2::gbmv, via "rocblas own" {
        cublasSgbmv<f32, f32> = form!(F32, rocblas_sgbmv);
        cublasDgbmv<f64, f64> = form!(F64, rocblas_dgbmv);
        cublasCgbmv<float2, float2> = form!(C32, rocblas_cgbmv);
        cublasZgbmv<double2, double2> = form!(C64, rocblas_zgbmv);
    }
}

legacy! {
    (
        uplo: Letter, n: i32, alpha: A, a: Ptr, lda: i32, x: Ptr, incx: i32, beta: B, y: Ptr,
        incy: i32,
    )
    level2::symv, via "rocblas own" {
        cublasSsymv<f32, f32> = (form!(F32, rocblas_ssymv), false);
        cublasDsymv<f64, f64> = (form!(F64, rocblas_dsymv), false);
        cublasChemv<float2, float2> = (form!(C32, rocblas_chemv), true);
        cublasZhemv<double2, double2> = (form!(C64, rocblas_zhemv), true);
    }
}

legacy! {
    (
        uplo: Letter, n: i32, k: i32, alpha: A, a: Ptr, lda: i32, x: Ptr, incx: i32, beta: B,
        y: Ptr, incy: i32,
    )
    level2::sbmv, via "rocblas own" {
        cublasSsbmv<f32, f32> = form!(F32, rocblas_ssbmv);
        cublasDsbmv<f64, f64> = form!(F64, rocblas_dsbmv);
        cublasChbmv<float2, float2> = form!(C32, rocblas_chbmv);
        cublasZhbmv<double2, double2> = form!(C64, rocblas_zhbmv);
    }
}

legacy! {
    (uplo: Letter, n: i32, alpha: A, ap: Ptr, x: Ptr, incx: i32, beta: B, y: Ptr, incy: i32)
    level2::spmv, via "rocblas own" {
        cublasSspmv<f32, f32> = form!(F32, rocblas_sspmv);
        cublasDspmv<f64, f64> = form!(F64, rocblas_dspmv);
        cublasChpmv<float2, float2> = form!(C32, rocblas_chpmv);
        cublasZhpmv<double2, double2> = form!(C64, rocblas_zhpmv);
    }
}

legacy! {
    (uplo: Letter, trans: Letter, diag: Letter, n: i32, a: Ptr, lda: i32, x: Ptr, incx: i32)
    level2::triangular, via "rocblas own" {
        cublasStrmv = (form!(F32, rocblas_strmv), false);
        cublasDtrmv = (form!(F64, rocblas_dtrmv), false);
        cublasCtrmv = (form!(C32, rocblas_ctrmv), false);
        cublasZtrmv = (form!(C64, rocblas_ztrmv), false);
        cublasStrsv = (form!(F32, rocblas_strsv), true);
        cublasDtrsv = (form!(F64, rocblas_dtrsv), true);
        cublasCtrsv = (form!(C32, rocblas_ctrsv), true);
        cublasZtrsv = (form!(C64, rocblas_ztrsv), true);
    }
}

legacy! {
    (
        uplo: Letter, trans: Letter, diag: Letter, n: i32, k: i32, a: Ptr, lda: i32, x: Ptr,
        incx: i32,
    )
    level2::triangular_banded, via "rocblas own" {
        cublasStbmv = (form!(F32, rocblas_stbmv), false);
        cublasDtbmv = (form!(F64, rocblas_dtbmv), false);
        cublasCtbmv = (form!(C32, rocblas_ctbmv), false);
        cublasZtbmv = (form!(C64, rocblas_ztbmv), false);
        cublasStbsv = (form!(F32, rocblas_stbsv), true);
        cublasDtbsv = (form!(F64, rocblas_dtbsv), true);
        cublasCtbsv = (form!(C32, rocblas_ctbsv), true);
        cublasZtbsv = (form!(C64, rocblas_ztbsv), true);
    }
}

legacy! {
    (uplo: Letter, trans: Letter, diag: Letter, n: i32, ap: Ptr, x: Ptr, incx: i32)
    level2::triangular_packed, via "rocblas own" {
        cublasStpmv = (form!(F32, rocblas_stpmv), false);
        cublasDtpmv = (form!(F64, rocblas_dtpmv), false);
        cublasCtpmv = (form!(C32, rocblas_ctpmv), false);
        cublasZtpmv = (form!(C64, rocblas_ztpmv), false);
        cublasStpsv = (form!(F32, rocblas_stpsv), true);
        cublasDtpsv = (form!(F64, rocblas_dtpsv), true);
        cublasCtpsv = (form!(C32, rocblas_ctpsv), true);
        cublasZtpsv = (form!(C64, rocblas_ztpsv), true);
    }
}

legacy! {
    (m: i32, n: i32, alpha: A, x: Ptr, incx: i32, y: Ptr, incy: i32, a: Ptr, lda: i32)
    level2::ger, via "rocblas own" {
        cublasSger<f32> = (form!(F32, rocblas_sger), false);
        cublasDger<f64> = (form!(F64, rocblas_dger), false);
        cublasCgeru<float2> = (form!(C32, rocblas_cgeru), false);
        cublasZgeru<double2> = (form!(C64, rocblas_zgeru), false);
        cublasCgerc<float2> = (form!(C32, rocblas_cgerc), true);
        cublasZgerc<double2> = (form!(C64, rocblas_zgerc), true);
    }
}

legacy! {
    (uplo: Letter, n: i32, alpha: A, x: Ptr, incx: i32, a: Ptr, lda: i32)
    level2::syr, via "rocblas own" {
        cublasSsyr<f32> = (form!(F32, rocblas_ssyr), false);
        cublasDsyr<f64> = (form!(F64, rocblas_dsyr), false);
        cublasCher<f32> = (form!(C32, rocblas_cher), true);
        cublasZher<f64> = (form!(C64, rocblas_zher), true);
    }
}

legacy! {
    (uplo: Letter, n: i32, alpha: A, x: Ptr, incx: i32, ap: Ptr)
    level2::spr, via "rocblas own" {
        cublasSspr<f32> = form!(F32, rocblas_sspr);
        cublasDspr<f64> = form!(F64, rocblas_dspr);
        cublasChpr<f32> = form!(C32, rocblas_chpr);
        cublasZhpr<f64> = form!(C64, rocblas_zhpr);
    }
}

legacy! {
    (uplo: Letter, n: i32, alpha: A, x: Ptr, incx: i32, y: Ptr, incy: i32, a: Ptr, lda: i32)
    level2::syr2, via "rocblas own" {
        cublasSsyr2<f32> = (form!(F32, rocblas_ssyr2), false);
        cublasDsyr2<f64> = (form!(F64, rocblas_dsyr2), false);
        cublasCher2<float2> = (form!(C32, rocblas_cher2), true);
        cublasZher2<double2> = (form!(C64, rocblas_zher2), true);
    }
}

legacy! {
    (uplo: Letter, n: i32, alpha: A, x: Ptr, incx: i32, y: Ptr, incy: i32, ap: Ptr)
    level2::spr2, via "rocblas own" {
        cublasSspr2<f32> = form!(F32, rocblas_sspr2);
        cublasDspr2<f64> = form!(F64, rocblas_dspr2);
        cublasChpr2<float2> = form!(C32, rocblas_chpr2);
        cublasZhpr2<double2> = form!(C64, rocblas_zhpr2);
    }
}

legacy! {
    (
        transa: Letter, transb: Letter, m: i32, n: i32, k: i32, alpha: A, a: Ptr, lda: i32, b: Ptr,
        ldb: i32, beta: B, c: Ptr, ldc: i32,
    )
    gemm::plain, via "hipblaslt rocblas own" {
        cublasSgemm<f32, f32> = form!(F32, rocblas_sgemm);
        cublasDgemm<f64, f64> = form!(F64, rocblas_dgemm);
    }
}

legacy! {
    (
        transa: Letter, transb: Letter, m: i32, n: i32, k: i32, alpha: A, a: Ptr, lda: i32, b: Ptr,
        ldb: i32, beta: B, c: Ptr, ldc: i32,
    )
    gemm::plain, via "rocblas own" {
        cublasCgemm<float2, float2> = form!(C32, rocblas_cgemm);
        cublasZgemm<double2, double2> = form!(C64, rocblas_zgemm);
    }
}

legacy! {
    (
        side: Letter, uplo: Letter, m: i32, n: i32, alpha: A, a: Ptr, lda: i32, b: Ptr, ldb: i32,
        beta: B, c: Ptr, ldc: i32,
    )
    level3::symm, via "rocblas own" {
        cublasSsymm<f32, f32> = (form!(F32, rocblas_ssymm), false);
        cublasDsymm<f64, f64> = (form!(F64, rocblas_dsymm), false);
        cublasCsymm<float2, float2> = (form!(C32, rocblas_csymm), false);
        cublasZsymm<double2, double2> = (form!(C64, rocblas_zsymm), false);
        cublasChemm<float2, float2> = (form!(C32, rocblas_chemm), true);
        cublasZhemm<double2, double2> = (form!(C64, rocblas_zhemm), true);
    }
}

legacy! {
    (
        uplo: Letter, trans: Letter, n: i32, k: i32, alpha: A, a: Ptr, lda: i32, beta: B, c: Ptr,
        ldc: i32,
    )
    level3::syrk, via "rocblas own" {
        cublasSsyrk<f32, f32> = (form!(F32, rocblas_ssyrk), false);
        cublasDsyrk<f64, f64> = (form!(F64, rocblas_dsyrk), false);
        cublasCsyrk<float2, float2> = (form!(C32, rocblas_csyrk), false);
        cublasZsyrk<double2, double2> = (form!(C64, rocblas_zsyrk), false);
        cublasCherk<f32, f32> = (form!(C32, rocblas_cherk), true);
        cublasZherk<f64, f64> = (form!(C64, rocblas_zherk), true);
    }
}

legacy! {
    (
        uplo: Letter, trans: Letter, n: i32, k: i32, alpha: A, a: Ptr, lda: i32, b: Ptr, ldb: i32,
        beta: B, c: Ptr, ldc: i32,
    )
    level3::syr2k, via "rocblas own" {
        cublasSsyr2k<f32, f32> = (form!(F32, rocblas_ssyr2k), false);
        cublasDsyr2k<f64, f64> = (form!(F64, rocblas_dsyr2k), false);
        cublasCsyr2k<float2, float2> = (form!(C32, rocblas_csyr2k), false);
        cublasZsyr2k<double2, double2> = (form!(C64, rocblas_zsyr2k), false);
        cublasCher2k<float2, f32> = (form!(C32, rocblas_cher2k), true);
        cublasZher2k<double2, f64> = (form!(C64, rocblas_zher2k), true);
    }
}

legacy! {
    (
        side: Letter, uplo: Letter, trans: Letter, diag: Letter, m: i32, n: i32, alpha: A, a: Ptr,
        lda: i32, b: Ptr, ldb: i32,
    )
    level3::trmm_in_place, via "rocblas own" {
        cublasStrmm<f32> = form!(F32, rocblas_strmm);
        cublasDtrmm<f64> = form!(F64, rocblas_dtrmm);
        cublasCtrmm<float2> = form!(C32, rocblas_ctrmm);
        cublasZtrmm<double2> = form!(C64, rocblas_ztrmm);
    }
}

legacy! {
    (
        side: Letter, uplo: Letter, trans: Letter, diag: Letter, m: i32, n: i32, alpha: A, a: Ptr,
        lda: i32, b: Ptr, ldb: i32,
    )
    level3::trsm, via "rocblas own" {
        cublasStrsm<f32> = form!(F32, rocblas_strsm);
        cublasDtrsm<f64> = form!(F64, rocblas_dtrsm);
        cublasCtrsm<float2> = form!(C32, rocblas_ctrsm);
        cublasZtrsm<double2> = form!(C64, rocblas_ztrsm);
    }
}
