//! Installs the `.pth` file that turns off torch's memory-efficient attention. It goes in
//! `site-packages`, outside the [`Site`], so it has its own ledger.

use anyhow::Result;
use shimforge_base::error::failure;
use shimforge_base::owned;
use shimforge_base::owned::{Content, Entry, Folder, Ledger};

use super::{Action, Change, Site};
use crate::attention::{PTH_NAME, pth_file};

const STATE: &str = ".shimforge-hook";

fn folder(site: &Site) -> Option<Folder> {
    let root = site.around().filter(|_| site.is_torch())?.root;
    let state = root.join(STATE);
    Some(Folder { root, ledger: state.join("journal.json"), state })
}

/// What [`apply`] would do to add it.
pub(super) fn plan(site: &Site) -> Result<Option<Change>> {
    let plan = |folder: Folder| decide(&folder, &folder.read()?.unwrap_or_default(), true);
    Ok(folder(site).map(plan).transpose()?.map(|(change, _)| change))
}

/// Adds the file, or removes it.
pub(super) fn apply(site: &Site, is_wanted: bool) -> Result<Option<Change>> {
    let Some(folder) = folder(site).filter(|it| is_wanted || it.state.exists()) else {
        return Ok(None);
    };
    let lock = folder.lock()?;
    let before: Ledger<()> = folder.read()?.unwrap_or_default();
    let (change, step) = decide(&folder, &before, is_wanted)?;
    let mut after = before.clone();
    if let Some(content) = &step.content {
        let ours = step.found.into_iter().chain([content.fingerprint()]).collect();
        after.files.insert(PTH_NAME.to_owned(), Entry { original: None, ours });
    }
    let is_moving = !matches!(change.action, Action::Unchanged | Action::Kept);
    if !is_wanted && !is_moving {
        after.files.clear();
    }
    folder.commit(&before, after, &Vec::from_iter(is_moving.then_some(step)))?;
    folder.tidy(lock, &folder.read::<()>()?.unwrap_or_default())?;
    Ok(Some(change))
}

fn decide(
    folder: &Folder,
    ledger: &Ledger<()>,
    is_wanted: bool,
) -> Result<(Change, owned::Change)> {
    let path = folder.root.join(PTH_NAME);
    let (found, content) = (owned::fingerprint(&path)?, Content::Bytes(pth_file().into()));
    let is_current = found == Some(content.fingerprint());
    let is_ours = is_current || found.is_some_and(|found| ledger.owns(PTH_NAME, found));
    let (action, detail) = match (is_wanted, found) {
        (true, None) => (Action::Added, "turns off torch's memory-efficient attention"),
        (true, _) if is_current => (Action::Unchanged, ""),
        (true, _) if is_ours => (Action::Updated, ""),
        (true, _) => {
            let message =
                format!("{} is in the way, and shimforge did not write it", path.display());
            return Err(failure(message, "move it away"));
        }
        (false, None) => (Action::Unchanged, ""),
        (false, _) if is_ours => (Action::Removed, ""),
        (false, _) => (Action::Kept, "changed since it was installed"),
    };
    let change = Change { file: format!("../../{PTH_NAME}"), action, detail: detail.to_owned() };
    let content = is_wanted.then_some(content);
    Ok((change, owned::Change { name: PTH_NAME.to_owned(), found, keep_in: None, content }))
}
