//! The batched solvers. Matrices are device arrays of pointers.

use shimforge_kernels::{Matrix, Scaling, SmallLu, Solver, Triangle, ZeroPivot, narrow_pivots};
use shimforge_rocm::loader::Library;
use shimforge_rocm::rocblas::rocblas_operation_none;

use super::level3::{Task, triangular};
use super::own_solvers::{Batch, matrices};
use super::{fits_amd_grid, ensure_ld_or_empty, ensure_sizes};
use crate::backend::rocblas::Form;
use shimforge_common::hip;
use crate::backend::rocblas::Stride;
use crate::batch::{MAX_BATCH, Part, in_parts};
use crate::cuda::*;
use crate::handle::State;
use crate::pointer::{Out, Ptr, ensure_non_null};
use crate::session::Session;
use crate::status::{Error, Outcome, Result, Route, ensure_valid, ensure_supported};
use crate::types::{Op, Operation};

/// A solver's forms for when the caller gives pivots, and for when it does not.
pub type Pivoting = [&'static Form; 2];

/// Writes LAPACK's `info`: zero, or minus the position of the first argument that is wrong. The
/// positions are those that cuBLAS gives, which for `gels` are not the documented ones.
fn check<const N: usize>(info: Out<i32>, checks: [(bool, i32); N]) -> Result<()> {
    let wrong = checks.into_iter().find(|(holds, _)| !holds).map(|(_, position)| -position);
    info.write(wrong.unwrap_or(0))?;
    ensure_valid(wrong.is_none(), "the argument that `info` names is wrong")
}

/// Arrays of pointers cannot be cut into columns, and rocSOLVER ignores a launch that fails.
fn ensure_columns_fit(session: &Session, columns: i64) -> Result<()> {
    let reason = "on this GPU a solver takes at most 524,288 columns";
    ensure_supported(fits_amd_grid(session, columns), reason)
}

/// Where each part of a batch writes its statuses. If the caller wants none, all share one array.
fn statuses(session: &mut Session, given: Ptr, count: i64) -> Result<impl Fn(Part) -> Ptr + use<>> {
    let (array, bytes) = match given.is_null() {
        true => (session.reserve(4 * count.min(MAX_BATCH))?, 0),
        false => (given, 4),
    };
    Ok(move |part: Part| part.of(array, bytes))
}

/// LU factors with pivots, for one part of a batch. `wide` is rocSOLVER's 64-bit routine.
///
/// The 32-bit one ends in `getf2_small_kernel` at every order. That has a data race if a matrix
/// lies on two waves, as it does from order 5, since the kernel packs a batch's rows side by side.
fn factor(
    session: &mut Session, wide: &Form,
    n: i64, (pointers, lda): (Ptr, i64), pivots: Ptr, info: Ptr, count: i64,
) -> Outcome {
    let (target, a) = (&session.device.target, matrices(pointers, wide.ty, lda)?);
    let (order, batch, pivots, info) = (n as u64, count as u64, pivots.address(), info.address());
    if order <= SmallLu::MAX_ORDER {
        return session.launch(&SmallLu { n: order, batch, a, pivots, info }.plan(target)?);
    }
    session.device.kernels()?;
    session.with_scratch_scope(|session| {
        let (rows, claimed) = (session.reserve(8 * n * count)?, session.reserve(8 * count)?);
        // Like a stride, each of its integers has 64 bits.
        let [n, lda, count] = [n, lda, count].map(Stride);
        let route = session.rocsolver(wide, (n, n, pointers, lda, rows, n, claimed, count))?;
        session.launch(&narrow_pivots(rows.address(), pivots, order * batch, target)?)?;
        let confirm = ZeroPivot { a, n: order, batch, claimed: claimed.address(), info };
        session.launch(&confirm.plan(target)).map(|_| route)
    })
}

/// Runs `factor`, which leaves QR factors in one part of a batch, on columns that are scaled as
/// [`Scaling`] explains.
fn with_scaled_columns(
    session: &mut Session, solver: Solver, a: Matrix, shape: [i64; 2], count: i64,
    factor: impl FnOnce(&mut Session, Scaling) -> Outcome,
) -> Outcome {
    let (target, shape, batch) = (&session.device.target, shape.map(|it| it as u64), count as u64);
    session.device.require(Library::Rocsolver)?;
    session.with_scratch_scope(|session| {
        let scratch = session.reserve(Scaling::scratch_bytes(solver, batch, shape[1]) as i64)?;
        let scaling = Scaling { solver, batch, scratch: scratch.address() };
        session.launch(&scaling.normalise(a, shape, None, target))?;
        let outcome = factor(session, scaling);
        // If rocSOLVER refused, as it does for lack of memory, all of A is scaled back.
        let triangle = outcome.is_ok().then_some(Triangle::Upper);
        session.launch(&scaling.restore(a, shape, triangle, None, target)).and(outcome)
    })
}

pub fn getrf(
    handle: &State, [pivoting, plain]: Pivoting,
    n: i64, a: Ptr, lda: i64, pivots: Ptr, info: Ptr, count: i64,
) -> Outcome {
    ensure_sizes([n, count])?;
    ensure_ld_or_empty(lda, n)?;
    if n == 0 || count == 0 {
        return Ok(Route::Host);
    }
    ensure_non_null(&[a])?;
    let mut session = handle.session()?;
    let info_of = statuses(&mut session, info, count)?;
    // These are ours in any case, so rocSOLVER need not load.
    let is_small = !pivots.is_null() && n as u64 <= SmallLu::MAX_ORDER;
    let is_own = is_small || session.takes_own_solver();
    in_parts(count, |part| {
        let (a, pivots, info) = (part.pointers(a), part.of(pivots, 4 * n), info_of(part));
        if is_own {
            let batch = Batch { ty: plain.ty, shape: [n, n], a, lda, count: part.count };
            return batch.getrf(&mut session, pivots, info);
        }
        if pivots.is_null() {
            return session.rocsolver(plain, (n, n, a, lda, info, part.count));
        }
        factor(&mut session, pivoting, n, (a, lda), pivots, info, part.count)
    })
}

/// rocSOLVER's `getri` in place has a data race from order 33. This form solves for the identity.
pub fn getri(
    handle: &State, [pivoting, plain]: Pivoting,
    n: i64, a: Ptr, lda: i64, pivots: Ptr, c: Ptr, ldc: i64, info: Ptr, count: i64,
) -> Outcome {
    ensure_sizes([n, count])?;
    ensure_ld_or_empty(lda.min(ldc), n)?;
    if n == 0 || count == 0 {
        return Ok(Route::Host);
    }
    let mut session = handle.session()?;
    if session.takes_own_solver() {
        let batch = Batch { ty: plain.ty, shape: [n, n], a, lda, count };
        return batch.getri(&mut session, pivots, (c, ldc), info);
    }
    in_parts(count, |part| {
        let (a, c, count) = (part.pointers(a), part.pointers(c), part.count);
        let (pivots, info) = (part.of(pivots, 4 * n), part.of(info, 4));
        if pivots.is_null() {
            return session.rocsolver(plain, (n, a, lda, c, ldc, info, count));
        }
        session.rocsolver(pivoting, (n, a, lda, pivots, Stride(n), c, ldc, info, count))
    })
}

/// rocSOLVER has no form without pivots, so that one is two triangular solves.
pub fn getrs(
    handle: &State, [pivoting, trsm]: Pivoting, trans: Op, n: i64, sides: i64,
    a: Ptr, lda: i64, pivots: Ptr, b: Ptr, ldb: i64, info: Out<i32>, count: i64,
) -> Outcome {
    let (op, least) = (Operation::parse(trans), n.max(1));
    let sizes = [(n >= 0, 2), (sides >= 0, 3), (lda >= least, 5), (ldb >= least, 8)];
    check(info, [(op.is_ok(), 1), sizes[0], sizes[1], sizes[2], sizes[3]])?;
    if n == 0 || sides == 0 || count <= 0 {
        return Ok(Route::Host);
    }
    let (mut session, op) = (handle.session()?, op?);
    let is_own = if pivots.is_null() { session.takes_own() } else { session.takes_own_solver() };
    if is_own {
        let batch = Batch { ty: trsm.ty, shape: [n, n], a, lda, count };
        return batch.getrs(&mut session, op, pivots, (b, ldb), sides);
    }
    if !pivots.is_null() {
        ensure_columns_fit(&session, sides)?;
        let (op, stride) = (op.rocblas(pivoting.ty), Stride(n));
        return in_parts(count, |part| {
            let (a, pivots, b) = (part.pointers(a), part.of(pivots, 4 * n), part.pointers(b));
            session.rocsolver(pivoting, (op, n, sides, a, lda, pivots, stride, b, ldb, part.count))
        });
    }
    let lower = (CUBLAS_FILL_MODE_LOWER, CUBLAS_DIAG_UNIT);
    let upper = (CUBLAS_FILL_MODE_UPPER, CUBLAS_DIAG_NON_UNIT);
    let [first, second] = if op.transposed { [upper, lower] } else { [lower, upper] };
    let one = trsm.ty.encode([1.0, 0.0]);
    session.context.device_scalars = false;
    let mut step = |(uplo, diag)| {
        let modes = (CUBLAS_SIDE_LEFT, uplo, trans, diag);
        // SAFETY: `one` outlives the call, and a scalar on the host is read before that returns.
        let (one, task) = (unsafe { Ptr::of(&one) }, Task::SolveBatch(count));
        triangular(&mut session, trsm, modes, [n, sides], one, (a, lda), (b, ldb), task)
    };
    step(first)?;
    step(second)
}

/// A must stay as it is, so it is copied to where its inverse goes, and inverted there.
pub fn matinv(
    handle: &State, [geam, getrf, getri]: [&'static Form; 3],
    n: i64, a: Ptr, lda: i64, inverse: Ptr, ld: i64, info: Ptr, count: i64,
) -> Outcome {
    ensure_sizes([n, count])?;
    ensure_ld_or_empty(lda.min(ld), n)?;
    ensure_valid(n <= 32, "matinv takes matrices of up to 32 rows")?;
    if n == 0 || count == 0 {
        return Ok(Route::Host);
    }
    ensure_non_null(&[a, inverse, info])?;
    let mut session = handle.session()?;
    if session.takes_own_solver() {
        let batch = Batch { ty: geam.ty, shape: [n, n], a, lda, count };
        return batch.matinv(&mut session, (inverse, ld), info);
    }
    session.device.require(Library::Rocsolver)?;
    session.device.kernels()?;
    let pivots = session.reserve(4 * n * count.min(MAX_BATCH))?;
    let scalars = [1.0, 0.0].map(|value| geam.ty.encode([value, 0.0]));
    // SAFETY: `scalars` outlives the calls below, which read it before they return.
    let [one, zero] = scalars.each_ref().map(|scalar| unsafe { Ptr::of(scalar) });
    let none = rocblas_operation_none;
    session.context.device_scalars = false;
    in_parts(count, |part| {
        let (a, inverse, info) = (part.pointers(a), part.pointers(inverse), part.of(info, 4));
        let count = part.count;
        session.rocblas(geam, (none, none, n, n, one, a, lda, zero, a, lda, inverse, ld, count))?;
        factor(&mut session, getrf, n, (inverse, ld), pivots, info, count)?;
        session.rocsolver(getri, (n, inverse, ld, pivots, Stride(n), info, count))
    })
}

pub fn geqrf(
    handle: &State, form: &Form,
    m: i64, n: i64, a: Ptr, lda: i64, tau: Ptr, info: Out<i32>, count: i64,
) -> Outcome {
    ensure_sizes([count])?;
    check(info, [(m >= 0, 1), (n >= 0, 2), (lda >= m.max(1), 4)])?;
    if m == 0 || n == 0 || count == 0 {
        return Ok(Route::Host);
    }
    let mut session = handle.session()?;
    ensure_non_null(&[a, tau])?;
    if session.takes_own_solver() {
        return Batch { ty: form.ty, shape: [m, n], a, lda, count }.geqrf(&mut session, tau);
    }
    ensure_columns_fit(&session, n)?;
    in_parts(count, |part| {
        let (a, tau, count) = (part.pointers(a), part.pointers(tau), part.count);
        let view = matrices(a, form.ty, lda)?;
        with_scaled_columns(&mut session, Solver::Qr, view, [m, n], count, |session, _| {
            session.rocsolver(form, (m, n, a, lda, tau, count))
        })
    })
}

pub fn gels(
    handle: &State, form: &Form, trans: Op, m: i64, n: i64, sides: i64,
    a: Ptr, lda: i64, c: Ptr, ldc: i64, info: Out<i32>, ranks: Ptr, count: i64,
) -> Outcome {
    if ldc < m && lda >= m {
        return Err(Error::invalid("a leading dimension is too small"));
    }
    let least = m.max(1);
    check(info, [(m >= 0, 1), (sides >= 0, 2), (n >= 0, 3), (lda >= least, 5), (count >= 0, 8)])?;
    if m == 0 || n == 0 || count == 0 {
        return Ok(Route::Host);
    }
    ensure_supported(trans == CUBLAS_OP_N && m >= n, "gels takes only tall matrices, untransposed")?;
    let mut session = handle.session()?;
    if sides == 0 && ranks.is_null() {
        return Ok(Route::Host);
    }
    if sides == 0 {
        let stream = session.context.stream;
        // SAFETY: the API gives this output an `int` on the device for each matrix.
        unsafe { hip::fill(ranks.on_device(), 0, 4 * count as usize, stream) }?;
        return Ok(Route::Hip);
    }
    ensure_non_null(&[a, c])?;
    if session.takes_own_solver() {
        let batch = Batch { ty: form.ty, shape: [m, n], a, lda, count };
        return batch.gels(&mut session, (c, ldc), sides, ranks);
    }
    ensure_columns_fit(&session, sides)?;
    let (none, target) = (rocblas_operation_none, &session.device.target);
    let ranks_of = statuses(&mut session, ranks, count)?;
    in_parts(count, |part| {
        let (a, c, ranks) = (part.pointers(a), part.pointers(c), ranks_of(part));
        let (view, x, count) = (matrices(a, form.ty, lda)?, matrices(c, form.ty, ldc)?, part.count);
        let solve = |session: &mut Session, scaling: Scaling| {
            let route = session.rocsolver(form, (none, m, n, sides, a, lda, c, ldc, ranks, count))?;
            let (shape, ranks) = ([n as u64, sides as u64], ranks.address());
            session.launch(&scaling.restore_solutions(x, shape, ranks, target)).map(|_| route)
        };
        with_scaled_columns(&mut session, Solver::LeastSquares, view, [m, n], count, solve)
    })
}
