//! A test device: the ROCm entry points that the shim calls, served by an NVIDIA GPU.
//!
//! It lets unmodified CUDA programs run through the unmodified Linux shim on real hardware. This
//! one library replaces all four of AMD's. `docs/nvidia-device.md` shows how it is used.
//!
//! Every export has the safety contract of AMD's function of the same name.

#![cfg(target_os = "linux")]
#![allow(nonstandard_style)]

/// Defines exports. Each is checked against AMD's prototype, and its body returns a `Result` whose
/// error is the status.
macro_rules! exports {
    (
        $module:ident, $status:ty;
        $(fn $name:ident($($arg:ident: $ty:ty),* $(,)?) $body:block)*
    ) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name($($arg: $ty),*) -> $status {
            const _: $module::$name = $name;
            // SAFETY: the caller keeps to AMD's contract, which is NVIDIA's for the same argument.
            let body = || -> Result<(), $status> { unsafe { $body } };
            body().err().unwrap_or($crate::Success::SUCCESS)
        }
    )*};
}

mod convert;
mod cubins;
mod gemm;
mod handle;
mod hip;
mod hipblaslt;
mod libraries;
mod memory;
mod rocblas;
mod rocsolver;

shimforge_rocm::bindings!(cublas = "cublas13.rs");

/// The status that each library returns when all is well.
trait Success {
    const SUCCESS: Self;
}

impl Success for shimforge_rocm::hip::hipError_t {
    const SUCCESS: Self = Self(0);
}

impl Success for shimforge_rocm::rocblas::rocblas_status {
    const SUCCESS: Self = Self(0);
}

impl Success for shimforge_rocm::hipblaslt::hipblasStatus_t {
    const SUCCESS: Self = Self(0);
}
