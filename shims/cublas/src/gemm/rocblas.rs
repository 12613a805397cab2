//! GEMMs on rocBLAS, with our kernels before or after it for the parts that it lacks.

use shimforge_kernels::{self as kernels, Block, Matrix, Scalar, Transform};
use shimforge_rocm::rocblas::rocblas_gemm_algo_standard;

use super::epilogue::{Done, Passes};
use super::problem::{Epilogue, Extras, Gemm, Layout, Problem, Scalars, placeholder};
use super::staging;
use crate::backend::rocblas::{Arguments, Offer, Stride};
use crate::batch::{MAX_BATCH, in_parts};
use crate::form;
use crate::pointer::Ptr;
use crate::session::Session;
use crate::status::{Outcome, Result, Route};
use crate::types::{Operation, Type};

/// AMD's kernels put columns on the grid's y axis, which holds 65,536 tiles on RDNA4. Tiles can be
/// eight wide, and columns past the last one are silently left unwritten.
pub(crate) const MAX_COLUMNS: i64 = 1 << 19;

/// rocBLAS uses a workspace in a GEMM to split the k dimension. Up to this k, it is offered no scratch.
pub(crate) const SHORT_K: i64 = 1024;

const ZERO: [f64; 2] = [0.0; 2];
const ONE: [f64; 2] = [1.0, 0.0];

/// Each of these rounds a result once, or else gives the same bits as if it had.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    /// rocBLAS writes D, and any epilogue follows in place.
    Direct,
    /// We copy to D a C that rocBLAS cannot read, and go on as `Direct`.
    OntoC,
    /// We copy the bias to each column of a 16-bit D, and rocBLAS adds to it before it rounds.
    OntoBias,
    /// rocBLAS writes the GEMM to the workspace in the accumulator type, and we do the rest. That
    /// serves scalars on the device, results of types or orders that it lacks, and any other
    /// epilogue of a 16-bit result.
    Staged,
    /// rocBLAS reads the scalars from the device, which makes it wait for the stream.
    DeviceScalars,
}

fn takes_inputs(problem: &Problem) -> bool {
    let readable = |op: Operation| op.transposed || !op.conjugated;
    let Problem { m, n, k, batch, .. } = *problem;
    let is_rounded = problem.a.ty == Type::BF16 && rounds_bf16_products([m, n, k], batch);
    !matches!(problem.a.ty, Type::C8 | Type::E4M3 | Type::E5M2)
        && !is_rounded
        && readable(problem.a.op)
        && readable(problem.b.op)
}

fn takes_output(problem: &Problem) -> bool {
    let (input, output) = (problem.a.ty, problem.d.ty);
    (output == input.accumulator() || (output == input && input.is_half()))
        && !problem.d.op.transposed
}

fn takes_c(problem: &Problem) -> bool {
    problem.c.ty == problem.d.ty && !problem.c.op.transposed && problem.c.ld >= problem.m
}

/// Whether rocBLAS alone does a GEMM whose C is laid out as its D.
pub(super) fn supports_directly(problem: &Problem) -> bool {
    problem.scalars == Scalars::Host
        && problem.scale == problem.a.ty.accumulator()
        && problem.n <= MAX_COLUMNS
        && takes_inputs(problem)
        && takes_output(problem)
}

