//! Updates the stack in `<out>` atomically, and never touches a file that the tool did not write.
//!
//! A file of the user's that is in the way stops the command. The rules, and the recovery from a
//! kill, are those of [`shimforge_base::owned`].

mod import;
mod notes;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::error::failure;
use shimforge_base::files::Lock;
use shimforge_base::owned::{Change, Content, Folder, Ledger, fingerprint, same_name};
use shimforge_base::step::Artifact;
use shimforge_base::{parallel, paths, ui};
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::{CHECKSUMS, MANIFEST, SIGNATURE, Stack};
use shimforge_model::manifest::{Entry, Manifest, Origin};

pub(crate) use self::notes::ABI_COMMAND;
pub use self::notes::{Notes, PACK_COMMAND, SdkUsed};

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

    fn wanted(&self) -> Wanted {
        let copy = || Content::Copy(self.file.path.clone(), self.file.sha256);
        (self.path.clone(), self.link.clone().map_or_else(copy, Content::Link))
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

/// Fails if two items have the same path, since the stack would get whichever came last. Paths are
/// compared without letter case, as on Windows.
fn refuse_shared_paths(items: &[Item]) -> Result<()> {
    let mut claimed = BTreeMap::new();
    for item in items {
        let Some(first) = claimed.insert(item.path.to_lowercase(), item) else { continue };
        // Two targets may compile to the same code object, and then share its listing.
        if first.origin.is_none() && first.file.sha256 == item.file.sha256 {
            continue;
        }
        let [first, second] = [first, item].map(|it| match &it.origin {
            Some(Origin::Built { step, .. }) => format!("built by the step `{step}`"),
            Some(Origin::Prebuilt { from, .. }) => format!("taken from {from}"),
            None => format!("copied from {}", it.file.path.display()),
        });
        return Err(failure(
            format!("two files claim {}: one {first}, and one {second}", item.path),
            "if a shim is to take the place of ZLUDA's library, set `replaces_zluda = true` in its \
             shim.toml",
        ));
    }
    Ok(())
}

/// A path, and what it is to hold.
pub type Wanted = (String, Content);

/// What the user has added to the stack. This takes no lock, and changes nothing.
pub fn notes(stack: &Stack) -> Result<Notes> {
    Ok(import::ledger(stack)?.notes)
}

/// Finishes what a killed command began, or waits for a running one, so that the stack is whole.
pub fn recover(stack: &Stack) -> Result<()> {
    if import::is_unsettled(stack) { Stage::open(stack).map(drop) } else { Ok(()) }
}

/// The stack that is in `<out>` now. Its manifest says which system it is for.
pub fn built(out: &Stack) -> Result<(Stack, Manifest)> {
    recover(out)?;
    if !out.manifest().exists() {
        return Err(failure(
            format!("there is no stack in {}: it has no {MANIFEST}", out.root.display()),
            "run `cargo xtask build` first, or name a built stack with --out",
        ));
    }
    let manifest = Manifest::read(&out.manifest())?.with_fetched(&out.root);
    Ok((Stack { root: out.root.clone(), target: manifest.target }, manifest))
}

/// An `<out>` folder, locked.
pub struct Stage {
    pub stack: Stack,
    /// Changes to these are stored with the next change to the files.
    pub notes: Notes,
    folder: Folder,
    ledger: Ledger<Notes>,
    _lock: Lock,
}

impl Stage {
    pub fn open(stack: &Stack) -> Result<Self> {
        let folder = stack.folder();
        let lock = folder.lock()?;
        let ledger = folder.resume(import::ledger(stack)?)?;
        Ok(Self { stack: stack.clone(), notes: ledger.notes.clone(), folder, ledger, _lock: lock })
    }

    /// None before the first build.
    pub fn manifest(&self) -> Result<Option<Manifest>> {
        let path = self.stack.manifest();
        path.exists().then(|| Manifest::read(&path)).transpose()
    }

    /// Makes the stack hold `items` and what commands have added, and fills in the manifest's
    /// files. `remade` names a command, such as `abi`, and gives the files that replace those it
    /// added earlier. Returns how many files changed.
    pub fn replace(
        &mut self,
        manifest: &mut Manifest,
        items: &[Item],
        remade: Option<(&str, &[Item])>,
    ) -> Result<usize> {
        refuse_shared_paths(items)?;
        let (command, remade) = remade.unwrap_or_default();
        self.notes.files.retain(|entry| entry.added_by.as_deref() != Some(command));
        self.forget_damaged_additions()?;
        self.notes.files.extend(remade.iter().filter_map(|item| item.entry(Some(command))));
        let added: BTreeSet<&str> = self.notes.files.iter().map(|it| it.path.as_str()).collect();
        let built = Vec::from_iter(items.iter().filter(|item| !added.contains(item.path.as_str())));
        manifest.files = built.iter().filter_map(|item| item.entry(None)).collect();
        manifest.files.extend(self.notes.files.iter().cloned());

        let needed: BTreeSet<&str> = built.iter().map(|it| &*it.path).chain(added).collect();
        let is_stale = |path: &&String| {
            // Releases and reports lie beside the stack.
            let is_in_stack = path.contains('/') && !path.starts_with("logs/");
            is_in_stack
                && !needed.contains(path.as_str())
                && !needed.iter().any(|needed| same_name(needed, path))
        };
        let stale = Vec::from_iter(self.ledger.files.keys().filter(is_stale).cloned());
        self.change(Some(manifest), built.into_iter().chain(remade), &stale)
    }

    /// Replaces the files that `command` added to the stack before with `items`, and brings the
    /// manifest up to date if there is one. With no items, it undoes the command. Returns the paths
    /// that the command no longer provides.
    pub fn amend(&mut self, command: &str, items: &[Item]) -> Result<Vec<String>> {
        let mut manifest = self.manifest()?;
        let replaced = |path: &str| items.iter().any(|item| same_name(&item.path, path));
        let is_earlier =
            |entry: &Entry| entry.added_by.as_deref() == Some(command) || replaced(&entry.path);
        let lists = [Some(&mut self.notes.files), manifest.as_mut().map(|it| &mut it.files)];
        let mut stale = BTreeSet::new();
        for files in lists.into_iter().flatten() {
            stale.extend(files.extract_if(.., |entry| is_earlier(entry)).map(|entry| entry.path));
            files.extend(items.iter().filter_map(|item| item.entry(Some(command))));
        }
        let stale = Vec::from_iter(stale.into_iter().filter(|path| !replaced(path)));
        self.change(manifest.as_mut(), items, &stale).map(|_| stale)
    }

    /// Makes `gfx` a target of every later build. Its kernels, `items`, are added now only if the
    /// stack was built from the same `source`, since the kernels and the shims must agree on the
    /// layout of arguments. Returns whether they were added.
    pub fn add_target(&mut self, gfx: Gfx, source: Sha256, items: &[Item]) -> Result<bool> {
        self.notes.targets.insert(gfx);
        let is_same = |it: &Manifest| it.inputs.source == source && it.target == self.stack.target;
        let Some(mut manifest) = self.manifest()?.filter(is_same) else {
            return self.save().map(|()| false);
        };
        manifest.files.retain(|entry| items.iter().all(|item| item.path != entry.path));
        manifest.files.extend(items.iter().filter_map(|item| item.entry(None)));
        manifest.gfx = Gfx::all().filter(|it| *it == gfx || manifest.gfx.contains(it)).collect();
        self.change(Some(&mut manifest), items, &[]).map(|_| true)
    }

    /// Undoes [`Self::add_target`]. Returns whether the target had been added.
    pub fn remove_target(&mut self, gfx: Gfx) -> Result<bool> {
        if !(self.notes.targets.remove(&gfx) | self.notes.earlier_targets.remove(&gfx)) {
            return Ok(false);
        }
        // A stack has at least one target, so the last one stays until the next build.
        let Some(mut manifest) = self.manifest()?.filter(|it| it.gfx != [gfx]) else {
            return self.save().map(|()| true);
        };
        manifest.gfx.retain(|other| *other != gfx);
        let folder = format!("{}/kernels/", manifest.target.folder());
        let name = format!("/{gfx}.hsaco");
        let is_object = |it: &mut Entry| it.path.starts_with(&folder) && it.path.ends_with(&name);
        let removed = manifest.files.extract_if(.., is_object);
        let with_listing = |it: Entry| [format!("reference/listings/{}.s", it.sha256), it.path];
        let stale = Vec::from_iter(removed.flat_map(with_listing));
        self.change(Some(&mut manifest), [], &stale).map(|_| true)
    }

    /// Stores the notes.
    pub fn save(&mut self) -> Result<()> {
        self.commit(&[], &[])
    }

    /// Writes reports into the stack's folder. One that the user has edited goes to the backups.
    pub fn write_reports(&mut self, reports: &[Wanted]) -> Result<()> {
        let mut changes = Vec::new();
        for (name, content) in reports {
            let found = self.found(name)?;
            let keep_in = found.filter(|&it| !self.ledger.owns(name, it)).map(|it| it.short());
            changes.push(Change {
                name: name.clone(),
                found,
                keep_in,
                content: Some(content.clone()),
            });
        }
        self.commit(&changes, &[])
    }

    /// The fingerprint of what is at a path in the stack.
    pub fn found(&self, name: &str) -> Result<Option<Sha256>> {
        fingerprint(&self.stack.root.join(name))
    }

    /// Makes the [`Change`] for a path, or fails if the path holds a file of the user's. An earlier
    /// release recorded paths without hashes, so what is found at one of those goes to the backups.
    pub fn claim(&self, name: &str, found: Option<Sha256>, to: Option<Content>) -> Result<Change> {
        let place = self.stack.root.join(name);
        let foreign = found.filter(|&found| !self.ledger.owns(name, found));
        let entry = self.ledger.entry(name).filter(|_| !place.is_dir());
        if foreign.is_some() && !entry.is_some_and(|entry| entry.ours.is_empty()) {
            let (problem, next) = match entry {
                Some(_) => ("it has changed since shimforge wrote it", "move it away or delete it"),
                None => ("shimforge did not write it", "move it away"),
            };
            return Err(failure(
                format!("{} is in the way, and {problem}; nothing was changed", place.display()),
                format_args!("{next} and run the command again, or choose another --out"),
            ));
        }
        Ok(Change { name: name.into(), found, keep_in: foreign.map(|it| it.short()), content: to })
    }

    /// Makes `changes` and stores the notes. `known` are the other paths whose ownership changes:
    /// each is now ours with this hash, or no longer ours.
    pub fn commit(&mut self, changes: &[Change], known: &[(&str, Option<Sha256>)]) -> Result<()> {
        let mut after = self.ledger.clone();
        after.notes = self.notes.clone();
        for &(name, sha256) in known {
            match sha256 {
                Some(ours) => after.files.entry(name.to_owned()).or_default().ours = [ours].into(),
                None => drop(after.files.remove(name)),
            }
        }
        self.ledger = self.folder.commit(&self.ledger, after, changes)?;
        import::remove_old_records(&self.stack);

        let mut kept: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for change in changes {
            change.keep_in.iter().for_each(|it| kept.entry(it).or_default().push(&change.name));
        }
        for (folder, names) in kept {
            let place = paths::show(&self.folder.backups().join(folder));
            ui::status("Kept", format_args!("the earlier {} in {place}", names.join(", ")));
        }
        Ok(())
    }

    /// Drops from the notes each added file that the user has since removed or edited, with a
    /// warning.
    fn forget_damaged_additions(&mut self) -> Result<()> {
        let whole = parallel::try_map(&self.notes.files, |entry| {
            Ok(self.found(&entry.path)? == Some(entry.sha256))
        })?;
        let mut whole = whole.into_iter();
        let damaged = self.notes.files.extract_if(.., |_| whole.next() == Some(false));
        let mut by_command: BTreeMap<String, Vec<String>> = BTreeMap::new();
        damaged.for_each(|it| {
            by_command.entry(it.added_by.unwrap_or_default()).or_default().push(it.path)
        });
        for (command, paths) in by_command {
            ui::warn(format_args!(
                "the stack no longer lists {} files of `{command}` that were removed or edited, {} \
                 first; run that command to add them again",
                paths.len(),
                paths[0]
            ));
        }
        Ok(())
    }

    /// Places `items`, removes what is ours of `stale`, and writes the manifest last.
    fn change<'i>(
        &mut self,
        manifest: Option<&mut Manifest>,
        items: impl IntoIterator<Item = &'i Item>,
        stale: &[String],
    ) -> Result<usize> {
        // Two code objects with the same bytes share one listing.
        let mut seen = BTreeSet::new();
        let distinct = items.into_iter().filter(|item| seen.insert((&item.path, item.file.sha256)));
        let mut wanted = Vec::from_iter(distinct.map(Item::wanted));
        if let Some(manifest) = manifest {
            manifest.files.sort_by(|a, b| a.path.cmp(&b.path));
            let (json, sums) = manifest.render()?;
            wanted.push((CHECKSUMS.into(), Content::Bytes(sums.into())));
            wanted.push((MANIFEST.into(), Content::Bytes(json.into())));
        }
        let (mut changes, mut known) = (Vec::new(), Vec::new());
        for (name, found) in stale.iter().zip(parallel::try_map(stale, |name| self.found(name))?) {
            match self.claim(name, found, None) {
                Ok(change) if found.is_some() => changes.push(change),
                // The stale path is empty, or holds a file of the user's. That stays, and leaves
                // the ledger.
                _ => known.push((name.as_str(), None)),
            }
        }
        let found = parallel::try_map(&wanted, |(name, _)| self.found(name))?;
        for ((name, content), found) in wanted.iter().zip(found) {
            match found == Some(content.fingerprint()) {
                true => known.push((name, found)),
                false => changes.push(self.claim(name, found, Some(content.clone()))?),
            }
        }
        self.keep_signature(&mut changes)?;
        self.commit(&changes, &known).map(|()| changes.len())
    }

    /// A new `SHA256SUMS` invalidates the signature. So the signature moves to the backups first,
    /// whoever made it, together with the two files that it signs.
    fn keep_signature(&self, changes: &mut Vec<Change>) -> Result<()> {
        let is_void = changes.iter().any(|change| change.name == CHECKSUMS);
        let Some(signature) = self.found(SIGNATURE)?.filter(|_| is_void) else { return Ok(()) };
        let keep_in = Some(signature.short());
        let is_signed = |it: &&mut Change| [CHECKSUMS, MANIFEST].contains(&it.name.as_str());
        for change in changes.iter_mut().filter(is_signed).filter(|it| it.found.is_some()) {
            change.keep_in.clone_from(&keep_in);
        }
        let (name, found) = (SIGNATURE.to_owned(), Some(signature));
        changes.insert(0, Change { name, found, keep_in, content: None });
        Ok(())
    }
}
