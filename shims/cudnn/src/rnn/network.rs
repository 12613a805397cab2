//! An RNN's descriptor, and the layout of its weight space.

use std::ops::RangeInclusive;

use shimforge_common::sync::lock;

use crate::dropout::{Dropout, DropoutDesc, Shared};
use crate::prelude::*;
use crate::status::error;
use crate::tensor::element;

/// What a descriptor is set to.
#[derive(Clone)]
pub(crate) struct Settings {
    pub algorithm: cudnnRNNAlgo_t,
    pub cell: cudnnRNNMode_t,
    pub bias: cudnnRNNBiasMode_t,
    pub direction: cudnnDirectionMode_t,
    pub input_mode: cudnnRNNInputMode_t,
    pub data_type: cudnnDataType_t,
    pub precision: cudnnDataType_t,
    pub math: cudnnMathType_t,
    /// Zero after `cudnnSetRNNDescriptor_v6`, which leaves it and the data type to each call.
    pub inputs: i32,
    pub hidden: i32,
    /// Less than `hidden` if there is a projection.
    pub outputs: i32,
    pub layers: i32,
    /// The descriptor's address, and its value.
    pub dropout: (RawPtr, Shared),
    pub flags: u32,
    pub clip: Clip,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Clip {
    pub mode: i32,
    pub nan_mode: i32,
    pub bounds: [f64; 2],
}

descriptor!(
    RnnDesc = Option<Settings> as cudnnRNNDescriptor_t,
    cudnnCreateRNNDescriptor,
    cudnnDestroyRNNDescriptor
);

const UNSET: Error = error(CUDNN_STATUS_NOT_INITIALIZED, "the RNN descriptor has not been set");

pub(super) fn settings(rnn: RnnDesc<impl Sized>) -> Result<Settings> {
    rnn.get()?.ok_or(UNSET)
}

/// Changes a descriptor that has been set, if the result is valid.
pub(super) fn change(rnn: RnnDesc<impl Sized>, change: impl FnOnce(&mut Settings)) -> Result<()> {
    let mut changed = settings(rnn)?;
    change(&mut changed);
    rnn.set(|| changed.checked().map(Some))
}

pub(super) fn share(dropout: DropoutDesc<impl Sized>) -> Result<(RawPtr, Shared)> {
    let value = if dropout.is_null() { Shared::default() } else { dropout.get()? };
    Ok((RawPtr(dropout.address()), value))
}

impl Settings {
    pub(super) fn checked(self) -> Result<Self> {
        let within = |value, range: RangeInclusive<i32>| range.contains(&value);
        let modes = [self.algorithm.0, self.cell.0, self.bias.0, self.math.0];
        let switches = [self.direction.0, self.input_mode.0, self.flags as i32];
        let known = modes.iter().all(|&mode| within(mode, 0..=3))
            && switches.iter().all(|&switch| within(switch, 0..=1));
        ensure_valid(known, "there is no such RNN mode, algorithm or flag")?;
        ensure_valid(self.hidden.min(self.outputs).min(self.layers) > 0, "a size is not positive")?;
        ensure_valid(self.clip.bounds[0] <= self.clip.bounds[1], "the clipping range is empty")?;
        let matched = match element(self.data_type)? {
            Type::F64 => self.precision == CUDNN_DATA_DOUBLE,
            Type::F16 => matches!(self.precision, CUDNN_DATA_FLOAT | CUDNN_DATA_HALF),
            _ => self.precision == CUDNN_DATA_FLOAT,
        };
        ensure_supported(matched, "the RNN's precision does not go with its data type")?;
        let projects = self.outputs < self.hidden && self.cell == CUDNN_LSTM;
        let served = projects || self.outputs == self.hidden;
        ensure_supported(served, "only an LSTM has a projection, and only to a smaller size")?;
        Ok(self)
    }

