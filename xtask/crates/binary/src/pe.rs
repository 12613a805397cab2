//! What a Windows program or DLL imports and exports, read on any host.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::read::pe::{
    self, ExportTarget, ImageNtHeaders, ImageOptionalHeader, ImageThunkData, PeFile,
};
use object::{FileKind, LittleEndian as LE};

use crate::mapped;

/// Tables in a damaged file can overlap, so that a small file lists symbols without end. No real
/// library comes near these, nor near the limits by the file's size in [`Budget::of`].
const MAX_SYMBOLS: usize = 1 << 19;
const MAX_NAME_BYTES: usize = 64 << 20;
const MAX_SECTIONS: usize = 256;

/// A symbol, as an importer or a forwarder names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Symbol {
    Name(String),
    Ordinal(u32),
}

impl std::fmt::Display for Symbol {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Ordinal(ordinal) => write!(f, "#{ordinal}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Import {
    /// The DLL's name, in the importer's letter case.
    pub library: String,
    pub symbols: Vec<Symbol>,
    /// Loaded at the first call, not with the importer.
    pub delayed: bool,
}

#[derive(Clone, Debug)]
pub struct Export {
    pub name: Option<String>,
    pub ordinal: u32,
    /// The DLL, as the forwarder spells it (usually without `.dll`), and the symbol there.
    pub forward: Option<(String, Symbol)>,
}

#[derive(Clone, Debug, Default)]
pub struct Image {
    /// An `IMAGE_FILE_MACHINE_*` value.
    pub machine: u16,
    pub is_dll: bool,
    /// Whether it carries an Authenticode signature, valid or not.
    pub has_signature: bool,
    pub imports: Vec<Import>,
    pub exports: Vec<Export>,
}

impl Image {
    pub fn read(path: &Path) -> Result<Self> {
        mapped::map(path)
            .and_then(|file| Self::parse(&file))
            .with_context(|| format!("cannot read {} as a Windows program or DLL", path.display()))
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        match FileKind::parse(bytes) {
            Ok(FileKind::Pe64) => parse(&pe::PeFile64::parse(bytes)?),
            Ok(FileKind::Pe32) => parse(&pe::PeFile32::parse(bytes)?),
            _ if bytes.starts_with(b"MZ") => bail!("its header is damaged or cut short"),
            _ if bytes.starts_with(b"version https://git-lfs") => bail!("it is a Git LFS pointer"),
            _ => bail!("it has no PE header"),
        }
    }

    pub fn is_x64(&self) -> bool {
        self.machine == object::pe::IMAGE_FILE_MACHINE_AMD64
    }

    pub fn export_names(&self) -> impl Iterator<Item = &str> {
        self.exports.iter().filter_map(|export| export.name.as_deref())
    }

    pub fn exports_name(&self, name: &str) -> bool {
        self.export_names().any(|exported| exported == name)
    }

    /// Whether it imports this DLL, at once or delayed.
    pub fn imports_library(&self, library: &str) -> bool {
        self.imports.iter().any(|import| import.library.eq_ignore_ascii_case(library))
    }
}

/// How many more symbols and name bytes may be read from one file.
struct Budget {
    symbols: usize,
    bytes: usize,
}

impl Budget {
    /// A folder of files is held in memory at once, so each gets no more than its size can explain:
    /// a symbol takes at least four bytes of a table, and few share a name.
    fn of(file: &[u8]) -> Self {
        Self {
            symbols: MAX_SYMBOLS.min(file.len() / 2),
            bytes: MAX_NAME_BYTES.min(file.len().saturating_mul(8)),
        }
    }

