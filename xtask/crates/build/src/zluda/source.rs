//! Builds ZLUDA from source as one cached step, with every check made before the long compile.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::disk::Space;
use shimforge_base::error::failure;
use shimforge_base::step::{Key, Steps};
use shimforge_base::{disk, files, redact, ui};
use shimforge_model::config::Compiler;
use shimforge_model::manifest::{Origin, ZludaInput};
use shimforge_model::request::{ZludaChoice, ZludaRequest};
use shimforge_model::sdk::Sdk;

use super::checkout::{self, Checkout};
use super::compile::{Ready, check_folder, rust_range};
use super::patches::Series;
use super::record::Record;
use super::{SOURCELESS, Staged, is_local, outputs};
use crate::crates;
use crate::preflight::Toolchain;

/// Increase this when the step's output changes, so that cached results are built again.
const RECIPE: u32 = 2;

pub struct Build {
    key: Key,
    commit: String,
    /// The user's own checkout, and a digest of what it has changed.
    local: Option<PathBuf>,
    changes: Option<Sha256>,
    series: Series,
    /// The checked source. It is `None` if the step's result is already cached.
    ready: Option<Ready>,
}

fn step_name(request: &ZludaRequest) -> String {
    format!("ZLUDA for {}", request.target)
}

/// The disk space that this machine's first ZLUDA build needs. Whether a later build must run is
/// known only once the SDK has been unpacked.
pub(crate) fn first_space(request: &ZludaRequest) -> Result<Option<Space>> {
    match Steps::under(&request.tools.cache.dir).has_run(&step_name(request)) {
        true => Ok(None),
        false => space(request, None),
    }
}

/// The space that a pinned version's checkout and build still take.
fn space(request: &ZludaRequest, sdk: Option<&Sdk>) -> Result<Option<Space>> {
    let Some(version) = super::pinned(request, sdk) else { return Ok(None) };
    let folder = checkout::folder(request, &super::commit(request, sdk)?)?;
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
        request: &ZludaRequest,
        sdk: Option<&Sdk>,
        toolchain: &Toolchain,
        steps: &Steps,
    ) -> Result<Self> {
        let mut series = Series::read(request)?;
        let (local, (commit, changes)) = match request.choice {
            ZludaChoice::Checkout(dir) => {
                if !std::mem::take(&mut series).patches.is_empty() {
                    ui::note(
                        "a local ZLUDA checkout is built as it stands, without the patch series",
                    );
                }
                (Some(dir.clone()), checkout::identify(request, dir)?)
            }
            _ => (None, (super::commit(request, sdk)?, None)),
        };
        // The key has the compiler that the settings ask for. The record has the one that was used.
        let compiler = match (&toolchain.msvc, request.tools.config.zluda.compiler) {
            (Some(msvc), Compiler::Msvc) => format!("MSVC {}", msvc.version),
            _ => toolchain.llvm.clang_version.clone(),
        };
        // If the commit has its own Rust range, the key has that range, so that updating the user's
        // Rust does not rebuild ZLUDA.
        let rust = rust_range(request, &commit)
            .map_or(toolchain.rust.version.clone(), |it| it.to_string());
        let key = Key::new(step_name(request))
            .input("commit", &commit)
            .input("local source", format_args!("{changes:?}"))
            .input("patches", series.digest())
            .input("compiler", compiler)
            .input("rustc", rust)
            .input("recipe", RECIPE);
        let mut build = Self { key, commit, local, changes, series, ready: None };
        if steps.finished(&build.key).is_none() {
            build.ready = Some(build.check(request, sdk, toolchain)?);
        }
        Ok(build)
    }

    fn check(
        &self,
        request: &ZludaRequest,
        sdk: Option<&Sdk>,
        toolchain: &Toolchain,
    ) -> Result<Ready> {
        let folder =
            self.local.clone().map_or_else(|| checkout::folder(request, &self.commit), Ok)?;
        check_folder(&folder, super::pinned(request, sdk).is_some())?;
        disk::require(space(request, sdk)?)?;
        let checkout = match &self.local {
            Some(dir) => Checkout::local(request, dir)?,
            None => Checkout::pinned(request, &self.commit, &self.series)?,
        };
        Ready::check(request, sdk, toolchain, checkout, &self.commit)
    }

    /// A hash of 40 digits that takes the place of the commit's, if patches or edits change the
    /// source.
    fn identity(&self) -> Option<String> {
        let described = format!("{} {} {:?}", self.commit, self.series.digest(), self.changes);
        let differs = !self.series.patches.is_empty() || self.changes.is_some();
        differs.then(|| Sha256::of(described).to_string()[..40].to_owned())
    }

    pub(super) fn finish(
        mut self,
        request: &ZludaRequest,
        sdk: Option<&Sdk>,
        toolchain: &Toolchain,
        steps: &Steps,
    ) -> Result<Staged> {
        // `clean` may have removed the finished step meanwhile. The checkout is locked before the
        // step, as in `prepare`: in the other order, two builds could wait for each other.
        let ready = match self.ready.take() {
            None if steps.finished(&self.key).is_none() => {
                Some(self.check(request, sdk, toolchain)?)
            }
            ready => ready,
        };
        let output = steps.run(&self.key, |into| {
            let removed = || {
                failure("ZLUDA's build was just removed from the cache", "run the command again")
            };
            let ready = ready.ok_or_else(removed)?;
            self.make(request, toolchain, &ready, into)
        })?;
        let record = Record::read(&output.dir)?.unwrap_or_default();
        let repository = &request.tools.config.zluda.repository;
        // A local path stays out of the manifest.
        let repository =
            (self.local.is_none() && !is_local(repository)).then(|| redact::url(repository));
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
        let items = outputs::items(request, output.files, origin);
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
        request: &ZludaRequest,
        toolchain: &Toolchain,
        ready: &Ready,
        into: &Path,
    ) -> Result<()> {
        let compiled = ready.compile(request, toolchain, self.identity().as_deref())?;
        let source = &ready.checkout.dir;
        outputs::collect(request.target, source, &compiled.dir, into)?;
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
