//! Reads AMD GPU code objects and executes their RDNA machine code on the CPU.
//!
//! LLVM is the decoder: a [`Program`] is a [`CodeObject`] plus a [`Disassembler`]. Each
//! instruction becomes a closure over its operands (`decode`), which acts on 32 lanes at
//! once (`machine`), and twice in a wave of 64. `docs/interpreter.md` says what is checked.

#![deny(unsafe_code)]

mod code_object;
mod decode;
mod disassembly;
mod dispatch;
mod fault;
mod float;
mod launch;
mod machine;
mod memory;
mod number;
mod profile;
mod program;
mod target;

pub use code_object::{Arg, CodeObject, Kernel};
pub use disassembly::{Disassembler, Listing, Llvm};
pub use fault::{Fault, FaultKind, Site};
pub use launch::{Checks, Launch, Stats};
pub use memory::{Buffers, Memory};
pub use profile::{InnerLoop, Math, Occupancy, Profile};
pub use program::Program;
pub use target::{Generation, Processor};
