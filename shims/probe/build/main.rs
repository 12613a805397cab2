//! Generates the replayer's table of shims from the catalogue. `src/shims.rs` includes it.

mod prototypes;
mod table;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shimforge_catalogue::Catalogue;

/// The workspace's root, relative to this package, where cargo runs a build script.
const ROOT: &str = "../..";

fn main() -> Result<()> {
    // A new shim brings a package, and so changes the lock file. Watching all of `shims/` would
    // relink the probe after every edit to a shim.
    watch("Cargo.lock");
    let catalogue = Catalogue::read(Path::new(ROOT))?;
    for shim in &catalogue.shims {
        watch(&format!("shims/{}/{}", shim.name, shimforge_catalogue::FILE));
    }
    let table = table::render(&catalogue)?;
    let out = PathBuf::from(std::env::var_os("OUT_DIR").context("cargo did not set OUT_DIR")?);
    let path = out.join("shims.rs");
    fs::write(&path, table).with_context(|| format!("cannot write {}", path.display()))
}

/// Makes cargo run this script again when `path`, relative to the workspace's root, changes.
fn watch(path: &str) -> PathBuf {
    println!("cargo::rerun-if-changed={ROOT}/{path}");
    Path::new(ROOT).join(path)
}
