//! The exports of batch normalisation.

use super::{Fusion, Pair, Problem, derive};
use crate::operators::activation::ActivationDesc;
use crate::operators::{Blend, Operand};
use crate::prelude::*;
use crate::tensor::address;

fn pair(first: DevicePtr, second: DevicePtr) -> Result<Pair> {
    ensure_valid(first.is_null() == second.is_null(), "only one of the saved statistics is null")?;
    Ok(address(first).ok().zip(address(second).ok()).map(<[u64; 2]>::from))
}

fn checked(epsilon: f64) -> Result<f64> {
    ensure_valid(epsilon >= 0.0, "epsilon is negative").map(|()| epsilon)
}

fn is_fused(operations: cudnnBatchNormOps_t) -> Result<bool> {
    let known = (0..=CUDNN_BATCHNORM_OPS_BN_ADD_ACTIVATION.0).contains(&operations.0);
    ensure_valid(known, "there are no such operations")?;
    Ok(operations != CUDNN_BATCHNORM_OPS_BN)
}

fn fusion(
    operations: cudnnBatchNormOps_t,
    activation: ActivationDesc,
    z_desc: TensorDesc,
    z: DevicePtr,
) -> Result<Option<Fusion>> {
    if !is_fused(operations)? {
        return Ok(None);
    }
    let activation = activation.get()?;
    ensure_supported(activation.mode == CUDNN_ACTIVATION_RELU, "only ReLU can be fused")?;
    let adds = operations == CUDNN_BATCHNORM_OPS_BN_ADD_ACTIVATION;
    Ok(Some(Fusion { activation, addend: adds.then(|| Operand::read(z_desc, z)).transpose()? }))
}

/// `others` may be null, as PyTorch leaves those that it will not pass.
fn workspace_size(
    handle: Handle,
    mode: cudnnBatchNormMode_t,
    operations: cudnnBatchNormOps_t,
    x: TensorDesc,
    others: &[TensorDesc],
    parameters: TensorDesc,
) -> Result<usize> {
    let mut operands = vec![Operand::new(&x.get()?, 0)?];
    for other in others.iter().filter(|it| !it.is_null()) {
        operands.push(Operand::new(&other.get()?, 0)?);
    }
    let problem = Problem::new(handle, mode, &operands[0], &parameters.get()?)?;
    Ok(problem.workspace_size(&operands, operations != CUDNN_BATCHNORM_OPS_BN))
}

exports! {
    via "host"
    cudnnDeriveBNTensorDescriptor(
        derived: TensorDesc, x: TensorDesc, mode: cudnnBatchNormMode_t,
    ) => {
        let parameters = derive(&x.get()?, mode)?;
        derived.set(|| Ok(parameters))
    };
    cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(
        handle: Handle, mode: cudnnBatchNormMode_t, operations: cudnnBatchNormOps_t, x: TensorDesc,
        _z: TensorDesc, y: TensorDesc, parameters: TensorDesc, _activation: ActivationDesc,
        size: Out<usize>,
    ) => size.write(workspace_size(handle, mode, operations, x, &[y], parameters)?);
    cudnnGetBatchNormalizationBackwardExWorkspaceSize(
        handle: Handle, mode: cudnnBatchNormMode_t, operations: cudnnBatchNormOps_t, x: TensorDesc,
        _y: TensorDesc, dy: TensorDesc, _dz: TensorDesc, dx: TensorDesc, parameters: TensorDesc,
        _activation: ActivationDesc, size: Out<usize>,
    ) => size.write(workspace_size(handle, mode, operations, x, &[dy, dx], parameters)?);
    // The gradient needs nothing from the forward pass but y and the saved statistics.
    cudnnGetBatchNormalizationTrainingExReserveSpaceSize(
        handle: Handle, mode: cudnnBatchNormMode_t, operations: cudnnBatchNormOps_t,
        _activation: ActivationDesc, x: TensorDesc, size: Out<usize>,
    ) => {
        handle.state()?;
        derive(&x.get()?, mode)?;
        is_fused(operations)?;
        size.write(0)
    };
}

