//! Lists what an application's folder holds, by the names of its files alone.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::error::usage;
use shimforge_binary::loader::system;
use shimforge_model::clients::DefaultUse;
use shimforge_model::driver;
use shimforge_model::python::{self, Environment};

use super::{HOOK_STATE, STATE, is_image, lower_name};

/// A large Python environment has a tenth of this many files.
const MAX_ENTRIES: usize = 1_000_000;

pub(crate) const WHAT_TO_NAME: &str =
    "name an application's folder, a program, a DLL or a Python environment";

#[derive(Default)]
pub struct Scan {
    /// The application's folder. No link is followed out of it.
    pub root: PathBuf,
    /// The program, if one was named and not its folder.
    pub program: Option<PathBuf>,
    /// Programs and libraries, sorted.
    pub images: Vec<PathBuf>,
    /// `site-packages`, and other folders that a Python imports packages from.
    pub packages: Vec<PathBuf>,
    /// The folders in which frozen Python applications keep their packages.
    pub frozen: Vec<PathBuf>,
    /// The folders that have an installation's journal, and those that have its Python hooks.
    pub installed: Vec<PathBuf>,
    pub hooked: Vec<PathBuf>,
    /// Copies of ZLUDA that the application keeps for itself. They are not entered.
    pub zludas: Vec<PathBuf>,
    pub has_python_source: bool,
    pub default_uses: Vec<&'static DefaultUse>,
}

/// The names in one folder, in lower case.
struct Listing {
    files: Vec<(String, PathBuf)>,
    folders: Vec<(String, PathBuf)>,
}

impl Scan {
    /// `stack` is left out, should it lie inside the application.
    pub fn of(given: &Path, stack: Option<&Path>) -> Result<Self> {
        if !given.exists() {
            return Err(usage(format!("{} does not exist", given.display()), WHAT_TO_NAME));
        }
        let folder = if given.is_dir() { given } else { given.parent().unwrap_or(given) };
        let mut scan = Self { root: folder.to_owned(), ..Self::default() };
        let environment = Environment::at(given);
        let mut pending = vec![folder.to_owned()];
        match (&environment, packages_above_torch(folder)) {
            (Some(Environment { root, .. }), _) => {
                (scan.root, pending[0]) = (root.clone(), root.clone())
            }
            (None, Some(packages)) => {
                scan.root = packages.to_owned();
                pending[0] = packages.to_owned();
                // Any other folder may hold things that have nothing to do with this torch.
                if !python::is_packages(packages) {
                    scan.packages.push(packages.to_owned());
                    scan.hooked.extend(packages.join(HOOK_STATE).exists().then(|| packages.into()));
                    pending = ["torch", "nvidia"].map(|name| packages.join(name)).into();
                }
            }
            (None, None) => {}
        }
        // Beside a program that was named, a folder with programs is another application.
        let is_one_program = !given.is_dir() && environment.is_none();
        scan.program = is_one_program.then(|| given.to_owned());
        let mut entries = 0;
        while let Some(folder) = pending.pop() {
            let listing = Listing::of(&folder);
            entries += listing.files.len() + listing.folders.len();
            if entries > MAX_ENTRIES {
                let message = format!("{} holds over {MAX_ENTRIES} files", scan.root.display());
                return Err(usage(message, "name the folder of one application"));
            }
            let is_inner = folder != scan.root;
            let is_other = is_one_program && listing.has_program() && !listing.is_python();
            if is_inner && listing.is_zluda() {
                scan.zludas.push(folder);
            } else if !is_inner || !(listing.is_cache() || is_other && !scan.is_python(&folder)) {
                scan.add(&folder, &listing);
                let inner =
                    listing.folders.iter().filter(|(name, _)| listing.enters(name, is_inner));
                pending.extend(inner.map(|(_, it)| it.clone()).filter(|it| Some(&**it) != stack));
            }
        }
        scan.images.sort();
        [&mut scan.packages, &mut scan.frozen, &mut scan.installed]
            .iter_mut()
            .for_each(|it| it.sort());
        Ok(scan)
    }

