//! Built stacks, as the tests of cuDNN use them.

use shimforge_harness::Subject;
pub(crate) use shimforge_harness::rig::scenario;

/// One target of each generation that has other inner loops.
pub(crate) const GENERATIONS: [&str; 3] = ["gfx1030", "gfx1100", "gfx1201"];

#[derive(Clone)]
pub(crate) struct Cudnn;

impl Subject for Cudnn {
    const NAME: &str = "cudnn";
}

pub(crate) type Stack = shimforge_harness::Stack<Cudnn>;
pub(crate) type Rig = shimforge_harness::rig::Rig<Cudnn>;
