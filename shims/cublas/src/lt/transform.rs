//! `cublasLtMatrixTransform`, always on our kernels: hipBLASLt's takes all three matrices to have
//! A's type and batch, and says nothing when they do not.

use shimforge_kernels::{Scalar, Transform};

use super::attributes::TRANSFORM;
use super::handle::{LtHandle, pool_of};
use super::matrix::Matrix;
use crate::context::Context;
use crate::cuda::*;
use crate::pointer::{Ptr, Stream, ensure_non_null};
use crate::session::Session;
use crate::status::{Error, Outcome, Result, Route, ensure_valid};
use crate::types::{Operation, Type};

/// `C = alpha · op(A) + beta · op(B)`. Each matrix is its address and its layout.
pub fn run(
    handle: LtHandle,
    descriptor: Ptr,
    [alpha, beta]: [Ptr; 2],
    [a, b, (c, c_layout)]: [(Ptr, Ptr); 3],
    stream: Stream,
) -> Outcome {
    handle.ensure_live_anywhere()?;
    let descriptor = TRANSFORM.open(descriptor)?;
    let word = |attribute: cublasLtMatrixTransformDescAttributes_t| descriptor.word(attribute.0);
    let scale = Type::parse(cudaDataType(word(CUBLASLT_MATRIX_TRANSFORM_DESC_SCALE_TYPE)))?;
    let mode = cublasLtPointerMode_t(word(CUBLASLT_MATRIX_TRANSFORM_DESC_POINTER_MODE));
    let result = Matrix::read(c_layout, false)?;
    let context = Context { stream: stream.canonical(), ..Context::default() };
    let pool = pool_of(handle)?;
    let session = &mut Session::new(&pool, context)?;

    // An operand may be null if its factor is zero or null.
    let mut term = |factor: Ptr, (address, layout): (Ptr, Ptr), trans| -> Result<_> {
        let factor = match mode {
            _ if factor.is_null() => Scalar::ZERO,
            CUBLASLT_POINTER_MODE_HOST => scale.scalar(factor, false)?,
            CUBLASLT_POINTER_MODE_DEVICE if address.is_null() => Scalar::ZERO,
            CUBLASLT_POINTER_MODE_DEVICE => scale.scalar(factor, true)?,
            CUBLASLT_POINTER_MODE_DEVICE_VECTOR => Scalar::PerRow(scale.vector(factor, 1)?),
            _ => return Err(Error::unsupported("a transform lacks this pointer mode")),
        };
        if factor == Scalar::ZERO {
            return Ok((factor, None));
        }
        let matrix = Matrix::read(layout, false)?;
        let (shape, layout) = matrix.under(Operation::parse(cublasOperation_t(word(trans)))?);
        ensure_valid(shape == (result.rows, result.columns), "the matrices' shapes do not agree")?;
        ensure_valid(matrix.batch == result.batch, "the batch counts differ")?;
        ensure_non_null(&[address])?;
        Ok((factor, Some(layout.matrix(matrix.load(session, address)?, matrix.indirect)?)))
    };
    if [result.rows, result.columns, result.batch].contains(&0) {
        return Ok(Route::Host);
    }
    ensure_non_null(&[c])?;
    let (alpha, a) = term(alpha, a, CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSA)?;
    let (beta, b) = term(beta, b, CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSB)?;

    let staging = result.staging(session, c)?;
    let d = result.layout.matrix(staging, result.indirect)?;
    let [m, n, batch] = [result.rows, result.columns, result.batch].map(|size| size as u64);
    let transform = Transform { m, n, batch, alpha, a: a.unwrap_or(d), beta, b, d };
    session.launch(&transform.plan(&session.device.target)?)?;
    result.store(session, staging, c)?;
    Ok(Route::Own)
}
