//! Every kernel of `hip/kernels.hip`: its name, its parameter and the threads in its block.

use std::ffi::CStr;
use std::marker::PhantomData;

use super::Kernel;
use crate::convolution::args::{ConvolutionArgs, PackArgs};

/// Each row is a family, which becomes an array in the order of its names.
macro_rules! kernels {
    ($($family:ident: $args:ty, $threads:literal = $($name:literal)+;)*) => {
        pub(crate) const NAMES: &[&CStr] = &[$($($name,)+)*];

        $(pub(crate) const $family: [Kernel<$args>; [$($name),+].len()] =
            [$(Kernel { index: index($name), threads: $threads, parameter: PhantomData }),+];)*

        #[cfg(test)]
        const SIGNATURES: &[(&[&CStr], usize, u32)] =
            &[$((&[$($name),+], size_of::<$args>(), $threads),)*];
    };
}

const fn index(name: &CStr) -> usize {
    let (name, mut index) = (name.to_bytes(), 0);
    while !NAMES[index].to_bytes().eq_ignore_ascii_case(name) {
        index += 1;
    }
    index
}

kernels! {
    // Convolution.
    CONVOLVE: ConvolutionArgs, 128 =
        c"convolve_f32_chunks" c"convolve_f32_planes"
        c"convolve_f32_chunks_narrow" c"convolve_f32_planes_narrow"
        c"convolve_f32_ragged"
        c"convolve_f16_chunks" c"convolve_f16_planes"
        c"convolve_f16_chunks_narrow" c"convolve_f16_planes_narrow"
        c"convolve_f16_ragged"
        c"convolve_bf16_chunks" c"convolve_bf16_planes"
        c"convolve_bf16_chunks_narrow" c"convolve_bf16_planes_narrow"
        c"convolve_bf16_ragged"
        c"convolve_f64_ragged";
    FILTER_GRADIENT: ConvolutionArgs, 128 =
        c"filter_gradient_f32_chunks" c"filter_gradient_f32_planes"
        c"filter_gradient_f32_chunks_narrow" c"filter_gradient_f32_planes_narrow"
        c"filter_gradient_f32_ragged"
        c"filter_gradient_f16_chunks" c"filter_gradient_f16_planes"
        c"filter_gradient_f16_chunks_narrow" c"filter_gradient_f16_planes_narrow"
        c"filter_gradient_f16_ragged"
        c"filter_gradient_bf16_chunks" c"filter_gradient_bf16_planes"
        c"filter_gradient_bf16_chunks_narrow" c"filter_gradient_bf16_planes_narrow"
        c"filter_gradient_bf16_ragged"
        c"filter_gradient_f64_ragged";
    DEPTHWISE: ConvolutionArgs, 256 = c"convolve_depthwise_f32" c"convolve_depthwise_f64";
    DIRECT: ConvolutionArgs, 256 = c"convolve_direct_f32" c"convolve_direct_f64";
    DIRECT_FILTER_GRADIENT: ConvolutionArgs, 256 =
        c"filter_gradient_direct_f32" c"filter_gradient_direct_f64";
    FINISH: ConvolutionArgs, 256 = c"finish_slices_f32" c"finish_slices_f64";
    PACK_FILTER: PackArgs, 256 = c"pack_filter_16" c"pack_filter_32" c"pack_filter_64";

    // Operators on tensors.
    POINTWISE: crate::operators::pointwise::PointwiseArgs, 256 = c"pointwise_f32" c"pointwise_f64";
    BATCH_NORM: crate::operators::batch_norm::launch::BatchNormArgs, 256 =
        c"batch_norm_f32" c"batch_norm_f64";
    REDUCTION: crate::operators::reduction::ReductionArgs, 256 =
        c"reduction_f32" c"reduction_f64";
    POOLING: crate::operators::pooling::PoolingArgs, 256 =
        c"pooling_f32" c"pooling_f64";
    POOLING_GRADIENT: crate::operators::pooling::PoolingArgs, 256 =
        c"pooling_gradient_f32" c"pooling_gradient_f64";
    LRN: crate::operators::lrn::LrnArgs, 256 =
        c"lrn_f32" c"lrn_f64";
    AFFINE_GRID: crate::operators::spatial_transformer::AffineGridArgs, 256 =
        c"affine_grid_f32" c"affine_grid_f64";
    SAMPLER: crate::operators::spatial_transformer::SamplerArgs, 256 =
        c"sampler_f32" c"sampler_f64";

    // Sequences.
    UPLOAD: crate::upload::Upload, 256 = c"upload_words";
    GENERATOR: crate::dropout::Generator, 64 = c"dropout_generator";
    DROPOUT: crate::dropout::Mask, 256 = c"dropout_f32" c"dropout_f64";
    RNN_PACK: crate::rnn::args::Pack, 256 = c"rnn_pack_f32" c"rnn_pack_f64";
    RNN_FORWARD: crate::rnn::args::Step, 256 = c"rnn_forward_f32" c"rnn_forward_f64";
    RNN_BACKWARD: crate::rnn::args::Step, 256 = c"rnn_backward_f32" c"rnn_backward_f64";
    RNN_ROWS: crate::rnn::args::Rows, 256 = c"rnn_rows_f32" c"rnn_rows_f64";
    CTC_NORMALISE: crate::ctc::Ctc, 64 = c"ctc_normalise_f32" c"ctc_normalise_f64";
    CTC_LATTICE: crate::ctc::Ctc, 256 = c"ctc_lattice_f32" c"ctc_lattice_f64";
    CTC_GRADIENT: crate::ctc::Ctc, 64 = c"ctc_gradient_f32" c"ctc_gradient_f64";
}
