//! Cleans up paths that users give, formats paths for messages, and locates the tool's own folders.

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
    // Unix keeps each `..`. Such a path has no name if it ends in one, and fails once a folder that
    // it passes through is gone.
    let above = absolute.ancestors().find(|it| it.ends_with(".."));
    let resolved =
        above.and_then(|it| Some(it.canonicalize().ok()?.join(absolute.strip_prefix(it).ok()?)));
    Ok(resolved.unwrap_or(absolute).components().collect())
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

/// The portable path from the folder `from` to `to`. Both are absolute, and on one disk.
pub fn relative(from: &Path, to: &Path) -> String {
    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
    let up = from.iter().skip(shared).map(|_| "..".into());
    let parts = Vec::from_iter(up.chain(to.iter().skip(shared).map(OsStr::to_string_lossy)));
    if parts.is_empty() { ".".into() } else { parts.join("/") }
}

/// The reverse of [`relative`].
pub fn resolve(from: &Path, relative: &str) -> PathBuf {
    let mut path = from.to_owned();
    for part in relative.split('/').filter(|part| !["", "."].contains(part)) {
        if part == ".." {
            path.pop();
        } else {
            path.push(part)
        }
    }
    path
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

/// A path as one word of a command that the user is told to run.
pub fn quoted(path: &Path) -> String {
    quoted_for(&path.to_string_lossy(), cfg!(windows))
}

/// Quotes a path for a shell. Double quotes mean the same in every shell, as long as nothing in
/// them is expanded. Any other path is quoted for PowerShell or for sh, in a way that cmd cannot
/// take for two commands.
fn quoted_for(text: &str, windows: bool) -> String {
    let expands = |c: char| "\"$`!".contains(c) || if windows { "%“”„" } else { "\\" }.contains(c);
    if !text.contains(expands) {
        return format!("\"{text}\"");
    } else if !windows {
        return format!("'{}'", text.replace('\'', r"'\''"));
    }
    let escape = |c: char| match c {
        '%' | '!' => format!("$([char]{})", c as u8),
        '$' | '`' | '“' | '”' | '„' | '"' => format!("`{c}"),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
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
    fn a_path_in_a_command_expands_to_nothing_else() {
        assert_eq!(quoted_for(r"C:\R&D (x)\it's", true), r#""C:\R&D (x)\it's""#);
        assert_eq!(quoted_for(r"C:\$(a)&`%b", true), r#""C:\`$(a)&``$([char]37)b""#);
        assert_eq!(quoted_for("/a b&c", false), r#""/a b&c""#);
        assert_eq!(quoted_for("/$(a)'b", false), r"'/$(a)'\''b'");
    }

    #[test]
    fn confined_paths_cannot_climb() {
        assert!(is_confined("bin/kernels/gfx1200.hsaco"));
        for path in ["", "/etc", "bin/../..", r"bin\..\x", "C:x", "a//b", "a\nb"] {
            assert!(!is_confined(path), "{path:?}");
        }
    }
}
