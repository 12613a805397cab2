//! Level 2.

use crate::prelude::*;

family! {
    (
        trans: Op, m: Int, n: Int, alpha: Ptr, a: Ptr, lda: Int, x: Ptr, incx: Int, beta: Ptr,
        y: Ptr, incy: Int,
    )
    level2::gemv: &Form, via "rocblas own" {
        cublasSgemv_v2 cublasSgemv_v2_64 = form!(F32, rocblas_sgemv);
        cublasDgemv_v2 cublasDgemv_v2_64 = form!(F64, rocblas_dgemv);
        cublasCgemv_v2 cublasCgemv_v2_64 = form!(C32, rocblas_cgemv);
        cublasZgemv_v2 cublasZgemv_v2_64 = form!(C64, rocblas_zgemv);
    }
}

family! {
    (
        trans: Op, m: Int, n: Int, alpha: Ptr, a: Ptr, lda: Int, x: Ptr, incx: Int, beta: Ptr,
        y: Ptr, incy: Int, count: Int,
    )
    level2::gemv_batched: &Form, via "rocblas own" {
        cublasSgemvBatched cublasSgemvBatched_64 = form!(F32, rocblas_sgemv_batched);
        cublasDgemvBatched cublasDgemvBatched_64 = form!(F64, rocblas_dgemv_batched);
        cublasCgemvBatched cublasCgemvBatched_64 = form!(C32, rocblas_cgemv_batched);
        cublasZgemvBatched cublasZgemvBatched_64 = form!(C64, rocblas_zgemv_batched);
        cublasHSHgemvBatched cublasHSHgemvBatched_64 = form!(F16, rocblas_hshgemv_batched);
        cublasHSSgemvBatched cublasHSSgemvBatched_64 = form!(F16 -> F32, rocblas_hssgemv_batched);
        cublasTSTgemvBatched cublasTSTgemvBatched_64 = form!(BF16, rocblas_tstgemv_batched);
        cublasTSSgemvBatched cublasTSSgemvBatched_64 = form!(BF16 -> F32, rocblas_tssgemv_batched);
    }
}

family! {
    (
        trans: Op, m: Int, n: Int, alpha: Ptr, a: Ptr, lda: Int, stride_a: i64, x: Ptr, incx: Int,
        stride_x: i64, beta: Ptr, y: Ptr, incy: Int, stride_y: i64, count: Int,
    )
    level2::gemv_strided: &Form, via "rocblas own" {
        cublasSgemvStridedBatched cublasSgemvStridedBatched_64 =
            form!(F32, rocblas_sgemv_strided_batched);
        cublasDgemvStridedBatched cublasDgemvStridedBatched_64 =
            form!(F64, rocblas_dgemv_strided_batched);
        cublasCgemvStridedBatched cublasCgemvStridedBatched_64 =
            form!(C32, rocblas_cgemv_strided_batched);
        cublasZgemvStridedBatched cublasZgemvStridedBatched_64 =
            form!(C64, rocblas_zgemv_strided_batched);
        cublasHSHgemvStridedBatched cublasHSHgemvStridedBatched_64 =
            form!(F16, rocblas_hshgemv_strided_batched);
        cublasHSSgemvStridedBatched cublasHSSgemvStridedBatched_64 =
            form!(F16 -> F32, rocblas_hssgemv_strided_batched);
        cublasTSTgemvStridedBatched cublasTSTgemvStridedBatched_64 =
            form!(BF16, rocblas_tstgemv_strided_batched);
        cublasTSSgemvStridedBatched cublasTSSgemvStridedBatched_64 =
            form!(BF16 -> F32, rocblas_tssgemv_strided_batched);
    }
}

family! {
    (
        trans: Op, m: Int, n: Int, kl: Int, ku: Int, alpha: Ptr, a: Ptr, lda: Int, x: Ptr,
        incx: Int, beta: Ptr, y: Ptr, incy: Int,
    )
    level2::gbmv: &Form, via "rocblas own" {
        cublasSgbmv_v2 cublasSgbmv_v2_64 = form!(F32, rocblas_sgbmv);
        cublasDgbmv_v2 cublasDgbmv_v2_64 = form!(F64, rocblas_dgbmv);
        cublasCgbmv_v2 cublasCgbmv_v2_64 = form!(C32, rocblas_cgbmv);
        cublasZgbmv_v2 cublasZgbmv_v2_64 = form!(C64, rocblas_zgbmv);
    }
}

