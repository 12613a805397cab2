//! Turns the loader's problems into findings: one for each library at fault, with how to fix it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use shimforge_base::digest::Sha256;
use shimforge_base::finding::{Finding, Severity};
use shimforge_base::paths;
use shimforge_binary::loader::{Bound, Cause, Loader, Module, Problem, Role, Search, When, system};
use shimforge_model::libraries;

use super::{Attempt, Context, Judgement, Order, by_name, cuda};
use crate::app::{Application, lower_name};

/// A set of the files that were asked about, by their indices.
#[derive(Clone)]
struct Files(Vec<u64>);

/// All the loads that reach one import table, or one broken library.
struct Meetings<'a, T> {
    /// The occurrence to report, which has the most serious problem and the shortest import chain:
    /// a file's attempts, the attempt in question, and the import table or problem that it reached.
    example: (&'a [Attempt], &'a Attempt, T),
    /// The example's [`When`], its import depth, and its order of discovery. The lowest is
    /// reported.
    rank: (When, usize, usize),
    files: Files,
}

type Group<'a> = Meetings<'a, Problem<'a>>;

/// Groups the loads by import table, so that a table's problems are read once, however many files
/// lead to it.
fn tables<'a>(loads: &'a [Vec<Attempt>], loader: &Loader) -> Vec<Meetings<'a, &'a Bound>> {
    let mut tables = Vec::from_iter((0..loader.ids()).map(|_| None));
    let mut count = 0;
    for (file, attempts) in loads.iter().enumerate() {
        for attempt in attempts.iter().filter(|attempt| attempt.decides) {
            for bound in &attempt.closure.bound {
                count += 1;
                let rank = (bound.when, attempt.closure.modules[bound.module].depth, count);
                let example = (&**attempts, attempt, bound);
                let table = tables[bound.binding.id].get_or_insert_with(|| Meetings {
                    example,
                    rank,
                    files: Files(vec![0; loads.len().div_ceil(64)]),
                });
                if rank < table.rank {
                    (table.example, table.rank) = (example, rank);
                }
                table.files.0[file / 64] |= 1 << (file % 64);
            }
        }
    }
    tables.into_iter().flatten().collect()
}

/// The loads are those that the application needs, and those that it can do without. What
/// `leftovers` lack does not matter, nor what a library lacks that `install` replaces.
pub(super) fn explain(
    (needed, optional): (&[Vec<Attempt>], &[Vec<Attempt>]),
    leftovers: &[PathBuf],
    application: &Application,
    context: &Context,
    loader: &mut Loader,
    judgement: &mut Judgement,
) {
    let is_moot = |importer: &Path, library: &str| {
        let name = lower_name(importer);
        let is_stacks = || context.in_stack(&name).is_some_and(|it| same_contents(&it, importer));
        // ZLUDA finds AMD's libraries by itself, through HIP_PATH.
        context.is_in_a_stack(&name) && (libraries::is_amds(library) || !is_stacks())
            || leftovers.iter().any(|it| it == importer)
    };
    judgement.findings.extend(findings(needed, &is_moot, application, context, loader));
    for finding in findings(optional, &is_moot, application, context, loader) {
        if judgement.findings.iter().any(|known| known.message == finding.message) {
            continue;
        } else if finding.is_fault() {
            let feature = format!("an extension, since {}", finding.message);
            judgement.lose(Finding { severity: Severity::Warning, ..finding }, feature);
        } else {
            judgement.add(finding);
        }
    }
}

