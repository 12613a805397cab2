//! The kernel that computes each element of a tensor from the same element of up to three others.

use super::walk::{Axis, WALKED, Walk};
use super::{Blend, Operand, ensure_same_precision};
use crate::prelude::*;

// The inputs are a, b and c, and the parameters p, q and r.
kernel_args! {
    "pointwise";
    const POINT_COPY: u32 = 0;
    /// a < p ? p + r · (a − p) : min(a, q)
    const POINT_RELU: u32 = 1;
    /// min(max(a, p), q), where NaN gives p.
    const POINT_CLAMP: u32 = 2;
    const POINT_SIGMOID: u32 = 3;
    const POINT_TANH: u32 = 4;
    const POINT_ELU: u32 = 5;
    const POINT_SWISH: u32 = 6;
    const POINT_SOFTPLUS: u32 = 7;
    const POINT_GELU: u32 = 8;
    /// The gradients take x, dy and y, and the parameters of their functions.
    const POINT_RELU_GRADIENT: u32 = 9;
    const POINT_SIGMOID_GRADIENT: u32 = 10;
    const POINT_TANH_GRADIENT: u32 = 11;
    const POINT_ELU_GRADIENT: u32 = 12;
    const POINT_SWISH_GRADIENT: u32 = 13;
    /// These six work on p · a and q · b. Unless r is zero, the extremes propagate NaN.
    const POINT_ADD: u32 = 14;
    const POINT_MULTIPLY: u32 = 15;
    const POINT_MIN: u32 = 16;
    const POINT_MAX: u32 = 17;
    const POINT_SQRT: u32 = 18;
    const POINT_NOT: u32 = 19;
    /// Takes no input, and gives p.
    const POINT_CONSTANT: u32 = 20;
    /// These two take x, its maximum, and the sum of e^(x − maximum).
    const POINT_SOFTMAX: u32 = 21;
    const POINT_LOG_SOFTMAX: u32 = 22;
    /// Takes y, dy and the sum of y · dy.
    const POINT_SOFTMAX_GRADIENT: u32 = 23;
    /// Takes y, dy and the sum of dy.
    const POINT_LOG_SOFTMAX_GRADIENT: u32 = 24;
    ---
    struct PointwiseArgs {
        walk: Walk,
        /// The output, and then the inputs.
        addresses: [u64; WALKED],
        elements: [u32; WALKED],
        parameters: [f64; 3],
        alpha: f64,
        beta: f64,
        formula: u32,
        inputs: u32,
    }
}

kernels! {
    POINTWISE: PointwiseArgs, 256 = c"pointwise_f32" c"pointwise_f64";
}

/// One of the `POINT_` constants, and its parameters.
#[derive(Clone, Copy, Debug)]
pub(super) struct Formula(pub u32, pub [f64; 3]);

impl Formula {
    pub(super) const fn plain(code: u32) -> Self {
        Self(code, [0.0; 3])
    }

    /// Broadcasts the inputs' dimensions of size 1. An input may be the output.
    pub(super) fn run(
        self,
        call: &Call,
        inputs: &[Operand],
        Blend { alpha, beta }: Blend,
        output: Operand,
    ) -> Result<()> {
        for input in inputs {
            ensure_valid(input.broadcasts_to(&output), "the tensors' sizes differ")?;
            ensure_same_precision(input, &output)?;
        }
        let operands = [&[output], inputs].concat();
        let axes = (0..output.tensor.rank()).map(|axis| Axis::of(&output, axis, &operands));
        let operand = |index| operands.get(index).unwrap_or(&output);
        let args = PointwiseArgs {
            walk: Walk::in_memory_order(axes).widened(&operands),
            addresses: std::array::from_fn(|index| operand(index).address),
            elements: std::array::from_fn(|index| operand(index).element as u32),
            parameters: self.1,
            alpha,
            beta,
            formula: self.0,
            inputs: inputs.len() as u32,
        };
        let kernel = kernel::for_type(POINTWISE, output.element);
        call.launch_threads(kernel, args.walk.places, args)
    }
}

pub(super) fn copy(call: &Call, input: Operand, blend: Blend, output: Operand) -> Result<()> {
    Formula::plain(POINT_COPY).run(call, &[input], blend, output)
}

pub(super) fn fill(call: &Call, value: f64, output: Operand) -> Result<()> {
    Formula(POINT_CONSTANT, [value; 3]).run(call, &[], Blend::REPLACE, output)
}
