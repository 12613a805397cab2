//! `doctor`: the driver, the GPUs, the SDKs, the stack and the build tools.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use shimforge_base::finding::{Finding, Severity};
use shimforge_base::host::Host;
use shimforge_base::{error, ui};
use shimforge_binary::loader::{Loader, Machine};
use shimforge_build::preflight::Need;
use shimforge_build::{preflight, provision};
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::manifest::Manifest;
use shimforge_model::routes::Routes;
use shimforge_model::sdk::Sdk;
use shimforge_model::settings::Settings;
use shimforge_model::{routes, sdk};

use super::runtimes::{self, Copy};
use crate::launch;
use crate::launch::gpu::{Gpu, Runtime};
use crate::launch::{gpu, zluda};
use crate::probe::Deadlines;
use crate::runner::Runner;

#[derive(Default, Serialize)]
pub struct Report {
    host: Host,
    stack: Option<StackRow>,
    /// The chosen one comes first.
    sdks: Vec<Sdk>,
    chosen_sdk: Option<PathBuf>,
    runtimes: Vec<Copy>,
    gpus: Vec<Gpu>,
    /// The numbers of the GPUs that `run` would show to an application.
    visible: Vec<usize>,
    /// The value of `HIP_VISIBLE_DEVICES` that gives them, if one is needed.
    visible_devices: Option<String>,
    #[serde(skip)]
    mapping: Vec<String>,
    routes: Vec<routes::Row>,
    tools: Vec<preflight::ToolStatus>,
    #[serde(skip)]
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
struct StackRow {
    path: PathBuf,
    target: Platform,
    version: String,
    zluda: bool,
}

pub fn examine(settings: &Settings, machine: &Machine, deadlines: Deadlines) -> Result<Report> {
    let mut report = Report { host: Host::here(), ..Report::default() };
    let built = report.stack(settings)?;
    let stack = built.as_ref().map(|(stack, _)| stack);
    let target = stack.map_or(settings.target, |stack| stack.target);
    let native = target == Platform::HOST && !report.host.wine;

    let chosen = provision::for_stack(settings.sdk_request(), stack.unwrap_or(&settings.stack()))?;
    report.sdks(chosen.as_ref(), native && target == Platform::Windows);
    report.runtimes = runtimes::find(machine, chosen.as_ref(), &report.sdks);
    let working = report.probe(settings, built.as_ref(), chosen.as_ref(), deadlines);
    // Debian's SDK is meant for the reference device, so finding no GPU is not a fault.
    let is_debian = chosen.as_ref().is_some_and(Sdk::is_debian);
    let missing =
        chosen.as_ref().map(|sdk| super::sdk::missing_libraries(sdk, machine)).unwrap_or_default();
    // A runtime that lacks a DLL finds no GPU, and no other advice would help it.
    let is_explained = |finding: &Finding| match &*finding.kind {
        "no-gpu" => is_debian || !missing.is_empty(),
        "runtime-mismatch" | "runtime-fault" => !missing.is_empty(),
        _ => false,
    };
    let findings = runtimes::judge(&report.runtimes, native).into_iter();
    report.findings.extend(findings.filter(|finding| !is_explained(finding)));
    report.findings.extend(missing);

    let mut routes = Routes::of(chosen.as_ref(), stack);
    if stack.is_none() {
        // Before a build, the table shows what it will give.
        routes.own.extend(&settings.gfx);
    }
    report.gpus(working, &routes, native && target == Platform::Windows)?;
    report.findings.extend(gpu::override_warning(target == Platform::Windows));
    let cards = report.host.adapters.iter().filter_map(|adapter| Gfx::of_card(&adapter.name));
    let present: BTreeSet<Gfx> = report.gpus.iter().filter_map(Gpu::target).chain(cards).collect();
    let listed = if settings.flags.gfx.is_some() {
        BTreeSet::from_iter(settings.gfx.clone())
    } else {
        routes.own.clone()
    };
    report.routes = listed.union(&present).map(|&gfx| routes.row(gfx)).collect();
    if let Some(sdk) = &chosen {
        report.sdk_contents(sdk, stack, &Vec::from_iter(present));
    }
    report.tools(settings, target, chosen.as_ref(), built.is_some());
    Ok(report)
}

impl Report {
    fn stack(&mut self, settings: &Settings) -> Result<Option<(Stack, Manifest)>> {
        let (stack, manifest) = match shimforge_build::stage::built(&settings.stack()) {
            Ok(built) => built,
            Err(why) => {
                let severity = if settings.stack().manifest().exists() {
                    Severity::Fault
                } else {
                    Severity::Note
                };
                let (causes, hints) = error::describe(&why);
                self.findings.push(severity.finding(
                    "no-stack",
                    causes.join(": "),
                    hints.join("; "),
                ));
                return Ok(None);
            }
        };
        self.findings.extend(launch::damage(&stack, &manifest)?);
        let mut loader = Loader::default();
        let is_unsigned = |path: &&str| {
            loader.read(&stack.root.join(path)).is_ok_and(|read| !read.image.has_signature)
        };
        let unsigned = manifest.files.iter().map(|entry| &*entry.path).filter(is_unsigned);
        self.findings
            .extend(super::unsigned(unsigned.map(Into::into).collect(), self.host.blocks_unsigned));
        self.stack = Some(StackRow {
            path: stack.root.clone(),
            target: stack.target,
            version: manifest.shimforge.clone(),
            zluda: manifest.inputs.zluda.is_some(),
        });
        Ok(Some((stack, manifest)))
    }