    pub(super) fn network(&self) -> Result<Network> {
        ensure_valid(self.inputs > 0, "the RNN's input size is not set, or not positive")?;
        let sizes = [self.inputs, self.hidden, self.outputs, self.layers];
        let [inputs, hidden, outputs, layers] = sizes.map(|size| size as u64);
        // These keep every size in bytes within 64 bits, and a gate's row within 32.
        let fits = inputs.max(hidden) <= 1 << 22 && layers <= 1 << 12;
        ensure_supported(fits, "an RNN has at most 2^22 inputs or units, and 4096 layers")?;
        let clips = self.clip.mode == CUDNN_RNN_CLIP_MINMAX.0;
        Ok(Network {
            cell: self.cell,
            data_type: self.data_type,
            element: element(self.data_type)?,
            inputs,
            hidden,
            outputs,
            layers,
            directions: self.direction.0 as u64 + 1,
            gates: match self.cell {
                CUDNN_LSTM => 4,
                CUDNN_GRU => 3,
                _ => 1,
            },
            biases: [CUDNN_RNN_SINGLE_INP_BIAS, CUDNN_RNN_SINGLE_REC_BIAS]
                .map(|single| self.bias == single || self.bias == CUDNN_RNN_DOUBLE_BIAS),
            skips_input: self.input_mode == CUDNN_SKIP_INPUT,
            allows_padding: self.flags != 0,
            clip: if clips { self.clip.bounds } else { [f64::NEG_INFINITY, f64::INFINITY] },
            clips_nan: clips && self.clip.nan_mode == CUDNN_NOT_PROPAGATE_NAN.0,
            dropout: *lock(&self.dropout.1),
        })
    }
}

/// What the calls compute.
#[derive(Clone, Copy)]
pub(super) struct Network {
    pub cell: cudnnRNNMode_t,
    pub data_type: cudnnDataType_t,
    pub element: Type,
    pub inputs: u64,
    pub hidden: u64,
    pub outputs: u64,
    pub layers: u64,
    pub directions: u64,
    pub gates: u64,
    /// Whether there is a bias on the input, and a recurrent one.
    pub biases: [bool; 2],
    pub skips_input: bool,
    pub allows_padding: bool,
    pub clip: [f64; 2],
    pub clips_nan: bool,
    pub dropout: Dropout,
}

/// A row-major matrix in the weight space.
#[derive(Clone, Copy)]
pub(super) struct Weights {
    /// In elements.
    pub offset: u64,
    pub rows: u64,
    pub columns: u64,
}

/// The weights of one direction of one layer. Each but the projection has its gates' rows end to
/// end. One that the network lacks has no columns.
pub(super) struct LayerWeights {
    pub input: Weights,
    pub recurrent: Weights,
    pub projection: Weights,
    pub biases: [Weights; 2],
}

impl Network {
    /// The type of sums, and of what is kept between steps.
    pub(super) fn wide(&self) -> Type {
        if self.element == Type::F64 { Type::F64 } else { Type::F32 }
    }

    pub(super) fn projects(&self) -> bool {
        self.outputs != self.hidden
    }

    pub(super) fn input_width(&self, layer: u64) -> u64 {
        if layer == 0 { self.inputs } else { self.directions * self.outputs }
    }

    /// The values that the gates of one direction have.
    pub(super) fn gate_width(&self) -> u64 {
        self.gates * self.hidden
    }

    /// The elements of one direction's matrices.
    pub(super) fn matrix_stride(&self, layer: u64) -> u64 {
        self.shapes(layer).iter().map(|[rows, columns]| rows * columns).sum()
    }

    pub(super) fn bias_stride(&self) -> u64 {
        self.gate_width() * (u64::from(self.biases[0]) + u64::from(self.biases[1]))
    }

    fn shapes(&self, layer: u64) -> [[u64; 2]; 3] {
        let inputs = if layer == 0 && self.skips_input { 0 } else { self.input_width(layer) };
        let projected = if self.projects() { self.hidden } else { 0 };
        [[self.gate_width(), inputs], [self.gate_width(), self.outputs], [self.outputs, projected]]
    }

    fn matrices_before(&self, layer: u64) -> u64 {
        let later = layer.saturating_sub(1) * self.matrix_stride(1);
        self.directions * (layer.min(1) * self.matrix_stride(0) + later)
    }

