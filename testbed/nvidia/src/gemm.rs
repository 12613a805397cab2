//! rocBLAS's `gemm_ex` family, which has a separate output D and fewer type combinations.

use std::ffi::c_void;

use shimforge_rocm::rocblas::{self, *};

use crate::cublas::*;
use crate::handle::{Handle, Scalar};
use crate::libraries::cublas;
use crate::memory::{copy, entry};

const F16: rocblas_datatype = rocblas_datatype_f16_r;
const BF16: rocblas_datatype = rocblas_datatype_bf16_r;
const F32: rocblas_datatype = rocblas_datatype_f32_r;
const F64: rocblas_datatype = rocblas_datatype_f64_r;
const C32: rocblas_datatype = rocblas_datatype_f32_c;
const C64: rocblas_datatype = rocblas_datatype_f64_c;
const I8: rocblas_datatype = rocblas_datatype_i8_r;
const I32: rocblas_datatype = rocblas_datatype_i32_r;

/// cuBLAS's compute type, for the types of A, B, C, D and the computation that rocBLAS supports.
fn compute_type(types: [rocblas_datatype; 5]) -> Result<cublasComputeType_t, rocblas_status> {
    Ok(match types {
        [F16, F16, F16, F16, F16] => CUBLAS_COMPUTE_16F,
        [F16, F16, F16, F16, F32] | [BF16, BF16, BF16, BF16, F32] => CUBLAS_COMPUTE_32F,
        [F16, F16, F32, F32, F32] | [BF16, BF16, F32, F32, F32] => CUBLAS_COMPUTE_32F,
        [F32, F32, F32, F32, F32] | [C32, C32, C32, C32, C32] => CUBLAS_COMPUTE_32F,
        [F64, F64, F64, F64, F64] | [C64, C64, C64, C64, C64] => CUBLAS_COMPUTE_64F,
        [I8, I8, I32, I32, I32] => CUBLAS_COMPUTE_32I,
        _ => return Err(rocblas_status_not_implemented),
    })
}

fn size_of_element(datatype: rocblas_datatype) -> i64 {
    match datatype {
        F16 | BF16 => 2,
        F64 | C32 => 8,
        C64 => 16,
        _ => 4,
    }
}

/// C or D: a matrix, or with no stride an array of pointers to matrices.
struct Output {
    address: *const c_void,
    ld: i64,
    stride: Option<i64>,
}

impl Output {
    /// # Safety
    /// The batch must have this member.
    unsafe fn member(
        &self,
        index: i64,
        size: i64,
        handle: &Handle,
    ) -> Result<*mut c_void, rocblas_status> {
        if let Some(stride) = self.stride {
            return Ok(self
                .address
                .wrapping_byte_offset((index * stride * size) as isize)
                .cast_mut());
        }
        // SAFETY: the array has this entry.
        unsafe { entry(self.address, index, handle) }
    }
}

/// Checks what cuBLAS will not see, and copies C to D, where cuBLAS then works in place.
///
/// # Safety
/// The arguments must be those of a valid rocBLAS call.
unsafe fn prepare(
    handle: &Handle,
    [m, n, batch]: [i64; 3],
    beta: &Scalar,
    (c, d): (Output, Output),
    types: [rocblas_datatype; 5],
) -> Result<cublasComputeType_t, rocblas_status> {
    let in_place = c.address == d.address;
    if m.min(n).min(batch) < 0 || c.ld < m || d.ld < m || (in_place && c.ld != d.ld) {
        return Err(rocblas_status_invalid_size);
    }
    let mut compute = compute_type(types)?;
    // In a small 16-bit GEMM, cuBLAS's fast kernels may round A·B before they add C. rocBLAS rounds
    // only once.
    if compute == CUBLAS_COMPUTE_32F && size_of_element(types[3]) == 2 && !beta.is_known_zero() {
        compute = CUBLAS_COMPUTE_32F_PEDANTIC;
    }
    if in_place || m == 0 || n == 0 || beta.is_known_zero() {
        return Ok(compute);
    }
    let size = size_of_element(types[3]);
    // SAFETY: C and D hold `batch` m-by-n matrices.
    unsafe {
        for index in 0..batch {
            let (from, to) = (c.member(index, size, handle)?, d.member(index, size, handle)?);
            copy(to, d.ld * size, from, c.ld * size, [m * size, n], handle)?;
        }
    }
    Ok(compute)
}

