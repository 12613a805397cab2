//! Decides what `install` and `uninstall` do with each file, from its hash, the journal and the
//! application's current version.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::error::failure;
use shimforge_base::owned::{Content, Entry, fingerprint};
use shimforge_base::{files, owned, parallel};
use shimforge_binary::dll_vendor::Maker;
use shimforge_binary::loader;
use shimforge_model::catalogue::original_of;
use tempfile::TempDir;

use super::edit::Edit;
use super::package::Listed;
use super::{Action, Change, Delivery, Host, Journal, Payload, Site, wrap};

/// A site as it is now.
pub(super) struct Survey<'a> {
    site: &'a Site,
    journal: &'a Journal,
    pub listed: Listed,
    programs: BTreeSet<String>,
    version: Sha256,
    /// Holds the edited copies until they are in place.
    scratch: OnceLock<TempDir>,
}

/// The plan for one file: what is there now, and what to do with it.
pub(super) struct Step {
    pub name: String,
    found: Option<Sha256>,
    /// The file to install, or `None` to uninstall this one.
    source: Option<Payload>,
    /// The hash of the application's own file at this path, if it has one.
    original: Option<Sha256>,
    action: Action,
    detail: String,
    warning: Option<String>,
}

impl<'a> Survey<'a> {
    pub(super) fn new(site: &'a Site, journal: &'a Journal, delivery: &Delivery) -> Self {
        let listed = Listed::read(site);
        let earlier = || journal.files.keys().chain(journal.notes.hosts.keys());
        let names = || {
            earlier().chain(delivery.sources.iter().map(|it| &it.name)).chain(delivery.edits.keys())
        };
        let programs =
            listed.programs(site, |name| names().any(|it| it.eq_ignore_ascii_case(name)));
        let version = listed.version(&programs);
        Self { site, journal, listed, programs, version, scratch: OnceLock::new() }
    }

    pub(super) fn steps(&self, delivery: &Delivery) -> Result<Vec<Step>> {
        let known = || self.journal.files.keys();
        let mut wanted: BTreeMap<String, Option<Payload>> =
            known().map(|name| (name.clone(), None)).collect();
        for source in &delivery.sources {
            // To Windows `CUBLAS64_12.DLL` is the same file, and it must get its own spelling back.
            let same = |name: &&String| name.eq_ignore_ascii_case(&source.name);
            let on_disk = || {
                let path = loader::find_in(&self.site.root, &source.name)?;
                Some(path.file_name()?.to_str()?.to_owned())
            };
            let name = known().find(same).cloned().or_else(on_disk);
            let name = name.unwrap_or_else(|| source.name.clone());
            if source.wraps {
                let path = self.site.root.join(&name);
                refuse_obstacles(self.site, &path)?;
                let original = self.original(&name, fingerprint(&path)?, Some(source));
                let Some(original) = original else { continue };
                let copy = wrap::copy_of_original(self.site, &name, original)?;
                wanted.insert(copy.name.clone(), Some(copy));
            }
            wanted.insert(name, Some(source.clone()));
        }
        for (name, &edit) in &delivery.edits {
            wanted.extend(self.edited(name, edit)?.map(|copy| (name.clone(), Some(copy))));
        }
        let mut steps = parallel::try_map(&Vec::from_iter(wanted), |(name, source)| {
            let path = self.site.root.join(name);
            refuse_obstacles(self.site, &path)?;
            let found = fingerprint(&path)?;
            let original = self.original(name, found, source.as_ref());
            let (action, mut detail) = match source {
                Some(source) => self.to_install(name, found, source),
                None => self.to_remove(name, found, original)?,
            };
            if let Some(edit) = delivery.edits.get(name).filter(|_| action == Action::Replaced) {
                detail = edit.describe();
            }
            let is_wrapped_now = |it: &&Payload| it.wraps && found == original;
            let warning = source
                .as_ref()
                .filter(is_wrapped_now)
                .and_then(|it| wrap::hidden_exports(&path, it));
            let (name, source) = (name.clone(), source.clone());
            Ok(Step { name, found, source, original, action, detail, warning })
        })?;
        // What stays in a wrapper's place may be another wrapper, which loads the same copy.
        let kept = steps.iter().filter(|step| step.action == Action::Kept);
        let needed = BTreeSet::from_iter(kept.map(|step| original_of(&step.name)));
        for step in steps.iter_mut().filter(|step| needed.contains(&step.name)) {
            if step.action == Action::Removed {
                (step.action, step.detail) = (Action::Kept, "a kept file may load it".into());
            }
        }
        Ok(steps)
    }

