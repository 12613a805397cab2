//! Level 1: Givens rotations, plain and modified.

use super::call::{Answer, Call, pointers};
use super::level1::{Vector, view};
use super::table::Types;
use crate::host::Ptr;
use crate::math::Kind::{self, *};
use crate::math::{Outcome, Scalar, Value, View};
use crate::memory::Memory;

/// The supported types of x, of y, of c and s, and of the execution.
pub(super) const ROT_TYPES: &[[Kind; 4]] = &[
    [F16, F16, F16, F32],
    [Bf16, Bf16, Bf16, F32],
    [F32; 4],
    [F64; 4],
    [C32; 4],
    [C64; 4],
    [C32, C32, F32, C32],
    [C64, C64, F64, C64],
];

/// Multiplies each pair (x, y) by the matrix whose rows are given.
fn turn(memory: &mut Memory, x: View, y: View, [top, bottom]: [[Value; 2]; 2]) -> Outcome {
    let (old_x, old_y) = (x.values(memory)?, y.values(memory)?);
    x.update(memory, &mut |i, _, _| top[0] * old_x[i] + top[1] * old_y[i])?;
    y.update(memory, &mut |i, _, _| bottom[0] * old_x[i] + bottom[1] * old_y[i])
}

pub(super) fn rot(
    call: &mut Call,
    types: Types<4>,
    n: i64,
    x: Vector,
    y: Vector,
    c: Ptr,
    s: Ptr,
) -> Answer {
    if n <= 0 {
        return Ok(());
    }
    pointers(&[x.0, y.0, c, s])?;
    let [kind, _, sine, _] = types?;
    // Where the cosine is stored as a complex number, only its real part counts.
    let (c, s) = (call.scalar(c, sine.real())?, call.scalar(s, sine)?);
    call.launch(move |memory| {
        let (c, s) = (c.get(memory)?, s.get(memory)?);
        turn(memory, view(x, kind, n), view(y, kind, n), [[c, s], [-s.conj(), c]])
    })
}

fn element(array: Ptr, kind: Kind, index: usize) -> Ptr {
    array.cast::<u8>().skip(index * kind.size()).cast()
}

pub(super) fn rotm(
    call: &mut Call,
    kind: Kind,
    n: i64,
    x: Vector,
    y: Vector,
    param: Ptr,
) -> Answer {
    if n <= 0 {
        return Ok(());
    }
    pointers(&[param])?;
    let param = (0..5).map(|index| call.scalar(element(param, kind, index), kind));
    let param: Vec<Scalar> = param.collect::<Result<_, _>>()?;
    if param[0].is(Value::real(-2.0)) {
        return Ok(());
    }
    pointers(&[x.0, y.0])?;
    call.launch(move |memory| {
        let h: Vec<Value> =
            param.iter().map(|scalar| scalar.get(memory)).collect::<Outcome<_>>()?;
        let rows = match h[0].re {
            -2.0 => return Ok(()),
            ..0.0 => [[h[1], h[3]], [h[2], h[4]]],
            0.0 => [[Value::ONE, h[3]], [h[2], Value::ONE]],
            _ => [[h[1], Value::ONE], [-Value::ONE, h[4]]],
        };
        turn(memory, view(x, kind, n), view(y, kind, n), rows)
    })
}

/// The arithmetic of rotg or rotmg. It takes the first scalar's type and all the old values, and
/// returns the new value of each scalar that changes.
type Construction = fn(Kind, &[Value]) -> Vec<Option<Value>>;

/// Runs a construction at once if its scalars are on the host, and otherwise in stream order.
fn construct(call: &mut Call, cells: Vec<(Ptr, Kind)>, construction: Construction) -> Answer {
    call.unless_querying()?;
    let scalars = cells.iter().map(|&(pointer, kind)| call.scalar(pointer, kind));
    let scalars: Vec<Scalar> = scalars.collect::<Result<_, _>>()?;
    let changes = move |old: Vec<Value>| {
        let new = cells.iter().zip(construction(cells[0].1, &old));
        new.filter_map(|(&(pointer, kind), new)| Some((pointer, kind, new?))).collect::<Vec<_>>()
    };
    if let Some(old) = scalars.iter().map(|scalar| scalar.known()).collect() {
        for (pointer, kind, new) in changes(old) {
            pointer.write_bytes(&kind.bytes(new))?;
        }
        return Ok(());
    }
    call.launch(move |memory| {
        let old = scalars.iter().map(|scalar| scalar.get(memory)).collect::<Outcome<_>>()?;
        for (pointer, kind, new) in changes(old) {
            View::scalar(pointer.address(), kind).set(memory, &[new])?;
        }
        Ok(())
    })
}

