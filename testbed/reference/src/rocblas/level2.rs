//! Level 2: matrix-vector products, triangular solves and rank updates.

use super::call::{Answer, Call, Operand, is_upper, operation, pointers, sizes, triangle};
use super::level1::{Vector, view};
use super::table::{Diagonal, Fill, Operation};
use crate::host::Ptr;
use crate::math::{Kind, Op, Outcome, Scalar, Symmetry, Value, View};
use crate::memory::Memory;

/// How one triangle of a square matrix is stored.
#[derive(Clone, Copy)]
pub(super) enum Square {
    Full(Ptr, i64),
    /// With the number of diagonals beside the main one, then the leading dimension.
    Band(Ptr, i64, i64),
    Packed(Ptr),
}

impl Square {
    fn ptr(self) -> Ptr {
        let (Self::Full(ptr, _) | Self::Band(ptr, ..) | Self::Packed(ptr)) = self;
        ptr
    }

    fn fits(self, n: i64) -> bool {
        n >= 0
            && match self {
                Self::Full(_, ld) => ld >= n.max(1),
                Self::Band(_, k, ld) => k >= 0 && ld > k,
                Self::Packed(_) => true,
            }
    }

    fn view(self, kind: Kind, n: i64, upper: bool) -> View {
        let square = |ld| View::matrix(self.ptr().address(), kind, n, n, ld);
        match self {
            Self::Full(_, ld) => square(ld).triangle(upper),
            Self::Band(_, k, ld) if upper => square(ld).banded(0, k, ld),
            Self::Band(_, k, ld) => square(ld).banded(k, 0, ld),
            Self::Packed(_) => square(n).packed(upper),
        }
    }
}

/// Checks the scalars and pointers of y = alpha A x + beta y. `None` if there is nothing to do.
fn product_scalars(
    call: &Call,
    kind: Kind,
    [alpha, a, x, beta, y]: [Ptr; 5],
) -> Answer<Option<[Scalar; 2]>> {
    let (alpha, beta) = (call.scalar(alpha, kind)?, call.scalar(beta, kind)?);
    if alpha.is(Value::ZERO) && beta.is(Value::ONE) {
        return Ok(None);
    }
    // With device scalars the host cannot tell which pointers matter, and checks none.
    if call.scalars_on_host() {
        pointers(&[y])?;
    }
    if alpha.is_nonzero() {
        pointers(&[a, x])?;
    }
    Ok(Some([alpha, beta]))
}

/// Sets y to alpha × `product` + beta × y. With a zero alpha, `product` is not computed.
fn accumulate(
    memory: &mut Memory,
    [alpha, beta]: [Scalar; 2],
    y: View,
    product: &dyn Fn(&mut Memory, &mut [Value]) -> Outcome,
) -> Outcome {
    let (alpha, beta) = (alpha.get(memory)?, beta.get(memory)?);
    let mut sums = vec![Value::ZERO; y.values(memory)?.len()];
    if !alpha.is_zero() {
        product(memory, &mut sums)?;
    }
    y.update(memory, &mut |i, _, old| alpha * sums[i] + beta.scales(old))
}

/// Whether gemv takes the kernel that rounds each product, for a matrix stored with these rows.
pub(super) fn rounds_products(input: Kind, op: Op, rows: i64, batch: i64) -> bool {
    input == Kind::Bf16 && op != Op::None && rows <= 64 && batch > 8
}

/// gemv in all its forms, and gbmv, for which `band` is the diagonals below and above.
pub(super) fn general(
    call: &mut Call,
    [input, output]: [Kind; 2],
    trans: Operation,
    (m, n): (i64, i64),
    band: Option<(i64, i64)>,
    [alpha, beta]: [Ptr; 2],
    [a, x, y]: [Operand; 3],
    batch: i64,
) -> Answer {
    let op = operation(trans)?;
    let ld_fits = match band {
        Some((below, above)) => below >= 0 && above >= 0 && a.ld > below.saturating_add(above),
        None => a.ld >= m.max(1),
    };
    sizes(m >= 0 && n >= 0 && ld_fits && x.ld != 0 && y.ld != 0 && batch >= 0)?;
    if m == 0 || n == 0 || batch == 0 {
        return Ok(());
    }
    let scale = if input.size() == 2 { Kind::F32 } else { input };
    let Some(scalars) = product_scalars(call, scale, [alpha, a.ptr, x.ptr, beta, y.ptr])? else {
        return Ok(());
    };
    let (y_len, x_len) = op.shape(m, n);
    let rounded = rounds_products(input, op, m, batch);
    call.launch(move |memory| {
        (0..batch).try_for_each(|index| {
            let y = y.vector(memory, index, output, y_len)?;
            accumulate(memory, scalars, y, &|memory, sums| {
                let x = x.vector(memory, index, input, x_len)?.values(memory)?;
                let full = a.matrix(memory, index, input, (m, n))?;
                let matrix = band.map_or(full, |(below, above)| full.banded(below, above, a.ld));
                matrix.visit(memory, &mut |row, col, entry| {
                    let (row, col, entry) = op.entry(row, col, entry);
                    sums[row] += if rounded { input.round(entry * x[col]) } else { entry * x[col] };
                })
            })
        })
    })
}

