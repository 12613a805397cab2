//! Converts AMD's arguments to NVIDIA's, and NVIDIA's statuses to AMD's.

use shimforge_rocm::hipblaslt::*;
use shimforge_rocm::rocblas::*;

use crate::cublas::*;
use crate::handle::{Handle, Scalar};

/// Replaces an enum value that AMD does not define, so that cuBLAS refuses it too.
const INVALID: i32 = -2;

pub(crate) trait ToCuda<T> {
    fn to_cuda(self) -> T;
}

macro_rules! conversions {
    ($([$($generic:ident),*] $from:ty => $to:ty, |$value:ident| $body:expr;)*) => {$(
        impl<$($generic),*> ToCuda<$to> for $from {
            fn to_cuda(self) -> $to {
                let $value = self;
                $body
            }
        }
    )*};
}

macro_rules! unchanged {
    ($($ty:ty),*) => { conversions! { $([] $ty => $ty, |same| same;)* } };
}

unchanged!(i32, i64, u64, usize, cublasComputeType_t, cublasGemmAlgo_t, cudaDataType);
unchanged!(cublasPointerMode_t, cublasAtomicsMode_t, cublasMath_t, cublasLtMatmulDescAttributes_t);
unchanged!(cublasLtMatrixLayoutAttribute_t, cublasLtMatmulPreferenceAttributes_t);

conversions! {
    [A, B] *const A => *const B, |pointer| pointer.cast();
    [A, B] *mut A => *mut B, |pointer| pointer.cast();
    [A, B] *mut A => *const B, |pointer| pointer.cast_const().cast();
    [] rocblas_operation => cublasOperation_t, |value| match value {
        rocblas_operation_none => CUBLAS_OP_N,
        rocblas_operation_transpose => CUBLAS_OP_T,
        rocblas_operation_conjugate_transpose => CUBLAS_OP_C,
        _ => cublasOperation_t(INVALID),
    };
    [] rocblas_fill => cublasFillMode_t, |value| match value {
        rocblas_fill_lower => CUBLAS_FILL_MODE_LOWER,
        rocblas_fill_upper => CUBLAS_FILL_MODE_UPPER,
        _ => cublasFillMode_t(INVALID),
    };
    [] rocblas_diagonal => cublasDiagType_t, |value| match value {
        rocblas_diagonal_non_unit => CUBLAS_DIAG_NON_UNIT,
        rocblas_diagonal_unit => CUBLAS_DIAG_UNIT,
        _ => cublasDiagType_t(INVALID),
    };
    [] rocblas_side => cublasSideMode_t, |value| match value {
        rocblas_side_left => CUBLAS_SIDE_LEFT,
        rocblas_side_right => CUBLAS_SIDE_RIGHT,
        _ => cublasSideMode_t(INVALID),
    };
    [] rocblas_datatype => cudaDataType, |value| match value {
        rocblas_datatype_f16_r => CUDA_R_16F,
        rocblas_datatype_bf16_r => CUDA_R_16BF,
        rocblas_datatype_f32_r => CUDA_R_32F,
        rocblas_datatype_f64_r => CUDA_R_64F,
        rocblas_datatype_f32_c => CUDA_C_32F,
        rocblas_datatype_f64_c => CUDA_C_64F,
        rocblas_datatype_i8_r => CUDA_R_8I,
        rocblas_datatype_i32_r => CUDA_R_32I,
        _ => cudaDataType(INVALID),
    };
    [] hipDataType => cudaDataType, |value| cudaDataType(value.0);
    [T] &Scalar => *const T, |scalar| match scalar {
        Scalar::Host(copy) => std::ptr::from_ref(copy).cast(),
        Scalar::Device(pointer) => pointer.cast(),
    };
    [] &Handle => cublasHandle_t, |handle| handle.cublas;
}

/// A status of NVIDIA's other than success.
pub struct Refusal(pub cublasStatus_t);

pub(crate) fn checked(status: cublasStatus_t) -> Result<(), Refusal> {
    if status == CUBLAS_STATUS_SUCCESS { Ok(()) } else { Err(Refusal(status)) }
}

impl From<Refusal> for rocblas_status {
    fn from(Refusal(status): Refusal) -> Self {
        match status {
            CUBLAS_STATUS_ALLOC_FAILED => rocblas_status_memory_error,
            CUBLAS_STATUS_INVALID_VALUE => rocblas_status_invalid_size,
            CUBLAS_STATUS_NOT_SUPPORTED => rocblas_status_not_implemented,
            _ => rocblas_status_internal_error,
        }
    }
}

impl From<Refusal> for hipblasStatus_t {
    fn from(Refusal(status): Refusal) -> Self {
        match status {
            CUBLAS_STATUS_NOT_INITIALIZED => HIPBLAS_STATUS_NOT_INITIALIZED,
            CUBLAS_STATUS_ALLOC_FAILED => HIPBLAS_STATUS_ALLOC_FAILED,
            CUBLAS_STATUS_INVALID_VALUE => HIPBLAS_STATUS_INVALID_VALUE,
            CUBLAS_STATUS_NOT_SUPPORTED => HIPBLAS_STATUS_NOT_SUPPORTED,
            _ => HIPBLAS_STATUS_INTERNAL_ERROR,
        }
    }
}
