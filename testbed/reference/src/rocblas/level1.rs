//! Level 1: vector updates and reductions.

use super::call::{Answer, Call, pointers};
use super::table::{Types, nth};
use crate::host::Ptr;
use crate::math::Kind::{self, *};
use crate::math::{Value, View};

/// A pointer and an increment.
pub(super) type Vector = (Ptr, i64);

pub(super) fn view((ptr, increment): Vector, kind: Kind, n: i64) -> View {
    View::vector(ptr.address(), kind, n, increment)
}

/// The supported types of alpha, x and the execution.
pub(super) const SCAL_TYPES: &[[Kind; 3]] = &[
    [F16, F16, F16],
    [F16, F16, F32],
    [F32, F16, F32],
    [Bf16, Bf16, F32],
    [F32, Bf16, F32],
    [F32; 3],
    [F64; 3],
    [C32; 3],
    [C64; 3],
    [F32, C32, C32],
    [F64, C64, C64],
];

pub(super) fn scal(call: &mut Call, types: Types<3>, n: i64, alpha: Ptr, x: Vector) -> Answer {
    if n <= 0 || x.1 <= 0 {
        return Ok(());
    }
    let [alpha_kind, kind, _] = types?;
    pointers(&[alpha, x.0])?;
    let (alpha, x) = (call.scalar(alpha, alpha_kind)?, view(x, kind, n));
    if alpha.is(Value::ONE) {
        return Ok(());
    }
    call.launch(move |memory| {
        // A plain multiplication: in scal, a zero alpha times NaN is NaN.
        let alpha = alpha.get(memory)?;
        x.update(memory, &mut |_, _, old| alpha * old)
    })
}

/// Unlike the typed forms, this takes a null x when alpha is one.
pub(super) fn scal_ex(call: &mut Call, types: Types<3>, n: i64, alpha: Ptr, x: Vector) -> Answer {
    let is_one = |[kind, ..]: [Kind; 3]| call.scalar(alpha, kind).is_ok_and(|a| a.is(Value::ONE));
    if n > 0 && types.is_ok_and(is_one) { Ok(()) } else { scal(call, types, n, alpha, x) }
}

/// The supported types of alpha, x, y and the execution.
pub(super) const AXPY_TYPES: &[[Kind; 4]] = &[
    [F16; 4],
    [F16, F16, F16, F32],
    [F32, F16, F16, F32],
    [Bf16, Bf16, Bf16, F32],
    [F32, Bf16, Bf16, F32],
    [F32; 4],
    [F64; 4],
    [C32; 4],
    [C64; 4],
];

pub(super) fn axpy(
    call: &mut Call,
    types: Types<4>,
    n: i64,
    alpha: Ptr,
    x: Vector,
    y: Vector,
) -> Answer {
    if n <= 0 {
        return Ok(());
    }
    pointers(&[alpha])?;
    let [alpha_kind, kind, ..] = types?;
    let alpha = call.scalar(alpha, alpha_kind)?;
    if alpha.is(Value::ZERO) {
        return Ok(());
    }
    if alpha.is_nonzero() {
        pointers(&[x.0, y.0])?;
    }
    call.launch(move |memory| {
        let alpha = alpha.get(memory)?;
        if alpha.is_zero() {
            return Ok(());
        }
        let x = view(x, kind, n).values(memory)?;
        view(y, kind, n).update(memory, &mut |i, _, old| alpha * x[i] + old)
    })
}

pub(super) fn copy(
    call: &mut Call,
    kind: Kind,
    n: i64,
    x: Vector,
    y: Vector,
    swap: bool,
) -> Answer {
    if n <= 0 {
        return Ok(());
    }
    pointers(&[x.0, y.0])?;
    let (x, y) = (view(x, kind, n), view(y, kind, n));
    call.launch(move |memory| {
        // The elements move as bytes, because programs move integers and NaN payloads with these
        // routines.
        let (old_x, old_y) = (x.bytes(memory)?, y.bytes(memory)?);
        y.set_bytes(memory, &old_x)?;
        if swap { x.set_bytes(memory, &old_y) } else { Ok(()) }
    })
}

/// The supported types of x, y, the result and the execution.
pub(super) const DOT_TYPES: &[[Kind; 4]] = &[
    [F16; 4],
    [F16, F16, F16, F32],
    [Bf16, Bf16, Bf16, F32],
    [F32; 4],
    [F32, F32, F64, F64],
    [F64; 4],
    [C32; 4],
    [C64; 4],
];

/// Adds up the terms. Each term and the total are rounded to the execution type, so they overflow
/// and underflow as it does.
fn sum(execution: Kind, terms: &mut dyn Iterator<Item = Value>) -> Value {
    execution.round(terms.fold(Value::ZERO, |sum, term| sum + execution.round(term)))
}

pub(super) fn dot(
    call: &mut Call,
    types: Types<4>,
    conjugate: bool,
    n: i64,
    x: Vector,
    y: Vector,
    result: Ptr,
) -> Answer {
    if n <= 0 {
        return call.zero(result, nth(types, 2)?);
    }
    pointers(&[x.0, y.0, result])?;
    let [kind, _, result_kind, execution] = types?;
    call.reduce(result, result_kind, move |memory| {
        let (x, y) = (view(x, kind, n).values(memory)?, view(y, kind, n).values(memory)?);
        Ok(sum(execution, &mut x.into_iter().zip(y).map(|(x, y)| x.conj_if(conjugate) * y)))
    })
}

/// The supported types of x, the result and the execution.
pub(super) const NRM2_TYPES: &[[Kind; 3]] =
    &[[F16, F16, F32], [Bf16, Bf16, F32], [F32; 3], [F64; 3], [C32, F32, F32], [C64, F64, F64]];

#[derive(Clone, Copy)]
pub(super) enum Measure {
    AbsoluteSum,
    Norm,
    /// The 1-based index of the first element of the largest magnitude.
    Largest,
    Smallest,
}

pub(super) fn measure(
    call: &mut Call,
    types: Types<3>,
    measure: Measure,
    n: i64,
    x: Vector,
    result: Ptr,
) -> Answer {
    if n <= 0 || x.1 <= 0 {
        return call.zero(result, nth(types, 1)?);
    }
    pointers(&[x.0, result])?;
    let [kind, result_kind, execution] = types?;
    call.reduce(result, result_kind, move |memory| {
        let x = view(x, kind, n).values(memory)?;
        let total = |term: fn(Value) -> f64| {
            sum(execution, &mut x.iter().map(|&x| Value::real(term(x)))).re
        };
        let place = |beats: fn(&f64, &f64) -> bool| {
            let size = |i: usize| execution.round(Value::real(x[i].abs1())).re;
            (1..x.len()).fold(0, |best, i| if beats(&size(i), &size(best)) { i } else { best })
        };
        Ok(Value::real(match measure {
            Measure::AbsoluteSum => total(Value::abs1),
            // Unlike the reference BLAS, rocBLAS does not scale: the squares can overflow.
            Measure::Norm => total(Value::abs_squared).sqrt(),
            Measure::Largest => (place(f64::gt) + 1) as f64,
            Measure::Smallest => (place(f64::lt) + 1) as f64,
        }))
    })
}
