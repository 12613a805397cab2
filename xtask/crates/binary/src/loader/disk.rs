//! Caches the files and folder listings that the loader reads, and interns the names of DLLs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, anyhow};
use shimforge_base::{error, files};

use crate::pe::{Image, Symbol};

/// An interned DLL name. Names that differ only in letter case are equal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name(pub(super) usize);

/// An image, with its exports indexed.
pub struct Parsed {
    pub image: Image,
    pub(super) exports: HashMap<Symbol, usize>,
    /// The library of each import.
    pub(super) imported: Vec<Name>,
}

#[derive(Default)]
pub(super) struct Disk {
    images: HashMap<PathBuf, Result<Rc<Parsed>, String>>,
    folders: HashMap<PathBuf, HashMap<String, PathBuf>>,
    /// The interned name for every spelling seen so far.
    names: HashMap<Rc<str>, Name>,
    spellings: Vec<Rc<str>>,
    ids: usize,
}

impl Name {
    pub(super) fn with_extension(library: &str) -> String {
        if library.contains('.') { library.into() } else { format!("{library}.dll") }
    }
}

impl Parsed {
    pub fn exports(&self, symbol: &Symbol) -> bool {
        self.exports.contains_key(symbol)
    }
}

impl Disk {
    pub(super) fn read(&mut self, file: &Path) -> Result<Rc<Parsed>> {
        if !self.images.contains_key(file) {
            let parsed = Image::read(file).map(|image| Rc::new(self.index(image)));
            self.images.insert(file.to_owned(), parsed.map_err(|why| error::one_line(&why)));
        }
        self.images[file].clone().map_err(|why| anyhow!(why))
    }

    fn index(&mut self, image: Image) -> Parsed {
        let mut exports = HashMap::new();
        for (index, export) in image.exports.iter().enumerate() {
            exports.insert(Symbol::Ordinal(export.ordinal), index);
            exports.extend(export.name.clone().map(|name| (Symbol::Name(name), index)));
        }
        let imported = image.imports.iter().map(|import| self.name(&import.library)).collect();
        Parsed { image, exports, imported }
    }

    pub(super) fn find(&mut self, folder: &Path, name: &str) -> Option<PathBuf> {
        let entries = self.folders.entry(folder.to_owned()).or_insert_with(|| {
            let entries = files::children(folder).into_iter();
            entries.map(|(name, path)| (name.to_lowercase(), path)).collect()
        });
        entries.get(&name.to_lowercase()).filter(|path| path.is_file()).cloned()
    }

    pub(super) fn name(&mut self, library: &str) -> Name {
        if let Some(&name) = self.names.get(library) {
            return name;
        }
        let lower: Rc<str> = Name::with_extension(library).to_lowercase().into();
        let name = *self.names.entry(lower.clone()).or_insert_with(|| {
            self.spellings.push(lower);
            Name(self.spellings.len() - 1)
        });
        self.names.insert(library.into(), name);
        name
    }

    pub(super) fn name_of(&mut self, file: &Path) -> Name {
        self.name(&file.file_name().unwrap_or_default().to_string_lossy())
    }

    /// In lower case, with its extension.
    pub(super) fn spelling(&self, name: Name) -> Rc<str> {
        self.spellings[name.0].clone()
    }

    pub(super) fn next_id(&mut self) -> usize {
        self.ids += 1;
        self.ids - 1
    }

    pub(super) fn ids(&self) -> usize {
        self.ids
    }
}
