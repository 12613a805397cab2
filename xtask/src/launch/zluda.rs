//! What ZLUDA needs from the stack and the SDK before it is started.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use object::Object;

use crate::finding::{Finding, Severity};
use crate::layout::{Stack, Target};
use crate::loader::{Loader, Machine, find_in};
use crate::pe::{Image, Symbol};
use crate::sdk::Sdk;
use crate::{files, identity};

/// The libraries that the launcher puts into a process from its own folder, whatever the
/// application has beside it.
pub const INJECTED: [&str; 16] = [
    "nvcuda.dll",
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

/// ZLUDA's libraries that load one of AMD's at their first use, by the start of their names.
const BACKED: [(&str, &str); 3] =
    [("cusparse", "rocsparse"), ("cudnn", "MIOpen"), ("cufft", "hipfft")];

pub fn launcher(stack: &Stack) -> Option<PathBuf> {
    find_in(&stack.shipped(), "zluda.exe").filter(|_| stack.target == Target::Windows)
}

/// The files of a stack's `bin` that its launcher injects. None without a launcher.
pub fn injected(bin: &Path) -> Vec<PathBuf> {
    let names = INJECTED.into_iter().filter(|_| find_in(bin, "zluda.exe").is_some());
    names.filter_map(|name| find_in(bin, name)).collect()
}

/// ZLUDA looks in its own folder and then in `%HIP_PATH%\bin`, and never on PATH.
fn locate(stack: &Stack, sdk: &Sdk, names: &[&str]) -> Option<PathBuf> {
    let folders = [stack.shipped(), sdk.libraries()];
    names.iter().find_map(|name| folders.iter().find_map(|folder| find_in(folder, name)))
}

fn dialog(severity: Severity, reason: String, stack: &Stack, sdk: &Sdk) -> Finding {
    let message = format!("ZLUDA would open a dialog and wait: {reason}");
    let searched =
        [stack.shipped(), sdk.libraries()].map(|dir| format!("searched {}", dir.display()));
    let next = "name a complete SDK with --sdk; ZLUDA does not look on PATH";
    severity.finding("zluda-dialog", message, next).with(searched)
}

/// The math libraries that ZLUDA loads before the runtime, if they are missing. With a `machine`,
/// also those that are there and would not load.
pub fn dialogs_at_start(stack: &Stack, sdk: &Sdk, machine: Option<&Machine>) -> Vec<Finding> {
    let mut loader = Loader::default();
    let mut obstacle = |names: &[&str]| {
        let Some(path) = locate(stack, sdk, names) else {
            return Some(format!("{} is missing", names.join(" or ")));
        };
        // It loads them without PATH, in the order that Python uses.
        let search = machine?.python(path.parent()?, None, &[sdk.libraries()]);
        match loader.walk(&path, &search) {
            Ok(closure) => closure.blocker().map(|problem| closure.describe(problem)),
            Err(why) => Some(crate::error::one_line(&why)),
        }
    };
    let needed: [&[&str]; 2] = [&["rocblas.dll"], &["hipblaslt.dll", "libhipblaslt.dll"]];
    let reasons = needed.into_iter().filter_map(&mut obstacle);
    reasons.map(|reason| dialog(Severity::Fault, reason, stack, sdk)).collect()
}

/// The dialog that the first call into one of ZLUDA's libraries would open.
pub fn dialog_at_first_use(stack: &Stack, sdk: &Sdk, library: &Path) -> Option<Finding> {
    let name = library.file_name()?.to_string_lossy().to_lowercase();
    let (_, backing) = BACKED.into_iter().find(|(start, _)| name.starts_with(start))?;
    let file = format!("{backing}.dll");
    // A release that implements nothing of a library does not name what would back it.
    let names_it = |spelling: &str| !identity::names_in(library, spelling).is_empty();
    (locate(stack, sdk, &[&file]).is_none() && (names_it(&file) || names_it(&file.to_lowercase())))
        .then(|| {
            dialog(Severity::Warning, format!("{file} is missing, and {name} needs it"), stack, sdk)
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
