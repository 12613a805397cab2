// Every kernel of cuDNN's code object. Each `kernels!` in src/ repeats their block sizes.
//
// It needs the headers of shims/kernels/hip, and no SDK. It also compiles for NVIDIA:
//     nvcc -x cu -std=c++17 -cubin -arch=native -I ../../kernels/hip kernels.hip

#include "grid.h"

// Convolution.
#include "convolution/direct.h"
#include "convolution/implicit_gemm.h"

#define TILED(name, Operands, Format, columns, access)                                   \
    using name##_core = tiled::CoreFor<Format, columns>;                                 \
    TYPED_KERNEL(name, ConvolutionArgs, tiled::THREADS, 0,                               \
                 Format::SIZE == 8 ? 2 : 256 / columns) {                                \
        using namespace convolution;                                                     \
        multiply_tile<Format, name##_core, Operands<Format, name##_core, access>>(       \
            PARAMETER(ConvolutionArgs));                                                 \
    }
#define TILED_FAMILY(stem, Operands, Format)                      \
    TILED(stem##_chunks, Operands, Format, 128, CHUNKS)           \
    TILED(stem##_planes, Operands, Format, 128, PLANES)           \
    TILED(stem##_chunks_narrow, Operands, Format, 64, CHUNKS)     \
    TILED(stem##_planes_narrow, Operands, Format, 64, PLANES)     \
    TILED(stem##_ragged, Operands, Format, 64, RAGGED)

TILED_FAMILY(convolve_f32, Forward, FormatF32)
TILED_FAMILY(convolve_f16, Forward, FormatF16)
TILED_FAMILY(convolve_bf16, Forward, FormatBF16)
TILED(convolve_f64_ragged, Forward, FormatF64, 64, RAGGED)
TILED_FAMILY(filter_gradient_f32, FilterGradient, FormatF32)
TILED_FAMILY(filter_gradient_f16, FilterGradient, FormatF16)
TILED_FAMILY(filter_gradient_bf16, FilterGradient, FormatBF16)
TILED(filter_gradient_f64_ragged, FilterGradient, FormatF64, 64, RAGGED)
KERNEL(convolve_depthwise_f32, ConvolutionArgs, 256, convolution::direct<float, 1>)
KERNEL(convolve_depthwise_f64, ConvolutionArgs, 256, convolution::direct<double, 1>)
KERNEL(convolve_direct_f32, ConvolutionArgs, 256, convolution::direct<float, 4>)
KERNEL(convolve_direct_f64, ConvolutionArgs, 256, convolution::direct<double, 4>)
KERNEL(filter_gradient_direct_f32, ConvolutionArgs, 256, convolution::direct_filter_gradient<float>)
KERNEL(filter_gradient_direct_f64, ConvolutionArgs, 256,
       convolution::direct_filter_gradient<double>)
KERNEL(finish_slices_f32, ConvolutionArgs, 256, convolution::finish<float>)
KERNEL(finish_slices_f64, ConvolutionArgs, 256, convolution::finish<double>)
KERNEL(pack_filter_16, PackArgs, 256, convolution::pack<FormatF16>)
KERNEL(pack_filter_32, PackArgs, 256, convolution::pack<FormatF32>)
KERNEL(pack_filter_64, PackArgs, 256, convolution::pack<FormatF64>)

// Operators on tensors.
#include "batch_norm.h"
#include "lrn.h"
#include "pointwise.h"
#include "pooling.h"
#include "reduction.h"
#include "spatial_transformer.h"

KERNEL(pointwise_f32, PointwiseArgs, 256, pointwise<float>)
KERNEL(pointwise_f64, PointwiseArgs, 256, pointwise<double>)
KERNEL(batch_norm_f32, BatchNormArgs, 256, batch_norm<float>)
KERNEL(batch_norm_f64, BatchNormArgs, 256, batch_norm<double>)
KERNEL(reduction_f32, ReductionArgs, 256, reduction<float>)
KERNEL(reduction_f64, ReductionArgs, 256, reduction<double>)
KERNEL(pooling_f32, PoolingArgs, 256, pooling<float>)
KERNEL(pooling_f64, PoolingArgs, 256, pooling<double>)
KERNEL(pooling_gradient_f32, PoolingArgs, 256, pooling_gradient<float>)
KERNEL(pooling_gradient_f64, PoolingArgs, 256, pooling_gradient<double>)
KERNEL(lrn_f32, LrnArgs, 256, lrn<float>)
KERNEL(lrn_f64, LrnArgs, 256, lrn<double>)
KERNEL(affine_grid_f32, AffineGridArgs, 256, affine_grid<float>)
KERNEL(affine_grid_f64, AffineGridArgs, 256, affine_grid<double>)
KERNEL(sampler_f32, SamplerArgs, 256, sampler<float>)
KERNEL(sampler_f64, SamplerArgs, 256, sampler<double>)

// Sequences.
#include "ctc.h"
#include "dropout.h"
#include "rnn/cells.h"
#include "upload.h"

KERNEL(upload_words, Upload, 256, store_uploaded)
KERNEL(dropout_generator, Generator, 64, advance_generator)
KERNEL(dropout_f32, Mask, 256, apply_mask<float>)
KERNEL(dropout_f64, Mask, 256, apply_mask<double>)
KERNEL(rnn_pack_f32, Pack, 256, rnn::pack_panels<float>)
KERNEL(rnn_pack_f64, Pack, 256, rnn::pack_panels<double>)
KERNEL(rnn_forward_f32, Step, STEP_THREADS, rnn::step_forward<float>)
KERNEL(rnn_forward_f64, Step, STEP_THREADS, rnn::step_forward<double>)
KERNEL(rnn_backward_f32, Step, STEP_THREADS, rnn::step_backward<float>)
KERNEL(rnn_backward_f64, Step, STEP_THREADS, rnn::step_backward<double>)
KERNEL(rnn_rows_f32, Rows, 256, rnn::gather_rows<float>)
KERNEL(rnn_rows_f64, Rows, 256, rnn::gather_rows<double>)
KERNEL(ctc_normalise_f32, Ctc, 64, ctc::normalise<float>)
KERNEL(ctc_normalise_f64, Ctc, 64, ctc::normalise<double>)
KERNEL(ctc_lattice_f32, Ctc, 256, ctc::fill_lattice<float>)
KERNEL(ctc_lattice_f64, Ctc, 256, ctc::fill_lattice<double>)
KERNEL(ctc_gradient_f32, Ctc, 64, ctc::differentiate<float>)
KERNEL(ctc_gradient_f64, Ctc, 64, ctc::differentiate<double>)
