//! Holds the CUDA functions that clients use against those that the stack serves, on this GPU and
//! with this SDK.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use shimforge_base::finding::Severity;
use shimforge_binary::constants::Constants;
use shimforge_binary::loader::Loader;
use shimforge_binary::pe::Symbol;
use shimforge_model::catalogue::{self, Library, Shim, function_table};
use shimforge_model::gfx::Gfx;
use shimforge_model::source::Source;
use shimforge_model::{clients, driver, libraries};

use super::{Context, Judgement, cuda};
use crate::app::{Application, Binary, Client, is_drivers};

/// The routes of each function that a library exports. An unsupported one has none.
type Table = BTreeMap<String, Vec<String>>;

pub(super) fn judge(
    application: &Application,
    context: &Context,
    loader: &mut Loader,
    judgement: &mut Judgement,
) -> Result<()> {
    let mut users = BTreeMap::<String, Vec<_>>::new();
    for client in application.clients().filter(|client| !clients::is_binding(&client.name)) {
        client
            .needs(context.catalogue)
            .into_iter()
            .for_each(|need| users.entry(need.dll).or_default().push(client));
    }
    let mut outside = Vec::new();
    for (dll, users) in &users {
        let binaries = users.iter().flat_map(|client| &client.binaries);
        let mut used = BTreeSet::from_iter(binaries.clone().flat_map(|it| imported(it, dll)));
        let Some((shim, library, version)) = context.catalogue.version_of(dll) else {
            let is_plain =
                !context.is_in_a_stack(dll) && !libraries::is_runtime(dll) && !used.is_empty();
            outside.extend(is_plain.then(|| format!("{dll}: {} functions", used.len())));
            continue;
        };
        // A wrapper passes every function on, and has findings of its own.
        if shim.wraps.is_some() {
            continue;
        }
        let table = table(dll, shim, library, version, context, loader)?;
        let mut by_name = Vec::from_iter(
            binaries.filter(|it| it.named.contains(dll)).flat_map(|it| it.words.clone()),
        );
        for client in users.iter().filter(|it| it.purpose(dll).is_some() && used.is_empty()) {
            let listed = client.known.and_then(|known| known.listed_as.as_deref());
            by_name.extend(
                listed
                    .map(|it| catalogue::used_by(it, shim, library))
                    .transpose()?
                    .unwrap_or_default(),
            );
        }
        used.extend(by_name.into_iter().filter(|name| table.contains_key(name)));
        judge_library(dll, shim, &table, &used, context, judgement);
    }
    judge_driver(application, context, loader, judgement);
    if !outside.is_empty() {
        let next = "nothing; NVIDIA's own copies work as far as ZLUDA runs their kernels";
        let message = "the stack does not replace these CUDA libraries";
        judgement.add(Severity::Note.finding("outside-the-stack", message, next).with(outside));
    }
    Ok(())
}

fn imported<'a>(binary: &'a Binary, dll: &'a str) -> impl Iterator<Item = String> + 'a {
    let imports = binary.imports.iter().filter(move |import| import.library == dll);
    imports
        .flat_map(|import| &import.symbols)
        .filter(|it| matches!(it, Symbol::Name(_)))
        .map(Symbol::to_string)
}

/// From the stack's own DLL. Before a build, the sources tell only which functions have a route.
fn table(
    dll: &str,
    shim: &Shim,
    library: &Library,
    version: u16,
    context: &Context,
    loader: &mut Loader,
) -> Result<Table> {
    let mut built = || {
        let file = context.in_stack(dll)?;
        let (parsed, constants) = (loader.read(&file).ok()?, Constants::read(&file)?);
        let text = str::from_utf8(constants.section(function_table::SECTION)?).ok()?;
        let mut table = function_table::parse(text, version)?;
        table.retain(|name, _| parsed.exports(&Symbol::Name(name.clone())));
        Some(table)
    };
    if let Some(table) = built() {
        return Ok(table);
    }
    let unimplemented = catalogue::unimplemented(shim)?;
    let row = |name: &str| {
        let works = !unimplemented.lines().any(|line| line == name);
        (name.to_owned(), Vec::from_iter(works.then(|| "host".to_owned())))
    };
    Ok(Source::read(&shim.path(&library.exports, version))?.split_whitespace().map(row).collect())
}

