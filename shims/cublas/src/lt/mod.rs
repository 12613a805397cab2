//! cuBLASLt: its descriptors, and the calls that read them.

#[allow(unsafe_code)]
pub mod algorithm;
pub mod attributes;
#[allow(unsafe_code)]
pub mod descriptor;
#[allow(unsafe_code)]
pub mod handle;
pub mod matmul;
mod matrix;
mod operation;
pub mod transform;
