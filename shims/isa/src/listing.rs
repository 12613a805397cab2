//! The text that `llvm-objdump -d` prints, split into functions and lines.

use std::ops::Range;

pub struct Listing {
    text: String,
    /// In order of address.
    functions: Vec<Function>,
}

struct Function {
    address: u64,
    name: Range<usize>,
    body: Range<usize>,
}

/// `<tab>s_endpgm // 000000001D98: BFB00000`
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub text: &'a str,
    pub address: u64,
    encoding: &'a str,
}

impl Listing {
    /// Finds only the `0000000000001900 <name>:` headings; bodies are read on demand.
    pub fn new(text: String) -> Self {
        let mut functions: Vec<Function> = Vec::new();
        for (end, _) in text.match_indices('>').filter(|&(at, _)| text[at..].starts_with(">:")) {
            let start = text[..end].rfind('\n').map_or(0, |newline| newline + 1);
            let Some((address, name)) = text[start..end].split_once(" <") else { continue };
            let Ok(address) = u64::from_str_radix(address, 16) else { continue };
            if let Some(previous) = functions.last_mut() {
                previous.body.end = start.max(previous.body.start);
            }
            let (name, body) = (end - name.len()..end, end + 2..text.len());
            functions.push(Function { address, name, body });
        }
        functions.sort_by_key(|function| function.address);
        Self { text, functions }
    }

    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    /// The last function that starts at or before `address`.
    pub fn function_at(&self, address: u64) -> Option<usize> {
        self.functions.partition_point(|function| function.address <= address).checked_sub(1)
    }

    pub fn name(&self, function: usize) -> &str {
        &self.text[self.functions[function].name.clone()]
    }

    pub fn lines(&self, function: usize) -> impl Iterator<Item = Line<'_>> {
        self.text[self.functions[function].body.clone()].lines().filter_map(Line::parse)
    }
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (text, comment) = line.split_once('/')?;
        let (address, encoding) = comment.strip_prefix("/ ")?.split_once(':')?;
        Some(Self { text: text.trim(), address: u64::from_str_radix(address, 16).ok()?, encoding })
    }

    pub fn mnemonic(&self) -> &'a str {
        self.text.split_once(' ').map_or(self.text, |(mnemonic, _)| mnemonic)
    }

    pub fn words(&self) -> impl Iterator<Item = u32> {
        self.encoding.split_ascii_whitespace().map_while(|word| u32::from_str_radix(word, 16).ok())
    }

    /// The low 16 bits of the encoding: a branch's distance, or a swizzle's pattern.
    pub fn immediate(&self) -> u16 {
        self.words().next().unwrap_or(0) as u16
    }

    pub fn branch_target(&self) -> Option<u64> {
        let mnemonic = self.mnemonic();
        let distance = || 4 + 4 * i64::from(self.immediate() as i16);
        (mnemonic == "s_branch" || mnemonic.starts_with("s_cbranch_"))
            .then(|| self.address.wrapping_add_signed(distance()))
    }

    /// Whether the code object holds this instruction at this address.
    pub fn matches(&self, image: &[u8]) -> bool {
        let rest = image.get(self.address as usize..).unwrap_or_default();
        let mut stored = rest.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        self.words().all(|word| stored.next() == Some(word))
    }
}
