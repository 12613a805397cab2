//! Built stacks, as the tests of cuDNN use them.

use shimforge_harness::Subject;
pub(crate) use shimforge_harness::rig::scenario;

#[derive(Clone)]
pub(crate) struct Cudnn;

impl Subject for Cudnn {
    const NAME: &str = "cudnn";
}

pub(crate) type Stack = shimforge_harness::Stack<Cudnn>;
pub(crate) type Rig = shimforge_harness::rig::Rig<Cudnn>;
