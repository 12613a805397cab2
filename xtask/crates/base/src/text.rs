//! Reads and writes text in the encodings that editors use, and suggests corrections for typos.

use std::path::Path;

use anyhow::{Context, Result, bail};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::error::Advise;

/// Reads a file in UTF-8, or in UTF-16 with a byte order mark, and returns it with `\n` line ends.
pub fn read(path: &Path) -> Result<String> {
    decode(&fs_err::read(path)?)
        .with_context(|| format!("cannot read {}", path.display()))
        .hint("save the file as UTF-8")
}

/// The same, from bytes.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let saved = Saved::parse(bytes)?;
    Ok(saved.body.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n"))
}

/// A text file's contents, with the encoding, byte order mark and line ends that it was saved with.
pub struct Saved {
    encoding: &'static Encoding,
    before: String,
    body: String,
    after: String,
}

impl Saved {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (encoding, _) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let (text, is_damaged) = encoding.decode_without_bom_handling(bytes);
        let bad = text.find(|c| c == '\0' || is_damaged && c == char::REPLACEMENT_CHARACTER);
        if let Some(at) = bad {
            let line = text[..at].split('\n').count();
            bail!("line {line} is neither UTF-8 nor UTF-16 with a byte order mark");
        }
        let unmarked = text.trim_start_matches('\u{FEFF}');
        // Ctrl-Z is what `copy a+b` leaves at the end of a file.
        let body = unmarked.trim_end_matches('\u{1A}');
        Ok(Self {
            encoding,
            before: text[..text.len() - unmarked.len()].to_owned(),
            body: body.to_owned(),
            after: unmarked[body.len()..].to_owned(),
        })
    }

    /// Encodes an edited text, whose line ends are `\n`, the way the original was saved. An
    /// unchanged line keeps its own line end, and a new one takes that of the line before.
    pub fn with(&self, edited: &str) -> Vec<u8> {
        let mut old = Vec::new();
        let mut rest = self.body.as_str();
        while let Some((line, after)) = rest.find(['\r', '\n']).map(|at| rest.split_at(at)) {
            let end = ["\r\r\n", "\r\n"].into_iter().find(|end| after.starts_with(end));
            let (end, next) = after.split_at(end.map_or(1, str::len));
            old.push((line, end));
            rest = next;
        }
        let mut end = old.first().map_or("\n", |(_, end)| end);
        let mut unmatched = &old[..];
        let mut text = self.before.clone();
        for line in edited.split_inclusive('\n') {
            let Some(line) = line.strip_suffix('\n') else {
                text += line;
                break;
            };
            // Any blank line matches any other, so a blank one is compared only with the next old
            // line.
            let reach = if line.is_empty() { 1 } else { unmatched.len() };
            if let Some(at) = unmatched.iter().take(reach).position(|(old, _)| *old == line) {
                (end, unmatched) = (unmatched[at].1, &unmatched[at + 1..]);
            }
            text.extend([line, end]);
        }
        self.encode(&(text + &self.after))
    }

    pub fn encode(&self, text: &str) -> Vec<u8> {
        // encoding_rs reads UTF-16, but does not write it.
        match self.encoding {
            it if it == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            it if it == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.into(),
        }
    }
}

/// The valid name that is closest to a mistyped one.
pub fn nearest<'a>(typed: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let letters = |text: &str| {
        let mut letters: Vec<char> = text.chars().collect();
        letters.sort_unstable();
        letters
    };
    // Among equally near names, prefer one with the same letters in another order, then the one
    // with the longest common prefix.
    let distance = |name: &&str| {
        let shared = typed.chars().zip(name.chars()).take_while(|(a, b)| a == b).count();
        let edits = strsim::damerau_levenshtein(&typed, &name.to_lowercase());
        (edits, letters(name) != letters(&typed), usize::MAX - shared)
    };
    valid.into_iter().min_by_key(distance)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_reads_the_same() {
        let text = "gfx = [\"é\"]\r\n";
        let wide = |text: &str, unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
            text.encode_utf16().flat_map(unit).collect()
        };
        let marked = format!("\u{FEFF}{text}");
        for bytes in [
            text.as_bytes().to_vec(),
            marked.as_bytes().to_vec(),
            wide(&marked, u16::to_le_bytes),
            wide(&marked, u16::to_be_bytes),
        ] {
            assert_eq!(decode(&bytes).unwrap(), "gfx = [\"é\"]\n");
        }
    }

    #[test]
    fn other_encodings_are_refused_with_their_line() {
        assert!(decode(b"a\nb\xE9\n").unwrap_err().to_string().contains("line 2"));
        for unmarked in [b"g\0f\0x\0", b"\0g\0f\0x"] {
            assert!(decode(unmarked).unwrap_err().to_string().contains("byte order mark"));
        }
    }
}
