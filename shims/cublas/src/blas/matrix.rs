//! cuBLAS's own matrix routines: sums, scaling by a diagonal, and packing.

use shimforge_kernels::{Dgmm, Order, Reorder, Transform};
use shimforge_rocm::rocblas::rocblas_side_left;

use super::level3::own_side;
use super::{factor_of, ensure_ld, ensure_sizes};
use crate::backend::rocblas::Form;
use crate::batch::in_parts_of;
use crate::gemm::MAX_COLUMNS;
use crate::handle::State;
use crate::pointer::{Ptr, ensure_non_null};
use crate::status::{Outcome, Route, ensure_valid};
use crate::types::{self, Fill, Op, Operation, Side, Type, fill, triangle};

pub fn geam(
    handle: &State, form: &Form, transa: Op, transb: Op, m: i64, n: i64,
    alpha: Ptr, a: Ptr, lda: i64, beta: Ptr, b: Ptr, ldb: i64, c: Ptr, ldc: i64,
) -> Outcome {
    let (opa, opb, ty) = (Operation::parse(transa)?, Operation::parse(transb)?, form.ty);
    ensure_sizes([m, n])?;
    ensure_ld(lda, opa.apply(m, n).0)?;
    ensure_ld(ldb, opb.apply(m, n).0)?;
    ensure_ld(ldc, m)?;
    if m == 0 || n == 0 {
        return Ok(Route::Host);
    }
    let clashes = |x, op: Operation, ld| x == c && (op.transposed || ld != ldc);
    let in_order = !clashes(a, opa, lda) && !clashes(b, opb, ldb);
    ensure_valid(in_order, "an operand that is also C must be laid out as C")?;
    let mut session = handle.session()?;
    let own = session.try_own(false, |target| {
        let [alpha, beta] = [alpha, beta].map(|scalar| ty.scalar(scalar, handle.device_scalars()));
        let (alpha, beta) = (factor_of(&[a], alpha?)?, factor_of(&[b], beta?)?);
        ensure_non_null(&[c])?;
        let (a, b) = (opa.matrix(a, ty, lda)?, Some(opb.matrix(b, ty, ldb)?));
        let d = Operation::NONE.matrix(c, ty, ldc)?;
        Ok(Transform { m: m as u64, n: n as u64, batch: 1, alpha, a, beta, b, d }.plan(target)?)
    });
    own.unwrap_or_else(|| in_parts_of(MAX_COLUMNS, n, |part| {
        let start = |x, op: Operation, ld: i64| {
            part.of(x, ty.size().wrapping_mul(if op.transposed { 1 } else { ld }))
        };
        let (a, b, c) = (start(a, opa, lda), start(b, opb, ldb), start(c, Operation::NONE, ldc));
        let (opa, opb) = (opa.rocblas(ty), opb.rocblas(ty));
        session.rocblas(form, (opa, opb, m, part.count, alpha, a, lda, beta, b, ldb, c, ldc))
    }))
}

pub fn dgmm(
    handle: &State, form: &Form, side: Side, m: i64, n: i64,
    a: Ptr, lda: i64, x: Ptr, incx: i64, c: Ptr, ldc: i64,
) -> Outcome {
    let (side, _) = types::side(side, m, n)?;
    ensure_sizes([m, n])?;
    ensure_ld(lda.min(ldc), m)?;
    if m == 0 || n == 0 {
        return Ok(Route::Host);
    }
    let (mut session, bytes) = (handle.session()?, |step: i64| step.wrapping_mul(form.ty.size()));
    if session.takes_own() {
        ensure_non_null(&[a, x, c])?;
        let matrix = |address, ld| Operation::NONE.matrix(address, form.ty, ld);
        let (a, x, c) = (matrix(a, lda)?, form.ty.vector(x, incx)?, matrix(c, ldc)?);
        let dgmm = Dgmm { m: m as u64, n: n as u64, side: own_side(side), a, x, c };
        return session.launch(&dgmm.plan(&session.device.target)?);
    }
    in_parts_of(MAX_COLUMNS, n, |part| {
        let (a, c) = (part.of(a, bytes(lda)), part.of(c, bytes(ldc)));
        let x = if side == rocblas_side_left { x } else { part.of_vector(x, n, bytes(incx)) };
        session.rocblas(form, (side, m, part.count, a, lda, x, incx, c, ldc))
    })
}

pub fn tpttr(handle: &State, ty: Type, uplo: Fill, n: i64, ap: Ptr, a: Ptr, lda: i64) -> Outcome {
    repack(handle, ty, uplo, n, lda, [(ap, Order::Packed), (a, Order::Strided)])
}

pub fn trttp(handle: &State, ty: Type, uplo: Fill, n: i64, a: Ptr, lda: i64, ap: Ptr) -> Outcome {
    repack(handle, ty, uplo, n, lda, [(a, Order::Strided), (ap, Order::Packed)])
}

fn repack(
    handle: &State, ty: Type, uplo: Fill, n: i64, lda: i64, [from, to]: [(Ptr, Order); 2],
) -> Outcome {
    let triangle = Some(triangle(fill(uplo)?));
    ensure_sizes([n])?;
    ensure_ld(lda, n)?;
    if n == 0 {
        return Ok(Route::Host);
    }
    ensure_non_null(&[from.0, to.0])?;
    let from = (Operation::NONE.matrix(from.0, ty, lda)?, from.1);
    let to = (Operation::NONE.matrix(to.0, ty, lda)?, to.1);
    let (mut session, n) = (handle.session()?, n as u64);
    let plan = Reorder { m: n, n, batch: 1, from, to, triangle }.plan(&session.device.target)?;
    session.launch(&plan)
}
