//! Which of the files in cargo's output folder make up ZLUDA.

use std::path::Path;

use anyhow::Result;

use super::SOURCELESS;
use crate::error::failure;
use crate::files;
use crate::layout::Target;

/// Cargo's own folders. Any other, such as `trace`, is upstream's.
const NOT_OUTPUT: [&str; 4] = ["build", "deps", "examples", "incremental"];

/// Whether the overlay takes this file's place. ZLUDA's tracing libraries, in their own folders,
/// only pass calls on, so they stay.
pub(super) fn is_blas(name: &str) -> bool {
    let name = name.to_lowercase();
    !name.contains('/') && name.strip_prefix("lib").unwrap_or(&name).starts_with("cublas")
}

pub(super) fn has_driver(target: Target, dir: &Path) -> bool {
    let is_driver = |name: &str| match target {
        Target::Windows => name.eq_ignore_ascii_case("nvcuda.dll"),
        Target::Linux => name.starts_with("libcuda.so") || name == "libnvcuda.so",
    };
    files::children(dir).iter().any(|(name, _)| is_driver(name))
}

/// Copies ZLUDA's libraries and programs from `built` into `into`.
pub(super) fn collect(target: Target, checkout: &Path, built: &Path, into: &Path) -> Result<()> {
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
        if ships(target, &name) && !is_blas(&name) {
            files::copy(&path, &into.join(name))?;
        }
    }
    // Upstream adds this one only when it makes its archive.
    let prebuilt = checkout.join("zluda").join("bin").join(SOURCELESS);
    if target == Target::Windows && prebuilt.is_file() {
        files::copy(&prebuilt, &into.join(SOURCELESS))?;
    }
    Ok(())
}

fn ships(target: Target, name: &str) -> bool {
    let file = name.rsplit('/').next().unwrap_or(name).to_lowercase();
    let is_binary = match target {
        Target::Windows => file.ends_with(".dll") || file.ends_with(".exe"),
        Target::Linux => file.ends_with(".so") || file.contains(".so.") || !file.contains('.'),
    };
    is_binary && file != target.program("xtask")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_build_gives_its_binaries_without_blas_or_cargos_files() {
        let root = tempfile::tempdir().unwrap();
        let (built, into) = (root.path().join("target/release"), root.path().join("out"));
        for name in "nvcuda.dll nvcuda.dll.lib nvcuda.pdb zluda.exe zluda.d xtask.exe cublas.dll cublasLt64_12.dll \
                     trace/cublas64_12.dll deps/macros.dll build/llvm/llvm-config.exe .cargo-lock".split_whitespace() {
            files::write(&built.join(name), name).unwrap();
        }
        files::write(&root.path().join("zluda/bin").join(SOURCELESS), "").unwrap();
        collect(Target::Windows, root.path(), &built, &into).unwrap();
        let names: Vec<String> =
            files::list(&into).unwrap().into_iter().map(|(name, _)| name).collect();
        assert_eq!(names, ["nvcuda.dll", SOURCELESS, "trace/cublas64_12.dll", "zluda.exe"]);
    }
}
