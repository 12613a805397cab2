//! Activation functions and their gradients.

use super::pointwise::*;
use super::{Blend, Operand, check_nan_option, ensure_alike};
use crate::prelude::*;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Activation {
    pub mode: cudnnActivationMode_t,
    pub nan: cudnnNanPropagation_t,
    /// The ceiling of a clipped ReLU, or ELU's alpha.
    pub coefficient: f64,
    pub swish_beta: f64,
}

impl Default for Activation {
    fn default() -> Self {
        let (mode, nan) = (CUDNN_ACTIVATION_SIGMOID, CUDNN_NOT_PROPAGATE_NAN);
        Self { mode, nan, coefficient: 0.0, swish_beta: 1.0 }
    }
}

descriptor!(
    ActivationDesc = Activation as cudnnActivationDescriptor_t,
    cudnnCreateActivationDescriptor,
    cudnnDestroyActivationDescriptor
);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Function {
    Identity,
    /// x < lower ? lower + slope · (x − lower) : min(x, upper). NaN stays NaN.
    Relu {
        lower: f64,
        upper: f64,
        slope: f64,
    },
    Sigmoid,
    Tanh,
    /// x < 0 ? alpha · (e^x − 1) : x
    Elu(f64),
    /// x · sigmoid(beta · x)
    Swish(f64),
    /// ln(1 + e^(beta · x)) / beta
    Softplus(f64),
    GeluTanh,
}

impl Function {
    fn formula(self) -> Formula {
        match self {
            Self::Identity => Formula::plain(POINT_COPY),
            Self::Relu { lower, upper, slope } => Formula(POINT_RELU, [lower, upper, slope]),
            Self::Sigmoid => Formula::plain(POINT_SIGMOID),
            Self::Tanh => Formula::plain(POINT_TANH),
            Self::Elu(alpha) => Formula(POINT_ELU, [alpha, 0.0, 0.0]),
            Self::Swish(beta) => Formula(POINT_SWISH, [beta, 0.0, 0.0]),
            Self::Softplus(beta) => Formula(POINT_SOFTPLUS, [beta, 0.0, 0.0]),
            Self::GeluTanh => Formula::plain(POINT_GELU),
        }
    }
}

/// Stores y = function(x), and broadcasts x's dimensions of size 1. It may work in place, and the
/// types may differ unless one is f64.
pub(crate) fn apply(
    call: &Call,
    function: Function,
    x: (&Tensor, u64),
    y: (&Tensor, u64),
) -> Result<()> {
    let (x, y) = (Operand::new(x.0, x.1)?, Operand::new(y.0, y.1)?);
    function.formula().run(call, &[x], Blend::REPLACE, y)
}

impl Activation {
    pub(crate) fn function(&self) -> Function {
        let relu = |upper| Function::Relu { lower: 0.0, upper, slope: 0.0 };
        match self.mode {
            CUDNN_ACTIVATION_SIGMOID => Function::Sigmoid,
            CUDNN_ACTIVATION_RELU => relu(f64::INFINITY),
            CUDNN_ACTIVATION_TANH => Function::Tanh,
            CUDNN_ACTIVATION_CLIPPED_RELU => relu(self.coefficient),
            CUDNN_ACTIVATION_ELU => Function::Elu(self.coefficient),
            CUDNN_ACTIVATION_SWISH => Function::Swish(self.swish_beta),
            _ => Function::Identity,
        }
    }

    pub(super) fn forward(&self) -> Result<Formula> {
        ensure_valid(self.mode != CUDNN_ACTIVATION_IDENTITY, "identity is only for convolutions")?;
        Ok(match self.function().formula() {
            Formula(POINT_RELU, bounds) if self.nan == CUDNN_NOT_PROPAGATE_NAN => {
                Formula(POINT_CLAMP, bounds)
            }
            formula => formula,
        })
    }

    pub(super) fn backward(&self) -> Result<Formula> {
        let Formula(function, parameters) = self.forward()?;
        let gradient = match function {
            POINT_SIGMOID => POINT_SIGMOID_GRADIENT,
            POINT_TANH => POINT_TANH_GRADIENT,
            POINT_ELU => POINT_ELU_GRADIENT,
            POINT_SWISH => POINT_SWISH_GRADIENT,
            _ => POINT_RELU_GRADIENT,
        };
        Ok(Formula(gradient, parameters))
    }
}

exports! {
    via "host"
    cudnnSetActivationDescriptor(
        activation: ActivationDesc, mode: cudnnActivationMode_t, nan: cudnnNanPropagation_t,
        coefficient: f64,
    ) => activation.update(|activation| {
        ensure_valid((0..=CUDNN_ACTIVATION_SWISH.0).contains(&mode.0), "there is no such mode")?;
        check_nan_option(nan)?;
        *activation = Activation { mode, nan, coefficient, ..*activation };
        Ok(())
    });
    cudnnGetActivationDescriptor(
        activation: ActivationDesc, mode: Out<cudnnActivationMode_t>,
        nan: Out<cudnnNanPropagation_t>, coefficient: Out<f64>,
    ) => {
        let activation = activation.get()?;
        mode.write(activation.mode)?;
        nan.write(activation.nan)?;
        coefficient.write(activation.coefficient)
    };
    cudnnSetActivationDescriptorSwishBeta(activation: ActivationDesc, beta: f64) =>
        activation.update(|activation| {
            activation.swish_beta = beta;
            Ok(())
        });
    cudnnGetActivationDescriptorSwishBeta(activation: ActivationDesc, beta: Out<f64>) =>
        beta.write(activation.get()?.swish_beta);
}

exports! {
    via "own"
    cudnnActivationForward(
        handle: Handle, activation: ActivationDesc, alpha: Factor, x_desc: TensorDesc, x: DevicePtr,
        beta: Factor, y_desc: TensorDesc, y: DevicePtr,
    ) => Call::run(handle, |call| {
        let (x, y) = (Operand::read(x_desc, x)?, Operand::read(y_desc, y)?);
        ensure_alike(&x, &[y])?;
        activation.get()?.forward()?.run(call, &[x], Blend::read(alpha, beta, y.element)?, y)
    });
    cudnnActivationBackward(
        handle: Handle, activation: ActivationDesc, alpha: Factor, y_desc: TensorDesc, y: DevicePtr,
        dy_desc: TensorDesc, dy: DevicePtr, x_desc: TensorDesc, x: DevicePtr, beta: Factor,
        dx_desc: TensorDesc, dx: DevicePtr,
    ) => Call::run(handle, |call| {
        let (y, dy) = (Operand::read(y_desc, y)?, Operand::read(dy_desc, dy)?);
        let (x, dx) = (Operand::read(x_desc, x)?, Operand::read(dx_desc, dx)?);
        ensure_alike(&dx, &[x, dy, y])?;
        let blend = Blend::read(alpha, beta, dx.element)?;
        activation.get()?.backward()?.run(call, &[x, dy, y], blend, dx)
    });
}
