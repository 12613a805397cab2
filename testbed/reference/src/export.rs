//! The C boundary: how an entry point is declared, and the code that wraps every call.

use std::panic::{AssertUnwindSafe, catch_unwind};

use shimforge_rocm::hip::*;
use shimforge_rocm::hipblaslt::*;
use shimforge_rocm::rocblas::*;

use crate::host::{Null, Ptr};
use crate::runtime::{self, Runtime};

/// Defines entry points, and asserts each prototype against the bindings of AMD's headers.
///
/// In each body, the first parameter is the locked runtime, and every pointer is a [`Ptr`].
macro_rules! export {
    ($module:ident -> $status:ty;
     $(fn $name:ident($rt:pat $(, $arg:ident: $type:ty)*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $type),*) -> $status {
            $(
                // SAFETY: a C caller vouches for its pointers, as it does to AMD's library.
                let $arg = unsafe { $crate::export::Argument::accept($arg) };
            )*
            $crate::export::enter(stringify!($name), &mut |$rt| $body)
        }
        const _: $module::$name = $name;
    )*};
}

pub(crate) trait Argument {
    type Safe;

    /// # Safety
    /// See [`Ptr::new`].
    unsafe fn accept(self) -> Self::Safe;
}

impl<T> Argument for *const T {
    type Safe = Ptr<T>;

    unsafe fn accept(self) -> Ptr<T> {
        // SAFETY: the caller's promise is the one that `new` asks for.
        unsafe { Ptr::new(self) }
    }
}

impl<T> Argument for *mut T {
    type Safe = Ptr<T>;

    unsafe fn accept(self) -> Ptr<T> {
        // SAFETY: the caller's promise is the one that `new` asks for.
        unsafe { Ptr::new(self) }
    }
}

/// An argument that is not a pointer.
pub(crate) trait Plain {}

impl<T: Plain> Argument for T {
    type Safe = T;

    unsafe fn accept(self) -> T {
        self
    }
}

macro_rules! plain {
    ($($type:ty)*) => {$(impl Plain for $type {})*};
}

plain! {
    u8 i32 u32 i64 u64 usize
    dim3 hipDeviceAttribute_t hipFuncAttribute hipHostFn_t hipMemcpyKind hipPointer_attribute
    hipStreamCaptureMode
    rocblas_atomics_mode rocblas_datatype rocblas_diagonal rocblas_fill rocblas_gemm_algo
    rocblas_math_mode rocblas_operation rocblas_pointer_mode rocblas_side
    hipDataType hipblasComputeType_t hipblasLtMatmulDescAttributes_t
    hipblasLtMatmulPreferenceAttributes_t hipblasLtMatrixLayoutAttribute_t
    hipblasLtMatrixTransformDescAttributes_t
}

/// One library's status type.
pub(crate) trait Status: Copy {
    const SUCCESS: Self;
    /// The status after a panic in the device itself.
    const INTERNAL: Self;
    /// The status of a call that a test has told to fail.
    const INJECTED: Self;

    /// A hook that every status passes through before it is returned.
    fn returned(self) -> Self {
        self
    }
}

impl Status for hipError_t {
    const SUCCESS: Self = hipSuccess;
    const INTERNAL: Self = hipErrorUnknown;
    const INJECTED: Self = hipErrorOutOfMemory;

    fn returned(self) -> Self {
        if self != hipSuccess && self != hipErrorNotReady {
            runtime::LAST_ERROR.set(self);
        }
        self
    }
}

impl Status for rocblas_status {
    const SUCCESS: Self = rocblas_status_success;
    const INTERNAL: Self = rocblas_status_internal_error;
    const INJECTED: Self = rocblas_status_memory_error;
}

impl Status for hipblasStatus_t {
    const SUCCESS: Self = HIPBLAS_STATUS_SUCCESS;
    const INTERNAL: Self = HIPBLAS_STATUS_INTERNAL_ERROR;
    const INJECTED: Self = HIPBLAS_STATUS_ALLOC_FAILED;
}

impl From<Null> for hipError_t {
    fn from(_: Null) -> Self {
        hipErrorInvalidValue
    }
}

impl From<Null> for rocblas_status {
    fn from(_: Null) -> Self {
        rocblas_status_invalid_pointer
    }
}

impl From<Null> for hipblasStatus_t {
    fn from(_: Null) -> Self {
        HIPBLAS_STATUS_INVALID_VALUE
    }
}

/// Runs the body of an entry point. It is `dyn` so that hundreds of them share one copy of this.
pub(crate) fn enter<S: Status>(
    name: &'static str,
    body: &mut dyn FnMut(&mut Runtime) -> Result<(), S>,
) -> S {
    runtime::refuse_call_from_destructor(name);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let mut runtime = runtime::lock();
        if runtime.controls.refuses_call(name) {
            return S::INJECTED;
        }
        body(&mut runtime).err().unwrap_or(S::SUCCESS)
    }));
    runtime::run_due_destructors();
    outcome.unwrap_or(S::INTERNAL).returned()
}
