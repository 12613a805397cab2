//! The batched solvers.

use crate::prelude::*;

family! {
    (n: Int, a: Ptr, lda: Int, pivots: Ptr, info: Ptr, count: Int)
    lapack::getrf: lapack::Pivoting, via "rocsolver own" {
        cublasSgetrfBatched = [
            form!(F32, Rocsolver rocsolver::rocsolver_sgetrf_batched_64),
            form!(F32, Rocsolver rocsolver::rocsolver_sgetrf_npvt_batched),
        ];
        cublasDgetrfBatched = [
            form!(F64, Rocsolver rocsolver::rocsolver_dgetrf_batched_64),
            form!(F64, Rocsolver rocsolver::rocsolver_dgetrf_npvt_batched),
        ];
        cublasCgetrfBatched = [
            form!(C32, Rocsolver rocsolver::rocsolver_cgetrf_batched_64),
            form!(C32, Rocsolver rocsolver::rocsolver_cgetrf_npvt_batched),
        ];
        cublasZgetrfBatched = [
            form!(C64, Rocsolver rocsolver::rocsolver_zgetrf_batched_64),
            form!(C64, Rocsolver rocsolver::rocsolver_zgetrf_npvt_batched),
        ];
    }
}

family! {
    (n: Int, a: Ptr, lda: Int, pivots: Ptr, c: Ptr, ldc: Int, info: Ptr, count: Int)
    lapack::getri: lapack::Pivoting, via "rocsolver own" {
        cublasSgetriBatched = [
            form!(F32, Rocsolver rocsolver::rocsolver_sgetri_outofplace_batched),
            form!(F32, Rocsolver rocsolver::rocsolver_sgetri_npvt_outofplace_batched),
        ];
        cublasDgetriBatched = [
            form!(F64, Rocsolver rocsolver::rocsolver_dgetri_outofplace_batched),
            form!(F64, Rocsolver rocsolver::rocsolver_dgetri_npvt_outofplace_batched),
        ];
        cublasCgetriBatched = [
            form!(C32, Rocsolver rocsolver::rocsolver_cgetri_outofplace_batched),
            form!(C32, Rocsolver rocsolver::rocsolver_cgetri_npvt_outofplace_batched),
        ];
        cublasZgetriBatched = [
            form!(C64, Rocsolver rocsolver::rocsolver_zgetri_outofplace_batched),
            form!(C64, Rocsolver rocsolver::rocsolver_zgetri_npvt_outofplace_batched),
        ];
    }
}

family! {
    (
        trans: Op, n: Int, sides: Int, a: Ptr, lda: Int, pivots: Ptr, b: Ptr, ldb: Int,
        info: Out<i32>, count: Int,
    )
    lapack::getrs: lapack::Pivoting, via "rocsolver own" {
        cublasSgetrsBatched = [
            form!(F32, Rocsolver rocsolver::rocsolver_sgetrs_batched),
            form!(F32, rocblas_strsm_batched),
        ];
        cublasDgetrsBatched = [
            form!(F64, Rocsolver rocsolver::rocsolver_dgetrs_batched),
            form!(F64, rocblas_dtrsm_batched),
        ];
        cublasCgetrsBatched = [
            form!(C32, Rocsolver rocsolver::rocsolver_cgetrs_batched),
            form!(C32, rocblas_ctrsm_batched),
        ];
        cublasZgetrsBatched = [
            form!(C64, Rocsolver rocsolver::rocsolver_zgetrs_batched),
            form!(C64, rocblas_ztrsm_batched),
        ];
    }
}

family! {
    (n: Int, a: Ptr, lda: Int, inverse: Ptr, ldc: Int, info: Ptr, count: Int)
    lapack::matinv: [&'static Form; 3], via "rocsolver own" {
        cublasSmatinvBatched = [
            form!(F32, rocblas_sgeam_batched),
            form!(F32, Rocsolver rocsolver::rocsolver_sgetrf_batched_64),
            form!(F32, Rocsolver rocsolver::rocsolver_sgetri_batched),
        ];
        cublasDmatinvBatched = [
            form!(F64, rocblas_dgeam_batched),
            form!(F64, Rocsolver rocsolver::rocsolver_dgetrf_batched_64),
            form!(F64, Rocsolver rocsolver::rocsolver_dgetri_batched),
        ];
        cublasCmatinvBatched = [
            form!(C32, rocblas_cgeam_batched),
            form!(C32, Rocsolver rocsolver::rocsolver_cgetrf_batched_64),
            form!(C32, Rocsolver rocsolver::rocsolver_cgetri_batched),
        ];
        cublasZmatinvBatched = [
            form!(C64, rocblas_zgeam_batched),
            form!(C64, Rocsolver rocsolver::rocsolver_zgetrf_batched_64),
            form!(C64, Rocsolver rocsolver::rocsolver_zgetri_batched),
        ];
    }
}

family! {
    (m: Int, n: Int, a: Ptr, lda: Int, tau: Ptr, info: Out<i32>, count: Int)
    lapack::geqrf: &Form, via "rocsolver own" {
        cublasSgeqrfBatched =
            form!(F32, Rocsolver rocsolver_for_hipblas::rocsolver_sgeqrf_ptr_batched);
        cublasDgeqrfBatched =
            form!(F64, Rocsolver rocsolver_for_hipblas::rocsolver_dgeqrf_ptr_batched);
        cublasCgeqrfBatched =
            form!(C32, Rocsolver rocsolver_for_hipblas::rocsolver_cgeqrf_ptr_batched);
        cublasZgeqrfBatched =
            form!(C64, Rocsolver rocsolver_for_hipblas::rocsolver_zgeqrf_ptr_batched);
    }
}

family! {
    (
        trans: Op, m: Int, n: Int, sides: Int, a: Ptr, lda: Int, c: Ptr, ldc: Int, info: Out<i32>,
        ranks: Ptr, count: Int,
    )
    lapack::gels: &Form, via "rocsolver own" {
        cublasSgelsBatched = form!(F32, Rocsolver rocsolver::rocsolver_sgels_batched);
        cublasDgelsBatched = form!(F64, Rocsolver rocsolver::rocsolver_dgels_batched);
        cublasCgelsBatched = form!(C32, Rocsolver rocsolver::rocsolver_cgels_batched);
        cublasZgelsBatched = form!(C64, Rocsolver rocsolver::rocsolver_zgels_batched);
    }
}
