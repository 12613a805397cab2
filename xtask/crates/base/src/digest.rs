//! SHA-256 digests of bytes, files and trees.

use std::fmt;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::mpsc;

use anyhow::Result;
use fs_err::File;
use serde::{Deserialize, Serialize};
use sha2::Digest as _;

use crate::parallel;

const READ_AHEAD_SIZE: u64 = 128 << 20;
const READ_AHEAD_CHUNK: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Sha256(pub [u8; 32]);

impl Sha256 {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(sha2::Sha256::digest(bytes).into())
    }

    pub fn of_file(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        Ok(match file.metadata()?.len() {
            ..READ_AHEAD_SIZE => Self::of_reader(&mut file),
            _ => Self::reading_ahead(file),
        }?)
    }

    /// Hashes on this thread while another reads ahead. One file's hash cannot be parallelised, but
    /// reading takes a quarter of the time, and another core can do that.
    fn reading_ahead(mut reader: impl Read + Send) -> io::Result<Self> {
        let ((filled, full), (emptied, empty)) = (mpsc::channel(), mpsc::channel());
        (0..3).for_each(|_| drop(emptied.send(Vec::with_capacity(READ_AHEAD_CHUNK))));
        let read = move || {
            for mut chunk in empty {
                let count = (&mut reader).take(READ_AHEAD_CHUNK as u64).read_to_end(&mut chunk)?;
                if count == 0 || filled.send(chunk).is_err() {
                    break;
                }
            }
            io::Result::Ok(())
        };
        let hash = move || {
            let mut hasher = Hasher::default();
            for mut chunk in full {
                hasher.update(&chunk);
                chunk.clear();
                let _ = emptied.send(chunk);
            }
            hasher.finish()
        };
        let (read, digest) = parallel::join(read, hash);
        read.map(|()| digest)
    }

    pub(crate) fn of_reader(reader: &mut dyn Read) -> io::Result<Self> {
        let mut hasher = Hasher::default();
        hasher.update_from(reader)?;
        Ok(hasher.finish())
    }

    /// One digest for a list of named files, such as [`crate::files::list`] gives.
    pub fn of_files(files: &[(String, PathBuf)]) -> Result<Self> {
        let lines = parallel::try_map(files, |(name, path)| {
            Ok(format!("{}  {name}\n", Self::of_file(path)?))
        })?;
        Ok(Self::of(lines.concat()))
    }

    /// The first 12 digits: enough to name a folder, and short enough for Windows' path limit.
    pub fn short(&self) -> String {
        self.to_string()[..12].to_owned()
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Sha256 {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits: Option<Vec<u8>> =
            text.trim().chars().map(|digit| digit.to_digit(16).map(|value| value as u8)).collect();
        match digits {
            Some(digits) if digits.len() == 64 => {
                Ok(Self(std::array::from_fn(|at| digits[2 * at] << 4 | digits[2 * at + 1])))
            }
            _ => Err(format!("`{text}` is not a SHA-256 hash, which has 64 hexadecimal digits")),
        }
    }
}

impl TryFrom<String> for Sha256 {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Sha256> for String {
    fn from(digest: Sha256) -> Self {
        digest.to_string()
    }
}

/// Computes a SHA-256 digest incrementally.
#[derive(Clone, Default)]
pub struct Hasher(sha2::Sha256);

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// Adds all that a reader has, and returns how many bytes that was.
    pub fn update_from(&mut self, reader: &mut dyn Read) -> io::Result<u64> {
        // Large enough to amortise the system call, small enough to stay in the L2 cache.
        let mut buffer = vec![0; 128 << 10];
        let mut total = 0;
        loop {
            match reader.read(&mut buffer) {
                Ok(0) => return Ok(total),
                Ok(count) => {
                    self.update(&buffer[..count]);
                    total += count as u64;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub fn finish(self) -> Sha256 {
        Sha256(self.0.finalize().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_ahead_keeps_the_order_and_reports_a_failed_read() {
        let bytes: Vec<u8> = (0..=250).collect::<Vec<u8>>().repeat(20_000);
        assert_eq!(Sha256::reading_ahead(&bytes[..]).unwrap(), Sha256::of(&bytes));

        let folder = tempfile::tempdir().unwrap();
        let unreadable = File::create(folder.path().join("write-only")).unwrap();
        assert!(Sha256::reading_ahead(bytes.as_slice().chain(unreadable)).is_err());
    }
}
