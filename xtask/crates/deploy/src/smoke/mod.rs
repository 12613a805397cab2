//! Checks a built stack layer by layer, each probe in a process of its own.

mod check;
mod cuda_check;
mod junit;
mod layer;
mod plan;
mod report;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::{parallel, ui};
use shimforge_build::provision;
use shimforge_model::catalogue::Catalogue;
use shimforge_model::layout::Stack;
use shimforge_model::manifest::Manifest;
use shimforge_model::settings::Settings;
use shimforge_model::{libraries, sdk};

use self::check::{Check, Claim};
pub use self::layer::Layer;
use self::plan::Planner;
pub use self::report::{Report, Row};
use crate::launch;
use crate::launch::{Device, Search};
use crate::probe::{Finished, Outcome};
use crate::runner::Runner;

/// In a result's detail, it comes before the files that the manifest lacks.
pub const UNLISTED: &str = "; not listed: ";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    /// Run only these layers
    #[arg(long, value_enum, ignore_case = true, value_name = "LAYERS", value_delimiter = ',')]
    pub only: Vec<Layer>,
    /// Replay all of the built-in recorded cases, not a sample
    #[arg(long)]
    pub full: bool,
    /// Fail on "unsupported" and "not run" too
    #[arg(long)]
    pub strict: bool,
    /// Also check torch in this Python, given as its program or its environment
    #[arg(long, value_name = "PATH")]
    pub python: Option<PathBuf>,
    /// Also check this LibTorch, 2.2 or newer
    #[arg(long, value_name = "DIR")]
    pub libtorch: Option<PathBuf>,
    #[command(flatten)]
    pub launch: launch::Options,
}

impl Options {
    fn wants(&self, layer: Layer) -> bool {
        self.only.is_empty() || self.only.contains(&layer)
    }
}

pub fn run(
    settings: &Settings,
    stack: &Stack,
    manifest: &Manifest,
    options: &Options,
) -> Result<Report> {
    let runner = Runner::new(settings, stack)?;
    let mut results = Vec::new();
    if options.wants(Layer::FILES) {
        results.push(Row::new(Layer::FILES, "manifest", &files(stack, manifest)?));
    }

    let sdk = launch::sdk_for(settings, stack, manifest, &options.launch)?;
    if options.launch.device == Device::Auto && settings.flags.sdk.is_none() {
        provision::refuse_if_lost(stack, manifest, sdk.as_ref())?;
    }
    let emulated = launch::reference_gfx(manifest, &settings.gfx);
    let search = Search::new(&runner, stack, sdk, emulated, &options.launch)?;
    results.extend(runtimes(&search, &runner, stack));
    let session = match search.obstacle() {
        Some(obstacle) => Err(obstacle),
        None => Ok(search.session(settings, &runner, stack, &options.launch)?),
    };
    let findings = session.as_ref().map_or_else(std::slice::from_ref, |open| &open.choice.findings);
    findings.iter().for_each(launch::warn_of);
    let (gpu, ran_on) = match &session {
        Ok(session) => (Some(session.gpu().clone()), session.describe()),
        Err(obstacle) => (None, format!("no device: {}", obstacle.message)),
    };
    ui::status("Smoke", format_args!("on {ran_on}"));

    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = match &session {
        // On a GPU the probes run one at a time, so that one's hang or GPU reset is not blamed on
        // another.
        Ok(open) if !open.gpu().is_reference() => 1,
        // With AMD's kernels unpacked in it, a probe takes up to a gigabyte.
        Ok(open) if open.sdk.is_debian() => cores.min(3),
        _ => cores,
    };
    let scratch = tempfile::tempdir()?;
    let session = session.map_err(|obstacle| obstacle.message);
    let checks = Planner::new(&runner, stack, session, options, scratch.path())
        .checks(settings.catalogue, manifest)?;
    let finished =
        parallel::try_map_on(threads, &checks, |check| Ok(check.run(options.launch.deadlines)))?;

    let mut loaded = BTreeMap::new();
    for (check, finished) in checks.iter().zip(finished) {
        results.push(conclude(check, finished, settings.catalogue, &runner, stack, &mut loaded));
    }
    results.sort_by_key(|row| row.layer.rank());
    Ok(Report::new(stack, ran_on, gpu, results, options.strict))
}

