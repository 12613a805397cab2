//! Level 3 with a symmetric, Hermitian or triangular matrix.

use shimforge_kernels::{self as kernels, Matrix, RankUpdate, Scalar, Symm, Triangular};
use shimforge_rocm::rocblas::{rocblas_diagonal_unit, rocblas_side, rocblas_side_left};

use super::{fits_amd_grid, factor_of, ensure_ld, ensure_sizes};
use crate::batch::in_parts;
use crate::gemm::MAX_COLUMNS;
use crate::gemm::problem::Layout;
use crate::handle::State;
use crate::pointer::{Ptr, ensure_non_null};
use crate::session::Session;
use crate::status::{Error, Outcome, Result, Route, ensure_valid};
use crate::types::{self, DataType, Diag, Fill, Op, Operation, Side, Type, diagonal, fill, triangle};
use crate::backend::rocblas::Form;
use crate::form;

/// Whether our kernels should go first, for a result of this many columns. rocBLAS would wait for
/// the stream to read scalars from the device, and leaves too many columns unwritten.
fn own_kernels_first(session: &Session, columns: i64) -> bool {
    session.context.device_scalars || columns > MAX_COLUMNS
}

pub(super) fn own_side(side: rocblas_side) -> kernels::Side {
    if side == rocblas_side_left { kernels::Side::Left } else { kernels::Side::Right }
}

/// Refuses a result that is too wide for rocBLAS on RDNA4, if there are no kernels of ours.
fn ensure_columns_fit(session: &Session, columns: i64) -> Result<()> {
    if fits_amd_grid(session, columns) { Ok(()) } else { session.device.kernels().map(drop) }
}

/// With `hermitian`, `hemm`.
pub fn symm(
    handle: &State, (form, hermitian): (&Form, bool), side: Side, uplo: Fill, m: i64, n: i64,
    alpha: Ptr, a: Ptr, lda: i64, b: Ptr, ldb: i64, beta: Ptr, c: Ptr, ldc: i64,
) -> Outcome {
    let ((side, order), uplo) = (types::side(side, m, n)?, fill(uplo)?);
    ensure_sizes([m, n])?;
    ensure_ld(lda, order)?;
    ensure_ld(ldb.min(ldc), m)?;
    if m == 0 || n == 0 {
        return Ok(Route::Host);
    }
    let mut session = handle.session()?;
    ensure_columns_fit(&session, n)?;
    let own = session.try_own(own_kernels_first(&session, n), |target| {
        let [alpha, beta] = [alpha, beta].map(|x| form.ty.scalar(x, handle.device_scalars()));
        let alpha = factor_of(&[a, b], alpha?)?;
        ensure_non_null(&[c])?;
        let matrix = |address, ld| Operation::NONE.matrix(address, form.ty, ld);
        let symm = Symm {
            m: m as u64, n: n as u64, side: own_side(side), triangle: triangle(uplo), hermitian,
            alpha, a: matrix(a, lda)?, b: matrix(b, ldb)?, beta: beta?, c: matrix(c, ldc)?,
        };
        Ok(symm.plan(target)?)
    });
    let arguments = (side, uplo, m, n, alpha, a, lda, b, ldb, beta, c, ldc);
    own.unwrap_or_else(|| session.rocblas(form, arguments))
}

/// With `hermitian`, `herk`.
pub fn syrk(
    handle: &State, (form, hermitian): (&Form, bool), uplo: Fill, trans: Op, n: i64, k: i64,
    alpha: Ptr, a: Ptr, lda: i64, beta: Ptr, c: Ptr, ldc: i64,
) -> Outcome {
    let update = Update { form, hermitian, input: form.ty, b: None, with_transpose: false };
    update.run(handle, uplo, trans, [n, k], [alpha, beta], (a, lda), (c, ldc))
}

/// `CsyrkEx`, or with `hermitian`, `CherkEx`.
pub fn syrk_ex(
    handle: &State, hermitian: bool, uplo: Fill, trans: Op, n: i64, k: i64,
    alpha: Ptr, a: Ptr, a_type: DataType, lda: i64, beta: Ptr, c: Ptr, c_type: DataType, ldc: i64,
) -> Outcome {
    let form = if hermitian { form!(C32, rocblas_cherk) } else { form!(C32, rocblas_csyrk) };
    let input = match (Type::parse(a_type), Type::parse(c_type)) {
        (Ok(Type::C8), Ok(Type::C32)) if k > 0 => Type::C8,
        (Ok(Type::C32 | Type::C8), Ok(Type::C32)) => Type::C32,
        _ => return Err(Error::invalid("this routine lacks these types")),
    };
    let update = Update { form, hermitian, input, b: None, with_transpose: false };
    update.run(handle, uplo, trans, [n, k], [alpha, beta], (a, lda), (c, ldc))
}

