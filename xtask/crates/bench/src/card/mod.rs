//! The file that `report` writes about one card. It is made to be published, so it holds only the
//! fields below, and every text that came from this machine passes through [`scrub`].

mod scrub;
pub mod table;

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shimforge_base::files;
use shimforge_base::host::Host;
use shimforge_deploy::launch::Session;
use shimforge_deploy::smoke;
use shimforge_model::config::Config;
use shimforge_model::manifest::{Manifest, ZludaInput};
use shimforge_model::source::Source;

use self::scrub::Scrubber;
use crate::gpu::{self, Measured};

const SCHEMA_VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub schema_version: u32,
    /// Set if the figures are not a Radeon's, and says why.
    pub test_device: Option<String>,
    /// Whether the smoke test passed, and every benchmark's result was right.
    pub passed: bool,
    pub card: Card,
    pub versions: Versions,
    pub smoke: Smoke,
    pub benchmarks: Vec<Measured>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Card {
    pub name: String,
    pub gfx: String,
    pub integrated: bool,
    pub memory_mib: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Versions {
    pub shimforge: String,
    /// The version that built the stack, and the digest of its sources.
    pub stack: String,
    pub system: String,
    pub driver: Option<String>,
    pub sdk: String,
    /// As the loaded runtime gives it.
    pub hip: Option<String>,
    pub zluda: Option<String>,
    /// Whether a community pack takes the place of the SDK's rocBLAS.
    pub rocblas_pack: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Smoke {
    pub passed: bool,
    pub results: Vec<Check>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Check {
    pub layer: String,
    pub name: String,
    pub outcome: String,
    pub detail: String,
}

impl Report {
    pub fn new(
        session: &Session,
        manifest: &Manifest,
        smoke: &smoke::Report,
        mut benchmarks: Vec<Measured>,
    ) -> Result<Self> {
        let scrubber = Scrubber::of(session);
        for Measured { left_out, faults, .. } in &mut benchmarks {
            left_out.iter_mut().chain(faults).for_each(|text| *text = scrubber.text(text));
        }
        let check = |row: &smoke::Row| Check {
            layer: row.layer.to_string(),
            name: row.name.clone(),
            outcome: row.outcome.to_string(),
            // The files that a user has added to the stack are named last.
            detail: scrubber.text(row.detail.split(smoke::UNLISTED).next().unwrap_or_default()),
        };
        let gpu = session.gpu();
        Ok(Self {
            schema_version: SCHEMA_VERSION,
            test_device: gpu::caveat(session).map(Into::into),
            passed: smoke.passed && benchmarks.iter().all(|it| it.faults.is_empty()),
            card: Card {
                name: gpu.name.clone(),
                gfx: gpu.gfx.clone(),
                integrated: gpu.integrated,
                memory_mib: gpu.memory >> 20,
            },
            versions: Versions::of(session, manifest)?,
            smoke: Smoke {
                passed: smoke.passed,
                results: smoke.results.iter().map(check).collect(),
            },
            benchmarks,
        })
    }

    pub fn read(path: &Path) -> Result<Self> {
        files::read_versioned(path, SCHEMA_VERSION)
    }
}

impl Versions {
    fn of(session: &Session, manifest: &Manifest) -> Result<Self> {
        // The names in the user's own config are the user's, so only the project's are given.
        let project = Config::load(&Source::toolchain_toml()?, None)?;
        let (host, mut sdk) = (Host::here(), session.sdk.clone());
        sdk.name.take_if(|name| !project.sdk.contains_key(name));
        let amd = || host.adapters.iter().filter(|it| it.is_amd && !session.gpu().is_test_device());
        let adapter = amd().find(|it| it.name == session.gpu().name).or_else(|| amd().next());
        let wine = if session.runner.wine.is_some() { ", under Wine" } else { "" };
        Ok(Self {
            shimforge: env!("CARGO_PKG_VERSION").into(),
            stack: format!("{} ({})", manifest.shimforge, manifest.inputs.source.short()),
            system: scrub::without_suffixes(&host.system) + wine,
            driver: adapter.map(|it| scrub::without_suffixes(&it.driver)),
            sdk: sdk.title(),
            hip: session.runtime.version.clone(),
            zluda: manifest.inputs.zluda.as_ref().map(|zluda| zluda_version(zluda, &project)),
            rocblas_pack: session.routes.rocblas.path.starts_with(session.stack.shipped()),
        })
    }
}

/// Its name in the project's config, or else a hash. A URL could be private.
fn zluda_version(zluda: &ZludaInput, project: &Config) -> String {
    let mut known = project.zluda.versions.iter();
    let (name, kind, hash, is_changed) = match zluda {
        ZludaInput::Release { pin, patches } => {
            let name =
                known.find(|(_, it)| it.release.as_ref().is_some_and(|it| it.sha256 == pin.sha256));
            (name, "release", pin.sha256.short(), !patches.is_empty())
        }
        ZludaInput::Source { commit, changes, patches, .. } => {
            let name = known.find(|(_, it)| it.commit.as_ref().is_some_and(|it| it.0 == *commit));
            (
                name,
                "source",
                commit.chars().take(12).collect(),
                changes.is_some() || !patches.is_empty(),
            )
        }
    };
    let patched = if is_changed { ", patched" } else { "" };
    format!("{} ({kind}{patched})", name.map_or(&hash, |(name, _)| name))
}