/// rocBLAS alone, with scalars in the accumulator type.
pub(crate) fn multiply(session: &mut Session, gemm: &Gemm) -> Outcome {
    let problem = gemm.problem;
    if problem.batch <= MAX_BATCH {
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

/// Workspace for split-K, if the result is too small to fill a GPU and k is long enough to split.
fn split_k_bytes(&Problem { m, n, k, batch, a, .. }: &Problem) -> usize {
    const MAX_PARTS: i64 = 32;
    let results = m.saturating_mul(n).saturating_mul(batch);
    if k > SHORT_K && results <= 1 << 18 {
        (MAX_PARTS * results * a.ty.accumulator().size()) as usize
    } else {
        0
    }
}

/// Whether rocBLAS 5 may give a bf16 GEMM to the `gemv` kernel that rounds each product.
#[inline(always)]
pub(crate) fn rounds_bf16_products([m, n, k]: [i64; 3], batch: i64) -> bool {
    m.min(n) == 1 && k <= 64 && batch > 8
}

fn call(session: &mut Session, gemm: &Gemm) -> Outcome {
    session.call_rocblas(Offer::Bytes(split_k_bytes(&gemm.problem)), &|handle| {
        let Gemm { problem, alpha, beta, a, b, c, d } = *gemm;
        let Problem { m, n, k, batch, a: la, b: lb, c: lc, d: ld, .. } = problem;
        let (opa, opb) = (la.op.rocblas(la.ty), lb.op.rocblas(la.ty));
        let (input, output, sum) =
            (la.ty.rocblas(), ld.ty.rocblas(), la.ty.accumulator().rocblas());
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

/// As [`multiply`], for any number of columns, and with these scalars in place of the GEMM's.
fn multiply_with(
    session: &mut Session,
    gemm: &Gemm,
    alpha: [f64; 2],
    beta: [f64; 2],
) -> Result<()> {
    let problem = gemm.problem;
    let scalars = [alpha, beta].map(|scalar| problem.a.ty.accumulator().encode(scalar));
    // SAFETY: `scalars` outlives the calls below, which read it before they return.
    let [alpha, beta] = scalars.each_ref().map(|scalar| unsafe { Ptr::of(scalar) });
    session.context.device_scalars = false;
    let [m, n, _, batch] = gemm.sizes();
    for column in (0..n).step_by(MAX_COLUMNS as usize) {
        let n = (n - column).min(MAX_COLUMNS as u64);
        let part = gemm.part(Block { row: 0, column, member: 0, m, n, batch });
        multiply(session, &Gemm { alpha, beta, ..part })?;
    }
    Ok(())
}

impl Method {
    pub(super) fn choose(session: &mut Session, gemm: &Gemm, extras: &Extras) -> Option<Self> {
        let (problem, fusion) = (&gemm.problem, &extras.fusion);
        let can_step_through_columns = !problem.indirect || problem.n <= MAX_COLUMNS;
        if session.backends().rocblas.is_none()
            || !takes_inputs(problem)
            || !can_step_through_columns
            || fusion.scaled != [false; 5]
        {
            return None;
        }
        let writes_d = problem.scalars == Scalars::Host && takes_output(problem);
        if writes_d && takes_c(problem) && fusion.epilogue == Epilogue::NONE {
            return Some(Self::Direct);
        }
        let passes = Passes::new(gemm, extras, Done::Nothing).ok()?;
        let after_bias = Passes::new(gemm, extras, Done::Bias).ok()?;
        let bias_can_stand_for_c = !gemm.adds_c() && fusion.bias_type == problem.d.ty;
        let method = if writes_d && !passes.need_unrounded_input() {
            if takes_c(problem) { Self::Direct } else { Self::OntoC }
        } else if writes_d && bias_can_stand_for_c && !after_bias.need_unrounded_input() {
            Self::OntoBias
        } else {
            Self::Staged
        };
        let target = &session.device.target;
        if method == Self::Staged {
            // rocBLAS would need an array of pointers into the workspace.
            if problem.indirect {
                return None;
            }
            let staged = Layout::dense(method.output(problem), problem.m, problem.n);
            let staged = staged.matrix(placeholder(), false).ok()?;
            Transform { a: staged, ..scaling(gemm, extras).ok()? }.plan(target).ok()?;
            if let Some(pass) = passes.pointwise {
                kernels::Epilogue { input: staged, ..pass }.plan(target).ok()?;
            }
        } else if let Some(copy) = method.copy(gemm, extras).ok()? {
            copy.plan(target).ok()?;
        }
        passes.check(target).ok()?;
        session.device.kernels().ok().map(|_| method)
    }

    /// The type of what rocBLAS writes.
    pub(super) fn output(self, problem: &Problem) -> Type {
        if self == Self::Staged { problem.a.ty.accumulator() } else { problem.d.ty }
    }

    /// The exact copy that fills D before rocBLAS adds to it.
    fn copy(self, gemm: &Gemm, extras: &Extras) -> Result<Option<Transform>> {
        let fusion = &extras.fusion;
        let a = match self {
            Self::OntoC => gemm.matrices()?[2],
            Self::OntoBias => {
                Matrix::column_major(extras.bias.address(), fusion.bias_type.own()?, 0)
                    .strided(fusion.bias_stride)
            }
            _ => return Ok(None),
        };
        let ([m, n, _, batch], d) = (gemm.sizes(), gemm.result()?);
        Ok(Some(Transform { m, n, batch, alpha: Scalar::ONE, a, beta: Scalar::ZERO, b: None, d }))
    }

    pub(super) fn run(self, session: &mut Session, gemm: &Gemm, extras: &Extras) -> Outcome {
        let scale = gemm.problem.scale;
        match self {
            Self::DeviceScalars => {
                session.context.device_scalars = true;
                return multiply(session, gemm);
            }
            Self::Staged => return stage(session, gemm, extras).map(|()| Route::RocblasAndOwn),
            Self::Direct | Self::OntoC | Self::OntoBias => {}
        }
        let (beta, done) = match self {
            Self::OntoBias => (ONE, Done::Bias),
            _ => (scale.read(gemm.beta)?, Done::Nothing),
        };
        let mut product = *gemm;
        if let Some(copy) = self.copy(gemm, extras)? {
            session.launch(&copy.plan(&session.device.target)?)?;
            product = gemm.onto(gemm.d, gemm.problem.d);
        }
        multiply_with(session, &product, scale.read(gemm.alpha)?, beta)?;
        if self == Self::Direct && extras.fusion.epilogue == Epilogue::NONE {
            return Ok(Route::Rocblas);
        }
        Passes::new(gemm, extras, done)?.run(session).map(|()| Route::RocblasAndOwn)
    }
}

/// `D = alpha · A + beta · C`, where D stands for A until the staging buffer is known.
fn scaling(gemm: &Gemm, extras: &Extras) -> Result<Transform> {
    let ([_, _, c, d], [m, n, _, batch]) = (gemm.matrices()?, gemm.sizes());
    let [alpha, beta] = gemm.factors(&extras.fusion)?;
    Ok(Transform { m, n, batch, alpha, a: d, beta, b: Some(c), d })
}

fn stage(session: &mut Session, gemm: &Gemm, extras: &Extras) -> Result<()> {
    let (Problem { scale, scalars, a, .. }, target) = (gemm.problem, &session.device.target);
    let (passes, mut scaling) = (Passes::new(gemm, extras, Done::Nothing)?, scaling(gemm, extras)?);
    // An alpha that rocBLAS can apply saves a pass if beta is zero. A zero one must reach it in any
    // case, since A and B may then be null.
    let applies_alpha = gemm.alpha_is_zero()?
        || (scalars == Scalars::Host && scale.accumulator() == a.ty.accumulator());
    let mut alpha = ONE;
    if applies_alpha {
        (alpha, scaling.alpha) = (scale.read(gemm.alpha)?, Scalar::ONE);
    }
    staging::in_blocks(session, gemm, a.ty.accumulator(), |session, block, (buffer, layout)| {
        multiply_with(session, &gemm.part(block).onto(buffer, layout), alpha, ZERO)?;
        let staged = layout.matrix(buffer, false)?;
        let scaling = Transform { a: staged, ..scaling.part(block) };
        let Some(pass) = &passes.pointwise else {
            return session.launch(&scaling.plan(target)?).map(drop);
        };
        if !applies_alpha || gemm.adds_c() {
            session.launch(&Transform { d: staged, ..scaling }.plan(target)?)?;
        }
        let pass = kernels::Epilogue { input: staged, ..pass.part(block) };
        session.launch(&pass.plan(target)?).map(drop)
    })?;
    passes.run_sums(session)
}
