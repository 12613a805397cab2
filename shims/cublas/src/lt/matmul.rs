//! `cublasLtMatmul`.

use super::operation::Matmul;
use super::{algorithm, engines};
use crate::backend::hip;
use crate::context::Context;
use crate::gemm::{self, problem::Gemm};
use crate::handle::Handle;
use crate::pointer::Ptr;
use crate::scratch::Buffer;
use crate::session::Session;
use crate::status::{Outcome, Route, require};

/// `layouts` and `matrices` are those of A, B, C and D.
pub fn run(
    handle: Handle,
    descriptor: Ptr,
    [alpha, beta]: [Ptr; 2],
    matrices: [Ptr; 4],
    layouts: [Ptr; 4],
    algorithm: Ptr,
    (workspace, workspace_bytes): (Ptr, usize),
    stream: Ptr,
) -> Outcome {
    static ZERO: [u64; 2] = [0; 2];
    handle.require_live()?;
    let matmul = Matmul::read(descriptor, layouts)?;
    let asked = if algorithm.is_null() { None } else { algorithm::route(algorithm)? };
    let ([a, b, c, d], extras) = (matrices, &matmul.extras);
    let beta = if matmul.ignores_beta { Ptr::of(&ZERO) } else { beta };
    let mut gemm = Gemm { problem: matmul.problem, alpha, beta, a, b, c, d };
    if gemm.is_empty() {
        return Ok(Route::Host);
    }
    let epilogue = extras.fusion.epilogue;
    let uses_bias = epilogue.adds_bias() || epilogue.writes_bias();
    require(!uses_bias || !extras.bias.is_null(), "the epilogue's bias pointer is null")?;
    require(!epilogue.uses_aux() || !extras.aux.is_null(), "the auxiliary pointer is null")?;

    let workspace = Buffer::aligned(workspace, workspace_bytes);
    let context = Context { stream: hip::stream(stream), workspace, ..Context::default() };
    let engines = engines::of(handle)?;
    let session = &mut Session::new(&engines, context)?;
    session.workspace_limit = workspace.bytes;
    let [matrix_a, matrix_b, matrix_c, matrix_d] = &matmul.matrices;
    (gemm.a, gemm.b) = (matrix_a.load(session, a)?, matrix_b.load(session, b)?);
    if !gemm.beta_is_zero()? {
        gemm.c = matrix_c.load(session, c)?;
    }
    gemm.d = matrix_d.room(session, d)?;
    let route = gemm::run(session, matmul.orient(gemm), extras, asked)?;
    matrix_d.store(session, gemm.d, d)?;
    Ok(route)
}
