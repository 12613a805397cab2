//! The older API's convolutions, and its choice of algorithms.
//!
//! Each direction has one implementation, which serves every algorithm's number. The queries offer
//! it under the number that clients take as their deterministic default.

use super::Direction::{DataGradient, FilterGradient, Forward};
use super::descriptor::ConvolutionDesc;
use super::{Direction, Epilogue, Problem};
use crate::call::target;
use crate::descriptor::write_optional;
use crate::operators::activation::ActivationDesc;
use crate::prelude::*;
use crate::tensor::address;

/// The three directions' results have the same layout, apart from the type of `algo`.
type Choice = cudnnConvolutionFwdAlgoPerf_t;

const OFFERED: cudnnConvolutionFwdAlgo_t = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
const _: () = assert!(
    OFFERED.0 == CUDNN_CONVOLUTION_BWD_DATA_ALGO_1.0
        && OFFERED.0 == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1.0
);

impl Direction {
    fn algorithms(self) -> i32 {
        match self {
            Self::Forward => CUDNN_CONVOLUTION_FWD_ALGO_COUNT.0,
            Self::DataGradient => CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT.0,
            Self::FilterGradient => CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT.0,
        }
    }

    fn count_algorithms(self, handle: Handle, count: Out<i32>) -> Result<()> {
        // NVIDIA's searches can list two algorithms twice, with and without tensor cores.
        handle.state().and_then(|_| count.write(self.algorithms() + 2))
    }
}

/// What every call here is given.
#[derive(Clone, Copy)]
struct Request<'call>(
    Direction,
    Handle<'call>,
    (TensorDesc<'call>, FilterDesc<'call>, TensorDesc<'call>),
    ConvolutionDesc<'call>,
);

impl Request<'_> {
    fn problem(self, algorithm: i32) -> Result<Problem> {
        let Self(direction, handle, (x, w, y), convolution) = self;
        handle.state()?;
        let tensors = [x.get()?, w.get()?.tensor, y.get()?];
        let problem = convolution.get()?.problem(direction, tensors)?;
        let exists = (0..direction.algorithms()).contains(&algorithm);
        ensure_supported(exists, "there is no such algorithm").map(|()| problem)
    }

    fn workspace(self, algorithm: i32) -> Result<usize> {
        Ok(self.problem(algorithm)?.workspace_size(target(self.1)?))
    }

    /// Offers the one algorithm. `limit` is the workspace that the application can spare, if it
    /// said. Nothing is timed, since there is nothing to compare.
    fn offer(
        self,
        (requested, returned, choices): (i32, Out<i32>, Out<Choice>),
        limit: Option<usize>,
    ) -> Result<()> {
        let memory = self.workspace(OFFERED.0)?.min(limit.unwrap_or(usize::MAX));
        if requested > 0 {
            choices.write(Choice {
                algo: OFFERED,
                status: CUDNN_STATUS_SUCCESS,
                time: if limit.is_some() { 0.0 } else { -1.0 },
                memory,
                determinism: CUDNN_DETERMINISTIC,
                mathType: self.3.get()?.math,
                reserved: [0; 3],
            })?;
        }
        write_optional(returned, requested.clamp(0, 1))
    }

    /// `data` is that of x, w and y.
    fn run(
        self,
        algorithm: i32,
        [alpha, beta]: [Factor; 2],
        [x, w, y]: [DevicePtr; 3],
        workspace: (DevicePtr, usize),
    ) -> Result<&'static str> {
        let problem = self.problem(algorithm)?;
        let addresses = [address(x)?, address(w)?, address(y)?];
        let [alpha, beta] = [alpha.read(problem.element)?, beta.read(problem.element)?];
        let then = Epilogue::scaled(alpha, beta, problem.direction.result(addresses));
        Call::run_with(self.1, workspace, |call| problem.run(call, addresses, &then))
    }
}

/// The bias as [`Epilogue`] takes it.
fn bias_for(y: &Tensor, bias: &Tensor, data: DevicePtr) -> Result<(u64, Type, i64)> {
    let is_per_channel =
        |(axis, &size): (usize, &i64)| size == if axis == 1 { y.sizes()[1] } else { 1 };
    let fits = bias.rank() == y.rank() && bias.sizes().iter().enumerate().all(is_per_channel);
    ensure(
        fits,
        CUDNN_STATUS_NOT_SUPPORTED_SHAPE,
        "the bias does not have one value for each channel",
    )?;
    let [own, other] = [bias.element()?, y.element()?];
    ensure_supported((own == Type::F64) == (other == Type::F64), "the bias has the wrong type")?;
    Ok((address(data)?, own, bias.strides()[1]))
}

