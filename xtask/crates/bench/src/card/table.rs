//! Generates the page of tested cards from contributed reports.

use std::path::Path;

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use shimforge_base::error::failure;
use shimforge_base::files;
use shimforge_deploy::launch::gpu::is_test_device;

use super::Report;

/// Where the reports are, from the root of a checkout.
pub const FOLDER: &str = "manifests/reports";
const IN_LINKS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

const INTRODUCTION: &str = "\
# Tested cards

<!-- Generated from manifests/reports by `cargo xtask test --update`. -->

Each row is a file that `shimforge report` wrote on a contributor's machine. We have not repeated
those runs. [Porting](porting.md#report) shows how to add yours.
";

const COLUMNS: &str = "\
A speed is the best that the default route reached on any problem of that type, in TFLOP/s. A ratio
is the geometric mean of the default's speed over [its peer's](benchmarks.md#on-your-gpu).
";

/// The page for the reports in `folder`. Any file there but its README must be one.
pub fn page(folder: &Path) -> Result<String> {
    let mut reports = Vec::new();
    for (name, path) in files::children(folder).into_iter().filter(|(name, _)| name != "README.md")
    {
        if !name.to_lowercase().ends_with(".json") {
            let message = format!("{} is not a .json file", path.display());
            return Err(failure(message, "rename it if it is a report, or else move it away"));
        }
        reports.push((name, Report::read(&path)?));
    }
    reports.sort_by_key(|(_, it)| (it.card.gfx.len(), it.card.gfx.clone(), it.card.name.clone()));
    // The name is checked too, so that removing one line does not make a report a card's.
    let (others, cards): (Vec<_>, Vec<_>) = reports
        .iter()
        .partition(|(_, report)| report.test_device.is_some() || is_test_device(&report.card.name));
    let mut page = format!("{INTRODUCTION}\n");
    match cards.is_empty() {
        true => {
            page += "**No card has been tested yet.** Nobody has sent a report from a Radeon.\n"
        }
        false => page += &format!("{}\n{COLUMNS}", table(&cards)),
    }
    if !others.is_empty() {
        page += "\n## Test devices\n\nThese reports show only that the commands run. They are not \
                 from Radeons, and count as no card.\n\n";
        for (name, report) in others {
            page += &format!("- {}: {}\n", escaped(&report.card.name), link(name));
        }
    }
    Ok(page)
}

fn table(reports: &[&(String, Report)]) -> String {
    let header = "| Card | Target | Result | System | Driver | SDK | ZLUDA | shimforge | f32 GEMM \
                  | f16 GEMM | Ratios | Report |\n";
    let mut table = format!("{header}{}|\n", "|---".repeat(header.matches('|').count() - 1));
    for (name, report) in reports {
        let Report { card, versions, benchmarks, .. } = report;
        let best = |ty: &str| {
            let rows = benchmarks.iter().filter(|it| it.group == "gemm").flat_map(|it| &it.results);
            let speeds = rows.filter(|row| row.name.starts_with(ty)).filter_map(|row| row.ours);
            speeds.reduce(f64::max).map_or("none".into(), |speed| format!("{speed:.1}"))
        };
        let ratios = benchmarks
            .iter()
            .filter_map(|it| Some(format!("{} {:.2}", it.group, it.mean_ratio()?)));
        let ratios = Some(Vec::from_iter(ratios).join(", ")).filter(|it| !it.is_empty());
        let result = match (report.smoke.passed, benchmarks.iter().all(|it| it.faults.is_empty())) {
            (true, true) => "passed",
            (true, false) => "a benchmark FAILED",
            (false, _) => "smoke FAILED",
        };
        let pack = if versions.rocblas_pack { ", with a rocBLAS pack" } else { "" };
        let cells = [
            &card.name,
            &card.gfx,
            result,
            &versions.system,
            versions.driver.as_deref().unwrap_or("unknown"),
            &format!("{}{pack}", versions.sdk),
            versions.zluda.as_deref().unwrap_or("none"),
            &versions.shimforge,
            &best("f32 "),
            &best("f16 "),
            ratios.as_deref().unwrap_or("none"),
        ];
        table += &format!("| {} | {} |\n", cells.map(escaped).join(" | "), link(name));
    }
    table
}

fn link(name: &str) -> String {
    format!("[{}](../{FOLDER}/{})", escaped(name), utf8_percent_encode(name, IN_LINKS))
}

/// Text that Markdown shows as it is, on one line.
fn escaped(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character {
            // The last two ranges reorder the text around them.
            _ if character.is_control() => shown.push(' '),
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => shown.push(' '),
            // GitHub makes a link of `www.` and what follows it.
            '.' if shown.to_lowercase().ends_with("www") => shown += "\\.",
            '.' | ',' | '-' | '(' | ')' => shown.push(character),
            _ if character.is_ascii_punctuation() => shown.extend(['\\', character]),
            _ => shown.push(character),
        }
    }
    shown
}
