//! Where a client looks for DLLs: Windows' orders, what its own loader code adds to them, and what
//! `install` has arranged.

use std::path::{Path, PathBuf};

use shimforge_base::{files, paths};
use shimforge_binary::loader::{Machine, Role, Search};
use shimforge_model::clients::Searched;

use super::start::Start;
use super::{Context, Order};
use crate::app::{Client, Layout, Part, STATE, is_program, lower_name};

/// All that the searches for one package's files have in common.
#[derive(Clone)]
pub(super) struct Searches {
    machine: Machine,
    /// Python's own folder, or that of the programs which load a plug-in.
    programs: Option<PathBuf>,
    /// What is given to `os.add_dll_directory`, or searched before PATH in some other way.
    added: Vec<PathBuf>,
    /// What a client's loader tries last, from PATH on.
    last: Vec<(PathBuf, Role)>,
    /// The libraries that are in the process before any of these files.
    preloaded: Vec<PathBuf>,
    is_python: bool,
}

impl Searches {
    /// `package` has the libraries of the package in question.
    pub(super) fn of(
        part: &Part,
        client: Option<&Client>,
        package: &[PathBuf],
        context: &Context,
    ) -> Self {
        let mut searches = Self {
            machine: context.machine.clone(),
            programs: client
                .and_then(|it| part.programs_for(it.files.first()?))
                .map(Path::to_owned),
            added: context.added.clone(),
            last: Vec::new(),
            preloaded: Vec::new(),
            is_python: part.packages().is_some(),
        };
        if let Some(packages) = part.packages() {
            searches.added.extend(folders_of(package));
            searches.add_python(part, packages, client);
        } else if client.is_none() {
            searches.programs =
                part.programs().next().and_then(|it| it.parent()).map(Path::to_owned);
        }
        // Without a hook, imports are bound before the record applies.
        match Start::of(part, client).filter(|_| part.runs_hooks()) {
            Some(start) => searches.after(&start),
            None => searches,
        }
    }

    fn add_python(&mut self, part: &Part, packages: &Path, client: Option<&Client>) {
        let root = match &part.layout {
            Layout::Python(environment) => {
                self.programs = Some(environment.interpreter_folder());
                &environment.root
            }
            _ => {
                self.programs = Some(part.root.clone());
                self.added.push(packages.to_owned());
                &part.root
            }
        };
        // delvewheel's folders, and those of AMD's wheels.
        let is_shared = |name: &str| name.ends_with(".libs") || name.starts_with("_rocm_sdk");
        let shared = files::children(packages).into_iter().filter(|(name, _)| is_shared(name));
        self.added.extend(shared.flat_map(|(_, folder)| folders_of(&libraries_under(&folder))));
        // An unknown package is given the benefit of all that packages commonly add.
        let common = [Searched::Torch, Searched::Wheels, Searched::Conda, Searched::Toolkit];
        let mut is_late = false;
        for searched in client.and_then(|it| it.known).map_or(&common[..], |known| &known.searches)
        {
            let folders = match searched {
                Searched::Path => {
                    is_late = true;
                    self.last.extend(self.machine.path.iter().map(|it| (it.clone(), Role::Path)));
                    continue;
                }
                Searched::Torch => vec![packages.join("torch").join("lib")],
                Searched::Wheels => folders_of(&libraries_under(&packages.join("nvidia"))),
                Searched::Conda => bins([root.join("Library")]),
                Searched::Toolkit => bins(toolkits()),
            };
            let folders = folders.into_iter().filter(|folder| folder.is_dir());
            match is_late {
                true => self.last.extend(folders.map(|folder| (folder, Role::Added))),
                false => self.added.extend(folders),
            }
        }
    }

    /// The same, once a start record has been applied.
    pub(super) fn after(mut self, start: &Start) -> Self {
        self.machine.path.splice(..0, start.folders.clone());
        self.added.extend(start.folders.clone());
        self.preloaded.clone_from(&start.libraries);
        self
    }

    /// Each order that applies to a file, and whether the file is really loaded that way.
    pub(super) fn orders(&self, file: &Path, context: &Context) -> Vec<(Order, bool, Search)> {
        let folder = file.parent().unwrap_or(file);
        let is_dll = !is_program(file);
        let only_python = is_dll && (self.is_python || lower_name(file).ends_with(".pyd"));
        let plain = |machine: &Machine| {
            let mut search = machine.plain(folder);
            let programs =
                self.programs.clone().filter(|it| is_dll && !self.is_python && it != folder);
            search.insert_after_own(programs, Role::Program);
            search
        };
        let mut python = self.machine.python(folder, self.programs.as_deref(), &self.added);
        self.last.iter().for_each(|(folder, role)| python.extend([folder.clone()], *role));
        python.injected.clone_from(&self.preloaded);

        let mut orders = vec![(Order::Plain, !only_python, plain(&self.machine))];
        if is_dll {
            // A DLL with no program near it may be meant for Python.
            orders.push((Order::Python, only_python || self.programs.is_none(), python.clone()));
        }
        if let Some(stack) = &context.stack {
            let mut machine = self.machine.clone();
            machine.path.splice(..0, [stack.clone()].into_iter().chain(context.sdk_bin.clone()));
            let search = if only_python { python } else { plain(&machine) };
            orders.push((
                Order::Run,
                false,
                Search { injected: context.injected.clone(), ..search },
            ));
        }
        orders
    }

    /// The search for a library that this file loads by name.
    pub(super) fn by_name(&self, file: &Path, context: &Context) -> Search {
        let wanted = if self.is_python && !is_program(file) { Order::Python } else { Order::Plain };
        let orders = self.orders(file, context).into_iter();
        let search =
            orders.filter(|(order, ..)| *order == wanted).map(|(.., search)| search).next();
        Search { injected: self.preloaded.clone(), ..search.unwrap_or_default() }
    }
}

/// The CUDA Toolkits that variables name.
fn toolkits() -> Vec<PathBuf> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut names =
        Vec::from_iter(names.filter(|it| it.starts_with("CUDA_PATH") || it == "CUDA_HOME"));
    names.sort();
    names.iter().filter_map(|name| paths::from_env(name)).collect()
}

/// CUDA 13 keeps its DLLs one level deeper.
fn bins(roots: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    roots.into_iter().flat_map(|root| [root.join("bin"), root.join("bin").join("x64")]).collect()
}

pub(super) fn libraries_under(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| entry.file_name() != STATE).flatten();
    entries.map(|entry| entry.into_path()).filter(|it| lower_name(it).ends_with(".dll")).collect()
}

fn folders_of(files: &[PathBuf]) -> Vec<PathBuf> {
    let dlls = files.iter().filter(|file| lower_name(file).ends_with(".dll"));
    let mut folders: Vec<_> = dlls.filter_map(|file| file.parent().map(Path::to_owned)).collect();
    folders.dedup();
    folders
}
