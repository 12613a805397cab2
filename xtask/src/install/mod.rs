//! Puts a stack's libraries in an application's folder, and takes them out again.
//!
//! A file of the user's is only ever renamed: into the backups, or back. The one kind of file
//! that is overwritten or deleted is one whose hash says that we put it there.

mod journal;
pub mod site;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
pub use journal::{STATE, Site};
use serde::Serialize;

use self::journal::{Entry, Journal, fingerprint, flush, of_link};
use crate::digest::Sha256;
use crate::error::failure;
use crate::identity::Maker;
use crate::{files, loader, manifest, parallel, paths};

/// A file of the stack.
pub struct Source {
    /// Its portable path inside `bin/` or `lib/`.
    pub name: String,
    pub path: PathBuf,
    /// What [`fingerprint`] will give for it.
    pub sha256: Sha256,
    /// Its target, if it is a symbolic link.
    link: Option<String>,
}

impl Source {
    pub fn new(name: &str, root: &Path, entry: &manifest::Entry) -> Self {
        // A link that leaves its folder would lead to a file of the application's.
        let link = entry.link.clone().filter(|it| paths::is_confined(it) && !it.contains('/'));
        let sha256 = link.as_ref().map_or(entry.sha256, |target| of_link(target.as_ref()));
        Self { name: name.to_owned(), path: root.join(&entry.path), sha256, link }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Unchanged,
    Added,
    /// Somebody else's file was backed up and replaced.
    Replaced,
    /// An earlier version of ours was replaced.
    Updated,
    /// Ours had been changed or removed since it was installed.
    Repaired,
    Restored,
    Removed,
    /// Left as it is, because undoing the installation would lose something.
    Kept,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub file: String,
    pub action: Action,
    pub detail: String,
}

/// One file's way from what it is to what it should be.
struct Step<'a> {
    name: String,
    found: Option<Sha256>,
    /// None where the file is to become what it was before the installation.
    source: Option<&'a Source>,
}

/// What [`install`] would do. Changes nothing.
pub fn plan(site: &Site, sources: &[Source]) -> Result<Vec<Change>> {
    let journal = site.read()?;
    survey(site, &journal, sources)?.iter().map(|step| step.describe(site, &journal)).collect()
}

/// Makes `site` hold exactly `sources` of ours. With none, that is an uninstall.
pub fn install(site: &Site, sources: &[Source]) -> Result<Vec<Change>> {
    let lock = site.lock()?;
    let mut journal = site.read()?;
    let changes = apply(site, &mut journal, sources);
    // A failed run's journal may hold what was announced and never written.
    let tidied = site.read().and_then(|written| site.tidy(lock, &written));
    changes.and_then(|changes| tidied.map(|()| changes))
}

/// The backups that no entry of the journal will restore, or that are waiting for one that is kept.
pub fn backups(site: &Site) -> Vec<PathBuf> {
    let listed = walkdir::WalkDir::new(site.backups()).sort_by_file_name().into_iter().flatten();
    listed.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path()).collect()
}

fn apply(site: &Site, journal: &mut Journal, sources: &[Source]) -> Result<Vec<Change>> {
    let steps = survey(site, journal, sources)?;
    let changes: Vec<_> =
        steps.iter().map(|step| step.describe(site, journal)).collect::<Result<_>>()?;
    let moving =
        |&(_, change): &(_, &Change)| !matches!(change.action, Action::Unchanged | Action::Kept);
    let moves: Vec<&Step> =
        steps.iter().zip(&changes).filter(moving).map(|(step, _)| step).collect();

    // Everything that is likely to fail comes before the first change.
    moves.iter().try_for_each(|step| files::refuse_if_in_use(&site.root.join(&step.name)))?;
    files::remove(&site.staging())?;
    parallel::try_map(&moves, |step| step.stage(site))?;
    steps.iter().for_each(|step| step.announce(site, journal));
    if !moves.is_empty() {
        journal.settled = false;
        site.write(journal)?;
        moves.iter().try_for_each(|step| step.perform(site, &journal.files[&step.name]))?;
    }

    for (step, change) in steps.iter().zip(&changes) {
        step.settle(site, journal, change.action)?;
    }
    // Deepest first. A folder that is not empty stays, and stays on record.
    for folder in journal.folders.clone().into_iter().rev() {
        if fs::remove_dir(site.root.join(&folder)).is_ok() {
            journal.folders.remove(&folder);
        }
    }
    journal.settled = true;
    site.write(journal)?;
    Ok(changes)
}

fn survey<'a>(site: &Site, journal: &Journal, sources: &'a [Source]) -> Result<Vec<Step<'a>>> {
    let mut wanted: BTreeMap<String, Option<&Source>> =
        journal.files.keys().map(|name| (name.clone(), None)).collect();
    for source in sources {
        // To Windows `CUBLAS64_12.DLL` is the same file, and it must get its own spelling back.
        let same = |name: &&String| name.eq_ignore_ascii_case(&source.name);
        let on_disk = || {
            let path = loader::find_in(&site.root, &source.name)?;
            Some(path.file_name()?.to_str()?.to_owned())
        };
        let name = journal.files.keys().find(same).cloned().or_else(on_disk);
        wanted.insert(name.unwrap_or_else(|| source.name.clone()), Some(source));
    }
    parallel::try_map(&Vec::from_iter(wanted), |(name, source)| {
        let path = site.root.join(name);
        refuse_linked_folders(site, &path)?;
        Ok(Step { name: name.clone(), found: fingerprint(&path)?, source: *source })
    })
}

