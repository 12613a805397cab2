//! Whether rocBLAS and hipBLASLt have kernels for a GPU, read from their folders.
//!
//! This has to be known beforehand, because rocBLAS aborts the process when it finds none. The
//! rule follows `tensile_host.cpp` in each library. The tool, the shims and the reference device
//! all use this one copy of it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::loader::Library;

/// Past this many characters, a kernel file's path crashes the first GEMM on Windows.
pub const WINDOWS_PATH_LIMIT: usize = 259;

/// The GPUs for which the rocBLAS of AMD's Windows SDK has kernels. The reference device emulates
/// that SDK, and the tool writes the device's kernel folder. A shim always reads the real folder.
pub const ROCBLAS_TARGETS: [&str; 8] =
    ["gfx1030", "gfx1100", "gfx1101", "gfx1102", "gfx1150", "gfx1151", "gfx1200", "gfx1201"];

/// The kernel folder that a copy of `library` in `home` reads, unless a variable names another.
/// It is empty for a library that has no kernel files.
pub fn beside(library: Library, home: &Path) -> PathBuf {
    library.kernel_folder(home).unwrap_or_default()
}

/// The folder to read for `gfx`. A subfolder of that name is preferred, even when it is empty.
pub fn for_gfx(folder: &Path, gfx: &str) -> PathBuf {
    Some(folder.join(gfx)).filter(|own| own.exists()).unwrap_or_else(|| folder.into())
}

/// The files of one library that one GPU uses.
#[derive(Debug)]
pub struct Kernels {
    folder: PathBuf,
    /// The names of the files for this target, and of those that all targets share.
    names: Vec<String>,
}

impl Kernels {
    /// The kernels that `library` will find in this process. On success, the library has been
    /// loaded.
    pub fn of(library: Library, gfx: &str) -> Result<Self, String> {
        let files = library.kernel_files();
        let files = files.ok_or_else(|| format!("{} has no kernel files", library.title()))?;
        // The libraries take the variable exactly as it is.
        let folder = match std::env::var_os(files.variable) {
            Some(folder) if files.variable_has_subfolders => for_gfx(folder.as_ref(), gfx),
            Some(folder) => folder.into(),
            None => for_gfx(&beside(library, &library.folder()?), gfx),
        };
        let kernels = Self::read(&folder, gfx)?;
        if cfg!(windows) {
            kernels.check_paths(WINDOWS_PATH_LIMIT)?;
        }
        library.module()?;
        Ok(kernels)
    }

    /// Succeeds if this very folder has an index that the libraries look for, and code for `gfx`.
    pub fn read(folder: &Path, gfx: &str) -> Result<Self, String> {
        let shown = folder.display();
        let entries =
            fs::read_dir(folder).map_err(|error| format!("cannot read {shown}: {error}"))?;
        // Some builds of the libraries read a compressed index. None of AMD's reads `.yaml`.
        let has_index = |stem: &String| {
            [".dat", ".dat.zlib"]
                .iter()
                .any(|end| folder.join(format!("TensileLibrary{stem}{end}")).is_file())
        };
        if ![format!("_lazy_{gfx}"), format!("_{gfx}"), String::new()].iter().any(has_index) {
            return Err(format!("{shown} has no kernels for {gfx}"));
        }
        let is_for_gfx = |name: &str| name.split(['_', '-', '.']).any(|part| part == gfx);
        let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let names: Vec<_> =
            names.filter(|name| is_for_gfx(name) || !name.contains("gfx")).collect();
        if !names.iter().any(|name| is_for_gfx(name) && is_code(name)) {
            return Err(format!("{shown} has no kernels for {gfx}, but only an index"));
        }
        Ok(Self { folder: folder.into(), names })
    }

    /// Whether rocBLAS has more than its fallback kernels for these types, which are named as in
    /// `TensileLibrary_Type_HH_HPA_Contraction_l_Ailk_Bljk_Cijk_Dijk_gfx1100.co`. If the folder's
    /// files are not divided by type there is no way to tell, and the answer is yes.
    pub fn are_tuned_for(&self, types: &str) -> bool {
        let start = format!("TensileLibrary_Type_{types}_Contraction_");
        let is_tuned =
            |name: &String| name.starts_with(&start) && is_code(name) && !name.contains("fallback");
        self.names.iter().any(is_tuned) || !self.names.iter().any(|name| name.contains("_lazy_"))
    }

    /// The size of each file, by its name.
    pub fn sizes(&self) -> BTreeMap<&str, Option<u64>> {
        let size = |name| self.folder.join(name).metadata().ok().map(|file| file.len());
        self.names.iter().map(|name| (name.as_str(), size(name))).collect()
    }

