//! `bench`: runs the benchmarks.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use serde_json::{Value, json};
use shimforge_base::error::usage;
use shimforge_base::owned::seal;
use shimforge_base::{files, paths, ui};
use shimforge_bench::gpu::{self, Timer, chart};
use shimforge_bench::{Bench, GROUPS, Report, Row};
use shimforge_deploy::launch::Session;
use shimforge_model::settings::Settings;

use super::smoke::write_logs;

const CHART: &str = "bench.svg";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The groups to measure [default: all that need no GPU]
    #[arg(value_parser = group_names())]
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
    /// Where to draw the GPU's figures, as SVG [default: logs/bench.svg in the stack]
    #[arg(long, value_name = "FILE")]
    chart: Option<OsString>,
    #[command(flatten)]
    options: gpu::Options,
}

fn group_names() -> PossibleValuesParser {
    let on_gpu = gpu::groups().map(|(_, bench)| bench.name.as_str());
    PossibleValuesParser::new(GROUPS.map(|(name, _)| name).into_iter().chain(on_gpu))
}

/// A missed goal is a result, not a failure: shared machines miss them by noise. A wrong number is
/// a failure.
pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let on_gpu = Vec::from_iter(gpu::groups().filter(|(_, it)| args.groups.contains(&it.name)));
    let chart = args.chart.as_ref().map(paths::from_user).transpose()?;
    if on_gpu.is_empty() && (chart.is_some() || !args.options.types.is_empty()) {
        let message = "--chart and --types are for the groups that run on a GPU";
        return Err(usage(message, "name one, as in `bench gemm`"));
    }
    // The stack's ledger covers that file, so it has no seal.
    let chart = chart.filter(|path| *path != settings.stack().logs().join(CHART));
    chart.as_deref().map(seal::require_free).transpose()?;

    let report = measure_tool(settings, args)?;
    if !settings.flags.json && (on_gpu.is_empty() || !report.results.is_empty()) {
        let heading = ["", "ours", "peer or limit", "ratio", "goal", ""].map(String::from).to_vec();
        let rows = [heading].into_iter().chain(report.results.iter().map(cells));
        ui::print(ui::table(&Vec::from_iter(rows)));
    }
    let mut document = json!(report);
    if !on_gpu.is_empty() {
        gpu::with_session(settings, &args.options.launch, |session, _| {
            measure_gpu(settings, &session, (args, &on_gpu), chart, &mut document)
        })?;
    }
    if settings.flags.json {
        ui::print_json(&document)?;
    }
    let has_faults = document["faults"].as_array().is_some_and(|faults| !faults.is_empty());
    if has_faults {
        ui::note(
            "`shimforge smoke` checks the stack layer by layer, and `report` records a fault. A \
             stack from an earlier version must be built again",
        );
    }
    Ok(ExitCode::from(u8::from(has_faults)))
}

fn measure_tool(settings: &Settings, args: &Args) -> Result<Report> {
    let is_wanted = |name: &str| args.groups.is_empty() || args.groups.iter().any(|it| it == name);
    let groups = Vec::from_iter(GROUPS.into_iter().filter(|(name, _)| is_wanted(name)));
    if groups.is_empty() {
        return Ok(Report::default());
    }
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
    for (name, group) in groups {
        ui::status("Measuring", name);
        group(&mut bench)?;
        bench.clear()?;
    }
    Ok(bench.report)
}

/// Prints each group's table, draws the chart, and adds the results to `document`.
fn measure_gpu(
    settings: &Settings,
    session: &Session,
    (args, groups): (&Args, &[gpu::Group]),
    mut chart: Option<PathBuf>,
    document: &mut Value,
) -> Result<()> {
    let (ran_on, caveat) = (session.describe(), gpu::caveat(session));
    session.warn();
    ui::status("Timing", format_args!("on {ran_on}"));
    let timer = Timer { session, options: &args.options, runs: args.runs.into() };
    let measured = groups.iter().map(|&group| timer.measure(group)).collect::<Result<Vec<_>>>()?;
    let captions = [format!("Measured on {ran_on}.")].into_iter().chain(caveat.map(Into::into));
    let captions = Vec::from_iter(captions);
    if !settings.flags.json {
        measured.iter().for_each(ui::print);
        ui::print(captions.join("\n"));
    }

    let drawing = chart::draw(&captions, &measured);
    if let Some(path) = &chart {
        seal::write_report(path, &drawing)?;
        ui::status("Wrote", paths::show(path));
    } else if write_logs(session.stack, &[(CHART, drawing)]) {
        chart = Some(session.stack.logs().join(CHART));
    }
    measured.iter().for_each(|group| group.add_to(document));
    (document["ran_on"], document["test_device"]) = (json!(ran_on), json!(caveat));
    document["chart"] = json!(chart.as_ref().map(|path| path.to_string_lossy()));
    Ok(())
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
