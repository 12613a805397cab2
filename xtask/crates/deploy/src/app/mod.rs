//! Finds out what an application is made of: its layout, and the CUDA clients in it. `doctor` and
//! `install` both start here, so that they agree on what loads.

mod binary;
mod builds;
mod client;
pub mod fork;
mod listing;
mod parts;
mod scan;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::finding::{Finding, Severity};
use shimforge_base::{error, paths};
use shimforge_binary::add_import;
use shimforge_binary::pe::Image;
use shimforge_model::catalogue::Catalogue;
use shimforge_model::layout::START_LIBRARY;
use shimforge_model::libraries;
use shimforge_model::python::Environment;

pub use self::binary::{Binary, is_drivers};
pub use self::client::{Client, Need};
pub use self::scan::Scan;
pub(crate) use self::scan::WHAT_TO_NAME;

/// The folder, inside any that was installed into, that holds the journal and the backups.
pub(crate) const STATE: &str = ".shimforge-install";
/// The same for the hooks in `site-packages`.
pub(crate) const HOOK_STATE: &str = ".shimforge-hook";

pub struct Application {
    pub scan: Scan,
    /// Python environments first.
    pub parts: Vec<Part>,
}

/// The files of an application that one kind of process loads.
pub struct Part {
    pub layout: Layout,
    pub root: PathBuf,
    /// Its programs and libraries, sorted.
    pub files: Vec<PathBuf>,
    /// The folders that have programs.
    program_folders: BTreeSet<PathBuf>,
    /// The known ones first.
    pub clients: Vec<Client>,
    /// What looks like a client, and cannot be served.
    pub unfit: Vec<Finding>,
}

pub enum Layout {
    Python(Environment),
    /// A Python application that was made into a program, with its packages in this folder.
    Frozen(PathBuf),
    /// Programs and their DLLs.
    Plain,
}

impl Application {
    /// `stack` is left out, should it lie inside the application.
    pub fn find(given: &Path, stack: Option<&Path>, catalogue: &Catalogue) -> Result<Self> {
        Self::of(Scan::of(given, stack)?, catalogue)
    }

    /// One DLL and those that it brings in, without the rest of their folder.
    pub fn of_library(files: Vec<PathBuf>, catalogue: &Catalogue) -> Result<Self> {
        let root = files[0].parent().unwrap_or(&files[0]).to_owned();
        let environment = Environment::around(&root);
        let packages = Vec::from_iter(environment.as_ref().map(|it| it.packages.clone()));
        let root = environment.map_or(root, |it| it.root);
        let mut scan = Scan::default();
        (scan.root, scan.images, scan.packages) = (root, files, packages);
        scan.images.sort();
        let mut application = Self::of(scan, catalogue)?;
        for part in &mut application.parts {
            part.clients.retain(|client| !client.files.is_empty());
            part.unfit.clear();
        }
        Ok(application)
    }

    fn of(scan: Scan, catalogue: &Catalogue) -> Result<Self> {
        Ok(Self { parts: parts::find(&scan, catalogue)?, scan })
    }

    pub fn clients(&self) -> impl Iterator<Item = &Client> {
        self.parts.iter().flat_map(|part| &part.clients)
    }

    pub fn clients_by_part(&self) -> impl Iterator<Item = (&Part, &Client)> {
        self.parts.iter().flat_map(|part| part.clients.iter().map(move |client| (part, client)))
    }

    /// The command that sets it up, as a message shows it.
    pub fn install_command(&self) -> String {
        format!(
            "`shimforge install {}`",
            paths::quoted(self.scan.program.as_ref().unwrap_or(&self.scan.root))
        )
    }
}

impl Part {
    fn new(layout: Layout, root: PathBuf, files: Vec<PathBuf>) -> Self {
        let programs = files.iter().filter(|file| is_program(file));
        let program_folders = programs.filter_map(|it| Some(it.parent()?.to_owned())).collect();
        Self { layout, root, files, program_folders, clients: Vec::new(), unfit: Vec::new() }
    }

    pub fn describe(&self) -> &'static str {
        match &self.layout {
            Layout::Python(environment) => environment.describe(),
            Layout::Frozen(_) => "frozen Python application",
            Layout::Plain => "program folder",
        }
    }

    /// Whether nothing in it even looks like a client.
    pub fn is_idle(&self) -> bool {
        self.clients.is_empty() && self.unfit.is_empty()
    }

    /// The folder that its Python packages are in.
    pub fn packages(&self) -> Option<&Path> {
        match &self.layout {
            Layout::Python(environment) => Some(&environment.packages),
            Layout::Frozen(packages) => Some(packages),
            Layout::Plain => None,
        }
    }

    /// Whether Python is sure to run a hook in `site-packages` before any of its clients loads.
    pub fn runs_hooks(&self) -> bool {
        matches!(&self.layout, Layout::Python(environment) if environment.is_standard())
    }

    /// The folder of the programs that load `file`: the nearest at or above it that has any.
    pub fn programs_for<'a>(&'a self, file: &'a Path) -> Option<&'a Path> {
        let mut folders = file.ancestors().skip(1).take_while(|it| it.starts_with(&self.root));
        folders.find(|folder| self.program_folders.contains(*folder))
    }

    /// The files that must load the start library, for it to come before a client's first CUDA
    /// call. The runtime's DLL is far smaller than most clients, and starts before them.
    pub fn starters<'a>(&'a self, binary: &'a Binary) -> Vec<&'a PathBuf> {
        let is_runtime = |file: &&PathBuf| Some(&*lower_name(file)) == binary.imported_runtime();
        let runtimes = Vec::from_iter(self.files.iter().filter(is_runtime));
        if runtimes.is_empty() { vec![&binary.path] } else { runtimes }
    }

    pub fn programs(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().filter(|file| is_program(file))
    }
}

pub fn loads_start_library(file: &Path) -> bool {
    Image::read(file).is_ok_and(|it| it.imports_library(START_LIBRARY))
}

/// A warning, if `install` cannot have this file load the start library.
pub fn only_under_run(file: &Path, blocks_unsigned: bool) -> Option<Finding> {
    let why = match blocks_unsigned {
        true => "Smart App Control would refuse the changed file".into(),
        false => error::one_line(&add_import::obstacle(file)?),
    };
    let message = format!("{} cannot be made to load the driver: {why}", file.display());
    Some(Severity::Warning.finding(
        "only-under-run",
        message,
        "start the program with `shimforge run`",
    ))
}

/// Whether a DLL is one of NVIDIA's, or stands in for one.
pub fn is_cuda_library(catalogue: &Catalogue, name: &str) -> bool {
    name.to_lowercase().ends_with(".dll")
        && (libraries::is_nvidias(name)
            || libraries::injected_as(name).is_some()
            || catalogue.library_of(name).is_some())
}

pub fn is_program(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("exe"))
}

/// Whether a name in lower case is that of a program or library, for either system.
fn is_image(name: &str) -> bool {
    let unversioned = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    [".exe", ".dll", ".pyd"].iter().any(|end| name.ends_with(end)) || unversioned.ends_with(".so")
}

pub fn lower_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}
