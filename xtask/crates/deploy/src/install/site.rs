//! One folder that files are installed in, and what its journal says of it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::error::{Advise, failure};
use shimforge_base::owned::{self, Entry, Folder};
use shimforge_model::catalogue::original_of;
use shimforge_model::python;

use super::Journal;
use super::package::Listed;
use crate::app::STATE;

pub(super) const REINSTALL: &str =
    "reinstall the application, or the package with that file, and run this again";

/// A folder that the stack is or will be installed in. Each has a journal of its own.
#[derive(Clone)]
pub(super) struct Site {
    pub root: PathBuf,
}

impl Site {
    pub(super) fn folder(&self) -> Folder {
        let state = self.root.join(STATE);
        Folder { root: self.root.clone(), ledger: state.join("journal.json"), state }
    }

    pub(super) fn journal(&self) -> Result<Journal> {
        let folder = self.folder();
        let advice = format!("the files that were replaced are in {}", folder.backups().display());
        Ok(folder.read().hint(advice)?.unwrap_or_default())
    }

    /// Whether it has an installation for which the user named this very folder.
    pub(super) fn was_named(&self) -> Result<bool> {
        self.journal().map(|journal| !journal.files.is_empty() && !journal.notes.is_inner)
    }

    /// The journal's entry for a file, if that is still as we wrote it.
    fn ours(&self, file: &Path) -> Result<Option<Entry>> {
        let (journal, name) =
            (self.journal()?, file.file_name().unwrap_or_default().to_string_lossy());
        let Some(entry) = journal.entry(&name) else { return Ok(None) };
        Ok(owned::fingerprint(file)?
            .filter(|&found| journal.owns(&name, found))
            .map(|_| entry.clone()))
    }

    /// Whether we put this file where the application had none.
    pub(super) fn has_added(&self, file: &Path) -> Result<bool> {
        Ok(self.ours(file)?.is_some_and(|entry| entry.original.is_none()))
    }

    /// Whether we put this file in the place of the application's.
    pub(super) fn has_changed(&self, file: &Path) -> Result<bool> {
        Ok(self.ours(file)?.is_some_and(|entry| entry.original.is_some()))
    }

    /// Where the application's own file of this name and hash is: in place, or set aside.
    pub(super) fn find_original(&self, name: &str, original: Sha256) -> Result<PathBuf> {
        let place = self.root.join(name);
        for path in
            [self.root.join(original_of(name)), self.folder().backup(name, original), place.clone()]
        {
            if owned::fingerprint(&path)? == Some(original) {
                return Ok(path);
            }
        }
        Err(failure(
            format!("the original of {} is missing or damaged", place.display()),
            REINSTALL,
        ))
    }

    /// Whether pip has removed the package that it was in, and left only our files.
    pub(super) fn is_left_over(&self) -> Result<bool> {
        Ok(self.journal()?.notes.in_package && self.has_no_package())
    }

    pub(super) fn has_no_package(&self) -> bool {
        let has_code = self.package_folders().any(|folder| folder.join("__init__.py").exists());
        !has_code && Listed::read(self).is_empty()
    }

    pub(super) fn is_torch(&self) -> bool {
        is_named(&self.root, "lib") && self.root.parent().is_some_and(|up| is_named(up, "torch"))
    }

    /// The `site-packages` folder that this site is, or is inside.
    pub(super) fn packages(&self) -> Option<&Path> {
        let above_torch = self.root.ancestors().nth(2).filter(|_| self.is_torch());
        above_torch.or_else(|| self.root.ancestors().find(|it| python::is_packages(it)))
    }

    /// Its own folder and those above it, as far as they are inside a Python package.
    pub(super) fn package_folders(&self) -> impl Iterator<Item = &Path> {
        let packages = self.packages().unwrap_or(&self.root);
        self.root.ancestors().take_while(move |folder| *folder != packages)
    }

    /// The `site-packages` around a site that is inside a Python package.
    pub(super) fn around(&self) -> Option<Self> {
        let packages = self.packages().filter(|packages| *packages != self.root)?;
        Some(Self { root: packages.to_owned() })
    }
}

fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
}
