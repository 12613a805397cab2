//! Builds a stack: fetches the inputs, compiles the shims, kernels and ZLUDA, and stages the files.

pub mod abi;
pub mod additions;
pub mod clean;
pub mod crates;
pub mod fetch;
pub mod kernels;
pub mod omitted;
pub mod pack;
pub mod pipeline;
pub mod prefetch;
pub mod preflight;
pub mod provision;
pub mod shims;
pub mod stage;
pub mod summary;
mod trials;
pub mod zluda;
