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
    // Cargo can notice a new shim's folder only by watching everything under `shims/`.
    watch("shims");
    let table = table::render(&Catalogue::read(Path::new(ROOT))?)?;
    let out = PathBuf::from(std::env::var_os("OUT_DIR").context("cargo did not set OUT_DIR")?);
    let path = out.join("shims.rs");
    fs::write(&path, table).with_context(|| format!("cannot write {}", path.display()))
}

/// Makes cargo run this script again when `path`, relative to the workspace's root, changes.
fn watch(path: &str) -> PathBuf {
    println!("cargo::rerun-if-changed={ROOT}/{path}");
    Path::new(ROOT).join(path)
}
