//! The report as JUnit XML, for CI servers.

use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Report, Row};
use crate::probe::Outcome;

const NAME: &str = "shimforge smoke";

pub(super) fn render(report: &Report) -> Result<String> {
    let mut suite = TestSuite::new(NAME);
    suite.add_property(("device", report.ran_on.as_str()));
    suite.add_test_cases(report.results.iter().map(case));
    suite.set_time(report.results.iter().map(time).sum());
    Ok(quick_junit::Report::new(NAME).add_test_suite(suite).to_string()?)
}

fn case(row: &Row) -> TestCase {
    let failed = |kind| {
        let mut status = TestCaseStatus::non_success(kind);
        status.set_type(row.outcome.to_string()).set_message(&row.detail);
        status.set_description(row.printed.join("\n"));
        status
    };
    let status = match row.outcome {
        Outcome::Pass => TestCaseStatus::success(),
        Outcome::Wrong => failed(NonSuccessKind::Failure),
        Outcome::Crashed | Outcome::Hung | Outcome::HungAtExit => failed(NonSuccessKind::Error),
        Outcome::Unsupported | Outcome::NotRun if row.required => failed(NonSuccessKind::Failure),
        Outcome::Unsupported | Outcome::NotRun => {
            let mut status = TestCaseStatus::skipped();
            status.set_message(format!("{}: {}", row.outcome, row.detail));
            status
        }
    };
    let mut case = TestCase::new(&row.name, status);
    case.set_classname(row.layer.to_string()).set_time(time(row));
    if row.outcome == Outcome::Pass {
        case.set_system_out(&row.detail);
    }
    case
}

fn time(row: &Row) -> Duration {
    Duration::from_secs_f64(row.seconds)
}