    fn check_paths(&self, limit: usize) -> Result<(), String> {
        let shown = self.folder.display().to_string();
        let longest =
            shown.chars().count() + 1 + self.names.iter().map(String::len).max().unwrap_or(0);
        if longest <= limit {
            return Ok(());
        }
        let excess = longest - limit;
        Err(format!(
            "paths under {shown} are {excess} characters too long; move the SDK to a shorter path"
        ))
    }
}

fn is_code(name: &str) -> bool {
    name.ends_with(".co") || name.ends_with(".hsaco")
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODE: &str = "Kernels.so-000-gfx1030.hsaco";

    fn folder_with(names: &[&str]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for name in names {
            let file = folder.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        folder
    }

    fn read(names: &[&str], gfx: &str) -> Result<Kernels, String> {
        Kernels::read(&for_gfx(folder_with(names).path(), gfx), gfx)
    }

    fn serves(names: &[&str], gfx: &str) -> bool {
        read(names, gfx).is_ok()
    }

    #[test]
    fn only_an_index_for_this_target_counts() {
        assert!(serves(&["TensileLibrary_lazy_gfx1030.dat", CODE], "gfx1030"));
        assert!(serves(&["TensileLibrary_gfx1030.dat.zlib", CODE], "gfx1030"));
        assert!(!serves(&["TensileLibrary_lazy_gfx1030.dat", CODE], "gfx1031"));
        assert!(!serves(&["TensileLibrary_Type_SS_fallback_gfx1031.hsaco"], "gfx1031"));
        for unread in ["TensileLibrary_lazy_gfx1030.yaml", "TensileLibrary_lazy_gfx1030-xnack-.dat"]
        {
            assert!(!serves(&[unread, CODE], "gfx1030"), "{unread}");
        }
    }

    #[test]
    fn an_index_needs_code_for_this_target() {
        let files = ["TensileLibrary.dat", "Kernels.so-000-gfx906-xnack-.hsaco"];
        assert!(serves(&files, "gfx906"));
        assert!(!serves(&files, "gfx90"));
        let copied = read(&["TensileLibrary_lazy_gfx1031.dat", CODE], "gfx1031").unwrap_err();
        assert!(copied.ends_with("but only an index"), "{copied}");
    }

    #[test]
    fn a_library_without_kernel_files_does_not_get_rocblass() {
        assert_eq!(
            Kernels::of(Library::Rocsolver, "gfx1030").unwrap_err(),
            "rocSOLVER has no kernel files"
        );
        let home = folder_with(&["rocblas/library/TensileLibrary.dat"]);
        assert!(beside(Library::Rocblas, home.path()).is_dir());
        assert!(!beside(Library::Rocsolver, home.path()).is_dir());
    }

    #[test]
    fn a_subfolder_for_the_target_wins() {
        let index = "TensileLibrary_lazy_gfx1030.dat";
        assert!(serves(&[&format!("gfx1030/{index}"), &format!("gfx1030/{CODE}")], "gfx1030"));
        assert!(!serves(&["gfx1030/other", index, CODE], "gfx1030"));
    }

    #[test]
    fn fallback_kernels_are_told_from_tuned_ones() {
        let file =
            |types, rest| format!("TensileLibrary_Type_{types}_Contraction_l_Ailk_Bljk_{rest}");
        let (tuned, fallback) =
            (file("HH_HPA", "gfx1030.co"), file("BB_HPA", "fallback_gfx1030.hsaco"));
        let names =
            ["TensileLibrary_lazy_gfx1030.dat", &tuned, &fallback, &file("BB_HPA", "gfx1100.co")];
        let kernels = read(&names, "gfx1030").unwrap();
        assert_eq!(
            ["HH_HPA", "HH", "BB_HPA"].map(|types| kernels.are_tuned_for(types)),
            [true, false, false]
        );
        assert!(read(&["TensileLibrary.dat", CODE], "gfx1030").unwrap().are_tuned_for("BB_HPA"));
    }

    #[test]
    fn a_long_path_is_refused_with_the_excess() {
        let index = "TensileLibrary_lazy_gfx1030.dat";
        let kernels = read(&[index, CODE], "gfx1030").unwrap();
        let length = kernels.folder.join(index).to_str().unwrap().chars().count();
        assert_eq!(kernels.check_paths(length), Ok(()));
        let refusal = kernels.check_paths(length - 3).unwrap_err();
        assert!(refusal.contains("3 characters too long"), "{refusal}");
    }
}
