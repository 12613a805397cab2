//! The probes. Each reads its options first, so that bad usage never loads a library.

pub(crate) mod bench;
pub(crate) mod devices;
pub(crate) mod libtorch;
pub(crate) mod load;
mod matmul;
mod numbers;
pub(crate) mod products;
pub(crate) mod replay;
pub(crate) mod saxpy;

use shimforge_probe::protocol::Report;

/// A probe whose options have been read.
pub(crate) type Probe = Box<dyn FnOnce() -> anyhow::Result<Report>>;
