//! Which folder an installation goes to, and which of the stack's files go there.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::error::usage;
use shimforge_base::owned::Folder;
use shimforge_model::python;

/// The folder, inside a site, that holds the journal and the backups.
pub(crate) const STATE: &str = ".shimforge-install";

/// A folder that the stack is or will be installed in. Each has a journal of its own.
#[derive(Clone)]
pub struct Site {
    pub root: PathBuf,
}

impl Site {
    pub(super) fn folder(&self) -> Folder {
        let state = self.root.join(STATE);
        Folder { root: self.root.clone(), ledger: state.join("journal.json"), state }
    }

    pub fn is_torch(&self) -> bool {
        is_named(&self.root, "lib") && self.root.parent().is_some_and(|up| is_named(up, "torch"))
    }

    /// The `site-packages` folder that this site is, or is inside.
    pub(super) fn packages(&self) -> Option<&Path> {
        let is_usual = |it: &&Path| is_named(it, "site-packages") || is_named(it, "dist-packages");
        let above_torch = self.root.ancestors().nth(2).filter(|_| self.is_torch());
        above_torch.or_else(|| self.root.ancestors().find(is_usual))
    }

    /// Its own folder and those above it, as far as they are inside a Python package.
    pub(super) fn package_folders(&self) -> impl Iterator<Item = &Path> {
        let packages = self.packages().unwrap_or(&self.root);
        self.root.ancestors().take_while(move |folder| *folder != packages)
    }

    /// The `site-packages` around a site that is inside a Python package.
    pub fn around(&self) -> Option<Self> {
        let packages = self.packages().filter(|packages| *packages != self.root)?;
        Some(Self { root: packages.to_owned() })
    }
}

/// The folder that `given` stands for: a program's folder, or a Python's `torch/lib`. That does
/// not exist if the environment has no torch.
pub fn resolve(given: &Path) -> Result<Site> {
    if !given.exists() {
        return Err(usage(
            format!("{} does not exist", given.display()),
            "name a program's folder, or a Python environment that has torch",
        ));
    }
    let folder = if given.is_dir() { given } else { given.parent().unwrap_or(given) };
    let packages = python::Environment::at(given).map(|environment| environment.packages);
    let lib_in = |packages: &Path| packages.join("torch").join("lib");
    let candidates = packages.iter().map(PathBuf::as_path).chain([folder]).map(lib_in);
    let mut candidates = candidates.chain(is_named(folder, "torch").then(|| folder.join("lib")));
    let has_journal = |root: &Path| Site { root: root.to_owned() }.folder().ledger.is_file();
    let root = match candidates.find(|lib| lib.is_dir()) {
        Some(lib) if has_journal(&lib) && packages.is_none() => lib,
        _ if has_journal(folder) => folder.to_owned(),
        Some(lib) => lib,
        None => packages.as_deref().map_or_else(|| folder.to_owned(), lib_in),
    };
    Ok(Site { root })
}

fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
}

/// Whether a file of the stack, named from inside `bin/`, belongs in `site`.
pub fn wants(site: &Site, name: &str) -> bool {
    let name = name.to_lowercase();
    // `32/` has ZLUDA's launcher and driver for 32-bit programs, which work only together.
    let launcher = name.ends_with(".exe")
        || ["zluda", "trace/", "32/"].iter().any(|start| name.starts_with(start));
    // torch loads every DLL in its folder, and a bridge or a kernel pack loads only beside an SDK.
    let needs_sdk = name.contains("hipblas") || name.starts_with("rocblas");
    !(launcher || name.starts_with("shimforge") || site.is_torch() && needs_sdk)
}
