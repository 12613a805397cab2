//! The GPUs that a HIP runtime sees, and the choice among them.

use std::cmp::Reverse;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shimforge_base::error::usage;
use shimforge_base::finding::{Finding, Severity};
use shimforge_base::process;
use shimforge_model::catalogue;
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::Stack;
use shimforge_model::routes::{Routes, Row};
use shimforge_model::sdk::Sdk;

use crate::probe;
use crate::probe::{Deadlines, Finished};
use crate::runner::Runner;

/// The variables that hide GPUs. HIP obeys the first if it is set, and otherwise the second. AMD's
/// OpenCL obeys the third.
pub(crate) const VISIBILITY: [&str; 3] =
    ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gpu {
    /// Its number when no variable hides any GPU.
    pub index: usize,
    pub name: String,
    pub gfx: String,
    pub integrated: bool,
    pub memory: u64,
    pub pci: String,
}

impl Gpu {
    pub fn target(&self) -> Option<Gfx> {
        self.gfx.parse().ok()
    }

    pub fn routes(&self, routes: &Routes) -> Option<Row> {
        Some(routes.row(self.target()?)).filter(|row| row.gemm.is_some())
    }

    fn is(&self, other: &Self) -> bool {
        (&self.pci, &self.name) == (&other.pci, &other.name)
    }

    pub fn is_reference(&self) -> bool {
        self.name.starts_with("shimforge reference device")
    }

    pub fn is_test_device(&self) -> bool {
        is_test_device(&self.name)
    }

    /// Its name and target, fit for a file's name.
    pub fn slug(&self) -> String {
        shimforge_rocm::tuned::slug(&format!("{} {}", self.name, self.gfx))
    }
}

/// Whether a GPU's name is that of a device in `testbed`, and so of no Radeon.
pub fn is_test_device(name: &str) -> bool {
    name.starts_with("shimforge ")
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.integrated { "integrated" } else { "discrete" };
        write!(f, "GPU {}: {}, {}, {kind}, PCI {}", self.index, self.name, self.gfx, self.pci)
    }
}

/// One HIP runtime, as a child process found it.
pub struct Runtime {
    pub path: PathBuf,
    pub version: Option<String>,
    pub gpus: Vec<Gpu>,
    pub probe: Finished,
    /// The probe's command, to ask again with some GPUs hidden.
    question: Command,
    deadlines: Deadlines,
}

/// How many device numbers past a GPU's own are tried, since adapters that HIP rejects take up
/// numbers.
const REJECTED_ADAPTERS: usize = 8;

impl Runtime {
    /// Runs the probe to list this runtime's GPUs. `emulated` is the GPU for the reference device,
    /// unless the user has chosen one.
    pub fn probe(
        runner: &Runner,
        stack: &Stack,
        sdk: Option<&Sdk>,
        path: &Path,
        emulated: Option<Gfx>,
        deadlines: Deadlines,
    ) -> Self {
        let mut command = runner.command(&stack.probe());
        command.args(["devices", "--hip"]).arg(runner.path(path));
        // Only Debian's runtime gets the library variables. Any other must load from its path
        // alone, as it does for an application.
        if let Some(sdk) = sdk.filter(|sdk| sdk.is_debian()) {
            command.envs(super::libraries::variables(runner, stack, sdk, path));
        }
        command.envs(emulated.map(|gfx| (super::REFERENCE_GFX, gfx.name())));
        for name in VISIBILITY {
            command.env_remove(name);
        }
        let probe = probe::run(copy_of(&command), deadlines);
        Self {
            path: path.to_owned(),
            version: probe.data["version"].as_str().map(Into::into),
            gpus: Vec::deserialize(&probe.data["gpus"]).unwrap_or_default(),
            probe,
            question: command,
            deadlines,
        }
    }

    /// The GPUs that a process sees when `HIP_VISIBLE_DEVICES` has this value, in its order.
    ///
    /// Only HIP can say. On Windows the variable filters without reordering, and its numbers count
    /// adapters that HIP then rejects (`rocclr/device/pal/paldevice.cpp` in AMD's CLR).
    fn seen_with(&self, value: &str) -> Vec<Gpu> {
        let mut command = copy_of(&self.question);
        command.env(VISIBILITY[0], value);
        let seen = Vec::<Gpu>::deserialize(&probe::run(command, self.deadlines).data["gpus"]);
        let known = |gpu: &Gpu| self.gpus.iter().find(|known| known.is(gpu)).cloned();
        seen.unwrap_or_default().iter().filter_map(known).collect()
    }

