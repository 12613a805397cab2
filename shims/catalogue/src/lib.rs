//! The catalogue: every `shims/NAME/shim.toml`.
//!
//! A shim is declared there and nowhere else. The tool, the probe's build script, the binding
//! generator and the tests all read it through this crate. `CONTRIBUTING.md` describes the keys.

mod bench;
pub mod function_table;
mod headers;
mod shim;
mod smoke;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

pub use self::bench::Bench;
pub use self::headers::Headers;
pub use self::shim::{ByVersion, Library, Shim};
pub use self::smoke::{Check, Memory};

/// The name of a shim's declaration, in its folder.
pub const FILE: &str = "shim.toml";

/// The subfolder of a stack's libraries that holds the wrappers. It is on no search path, so a
/// wrapper is loaded only where `install` has put it.
pub const WRAPPERS: &str = "wrappers";

/// The name under which the application's own library lies beside its wrapper. It neither starts
/// nor ends as a library's does, since some programs load every library in a folder.
pub fn original_of(wrapper: &str) -> String {
    format!("original-{wrapper}.wrapped")
}

#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    /// In the order of their names.
    pub shims: Vec<Shim>,
}

impl Catalogue {
    /// Reads the declarations of the workspace at `root`.
    pub fn read(root: &Path) -> Result<Self> {
        let folder = root.join("shims");
        let mut files = Vec::new();
        let entries = fs::read_dir(&folder);
        for entry in entries.with_context(|| format!("cannot list {}", folder.display()))? {
            let entry = entry?;
            let path = entry.path().join(FILE);
            if path.is_file() {
                let bytes = fs::read(&path);
                let bytes = bytes.with_context(|| format!("cannot read {}", path.display()))?;
                files.push((entry.file_name().to_string_lossy().into_owned(), bytes));
            }
        }
        Self::parse(files.iter().map(|(name, bytes)| (name.as_str(), bytes.as_slice())))
    }

    /// Takes the name of each shim's folder, and the contents of its declaration.
    pub fn parse<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Result<Self> {
        let parse = |(name, bytes)| {
            let (text, ..) = encoding_rs::UTF_8.decode(bytes);
            Shim::parse(name, &text).with_context(|| format!("shims/{name}/{FILE} is not valid"))
        };
        let mut shims: Vec<Shim> = files.into_iter().map(parse).collect::<Result<_>>()?;
        shims.sort_by(|a, b| a.name.cmp(&b.name));
        let catalogue = Self { shims };
        // Windows ignores case in file names.
        let mut owners = BTreeMap::new();
        for (shim, library) in catalogue.libraries() {
            if let Some(first) = owners.insert(library.key(), &shim.name) {
                bail!(
                    "shims/{first}/{FILE} and shims/{}/{FILE} both declare the library `{}`; \
                     remove one, or change its `stem`",
                    shim.name,
                    library.stem
                );
            }
        }
        Ok(catalogue)
    }

    pub fn get(&self, name: &str) -> Option<&Shim> {
        self.shims.iter().find(|shim| shim.name == name)
    }

    /// The shims that do a library's work themselves, which is all but the wrappers.
    pub fn replacements(&self) -> impl Iterator<Item = &Shim> {
        self.shims.iter().filter(|shim| shim.wraps.is_none())
    }

    /// Every library of every shim.
    pub fn libraries(&self) -> impl Iterator<Item = (&Shim, &Library)> {
        self.shims.iter().flat_map(|shim| shim.libraries.iter().map(move |it| (shim, it)))
    }

    /// The cargo packages that the libraries are linked from.
    pub fn packages<'a>(&'a self) -> BTreeSet<&'a str> {
        let of_shim = |(shim, library): (&'a Shim, &'a Library)| {
            shim.versions.iter().filter_map(|&version| library.package.get(version))
        };
        self.libraries().flat_map(of_shim).map(String::as_str).collect()
    }

    /// The shim that has a DLL of exactly this name.
    pub fn provider_of(&self, dll: &str) -> Option<&Shim> {
        self.version_of(dll).map(|(shim, ..)| shim)
    }

    /// The library whose DLL has exactly this name, and the version in which it does.
    pub fn version_of(&self, dll: &str) -> Option<(&Shim, &Library, u16)> {
        let (shim, library) = self.library_of(dll)?;
        let version =
            shim.versions.iter().find(|&&it| library.dll(it).eq_ignore_ascii_case(dll))?;
        Some((shim, library, *version))
    }

    /// Whether a shim takes the place of this file of ZLUDA's, named by its path in ZLUDA's folder.
    /// The tracing libraries in its subfolders only pass calls on, so they stay. So does a version
    /// that is older than the shim's, since ZLUDA's launcher needs every DLL that it injects.
    pub fn replaces_zludas(&self, path: &str) -> bool {
        self.library_of(path).is_some_and(|(shim, library)| {
            let mut older =
                (0..shim.versions[0]).flat_map(|it| [library.dll(it), library.shared_object(it)]);
            shim.replaces_zluda && !older.any(|name| name.eq_ignore_ascii_case(path))
        })
    }

    /// The library that a file of this name is, in any version or none, on either system.
    pub fn library_of(&self, file_name: &str) -> Option<(&Shim, &Library)> {
        self.libraries().find(|(_, library)| library.is_named(file_name))
    }
}
