//! The RNN functions that only version 8 has. Their sequences are packed, with a tensor descriptor
//! for each step, and their RNN descriptor learns its input size and data type from each call.

use super::network::{Clip, Network, Settings, Weights, change, settings, share};
use super::problem::Problem;
use super::sequences::Sequences;
use crate::prelude::*;
use crate::v8;

type Handle<'call> = crate::handle::Handle<'call, v8::cudnnHandle_t>;
type RnnDesc<'call> = super::network::RnnDesc<'call, v8::cudnnRNNDescriptor_t>;
type DropoutDesc<'call> = crate::dropout::DropoutDesc<'call, v8::cudnnDropoutDescriptor_t>;
type TensorDesc<'call> = crate::tensor::TensorDesc<'call, v8::cudnnTensorDescriptor_t>;
type FilterDesc<'call> = crate::tensor::FilterDesc<'call, v8::cudnnFilterDescriptor_t>;
/// An array of tensor descriptors.
type Steps<'call> = In<'call, TensorDesc<'call>>;

/// The size of the batch, and of each vector.
fn step_shape(step: &Tensor) -> Result<(usize, i64)> {
    ensure_valid(step.rank() >= 2, "a step's dimensions are not the batch and the vector")?;
    let width = step.sizes()[1..].iter().fold(1_i64, |all, &size| all.saturating_mul(size));
    Ok((step.sizes()[0] as usize, width))
}

fn network(
    handle: Handle,
    rnn: RnnDesc,
    data_type: cudnnDataType_t,
    width: i64,
) -> Result<Network> {
    let inputs = i32::try_from(width).unwrap_or(i32::MAX);
    Settings { data_type, inputs, ..handle.state().and(settings(rnn))? }.checked()?.network()
}

/// # Safety
/// The array has `count` descriptors.
unsafe fn sequences(count: i32, steps: Steps) -> Result<Sequences> {
    ensure_valid(count > 0, "the number of steps is not positive")?;
    // SAFETY: the caller promised each of them.
    let step = |time: i32| unsafe { steps.read_at(time as usize) }?.get();
    let first = step(0)?;
    let (mut batch, width) = step_shape(&first)?;
    let mut lengths = vec![0; batch];
    for time in 0..count {
        let (step, longer) = (step(time)?, batch);
        let shape = step_shape(&step)?;
        batch = shape.0;
        let alike = shape.1 == width && step.data_type == first.data_type;
        ensure_valid(alike, "the steps differ in type or vector size")?;
        ensure_valid(batch <= longer, "a step's batch is larger than the one before")?;
        let packed = step.span_in_bytes() == step.count().saturating_mul(step.element()?.size())
            && (batch == 1 || step.strides()[0] == width);
        ensure_valid(packed, "a step's tensor is not packed")?;
        lengths[..batch].fill(time + 1);
    }
    Ok(Sequences {
        data_type: first.data_type,
        layout: CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
        steps: count as u64,
        width: width as u64,
        lengths: lengths.into(),
        fill: [0; 8],
    })
}

/// # Safety
/// The array has `count` descriptors.
unsafe fn problem(handle: Handle, rnn: RnnDesc, count: i32, x: Steps) -> Result<Problem> {
    // SAFETY: the caller promised it.
    let x = unsafe { sequences(count, x) }?;
    Problem::new(handle, network(handle, rnn, x.data_type, x.width as i64)?, x)
}

fn weight_space(desc: FilterDesc, weights: DevicePtr) -> Result<(DevicePtr, usize)> {
    Ok((weights, desc.get()?.tensor.span_in_bytes() as usize))
}

fn ensure_states(problem: &Problem, [h, c]: [&[(TensorDesc, DevicePtr)]; 2]) -> Result<()> {
    h.iter().try_for_each(|&(desc, it)| problem.ensure_state(desc, problem.net.outputs, &[it]))?;
    c.iter().try_for_each(|&(desc, it)| problem.ensure_cell_state(desc, &[it]))
}