exports! {
    via "own"
    cudnnBatchNormalizationForwardInference(
        handle: Handle, mode: cudnnBatchNormMode_t, alpha: Factor, beta: Factor, x_desc: TensorDesc,
        x: DevicePtr, y_desc: TensorDesc, y: DevicePtr, parameters: TensorDesc, scale: DevicePtr,
        bias: DevicePtr, mean: DevicePtr, variance: DevicePtr, epsilon: f64,
    ) => Call::run(handle, |call| {
        let (x, y) = (Operand::read(x_desc, x)?, Operand::read(y_desc, y)?);
        let problem = Problem::new(handle, mode, &x, &parameters.get()?)?;
        let arrays = [address(scale)?, address(bias)?, address(mean)?, address(variance)?];
        problem.infer(call, x, arrays, checked(epsilon)?, (Blend::read(alpha, beta, x.element)?, y))
    });
    cudnnBatchNormalizationForwardTraining(
        handle: Handle, mode: cudnnBatchNormMode_t, alpha: Factor, beta: Factor, x_desc: TensorDesc,
        x: DevicePtr, y_desc: TensorDesc, y: DevicePtr, parameters: TensorDesc, scale: DevicePtr,
        bias: DevicePtr, momentum: f64, running_mean: DevicePtr, running_variance: DevicePtr,
        epsilon: f64, saved_mean: DevicePtr, saved_spread: DevicePtr,
    ) => Call::run(handle, |call| {
        let (x, y) = (Operand::read(x_desc, x)?, Operand::read(y_desc, y)?);
        Problem::new(handle, mode, &x, &parameters.get()?)?.train(
            call, x, [address(scale)?, address(bias)?],
            ([running_mean, running_variance], momentum), pair(saved_mean, saved_spread)?,
            checked(epsilon)?, None, (Blend::read(alpha, beta, x.element)?, y),
        )
    });
    cudnnBatchNormalizationForwardTrainingEx(
        handle: Handle, mode: cudnnBatchNormMode_t, operations: cudnnBatchNormOps_t, alpha: Factor,
        beta: Factor, x_desc: TensorDesc, x: DevicePtr, z_desc: TensorDesc, z: DevicePtr,
        y_desc: TensorDesc, y: DevicePtr, parameters: TensorDesc, scale: DevicePtr, bias: DevicePtr,
        momentum: f64, running_mean: DevicePtr, running_variance: DevicePtr, epsilon: f64,
        saved_mean: DevicePtr, saved_spread: DevicePtr, activation: ActivationDesc,
        workspace: DevicePtr, workspace_size: usize, _reserve: DevicePtr, _reserve_size: usize,
    ) => Call::run_with(handle, (workspace, workspace_size), |call| {
        let (x, y) = (Operand::read(x_desc, x)?, Operand::read(y_desc, y)?);
        Problem::new(handle, mode, &x, &parameters.get()?)?.train(
            call, x, [address(scale)?, address(bias)?],
            ([running_mean, running_variance], momentum), pair(saved_mean, saved_spread)?,
            checked(epsilon)?, fusion(operations, activation, z_desc, z)?,
            (Blend::read(alpha, beta, x.element)?, y),
        )
    });
    cudnnBatchNormalizationBackward(
        handle: Handle, mode: cudnnBatchNormMode_t, alpha: Factor, beta: Factor,
        parameter_alpha: Factor, parameter_beta: Factor, x_desc: TensorDesc, x: DevicePtr,
        dy_desc: TensorDesc, dy: DevicePtr, dx_desc: TensorDesc, dx: DevicePtr,
        parameters: TensorDesc, scale: DevicePtr, d_scale: DevicePtr, d_bias: DevicePtr,
        epsilon: f64, saved_mean: DevicePtr, saved_spread: DevicePtr,
    ) => Call::run(handle, |call| {
        let (x, dy) = (Operand::read(x_desc, x)?, Operand::read(dy_desc, dy)?);
        let blend = Blend::read(parameter_alpha, parameter_beta, x.element)?;
        Problem::new(handle, mode, &x, &parameters.get()?)?.differentiate(
            call, [x, dy], address(scale)?, (pair(saved_mean, saved_spread)?, checked(epsilon)?),
            (blend, [address(d_scale)?, address(d_bias)?]),
            (Blend::read(alpha, beta, x.element)?, Operand::read(dx_desc, dx)?),
        )
    });
    cudnnBatchNormalizationBackwardEx(
        handle: Handle, mode: cudnnBatchNormMode_t, operations: cudnnBatchNormOps_t, alpha: Factor,
        beta: Factor, parameter_alpha: Factor, parameter_beta: Factor, x_desc: TensorDesc,
        x: DevicePtr, y_desc: TensorDesc, y: DevicePtr, dy_desc: TensorDesc, dy: DevicePtr,
        dz_desc: TensorDesc, dz: DevicePtr, dx_desc: TensorDesc, dx: DevicePtr,
        parameters: TensorDesc, scale: DevicePtr, _bias: DevicePtr, d_scale: DevicePtr,
        d_bias: DevicePtr, epsilon: f64, saved_mean: DevicePtr, saved_spread: DevicePtr,
        activation: ActivationDesc, workspace: DevicePtr, workspace_size: usize,
        _reserve: DevicePtr, _reserve_size: usize,
    ) => Call::run_with(handle, (workspace, workspace_size), |call| {
        let (x, mut dy) = (Operand::read(x_desc, x)?, Operand::read(dy_desc, dy)?);
        let problem = Problem::new(handle, mode, &x, &parameters.get()?)?;
        let saved = (pair(saved_mean, saved_spread)?, checked(epsilon)?);
        let blend = Blend::read(parameter_alpha, parameter_beta, x.element)?;
        let (scale, gradients) = (address(scale)?, (blend, [address(d_scale)?, address(d_bias)?]));
        let dx = (Blend::read(alpha, beta, x.element)?, Operand::read(dx_desc, dx)?);
        if let Some(fusion) = fusion(operations, activation, dz_desc, dz)? {
            ensure_supported(!y.is_null(), "the gradient of a fused ReLU needs y")?;
            dy = problem.before_activation(call, fusion, Operand::read(y_desc, y)?, dy)?;
        }
        problem.differentiate(call, [x, dy], scale, saved, gradients, dx)
    });
}
