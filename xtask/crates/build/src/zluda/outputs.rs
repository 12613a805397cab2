//! Which of the files in cargo's output folder make up ZLUDA, and how they go into a stack.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::error::failure;
use shimforge_base::files;
use shimforge_base::step::Artifact;
use shimforge_model::catalogue::{Catalogue, Library, Shim};
use shimforge_model::driver;
use shimforge_model::layout::Platform;
use shimforge_model::libraries::{ZludaLibrary, injected_as, of_zluda};
use shimforge_model::manifest::{Embedded, Origin};
use shimforge_model::request::ZludaRequest;

use super::{SOURCELESS, record};
use crate::stage::Item;

/// The folder, among ZLUDA's files, with the patches that it was built with.
pub(super) const PATCHES: &str = "zluda-patches";

/// What a Windows build leaves under the names of its crates, besides `STEM.dll`, and upstream's
/// releases omit. The same libraries are there under CUDA's names.
const UNRELEASED: [&str; 2] = ["nvapi_trace.dll", "zluda_trace"];

/// Cargo's own folders. Any other, such as `trace`, is upstream's.
const NOT_OUTPUT: [&str; 4] = ["build", "deps", "examples", "incremental"];

pub(super) fn has_driver(target: Platform, dir: &Path) -> bool {
    let is_driver = |name: &str| match target {
        Platform::Windows => name.eq_ignore_ascii_case(driver::DLL),
        Platform::Linux => name.starts_with("libcuda.so") || name == "libnvcuda.so",
    };
    files::children(dir).iter().any(|(name, _)| is_driver(name))
}

/// Copies ZLUDA's libraries and programs from `built` into `into`.
pub(super) fn collect(target: Platform, checkout: &Path, built: &Path, into: &Path) -> Result<()> {
    if !has_driver(target, built) {
        return Err(failure(
            format!(
                "ZLUDA's build succeeded, but left no CUDA driver library in {}",
                built.display()
            ),
            "check that this is upstream's ZLUDA, at a commit that `cargo xtask --release` builds",
        ));
    }
    for (name, path) in
        files::list_except(built, |name| name.starts_with('.') || NOT_OUTPUT.contains(&name))?
    {
        if ships(target, &name) {
            files::copy(&path, &into.join(name))?;
        }
    }
    // Upstream adds this one only when it makes its archive.
    let prebuilt = checkout.join("zluda").join("bin").join(SOURCELESS);
    if target == Platform::Windows && prebuilt.is_file() {
        files::copy(&prebuilt, &into.join(SOURCELESS))?;
    }
    Ok(())
}

fn ships(target: Platform, name: &str) -> bool {
    let file = name.rsplit('/').next().unwrap_or(name).to_lowercase();
    let is_binary = match target {
        Platform::Windows => file.ends_with(".dll") || file.ends_with(".exe"),
        Platform::Linux => file.ends_with(".so") || file.contains(".so.") || !file.contains('.'),
    };
    let is_crate_name = |it: &ZludaLibrary| {
        name.eq_ignore_ascii_case(&format!("{}.dll", it.stem)) && injected_as(name).is_none()
    };
    let is_unreleased = target == Platform::Windows
        && (UNRELEASED.iter().any(|it| name.starts_with(it))
            || of_zluda().iter().any(is_crate_name));
    is_binary && !is_unreleased && file != target.program("xtask")
}

/// For each file in `built`, the prebuilt bitcode from `checkout` that is embedded in it.
/// Upstream's build does not compile AMD's device libraries, nor its own `zluda_ptx_impl`.
pub(super) fn embedded(checkout: &Path, built: &Path) -> Result<BTreeMap<String, Vec<Embedded>>> {
    // The bitcode in LLVM's tree is for its tests.
    let is_foreign = |name: &str| matches!(name, ".git" | "target" | "llvm-project");
    let mut bitcode = Vec::new();
    for (name, path) in files::list_except(checkout, is_foreign)? {
        if name.ends_with(".bc") {
            bitcode.push((name, files::read(&path)?));
        }
    }
    let mut found = BTreeMap::new();
    for (name, path) in files::list(built)? {
        let bytes = files::read(&path)?;
        let held = bitcode
            .iter()
            .filter(|it| !it.1.is_empty() && memchr::memmem::find(&bytes, &it.1).is_some());
        let held = Vec::from_iter(
            held.map(|it| Embedded { prebuilt: it.0.clone(), sha256: Sha256::of(&it.1) }),
        );
        found.extend((!held.is_empty()).then_some((name, held)));
    }
    Ok(found)
}

/// ZLUDA's files as items of a stack. On Linux, the names of one library become links again.
pub(super) fn items(
    request: &ZludaRequest,
    mut found: Vec<Artifact>,
    origin: impl Fn(&str) -> Origin,
) -> Vec<Item> {
    let target = request.target;
    found
        .retain(|file| !request.catalogue.replaces_zludas(&file.name) && file.name != record::FILE);
    // Upstream's real file is in the top folder, and has no version in its name.
    found.sort_by_key(|it| (it.name.contains('/'), it.name != "libnvcuda.so", it.name.len()));
    let item = |file: &Artifact| {
        let real = found.iter().find(|other| other.sha256 == file.sha256).unwrap_or(file);
        let is_link =
            target == Platform::Linux && real.name != file.name && file.name.contains(".so");
        let link = is_link.then(|| "../".repeat(file.name.matches('/').count()) + &real.name);
        Item { link, ..Item::shipped(target.folder(), file.clone(), origin(&file.name)) }
    };
    found.iter().map(item).collect()
}

/// ZLUDA's `zluda_ld` redirects `libSTEM.so` to its own folder. So each library among `items` that
/// replaces one of ZLUDA's gets that name too, as a link to its newest version.
pub(crate) fn unversioned_links(catalogue: &Catalogue, items: &[Item]) -> Vec<Item> {
    let link = |(shim, library): (&Shim, &Library)| {
        let newest = library.shared_object(shim.newest());
        let ours = items.iter().find(|item| item.path == format!("lib/{newest}"))?;
        let path = format!("lib/lib{}.so", library.stem);
        Some(Item { path, link: Some(newest), ..ours.clone() })
    };
    catalogue.libraries().filter(|(shim, _)| shim.replaces_zluda).filter_map(link).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_build_gives_its_binaries_without_cargos_files() {
        let root = tempfile::tempdir().unwrap();
        let (built, into) = (root.path().join("target/release"), root.path().join("out"));
        for name in "nvcuda.dll nvcuda.dll.lib nvcuda.pdb zluda.exe zluda.d xtask.exe cufft.dll \
            zluda_trace_blas.dll cublas.dll cublasLt64_12.dll trace/cublas64_12.dll \
            deps/macros.dll build/llvm/llvm-config.exe .cargo-lock"
            .split_whitespace()
        {
            files::write(&built.join(name), name).unwrap();
        }
        files::write(&root.path().join("zluda/bin").join(SOURCELESS), "").unwrap();
        collect(Platform::Windows, root.path(), &built, &into).unwrap();
        let names: Vec<String> =
            files::list(&into).unwrap().into_iter().map(|(name, _)| name).collect();
        assert_eq!(
            names,
            ["cublasLt64_12.dll", "nvcuda.dll", SOURCELESS, "trace/cublas64_12.dll", "zluda.exe"]
        );
    }
}
