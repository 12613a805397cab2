//! What a load means for CUDA and HIP: mixed runtimes, whose cuBLAS it is, and what will not work.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use shimforge_base::finding::{Finding, Severity};
use shimforge_base::paths;
use shimforge_binary::dll_vendor;
use shimforge_binary::dll_vendor::Maker;
use shimforge_binary::loader::{Loader, Module, Name};
use shimforge_binary::pe::Symbol;
use shimforge_build::abi::{Client, Evidence, Family, runtime_major};
use shimforge_model::hipblas::Abi;

use super::problems::same_contents;
use super::{Attempt, Context};
use crate::launch;

/// The overlay's exports that only return NOT_SUPPORTED.
const UNIMPLEMENTED: &str = include_str!("../../../../../../vendor/exports/unimplemented.txt");

const CUDA: [&str; 16] = [
    "nvcuda",
    "nvml",
    "nvrtc",
    "nvjitlink",
    "nvjpeg",
    "nvinfer",
    "nvonnxparser",
    "nvtoolsext",
    "cublas",
    "cudart",
    "cudnn",
    "cufft",
    "curand",
    "cusolver",
    "cusparse",
    "cutensor",
];
const HIP: [&str; 7] =
    ["amdhip64", "amd_comgr", "hip", "libhip", "rocblas", "rocsolver", "rocsparse"];

fn is_one_of(prefixes: &[&str], name: &str) -> bool {
    let name = name.to_lowercase();
    name.ends_with(".dll") && prefixes.iter().any(|prefix| name.starts_with(prefix))
}

pub fn is_cuda_library(name: &str) -> bool {
    is_one_of(&CUDA, name)
}

pub fn is_gpu_library(name: &str) -> bool {
    is_cuda_library(name) || is_one_of(&HIP, name)
}

