//! Built stacks, as the tests of cuDNN use them.

use shimforge_harness::Subject;
pub(crate) use shimforge_harness::rig::scenario;

pub(crate) const NOT_INITIALIZED: i32 = 1001;
pub(crate) const BAD_PARAM: i32 = 2000;
pub(crate) const NOT_SUPPORTED: i32 = 3000;
pub(crate) const NO_DEVICE_MEMORY: i32 = 4004;

/// One target of each generation that has other inner loops.
pub(crate) const GENERATIONS: [&str; 3] = ["gfx1030", "gfx1100", "gfx1201"];

#[derive(Clone)]
pub(crate) struct Cudnn;

impl Subject for Cudnn {
    const NAME: &str = "cudnn";
}

pub(crate) type Stack = shimforge_harness::Stack<Cudnn>;
pub(crate) type Rig = shimforge_harness::rig::Rig<Cudnn>;
