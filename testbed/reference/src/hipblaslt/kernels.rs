//! Which problems hipBLASLt has a kernel for, as its heuristic answers on each Radeon.

use std::hash::{DefaultHasher, Hash, Hasher};

use shimforge_rocm::hipblaslt::*;

use crate::gpu::Gpu;
use crate::math::Kind::{self, *};
use crate::math::Op;

/// What the real heuristic usually picks on RDNA, whatever the size: a tiny tile for f32 and f64,
/// and a proper one with matrix instructions for the narrower types.
pub(super) const KERNEL_NAMES: [&str; 2] =
    ["Cijk_Ailk_Bljk_imitation_MT8x8x8_SN", "Cijk_Ailk_Bljk_imitation_MT96x96x32_MI16x16x1_SN"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Activation {
    None,
    Relu,
    Gelu,
    Swish,
    Clamp,
    /// Sigmoid and the gradients, which no Radeon has kernels for.
    Unavailable,
}

#[derive(Clone, Copy)]
pub(super) struct Epilogue {
    pub activation: Activation,
    pub bias: bool,
    /// Whether the values before the activation are stored too. Even for ReLU they are values, and
    /// not a bit mask.
    pub aux: bool,
}

impl Epilogue {
    pub(super) fn new(epilogue: hipblasLtEpilogue_t) -> Self {
        use Activation::*;
        let (activation, bias, aux) = match epilogue {
            HIPBLASLT_EPILOGUE_BIAS => (None, true, false),
            HIPBLASLT_EPILOGUE_RELU => (Relu, false, false),
            HIPBLASLT_EPILOGUE_RELU_BIAS => (Relu, true, false),
            HIPBLASLT_EPILOGUE_RELU_AUX => (Relu, false, true),
            HIPBLASLT_EPILOGUE_RELU_AUX_BIAS => (Relu, true, true),
            HIPBLASLT_EPILOGUE_GELU => (Gelu, false, false),
            HIPBLASLT_EPILOGUE_GELU_BIAS => (Gelu, true, false),
            HIPBLASLT_EPILOGUE_GELU_AUX => (Gelu, false, true),
            HIPBLASLT_EPILOGUE_GELU_AUX_BIAS => (Gelu, true, true),
            HIPBLASLT_EPILOGUE_SWISH_EXT => (Swish, false, false),
            HIPBLASLT_EPILOGUE_SWISH_BIAS_EXT => (Swish, true, false),
            HIPBLASLT_EPILOGUE_CLAMP_EXT => (Clamp, false, false),
            HIPBLASLT_EPILOGUE_CLAMP_BIAS_EXT => (Clamp, true, false),
            HIPBLASLT_EPILOGUE_CLAMP_AUX_EXT => (Clamp, false, true),
            HIPBLASLT_EPILOGUE_CLAMP_AUX_BIAS_EXT => (Clamp, true, true),
            HIPBLASLT_EPILOGUE_SIGMOID_EXT
            | HIPBLASLT_EPILOGUE_SIGMOID_BIAS_EXT
            | HIPBLASLT_EPILOGUE_DGELU
            | HIPBLASLT_EPILOGUE_DGELU_BGRAD
            | HIPBLASLT_EPILOGUE_BGRADA
            | HIPBLASLT_EPILOGUE_BGRADB => (Unavailable, false, false),
            // An unknown value, such as one of cuBLASLt's, is not an error: it selects no epilogue.
            _ => (None, false, false),
        };
        Self { activation, bias, aux }
    }
}

/// The properties of a GEMM that decide whether there is a kernel for it. Its sizes do not matter.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub ops: [Op; 2],
    pub a: Kind,
    pub b: Kind,
    /// The type of both C and D.
    pub output: Kind,
    pub compute: hipblasComputeType_t,
    pub epilogue: Epilogue,
    pub bias: Kind,
    pub aux: Kind,
    pub alpha_vector: bool,
    /// Whether any of the A, B, C and D scales is given.
    pub scaled: bool,
    /// Whether the A and B scales are vectors, along the rows and columns of D.
    pub vector_scales: bool,
}

impl Request {
    /// The type of the accumulator, of alpha and of beta.
    pub(super) fn accumulator(&self) -> Kind {
        match self.compute {
            HIPBLAS_COMPUTE_64F => F64,
            HIPBLAS_COMPUTE_32I => I32,
            _ => F32,
        }
    }

    pub(super) fn has_kernel(&self, gpu: &Gpu) -> bool {
        let gfx12 = gpu.major() == 12;
        let Epilogue { activation, bias, aux } = self.epilogue;
        let plain = activation == Activation::None && !self.alpha_vector;
        let computes = |fast| self.compute == HIPBLAS_COMPUTE_32F || self.compute == fast;
        let float_bias = !bias || matches!(self.bias, F16 | Bf16 | F32);
        let own_bias = !bias || self.bias == F32 || self.bias == self.a;
        let types = match (self.a, self.b, self.output) {
            (F32, F32, F32) => computes(HIPBLAS_COMPUTE_32F_FAST_TF32) && own_bias,
            (F64, F64, F64) => self.compute == HIPBLAS_COMPUTE_64F && plain && !bias,
            (F16, F16, F16 | F32) => computes(HIPBLAS_COMPUTE_32F_FAST_16F) && own_bias,
            (Bf16, Bf16, Bf16 | F32) => {
                computes(HIPBLAS_COMPUTE_32F_FAST_16BF) && (own_bias || gfx12 && float_bias)
            }
            (I8, I8, I8 | I32) => self.compute == HIPBLAS_COMPUTE_32I && !bias,
            (E4m3 | E5m2, E4m3 | E5m2, E4m3 | E5m2 | F16 | Bf16 | F32) => {
                gfx12 && self.compute == HIPBLAS_COMPUTE_32F && float_bias
            }
            _ => false,
        };
        let stores_aux = [self.output, self.aux] == [self.a; 2]
            && if gfx12 { self.a == F16 && !bias } else { matches!(self.a, F16 | Bf16) };
        let takes_vectors = (self.a, self.b, self.output) == (E4m3, E4m3, Bf16)
            && self.ops == [Op::Transpose, Op::None];
        gpu.has_hipblaslt()
            && types
            && activation != Activation::Unavailable
            && (!aux || stores_aux)
            && (!self.scaled || self.a.is_fp8())
            && (!self.vector_scales || takes_vectors)
    }

    /// The index of its kernel in [`KERNEL_NAMES`].
    pub(super) fn kernel(&self) -> u8 {
        (!matches!(self.a, F32 | F64)).into()
    }

    /// A hash that differs between requests whose kernels are not interchangeable.
    pub(super) fn family(&self, gpu: &Gpu) -> u64 {
        let mut hasher = DefaultHasher::new();
        let types = (self.a, self.b, self.output, self.accumulator());
        (gpu.gfx(), self.ops, types, self.epilogue.aux, self.scaled, self.vector_scales)
            .hash(&mut hasher);
        hasher.finish()
    }
}
