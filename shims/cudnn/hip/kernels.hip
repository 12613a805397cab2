// Every kernel of cuDNN's code object. src/kernel/table.rs lists the same names and block sizes.
//
// It needs the headers of shims/kernels/hip, and no SDK. It also compiles for NVIDIA:
//     nvcc -x cu -std=c++17 -cubin -arch=native -I ../../kernels/hip kernels.hip

#include "grid.h"

// Convolution.
#include "convolution/direct.h"
#include "convolution/implicit_gemm.h"

#define TILED(name, Operands, Format, columns, access)                                     \
    TYPED_KERNEL(name, ConvolutionArgs, tiled::THREADS, 0, Format::SIZE == 8 ? 2 : 256 / columns) { \
        using namespace convolution;                                                       \
        implicit_gemm<Operands, Format, columns, access>(PARAMETER(ConvolutionArgs));      \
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
KERNEL(convolve_direct_f32, ConvolutionArgs, 256, convolution::direct<float>)
KERNEL(convolve_direct_f64, ConvolutionArgs, 256, convolution::direct<double>)
KERNEL(filter_gradient_direct_f32, ConvolutionArgs, 256, convolution::direct_filter_gradient<float>)
KERNEL(filter_gradient_direct_f64, ConvolutionArgs, 256, convolution::direct_filter_gradient<double>)
KERNEL(finish_slices_f32, ConvolutionArgs, 256, convolution::finish<float>)
KERNEL(finish_slices_f64, ConvolutionArgs, 256, convolution::finish<double>)
KERNEL(pack_filter_16, PackArgs, 256, convolution::pack<FormatF16>)
KERNEL(pack_filter_32, PackArgs, 256, convolution::pack<FormatF32>)
KERNEL(pack_filter_64, PackArgs, 256, convolution::pack<FormatF64>)

// Operators on tensors.
#include "pointwise.h"

KERNEL(pointwise_f32, PointwiseArgs, 256, pointwise<float>)
KERNEL(pointwise_f64, PointwiseArgs, 256, pointwise<double>)

// Sequences.
