//! Packs, signs and verifies releases.

pub mod release;
pub mod signing;
pub mod verify;
