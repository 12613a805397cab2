//! Identifies who made a DLL.

use std::fs::File;
use std::path::Path;

use memchr::memmem;
use object::Object;
use object::read::ReadCache;

use crate::{mapped, resource};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maker {
    Shimforge,
    Zluda,
    Nvidia,
    Unknown,
}

impl Maker {
    /// Reads the maker from the version resource. A replacement DLL may mention NVIDIA's library
    /// there, so NVIDIA is tested last.
    pub fn of(path: &Path) -> Self {
        let Ok(file) = mapped::map(path) else { return Self::Unknown };
        let resources = mapped::section(&file, ".rsrc").unwrap_or_default();
        let has = |word: &str| {
            let wide: Vec<u8> = word.encode_utf16().flat_map(u16::to_le_bytes).collect();
            memmem::find(resources, &wide).is_some()
        };
        let makers = [
            (resource::PRODUCT, Self::Shimforge),
            ("ZLUDA", Self::Zluda),
            ("NVIDIA", Self::Nvidia),
        ];
        makers.into_iter().find(|(word, _)| has(word)).map_or(Self::Unknown, |(_, maker)| maker)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Shimforge => "a shimforge library",
            Self::Zluda => "ZLUDA's library",
            Self::Nvidia => "NVIDIA's library",
            Self::Unknown => "a file from elsewhere",
        }
    }
}

/// Whether a DLL or shared object is one of our shims, each of which has a function table.
pub fn is_shim(path: &Path) -> bool {
    let Ok(file) = File::open(path).map(ReadCache::new) else { return false };
    object::File::parse(&file).is_ok_and(|image| image.section_by_name(".shimfn").is_some())
}
