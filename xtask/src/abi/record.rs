//! Puts bridges into a stack, and remembers them, so that one run does not undo the last.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Abi, Bridge, Family, Plan, Provided, bridge};
use crate::digest::Sha256;
use crate::error::failure;
use crate::layout::{Stack, Target};
use crate::manifest::Manifest;
use crate::preflight::Llvm;
use crate::stage::{self, Item};
use crate::step::Steps;
use crate::{files, paths, ui};

const COMMAND: &str = "abi";
const VERSION: u32 = 1;

/// The files that `abi` wrote, by their names in `bin`.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    schema_version: u32,
    files: BTreeMap<String, Written>,
}

#[derive(Serialize, Deserialize)]
struct Written {
    sha256: Sha256,
    /// The ABI that its clients asked for.
    abi: Option<Abi>,
}

impl Record {
    fn path(stack: &Stack) -> PathBuf {
        stack.state().join("abi.json")
    }

    /// Without the files that have since been removed or replaced.
    fn read(stack: &Stack) -> Result<Self> {
        if !Self::path(stack).exists() {
            return Ok(Self::default());
        }
        let mut record: Self = files::read_versioned(&Self::path(stack), VERSION)?;
        record.files.retain(|name, written| {
            let found = Sha256::of_file(&stack.shipped().join(name));
            paths::is_confined(name) && found.is_ok_and(|found| found == written.sha256)
        });
        Ok(record)
    }
}

/// Makes the stack serve the plan's clients, and still serve earlier ones under other names.
/// Returns the files that `abi` now has there. `llvm` is asked only if there is a bridge to link.
pub fn write(
    stack: &Stack,
    plan: &Plan<'_>,
    provided: &Provided,
    steps: &Steps,
    llvm: impl FnOnce() -> Result<Llvm>,
) -> Result<Vec<PathBuf>> {
    let manifest = manifest(stack)?;
    let earlier = Record::read(stack)?;
    let mut wanted = plan.names.clone();
    for (name, written) in &earlier.files {
        let Some((_, name)) = Family::of_file(name) else { continue };
        match (wanted.get(name).map(|bridge| bridge.asked), written.abi) {
            (Some(Some(new)), Some(old)) if new != old => {
                ui::warn(format_args!("{name} served clients of {old}, and now serves {new}"));
            }
            (Some(Some(_)), _) => {}
            // No client of this run minds which ABI the name has.
            (None | Some(None), abi) => {
                let target = provided.serving(name, abi).filter(|dll| dll.can_be_bridged());
                wanted.extend(target.map(|target| (name, Bridge::new(name, abi, target))));
            }
        }
    }
    let mut bridges: Vec<_> = wanted.values().copied().filter(Bridge::is_needed).collect();

    // A build's forwarder would lead to the bridge that has taken its target's name.
    let hidden = bridges.iter().find(|bridge| bridge.hides_its_target()).map(|it| it.name);
    let misled = |it: &Bridge<'_>| Some(it.target.name) == hidden && !wanted.contains_key(it.name);
    bridges.extend(provided.other_names().into_iter().filter(misled));

    for entry in manifest.iter().flat_map(|manifest| &manifest.files) {
        let name = entry.path.strip_prefix("bin/").unwrap_or_default();
        if entry.added_by.is_none() && provided.named(name).is_some() {
            return Err(failure(
                format!(
                    "{} was built with another SDK: its {name} hides this one's",
                    stack.root.display()
                ),
                "build it again with this --sdk, or choose another --out",
            ));
        }
    }
    let items = match bridges.is_empty() {
        true => Vec::new(),
        false => bridge::link_all(&bridges, &llvm()?, steps)?,
    };
    commit(stack, &earlier, &items, &bridges)?;
    Ok(items.iter().map(|item| stack.shipped().join(&item.file.name)).collect())
}

/// Takes out of the stack what `abi` put there, and returns those files.
pub fn remove(stack: &Stack) -> Result<Vec<PathBuf>> {
    manifest(stack)?;
    let earlier = Record::read(stack)?;
    commit(stack, &earlier, &[], &[])?;
    Ok(earlier.files.keys().map(|name| stack.shipped().join(name)).collect())
}

/// A first build clears the folder of what no manifest lists.
pub fn warn_if_lost(stack: &Stack) {
    if !stack.manifest().exists() && Record::read(stack).is_ok_and(|it| !it.files.is_empty()) {
        ui::warn("this first build replaces the bridges that `abi` wrote; run it again");
    }
}

fn manifest(stack: &Stack) -> Result<Option<Manifest>> {
    let manifest = stack.manifest().exists().then(|| Manifest::read(&stack.manifest()));
    match manifest.transpose()? {
        Some(manifest) if manifest.target != Target::Windows => Err(failure(
            format!("{} holds a Linux stack, and bridges are DLLs", stack.root.display()),
            "choose another --out",
        )),
        manifest => Ok(manifest),
    }
}

fn commit(stack: &Stack, earlier: &Record, items: &[Item], bridges: &[Bridge<'_>]) -> Result<()> {
    if items.is_empty() && !stack.root.exists() {
        return Ok(());
    }
    stage::amend(stack, COMMAND, items)?;
    let written = |Item { file, .. }: &Item| {
        let abi = bridges.iter().find(|bridge| bridge.name == file.name).and_then(|it| it.asked);
        (file.name.clone(), Written { sha256: file.sha256, abi })
    };
    let record = Record { schema_version: VERSION, files: items.iter().map(written).collect() };
    // With a manifest, `amend` has removed these, or a build has made them its own.
    if !stack.manifest().exists() {
        let mut stale = earlier.files.keys().filter(|name| !record.files.contains_key(*name));
        stale.try_for_each(|name| files::remove(&stack.shipped().join(name)))?;
    }
    files::write_atomic(&Record::path(stack), files::to_json(&record)?)
}
