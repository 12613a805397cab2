//! Level 2.

use shimforge_rocm::rocblas::{self, *};

use crate::math::Op;
use crate::math::Symmetry::*;
use crate::rocblas::Operand;
use crate::rocblas::level2::Square::*;
use crate::rocblas::level2::*;
use crate::rocblas::table::*;

// In the mixed forms of gemv, `T` is the input type and `U` that of y. Their scalars are f32.
routines! { rocblas;
    fn(call, trans: Operation, m: I, n: I, alpha: *const T, a: *const T, lda: I, x: *const T,
        incx: I, beta: *const T, y: *mut T, incy: I)
        => general(call, [T::KIND; 2], trans, (m, n), None, [alpha, beta],
            [Operand::one(a, lda), Operand::one(x, incx), Operand::one(y, incy)], 1);
    S: rocblas_sgemv rocblas_sgemv_64, D: rocblas_dgemv rocblas_dgemv_64,
    C: rocblas_cgemv rocblas_cgemv_64, Z: rocblas_zgemv rocblas_zgemv_64;

    fn(call, trans: Operation, m: I, n: I, alpha: *const Scale<T>, a: *const *const T, lda: I,
        x: *const *const T, incx: I, beta: *const Scale<T>, y: *const *mut U, incy: I, batch: I)
        => general(call, [T::KIND, U::KIND], trans, (m, n), None, [alpha, beta],
            [Operand::array(a, lda), Operand::array(x, incx), Operand::array(y, incy)], batch);
    S: rocblas_sgemv_batched rocblas_sgemv_batched_64,
    D: rocblas_dgemv_batched rocblas_dgemv_batched_64,
    C: rocblas_cgemv_batched rocblas_cgemv_batched_64,
    Z: rocblas_zgemv_batched rocblas_zgemv_batched_64,
    H: rocblas_hshgemv_batched rocblas_hshgemv_batched_64,
    H + S: rocblas_hssgemv_batched rocblas_hssgemv_batched_64,
    B: rocblas_tstgemv_batched rocblas_tstgemv_batched_64,
    B + S: rocblas_tssgemv_batched rocblas_tssgemv_batched_64;

    fn(call, trans: Operation, m: I, n: I, alpha: *const Scale<T>, a: *const T, lda: I,
        stride_a: i64, x: *const T, incx: I, stride_x: i64, beta: *const Scale<T>, y: *mut U,
        incy: I, stride_y: i64, batch: I)
        => general(call, [T::KIND, U::KIND], trans, (m, n), None, [alpha, beta],
            [Operand::strided(a, lda, stride_a), Operand::strided(x, incx, stride_x),
                Operand::strided(y, incy, stride_y)], batch);
    S: rocblas_sgemv_strided_batched rocblas_sgemv_strided_batched_64,
    D: rocblas_dgemv_strided_batched rocblas_dgemv_strided_batched_64,
    C: rocblas_cgemv_strided_batched rocblas_cgemv_strided_batched_64,
    Z: rocblas_zgemv_strided_batched rocblas_zgemv_strided_batched_64,
    H: rocblas_hshgemv_strided_batched rocblas_hshgemv_strided_batched_64,
    H + S: rocblas_hssgemv_strided_batched rocblas_hssgemv_strided_batched_64,
    B: rocblas_tstgemv_strided_batched rocblas_tstgemv_strided_batched_64,
    B + S: rocblas_tssgemv_strided_batched rocblas_tssgemv_strided_batched_64;

    fn(call, trans: Operation, m: I, n: I, kl: I, ku: I, alpha: *const T, a: *const T, lda: I,
        x: *const T, incx: I, beta: *const T, y: *mut T, incy: I)
        => general(call, [T::KIND; 2], trans, (m, n), Some((kl, ku)), [alpha, beta],
            [Operand::one(a, lda), Operand::one(x, incx), Operand::one(y, incy)], 1);
    S: rocblas_sgbmv rocblas_sgbmv_64, D: rocblas_dgbmv rocblas_dgbmv_64,
    C: rocblas_cgbmv rocblas_cgbmv_64, Z: rocblas_zgbmv rocblas_zgbmv_64;

    fn(call, fill: Fill, n: I, alpha: *const T, a: *const T, lda: I, x: *const T, incx: I,
        beta: *const T, y: *mut T, incy: I)
        => symmetric(call, T::KIND, Symmetric, fill, n, [alpha, beta], Full(a, lda),
            (x, incx), (y, incy));
    S: rocblas_ssymv rocblas_ssymv_64, D: rocblas_dsymv rocblas_dsymv_64,
    C: rocblas_csymv rocblas_csymv_64, Z: rocblas_zsymv rocblas_zsymv_64;

    fn(call, fill: Fill, n: I, alpha: *const T, a: *const T, lda: I, x: *const T, incx: I,
        beta: *const T, y: *mut T, incy: I)
        => symmetric(call, T::KIND, Hermitian, fill, n, [alpha, beta], Full(a, lda),
            (x, incx), (y, incy));
    C: rocblas_chemv rocblas_chemv_64, Z: rocblas_zhemv rocblas_zhemv_64;

    fn(call, fill: Fill, n: I, k: I, alpha: *const T, a: *const T, lda: I, x: *const T, incx: I,
        beta: *const T, y: *mut T, incy: I)
        => symmetric(call, T::KIND, Symmetric, fill, n, [alpha, beta], Band(a, k, lda),
            (x, incx), (y, incy));
    S: rocblas_ssbmv rocblas_ssbmv_64, D: rocblas_dsbmv rocblas_dsbmv_64;

    fn(call, fill: Fill, n: I, k: I, alpha: *const T, a: *const T, lda: I, x: *const T, incx: I,
        beta: *const T, y: *mut T, incy: I)
        => symmetric(call, T::KIND, Hermitian, fill, n, [alpha, beta], Band(a, k, lda),
            (x, incx), (y, incy));
    C: rocblas_chbmv rocblas_chbmv_64, Z: rocblas_zhbmv rocblas_zhbmv_64;

    fn(call, fill: Fill, n: I, alpha: *const T, a: *const T, x: *const T, incx: I,
        beta: *const T, y: *mut T, incy: I)
        => symmetric(call, T::KIND, Symmetric, fill, n, [alpha, beta], Packed(a),
            (x, incx), (y, incy));
    S: rocblas_sspmv rocblas_sspmv_64, D: rocblas_dspmv rocblas_dspmv_64;

    fn(call, fill: Fill, n: I, alpha: *const T, a: *const T, x: *const T, incx: I,
        beta: *const T, y: *mut T, incy: I)
        => symmetric(call, T::KIND, Hermitian, fill, n, [alpha, beta], Packed(a),
            (x, incx), (y, incy));
    C: rocblas_chpmv rocblas_chpmv_64, Z: rocblas_zhpmv rocblas_zhpmv_64;

    fn(call, fill: Fill, trans: Operation, diagonal: Diagonal, n: I, a: *const T,
        lda: I, x: *mut T, incx: I)
        => triangular(call, T::KIND, false, (fill, trans, diagonal), n, Full(a, lda), (x, incx));
    S: rocblas_strmv rocblas_strmv_64, D: rocblas_dtrmv rocblas_dtrmv_64,
    C: rocblas_ctrmv rocblas_ctrmv_64, Z: rocblas_ztrmv rocblas_ztrmv_64;

    fn(call, fill: Fill, trans: Operation, diagonal: Diagonal, n: I, k: I, a: *const T,
        lda: I, x: *mut T, incx: I)
        => triangular(call, T::KIND, false, (fill, trans, diagonal), n, Band(a, k, lda), (x, incx));
    S: rocblas_stbmv rocblas_stbmv_64, D: rocblas_dtbmv rocblas_dtbmv_64,
    C: rocblas_ctbmv rocblas_ctbmv_64, Z: rocblas_ztbmv rocblas_ztbmv_64;

    fn(call, fill: Fill, trans: Operation, diagonal: Diagonal, n: I, a: *const T,
        x: *mut T, incx: I)
        => triangular(call, T::KIND, false, (fill, trans, diagonal), n, Packed(a), (x, incx));
    S: rocblas_stpmv rocblas_stpmv_64, D: rocblas_dtpmv rocblas_dtpmv_64,
    C: rocblas_ctpmv rocblas_ctpmv_64, Z: rocblas_ztpmv rocblas_ztpmv_64;

    fn(call, fill: Fill, trans: Operation, diagonal: Diagonal, n: I, a: *const T,
        lda: I, x: *mut T, incx: I)
        => triangular(call, T::KIND, true, (fill, trans, diagonal), n, Full(a, lda), (x, incx));
    S: rocblas_strsv rocblas_strsv_64, D: rocblas_dtrsv rocblas_dtrsv_64,
    C: rocblas_ctrsv rocblas_ctrsv_64, Z: rocblas_ztrsv rocblas_ztrsv_64;

    fn(call, fill: Fill, trans: Operation, diagonal: Diagonal, n: I, k: I, a: *const T,
        lda: I, x: *mut T, incx: I)
        => triangular(call, T::KIND, true, (fill, trans, diagonal), n, Band(a, k, lda), (x, incx));
    S: rocblas_stbsv rocblas_stbsv_64, D: rocblas_dtbsv rocblas_dtbsv_64,
    C: rocblas_ctbsv rocblas_ctbsv_64, Z: rocblas_ztbsv rocblas_ztbsv_64;

    fn(call, fill: Fill, trans: Operation, diagonal: Diagonal, n: I, a: *const T,
        x: *mut T, incx: I)
        => triangular(call, T::KIND, true, (fill, trans, diagonal), n, Packed(a), (x, incx));
    S: rocblas_stpsv rocblas_stpsv_64, D: rocblas_dtpsv rocblas_dtpsv_64,
    C: rocblas_ctpsv rocblas_ctpsv_64, Z: rocblas_ztpsv rocblas_ztpsv_64;

    fn(call, m: I, n: I, alpha: *const T, x: *const T, incx: I, y: *const T, incy: I, a: *mut T,
        lda: I)
        => outer(call, T::KIND, Op::Transpose, (m, n), alpha, [(x, incx), (y, incy)], (a, lda));
    S: rocblas_sger rocblas_sger_64, D: rocblas_dger rocblas_dger_64,
    C: rocblas_cgeru rocblas_cgeru_64, Z: rocblas_zgeru rocblas_zgeru_64;

    fn(call, m: I, n: I, alpha: *const T, x: *const T, incx: I, y: *const T, incy: I, a: *mut T,
        lda: I)
        => outer(call, T::KIND, Op::Adjoint, (m, n), alpha, [(x, incx), (y, incy)], (a, lda));
    C: rocblas_cgerc rocblas_cgerc_64, Z: rocblas_zgerc rocblas_zgerc_64;

    fn(call, fill: Fill, n: I, alpha: *const T, x: *const T, incx: I, a: *mut T, lda: I)
        => symmetric_update(call, T::KIND, Symmetric, fill, n, alpha, (x, incx), None,
            Full(a, lda));
    S: rocblas_ssyr rocblas_ssyr_64, D: rocblas_dsyr rocblas_dsyr_64,
    C: rocblas_csyr rocblas_csyr_64, Z: rocblas_zsyr rocblas_zsyr_64;

    fn(call, fill: Fill, n: I, alpha: *const T, x: *const T, incx: I, y: *const T, incy: I,
        a: *mut T, lda: I)
        => symmetric_update(call, T::KIND, Symmetric, fill, n, alpha, (x, incx), Some((y, incy)),
            Full(a, lda));
    S: rocblas_ssyr2 rocblas_ssyr2_64, D: rocblas_dsyr2 rocblas_dsyr2_64,
    C: rocblas_csyr2 rocblas_csyr2_64, Z: rocblas_zsyr2 rocblas_zsyr2_64;

    fn(call, fill: Fill, n: I, alpha: *const R, x: *const T, incx: I, a: *mut T, lda: I)
        => symmetric_update(call, T::KIND, Hermitian, fill, n, alpha, (x, incx), None,
            Full(a, lda));
    C: rocblas_cher rocblas_cher_64, Z: rocblas_zher rocblas_zher_64;

    fn(call, fill: Fill, n: I, alpha: *const T, x: *const T, incx: I, y: *const T, incy: I,
        a: *mut T, lda: I)
        => symmetric_update(call, T::KIND, Hermitian, fill, n, alpha, (x, incx), Some((y, incy)),
            Full(a, lda));
    C: rocblas_cher2 rocblas_cher2_64, Z: rocblas_zher2 rocblas_zher2_64;

    fn(call, fill: Fill, n: I, alpha: *const T, x: *const T, incx: I, a: *mut T)
        => symmetric_update(call, T::KIND, Symmetric, fill, n, alpha, (x, incx), None,
            Packed(a));
    S: rocblas_sspr rocblas_sspr_64, D: rocblas_dspr rocblas_dspr_64,
    C: rocblas_cspr rocblas_cspr_64, Z: rocblas_zspr rocblas_zspr_64;

    fn(call, fill: Fill, n: I, alpha: *const T, x: *const T, incx: I, y: *const T, incy: I,
        a: *mut T)
        => symmetric_update(call, T::KIND, Symmetric, fill, n, alpha, (x, incx), Some((y, incy)),
            Packed(a));
    S: rocblas_sspr2 rocblas_sspr2_64, D: rocblas_dspr2 rocblas_dspr2_64;

    fn(call, fill: Fill, n: I, alpha: *const R, x: *const T, incx: I, a: *mut T)
        => symmetric_update(call, T::KIND, Hermitian, fill, n, alpha, (x, incx), None,
            Packed(a));
    C: rocblas_chpr rocblas_chpr_64, Z: rocblas_zhpr rocblas_zhpr_64;

    fn(call, fill: Fill, n: I, alpha: *const T, x: *const T, incx: I, y: *const T, incy: I,
        a: *mut T)
        => symmetric_update(call, T::KIND, Hermitian, fill, n, alpha, (x, incx), Some((y, incy)),
            Packed(a));
    C: rocblas_chpr2 rocblas_chpr2_64, Z: rocblas_zhpr2 rocblas_zhpr2_64;
}
