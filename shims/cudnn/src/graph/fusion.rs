//! The graphs that have an engine: one convolution, then at most one bias, one added tensor and one
//! activation, each taking the result of the last.

use std::sync::Arc;

use shimforge_kernels::{Target, Unit};

use super::node::Node;
use super::operands::{Convolving, Operand, Pack};
use crate::convolution::{Direction, Epilogue, Problem};
use crate::operators::activation::{self, Function};
use crate::prelude::*;

pub(super) struct Fusion {
    problem: Problem,
    /// Those of x, w and y, with the graph's result in the place of the convolution's.
    ids: [i64; 3],
    result: Operand,
    tail: Tail,
    pub workspace: usize,
    pub uses_matrix_unit: bool,
}

/// `function(alpha · convolution + beta · addend + bias)`
struct Tail {
    alpha: f64,
    addend: Option<(f64, Operand)>,
    bias: Option<Operand>,
    function: Function,
}

const PATTERN: &str = "only a convolution with a bias, an added tensor and an activation is served";

impl Fusion {
    /// The error says why the graph has no engine.
    pub(super) fn recognise(operations: &[Arc<Node>], target: &Target) -> Result<Self> {
        let is_pointwise =
            |it: &&Arc<Node>| it.kind == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR;
        let (mut rest, others): (Vec<_>, Vec<_>) = operations.iter().partition(is_pointwise);
        let only = others.first().filter(|_| others.len() == 1);
        let head =
            only.and_then(|it| Convolving::read(it)).ok_or(Error::unsupported(PATTERN))??;
        let mut result = head.direction.result(head.operands);
        let (alpha, addend) = (head.alpha, (head.beta != 0.0).then_some((head.beta, result)));
        let mut tail = Tail { alpha, addend, bias: None, function: Function::Identity };
        ensure_supported(rest.is_empty() || head.direction != Direction::FilterGradient, PATTERN)?;
        while !rest.is_empty() {
            let inputs =
                [CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC];
            let is_result =
                |node: &Arc<Node>| Operand::read(node).is_ok_and(|it| it.id == result.id);
            let reads =
                |it: &&Arc<Node>| inputs.iter().flat_map(|&name| it.nodes(name)).any(is_result);
            let next = rest.iter().position(reads).ok_or(Error::unsupported(PATTERN))?;
            ensure_supported(result.is_virtual, "a graph can have only one output")?;
            result.tensor.element()?;
            result = tail.append(rest.swap_remove(next), &result)?;
        }

        let mut operands = head.operands;
        *head.direction.result(operands.each_mut()) = result;
        let problem = head.problem(result.tensor)?;
        for operand in operands.iter().chain(tail.addend.iter().map(|it| &it.1)).chain(&tail.bias) {
            let reason = "a tensor is virtual, vectorised, reordered, ragged or on the host";
            ensure_supported(operand.is_plain && !operand.is_virtual, reason)?;
            let fits = operand.tensor.span_in_bytes() < 1 << 48;
            ensure_supported(fits, "a tensor is larger than any GPU")?;
            let is_double = operand.tensor.element()? == Type::F64;
            ensure_supported(
                is_double == (problem.element == Type::F64),
                "f64 is mixed with another type",
            )?;
        }
        // The pointwise kernel takes a stride of zero for a broadcast, and would store past it.
        let mut axes = result.tensor.sizes().iter().zip(result.tensor.strides());
        let repeats = axes.any(|(&size, &stride)| size > 1 && stride == 0);
        ensure_supported(!repeats, "a stride of the result is zero")?;
        // Anything else would be rounded on its way through the result.
        let is_exact =
            tail.addend.is_none_or(|(_, it)| it.tensor.data_type == result.tensor.data_type);
        ensure_supported(is_exact, "the added tensor and the result differ in type")?;
        Ok(Self {
            ids: operands.map(|operand| operand.id),
            workspace: problem.workspace_size(target),
            uses_matrix_unit: target.unit(problem.element) == Unit::Wmma,
            problem,
            result,
            tail,
        })
    }

