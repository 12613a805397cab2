//! Trims the cache. It removes only what the tool itself puts there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use shimforge_base::digest::Sha256;
use shimforge_base::{ascii, disk, files, paths, step, ui};
use shimforge_model::cache;
use shimforge_model::settings::Settings;
use shimforge_model::source::Source;

use crate::provision;

/// Paths that are removed together, and the lock that a command holds while it makes them.
struct Entry {
    paths: Vec<PathBuf>,
    lock: PathBuf,
}

#[derive(Serialize)]
pub struct Cleaned {
    pub removed: Vec<PathBuf>,
    pub bytes: u64,
    pub dry_run: bool,
}

/// Removes the cache's unused entries. With `all`, it also removes what the config pins, and the
/// finished steps.
pub fn run(settings: &Settings, all: bool, dry_run: bool) -> Result<Cleaned> {
    let keep = if all { BTreeSet::new() } else { pinned(settings) };
    let mut entries = [downloads(&settings.cache.dir, &keep), unpacked(&settings.cache.dir, &keep)]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>();
    if all {
        let work = Source::locate().map(|source| source.work);
        let results = [Ok(settings.cache.dir.clone()), work]
            .into_iter()
            .flatten()
            .flat_map(|dir| step::results_under(&dir));
        entries.extend(results.map(|(lock, paths)| Entry { paths, lock }));
    }

    let (mut removed, mut freed) = (Vec::new(), 0);
    for entry in entries.into_iter().filter(|entry| !entry.paths.is_empty()) {
        let claim = cache::try_claim(&entry.lock)?;
        // A command may have begun to use an SDK since `keep` was listed, and have ended.
        let is_new = |key: &String| entry.lock.ends_with(key) && !keep.contains(key);
        let is_taken_up = || {
            !all && is_hex(&entry.lock, 12)
                && provision::in_use(&settings.cache.dir, &settings.stack()).iter().any(is_new)
        };
        if claim.is_none() || is_taken_up() {
            ui::status(
                "Keeping",
                format_args!("{}, which is in use", paths::show(&entry.paths[0])),
            );
            continue;
        }
        for path in entry.paths {
            freed += disk::used(&path);
            ui::status(if dry_run { "Would remove" } else { "Removing" }, paths::show(&path));
            if !dry_run {
                remove(&path)?;
                // A download's folder goes with its last file.
                let _ = path.parent().filter(|parent| is_hex(parent, 64)).map(std::fs::remove_dir);
            }
            removed.push(path);
        }
    }
    if !dry_run {
        ascii::remove_orphans()?;
    }
    Ok(Cleaned { removed, bytes: freed, dry_run })
}

/// Removes a path. An unpacked SDK is renamed first, so that no stack finds half of it after a
/// kill.
fn remove(path: &Path) -> Result<()> {
    if !is_hex(path, 12) || !path.parent().is_some_and(|it| it.ends_with("unpacked")) {
        return files::remove(path);
    }
    let doomed = path.with_extension("partial");
    files::rename(path, &doomed).and_then(|()| files::remove(&doomed))
}

/// The names of the cache entries that the config pins, or that any stack uses.
fn pinned(settings: &Settings) -> BTreeSet<String> {
    let config = &settings.config;
    let releases = config.zluda.versions.values().filter_map(|version| version.release.as_ref());
    let pins = (config.sdk.values().flat_map(|sdk| &sdk.files))
        .chain(releases.chain(&config.zluda.release))
        .chain(config.downloads.values());
    let keys = pins
        .map(|pin| pin.sha256)
        .chain(config.sdk.values().map(|sdk| provision::cache_key(&sdk.files_for(&settings.gfx))));
    let from_debian =
        config.sdk.values().flat_map(|sdk| provision::debian::cache_keys(&settings.cache, sdk));
    let names = keys.chain(from_debian).flat_map(|key| [key.to_string(), key.short()]);
    names.chain(provision::in_use(&settings.cache.dir, &settings.stack())).collect()
}

/// The downloads to remove. A file is ours if it is a partial download, or its hash is its folder's
/// name.
fn downloads(cache: &Path, keep: &BTreeSet<String>) -> Vec<Entry> {
    let folders = files::children(&cache.join("downloads")).into_iter();
    let entry = |(hash, folder): (String, PathBuf)| {
        let is_ours = |(name, path): &(String, PathBuf)| {
            name == "partial" || Sha256::of_file(path).is_ok_and(|found| found.to_string() == hash)
        };
        let paths =
            files::children(&folder).into_iter().filter(is_ours).map(|(_, path)| path).collect();
        Entry { paths, lock: cache::lock_path(cache, &hash) }
    };
    folders.filter(|(hash, folder)| is_hex(folder, 64) && !keep.contains(hash)).map(entry).collect()
}

/// The unpacked folders to remove. A folder is ours if a lock file of its name exists. Its
/// inventory is removed first, so that a half-deleted folder cannot look complete.
fn unpacked(cache: &Path, keep: &BTreeSet<String>) -> Vec<Entry> {
    let entry = |(key, lock): (String, PathBuf)| {
        let dir = cache.join("unpacked").join(&key);
        let whole = (!keep.contains(&key)).then(|| {
            [dir.with_extension("inventory"), dir.clone(), dir.with_extension(provision::JOINED)]
        });
        let unfinished = ["partial.inventory", "partial"].map(|end| dir.with_extension(end));
        let paths = unfinished.into_iter().chain(whole.into_iter().flatten());
        Entry { paths: paths.filter(|path| path.exists()).collect(), lock }
    };
    files::children(&cache.join("locks"))
        .into_iter()
        .filter(|(_, lock)| is_hex(lock, 12))
        .map(entry)
        .collect()
}

fn is_hex(path: &Path, digits: usize) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.len() == digits && name.iter().all(u8::is_ascii_hexdigit)
}
