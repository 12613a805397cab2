//! Level 3 apart from GEMM, and the extensions geam and dgmm.
//!
//! Beyond some size rocBLAS builds the level 3 routines from GEMMs. Here they need the GEMM kernels
//! at every size, so that a small test meets the abort that a large program would.

use shimforge_rocm::rocblas::*;

use super::call::{Answer, Call, Operand, is_left, is_upper, operation, pointers, sizes, triangle};
use super::table::{Diagonal, Fill, Operation, Side};
use crate::error::require;
use crate::host::Ptr;
use crate::math::{Dense, Kind, Op, Outcome, Scalar, Symmetry, Triangle, Value, View};
use crate::memory::Memory;

/// A pointer and a leading dimension.
pub(super) type Matrix = (Ptr, i64);

fn view((ptr, ld): Matrix, kind: Kind, (rows, cols): (i64, i64)) -> View {
    View::matrix(ptr.address(), kind, rows, cols, ld)
}

fn sided(left: bool, a: &Dense, b: &Dense) -> Dense {
    if left { a.times(b) } else { b.times(a) }
}

/// Checks the scalars and pointers of a routine of the form C = alpha f(A, B) + beta C. Returns
/// `None` if C stays as it is.
fn update_scalars(
    [alpha, beta]: [Option<Value>; 2],
    matrices: Option<[Ptr; 3]>,
) -> Answer<Option<(Value, Value)>> {
    let (alpha, beta) = alpha.zip(beta).ok_or(rocblas_status_invalid_pointer)?;
    if alpha.is_zero() && beta == Value::ONE {
        return Ok(None);
    }
    if let Some(matrices) = matrices {
        pointers(&matrices[if alpha.is_zero() { 2 } else { 0 }..])?;
    }
    Ok(Some((alpha, beta)))
}

