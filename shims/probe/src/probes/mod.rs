//! The probes. Each reads its options first, so that bad usage never loads a library.

pub mod devices;
pub mod fft;
pub mod libtorch;
pub mod load;
mod numbers;
pub mod products;
pub mod replay;
pub mod saxpy;
pub mod sparse;

use shimforge_probe::protocol::Report;

/// A probe whose options have been read.
pub type Probe = Box<dyn FnOnce() -> anyhow::Result<Report>>;