fn files(stack: &Stack, manifest: &Manifest) -> Result<Finished> {
    if let Some(damage) = launch::damage(stack, manifest)? {
        return Ok(Finished::new(
            Outcome::Wrong,
            format!("{}; {}", damage.evidence.join(", "), damage.next),
        ));
    }
    let extra = manifest.extra_files(&stack.root)?;
    let extra =
        if extra.is_empty() { String::new() } else { format!("{UNLISTED}{}", extra.join(", ")) };
    Ok(Finished::new(Outcome::Pass, format!("{} files match{extra}", manifest.files.len())))
}

/// A row for each runtime that was asked for a GPU.
fn runtimes(search: &Search, runner: &Runner, stack: &Stack) -> Vec<Row> {
    let row = |(_, runtime): &(sdk::Sdk, launch::gpu::Runtime)| {
        let is_reference = runtime.path.starts_with(stack.reference());
        let mut row = Row::new(
            Layer::HIP,
            if is_reference { "reference runtime" } else { "SDK runtime" },
            &runtime.probe,
        );
        let version = runtime.version.as_deref().unwrap_or("of unknown version");
        if row.outcome == Outcome::Pass && runtime.gpus.is_empty() {
            (row.outcome, row.detail) = (Outcome::NotRun, format!("HIP {version} finds no GPU"));
        } else if row.outcome == Outcome::Pass {
            row.detail = format!("HIP {version}, {}", row.detail);
        } else if runner.wine.is_some() && !is_reference && runtime.gpus.is_empty() {
            // AMD's runtime needs Windows' driver, so its failure under Wine says nothing about the
            // stack.
            (row.outcome, row.detail) =
                (Outcome::NotRun, format!("no GPU under Wine ({})", row.detail));
        }
        row
    };
    search.tried.iter().map(row).collect()
}

/// Makes a check's row. It hashes the libraries that the probe loaded, and marks the result as
/// wrong if one of them differs from the stack's copy.
fn conclude(
    check: &Check,
    finished: Finished,
    catalogue: &Catalogue,
    runner: &Runner,
    stack: &Stack,
    hashes: &mut BTreeMap<PathBuf, Option<Sha256>>,
) -> Row {
    let mut row = Row::new(check.layer, &check.name, &finished);
    let mut hash =
        |path: &PathBuf| *hashes.entry(path.clone()).or_insert_with(|| Sha256::of_file(path).ok());
    for path in finished
        .loaded
        .iter()
        .filter(|path| is_of_interest(catalogue, path))
        .map(|path| runner.host_path(path))
    {
        let Some(sha256) = hash(&path) else { continue };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let staged = shimforge_binary::loader::find_in(&stack.shipped(), &name);
        if staged.is_some_and(|staged| hash(&staged) != Some(sha256)) && !row.outcome.is_failure() {
            row.outcome = Outcome::Wrong;
            row.detail = format!("it loaded {}, which is not the stack's", path.display());
        }
        row.loaded.insert(path.to_string_lossy().into_owned(), sha256);
    }
    let gave_numbers = finished.data["passed"].as_u64().unwrap_or(0) > 0;
    row.required = match check.claim {
        Claim::Essential => !gave_numbers,
        Claim::Provided => !gave_numbers && row.outcome == Outcome::Unsupported,
        Claim::Partial => false,
    };
    row
}

/// Whether a loaded library is worth hashing: those of CUDA, HIP and the stack are. The system's
/// and torch's would add gigabytes.
fn is_of_interest(catalogue: &Catalogue, path: &str) -> bool {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
    let kinds = [libraries::is_nvidias, libraries::is_amds, libraries::is_zludas_own];
    kinds.iter().any(|is| is(name)) || catalogue.library_of(name).is_some()
}
