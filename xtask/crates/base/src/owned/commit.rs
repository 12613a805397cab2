//! Changes a folder: all of it or none, whenever the process is killed.
//!
//! 1. New files are written in full beside the ledger, so a full disk changes nothing.
//! 2. The ledger gets the moves, and the new hashes beside the old. From here on, every file that
//!    a kill can leave is known to be ours, and [`Folder::resume`] can finish the work.
//! 3. Each file is renamed into place. No file is written through, so its hard links are safe.
//! 4. The ledger forgets the old hashes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Folder, Ledger, fingerprint, of_link, set_aside};
use crate::digest::Sha256;
use crate::error::{Advise, failure};
use crate::{files, parallel};

/// The new contents of a path.
#[derive(Clone, Debug)]
pub enum Content {
    /// A copy of this file, which must have this hash.
    Copy(PathBuf, Sha256),
    /// This temporary file, which is moved rather than copied. It must be on the folder's disk.
    Scratch(PathBuf, Sha256),
    Bytes(Vec<u8>),
    /// A symbolic link with this target.
    Link(String),
    /// The backup with this hash. The path is then no longer ours.
    Original(Sha256),
}

impl Content {
    pub fn fingerprint(&self) -> Sha256 {
        match self {
            Self::Copy(_, sha256) | Self::Scratch(_, sha256) | Self::Original(sha256) => *sha256,
            Self::Bytes(bytes) => Sha256::of(bytes),
            Self::Link(target) => of_link(target.as_ref()),
        }
    }

    fn stage(&self, staged: &Path) -> Result<()> {
        match self {
            Self::Original(_) => return Ok(()),
            Self::Link(target) => return files::link(target.as_ref(), staged),
            Self::Bytes(bytes) => files::write(staged, bytes)?,
            Self::Scratch(path, _) => files::rename(path, staged)?,
            Self::Copy(path, sha256) => {
                files::copy_writable(path, staged)?;
                let changed = format!("{} changed after it was made", path.display());
                let next = "run the command again; if this repeats, remove that file";
                ensure!(Sha256::of_file(staged)? == *sha256, failure(changed, next));
            }
        }
        files::flush(staged)
    }
}

/// A requested change to one path: a file to create, replace or remove.
#[derive(Clone, Debug)]
pub struct Change {
    pub name: String,
    /// The fingerprint that the caller saw there.
    pub found: Option<Sha256>,
    /// The subfolder of the backups to move the existing file to. If `None`, that file must be
    /// ours.
    pub keep_in: Option<String>,
    /// The new contents, or `None` to remove the file.
    pub content: Option<Content>,
}

/// A [`Change`] whose content has been staged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Move {
    name: String,
    from: Option<Sha256>,
    to: Option<Sha256>,
    keep_in: Option<String>,
    /// Whether `to` is a backup.
    restores: bool,
}

impl Move {
    pub(super) fn paths(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.name).chain(&self.keep_in)
    }
}

/// Renames that have been made, as their sources and destinations.
type Renames = Vec<(PathBuf, PathBuf)>;

impl Folder {
    /// Makes `changes`, in order, and returns the ledger as it then stands. The caller holds the
    /// lock. `before` is the ledger that it read, and `after` is that ledger with the caller's own
    /// edits. This function updates the hashes of the files that move. On failure, the folder is as
    /// it was.
    pub fn commit<N: Serialize>(
        &self,
        before: &Ledger<N>,
        mut after: Ledger<N>,
        changes: &[Change],
    ) -> Result<Ledger<N>> {
        after.pending = changes.iter().map(|it| plan(before, it)).collect::<Result<_>>()?;
        let announced = self.prepare(changes).and_then(|()| self.announce(&mut after));
        announced.inspect_err(|_| self.sweep())?;

        let mut done = Renames::new();
        let moved = after.pending.iter().enumerate().try_for_each(|(index, step)| {
            let place = self.root.join(&step.name);
            let changed = format!("{} changed while shimforge was working", place.display());
            ensure!(fingerprint(&place)? == step.from, failure(changed, "run the command again"));
            self.perform(index, step, step.from.is_some(), &mut done)
        });
        if moved.is_err() {
            // If the undoing fails too, the moves stay on record for the next run.
            if done.iter().rev().all(|(from, to)| files::rename(to, from).is_ok()) {
                self.prune(&mut after);
                let _ = self.write(before).map(|()| self.sweep());
            }
            moved.default_hint("if a program is using that file, close it and try again")?;
        }
        self.settle(after)
    }

    /// Finishes the commit that a killed run began, if there is one. The caller holds the lock.
    /// A path that someone has changed since is left as it is.
    pub fn resume<N: Serialize>(&self, ledger: Ledger<N>) -> Result<Ledger<N>> {
        if ledger.settled {
            return Ok(ledger);
        }
        for (index, step) in ledger.pending.iter().enumerate() {
            let found = fingerprint(&self.root.join(&step.name))?;
            let source = self.source(index, step).map(|path| fingerprint(&path)).transpose()?;
            if (found.is_none() || found == step.from) && source.flatten() == step.to {
                self.perform(index, step, found.is_some(), &mut Renames::new())
                    .hint("if a program is using that file, close it and try again")?;
            }
        }
        self.settle(ledger)
    }

