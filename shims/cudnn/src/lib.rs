//! The cuDNN shim, on kernels of its own. `README.md` maps the modules.
//!
//! The unsafe code relies on the application's promise that each pointer it passes is null, or is
//! what cuDNN's documentation says.

#![allow(clippy::too_many_arguments, reason = "cuDNN's argument lists are what they are")]

mod call;
mod convolution;
mod ctc;
mod descriptor;
mod dropout;
mod graph;
mod handle;
mod kernel;
mod operators;
mod rnn;
mod status;
mod tensor;
mod unsupported;
mod upload;
mod version;

use shimforge_common::{bindings, library};

use self::status::Cudnn;

bindings!(v8 in "bindings/cudnn8.rs");
bindings!(v9 in "bindings/cudnn9.rs");
library!(bindings: cuda, api: Cudnn<VERSION>, versions: [8, 9]);

/// Version 9, and the functions that it dropped.
mod cuda {
    pub(crate) use crate::v8::{
        cudnnGetRNNLinLayerBiasParams, cudnnGetRNNLinLayerMatrixParams, cudnnGetRNNParamsSize,
        cudnnGetRNNTrainingReserveSize, cudnnGetRNNWorkspaceSize, cudnnRNNBackwardData,
        cudnnRNNBackwardWeights, cudnnRNNForwardInference, cudnnRNNForwardTraining,
        cudnnSetRNNDescriptor_v6, cudnnSetRNNMatrixMathType, cudnnSetRNNProjectionLayers,
    };
    pub(crate) use crate::v9::*;
}

/// What most exports are made of.
mod prelude {
    pub(crate) use shimforge_common::exports;
    pub(crate) use shimforge_common::pointer::{DevicePtr, In, Out, RawPtr};
    pub(crate) use shimforge_common::status::{Error, Result, ensure_supported, ensure_valid};
    pub(crate) use shimforge_kernels::Type;

    pub(crate) use crate::call::Call;
    pub(crate) use crate::cuda::*;
    pub(crate) use crate::descriptor::{
        Descriptor, descriptor, read_array, write_array, write_optional,
    };
    pub(crate) use crate::handle::Handle;
    pub(crate) use crate::kernel::{self, Divisor, kernel_args, kernels};
    pub(crate) use crate::status::ensure;
    pub(crate) use crate::tensor::{Factor, Filter, FilterDesc, Tensor, TensorDesc};
}
