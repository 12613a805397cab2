//! What ZLUDA needs from the stack and the SDK before it is started.

use std::path::{Path, PathBuf};

use shimforge_base::finding::{Finding, Severity};
use shimforge_base::paths;
use shimforge_binary::constants::Constants;
use shimforge_binary::dll_vendor::Maker;
use shimforge_binary::linkage::Linkage;
use shimforge_binary::loader::find_in;
use shimforge_model::catalogue::Catalogue;
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::libraries;
use shimforge_model::python::Environment;
use shimforge_model::sdk::Sdk;

/// The variables that set the compute capability which ZLUDA reports.
pub(crate) const CAPABILITY: [&str; 2] = ["ZLUDA_CC", "ZLUDA_SM"];
pub(crate) const FOR_COMPILER: &str = "8.6";

pub fn launcher(stack: &Stack) -> Option<PathBuf> {
    find_in(&stack.shipped(), "zluda.exe").filter(|_| stack.target == Platform::Windows)
}

/// The files of a stack's `bin` that its launcher injects. Empty without a launcher.
pub fn injected(bin: &Path) -> Vec<PathBuf> {
    let names = libraries::of_zluda()
        .iter()
        .flat_map(|it| &it.injected)
        .filter(|_| find_in(bin, "zluda.exe").is_some());
    names.filter_map(|name| find_in(bin, name)).collect()
}

/// The variable that sets ZLUDA's compute capability, if the default will not do for `program`.
///
/// ZLUDA reports 8.5 or 8.8, so that Blender takes its PTX. A client that carries NVRTC passes that
/// number to NVRTC, and NVRTC knows no 8.5, nor 8.8 before CUDA 13. The user's own setting is kept.
pub fn variable_for(program: &Path) -> Option<(&'static str, &'static str)> {
    if CAPABILITY.iter().any(|name| std::env::var_os(name).is_some_and(|it| !it.is_empty())) {
        return None;
    }
    // CuPy takes its NVRTC from the CUDA Toolkit, and cannot work without one.
    let has_cupy = Environment::at(program).is_some_and(|it| it.packages.join("cupy").is_dir());
    let carries_compiler =
        has_cupy || carried(program).any(|(name, _)| libraries::is_compiler(&name));
    carries_compiler.then_some((CAPABILITY[0], FOR_COMPILER))
}

/// The name and path of each file in the folders where `program` keeps its CUDA libraries.
fn carried(program: &Path) -> impl Iterator<Item = (String, PathBuf)> {
    let folders = match Environment::at(program) {
        Some(Environment { packages, .. }) => {
            vec![(packages.join("torch").join("lib"), 1), (packages.join("nvidia"), 4)]
        }
        None => Vec::from_iter(program.parent().map(|folder| (folder.to_owned(), 1))),
    };
    let walk = |(folder, depth)| walkdir::WalkDir::new(folder).max_depth(depth);
    let entries = folders.into_iter().flat_map(walk).flatten();
    entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.into_path()))
}

/// A warning for each DLL of the program's own that will load in the place of a shim's, because the
/// launcher does not redirect its name.
pub fn not_redirected(catalogue: &Catalogue, program: &Path) -> Vec<Finding> {
    let finding = |(name, path): (String, PathBuf)| {
        let shim = catalogue.provider_of(&name).filter(|shim| shim.wraps.is_none())?;
        let stays = libraries::injected_as(&name).is_none() && Maker::of(&path) != Maker::Shimforge;
        let message = format!(
            "the program will use its own {}, since ZLUDA's launcher does not redirect {name}",
            shim.title
        );
        let next = format!("`shimforge install {}` replaces it", paths::quoted(program));
        stays.then(|| Severity::Warning.finding("not-redirected", message, next))
    };
    carried(program).filter_map(finding).collect()
}

/// A warning, if the first call into one of ZLUDA's libraries would open a dialog and wait, because
/// the AMD library behind it is missing.
pub(crate) fn dialog_at_first_use(stack: &Stack, sdk: &Sdk, library: &Path) -> Option<Finding> {
    let name = library.file_name()?.to_string_lossy().to_lowercase();
    let backend = libraries::injected_as(&name)?.backend.as_ref()?;
    if Maker::of(library) == Maker::Shimforge {
        return None;
    }
    let file = format!("{backend}.dll");
    // A ZLUDA release that implements nothing of a library does not refer to AMD's DLL for it.
    let names_it =
        |it: Constants| !it.libraries(|name| name.eq_ignore_ascii_case(&file)).is_empty();
    // ZLUDA looks in its own folder and then in `%HIP_PATH%\bin`, and never on PATH.
    let folders = [stack.shipped(), sdk.libraries()];
    let is_missing = folders.iter().all(|folder| find_in(folder, &file).is_none());
    (is_missing && Constants::read(library).is_some_and(names_it)).then(|| {
        let message =
            format!("ZLUDA would open a dialog and wait: {file} is missing, and {name} needs it");
        let next = "name a complete SDK with --sdk; ZLUDA does not look on PATH";
        let searched = folders.map(|folder| format!("searched {}", folder.display()));
        Severity::Warning.finding("zluda-dialog", message, next).with(searched)
    })
}

/// The [`dialog_at_first_use`] warnings for the newest version of each of ZLUDA's libraries in the
/// stack.
pub fn dialogs_later(stack: &Stack, sdk: &Sdk) -> Vec<Finding> {
    let dialog = |name: &String| dialog_at_first_use(stack, sdk, &stack.shipped().join(name));
    libraries::of_zluda()
        .iter()
        .filter_map(|it| it.injected.iter().rev().find_map(dialog))
        .collect()
}

/// Whether this CUDA driver can run on the reference device: it can launch kernels, and the device
/// exports every HIP function that it imports.
pub(crate) fn fits_reference(driver: &Path, runtime: &Path) -> bool {
    let (Some(driver), Some(runtime)) = (Linkage::read(driver), Linkage::read(runtime)) else {
        return false;
    };
    driver.exports.contains("cuLaunchKernel") && driver.from_hip.is_subset(&runtime.exports)
}
