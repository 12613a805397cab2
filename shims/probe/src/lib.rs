//! Loads a stack's libraries as an application would, and checks the numbers that they give.
//!
//! The `shimforge-probe` program runs one probe per process and speaks [`protocol`] on stdout.
//! Tests use [`library`] and [`device`] to make calls of their own.

pub mod device;
pub mod library;
pub mod protocol;
pub mod replay;
pub mod shims;
mod signature;
