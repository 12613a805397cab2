//! Puts a stack in `<out>`: all of it or none, and never over a file that the tool did not write.
//!
//! New files are copied into `<out>/.shimforge` first, so a full disk stops the run before anything
//! has changed. Then each is renamed into place, the manifest last, and a failure puts the old
//! files back. A ledger, written before the first rename, says which paths are the tool's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::digest::Sha256;
use crate::error::{Advise, failure};
use crate::files::{self, Lock};
use crate::gfx::Gfx;
use crate::layout::{CHECKSUMS, MANIFEST, SIGNATURE, Stack};
use crate::manifest::{Entry, Manifest, Origin};
use crate::step::Artifact;
use crate::{parallel, paths, ui};

const LEDGER_VERSION: u32 = 1;

/// A file, and where it goes.
#[derive(Clone, Debug)]
pub struct Item {
    /// From the stack's root, with `/`.
    pub path: String,
    pub file: Artifact,
    /// Absent for what does not ship, and so is not in the manifest.
    pub origin: Option<Origin>,
    /// Makes it a symbolic link with this target, which must be an item of the same `file`.
    pub link: Option<String>,
}

impl Item {
    /// A file that ships, at its own name under `folder`.
    pub fn shipped(folder: &str, file: Artifact, origin: Origin) -> Self {
        Self { origin: Some(origin), ..Self::unlisted(folder, file) }
    }

    pub fn unlisted(folder: &str, file: Artifact) -> Self {
        Self { path: format!("{folder}/{}", file.name), file, origin: None, link: None }
    }

    fn is_at(&self, place: &Path) -> bool {
        match &self.link {
            Some(target) => fs::read_link(place).is_ok_and(|found| found == Path::new(target)),
            None => !place.is_symlink() && holds(place, self.file.sha256),
        }
    }

