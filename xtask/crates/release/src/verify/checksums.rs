//! Checksum files, as GNU's and BSD's tools and CUDA-for-AMD-Windows write them.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use shimforge_base::digest::Sha256;
use shimforge_base::parallel;
use shimforge_model::manifest::Differences;

pub const FORMS: &str = "a line is `HASH  NAME`, `SHA256 (NAME) = HASH` or `HASH  BYTES  NAME  \
    URL`; `#` starts a comment";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub name: String,
    pub sha256: Sha256,
    pub size: Option<u64>,
}

/// Parses a checksum file. A malformed line is an error, since skipping it would pass a file
/// unchecked.
pub fn parse(text: &str) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for (index, line) in text.split('\n').enumerate() {
        // Concatenated files may have a byte order mark at the start of each part.
        let line = line.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{FEFF}');
        if !line.is_empty() && !line.starts_with('#') {
            lines.push(parse_line(line).with_context(|| format!("line {}", index + 1))?);
        }
    }
    ensure!(!lines.is_empty(), "it lists no files");
    Ok(lines)
}

fn parse_line(line: &str) -> Result<Line> {
    // GNU's tools mark a line whose name has a backslash or a line break with a leading backslash.
    let (line, is_escaped) = line.strip_prefix('\\').map_or((line, false), |rest| (rest, true));
    let (hash, name, size) = match tagged(line) {
        Some(("SHA256" | "SHA2-256" | "SHA-256", name, hash)) => (hash, name, None),
        Some((algorithm, ..)) => bail!("it has a {algorithm} hash, and only SHA-256 is checked"),
        None => {
            let (hash, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            match sized(rest) {
                Some((size, name)) => (hash, name, Some(size)),
                None => (hash, rest.strip_prefix('*').unwrap_or_else(|| rest.trim_start()), None),
            }
        }
    };
    // The error does not quote the word, in case the user named a secret key's file by mistake.
    let Ok(sha256) = hash.parse() else {
        bail!("it has no SHA-256 hash, which is 64 hexadecimal digits")
    };
    ensure!(!name.trim().is_empty(), "it has a hash and no file name");
    let name = if is_escaped { unescape(name)? } else { name.to_owned() };
    Ok(Line { name, sha256, size })
}

/// `ALGORITHM (NAME) = HASH`. OpenSSL leaves out two of the spaces.
fn tagged(line: &str) -> Option<(&str, &str, &str)> {
    let (algorithm, rest) = line.split_once('(')?;
    let (name, hash) = rest.rsplit_once('=')?;
    let algorithm = algorithm.trim_end();
    let is_word = algorithm.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let name = name.trim_end().strip_suffix(')')?;
    (is_word && (1..16).contains(&algorithm.len())).then_some((algorithm, name, hash))
}

/// `BYTES  NAME  URL`.
fn sized(rest: &str) -> Option<(u64, &str)> {
    let (size, rest) = rest.trim().split_once(char::is_whitespace)?;
    let (name, url) = rest.rsplit_once(char::is_whitespace)?;
    url.contains("://").then_some((size.parse().ok()?, name.trim()))
}

fn unescape(name: &str) -> Result<String> {
    let (mut plain, mut letters) = (String::new(), name.chars());
    while let Some(letter) = letters.next() {
        plain.push(match (letter == '\\').then(|| letters.next()) {
            None => letter,
            Some(Some('\\')) => '\\',
            Some(Some('n')) => '\n',
            Some(Some('r')) => '\r',
            Some(_) => bail!("its file name has an unknown escape"),
        });
    }
    Ok(plain)
}

impl Line {
    /// The file under `root`: by its exact name, else without the spaces that an editor left and
    /// with Windows' separators read as such.
    pub fn locate(&self, root: &Path) -> Option<PathBuf> {
        let names = [self.name.clone(), self.name.trim().replace('\\', "/")];
        names.into_iter().map(|name| root.join(name)).find(|path| path.is_file())
    }
}

/// Hashes the listed files, the largest first and one on each core.
pub fn check(lines: &[Line], root: &Path) -> Result<Differences> {
    let mut differences = Differences::default();
    let mut found = Vec::new();
    for line in lines {
        match line.locate(root) {
            Some(path) => found.push((fs_err::metadata(&path)?.len(), path, line)),
            None => differences.missing.push(line.name.trim().to_owned()),
        }
    }
    found.sort_by_key(|(size, ..)| Reverse(*size));
    let changed = parallel::try_map(&found, |(size, path, line)| {
        let same =
            line.size.is_none_or(|listed| listed == *size) && Sha256::of_file(path)? == line.sha256;
        Ok((!same).then(|| line.name.trim().to_owned()))
    })?;
    differences.changed = changed.into_iter().flatten().collect();
    differences.changed.sort();
    differences.missing.sort();
    Ok(differences)
}
