//! The reference device: a CPU stand-in for `amdhip64`, rocBLAS, rocSOLVER and hipBLASLt.
//!
//! It behaves as AMD's libraries do, and is strict wherever a GPU would let a mistake pass by luck.
//! `docs/reference-device.md` lists each behaviour with its source.
//!
//! All four libraries share one [`runtime::Runtime`] behind one lock. An entry point checks its
//! arguments and queues a task; the task runs when some thread waits for it.
//!
//! Imports go one way: from the libraries, through `export` and `runtime`, down to `memory`.

// The names and argument lists are those of the C libraries.
#![allow(non_snake_case, non_upper_case_globals, clippy::too_many_arguments)]

#[macro_use]
mod error;
#[macro_use]
mod export;

mod controls;
mod gpu;
mod hip;
mod hipblaslt;
mod host;
mod math;
mod memory;
mod os;
#[macro_use]
mod rocblas;
mod rocsolver;
mod runtime;
mod test_api;
