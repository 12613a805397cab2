//! GEMMs on our own kernels.

use shimforge_kernels::{self as kernels, Activation};

use super::epilogue::{self, Done, Passes};
use super::problem::{Epilogue, Extras, Gemm};
use super::staging;
use crate::cuda::*;
use crate::session::Session;
use crate::settings;
use crate::status::{Outcome, Result, Route, ensure_supported};
use crate::types::Type;

pub(super) fn check(session: &Session, gemm: &Gemm, extras: &Extras) -> Result<()> {
    let (product, done) = fused(gemm, extras)?;
    product.plan(&session.device.target)?;
    Passes::new(gemm, extras, done)?.check(&session.device.target)?;
    session.device.kernels().map(drop)
}

pub(super) fn run(session: &mut Session, gemm: &Gemm, extras: &Extras) -> Outcome {
    // A staged result takes the other half.
    let scratch = settings::get().workspace_bytes as u64 / 2;
    let target = &session.device.target.with_scratch_limit(scratch);
    let (product, done) = fused(gemm, extras)?;
    if extras.fusion.epilogue == Epilogue::NONE {
        return session.launch(&product.plan(target)?);
    }
    let passes = Passes::new(gemm, extras, done)?;
    let Some(pass) = passes.pointwise.filter(|_| passes.need_unrounded_input()) else {
        session.launch(&product.plan(target)?)?;
        return passes.run(session).map(|()| Route::Own);
    };
    // A tile is written quickest if the bias has its type, so here the pass adds the bias.
    let pass = kernels::Epilogue { bias: product.bias, ..pass };
    staging::in_blocks(session, gemm, Type::F32, |session, block, (buffer, layout)| {
        let staged = layout.matrix(buffer, false)?;
        session.launch(
            &kernels::Gemm { d: staged, bias: None, ..product.part(block) }.plan(target)?,
        )?;
        session
            .launch(&kernels::Epilogue { input: staged, ..pass.part(block) }.plan(target)?)
            .map(drop)
    })?;
    passes.run_sums(session).map(|()| Route::Own)
}

/// Whether the GEMM takes one of our kernels with large tiles.
pub(super) fn is_tiled(gemm: &Gemm, extras: &Extras) -> bool {
    fused(gemm, extras).is_ok_and(|(product, _)| product.path() == kernels::Path::Tiled)
}

/// The GEMM, with as much of its epilogue as the same kernel can do.
fn fused(gemm: &Gemm, extras: &Extras) -> Result<(kernels::Gemm, Done)> {
    let epilogue = extras.fusion.epilogue;
    let [a, b, c, d] = gemm.matrices()?;
    ensure_supported(extras.fusion.scaled == [false; 5], "scale pointers need a hipBLASLt kernel")?;
    let [alpha, beta] = gemm.factors(&extras.fusion)?;
    let [m, n, k, batch] = gemm.sizes();
    // An auxiliary output wants the value before the activation, which then takes its own pass.
    let activation = match epilogue {
        _ if epilogue.uses_aux() => Activation::None,
        _ if epilogue.has(CUBLASLT_EPILOGUE_RELU) => Activation::Relu,
        _ if epilogue.has(CUBLASLT_EPILOGUE_GELU) => Activation::Gelu,
        _ => Activation::None,
    };
    let bias = epilogue.adds_bias().then(|| epilogue::bias(extras)).transpose()?;
    let done = if activation == Activation::None { Done::Bias } else { Done::BiasAndActivation };
    Ok((kernels::Gemm { m, n, k, batch, a, b, c, d, alpha, beta, bias, activation }, done))
}