family! {
    (
        uplo: Fill, n: Int, alpha: Ptr, a: Ptr, lda: Int, x: Ptr, incx: Int, beta: Ptr, y: Ptr,
        incy: Int,
    )
    level2::symv: (&Form, bool), via "rocblas own" {
        cublasSsymv_v2 cublasSsymv_v2_64 = (form!(F32, rocblas_ssymv), false);
        cublasDsymv_v2 cublasDsymv_v2_64 = (form!(F64, rocblas_dsymv), false);
        cublasCsymv_v2 cublasCsymv_v2_64 = (form!(C32, rocblas_csymv), false);
        cublasZsymv_v2 cublasZsymv_v2_64 = (form!(C64, rocblas_zsymv), false);
        cublasChemv_v2 cublasChemv_v2_64 = (form!(C32, rocblas_chemv), true);
        cublasZhemv_v2 cublasZhemv_v2_64 = (form!(C64, rocblas_zhemv), true);
    }
}

family! {
    (
        uplo: Fill, n: Int, k: Int, alpha: Ptr, a: Ptr, lda: Int, x: Ptr, incx: Int, beta: Ptr,
        y: Ptr, incy: Int,
    )
    level2::sbmv: &Form, via "rocblas own" {
        cublasSsbmv_v2 cublasSsbmv_v2_64 = form!(F32, rocblas_ssbmv);
        cublasDsbmv_v2 cublasDsbmv_v2_64 = form!(F64, rocblas_dsbmv);
        cublasChbmv_v2 cublasChbmv_v2_64 = form!(C32, rocblas_chbmv);
        cublasZhbmv_v2 cublasZhbmv_v2_64 = form!(C64, rocblas_zhbmv);
    }
}

family! {
    (uplo: Fill, n: Int, alpha: Ptr, ap: Ptr, x: Ptr, incx: Int, beta: Ptr, y: Ptr, incy: Int)
    level2::spmv: &Form, via "rocblas own" {
        cublasSspmv_v2 cublasSspmv_v2_64 = form!(F32, rocblas_sspmv);
        cublasDspmv_v2 cublasDspmv_v2_64 = form!(F64, rocblas_dspmv);
        cublasChpmv_v2 cublasChpmv_v2_64 = form!(C32, rocblas_chpmv);
        cublasZhpmv_v2 cublasZhpmv_v2_64 = form!(C64, rocblas_zhpmv);
    }
}

family! {
    (uplo: Fill, trans: Op, diag: Diag, n: Int, a: Ptr, lda: Int, x: Ptr, incx: Int)
    level2::triangular: (&Form, bool), via "rocblas own" {
        cublasStrmv_v2 cublasStrmv_v2_64 = (form!(F32, rocblas_strmv), false);
        cublasDtrmv_v2 cublasDtrmv_v2_64 = (form!(F64, rocblas_dtrmv), false);
        cublasCtrmv_v2 cublasCtrmv_v2_64 = (form!(C32, rocblas_ctrmv), false);
        cublasZtrmv_v2 cublasZtrmv_v2_64 = (form!(C64, rocblas_ztrmv), false);
        cublasStrsv_v2 cublasStrsv_v2_64 = (form!(F32, rocblas_strsv), true);
        cublasDtrsv_v2 cublasDtrsv_v2_64 = (form!(F64, rocblas_dtrsv), true);
        cublasCtrsv_v2 cublasCtrsv_v2_64 = (form!(C32, rocblas_ctrsv), true);
        cublasZtrsv_v2 cublasZtrsv_v2_64 = (form!(C64, rocblas_ztrsv), true);
    }
}

family! {
    (uplo: Fill, trans: Op, diag: Diag, n: Int, k: Int, a: Ptr, lda: Int, x: Ptr, incx: Int)
    level2::triangular_banded: (&Form, bool), via "rocblas own" {
        cublasStbmv_v2 cublasStbmv_v2_64 = (form!(F32, rocblas_stbmv), false);
        cublasDtbmv_v2 cublasDtbmv_v2_64 = (form!(F64, rocblas_dtbmv), false);
        cublasCtbmv_v2 cublasCtbmv_v2_64 = (form!(C32, rocblas_ctbmv), false);
        cublasZtbmv_v2 cublasZtbmv_v2_64 = (form!(C64, rocblas_ztbmv), false);
        cublasStbsv_v2 cublasStbsv_v2_64 = (form!(F32, rocblas_stbsv), true);
        cublasDtbsv_v2 cublasDtbsv_v2_64 = (form!(F64, rocblas_dtbsv), true);
        cublasCtbsv_v2 cublasCtbsv_v2_64 = (form!(C32, rocblas_ctbsv), true);
        cublasZtbsv_v2 cublasZtbsv_v2_64 = (form!(C64, rocblas_ztbsv), true);
    }
}

