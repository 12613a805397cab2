//! Level 2. Routines that share an argument list and its checks share a function.

use shimforge_kernels::{Gemm, Gemv, Packing, Scalar, Structure};

use super::band::{Stored, mirrored};
use super::level1::column;
use super::{dispatch, factor_of};
use super::{ensure_increments, ensure_ld, ensure_ld_or_empty, ensure_sizes};
use crate::backend::rocblas::Form;
use crate::backend::rocblas::Stride;
use crate::batch::{in_parts, in_parts_of};
use crate::gemm::MAX_COLUMNS;
use crate::handle::State;
use crate::pointer::{Ptr, ensure_non_null};
use crate::status::{Outcome, Result, Route};
use crate::types::{Diag, Fill, Op, Operation, Type, diagonal, fill};

#[derive(Clone, Copy)]
enum Batch {
    Single,
    Strided([i64; 3], i64),
    Pointers(i64),
}

fn any_gemv(
    handle: &State, form: &Form, trans: Op, [m, n]: [i64; 2], [alpha, beta]: [Ptr; 2],
    (a, lda): (Ptr, i64), (x, incx): (Ptr, i64), (y, incy): (Ptr, i64), batch: Batch,
) -> Outcome {
    let count = match batch {
        Batch::Single => 1,
        Batch::Strided(_, count) | Batch::Pointers(count) => count,
    };
    // Unlike the other routines, gemv treats a negative size as zero.
    if m <= 0 || n <= 0 {
        return Ok(Route::Host);
    }
    let op = Operation::parse(trans)?;
    ensure_sizes([count])?;
    ensure_ld(lda, m)?;
    ensure_increments([incx, incy])?;
    if count == 0 {
        return Ok(Route::Host);
    }
    // Under a scalar on the device, cuBLAS takes null only for arrays of pointers.
    if handle.device_scalars() && !matches!(batch, Batch::Pointers(_)) {
        ensure_non_null(&[a, x])?;
    }
    let mut session = handle.session()?;
    // Several of rocBLAS's kernels round each 16-bit product before they add it.
    let own = session.try_own(form.ty.is_half(), |target| {
        let scalar = |scalar| form.ty.accumulator().scalar(scalar, handle.device_scalars());
        let (alpha, beta) = (factor_of(&[a, x], scalar(alpha)?)?, scalar(beta)?);
        ensure_non_null(&[y])?;
        let a = op.matrix(a, form.ty, lda)?;
        let (x, y) = (form.ty.vector(x, incx)?, form.output.vector(y, incy)?);
        let (a, x, y) = match batch {
            Batch::Single => (a, x, y),
            Batch::Strided([sa, sx, sy], _) => (a.strided(sa), x.strided(sx), y.strided(sy)),
            Batch::Pointers(_) => (a.indirect(), x.indirect(), y.indirect()),
        };
        let ((rows, columns), batch) = (op.apply(m, n), count as u64);
        let (rows, columns) = (rows as u64, columns as u64);
        Ok(Gemv { rows, columns, batch, alpha, a, x, beta, y }.plan(target)?)
    });
    let op = op.rocblas(form.ty);
    own.unwrap_or_else(|| match batch {
        Batch::Single => session.rocblas(form, (op, m, n, alpha, a, lda, x, incx, beta, y, incy)),
        Batch::Pointers(_) => in_parts(count, |part| {
            let ([a, x, y], count) = ([a, x, y].map(|array| part.pointers(array)), part.count);
            session.rocblas(form, (op, m, n, alpha, a, lda, x, incx, beta, y, incy, count))
        }),
        Batch::Strided([sa, sx, sy], _) => in_parts(count, |part| {
            let start = |at, stride: i64, ty: Type| part.of(at, stride.wrapping_mul(ty.size()));
            let (a, x, y) = (start(a, sa, form.ty), start(x, sx, form.ty), start(y, sy, form.output));
            let ([sa, sx, sy], count) = ([sa, sx, sy].map(Stride), part.count);
            let arguments = (op, m, n, alpha, a, lda, sa, x, incx, sx, beta, y, incy, sy, count);
            session.rocblas(form, arguments)
        }),
    })
}

