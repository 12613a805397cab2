//! Checks files against what is claimed about them: a manifest, a checksum file or a rebuild.

pub mod checksums;
mod compare;
mod rebuild;
mod report;
mod subject;

pub use self::compare::{Difference, compare};
pub use self::rebuild::rebuild;
pub use self::report::Report;
pub use self::subject::Subject;