/// `pick` chooses between the matrix and the bias.
fn locate(
    (handle, rnn, x): (Handle, RnnDesc, TensorDesc),
    [layer, id]: [i32; 2],
    (space_desc, space): (FilterDesc, RawPtr),
    (desc, out): (FilterDesc, Out<RawPtr>),
    pick: fn([Option<Weights>; 2]) -> Option<Weights>,
) -> Result<()> {
    let x = space_desc.get().and(x.get())?;
    let net = network(handle, rnn, x.data_type, step_shape(&x)?.1)?;
    let weights = pick(net.numbered(layer, id)?);
    let tensor = weights.map(|it| it.tensor(net.data_type)).unwrap_or_default();
    desc.set(|| Ok(Filter { tensor, format: CUDNN_TENSOR_NCHW }))?;
    out.write(RawPtr(weights.map_or(0, |it| it.address(space.address(), net.element)) as usize))
}

exports! {
    via "host"
    cudnnSetRNNDescriptor_v6(
        handle: Handle, rnn: RnnDesc, hidden: i32, layers: i32, dropout: DropoutDesc,
        input_mode: cudnnRNNInputMode_t, direction: cudnnDirectionMode_t, cell: cudnnRNNMode_t,
        algorithm: cudnnRNNAlgo_t, precision: cudnnDataType_t,
    ) => rnn.set(|| {
        handle.state()?;
        let settings = Settings {
            algorithm, cell, direction, input_mode, precision, hidden, layers,
            bias: CUDNN_RNN_DOUBLE_BIAS, data_type: precision, math: CUDNN_DEFAULT_MATH, inputs: 0,
            outputs: hidden, dropout: share(dropout)?, flags: 0, clip: Clip::default(),
        };
        settings.checked().map(Some)
    });
    cudnnSetRNNMatrixMathType(rnn: RnnDesc, math: cudnnMathType_t) =>
        change(rnn, |it| it.math = math);
    cudnnSetRNNProjectionLayers(handle: Handle, rnn: RnnDesc, recurrent: i32, output: i32) => {
        handle.state()?;
        ensure_supported(output == 0, "cuDNN has no projection of the output alone")?;
        change(rnn, |it| it.outputs = if recurrent == 0 { it.hidden } else { recurrent })
    };
    cudnnGetRNNParamsSize(
        handle: Handle, rnn: RnnDesc, x: TensorDesc, size: Out<usize>, data_type: cudnnDataType_t,
    ) => {
        let net = network(handle, rnn, data_type, step_shape(&x.get()?)?.1)?;
        size.write(net.weight_bytes() as usize)
    };
    cudnnGetRNNLinLayerMatrixParams(
        handle: Handle, rnn: RnnDesc, layer: i32, x: TensorDesc, w_desc: FilterDesc, w: RawPtr,
        id: i32, desc: FilterDesc, out: Out<RawPtr>,
    ) => locate((handle, rnn, x), [layer, id], (w_desc, w), (desc, out), |[matrix, _]| matrix);
    cudnnGetRNNLinLayerBiasParams(
        handle: Handle, rnn: RnnDesc, layer: i32, x: TensorDesc, w_desc: FilterDesc, w: RawPtr,
        id: i32, desc: FilterDesc, out: Out<RawPtr>,
    ) => locate((handle, rnn, x), [layer, id], (w_desc, w), (desc, out), |[_, bias]| bias);
    // It cannot know whether the workspace is for inference or for training.
    cudnnGetRNNWorkspaceSize(
        handle: Handle, rnn: RnnDesc, count: i32, x: Steps, size: Out<usize>,
    ) => {
        // SAFETY: the array has `count` descriptors.
        let problem = unsafe { problem(handle, rnn, count, x) }?;
        size.write(problem.workspace_bytes(false).max(problem.workspace_bytes(true)))
    };
    cudnnGetRNNTrainingReserveSize(
        handle: Handle, rnn: RnnDesc, count: i32, x: Steps, size: Out<usize>,
    // SAFETY: the array has `count` descriptors.
    ) => size.write(unsafe { problem(handle, rnn, count, x) }?.reserve_bytes());
}

