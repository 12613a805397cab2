//! `doctor APP`: whether an application can run on the stack, and if not, why.

mod by_name;
mod context;
mod coverage;
mod cuda;
mod kernels;
mod problems;
mod report;
mod search;
mod start;
mod subject;
mod verdict;
mod wrappers;

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use shimforge_base::error::{self, Advise, usage};
use shimforge_base::finding::{Finding, Severity};
use shimforge_binary::dll_vendor::Maker;
use shimforge_binary::loader::{Closure, Loader, Module, Search};
use shimforge_model::python::Environment;

pub use self::context::Context;
pub(crate) use self::problems::same_contents;
pub use self::report::Report;
use self::report::{FileRow, Load, ModuleRow};
use self::subject::Root;
use self::verdict::Judgement;
pub use self::verdict::Verdict;
use crate::app::{Application, WHAT_TO_NAME, fork, is_program};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    Plain,
    Python,
    Run,
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Plain => "plain",
            Self::Python => "Python 3.8+",
            Self::Run => "shimforge run",
        })
    }
}

/// The simulated load of one file under one search order.
struct Attempt {
    order: Order,
    /// Whether the file is really loaded with this search order, so that a failure is a fault.
    decides: bool,
    search: Search,
    closure: Closure,
}

/// `stack` is left out, should it lie inside the application.
pub fn examine(given: &Path, stack: &Path, context: &Context) -> Result<Report> {
    let is_file = given.is_file() && Environment::at(given).is_none();
    let mut loader = Loader::default();
    if is_file {
        loader.read(given).hint(WHAT_TO_NAME)?;
    }
    let application = if is_file && !is_program(given) {
        let beside = Search::only(&Vec::from_iter(given.parent().map(Path::to_owned)));
        let modules = loader.walk(given, &beside)?.modules;
        Application::of_library(
            modules.iter().map(|it| it.path.clone()).collect(),
            context.catalogue,
        )?
    } else {
        Application::find(given, Some(stack), context.catalogue)?
    };
    if application.scan.images.is_empty() {
        let message = format!("{} holds no program or DLL", given.display());
        return Err(usage(message, WHAT_TO_NAME));
    }
    judge(given, &application, context)
}

pub fn judge(given: &Path, application: &Application, context: &Context) -> Result<Report> {
    let (mut loader, mut judgement) = (Loader::default(), Judgement::default());
    let only = Some(given).filter(|it| it.is_file() && Environment::at(it).is_none());
    let mut roots = subject::roots(application, only, context, &mut loader);
    let by_name = by_name::locate(application, context, &mut loader, &mut judgement);
    for root in by_name {
        if roots.iter().all(|known| known.path != root.path) {
            roots.push(root);
        }
    }
    // Those that the application needs come first.
    roots.sort_by_key(|root| root.is_optional);
    let (mut files, mut loads, mut needed) = (Vec::new(), Vec::new(), 0);
    for root in roots {
        match attempts(&root, context, &mut loader) {
            // A package may carry programs for other processors, as pip does its launchers.
            Ok(attempts)
                if root.path != given && !attempts[0].closure.modules[0].parsed.image.is_x64() =>
            {
                let mut sweepers = application.clients().filter(|client| client.sweeps(&root.path));
                judgement.findings.extend(sweepers.next().map(|client| {
                    let (file, title) = (root.path.display(), client.title());
                    let message = format!(
                        "{file} is built for another processor, and {title} loads every DLL there"
                    );
                    Severity::Fault.finding(
                        "unusable-library",
                        message,
                        "move it out of that folder",
                    )
                }));
            }
            Ok(attempts) => {
                let orders = attempts.iter().map(|it| (it.order, Load::of(it))).collect();
                files.push(FileRow { path: root.path, orders });
                loads.push(attempts);
                needed += usize::from(!root.is_optional);
            }
            Err(why) => judgement.add(Severity::Fault.finding(
                "unusable-library",
                error::one_line(&why),
                "install the package that it came with again",
            )),
        }
    }
    let mut modules = distinct_modules(&loads, &loader);
    let mixed = cuda::mixed_runtimes(&modules);
    modules.sort_by_key(|module| &module.path);

    let install = application.install_command();
    let leftovers = modules
        .iter()
        .map(|it| &it.path)
        .chain(application.scan.images.iter().filter(|_| only.is_none()));
    let mut leftovers =
        Vec::from_iter(leftovers.filter(|it| fork::is_leftover(it, context.catalogue)).cloned());
    leftovers.sort();
    leftovers.dedup();
    problems::explain(
        loads.split_at(needed),
        &leftovers,
        application,
        context,
        &mut loader,
        &mut judgement,
    );
    let clients = kernels::judge(application, &modules, context, &mut judgement)?;
    coverage::judge(application, context, &mut loader, &mut judgement)?;
    let genuine =
        Vec::from_iter(modules.iter().copied().filter(|it| !leftovers.contains(&it.path)));
    for shim in &context.catalogue.shims {
        match &shim.wraps {
            Some(fault) => wrappers::judge(
                shim,
                fault,
                &genuine,
                &leftovers,
                application,
                &mut loader,
                &mut judgement,
            ),
            None => judgement.findings.extend(cuda::foreign(
                shim,
                &genuine,
                &install,
                context,
                &mut loader,
            )),
        }
    }
    start::judge(application, context, &mut judgement);
    unfit(application, &mut judgement);
    let findings = &mut judgement.findings;
    findings.extend(fork::finding(&leftovers, &install));
    findings.extend(problems::hidden_copies(&modules, context));
    findings.extend(mixed);
    findings.extend(cuda::other_hipblas(&loads, loader.key("hipblas.dll")));
    findings.extend(of_the_whole(application, context));
    let beside = modules.iter().filter(|module| !module.path.starts_with(context.windows()));
    let unsigned = beside.filter(|module| !module.parsed.image.has_signature);
    findings.extend(super::unsigned(
        unsigned.map(|module| module.name()).collect(),
        context.host.blocks_unsigned,
    ));

    let row = |module: &&Module| ModuleRow {
        path: module.path.clone(),
        signed: module.parsed.image.has_signature,
        hides: module.hidden.clone(),
    };
    let replaceable = |module: &&Module| -> Option<(PathBuf, bool)> {
        let ours =
            context.in_stack(&module.name()).filter(|_| context.is_in_a_stack(&module.name()))?;
        let is_ours =
            same_contents(&ours, &module.path) || Maker::of(&module.path) == Maker::Shimforge;
        Some((module.path.clone(), is_ours))
    };
    Ok(Report {
        subject: given.to_owned(),
        clients,
        files,
        modules: modules.iter().map(row).collect(),
        replaceable: modules.iter().filter_map(replaceable).collect(),
        verdict: Verdict::of(&judgement, application, context.describe()),
        findings: judgement.findings,
    })
}