/// With `hermitian`, `her2k`.
pub fn syr2k(
    handle: &State, (form, hermitian): (&Form, bool), uplo: Fill, trans: Op, n: i64, k: i64,
    alpha: Ptr, a: Ptr, lda: i64, b: Ptr, ldb: i64, beta: Ptr, c: Ptr, ldc: i64,
) -> Outcome {
    let b = Some((b, ldb));
    let update = Update { form, hermitian, input: form.ty, b, with_transpose: true };
    update.run(handle, uplo, trans, [n, k], [alpha, beta], (a, lda), (c, ldc))
}

/// With `hermitian`, `herkx`.
pub fn syrkx(
    handle: &State, (form, hermitian): (&Form, bool), uplo: Fill, trans: Op, n: i64, k: i64,
    alpha: Ptr, a: Ptr, lda: i64, b: Ptr, ldb: i64, beta: Ptr, c: Ptr, ldc: i64,
) -> Outcome {
    let b = Some((b, ldb));
    let update = Update { form, hermitian, input: form.ty, b, with_transpose: false };
    update.run(handle, uplo, trans, [n, k], [alpha, beta], (a, lda), (c, ldc))
}

/// What tells the rank-k updates apart.
struct Update<'a> {
    form: &'a Form,
    hermitian: bool,
    input: Type,
    /// The second operand and its leading dimension, unless it is the first.
    b: Option<(Ptr, i64)>,
    with_transpose: bool,
}

impl Update<'_> {
    fn run(
        self, handle: &State, uplo: Fill, trans: Op, [n, k]: [i64; 2], [alpha, beta]: [Ptr; 2],
        (a, lda): (Ptr, i64), (c, ldc): (Ptr, i64),
    ) -> Outcome {
        let Self { form, hermitian, input, with_transpose, .. } = self;
        let (b, ldb) = self.b.unwrap_or((a, lda));
        // A routine has one kind of transpose, which rocBLAS takes only under its own name. cuBLAS
        // takes either name, except in complex `syrk`.
        let Operation { transposed, conjugated } = Operation::parse(trans)?;
        let is_complex_syrk = form.ty.is_complex() && !hermitian && self.b.is_none();
        ensure_valid(!(is_complex_syrk && conjugated), "a symmetric update cannot conjugate")?;
        let op = Operation { transposed, conjugated: hermitian && transposed };
        ensure_sizes([n, k])?;
        ensure_ld(lda.min(ldb), op.apply(n, k).0)?;
        ensure_ld(ldc, n)?;
        let uplo = fill(uplo)?;
        if n == 0 {
            return Ok(Route::Host);
        }
        // cuBLAS does not look at a scalar on the device before it refuses a null input.
        if handle.device_scalars() && k > 0 {
            ensure_non_null(&[a, b])?;
        }
        let plan = |target: &_| {
            let scalar = |x, is_real: bool| {
                if is_real { form.ty.real() } else { form.ty }.scalar(x, handle.device_scalars())
            };
            let is_real = hermitian && self.b.is_none();
            let alpha = if k == 0 { Scalar::ZERO } else { scalar(alpha, is_real)? };
            let alpha = factor_of(&[a, b], alpha)?;
            ensure_non_null(&[c])?;
            let update = RankUpdate {
                n: n as u64, k: k as u64, triangle: triangle(uplo), hermitian, with_transpose,
                alpha, a: op.matrix(a, input, lda)?, b: op.matrix(b, input, ldb)?,
                beta: scalar(beta, hermitian)?, c: Operation::NONE.matrix(c, form.ty, ldc)?,
            };
            Ok(update.plan(target)?)
        };
        let (mut session, op) = (handle.session()?, op.rocblas(form.ty));
        // rocBLAS has no complex int8.
        if input != form.ty {
            return session.launch(&plan(&session.device.target)?);
        }
        session.try_own(own_kernels_first(&session, n), plan).unwrap_or_else(|| match self.b {
            None => session.rocblas(form, (uplo, op, n, k, alpha, a, lda, beta, c, ldc)),
            Some(_) => session.rocblas(form, (uplo, op, n, k, alpha, a, lda, b, ldb, beta, c, ldc)),
        })
    }
}

pub fn trmm(
    handle: &State, form: &Form, side: Side, uplo: Fill, trans: Op, diag: Diag, m: i64, n: i64,
    alpha: Ptr, a: Ptr, lda: i64, b: Ptr, ldb: i64, c: Ptr, ldc: i64,
) -> Outcome {
    let (mut session, modes) = (handle.session()?, (side, uplo, trans, diag));
    triangular(&mut session, form, modes, [m, n], alpha, (a, lda), (b, ldb), Task::Multiply(c, ldc))
}

