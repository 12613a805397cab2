//! `cublasLtMatmul`.

use super::algorithm;
use super::handle::{LtHandle, pool_of};
use super::operation::Matmul;
use crate::context::Context;
use crate::gemm::{self, problem::Gemm};
use crate::pointer::{DevicePtr, Ptr, Stream};
use crate::session::Session;
use crate::status::{Outcome, Route, ensure_valid};
use shimforge_common::scratch::Buffer;

/// `layouts` and `matrices` are those of A, B, C and D.
pub fn run(
    handle: LtHandle,
    descriptor: Ptr,
    [alpha, beta]: [Ptr; 2],
    matrices: [Ptr; 4],
    layouts: [Ptr; 4],
    algorithm: Ptr,
    (workspace, workspace_bytes): (DevicePtr, usize),
    stream: Stream,
) -> Outcome {
    static ZERO: [u64; 2] = [0; 2];
    handle.ensure_live_anywhere()?;
    let matmul = Matmul::read(descriptor, layouts)?;
    let asked = if algorithm.is_null() { None } else { algorithm::route(algorithm)? };
    let ([a, b, c, d], extras) = (matrices, &matmul.extras);
    let beta = if matmul.ignores_beta { Ptr::of_constant(&ZERO) } else { beta };
    let mut gemm = Gemm { problem: matmul.problem, alpha, beta, a, b, c, d };
    if gemm.is_empty() {
        return Ok(Route::Host);
    }
    let epilogue = extras.fusion.epilogue;
    let uses_bias = epilogue.adds_bias() || epilogue.writes_bias();
    ensure_valid(!uses_bias || !extras.bias.is_null(), "the epilogue's bias pointer is null")?;
    ensure_valid(!epilogue.uses_aux() || !extras.aux.is_null(), "the auxiliary pointer is null")?;

    let workspace = Buffer::aligned(workspace, workspace_bytes);
    let context = Context { stream: stream.canonical(), workspace, ..Context::default() };
    let pool = pool_of(handle)?;
    let session = &mut Session::new(&pool, context)?;
    session.workspace_limit = workspace.bytes;
    let [matrix_a, matrix_b, matrix_c, matrix_d] = &matmul.matrices;
    (gemm.a, gemm.b) = (matrix_a.load(session, a)?, matrix_b.load(session, b)?);
    if !gemm.beta_is_zero()? {
        gemm.c = matrix_c.load(session, c)?;
    }
    gemm.d = matrix_d.staging(session, d)?;
    let route = gemm::run(session, matmul.orient(gemm), extras, asked)?;
    matrix_d.store(session, gemm.d, d)?;
    Ok(route)
}
