//! Products on rocBLAS, with our kernels before or after it for what it lacks.

use shimforge_kernels::{Matrix, Plan, Scalar, Target, Transform};
use shimforge_rocm::rocblas::rocblas_gemm_algo_standard;

use super::own::{self, Remainder};
use super::problem::{Epilogue, Extras, Gemm, Layout, Problem, Scalars, placeholder};
use crate::backend::rocblas::{Arguments, Stride};
use crate::batch::{MOST_MEMBERS, in_parts};
use crate::pointer::Ptr;
use crate::session::Session;
use crate::status::{Outcome, Result, Route};
use crate::types::{Operation, Type};
use crate::{form, settings};

/// AMD's kernels put columns on the grid's y axis, which holds 65,536 tiles on RDNA4. Tiles can be
/// eight wide, and columns past the last one are silently left unwritten.
pub const MOST_COLUMNS: i64 = 1 << 19;

/// rocBLAS uses a workspace in a GEMM to split the k dimension. Up to this k, it is offered no scratch.
pub const SHORT_K: i64 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// rocBLAS writes D, and any epilogue follows in place.
    Direct,
    /// We first write `beta · C + bias` to D, and rocBLAS adds to it. That serves a C that rocBLAS
    /// cannot read, and rounds a 16-bit result after its bias is in, not before.
    Prefilled,
    /// rocBLAS writes the bare product to the workspace, and we do the rest. That serves scalars
    /// on the device, and results of types or orders that it lacks.
    Staged,
    /// rocBLAS reads the scalars from the device, which makes it wait for the stream.
    Waiting,
}

fn takes_inputs(problem: &Problem) -> bool {
    let readable = |op: Operation| op.transposed || !op.conjugated;
    !matches!(problem.a.ty, Type::C8 | Type::E4M3 | Type::E5M2)
        && readable(problem.a.op)
        && readable(problem.b.op)
}

fn takes_output(problem: &Problem) -> bool {
    let (input, output) = (problem.a.ty, problem.d.ty);
    (output == input.sum() || (output == input && input.is_half())) && !problem.d.op.transposed
}

fn takes_c(problem: &Problem) -> bool {
    problem.c.ty == problem.d.ty && !problem.c.op.transposed && problem.c.ld >= problem.m
}

/// Whether rocBLAS alone does a product whose C is laid out as its D.
pub fn takes_as_it_is(problem: &Problem) -> bool {
    problem.scalars == Scalars::Host
        && problem.scale == problem.a.ty.sum()
        && problem.n <= MOST_COLUMNS
        && takes_inputs(problem)
        && takes_output(problem)
}

/// rocBLAS alone, with scalars in the type of the sum.
pub fn multiply(session: &mut Session, gemm: &Gemm) -> Outcome {
    let problem = gemm.problem;
    if problem.batch <= MOST_MEMBERS {
        return call(session, gemm);
    }
    in_parts(problem.batch, |part| {
        let start = |address, layout: Layout| match problem.indirect {
            true => part.pointers(address),
            false => part.of(address, layout.stride.wrapping_mul(layout.ty.size())),
        };
        let [a, b, c, d] =
            [(gemm.a, problem.a), (gemm.b, problem.b), (gemm.c, problem.c), (gemm.d, problem.d)]
                .map(|(address, layout)| start(address, layout));
        call(
            session,
            &Gemm { problem: Problem { batch: part.count, ..problem }, a, b, c, d, ..*gemm },
        )
    })
}

fn call(session: &mut Session, gemm: &Gemm) -> Outcome {
    session.call_rocblas(gemm.problem.k > SHORT_K, &|handle| {
        let Gemm { problem, alpha, beta, a, b, c, d } = *gemm;
        let Problem { m, n, k, batch, a: la, b: lb, c: lc, d: ld, .. } = problem;
        let (opa, opb) = (la.op.rocblas(la.ty), lb.op.rocblas(la.ty));
        let (input, output, sum) = (la.ty.rocblas(), ld.ty.rocblas(), la.ty.sum().rocblas());
        let (algo, solution, flags) = (rocblas_gemm_algo_standard, 0_i32, 0_u32);
        if problem.indirect {
            #[rustfmt::skip]
                let arguments = (
                    opa, opb, m, n, k, alpha, a, input, la.ld, b, input, lb.ld, beta,
                    c, output, lc.ld, d, output, ld.ld, batch, sum, algo, solution, flags,
                );
            arguments.call(form!(F32, rocblas_gemm_batched_ex), false, handle)
        } else if batch == 1 {
            #[rustfmt::skip]
                let arguments = (
                    opa, opb, m, n, k, alpha, a, input, la.ld, b, input, lb.ld, beta,
                    c, output, lc.ld, d, output, ld.ld, sum, algo, solution, flags,
                );
            arguments.call(form!(F32, rocblas_gemm_ex), false, handle)
        } else {
            #[rustfmt::skip]
                let arguments = (
                    opa, opb, m, n, k, alpha,
                    a, input, la.ld, Stride(la.stride), b, input, lb.ld, Stride(lb.stride), beta,
                    c, output, lc.ld, Stride(lc.stride), d, output, ld.ld, Stride(ld.stride),
                    batch, sum, algo, solution, flags,
                );
            arguments.call(form!(F32, rocblas_gemm_strided_batched_ex), false, handle)
        }
    })
}

