//! What the replayer knows about each shim. The build script generates it from the catalogue.

use crate::signature::{Signature, signature};

/// One `shims/NAME/shim.toml`.
pub struct Shim {
    pub title: &'static str,
    /// A library may import those after it, so they are loaded last to first.
    pub libraries: &'static [ShimLibrary],
    /// Oldest first.
    pub(crate) versions: &'static [Version],
}

pub struct ShimLibrary {
    /// The option that gives the library's file: `--` and its stem in lower case.
    pub flag: &'static str,
    pub(crate) version_query: Option<&'static str>,
}

/// One major version of a shim.
pub(crate) struct Version {
    pub(crate) major: u16,
    pub(crate) not_supported: i32,
    /// The shim's `cases` file, embedded so that a release can be checked without a checkout.
    pub(crate) cases: Option<&'static [u8]>,
    /// Sorted by name.
    functions: &'static [(&'static str, Prototype)],
}

/// The error names a structure that the function passes by value, for which there is no thunk.
pub(crate) type Prototype = Result<&'static Signature, &'static str>;

include!(concat!(env!("OUT_DIR"), "/shims.rs"));

impl Shim {
    pub fn all() -> &'static [Self] {
        SHIMS
    }
}

impl Version {
    pub(crate) fn prototype(&self, function: &str) -> Option<Prototype> {
        let index = self.functions.binary_search_by_key(&function, |(name, _)| name).ok()?;
        Some(self.functions[index].1)
    }
}