fn findings(
    loads: &[Vec<Attempt>],
    is_moot: &dyn Fn(&Path, &str) -> bool,
    application: &Application,
    context: &Context,
    loader: &mut Loader,
) -> Vec<Finding> {
    let mut groups = BTreeMap::<_, Group>::new();
    let mut assumed = BTreeSet::new();
    for Meetings { example: (attempts, attempt, bound), rank, files } in tables(loads, loader) {
        assumed.extend(bound.binding.assumed.iter().cloned());
        for problem in attempt.closure.problems_of(bound) {
            // Missing symbols are reported for each importer, but a missing file only once.
            let importer = &attempt.closure.modules[problem.importer];
            if is_moot(&importer.path, problem.library) {
                continue;
            }
            let own = matches!(problem.cause, Cause::Symbols { .. }).then_some(&importer.path);
            let key = (problem.library.to_lowercase(), problem.cause.code(), own);
            let (example, rank) = ((attempts, attempt, problem), (rank.0, importer.depth, rank.2));
            let group =
                groups.entry(key).or_insert_with(|| Group { example, rank, files: files.clone() });
            if rank < group.rank {
                (group.example, group.rank) = (example, rank);
            }
            group.files.0.iter_mut().zip(&files.0).for_each(|(word, more)| *word |= more);
        }
    }
    // Many libraries go missing from the same folders, which are listed once.
    let mut listed = BTreeSet::new();
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| group.example.2.when);
    let mut findings: Vec<_> = groups
        .iter()
        .map(|group| group.finding(application, context, loader, &mut listed))
        .collect();

    if !assumed.is_empty() {
        findings.push(Severity::Note.finding(
            "assumed-runtime",
            format!("taken to be installed: {}", Vec::from_iter(assumed).join(", ")),
            "they come with Microsoft's Visual C++ Redistributable; --windows DIR checks a real \
             System32",
        ));
    }
    findings
}

impl Group<'_> {
    fn finding(
        &self,
        application: &Application,
        context: &Context,
        loader: &mut Loader,
        listed: &mut BTreeSet<String>,
    ) -> Finding {
        let (attempts, attempt, problem) = &self.example;
        let (failing, working): (Vec<_>, Vec<_>) =
            attempts.iter().partition(|attempt| attempt.closure.fails_on(problem.library));
        let failing: Vec<_> =
            failing.into_iter().filter(|attempt| attempt.order != Order::Run).collect();
        let orders: Vec<_> = failing.iter().map(|attempt| attempt.order.to_string()).collect();
        let (code, orders) = (problem.cause.code(), orders.join(" and the "));
        let (severity, effect) = match problem.when {
            When::Load => {
                (Severity::Fault, format!("error {code} under the {orders} search order"))
            }
            When::Lookup => {
                (Severity::Fault, "the file loads, but not the exports that it forwards".into())
            }
            When::Call => (
                Severity::Warning,
                "a delay import: the file loads, and fails at the first call".into(),
            ),
        };
        let mut evidence =
            vec![effect, format!("chain: {}", attempt.closure.chain(problem).join(" -> "))];
        let files: u32 = self.files.0.iter().map(|word| word.count_ones()).sum();
        if files > 1 {
            evidence.push(format!("{files} files need it"));
        }
        let (kind, next) = match problem.cause {
            Cause::Missing => {
                for attempt in failing.iter().filter(|attempt| attempt.decides) {
                    let lines = searched(attempt.order, &attempt.search);
                    if listed.insert(lines.concat()) {
                        evidence.extend(lines);
                    }
                }
                (
                    "missing-library",
                    where_to_get(self.example, &working, application, context, loader),
                )
            }
            Cause::Unusable { path, .. } => {
                ("unusable-library", format!("replace {} with a whole 64-bit copy", path.display()))
            }
            Cause::Symbols { provider, .. } => {
                let symbols = attempt.closure.lacking(problem);
                let mut complete = provider.hidden.iter().filter(|path| {
                    loader
                        .read(path)
                        .is_ok_and(|copy| symbols.iter().all(|symbol| copy.exports(symbol)))
                });
                let next = match complete.next() {
                    Some(copy) => {
                        format!("{} has them, but is hidden: put its folder first", copy.display())
                    }
                    None if provider.name().to_lowercase().contains("hipblas") => bridge(attempt),
                    None if context
                        .in_stack(&provider.name())
                        .is_some_and(|it| same_contents(&it, &provider.path)) =>
                    {
                        cuda::TOO_NEW.into()
                    }
                    None => format!(
                        "get the version of {} that the importer was built for",
                        provider.name()
                    ),
                };
                ("missing-symbol", next)
            }
        };
        severity.finding(kind, attempt.closure.describe(problem), next).with(evidence)
    }
}

fn searched(order: Order, search: &Search) -> Vec<String> {
    let place = |place: &shimforge_binary::loader::Place| match &place.folder {
        Some(folder) => format!("  {} ({})", folder.display(), place.role.describe()),
        None => "  System32 (not searched; --windows DIR names a Windows folder)".to_owned(),
    };
    [format!("searched, in the {order} order:")]
        .into_iter()
        .chain(search.places.iter().map(place))
        .collect()
}

