//! Checks of the SDK that need only its files and `HIP_PATH`.

use shimforge_base::finding::{Finding, Severity};
use shimforge_base::{files, paths};
use shimforge_binary::loader::{Cause, Loader, Machine, system};
use shimforge_model::sdk::{Candidate, Sdk};

/// A fault, unless `HIP_PATH` is unset or names the folder that holds an SDK's `bin`. The tool
/// accepts more than that, but ZLUDA and the shims do not.
pub(super) fn bad_hip_path() -> Option<Finding> {
    let named = paths::from_env("HIP_PATH")?;
    let shown = named.display();
    let (message, next) = match Candidate::at(&named, "") {
        None => (
            format!("HIP_PATH names {shown}, which is not an SDK"),
            "set it to the SDK's folder, or unset it".into(),
        ),
        Some(found) if found.is_wheels() => (
            format!("HIP_PATH names {shown}, which holds an SDK's wheels and is not one itself"),
            format!("unset it, and give {} to --sdk", paths::quoted(&named)),
        ),
        Some(found) if found.folder == named => return None,
        Some(found) => (
            format!("HIP_PATH names {shown}, and not the SDK's own folder, so no library is found"),
            format!("set HIP_PATH to {}", paths::quoted(&found.folder)),
        ),
    };
    Some(Severity::Fault.finding("bad-hip-path", message, next))
}

/// A fault for each DLL that the runtime lacks, or the compiler that it loads by name. The runtime
/// itself only reports that there is no GPU.
pub(super) fn missing_libraries(sdk: &Sdk, machine: &Machine) -> Vec<Finding> {
    let (folder, mut loader, mut findings) = (sdk.libraries(), Loader::default(), Vec::new());
    let is_compiler = |name: &str| name.starts_with("amd_comgr") && name.ends_with(".dll");
    let compilers =
        files::children(&folder).into_iter().filter(|(name, _)| is_compiler(&name.to_lowercase()));
    let runtime = sdk.runtime.iter().map(|runtime| runtime.path.clone());
    for file in runtime.chain(compilers.map(|(_, path)| path)) {
        let Ok(closure) = loader.walk(&file, &machine.plain(&folder)) else { continue };
        let Some(problem) = closure.blocker() else { continue };
        let next = match system::is_visual_cpp(&problem.library.to_lowercase()) {
            true => "install Microsoft's newest Visual C++ Redistributable (x64)",
            false => "install or fetch the SDK again",
        };
        let kind = match problem.cause {
            Cause::Missing => "missing-library",
            Cause::Unusable { .. } => "unusable-library",
            Cause::Symbols { .. } => "missing-symbol",
        };
        let chain = format!("chain: {}", closure.chain(&problem).join(" -> "));
        findings
            .push(Severity::Fault.finding(kind, closure.describe(&problem), next).with([chain]));
    }
    findings
}

pub(super) fn none(severity: Severity) -> Finding {
    let next = "run `cargo xtask build --sdk rocm-7.2`, or in a release `shimforge fetch --sdk \
        rocm-7.2` (rocm-10.0 or hip-6.4 for an RX 6000); or set HIP_PATH to an SDK that you have";
    severity.finding("no-sdk", "there is no SDK, so no GPU can be used", next)
}
