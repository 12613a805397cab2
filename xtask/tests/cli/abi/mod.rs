//! `abi`, and the build's step of the same name.

mod bindings;
mod bridges;
mod rig;
mod stack;
mod verdicts;
