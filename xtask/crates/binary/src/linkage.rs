//! What a DLL or shared object exports, and what it imports from the HIP runtime.

use std::collections::BTreeSet;
use std::path::Path;

use object::Object;
use shimforge_base::files;

use crate::pe::{Image, Symbol};

pub struct Linkage {
    pub exports: BTreeSet<String>,
    pub from_hip: BTreeSet<String>,
}

impl Linkage {
    pub fn read(library: &Path) -> Option<Self> {
        let Ok(image) = Image::read(library) else { return Self::of_shared_object(library) };
        let imports = image.imports.iter();
        let hip = imports.filter(|import| import.library.to_lowercase().starts_with("amdhip64"));
        Some(Self {
            exports: image.exports.iter().filter_map(|export| export.name.clone()).collect(),
            from_hip: hip.flat_map(|import| &import.symbols).map(Symbol::to_string).collect(),
        })
    }

    /// Reads an ELF file. There, an import names its library only if it has a symbol version, as
    /// all of HIP's do.
    fn of_shared_object(library: &Path) -> Option<Self> {
        let bytes = files::read(library).ok()?;
        let file = object::File::parse(&*bytes).ok()?;
        let text = |name: &[u8]| String::from_utf8_lossy(name).into_owned();
        let imports = file.imports().ok()?.into_iter();
        let hip = imports.filter(|import| import.library().starts_with(b"libamdhip64"));
        Some(Self {
            exports: file.exports().ok()?.iter().map(|export| text(export.name())).collect(),
            from_hip: hip.map(|import| text(import.name())).collect(),
        })
    }
}
