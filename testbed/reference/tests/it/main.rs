//! Tests of the built reference device, through its C interface.

#[macro_use]
mod device;

mod amd;
mod blas;
mod capture;
mod controls;
mod hipblaslt;
mod memory;
mod modules;
mod real;
mod streams;
