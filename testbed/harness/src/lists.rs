//! What NVIDIA's library has: its export lists, and the bindings generated from its headers.

use std::collections::{BTreeMap, BTreeSet};

use shimforge_catalogue::{Library, Shim};
use shimforge_testkit::checkout;

/// A file of the checkout.
pub fn read(path: &str) -> String {
    std::fs::read_to_string(checkout().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

pub(crate) fn exports_of(shim: &Shim, library: &Library, version: u16) -> BTreeSet<String> {
    read(&shim.path(&library.exports, version)).lines().map(Into::into).collect()
}

/// The exports of all of a shim's libraries in one version.
pub fn listed_exports(shim: &Shim, version: u16) -> BTreeSet<String> {
    shim.libraries.iter().flat_map(|library| exports_of(shim, library, version)).collect()
}

/// The functions that one version of NVIDIA's headers declares, with their parameters' types.
pub fn declared(shim: &Shim, version: u16) -> BTreeMap<String, Vec<String>> {
    prototypes(&read(&shim.path(&shim.bindings, version)))
}

/// The functions in a file that `cargo xtask bindings` wrote, which has one on a line.
pub(crate) fn prototypes(bindings: &str) -> BTreeMap<String, Vec<String>> {
    let declaration = |line: &str| {
        let (name, rest) =
            line.strip_prefix("pub type ")?.split_once(" = unsafe extern \"C\" fn(")?;
        let ty = |parameter: &str| parameter.rsplit(": ").next().unwrap().to_owned();
        Some((name.to_owned(), rest.split(", ").map(ty).collect()))
    };
    bindings.lines().filter_map(declaration).collect()
}
