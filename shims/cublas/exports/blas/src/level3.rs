//! Level 3 apart from GEMM, and cuBLAS's own matrix routines.

use crate::prelude::*;

family! {
    (
        side: Side, uplo: Fill, m: Int, n: Int, alpha: Ptr, a: Ptr, lda: Int, b: Ptr, ldb: Int,
        beta: Ptr, c: Ptr, ldc: Int,
    )
    level3::symm: (&Form, bool), via "rocblas own" {
        cublasSsymm_v2 cublasSsymm_v2_64 = (form!(F32, rocblas_ssymm), false);
        cublasDsymm_v2 cublasDsymm_v2_64 = (form!(F64, rocblas_dsymm), false);
        cublasCsymm_v2 cublasCsymm_v2_64 = (form!(C32, rocblas_csymm), false);
        cublasZsymm_v2 cublasZsymm_v2_64 = (form!(C64, rocblas_zsymm), false);
        cublasChemm_v2 cublasChemm_v2_64 = (form!(C32, rocblas_chemm), true);
        cublasZhemm_v2 cublasZhemm_v2_64 = (form!(C64, rocblas_zhemm), true);
    }
}

family! {
    (
        uplo: Fill, trans: Op, n: Int, k: Int, alpha: Ptr, a: Ptr, lda: Int, beta: Ptr, c: Ptr,
        ldc: Int,
    )
    level3::syrk: (&Form, bool), via "rocblas own" {
        cublasSsyrk_v2 cublasSsyrk_v2_64 = (form!(F32, rocblas_ssyrk), false);
        cublasDsyrk_v2 cublasDsyrk_v2_64 = (form!(F64, rocblas_dsyrk), false);
        cublasCsyrk_v2 cublasCsyrk_v2_64 = (form!(C32, rocblas_csyrk), false);
        cublasZsyrk_v2 cublasZsyrk_v2_64 = (form!(C64, rocblas_zsyrk), false);
        cublasCherk_v2 cublasCherk_v2_64 = (form!(C32, rocblas_cherk), true);
        cublasZherk_v2 cublasZherk_v2_64 = (form!(C64, rocblas_zherk), true);
    }
}

family! {
    (
        uplo: Fill, trans: Op, n: Int, k: Int, alpha: Ptr, a: Ptr, a_type: DataType, lda: Int,
        beta: Ptr, c: Ptr, c_type: DataType, ldc: Int,
    )
    level3::syrk_ex: bool, via "rocblas own" {
        cublasCsyrkEx cublasCsyrkEx_64 = false;
        cublasCsyrk3mEx cublasCsyrk3mEx_64 = false;
        cublasCherkEx cublasCherkEx_64 = true;
        cublasCherk3mEx cublasCherk3mEx_64 = true;
    }
}

family! {
    (
        uplo: Fill, trans: Op, n: Int, k: Int, alpha: Ptr, a: Ptr, lda: Int, b: Ptr, ldb: Int,
        beta: Ptr, c: Ptr, ldc: Int,
    )
    level3::syr2k: (&Form, bool), via "rocblas own" {
        cublasSsyr2k_v2 cublasSsyr2k_v2_64 = (form!(F32, rocblas_ssyr2k), false);
        cublasDsyr2k_v2 cublasDsyr2k_v2_64 = (form!(F64, rocblas_dsyr2k), false);
        cublasCsyr2k_v2 cublasCsyr2k_v2_64 = (form!(C32, rocblas_csyr2k), false);
        cublasZsyr2k_v2 cublasZsyr2k_v2_64 = (form!(C64, rocblas_zsyr2k), false);
        cublasCher2k_v2 cublasCher2k_v2_64 = (form!(C32, rocblas_cher2k), true);
        cublasZher2k_v2 cublasZher2k_v2_64 = (form!(C64, rocblas_zher2k), true);
    }
    level3::syrkx: (&Form, bool), via "rocblas own" {
        cublasSsyrkx cublasSsyrkx_64 = (form!(F32, rocblas_ssyrkx), false);
        cublasDsyrkx cublasDsyrkx_64 = (form!(F64, rocblas_dsyrkx), false);
        cublasCsyrkx cublasCsyrkx_64 = (form!(C32, rocblas_csyrkx), false);
        cublasZsyrkx cublasZsyrkx_64 = (form!(C64, rocblas_zsyrkx), false);
        cublasCherkx cublasCherkx_64 = (form!(C32, rocblas_cherkx), true);
        cublasZherkx cublasZherkx_64 = (form!(C64, rocblas_zherkx), true);
    }
}

