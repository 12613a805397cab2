//! Level 3 and the extensions.

use shimforge_rocm::rocblas::{self, *};

use crate::math::Symmetry::*;
use crate::rocblas::level3::*;
use crate::rocblas::table::*;
use crate::rocblas::{Operand, gemm};

routines! { rocblas;
    fn(call, trans_a: Operation, trans_b: Operation, m: I, n: I, k: I, alpha: *const T,
        a: *const T, lda: I, b: *const T, ldb: I, beta: *const T, c: *mut T, ldc: I)
        => gemm::typed(call, T::KIND, [trans_a, trans_b], [m, n, k], [alpha, beta],
            [Operand::one(a, lda), Operand::one(b, ldb), Operand::one(c, ldc)], 1);
    H: rocblas_hgemm rocblas_hgemm_64, S: rocblas_sgemm rocblas_sgemm_64,
    D: rocblas_dgemm rocblas_dgemm_64, C: rocblas_cgemm rocblas_cgemm_64,
    Z: rocblas_zgemm rocblas_zgemm_64;

    fn(call, trans_a: Operation, trans_b: Operation, m: I, n: I, k: I, alpha: *const T,
        a: *const *const T, lda: I, b: *const *const T, ldb: I, beta: *const T, c: *const *mut T,
        ldc: I, batch: I)
        => gemm::typed(call, T::KIND, [trans_a, trans_b], [m, n, k], [alpha, beta],
            [Operand::array(a, lda), Operand::array(b, ldb), Operand::array(c, ldc)], batch);
    H: rocblas_hgemm_batched rocblas_hgemm_batched_64,
    S: rocblas_sgemm_batched rocblas_sgemm_batched_64,
    D: rocblas_dgemm_batched rocblas_dgemm_batched_64,
    C: rocblas_cgemm_batched rocblas_cgemm_batched_64,
    Z: rocblas_zgemm_batched rocblas_zgemm_batched_64;

    fn(call, trans_a: Operation, trans_b: Operation, m: I, n: I, k: I, alpha: *const T,
        a: *const T, lda: I, stride_a: i64, b: *const T, ldb: I, stride_b: i64, beta: *const T,
        c: *mut T, ldc: I, stride_c: i64, batch: I)
        => gemm::typed(call, T::KIND, [trans_a, trans_b], [m, n, k], [alpha, beta],
            [Operand::strided(a, lda, stride_a), Operand::strided(b, ldb, stride_b),
                Operand::strided(c, ldc, stride_c)], batch);
    H: rocblas_hgemm_strided_batched rocblas_hgemm_strided_batched_64,
    S: rocblas_sgemm_strided_batched rocblas_sgemm_strided_batched_64,
    D: rocblas_dgemm_strided_batched rocblas_dgemm_strided_batched_64,
    C: rocblas_cgemm_strided_batched rocblas_cgemm_strided_batched_64,
    Z: rocblas_zgemm_strided_batched rocblas_zgemm_strided_batched_64;

    fn(call, trans_a: Operation, trans_b: Operation, m: I, n: I, k: I, alpha: *const T,
        a: *const T, a_type: Datatype, lda: I, b: *const T, b_type: Datatype, ldb: I,
        beta: *const T, c: *const T, c_type: Datatype, ldc: I, d: *mut T, d_type: Datatype, ldd: I,
        compute: Datatype, _algo: rocblas_gemm_algo, _solution: i32, _flags: u32)
        => gemm::extended(call, [a_type, b_type, c_type, d_type, compute], [trans_a, trans_b],
            [m, n, k], [alpha, beta],
            [Operand::one(a, lda), Operand::one(b, ldb), Operand::one(c, ldc),
                Operand::one(d, ldd)], 1);
    Any: rocblas_gemm_ex rocblas_gemm_ex_64;

    fn(call, trans_a: Operation, trans_b: Operation, m: I, n: I, k: I, alpha: *const T,
        a: *const T, a_type: Datatype, lda: I, b: *const T, b_type: Datatype, ldb: I,
        beta: *const T, c: *const T, c_type: Datatype, ldc: I, d: *mut T, d_type: Datatype, ldd: I,
        batch: I, compute: Datatype, _algo: rocblas_gemm_algo, _solution: i32, _flags: u32)
        => gemm::extended(call, [a_type, b_type, c_type, d_type, compute], [trans_a, trans_b],
            [m, n, k], [alpha, beta],
            [Operand::array(a, lda), Operand::array(b, ldb), Operand::array(c, ldc),
                Operand::array(d, ldd)], batch);
    Any: rocblas_gemm_batched_ex rocblas_gemm_batched_ex_64;

    fn(call, trans_a: Operation, trans_b: Operation, m: I, n: I, k: I, alpha: *const T,
        a: *const T, a_type: Datatype, lda: I, stride_a: i64,
        b: *const T, b_type: Datatype, ldb: I, stride_b: i64, beta: *const T,
        c: *const T, c_type: Datatype, ldc: I, stride_c: i64,
        d: *mut T, d_type: Datatype, ldd: I, stride_d: i64,
        batch: I, compute: Datatype, _algo: rocblas_gemm_algo, _solution: i32, _flags: u32)
        => gemm::extended(call, [a_type, b_type, c_type, d_type, compute], [trans_a, trans_b],
            [m, n, k], [alpha, beta],
            [Operand::strided(a, lda, stride_a), Operand::strided(b, ldb, stride_b),
                Operand::strided(c, ldc, stride_c), Operand::strided(d, ldd, stride_d)], batch);
    Any: rocblas_gemm_strided_batched_ex rocblas_gemm_strided_batched_ex_64;

    fn(call, fill: Fill, trans_a: Operation, trans_b: Operation, n: I, k: I, alpha: *const T,
        a: *const T, lda: I, b: *const T, ldb: I, beta: *const T, c: *mut T, ldc: I)
        => gemm::triangle_only(call, T::KIND, fill, [trans_a, trans_b], (n, k), [alpha, beta],
            [Operand::one(a, lda), Operand::one(b, ldb), Operand::one(c, ldc)]);
    S: rocblas_sgemmt rocblas_sgemmt_64, D: rocblas_dgemmt rocblas_dgemmt_64,
    C: rocblas_cgemmt rocblas_cgemmt_64, Z: rocblas_zgemmt rocblas_zgemmt_64;

    fn(call, side: Side, fill: Fill, m: I, n: I, alpha: *const T, a: *const T, lda: I,
        b: *const T, ldb: I, beta: *const T, c: *mut T, ldc: I)
        => symmetric(call, T::KIND, Symmetric, (side, fill), (m, n), [alpha, beta],
            [(a, lda), (b, ldb), (c, ldc)]);
    S: rocblas_ssymm rocblas_ssymm_64, D: rocblas_dsymm rocblas_dsymm_64,
    C: rocblas_csymm rocblas_csymm_64, Z: rocblas_zsymm rocblas_zsymm_64;

    fn(call, fill: Fill, trans: Operation, n: I, k: I, alpha: *const T, a: *const T, lda: I,
        beta: *const T, c: *mut T, ldc: I)
        => rank_update(call, T::KIND, (Symmetric, Rank::K), (fill, trans), (n, k), [alpha, beta],
            [(a, lda), (a, lda), (c, ldc)]);
    S: rocblas_ssyrk rocblas_ssyrk_64, D: rocblas_dsyrk rocblas_dsyrk_64,
    C: rocblas_csyrk rocblas_csyrk_64, Z: rocblas_zsyrk rocblas_zsyrk_64;

    fn(call, fill: Fill, trans: Operation, n: I, k: I, alpha: *const T, a: *const T, lda: I,
        b: *const T, ldb: I, beta: *const T, c: *mut T, ldc: I)
        => rank_update(call, T::KIND, (Symmetric, Rank::TwoK), (fill, trans), (n, k),
            [alpha, beta], [(a, lda), (b, ldb), (c, ldc)]);
    S: rocblas_ssyr2k rocblas_ssyr2k_64, D: rocblas_dsyr2k rocblas_dsyr2k_64,
    C: rocblas_csyr2k rocblas_csyr2k_64, Z: rocblas_zsyr2k rocblas_zsyr2k_64;

    fn(call, fill: Fill, trans: Operation, n: I, k: I, alpha: *const T, a: *const T, lda: I,
        b: *const T, ldb: I, beta: *const T, c: *mut T, ldc: I)
        => rank_update(call, T::KIND, (Symmetric, Rank::Kx), (fill, trans), (n, k),
            [alpha, beta], [(a, lda), (b, ldb), (c, ldc)]);
    S: rocblas_ssyrkx rocblas_ssyrkx_64, D: rocblas_dsyrkx rocblas_dsyrkx_64,
    C: rocblas_csyrkx rocblas_csyrkx_64, Z: rocblas_zsyrkx rocblas_zsyrkx_64;

    fn(call, side: Side, fill: Fill, m: I, n: I, alpha: *const T, a: *const T, lda: I,
        b: *const T, ldb: I, beta: *const T, c: *mut T, ldc: I)
        => symmetric(call, T::KIND, Hermitian, (side, fill), (m, n), [alpha, beta],
            [(a, lda), (b, ldb), (c, ldc)]);
    C: rocblas_chemm rocblas_chemm_64, Z: rocblas_zhemm rocblas_zhemm_64;

    fn(call, fill: Fill, trans: Operation, n: I, k: I, alpha: *const R, a: *const T, lda: I,
        beta: *const R, c: *mut T, ldc: I)
        => rank_update(call, T::KIND, (Hermitian, Rank::K), (fill, trans), (n, k), [alpha, beta],
            [(a, lda), (a, lda), (c, ldc)]);
    C: rocblas_cherk rocblas_cherk_64, Z: rocblas_zherk rocblas_zherk_64;

    fn(call, fill: Fill, trans: Operation, n: I, k: I, alpha: *const T, a: *const T, lda: I,
        b: *const T, ldb: I, beta: *const R, c: *mut T, ldc: I)
        => rank_update(call, T::KIND, (Hermitian, Rank::TwoK), (fill, trans), (n, k),
            [alpha, beta], [(a, lda), (b, ldb), (c, ldc)]);
    C: rocblas_cher2k rocblas_cher2k_64, Z: rocblas_zher2k rocblas_zher2k_64;

    fn(call, fill: Fill, trans: Operation, n: I, k: I, alpha: *const T, a: *const T, lda: I,
        b: *const T, ldb: I, beta: *const R, c: *mut T, ldc: I)
        => rank_update(call, T::KIND, (Hermitian, Rank::Kx), (fill, trans), (n, k),
            [alpha, beta], [(a, lda), (b, ldb), (c, ldc)]);
    C: rocblas_cherkx rocblas_cherkx_64, Z: rocblas_zherkx rocblas_zherkx_64;

    fn(call, side: Side, fill: Fill, trans: Operation, diagonal: Diagonal, m: I, n: I,
        alpha: *const T, a: *const T, lda: I, b: *const T, ldb: I, c: *mut T, ldc: I)
        => triangular_product(call, T::KIND, side, (fill, trans, diagonal), (m, n), alpha,
            [(a, lda), (b, ldb), (c, ldc)]);
    S: rocblas_strmm rocblas_strmm_64, D: rocblas_dtrmm rocblas_dtrmm_64,
    C: rocblas_ctrmm rocblas_ctrmm_64, Z: rocblas_ztrmm rocblas_ztrmm_64;

    fn(call, side: Side, fill: Fill, trans: Operation, diagonal: Diagonal, m: I, n: I,
        alpha: *const T, a: *const T, lda: I, b: *mut T, ldb: I)
        => triangular_solve(call, T::KIND, side, (fill, trans, diagonal), (m, n), alpha,
            [Operand::one(a, lda), Operand::one(b, ldb)], 1);
    S: rocblas_strsm rocblas_strsm_64, D: rocblas_dtrsm rocblas_dtrsm_64,
    C: rocblas_ctrsm rocblas_ctrsm_64, Z: rocblas_ztrsm rocblas_ztrsm_64;

    fn(call, side: Side, fill: Fill, trans: Operation, diagonal: Diagonal, m: I, n: I,
        alpha: *const T, a: *const *const T, lda: I, b: *const *mut T, ldb: I, batch: I)
        => triangular_solve(call, T::KIND, side, (fill, trans, diagonal), (m, n), alpha,
            [Operand::array(a, lda), Operand::array(b, ldb)], batch);
    S: rocblas_strsm_batched rocblas_strsm_batched_64,
    D: rocblas_dtrsm_batched rocblas_dtrsm_batched_64,
    C: rocblas_ctrsm_batched rocblas_ctrsm_batched_64,
    Z: rocblas_ztrsm_batched rocblas_ztrsm_batched_64;

    fn(call, trans_a: Operation, trans_b: Operation, m: I, n: I, alpha: *const T, a: *const T,
        lda: I, beta: *const T, b: *const T, ldb: I, c: *mut T, ldc: I)
        => add(call, T::KIND, [trans_a, trans_b], (m, n), [alpha, beta],
            [Operand::one(a, lda), Operand::one(b, ldb), Operand::one(c, ldc)], 1);
    S: rocblas_sgeam rocblas_sgeam_64, D: rocblas_dgeam rocblas_dgeam_64,
    C: rocblas_cgeam rocblas_cgeam_64, Z: rocblas_zgeam rocblas_zgeam_64;

    fn(call, trans_a: Operation, trans_b: Operation, m: I, n: I, alpha: *const T,
        a: *const *const T, lda: I, beta: *const T, b: *const *const T, ldb: I, c: *const *mut T,
        ldc: I, batch: I)
        => add(call, T::KIND, [trans_a, trans_b], (m, n), [alpha, beta],
            [Operand::array(a, lda), Operand::array(b, ldb), Operand::array(c, ldc)], batch);
    S: rocblas_sgeam_batched rocblas_sgeam_batched_64,
    D: rocblas_dgeam_batched rocblas_dgeam_batched_64,
    C: rocblas_cgeam_batched rocblas_cgeam_batched_64,
    Z: rocblas_zgeam_batched rocblas_zgeam_batched_64;

    fn(call, side: Side, m: I, n: I, a: *const T, lda: I, x: *const T, incx: I, c: *mut T, ldc: I)
        => diagonal_product(call, T::KIND, side, (m, n), [(a, lda), (x, incx), (c, ldc)]);
    S: rocblas_sdgmm rocblas_sdgmm_64, D: rocblas_ddgmm rocblas_ddgmm_64,
    C: rocblas_cdgmm rocblas_cdgmm_64, Z: rocblas_zdgmm rocblas_zdgmm_64;
}
