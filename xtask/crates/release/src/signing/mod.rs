//! Keys and signatures: minisign's, DSSE envelopes made with the same key, and Authenticode.

pub mod authenticode;
pub mod dsse;
mod keys;
pub mod secrets;

pub use self::keys::{PublicKey, SecretKey, generate};
