//! The entry points of `amdhip64`.

mod allocation;
mod bundle;
mod copy;
mod device;
mod disassembler;
mod errors;
mod event;
mod fat_binary;
mod graph;
mod launch;
mod module;
mod stream;
mod unsupported;

use std::collections::BTreeMap;
use std::sync::Arc;

use shimforge_interpreter::Program;

pub(crate) use self::copy::{Transfer, copy_async, copy_now};
use crate::error::HipResult;
use crate::runtime::{Graph, Runtime, Table, UserObject};

#[derive(Default)]
struct Objects {
    events: Table<event::Event>,
    graphs: Table<Graph>,
    executables: Table<Graph>,
    /// Each with the number of references that the caller has.
    user_objects: Table<(Arc<UserObject>, u32)>,
    modules: Table<module::Module>,
    functions: Table<module::Function>,
    /// By the hash of the code object, so that each kernel is decoded once in a process.
    programs: BTreeMap<String, Arc<Program>>,
    /// The result of loading each registered binary on each device.
    fat_binaries: BTreeMap<(u64, usize), HipResult<module::Module>>,
}

fn objects(rt: &mut Runtime) -> &mut Objects {
    rt.library_state()
}
