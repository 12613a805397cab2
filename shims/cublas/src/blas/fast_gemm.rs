//! The fast path: a GEMM that goes from its export straight to rocBLAS, with no session.
//!
//! It is enabled while the handle has the settings with which this thread's last call on it went
//! straight to rocBLAS. An unusual call, or one that rocBLAS refuses, is left to the full path,
//! which checks every argument and gives the reason. `None` means that nothing was done.

use std::mem::MaybeUninit;

use half::f16;
use shimforge_rocm::kernel_name::is_large;
use shimforge_rocm::rocblas::*;

use crate::backend::rocblas::{Arguments, Stride};
use crate::batch::MAX_BATCH;
use crate::cuda::*;
use crate::gemm::{MAX_COLUMNS, SHORT_K, rounds_bf16_products};
use crate::handle::Handle;
use crate::pointer::Ptr;
use shimforge_common::amd::AmdStatus;
use crate::status::{Outcome, Route};
use crate::types::{ComputeType, DataType, Op, Type};
use crate::backend::rocblas::Form;
use crate::form;

/// rocBLAS checks the leading dimensions of a GEMM that is not empty just as cuBLAS does. A large
/// GEMM may have a better route, and one with a long k may want scratch.
#[inline(always)]
fn enter(
    handle: Handle, [transa, transb]: [Op; 2], [m, n, k]: [i64; 3], count: i64,
) -> Option<(rocblas_handle, rocblas_operation, rocblas_operation)> {
    let rocblas = handle.state().ok()?.try_fast_path()?;
    let known = |op: Op| (CUBLAS_OP_N.0..=CUBLAS_OP_C.0).contains(&op.0);
    // Both libraries number N, T and C in that order.
    let convert = |op: Op| rocblas_operation(op.0.wrapping_add(rocblas_operation_none.0));
    let fits = m > 0 && (1..=SHORT_K).contains(&k)
        && (1..=MAX_COLUMNS).contains(&n) && (1..=MAX_BATCH).contains(&count);
    (known(transa) && known(transb) && fits && !is_large([m, n, k, count]))
        .then_some((rocblas, convert(transa), convert(transb)))
}

#[inline(always)]
fn call(form: &Form, rocblas: rocblas_handle, arguments: impl Arguments) -> Option<Outcome> {
    let status = arguments.call(form, false, rocblas).ok()?;
    if status == rocblas_status_success { Some(Ok(Route::Rocblas)) } else { after_failure(status) }
}

/// Only a call that rocBLAS did not start may be tried again.
#[cold]
fn after_failure(status: rocblas_status) -> Option<Outcome> {
    let refusals = [
        rocblas_status_invalid_size, rocblas_status_invalid_pointer, rocblas_status_invalid_value,
        rocblas_status_not_implemented, rocblas_status_memory_error,
    ];
    (!refusals.contains(&status)).then(|| status.check().map(|()| Route::Rocblas))
}

#[inline(always)]
pub fn plain(
    handle: Handle, form: &Form, transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, lda: i64, b: Ptr, ldb: i64, beta: Ptr, c: Ptr, ldc: i64,
) -> Option<Outcome> {
    let (rocblas, opa, opb) = enter(handle, [transa, transb], [m, n, k], 1)?;
    call(form, rocblas, (opa, opb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc))
}

#[inline(always)]
pub fn batched(
    handle: Handle, form: &Form, transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, lda: i64, b: Ptr, ldb: i64, beta: Ptr, c: Ptr, ldc: i64, count: i64,
) -> Option<Outcome> {
    let (rocblas, opa, opb) = enter(handle, [transa, transb], [m, n, k], count)?;
    call(form, rocblas, (opa, opb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, count))
}

#[inline(always)]
pub fn strided(
    handle: Handle, form: &Form, transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, lda: i64, stride_a: i64, b: Ptr, ldb: i64, stride_b: i64,
    beta: Ptr, c: Ptr, ldc: i64, stride_c: i64, count: i64,
) -> Option<Outcome> {
    let (rocblas, opa, opb) = enter(handle, [transa, transb], [m, n, k], count)?;
    let (sa, sb, sc) = (Stride(stride_a), Stride(stride_b), Stride(stride_c));
    call(form, rocblas, (opa, opb, m, n, k, alpha, a, lda, sa, b, ldb, sb, beta, c, ldc, sc, count))
}

