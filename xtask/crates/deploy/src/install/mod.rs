//! Puts a stack's libraries in an application's folders, and takes them out again.
//!
//! A file that is in the way goes to the backups, and comes back only into the version of the
//! application that it came from. pip may have changed the folder since a run was killed, so an
//! interrupted run is never resumed: each run decides afresh, from the files' hashes.

mod demand;
mod edit;
mod hook;
mod package;
mod plan;
pub mod proof;
pub mod record;
mod site;
mod step;
mod supply;
mod wrap;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shimforge_base::digest::Sha256;
use shimforge_base::error::Advise;
use shimforge_base::owned::{Content, Ledger};
use shimforge_base::{files, owned};
use shimforge_model::catalogue::original_of;
use shimforge_model::layout::START_LIBRARY;

use self::edit::Edit;
pub use self::plan::Plan;
use self::site::Site;
use self::step::{Step, Survey};
pub use self::supply::Supply;

/// A file to install.
#[derive(Clone)]
struct Payload {
    /// Its portable path inside the site.
    name: String,
    content: Content,
    /// Whether it is a wrapper, which is installed only over a file of the application's.
    wraps: bool,
}

/// All that one site is to have of ours. Any other file of ours there is removed.
#[derive(Default)]
struct Delivery {
    sources: Vec<Payload>,
    /// The application's own files to change, by their names.
    edits: BTreeMap<String, Edit>,
    /// Whether the user named this folder, and not an application around it.
    is_named: bool,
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

#[derive(Debug)]
pub struct Change {
    pub path: PathBuf,
    pub action: Action,
    pub detail: String,
    pub warning: Option<String>,
}

type Journal = Ledger<Notes>;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Notes {
    /// Whether a Python package listed files in this folder.
    in_package: bool,
    /// Each file that has been installed here, and the application that it went into.
    hosts: BTreeMap<String, Host>,
    /// [`Listed::programs`] at the last installation.
    programs: BTreeSet<String>,
    /// The opposite of [`Delivery::is_named`].
    #[serde(rename = "follows_torch", default, skip_serializing_if = "std::ops::Not::not")]
    is_inner: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Host {
    /// The application's version at that time, as [`Listed::version`] gives it.
    version: Sha256,
    /// Whether the file that we replaced was listed in its package's `RECORD`, and unchanged.
    listed_original: bool,
}

/// What [`carry_out`] would do. Changes nothing.
pub fn preview(plan: &Plan) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for (root, delivery) in &plan.sites {
        let site = Site { root: root.clone() };
        let steps = Survey::new(&site, &site.journal()?, delivery).steps(delivery)?;
        changes.extend(steps.iter().map(|step| step.describe(&site)));
    }
    for (packages, wanted) in &plan.hooks {
        changes.extend(hook::plan(packages, wanted)?);
    }
    Ok(changes)
}

pub fn carry_out(plan: &Plan) -> Result<Vec<Change>> {
    // Each folder changes as a whole. With several, all are checked before the first does.
    if plan.sites.len() + plan.hooks.len() > 1 {
        let changes = preview(plan)?.into_iter();
        let mut moving =
            changes.filter(|it| !matches!(it.action, Action::Unchanged | Action::Kept));
        moving.try_for_each(|change| files::refuse_if_in_use(&change.path))?;
    }
    let mut changes = Vec::new();
    // Inner folders go first, so that an outer one which that empties can be removed.
    for (root, delivery) in plan.sites.iter().rev() {
        changes.extend(install_in(&Site { root: root.clone() }, delivery)?);
    }
    for (packages, wanted) in &plan.hooks {
        changes.extend(hook::apply(packages, wanted)?);
    }
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(changes)
}

fn install_in(site: &Site, delivery: &Delivery) -> Result<Vec<Change>> {
    let folder = site.folder();
    let lock = folder.lock().hint("run this as a user who may write to that folder")?;
    let journal = site.journal()?;
    // Version 1 of the journal does not say whether there was a package.
    let is_old = journal.notes.hosts.is_empty() && !journal.files.is_empty();
    let was_removed = (journal.notes.in_package || is_old) && site.has_no_package();
    let changes = apply(site, &journal, delivery);
    let tidied = site.journal().and_then(|written| {
        if written.files.is_empty() {
            // Version 1 staged its files here.
            files::remove(&folder.state.join("new"))?;
            move_backups_out(site)?;
        }
        folder.tidy(lock, &written)
    });
    if was_removed || !delivery.is_named {
        // Our files kept pip from removing these folders, and Python would import an empty one as a
        // package.
        site.package_folders().for_each(|folder| drop(std::fs::remove_dir(folder)));
    }
    changes.and_then(|changes| tidied.map(|()| changes))
}

/// The files that installations in these folders have set aside, and not put back.
pub fn backups(plan: &Plan) -> Vec<PathBuf> {
    let sites = plan.sites.keys().map(|root| Site { root: root.clone() });
    let sites = sites.flat_map(|site| [site.around(), Some(site)]).flatten();
    Vec::from_iter(BTreeSet::from_iter(sites.flat_map(|site| site.folder().list_backups())))
}

fn apply(site: &Site, journal: &Journal, delivery: &Delivery) -> Result<Vec<Change>> {
    wrap::mend_backups(site, journal)?;
    let survey = Survey::new(site, journal, delivery);
    let steps = survey.steps(delivery)?;
    let mut after = journal.clone();
    after.notes.in_package |= !survey.listed.is_empty();
    after.notes.is_inner = !delivery.is_named;
    for step in &steps {
        survey.drop_spent_backup(step)?;
        survey.record(step, &mut after);
    }
    let mut moves = Vec::from_iter(steps.iter().filter_map(Step::change));
    // What a wrapper or an edited file loads arrives before it and leaves after it, so that the
    // application works wherever a kill stops this.
    let copies = steps.iter().map(|step| original_of(&step.name));
    let loaded = BTreeSet::from_iter(copies.chain([START_LIBRARY.into()]));
    moves.sort_by_key(|it| match (loaded.contains(&it.name), &it.content) {
        (true, Some(_)) => 0,
        (false, _) => 1,
        (true, None) => 2,
    });
    site.folder().commit(journal, after, &moves)?;
    Ok(steps.iter().map(|step| step.describe(site)).collect())
}

/// Moves the remaining backups to `site-packages`, so that an uninstall leaves nothing of ours in
/// the package.
fn move_backups_out(site: &Site) -> Result<()> {
    let (from, Some(around)) = (site.folder(), site.around()) else { return Ok(()) };
    for backup in from.list_backups() {
        let outside = around.folder().backups().join(backup.strip_prefix(from.backups())?);
        match owned::fingerprint(&outside)? {
            None => {}
            copy if copy == owned::fingerprint(&backup)? => files::remove(&outside)?,
            Some(_) => drop(owned::set_aside(&outside)?),
        }
        files::rename(&backup, &outside)?;
    }
    Ok(())
}
