//! The GEMM family.

use crate::prelude::*;

family! {
    (
        transa: Op, transb: Op, m: Int, n: Int, k: Int, alpha: Ptr, a: Ptr, lda: Int, b: Ptr,
        ldb: Int, beta: Ptr, c: Ptr, ldc: Int,
    )
    gemm::plain: &Form, fast fast_gemm::plain_half, via "hipblaslt rocblas own" {
        cublasHgemm cublasHgemm_64 = form!(F16, rocblas_hgemm);
    }
    gemm::plain: &Form, fast fast_gemm::plain, via "hipblaslt rocblas own" {
        cublasSgemm_v2 cublasSgemm_v2_64 = form!(F32, rocblas_sgemm);
        cublasDgemm_v2 cublasDgemm_v2_64 = form!(F64, rocblas_dgemm);
    }
    gemm::plain: &Form, fast fast_gemm::plain, via "rocblas own" {
        cublasCgemm_v2 cublasCgemm_v2_64 = form!(C32, rocblas_cgemm);
        cublasZgemm_v2 cublasZgemm_v2_64 = form!(C64, rocblas_zgemm);
        cublasCgemm3m cublasCgemm3m_64 = form!(C32, rocblas_cgemm);
        cublasZgemm3m cublasZgemm3m_64 = form!(C64, rocblas_zgemm);
    }
}

family! {
    (
        transa: Op, transb: Op, m: Int, n: Int, k: Int, alpha: Ptr, a: Ptr, lda: Int, b: Ptr,
        ldb: Int, beta: Ptr, c: Ptr, ldc: Int, count: Int,
    )
    gemm::batched: &Form, fast fast_gemm::batched_half, via "rocblas own" {
        cublasHgemmBatched cublasHgemmBatched_64 = form!(F16, rocblas_hgemm_batched);
    }
    gemm::batched: &Form, fast fast_gemm::batched, via "rocblas own" {
        cublasSgemmBatched cublasSgemmBatched_64 = form!(F32, rocblas_sgemm_batched);
        cublasDgemmBatched cublasDgemmBatched_64 = form!(F64, rocblas_dgemm_batched);
    }
    gemm::batched: &Form, fast fast_gemm::batched, via "rocblas own" {
        cublasCgemmBatched cublasCgemmBatched_64 = form!(C32, rocblas_cgemm_batched);
        cublasZgemmBatched cublasZgemmBatched_64 = form!(C64, rocblas_zgemm_batched);
        cublasCgemm3mBatched cublasCgemm3mBatched_64 = form!(C32, rocblas_cgemm_batched);
    }
}

family! {
    (
        transa: Op, transb: Op, m: Int, n: Int, k: Int, alpha: Ptr, a: Ptr, lda: Int, stride_a: i64,
        b: Ptr, ldb: Int, stride_b: i64, beta: Ptr, c: Ptr, ldc: Int, stride_c: i64, count: Int,
    )
    gemm::strided: &Form, fast fast_gemm::strided_half, via "hipblaslt rocblas own" {
        cublasHgemmStridedBatched cublasHgemmStridedBatched_64 =
            form!(F16, rocblas_hgemm_strided_batched);
    }
    gemm::strided: &Form, fast fast_gemm::strided, via "hipblaslt rocblas own" {
        cublasSgemmStridedBatched cublasSgemmStridedBatched_64 =
            form!(F32, rocblas_sgemm_strided_batched);
        cublasDgemmStridedBatched cublasDgemmStridedBatched_64 =
            form!(F64, rocblas_dgemm_strided_batched);
    }
    gemm::strided: &Form, fast fast_gemm::strided, via "rocblas own" {
        cublasCgemmStridedBatched cublasCgemmStridedBatched_64 =
            form!(C32, rocblas_cgemm_strided_batched);
        cublasZgemmStridedBatched cublasZgemmStridedBatched_64 =
            form!(C64, rocblas_zgemm_strided_batched);
        cublasCgemm3mStridedBatched cublasCgemm3mStridedBatched_64 =
            form!(C32, rocblas_cgemm_strided_batched);
    }
}

