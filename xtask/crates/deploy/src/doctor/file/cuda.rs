//! Checks the CUDA and HIP libraries in a load: mixed HIP runtimes, the wrong hipBLAS ABI, and
//! other makers' DLLs where a shim's should be.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use shimforge_base::finding::{Finding, Severity};
use shimforge_base::paths;
use shimforge_binary::dll_vendor::Maker;
use shimforge_binary::loader::{Loader, Module, Name};
use shimforge_build::abi::{Client, Evidence, Family, runtime_major};
use shimforge_model::catalogue::Shim;
use shimforge_model::hipblas::Abi;
use shimforge_model::libraries;

use super::problems::same_contents;
use super::{Attempt, Context};
use crate::app::lower_name;

pub(super) const OTHER_VERSION: &str =
    "get a build of the application for CUDA 11, 12 or 13, since the stack has no such version";
pub(super) const TOO_NEW: &str = "update shimforge, or use an older build of the application";

/// A fault, if the modules need more than one major version of HIP. Two runtimes in one process
/// each have their own devices, memory and streams.
pub(crate) fn mixed_runtimes(modules: &[&Module]) -> Option<Finding> {
    let mut runtimes = BTreeMap::<u32, (BTreeSet<String>, Option<&Path>)>::new();
    for module in modules {
        // ZLUDA names one runtime in a delay import, and then adopts whichever is loaded.
        let adopts = libraries::injected_as(&module.name()).is_some();
        let imports =
            module.parsed.image.imports.iter().filter(|import| !(import.delayed && adopts));
        for major in imports.filter_map(|import| runtime_major(&import.library)) {
            runtimes.entry(major).or_default().0.insert(module.name());
        }
        if let Some(major) = runtime_major(&module.name()) {
            runtimes.entry(major).or_default().1.get_or_insert(&module.path);
        }
    }
    runtimes.retain(|_, (importers, _)| !importers.is_empty());
    let line = |(major, (importers, provider)): (&u32, &(BTreeSet<String>, Option<&Path>))| {
        let provider = provider.map_or("nothing".into(), |path| path.display().to_string());
        let importers = Vec::from_iter(importers.iter().cloned()).join(", ");
        format!("HIP {major}: needed by {importers}; provided by {provider}")
    };
    (runtimes.len() > 1).then(|| {
        let next = "use builds of these files for one SDK; no forwarder can join two runtimes";
        let message = "different major versions of HIP would be loaded into one process";
        Severity::Fault.finding("mixed-hip", message, next).with(runtimes.iter().map(line))
    })
}

/// Finds the clients that would get the wrong ABI of hipBLAS. Both ABIs use the name `hipblas.dll`,
/// and a wrong pairing loads without an error.
pub(crate) fn other_hipblas(loads: &[Vec<Attempt>], hipblas: Name) -> Vec<Finding> {
    let finding = |importer: &Module, provider: &Module| {
        // Our own bridges are skipped: `abi` made this check when it wrote them.
        if !importer.parsed.image.imports_library("hipblas.dll")
            || Maker::of(&provider.path) == Maker::Shimforge
        {
            return None;
        }
        let client = Client::read(&importer.path).ok()?;
        let provided = if provider.parsed.image.exports_name("hipblasGemmEx_v2") {
            Abi::Two
        } else {
            Abi::Three
        };
        let (severity, doubt) = match client
            .evidence(client.uses.iter().find(|used| used.family == Family::Hipblas)?)
        {
            Evidence::Shows(abi, why) if abi != provided => {
                (Severity::Fault, format!("it was built for {abi}: {why}"))
            }
            Evidence::Contradictory(why) => (Severity::Fault, why),
            Evidence::Ambiguous(why) => (Severity::Warning, why),
            Evidence::Shows(..) | Evidence::Either => return None,
        };
        let message = format!("{} gets {provided}, but {doubt}", importer.name());
        let next = format!(
            "run `shimforge abi {}`, which writes a bridge where one can help",
            paths::quoted(&importer.path)
        );
        Some(
            severity
                .finding("hipblas-abi", message, next)
                .with([format!("provider: {}", provider.path.display())]),
        )
    };
    let (mut findings, mut judged) = (BTreeMap::new(), HashSet::new());
    for attempt in loads.iter().flatten().filter(|attempt| attempt.decides) {
        let modules = &attempt.closure.modules;
        let Some(provider) = modules.iter().find(|module| module.key == hipblas) else { continue };
        for module in modules.iter().filter(|module| judged.insert((module.id, provider.id))) {
            findings.extend(finding(module, provider).map(|finding| (&module.path, finding)));
        }
    }
    findings.into_values().collect()
}

/// Finds another maker's library where one of this shim's should be, as happens after a torch
/// update.
pub(super) fn foreign(
    shim: &Shim,
    modules: &[&Module],
    install: &str,
    context: &Context,
    loader: &mut Loader,
) -> Vec<Finding> {
    let mut folders = BTreeMap::<&Path, BTreeSet<PathBuf>>::new();
    for module in modules {
        let name = module.name().to_lowercase();
        let version =
            shim.libraries.iter().find_map(|it| name.strip_prefix(&format!("{}64_", it.key())));
        if let (Some(version), Some(folder)) = (version, module.path.parent()) {
            // A shim's libraries share handles, so all are checked even if only one is imported.
            let names = shim.libraries.iter().map(|it| format!("{}64_{version}", it.stem));
            folders
                .entry(folder)
                .or_default()
                .extend(names.filter_map(|it| loader.find(folder, &it)));
        }
    }
    let finding = |files: BTreeSet<PathBuf>| {
        let maker = |path: &Path| {
            let ours =
                context.stack.as_ref().zip(path.file_name()).map(|(bin, name)| bin.join(name));
            if ours.is_some_and(|ours| same_contents(&ours, path)) {
                Maker::Shimforge
            } else {
                Maker::of(path)
            }
        };
        let makers: Vec<_> = files.iter().map(|path| maker(path)).collect();
        let foreign = makers.iter().find(|&&maker| maker != Maker::Shimforge)?;
        let title = &shim.title;
        let message = match (makers.contains(&Maker::Shimforge), foreign) {
            (true, _) => {
                format!("only some of {title}'s DLLs are shimforge's, and they share handles")
            }
            (false, Maker::Nvidia) => format!("NVIDIA's {title} is where shimforge's should be"),
            (false, _) => format!("another {title} is where shimforge's should be"),
        };
        let name = lower_name(files.first()?);
        let next = if context.is_in_a_stack(&name) {
            context.to_get(&name, install)
        } else {
            OTHER_VERSION.into()
        };
        let line =
            |(path, maker): (&PathBuf, &Maker)| format!("{}: {}", path.display(), maker.describe());
        Some(
            Severity::Fault
                .finding(format!("foreign-{}", shim.name), message, next)
                .with(files.iter().zip(&makers).map(line)),
        )
    };
    folders.into_values().filter_map(finding).collect()
}
