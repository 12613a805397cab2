//! `survey`: shows which of AMD's kernels each route launches, and whether the default is good.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use shimforge_base::error::{failure, usage};
use shimforge_base::ui;
use shimforge_build::omitted;
use shimforge_deploy::launch::{Device, Search};
use shimforge_deploy::probe::Deadlines;
use shimforge_deploy::runner::Runner;
use shimforge_deploy::survey::{Gemm, ROUTES, Verdict};
use shimforge_deploy::{launch, survey};
use shimforge_model::gfx::Gfx;
use shimforge_model::routes::Routes;
use shimforge_model::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only these types
    #[arg(long, value_name = "TYPES", value_delimiter = ',', ignore_case = true, value_parser = [
        "f32", "f16", "bf16", "f16-f32", "bf16-f32", "int8", "fp8", "f64", "c32", "c64",
    ])]
    only: Vec<String>,
    /// List every GEMM, not only those for which another route has a better kernel
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    deadlines: Deadlines,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    const BUILD: &str = "cargo xtask build --target linux --sdk debian";
    let (stack, manifest) = omitted::complete_stack(settings)?;
    let runner = Runner::new(settings, &stack)?;
    let options =
        launch::Options { device: Device::Reference, gpu: None, deadlines: args.deadlines };
    let sdk = launch::sdk_for(settings, &stack, &manifest, &options)?;
    let sdk = sdk
        .ok_or_else(|| failure("a survey needs AMD's real libraries", format!("run `{BUILD}`")))?;
    let routes = Routes::of(Some(&sdk), Some(&stack));
    let is_wanted = |gfx: &Gfx| settings.flags.gfx.is_none() || settings.gfx.contains(gfx);
    let is_served = |gfx: &Gfx| gfx.is_rdna() && routes.rocblas.serves(*gfx);
    let targets: Vec<_> =
        manifest.gfx.iter().copied().filter(is_wanted).filter(is_served).collect();
    if targets.is_empty() {
        let message = "none of these targets is a Radeon that both the stack and its rocBLAS serve";
        return Err(usage(message, format!("run `{BUILD} --gfx LIST` first")));
    }
    let types: Vec<_> = args.only.iter().map(|name| name.to_lowercase()).collect();
    let mut gemms = Vec::new();
    for gfx in targets {
        ui::status("Surveying", gfx);
        let search = Search::new(&runner, &stack, Some(sdk.clone()), Some(gfx), &options)?;
        let session = search.session(settings, &runner, &stack, &options)?;
        gemms.extend(survey::run(&session, gfx, &types, args.deadlines)?);
    }
    let misrouted = gemms.iter().filter(|gemm| gemm.verdict() == Verdict::Misrouted).count();
    if settings.flags.json {
        let judged = |gemm: &Gemm| {
            let mut entry = serde_json::json!(gemm);
            entry["verdict"] = serde_json::json!(gemm.verdict());
            entry
        };
        let gemms: Vec<_> = gemms.iter().map(judged).collect();
        ui::print_json(
            &serde_json::json!({ "version": 1, "misrouted": misrouted, "products": gemms }),
        )?;
    } else {
        let listed: Vec<_> =
            gemms.iter().filter(|gemm| args.all || !remark(gemm).is_empty()).collect();
        if !listed.is_empty() {
            ui::print(format_args!("{}\n", kernels(&listed)));
        }
        ui::print(totals(&gemms));
    }
    Ok(ExitCode::from(u8::from(misrouted > 0)))
}

fn remark(gemm: &Gemm) -> &'static str {
    match gemm.verdict() {
        Verdict::Good | Verdict::NoGoodKernel => "",
        Verdict::TunedSmall => "tuned small",
        Verdict::Misrouted => "MISROUTED",
    }
}

fn kernels(gemms: &[&Gemm]) -> String {
    let line = |gemm: &&Gemm| {
        let kernel = |route| gemm.kernels.get(route).map_or("-".into(), ToString::to_string);
        let default = gemm.default.clone().unwrap_or("none".into());
        let start = [gemm.gfx.to_string(), gemm.name.clone(), default];
        start.into_iter().chain(ROUTES.map(kernel)).chain([remark(gemm).into()]).collect()
    };
    let header = ["Target", "GEMM", "Default", "hipBLASLt", "rocBLAS", "Own", ""].map(String::from);
    ui::table(&[header.into()].into_iter().chain(gemms.iter().map(line)).collect::<Vec<_>>())
}

/// For each target and type, where the large GEMMs go.
fn totals(gemms: &[Gemm]) -> String {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for gemm in gemms.iter().filter(|gemm| gemm.large && gemm.default.is_some()) {
        groups.entry((gemm.gfx, &gemm.types)).or_default().push(gemm);
    }
    let header = [
        "Target",
        "Type",
        "Large GEMMs",
        "hipBLASLt",
        "rocBLAS",
        "Own",
        "No good kernel",
        "Tuned small",
        "Misrouted",
    ];
    let mut lines = vec![header.map(String::from).to_vec()];
    for ((gfx, types), group) in groups {
        let count =
            |holds: &dyn Fn(&Gemm) -> bool| group.iter().filter(|it| holds(it)).count().to_string();
        let mut line = vec![gfx.to_string(), types.clone(), group.len().to_string()];
        line.extend(ROUTES.map(|route| count(&|gemm| gemm.default.as_deref() == Some(route))));
        let verdicts = [Verdict::NoGoodKernel, Verdict::TunedSmall, Verdict::Misrouted];
        line.extend(verdicts.map(|verdict| count(&|gemm| gemm.verdict() == verdict)));
        lines.push(line);
    }
    ui::table(&lines)
}
