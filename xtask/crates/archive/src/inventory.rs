//! What an unpacked folder holds, so that damage to it is noticed without reading it all.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, bail, ensure};

const HEADER: &str = "shimforge inventory 1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Content {
    pub size: u64,
    pub crc: u32,
}

impl Content {
    pub(crate) fn of_file(path: &Path) -> Result<Self> {
        let unreadable = || format!("cannot read {}", path.display());
        let mut file = File::open(path).with_context(unreadable)?;
        let (mut crc, mut size, mut buffer) = (crc32fast::Hasher::new(), 0, vec![0; 64 << 10]);
        loop {
            match file.read(&mut buffer).with_context(unreadable)? {
                0 => return Ok(Self { size, crc: crc.finalize() }),
                count => {
                    crc.update(&buffer[..count]);
                    size += count as u64;
                }
            }
        }
    }
}

/// A header line, a line for each file (size, CRC-32, modification time, name), and the count.
pub struct Inventory(String);

impl Inventory {
    pub(crate) fn new(root: &Path, files: &BTreeMap<String, Content>) -> Result<Self> {
        let mut text = format!("{HEADER}\n");
        for (name, Content { size, crc }) in files {
            let metadata =
                fs::metadata(root.join(name)).with_context(|| format!("{name} vanished"))?;
            writeln!(text, "{size} {crc} {} {name}", modified_ns(&metadata))?;
        }
        writeln!(text, "{}", files.len())?;
        Ok(Self(text))
    }

    pub fn from_text(text: String) -> Self {
        Self(text)
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    /// Fails with the first file that is missing or changed. Only files whose time has changed
    /// are read.
    pub fn check(&self, root: &Path) -> Result<()> {
        let lines: Vec<&str> = self.0.lines().collect();
        let [HEADER, files @ .., count] = &lines[..] else { bail!("its inventory is damaged") };
        ensure!(count.parse() == Ok(files.len()), "its inventory is damaged");
        for line in files {
            let (content, time, name) = parse(line).context("its inventory is damaged")?;
            let path = root.join(name);
            let Ok(metadata) = fs::metadata(&path) else { bail!("{name} is missing") };
            let same = metadata.len() == content.size
                && (modified_ns(&metadata) == time || Content::of_file(&path)? == content);
            ensure!(same, "{name} has changed");
        }
        Ok(())
    }
}

fn parse(line: &str) -> Option<(Content, u128, &str)> {
    let mut fields = line.splitn(4, ' ');
    let content = Content { size: fields.next()?.parse().ok()?, crc: fields.next()?.parse().ok()? };
    Some((content, fields.next()?.parse().ok()?, fields.next()?))
}

fn modified_ns(metadata: &fs::Metadata) -> u128 {
    let time = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    time.map_or(0, |time| time.as_nanos())
}