pub fn gemv(
    handle: &State, form: &Form, trans: Op, m: i64, n: i64,
    alpha: Ptr, a: Ptr, lda: i64, x: Ptr, incx: i64, beta: Ptr, y: Ptr, incy: i64,
) -> Outcome {
    let batch = Batch::Single;
    any_gemv(handle, form, trans, [m, n], [alpha, beta], (a, lda), (x, incx), (y, incy), batch)
}

pub fn gemv_batched(
    handle: &State, form: &Form, trans: Op, m: i64, n: i64,
    alpha: Ptr, a: Ptr, lda: i64, x: Ptr, incx: i64, beta: Ptr, y: Ptr, incy: i64, count: i64,
) -> Outcome {
    let batch = Batch::Pointers(count);
    any_gemv(handle, form, trans, [m, n], [alpha, beta], (a, lda), (x, incx), (y, incy), batch)
}

pub fn gemv_strided(
    handle: &State, form: &Form, trans: Op, m: i64, n: i64,
    alpha: Ptr, a: Ptr, lda: i64, stride_a: i64, x: Ptr, incx: i64, stride_x: i64,
    beta: Ptr, y: Ptr, incy: i64, stride_y: i64, count: i64,
) -> Outcome {
    let batch = Batch::Strided([stride_a, stride_x, stride_y], count);
    any_gemv(handle, form, trans, [m, n], [alpha, beta], (a, lda), (x, incx), (y, incy), batch)
}

pub fn gbmv(
    handle: &State, form: &Form, trans: Op, m: i64, n: i64, kl: i64, ku: i64,
    alpha: Ptr, a: Ptr, lda: i64, x: Ptr, incx: i64, beta: Ptr, y: Ptr, incy: i64,
) -> Outcome {
    let op = Operation::parse(trans)?;
    ensure_sizes([m, n, kl, ku])?;
    ensure_ld(lda, kl.saturating_add(ku).saturating_add(1))?;
    ensure_increments([incx, incy])?;
    let arguments = (op.rocblas(form.ty), m, n, kl, ku, alpha, a, lda, x, incx, beta, y, incy);
    dispatch(handle, form, m == 0 || n == 0, arguments, |session| {
        let a = Stored::banded(form.ty, [m, n], [kl, ku], (a, lda))?.under(op);
        a.multiply(session, Structure::Plain, [alpha, beta], (x, incx), (y, incy))
    })
}

/// With `hermitian`, `hemv`.
pub fn symv(
    handle: &State, (form, hermitian): (&Form, bool), uplo: Fill, n: i64,
    alpha: Ptr, a: Ptr, lda: i64, x: Ptr, incx: i64, beta: Ptr, y: Ptr, incy: i64,
) -> Outcome {
    let uplo = triangle(uplo, n, [incx, incy])?;
    ensure_ld_or_empty(lda, n)?;
    dispatch(handle, form, n == 0, (uplo, n, alpha, a, lda, x, incx, beta, y, incy), |session| {
        let a = Stored::triangle(form.ty, uplo, n, Packing::Full, (a, lda))?;
        a.multiply(session, mirrored(hermitian), [alpha, beta], (x, incx), (y, incy))
    })
}

/// For complex types, `hbmv`.
pub fn sbmv(
    handle: &State, form: &Form, uplo: Fill, n: i64, k: i64,
    alpha: Ptr, a: Ptr, lda: i64, x: Ptr, incx: i64, beta: Ptr, y: Ptr, incy: i64,
) -> Outcome {
    let (uplo, packing) = (triangle(uplo, n, [incx, incy])?, banded(k, lda)?);
    dispatch(handle, form, n == 0, (uplo, n, k, alpha, a, lda, x, incx, beta, y, incy), |session| {
        let a = Stored::triangle(form.ty, uplo, n, packing, (a, lda))?;
        a.multiply(session, Structure::Hermitian, [alpha, beta], (x, incx), (y, incy))
    })
}

