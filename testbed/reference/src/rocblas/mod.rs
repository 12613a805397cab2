//! rocBLAS. The `exports` modules list the entry points; the others hold one routine for each
//! family, which checks its arguments in rocBLAS's order and queues the work.

#[macro_use]
pub(crate) mod table;

mod call;
mod exports;
mod gemm;
mod handle;
mod level1;
mod level2;
mod level3;
mod rotation;
mod transfer;

pub(crate) use self::call::{Answer, Call, Operand, operation, pointers, sizes};
pub(crate) use self::handle::Handle;
use crate::runtime::{Runtime, Table};

/// The handles that have not been destroyed.
pub(crate) fn handles(rt: &mut Runtime) -> &mut Table<Handle> {
    rt.library_state()
}