    fn is_python(&self, path: &Path) -> bool {
        self.packages.iter().chain(&self.frozen).any(|folder| path.starts_with(folder))
    }

    fn add(&mut self, folder: &Path, listing: &Listing) {
        let images = listing.files.iter().filter(|(name, path)| is_image(name) && path.is_file());
        self.images.extend(images.map(|(_, path)| path.clone()));
        self.installed.extend(listing.has_folder(STATE).then(|| folder.to_owned()));
        self.hooked.extend(listing.has_folder(HOOK_STATE).then(|| folder.to_owned()));
        self.has_python_source |= listing.has_file(|name| name.ends_with(".py"));
        if self.is_python(folder) {
            return;
        }
        self.default_uses
            .extend(listing.files.iter().filter_map(|(name, _)| DefaultUse::by_file(name)));
        let is_whole_python = listing.is_python() && Environment::at(folder).is_some();
        let is_frozen = lower_name(folder) == "_internal"
            || listing.has_file(|name| name == "base_library.zip")
            || listing.has_file(system::is_python) && !listing.is_python();
        // pip's `--target` and an embedded Python leave packages in a folder of any name.
        let has_packages = folder.join("torch").join("lib").is_dir()
            || listing.folders.iter().any(|(name, _)| name.ends_with(".dist-info"));
        if python::is_packages(folder) {
            self.packages.push(folder.to_owned());
        } else if is_frozen && Environment::at(folder).is_none() {
            self.frozen.push(folder.to_owned());
        } else if has_packages && !is_whole_python {
            self.packages.push(folder.to_owned());
        }
    }
}

/// The folder that holds torch, if `folder` is torch's own or its `lib`.
fn packages_above_torch(folder: &Path) -> Option<&Path> {
    let torch = if lower_name(folder) == "lib" { folder.parent()? } else { folder };
    torch.parent().filter(|_| lower_name(torch) == "torch" && torch.join("lib").is_dir())
}

impl Listing {
    fn of(folder: &Path) -> Self {
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            let list = if is_folder { &mut folders } else { &mut files };
            list.push((entry.file_name().to_string_lossy().to_lowercase(), entry.path()));
        }
        Self { files, folders }
    }

    fn has_file(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.files.iter().any(|(name, _)| is_wanted(name))
    }

    fn has_folder(&self, wanted: &str) -> bool {
        self.folders.iter().any(|(name, _)| name == wanted)
    }

    fn has_program(&self) -> bool {
        self.has_file(|name| name.ends_with(".exe"))
    }

    fn is_python(&self) -> bool {
        self.has_file(|name| name == "python.exe" || name == "pyvenv.cfg")
    }

    /// A release of ZLUDA or of a fork, or the `bin` of a stack.
    fn is_zluda(&self) -> bool {
        self.has_file(|name| name == driver::DLL)
            && self.has_file(|name| name.starts_with("zluda"))
            && !self.has_file(|name| name.ends_with(".exe") && !is_zludas_program(name))
    }

    /// A cache such as uv's, whose files other environments share, or another stack.
    fn is_cache(&self) -> bool {
        self.has_file(|name| name == "cachedir.tag") && !self.is_python()
            || self.has_file(|name| name == "shimforge-probe.exe")
    }

    fn enters(&self, name: &str, is_inner: bool) -> bool {
        // conda's base environment holds its cache, and the user's other environments.
        let is_condas =
            self.has_folder("conda-meta") && (name == "pkgs" || name == "envs" && !is_inner);
        !is_condas && ![STATE, HOOK_STATE, ".git", "__pycache__"].contains(&name)
    }
}

fn is_zludas_program(name: &str) -> bool {
    ["zluda", "cuda_check", "zoc", "ptxas"].iter().any(|start| name.starts_with(start))
}