exports! {
    via "own"
    cudnnConvolutionForward(
        handle: Handle, alpha: Factor, x_desc: TensorDesc, x: DevicePtr, w_desc: FilterDesc,
        w: DevicePtr, convolution: ConvolutionDesc, algorithm: cudnnConvolutionFwdAlgo_t,
        workspace: DevicePtr, bytes: usize, beta: Factor, y_desc: TensorDesc, y: DevicePtr,
    ) => Request(Forward, handle, (x_desc, w_desc, y_desc), convolution)
        .run(algorithm.0, [alpha, beta], [x, w, y], (workspace, bytes));
    cudnnConvolutionBackwardData(
        handle: Handle, alpha: Factor, w_desc: FilterDesc, w: DevicePtr, dy_desc: TensorDesc,
        dy: DevicePtr, convolution: ConvolutionDesc, algorithm: cudnnConvolutionBwdDataAlgo_t,
        workspace: DevicePtr, bytes: usize, beta: Factor, dx_desc: TensorDesc, dx: DevicePtr,
    ) => Request(DataGradient, handle, (dx_desc, w_desc, dy_desc), convolution)
        .run(algorithm.0, [alpha, beta], [dx, w, dy], (workspace, bytes));
    cudnnConvolutionBackwardFilter(
        handle: Handle, alpha: Factor, x_desc: TensorDesc, x: DevicePtr, dy_desc: TensorDesc,
        dy: DevicePtr, convolution: ConvolutionDesc, algorithm: cudnnConvolutionBwdFilterAlgo_t,
        workspace: DevicePtr, bytes: usize, beta: Factor, dw_desc: FilterDesc, dw: DevicePtr,
    ) => Request(FilterGradient, handle, (x_desc, dw_desc, dy_desc), convolution)
        .run(algorithm.0, [alpha, beta], [x, dw, dy], (workspace, bytes));

    cudnnConvolutionBiasActivationForward(
        handle: Handle, alpha: Factor, x_desc: TensorDesc, x: DevicePtr, w_desc: FilterDesc,
        w: DevicePtr, convolution: ConvolutionDesc, algorithm: cudnnConvolutionFwdAlgo_t,
        workspace: DevicePtr, bytes: usize, beta: Factor, z_desc: TensorDesc, z: DevicePtr,
        bias_desc: TensorDesc, bias: DevicePtr, activation: ActivationDesc, y_desc: TensorDesc,
        y: DevicePtr,
    ) => {
        let request = Request(Forward, handle, (x_desc, w_desc, y_desc), convolution);
        let (problem, z_desc) = (request.problem(algorithm.0)?, z_desc.get()?);
        let is_alike = z_desc.sizes() == problem.y.sizes();
        ensure(is_alike, CUDNN_STATUS_NOT_SUPPORTED_SHAPE, "z and y differ in their sizes")?;
        ensure_supported(z_desc.data_type == problem.y.data_type, "z and y differ in type")?;
        let (activation, element) = (activation.get()?, problem.element);
        let is_relu = activation.mode == CUDNN_ACTIVATION_RELU;
        let reason = "as in NVIDIA's library, only ReLU can be fused here";
        ensure_supported(is_relu || activation.mode == CUDNN_ACTIVATION_IDENTITY, reason)?;
        let (addresses, beta) = ([address(x)?, address(w)?, address(y)?], beta.read(element)?);
        let mut then = Epilogue {
            bias: Some(bias_for(&problem.y, &bias_desc.get()?, bias)?),
            clamp: is_relu.then_some([0.0, f64::INFINITY]),
            ..Epilogue::scaled(alpha.read(element)?, 0.0, addresses[2])
        };
        Call::run_with(handle, (workspace, bytes), |call| {
            then.set_addend(call, beta, (&z_desc, address(z)?), (&problem.y, addresses[2]))?;
            problem.run(call, addresses, &then)
        })
    };
}

