//! rocBLAS's handle functions, and the routines that cuBLAS has with the same parameters.

use std::ffi::c_void;
use std::ptr::null_mut;

use shimforge_rocm::hip::hipStream_t;
use shimforge_rocm::rocblas::{self, *};

use crate::cublas::{cublasAtomicsMode_t, cublasPointerMode_t};
use crate::handle::{Handle, Scalar};
use crate::libraries::cublas;
use crate::memory::entry;

/// cuBLAS forgets its workspace when the stream is set. rocBLAS does not.
fn apply_stream_and_workspace(handle: &Handle) -> Result<(), rocblas_status> {
    // SAFETY: the handle is live, and the rest is what its owner passed in.
    unsafe {
        cublas!(cublasSetStream_v2(handle, handle.stream))?;
        if !handle.workspace.is_null() {
            cublas!(cublasSetWorkspace_v2(handle, handle.workspace, handle.workspace_size))?;
        }
    }
    Ok(())
}

exports! { rocblas, rocblas_status;
    fn rocblas_create_handle(out: *mut rocblas_handle) {
        let out = out.as_mut().ok_or(rocblas_status_invalid_handle)?;
        let mut handle = Box::new(Handle {
            cublas: null_mut(),
            stream: null_mut(),
            pointer_mode: rocblas_pointer_mode_host,
            workspace: null_mut(),
            workspace_size: 0,
        });
        cublas!(cublasCreate_v2(&raw mut handle.cublas))?;
        *out = Box::into_raw(handle).cast();
        Ok(())
    }

    fn rocblas_destroy_handle(handle: rocblas_handle) {
        let handle = Box::from_raw(Handle::of(handle)?);
        Ok(cublas!(cublasDestroy_v2(&*handle))?)
    }

    fn rocblas_set_stream(handle: rocblas_handle, stream: hipStream_t) {
        let handle = Handle::of(handle)?;
        handle.stream = stream;
        apply_stream_and_workspace(handle)
    }

    fn rocblas_set_workspace(handle: rocblas_handle, address: *mut c_void, size: usize) {
        let handle = Handle::of(handle)?;
        // cuBLAS cannot be asked how much workspace it needs. So if this one is too small to hold
        // anything, cuBLAS uses its own.
        handle.workspace = if size <= 1 { null_mut() } else { address };
        handle.workspace_size = size;
        apply_stream_and_workspace(handle)
    }

    fn rocblas_set_pointer_mode(handle: rocblas_handle, mode: rocblas_pointer_mode) {
        let handle = Handle::of(handle)?;
        cublas!(cublasSetPointerMode_v2(&*handle, cublasPointerMode_t(mode.0)))?;
        handle.pointer_mode = mode;
        Ok(())
    }

    fn rocblas_set_atomics_mode(handle: rocblas_handle, mode: rocblas_atomics_mode) {
        Ok(cublas!(cublasSetAtomicsMode(&*Handle::of(handle)?, cublasAtomicsMode_t(mode.0)))?)
    }
}

macro_rules! forward {
    (
        $name:ident($($arg:ident: $ty:ty),*) unless [$($bad_size:expr,)*]
        scalars [$($scalar:ident,)*]
        => $twin:ident($handle:ident $(, $rest:ident)*)
    ) => {
        exports! { rocblas, rocblas_status;
            fn $name($($arg: $ty),*) {
                let handle = &*Handle::of($handle)?;
                $(if $bad_size {
                    return Err(rocblas_status_invalid_size);
                })*
                $(let $scalar = &Scalar::of(handle, $scalar)?;)*
                Ok(cublas!($twin(handle $(, $rest)*))?)
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/forwarders.rs"));

macro_rules! geam_batched {
    ($($name:ident => $single:ident: $t:ty,)*) => {
        exports! { rocblas, rocblas_status; $(
            fn $name(
                handle: rocblas_handle, op_a: rocblas_operation, op_b: rocblas_operation,
                m: i32, n: i32, alpha: *const $t, a: *const *const $t, lda: i32, beta: *const $t,
                b: *const *const $t, ldb: i32, c: *const *mut $t, ldc: i32, batch: i32,
            ) {
                for index in 0..batch.into() {
                    let member = |array| entry(array, index, Handle::of(handle)?).map(|p| p.cast());
                    let (a, b, c) = (member(a.cast())?, member(b.cast())?, member(c.cast())?);
                    let status =
                        $single(handle, op_a, op_b, m, n, alpha, a, lda, beta, b, ldb, c, ldc);
                    match status {
                        rocblas_status_success => {}
                        status => return Err(status),
                    }
                }
                Ok(())
            }
        )* }
    };
}

geam_batched! {
    rocblas_sgeam_batched => rocblas_sgeam: f32,
    rocblas_dgeam_batched => rocblas_dgeam: f64,
    rocblas_cgeam_batched => rocblas_cgeam: rocblas_float_complex,
    rocblas_zgeam_batched => rocblas_zgeam: rocblas_double_complex,
}
