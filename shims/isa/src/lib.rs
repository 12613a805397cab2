//! Reads AMD GPU code objects and executes their RDNA machine code on the CPU.
//!
//! LLVM is the decoder: a [`Program`] is a [`CodeObject`] plus its `llvm-objdump -d` listing.
//! Each line of a kernel becomes a closure over its operands (`decode`, `vector`), which acts on
//! all 32 lanes of a wave at once (`machine`). `docs/interpreter.md` says what is checked.

#![forbid(unsafe_code)]

mod code_object;
mod decode;
mod dispatch;
mod fault;
mod float;
mod listing;
mod machine;
mod memory;
mod number;
mod profile;
mod program;
mod target;
mod vector;
mod workgroup;

pub use code_object::{Arg, CodeObject, Kernel};
pub use fault::{Fault, FaultKind, Site};
pub use memory::{Buffers, Memory};
pub use profile::{InnerLoop, Math, Occupancy, Profile};
pub use program::{Launch, Program, Stats};
pub use target::{Generation, Target};
