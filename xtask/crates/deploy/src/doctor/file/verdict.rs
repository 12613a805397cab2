//! The verdict on an application, which follows from the findings.

use std::fmt;

use serde::Serialize;
use shimforge_base::finding::Finding;

use crate::app::Application;

/// What the checks have found so far.
#[derive(Default)]
pub(super) struct Judgement {
    pub findings: Vec<Finding>,
    /// What will not work even with every fault mended.
    pub features: Vec<String>,
}

impl Judgement {
    pub(super) fn add(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    /// Adds a warning, and the feature that it costs.
    pub(super) fn lose(&mut self, warning: Finding, feature: String) {
        self.findings.push(warning);
        self.features.push(feature);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Outcome {
    NothingKnownStopsIt,
    LacksFeatures,
    CannotRun,
    /// Its files load, and none is seen to use CUDA.
    NoClient,
}

#[derive(Serialize)]
pub struct Verdict {
    outcome: Outcome,
    /// The GPU and SDK that it holds for.
    judged_for: String,
    /// Why it cannot run. Those that `install` alone does not mend come first.
    reasons: Vec<Reason>,
    features: Vec<String>,
}

#[derive(Serialize)]
struct Reason {
    causes: Vec<String>,
    way_out: String,
}

impl Verdict {
    pub(super) fn of(judgement: &Judgement, application: &Application, judged_for: String) -> Self {
        let install = &application.install_command();
        let mut reasons = Vec::<Reason>::new();
        for fault in judgement.findings.iter().filter(|finding| finding.is_fault()) {
            match reasons.iter_mut().find(|reason| reason.way_out == fault.next) {
                Some(reason) => reason.causes.push(fault.message.clone()),
                None => reasons.push(Reason {
                    causes: vec![fault.message.clone()],
                    way_out: fault.next.clone(),
                }),
            }
        }
        reasons.sort_by_key(|reason| {
            (reason.way_out.contains(install), reason.way_out == format!("run {install}"))
        });
        let outcome = match (reasons.is_empty(), judgement.features.is_empty()) {
            (false, _) => Outcome::CannotRun,
            _ if application.clients().next().is_none() => Outcome::NoClient,
            (true, false) => Outcome::LacksFeatures,
            (true, true) => Outcome::NothingKnownStopsIt,
        };
        Self { outcome, judged_for, reasons, features: judgement.features.clone() }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 3;
        let headline = match self.outcome {
            Outcome::NothingKnownStopsIt => "nothing known stops it.",
            Outcome::LacksFeatures => "it should start, but these features will not work:",
            Outcome::NoClient => {
                "nothing known stops its files from loading, but none of them is seen to use \
                 CUDA. If \
                 it should, name its top folder, or the environment that has its CUDA packages."
            }
            Outcome::CannotRun => "it cannot run.",
        };
        write!(f, "Verdict, for {}: {headline}", self.judged_for)?;
        for Reason { causes, way_out } in &self.reasons {
            causes.iter().take(SHOWN).try_for_each(|cause| write!(f, "\n  Reason: {cause}"))?;
            if causes.len() > SHOWN {
                write!(f, "\n  (and {} more)", causes.len() - SHOWN)?;
            }
            write!(f, "\n  Way out: {way_out}")?;
        }
        if self.outcome == Outcome::CannotRun && !self.features.is_empty() {
            write!(f, "\nEven then, these features will not work:")?;
        }
        self.features.iter().try_for_each(|feature| write!(f, "\n  - {feature}"))
    }
}
