//! Replays cases recorded from one of NVIDIA's libraries against any implementation of it.
//!
//! `vendor/conformance/README.md` describes the format. Nothing here names a library: prototypes
//! and statuses come from [`crate::shims`].

mod call;
mod case;
mod compare;
mod element;
mod execute;
mod libraries;
mod residual;
mod select;
mod storage;
mod summary;

pub use self::case::Case;
pub use self::execute::run;
pub use self::libraries::LibrariesUnderTest;
pub use self::select::Selection;
pub use self::summary::{Count, Failure, Summary, Verdict};
