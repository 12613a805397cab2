//! The GEMM family.

use shimforge_rocm::rocblas::*;

use super::call::{Answer, Call, Operand, is_upper, operation, pointers, sizes};
use super::level2::rounds_products;
use super::table::{Datatype, Fill, Operation, among, kind};
use crate::error::require;
use crate::host::Ptr;
use crate::math::Kind::{self, *};
use crate::math::{Dense, Op, Outcome, Scalar, Value};
use crate::memory::Memory;

/// The supported types of A, B, C, D and the computation.
const GEMM_TYPES: &[[Kind; 5]] = &[
    [F16; 5],
    [F16, F16, F16, F16, F32],
    [F16, F16, F32, F32, F32],
    [Bf16, Bf16, Bf16, Bf16, F32],
    [Bf16, Bf16, F32, F32, F32],
    [I8, I8, I32, I32, I32],
    [F32; 5],
    [F64; 5],
    [C32; 5],
    [C64; 5],
];

/// D = alpha op(A) op(B) + beta C, for a batch, with its sizes checked.
#[derive(Clone, Copy)]
struct Gemm {
    ops: [Op; 2],
    shape: [i64; 3],
    operands: [Operand; 4],
    batch: i64,
    /// For gemmt, which triangle of D is written.
    upper: Option<bool>,
    rounds_products: bool,
}

impl Gemm {
    /// `None` if there is nothing to do.
    fn new(
        trans: [Operation; 2],
        shape @ [m, n, k]: [i64; 3],
        operands @ [a, b, c, d]: [Operand; 4],
        batch: i64,
    ) -> Answer<Option<Self>> {
        let ops = [operation(trans[0])?, operation(trans[1])?];
        sizes(m >= 0 && n >= 0 && k >= 0 && batch >= 0)?;
        sizes(a.ld >= ops[0].shape(m, k).0 && b.ld >= ops[1].shape(k, n).0 && c.ld.min(d.ld) >= m)?;
        let gemm = Self { ops, shape, operands, batch, upper: None, rounds_products: false };
        Ok((m > 0 && n > 0 && batch > 0).then_some(gemm))
    }

    fn run(self, memory: &mut Memory, kinds: [Kind; 3], scalars: [Scalar; 2]) -> Outcome {
        let ([input, output, compute], [m, n, k]) = (kinds, self.shape);
        let [a, b, c, d] = self.operands;
        let (alpha, beta) = (scalars[0].get(memory)?, scalars[1].get(memory)?);
        for index in 0..self.batch {
            let part = |operand: Operand, memory: &mut Memory| {
                let all = operand.matrix(memory, index, output, (m, n))?;
                Outcome::Ok(self.upper.map_or(all, |upper| all.triangle(upper)))
            };
            let factor = |operand: Operand, op: Op, rows, cols, memory: &mut Memory| {
                let stored = operand.matrix(memory, index, input, op.shape(rows, cols))?;
                Outcome::Ok(stored.load(memory)?.apply(op))
            };
            let d = part(d, memory)?;
            let old = if beta.is_zero() { d } else { part(c, memory)? }.load(memory)?;
            let product = if k == 0 || alpha.is_zero() {
                Dense::zeros(old.rows, old.cols)
            } else {
                let a = factor(a, self.ops[0], m, k, memory)?;
                let b = factor(b, self.ops[1], k, n, memory)?;
                let rounded = |row, col| {
                    (0..a.cols)
                        .fold(Value::ZERO, |sum, i| sum + input.round(a[(row, i)] * b[(i, col)]))
                };
                match self.rounds_products {
                    true => Dense::from_fn(a.rows, b.cols, &rounded),
                    false => a.times_in(&b, compute),
                }
            };
            d.update(memory, &mut |row, col, _| {
                compute.combine(alpha, product[(row, col)], beta, old[(row, col)])
            })?;
        }
        Ok(())
    }

    fn launch(mut self, call: &mut Call, kinds: [Kind; 3], scalars: [Value; 2]) -> Answer {
        call.load_tensile();
        // For hipBLASLt, rocBLAS copies the arrays of pointers to the host.
        if call.uses_hipblaslt() && self.operands[0].stride.is_none() {
            call.wait()?;
        }
        self.shape[1] = call.gpu().columns_reached(self.shape[1]);
        call.launch(move |memory| self.run(memory, kinds, scalars.map(Scalar::Host)))
    }
}

