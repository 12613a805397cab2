//! Tests of the probe program, against a C library that it learns about only from a `shim.toml`.

mod demo;
mod replay;
