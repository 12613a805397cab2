//! The files that `doctor FILE` looks at, and the search orders that apply to each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::error::{Advise, usage};
use shimforge_base::paths;
use shimforge_binary::dll_vendor;
use shimforge_binary::loader::Loader;
use shimforge_model::python::Environment;

use super::Context;
use crate::install::STATE;

/// One program or DLL.
pub(super) struct Root {
    pub path: PathBuf,
    pub is_dll: bool,
    /// Loaded by Python and by nothing else, so only Python's order decides.
    pub python_only: bool,
    pub interpreter: Option<PathBuf>,
    /// The folders that its package can be expected to give to `os.add_dll_directory`.
    pub added: Vec<PathBuf>,
}

/// The files to examine: the given file, every program and DLL in a folder, or those of a Python
/// environment's GPU packages.
pub(super) fn roots(given: &Path, context: &Context, loader: &mut Loader) -> Result<Vec<Root>> {
    let advice = "name a Windows program, a DLL, a folder of them or a Python environment";
    if !given.exists() {
        return Err(usage(format!("{} does not exist", given.display()), advice));
    }
    let whole = Environment::at(given);
    let around = Environment::around(given);
    let environment = whole.as_ref().or(around.as_ref());
    let packages =
        environment.map(|environment| by_package(&environment.packages)).unwrap_or_default();
    let files = if whole.is_some() {
        let mut uses_gpu =
            |files: &&Vec<PathBuf>| files.iter().any(|file| uses_gpu(file, context, loader));
        let chosen: Vec<_> = packages.values().filter(|files| uses_gpu(files)).collect();
        let all = packages.values().collect();
        if chosen.is_empty() { all } else { chosen }.into_iter().flatten().cloned().collect()
    } else if given.is_dir() {
        images(given)
    } else {
        loader.read(given).hint(advice)?;
        vec![given.to_owned()]
    };
    if files.is_empty() {
        return Err(usage(format!("{} holds no program or DLL", given.display()), advice));
    }

    let shared =
        environment.map(|environment| shared_folders(environment, &packages)).unwrap_or_default();
    let interpreter = environment.map(Environment::interpreter_folder);
    let folders: Vec<_> =
        packages.values().map(|files| (files, dll_folders(files.iter()))).collect();
    let root = |path: PathBuf| {
        let is_dll = !has_extension(&path, "exe");
        let siblings = folders.iter().find(|(files, _)| files.binary_search(&path).is_ok());
        let added = [siblings.map_or(&[][..], |(_, folders)| folders), &shared].concat();
        let python_only = is_dll && (environment.is_some() || has_extension(&path, "pyd"));
        Root { path, is_dll, python_only, interpreter: interpreter.clone(), added }
    };
    Ok(files.into_iter().map(root).collect())
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

fn images(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).into_iter();
    let entries = entries.filter_entry(|entry| entry.file_name() != STATE).flatten();
    let is_image =
        |path: &PathBuf| ["exe", "dll", "pyd"].iter().any(|kind| has_extension(path, kind));
    let mut found: Vec<_> = entries
        .map(|entry| entry.into_path())
        .filter(is_image)
        .filter(|path| path.is_file())
        .collect();
    found.sort();
    found
}

/// The images in `site-packages`, by the name of the top folder.
fn by_package(packages: &Path) -> BTreeMap<String, Vec<PathBuf>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for path in images(packages) {
        let relative = paths::portable(path.strip_prefix(packages).unwrap_or(&path));
        let package = relative.split('/').next().unwrap_or_default().to_lowercase();
        found.entry(package).or_default().push(path);
    }
    found
}

fn uses_gpu(file: &Path, context: &Context, loader: &mut Loader) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let imports = |parsed: &shimforge_binary::loader::Parsed| {
        parsed.image.imports.iter().any(|import| context.is_gpu_library(&import.library))
    };
    let our_dlls =
        Vec::from_iter(context.catalogue.libraries().map(|(_, it)| format!("{}64_", it.stem)));
    context.is_gpu_library(&name)
        || loader.read(file).is_ok_and(|parsed| imports(&parsed))
        || has_extension(file, "dll") && !dll_vendor::names_in(file, &our_dlls).is_empty()
}

fn dll_folders<'a>(files: impl Iterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    let dlls = files.filter(|file| has_extension(file, "dll"));
    let mut folders: Vec<_> = dlls.filter_map(|file| file.parent().map(Path::to_owned)).collect();
    folders.dedup();
    folders
}

/// The folders that packages add for one another: torch's, those of NVIDIA's and AMD's wheels,
/// those that delvewheel writes, conda's, and the CUDA Toolkit's.
fn shared_folders(
    environment: &Environment,
    packages: &BTreeMap<String, Vec<PathBuf>>,
) -> Vec<PathBuf> {
    let is_shared = |name: &str| {
        matches!(name, "torch" | "nvidia")
            || name.starts_with("_rocm_sdk")
            || name.ends_with(".libs")
    };
    let shared = packages.iter().filter(|(name, _)| is_shared(name)).flat_map(|(_, files)| files);
    let toolkit = paths::from_env("CUDA_PATH").map(|root| root.join("bin"));
    let outside =
        [Some(environment.root.join("Library").join("bin")), toolkit].into_iter().flatten();
    dll_folders(shared).into_iter().chain(outside.filter(|folder| folder.is_dir())).collect()
}
