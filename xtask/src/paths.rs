//! Paths as people give them, and the tool's own folders.

use std::env;
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

use crate::error::usage;

/// An absolute path from an argument or a variable.
///
/// `set X="C:\a b"` keeps its quotes, and in `"C:\a b\"` the backslash escapes the closing
/// quote, so both are dropped, along with the trailing separator that AMD puts on `HIP_PATH`.
pub fn from_user(given: impl AsRef<OsStr>) -> Result<PathBuf> {
    let given = Path::new(given.as_ref());
    let cleaned = match given.to_str() {
        Some(text) if !given.exists() => Path::new(strip(text)),
        _ => given,
    };
    if cleaned.as_os_str().is_empty() {
        return Err(usage("a path is empty", "check the variable that it came from"));
    }
    let absolute = std::path::absolute(cleaned)
        .with_context(|| format!("cannot resolve {}", cleaned.display()))?;
    Ok(absolute.components().collect())
}

fn strip(text: &str) -> &str {
    let text = text.trim().trim_matches('"');
    match text.trim_end_matches('\\') {
        drive if drive.is_empty() || drive.ends_with(':') => text,
        trimmed => trimmed,
    }
}

/// The path in a variable, if it is set to something.
pub fn from_env(name: &str) -> Option<PathBuf> {
    from_user(env::var_os(name)?).ok()
}

/// A relative path with `/` between its parts, as manifests and archives spell it.
pub fn portable(relative: &Path) -> String {
    let parts = relative.components().filter_map(|part| match part {
        Component::Normal(name) => Some(name.to_string_lossy()),
        _ => None,
    });
    parts.collect::<Vec<_>>().join("/")
}

/// Whether a path from a manifest or journal names something inside its folder on every system.
pub fn is_confined(portable: &str) -> bool {
    portable.split('/').all(|part| {
        !matches!(part, "" | "." | "..")
            && !part.contains(['\\', ':'])
            && !part.contains(char::is_control)
    })
}

/// A path for a message: relative where it lies under the current folder.
pub fn show(path: &Path) -> String {
    let here = env::current_dir().unwrap_or_default();
    match path.strip_prefix(&here) {
        Ok(relative) if here.parent().is_some() && relative != Path::new("") => {
            relative.display().to_string()
        }
        _ => path.display().to_string(),
    }
}

/// Where the tool keeps what it installs: Rust's Windows standard library and the Wine prefix.
pub fn home() -> Result<PathBuf> {
    from_env("SHIMFORGE_HOME")
        .or_else(|| Some(dirs::data_local_dir()?.join("shimforge")))
        .ok_or_else(|| usage("this user has no data folder", "set SHIMFORGE_HOME"))
}

/// Where downloads and unpacked SDKs go without `--cache`.
pub fn default_cache() -> Result<PathBuf> {
    from_env("SHIMFORGE_CACHE")
        .or_else(|| Some(dirs::cache_dir()?.join("shimforge")))
        .ok_or_else(|| usage("this user has no cache folder", "pass --cache DIR"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_trailing_backslashes_are_dropped() {
        assert_eq!(strip(r#""C:\Program Files\AMD\ROCm\6.4\""#), r"C:\Program Files\AMD\ROCm\6.4");
        assert_eq!(strip(r#"D:\sdk" "#), r"D:\sdk");
        assert_eq!(strip(r"C:\"), r"C:\");
    }

    #[test]
    fn confined_paths_cannot_climb() {
        assert!(is_confined("bin/kernels/gfx1200.hsaco"));
        for path in ["", "/etc", "bin/../..", r"bin\..\x", "C:x", "a//b", "a\nb"] {
            assert!(!is_confined(path), "{path:?}");
        }
    }
}
