//! Lists every HIP runtime on the machine: which copy the DLL search finds, and which GPUs each
//! sees.

use std::path::{Path, PathBuf};

use serde::Serialize;
use shimforge_base::files;
use shimforge_base::finding::{Finding, Severity};
use shimforge_binary::loader::{Machine, Role};
use shimforge_model::sdk::Sdk;

use crate::launch;
use crate::launch::gpu::{Gpu, Runtime};
use crate::probe::Outcome;

#[derive(Serialize)]
pub(super) struct Copy {
    pub path: PathBuf,
    /// Whether it belongs to the chosen SDK, so that `run` and the shims use it.
    pub chosen: bool,
    /// Whether Windows' DLL search finds this copy, for a program that imports it by name.
    pub wins_search: bool,
    pub outcome: Outcome,
    pub detail: String,
    pub version: Option<String>,
    pub gpus: Vec<Gpu>,
}

fn is_runtime(name: &str) -> bool {
    shimforge_build::abi::runtime_major(name).is_some()
}

/// The chosen SDK's runtime, those in Windows' search order, then those of the other SDKs.
pub(super) fn find(machine: &Machine, chosen: Option<&Sdk>, others: &[Sdk]) -> Vec<Copy> {
    let places = machine.plain(Path::new("")).places.into_iter();
    let folders = places.filter(|place| place.role != Role::Own).filter_map(|place| place.folder);
    let searched: Vec<_> = folders
        .flat_map(|folder| files::children(&folder))
        .filter(|(name, _)| is_runtime(name))
        .collect();
    let chosen = chosen.and_then(launch::runtime_of);
    let of_others = others.iter().filter_map(|sdk| Some(sdk.runtime.as_ref()?.path.clone()));
    let all = chosen
        .clone()
        .into_iter()
        .chain(searched.iter().map(|(_, path)| path.clone()))
        .chain(of_others);

    let same = |first: &Path, second: &Path| {
        dunce::canonicalize(first).ok() == dunce::canonicalize(second).ok()
    };
    let mut copies: Vec<Copy> = Vec::new();
    for path in all {
        if copies.iter().any(|copy| same(&copy.path, &path)) {
            continue;
        }
        let name = path.file_name().unwrap_or_default();
        let winner = searched.iter().find(|(other, _)| name.eq_ignore_ascii_case(other));
        copies.push(Copy {
            chosen: Some(&path) == chosen.as_ref(),
            wins_search: winner.is_some_and(|(_, winner)| same(winner, &path)),
            outcome: Outcome::NotRun,
            detail: String::new(),
            version: None,
            gpus: Vec::new(),
            path,
        });
    }
    copies
}

impl Copy {
    pub(super) fn record(&mut self, runtime: &Runtime) {
        (self.outcome, self.detail) = (runtime.probe.outcome, runtime.probe.detail.clone());
        (self.version, self.gpus) = (runtime.version.clone(), runtime.gpus.clone());
    }

    pub(super) fn result(&self) -> String {
        let version = self.version.as_deref().unwrap_or("unknown");
        match self.outcome {
            Outcome::Pass => format!("version {version}, {}", self.detail),
            outcome => format!("{outcome}: {}", self.detail),
        }
    }

    fn line(&self) -> String {
        format!("{}: {}", self.path.display(), self.result())
    }
}

/// The findings about the probed runtimes. `expects_gpu` is false where AMD's runtime cannot find a
/// GPU, as under Wine.
pub(super) fn judge(copies: &[Copy], expects_gpu: bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    let Some(chosen) = copies.iter().find(|copy| copy.chosen && copy.outcome != Outcome::NotRun)
    else {
        return findings;
    };
    let seeing: Vec<_> = copies.iter().filter(|copy| !copy.gpus.is_empty()).collect();
    if chosen.gpus.is_empty() && !seeing.is_empty() {
        let next = "use the SDK of that runtime's version, with --sdk; do not copy the DLL, since \
            rocBLAS and comgr must match it";
        let finding = Severity::Fault.finding(
            "runtime-mismatch",
            "the SDK's runtime finds no GPU, but another does",
            next,
        );
        findings.push(finding.with([chosen].into_iter().chain(seeing).map(Copy::line)));
    } else if chosen.gpus.is_empty() {
        let severity = if expects_gpu { Severity::Fault } else { Severity::Warning };
        let next = "update the Adrenalin driver; check that the SDK's bin has an amd_comgr DLL; \
            for an RX 6000 card, whose kernels ROCm 7.2 lacks, use --sdk rocm-10.0 or --sdk \
            hip-6.4";
        findings.push(
            severity
                .finding("no-gpu", "the SDK's runtime finds no GPU", next)
                .with([chosen.line()]),
        );
    } else if chosen.outcome.is_failure() {
        let next = "update the Adrenalin driver; applications may have to be ended by hand";
        findings.push(
            Severity::Fault
                .finding("runtime-fault", "the SDK's runtime misbehaves", next)
                .with([chosen.line()]),
        );
    }

    let rival = |copy: &&Copy| {
        let name = copy.path.file_name().unwrap_or_default();
        copy.wins_search
            && !copy.chosen
            && chosen.path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
    };
    if let Some(winner) = copies
        .iter()
        .find(rival)
        .filter(|winner| !super::file::same_contents(&winner.path, &chosen.path))
    {
        let message = "a program that imports the HIP runtime gets another copy than the SDK's";
        let next = "nothing, for CUDA programs: ZLUDA and the shims load the SDK's copy by its \
            path. A HIP program needs a driver and an SDK of the same release; do not copy either \
            DLL over the other";
        let evidence = [format!("wins:   {}", winner.line()), format!("hidden: {}", chosen.line())];
        findings.push(Severity::Warning.finding("hidden-copy", message, next).with(evidence));
    }
    findings
}