fn judge_library(
    dll: &str,
    shim: &Shim,
    table: &Table,
    used: &BTreeSet<String>,
    context: &Context,
    judgement: &mut Judgement,
) {
    let gpus = if context.gfx.is_empty() {
        vec![None]
    } else {
        context.gfx.iter().copied().map(Some).collect()
    };
    let routes = BTreeSet::from_iter(table.values().flatten());
    let working =
        Vec::from_iter(gpus.iter().map(|&gfx| {
            Vec::from_iter(routes.iter().filter(|it| context.has_route(shim, it, gfx)))
        }));
    let routes_of = |name: &str| table.get(name).map_or(&[][..], Vec::as_slice);
    let has_kernel = |name: &str| routes_of(name).iter().any(|route| route == "own");
    let is_served = |name: &str| {
        working.iter().all(|working| working.iter().any(|route| routes_of(name).contains(route)))
    };
    let lacking = Vec::from_iter(used.iter().filter(|name| !is_served(name)).map(String::as_str));
    let (count, total, on) = (lacking.len(), used.len(), context.describe());
    if total == 0 {
        return;
    } else if count == 0 {
        let message =
            format!("shimforge implements all {total} functions used from {dll}, on {on}");
        return judgement.add(Severity::Note.finding(
            "implemented",
            message,
            "`shimforge smoke` checks their results",
        ));
    }
    let absent = Vec::from_iter(
        lacking.iter().filter(|name| !table.contains_key(**name)).map(|it| it.to_string()),
    );
    if !absent.is_empty() {
        let message = format!(
            "the stack's {dll} does not export {}, so a file that imports it cannot load",
            absent.join(", ")
        );
        judgement.add(Severity::Fault.finding("missing-symbol", message, cuda::TOO_NEW));
    }
    let unported = gpus.iter().flatten().find(|&&gfx| !context.has_route(shim, "own", Some(gfx)));
    let next = match unported.filter(|_| lacking.iter().any(|name| has_kernel(name))) {
        Some(gfx) => format!(
            "run `cargo xtask port {gfx}`, which adds our kernels for it, and `install` again"
        ),
        None if lacking.iter().any(|name| !routes_of(name).is_empty()) => format!(
            "use an SDK that has AMD's libraries for {}, with --sdk (rocm-10.0 has most cards); \
             or avoid those features",
            if context.gfx.is_empty() { "this GPU".into() } else { Gfx::join(&context.gfx) }
        ),
        None => "avoid the program's features that call them; with SHIMFORGE_LOG=1, shimforge's \
            libraries log each call that they refuse"
            .into(),
    };
    let message = format!(
        "the stack does not implement {count} of the {total} functions used from {dll}, on {on}"
    );
    // No application does without the matrix product, for which every route has a kernel.
    let is_idle = shim.smoke.iter().any(|check| check.essential)
        && used.iter().any(|it| has_kernel(it))
        && !used.iter().any(|it| has_kernel(it) && is_served(it));
    if let Some(gfx) = unported.filter(|_| is_idle) {
        let message = format!("neither the SDK nor the stack has kernels for {gfx}");
        judgement.add(Severity::Fault.finding("no-kernels", message, &next));
    }
    report(judgement, (message, next), &shim.title, &lacking);
}

