//! Reads a stack's ledger, or reconstructs it if the stack was copied, unpacked from a zip, or
//! written by an earlier release. Nothing here changes the stack: the next commit stores the
//! result.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;
use shimforge_base::digest::Sha256;
use shimforge_base::error::Advise;
use shimforge_base::owned::{Ledger, of_link};
use shimforge_base::{files, paths, text};
use shimforge_model::hipblas::Abi;
use shimforge_model::layout::{CHECKSUMS, MANIFEST, Stack};
use shimforge_model::manifest::{Entry, Manifest, Origin};

use super::{ABI_COMMAND, Notes, SdkUsed};

/// Version 1 of `files.json`.
#[derive(Deserialize)]
struct OldLedger {
    paths: BTreeSet<String>,
}

/// `sdk.json`.
#[derive(Deserialize)]
struct OldSdk {
    root: Option<PathBuf>,
}

/// `abi.json`, whose file names are relative to `bin`.
#[derive(Deserialize)]
struct OldBridges {
    files: BTreeMap<String, OldBridge>,
}

#[derive(Deserialize)]
struct OldBridge {
    sha256: Sha256,
    abi: Option<Abi>,
}

pub(super) fn is_unsettled(stack: &Stack) -> bool {
    stack.folder().read::<Notes>().is_ok_and(|ledger| ledger.is_some_and(|it| !it.settled))
}

pub(super) fn ledger(stack: &Stack) -> Result<Ledger<Notes>> {
    let folder = stack.folder();
    let text = folder.ledger.exists().then(|| text::read(&folder.ledger)).transpose()?;
    let as_old = |text: &String| files::parse_versioned::<OldLedger>(text, "", 1).ok();
    let old = text.as_ref().and_then(as_old);
    let Some(text) = text.filter(|_| old.is_none()) else { return Ok(import(stack, old)) };
    let mut ledger: Ledger<Notes> = folder
        .parse(&text)
        .hint("or move it away: the manifest then says which files are shimforge's")?;
    let Some(found) = Sha256::of_file(&stack.manifest()).ok().filter(|_| ledger.settled) else {
        return Ok(ledger);
    };
    if ledger.owns(MANIFEST, found) {
        // A copy of a stack may have turned its links into files.
        let listed = Manifest::read(&stack.manifest()).map(|it| it.files).unwrap_or_default();
        for entry in listed.iter().filter(|entry| entry.link.is_some()) {
            add(&mut ledger, &entry.path, [entry.sha256]);
        }
    } else if let Some(manifest) = intact_manifest(stack).filter(|it| it.release.is_some()) {
        // A release has been unpacked over another.
        adopt(stack, &manifest, true, &mut ledger);
    }
    Ok(ledger)
}

/// Removes the files that version 1 kept beside its ledger. The current ledger holds their
/// contents.
pub(super) fn remove_old_records(stack: &Stack) {
    for name in ["sdk.json", "abi.json", "staging"] {
        let _ = files::remove(&stack.state().join(name));
    }
}

fn import(stack: &Stack, old: Option<OldLedger>) -> Ledger<Notes> {
    let (mut ledger, state) = (Ledger::<Notes>::default(), stack.state());
    let manifest = match intact_manifest(stack) {
        Some(manifest) => Some((manifest, true)),
        // Version 1 moved the manifest aside before the new one came, and could be killed there.
        None => [stack.manifest(), state.join("staging").join(MANIFEST)]
            .iter()
            .find_map(|path| Some((Manifest::read(path).ok()?, false))),
    };
    if let Some((manifest, is_intact)) = &manifest {
        adopt(stack, manifest, *is_intact, &mut ledger);
    }
    if let Some(OldLedger { paths }) = old {
        let beside = files::children(&stack.root).into_iter().map(|(name, _)| name);
        let released = beside.filter(|name| name.starts_with("shimforge-"));
        let lists = [CHECKSUMS, MANIFEST].map(str::to_owned);
        for path in paths.into_iter().chain(released).chain(lists) {
            add(&mut ledger, &path, []);
        }
    }
    if let Ok(OldBridges { files }) = files::read_versioned(&state.join("abi.json"), 1) {
        for (name, OldBridge { sha256, abi }) in files {
            let path = format!("bin/{name}");
            let place = stack.root.join(&path);
            if !paths::is_confined(&path) || Sha256::of_file(&place).ok() != Some(sha256) {
                continue;
            }
            add(&mut ledger, &path, [sha256]);
            ledger.notes.bridges.insert(name, abi);
            // Before the first build, no manifest lists them.
            if manifest.is_none() {
                let size = place.metadata().map_or(0, |metadata| metadata.len());
                let (origin, added_by) = (Origin::built("abi"), Some(ABI_COMMAND.to_owned()));
                ledger.notes.files.push(Entry { path, size, sha256, origin, link: None, added_by });
            }
        }
    }
    if let Ok(OldSdk { root: Some(root) }) = files::read_versioned(&state.join("sdk.json"), 1) {
        let input = manifest.and_then(|(manifest, _)| manifest.inputs.sdk);
        let folder = input.as_ref().is_some_and(|it| it.name.is_none()).then(|| root.clone());
        ledger.notes.sdk = Some(SdkUsed { root, folder, input });
    }
    ledger
}

/// The manifest, if it and `SHA256SUMS` agree as they did when we wrote them.
fn intact_manifest(stack: &Stack) -> Option<Manifest> {
    let manifest = Manifest::read(&stack.manifest()).ok()?;
    let (json, sums) = manifest.render().ok()?;
    let holds = |path: PathBuf, text: String| Sha256::of_file(&path).ok() == Some(Sha256::of(text));
    (holds(stack.manifest(), json) && holds(stack.checksums(), sums)).then_some(manifest)
}

/// Records the files that a manifest lists as ours. If the manifest was edited, its hashes prove
/// nothing, so only the paths are recorded.
fn adopt(stack: &Stack, manifest: &Manifest, is_intact: bool, ledger: &mut Ledger<Notes>) {
    let omitted = manifest.omitted().iter().map(|omitted| &omitted.file);
    let listed = Vec::from_iter(manifest.files.iter().chain(omitted));
    for entry in &listed {
        let link = entry.link.as_ref().map(|target| of_link(target.as_ref()));
        add(ledger, &entry.path, link.into_iter().chain([entry.sha256]).filter(|_| is_intact));
    }
    for name in [CHECKSUMS, MANIFEST] {
        add(ledger, name, Sha256::of_file(&stack.root.join(name)).ok().filter(|_| is_intact));
    }
    // What the user added before a release was unpacked over it stays.
    ledger.notes.files.retain(|added| listed.iter().all(|entry| entry.path != added.path));
    ledger.notes.files.extend(listed.into_iter().filter(|it| it.added_by.is_some()).cloned());
    ledger.notes.earlier_targets = manifest.gfx.iter().copied().collect();
}

fn add(ledger: &mut Ledger<Notes>, path: &str, hashes: impl IntoIterator<Item = Sha256>) {
    if paths::is_confined(path) {
        ledger.files.entry(path.to_owned()).or_default().ours.extend(hashes);
        ledger.folders.extend(path.match_indices('/').map(|(end, _)| path[..end].to_owned()));
    }
}