/// The legacy API's `trmm`, which overwrites B.
pub fn trmm_in_place(
    handle: &State, form: &Form, side: Side, uplo: Fill, trans: Op, diag: Diag, m: i64, n: i64,
    alpha: Ptr, a: Ptr, lda: i64, b: Ptr, ldb: i64,
) -> Outcome {
    trmm(handle, form, side, uplo, trans, diag, m, n, alpha, a, lda, b, ldb, b, ldb)
}

pub fn trsm(
    handle: &State, form: &Form, side: Side, uplo: Fill, trans: Op, diag: Diag, m: i64, n: i64,
    alpha: Ptr, a: Ptr, lda: i64, b: Ptr, ldb: i64,
) -> Outcome {
    let (mut session, modes) = (handle.session()?, (side, uplo, trans, diag));
    triangular(&mut session, form, modes, [m, n], alpha, (a, lda), (b, ldb), Task::Solve)
}

pub fn trsm_batched(
    handle: &State, form: &Form, side: Side, uplo: Fill, trans: Op, diag: Diag, m: i64, n: i64,
    alpha: Ptr, a: Ptr, lda: i64, b: Ptr, ldb: i64, count: i64,
) -> Outcome {
    let (mut session, modes) = (handle.session()?, (side, uplo, trans, diag));
    let task = Task::SolveBatch(count);
    triangular(&mut session, form, modes, [m, n], alpha, (a, lda), (b, ldb), task)
}

#[derive(Clone, Copy)]
pub(super) enum Task {
    Solve,
    /// A and B are arrays of this many pointers.
    SolveBatch(i64),
    /// Into C, with this leading dimension.
    Multiply(Ptr, i64),
}

pub(super) fn triangular(
    session: &mut Session, form: &Form, (side, uplo, trans, diag): (Side, Fill, Op, Diag),
    [m, n]: [i64; 2], alpha: Ptr, (a, lda): (Ptr, i64), (b, ldb): (Ptr, i64), task: Task,
) -> Outcome {
    let ((side, order), op) = (types::side(side, m, n)?, Operation::parse(trans)?);
    let (uplo, diag) = (fill(uplo)?, diagonal(diag)?);
    let batched = matches!(task, Task::SolveBatch(_));
    let count = if let Task::SolveBatch(count) = task { count } else { 1 };
    let (c, ldc) = if let Task::Multiply(c, ldc) = task { (c, ldc) } else { (b, ldb) };
    ensure_sizes([m, n, count])?;
    ensure_ld(lda, order)?;
    ensure_ld(ldb.min(ldc), m)?;
    if m == 0 || n == 0 || count == 0 {
        return Ok(Route::Host);
    }
    // In ROCm 7.2, rocBLAS's trsm can read alpha before it checks the pointer.
    ensure_non_null(&[alpha])?;
    let on_device = session.context.device_scalars;
    if on_device && matches!(task, Task::Multiply(..)) {
        ensure_non_null(&[a, b])?;
    }
    ensure_columns_fit(session, n)?;
    // rocBLAS would also wait to read a large batch's pointers.
    let own = session.try_own(own_kernels_first(session, n) || (batched && order > 64), |target| {
        let alpha = factor_of(&[a, b], form.ty.scalar(alpha, on_device)?)?;
        ensure_non_null(&[c])?;
        ensure_valid(c != b || ldc == ldb, "a B that is also C must be laid out as C")?;
        let matrix = |address, ld| -> Result<Matrix> {
            Layout { ty: form.ty, op: Operation::NONE, ld, stride: 0 }.matrix(address, batched)
        };
        let problem = Triangular {
            m: m as u64, n: n as u64, batch: count as u64,
            side: own_side(side),
            triangle: triangle(uplo),
            transpose: op.transposed,
            unit_diagonal: diag == rocblas_diagonal_unit,
            alpha,
            a: if op.conjugated { matrix(a, lda)?.conjugated() } else { matrix(a, lda)? },
            b: matrix(b, ldb)?,
        };
        Ok(match task {
            Task::Multiply(..) => problem.multiply(matrix(c, ldc)?, target)?,
            Task::Solve | Task::SolveBatch(_) => problem.solve(target)?,
        })
    });
    let op = op.rocblas(form.ty);
    own.unwrap_or_else(|| match task {
        Task::Solve => session.rocblas(form, (side, uplo, op, diag, m, n, alpha, a, lda, b, ldb)),
        Task::SolveBatch(_) => in_parts(count, |part| {
            let (a, b, count) = (part.pointers(a), part.pointers(b), part.count);
            session.rocblas(form, (side, uplo, op, diag, m, n, alpha, a, lda, b, ldb, count))
        }),
        Task::Multiply(..) => {
            session.rocblas(form, (side, uplo, op, diag, m, n, alpha, a, lda, b, ldb, c, ldc))
        }
    })
}