/// As [`multiply`], for any number of columns, and with these scalars in place of the product's.
fn multiply_with(
    session: &mut Session,
    gemm: &Gemm,
    alpha: [f64; 2],
    beta: [f64; 2],
) -> Result<()> {
    let problem = gemm.problem;
    let scalars = [alpha, beta].map(|scalar| problem.a.ty.sum().encode(scalar));
    let [alpha, beta] = scalars.each_ref().map(Ptr::of);
    session.context.device_scalars = false;
    for first in (0..problem.n).step_by(MOST_COLUMNS as usize) {
        let from_column = |address: Ptr, layout: Layout| {
            let step = if layout.op.transposed { 1 } else { layout.ld };
            address.offset(first.wrapping_mul(step).wrapping_mul(layout.ty.size()))
        };
        let part = Gemm {
            problem: Problem { n: MOST_COLUMNS.min(problem.n - first), ..problem },
            alpha,
            beta,
            a: gemm.a,
            b: from_column(gemm.b, problem.b),
            c: from_column(gemm.c, problem.c),
            d: from_column(gemm.d, problem.d),
        };
        multiply(session, &part)?;
    }
    Ok(())
}

fn staging_layout(problem: &Problem) -> Layout {
    Layout::dense(problem.a.ty.sum(), problem.m, problem.n)
}

impl Method {
    pub fn choose(session: &mut Session, gemm: &Gemm, extras: &Extras) -> Option<Self> {
        let (problem, epilogue) = (&gemm.problem, extras.fusion.epilogue);
        let can_step_through_columns = !problem.indirect || problem.n <= MOST_COLUMNS;
        if session.engine().rocblas.is_none()
            || !takes_inputs(problem)
            || !can_step_through_columns
            || extras.fusion.scaled != [false; 5]
        {
            return None;
        }
        let method = if problem.scalars != Scalars::Host || !takes_output(problem) {
            Self::Staged
        } else if !takes_c(problem) || (epilogue.adds_bias() && problem.d.ty.is_half()) {
            Self::Prefilled
        } else if epilogue == Epilogue::NONE {
            return Some(Self::Direct);
        } else {
            Self::Direct
        };
        let room = settings::get().workspace_bytes as i64;
        let can_stage = !problem.indirect && staging_layout(problem).bytes(problem.batch) <= room;
        if method == Self::Staged && !can_stage {
            return None;
        }
        let target = &session.device.target;
        let (_, remainder) = method.surroundings(target, gemm, extras, placeholder()).ok()?;
        own::passes(target, gemm, extras, remainder, |_| Ok(())).ok()?;
        session.device.kernels().ok().map(|_| method)
    }

    /// The type of what rocBLAS writes.
    pub fn output(self, problem: &Problem) -> Type {
        if self == Self::Staged { staging_layout(problem).ty } else { problem.d.ty }
    }

    /// Our kernel that runs just before or after rocBLAS, and what is then left to do.
    fn surroundings(
        self,
        target: &Target,
        gemm: &Gemm,
        extras: &Extras,
        staging: Ptr,
    ) -> Result<(Option<Plan>, Remainder)> {
        let fusion = &extras.fusion;
        let [_, _, c, d] = gemm.matrices()?;
        let [m, n, _, batch] = own::sizes(gemm);
        let [alpha, beta] = gemm.factors(fusion)?;
        let transform = match self {
            Self::Direct | Self::Waiting => None,
            Self::Prefilled => {
                let bias = Matrix::column_major(extras.bias.address(), fusion.bias_type.own()?, 0);
                let b = fusion.epilogue.adds_bias().then(|| bias.strided(fusion.bias_stride));
                Some(Transform { m, n, batch, alpha: beta, a: c, beta: Scalar::ONE, b, d })
            }
            Self::Staged => {
                let a = staging_layout(&gemm.problem).matrix(staging, false)?;
                let d = if fusion.epilogue == Epilogue::NONE { d } else { a };
                Some(Transform { m, n, batch, alpha, a, beta, b: Some(c), d })
            }
        };
        let input = transform.map_or(d, |transform| transform.d);
        let bias_is_added = self == Self::Prefilled;
        let remainder = Remainder { bias_is_added, ..Remainder::whole(input) };
        Ok((transform.map(|transform| transform.plan(target)).transpose()?, remainder))
    }

    pub fn run(self, session: &mut Session, gemm: &Gemm, extras: &Extras) -> Outcome {
        const ONE: [f64; 2] = [1.0, 0.0];
        let (problem, scale) = (gemm.problem, gemm.problem.scale);
        let into = |d: Ptr, layout: Layout| Gemm {
            problem: Problem { c: layout, d: layout, ..problem },
            c: d,
            d,
            ..*gemm
        };
        let mut staging = Ptr::NULL;
        match self {
            Self::Waiting => {
                session.context.device_scalars = true;
                return multiply(session, gemm);
            }
            Self::Direct => {
                multiply_with(session, gemm, scale.read(gemm.alpha)?, scale.read(gemm.beta)?)?;
                if extras.fusion.epilogue == Epilogue::NONE {
                    return Ok(Route::Rocblas);
                }
                own::finish(session, gemm, extras, Remainder::whole(gemm.result()?))?;
                return Ok(Route::RocblasAndOwn);
            }
            Self::Staged => {
                let layout = staging_layout(&problem);
                staging = session.reserve(layout.bytes(problem.batch))?;
                multiply_with(session, &into(staging, layout), ONE, [0.0; 2])?;
            }
            Self::Prefilled => {}
        }
        let (transform, remainder) =
            self.surroundings(&session.device.target, gemm, extras, staging)?;
        if let Some(plan) = &transform {
            session.launch(plan)?;
        }
        if self == Self::Prefilled {
            multiply_with(session, &into(gemm.d, problem.d), scale.read(gemm.alpha)?, ONE)?;
        }
        own::finish(session, gemm, extras, remainder)?;
        Ok(Route::RocblasAndOwn)
    }
}
