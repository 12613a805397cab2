//! Batch normalisation: checks the tensors, and packs any that the kernel cannot read as they are.

mod exports;
pub(crate) mod launch;

use self::launch::{BatchNormArgs, ChannelResult, Packing};
use super::activation::Activation;
use super::pointwise::copy;
use super::{Blend, Operand, ensure_alike, wide_type};
use crate::call::workspace_size;
use crate::prelude::*;

/// The descriptor of the scale, the bias and the statistics that go with `x`.
fn derive(x: &Tensor, mode: cudnnBatchNormMode_t) -> Result<Tensor> {
    let modes = CUDNN_BATCHNORM_PER_ACTIVATION.0..=CUDNN_BATCHNORM_SPATIAL_PERSISTENT.0;
    ensure_valid(modes.contains(&mode.0), "there is no such mode")?;
    ensure_valid(x.rank() >= 2, "the tensor has no channels")?;
    let is_kept = |axis| axis == 1 || (axis > 1 && mode == CUDNN_BATCHNORM_PER_ACTIVATION);
    let sizes = x.sizes().iter().enumerate().map(|(axis, &it)| if is_kept(axis) { it } else { 1 });
    Ok(Tensor::packed(wide_type(x.data_type), CUDNN_TENSOR_NCHW, &Vec::from_iter(sizes)))
}

/// What comes after the normalisation, in the `Ex` functions.
#[derive(Clone, Copy, Debug)]
struct Fusion {
    activation: Activation,
    /// z, which is added before the activation, or its gradient.
    addend: Option<Operand>,
}

/// Arrays that are given or left out together.
type Pair = Option<[u64; 2]>;

#[derive(Clone, Copy, Debug)]
struct Problem {
    /// The layout in which the kernel reads and writes.
    packed: Operand,
    packing: Packing,
}

impl Problem {
    fn new(
        handle: Handle,
        mode: cudnnBatchNormMode_t,
        x: &Operand,
        parameters: &Tensor,
    ) -> Result<Self> {
        let derived = derive(&x.tensor, mode)?;
        ensure_valid(parameters.sizes() == derived.sizes(), "the scale's sizes do not suit x")?;
        ensure_valid(
            parameters.data_type == derived.data_type,
            "the scale's type does not suit x",
        )?;
        let is_packed = Operand::new(parameters, 0)?.is_packed(CUDNN_TENSOR_NCHW);
        ensure_valid(is_packed, "the scale is not packed in NCHW order")?;
        let is_spatial = mode != CUDNN_BATCHNORM_PER_ACTIVATION;
        let is_nhwc = is_spatial && x.is_packed(CUDNN_TENSOR_NHWC);
        let format = if is_nhwc { CUDNN_TENSOR_NHWC } else { CUDNN_TENSOR_NCHW };
        let channels = derived.count();
        let inner = match is_spatial && !is_nhwc {
            _ if channels == 1 => x.tensor.count(),
            true => x.tensor.count() / channels / x.sizes()[0] as u64,
            false => 1,
        };
        let outer = x.tensor.count() / channels / inner;
        let compute_units = handle.state()?.gpu.compute_units.into();
        Ok(Self {
            packed: Operand::new(&Tensor::packed(x.tensor.data_type, format, x.sizes()), 0)?,
            packing: Packing { element: x.element, outer, channels, inner, compute_units },
        })
    }

    /// Enough for these tensors, and one more if there is an activation.
    fn workspace_size(&self, operands: &[Operand], is_fused: bool) -> usize {
        let unpacked = operands.iter().filter(|it| !it.is_laid_out_as(&self.packed)).count();
        let copies = unpacked + usize::from(is_fused);
        let copies = std::iter::repeat_n(self.packed.tensor.span_in_bytes(), copies);
        workspace_size(copies.chain(self.packing.partials()))
    }

    fn temporary(&self, call: &mut Call) -> Result<Operand> {
        Ok(Operand { address: call.take(self.packed.tensor.span_in_bytes())?, ..self.packed })
    }

    /// The address of the input, or of a packed copy.
    fn input(&self, call: &mut Call, input: Operand) -> Result<u64> {
        ensure_alike(&self.packed, &[input])?;
        if input.is_laid_out_as(&self.packed) {
            return Ok(input.address);
        }
        let packed = self.temporary(call)?;
        copy(call, input, Blend::REPLACE, packed).map(|()| packed.address)
    }