/// An f16 scalar as an f32. Nearly all are one or zero, which need neither `storage` nor a
/// conversion.
#[inline(always)]
fn widen(scalar: Ptr, storage: &mut MaybeUninit<f32>) -> Option<Ptr> {
    const ONE: u16 = f16::ONE.to_bits();
    static USUAL: [f32; 2] = [0.0, 1.0];
    let bits: u16 = scalar.read_host(0).ok()?;
    if bits != 0 && bits != ONE {
        std::hint::cold_path();
        // SAFETY: the caller keeps `storage` until rocBLAS has read the f32.
        return Some(unsafe { Ptr::of(storage.write(f16::from_bits(bits).to_f32_const())) });
    }
    // SAFETY: it is a static, and rocBLAS reads one f32.
    Some(unsafe { Ptr::of(&USUAL[usize::from(bits >> ONE.ilog2() & 1)]) })
}

/// rocBLAS's types of the inputs, the output and the accumulator, and the scalars in the
/// accumulator type. Half scalars are widened into `storage`.
#[inline(always)]
fn translate(
    [a, b, c]: [DataType; 3], compute: ComputeType, [alpha, beta]: [Ptr; 2],
    storage: &mut [MaybeUninit<f32>; 2],
) -> Option<([rocblas_datatype; 3], [Ptr; 2])> {
    let single = matches!(
        compute,
        CUBLAS_COMPUTE_32F | CUBLAS_COMPUTE_32F_FAST_TF32 | CUBLAS_COMPUTE_32F_FAST_16F
    );
    let mut scalars = [alpha, beta];
    let types = match (a, c) {
        _ if a != b => return None,
        (CUDA_R_16F, CUDA_R_16F) if single => [Type::F16, Type::F16, Type::F32],
        (CUDA_R_16F, CUDA_R_16F) if compute == CUBLAS_COMPUTE_16F => {
            scalars = [widen(alpha, &mut storage[0])?, widen(beta, &mut storage[1])?];
            [Type::F16, Type::F16, Type::F32]
        }
        (CUDA_R_16BF, CUDA_R_16BF) if single => [Type::BF16, Type::BF16, Type::F32],
        (CUDA_R_16F, CUDA_R_32F) if single => [Type::F16, Type::F32, Type::F32],
        (CUDA_R_16BF, CUDA_R_32F) if single => [Type::BF16, Type::F32, Type::F32],
        (CUDA_R_32F, CUDA_R_32F) if single => [Type::F32; 3],
        (CUDA_C_32F, CUDA_C_32F) if single => [Type::C32; 3],
        (CUDA_R_64F, CUDA_R_64F) if compute == CUBLAS_COMPUTE_64F => [Type::F64; 3],
        (CUDA_C_64F, CUDA_C_64F) if compute == CUBLAS_COMPUTE_64F => [Type::C64; 3],
        (CUDA_R_8I, CUDA_R_32I) if compute == CUBLAS_COMPUTE_32I => {
            [Type::I8, Type::I32, Type::I32]
        }
        _ => return None,
    };
    Some(([types[0].rocblas(), types[1].rocblas(), types[2].rocblas()], scalars))
}

const STANDARD: rocblas_gemm_algo = rocblas_gemm_algo_standard;

#[inline(always)]
pub fn plain_ex(
    handle: Handle, (): (), transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, a_type: DataType, lda: i64, b: Ptr, b_type: DataType, ldb: i64,
    beta: Ptr, c: Ptr, c_type: DataType, ldc: i64, compute: ComputeType, _: cublasGemmAlgo_t,
) -> Option<Outcome> {
    let (rocblas, opa, opb) = enter(handle, [transa, transb], [m, n, k], 1)?;
    let storage = &mut [MaybeUninit::uninit(); 2];
    let ([input, output, sum], [alpha, beta]) =
        translate([a_type, b_type, c_type], compute, [alpha, beta], storage)?;
    call(form!(F32, rocblas_gemm_ex), rocblas, (
        opa, opb, m, n, k, alpha, a, input, lda, b, input, ldb, beta,
        c, output, ldc, c, output, ldc, sum, STANDARD, 0_i32, 0_u32,
    ))
}

#[inline(always)]
pub fn batched_ex(
    handle: Handle, (): (), transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, a_type: DataType, lda: i64, b: Ptr, b_type: DataType, ldb: i64,
    beta: Ptr, c: Ptr, c_type: DataType, ldc: i64,
    count: i64, compute: ComputeType, _: cublasGemmAlgo_t,
) -> Option<Outcome> {
    let (rocblas, opa, opb) = enter(handle, [transa, transb], [m, n, k], count)?;
    if a_type == CUDA_R_16BF && rounds_bf16_products([m, n, k], count) {
        return None;
    }
    let storage = &mut [MaybeUninit::uninit(); 2];
    let ([input, output, sum], [alpha, beta]) =
        translate([a_type, b_type, c_type], compute, [alpha, beta], storage)?;
    call(form!(F32, rocblas_gemm_batched_ex), rocblas, (
        opa, opb, m, n, k, alpha, a, input, lda, b, input, ldb, beta,
        c, output, ldc, c, output, ldc, count, sum, STANDARD, 0_i32, 0_u32,
    ))
}

