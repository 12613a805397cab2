//! Bindings to HIP and AMD's math libraries, generated from AMD's headers.
//!
//! A C enum is a newtype over `i32` with free constants. A C function is a function-pointer type
//! of the same name, so an implementation can assert its prototype:
//! `const _: rocblas::rocblas_sgemm = rocblas_sgemm;`.
//!
//! Nothing of ROCm is linked. [`loader`] finds the libraries when one is first needed, and
//! [`symbol::Symbol`] resolves each function when it is first called.

pub mod abi;
pub mod device_code;
pub mod environment;
pub mod installed;
pub mod kernel_folder;
pub mod kernel_name;
pub mod loader;
pub mod module;
mod process_lock;
pub mod symbol;
pub mod tuned;

/// Declares a C enum. Any value may arrive from C, so it cannot be a Rust enum.
#[macro_export]
macro_rules! c_enum {
    ($name:ident $($constant:ident = $value:literal,)*) => {
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name(pub i32);
        $(pub const $constant: $name = $name($value);)*
        impl $crate::abi::Class for $name {
            const CODE: u64 = $crate::abi::code_of(stringify!($name));
        }
    };
}

/// Declares a module that includes one generated file, and imports the base modules listed after
/// it. `module = "FILE"` takes the file from `vendor/bindings`, and `module in "PATH"` from the
/// crate's folder.
#[macro_export]
macro_rules! bindings {
    ($(#[$doc:meta])* $module:ident = $file:literal $(, $base:ident)*) => {
        $crate::bindings! {
            $(#[$doc])* $module in concat!("../../vendor/bindings/", $file) $(, $base)*
        }
    };
    ($(#[$doc:meta])* $module:ident in $path:expr $(, $base:ident)*) => {
        $(#[$doc])*
        #[allow(nonstandard_style, unused_imports, dead_code, unreachable_pub)]
        #[allow(clippy::upper_case_acronyms)]
        pub mod $module {
            use std::ffi::{c_char, c_void};
            use $crate::c_enum;
            $(use super::$base::*;)*
            include!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $path));
        }
    };
}

bindings!(hip = "hip.rs");
bindings!(rocblas = "rocblas.rs", hip);
bindings!(rocsolver = "rocsolver.rs", hip, rocblas);
bindings!(hipblaslt = "hipblaslt.rs", hip);
bindings!(rocfft = "rocfft.rs");
bindings!(rocsparse = "rocsparse.rs", hip);

/// Functions that rocSOLVER exports for hipBLAS, and leaves out of its own header.
#[allow(nonstandard_style)]
pub mod rocsolver_for_hipblas {
    use crate::rocblas::*;

    type GeqrfPointerBatched<T> = unsafe extern "C" fn(
        handle: rocblas_handle,
        m: rocblas_int,
        n: rocblas_int,
        a: *const *mut T,
        lda: rocblas_int,
        tau: *const *mut T,
        batch_count: rocblas_int,
    ) -> rocblas_status;

    pub type rocsolver_sgeqrf_ptr_batched = GeqrfPointerBatched<f32>;
    pub type rocsolver_dgeqrf_ptr_batched = GeqrfPointerBatched<f64>;
    pub type rocsolver_cgeqrf_ptr_batched = GeqrfPointerBatched<rocblas_float_complex>;
    pub type rocsolver_zgeqrf_ptr_batched = GeqrfPointerBatched<rocblas_double_complex>;
}
