//! The copy of the sources that is embedded in an installed or released tool.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::error::Advise;
use shimforge_base::files;
use shimforge_base::files::Lock;

use super::listing;

/// Files by their portable paths, sorted.
pub(super) type Bundle = [(&'static str, &'static [u8])];

#[cfg(feature = "bundle")]
pub(crate) static CARRIED: &Bundle = include!(concat!(env!("OUT_DIR"), "/bundle.rs"));
#[cfg(not(feature = "bundle"))]
pub(crate) static CARRIED: &Bundle = &[];

/// Makes a folder under `home` hold exactly these sources, and returns it. A file that is already
/// right keeps its time, so cargo compiles nothing again.
pub(super) fn unpack(bundle: &Bundle, home: &Path) -> Result<PathBuf> {
    let line = |(name, bytes): &(&str, &[u8])| format!("{}  {name}\n", Sha256::of(bytes));
    let digest = Sha256::of(bundle.iter().map(line).collect::<String>());
    let root = home.join("sources").join(digest.short());
    let unpack = || {
        let _lock = Lock::acquire(&root.join(".lock"), "the sources")?;
        for (name, path) in listing::present(&root)? {
            if !bundle.iter().any(|(carried, _)| *carried == name) {
                files::remove(&path)?;
            }
        }
        for (name, bytes) in bundle {
            if !std::fs::read(root.join(name)).is_ok_and(|found| found == *bytes) {
                files::write_atomic(&root.join(name), bytes)?;
            }
        }
        let list = super::list_of(bundle.iter().map(|(name, _)| *name));
        if !std::fs::read_to_string(root.join(listing::LIST)).is_ok_and(|found| found == list) {
            files::write_atomic(&root.join(listing::LIST), list)?;
        }
        // Cargo resolves links in its current folder, and `--remap-path-prefix` must match that
        // path.
        anyhow::Ok(dunce::canonicalize(&root)?)
    };
    unpack().hint("set SHIMFORGE_HOME to a folder that you can write to")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edited_missing_and_added_sources_are_put_right() {
        let home = tempfile::tempdir().unwrap();
        let bundle: &Bundle = &[("Cargo.toml", b"[workspace]"), ("shims/a/lib.rs", b"// a")];
        let root = unpack(bundle, home.path()).unwrap();
        files::write(&root.join("Cargo.toml"), "edited").unwrap();
        files::remove(&root.join("shims/a/lib.rs")).unwrap();
        files::write(&root.join("shims/a/build.rs"), "added").unwrap();
        files::write(&root.join("target/kept"), "").unwrap();

        assert_eq!(unpack(bundle, home.path()).unwrap(), root);
        let found = listing::Listing::of(&root).unwrap().bundled().unwrap();
        let read: Vec<_> = found.iter().map(|(_, path)| files::read(path).unwrap()).collect();
        assert_eq!(read, [bundle[0].1, bundle[1].1]);
        assert!(root.join("target/kept").exists());
        assert_ne!(unpack(&bundle[..1], home.path()).unwrap(), root);
    }
}
