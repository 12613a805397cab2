//! With the `bundle` feature, lists the workspace's files to embed in the tool.

#[path = "src/source/listing.rs"]
#[allow(unreachable_pub, reason = "the library exports some of it")]
mod listing;

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_BUNDLE").is_none() {
        return Ok(());
    }
    let folder = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    let root = folder("CARGO_MANIFEST_DIR").join("../../..");
    for name in listing::BUNDLED.iter().filter(|name| root.join(name).exists()) {
        println!("cargo::rerun-if-changed=../../../{name}");
    }
    // `git add` and `git rm --cached` change what is bundled, but touch only git's index.
    if let Some(index) = listing::git(&root, &["rev-parse", "--git-path", "index"]) {
        println!("cargo::rerun-if-changed={}", root.join(index.trim_end()).display());
    }
    // The generated text names no folder of this machine, so neither can anything derived from it.
    let row = |(name, _): (String, PathBuf)| {
        format!(
            "({name:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/../../../\", \
             {name:?}))),\n"
        )
    };
    let files = listing::Listing::of(&root).and_then(listing::Listing::bundled);
    let files = files.inspect_err(|error| println!("cargo::error={error}")).unwrap_or_default();
    let rows: String = files.into_iter().map(row).collect();
    fs::write(folder("OUT_DIR").join("bundle.rs"), format!("&[\n{rows}]\n"))
}
