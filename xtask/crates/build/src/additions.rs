//! Keeps what the user added to a stack when it is rebuilt: ported targets, hipBLAS bridges and a
//! rocBLAS pack.
//!
//! Kernels and bridges are built again, from the current sources and SDK. A pack is prebuilt, so a
//! build that it does not fit is refused.

use anyhow::{Context, Result};
use shimforge_base::error::{Advise, failure};
use shimforge_base::paths;
use shimforge_base::step::Steps;
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::Platform;
use shimforge_model::manifest::Manifest;
use shimforge_model::request::SdkChoice;
use shimforge_model::sdk::Sdk;
use shimforge_model::settings::Settings;

use crate::preflight::Llvm;
use crate::stage::{Item, Notes, Stage};
use crate::{abi, pack, provision, stage};

/// These settings, with the targets that `port` added to the stack in their gfx list.
pub fn with_ported(settings: &Settings) -> Result<Settings> {
    let gfx = stage::notes(&settings.stack())?.with_ported(&settings.gfx, &settings.config.gfx);
    Ok(Settings { gfx, ..settings.clone() })
}

/// Without `--sdk`, reuses the SDK folder or Python environment that the last build was given.
pub fn keep_sdk_folder(settings: &mut Settings) -> Result<()> {
    if settings.flags.sdk.is_some() {
        return Ok(());
    }
    settings.follows_stack = true;
    if let Some(folder) = provision::kept_folder(&settings.stack())? {
        settings.sdk = SdkChoice::Folder(folder);
        settings.sdk_reason = "the stack was built with it; --sdk chooses another";
    }
    Ok(())
}

/// A build that is about to change a stack.
pub struct Rebuild<'a> {
    pub settings: &'a Settings,
    pub sdk: Option<&'a Sdk>,
    pub steps: &'a Steps,
    /// Called only if there is a bridge to link.
    pub llvm: &'a dyn Fn() -> Result<Llvm>,
}

impl Rebuild<'_> {
    /// Checks that the additions fit this build. [`Self::stage`] does too, but after the long
    /// compiles.
    pub fn check(&self) -> Result<()> {
        let stack = self.settings.stack();
        stage::recover(&stack)?;
        self.bridges(&stage::notes(&stack)?).map(drop)
    }

    /// Puts `items`, each target's kernels and the additions in the stack, and completes the
    /// manifest. Returns how many files changed. The notes are read again under the stack's lock,
    /// since another command may have added or removed something during the build.
    pub fn stage(
        &self,
        manifest: &mut Manifest,
        mut items: Vec<Item>,
        kernels: impl FnOnce(&[Gfx]) -> Result<Vec<Item>>,
    ) -> Result<usize> {
        let Settings { gfx, config, .. } = self.settings;
        let mut stage = Stage::open(&self.settings.stack())?;
        if self.settings.follows_stack {
            provision::refuse_if_overtaken(&self.settings.sdk, &stage)?;
        }
        let bridges = self.bridges(&stage.notes)?;
        stage.notes.targets = stage.notes.with_ported(&[], &config.gfx).into_iter().collect();
        stage.notes.earlier_targets.clear();
        manifest.gfx = stage.notes.with_ported(gfx, &config.gfx);
        items.extend(kernels(&manifest.gfx)?);
        provision::note_use(&mut stage, self.sdk);
        stage.replace(manifest, &items, bridges.as_deref().map(|items| (stage::ABI_COMMAND, items)))
    }

    /// Checks that the additions fit this build. Returns the new bridges, or None if the stack
    /// keeps those that it has.
    fn bridges(&self, notes: &Notes) -> Result<Option<Vec<Item>>> {
        let stack = self.settings.stack();
        let place = paths::show(&stack.root);
        let has_pack = notes.added_by(stage::PACK_COMMAND).next().is_some();
        let has_bridges = notes.added_by(stage::ABI_COMMAND).next().is_some();
        let way_out = |command| format!("take that out with `{command}`, or choose another --out");
        if stack.target != Platform::Windows && (has_pack || has_bridges) {
            let (what, undo) = match has_pack {
                true => ("a rocBLAS pack", "port --remove-pack"),
                false => ("hipBLAS bridges", "abi --remove"),
            };
            let problem = format!("{place} has {what}, which a Linux stack cannot hold");
            return Err(failure(problem, way_out(undo)));
        }
        let is_for_windows = |sdk: &&Sdk| [sdk.target, stack.target] == [Platform::Windows; 2];
        let Some(sdk) = self.sdk.filter(is_for_windows) else { return Ok(None) };
        let in_manifest = || Manifest::read(&stack.manifest()).ok()?.inputs.sdk;
        let is_same_sdk = || in_manifest().is_some_and(|earlier| earlier == sdk.as_input());
        if has_pack && !is_same_sdk() {
            pack::check_staged(&stack, notes, sdk)
                .with_context(|| format!("the pack in {place} does not fit {}", sdk.title()))
                .hint(way_out("port --remove-pack"))?;
        }
        if !notes.bridges.is_empty() {
            return abi::remake(&notes.bridges, sdk, self.steps, self.llvm).map(Some);
        }
        // A stack that was copied without its ledger has no record from which to rebuild its
        // bridges.
        if has_bridges && !is_same_sdk() {
            let problem = format!("the hipBLAS bridges in {place} were made for another SDK");
            return Err(failure(problem, way_out("abi --remove")));
        }
        Ok(None)
    }
}