impl Step<'_> {
    fn describe(&self, site: &Site, journal: &Journal) -> Result<Change> {
        let entry = journal.files.get(&self.name);
        let (action, detail) = match (self.source, entry) {
            (Some(source), _) => self.describe_install(site, source, entry, journal.settled),
            (None, Some(entry)) => self.describe_removal(site, entry)?,
            (None, None) => unreachable!("a step comes from a source or from the journal"),
        };
        Ok(Change { file: self.name.clone(), action, detail })
    }

    fn describe_install(
        &self,
        site: &Site,
        source: &Source,
        entry: Option<&Entry>,
        settled: bool,
    ) -> (Action, String) {
        let drifted = entry.is_some() && settled;
        let what = || Maker::of(&site.root.join(&self.name)).describe().to_owned();
        match self.found {
            Some(found) if found == source.sha256 => (Action::Unchanged, String::new()),
            Some(_) if self.is_ours(entry) => (Action::Updated, String::new()),
            Some(_) if drifted => {
                (Action::Repaired, format!("changed since it was installed, to {}", what()))
            }
            Some(_) => (Action::Replaced, what()),
            None if drifted => (Action::Repaired, "missing since it was installed".to_owned()),
            None => (Action::Added, String::new()),
        }
    }

    fn describe_removal(&self, site: &Site, entry: &Entry) -> Result<(Action, String)> {
        if self.found == entry.original {
            return Ok((Action::Unchanged, String::new()));
        }
        let backup = entry.original.map(|original| site.backup(&self.name, original));
        if self.found.is_some() && !self.is_ours(Some(entry)) {
            let before = backup.map(|path| format!("; the file from before is {}", path.display()));
            let before = before.unwrap_or_default();
            return Ok((Action::Kept, format!("changed since it was installed{before}")));
        }
        Ok(match backup {
            None => (Action::Removed, String::new()),
            Some(backup) if fingerprint(&backup)? == entry.original => {
                (Action::Restored, String::new())
            }
            Some(backup) => {
                (Action::Kept, format!("its backup {} is missing or damaged", backup.display()))
            }
        })
    }

    /// An original that happens to equal our file is still the user's.
    fn is_ours(&self, entry: Option<&Entry>) -> bool {
        let placed = |entry: &Entry| self.found.is_some_and(|found| entry.ours.contains(&found));
        entry.is_some_and(|entry| placed(entry) && self.found != entry.original)
    }

    fn staged(&self, site: &Site) -> PathBuf {
        site.staging().join("files").join(&self.name)
    }

    fn stage(&self, site: &Site) -> Result<()> {
        let Some(source) = self.source else { return Ok(()) };
        if let Some(target) = &source.link {
            return files::link(target.as_ref(), &self.staged(site));
        }
        // Read and written, not copied, so that a read-only stack gives writable files.
        let (bytes, staged) = (files::read(&source.path)?, self.staged(site));
        if Sha256::of(&bytes) != source.sha256 {
            let message = format!("{} changed while it was being installed", source.path.display());
            return Err(failure(message, "let the build finish, then install again"));
        }
        files::write(&staged, bytes)?;
        flush(&staged)
    }

    /// Records in the journal what is about to be true.
    fn announce(&self, site: &Site, journal: &mut Journal) {
        let Some(source) = self.source else { return };
        let known = journal.files.get(&self.name);
        let foreign =
            self.found.is_some() && !self.is_ours(known) && self.found != Some(source.sha256);
        let new = Entry { original: self.found, ours: Default::default() };
        let entry = journal.files.entry(self.name.clone()).or_insert(new);
        if foreign {
            // Whoever put this here meant it to stay, so it is what an uninstall brings back.
            entry.original = self.found;
        }
        entry.ours.insert(source.sha256);
        let folders = self.name.match_indices('/').map(|(end, _)| &self.name[..end]);
        journal
            .folders
            .extend(folders.filter(|name| !site.root.join(name).exists()).map(Into::into));
    }

    fn perform(&self, site: &Site, entry: &Entry) -> Result<()> {
        let path = site.root.join(&self.name);
        let backup = entry.original.map(|original| site.backup(&self.name, original));
        match (self.source, backup) {
            (Some(_), backup) => {
                if let Some(backup) = backup.filter(|_| self.found == entry.original) {
                    // Renaming onto a hard link of the same file would do nothing.
                    files::remove(&backup)?;
                    files::rename(&path, &backup)?;
                }
                files::rename(&self.staged(site), &path)
            }
            (None, Some(backup)) => files::rename(&backup, &path),
            (None, None) => files::remove(&path),
        }
    }

    fn settle(&self, site: &Site, journal: &mut Journal, action: Action) -> Result<()> {
        let entry = journal.files.get_mut(&self.name).expect("every step has been announced");
        match (self.source, entry.original) {
            (Some(source), _) => entry.ours = [source.sha256].into(),
            // The entry stays, so that the backup comes back once the obstacle is gone.
            (None, Some(_)) if action == Action::Kept && self.found.is_some() => {}
            (None, original) => {
                // With the original in place, a backup that is left is a second copy of it.
                if let Some(original) = original.filter(|_| action != Action::Kept) {
                    files::remove(&site.backup(&self.name, original))?;
                }
                journal.files.remove(&self.name);
            }
        }
        Ok(())
    }
}

/// Through a link, a change would reach files outside the folder that was named.
fn refuse_linked_folders(site: &Site, path: &Path) -> Result<()> {
    let folders = path.ancestors().skip(1).take_while(|folder| *folder != site.root);
    match folders.into_iter().find(|folder| folder.is_symlink() || folder.is_file()) {
        Some(folder) => Err(failure(
            format!("{} is a link or a file, where the stack needs a folder", folder.display()),
            "move it out of the way",
        )),
        None => Ok(()),
    }
}
