//! Puts bridges into a stack, and remembers what they are for, so that neither a later run nor a
//! build with another SDK undoes them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use shimforge_base::error::failure;
use shimforge_base::step::Steps;
use shimforge_base::ui;
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::manifest::Manifest;
use shimforge_model::sdk::Sdk;

use super::{Abi, Bridge, Family, Plan, Provided, bridge};
use crate::preflight::Llvm;
use crate::stage::{ABI_COMMAND, Item, Stage};

/// DLL names, and the ABI that the clients of each asked for.
type Asked = BTreeMap<String, Option<Abi>>;

/// Makes the stack serve the plan's clients, and still serve earlier ones under other names.
/// Returns all the files that the `abi` command has now added to it. `llvm` is called only if there
/// is a bridge to link.
pub fn write(
    stack: &Stack,
    plan: &Plan<'_>,
    provided: &Provided,
    steps: &Steps,
    llvm: impl FnOnce() -> Result<Llvm>,
) -> Result<Vec<PathBuf>> {
    if !stack.root.exists() && !plan.names.values().any(Bridge::is_needed) {
        return Ok(Vec::new());
    }
    let mut stage = Stage::open(stack)?;
    for entry in manifest(&stage)?.iter().flat_map(|manifest| &manifest.files) {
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
    let asked = &mut stage.notes.bridges;
    for (name, old) in asked.iter_mut() {
        let new = plan.names.get(name.as_str()).and_then(|bridge| bridge.asked);
        if let (Some(new), Some(old)) = (new, *old)
            && new != old
        {
            ui::warn(format_args!("{name} served clients of {old}, and now serves {new}"));
        }
        *old = new.or(*old);
    }
    let bridges = needed(plan.names.clone(), asked, provided);
    asked.extend(bridges.iter().map(|bridge| (bridge.name.to_owned(), bridge.asked)));
    let items = link(&bridges, steps, llvm)?;
    stage.amend(ABI_COMMAND, &items)?;
    Ok(items.iter().map(|item| stack.shipped().join(&item.file.name)).collect())
}

/// Links the bridges that earlier runs of `abi` asked for again, against this SDK.
pub(crate) fn remake(
    asked: &Asked,
    sdk: &Sdk,
    steps: &Steps,
    llvm: impl FnOnce() -> Result<Llvm>,
) -> Result<Vec<Item>> {
    link(&needed(BTreeMap::new(), asked, &Provided::read_all(sdk)?), steps, llvm)
}

/// Takes out of the stack what `abi` put there, and returns those files.
pub fn remove(stack: &Stack) -> Result<Vec<PathBuf>> {
    if !stack.root.exists() {
        return Ok(Vec::new());
    }
    let mut stage = Stage::open(stack)?;
    manifest(&stage)?;
    stage.notes.bridges.clear();
    let paths = stage.amend(ABI_COMMAND, &[])?;
    let place = |path: &String| stack.root.join(path).components().collect::<PathBuf>();
    let (edited, removed): (Vec<_>, _) = paths.iter().map(place).partition(|path| path.exists());
    for path in edited {
        ui::warn(format_args!("{} was edited, so it was left as it is", path.display()));
    }
    Ok(removed)
}

/// The bridges for the names that this run wants, and for those that earlier runs asked for.
fn needed<'a>(
    mut wanted: BTreeMap<&'static str, Bridge<'a>>,
    earlier: &Asked,
    provided: &'a Provided,
) -> Vec<Bridge<'a>> {
    for (name, &abi) in earlier {
        let Some((_, name)) = Family::of_file(name) else { continue };
        if wanted.get(name).is_some_and(|bridge| bridge.asked.is_some()) {
            continue;
        }
        // No client of this run needs a particular ABI under this name, so the earlier one stays.
        match provided.serving(name, abi).filter(|dll| dll.can_be_bridged()) {
            Some(target) => drop(wanted.insert(name, Bridge::new(name, abi, target))),
            None if wanted.contains_key(name) => {}
            None => ui::warn(format_args!(
                "this SDK has no DLL for the {name} bridge to forward to; a build with an SDK that \
                 has one restores the bridge"
            )),
        }
    }
    let mut bridges: Vec<_> = wanted.values().copied().filter(Bridge::is_needed).collect();

    // If a bridge takes the name of the SDK's DLL, the build's own forwarders to that name would
    // reach the bridge. They are linked again, to forward to the private copy.
    let hidden = bridges.iter().find(|bridge| bridge.hides_its_target()).map(|it| it.name);
    let misled = |it: &Bridge<'_>| Some(it.target.name) == hidden && !wanted.contains_key(it.name);
    bridges.extend(provided.other_names().into_iter().filter(misled));
    bridges
}

fn link(
    bridges: &[Bridge<'_>],
    steps: &Steps,
    llvm: impl FnOnce() -> Result<Llvm>,
) -> Result<Vec<Item>> {
    if bridges.is_empty() { Ok(Vec::new()) } else { bridge::link_all(bridges, &llvm()?, steps) }
}

fn manifest(stage: &Stage) -> Result<Option<Manifest>> {
    match stage.manifest()? {
        Some(manifest) if manifest.target != Platform::Windows => Err(failure(
            format!("{} holds a Linux stack, and bridges are DLLs", stage.stack.root.display()),
            "choose another --out",
        )),
        manifest => Ok(manifest),
    }
}
