//! Recovers a checkout that was interrupted, and that the user may have edited since.

use std::path::Path;

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::{files, paths, ui};

use super::git::{Git, Submodule};

/// Moves every file that differs from `commit` to a folder beside the checkout, so that the
/// checkout can be forced. An edit cannot be told from a half-written file, so both are kept.
pub(super) fn set_aside(git: &Git<'_>, dir: &Path, commit: &str) -> Result<()> {
    let backups = dir.with_extension("backups");
    for name in strays(git, dir, commit)? {
        let path = dir.join(&name);
        let content = match path.read_link() {
            Ok(target) => Sha256::of(target.as_os_str().as_encoded_bytes()),
            Err(_) => Sha256::of_file(&path)?,
        };
        let folder = backups.join(content.short());
        files::rename(&path, &folder.join(&name))?;
        ui::status("Kept", format_args!("the earlier {name} in {}", paths::show(&folder)));
    }
    Ok(())
}

/// Removes a submodule's repository if its clone was stopped before it had a commit. git neither
/// resumes such a clone nor starts it again.
pub(super) fn drop_half_clone(git: &Git<'_>, dir: &Path, submodule: &Submodule) -> Result<()> {
    let Submodule { name, path, .. } = submodule;
    let store = git.read(dir, &["rev-parse", "--git-path", &format!("modules/{name}")])?;
    let (store, link) = (store.trim(), dir.join(path).join(".git"));
    let is_inside = paths::is_confined(name) && paths::is_confined(path);
    if is_inside && !link.is_dir() && git.head(dir, store).is_none() {
        files::remove(&link)?;
        files::remove(&dir.join(store))?;
    }
    Ok(())
}

/// The files of a repository and its submodules that differ from `commit`, or are not in it.
fn strays(git: &Git<'_>, dir: &Path, commit: &str) -> Result<Vec<String>> {
    // A killed git may have written the files and not the index, or not yet have the commit.
    let tree = if git.has_commit(dir, commit) { commit } else { "--empty" };
    git.read(dir, &["read-tree", tree])?;
    let differing =
        ["ls-files", "-z", "--modified", "--others", "--exclude-standard", "--exclude=/target"];
    let is_file = |name: &&str| dir.join(name).symlink_metadata().is_ok_and(|it| !it.is_dir());
    let differing = git.read(dir, &differing)?;
    let mut found = Vec::from_iter(differing.split('\0').filter(is_file).map(str::to_owned));

    let entries = git.read(dir, &["ls-files", "-z", "--stage"])?;
    let submodules =
        entries.split('\0').filter_map(|it| it.strip_prefix("160000 ")?.split_once(" 0\t"));
    for (commit, path) in submodules.filter(|(_, path)| git.head(&dir.join(path), ".git").is_some())
    {
        let inside = strays(git, &dir.join(path), commit)?;
        found.extend(inside.iter().map(|name| format!("{path}/{name}")));
    }
    Ok(found)
}