family! {
    (
        side: Side, uplo: Fill, trans: Op, diag: Diag, m: Int, n: Int, alpha: Ptr, a: Ptr, lda: Int,
        b: Ptr, ldb: Int, c: Ptr, ldc: Int,
    )
    level3::trmm: &Form, via "rocblas own" {
        cublasStrmm_v2 cublasStrmm_v2_64 = form!(F32, rocblas_strmm);
        cublasDtrmm_v2 cublasDtrmm_v2_64 = form!(F64, rocblas_dtrmm);
        cublasCtrmm_v2 cublasCtrmm_v2_64 = form!(C32, rocblas_ctrmm);
        cublasZtrmm_v2 cublasZtrmm_v2_64 = form!(C64, rocblas_ztrmm);
    }
}

family! {
    (
        side: Side, uplo: Fill, trans: Op, diag: Diag, m: Int, n: Int, alpha: Ptr, a: Ptr, lda: Int,
        b: Ptr, ldb: Int,
    )
    level3::trsm: &Form, via "rocblas own" {
        cublasStrsm_v2 cublasStrsm_v2_64 = form!(F32, rocblas_strsm);
        cublasDtrsm_v2 cublasDtrsm_v2_64 = form!(F64, rocblas_dtrsm);
        cublasCtrsm_v2 cublasCtrsm_v2_64 = form!(C32, rocblas_ctrsm);
        cublasZtrsm_v2 cublasZtrsm_v2_64 = form!(C64, rocblas_ztrsm);
    }
}

family! {
    (
        side: Side, uplo: Fill, trans: Op, diag: Diag, m: Int, n: Int, alpha: Ptr, a: Ptr, lda: Int,
        b: Ptr, ldb: Int, count: Int,
    )
    level3::trsm_batched: &Form, via "rocblas own" {
        cublasStrsmBatched cublasStrsmBatched_64 = form!(F32, rocblas_strsm_batched);
        cublasDtrsmBatched cublasDtrsmBatched_64 = form!(F64, rocblas_dtrsm_batched);
        cublasCtrsmBatched cublasCtrsmBatched_64 = form!(C32, rocblas_ctrsm_batched);
        cublasZtrsmBatched cublasZtrsmBatched_64 = form!(C64, rocblas_ztrsm_batched);
    }
}

family! {
    (
        transa: Op, transb: Op, m: Int, n: Int, alpha: Ptr, a: Ptr, lda: Int, beta: Ptr, b: Ptr,
        ldb: Int, c: Ptr, ldc: Int,
    )
    matrix::geam: &Form, via "rocblas own" {
        cublasSgeam cublasSgeam_64 = form!(F32, rocblas_sgeam);
        cublasDgeam cublasDgeam_64 = form!(F64, rocblas_dgeam);
        cublasCgeam cublasCgeam_64 = form!(C32, rocblas_cgeam);
        cublasZgeam cublasZgeam_64 = form!(C64, rocblas_zgeam);
    }
}

family! {
    (side: Side, m: Int, n: Int, a: Ptr, lda: Int, x: Ptr, incx: Int, c: Ptr, ldc: Int)
    matrix::dgmm: &Form, via "rocblas own" {
        cublasSdgmm cublasSdgmm_64 = form!(F32, rocblas_sdgmm);
        cublasDdgmm cublasDdgmm_64 = form!(F64, rocblas_ddgmm);
        cublasCdgmm cublasCdgmm_64 = form!(C32, rocblas_cdgmm);
        cublasZdgmm cublasZdgmm_64 = form!(C64, rocblas_zdgmm);
    }
}

family! {
    (uplo: Fill, n: Int, ap: Ptr, a: Ptr, lda: Int)
    matrix::tpttr: Type, via "own" {
        cublasStpttr = F32;
        cublasDtpttr = F64;
        cublasCtpttr = C32;
        cublasZtpttr = C64;
    }
}

family! {
    (uplo: Fill, n: Int, a: Ptr, lda: Int, ap: Ptr)
    matrix::trttp: Type, via "own" {
        cublasStrttp = F32;
        cublasDtrttp = F64;
        cublasCtrttp = C32;
        cublasZtrttp = C64;
    }
}