/// For complex types, `hpmv`.
pub fn spmv(
    handle: &State, form: &Form, uplo: Fill, n: i64,
    alpha: Ptr, ap: Ptr, x: Ptr, incx: i64, beta: Ptr, y: Ptr, incy: i64,
) -> Outcome {
    let uplo = triangle(uplo, n, [incx, incy])?;
    dispatch(handle, form, n == 0, (uplo, n, alpha, ap, x, incx, beta, y, incy), |session| {
        let a = Stored::triangle(form.ty, uplo, n, Packing::Packed, (ap, 0))?;
        a.multiply(session, Structure::Hermitian, [alpha, beta], (x, incx), (y, incy))
    })
}

/// `trmv`, or if it `solves`, `trsv`.
pub fn triangular(
    handle: &State, (form, solves): (&Form, bool), uplo: Fill, trans: Op, diag: Diag,
    n: i64, a: Ptr, lda: i64, x: Ptr, incx: i64,
) -> Outcome {
    let (uplo, op, diag) = (triangle(uplo, n, [incx])?, Operation::parse(trans)?, diagonal(diag)?);
    ensure_ld(lda, n)?;
    let arguments = (uplo, op.rocblas(form.ty), diag, n, a, lda, x, incx);
    dispatch(handle, form, n == 0, arguments, |session| {
        let a = Stored::triangle(form.ty, uplo, n, Packing::Full, (a, lda))?;
        a.under(op).apply(session, solves, diag, (x, incx))
    })
}

/// `tbmv`, or if it `solves`, `tbsv`.
pub fn triangular_banded(
    handle: &State, (form, solves): (&Form, bool), uplo: Fill, trans: Op, diag: Diag,
    n: i64, k: i64, a: Ptr, lda: i64, x: Ptr, incx: i64,
) -> Outcome {
    let (uplo, op, diag) = (triangle(uplo, n, [incx])?, Operation::parse(trans)?, diagonal(diag)?);
    let packing = banded(k, lda)?;
    let arguments = (uplo, op.rocblas(form.ty), diag, n, k, a, lda, x, incx);
    dispatch(handle, form, n == 0, arguments, |session| {
        let a = Stored::triangle(form.ty, uplo, n, packing, (a, lda))?;
        a.under(op).apply(session, solves, diag, (x, incx))
    })
}

/// `tpmv`, or if it `solves`, `tpsv`.
pub fn triangular_packed(
    handle: &State, (form, solves): (&Form, bool), uplo: Fill, trans: Op, diag: Diag,
    n: i64, ap: Ptr, x: Ptr, incx: i64,
) -> Outcome {
    let (uplo, op, diag) = (triangle(uplo, n, [incx])?, Operation::parse(trans)?, diagonal(diag)?);
    dispatch(handle, form, n == 0, (uplo, op.rocblas(form.ty), diag, n, ap, x, incx), |session| {
        let a = Stored::triangle(form.ty, uplo, n, Packing::Packed, (ap, 0))?;
        a.under(op).apply(session, solves, diag, (x, incx))
    })
}

