//! Member names and link targets, as paths that stay inside the folder on every system.

use anyhow::{Result, bail, ensure};

/// Linux's `PATH_MAX`.
const MAX_BYTES: usize = 4096;

/// A member's name as `a/b/c`. It is empty for the folder itself.
pub fn member_name(name: &str) -> Result<String> {
    check_length(name)?;
    ensure!(!name.starts_with(['/', '\\']), "the member {name:?} has an absolute path");
    let mut kept = Vec::new();
    for part in parts(name) {
        ensure!(part != "..", "the member {name:?} would be written outside the folder");
        kept.push(checked(part, name)?);
    }
    Ok(kept.join("/"))
}

/// What the symbolic link `link` points to, as a member's name.
///
/// `..` is resolved in the text, because the path as written can pass Windows' length limit
/// while its normal form does not.
pub fn link_target(link: &str, target: &str) -> Result<String> {
    check_length(target)?;
    let outside = || format!("the link {link:?} points outside the folder, to {target:?}");
    ensure!(!target.starts_with(['/', '\\']) && !target.contains(':'), outside());
    let mut kept: Vec<&str> = parts(link).collect();
    kept.pop();
    for part in parts(target) {
        if part == ".." {
            ensure!(kept.pop().is_some(), outside());
        } else {
            kept.push(checked(part, target)?);
        }
    }
    Ok(kept.join("/"))
}

fn check_length(name: &str) -> Result<()> {
    let start = &name[..name.floor_char_boundary(40)];
    ensure!(name.len() <= MAX_BYTES, "the name {start:?}… is over the limit of {MAX_BYTES} bytes");
    Ok(())
}

fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split(['/', '\\']).filter(|part| !matches!(*part, "" | "."))
}

fn checked<'a>(part: &'a str, path: &str) -> Result<&'a str> {
    if part.contains(':') {
        bail!("{path:?} names a drive or a data stream, outside the folder");
    }
    // Windows drops trailing dots and spaces, so `.. ` would name the parent folder.
    if part.contains(char::is_control) || part.ends_with(['.', ' ']) || is_device(part) {
        bail!("{path:?} is not a name that a file can have on Windows");
    }
    Ok(part)
}

fn is_device(part: &str) -> bool {
    let stem = part.split('.').next().unwrap_or_default().trim_end().to_ascii_uppercase();
    matches!(
        stem.as_bytes(),
        b"CON"
            | b"PRN"
            | b"AUX"
            | b"NUL"
            | [b'C', b'O', b'M', b'1'..=b'9']
            | [b'L', b'P', b'T', b'1'..=b'9']
    )
}
