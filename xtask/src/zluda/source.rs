//! ZLUDA from source: one cached step, with every check before the long compile.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::checkout::{self, Checkout};
use super::compile::{Ready, check_folder, rust_range};
use super::patches::Series;
use super::record::Record;
use super::{SOURCELESS, Staged, is_local, outputs};
use crate::config::{Compiler, redact};
use crate::digest::Sha256;
use crate::disk::{self, Space};
use crate::error::failure;
use crate::manifest::{Origin, ZludaInput};
use crate::preflight::Toolchain;
use crate::sdk::Sdk;
use crate::settings::{Settings, ZludaChoice};
use crate::step::{Key, Steps};
use crate::{crates, files, ui};

/// Raised when a finished step would lack something that this code needs of it.
const RECIPE: u32 = 2;

pub struct Build {
    key: Key,
    commit: String,
    /// The user's own checkout, and a digest of what it has changed.
    local: Option<PathBuf>,
    changes: Option<Sha256>,
    series: Series,
    /// Absent while the step is finished.
    ready: Option<Ready>,
}

fn step_name(settings: &Settings) -> String {
    format!("ZLUDA for {}", settings.target)
}

/// The space for this machine's first build. Whether a later one must run is known only once the
/// SDK is here.
pub fn first_space(settings: &Settings) -> Result<Option<Space>> {
    match Steps::under(&settings.cache).has_run(&step_name(settings)) {
        true => Ok(None),
        false => space(settings, None),
    }
}

/// The space that a pinned version's checkout and build still take.
fn space(settings: &Settings, sdk: Option<&Sdk>) -> Result<Option<Space>> {
    let Some(version) = super::pinned(settings, sdk) else { return Ok(None) };
    let folder = checkout::folder(settings, &super::commit(settings, sdk)?)?;
    Ok(Some(Space {
        what: "ZLUDA's source and build".to_owned(),
        bytes: version.disk_bytes.saturating_sub(disk::used(&folder)),
        folder,
        setting: "`checkouts` under [zluda]",
    }))
}

impl Build {
    /// Unless the step is finished, gets the source and checks all that its build needs.
    pub(super) fn prepare(
        settings: &Settings,
        sdk: Option<&Sdk>,
        toolchain: &Toolchain,
        steps: &Steps,
    ) -> Result<Self> {
        let mut series = Series::read(settings)?;
        let (local, (commit, changes)) = match &settings.zluda {
            ZludaChoice::Checkout(dir) => {
                if !std::mem::take(&mut series).patches.is_empty() {
                    ui::note(
                        "a local ZLUDA checkout is built as it stands, without the patch series",
                    );
                }
                (Some(dir.clone()), checkout::identify(settings, dir)?)
            }
            _ => (None, (super::commit(settings, sdk)?, None)),
        };
        // What the settings ask for. The record says what the trials then chose.
        let compiler = match (&toolchain.msvc, settings.config.zluda.compiler) {
            (Some(msvc), Compiler::Msvc) => format!("MSVC {}", msvc.version),
            _ => toolchain.llvm.clang_version.clone(),
        };
        // Where the Rust is chosen for ZLUDA, an update of the user's own changes nothing.
        let rust = rust_range(settings, &commit)
            .map_or(toolchain.rust.version.clone(), |it| it.to_string());
        let key = Key::new(step_name(settings))
            .input("commit", &commit)
            .input("local source", format_args!("{changes:?}"))
            .input("patches", series.digest())
            .input("compiler", compiler)
            .input("rustc", rust)
            .input("recipe", RECIPE);
        let mut build = Self { key, commit, local, changes, series, ready: None };
        if steps.finished(&build.key).is_none() {
            build.ready = Some(build.check(settings, sdk, toolchain)?);
        }
        Ok(build)
    }

    fn check(
        &self,
        settings: &Settings,
        sdk: Option<&Sdk>,
        toolchain: &Toolchain,
    ) -> Result<Ready> {
        let folder =
            self.local.clone().map_or_else(|| checkout::folder(settings, &self.commit), Ok)?;
        check_folder(&folder, super::pinned(settings, sdk).is_some())?;
        disk::require(space(settings, sdk)?)?;
        let checkout = match &self.local {
            Some(dir) => Checkout::local(settings, dir)?,
            None => Checkout::pinned(settings, &self.commit, &self.series)?,
        };
        Ready::check(settings, sdk, toolchain, checkout, &self.commit)
    }

    /// Stands for the commit, in the same form, if the source differs from it.
    fn identity(&self) -> Option<String> {
        let described = format!("{} {} {:?}", self.commit, self.series.digest(), self.changes);
        let differs = !self.series.patches.is_empty() || self.changes.is_some();
        differs.then(|| Sha256::of(described).to_string()[..40].to_owned())
    }

    pub(super) fn finish(
        mut self,
        settings: &Settings,
        sdk: Option<&Sdk>,
        toolchain: &Toolchain,
        steps: &Steps,
    ) -> Result<Staged> {
        // `clean` may have removed the finished step meanwhile. The checkout is locked before the
        // step, as in `prepare`: in the other order, two builds could wait for each other.
        let ready = match self.ready.take() {
            None if steps.finished(&self.key).is_none() => {
                Some(self.check(settings, sdk, toolchain)?)
            }
            ready => ready,
        };
        let output = steps.run(&self.key, |into| {
            let removed =
                || failure("ZLUDA's build has just left the cache", "run the command again");
            let ready = ready.ok_or_else(removed)?;
            self.make(settings, toolchain, &ready, into)
        })?;
        let record = Record::read(&output.dir)?.unwrap_or_default();
        let repository = &settings.config.zluda.repository;
        // A local path is the build host's own business.
        let repository =
            (self.local.is_none() && !is_local(repository)).then(|| redact(repository));
        let origin = |name: &str| match name.eq_ignore_ascii_case(SOURCELESS) {
            true => Origin::Prebuilt {
                from: format!("{}@{}", repository.as_deref().unwrap_or("ZLUDA"), self.commit),
                sha256: None,
            },
            false => Origin::Built {
                step: "zluda".to_owned(),
                embeds: record.embedded.get(name).cloned().unwrap_or_default(),
            },
        };
        let items = outputs::items(settings.target, output.files, origin);
        let input = ZludaInput::Source {
            repository,
            commit: self.commit,
            changes: self.changes,
            patches: record.patches.clone(),
            compiler: record.compiler.clone(),
            rustc: Some(record.rustc.clone()),
        };
        Ok(Staged { items, input, folder: output.dir, record: Some(record) })
    }

    fn make(
        &self,
        settings: &Settings,
        toolchain: &Toolchain,
        ready: &Ready,
        into: &Path,
    ) -> Result<()> {
        let compiled = ready.compile(settings, toolchain, self.identity().as_deref())?;
        let source = &ready.checkout.dir;
        outputs::collect(settings.target, source, &compiled.dir, into)?;
        let mut record = Record::new(&self.commit);
        record.embedded = outputs::embedded(source, into)?;
        record.compiler = compiled.compiler;
        record.rustc.clone_from(&ready.rust.version);
        record.crates = ready.workspace.published()?;
        for (name, folder) in files::children(&source.join("ext")) {
            let texts = crates::notices(&folder)?;
            record.licences.extend((!texts.is_empty()).then_some((name, texts)));
        }
        record.patches = self.series.copy_to(&into.join(outputs::PATCHES))?;
        record.write(into)
    }
}
