//! Keeps, lists and removes the winners of `tune`. `shimforge_rocm::tuned` has their format.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::Serialize;
use shimforge_base::error::{Advise, usage};
use shimforge_base::files::{self, Lock};
use shimforge_base::{owned, paths, text, ui};
use shimforge_deploy::launch::Session;
use shimforge_model::catalogue::{self, Shim};
use shimforge_rocm::tuned::{self, Entry};

/// Starts the line that names a file's SDK for people. The shims skip it.
const SDK_LINE: &str = "# SDK: ";

#[derive(Serialize)]
pub struct Winner {
    pub card: String,
    pub sdk: String,
    pub problem: String,
    pub route: String,
    pub rank: usize,
    pub default: String,
    /// How many times as fast as the default it was.
    pub speedup: f64,
}

/// A file of winners.
struct Found {
    /// From the folder of winners.
    relative: PathBuf,
    card: String,
}

/// The folder that the shims read.
pub fn folder() -> Result<PathBuf> {
    let message = format!("{} turns winners off, or this user has no data folder", tuned::VARIABLE);
    let next = format!("unset {0}, or set {0} to a folder", tuned::VARIABLE);
    paths::from_user(tuned::folder().ok_or_else(|| usage(message, next))?)
}

/// Only files with the names that a shim gives, since the user may have named any folder.
fn find(folder: &Path) -> Vec<Found> {
    let is_ours = |name: &str| {
        name.split_once('.').is_some_and(|(sdk, extension)| {
            extension == tuned::EXTENSION && sdk.len() == 16 && u64::from_str_radix(sdk, 16).is_ok()
        })
    };
    let mut found = Vec::new();
    for shim in catalogue::load().into_iter().flat_map(|it| &it.shims) {
        for (card, path) in files::children(&folder.join(&shim.name)) {
            for (name, _) in files::children(&path).into_iter().filter(|(name, _)| is_ours(name)) {
                let relative = [&shim.name, &card, &name].into_iter().collect();
                found.push(Found { relative, card: card.clone() });
            }
        }
    }
    found
}

/// The SDKs with which a card of this name and target has been tuned, by their titles. A file
/// that was edited may name none.
pub(crate) fn sdks(folder: &Path, shim: &Shim, session: &Session) -> Vec<Option<String>> {
    let card = session.gpu().slug();
    let is_its = |it: &Found| it.relative.starts_with(&shim.name) && it.card.starts_with(&card);
    find(folder).into_iter().filter(is_its).map(|it| sdk_of(&folder.join(it.relative))).collect()
}

fn sdk_of(file: &Path) -> Option<String> {
    let text = text::read(file).unwrap_or_default();
    text.lines().find_map(|line| line.strip_prefix(SDK_LINE)).map(String::from)
}

fn describe(found: &Found, sdk: &str, entry: &Entry) -> Winner {
    let speedup = entry.default_nanoseconds as f64 / entry.nanoseconds.max(1) as f64;
    Winner {
        card: found.card.clone(),
        sdk: sdk.into(),
        problem: entry.problem.clone(),
        route: entry.route.clone(),
        rank: entry.rank,
        default: entry.default_route.clone(),
        speedup: (speedup * 100.0).round() / 100.0,
    }
}

pub fn list(folder: &Path) -> Vec<Winner> {
    let mut winners = Vec::new();
    for found in find(folder) {
        let path = folder.join(&found.relative);
        match tuned::read(&path) {
            Ok(entries) => {
                let sdk = sdk_of(&path).unwrap_or("unknown".into());
                winners.extend(entries.values().map(|entry| describe(&found, &sdk, entry)));
            }
            Err(reason) => {
                ui::warn(format_args!("{} {reason}, and is ignored", paths::show(&path)))
            }
        }
    }
    winners
}

/// Removes the files of the cards whose folders have the words of `card` in their names, and
/// returns them.
pub fn remove(folder: &Path, card: &str) -> Result<Vec<PathBuf>> {
    let words = format!("-{}-", tuned::slug(card));
    let is_named = |it: &Found| card.is_empty() || format!("-{}-", it.card).contains(&words);
    let named = find(folder).into_iter().filter(is_named).map(|it| folder.join(it.relative));
    let ours = named.filter(|path| tuned::read(path).is_ok());
    ours.map(|it| discard(&it).map(|()| it)).collect()
}

/// The card's folder goes with its last file, so that its applications stop looking for winners.
fn discard(file: &Path) -> Result<()> {
    files::remove(file)?;
    file.parent().map(std::fs::remove_dir);
    Ok(())
}

/// Lays the trials of one run over the kept winners. A problem that its default now wins loses its
/// winner. Returns how many problems were timed, and their winners.
pub fn keep(trials: &Path, folder: &Path, sdk: &str) -> Result<(usize, Vec<Winner>)> {
    let _turn = Lock::acquire(&folder.join(".lock"), "the winners")?;
    let (mut timed, mut winners) = (0, Vec::new());
    for found in find(trials) {
        let (from, to) = (trials.join(&found.relative), folder.join(&found.relative));
        let fresh = tuned::read(&from).map_err(|reason| anyhow!("{} {reason}", from.display()));
        let fresh = fresh.hint("check that the temporary folder has room")?;
        let mut entries = tuned::read(&to).or_else(|reason| {
            let aside = paths::show(&owned::set_aside(&to)?);
            ui::note(format_args!("{} {reason}, so it is now {aside}", paths::show(&to)));
            anyhow::Ok(BTreeMap::new())
        })?;
        timed += fresh.len();
        let won = fresh.values().filter(|entry| entry.is_winner());
        winners.extend(won.map(|entry| describe(&found, sdk, entry)));
        entries.extend(fresh);
        entries.retain(|_, entry| entry.is_winner());
        if entries.is_empty() {
            discard(&to)?;
        } else {
            let lines: String = entries.values().map(|entry| format!("{entry}\n")).collect();
            let sdk = sdk.replace(char::is_control, " ");
            files::write_atomic(&to, format!("{}{SDK_LINE}{sdk}\n{lines}", tuned::header()))?;
        }
    }
    Ok((timed, winners))
}

/// A table for each card and SDK.
pub fn tables(winners: &[Winner]) -> String {
    let table = |winners: &[Winner]| {
        let line = |it: &Winner| {
            let rank = if it.rank == 0 { String::new() } else { format!(" #{}", it.rank + 1) };
            let (winner, speedup) = (format!("{}{rank}", it.route), format!("{:.2}", it.speedup));
            let cells = [winner, it.default.clone(), speedup, it.problem.clone()];
            cells.map(|cell| cell.replace(char::is_control, " ")).into()
        };
        let mut lines = vec![["Winner", "Default", "Speed-up", "Problem"].map(String::from).into()];
        lines.extend(winners.iter().map(line));
        format!("{}, with {}\n{}\n", winners[0].card, winners[0].sdk, ui::table(&lines))
    };
    let groups = winners.chunk_by(|a, b| (&a.card, &a.sdk) == (&b.card, &b.sdk));
    Vec::from_iter(groups.map(table)).join("\n")
}