    fn entry(&self, added_by: Option<&str>) -> Option<Entry> {
        Some(Entry {
            path: self.path.clone(),
            size: self.file.size,
            sha256: self.file.sha256,
            origin: self.origin.clone()?,
            link: self.link.clone(),
            added_by: added_by.map(str::to_owned),
        })
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Ledger {
    schema_version: u32,
    paths: BTreeSet<String>,
}

/// Makes the stack hold `items`, and fills in the manifest's files. Returns how many files changed.
pub fn replace(stack: &Stack, manifest: &mut Manifest, items: &[Item]) -> Result<usize> {
    let folder = Folder::open(stack)?;
    let mut entries: BTreeMap<String, Entry> = (items.iter().filter_map(|item| item.entry(None)))
        .map(|entry| (entry.path.clone(), entry))
        .collect();
    if let Some(previous) = &folder.manifest {
        let same_sdk =
            (previous.target, &previous.inputs.sdk) == (manifest.target, &manifest.inputs.sdk);
        let mut dropped = BTreeSet::new();
        for entry in &previous.files {
            let Some(command) = &entry.added_by else { continue };
            if same_sdk && holds(&stack.root.join(&entry.path), entry.sha256) {
                entries.insert(entry.path.clone(), entry.clone());
            } else {
                dropped.insert(command);
            }
        }
        for command in dropped {
            ui::warn(format_args!(
                "what `{command}` added no longer fits this stack; run it again"
            ));
        }
    }
    let added = |path: &str| entries.get(path).is_some_and(|entry| entry.added_by.is_some());
    let wanted: Vec<&Item> = items.iter().filter(|item| !added(&item.path)).collect();
    let needed: BTreeSet<&str> = items.iter().map(|item| item.path.as_str()).collect();
    let stale = folder.owned.iter().filter(|path| !needed.contains(path.as_str()) && !added(path));
    let stale: Vec<String> = stale.cloned().collect();
    manifest.files = entries.values().cloned().collect();
    folder.commit(Some(manifest), &wanted, &stale)
}

/// Replaces the files that `command` added to the stack before with `items`, and brings the
/// manifest up to date if there is one. With no items, it undoes the command.
pub fn amend(stack: &Stack, command: &str, items: &[Item]) -> Result<usize> {
    let folder = Folder::open(stack)?;
    let mut manifest = folder.manifest.clone();
    let mut stale = Vec::new();
    if let Some(manifest) = &mut manifest {
        let replaced = |entry: &Entry| items.iter().any(|item| item.path == entry.path);
        let earlier = manifest
            .files
            .extract_if(.., |entry| entry.added_by.as_deref() == Some(command) || replaced(entry));
        stale.extend(earlier.filter(|entry| !replaced(entry)).map(|entry| entry.path));
        manifest.files.extend(items.iter().filter_map(|item| item.entry(Some(command))));
        manifest.files.sort_by(|a, b| a.path.cmp(&b.path));
    }
    folder.commit(manifest.as_ref(), &items.iter().collect::<Vec<_>>(), &stale)
}

/// Adds one target's kernels, as a build that listed it would have. They are not kept over a
/// rebuild as [`amend`]'s files are, because they must be of the same source as the overlay.
pub fn add_target(stack: &Stack, gfx: Gfx, items: &[Item]) -> Result<usize> {
    let folder = Folder::open(stack)?;
    let mut manifest = Manifest::read(&stack.manifest())?;
    manifest.files.retain(|entry| items.iter().all(|item| item.path != entry.path));
    manifest.files.extend(items.iter().filter_map(|item| item.entry(None)));
    manifest.files.sort_by(|a, b| a.path.cmp(&b.path));
    manifest.gfx =
        Gfx::all().filter(|other| *other == gfx || manifest.gfx.contains(other)).collect();
    folder.commit(Some(&manifest), &items.iter().collect::<Vec<_>>(), &[])
}

fn holds(path: &Path, sha256: Sha256) -> bool {
    Sha256::of_file(path).is_ok_and(|found| found == sha256)
}

/// An `<out>` folder, locked.
struct Folder<'a> {
    stack: &'a Stack,
    manifest: Option<Manifest>,
    /// The paths that the tool wrote, apart from the manifest and the checksums.
    owned: BTreeSet<String>,
    /// Whether the tool has written here at all.
    known: bool,
    _lock: Lock,
}

impl<'a> Folder<'a> {
    fn open(stack: &'a Stack) -> Result<Self> {
        let lock = Lock::acquire(&stack.lock(), &paths::show(&stack.root))?;
        let ledger_path = stack.state().join("files.json");
        let ledger = files::read_versioned::<Ledger>(&ledger_path, LEDGER_VERSION).ok();
        // A stack that was copied or unpacked has no ledger, but its manifest says the same.
        let manifest = Manifest::read(&stack.manifest()).ok();
        let known = ledger.is_some() || manifest.is_some();
        let mut owned = ledger.unwrap_or_default().paths;
        owned.retain(|path| paths::is_confined(path));
        owned.extend(
            manifest.iter().flat_map(|manifest| &manifest.files).map(|entry| entry.path.clone()),
        );
        Ok(Self { stack, manifest, owned, known, _lock: lock })
    }

    fn commit(
        &self,
        manifest: Option<&Manifest>,
        items: &[&Item],
        stale: &[String],
    ) -> Result<usize> {
        let scratch = self.stack.state().join("staging");
        files::remove(&scratch)?;
        let committed = self.prepare(manifest, items, &scratch).and_then(|incoming| {
            let mut moves: Vec<(&str, Option<PathBuf>)> =
                stale.iter().map(|path| (path.as_str(), None)).collect();
            if incoming.iter().any(|(path, _)| *path == CHECKSUMS) && self.known {
                moves.push((SIGNATURE, None));
            }
            moves.extend(incoming.into_iter().map(|(path, file)| (path, Some(file))));
            let mut places = moves.iter().map(|(path, _)| self.stack.root.join(path));
            places.try_for_each(|place| files::refuse_if_in_use(&place))?;
            let mut paths = self.owned.clone();
            paths.extend(items.iter().map(|item| item.path.clone()));
            self.write_ledger(&paths)?;
            let changed = self.swap(&moves, &scratch)?;
            let stale: BTreeSet<&String> = stale.iter().collect();
            paths.retain(|path| !stale.contains(path));
            self.write_ledger(&paths).map(|()| changed)
        });
        // A DLL that was loaded meanwhile can be moved aside but not removed. The next run will.
        let _ = files::remove(&scratch);
        committed
    }