/// `strides` and `batch` name the parameters that only some forms have.
macro_rules! gemm {
    ($([
        $name:ident => $twin:ident, $int:ty, stride $default:expr
        $(, strides $sa:ident $sb:ident $sc:ident $sd:ident)? $(; batch $batch:ident)?
    ])*) => {
        exports! { rocblas, rocblas_status; $(
            fn $name(
                handle: rocblas_handle, trans_a: rocblas_operation, trans_b: rocblas_operation,
                m: $int, n: $int, k: $int, alpha: *const c_void,
                a: *const c_void, a_type: rocblas_datatype, lda: $int, $($sa: i64,)?
                b: *const c_void, b_type: rocblas_datatype, ldb: $int, $($sb: i64,)?
                beta: *const c_void,
                c: *const c_void, c_type: rocblas_datatype, ldc: $int, $($sc: i64,)?
                d: *mut c_void, d_type: rocblas_datatype, ldd: $int, $($sd: i64,)?
                $($batch: $int,)? compute: rocblas_datatype, _algo: rocblas_gemm_algo,
                _solution: i32, _flags: u32,
            ) {
                let handle = &*Handle::of(handle)?;
                let outputs = (
                    Output { address: c, ld: ldc as i64, stride: $default $(.and(Some($sc)))? },
                    Output { address: d, ld: ldd as i64, stride: $default $(.and(Some($sd)))? },
                );
                let sizes = [m as i64, n as i64, 1 $(* $batch as i64)?];
                let types = [a_type, b_type, c_type, d_type, compute];
                let size = size_of_element(compute) as usize;
                let alpha = Scalar::new(handle, alpha, size)?;
                let beta = Scalar::new(handle, beta, size)?;
                let compute = prepare(handle, sizes, &beta, outputs, types)?;
                // With a zero alpha, cuBLAS's 16-bit kernels read A and B, and rocBLAS does not.
                let k = if alpha.is_known_zero() && size_of_element(a_type) == 2 { 0 } else { k };
                // Unlike cuBLAS, rocBLAS takes a leading dimension of 0 for an empty matrix.
                Ok(cublas!($twin(
                    handle, trans_a, trans_b, m, n, k, &alpha,
                    a, a_type, lda.max(1), $($sa,)?
                    b, b_type, ldb.max(1), $($sb,)?
                    &beta, d, d_type, ldd.max(1), $($sd,)?
                    $($batch,)? compute, CUBLAS_GEMM_DEFAULT,
                ))?)
            }
        )* }
    };
}

gemm! {
    [rocblas_gemm_ex => cublasGemmEx, i32, stride Some(0)]
    [rocblas_gemm_ex_64 => cublasGemmEx_64, i64, stride Some(0)]
    [rocblas_gemm_batched_ex => cublasGemmBatchedEx, i32, stride None; batch count]
    [rocblas_gemm_batched_ex_64 => cublasGemmBatchedEx_64, i64, stride None; batch count]
    [rocblas_gemm_strided_batched_ex => cublasGemmStridedBatchedEx, i32, stride Some(0),
        strides stride_a stride_b stride_c stride_d; batch count]
    [rocblas_gemm_strided_batched_ex_64 => cublasGemmStridedBatchedEx_64, i64, stride Some(0),
        strides stride_a stride_b stride_c stride_d; batch count]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn combinations_that_only_cublas_has_are_refused() {
        assert_eq!(compute_type([F16, F16, F32, F32, F32]), Ok(CUBLAS_COMPUTE_32F));
        assert_eq!(compute_type([I8, I8, F32, F32, F32]), Err(rocblas_status_not_implemented));
    }
}