fn bridge(attempt: &Attempt) -> String {
    let file = paths::quoted(&attempt.closure.modules[0].path);
    format!("run `shimforge abi {file}`, which checks the ABI and writes a forwarder")
}

fn where_to_get(
    (_, attempt, problem): (&[Attempt], &Attempt, Problem),
    working: &[&Attempt],
    application: &Application,
    context: &Context,
    loader: &mut Loader,
) -> String {
    let name = problem.library.to_lowercase();
    let plain = working.iter().find(|other| other.order == Order::Plain);
    let places = plain.into_iter().flat_map(|plain| &plain.search.places);
    let mut places =
        places.filter(|place| matches!(place.role, Role::Path | Role::Current | Role::Windows));
    let mut has =
        |folder: Option<&Path>, name: &str| folder.is_some_and(|f| loader.find(f, name).is_some());
    if let Some(place) = places.find(|place| has(place.folder.as_deref(), &name)) {
        let (folder, role) = (place.folder.clone().unwrap_or_default(), place.role.describe());
        let folder = folder.display();
        return format!(
            "it is in {folder}, reached only through {role}, which Python 3.8+ ignores; call \
             os.add_dll_directory on that folder before the import, and give it to --dll-dir here"
        );
    }
    if context.is_cuda_library(&name) {
        let importer = &attempt.closure.modules[problem.importer].path;
        let user = application.clients_by_part().find(|(_, client)| client.owns(importer));
        return by_name::where_to_get(&name, user, application, context);
    }
    if has(context.stack.as_deref(), &name) {
        return format!("the stack has it: run {}", application.install_command());
    }
    if let Some(sdk) = context.sdk_bin.as_deref().filter(|sdk| has(Some(sdk), &name)) {
        return format!(
            "the SDK has it in {}: put that on PATH, as `shimforge run` does; Python needs \
             os.add_dll_directory, which --dll-dir stands for here",
            sdk.display()
        );
    }
    let other_name = name.strip_prefix("lib").map_or_else(|| format!("lib{name}"), str::to_owned);
    if name.contains("hipblas") && has(context.sdk_bin.as_deref(), &other_name) {
        return format!("the SDK calls it {other_name}; {}", bridge(attempt));
    }
    if let Some(major) = shimforge_build::abi::runtime_major(&name) {
        return format!("install an SDK with HIP {major}, and name it with --sdk or HIP_PATH");
    }
    if name.contains("hipblas") {
        bridge(attempt)
    } else if system::is_visual_cpp(&name) {
        "install Microsoft's Visual C++ Redistributable (x64)".into()
    } else {
        "install the package that provides it, or put it in one of the folders searched".into()
    }
}

/// Reports the copies of a DLL that come later in the search order, and differ from the one that
/// loads.
pub(crate) fn hidden_copies(modules: &[&Module], context: &Context) -> Vec<Finding> {
    let finding = |module: &&Module| {
        let different = module.hidden.iter().filter(|copy| !same_contents(&module.path, copy));
        let hidden: Vec<_> = different.map(|copy| format!("hidden: {}", copy.display())).collect();
        let name = module.name();
        // A library of the stack is meant to hide NVIDIA's, and has a finding of its own if it does
        // not.
        if hidden.is_empty()
            || system::is_visual_cpp(&name.to_lowercase())
            || context.is_in_a_stack(&name)
        {
            return None;
        }
        let (severity, next) =
            match context.is_gpu_library(&name) && !context.is_cuda_library(&name) {
                true => (
                    Severity::Warning,
                    "`shimforge doctor` tries each HIP runtime; copy none over another",
                ),
                false => (Severity::Note, "if the wrong one wins, change the order of the folders"),
            };
        let message = format!("there are {} different copies of {name}", hidden.len() + 1);
        let winner = format!("wins:   {}", module.path.display());
        Some(severity.finding("hidden-copy", message, next).with([winner]).with(hidden))
    };
    modules.iter().filter_map(finding).collect()
}

pub(crate) fn same_contents(first: &Path, second: &Path) -> bool {
    let size = |path: &Path| path.metadata().map(|metadata| metadata.len()).ok();
    size(first) == size(second)
        && Sha256::of_file(first).is_ok_and(|hash| Sha256::of_file(second).ok() == Some(hash))
}