fn present(scalar: Option<Value>) -> Answer<Value> {
    scalar.ok_or(rocblas_status_invalid_pointer)
}

/// The typed forms, in which D is C.
pub(super) fn typed(
    call: &mut Call,
    kind: Kind,
    trans: [Operation; 2],
    shape: [i64; 3],
    scalars: [Ptr; 2],
    [a, b, c]: [Operand; 3],
    batch: i64,
) -> Answer {
    let [alpha, beta] = call.factors_now(shape[2], (scalars[0], kind), (scalars[1], kind))?;
    let Some(gemm) = Gemm::new(trans, shape, [a, b, c, c], batch)? else { return Ok(()) };
    let (alpha, beta) = (present(alpha)?, present(beta)?);
    if alpha.is_zero() && beta == Value::ONE {
        return Ok(());
    }
    pointers(&[c.ptr])?;
    if !alpha.is_zero() {
        pointers(&[a.ptr, b.ptr])?;
    }
    gemm.launch(call, [kind; 3], [alpha, beta])
}

pub(super) fn extended(
    call: &mut Call,
    types: [Datatype; 5],
    trans: [Operation; 2],
    shape: [i64; 3],
    scalars: [Ptr; 2],
    operands @ [a, b, c, d]: [Operand; 4],
    batch: i64,
) -> Answer {
    let compute = kind(types[4]).filter(|compute| !matches!(compute, Bf16 | I8));
    let compute = compute.ok_or(rocblas_status_not_implemented)?;
    let [alpha, beta] = call.factors_now(shape[2], (scalars[0], compute), (scalars[1], compute))?;
    let Some(gemm) = Gemm::new(trans, shape, operands, batch)? else { return Ok(()) };
    let (alpha, beta) = (present(alpha)?, present(beta)?);
    pointers(&[d.ptr])?;
    if !beta.is_zero() {
        pointers(&[c.ptr])?;
    }
    if !alpha.is_zero() {
        pointers(&[a.ptr, b.ptr])?;
    }
    if c.ptr.address() == d.ptr.address() {
        sizes(c.ld == d.ld)?;
        require(types[2] == types[3], rocblas_status_invalid_value)?;
        sizes(c.stride == d.stride)?;
    }
    let [input, _, output, ..] = among(GEMM_TYPES, types)?;
    let aligned = |operand: Operand, kind: Kind| {
        let size = if operand.stride.is_some() { kind.size() } else { 8 };
        operand.ptr.address().is_multiple_of(size as u64)
    };
    sizes(aligned(a, input) && aligned(b, input) && aligned(c, output) && aligned(d, output))?;
    // Before gfx12, rocBLAS may run a GEMM with one row or column as a gemv.
    let ([m, n, k], mut gemm) = (shape, gemm);
    if input.size() == 2 && m.min(n) == 1 && call.gpu().major() < 12 {
        call.ignore_query();
        gemm.rounds_products = n == 1 && rounds_products(input, gemm.ops[0], k, batch);
    }
    gemm.launch(call, [input, output, compute], [alpha, beta])
}

/// gemmt, which has a kernel of its own that reads device scalars.
pub(super) fn triangle_only(
    call: &mut Call,
    kind: Kind,
    fill: Fill,
    trans: [Operation; 2],
    (n, k): (i64, i64),
    [alpha, beta]: [Ptr; 2],
    [a, b, c]: [Operand; 3],
) -> Answer {
    let upper = Some(is_upper(fill)?);
    let Some(gemm) = Gemm::new(trans, [n, n, k], [a, b, c, c], 1)? else { return Ok(()) };
    let alpha = if k == 0 { Scalar::Host(Value::ZERO) } else { call.scalar(alpha, kind)? };
    let beta = call.scalar(beta, kind)?;
    if alpha.is(Value::ZERO) && beta.is(Value::ONE) {
        return Ok(());
    }
    if call.scalars_on_host() {
        pointers(&[c.ptr])?;
    }
    if alpha.is_nonzero() {
        pointers(&[a.ptr, b.ptr])?;
    }
    call.launch(move |memory| Gemm { upper, ..gemm }.run(memory, [kind; 3], [alpha, beta]))
}
