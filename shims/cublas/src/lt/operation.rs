//! Turns a matmul's five descriptors into one problem, with cuBLASLt's checks.

use super::attributes::{MATMUL, SYNC_COUNTERS};
use super::descriptor::Descriptor;
use super::matrix::Matrix;
use crate::cuda::*;
use crate::gemm::problem::{self, Epilogue, Extras, Fusion, Gemm, Layout, Problem, Scalars};
use crate::pointer::Ptr;
use crate::status::{Error, Result, ensure_supported, ensure_valid};
use crate::types::{ComputeType, DataType, Operation, Type};

pub(super) struct Matmul {
    pub problem: Problem,
    pub extras: Extras,
    /// A, B, C and D.
    pub matrices: [Matrix; 4],
    /// Whether the pointer mode says that beta is zero, whatever is passed for it.
    pub ignores_beta: bool,
}

/// The type of alpha and beta, if cuBLASLt has a GEMM of these types.
pub(super) fn check_types(
    compute: ComputeType,
    scale: DataType,
    [a, b, c, d]: [Type; 4],
) -> Result<Type> {
    use Type::*;
    let precision = problem::precision(compute)?;
    let wanted = if a.is_fp8() && b.is_fp8() {
        let paired = if d.is_fp8() { c.is_half() || c == d } else { c == d };
        ensure_valid(paired, "C's type does not go with D's")?;
        ensure_supported(
            precision == F32 && (d.is_fp8() || d.accumulator() == F32),
            "FP8 has no such GEMM",
        )?;
        F32
    } else {
        ensure_valid(a == b && c == d, "A and B, or C and D, differ in type")?;
        if (precision, a, d) == (I32, I8, I8) { F32 } else { problem::scale_type(precision, a, d)? }
    };
    ensure_valid(Type::parse(scale) == Ok(wanted), "the scale type does not go with the others")?;
    Ok(wanted)
}

impl Matmul {
    /// Without a layout of its own, C has D's.
    pub(super) fn read(descriptor: Ptr, [a, b, c, d]: [Ptr; 4]) -> Result<Self> {
        let descriptor = MATMUL.open(descriptor)?;
        let word = |attribute: cublasLtMatmulDescAttributes_t| descriptor.word(attribute.0);
        let own_c = (!c.is_null() && c != d).then(|| Matrix::read(c, true)).transpose()?;
        let (a, b, d) = (Matrix::read(a, false)?, Matrix::read(b, false)?, Matrix::read(d, false)?);
        let matrices = [a, b, own_c.unwrap_or(d), d];
        let [a, b, c, d] = &matrices;
        let operation = |attribute| Operation::parse(cublasOperation_t(word(attribute)));
        let ((m, k), layout_a) = a.under(operation(CUBLASLT_MATMUL_DESC_TRANSA)?);
        let ((inner, n), layout_b) = b.under(operation(CUBLASLT_MATMUL_DESC_TRANSB)?);
        ensure_supported(
            operation(CUBLASLT_MATMUL_DESC_TRANSC)? == Operation::NONE,
            "C cannot be transposed",
        )?;
        let agree =
            k == inner && [c, d].iter().all(|result| (result.rows, result.columns) == (m, n));
        ensure_valid(agree, "the matrices' shapes do not agree")?;
        ensure_valid(matrices.iter().all(|x| x.batch == d.batch), "the batch counts differ")?;
        ensure_valid(matrices.iter().all(|x| x.indirect == d.indirect), "the batch modes differ")?;

        let compute = cublasComputeType_t(word(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE));
        let scale = cudaDataType(word(CUBLASLT_MATMUL_DESC_SCALE_TYPE));
        let scale =
            check_types(compute, scale, [a.layout.ty, b.layout.ty, c.layout.ty, d.layout.ty])?;
        let mode = cublasLtPointerMode_t(word(CUBLASLT_MATMUL_DESC_POINTER_MODE));
        let ignores_beta = mode == CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO;
        let scalars = match mode {
            CUBLASLT_POINTER_MODE_HOST => Scalars::Host,
            CUBLASLT_POINTER_MODE_DEVICE => Scalars::Device,
            CUBLASLT_POINTER_MODE_DEVICE_VECTOR => Scalars::DeviceVectors,
            CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO
            | CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST => Scalars::AlphaVector,
            _ => return Err(Error::invalid("there is no such pointer mode")),
        };
        ensure_attributes_supported(&descriptor)?;

        let (batch, indirect) = (d.batch, d.indirect);
        let (a, b, c, d) = (layout_a, layout_b, c.layout, d.layout);
        let problem = Problem { m, n, k, batch, a, b, c, d, scale, scalars, indirect };
        Ok(Self { problem, extras: extras(&descriptor, &problem)?, matrices, ignores_beta })
    }

