//! Other people's work that ZLUDA's files hold. Upstream's archives have no licence file.

use std::collections::BTreeMap;

use crate::crates::Crate;
use crate::layout::Target;
use crate::manifest::{Embedded, ZludaInput};
use crate::pipeline::Built;
use crate::settings::Settings;
use crate::zluda::{self, Staged};
use crate::{error, ui};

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
    /// This and the next are known only of our own builds.
    pub licences: BTreeMap<String, Vec<String>>,
    pub embedded: Vec<Embedded>,
}

impl Contents {
    pub fn of(settings: &Settings, built: &Built, staged: &Staged) -> Self {
        let detours = (settings.target == Target::Windows).then_some(DETOURS);
        let record = staged.record.as_ref();
        let crates = match (record, &staged.input) {
            (Some(record), _) => Ok(Some(record.crates.clone())),
            (None, ZludaInput::Release { pin, .. }) => {
                zluda::crates_of_release(settings, pin, &built.toolchain.rust)
            }
            (None, ZludaInput::Source { .. }) => Ok(None),
        };
        let why = match &crates {
            Ok(Some(_)) => None,
            Ok(None) => Some("[zluda.versions] gives no commit for this archive".to_owned()),
            Err(why) => Some(error::one_line(why)),
        };
        why.into_iter().for_each(|why| {
            ui::warn(format_args!("the notices cannot list ZLUDA's crates: {why}"))
        });
        let mut embedded: Vec<Embedded> =
            record.into_iter().flat_map(|it| it.embedded.values().flatten().cloned()).collect();
        embedded.sort_by(|a, b| a.prebuilt.cmp(&b.prebuilt));
        embedded.dedup();
        Self {
            projects: LINKED.into_iter().chain(detours).collect(),
            crates: crates.ok().flatten(),
            licences: record.map(|record| record.licences.clone()).unwrap_or_default(),
            embedded,
        }
    }
}
