//! With the `bundle` feature, lists the workspace's files for the tool to carry.

#[path = "src/source/listing.rs"]
mod listing;

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_BUNDLE").is_none() {
        return Ok(());
    }
    let folder = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    let root = folder("CARGO_MANIFEST_DIR").join("..");
    for name in listing::BUNDLED.iter().filter(|name| root.join(name).exists()) {
        println!("cargo::rerun-if-changed=../{name}");
    }
    // The generated text names no folder of this machine, so neither can anything derived from it.
    let row = |(name, _): (String, PathBuf)| {
        format!(
            "({name:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/../\", {name:?}))),\n"
        )
    };
    let rows: String = listing::files(&root)?.into_iter().map(row).collect();
    fs::write(folder("OUT_DIR").join("bundle.rs"), format!("&[\n{rows}]\n"))
}
