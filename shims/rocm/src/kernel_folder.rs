//! Whether rocBLAS and hipBLASLt have kernels for a GPU, read from their folders.
//!
//! This has to be known beforehand, because rocBLAS aborts the process when it finds none.

use std::fs;
use std::path::{Path, PathBuf};

use crate::loader::Library;

/// Past this many characters, a kernel file's path crashes the first GEMM on Windows.
const WINDOWS_PATH_LIMIT: usize = 259;

/// Succeeds if `library` has kernels for `gfx`, and loads.
pub fn check(library: Library, gfx: &str) -> Result<(), String> {
    let variable = match library {
        Library::Hipblaslt => "HIPBLASLT_TENSILE_LIBPATH",
        _ => "ROCBLAS_TENSILE_LIBPATH",
    };
    // The libraries take the variable exactly as it is, and look no deeper.
    let folder = match std::env::var_os(variable) {
        Some(folder) => folder.into(),
        None => default_folder(&library.kernels_beside(&library.folder()?), gfx),
    };
    check_folder(&folder, gfx, cfg!(windows).then_some(WINDOWS_PATH_LIMIT))?;
    library.module()?;
    Ok(())
}

fn default_folder(library: &Path, gfx: &str) -> PathBuf {
    Some(library.join(gfx)).filter(|inner| inner.exists()).unwrap_or_else(|| library.into())
}

fn check_folder(folder: &Path, gfx: &str, path_limit: Option<usize>) -> Result<(), String> {
    let shown = folder.display().to_string();
    let entries = fs::read_dir(folder).map_err(|error| format!("cannot read {shown}: {error}"))?;
    let names: Vec<_> = entries.filter_map(|e| e.ok()?.file_name().into_string().ok()).collect();
    let is_for_gfx = |name: &str| name.split(['_', '-', '.']).any(|part| part == gfx);
    let has_index = |stem: &str| {
        [".dat", ".dat.zlib"].iter().any(|end| folder.join(format!("{stem}{end}")).is_file())
    };
    let found = has_index(&format!("TensileLibrary_lazy_{gfx}"))
        || has_index(&format!("TensileLibrary_{gfx}"))
        // One index for all targets says nothing about this one, but its code objects do.
        || (has_index("TensileLibrary") && names.iter().any(|name| is_for_gfx(name)));
    if !found {
        return Err(format!("{shown} has no kernels for {gfx}"));
    }
    let needed = names.iter().filter(|name| is_for_gfx(name) || !name.contains("gfx"));
    let longest = shown.chars().count() + 1 + needed.map(String::len).max().unwrap_or(0);
    match path_limit {
        Some(limit) if longest > limit => Err(format!(
            "paths under {shown} are {} characters too long; move the SDK to a shorter path",
            longest - limit
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_with(names: &[&str]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for name in names {
            let file = folder.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        folder
    }

    fn serves(names: &[&str], gfx: &str) -> bool {
        let folder = folder_with(names);
        check_folder(&default_folder(folder.path(), gfx), gfx, None).is_ok()
    }

    #[test]
    fn only_an_index_for_this_target_counts() {
        assert!(serves(&["TensileLibrary_lazy_gfx1030.dat"], "gfx1030"));
        assert!(serves(&["TensileLibrary_gfx1030.dat.zlib"], "gfx1030"));
        assert!(!serves(&["TensileLibrary_lazy_gfx1030.dat"], "gfx1031"));
        assert!(!serves(&["TensileLibrary_Type_SS_fallback_gfx1031.hsaco"], "gfx1031"));
    }

    #[test]
    fn a_shared_index_needs_code_for_this_target() {
        let files = ["TensileLibrary.dat", "Kernels.so-000-gfx906-xnack-.hsaco"];
        assert!(serves(&files, "gfx906"));
        assert!(!serves(&files, "gfx90"));
    }

    #[test]
    fn a_subfolder_for_the_target_wins() {
        assert!(serves(&["gfx1100/TensileLibrary_lazy_gfx1100.dat"], "gfx1100"));
        assert!(!serves(&["gfx1100/other", "TensileLibrary_lazy_gfx1100.dat"], "gfx1100"));
    }

    #[test]
    fn a_long_path_is_refused_with_the_excess() {
        let index = "TensileLibrary_lazy_gfx1100.dat";
        let folder = folder_with(&[index]);
        let length = folder.path().join(index).to_str().unwrap().chars().count();
        assert_eq!(check_folder(folder.path(), "gfx1100", Some(length)), Ok(()));
        let refusal = check_folder(folder.path(), "gfx1100", Some(length - 3)).unwrap_err();
        assert!(refusal.contains("3 characters too long"), "{refusal}");
    }
}