pub(super) fn rotg(call: &mut Call, kind: Kind, a: Ptr, b: Ptr, c: Ptr, s: Ptr) -> Answer {
    construct(call, vec![(a, kind), (b, kind), (c, kind.real()), (s, kind)], givens)
}

/// rotg. From a and b it computes r, z (in the real forms only), c and s.
fn givens(kind: Kind, old: &[Value]) -> Vec<Option<Value>> {
    let (a, b) = (old[0], old[1]);
    let norm = a.abs().hypot(b.abs());
    if kind.is_complex() {
        if a.is_zero() {
            return vec![Some(b), None, Some(Value::ZERO), Some(Value::ONE)];
        }
        let (phase, norm) = (a / Value::real(a.abs()), Value::real(norm));
        let (c, s) = (Value::real(a.abs()) / norm, phase * b.conj() / norm);
        return vec![Some(phase * norm), None, Some(c), Some(s)];
    }
    let a_leads = a.abs() > b.abs();
    let r = norm.copysign(if a_leads { a.re } else { b.re });
    let (c, s) = (a.re / r, b.re / r);
    let new = match (norm, c) {
        (0.0, _) => [0.0, 0.0, 1.0, 0.0],
        _ if a_leads => [r, s, c, s],
        (_, 0.0) => [r, 1.0, c, s],
        _ => [r, 1.0 / c, c, s],
    };
    new.map(|x| Some(Value::real(x))).into()
}

pub(super) fn rotmg(call: &mut Call, kind: Kind, scalars: [Ptr; 4], param: Ptr) -> Answer {
    pointers(&[param])?;
    let cells = scalars.into_iter().chain((0..5).map(|index| element(param, kind, index)));
    construct(call, cells.map(|cell| (cell, kind)).collect(), modified_givens)
}

/// rotmg. From d1, d2, x1 and y1 it computes their new values, the flag, h11, h21, h12 and h22.
fn modified_givens(_: Kind, old: &[Value]) -> Vec<Option<Value>> {
    const GAMMA: f64 = 4096.0;
    let [d1, d2, x1, y1] = [0, 1, 2, 3].map(|index| old[index].re);
    let (p1, p2) = (d1 * x1, d2 * y1);
    let mut new = vec![None; 9];
    let (mut flag, mut d, mut x, mut h) = (-1.0, [0.0; 2], 0.0, [0.0; 4]);
    if d1 >= 0.0 && p2 == 0.0 {
        new[4] = Some(Value::real(-2.0));
        return new;
    } else if d1 >= 0.0 && (p1 * x1).abs() > (p2 * y1).abs() {
        h = [1.0, -y1 / x1, p2 / p1, 1.0];
        let u = 1.0 - h[1] * h[2];
        (flag, d, x) = (0.0, [d1 / u, d2 / u], x1 * u);
    } else if d1 >= 0.0 && p2 * y1 >= 0.0 {
        h = [p1 / p2, -1.0, 1.0, x1 / y1];
        let u = 1.0 + h[0] * h[3];
        (flag, d, x) = (1.0, [d2 / u, d1 / u], y1 * u);
    }
    // Each weight is brought between 1/γ² and γ², and its row of H makes up for it.
    for (row, weight) in d.iter_mut().enumerate() {
        while weight.is_finite() && *weight != 0.0 && weight.abs().log2().abs() >= 24.0 {
            let factor = if weight.abs() < 1.0 { 1.0 / GAMMA } else { GAMMA };
            // rocBLAS restores these on every pass, so rescaling twice gives a wrong H there too.
            if flag != 0.0 {
                (h[1], h[2]) = (-1.0, 1.0);
            }
            flag = -1.0;
            *weight /= factor * factor;
            h[row] *= factor;
            h[row + 2] *= factor;
            x *= if row == 0 { factor } else { 1.0 };
        }
    }
    for (index, value) in [(0, d[0]), (1, d[1]), (2, x), (4, flag)] {
        new[index] = Some(Value::real(value));
    }
    // The flag implies the entries of H that are 1 or -1, and those are not written.
    for index in 0..4 {
        let on_diagonal = index % 3 == 0;
        if flag < 0.0 || on_diagonal == (flag > 0.0) {
            new[5 + index] = Some(Value::real(h[index]));
        }
    }
    new
}