family! {
    (uplo: Fill, trans: Op, diag: Diag, n: Int, ap: Ptr, x: Ptr, incx: Int)
    level2::triangular_packed: (&Form, bool), via "rocblas own" {
        cublasStpmv_v2 cublasStpmv_v2_64 = (form!(F32, rocblas_stpmv), false);
        cublasDtpmv_v2 cublasDtpmv_v2_64 = (form!(F64, rocblas_dtpmv), false);
        cublasCtpmv_v2 cublasCtpmv_v2_64 = (form!(C32, rocblas_ctpmv), false);
        cublasZtpmv_v2 cublasZtpmv_v2_64 = (form!(C64, rocblas_ztpmv), false);
        cublasStpsv_v2 cublasStpsv_v2_64 = (form!(F32, rocblas_stpsv), true);
        cublasDtpsv_v2 cublasDtpsv_v2_64 = (form!(F64, rocblas_dtpsv), true);
        cublasCtpsv_v2 cublasCtpsv_v2_64 = (form!(C32, rocblas_ctpsv), true);
        cublasZtpsv_v2 cublasZtpsv_v2_64 = (form!(C64, rocblas_ztpsv), true);
    }
}

family! {
    (m: Int, n: Int, alpha: Ptr, x: Ptr, incx: Int, y: Ptr, incy: Int, a: Ptr, lda: Int)
    level2::ger: (&Form, bool), via "rocblas own" {
        cublasSger_v2 cublasSger_v2_64 = (form!(F32, rocblas_sger), false);
        cublasDger_v2 cublasDger_v2_64 = (form!(F64, rocblas_dger), false);
        cublasCgeru_v2 cublasCgeru_v2_64 = (form!(C32, rocblas_cgeru), false);
        cublasZgeru_v2 cublasZgeru_v2_64 = (form!(C64, rocblas_zgeru), false);
        cublasCgerc_v2 cublasCgerc_v2_64 = (form!(C32, rocblas_cgerc), true);
        cublasZgerc_v2 cublasZgerc_v2_64 = (form!(C64, rocblas_zgerc), true);
    }
}

family! {
    (uplo: Fill, n: Int, alpha: Ptr, x: Ptr, incx: Int, a: Ptr, lda: Int)
    level2::syr: (&Form, bool), via "rocblas own" {
        cublasSsyr_v2 cublasSsyr_v2_64 = (form!(F32, rocblas_ssyr), false);
        cublasDsyr_v2 cublasDsyr_v2_64 = (form!(F64, rocblas_dsyr), false);
        cublasCsyr_v2 cublasCsyr_v2_64 = (form!(C32, rocblas_csyr), false);
        cublasZsyr_v2 cublasZsyr_v2_64 = (form!(C64, rocblas_zsyr), false);
        cublasCher_v2 cublasCher_v2_64 = (form!(C32, rocblas_cher), true);
        cublasZher_v2 cublasZher_v2_64 = (form!(C64, rocblas_zher), true);
    }
}

family! {
    (uplo: Fill, n: Int, alpha: Ptr, x: Ptr, incx: Int, ap: Ptr)
    level2::spr: &Form, via "rocblas own" {
        cublasSspr_v2 cublasSspr_v2_64 = form!(F32, rocblas_sspr);
        cublasDspr_v2 cublasDspr_v2_64 = form!(F64, rocblas_dspr);
        cublasChpr_v2 cublasChpr_v2_64 = form!(C32, rocblas_chpr);
        cublasZhpr_v2 cublasZhpr_v2_64 = form!(C64, rocblas_zhpr);
    }
}

family! {
    (uplo: Fill, n: Int, alpha: Ptr, x: Ptr, incx: Int, y: Ptr, incy: Int, a: Ptr, lda: Int)
    level2::syr2: (&Form, bool), via "rocblas own" {
        cublasSsyr2_v2 cublasSsyr2_v2_64 = (form!(F32, rocblas_ssyr2), false);
        cublasDsyr2_v2 cublasDsyr2_v2_64 = (form!(F64, rocblas_dsyr2), false);
        cublasCsyr2_v2 cublasCsyr2_v2_64 = (form!(C32, rocblas_csyr2), false);
        cublasZsyr2_v2 cublasZsyr2_v2_64 = (form!(C64, rocblas_zsyr2), false);
        cublasCher2_v2 cublasCher2_v2_64 = (form!(C32, rocblas_cher2), true);
        cublasZher2_v2 cublasZher2_v2_64 = (form!(C64, rocblas_zher2), true);
    }
}

family! {
    (uplo: Fill, n: Int, alpha: Ptr, x: Ptr, incx: Int, y: Ptr, incy: Int, ap: Ptr)
    level2::spr2: &Form, via "rocblas own" {
        cublasSspr2_v2 cublasSspr2_v2_64 = form!(F32, rocblas_sspr2);
        cublasDspr2_v2 cublasDspr2_v2_64 = form!(F64, rocblas_dspr2);
        cublasChpr2_v2 cublasChpr2_v2_64 = form!(C32, rocblas_chpr2);
        cublasZhpr2_v2 cublasZhpr2_v2_64 = form!(C64, rocblas_zhpr2);
    }
}