exports! {
    via "own"
    cudnnRNNForwardInference(
        handle: Handle, rnn: RnnDesc, count: i32, xs: Steps, x: DevicePtr,
        hx_desc: TensorDesc, hx: DevicePtr, cx_desc: TensorDesc, cx: DevicePtr,
        w_desc: FilterDesc, w: DevicePtr, ys: Steps, y: DevicePtr,
        hy_desc: TensorDesc, hy: DevicePtr, cy_desc: TensorDesc, cy: DevicePtr,
        workspace: DevicePtr, workspace_bytes: usize,
    ) => {
        // SAFETY: each array has `count` descriptors.
        let (problem, ys) = unsafe { (problem(handle, rnn, count, xs)?, sequences(count, ys)?) };
        let (h, c) = ([(hx_desc, hx), (hy_desc, hy)], [(cx_desc, cx), (cy_desc, cy)]);
        ensure_states(&problem, [&h, &c])?;
        let spaces = [weight_space(w_desc, w)?, (workspace, workspace_bytes)];
        problem.run_forward(handle, &ys, [x, y], [[hx, hy], [cx, cy]], spaces, None)
    };
    cudnnRNNForwardTraining(
        handle: Handle, rnn: RnnDesc, count: i32, xs: Steps, x: DevicePtr,
        hx_desc: TensorDesc, hx: DevicePtr, cx_desc: TensorDesc, cx: DevicePtr,
        w_desc: FilterDesc, w: DevicePtr, ys: Steps, y: DevicePtr,
        hy_desc: TensorDesc, hy: DevicePtr, cy_desc: TensorDesc, cy: DevicePtr,
        workspace: DevicePtr, workspace_bytes: usize, reserve: DevicePtr, reserve_bytes: usize,
    ) => {
        // SAFETY: each array has `count` descriptors.
        let (problem, ys) = unsafe { (problem(handle, rnn, count, xs)?, sequences(count, ys)?) };
        let (h, c) = ([(hx_desc, hx), (hy_desc, hy)], [(cx_desc, cx), (cy_desc, cy)]);
        ensure_states(&problem, [&h, &c])?;
        let spaces = [weight_space(w_desc, w)?, (workspace, workspace_bytes)];
        let reserve = Some((reserve, reserve_bytes));
        problem.run_forward(handle, &ys, [x, y], [[hx, hy], [cx, cy]], spaces, reserve)
    };
    cudnnRNNBackwardData(
        handle: Handle, rnn: RnnDesc, count: i32, _ys: Steps, _y: DevicePtr,
        dys: Steps, dy: DevicePtr, dhy_desc: TensorDesc, dhy: DevicePtr,
        dcy_desc: TensorDesc, dcy: DevicePtr, w_desc: FilterDesc, w: DevicePtr,
        _hx_desc: TensorDesc, _hx: DevicePtr, _cx_desc: TensorDesc, _cx: DevicePtr,
        dxs: Steps, dx: DevicePtr, dhx_desc: TensorDesc, dhx: DevicePtr,
        dcx_desc: TensorDesc, dcx: DevicePtr,
        workspace: DevicePtr, workspace_bytes: usize, reserve: DevicePtr, reserve_bytes: usize,
    ) => {
        // SAFETY: each array has `count` descriptors.
        let (problem, dys) = unsafe { (problem(handle, rnn, count, dxs)?, sequences(count, dys)?) };
        problem.ensure_output(&dys)?;
        let (dh, dc) = ([(dhy_desc, dhy), (dhx_desc, dhx)], [(dcy_desc, dcy), (dcx_desc, dcx)]);
        ensure_states(&problem, [&dh, &dc])?;
        let spaces =
            [weight_space(w_desc, w)?, (workspace, workspace_bytes), (reserve, reserve_bytes)];
        problem.run_backward(handle, [dy, dx], [[dhy, dhx], [dcy, dcx]], spaces)
    };
    cudnnRNNBackwardWeights(
        handle: Handle, rnn: RnnDesc, count: i32, xs: Steps, x: DevicePtr,
        _hx_desc: TensorDesc, _hx: DevicePtr, _ys: Steps, _y: DevicePtr,
        workspace: DevicePtr, workspace_bytes: usize, dw_desc: FilterDesc, dw: DevicePtr,
        reserve: DevicePtr, reserve_bytes: usize,
    ) => {
        // SAFETY: the array has `count` descriptors.
        let problem = unsafe { problem(handle, rnn, count, xs) }?;
        let spaces =
            [weight_space(dw_desc, dw)?, (workspace, workspace_bytes), (reserve, reserve_bytes)];
        problem.run_weight_gradients(handle, x, spaces)
    };
}