    /// The value of `HIP_VISIBLE_DEVICES` that makes this GPU the only visible one.
    fn value_for(&self, gpu: &Gpu) -> Option<String> {
        let mut values = (gpu.index..=gpu.index + REJECTED_ADAPTERS).map(|it| it.to_string());
        values.find(|value| matches!(&self.seen_with(value)[..], [only] if only.is(gpu)))
    }
}

fn copy_of(command: &Command) -> Command {
    let mut copy = Command::new(command.get_program());
    copy.args(command.get_args());
    process::set_variables(&mut copy, command.get_envs());
    copy
}

/// The GPUs that an application will see, in its order.
pub struct Choice {
    pub visible: Vec<Gpu>,
    /// The value of `HIP_VISIBLE_DEVICES` that a probe showed to select them. With one GPU there is
    /// none.
    pub variable: Option<String>,
    pub reason: String,
    pub findings: Vec<Finding>,
}

/// The visibility variable that HIP would obey, and its value.
fn inherited() -> Option<(&'static str, String)> {
    let set =
        |name| Some((name, std::env::var(name).ok().filter(|value| !value.trim().is_empty())?));
    VISIBILITY.into_iter().take(2).find_map(set)
}

/// Chooses the GPUs for an application: the one that `--gpu` names; else those of the inherited
/// variable, while it still names GPUs that work; else the best one. The runtime must have a GPU.
pub fn choose(runtime: &Runtime, routes: &Routes, asked: Option<&str>) -> Result<Choice> {
    let gpus = &runtime.gpus;
    let rank = |gpu: &&Gpu| {
        let row = gpu.routes(routes);
        (
            row.is_some(),
            !gpu.integrated,
            row.is_some_and(|row| row.rocblas),
            gpu.memory,
            Reverse(gpu.index),
        )
    };
    let best = gpus.iter().max_by_key(rank).expect("there is a GPU");
    let reason = match (gpus.len(), best.integrated) {
        (1, true) => "it is the only GPU, though integrated",
        (1, false) => "it is the only GPU",
        _ => "it is the best supported, and a discrete GPU goes before an integrated one",
    };
    let mut choice = Choice {
        visible: vec![best.clone()],
        variable: None,
        reason: reason.into(),
        findings: Vec::new(),
    };
    let listing = || gpus.iter().map(Gpu::to_string);

    if let Some(asked) = asked {
        let Some(gpu) = gpus.iter().filter(|gpu| answers_to(gpu, asked)).max_by_key(rank) else {
            let message =
                format!("--gpu {asked} matches no GPU\n{}", Vec::from_iter(listing()).join("\n"));
            return Err(usage(message, "give a number, a gfx, a PCI address or part of a name"));
        };
        (choice.visible, choice.reason) = (vec![gpu.clone()], "--gpu names it".into());
    } else if let Some((name, value)) = inherited() {
        let stale = |why: &str| {
            let message = format!("{name}={value} is stale: it names {why}");
            let next = format!("unset it; `shimforge run` uses GPU {} in its place", best.index);
            Severity::Warning.finding("stale-visible-devices", message, next).with(listing())
        };
        match runtime.seen_with(&value) {
            named if named.is_empty() => choice.findings.push(stale("a GPU that is not there")),
            named if named[0].routes(routes).is_none() && best.routes(routes).is_some() => {
                choice.findings.push(stale("a GPU that nothing has kernels for"));
            }
            named => {
                let is_sorted = value.split(',').map(|it| it.parse::<usize>().ok()).is_sorted();
                if named.len() > 1 && !is_sorted && named.is_sorted_by_key(|gpu| gpu.index) {
                    let message = format!(
                        "{name}={value} does not reorder the GPUs here, so device 0 is GPU {}",
                        named[0].index
                    );
                    let next = "name the GPU that you want with --gpu";
                    choice.findings.push(
                        Severity::Warning
                            .finding("unordered-devices", message, next)
                            .with(listing()),
                    );
                }
                if named[0].integrated && !best.integrated {
                    let message =
                        format!("{name}={value} picks the integrated GPU over a discrete one");
                    let next =
                        format!("if that is not meant, unset it or add --gpu {}", best.index);
                    choice.findings.push(
                        Severity::Warning.finding("integrated-gpu", message, next).with(listing()),
                    );
                }
                (choice.visible, choice.reason) = (named, format!("{name} names it"));
                choice.variable = Some(value).filter(|_| gpus.len() > 1);
            }
        }
    }

    if gpus.len() > 1 && choice.variable.is_none() {
        choice.variable = runtime.value_for(&choice.visible[0]);
        if choice.variable.is_none() {
            let message = format!(
                "no value of {} makes GPU {} the only visible one",
                VISIBILITY[0], choice.visible[0].index
            );
            let next = "disable the other GPUs in Device Manager";
            // The application will see every GPU, which works only if the chosen one comes first.
            let severity =
                if choice.visible[0].index == 0 { Severity::Warning } else { Severity::Fault };
            choice
                .findings
                .push(severity.finding("unselectable-gpu", message, next).with(listing()));
            (choice.visible, choice.reason) = (gpus.clone(), "HIP lists it first".into());
        }
    }
    choice.findings.extend(missing_kernels(&choice.visible[0], routes)?);
    Ok(choice)
}