    fn sdks(&mut self, chosen: Option<&Sdk>, needed: bool) {
        let canonical = |sdk: &Sdk| dunce::canonicalize(&sdk.root).ok();
        let found = sdk::discover().into_iter().map(|candidate| {
            let root = if candidate.is_wheels() {
                candidate.folder.join("_rocm_sdk_core")
            } else {
                candidate.folder
            };
            Sdk::inspect(&root, candidate.reason)
        });
        let others =
            found.filter(|other| chosen.is_none_or(|chosen| canonical(chosen) != canonical(other)));
        self.sdks = chosen.cloned().into_iter().chain(others).collect();
        self.chosen_sdk = chosen.map(|sdk| sdk.root.clone());

        let named = shimforge_base::paths::from_env("HIP_PATH");
        let candidate = named.as_ref().and_then(|folder| sdk::Candidate::at(folder, ""));
        self.findings.extend(super::sdk::bad_hip_path());
        let Some(chosen) = chosen else {
            return self.findings.push(super::sdk::none(if needed {
                Severity::Fault
            } else {
                Severity::Note
            }));
        };
        // These are the SDKs that a program would find if it were started without `run`.
        let rivals = [("HIP_PATH", candidate), ("PATH", sdk::on_path().into_iter().next())];
        for (variable, rival) in
            rivals.into_iter().filter_map(|(variable, rival)| Some((variable, rival?)))
        {
            if !rival.is_wheels() && dunce::canonicalize(&rival.folder).ok() != canonical(chosen) {
                let message = format!("{variable} leads to another SDK than the chosen one");
                let next = format!(
                    "point {variable} at the chosen SDK, or start programs with `shimforge run`, \
                     which sets it"
                );
                let evidence = [
                    format!("chosen: {}, because {}", chosen.root.display(), chosen.reason),
                    format!("{variable}: {}", rival.folder.display()),
                ];
                self.findings.push(
                    Severity::Warning.finding("sdk-disagreement", message, next).with(evidence),
                );
            }
        }
    }

    /// Probes each HIP runtime in its own process, so that a crash or a hang affects no other.
    /// Returns the first that has a GPU. The chosen SDK's runtime is tried first.
    fn probe(
        &mut self,
        settings: &Settings,
        built: Option<&(Stack, Manifest)>,
        sdk: Option<&Sdk>,
        deadlines: Deadlines,
    ) -> Option<Runtime> {
        if self.runtimes.is_empty() {
            return None;
        }
        let mut working = None;
        let runner = match built {
            Some((stack, _)) => Runner::new(settings, stack).map_err(|why| error::one_line(&why)),
            None => Err("the probe comes with a built stack".to_owned()),
        };
        for copy in &mut self.runtimes {
            match (&runner, built) {
                (Ok(runner), Some((stack, manifest))) if is_for(copy, stack.target) => {
                    let _progress = ui::Progress::spinner(&copy.path.display().to_string());
                    let emulated = launch::reference_gfx(manifest, &settings.gfx);
                    let sdk = sdk.filter(|_| copy.chosen);
                    let runtime =
                        Runtime::probe(runner, stack, sdk, &copy.path, emulated, deadlines);
                    copy.record(&runtime);
                    working = working.or(Some(runtime).filter(|runtime| !runtime.gpus.is_empty()));
                }
                (Ok(_), _) => "the stack is for another system".clone_into(&mut copy.detail),
                (Err(reason), _) => reason.clone_into(&mut copy.detail),
            }
        }
        working
    }

    fn gpus(&mut self, runtime: Option<Runtime>, routes: &Routes, on_windows: bool) -> Result<()> {
        if on_windows && !self.host.adapters.iter().any(|adapter| adapter.is_amd) {
            let next = "install AMD Software: Adrenalin Edition";
            self.findings.push(Severity::Fault.finding(
                "no-driver",
                "Windows lists no AMD graphics driver",
                next,
            ));
        }
        if let Some(runtime) = runtime {
            let choice = gpu::choose(&runtime, routes, None)?;
            self.gpus = runtime.gpus;
            self.visible_devices.clone_from(&choice.variable);
            self.mapping = choice.mapping(&self.gpus);
            self.mapping.extend(
                choice.variable.map(|value| format!("with {}={value}", gpu::VISIBILITY[0])),
            );
            self.visible = choice.visible.iter().map(|gpu| gpu.index).collect();
            self.findings.extend(choice.findings);
        }
        Ok(())
    }

