//! Finds the names that the shims' sources mention, to choose what `check.cpp` covers.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

/// Folders of a crate whose code does not ship.
const NOT_SHIPPED: [&str; 5] = ["tests", "examples", "bench", "benches", "target"];

/// Every identifier in the `src` folder of each crate under `shims`, except in comments and
/// strings. A function that is named only in a string is called without its binding, as the probe
/// does with some whose prototypes differ between SDKs.
pub(crate) fn identifiers(shims: &Path) -> Result<HashSet<String>> {
    let mut found = HashSet::new();
    collect(shims, false, &mut found)?;
    Ok(found)
}

fn collect(folder: &Path, is_source: bool, into: &mut HashSet<String>) -> Result<()> {
    let entries = fs::read_dir(folder);
    for entry in entries.with_context(|| format!("cannot list {}", folder.display()))? {
        let entry = entry?;
        let (name, path) = (entry.file_name(), entry.path());
        if path.is_dir() {
            if is_source || !NOT_SHIPPED.iter().any(|skipped| name == *skipped) {
                collect(&path, is_source || name == "src", into)?;
            }
        } else if is_source && path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path);
            for line in text.with_context(|| format!("cannot read {}", path.display()))?.lines() {
                let code = line.split("//").next().unwrap_or_default();
                // Where the quotes do not pair up, taking the whole line cannot miss a name.
                let step = if code.matches('"').count() % 2 == 0 { 2 } else { 1 };
                for part in code.split('"').step_by(step) {
                    let words = part.split(|c: char| !c.is_alphanumeric() && c != '_');
                    into.extend(words.filter(|word| !word.is_empty()).map(Into::into));
                }
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_crate_is_read_but_not_its_tests_bindings_comments_or_strings() {
        let shims = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("common/src/lib.rs", "hipMalloc// hipInit"),
            ("fft/exports/main/src/plan/mod.rs", r#"hipFree("hipMemcpyHtoD")"#),
            ("fft/bindings/fft12.rs", "hipMemset"),
            ("fft/tests/fixture/src/lib.rs", "hipMemcpy"),
        ] {
            let path = shims.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let expected = HashSet::from(["hipMalloc", "hipFree"].map(String::from));
        assert_eq!(identifiers(shims.path()).unwrap(), expected);
    }
}
