//! Softmax and its gradient: a reduction, and then a pointwise formula.

use super::pointwise::*;
use super::reduction::{MERGE_SOFTMAX, Reduction};
use super::{Blend, Operand, ensure_alike};
use crate::prelude::*;

/// The fast algorithm is served by the accurate one.
fn is_logarithmic(algorithm: cudnnSoftmaxAlgorithm_t) -> Result<bool> {
    ensure_valid((0..=CUDNN_SOFTMAX_LOG.0).contains(&algorithm.0), "there is no such algorithm")?;
    Ok(algorithm == CUDNN_SOFTMAX_LOG)
}

/// The sizes of a tensor with an element for each softmax.
fn reduced_sizes(x: &Operand, mode: cudnnSoftmaxMode_t) -> Result<Vec<i64>> {
    let is_whole = mode == CUDNN_SOFTMAX_MODE_INSTANCE;
    ensure_valid(is_whole || mode == CUDNN_SOFTMAX_MODE_CHANNEL, "there is no such mode")?;
    let size = |(axis, &size)| if axis == 1 || (axis > 1 && is_whole) { 1 } else { size };
    Ok(x.sizes().iter().enumerate().map(size).collect())
}

exports! {
    via "own"
    cudnnSoftmaxForward(
        handle: Handle, algorithm: cudnnSoftmaxAlgorithm_t, mode: cudnnSoftmaxMode_t, alpha: Factor,
        x_desc: TensorDesc, x: DevicePtr, beta: Factor, y_desc: TensorDesc, y: DevicePtr,
    ) => Call::run(handle, |call| {
        let (x, y) = (Operand::read(x_desc, x)?, Operand::read(y_desc, y)?);
        ensure_alike(&x, &[y])?;
        let formula = if is_logarithmic(algorithm)? { POINT_LOG_SOFTMAX } else { POINT_SOFTMAX };
        let (sizes, blend) = (reduced_sizes(&x, mode)?, Blend::read(alpha, beta, y.element)?);
        let (largest, sum) = (x.accumulators(call, &sizes)?, x.accumulators(call, &sizes)?);
        let weight_offset = sum.address.wrapping_sub(largest.address);
        let reduction = Reduction { merge: MERGE_SOFTMAX, weight_offset, ..Reduction::default() };
        reduction.run(call, x, Blend::REPLACE, largest)?;
        Formula::plain(formula).run(call, &[x, largest, sum], blend, y)
    });
    cudnnSoftmaxBackward(
        handle: Handle, algorithm: cudnnSoftmaxAlgorithm_t, mode: cudnnSoftmaxMode_t, alpha: Factor,
        y_desc: TensorDesc, y: DevicePtr, dy_desc: TensorDesc, dy: DevicePtr, beta: Factor,
        dx_desc: TensorDesc, dx: DevicePtr,
    ) => Call::run(handle, |call| {
        let (y, dy) = (Operand::read(y_desc, y)?, Operand::read(dy_desc, dy)?);
        let dx = Operand::read(dx_desc, dx)?;
        ensure_alike(&dx, &[y, dy])?;
        let blend = Blend::read(alpha, beta, dx.element)?;
        let sum = y.accumulators(call, &reduced_sizes(&y, mode)?)?;
        let (formula, terms) = if is_logarithmic(algorithm)? {
            (POINT_LOG_SOFTMAX_GRADIENT, dy)
        } else {
            let products = y.accumulators(call, y.sizes())?;
            Formula(POINT_MULTIPLY, [1.0; 3]).run(call, &[y, dy], Blend::REPLACE, products)?;
            (POINT_SOFTMAX_GRADIENT, products)
        };
        Reduction::sum().run(call, terms, Blend::REPLACE, sum)?;
        Formula::plain(formula).run(call, &[y, dy, sum], blend, dx)
    });
}
