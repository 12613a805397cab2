//! What Windows' loader would do with a program or DLL, worked out from the files on any host.
//!
//! It follows imports, delay imports and forwarders. It cannot see a `LoadLibrary` call, a
//! side-by-side manifest or a failing `DllMain`.

mod search;
pub mod system;
mod walk;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, anyhow};
pub use search::{Machine, Place, Role, Search, find_in};

use crate::pe::{Image, Symbol};
use crate::{error, files};

/// Reads each file and folder once, however many walks meet it.
#[derive(Default)]
pub struct Loader {
    images: HashMap<PathBuf, Result<Rc<Parsed>, String>>,
    folders: HashMap<PathBuf, HashMap<String, PathBuf>>,
}

/// An image, with its exports indexed.
pub struct Parsed {
    pub image: Image,
    exports: HashMap<Symbol, usize>,
}

/// Everything that loading one file brings in, and what stands in the way.
pub struct Closure {
    /// The file itself comes first. Windows' own DLLs are left out.
    pub modules: Vec<Module>,
    pub problems: Vec<Problem>,
    /// C++ runtime DLLs that were taken to be in a System32 that is not at hand.
    pub assumed: HashSet<String>,
}

pub struct Module {
    pub path: PathBuf,
    pub parsed: Rc<Parsed>,
    /// The index of the module that first asked for it.
    pub parent: Option<usize>,
    pub when: When,
    /// Files of the same name later in the search order.
    pub hidden: Vec<PathBuf>,
}

/// The moment at which a DLL is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum When {
    Load,
    /// When somebody asks the file for an export that it forwards.
    Lookup,
    /// At the first call through a delay import.
    Call,
}

pub struct Problem {
    /// The index of the module that needs `library`.
    pub importer: usize,
    pub library: String,
    pub when: When,
    pub cause: Cause,
}

pub enum Cause {
    /// No folder has it.
    Missing,
    /// The file that was found is damaged, or is for another processor.
    Unusable { path: PathBuf, reason: String },
    /// The module at index `provider` lacks these, or forwards them in a circle.
    Symbols { provider: usize, symbols: Vec<Symbol> },
}

impl Loader {
    /// Loads `file` under one search order. Fails only if `file` itself cannot be read.
    pub fn walk(&mut self, file: &Path, search: &Search) -> Result<Closure> {
        let root = self.read(file)?;
        Ok(walk::run(self, search, file, root))
    }

    pub fn read(&mut self, file: &Path) -> Result<Rc<Parsed>> {
        let parsed = self.images.entry(file.to_owned()).or_insert_with(|| {
            Image::read(file).map(Parsed::new).map(Rc::new).map_err(|why| error::one_line(&why))
        });
        parsed.clone().map_err(|why| anyhow!(why))
    }

    /// The file called `name` in `folder`, whatever its letter case.
    pub fn find(&mut self, folder: &Path, name: &str) -> Option<PathBuf> {
        let entries = self.folders.entry(folder.to_owned()).or_insert_with(|| {
            let entries = files::children(folder).into_iter();
            entries.map(|(name, path)| (name.to_lowercase(), path)).collect()
        });
        entries.get(&name.to_lowercase()).filter(|path| path.is_file()).cloned()
    }
}

impl Parsed {
    fn new(image: Image) -> Self {
        let mut exports = HashMap::new();
        for (index, export) in image.exports.iter().enumerate() {
            exports.insert(Symbol::Ordinal(export.ordinal), index);
            exports.extend(export.name.clone().map(|name| (Symbol::Name(name), index)));
        }
        Self { image, exports }
    }

    pub fn exports(&self, symbol: &Symbol) -> bool {
        self.exports.contains_key(symbol)
    }
}

impl Module {
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

impl Cause {
    /// What `GetLastError` would give.
    pub fn code(&self) -> u32 {
        match self {
            Self::Missing => 126,
            Self::Symbols { .. } => 127,
            Self::Unusable { .. } => 193,
        }
    }
}

impl Closure {
    /// The first problem that stops the load itself.
    pub fn blocker(&self) -> Option<&Problem> {
        self.problems.iter().find(|problem| problem.when == When::Load)
    }

    /// The names from the first file down to the library that has the problem.
    pub fn chain(&self, problem: &Problem) -> Vec<String> {
        let up = std::iter::successors(Some(problem.importer), |&at| self.modules[at].parent);
        let mut names: Vec<_> = up.map(|at| self.modules[at].name()).collect();
        names.reverse();
        names.push(problem.library.clone());
        names
    }

    /// A problem in one sentence.
    pub fn describe(&self, problem: &Problem) -> String {
        let (importer, library) = (self.modules[problem.importer].name(), &problem.library);
        match &problem.cause {
            Cause::Missing => format!("{library}, which {importer} needs, is missing"),
            Cause::Unusable { reason, .. } => {
                format!("{library}, which {importer} needs, is unusable: {reason}")
            }
            Cause::Symbols { provider, symbols } => {
                const SHOWN: usize = 8;
                let mut names: Vec<_> = symbols.iter().take(SHOWN).map(Symbol::to_string).collect();
                if symbols.len() > SHOWN {
                    names.push(format!("and {} more", symbols.len() - SHOWN));
                }
                let provider = self.modules[*provider].path.display();
                format!("{provider} lacks {}, which {importer} needs", names.join(", "))
            }
        }
    }
}
