//! Products on our own kernels, and the epilogue passes that also follow rocBLAS.

use shimforge_kernels::{self as kernels, Activation, Mask, Matrix, Plan, Pointwise, RowSums};
use shimforge_kernels::{Target, Vector};

use super::problem::{Epilogue, Extras, Gemm};
use crate::cuda::*;
use crate::session::Session;
use crate::status::{Outcome, Result, Route, support};

/// What is left of an epilogue once the product is in memory.
#[derive(Clone, Copy)]
pub struct Remainder {
    /// Where the product is. It ends up in D.
    pub input: Matrix,
    pub bias_is_added: bool,
    pub activation_is_applied: bool,
}

impl Remainder {
    /// All of the epilogue.
    pub const fn whole(input: Matrix) -> Self {
        Self { input, bias_is_added: false, activation_is_applied: false }
    }
}

pub fn check(session: &Session, gemm: &Gemm, extras: &Extras) -> Result<()> {
    let (_, remainder) = product(&session.device.target, gemm, extras)?;
    passes(&session.device.target, gemm, extras, remainder, |_| Ok(()))?;
    session.device.kernels().map(drop)
}

pub fn run(session: &mut Session, gemm: &Gemm, extras: &Extras) -> Outcome {
    let (plan, remainder) = product(&session.device.target, gemm, extras)?;
    session.launch(&plan)?;
    finish(session, gemm, extras, remainder)?;
    Ok(Route::Own)
}

pub fn finish(
    session: &mut Session,
    gemm: &Gemm,
    extras: &Extras,
    remainder: Remainder,
) -> Result<()> {
    if extras.fusion.epilogue == Epilogue::NONE {
        return Ok(());
    }
    passes(&session.device.target, gemm, extras, remainder, |plan| session.launch(plan).map(drop))
}

pub fn sizes(gemm: &Gemm) -> [u64; 4] {
    let problem = &gemm.problem;
    [problem.m, problem.n, problem.k, problem.batch].map(|size| size as u64)
}

fn bias(extras: &Extras) -> Result<Vector> {
    Ok(extras.fusion.bias_type.vector(extras.bias, 1)?.strided(extras.fusion.bias_stride))
}

/// Whether the product takes one of our kernels with large tiles.
pub fn is_tiled(target: &Target, gemm: &Gemm, extras: &Extras) -> bool {
    fused(gemm, extras).is_ok_and(|fused| fused.path(target) == kernels::Path::Tiled)
}

fn product(target: &Target, gemm: &Gemm, extras: &Extras) -> Result<(Plan, Remainder)> {
    let fused = fused(gemm, extras)?;
    let activation_is_applied = fused.activation != Activation::None;
    let remainder = Remainder { input: fused.d, bias_is_added: true, activation_is_applied };
    Ok((fused.plan(target)?, remainder))
}

/// The product, with as much of its epilogue as the same kernel can do.
fn fused(gemm: &Gemm, extras: &Extras) -> Result<kernels::Gemm> {
    let epilogue = extras.fusion.epilogue;
    let [a, b, c, d] = gemm.matrices()?;
    support(extras.fusion.scaled == [false; 5], "scale pointers need a hipBLASLt kernel")?;
    let [alpha, beta] = gemm.factors(&extras.fusion)?;
    let [m, n, k, batch] = sizes(gemm);
    // An auxiliary output wants the value before the activation, which then takes its own pass.
    let activation = match epilogue {
        _ if epilogue.uses_aux() => Activation::None,
        _ if epilogue.has(CUBLASLT_EPILOGUE_RELU) => Activation::Relu,
        _ if epilogue.has(CUBLASLT_EPILOGUE_GELU) => Activation::Gelu,
        _ => Activation::None,
    };
    let bias = epilogue.adds_bias().then(|| bias(extras)).transpose()?;
    Ok(kernels::Gemm { m, n, k, batch, a, b, c, d, alpha, beta, bias, activation })
}

/// Gives `each` the plans of the pointwise pass and of the sums of A or B, where they are needed.
pub fn passes(
    target: &Target,
    gemm: &Gemm,
    extras: &Extras,
    Remainder { input, bias_is_added, activation_is_applied }: Remainder,
    mut each: impl FnMut(&Plan) -> Result<()>,
) -> Result<()> {
    let (epilogue, layout) = (extras.fusion.epilogue, extras.fusion.aux);
    let d = gemm.result()?;
    let [m, n, k, batch] = sizes(gemm);
    let mask = Mask { address: extras.aux.address(), ld: layout.ld, batch_stride: layout.stride };
    let aux = layout.matrix(extras.aux, false)?;
    let function = match epilogue {
        _ if activation_is_applied => Pointwise::None,
        _ if epilogue.has(CUBLASLT_EPILOGUE_DRELU) => Pointwise::ReluGradient { mask },
        _ if epilogue.has(CUBLASLT_EPILOGUE_DGELU) => Pointwise::GeluGradient { aux },
        _ if epilogue.has(CUBLASLT_EPILOGUE_RELU) => {
            Pointwise::Relu { mask: epilogue.uses_aux().then_some(mask) }
        }
        _ if epilogue.has(CUBLASLT_EPILOGUE_GELU) => {
            Pointwise::Gelu { aux: epilogue.uses_aux().then_some(aux) }
        }
        _ => Pointwise::None,
    };
    let output = bias(extras)?;
    let bias = (epilogue.adds_bias() && !bias_is_added).then_some(output);
    let bias_gradient = epilogue.sums_rows_of_d().then_some(output);
    if function != Pointwise::None || bias.is_some() || input != d {
        let pass = kernels::Epilogue { m, n, batch, input, d, bias, function, bias_gradient };
        each(&pass.plan(target)?)?;
    }

    let (rows, input) = match epilogue.kind() {
        CUBLASLT_EPILOGUE_BGRADA => (m, gemm.matrices()?[0]),
        CUBLASLT_EPILOGUE_BGRADB => (n, gemm.matrices()?[1].transposed()),
        _ => return Ok(()),
    };
    each(&RowSums { rows, columns: k, batch, input, output }.plan(target)?)
}