/// symm and hemm.
pub(super) fn symmetric(
    call: &mut Call,
    kind: Kind,
    symmetry: Symmetry,
    (side, fill): (Side, Fill),
    (m, n): (i64, i64),
    [alpha, beta]: [Ptr; 2],
    [a, b, c]: [Matrix; 3],
) -> Answer {
    let (left, upper) = (is_left(side)?, is_upper(fill)?);
    let order = if left { m } else { n };
    sizes(m >= 0 && n >= 0 && a.1 >= order && b.1 >= m && c.1 >= m)?;
    if m == 0 || n == 0 {
        return Ok(());
    }
    pointers(&[alpha, beta])?;
    let scalars = [call.scalar_now(alpha, kind)?, call.scalar_now(beta, kind)?];
    // rocBLAS checks the matrix pointers before it fetches the scalars, so with device scalars it
    // never checks them.
    let matrices = call.scalars_on_host().then_some([a.0, b.0, c.0]);
    let Some((alpha, beta)) = update_scalars(scalars, matrices)? else { return Ok(()) };
    call.load_tensile();
    call.launch(move |memory| {
        let c = view(c, kind, (m, n));
        if alpha.is_zero() {
            return c.update(memory, &mut |_, _, old| beta.scales(old));
        }
        let half = view(a, kind, (order, order)).triangle(upper).load(memory)?;
        let a = Dense::from_fn(half.rows, half.cols, &|row, col| {
            if row == col || (row < col) == upper {
                symmetry.entry(row, col, half[(row, col)])
            } else {
                symmetry.mirror(half[(col, row)])
            }
        });
        let product = sided(left, &a, &view(b, kind, (m, n)).load(memory)?);
        c.update(memory, &mut |row, col, old| alpha * product[(row, col)] + beta.scales(old))
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rank {
    /// syrk and herk: A A'. The caller passes A as B too.
    K,
    /// syr2k and her2k: A B' + B A'.
    TwoK,
    /// syrkx and herkx: A B'.
    Kx,
}

pub(super) fn rank_update(
    call: &mut Call,
    kind: Kind,
    (symmetry, rank): (Symmetry, Rank),
    (fill, trans): (Fill, Operation),
    (n, k): (i64, i64),
    [alpha, beta]: [Ptr; 2],
    [a, b, c]: [Matrix; 3],
) -> Answer {
    let scale = symmetry.scale_kind(kind);
    let alpha_kind = if rank == Rank::K { scale } else { kind };
    // The forms with a B fetch their scalars before any check.
    let early = match rank {
        Rank::K => None,
        Rank::TwoK | Rank::Kx => Some(call.factors_now(k, (alpha, alpha_kind), (beta, scale))?),
    };
    let (upper, op) = (is_upper(fill)?, operation(trans)?);
    let op_fits = op == Op::None || op == symmetry.op() || !kind.is_complex();
    require(op_fits, rocblas_status_invalid_value)?;
    let shape = op.shape(n, k);
    sizes(n >= 0 && k >= 0 && a.1 >= shape.0 && b.1 >= shape.0 && c.1 >= n)?;
    if n == 0 {
        return Ok(());
    }
    pointers(&[alpha, beta][usize::from(k == 0)..])?;
    let scalars = match early {
        Some(scalars) => scalars,
        None => call.factors_now(k, (alpha, alpha_kind), (beta, scale))?,
    };
    let Some((alpha, beta)) = update_scalars(scalars, Some([a.0, b.0, c.0]))? else {
        return Ok(());
    };
    call.load_tensile();
    call.launch(move |memory| {
        let c = view(c, kind, (n, n)).triangle(upper);
        let product = if alpha.is_zero() {
            None
        } else {
            let a = view(a, kind, shape).load(memory)?.apply(op);
            Some(a.times(&view(b, kind, shape).load(memory)?.apply(op).apply(symmetry.op())))
        };
        let term = |at| product.as_ref().map_or(Value::ZERO, |product| alpha * product[at]);
        c.update(memory, &mut |row, col, old| {
            let mut new = term((row, col)) + beta.scales(symmetry.entry(row, col, old));
            if rank == Rank::TwoK {
                new += symmetry.mirror(term((col, row)));
            }
            symmetry.entry(row, col, new)
        })
    })
}

/// trmm, which writes to C. Passing B as C makes it work in place.
pub(super) fn triangular_product(
    call: &mut Call,
    kind: Kind,
    side: Side,
    form: (Fill, Operation, Diagonal),
    (m, n): (i64, i64),
    alpha: Ptr,
    [a, b, c]: [Matrix; 3],
) -> Answer {
    let alpha = if m == 0 || n == 0 { None } else { call.scalar_now(alpha, kind)? };
    let (left, form) = (is_left(side)?, triangle(form)?);
    let order = if left { m } else { n };
    sizes(m >= 0 && n >= 0 && a.1 >= order && b.1 >= m && c.1 >= m)?;
    if m == 0 || n == 0 {
        return Ok(());
    }
    let alpha = alpha.ok_or(rocblas_status_invalid_pointer)?;
    pointers(&[c.0])?;
    pointers(&[a.0, b.0][..if alpha.is_zero() { 0 } else { 2 }])?;
    require(b.0.address() != c.0.address() || b.1 == c.1, rocblas_status_invalid_value)?;
    call.load_tensile();
    call.launch(move |memory| {
        let c = view(c, kind, (m, n));
        if alpha.is_zero() {
            return c.update(memory, &mut |_, _, _| Value::ZERO);
        }
        let mut a = view(a, kind, (order, order)).triangle(form.upper).load(memory)?;
        if form.unit {
            (0..a.rows).for_each(|i| a[(i, i)] = Value::ONE);
        }
        let product = sided(left, &a.apply(form.op), &view(b, kind, (m, n)).load(memory)?);
        c.update(memory, &mut |row, col, _| alpha * product[(row, col)])
    })
}

/// trsm and its batches.
pub(super) fn triangular_solve(
    call: &mut Call,
    kind: Kind,
    side: Side,
    form: (Fill, Operation, Diagonal),
    (m, n): (i64, i64),
    alpha: Ptr,
    [a, b]: [Operand; 2],
    batch: i64,
) -> Answer {
    let (left, form) = (is_left(side)?, triangle(form)?);
    let order = if left { m } else { n };
    sizes(m >= 0 && n >= 0 && batch >= 0 && a.ld >= order && b.ld >= m)?;
    if m == 0 || n == 0 || batch == 0 {
        return Ok(());
    }
    pointers(&[alpha, b.ptr])?;
    if call.scalar(alpha, kind)?.is_nonzero() {
        pointers(&[a.ptr])?;
    }
    if order > 64 {
        // The workspace holds the blocked solver's inverted diagonal blocks, and a copy of B.
        let elements = m.saturating_mul(n).saturating_add(128 * order);
        call.workspace(elements.saturating_mul(batch).saturating_mul(kind.size() as i64))?;
        // The solver's GEMMs need a batch's pointers on the host.
        if a.stride.is_none() {
            call.wait()?;
        }
    }
    // A single column goes to the kernel of trsv, which reads a device alpha for itself.
    let fetched = if left && n == 1 { None } else { call.scalar_now(alpha, kind)? };
    let alpha = fetched.map_or(call.scalar(alpha, kind)?, Scalar::Host);
    call.load_tensile();
    call.launch(move |memory| {
        let alpha = alpha.get(memory)?;
        (0..batch).try_for_each(|index| {
            let b = b.matrix(memory, index, kind, (m, n))?;
            let mut x = b.load(memory)?;
            if !alpha.is_zero() {
                let a = a.matrix(memory, index, kind, (order, order))?;
                x = solve(left, a.triangle(form.upper).load(memory)?, form, x);
            }
            b.update(memory, &mut |row, col, _| alpha.scales(x[(row, col)]))
        })
    })
}

fn solve(left: bool, a: Dense, form: Triangle, mut b: Dense) -> Dense {
    if left {
        a.solve(form, &mut b);
        return b;
    }
    // X op(A) = B is op(A') X' = B', and A' has its entries in the other triangle.
    let form = Triangle { upper: !form.upper, ..form };
    solve(true, a.apply(Op::Transpose), form, b.apply(Op::Transpose)).apply(Op::Transpose)
}

/// geam: C = alpha op(A) + beta op(B).
pub(super) fn add(
    call: &mut Call,
    kind: Kind,
    trans: [Operation; 2],
    (m, n): (i64, i64),
    [alpha, beta]: [Ptr; 2],
    [a, b, c]: [Operand; 3],
    batch: i64,
) -> Answer {
    let inputs = [(a, operation(trans[0])?), (b, operation(trans[1])?)];
    sizes(m >= 0 && n >= 0 && batch >= 0 && c.ld >= m)?;
    sizes(inputs.iter().all(|(input, op)| input.ld >= op.shape(m, n).0))?;
    sizes(inputs.iter().all(|&(input, op)| {
        input.ptr.address() != c.ptr.address() || (input.ld == c.ld && op == Op::None)
    }))?;
    if m == 0 || n == 0 || batch == 0 {
        return Ok(());
    }
    pointers(&[c.ptr])?;
    let scalars = [call.scalar(alpha, kind)?, call.scalar(beta, kind)?];
    for ((input, _), scalar) in inputs.iter().zip(scalars) {
        if scalar.is_nonzero() {
            pointers(&[input.ptr])?;
        }
    }
    let one = move |memory: &mut Memory, index| -> Outcome {
        let c = c.matrix(memory, index, kind, (m, n))?;
        let mut sum = c.load(memory).map(|old| Dense::zeros(old.rows, old.cols))?;
        for (&(input, op), scalar) in inputs.iter().zip(scalars) {
            let factor = scalar.get(memory)?;
            if !factor.is_zero() {
                let input = input.matrix(memory, index, kind, op.shape(m, n))?;
                input.visit(memory, &mut |row, col, entry| {
                    let (row, col, entry) = op.entry(row, col, entry);
                    sum[(row, col)] += factor * entry;
                })?;
            }
        }
        c.store(memory, &sum)
    };
    call.launch(move |memory| (0..batch).try_for_each(|index| one(memory, index)))
}

/// dgmm: C = diag(x) A or A diag(x).
pub(super) fn diagonal_product(
    call: &mut Call,
    kind: Kind,
    side: Side,
    (m, n): (i64, i64),
    [a, x, c]: [Matrix; 3],
) -> Answer {
    let left = is_left(side)?;
    sizes(m >= 0 && n >= 0 && a.1 >= m && c.1 >= m)?;
    if m == 0 || n == 0 {
        return Ok(());
    }
    pointers(&[a.0, x.0, c.0])?;
    let x = View::vector(x.0.address(), kind, if left { m } else { n }, x.1);
    call.launch(move |memory| {
        let (a, x) = (view(a, kind, (m, n)).load(memory)?, x.values(memory)?);
        let new = &mut |row, col, _| a[(row, col)] * x[if left { row } else { col }];
        view(c, kind, (m, n)).update(memory, new)
    })
}
