//! What any command-line tool needs: errors with hints, files, hashes, processes and the terminal.

pub mod ascii;
pub mod digest;
pub mod disk;
pub mod error;
pub mod files;
pub mod finding;
pub mod host;
pub mod owned;
pub mod parallel;
pub mod paths;
pub mod process;
pub mod redact;
pub mod secret_scan;
pub mod step;
pub mod text;
pub mod ui;
