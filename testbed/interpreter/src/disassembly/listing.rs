//! Parses the text that `llvm-objdump -d` prints, for use when LLVM's library cannot be loaded.

use std::ops::Range;
use std::sync::OnceLock;

use super::Disassembler;
use crate::CodeObject;
use crate::fault::{Result, fault};

pub struct Listing {
    text: String,
    /// In order of address.
    functions: Vec<Function>,
}

struct Function {
    address: u64,
    body: Range<usize>,
    /// The address of each instruction, and where its line starts. Read on first use.
    lines: OnceLock<Vec<(u64, usize)>>,
}

impl Listing {
    /// Finds only the `0000000000001900 <name>:` headings.
    pub fn new(text: String) -> Self {
        let mut functions: Vec<Function> = Vec::new();
        for (end, _) in text.match_indices('>').filter(|&(at, _)| text[at..].starts_with(">:")) {
            let start = text[..end].rfind('\n').map_or(0, |newline| newline + 1);
            let Some((address, _)) = text[start..end].split_once(" <") else { continue };
            let Ok(address) = u64::from_str_radix(address, 16) else { continue };
            if let Some(previous) = functions.last_mut() {
                previous.body.end = start.max(previous.body.start);
            }
            functions.push(Function { address, body: end + 2..text.len(), lines: OnceLock::new() });
        }
        functions.sort_by_key(|function| function.address);
        Self { text, functions }
    }

    fn line_at(&self, address: u64) -> Option<&str> {
        let before = self.functions.partition_point(|function| function.address <= address);
        let function = &self.functions[before.checked_sub(1)?];
        let lines = function.lines.get_or_init(|| {
            let mut next = function.body.start;
            let locate = |line: &str| {
                next += line.len();
                Some((split(line)?.1, next - line.len()))
            };
            self.text[function.body.clone()].split_inclusive('\n').filter_map(locate).collect()
        });
        let found = lines.binary_search_by_key(&address, |&(address, _)| address).ok()?;
        self.text[lines[found].1..].lines().next()
    }
}

/// The text, address and encoding in `<tab>s_endpgm // 000000001D98: BFB00000`.
fn split(line: &str) -> Option<(&str, u64, &str)> {
    let (text, comment) = line.split_once('/')?;
    let (address, encoding) = comment.strip_prefix("/ ")?.split_once(':')?;
    Some((text.trim(), u64::from_str_radix(address, 16).ok()?, encoding))
}

impl Disassembler for Listing {
    /// The line's encoding must be what the code object holds at its address.
    fn instruction(&self, object: &CodeObject, address: u64, _: bool) -> Result<(String, u64)> {
        let foreign = || {
            fault!(
                Malformed,
                "the listing lacks the instruction at {address:#x}; is it of another code object?"
            )
        };
        let (text, _, encoding) = self.line_at(address).and_then(split).ok_or_else(foreign)?;
        let words = encoding.split_ascii_whitespace();
        let words = words.map_while(|word| u32::from_str_radix(word, 16).ok());
        let bytes: Vec<u8> = words.flat_map(u32::to_le_bytes).collect();
        if bytes.is_empty() || !object.bytes_from(address).starts_with(&bytes) {
            return Err(foreign());
        }
        Ok((text.to_owned(), bytes.len() as u64))
    }
}
