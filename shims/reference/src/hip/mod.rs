//! The entry points of `amdhip64`.

mod allocation;
mod copy;
mod device;
mod errors;
mod event;
mod module;
mod stream;

use std::sync::Arc;

use shimforge_isa::Program;

pub use self::copy::{Transfer, copy_async, copy_now};
use crate::runtime::{Graph, Table};

#[derive(Default)]
pub struct Objects {
    events: Table<event::Event>,
    graphs: Table<Graph>,
    executables: Table<Graph>,
    modules: Table<module::Module>,
    functions: Table<module::Function>,
    /// By the hash of the code object, so that each kernel is decoded once in a process.
    programs: Vec<(String, Arc<Program>)>,
}