    /// Checks that no file is in use, and stages the new contents. These steps are the likeliest to
    /// fail, so they come before the first change.
    fn prepare(&self, changes: &[Change]) -> Result<()> {
        changes.iter().try_for_each(|it| files::refuse_if_in_use(&self.root.join(&it.name)))?;
        files::remove(&self.staging())?;
        let numbered = Vec::from_iter(changes.iter().enumerate());
        parallel::try_map(&numbered, |(index, change)| {
            change.content.iter().try_for_each(|content| content.stage(&self.staged(*index)))
        })
        .map(drop)
    }

    fn announce<N: Serialize>(&self, ledger: &mut Ledger<N>) -> Result<()> {
        for Move { name, to, .. } in ledger.pending.iter().filter(|step| !step.restores) {
            let Some(to) = to else { continue };
            ledger.files.entry(name.clone()).or_default().ours.insert(*to);
            let above = name.match_indices('/').map(|(end, _)| &name[..end]);
            ledger.folders.extend(above.filter(|it| !self.root.join(it).exists()).map(Into::into));
        }
        ledger.settled = ledger.pending.is_empty();
        if ledger.settled { Ok(()) } else { self.write(ledger) }
    }

    fn perform(&self, index: usize, step: &Move, is_taken: bool, done: &mut Renames) -> Result<()> {
        let (place, source) = (self.root.join(&step.name), self.source(index, step));
        if is_taken {
            let aside = match &step.keep_in {
                Some(folder) => self.backups().join(folder).join(&step.name),
                None => self.staging().join(format!("{index}.old")),
            };
            match fingerprint(&aside)? {
                None => {}
                copy if copy == step.from => files::remove(&aside)?,
                Some(_) => drop(set_aside(&aside)?),
            }
            // Hard-link the old file aside and rename the new one over it, so that the path is
            // never missing. Two renames are the fallback: FAT has no hard links, and Windows will
            // not replace a read-only file.
            files::create_parent(&aside)?;
            let is_plain = |it: fs::Metadata| it.is_file() && !it.permissions().readonly();
            if let Some(source) = &source
                && fs::symlink_metadata(&place).is_ok_and(is_plain)
                && fs::hard_link(&place, &aside).is_ok()
            {
                files::rename(source, &place).inspect_err(|_| drop(files::remove(&aside)))?;
                done.extend([(place.clone(), aside), (source.clone(), place)]);
                return Ok(());
            }
            files::rename(&place, &aside)?;
            done.push((place.clone(), aside));
        }
        if let Some(source) = source {
            files::rename(&source, &place)?;
            done.push((source, place));
        }
        Ok(())
    }

    fn settle<N: Serialize>(&self, mut ledger: Ledger<N>) -> Result<Ledger<N>> {
        for step in std::mem::take(&mut ledger.pending) {
            match step.to.filter(|_| !step.restores) {
                Some(to) => ledger.files.entry(step.name).or_default().ours = [to].into(),
                None => drop(ledger.files.remove(&step.name)),
            }
        }
        self.prune(&mut ledger);
        ledger.settled = true;
        let written = self.write(&ledger);
        self.sweep();
        written.map(|()| ledger)
    }

    /// Removes our empty folders, deepest first. One that is not empty stays on record.
    fn prune<N>(&self, ledger: &mut Ledger<N>) {
        for folder in ledger.folders.clone().into_iter().rev() {
            let path = self.root.join(&folder);
            // On Windows this would also remove a link that the user has put in a folder's place.
            if !path.is_symlink() && fs::remove_dir(path).is_ok() {
                ledger.folders.remove(&folder);
            }
        }
    }

    /// Empties the staging folder, ignoring failure. A DLL that a program loaded meanwhile can be
    /// moved there but not deleted, so a later run deletes it.
    fn sweep(&self) {
        let _ = files::remove(&self.staging());
    }

    fn staged(&self, index: usize) -> PathBuf {
        self.staging().join(index.to_string())
    }

    fn source(&self, index: usize, step: &Move) -> Option<PathBuf> {
        let to = step.to?;
        Some(if step.restores { self.backup(&step.name, to) } else { self.staged(index) })
    }
}

/// Checks that a change is allowed. This is the only code that permits overwriting or deleting a
/// file.
fn plan<N>(ledger: &Ledger<N>, change: &Change) -> Result<Move> {
    let Change { name, found, keep_in, content } = change;
    ensure!(
        keep_in.is_some() || found.is_none_or(|found| ledger.owns(name, found)),
        failure(format!("{name} is in the way, and shimforge did not write it"), "move it away")
    );
    Ok(Move {
        name: name.clone(),
        from: *found,
        to: content.as_ref().map(Content::fingerprint),
        keep_in: keep_in.clone(),
        restores: matches!(content, Some(Content::Original(_))),
    })
}
