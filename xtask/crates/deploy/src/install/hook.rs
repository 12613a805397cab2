//! Installs the `.pth` files of [`crate::hooks`]. They go in `site-packages`, which has backups of
//! other folders' files, so they have their own ledger.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use shimforge_base::error::failure;
use shimforge_base::owned;
use shimforge_base::owned::{Content, Entry, Folder, Ledger};

use super::{Action, Change};
use crate::app::HOOK_STATE;
use crate::hooks::ATTENTION_PTH;

/// The text of each file that is wanted, by its name.
type Wanted = BTreeMap<&'static str, String>;

fn folder(packages: &Path) -> Folder {
    let state = packages.join(HOOK_STATE);
    Folder { root: packages.to_owned(), ledger: state.join("journal.json"), state }
}

/// What [`apply`] would do.
pub(super) fn plan(packages: &Path, wanted: &Wanted) -> Result<Vec<Change>> {
    let folder = folder(packages);
    let steps = decide_all(&folder, &folder.read()?.unwrap_or_default(), wanted)?;
    Ok(steps.into_iter().map(|(change, _)| change).collect())
}

/// Adds the wanted files, and removes our others.
pub(super) fn apply(packages: &Path, wanted: &Wanted) -> Result<Vec<Change>> {
    let folder = folder(packages);
    let lock = folder.lock()?;
    let before: Ledger<()> = folder.read()?.unwrap_or_default();
    let (mut after, mut changes, mut moves) = (before.clone(), Vec::new(), Vec::new());
    for (change, step) in decide_all(&folder, &before, wanted)? {
        let is_moving = !matches!(change.action, Action::Unchanged | Action::Kept);
        if let Some(content) = &step.content {
            let ours = step.found.into_iter().chain([content.fingerprint()]).collect();
            after.files.insert(step.name.clone(), Entry { original: None, ours });
        } else if !is_moving {
            after.files.remove(&step.name);
        }
        moves.extend(is_moving.then_some(step));
        changes.push(change);
    }
    folder.commit(&before, after, &moves)?;
    folder.tidy(lock, &folder.read::<()>()?.unwrap_or_default())?;
    Ok(changes)
}

fn decide_all(
    folder: &Folder,
    ledger: &Ledger<()>,
    wanted: &Wanted,
) -> Result<Vec<(Change, owned::Change)>> {
    let others = ledger.files.keys().map(String::as_str).filter(|name| !wanted.contains_key(name));
    let names = wanted.keys().copied().chain(others);
    names.map(|name| decide(folder, ledger, name, wanted.get(name))).collect()
}

fn decide(
    folder: &Folder,
    ledger: &Ledger<()>,
    name: &str,
    text: Option<&String>,
) -> Result<(Change, owned::Change)> {
    let path = folder.root.join(name);
    let (found, content) =
        (owned::fingerprint(&path)?, text.map(|it| Content::Bytes(it.clone().into())));
    let is_ours = found.is_some_and(|found| ledger.owns(name, found));
    let purpose = match name {
        ATTENTION_PTH => "turns off torch's memory-efficient attention",
        _ => "loads the stack's libraries when Python starts",
    };
    let (action, detail) = match (&content, found) {
        (Some(_), None) => (Action::Added, purpose),
        (Some(content), Some(found)) if found == content.fingerprint() => (Action::Unchanged, ""),
        (Some(_), _) if is_ours => (Action::Updated, ""),
        (Some(_), _) => {
            let message =
                format!("{} is in the way, and shimforge did not write it", path.display());
            return Err(failure(message, "move it away"));
        }
        (None, None) => (Action::Unchanged, ""),
        (None, _) if is_ours => (Action::Removed, ""),
        (None, _) => (Action::Kept, "changed since it was installed"),
    };
    let change = Change { path, action, detail: detail.to_owned(), warning: None };
    Ok((change, owned::Change { name: name.to_owned(), found, keep_in: None, content }))
}
