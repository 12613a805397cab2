//! hipBLASLt, implemented on cuBLASLt. It finds no algorithm where a Radeon's hipBLASLt has no
//! kernel.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};

use shimforge_rocm::hip::hipStream_t;
use shimforge_rocm::hipblaslt::{self, *};

use crate::cublas::*;
use crate::libraries::cublas;

type Status = hipblasStatus_t;

/// NVIDIA's algorithms depend on the operands' alignment and AMD's do not. The heuristic query
/// assumes this alignment, and for a GEMM with less, cuBLASLt chooses an algorithm again.
const ALIGNMENT: u32 = 16;

struct Layout {
    cublas: cublasLtMatrixLayout_t,
    element: hipDataType,
    is_empty: bool,
}

struct Operation {
    cublas: cublasLtMatmulDesc_t,
    compute: hipblasComputeType_t,
    epilogue: hipblasLtEpilogue_t,
    bias: usize,
    aux: usize,
}

/// # Safety
/// `pointer` must be null, or a live `T` that this module boxed.
unsafe fn live<'a, T, Opaque>(pointer: *mut Opaque) -> Result<&'a mut T, Status> {
    // SAFETY: the caller vouches for the pointer.
    unsafe { pointer.cast::<T>().as_mut() }.ok_or(HIPBLAS_STATUS_INVALID_VALUE)
}

/// # Safety
/// `value` must be null or hold `size` bytes.
unsafe fn read<T>(value: *const c_void, size: usize) -> Result<T, Status> {
    if value.is_null() || size < size_of::<T>() {
        return Err(HIPBLAS_STATUS_INVALID_VALUE);
    }
    // SAFETY: it holds at least a `T`, and every `T` here is an integer.
    Ok(unsafe { value.cast::<T>().read_unaligned() })
}

/// AMD's algorithm struct is too small to hold NVIDIA's, so it holds the address of a copy that is
/// never freed.
fn lasting(algorithm: [u64; 8]) -> &'static [u64; 8] {
    static SEEN: Mutex<BTreeSet<&'static [u64; 8]>> = Mutex::new(BTreeSet::new());
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    let copy = seen.get(&algorithm).copied().unwrap_or_else(|| Box::leak(Box::new(algorithm)));
    seen.insert(copy);
    copy
}

/// Whether hipBLASLt on `gfx` has kernels for this GEMM. The limits are those of the reference
/// device, which takes them from AMD's kernel lists.
fn has_kernels(gfx: &str, operation: &Operation, [a, b, c, d]: [hipDataType; 4]) -> bool {
    let is_fp8 = |element| matches!(element, HIP_R_8F_E4M3 | HIP_R_8F_E5M2);
    let (is_gfx12, epilogue) = (gfx.starts_with("gfx12"), operation.epilogue);
    let has_types = match (operation.compute, a) {
        (HIPBLAS_COMPUTE_32F, _) if is_fp8(a) => is_fp8(b) && is_gfx12,
        (HIPBLAS_COMPUTE_32F, HIP_R_32F | HIP_R_16F | HIP_R_16BF)
        | (HIPBLAS_COMPUTE_32F_FAST_TF32, HIP_R_32F)
        | (HIPBLAS_COMPUTE_32F_FAST_16F, HIP_R_16F)
        | (HIPBLAS_COMPUTE_32F_FAST_16BF, HIP_R_16BF) => b == a && (d == a || d == HIP_R_32F),
        (HIPBLAS_COMPUTE_64F, HIP_R_64F) => b == a && epilogue == HIPBLASLT_EPILOGUE_DEFAULT,
        (HIPBLAS_COMPUTE_32I, HIP_R_8I) => b == a,
        _ => false,
    };
    // No Radeon has kernels for the gradient epilogues. AMD's auxiliary output for ReLU is not
    // NVIDIA's bit mask.
    let has_epilogue = match epilogue {
        HIPBLASLT_EPILOGUE_DEFAULT | HIPBLASLT_EPILOGUE_BIAS => true,
        HIPBLASLT_EPILOGUE_RELU | HIPBLASLT_EPILOGUE_RELU_BIAS => true,
        HIPBLASLT_EPILOGUE_GELU | HIPBLASLT_EPILOGUE_GELU_BIAS => true,
        HIPBLASLT_EPILOGUE_GELU_AUX => a == HIP_R_16F,
        _ => false,
    };
    has_types && has_epilogue && (c == d || is_fp8(a)) && (is_gfx12 || gfx.starts_with("gfx11"))
}