    /// The edited copy of the application's file, unless that is gone or needs no edit.
    fn edited(&self, name: &str, edit: Edit) -> Result<Option<Payload>> {
        let found = fingerprint(&self.site.root.join(name))?;
        let Some(original) = self.original(name, found, None) else { return Ok(None) };
        let source = self.site.find_original(name, original)?;
        if edit.is_in(&source) {
            return Ok(None);
        }
        let fresh = tempfile::tempdir()?;
        let content = edit.make(&source, &self.scratch.get_or_init(|| fresh).path().join(name))?;
        Ok(Some(Payload { name: name.to_owned(), content, wraps: false }))
    }

    fn is_ours(&self, name: &str, found: Option<Sha256>) -> bool {
        found.is_some_and(|it| self.journal.owns(name, it) && !self.listed.has(name, it))
    }

    /// Whether the application is the one that `name` was installed into. Version 1 of the journal
    /// does not say. Then a plain folder is taken to be the same, and a Python package is not.
    fn is_same_host(&self, name: &str) -> bool {
        let Some(host) = self.journal.notes.hosts.get(name) else {
            return self.site.packages().is_none();
        };
        // An added plug-in, or a file that the user has renamed, does not count as a new version.
        let earlier = &self.journal.notes.programs;
        host.version == self.version
            || host.version == self.listed.version(earlier) && earlier.is_subset(&self.programs)
    }

    /// Like [`Self::is_same_host`], but also true if the package still lists the file that we
    /// backed up.
    fn is_unchanged_host(&self, name: &str) -> bool {
        let recorded = self.journal.files.get(name).and_then(|entry| entry.original);
        self.is_same_host(name) || recorded.is_some_and(|original| self.listed.has(name, original))
    }

    fn original(
        &self,
        name: &str,
        found: Option<Sha256>,
        source: Option<&Payload>,
    ) -> Option<Sha256> {
        let entry = self.journal.files.get(name);
        let recorded = entry.and_then(|entry| entry.original);
        if let Some(found) = found {
            // A copy of ours that was put here by hand does not become the application's.
            let is_copy = source.is_some_and(|source| found == source.content.fingerprint())
                && entry.is_some()
                && !self.listed.has(name, found)
                && self.is_unchanged_host(name);
            let stands_in = is_copy || self.is_ours(name, Some(found));
            return if stands_in { recorded } else { Some(found) };
        }
        // The file is gone. An update that drops a file removes ours too, and the backup must not
        // be restored into that new version. For a package with no `RECORD` and no libraries, such
        // an update cannot be ruled out.
        let is_opaque =
            self.site.packages().is_some() && self.listed.is_empty() && self.programs.is_empty();
        let is_same = self.is_same_host(name) && !(is_opaque && self.journal.settled);
        recorded.filter(|&original| self.listed.has(name, original) || is_same)
    }

    fn to_install(&self, name: &str, found: Option<Sha256>, source: &Payload) -> (Action, String) {
        let drifted = self.journal.files.contains_key(name) && self.journal.settled;
        let what = || Maker::of(&self.site.root.join(name)).describe().to_owned();
        match found {
            Some(found) if found == source.content.fingerprint() => {
                (Action::Unchanged, String::new())
            }
            Some(_) if self.is_ours(name, found) => (Action::Updated, String::new()),
            Some(_) if drifted => {
                (Action::Repaired, format!("changed since it was installed, to {}", what()))
            }
            Some(_) if source.wraps => {
                (Action::Replaced, format!("{}, by a wrapper that calls it", what()))
            }
            Some(_) => (Action::Replaced, what()),
            None if drifted => (Action::Repaired, "missing since it was installed".to_owned()),
            None => (Action::Added, String::new()),
        }
    }

