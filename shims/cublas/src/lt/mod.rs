//! cuBLASLt: its descriptors, and the calls that read them.

pub mod algorithm;
pub mod attributes;
pub mod descriptor;
pub(crate) mod engines;
pub mod matmul;
mod matrix;
mod operation;
pub mod transform;
