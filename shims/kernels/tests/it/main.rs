//! The planner on its own, and the built code objects on the interpreter.

mod checks;
mod interpreted;
mod layout;
mod objects;
mod pacing;
mod plans;
