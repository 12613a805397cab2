//! Built stacks, as the tests of cuBLAS use them.

use shimforge_harness::Subject;
pub(crate) use shimforge_harness::{Replay, statistics};

#[derive(Clone)]
pub(crate) struct Cublas;

impl Subject for Cublas {
    const NAME: &str = "cublas";
    // A refused case never reaches its `cublasDestroy`, and so leaks a workspace.
    const REPLAY_VARIABLES: &[(&str, &str)] = &[("SHIMFORGE_BLAS_WORKSPACE_MB", "1")];
}

pub(crate) type Stack = shimforge_harness::Stack<Cublas>;
