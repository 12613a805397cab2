//! Which folder an installation goes to, and which of the stack's files go there.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::journal::{STATE, Site};
use crate::error::usage;
use crate::python;

/// The folder that `given` stands for: a program's folder, or a Python's `torch/lib`.
pub fn resolve(given: &Path) -> Result<Site> {
    if !given.exists() {
        return Err(usage(
            format!("{} does not exist", given.display()),
            "name a program's folder, or a Python environment that has torch",
        ));
    }
    let folder = if given.is_dir() { given } else { given.parent().unwrap_or(given) };
    let environment = python::Environment::at(given);
    let packages = environment.as_ref().map(|environment| environment.packages.clone());
    let torch = packages.iter().map(PathBuf::as_path).chain([folder]).map(|dir| dir.join("torch"));
    let mut candidates = torch.chain(is_named(folder, "torch").then(|| folder.to_owned()));
    let root = match candidates.find(|torch| torch.join("lib").is_dir()) {
        _ if folder.join(STATE).is_dir() => folder.to_owned(),
        Some(torch) => torch.join("lib"),
        None if environment.is_some() => {
            return Err(usage(
                format!("the Python environment at {} has no torch", folder.display()),
                "for another package, name the folder in site-packages that holds its DLLs",
            ));
        }
        None => folder.to_owned(),
    };
    Ok(Site { root })
}

fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
}

/// Whether a file of the stack, named from inside `bin/`, belongs in `site`.
pub fn wants(site: &Site, name: &str) -> bool {
    let name = name.to_lowercase();
    // `32/` has ZLUDA's launcher and driver for 32-bit programs, which work only together.
    let launcher = name.ends_with(".exe")
        || ["zluda", "trace/", "32/"].iter().any(|start| name.starts_with(start));
    // torch loads every DLL in its folder, and a bridge or a kernel pack loads only beside an SDK.
    let needs_sdk = name.contains("hipblas") || name.starts_with("rocblas");
    let in_torch =
        is_named(&site.root, "lib") && site.root.parent().is_some_and(|up| is_named(up, "torch"));
    !(launcher || name.starts_with("shimforge") || in_torch && needs_sdk)
}
