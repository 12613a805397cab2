//! Recognises what guides for lshqqytiger's fork of ZLUDA have people copy over NVIDIA's DLLs.

use std::path::{Path, PathBuf};

use shimforge_base::files;
use shimforge_base::finding::{Finding, Severity};
use shimforge_binary::constants::Constants;
use shimforge_binary::dll_vendor::Maker;
use shimforge_binary::pe::Image;
use shimforge_model::catalogue::Catalogue;
use shimforge_model::libraries;

use super::{builds, is_cuda_library, lower_name};

/// The fork's NVRTC calls NVIDIA's, under a name that ends like this.
const RENAMED_COMPILER: &str = "rtc_cuda.dll";

/// Whether a file has the name of one of NVIDIA's libraries, and is built on AMD's. Upstream's
/// ZLUDA and our shims load those only at their first use.
pub fn is_leftover(file: &Path, catalogue: &Catalogue) -> bool {
    let name = lower_name(file);
    if !is_cuda_library(catalogue, &name) || Maker::of(file) == Maker::Shimforge {
        return false;
    }
    let imports = Image::read(file).map(|image| image.imports).unwrap_or_default();
    let is_renamed = |name: &str| name.ends_with(RENAMED_COMPILER);
    let stands_in = || {
        let mut beside = files::children(file.parent().unwrap_or(file)).into_iter();
        Constants::read(file).is_some_and(|it| !it.libraries(is_renamed).is_empty())
            || beside.any(|(name, path)| is_renamed(&name) && Maker::of(&path) != Maker::of(file))
    };
    imports.iter().any(|import| !import.delayed && libraries::is_amds(&import.library))
        || libraries::is_compiler(&name) && stands_in()
}

/// The fault for these leftovers. `install` is the command to run once they are gone.
pub fn finding(leftovers: &[PathBuf], install: &str) -> Option<Finding> {
    let package = leftovers.first()?.ancestors().find(|it| lower_name(it) == "torch");
    let restore = match package {
        Some(package) => {
            format!("get torch's own files back with {}", builds::reinstall_torch(package))
        }
        None => "reinstall the application, to get its own files back".into(),
    };
    let message = "NVIDIA's DLLs were replaced by hand with those of a fork of ZLUDA, which do not \
        work with this stack";
    let next = format!(
        "{restore}, and delete any of these files that remain; then run {install}, and stop using \
         the script that patched them"
    );
    let lines = leftovers.iter().map(|file| file.display().to_string());
    Some(Severity::Fault.finding("fork-leftovers", message, next).with(lines))
}