    fn name(&mut self, bytes: &[u8]) -> Result<String> {
        ensure!(self.symbols > 0 && self.bytes >= bytes.len(), "its symbol tables never end");
        self.symbols -= 1;
        self.bytes -= bytes.len();
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

fn parse<Pe: ImageNtHeaders>(file: &PeFile<'_, Pe>) -> Result<Image> {
    // Each name is looked up among the sections.
    ensure!(file.section_table().len() <= MAX_SECTIONS, "it has too many sections");
    for section in file.section_table().iter() {
        let (start, size) = section.pe_file_range();
        let end = u64::from(start) + u64::from(size);
        ensure!(size == 0 || end <= file.data().len() as u64, "it is cut short");
    }
    let header = file.nt_headers().file_header();
    ensure!(file.nt_headers().optional_header().size_of_image() > 0, "its header is damaged");
    let mut budget = Budget::of(file.data());
    let mut imports = imports(file, &mut budget).context("its import table is damaged")?;
    imports.extend(delay_imports(file, &mut budget).context("its delay imports are damaged")?);
    Ok(Image {
        machine: header.machine.get(LE),
        is_dll: header.characteristics.get(LE) & object::pe::IMAGE_FILE_DLL != 0,
        has_signature: file.data_directory(object::pe::IMAGE_DIRECTORY_ENTRY_SECURITY).is_some(),
        imports,
        exports: exports(file, &mut budget).context("its export table is damaged")?,
    })
}

fn imports<Pe: ImageNtHeaders>(file: &PeFile<'_, Pe>, budget: &mut Budget) -> Result<Vec<Import>> {
    let Some(table) = file.import_table()? else { return Ok(Vec::new()) };
    let mut found = Vec::new();
    let mut descriptors = table.descriptors()?;
    while let Some(descriptor) = descriptors.next()? {
        let first = match descriptor.original_first_thunk.get(LE) {
            0 => descriptor.first_thunk.get(LE),
            lookup_table => lookup_table,
        };
        let symbols = symbols_at(file, first, budget)?;
        let library = budget.name(string_at(file, descriptor.name.get(LE))?)?;
        found.push(Import { library, symbols, delayed: false });
    }
    Ok(found)
}

fn delay_imports<Pe: ImageNtHeaders>(
    file: &PeFile<'_, Pe>,
    budget: &mut Budget,
) -> Result<Vec<Import>> {
    let table =
        file.data_directories().delay_load_import_table(file.data(), &file.section_table())?;
    let Some(table) = table else { return Ok(Vec::new()) };
    let mut found = Vec::new();
    let mut descriptors = table.descriptors()?;
    while let Some(descriptor) = descriptors.next()? {
        let symbols = symbols_at(file, descriptor.import_name_table_rva.get(LE), budget)?;
        let library = budget.name(string_at(file, descriptor.dll_name_rva.get(LE))?)?;
        found.push(Import { library, symbols, delayed: true });
    }
    Ok(found)
}

/// Reads one lookup table. Like the names, it may be in another section than what points to it.
fn symbols_at<Pe: ImageNtHeaders>(
    file: &PeFile<'_, Pe>,
    address: u32,
    budget: &mut Budget,
) -> Result<Vec<Symbol>> {
    let mut rest = file.section_table().pe_data_at(file.data(), address).unwrap_or_default();
    let mut symbols = Vec::new();
    loop {
        let thunk: &Pe::ImageThunkData;
        (thunk, rest) = object::from_bytes(rest).ok().context("a table lies outside the file")?;
        symbols.push(match thunk.raw() {
            0 => return Ok(symbols),
            _ if thunk.is_ordinal() => {
                budget.name(b"").map(|_| Symbol::Ordinal(thunk.ordinal().into()))?
            }
            // A hint of two bytes comes before the name.
            _ => Symbol::Name(budget.name(string_at(file, thunk.address() + 2)?)?),
        });
    }
}

fn string_at<'a, Pe: ImageNtHeaders>(file: &PeFile<'a, Pe>, address: u32) -> Result<&'a [u8]> {
    let bytes = file.section_table().pe_data_at(file.data(), address);
    let name = bytes.and_then(|bytes| std::ffi::CStr::from_bytes_until_nul(bytes).ok());
    Ok(name.context("a name lies outside the file")?.to_bytes())
}

fn exports<Pe: ImageNtHeaders>(file: &PeFile<'_, Pe>, budget: &mut Budget) -> Result<Vec<Export>> {
    let Some(table) = file.export_table()? else { return Ok(Vec::new()) };
    let mut named = vec![false; table.addresses().len()];
    let mut found = Vec::new();
    let mut add = |index: u32, name: Option<&[u8]>| -> Result<()> {
        let forward = match table.target_by_index(index)? {
            ExportTarget::Address(0) => return Ok(()),
            ExportTarget::Address(_) => None,
            ExportTarget::ForwardByName(library, name) => {
                Some((budget.name(library)?, Symbol::Name(budget.name(name)?)))
            }
            ExportTarget::ForwardByOrdinal(library, ordinal) => {
                Some((budget.name(library)?, Symbol::Ordinal(ordinal)))
            }
        };
        let text = budget.name(name.unwrap_or_default())?;
        let ordinal = table.ordinal_base().wrapping_add(index);
        found.push(Export { name: name.map(|_| text), ordinal, forward });
        Ok(())
    };
    for (pointer, index) in table.name_iter() {
        add(index.into(), Some(table.name_from_pointer(pointer)?))?;
        named[usize::from(index)] = true;
    }
    for index in (0..named.len()).filter(|&index| !named[index]) {
        add(index as u32, None)?;
    }
    Ok(found)
}