    /// Copies what differs into `scratch`. Returns each path with its new file, the manifest last.
    fn prepare<'i>(
        &self,
        manifest: Option<&Manifest>,
        items: &[&'i Item],
        scratch: &Path,
    ) -> Result<Vec<(&'i str, PathBuf)>> {
        let copy = |item: &&'i Item| {
            if item.is_at(&self.stack.root.join(&item.path)) {
                return Ok(None);
            }
            self.claim(&item.path, self.owned.contains(&item.path))?;
            let copy = scratch.join("new").join(&item.path);
            match &item.link {
                Some(target) => files::link(target.as_ref(), &copy)?,
                None => files::copy(&item.file.path, &copy)?,
            }
            if !item.is_at(&copy) {
                return Err(failure(
                    format!("{} changed after it was made", item.file.path.display()),
                    "remove that file, and run the command again",
                ));
            }
            Ok(Some((item.path.as_str(), copy)))
        };
        let mut incoming: Vec<_> = parallel::try_map(items, copy)?.into_iter().flatten().collect();
        if let Some((json, sums)) = manifest.map(Manifest::render).transpose()? {
            for (path, text) in [(CHECKSUMS, sums), (MANIFEST, json)] {
                if !holds(&self.stack.root.join(path), Sha256::of(&text)) {
                    self.claim(path, self.known)?;
                    files::write(&scratch.join(path), text)?;
                    incoming.push((path, scratch.join(path)));
                }
            }
        }
        Ok(incoming)
    }

    fn claim(&self, path: &str, ours: bool) -> Result<()> {
        let place = self.stack.root.join(path);
        match fs::symlink_metadata(&place) {
            Ok(metadata) if !ours || metadata.is_dir() => Err(failure(
                format!("{} is in the way, and shimforge did not write it", place.display()),
                "move it, or choose another --out; `install DIR` puts a stack beside a program",
            )),
            _ => Ok(()),
        }
    }

    /// Gives each path its new file, or none. On failure, everything is as it was.
    fn swap(&self, moves: &[(&str, Option<PathBuf>)], scratch: &Path) -> Result<usize> {
        let mut done: Vec<(PathBuf, PathBuf)> = Vec::new();
        let mut changed = 0;
        let swapped = moves.iter().try_for_each(|(path, new)| {
            let place = self.stack.root.join(path);
            let aside = (place.is_file() || place.is_symlink())
                .then(|| (place.clone(), scratch.join("old").join(path)));
            changed += usize::from(aside.is_some() || new.is_some());
            for (from, to) in aside.into_iter().chain(new.clone().map(|new| (new, place))) {
                files::rename(&from, &to)?;
                done.push((from, to));
            }
            anyhow::Ok(())
        });
        if swapped.is_err() {
            done.iter().rev().for_each(|(from, to)| drop(files::rename(to, from)));
        }
        for (path, _) in moves.iter().filter(|(_, new)| new.is_none()) {
            // Only an empty folder can be removed this way.
            let above = Path::new(path).ancestors().skip(1).filter(|dir| *dir != Path::new(""));
            above.for_each(|dir| drop(fs::remove_dir(self.stack.root.join(dir))));
        }
        swapped
            .map(|()| changed)
            .hint("if a program is using the stack, close it; the stack is as it was")
    }

    fn write_ledger(&self, paths: &BTreeSet<String>) -> Result<()> {
        let ledger = Ledger { schema_version: LEDGER_VERSION, paths: paths.clone() };
        let (path, json) = (self.stack.state().join("files.json"), files::to_json(&ledger)?);
        if holds(&path, Sha256::of(&json)) { Ok(()) } else { files::write_atomic(&path, json) }
    }
}