exports! {
    via "host"
    cudnnGetConvolutionForwardWorkspaceSize(
        handle: Handle, x: TensorDesc, w: FilterDesc, convolution: ConvolutionDesc, y: TensorDesc,
        algorithm: cudnnConvolutionFwdAlgo_t, bytes: Out<usize>,
    ) => bytes.write(Request(Forward, handle, (x, w, y), convolution).workspace(algorithm.0)?);
    cudnnGetConvolutionBackwardDataWorkspaceSize(
        handle: Handle, w: FilterDesc, dy: TensorDesc, convolution: ConvolutionDesc, dx: TensorDesc,
        algorithm: cudnnConvolutionBwdDataAlgo_t, bytes: Out<usize>,
    ) => {
        let request = Request(DataGradient, handle, (dx, w, dy), convolution);
        bytes.write(request.workspace(algorithm.0)?)
    };
    cudnnGetConvolutionBackwardFilterWorkspaceSize(
        handle: Handle, x: TensorDesc, dy: TensorDesc, convolution: ConvolutionDesc, dw: FilterDesc,
        algorithm: cudnnConvolutionBwdFilterAlgo_t, bytes: Out<usize>,
    ) => {
        let request = Request(FilterGradient, handle, (x, dw, dy), convolution);
        bytes.write(request.workspace(algorithm.0)?)
    };

    cudnnGetConvolutionForwardAlgorithmMaxCount(handle: Handle, count: Out<i32>) =>
        Forward.count_algorithms(handle, count);
    cudnnGetConvolutionBackwardDataAlgorithmMaxCount(handle: Handle, count: Out<i32>) =>
        DataGradient.count_algorithms(handle, count);
    cudnnGetConvolutionBackwardFilterAlgorithmMaxCount(handle: Handle, count: Out<i32>) =>
        FilterGradient.count_algorithms(handle, count);

    cudnnGetConvolutionForwardAlgorithm_v7(
        handle: Handle, x: TensorDesc, w: FilterDesc, convolution: ConvolutionDesc, y: TensorDesc,
        requested: i32, returned: Out<i32>, choices: Out<Choice>,
    ) => Request(Forward, handle, (x, w, y), convolution)
        .offer((requested, returned, choices), None);
    cudnnGetConvolutionBackwardDataAlgorithm_v7(
        handle: Handle, w: FilterDesc, dy: TensorDesc, convolution: ConvolutionDesc, dx: TensorDesc,
        requested: i32, returned: Out<i32>, choices: Out<Choice>,
    ) => Request(DataGradient, handle, (dx, w, dy), convolution)
        .offer((requested, returned, choices), None);
    cudnnGetConvolutionBackwardFilterAlgorithm_v7(
        handle: Handle, x: TensorDesc, dy: TensorDesc, convolution: ConvolutionDesc, dw: FilterDesc,
        requested: i32, returned: Out<i32>, choices: Out<Choice>,
    ) => Request(FilterGradient, handle, (x, dw, dy), convolution)
        .offer((requested, returned, choices), None);

    cudnnFindConvolutionForwardAlgorithm(
        handle: Handle, x: TensorDesc, w: FilterDesc, convolution: ConvolutionDesc, y: TensorDesc,
        requested: i32, returned: Out<i32>, choices: Out<Choice>,
    ) => Request(Forward, handle, (x, w, y), convolution)
        .offer((requested, returned, choices), Some(usize::MAX));
    cudnnFindConvolutionBackwardDataAlgorithm(
        handle: Handle, w: FilterDesc, dy: TensorDesc, convolution: ConvolutionDesc, dx: TensorDesc,
        requested: i32, returned: Out<i32>, choices: Out<Choice>,
    ) => Request(DataGradient, handle, (dx, w, dy), convolution)
        .offer((requested, returned, choices), Some(usize::MAX));
    cudnnFindConvolutionBackwardFilterAlgorithm(
        handle: Handle, x: TensorDesc, dy: TensorDesc, convolution: ConvolutionDesc, dw: FilterDesc,
        requested: i32, returned: Out<i32>, choices: Out<Choice>,
    ) => Request(FilterGradient, handle, (x, dw, dy), convolution)
        .offer((requested, returned, choices), Some(usize::MAX));

    cudnnFindConvolutionForwardAlgorithmEx(
        handle: Handle, x_desc: TensorDesc, x: DevicePtr, w_desc: FilterDesc, w: DevicePtr,
        convolution: ConvolutionDesc, y_desc: TensorDesc, y: DevicePtr, requested: i32,
        returned: Out<i32>, choices: Out<Choice>, workspace: DevicePtr, bytes: usize,
    ) => Request(Forward, handle, (x_desc, w_desc, y_desc), convolution)
        .offer((requested, returned, choices), Some(bytes));
    cudnnFindConvolutionBackwardDataAlgorithmEx(
        handle: Handle, w_desc: FilterDesc, w: DevicePtr, dy_desc: TensorDesc, dy: DevicePtr,
        convolution: ConvolutionDesc, dx_desc: TensorDesc, dx: DevicePtr, requested: i32,
        returned: Out<i32>, choices: Out<Choice>, workspace: DevicePtr, bytes: usize,
    ) => Request(DataGradient, handle, (dx_desc, w_desc, dy_desc), convolution)
        .offer((requested, returned, choices), Some(bytes));
    cudnnFindConvolutionBackwardFilterAlgorithmEx(
        handle: Handle, x_desc: TensorDesc, x: DevicePtr, dy_desc: TensorDesc, dy: DevicePtr,
        convolution: ConvolutionDesc, dw_desc: FilterDesc, dw: DevicePtr, requested: i32,
        returned: Out<i32>, choices: Out<Choice>, workspace: DevicePtr, bytes: usize,
    ) => Request(FilterGradient, handle, (x_desc, dw_desc, dy_desc), convolution)
        .offer((requested, returned, choices), Some(bytes));
}