/// The driver's functions that clients import, name, or reach through an imported runtime.
fn judge_driver(
    application: &Application,
    context: &Context,
    loader: &mut Loader,
    judgement: &mut Judgement,
) {
    let stacks = context.in_stack(driver::DLL).and_then(|file| loader.read(&file).ok());
    let is_function = |word: &&String| {
        let is_exported =
            stacks.as_ref().is_some_and(|it| it.exports(&Symbol::Name((*word).clone())));
        is_drivers(word)
            && (is_exported || clients::feature_of(word).is_some() || context.driver.serves(word))
    };
    // Each name as the client has it, with the driver's function that it stands for.
    let (mut used, mut opaque) = (BTreeMap::new(), Vec::new());
    for client in application.clients() {
        for binary in &client.binaries {
            let named = binary
                .words
                .iter()
                .filter(|_| binary.named.contains(driver::DLL) && !binary.has_runtime)
                .filter(is_function);
            used.extend(
                imported(binary, driver::DLL)
                    .chain(named.cloned())
                    .map(|name| (name.clone(), name)),
            );
            let runtimes = binary.imports.iter().filter(|it| libraries::is_runtime(&it.library));
            let of_runtime = runtimes.flat_map(|import| imported(binary, &import.library));
            used.extend(
                of_runtime.filter_map(|name| {
                    Some((name.clone(), clients::behind_runtime(&name)?.into()))
                }),
            );
        }
        opaque.extend(client.binaries.iter().any(|it| it.has_runtime).then(|| client.title()));
    }
    let lacking = Vec::from_iter(
        used.iter()
            .filter(|(_, function)| !context.driver.serves(function))
            .map(|(name, _)| name.as_str()),
    );
    let zluda = format!("ZLUDA {}", context.driver.version);
    if !lacking.is_empty() {
        let message = format!(
            "{zluda} does not implement {} functions that are used from {} or CUDA's runtime",
            lacking.len(),
            driver::DLL
        );
        let next = "avoid the program's features that call them; each call returns an error".into();
        report(judgement, (message, next), "the driver", &lacking);
    } else if !used.is_empty() {
        let message = format!(
            "{zluda} implements all {} functions that are seen to be used from {}",
            used.len(),
            driver::DLL
        );
        judgement.add(Severity::Note.finding(
            "zluda-library",
            message,
            "`shimforge smoke` checks that it runs a kernel",
        ));
    }
    let by_default = application
        .scan
        .default_uses
        .iter()
        .filter(|_| application.clients().any(Client::needs_driver));
    for lost in by_default.filter(|it| !context.driver.serves(&it.function)) {
        let message =
            format!("{} calls {}, which {zluda} does not implement", lost.what, lost.function);
        let warning = Severity::Warning.finding("unimplemented-default", message, &lost.instead);
        judgement.lose(warning, format!("{}, so {}", lost.what, lost.instead));
    }
    if !opaque.is_empty() {
        let message = format!(
            "CUDA's runtime is linked into {}, so its calls cannot be listed",
            opaque.join(", ")
        );
        judgement.add(Severity::Note.finding(
            "static-runtime",
            message,
            "nothing; only a run shows whether ZLUDA has them all",
        ));
    }
}

/// Adds the warning for these functions, and the features that they stand for.
fn report(
    judgement: &mut Judgement,
    (message, next): (String, String),
    title: &str,
    lacking: &[&str],
) {
    const SHOWN: usize = 3;
    let mut features = BTreeMap::<_, Vec<&str>>::new();
    for &name in lacking {
        features
            .entry(clients::feature_of(clients::behind_runtime(name).unwrap_or(name)))
            .or_default()
            .push(name);
    }
    judgement.features.extend(features.into_iter().map(|(feature, names)| {
        let more = (names.len() > SHOWN).then(|| format!(" and {} more", names.len() - SHOWN));
        let feature = feature.map_or_else(|| format!("some calls of {title}"), str::to_owned);
        format!(
            "{feature} ({}{})",
            names[..names.len().min(SHOWN)].join(", "),
            more.unwrap_or_default()
        )
    }));
    let lines = lacking.chunks(4).map(|line| line.join(", "));
    judgement.add(Severity::Warning.finding("unimplemented", message, next).with(lines));
}