/// A package that cannot be served stops the application, unless that has other clients and can do
/// without this one.
fn unfit(application: &Application, judgement: &mut Judgement) {
    let has = |name: &String| application.clients().any(|client| client.name == *name);
    let can_do_without = application.clients().next().is_some()
        && application.scan.default_uses.iter().all(|it| has(&it.client));
    for finding in application.parts.iter().flat_map(|part| part.unfit.clone()) {
        match finding.is_fault() && can_do_without {
            true => {
                let feature = format!("the GPU in one package, since {}", finding.message);
                judgement.lose(Finding { severity: Severity::Warning, ..finding }, feature);
            }
            false => judgement.add(finding),
        }
    }
}

/// The findings about the application as a whole, and about the machine that it is to run on.
fn of_the_whole(application: &Application, context: &Context) -> Vec<Finding> {
    let mut findings = Vec::new();
    if application.clients().next().is_none() {
        return findings;
    }
    findings.extend(application.scan.zludas.iter().map(|folder| {
        Severity::Warning.finding(
            "other-zluda",
            format!("{} holds another ZLUDA, which cannot work beside ours", folder.display()),
            "start the application without its own option for ZLUDA, and move that folder out of \
             it",
        )
    }));
    let needs_driver = application.clients().any(|client| client.needs_driver());
    findings.extend(context.gfx.iter().filter(|gfx| needs_driver && !gfx.is_rdna()).map(|gfx| {
        Severity::Fault.finding(
            "unsupported-gpu",
            format!("ZLUDA compiles kernels only for RDNA GPUs, and {gfx} is not one"),
            "use an RX 5000 or a later card, or the application's own Vulkan or DirectML build",
        )
    }));
    if !start::has_own_sdk(application) {
        findings.extend(super::sdk::bad_hip_path());
    }
    match &context.sdk {
        Some(sdk) => findings.extend(super::sdk::missing_libraries(sdk, &context.machine)),
        None if cfg!(windows) && !context.host.wine => {
            findings.push(super::sdk::none(Severity::Fault))
        }
        None => {}
    }
    findings
}

/// Each file that the loads bring in, once, with the copies that it hides in any of them.
fn distinct_modules<'a>(loads: &'a [Vec<Attempt>], loader: &Loader) -> Vec<&'a Module> {
    let (mut modules, mut places) = (Vec::<&Module>::new(), HashMap::new());
    let mut is_met = vec![false; loader.ids()];
    for attempt in loads.iter().flatten().filter(|attempt| attempt.decides) {
        for module in &attempt.closure.modules {
            if std::mem::replace(&mut is_met[module.id], true) {
                continue;
            }
            let place = *places.entry(&module.path).or_insert(modules.len());
            match modules.get_mut(place) {
                None => modules.push(module),
                Some(kept) if kept.hidden.is_empty() => *kept = module,
                Some(_) => {}
            }
        }
    }
    modules
}

/// Simulates loading a file under each search order that applies.
fn attempts(root: &Root, context: &Context, loader: &mut Loader) -> Result<Vec<Attempt>> {
    let attempt = |(order, decides, search)| {
        Ok(Attempt { closure: loader.walk(&root.path, &search)?, order, decides, search })
    };
    root.searches.orders(&root.path, context).into_iter().map(attempt).collect()
}