/// A fault if nothing has kernels for this GPU. A warning if only the SDK has, since a shim with a
/// code object of its own cannot use those.
fn missing_kernels(gpu: &Gpu, routes: &Routes) -> Result<Option<Finding>> {
    let gfx = &gpu.gfx;
    let shims = catalogue::load()?.shims.iter().filter(|shim| shim.kernels.is_some());
    let titles = Vec::from_iter(shims.map(|shim| shim.title.as_str())).join(" or ");
    let (severity, kind, message) = match gpu.routes(routes) {
        None => {
            let message = format!("neither the SDK nor the stack has kernels for {gfx}");
            (Severity::Fault, "no-kernels", message)
        }
        // Before the first build there are no kernels of ours for any GPU.
        Some(row) if row.own || routes.own.is_empty() || titles.is_empty() => return Ok(None),
        Some(_) => {
            let message =
                format!("the stack has no kernels for {gfx}, so {titles} cannot run on it");
            (Severity::Warning, "no-own-kernels", message)
        }
    };
    let next = format!("run `cargo xtask port {gfx}`, or build with --gfx {gfx}");
    Ok(Some(severity.finding(kind, message, next).with([gpu.to_string()])))
}

fn answers_to(gpu: &Gpu, asked: &str) -> bool {
    let asked = asked.trim().to_lowercase();
    match asked.parse::<usize>() {
        Ok(index) if index < 100 => index == gpu.index,
        _ if asked.parse::<Gfx>().is_ok() && gpu.target() == asked.parse().ok() => true,
        _ => !asked.is_empty() && (gpu.pci == asked || gpu.name.to_lowercase().contains(&asked)),
    }
}

impl Choice {
    /// Which of the machine's GPUs is which of the application's devices.
    pub fn mapping(&self, gpus: &[Gpu]) -> Vec<String> {
        let line = |gpu: &Gpu| match self.visible.iter().position(|seen| seen.index == gpu.index) {
            Some(0) => format!("{gpu} -> device 0, because {}", self.reason),
            Some(device) => format!("{gpu} -> device {device}"),
            None => format!("{gpu} -> hidden"),
        };
        gpus.iter().map(line).collect()
    }
}

/// A warning about `HSA_OVERRIDE_GFX_VERSION`. Linux guides recommend it for unsupported cards, but
/// it does nothing on Windows.
pub(crate) fn override_warning(stack_is_windows: bool) -> Option<Finding> {
    let value = std::env::var("HSA_OVERRIDE_GFX_VERSION").ok().filter(|_| stack_is_windows)?;
    Some(Severity::Warning.finding(
        "gfx-override",
        format!("HSA_OVERRIDE_GFX_VERSION={value} does nothing on Windows"),
        "unset it; for a GPU that the SDK lacks, the stack's own kernels serve (`cargo xtask port \
         GFX`)",
    ))
}
