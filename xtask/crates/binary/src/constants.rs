//! The names of DLLs and functions among a file's constants. They show what it may load with
//! `LoadLibrary` and `GetProcAddress`, which no import table does.

use std::collections::BTreeSet;
use std::path::Path;

use memchr::memmem;
use memmap2::Mmap;
use object::LittleEndian as LE;
use object::read::pe::PeFile64;

use crate::{fat_binary, mapped};

const MAX_LENGTH: usize = 100;
/// No real file has this many names of one kind.
const MAX_NAMES: usize = 4096;

/// A 64-bit program or DLL.
pub struct Constants(Mmap);

impl Constants {
    pub fn read(path: &Path) -> Option<Self> {
        mapped::map(path).ok().filter(|file| PeFile64::parse(&**file).is_ok()).map(Self)
    }

    /// Whether nvcc compiled kernels into it.
    pub fn has_kernels(&self) -> bool {
        self.section(fat_binary::SECTION).is_some()
    }

    pub fn section(&self, name: &str) -> Option<&[u8]> {
        mapped::section(&self.0, name)
    }

    /// Whether this is a PyInstaller program with a whole application packed into it.
    pub fn has_packed_python(&self) -> bool {
        // The archive's table of contents and its marker come last, before any signature.
        let end = &self.0[self.0.len().saturating_sub(4 << 20)..];
        let Some(marker) = memmem::rfind(end, b"MEI\x0C\x0B\x0A\x0B\x0E") else { return false };
        memmem::find(&end[..marker], b"base_library.zip\0").is_some()
    }

    /// The names that end in `.dll` and that `is_wanted` accepts, as ASCII or UTF-16, in lower
    /// case.
    pub fn libraries(&self, is_wanted: impl Fn(&str) -> bool) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        let endings = [(1, ".dll"), (1, ".DLL"), (2, ".\0d\0l\0l\0")];
        for (data, (width, ending)) in self.data().flat_map(|it| endings.map(|end| (it, end))) {
            for at in memmem::find_iter(data, ending) {
                let before = data[..at].rchunks_exact(width).take(MAX_LENGTH);
                let is_letter = |unit: &&[u8]| {
                    (is_in_name(unit[0]) || unit[0] == b'-')
                        && unit.get(1).is_none_or(|it| *it == 0)
                };
                let letters = Vec::from_iter(before.take_while(is_letter).map(|unit| unit[0]));
                let stem = letters.iter().rev().map(|it| char::from(it.to_ascii_lowercase()));
                let name = stem.chain(".dll".chars()).collect::<String>();
                if found.len() < MAX_NAMES && is_wanted(&name) {
                    found.insert(name);
                }
            }
        }
        found
    }

    /// The strings that are one word and start with `prefix`.
    pub fn functions(&self, prefix: &str) -> BTreeSet<String> {
        let word = |data: &[u8], at: usize| {
            let rest = &data[at..];
            let length = rest.iter().take(MAX_LENGTH).position(|&byte| !is_in_name(byte))?;
            let is_alone = rest[length] == 0 && (at == 0 || !data[at - 1].is_ascii_graphic());
            is_alone.then(|| String::from_utf8_lossy(&rest[..length]).into_owned())
        };
        let starts =
            self.data().flat_map(|it| memmem::find_iter(it, prefix).map(move |at| (it, at)));
        let mut found = BTreeSet::new();
        for name in starts.filter_map(|(data, at)| word(data, at)) {
            if found.len() < MAX_NAMES {
                found.insert(name);
            }
        }
        found
    }

    /// The sections that are not code, kernels or resources. If they overlap, then only as many as
    /// add up to the file's size.
    fn data(&self) -> impl Iterator<Item = &[u8]> {
        let (file, mut budget) = (&*self.0, self.0.len());
        let sections = PeFile64::parse(file).into_iter().flat_map(|it| it.section_table().iter());
        let data = sections.filter(|it| {
            it.characteristics.get(LE) & object::pe::IMAGE_SCN_MEM_EXECUTE == 0
                && ![fat_binary::SECTION.as_bytes(), b".rsrc"].contains(&it.raw_name())
        });
        data.filter_map(move |it| it.pe_data(file).ok()).map_while(move |data| {
            budget = budget.checked_sub(data.len())?;
            Some(data)
        })
    }
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