/// Two HIP runtimes in one process each have their own devices, memory and streams.
pub fn mixed_runtimes(modules: &[&Module]) -> Option<Finding> {
    let mut runtimes = BTreeMap::<u32, (BTreeSet<String>, Option<&Path>)>::new();
    for module in modules {
        // ZLUDA names one runtime in a delay import, and then adopts whichever is loaded.
        let adopts = launch::INJECTED.iter().any(|name| module.name().eq_ignore_ascii_case(name));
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

/// One file name stands for two ABIs of hipBLAS, and a wrong pairing loads without complaint.
pub fn other_hipblas(loads: &[Vec<Attempt>], hipblas: Name) -> Vec<Finding> {
    let finding = |importer: &Module, provider: &Module| {
        // A bridge was written for its clients by `abi`, which has made this check.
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

/// Another cuBLAS where the overlay should be, as after a torch update.
pub fn foreign_cublas(modules: &[&Module], context: &Context, loader: &mut Loader) -> Vec<Finding> {
    let mut folders = BTreeMap::<&Path, BTreeSet<PathBuf>>::new();
    for module in modules {
        let name = module.name().to_lowercase();
        let version = name.strip_prefix("cublas64_").or(name.strip_prefix("cublaslt64_"));
        if let (Some(version), Some(folder)) = (version, module.path.parent()) {
            // A handle crosses between the two, so they count as a pair even if one is imported.
            let pair = ["cublas64_", "cublasLt64_"]
                .map(|stem| loader.find(folder, &format!("{stem}{version}")));
            folders.entry(folder).or_default().extend(pair.into_iter().flatten());
        }
    }
    let finding = |(folder, files): (&Path, BTreeSet<PathBuf>)| {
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
        let message = match (makers.contains(&Maker::Shimforge), foreign) {
            (true, _) => "only one of cuBLAS and cuBLASLt is the overlay, and they share handles",
            (false, Maker::Nvidia) => "NVIDIA's cuBLAS is where the overlay should be",
            (false, _) => "another cuBLAS is where the overlay should be",
        };
        let next = format!(
            "`shimforge install {}` backs it up and replaces it; `shimforge run` with ZLUDA bypasses it",
            paths::quoted(folder)
        );
        let line =
            |(path, maker): (&PathBuf, &Maker)| format!("{}: {}", path.display(), maker.describe());
        Some(
            Severity::Fault
                .finding("foreign-cublas", message, next)
                .with(files.iter().zip(&makers).map(line)),
        )
    };
    folders.into_iter().filter_map(finding).collect()
}

/// For each CUDA library that the client uses, the functions that the stack does not implement.
pub fn coverage(modules: &[&Module], context: &Context, loader: &mut Loader) -> Vec<Finding> {
    let mut used = BTreeMap::<String, BTreeSet<String>>::new();
    let mut findings = Vec::new();
    for module in modules.iter().filter(|module| !is_gpu_library(&module.name())) {
        let imports = &module.parsed.image.imports;
        for import in imports.iter().filter(|import| is_cuda_library(&import.library)) {
            let names = import.symbols.iter().filter(|symbol| matches!(symbol, Symbol::Name(_)));
            used.entry(import.library.to_lowercase())
                .or_default()
                .extend(names.map(Symbol::to_string));
        }
        if !imports.iter().any(|import| is_one_of(&["cublas"], &import.library)) {
            findings.extend(loaded_by_name(module));
        }
    }
    let mut outside = Vec::new();
    for (library, functions) in &used {
        if !launch::INJECTED.iter().any(|name| name.eq_ignore_ascii_case(library)) {
            outside.push(format!("{library}: {} functions", functions.len()));
            continue;
        }
        let file = context.stack.as_ref().and_then(|bin| loader.find(bin, library));
        let provider = file.and_then(|file| loader.read(&file).ok());
        let is_blas = library.starts_with("cublas");
        let lacks = |name: &&String| {
            provider.as_ref().is_some_and(|stack| !stack.exports(&Symbol::Name((*name).clone())))
                || is_blas && is_unimplemented(name)
                // ZLUDA exports all of cuFFT, and at the pinned releases implements none of it.
                || library.starts_with("cufft")
        };
        let lacking: Vec<_> = functions.iter().filter(lacks).map(String::as_str).collect();
        let total = functions.len();
        findings.push(if !lacking.is_empty() {
            let message = format!("the stack does not implement {} of the {total} functions used from {library}", lacking.len());
            let next = "keep the program off the features that call them; SHIMFORGE_LOG=1 shows refused cuBLAS calls";
            Severity::Warning.finding("unimplemented", message, next).with(lacking.chunks(4).map(|line| line.join(", ")))
        } else if is_blas {
            let message = format!("the overlay implements all {total} functions used from {library}");
            Severity::Note.finding("implemented", message, "`shimforge smoke` checks their numbers")
        } else {
            let message = format!("{total} functions are used from {library}, which is ZLUDA's part of the stack");
            let next = "ZLUDA also exports what it does not implement, so only a run can tell; of cuSPARSE it has about ten";
            Severity::Note.finding("zluda-library", message, next)
        });
    }
    if !outside.is_empty() {
        let next =
            "NVIDIA's own copies must be installed, and work as far as ZLUDA runs their kernels";
        let message = "the stack does not implement these CUDA libraries";
        findings.push(Severity::Note.finding("outside-the-stack", message, next).with(outside));
    }
    findings
}

fn is_unimplemented(name: &str) -> bool {
    UNIMPLEMENTED.lines().any(|line| line == name)
}

/// Some clients, such as CTranslate2, open cuBLAS themselves when they first need it.
fn loaded_by_name(module: &Module) -> Option<Finding> {
    let names = dll_vendor::names_in(&module.path, "cublas");
    let libraries: Vec<_> = names.iter().filter(|name| is_cuda_library(name)).cloned().collect();
    let lacking = names.iter().filter(|name| is_unimplemented(name));
    (!libraries.is_empty()).then(|| {
        let message =
            format!("{} names {} without importing it", module.name(), libraries.join(", "));
        let next =
            "it probably loads that while it runs: use `shimforge run`, or `install` beside it";
        let evidence =
            lacking.map(|name| format!("it names {name}, which the overlay does not implement"));
        Severity::Note.finding("loaded-by-name", message, next).with(evidence)
    })
}
