//! Loads a stack's libraries as an application would, and checks the numbers that they give.
//!
//! The `shimforge-probe` program runs one probe per process and speaks [`protocol`] on stdout.
//! Tests can also use [`replay`] directly.

pub mod device;
pub mod library;
pub mod protocol;
pub mod replay;
