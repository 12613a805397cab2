//! Simulates Windows' loader for a program or DLL, from the files alone and on any host.
//!
//! It follows imports, delay imports and forwarders. It cannot see a `LoadLibrary` call, a
//! side-by-side manifest or a failing `DllMain`.

mod disk;
mod graph;
mod search;
pub mod system;
mod walk;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
pub use search::{Machine, Place, Role, Search, find_in};

use self::disk::Disk;
pub use self::disk::{Name, Parsed};
use self::graph::{Binding, Graph, Rules};
use crate::pe::Symbol;

/// Simulates loads. It reads each file and resolves each import table once, however many loads use
/// it.
#[derive(Default)]
pub struct Loader {
    disk: Disk,
    graphs: HashMap<Rules, Graph>,
}

/// All the DLLs that loading one file brings in, and the problems with them.
pub struct Closure {
    /// The file itself comes first. Windows' own DLLs are left out.
    pub modules: Vec<Module>,
    /// The import tables that have a problem or make an assumption, in the order of the load.
    pub bound: Vec<Bound>,
}

/// The file that a search found.
pub struct Library {
    /// Unique in a [`Loader`], and less than [`Loader::ids`].
    pub id: usize,
    pub key: Name,
    pub path: PathBuf,
    pub parsed: Rc<Parsed>,
    /// Files of the same name later in the search order.
    pub hidden: Vec<PathBuf>,
}

/// A library in one load.
pub struct Module {
    library: Rc<Library>,
    node: usize,
    /// The index of the module that first asked for it.
    pub parent: Option<usize>,
    /// How many imports lie between the first file and this one.
    pub depth: usize,
    pub when: When,
}

/// An import table in one load.
pub struct Bound {
    pub module: usize,
    pub when: When,
    pub binding: Rc<Binding>,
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

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    /// The index of the module that needs `library`.
    pub importer: usize,
    pub library: &'a str,
    pub when: When,
    pub cause: &'a Cause,
}

#[derive(Clone)]
pub enum Cause {
    /// No folder has it.
    Missing,
    /// The file that was found is damaged, or is for another processor.
    Unusable { path: PathBuf, reason: String },
    /// `provider` lacks these, or forwards them in a circle.
    Symbols { provider: Rc<Library>, symbols: Vec<Symbol> },
}

impl Loader {
    /// Loads `file` under one search order. Fails only if `file` itself cannot be read.
    pub fn walk(&mut self, file: &Path, search: &Search) -> Result<Closure> {
        let Self { disk, graphs } = self;
        let (parsed, key) = (disk.read(file)?, disk.name_of(file));
        let (machine, is_dll) = (parsed.image.machine, parsed.image.is_dll);
        let rules = |first| Rules { search: search.clone(), machine, is_dll, first };
        let new = |rules: &Rules| Graph::new(rules.clone());
        let mut graph = graphs.entry(rules(None)).or_insert_with_key(new);
        // In its own process, the file's name stands for it, whatever a search would find.
        if graph.node(disk, key).is_none_or(|node| graph.nodes[node].path != file) {
            graph = graphs.entry(rules(Some(file.to_owned()))).or_insert_with_key(new);
        }
        let node = graph.node(disk, key).context("the file cannot be loaded")?;
        let (id, path) = (disk.next_id(), file.to_owned());
        Ok(walk::run(graph, disk, node, Library { id, key, path, parsed, hidden: Vec::new() }))
    }

    pub fn read(&mut self, file: &Path) -> Result<Rc<Parsed>> {
        self.disk.read(file)
    }

    /// The file called `name` in `folder`, whatever its letter case.
    pub fn find(&mut self, folder: &Path, name: &str) -> Option<PathBuf> {
        self.disk.find(folder, name)
    }

    pub fn key(&mut self, library: &str) -> Name {
        self.disk.name(library)
    }

    /// How many libraries and bindings the walks have made so far.
    pub fn ids(&self) -> usize {
        self.disk.ids()
    }
}

impl Library {
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

impl std::ops::Deref for Module {
    type Target = Library;

    fn deref(&self) -> &Library {
        &self.library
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
    pub fn problems(&self) -> impl Iterator<Item = Problem<'_>> {
        self.bound.iter().flat_map(|bound| self.problems_of(bound))
    }

    pub fn problems_of<'a>(&'a self, bound: &'a Bound) -> impl Iterator<Item = Problem<'a>> {
        bound.binding.faults.iter().map(move |fault| {
            let is_own = self.modules[bound.module].node == fault.from;
            let forwarder = || self.modules.iter().position(|module| module.node == fault.from);
            let importer = if is_own { bound.module } else { forwarder().unwrap_or(bound.module) };
            Problem { importer, library: &fault.library, when: bound.when, cause: &fault.cause }
        })
    }

    /// The first problem that stops the load itself.
    pub fn blocker(&self) -> Option<Problem<'_>> {
        self.problems().next().filter(|problem| problem.when == When::Load)
    }

    /// Whether any module has a problem with this library.
    pub fn fails_on(&self, library: &str) -> bool {
        let mut faults = self.bound.iter().flat_map(|bound| &bound.binding.faults);
        faults.any(|fault| fault.library.eq_ignore_ascii_case(library))
    }

    /// All the symbols that a problem's importer misses in its library.
    pub fn lacking(&self, problem: &Problem) -> BTreeSet<&Symbol> {
        let importer = self.modules[problem.importer].node;
        let mut lacking = BTreeSet::new();
        for fault in self.bound.iter().flat_map(|bound| &bound.binding.faults) {
            if let Cause::Symbols { symbols, .. } = &fault.cause
                && fault.from == importer
                && fault.library == problem.library
            {
                lacking.extend(symbols);
            }
        }
        lacking
    }

    /// The C++ runtime DLLs that were assumed to be in System32, because there was none to look in.
    pub fn assumed(&self) -> BTreeSet<&String> {
        self.bound.iter().flat_map(|bound| &bound.binding.assumed).collect()
    }

    /// The names from the first file down to the library that has the problem.
    pub fn chain(&self, problem: &Problem) -> Vec<String> {
        let up = std::iter::successors(Some(problem.importer), |&at| self.modules[at].parent);
        let mut names: Vec<_> = up.map(|at| self.modules[at].name()).collect();
        names.reverse();
        names.push(problem.library.to_owned());
        names
    }

    /// A problem in one sentence.
    pub fn describe(&self, problem: &Problem) -> String {
        let (importer, library) = (self.modules[problem.importer].name(), &problem.library);
        match problem.cause {
            Cause::Missing => format!("{library}, which {importer} needs, is missing"),
            Cause::Unusable { reason, .. } => {
                format!("{library}, which {importer} needs, is unusable: {reason}")
            }
            Cause::Symbols { provider, .. } => {
                const SHOWN: usize = 8;
                let symbols = self.lacking(problem);
                let mut names: Vec<_> =
                    symbols.iter().take(SHOWN).map(ToString::to_string).collect();
                if symbols.len() > SHOWN {
                    names.push(format!("and {} more", symbols.len() - SHOWN));
                }
                let provider = provider.path.display();
                format!("{provider} lacks {}, which {importer} needs", names.join(", "))
            }
        }
    }
}