    pub(super) fn run(&self, call: &mut Call, pack: &Pack) -> Result<()> {
        let [x, w, y] = self.ids.map(|id| pack.address(id));
        let (addresses, tail) = ([x?, w?, y?], &self.tail);
        let result = (&self.result.tensor, pack.address(self.result.id)?);
        let mut then = Epilogue::scaled(tail.alpha, 0.0, result.1);
        if let Some(Operand { id, tensor, .. }) = &tail.bias {
            let stride = if tensor.sizes()[1] == 1 { 0 } else { tensor.strides()[1] };
            then.bias = Some((pack.address(*id)?, tensor.element()?, stride));
        }
        if let Some((beta, Operand { id, tensor, .. })) = &tail.addend {
            then.set_addend(call, *beta, (tensor, pack.address(*id)?), result)?;
        }
        let mut function = tail.function;
        if let Function::Relu { lower, upper, slope: 0.0 } = function {
            then.clamp = Some([lower, upper]);
            function = Function::Identity;
        }
        self.problem.run(call, addresses, &then)?;
        match function {
            Function::Identity => Ok(()),
            _ => activation::apply(call, function, result, result),
        }
    }
}

impl Tail {
    /// Takes in a pointwise operation that reads `input`, and gives its output.
    fn append(&mut self, operation: &Node, input: &Operand) -> Result<Operand> {
        let operand = |name| Operand::read(operation.node(name)?);
        let pointwise = operation.node(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)?;
        let mode = cudnnPointwiseMode_t(pointwise.integer(CUDNN_ATTR_POINTWISE_MODE)? as i32);
        let function = function(mode, pointwise);
        ensure_supported(function.is_some() || mode == CUDNN_POINTWISE_ADD, PATTERN)?;
        let output = operand(CUDNN_ATTR_OPERATION_POINTWISE_YDESC)?;
        let is_in_order = self.function == Function::Identity;
        ensure_supported(is_in_order && output.tensor.sizes() == input.tensor.sizes(), PATTERN)?;
        let first = operation.real_or(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1.0);
        if let Some(function) = function {
            ensure_supported(first == 1.0, "an activation cannot be scaled")?;
            self.function = function;
            return Ok(output);
        }

        let second = operation.real_or(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1.0);
        let mut terms = [
            (first, operand(CUDNN_ATTR_OPERATION_POINTWISE_XDESC)?),
            (second, operand(CUDNN_ATTR_OPERATION_POINTWISE_BDESC)?),
        ];
        terms.sort_by_key(|(_, term)| term.id != input.id);
        let [(scale, _), (factor, other)] = terms;
        ensure_supported(scale == 1.0 || self.bias.is_none(), "a bias cannot be scaled")?;
        self.alpha *= scale;
        self.addend = self.addend.map(|(beta, addend)| (beta * scale, addend));
        let (sizes, whole) = (other.tensor.sizes(), input.tensor.sizes());
        let broadcasts = sizes.iter().zip(whole).all(|(size, whole)| size == whole || *size == 1);
        ensure_supported(broadcasts && sizes.len() == whole.len() && sizes.len() > 2, PATTERN)?;
        let is_per_channel = other.tensor.count() == sizes[1] as u64;
        if is_per_channel && factor == 1.0 && self.bias.is_none() {
            self.bias = Some(other);
        } else {
            ensure_supported(self.addend.replace((factor, other)).is_none(), PATTERN)?;
        }
        Ok(output)
    }
}

fn function(mode: cudnnPointwiseMode_t, pointwise: &Node) -> Option<Function> {
    Some(match mode {
        CUDNN_POINTWISE_IDENTITY => Function::Identity,
        CUDNN_POINTWISE_RELU_FWD => {
            // NVIDIA's front end says "no upper clip" with the largest f32, which must not clip an
            // infinity or an f64.
            let upper = pointwise.real_or(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, f64::INFINITY);
            Function::Relu {
                lower: pointwise.real_or(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, 0.0),
                upper: if upper >= f32::MAX.into() { f64::INFINITY } else { upper },
                slope: pointwise.real_or(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, 0.0),
            }
        }
        CUDNN_POINTWISE_SIGMOID_FWD => Function::Sigmoid,
        CUDNN_POINTWISE_TANH_FWD => Function::Tanh,
        CUDNN_POINTWISE_GELU_APPROX_TANH_FWD => Function::GeluTanh,
        CUDNN_POINTWISE_ELU_FWD => {
            Function::Elu(pointwise.real_or(CUDNN_ATTR_POINTWISE_ELU_ALPHA, 1.0))
        }
        CUDNN_POINTWISE_SWISH_FWD => {
            Function::Swish(pointwise.real_or(CUDNN_ATTR_POINTWISE_SWISH_BETA, 1.0))
        }
        CUDNN_POINTWISE_SOFTPLUS_FWD => {
            Function::Softplus(pointwise.real_or(CUDNN_ATTR_POINTWISE_SOFTPLUS_BETA, 1.0))
        }
        _ => return None,
    })
}