/// With `conjugate`, `gerc`.
pub fn ger(
    handle: &State, (form, conjugate): (&Form, bool), m: i64, n: i64,
    alpha: Ptr, x: Ptr, incx: i64, y: Ptr, incy: i64, a: Ptr, lda: i64,
) -> Outcome {
    ensure_sizes([m, n])?;
    ensure_ld(lda, m)?;
    ensure_increments([incx, incy])?;
    if m == 0 || n == 0 {
        return Ok(Route::Host);
    }
    let (mut session, ty) = (handle.session()?, form.ty);
    let own = session.try_own(false, |target| {
        ensure_non_null(&[a])?;
        let row = column(y, ty, n, incy)?.transposed();
        let row = if conjugate { row.conjugated() } else { row };
        let d = Operation::NONE.matrix(a, ty, lda)?;
        let outer = Gemm::new([m as u64, n as u64, 1], column(x, ty, m, incx)?, row, d);
        let alpha = factor_of(&[x, y], ty.scalar(alpha, handle.device_scalars())?)?;
        Ok(Gemm { alpha, beta: Scalar::ONE, ..outer }.plan(target)?)
    });
    own.unwrap_or_else(|| in_parts_of(MAX_COLUMNS, n, |part| {
        let y = part.of_vector(y, n, incy.wrapping_mul(ty.size()));
        let a = part.of(a, lda.wrapping_mul(ty.size()));
        session.rocblas(form, (m, part.count, alpha, x, incx, y, incy, a, lda))
    }))
}

/// With `hermitian`, `her`.
pub fn syr(
    handle: &State, (form, hermitian): (&Form, bool), uplo: Fill, n: i64,
    alpha: Ptr, x: Ptr, incx: i64, a: Ptr, lda: i64,
) -> Outcome {
    let uplo = triangle(uplo, n, [incx])?;
    ensure_ld(lda, n)?;
    dispatch(handle, form, n == 0, (uplo, n, alpha, x, incx, a, lda), |session| {
        let a = Stored::triangle(form.ty, uplo, n, Packing::Full, (a, lda))?;
        a.update(session, hermitian, alpha, (x, incx), None)
    })
}

/// For complex types, `hpr`.
pub fn spr(
    handle: &State, form: &Form, uplo: Fill, n: i64, alpha: Ptr, x: Ptr, incx: i64, ap: Ptr,
) -> Outcome {
    let uplo = triangle(uplo, n, [incx])?;
    dispatch(handle, form, n == 0, (uplo, n, alpha, x, incx, ap), |session| {
        let a = Stored::triangle(form.ty, uplo, n, Packing::Packed, (ap, 0))?;
        a.update(session, true, alpha, (x, incx), None)
    })
}

/// With `hermitian`, `her2`.
pub fn syr2(
    handle: &State, (form, hermitian): (&Form, bool), uplo: Fill, n: i64,
    alpha: Ptr, x: Ptr, incx: i64, y: Ptr, incy: i64, a: Ptr, lda: i64,
) -> Outcome {
    let uplo = triangle(uplo, n, [incx, incy])?;
    ensure_ld(lda, n)?;
    dispatch(handle, form, n == 0, (uplo, n, alpha, x, incx, y, incy, a, lda), |session| {
        let a = Stored::triangle(form.ty, uplo, n, Packing::Full, (a, lda))?;
        a.update(session, hermitian, alpha, (x, incx), Some((y, incy)))
    })
}

/// For complex types, `hpr2`.
pub fn spr2(
    handle: &State, form: &Form, uplo: Fill, n: i64,
    alpha: Ptr, x: Ptr, incx: i64, y: Ptr, incy: i64, ap: Ptr,
) -> Outcome {
    let uplo = triangle(uplo, n, [incx, incy])?;
    dispatch(handle, form, n == 0, (uplo, n, alpha, x, incx, y, incy, ap), |session| {
        let a = Stored::triangle(form.ty, uplo, n, Packing::Packed, (ap, 0))?;
        a.update(session, true, alpha, (x, incx), Some((y, incy)))
    })
}

/// The checks of every routine on one triangle of an n × n matrix.
fn triangle<const N: usize>(
    uplo: Fill, n: i64, increments: [i64; N],
) -> Result<shimforge_rocm::rocblas::rocblas_fill> {
    ensure_sizes([n])?;
    ensure_increments(increments)?;
    fill(uplo)
}

fn banded(k: i64, lda: i64) -> Result<Packing> {
    ensure_sizes([k])?;
    ensure_ld(lda, k.saturating_add(1)).map(|()| Packing::Banded(k as u64))
}