    fn to_remove(
        &self,
        name: &str,
        found: Option<Sha256>,
        original: Option<Sha256>,
    ) -> Result<(Action, String)> {
        let (folder, recorded) = (self.site.folder(), self.journal.files[name].original);
        if found == original {
            let is_applications = found.is_none_or(|found| {
                Some(found) == recorded
                    || self.listed.has(name, found)
                    || !self.is_unchanged_host(name)
                    || Maker::of(&self.site.root.join(name)) == Maker::Nvidia
            });
            if is_applications {
                return Ok((Action::Unchanged, String::new()));
            }
            let backup = recorded.map(|recorded| folder.backup(name, recorded));
            let before = backup.map(|path| format!("; the file from before is {}", path.display()));
            let before = before.unwrap_or_default();
            return Ok((Action::Kept, format!("changed since it was installed{before}")));
        }
        Ok(match original.map(|original| folder.backup(name, original)) {
            None => (Action::Removed, String::new()),
            Some(backup) if fingerprint(&backup)? == original => (Action::Restored, String::new()),
            Some(backup) => {
                (Action::Kept, format!("its backup {} is missing or damaged", backup.display()))
            }
        })
    }

    /// Deletes a backup that is no longer needed: it equals the file in place, or it is an
    /// unchanged file of a package that pip has since removed. Any other backup stays.
    pub(crate) fn drop_spent_backup(&self, step: &Step) -> Result<()> {
        let name = &step.name;
        let Some(old) = self.journal.files.get(name).and_then(|entry| entry.original) else {
            return Ok(());
        };
        let was_listed = self.journal.notes.hosts.get(name).is_some_and(|it| it.listed_original);
        let is_uninstalled =
            was_listed && step.original != Some(old) && !self.listed.has(name, old);
        let backup = self.site.folder().backup(name, old);
        if (is_uninstalled || step.found == Some(old)) && fingerprint(&backup)? == Some(old) {
            files::remove(&backup)?;
        }
        Ok(())
    }

    /// Records the result of a step in `after`, the journal that is about to be committed.
    pub(super) fn record(&self, step: &Step, after: &mut Journal) {
        let Step { name, found, original, .. } = step;
        let known = self.journal.files.get(name);
        if let Some(source) = &step.source {
            let is_as_before = known.is_some_and(|entry| entry.original == *original);
            let was_listed = after.notes.hosts.get(name).is_some_and(|it| it.listed_original);
            let listed_original =
                is_as_before && was_listed || original.is_some_and(|it| self.listed.has(name, it));
            after.notes.hosts.insert(name.clone(), Host { version: self.version, listed_original });
            after.notes.programs.clone_from(&self.programs);
            let placed = found.filter(|_| self.is_ours(name, *found));
            let ours = placed.into_iter().chain([source.content.fingerprint()]).collect();
            after.files.insert(name.clone(), Entry { original: *original, ours });
            return;
        }
        // An entry stays while its backup can still be restored. The commit drops the entries of
        // the files that it removes or restores.
        let waits = found.is_some() && known.is_some_and(|entry| entry.original.is_some());
        if step.action == Action::Unchanged || step.action == Action::Kept && !waits {
            after.files.remove(name);
        }
    }
}

impl Step {
    pub(super) fn describe(&self, site: &Site) -> Change {
        let (path, detail) =
            (site.root.join(&self.name).components().collect(), self.detail.clone());
        Change { path, action: self.action, detail, warning: self.warning.clone() }
    }

    /// The change to commit, or `None` if the file stays as it is.
    pub(super) fn change(&self) -> Option<owned::Change> {
        if matches!(self.action, Action::Unchanged | Action::Kept) {
            return None;
        }
        let restored = || self.original.map(Content::Original);
        Some(owned::Change {
            name: self.name.clone(),
            found: self.found,
            keep_in: self.found.filter(|_| self.found == self.original).map(|it| it.short()),
            content: self.source.as_ref().map(|source| source.content.clone()).or_else(restored),
        })
    }
}

/// Fails if a link or a file is where a folder should be, or a folder where the file should be.
/// Through a link, a change would reach files outside the site.
fn refuse_obstacles(site: &Site, path: &Path) -> Result<()> {
    let mut folders = path.ancestors().skip(1).take_while(|folder| *folder != site.root);
    let problem = match folders.find(|folder| folder.is_symlink() || folder.is_file()) {
        Some(folder) => {
            format!("{} is a link or a file, where the stack needs a folder", folder.display())
        }
        None if path.is_dir() && !path.is_symlink() => format!("{} is not a file", path.display()),
        None => return Ok(()),
    };
    Err(failure(problem, "move it out of the way"))
}
