//! Lists what an application's folder holds, by the names of its files alone.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::error::usage;
use shimforge_base::paths;
use shimforge_binary::constants::Constants;
use shimforge_model::clients::{DefaultUse, Known};
use shimforge_model::libraries;
use shimforge_model::python::{self, Environment};

use super::listing::Listing;
use super::{HOOK_STATE, STATE, is_image, lower_name};

/// A large Python environment has a tenth of this many files.
const MAX_ENTRIES: usize = 1_000_000;

pub(crate) const WHAT_TO_NAME: &str =
    "name an application's folder, a program, a DLL or a Python environment";

#[derive(Default)]
pub struct Scan {
    /// The application's folder. No link is followed out of it.
    pub root: PathBuf,
    /// The folder that the user named, which may lie inside it.
    pub named: PathBuf,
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
    /// Known packages that are links to a folder elsewhere. They are not entered either.
    pub links: Vec<PathBuf>,
    has_python: bool,
    pub has_python_source: bool,
    pub default_uses: Vec<&'static DefaultUse>,
}

impl Scan {
    /// `stack` is left out, should it lie inside the application.
    pub fn of(given: &Path, stack: Option<&Path>) -> Result<Self> {
        if !given.exists() {
            return Err(usage(format!("{} does not exist", given.display()), WHAT_TO_NAME));
        }
        let (mut scan, mut pending) = Self::around(given)?;
        let may_be_launcher = scan.program.as_deref().is_some_and(|program| !uses_cuda(program));
        let mut entries = 0;
        while let Some(folder) = pending.pop() {
            let listing = Listing::of(&folder);
            entries += listing.files.len() + listing.folders.len();
            if entries > MAX_ENTRIES {
                let message = format!("{} holds over {MAX_ENTRIES} files", scan.root.display());
                return Err(usage(message, "name the folder of one application"));
            }
            let is_top = folder == scan.root;
            if !is_top && !scan.is_python(&folder) {
                // Beside a program that was named, other programs are other applications. But a
                // launcher has its Python in the next folder down.
                let is_its_python =
                    listing.is_python() && may_be_launcher && folder.parent() == Some(&scan.root);
                let is_other = (listing.has_program()
                    || listing.is_python()
                    || python::is_packages(&folder) && !scan.has_python)
                    && !is_its_python;
                if listing.is_zluda() {
                    scan.zludas.push(folder);
                    continue;
                } else if listing.is_foreign() || scan.program.is_some() && is_other {
                    continue;
                }
            }
            scan.add(&folder, &listing);
            pending.extend(listing.inner(is_top).filter(|it| Some(it.as_path()) != stack).cloned());
            if scan.packages.last() == Some(&folder) {
                pending.extend(scan.linked_packages(&listing));
            }
        }
        for list in [&mut scan.images, &mut scan.packages, &mut scan.frozen, &mut scan.installed] {
            list.sort();
            list.dedup();
        }
        Ok(scan)
    }

    /// An empty scan of the application that `given` stands for, and the folders to start from.
    fn around(given: &Path) -> Result<(Self, Vec<PathBuf>)> {
        let folder = if given.is_dir() { given } else { given.parent().unwrap_or(given) };
        let new = |root: &Path| Self {
            root: root.to_owned(),
            named: folder.to_owned(),
            ..Self::default()
        };
        if let Some(Environment { root, packages }) = Environment::at(given) {
            let mut inside = packages.ancestors().take_while(|it| *it != root);
            if let Some(link) = inside.find(|it| it.is_symlink()) {
                let message =
                    format!("{} is a link to a folder outside the environment", link.display());
                return Err(usage(
                    message,
                    format!("to follow it, name {}", paths::quoted(&packages)),
                ));
            }
            return Ok((new(&root), vec![root]));
        }
        // A known package stands for its environment, so that all its clients share one driver.
        let is_known = |it: &&Path| Known::by_package(&lower_name(it)).is_some();
        let above = folder.ancestors().filter(is_known).filter_map(Path::parent);
        if let Some(packages) = above.into_iter().find(|it| python::is_packages(it)) {
            return Ok((new(packages), vec![packages.to_owned()]));
        }
        let torch =
            if lower_name(folder) == "lib" { folder.parent().unwrap_or(folder) } else { folder };
        if let Some(packages) =
            torch.parent().filter(|_| lower_name(torch) == "torch" && torch.join("lib").is_dir())
        {
            // A folder of any other name may hold things that have nothing to do with this torch.
            let hooked =
                Vec::from_iter(packages.join(HOOK_STATE).exists().then(|| packages.into()));
            let scan = Self { packages: vec![packages.to_owned()], hooked, ..new(packages) };
            return Ok((scan, vec![torch.to_owned(), packages.join("nvidia")]));
        }
        let program = (!given.is_dir()).then(|| given.to_owned());
        Ok((Self { program, ..new(folder) }, vec![folder.to_owned()]))
    }

    fn is_python(&self, path: &Path) -> bool {
        self.packages.iter().chain(&self.frozen).any(|folder| path.starts_with(folder))
    }

    /// The known packages in a `site-packages` that are links to another environment's, and are to
    /// be followed: the user has named one, now or for an installation that is still there.
    fn linked_packages(&mut self, listing: &Listing) -> Vec<PathBuf> {
        let mut followed = Vec::new();
        for (name, path) in &listing.files {
            let Some(known) = Known::by_package(name).filter(|_| path.is_dir()) else { continue };
            let is_installed =
                listing.has_folder(HOOK_STATE) && path.join(&known.home).join(STATE).is_dir();
            let list = if is_installed || self.named.starts_with(path) {
                &mut followed
            } else {
                &mut self.links
            };
            list.push(path.clone());
        }
        followed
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
        self.has_python |= listing.is_python();
        self.default_uses
            .extend(listing.files.iter().filter_map(|(name, _)| DefaultUse::by_file(name)));
        // pip's `--target` and an embedded Python leave packages in a folder of any name.
        let has_packages = listing.has_folder("torch") && folder.join("torch").join("lib").is_dir()
            || listing.folders.iter().any(|(name, _)| name.ends_with(".dist-info"));
        if python::is_packages(folder) {
            self.packages.push(folder.to_owned());
        } else if listing.is_python() && Environment::at(folder).is_some() {
            // Its packages are further down.
        } else if let Some(packages) = listing.frozen_packages(folder) {
            self.frozen.push(packages);
        } else if has_packages {
            self.packages.push(folder.to_owned());
        }
    }
}

fn uses_cuda(program: &Path) -> bool {
    Constants::read(program)
        .is_some_and(|it| it.has_kernels() || !it.libraries(libraries::is_nvidias).is_empty())
}