#[inline(always)]
pub fn strided_ex(
    handle: Handle, (): (), transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, a_type: DataType, lda: i64, stride_a: i64,
    b: Ptr, b_type: DataType, ldb: i64, stride_b: i64,
    beta: Ptr, c: Ptr, c_type: DataType, ldc: i64, stride_c: i64,
    count: i64, compute: ComputeType, _: cublasGemmAlgo_t,
) -> Option<Outcome> {
    let (rocblas, opa, opb) = enter(handle, [transa, transb], [m, n, k], count)?;
    if a_type == CUDA_R_16BF && rounds_bf16_products([m, n, k], count) {
        return None;
    }
    let storage = &mut [MaybeUninit::uninit(); 2];
    let ([input, output, sum], [alpha, beta]) =
        translate([a_type, b_type, c_type], compute, [alpha, beta], storage)?;
    let (sa, sb, sc) = (Stride(stride_a), Stride(stride_b), Stride(stride_c));
    call(form!(F32, rocblas_gemm_strided_batched_ex), rocblas, (
        opa, opb, m, n, k, alpha, a, input, lda, sa, b, input, ldb, sb, beta,
        c, output, ldc, sc, c, output, ldc, sc, count, sum, STANDARD, 0_i32, 0_u32,
    ))
}

const HALF: DataType = CUDA_R_16F;

/// rocBLAS's `hgemm` accumulates in f16, so the half forms take its `Ex` functions, which use f32.
#[inline(always)]
pub fn plain_half(
    handle: Handle, _: &Form, transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, lda: i64, b: Ptr, ldb: i64, beta: Ptr, c: Ptr, ldc: i64,
) -> Option<Outcome> {
    plain_ex(
        handle, (), transa, transb, m, n, k, alpha, a, HALF, lda, b, HALF, ldb,
        beta, c, HALF, ldc, CUBLAS_COMPUTE_16F, CUBLAS_GEMM_DEFAULT,
    )
}

#[inline(always)]
pub fn batched_half(
    handle: Handle, _: &Form, transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, lda: i64, b: Ptr, ldb: i64, beta: Ptr, c: Ptr, ldc: i64, count: i64,
) -> Option<Outcome> {
    batched_ex(
        handle, (), transa, transb, m, n, k, alpha, a, HALF, lda, b, HALF, ldb,
        beta, c, HALF, ldc, count, CUBLAS_COMPUTE_16F, CUBLAS_GEMM_DEFAULT,
    )
}

#[inline(always)]
pub fn strided_half(
    handle: Handle, _: &Form, transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, lda: i64, stride_a: i64, b: Ptr, ldb: i64, stride_b: i64,
    beta: Ptr, c: Ptr, ldc: i64, stride_c: i64, count: i64,
) -> Option<Outcome> {
    strided_ex(
        handle, (), transa, transb, m, n, k, alpha, a, HALF, lda, stride_a, b, HALF, ldb, stride_b,
        beta, c, HALF, ldc, stride_c, count, CUBLAS_COMPUTE_16F, CUBLAS_GEMM_DEFAULT,
    )
}

/// `SgemmEx`, which has no complex types, and `CgemmEx`, which has no others.
#[inline(always)]
pub fn mixed(
    handle: Handle, scale: Type, transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, a_type: DataType, lda: i64, b: Ptr, b_type: DataType, ldb: i64,
    beta: Ptr, c: Ptr, c_type: DataType, ldc: i64,
) -> Option<Outcome> {
    if scale.is_complex() != (c_type == CUDA_C_32F) {
        return None;
    }
    plain_ex(
        handle, (), transa, transb, m, n, k, alpha, a, a_type, lda, b, b_type, ldb,
        beta, c, c_type, ldc, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT,
    )
}

#[cfg(test)]
#[test]
fn widening_is_exact() {
    for bits in 0..=u16::MAX {
        let storage = &mut MaybeUninit::uninit();
        // SAFETY: `widen` reads one f16 at once.
        let scalar = unsafe { Ptr::of(&bits) };
        let widened = widen(scalar, storage).unwrap().read_host::<u32>(0).unwrap();
        assert_eq!(widened, f16::from_bits(bits).to_f32().to_bits(), "{bits:#x}");
    }
}
