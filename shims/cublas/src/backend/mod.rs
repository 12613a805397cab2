//! Checked calls into HIP, AMD's math libraries and our own code object.

pub mod capture;
pub mod hip;
pub mod hipblaslt;
mod hipblaslt_imports;
pub mod memory;
pub mod own;
pub mod rocblas;
pub mod rocblas_handles;

/// Calls a ROCm function and checks its status. A function that cannot be had is `NOT_SUPPORTED`.
macro_rules! call {
    ($library:ident, $module:ident :: $name:ident ($($argument:expr),* $(,)?)) => {
        match shimforge_rocm::function!($library, $module::$name) {
            Ok(function) => $crate::status::AmdStatus::check(function($($argument),*)),
            Err(reason) => Err($crate::status::Error::unsupported(reason)),
        }
    };
}

pub(crate) use call;
