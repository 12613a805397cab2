//! Lists the third-party code inside ZLUDA's files, for the notices and the SBOM. Upstream's
//! archives have no licence file.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use shimforge_base::error::Advise;
use shimforge_base::{error, ui};
use shimforge_build::crates::Crate;
use shimforge_build::pipeline::Built;
use shimforge_build::zluda;
use shimforge_build::zluda::Staged;
use shimforge_model::layout::Platform;
use shimforge_model::manifest::Embedded;
use shimforge_model::settings::Settings;

#[derive(Clone, Copy)]
pub(super) struct Project {
    pub name: &'static str,
    pub holder: &'static str,
    /// An SPDX expression.
    pub licence: &'static str,
}

const fn project(name: &'static str, holder: &'static str, licence: &'static str) -> Project {
    Project { name, holder, licence }
}

/// The C and C++ that upstream links in, from its `ext/` folder and through crates.
const LINKED: [Project; 6] = [
    project("LLVM and LLD", "the LLVM contributors", "Apache-2.0 WITH LLVM-exception"),
    project("HiGHS", "the HiGHS team", "MIT"),
    project("SQLite", "disclaimed by its authors", "blessing"),
    project("zstd", "Meta Platforms, Inc. and affiliates", "BSD-3-Clause"),
    project("LZ4", "Yann Collet", "BSD-2-Clause"),
    project(
        "AMD's ROCm device libraries, as prebuilt bitcode",
        "Advanced Micro Devices, Inc.",
        "NCSA",
    ),
];
const DETOURS: Project = project("Detours", "Microsoft Corporation", "MIT");

pub(super) struct Contents {
    pub projects: Vec<Project>,
    /// Absent if ZLUDA's source could not be had.
    pub crates: Option<Vec<Crate>>,
    /// This field and the next are known only when we built ZLUDA ourselves.
    pub licences: BTreeMap<String, Vec<String>>,
    pub embedded: Vec<Embedded>,
}

impl Contents {
    pub(super) fn of(settings: &Settings, built: &Built, staged: &Staged) -> Result<Self> {
        let detours = (settings.target == Platform::Windows).then_some(DETOURS);
        let record = staged.record.as_ref();
        let crates = match record {
            Some(record) => Some(record.crates.clone()),
            None => crates_of_release(settings, built)?,
        };
        let mut embedded: Vec<Embedded> =
            record.into_iter().flat_map(|it| it.embedded.values().flatten().cloned()).collect();
        embedded.sort_by(|a, b| a.prebuilt.cmp(&b.prebuilt));
        embedded.dedup();
        Ok(Self {
            projects: LINKED.into_iter().chain(detours).collect(),
            crates,
            licences: record.map(|record| record.licences.clone()).unwrap_or_default(),
            embedded,
        })
    }
}

/// The crates in upstream's release. Failing to get them is an error, since a transient fault must
/// not change a release's bytes. With `--offline` or `--mirror`, the list is left out instead.
fn crates_of_release(settings: &Settings, built: &Built) -> Result<Option<Vec<Crate>>> {
    let why = match zluda::crates_of_release(
        &settings.zluda_request(),
        built.sdk.as_ref(),
        &built.toolchain.rust,
    ) {
        Ok(Some(crates)) => return Ok(Some(crates)),
        Ok(None) => "[zluda.versions] gives no commit for this archive".to_owned(),
        Err(why) if settings.flags.offline || settings.cache.mirror.is_some() => {
            error::one_line(&why)
        }
        failed => {
            return (failed.context("cannot read the licences of ZLUDA's crates from its source"))
                .hint("try again, or name a mirror under [zluda.mirrors]");
        }
    };
    ui::warn(format_args!("the notices cannot list ZLUDA's crates: {why}"));
    Ok(None)
}