/// symv, hemv, sbmv, hbmv, spmv and hpmv.
pub(super) fn symmetric(
    call: &mut Call,
    kind: Kind,
    symmetry: Symmetry,
    fill: Fill,
    n: i64,
    [alpha, beta]: [Ptr; 2],
    a: Square,
    x: Vector,
    y: Vector,
) -> Answer {
    let upper = is_upper(fill)?;
    sizes(a.fits(n) && x.1 != 0 && y.1 != 0)?;
    if n == 0 {
        return Ok(());
    }
    let Some(scalars) = product_scalars(call, kind, [alpha, a.ptr(), x.0, beta, y.0])? else {
        return Ok(());
    };
    if let Square::Full(..) = a {
        call.workspace(((n + 63) / 64).saturating_mul(n).saturating_mul(kind.size() as i64))?;
    }
    call.launch(move |memory| {
        accumulate(memory, scalars, view(y, kind, n), &|memory, sums| {
            let x = view(x, kind, n).values(memory)?;
            a.view(kind, n, upper).visit(memory, &mut |row, col, entry| {
                sums[row] += symmetry.entry(row, col, entry) * x[col];
                if row != col {
                    sums[col] += symmetry.mirror(entry) * x[row];
                }
            })
        })
    })
}

/// trmv, tbmv and tpmv, or with `solve` trsv, tbsv and tpsv.
pub(super) fn triangular(
    call: &mut Call,
    kind: Kind,
    solve: bool,
    form: (Fill, Operation, Diagonal),
    n: i64,
    a: Square,
    x: Vector,
) -> Answer {
    let form = triangle(form)?;
    sizes(a.fits(n) && x.1 != 0)?;
    if n == 0 {
        return Ok(());
    }
    pointers(&[a.ptr(), x.0])?;
    match (solve, a) {
        (false, _) => call.workspace(n.saturating_mul(kind.size() as i64))?,
        (true, Square::Full(..)) => call.workspace(4)?,
        (true, _) => {}
    }
    let (a, x) = (a.view(kind, n, form.upper), view(x, kind, n));
    call.launch(move |memory| {
        let mut old = x.load(memory)?;
        if solve {
            a.load(memory)?.solve(form, &mut old);
            return x.store(memory, &old);
        }
        let mut sums = vec![Value::ZERO; old.rows];
        a.visit(memory, &mut |row, col, entry| {
            let entry = if form.unit && row == col { Value::ONE } else { entry };
            let (row, col, entry) = form.op.entry(row, col, entry);
            sums[row] += entry * old[(col, 0)];
        })?;
        x.set(memory, &sums)
    })
}

/// Checks alpha and the pointers of a rank update, and queues it unless alpha is zero.
fn rank_update(
    call: &mut Call,
    alpha: Scalar,
    (a, a_ptr): (View, Ptr),
    [x, y]: [Vector; 2],
    new: impl Fn(Value, &[Value], &[Value], (usize, usize), Value) -> Value + Send + Sync + 'static,
) -> Answer {
    if alpha.is(Value::ZERO) {
        return Ok(());
    }
    if alpha.is_nonzero() {
        pointers(&[a_ptr, x.0, y.0])?;
    }
    call.launch(move |memory| {
        let alpha = alpha.get(memory)?;
        if alpha.is_zero() {
            return Ok(());
        }
        let x = view(x, a.kind, a.rows as i64).values(memory)?;
        let y = view(y, a.kind, a.cols as i64).values(memory)?;
        a.update(memory, &mut |row, col, old| new(alpha, &x, &y, (row, col), old))
    })
}

/// ger and geru, or with `Op::Adjoint` gerc.
pub(super) fn outer(
    call: &mut Call,
    kind: Kind,
    y_op: Op,
    (m, n): (i64, i64),
    alpha: Ptr,
    [x, y]: [Vector; 2],
    (a, lda): (Ptr, i64),
) -> Answer {
    sizes(m >= 0 && n >= 0 && x.1 != 0 && y.1 != 0 && lda >= m.max(1))?;
    if m == 0 || n == 0 {
        return Ok(());
    }
    let (alpha, matrix) = (call.scalar(alpha, kind)?, View::matrix(a.address(), kind, m, n, lda));
    rank_update(call, alpha, (matrix, a), [x, y], move |alpha, x, y, (row, col), old| {
        old + alpha * x[row] * y[col].conj_if(y_op == Op::Adjoint)
    })
}

/// syr, her, spr and hpr, or with `y` their rank-2 forms.
pub(super) fn symmetric_update(
    call: &mut Call,
    kind: Kind,
    symmetry: Symmetry,
    fill: Fill,
    n: i64,
    alpha: Ptr,
    x: Vector,
    y: Option<Vector>,
    a: Square,
) -> Answer {
    let upper = is_upper(fill)?;
    let (rank_two, y) = (y.is_some(), y.unwrap_or(x));
    sizes(a.fits(n) && x.1 != 0 && y.1 != 0)?;
    if n == 0 {
        return Ok(());
    }
    let alpha = call.scalar(alpha, if rank_two { kind } else { symmetry.scale_kind(kind) })?;
    let matrix = (a.view(kind, n, upper), a.ptr());
    rank_update(call, alpha, matrix, [x, y], move |alpha, x, y, (row, col), old| {
        let term = |row: usize, col: usize| alpha * x[row] * symmetry.mirror(y[col]);
        let second = if rank_two { symmetry.mirror(term(col, row)) } else { Value::ZERO };
        symmetry.entry(row, col, old + term(row, col) + second)
    })
}