macro_rules! renumbered {
    ($attribute:expr; $($from:ident => $to:ident,)*) => {
        match $attribute {
            $($from => $to,)*
            _ => return Err(HIPBLAS_STATUS_INVALID_VALUE),
        }
    };
}

exports! { hipblaslt, Status;
    fn hipblasLtCreate(handle: *mut hipblasLtHandle_t) {
        Ok(cublas!(cublasLtCreate(handle))?)
    }

    fn hipblasLtDestroy(handle: hipblasLtHandle_t) {
        Ok(cublas!(cublasLtDestroy(handle))?)
    }

    fn hipblasLtMatrixLayoutCreate(
        out: *mut hipblasLtMatrixLayout_t, element: hipDataType, rows: u64, cols: u64, ld: i64,
    ) {
        let out = out.as_mut().ok_or(HIPBLAS_STATUS_INVALID_VALUE)?;
        let mut layout = Layout { cublas: null_mut(), element, is_empty: rows == 0 || cols == 0 };
        cublas!(cublasLtMatrixLayoutCreate(&raw mut layout.cublas, element, rows, cols, ld))?;
        *out = Box::into_raw(Box::new(layout)).cast();
        Ok(())
    }

    fn hipblasLtMatrixLayoutDestroy(layout: hipblasLtMatrixLayout_t) {
        let layout = Box::<Layout>::from_raw(live(layout)?);
        Ok(cublas!(cublasLtMatrixLayoutDestroy(layout.cublas))?)
    }

    fn hipblasLtMatrixLayoutSetAttribute(
        layout: hipblasLtMatrixLayout_t, attribute: hipblasLtMatrixLayoutAttribute_t,
        value: *const c_void, size: usize,
    ) {
        let layout: &Layout = live(layout)?;
        let attribute = renumbered! { attribute;
            HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT => CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
            HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET
                => CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
        };
        Ok(cublas!(cublasLtMatrixLayoutSetAttribute(layout.cublas, attribute, value, size))?)
    }

    fn hipblasLtMatmulDescCreate(
        out: *mut hipblasLtMatmulDesc_t, compute: hipblasComputeType_t, scale: hipDataType,
    ) {
        let out = out.as_mut().ok_or(HIPBLAS_STATUS_INVALID_VALUE)?;
        let epilogue = HIPBLASLT_EPILOGUE_DEFAULT;
        let mut operation = Operation { cublas: null_mut(), compute, epilogue, bias: 0, aux: 0 };
        // A Radeon has no reduced-precision mode for f32, so the `FAST` compute types use full f32.
        let twin = match compute {
            HIPBLAS_COMPUTE_32I => CUBLAS_COMPUTE_32I,
            HIPBLAS_COMPUTE_64F => CUBLAS_COMPUTE_64F,
            _ => CUBLAS_COMPUTE_32F,
        };
        cublas!(cublasLtMatmulDescCreate(&raw mut operation.cublas, twin, scale))?;
        *out = Box::into_raw(Box::new(operation)).cast();
        Ok(())
    }

    fn hipblasLtMatmulDescDestroy(operation: hipblasLtMatmulDesc_t) {
        let operation = Box::<Operation>::from_raw(live(operation)?);
        Ok(cublas!(cublasLtMatmulDescDestroy(operation.cublas))?)
    }

    fn hipblasLtMatmulDescSetAttribute(
        operation: hipblasLtMatmulDesc_t, attribute: hipblasLtMatmulDescAttributes_t,
        value: *const c_void, size: usize,
    ) {
        let operation: &mut Operation = live(operation)?;
        let transpose;
        let mut value = value;
        match attribute {
            HIPBLASLT_MATMUL_DESC_TRANSA | HIPBLASLT_MATMUL_DESC_TRANSB => {
                transpose = renumbered! { read(value, size)?;
                    HIPBLAS_OP_N => CUBLAS_OP_N,
                    HIPBLAS_OP_T => CUBLAS_OP_T,
                    HIPBLAS_OP_C => CUBLAS_OP_C,
                };
                value = (&raw const transpose).cast();
            }
            HIPBLASLT_MATMUL_DESC_EPILOGUE => operation.epilogue = read(value, size)?,
            HIPBLASLT_MATMUL_DESC_BIAS_POINTER => operation.bias = read(value, size)?,
            HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER => operation.aux = read(value, size)?,
            _ => {}
        }
        let attribute = renumbered! { attribute;
            HIPBLASLT_MATMUL_DESC_TRANSA => CUBLASLT_MATMUL_DESC_TRANSA,
            HIPBLASLT_MATMUL_DESC_TRANSB => CUBLASLT_MATMUL_DESC_TRANSB,
            HIPBLASLT_MATMUL_DESC_EPILOGUE => CUBLASLT_MATMUL_DESC_EPILOGUE,
            HIPBLASLT_MATMUL_DESC_POINTER_MODE => CUBLASLT_MATMUL_DESC_POINTER_MODE,
            HIPBLASLT_MATMUL_DESC_BIAS_POINTER => CUBLASLT_MATMUL_DESC_BIAS_POINTER,
            HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE => CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE,
            HIPBLASLT_MATMUL_DESC_A_SCALE_POINTER => CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
            HIPBLASLT_MATMUL_DESC_B_SCALE_POINTER => CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
            HIPBLASLT_MATMUL_DESC_C_SCALE_POINTER => CUBLASLT_MATMUL_DESC_C_SCALE_POINTER,
            HIPBLASLT_MATMUL_DESC_D_SCALE_POINTER => CUBLASLT_MATMUL_DESC_D_SCALE_POINTER,
            HIPBLASLT_MATMUL_DESC_A_SCALE_MODE => CUBLASLT_MATMUL_DESC_A_SCALE_MODE,
            HIPBLASLT_MATMUL_DESC_B_SCALE_MODE => CUBLASLT_MATMUL_DESC_B_SCALE_MODE,
            HIPBLASLT_MATMUL_DESC_AMAX_D_POINTER => CUBLASLT_MATMUL_DESC_AMAX_D_POINTER,
            HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER => CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER,
            HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD => CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD,
            HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE
                => CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE,
            HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE
                => CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE,
        };
        Ok(cublas!(cublasLtMatmulDescSetAttribute(operation.cublas, attribute, value, size))?)
    }

    fn hipblasLtMatmulPreferenceCreate(out: *mut hipblasLtMatmulPreference_t) {
        cublas!(cublasLtMatmulPreferenceCreate(out))?;
        for operand in [
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
        ] {
            let value = std::ptr::from_ref(&ALIGNMENT);
            cublas!(cublasLtMatmulPreferenceSetAttribute(*out, operand, value, size_of::<u32>()))?;
        }
        Ok(())
    }

    fn hipblasLtMatmulPreferenceDestroy(preference: hipblasLtMatmulPreference_t) {
        Ok(cublas!(cublasLtMatmulPreferenceDestroy(preference))?)
    }

    fn hipblasLtMatmulPreferenceSetAttribute(
        preference: hipblasLtMatmulPreference_t, attribute: hipblasLtMatmulPreferenceAttributes_t,
        value: *const c_void, size: usize,
    ) {
        let attribute = renumbered! { attribute;
            HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES => CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
        };
        Ok(cublas!(cublasLtMatmulPreferenceSetAttribute(preference, attribute, value, size))?)
    }

    fn hipblasLtMatmulAlgoGetHeuristic(
        handle: hipblasLtHandle_t, operation: hipblasLtMatmulDesc_t, a: hipblasLtMatrixLayout_t,
        b: hipblasLtMatrixLayout_t, c: hipblasLtMatrixLayout_t, d: hipblasLtMatrixLayout_t,
        preference: hipblasLtMatmulPreference_t, requested: i32,
        results: *mut hipblasLtMatmulHeuristicResult_t, count: *mut i32,
    ) {
        let operation: &Operation = live(operation)?;
        let layouts: [&Layout; 4] = [live(a)?, live(b)?, live(c)?, live(d)?];
        if requested < 1 || results.is_null() || count.is_null() {
            return Err(HIPBLAS_STATUS_INVALID_VALUE);
        }
        *count = 0;
        if !has_kernels(&crate::hip::gfx(), operation, layouts.map(|layout| layout.element)) {
            return Ok(());
        }
        let [a, b, c, d] = layouts.map(|layout| layout.cublas);
        let blank: cublasLtMatmulHeuristicResult_t = std::mem::zeroed();
        let mut found = vec![blank; requested as usize];
        let searched = cublas!(cublasLtMatmulAlgoGetHeuristic(
            handle, operation.cublas, a, b, c, d, preference, requested, found.as_mut_ptr(), count,
        ));
        // When hipBLASLt has no kernel for a problem, it returns success and no algorithms.
        if searched.is_err() {
            *count = 0;
        }
        for (index, theirs) in found[..*count as usize].iter().enumerate() {
            let mut ours: hipblasLtMatmulHeuristicResult_t = std::mem::zeroed();
            let address = std::ptr::from_ref(lasting(theirs.algo.data)).expose_provenance();
            ours.algo.data = (address as u128).to_le_bytes();
            ours.algo.max_workspace_bytes = theirs.workspaceSize;
            (ours.workspaceSize, ours.wavesCount) = (theirs.workspaceSize, theirs.wavesCount);
            results.add(index).write(ours);
        }
        Ok(())
    }

    fn hipblasLtMatmul(
        handle: hipblasLtHandle_t, operation: hipblasLtMatmulDesc_t, alpha: *const c_void,
        a: *const c_void, a_layout: hipblasLtMatrixLayout_t, b: *const c_void,
        b_layout: hipblasLtMatrixLayout_t, beta: *const c_void, c: *const c_void,
        c_layout: hipblasLtMatrixLayout_t, d: *mut c_void, d_layout: hipblasLtMatrixLayout_t,
        algorithm: *const hipblasLtMatmulAlgo_t, workspace: *mut c_void, workspace_size: usize,
        stream: hipStream_t,
    ) {
        let operation: &Operation = live(operation)?;
        let layouts: [&Layout; 4] =
            [live(a_layout)?, live(b_layout)?, live(c_layout)?, live(d_layout)?];
        if layouts[3].is_empty {
            return Ok(());
        }
        let addresses = a.addr() | b.addr() | c.addr() | d.addr() | operation.bias | operation.aux;
        let algorithm: *const cublasLtMatmulAlgo_t = match algorithm.as_ref() {
            Some(chosen) if addresses.is_multiple_of(ALIGNMENT as usize) => {
                std::ptr::with_exposed_provenance(u128::from_le_bytes(chosen.data) as usize)
            }
            _ => null(),
        };
        let [a_layout, b_layout, c_layout, d_layout] = layouts.map(|layout| layout.cublas);
        Ok(cublas!(cublasLtMatmul(
            handle, operation.cublas, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d,
            d_layout, algorithm, workspace, workspace_size, stream,
        ))?)
    }
}