    fn sdk_contents(&mut self, sdk: &Sdk, stack: Option<&Stack>, present: &[Gfx]) {
        if let Some(fault) = sdk.too_old() {
            return self.findings.push(fault);
        }
        for warning in sdk::warnings(sdk, present) {
            let (message, next) = warning
                .rsplit_once("; ")
                .unwrap_or((&warning, "nothing; `shimforge smoke` checks them"));
            self.findings.push(Severity::Warning.finding("sdk-support", message, next));
        }
        if launch::runtime_of(sdk).is_none() {
            let message = format!("the SDK in {} has no HIP runtime", sdk.root.display());
            self.findings.push(Severity::Fault.finding(
                "no-runtime",
                message,
                "install or fetch the SDK again",
            ));
        }
        if let Some(stack) = stack.filter(|stack| zluda::launcher(stack).is_some()) {
            self.findings.extend(zluda::dialogs_later(stack, sdk));
        }
    }

    /// Checks the build tools. A built stack runs without them, so they are then only a note.
    fn tools(&mut self, settings: &Settings, target: Platform, sdk: Option<&Sdk>, has_stack: bool) {
        let needs = [Need::to_build(target), Need::CMAKE.into(), Need::to_run(target)].concat();
        self.tools = preflight::survey(&settings.config, sdk, &needs);
        let missing: Vec<_> = self.tools.iter().filter(|tool| tool.problem.is_some()).collect();
        if !missing.is_empty() {
            let severity = if has_stack { Severity::Note } else { Severity::Fault };
            let line = |tool: &&preflight::ToolStatus| {
                format!(
                    "{}: {}",
                    tool.tool,
                    tool.remedy.as_deref().unwrap_or("see docs/building.md")
                )
            };
            let finding = severity.finding(
                "missing-tools",
                "tools that a build needs are missing",
                "`cargo xtask --install-tools` installs them",
            );
            self.findings.push(finding.with(missing.iter().map(line)));
        }
    }
}

fn is_for(copy: &Copy, target: Platform) -> bool {
    copy.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("dll"))
        == (target == Platform::Windows)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut section = |title: &str, rows: Vec<Vec<String>>| {
            let body = if rows.is_empty() { "none found".to_owned() } else { ui::table(&rows) };
            writeln!(f, "{title}\n  {}", body.replace('\n', "\n  "))
        };
        let lines = |text: &[String]| text.iter().map(|line| vec![line.clone()]).collect();
        section("System", vec![vec![self.host.system.clone()]])?;
        let driver = |adapter: &shimforge_base::host::Adapter| {
            vec![adapter.name.clone(), adapter.driver.clone()]
        };
        section("Driver", self.host.adapters.iter().map(driver).collect())?;
        section("GPUs", lines(&self.mapping))?;
        let sdk = |sdk: &Sdk| {
            let mark = if Some(&sdk.root) == self.chosen_sdk.as_ref() { "chosen" } else { "" };
            vec![mark.into(), sdk.title(), sdk.root.display().to_string(), sdk.reason.clone()]
        };
        let order = "SDKs (in order: --sdk, the stack's, HIP_PATH, ROCM_PATH, Python's, newest \
            installed, PATH)";
        section(order, self.sdks.iter().map(sdk).collect())?;
        let runtime = |copy: &Copy| {
            let role = match (copy.chosen, copy.wins_search) {
                (true, _) => "chosen",
                (false, true) => "wins a search",
                (false, false) => "hidden",
            };
            vec![role.into(), copy.path.display().to_string(), copy.result()]
        };
        section("HIP runtimes", self.runtimes.iter().map(runtime).collect())?;
        let stack = |stack: &StackRow| {
            let zluda = if stack.zluda { "with" } else { "without" };
            vec![
                stack.path.display().to_string(),
                format!("{} for {}, {zluda} ZLUDA", stack.version, stack.target),
            ]
        };
        section("Stack", self.stack.iter().map(stack).collect())?;
        section("Routes", vec![vec![routes::table(&self.routes)]])?;
        let tool = |tool: &preflight::ToolStatus| {
            let found = tool.path.as_ref().map(|path| path.display().to_string());
            vec![tool.tool.clone(), found.or(tool.problem.clone()).unwrap_or_default()]
        };
        section("Build tools", self.tools.iter().map(tool).collect())
    }
}
