//! What a `rocblas_handle` points to, and the scalars that its pointer mode governs.

use std::ffi::c_void;

use shimforge_rocm::hip::hipStream_t;
use shimforge_rocm::rocblas::*;

use crate::cublas::cublasHandle_t;

pub(crate) struct Handle {
    pub cublas: cublasHandle_t,
    pub stream: hipStream_t,
    pub pointer_mode: rocblas_pointer_mode,
    pub workspace: *mut c_void,
    pub workspace_size: usize,
}

impl Handle {
    /// # Safety
    /// `handle` must be null or live, and in use on one thread at a time.
    pub(crate) unsafe fn of<'a>(handle: rocblas_handle) -> Result<&'a mut Self, rocblas_status> {
        // SAFETY: a live handle is a `Handle` that `rocblas_create_handle` boxed.
        unsafe { handle.cast::<Self>().as_mut() }.ok_or(rocblas_status_invalid_handle)
    }
}

/// Alpha or beta, checked and, if it is on the host, copied. cuBLAS would dereference a null
/// pointer that rocBLAS refuses, and it needs a double complex aligned to 16 bytes where rocBLAS
/// needs 8.
pub(crate) enum Scalar {
    Host(u128),
    Device(*const c_void),
}

impl Scalar {
    /// # Safety
    /// In host pointer mode, `pointer` must be null or hold `size` bytes.
    pub(crate) unsafe fn new(
        handle: &Handle,
        pointer: *const c_void,
        size: usize,
    ) -> Result<Self, rocblas_status> {
        if pointer.is_null() {
            return Err(rocblas_status_invalid_pointer);
        }
        if handle.pointer_mode == rocblas_pointer_mode_device {
            return Ok(Self::Device(pointer));
        }
        let mut bytes = [0; 16];
        // SAFETY: the caller vouches for the size.
        bytes[..size].copy_from_slice(unsafe { std::slice::from_raw_parts(pointer.cast(), size) });
        Ok(Self::Host(u128::from_ne_bytes(bytes)))
    }

    /// # Safety
    /// As for [`Self::new`], with the size of a `T`.
    pub(crate) unsafe fn of<T>(handle: &Handle, pointer: *const T) -> Result<Self, rocblas_status> {
        // SAFETY: the caller vouches for the pointer.
        unsafe { Self::new(handle, pointer.cast(), size_of::<T>()) }
    }

    pub(crate) fn is_known_zero(&self) -> bool {
        matches!(self, Self::Host(0))
    }
}