    /// Runs `launch` with its output set to this tensor, or to a packed one that is then copied.
    fn output(
        &self,
        call: &mut Call,
        args: BatchNormArgs,
        (blend, output): (Blend, Operand),
        launch: impl FnOnce(&mut Call, BatchNormArgs) -> Result<()>,
    ) -> Result<()> {
        ensure_alike(&self.packed, &[output])?;
        let to = |it: Operand, Blend { alpha, beta }| BatchNormArgs {
            output: it.address,
            alpha,
            beta,
            ..args
        };
        if output.is_laid_out_as(&self.packed) {
            return launch(call, to(output, blend));
        }
        let packed = self.temporary(call)?;
        launch(call, to(packed, Blend::REPLACE))?;
        copy(call, packed, blend, output)
    }

    fn infer(
        &self,
        call: &mut Call,
        x: Operand,
        [scale, bias, mean, spread]: [u64; 4],
        epsilon: f64,
        y: (Blend, Operand),
    ) -> Result<()> {
        let x = self.input(call, x)?;
        let args = BatchNormArgs { x, scale, bias, mean, spread, epsilon, ..Default::default() };
        self.output(call, args, y, |call, args| self.packing.apply(call, args))
    }

    /// Moves the `running` mean and variance towards the batch's by `momentum`. Either may be null.
    fn train(
        &self,
        call: &mut Call,
        x: Operand,
        [scale, bias]: [u64; 2],
        (running, momentum): ([DevicePtr; 2], f64),
        saved: Pair,
        epsilon: f64,
        fusion: Option<Fusion>,
        y: (Blend, Operand),
    ) -> Result<()> {
        let [mean, variance] = running.map(|array| array.untyped().address());
        let [saved_mean, saved_spread] = saved.unwrap_or_default();
        // The running variance is the unbiased one.
        let unbiased = momentum / (self.packing.count() - 1).max(1) as f64;
        let results = [
            ChannelResult { address: mean, alpha: momentum, beta: 1.0 - momentum },
            ChannelResult { address: variance, alpha: unbiased, beta: 1.0 - momentum },
            Blend::REPLACE.into_channels(saved_mean),
            Blend::REPLACE.into_channels(saved_spread),
        ];
        let x = self.input(call, x)?;
        let args = BatchNormArgs { x, scale, bias, results, epsilon, ..Default::default() };
        let launch = |call: &mut Call, args| self.packing.measure_and_apply(call, args);
        let Some(Fusion { activation, addend }) = fusion else {
            return self.output(call, args, y, launch);
        };
        ensure_alike(&self.packed, &[y.1, addend.unwrap_or(y.1)])?;
        let (formula, sum) = (activation.forward()?, self.temporary(call)?);
        if let Some(z) = addend {
            copy(call, z, Blend::REPLACE, sum)?;
        }
        let blend = Blend { alpha: 1.0, beta: addend.is_some().into() };
        self.output(call, args, (blend, sum), launch)?;
        formula.run(call, &[sum], y.0, y.1)
    }

    /// The gradient at the input of a fused ReLU, which is also z's.
    fn before_activation(
        &self,
        call: &mut Call,
        Fusion { activation, addend }: Fusion,
        y: Operand,
        dy: Operand,
    ) -> Result<Operand> {
        let dz = addend.map_or_else(|| self.temporary(call), Ok)?;
        ensure_alike(&self.packed, &[y, dy, dz])?;
        activation.backward()?.run(call, &[y, dy, y], Blend::REPLACE, dz).map(|()| dz)
    }

    fn differentiate(
        &self,
        call: &mut Call,
        [x, dy]: [Operand; 2],
        scale: u64,
        (saved, epsilon): (Pair, f64),
        (blend, [d_scale, d_bias]): (Blend, [u64; 2]),
        dx: (Blend, Operand),
    ) -> Result<()> {
        let (x, dy) = (self.input(call, x)?, self.input(call, dy)?);
        let mut args = BatchNormArgs { x, scale, epsilon, ..Default::default() };
        let [mean, spread] = match saved {
            Some(saved) => saved,
            None => {
                let bytes = self.packing.channels * self.packing.element.size().max(4);
                let found = [call.take(bytes)?, call.take(bytes)?];
                let results = [0, 0, found[0], found[1]].map(|it| Blend::REPLACE.into_channels(it));
                self.packing.measure_and_apply(call, BatchNormArgs { results, ..args })?;
                found
            }
        };
        args.results = [d_bias, d_scale, 0, 0].map(|it| blend.into_channels(it));
        let args = BatchNormArgs { dy, mean, spread, ..args };
        self.output(call, args, dx, |call, args| self.packing.measure_and_apply(call, args))
    }
}

impl Blend {
    fn into_channels(self, address: u64) -> ChannelResult {
        ChannelResult { address, alpha: self.alpha, beta: self.beta }
    }
}