    /// AMD's libraries write only column-major results, which a row-major one is when transposed.
    /// Anything indexed by D's rows would be transposed too, so such problems stay as they are.
    pub(super) fn orient(&self, gemm: Gemm) -> Gemm {
        let (problem, fusion) = (&gemm.problem, &self.extras.fusion);
        let goes_by_rows = fusion.epilogue.adds_bias()
            || fusion.epilogue.writes_bias()
            || fusion.epilogue.uses_aux()
            || fusion.scaled != [false; 5]
            || !matches!(problem.scalars, Scalars::Host | Scalars::Device);
        if problem.d.op.transposed && !goes_by_rows { gemm.transposed() } else { gemm }
    }
}

/// Attributes that would change the result, and that no route has. The rest are only hints.
#[inline(always)]
fn ensure_attributes_supported(descriptor: &Descriptor) -> Result<()> {
    let fill = descriptor.word(CUBLASLT_MATMUL_DESC_FILL_MODE.0);
    ensure_supported(fill == CUBLAS_FILL_MODE_FULL.0, "no route writes only a triangle of D")?;
    ensure_supported(
        descriptor.leaves_unset(&SYNC_COUNTERS),
        "no route synchronises through counters",
    )?;
    let strides =
        [CUBLASLT_MATMUL_DESC_ALPHA_BATCH_STRIDE.0, CUBLASLT_MATMUL_DESC_BETA_BATCH_STRIDE.0];
    let refusal = "no route takes a scalar for each member of a batch";
    ensure_supported(descriptor.leaves_unset(&strides), refusal)?;
    let scaling = [
        CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_POINTER.0,
        CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_AMAX_POINTER.0,
        CUBLASLT_MATMUL_DESC_C_SCALE_MODE.0,
        CUBLASLT_MATMUL_DESC_D_SCALE_MODE.0,
        CUBLASLT_MATMUL_DESC_D_OUT_SCALE_POINTER.0,
    ];
    ensure_supported(descriptor.leaves_unset(&scaling), "no route has this kind of scaling")
}

#[inline(always)]
fn extras(descriptor: &Descriptor, problem: &Problem) -> Result<Extras> {
    let integer = |attribute: cublasLtMatmulDescAttributes_t| descriptor.integer(attribute.0);
    let stride = |attribute| if problem.batch > 1 { integer(attribute) } else { 0 };
    let type_or = |attribute, default| match integer(attribute) {
        -1 => Ok(default),
        given => Type::parse(cudaDataType(given as i32)),
    };
    let epilogue =
        Epilogue::parse(cublasLtEpilogue_t(integer(CUBLASLT_MATMUL_DESC_EPILOGUE) as i32))?;
    let mut extras = Extras { fusion: Fusion { epilogue, ..Extras::NONE.fusion }, ..Extras::NONE };
    let (fusion, fp8) = (&mut extras.fusion, problem.a.ty.is_fp8());

    if epilogue.adds_bias() || epilogue.writes_bias() {
        let usual = match problem.d.ty {
            Type::I8 => problem.scale,
            Type::F32 if fp8 => Type::BF16,
            Type::E4M3 | Type::E5M2 => {
                Some(problem.c.ty).filter(|c| c.is_half()).unwrap_or(Type::BF16)
            }
            same => same,
        };
        fusion.bias_type = type_or(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, usual)?;
        fusion.bias_stride = stride(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE);
        extras.bias = descriptor.pointer(CUBLASLT_MATMUL_DESC_BIAS_POINTER.0);
    }
    if epilogue.uses_aux() {
        let ld = integer(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD);
        let stride = stride(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE);
        ensure_valid(ld >= problem.m, "the auxiliary buffer's leading dimension is too small")?;
        let in_bytes = !epilogue.uses_mask() || (ld % 8 == 0 && stride % 8 == 0);
        ensure_valid(in_bytes, "the ReLU mask's strides are not whole bytes")?;
        let ty = type_or(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE, problem.d.ty)?;
        fusion.aux = Layout { ty, op: Operation::NONE, ld, stride };
        extras.aux = descriptor.pointer(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER.0);
    }
    if problem.scalars == Scalars::AlphaVector {
        fusion.alpha_stride = stride(CUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE);
    }

    extras.scales = [
        descriptor.pointer(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER.0),
        descriptor.pointer(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER.0),
        descriptor.pointer(CUBLASLT_MATMUL_DESC_C_SCALE_POINTER.0),
        descriptor.pointer(CUBLASLT_MATMUL_DESC_D_SCALE_POINTER.0),
        descriptor.pointer(CUBLASLT_MATMUL_DESC_AMAX_D_POINTER.0),
    ];
    fusion.scaled = extras.scales.map(|scale| !scale.is_null());
    ensure_valid(fp8 || fusion.scaled == [false; 5], "scale pointers go only with FP8")?;
    let mode_a = descriptor.word(CUBLASLT_MATMUL_DESC_A_SCALE_MODE.0);
    let mode_b = descriptor.word(CUBLASLT_MATMUL_DESC_B_SCALE_MODE.0);
    fusion.outer_scales = match [mode_a, mode_b].map(cublasLtMatmulMatrixScale_t) {
        [CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F, CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F] => false,
        [
            CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F,
            CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F,
        ] => true,
        _ => return Err(Error::unsupported("no route has scales for blocks of a matrix")),
    };
    Ok(extras)
}
