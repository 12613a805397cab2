//! Finds secret keys in any bytes, by their form.

use std::ops::Range;

use memchr::memmem;

/// How the base64 of a minisign secret key starts, without a password and with one.
const MINISIGN_STARTS: [&str; 2] = ["RWQAAEIy", "RWRTY0Iy"];
/// A whole key has 212 characters. The secret half starts after this many.
const MINISIGN_HARMLESS: usize = 82;
const PEM_START: &str = "PRIVATE KEY-----";
/// PEM's lines have 64 characters, or OpenSSH's 70.
const PEM_LINE: usize = 64;

fn base64_length(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte)).count()
}

/// Where the text of each minisign secret key lies, whole or cut short.
pub(crate) fn minisign_keys(bytes: &[u8]) -> Vec<Range<usize>> {
    let starts = MINISIGN_STARTS.iter().flat_map(|start| memmem::find_iter(bytes, start));
    let words = starts.map(|at| at..at + base64_length(&bytes[at..]));
    words.filter(|word| word.len() > MINISIGN_HARMLESS).collect()
}

/// The kind of secret key that a file holds, if it holds one.
pub fn secret_key_in(file: &[u8]) -> Option<&'static str> {
    // PowerShell's `>` writes UTF-16.
    let is_wide = file.starts_with(&[0xFF, 0xFE]) || file.starts_with(&[0xFE, 0xFF]);
    let narrowed = is_wide.then(|| Vec::from_iter(file.iter().copied().filter(|&byte| byte != 0)));
    let bytes = narrowed.as_deref().unwrap_or(file);
    let starts_pem = |at: usize| {
        let mut lines = bytes[at + PEM_START.len()..].split(|&byte| byte == b'\n');
        // An encrypted key has two headers and a blank line before its first line of base64.
        let is_alone = lines.next().is_some_and(|rest| rest.trim_ascii().is_empty());
        is_alone && lines.take(4).any(|line| base64_length(line.trim_ascii()) >= PEM_LINE)
    };
    if !minisign_keys(bytes).is_empty() {
        Some("a minisign secret key")
    } else if memmem::find_iter(bytes, PEM_START).any(starts_pem) {
        Some("a private key")
    } else if let [0x30, 0x82, _, _, 2, 1, 3, 0x30, ..] = file {
        // The DER of a PKCS #12 file: a sequence whose first field is version 3.
        Some("a certificate's private key")
    } else {
        None
    }
}
