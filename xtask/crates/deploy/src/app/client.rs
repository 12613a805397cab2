//! A CUDA client: one Python package, or one file of a program, and the libraries that it loads.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use shimforge_model::catalogue::Catalogue;
use shimforge_model::clients::Known;
use shimforge_model::driver;
use shimforge_model::libraries::{self, Cuda};

use super::{Binary, lower_name};

pub struct Client {
    /// Its package's name, or its file's.
    pub name: String,
    pub known: Option<&'static Known>,
    /// The folder that gets the libraries which it lacks.
    pub home: PathBuf,
    /// Whether it loads every DLL in `home`.
    pub loads_home: bool,
    /// Its files that use CUDA. There are none if no file of a known package can be read.
    pub binaries: Vec<Binary>,
    /// All the programs and libraries of its package.
    pub files: Vec<PathBuf>,
}

/// One of CUDA's DLLs that a client loads.
pub struct Need<'a> {
    /// In lower case.
    pub dll: String,
    /// Whether an import table has it. If not, the client loads it by name.
    pub is_linked: bool,
    pub by: &'a Binary,
}

impl Client {
    pub fn title(&self) -> &str {
        self.known.map_or(&self.name, |known| &known.title)
    }

    pub fn cuda(&self) -> Option<&'static Cuda> {
        let imports = self.binaries.iter().flat_map(|it| it.imports.iter().map(|it| &it.library));
        Cuda::of(imports).or_else(|| Cuda::of(self.binaries.iter().flat_map(|it| &it.named)))
    }

    pub fn needs_driver(&self) -> bool {
        self.binaries.iter().any(Binary::needs_driver)
    }

    /// Each DLL once. Of the versions of a library that it names, only that of its own CUDA counts.
    pub fn needs(&self, catalogue: &Catalogue) -> Vec<Need<'_>> {
        let (mut needs, cuda) = (BTreeMap::new(), self.cuda());
        for (by, import) in
            self.binaries.iter().flat_map(|by| by.imports.iter().map(move |it| (by, it)))
        {
            let dll = import.library.clone();
            needs.entry(dll.clone()).or_insert(Need { dll, is_linked: true, by });
        }
        let named =
            self.binaries.iter().flat_map(|by| by.named.iter().map(move |it| (it.clone(), by)));
        let composed =
            cuda.into_iter().flat_map(Cuda::dlls).filter(|dll| self.purpose(dll).is_some());
        for (dll, by) in named.chain(composed.filter_map(|dll| Some((dll, self.binaries.first()?))))
        {
            let has_family = |cuda: &Cuda| {
                cuda.dlls().any(|own| libraries::family(&own) == libraries::family(&dll))
            };
            let is_other_version = cuda.is_some_and(|cuda| has_family(cuda) && !cuda.has(&dll));
            // A file with the runtime in it names the runtime's DLLs, and does not load them.
            let is_runtimes = by.has_runtime
                && catalogue.library_of(&dll).is_none()
                && self.purpose(&dll).is_none();
            if !is_other_version && (!is_runtimes || dll == driver::DLL) {
                needs.entry(dll.clone()).or_insert(Need { dll, is_linked: false, by });
            }
        }
        needs.into_values().collect()
    }

    /// What a known client uses a DLL for, if it puts that name together itself. It is empty for
    /// one that the client cannot run without.
    pub fn purpose(&self, dll: &str) -> Option<&'static str> {
        let (known, mut imports) = (self.known?, self.binaries.iter().flat_map(|it| &it.imports));
        let is_old =
            imports.any(|it| Some(libraries::family(&it.library)) == known.old_import.as_deref());
        known.loads.get(libraries::family(dll)).filter(|_| !is_old).map(String::as_str)
    }

    /// The DLLs that it loads, with those that share handles with them.
    pub fn libraries(&self, catalogue: &Catalogue) -> BTreeSet<String> {
        let with_siblings = |need: Need| {
            let siblings =
                catalogue.version_of(&need.dll).into_iter().flat_map(|(shim, _, version)| {
                    shim.libraries.iter().map(move |it| it.dll(version).to_lowercase())
                });
            siblings.chain([need.dll])
        };
        let driver = self.needs_driver().then(|| driver::DLL.to_owned());
        self.needs(catalogue).into_iter().flat_map(with_siblings).chain(driver).collect()
    }

    /// Whether it loads this file merely because of the folder that the file is in.
    pub fn sweeps(&self, file: &Path) -> bool {
        self.loads_home && file.parent() == Some(&self.home) && lower_name(file).ends_with(".dll")
    }

    pub fn owns(&self, file: &Path) -> bool {
        self.files.binary_search_by(|own| own.as_path().cmp(file)).is_ok()
    }
}
