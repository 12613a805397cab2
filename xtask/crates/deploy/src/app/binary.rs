//! What one program or DLL asks of CUDA.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use shimforge_binary::constants::Constants;
use shimforge_binary::pe::{Image, Import};
use shimforge_model::catalogue::Catalogue;
use shimforge_model::driver;
use shimforge_model::libraries::{self, Cuda};

use super::{is_cuda_library, lower_name};

/// CUDA's runtime names over 400 of the driver's functions, whichever the program uses. A program
/// that calls the driver itself names far fewer.
const NAMES_OF_A_RUNTIME: usize = 200;

#[derive(Clone)]
pub struct Binary {
    pub path: PathBuf,
    /// Its imports from CUDA's libraries, whose names are in lower case here.
    pub imports: Vec<Import>,
    /// CUDA's DLLs that it names without importing them, in lower case.
    pub named: BTreeSet<String>,
    /// The strings in it that may be CUDA's functions.
    pub words: BTreeSet<String>,
    pub has_kernels: bool,
    /// Whether CUDA's runtime is linked into it.
    pub has_runtime: bool,
}

impl Binary {
    /// `None` if the file has nothing to do with CUDA, or is not a 64-bit Windows file.
    pub(super) fn read(path: &Path, catalogue: &Catalogue) -> Option<Self> {
        let constants = Constants::read(path)?;
        let mut named = constants.libraries(|name| is_cuda_library(catalogue, name));
        let has_kernels = constants.has_kernels();
        // The name of each import is among the constants too.
        if named.is_empty() && !has_kernels {
            return None;
        }
        let mut imports = Image::read(path).ok()?.imports;
        imports.iter_mut().for_each(|import| import.library = import.library.to_lowercase());
        imports.retain(|import| is_cuda_library(catalogue, &import.library));
        named.retain(|name| imports.iter().all(|import| import.library != *name));
        let stems = catalogue.libraries().map(|(_, library)| &library.stem);
        let known = libraries::function_prefixes();
        let others = stems.filter(|stem| !known.iter().any(|start| stem.starts_with(start)));
        let prefixes = known.iter().chain(others);
        let words = BTreeSet::from_iter(prefixes.flat_map(|prefix| constants.functions(prefix)));
        let of_driver = words.iter().filter(|word| is_drivers(word)).count();
        let has_runtime = named.contains(driver::DLL) && of_driver >= NAMES_OF_A_RUNTIME;
        Some(Self { path: path.to_owned(), imports, named, words, has_kernels, has_runtime })
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Whether it computes with CUDA. One that only names the driver may not: FFmpeg does, for
    /// NVIDIA's video codecs.
    pub(super) fn is_certain(&self, catalogue: &Catalogue) -> bool {
        self.has_kernels
            || self.has_runtime
            || !self.imports.is_empty()
            || self.named.iter().any(|name| catalogue.library_of(name).is_some())
    }

    /// The copy of CUDA's runtime that is loaded with it.
    pub fn imported_runtime(&self) -> Option<&str> {
        let at_once = self.imports.iter().filter(|import| !import.delayed);
        at_once.map(|import| import.library.as_str()).find(|name| libraries::is_runtime(name))
    }

    pub(super) fn cuda(&self) -> Option<&'static Cuda> {
        Cuda::of(self.imports.iter().map(|import| &import.library))
    }

    pub fn needs_driver(&self) -> bool {
        let mut names = self.imports.iter().map(|import| &import.library).chain(&self.named);
        self.has_kernels || names.any(|name| name == driver::DLL || libraries::is_runtime(name))
    }

    pub(super) fn lower_name(&self) -> String {
        lower_name(&self.path)
    }
}

/// Whether a word has the form of a function of the driver's, such as `cuMemAlloc_v2`.
pub fn is_drivers(word: &str) -> bool {
    let rest = word.strip_prefix("cu").unwrap_or_default();
    // Not a library's name, such as `cuDNN` or `cuRAND`.
    rest.starts_with(char::is_uppercase) && rest.bytes().any(|byte| byte.is_ascii_lowercase())
}
