//! `bench`: runs the benchmarks.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use shimforge_base::{files, paths, ui};
use shimforge_bench::{Bench, GROUPS, Report, Row};
use shimforge_model::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The groups to measure [default: all]
    #[arg(value_parser = PossibleValuesParser::new(GROUPS.map(|(name, _)| name)))]
    groups: Vec<String>,
    /// Timed runs of each command, after one for warm-up
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// A real wheel to unpack, in place of one made of 200 MB of machine code
    #[arg(long, value_name = "FILE")]
    wheel: Option<OsString>,
    /// AMD's libhipblas.so.3, the peer for call overhead [default: an installed SDK's]
    #[arg(long, value_name = "FILE")]
    hipblas: Option<OsString>,
    /// An application or Python environment, to time `doctor` on
    #[arg(long, value_name = "DIR")]
    app: Option<OsString>,
}

/// A missed goal is a result, not a failure: shared machines miss them by noise.
pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    // The scratch folder is on the cache's disk, which is the one that users unpack to.
    files::create_dir(&settings.cache.dir)?;
    let scratch = tempfile::Builder::new().prefix("bench-").tempdir_in(&settings.cache.dir)?;
    let mut bench = Bench {
        settings,
        scratch: scratch.path(),
        runs: args.runs.into(),
        wheel: args.wheel.as_ref().map(paths::from_user).transpose()?,
        hipblas: args.hipblas.as_ref().map(paths::from_user).transpose()?,
        application: args.app.as_ref().map(paths::from_user).transpose()?,
        report: Report::default(),
    };
    for (name, group) in GROUPS {
        if args.groups.is_empty() || args.groups.iter().any(|wanted| wanted == name) {
            ui::status("Measuring", name);
            group(&mut bench)?;
            bench.clear()?;
        }
    }
    if settings.flags.json {
        ui::print_json(&bench.report)?;
    } else {
        let heading = ["", "ours", "peer or limit", "ratio", "goal", ""].map(String::from).to_vec();
        ui::print(ui::table(
            &[heading]
                .into_iter()
                .chain(bench.report.results.iter().map(cells))
                .collect::<Vec<_>>(),
        ));
    }
    Ok(ExitCode::SUCCESS)
}

fn cells(row: &Row) -> Vec<String> {
    let figure =
        |value: f64| format!("{value:.*} {}", if row.unit == "s" { 3 } else { 1 }, row.unit);
    let verdict = if row.met { "met" } else { "MISSED" };
    vec![
        row.name.clone(),
        figure(row.ours),
        figure(row.peer),
        format!("{:.2}", row.ratio),
        format!("{:.2}", row.goal),
        verdict.to_owned(),
    ]
}
