//! `install`: sets an application up, so that it runs on the stack when it is started as usual.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use shimforge_base::error::{failure, usage};
use shimforge_base::finding::Finding;
use shimforge_base::host::Host;
use shimforge_base::{paths, ui};
use shimforge_binary::loader::Machine;
use shimforge_build::omitted;
use shimforge_deploy::app::{Application, Layout};
use shimforge_deploy::doctor::file::{self, Verdict};
use shimforge_deploy::install::{self, Action, Change, Plan, Supply, proof, record};
use shimforge_deploy::launch::{self, Setup};
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An application's folder, its program, or a Python environment
    #[arg(value_name = "APP")]
    folder: OsString,
    /// Change nothing; exit 1 if anything would change
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    launch: launch::Options,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let given = paths::from_user(&args.folder)?;
    let find = || Application::find(&given, Some(&settings.out), settings.catalogue);
    let application = find()?;
    let root = &application.scan.root;
    let (stack, manifest) = if args.check {
        shimforge_build::stage::built(&settings.stack())
    } else {
        omitted::complete_stack(settings)
    }?;
    let (own, shipped) = (dunce::canonicalize(root)?, dunce::canonicalize(stack.shipped())?);
    if own.starts_with(&shipped) || shipped.parent() == Some(&own) {
        let message = format!("{} is part of the stack", root.display());
        return Err(usage(message, "name the application's folder"));
    }
    launch::verify(&stack, &manifest)?;
    let supply = Supply::new(&stack, &manifest, settings.catalogue);
    let setup = Setup::find(settings, &stack, &manifest, &args.launch)?;
    let machine = record::of_machine(&setup, stack.target)?;
    let plan = Plan::new(&application, &supply, &machine, Host::here().blocks_unsigned)?;

    let changes = if args.check { install::preview(&plan) } else { install::carry_out(&plan) }?;
    let changed = changes.iter().filter(|change| change.action != Action::Unchanged).count();
    list(settings, root, &changes);
    let place = paths::show(root);
    match (changed, args.check) {
        (0, _) => ui::status("Installed", format_args!("in {place}: up to date")),
        (_, true) => {
            ui::status("Checked", format_args!("{place}: `install` would change {changed} files"))
        }
        (_, false) => ui::status(
            "Installed",
            format_args!("in {place}: {changed} files changed; `uninstall` undoes it"),
        ),
    }
    let mut verdict = None;
    if !args.check {
        explain(&application, &plan, &setup, &supply);
        verdict = prove(settings, args, (&stack, &supply), &setup, find()?)?;
    }
    print_json(settings, &plan, &changes, verdict)?;
    Ok(ExitCode::from(u8::from(args.check && changed > 0)))
}

/// Says what the application will run on, and what is still wanting.
fn explain(application: &Application, plan: &Plan, setup: &Setup, supply: &Supply) {
    if let Some(sdk) = &setup.sdk {
        let gpu = setup.choice.as_ref().map(|choice| format!("{}, with ", choice.visible[0]));
        let (gpu, root) = (gpu.unwrap_or_default(), sdk.root.display());
        ui::status("Using", format_args!("{gpu}the SDK in {root}, because {}", sdk.reason));
    }
    let warn = |finding: &Finding| ui::warn(format_args!("{}; {}", finding.message, finding.next));
    setup.findings.iter().chain(&plan.warnings).for_each(warn);
    if supply.driver().is_none() {
        ui::warn(
            "the stack has no ZLUDA, so the application gets no CUDA driver; build a stack with \
             ZLUDA (`--zluda release`), and run this again",
        );
    }
    if application.clients().next().is_none() {
        ui::warn(format_args!(
            "no file in {} is seen to use CUDA, so it got the whole stack; if it finds no GPU, \
             start it with `shimforge run`",
            paths::show(&application.scan.root)
        ));
    }
}

/// Fails unless the stack's libraries are now the ones that load. Returns `doctor`'s verdict, if
/// the application has clients to judge.
fn prove(
    settings: &Settings,
    args: &Args,
    (stack, supply): (&Stack, &Supply),
    setup: &Setup,
    application: Application,
) -> Result<Option<Verdict>> {
    for part in &application.parts {
        let Layout::Python(environment) = &part.layout else { continue };
        let count =
            proof::in_python(settings, (stack, supply), environment, args.launch.deadlines)?;
        if let Some(count) = count {
            let root = paths::show(&environment.root);
            ui::status(
                "Checked",
                format_args!("that Python in {root} starts with {count} of the stack's libraries"),
            );
        }
    }
    if stack.target != Platform::Windows || application.clients().all(|it| it.binaries.is_empty()) {
        return Ok(None);
    }
    let context = file::Context::new(settings, Machine::here(), Vec::new(), Some(setup))?;
    let root = application.scan.root.clone();
    let report = file::judge(&root, &application, &context)?;
    let (ours, others) = report.libraries_of_the_stack();
    ensure!(
        others.is_empty(),
        failure(
            format!("other libraries than the stack's still load:\n{}", others.join("\n")),
            format_args!("`shimforge doctor {}` explains the search", paths::quoted(&root)),
        )
    );
    ui::status("Checked", format_args!("that its clients get {ours} libraries from the stack"));
    if !settings.flags.json {
        ui::print(format_args!("\n{}", report.verdict));
    }
    Ok(Some(report.verdict))
}

/// Lists the changes. `uninstall` shares this, and [`print_json`].
pub fn list(settings: &Settings, root: &Path, changes: &[Change]) {
    let mut rows = Vec::<Vec<String>>::new();
    for change in changes.iter().filter(|change| change.action != Action::Unchanged) {
        let action = format!("{:?}", change.action).to_lowercase();
        let mut path = paths::relative(root, &change.path);
        // One line stands for the kernels of all targets.
        if change.detail.is_empty() && path.ends_with(".hsaco") {
            path.replace_range(path.rfind('/').map_or(0, |at| at + 1).., "*.hsaco");
        }
        let row = vec![action, path, change.detail.clone()];
        if !rows.contains(&row) {
            rows.push(row);
        }
    }
    if !rows.is_empty() && !settings.flags.json {
        ui::print(ui::table(&rows));
    }
    changes.iter().filter_map(|change| change.warning.as_ref()).for_each(ui::warn);
}

pub fn print_json(
    settings: &Settings,
    plan: &Plan,
    changes: &[Change],
    verdict: Option<Verdict>,
) -> Result<()> {
    if !settings.flags.json {
        return Ok(());
    }
    let file = |change: &Change| {
        let file = paths::relative(&plan.home, &change.path);
        serde_json::json!({ "file": file, "action": change.action, "detail": change.detail })
    };
    let backups = install::backups(plan).into_iter().map(|path| path.display().to_string());
    ui::print_json(&serde_json::json!({
        "folder": plan.home.to_string_lossy(),
        "files": Vec::from_iter(changes.iter().map(file)),
        "backups": Vec::from_iter(backups),
        "verdict": verdict,
    }))
}
