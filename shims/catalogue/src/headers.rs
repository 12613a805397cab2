//! `[headers]`: what `cargo xtask bindings` reads for a shim.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Headers {
    /// The header to include first. A folder that has it is taken to hold this library.
    pub include: String,
    /// C++ that follows it.
    #[serde(default)]
    pub then: String,
    /// Regular expressions for the names to take. The types that they mention are taken too.
    pub take: Vec<String>,
    /// Bit fields and C++ classes, each with the integer type of its size.
    #[serde(default)]
    pub opaque: BTreeMap<String, String>,
    /// The macro that holds the major version. It is taken even if `take` does not match it.
    pub major: String,
}
