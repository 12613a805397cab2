//! Compiles small kernels with clang, runs them, and compares with results computed in Rust.

mod arithmetic;
mod lanes;
mod launching;
mod planted;
mod shipped;
mod support;
mod vendor_code;
mod wmma;