    /// As in NVIDIA's library, all the matrices come first and then all the biases, with no gaps.
    pub(super) fn weights(&self, layer: u64, direction: u64) -> LayerWeights {
        let place = |next: &mut u64, [rows, columns]: [u64; 2]| {
            let offset = std::mem::replace(next, *next + rows * columns);
            Weights { offset, rows, columns }
        };
        let mut next = self.matrices_before(layer) + direction * self.matrix_stride(layer);
        let [input, recurrent, projection] = self.shapes(layer).map(|it| place(&mut next, it));
        next = self.matrices_before(self.layers);
        next += (layer * self.directions + direction) * self.bias_stride();
        let biases = self.biases.map(|has| place(&mut next, [self.gate_width(), has.into()]));
        LayerWeights { input, recurrent, projection, biases }
    }

    pub(super) fn weight_bytes(&self) -> u64 {
        let biases = self.layers * self.directions * self.bias_stride();
        (self.matrices_before(self.layers) + biases) * self.element.size()
    }

    /// The matrix and the bias that the API numbers `id`, in a layer that counts each direction.
    pub(super) fn numbered(&self, layer: i32, id: i32) -> Result<[Option<Weights>; 2]> {
        let (layer, id) = (layer as u64, id as u64);
        ensure_valid(layer < self.layers * self.directions, "the RNN has no such layer")?;
        ensure_valid(id <= 8, "no RNN has a matrix of this number")?;
        let all = self.weights(layer / self.directions, layer % self.directions);
        let gate = |whole: Weights| {
            let offset = whole.offset + id % self.gates * self.hidden * whole.columns;
            Some(Weights { offset, rows: self.hidden, ..whole })
        };
        let found = match id / self.gates {
            0 => [all.input, all.biases[0]].map(gate),
            1 => [all.recurrent, all.biases[1]].map(gate),
            _ => [(id == 8).then_some(all.projection), None],
        };
        Ok(found.map(|weights| weights.filter(|it| it.columns > 0)))
    }
}

impl Weights {
    /// Null if the network lacks it.
    pub(super) fn address(&self, space: u64, element: Type) -> u64 {
        if self.columns == 0 { 0 } else { space.wrapping_add(self.offset * element.size()) }
    }

