//! Which files make up the sources. `build.rs` compiles this file too, so it uses only `std`.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// All that `dist` reads, relative to the root.
pub const BUNDLED: [&str; 14] = [
    "Cargo.lock",
    "Cargo.toml",
    "LICENSE-APACHE",
    "LICENSE-MIT",
    "docs/releases.md",
    "docs/running.md",
    "docs/troubleshooting.md",
    "shims",
    "toolchain.toml",
    "vendor/bindings",
    "vendor/conformance",
    "vendor/exports",
    "vendor/zluda-patches",
    "xtask",
];

/// Each file under those apart from tests, sorted, as its portable relative path and its full path.
pub fn files(root: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    let mut pending: Vec<String> = BUNDLED.map(String::from).into();
    let mut found = Vec::new();
    while let Some(name) = pending.pop() {
        let path = root.join(&name);
        if path.is_dir() {
            for entry in fs::read_dir(&path)? {
                let child = entry?.file_name().to_string_lossy().into_owned();
                if !child.starts_with('.') && !matches!(&*child, "target" | "tests" | "__pycache__")
                {
                    pending.push(format!("{name}/{child}"));
                }
            }
        } else if path.is_file() {
            found.push((name, path));
        }
    }
    found.sort();
    Ok(found)
}