family! {
    (
        transa: Op, transb: Op, m: Int, n: Int, k: Int, alpha: Ptr, a: Ptr, a_type: DataType,
        lda: Int, b: Ptr, b_type: DataType, ldb: Int, beta: Ptr, c: Ptr, c_type: DataType, ldc: Int,
    )
    gemm::mixed: Type, fast fast_gemm::mixed, via "hipblaslt rocblas own" {
        cublasSgemmEx cublasSgemmEx_64 = F32;
    }
    gemm::mixed: Type, fast fast_gemm::mixed, via "rocblas own" {
        cublasCgemmEx cublasCgemmEx_64 = C32;
        cublasCgemm3mEx cublasCgemm3mEx_64 = C32;
    }
}

family! {
    (
        transa: Op, transb: Op, m: Int, n: Int, k: Int, alpha: Ptr, a: Ptr, a_type: DataType,
        lda: Int, b: Ptr, b_type: DataType, ldb: Int, beta: Ptr, c: Ptr, c_type: DataType, ldc: Int,
        compute: ComputeType, algo: cublasGemmAlgo_t,
    )
    gemm::plain_ex: (), fast fast_gemm::plain_ex, via "hipblaslt rocblas own" {
        cublasGemmEx cublasGemmEx_64 = ();
    }
}

family! {
    (
        transa: Op, transb: Op, m: Int, n: Int, k: Int, alpha: Ptr, a: Ptr, a_type: DataType,
        lda: Int, b: Ptr, b_type: DataType, ldb: Int, beta: Ptr, c: Ptr, c_type: DataType, ldc: Int,
        count: Int, compute: ComputeType, algo: cublasGemmAlgo_t,
    )
    gemm::batched_ex: (), fast fast_gemm::batched_ex, via "rocblas own" {
        cublasGemmBatchedEx cublasGemmBatchedEx_64 = ();
    }
}

family! {
    (
        transa: Op, transb: Op, m: Int, n: Int, k: Int, alpha: Ptr, a: Ptr, a_type: DataType,
        lda: Int, stride_a: i64, b: Ptr, b_type: DataType, ldb: Int, stride_b: i64, beta: Ptr,
        c: Ptr, c_type: DataType, ldc: Int, stride_c: i64, count: Int, compute: ComputeType,
        algo: cublasGemmAlgo_t,
    )
    gemm::strided_ex: (), fast fast_gemm::strided_ex, via "hipblaslt rocblas own" {
        cublasGemmStridedBatchedEx cublasGemmStridedBatchedEx_64 = ();
    }
}

family! {
    (
        transa: Ptr, transb: Ptr, m: Ptr, n: Ptr, k: Ptr, alpha: Ptr, a: Ptr, lda: Ptr, b: Ptr,
        ldb: Ptr, beta: Ptr, c: Ptr, ldc: Ptr, groups: Int, group_size: Ptr,
    )
    gemm::grouped: (Type, usize), via "rocblas own" {
        cublasSgemmGroupedBatched cublasSgemmGroupedBatched_64 = (F32, size_of::<Int>());
        cublasDgemmGroupedBatched cublasDgemmGroupedBatched_64 = (F64, size_of::<Int>());
    }
}

family! {
    (
        transa: Ptr, transb: Ptr, m: Ptr, n: Ptr, k: Ptr, alpha: Ptr, a: Ptr, a_type: DataType,
        lda: Ptr, b: Ptr, b_type: DataType, ldb: Ptr, beta: Ptr, c: Ptr, c_type: DataType, ldc: Ptr,
        groups: Int, group_size: Ptr, compute: ComputeType,
    )
    gemm::grouped_ex: usize, via "rocblas own" {
        cublasGemmGroupedBatchedEx cublasGemmGroupedBatchedEx_64 = size_of::<Int>();
    }
}

unsupported! { "NVIDIA has deprecated it, and no route has its rounding": cublasUint8gemmBias }