    pub(super) fn tensor(&self, data_type: cudnnDataType_t) -> Tensor {
        Tensor::packed(data_type, CUDNN_TENSOR_NCHW, &[1, self.rows as i64, self.columns as i64])
    }
}

fn set_clip(rnn: RnnDesc, mode: cudnnRNNClipMode_t, nan_mode: i32, bounds: [f64; 2]) -> Result<()> {
    change(rnn, |it| it.clip = Clip { mode: mode.0, nan_mode, bounds })
}

fn get_clip(rnn: RnnDesc, mode: Out<cudnnRNNClipMode_t>, bounds: [Out<f64>; 2]) -> Result<Clip> {
    let clip = settings(rnn)?.clip;
    write_optional(mode, cudnnRNNClipMode_t(clip.mode))?;
    bounds.into_iter().zip(clip.bounds).try_for_each(|(out, bound)| write_optional(out, bound))?;
    Ok(clip)
}

exports! {
    via "host"
    cudnnSetRNNDescriptor_v8(
        rnn: RnnDesc, algorithm: cudnnRNNAlgo_t, cell: cudnnRNNMode_t, bias: cudnnRNNBiasMode_t,
        direction: cudnnDirectionMode_t, input_mode: cudnnRNNInputMode_t,
        data_type: cudnnDataType_t, precision: cudnnDataType_t, math: cudnnMathType_t, inputs: i32,
        hidden: i32, outputs: i32, layers: i32, dropout: DropoutDesc, flags: u32,
    ) => rnn.set(|| {
        ensure_valid(inputs > 0, "a size is not positive")?;
        let (dropout, clip) = (share(dropout)?, Clip::default());
        let settings = Settings {
            algorithm, cell, bias, direction, input_mode, data_type, precision, math, inputs,
            hidden, outputs, layers, dropout, flags, clip,
        };
        settings.checked().map(Some)
    });
    cudnnGetRNNDescriptor_v8(
        rnn: RnnDesc, algorithm: Out<cudnnRNNAlgo_t>, cell: Out<cudnnRNNMode_t>,
        bias: Out<cudnnRNNBiasMode_t>, direction: Out<cudnnDirectionMode_t>,
        input_mode: Out<cudnnRNNInputMode_t>, data_type: Out<cudnnDataType_t>,
        precision: Out<cudnnDataType_t>, math: Out<cudnnMathType_t>, inputs: Out<i32>,
        hidden: Out<i32>, outputs: Out<i32>, layers: Out<i32>, dropout: Out<RawPtr>,
        flags: Out<u32>,
    ) => {
        let it = settings(rnn)?;
        write_optional(algorithm, it.algorithm)?;
        write_optional(cell, it.cell)?;
        write_optional(bias, it.bias)?;
        write_optional(direction, it.direction)?;
        write_optional(input_mode, it.input_mode)?;
        write_optional(data_type, it.data_type)?;
        write_optional(precision, it.precision)?;
        write_optional(math, it.math)?;
        write_optional(inputs, it.inputs)?;
        write_optional(hidden, it.hidden)?;
        write_optional(outputs, it.outputs)?;
        write_optional(layers, it.layers)?;
        write_optional(dropout, it.dropout.0)?;
        write_optional(flags, it.flags)
    };
    cudnnRNNSetClip_v8(
        rnn: RnnDesc, mode: cudnnRNNClipMode_t, nan_mode: cudnnNanPropagation_t,
        low: f64, high: f64,
    ) => set_clip(rnn, mode, nan_mode.0, [low, high]);
    cudnnRNNSetClip_v9(rnn: RnnDesc, mode: cudnnRNNClipMode_t, low: f64, high: f64) =>
        set_clip(rnn, mode, CUDNN_PROPAGATE_NAN.0, [low, high]);
    cudnnRNNGetClip_v8(
        rnn: RnnDesc, mode: Out<cudnnRNNClipMode_t>, nan_mode: Out<cudnnNanPropagation_t>,
        low: Out<f64>, high: Out<f64>,
    ) => {
        let clip = get_clip(rnn, mode, [low, high])?;
        write_optional(nan_mode, cudnnNanPropagation_t(clip.nan_mode))
    };
    cudnnRNNGetClip_v9(
        rnn: RnnDesc, mode: Out<cudnnRNNClipMode_t>, low: Out<f64>, high: Out<f64>,
    ) => get_clip(rnn, mode, [low, high]).map(drop);
    // Every algorithm runs the same kernels, so there is nothing to compile.
    cudnnBuildRNNDynamic(handle: Handle, rnn: RnnDesc, batch: i32) => {
        handle.state().and(settings(rnn))?;
        ensure_valid(batch > 0, "the size of the batch is not positive")
    };

    cudnnGetRNNWeightSpaceSize(handle: Handle, rnn: RnnDesc, size: Out<usize>) =>
        size.write(handle.state().and(settings(rnn))?.network()?.weight_bytes() as usize);
    cudnnGetRNNWeightParams(
        handle: Handle, rnn: RnnDesc, layer: i32, bytes: usize, space: RawPtr, id: i32,
        matrix_desc: TensorDesc, matrix: Out<RawPtr>, bias_desc: TensorDesc, bias: Out<RawPtr>,
    ) => {
        let net = handle.state().and(settings(rnn))?.network()?;
        let wanted = [(matrix_desc, matrix), (bias_desc, bias)].into_iter();
        let wanted = wanted.zip(net.numbered(layer, id)?);
        let wanted = wanted.filter(|((desc, out), _)| !desc.is_null() || !out.is_null());
        for ((desc, _), weights) in wanted.clone() {
            desc.get()?;
            let end = weights.map_or(0, |it| it.offset + it.rows * it.columns);
            let fits = end * net.element.size() <= bytes as u64;
            ensure_valid(fits, "the weight space is too small")?;
        }
        wanted.into_iter().try_for_each(|((desc, out), weights)| {
            desc.set(|| Ok(weights.map(|it| it.tensor(net.data_type)).unwrap_or_default()))?;
            let address = weights.map_or(0, |it| it.address(space.address(), net.element));
            write_optional(out, RawPtr(address as usize))
        })
    };
}
