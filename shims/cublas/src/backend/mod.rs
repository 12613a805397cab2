//! Checked calls into AMD's math libraries and our own code object.

pub mod hipblaslt;
mod hipblaslt_imports;
pub mod own;
pub mod rocblas;
pub mod rocblas_handles;
