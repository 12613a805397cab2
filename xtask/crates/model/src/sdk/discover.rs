//! The SDKs that are already on this machine, in the order of choice.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use shimforge_base::{files, paths};

use super::{Sdk, Version};

#[derive(Clone, Debug)]
pub struct Candidate {
    /// An SDK root, or a `site-packages` folder that holds AMD's wheels.
    pub folder: PathBuf,
    /// How it was found, as in `HIP_PATH names it`.
    pub reason: String,
    pub version: Option<Version>,
}

impl Candidate {
    /// The SDK at or just below a folder, if there is one.
    pub fn at(folder: &Path, reason: &str) -> Option<Self> {
        let found = |folder: PathBuf, root: PathBuf| {
            let sdk = Sdk::inspect(&root, "");
            sdk.is_recognised().then(|| Self {
                folder,
                reason: reason.to_owned(),
                version: sdk.version,
            })
        };
        if let Some(packages) = site_packages(folder) {
            return found(packages.clone(), packages.join("_rocm_sdk_core"));
        }
        // TheRock's build tree, and an SDK's `bin` given in place of its root.
        let above = folder.parent().filter(|_| folder.ends_with("bin") || folder.ends_with("lib"));
        let places = [folder.to_owned(), folder.join("dist/rocm"), folder.join("build/dist/rocm")];
        places
            .into_iter()
            .chain(above.map(Path::to_owned))
            .find_map(|root| found(root.clone(), root))
    }

    pub fn is_wheels(&self) -> bool {
        self.folder.join("_rocm_sdk_core").is_dir()
    }
}

/// `HIP_PATH`, `ROCM_PATH`, the active Python environment, installed SDKs from the newest down,
/// then PATH.
pub fn discover() -> Vec<Candidate> {
    let named = |variable: &str| {
        Candidate::at(&paths::from_env(variable)?, &format!("{variable} names it"))
    };
    let mut found: Vec<Candidate> = ["HIP_PATH", "ROCM_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(named)
        .collect();

    let variables = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let versioned = variables
        .filter(|name| name.starts_with("HIP_PATH_"))
        .filter_map(|name| paths::from_env(&name));
    let in_program_files =
        paths::from_env("ProgramFiles").map(|dir| files::children(&dir.join("AMD").join("ROCm")));
    let folders = in_program_files.into_iter().flatten().map(|(_, dir)| dir).chain(versioned);
    let folders = folders.chain(cfg!(unix).then(|| "/opt/rocm".into()));
    let mut installed: Vec<Candidate> =
        folders.filter_map(|dir| Candidate::at(&dir, "it is installed")).collect();
    installed.sort_by_key(|candidate| Reverse(candidate.version));
    if let Some(newest) = installed.first_mut() {
        "it is the newest that is installed".clone_into(&mut newest.reason);
    }
    found.extend(installed);
    found.extend(on_path());

    let mut seen = std::collections::HashSet::new();
    found.retain(|candidate| seen.insert(dunce::canonicalize(&candidate.folder).ok()));
    found
}

/// The SDKs whose `bin` is on PATH, in its order.
pub fn on_path() -> Vec<Candidate> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let has_rocblas =
        |dir: &PathBuf| dir.join("rocblas.dll").is_file() || dir.join("hipconfig").is_file();
    let folders = std::env::split_paths(&path).filter_map(|dir| paths::from_user(dir).ok());
    folders.filter(has_rocblas).filter_map(|dir| Candidate::at(&dir, "it is on PATH")).collect()
}

/// The folder with `_rocm_sdk_core` in it, from a Python environment or any level in between.
fn site_packages(folder: &Path) -> Option<PathBuf> {
    let versioned = files::children(&folder.join("lib"))
        .into_iter()
        .filter(|(name, _)| name.starts_with("python"));
    let is_wheel =
        folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with("_rocm_sdk_"));
    [
        folder.to_owned(),
        folder.join("Lib").join("site-packages"),
        folder.join("lib").join("site-packages"),
    ]
    .into_iter()
    .chain(versioned.map(|(_, dir)| dir.join("site-packages")))
    .chain(folder.parent().filter(|_| is_wheel).map(Path::to_owned))
    .find(|packages| packages.join("_rocm_sdk_core").is_dir())
}
