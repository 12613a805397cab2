//! What ZLUDA needs from the stack and the SDK before it is started.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use object::Object;
use shimforge_base::files;
use shimforge_base::finding::{Finding, Severity};
use shimforge_binary::dll_vendor;
use shimforge_binary::loader::find_in;
use shimforge_binary::pe::{Image, Symbol};
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::python::Environment;
use shimforge_model::sdk::Sdk;

/// The libraries that the launcher puts into a process from its own folder, whatever the
/// application has beside it. Version 6 has no `nvapi64.dll`.
pub const INJECTED: [&str; 17] = [
    "nvcuda.dll",
    "nvapi64.dll",
    "nvml.dll",
    "cudnn64_8.dll",
    "cudnn64_9.dll",
    "cublas64_11.dll",
    "cublas64_12.dll",
    "cublas64_13.dll",
    "cublasLt64_11.dll",
    "cublasLt64_12.dll",
    "cublasLt64_13.dll",
    "cusparse64_10.dll",
    "cusparse64_11.dll",
    "cusparse64_12.dll",
    "cufft64_10.dll",
    "cufft64_11.dll",
    "cufft64_12.dll",
];

/// ZLUDA's libraries that load one of AMD's at their first use, by the start of their names. If
/// it is missing, they open a dialog and wait. The driver never does.
const BACKED: [(&str, &str); 3] =
    [("cusparse", "rocsparse"), ("cudnn", "MIOpen"), ("cufft", "hipfft")];

pub fn launcher(stack: &Stack) -> Option<PathBuf> {
    find_in(&stack.shipped(), "zluda.exe").filter(|_| stack.target == Platform::Windows)
}

/// The files of a stack's `bin` that its launcher injects. None without a launcher.
pub fn injected(bin: &Path) -> Vec<PathBuf> {
    let names = INJECTED.into_iter().filter(|_| find_in(bin, "zluda.exe").is_some());
    names.filter_map(|name| find_in(bin, name)).collect()
}

/// The variable that sets ZLUDA's compute capability, if the default will not do for `program`.
///
/// ZLUDA reports 8.5 or 8.8, so that Blender takes its PTX. A client that carries NVRTC hands that
/// number to it, and NVRTC knows no 8.5, nor 8.8 before CUDA 13. The user's own setting stands.
pub fn variable_for(program: &Path) -> Option<(&'static str, &'static str)> {
    if ["ZLUDA_CC", "ZLUDA_SM"]
        .iter()
        .any(|name| std::env::var_os(name).is_some_and(|it| !it.is_empty()))
    {
        return None;
    }
    let is_nvrtc = |name: &str| {
        let name = name.to_lowercase();
        name.starts_with("nvrtc64_") || name.starts_with("libnvrtc")
    };
    let holds_nvrtc = |folder: PathBuf, depth| {
        let entries = walkdir::WalkDir::new(folder).max_depth(depth).into_iter().flatten();
        entries.into_iter().any(|entry| is_nvrtc(&entry.file_name().to_string_lossy()))
    };
    let carries_nvrtc = match Environment::at(program) {
        // CuPy takes its NVRTC from the CUDA Toolkit, and cannot work without one.
        Some(Environment { packages, .. }) => {
            packages.join("cupy").is_dir()
                || holds_nvrtc(packages.join("torch").join("lib"), 1)
                || holds_nvrtc(packages.join("nvidia"), 4)
        }
        None => holds_nvrtc(program.parent()?.to_owned(), 1),
    };
    carries_nvrtc.then_some(("ZLUDA_CC", "8.6"))
}

/// The dialog that the first call into one of ZLUDA's libraries would open.
pub fn dialog_at_first_use(stack: &Stack, sdk: &Sdk, library: &Path) -> Option<Finding> {
    let name = library.file_name()?.to_string_lossy().to_lowercase();
    let (_, backing) = BACKED.into_iter().find(|(start, _)| name.starts_with(start))?;
    let file = format!("{backing}.dll");
    // A release that implements nothing of a library does not name what would back it.
    let names_it = |spelling: &str| !dll_vendor::names_in(library, spelling).is_empty();
    // ZLUDA looks in its own folder and then in `%HIP_PATH%\bin`, and never on PATH.
    let folders = [stack.shipped(), sdk.libraries()];
    let is_missing = folders.iter().all(|folder| find_in(folder, &file).is_none());
    (is_missing && (names_it(&file) || names_it(&file.to_lowercase()))).then(|| {
        let message =
            format!("ZLUDA would open a dialog and wait: {file} is missing, and {name} needs it");
        let next = "name a complete SDK with --sdk; ZLUDA does not look on PATH";
        let searched = folders.map(|folder| format!("searched {}", folder.display()));
        Severity::Warning.finding("zluda-dialog", message, next).with(searched)
    })
}

/// The same for each kind of library in the stack, in its newest version.
pub fn dialogs_later(stack: &Stack, sdk: &Sdk) -> Vec<Finding> {
    let newest = |(start, _)| INJECTED.iter().rfind(|name| name.starts_with(start));
    let libraries = BACKED.into_iter().filter_map(newest).map(|name| stack.shipped().join(name));
    libraries.filter_map(|library| dialog_at_first_use(stack, sdk, &library)).collect()
}

/// Whether this driver can launch kernels, and the reference device has all that it imports of HIP.
pub fn fits_reference(driver: &Path, runtime: &Path) -> bool {
    let (Some(driver), Some(runtime)) = (Linkage::read(driver), Linkage::read(runtime)) else {
        return false;
    };
    driver.exports.contains("cuLaunchKernel") && driver.from_hip.is_subset(&runtime.exports)
}

/// A library's exports, and its imports from the HIP runtime.
struct Linkage {
    exports: BTreeSet<String>,
    from_hip: BTreeSet<String>,
}

impl Linkage {
    fn read(library: &Path) -> Option<Self> {
        let Ok(image) = Image::read(library) else { return Self::of_shared_object(library) };
        let imports = image.imports.iter();
        let hip = imports.filter(|import| import.library.to_lowercase().starts_with("amdhip64"));
        Some(Self {
            exports: image.exports.iter().filter_map(|export| export.name.clone()).collect(),
            from_hip: hip.flat_map(|import| &import.symbols).map(Symbol::to_string).collect(),
        })
    }

    /// An import names its library only if it has a symbol version, as all of HIP's have.
    fn of_shared_object(library: &Path) -> Option<Self> {
        let bytes = files::read(library).ok()?;
        let file = object::File::parse(&*bytes).ok()?;
        let text = |name: &[u8]| String::from_utf8_lossy(name).into_owned();
        let imports = file.imports().ok()?.into_iter();
        let hip = imports.filter(|import| import.library().starts_with(b"libamdhip64"));
        Some(Self {
            exports: file.exports().ok()?.iter().map(|export| text(export.name())).collect(),
            from_hip: hip.map(|import| text(import.name())).collect(),
        })
    }
}
