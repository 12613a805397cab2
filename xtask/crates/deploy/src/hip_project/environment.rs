//! The variables by which compilers, CMake and programs find an SDK.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::Platform;
use shimforge_model::sdk::Sdk;

use super::with_slashes;

#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub variables: Vec<(&'static str, String)>,
    /// Search paths, each with the folders that go before what it already has.
    pub searches: Vec<(&'static str, Vec<PathBuf>)>,
    /// The folder for Python's `os.add_dll_directory`, since Python does not search PATH for DLLs.
    pub dll_folder: Option<PathBuf>,
}

impl Environment {
    /// `clang` is the SDK's, or the one that stands in for it.
    pub fn new(sdk: Option<&Sdk>, clang: Option<&Path>, gfx: &[Gfx]) -> Result<Self> {
        let compilers = clang.and_then(Path::parent);
        let root = sdk.map(|sdk| &*sdk.root);
        let folders = [
            ("ROCM_PATH", root),
            ("HIP_PATH", root),
            ("HIP_DEVICE_LIB_PATH", sdk.and_then(|sdk| sdk.bitcode.as_deref())),
            ("HIP_CLANG_ROOT", compilers.and_then(Path::parent)),
            ("HIP_CLANG_PATH", compilers),
        ];
        let mut found = Self::default();
        for (name, folder) in folders {
            found.variables.extend(folder.map(with_slashes).transpose()?.map(|text| (name, text)));
        }
        let targets: Vec<&str> = gfx.iter().map(|gfx| gfx.name()).collect();
        found.variables.push(("HIP_PLATFORM", "amd".to_owned()));
        found.variables.push(("CMAKE_HIP_ARCHITECTURES", targets.join(";")));

        let mut programs = Vec::from_iter(root.map(|root| root.join("bin")));
        programs.extend(compilers.map(Path::to_owned));
        programs.dedup();
        found.searches.push(("PATH", programs));
        found.searches.extend(root.map(|root| ("CMAKE_PREFIX_PATH", vec![root.to_owned()])));
        match sdk.map(|sdk| (sdk.target, sdk.libraries())) {
            Some((Platform::Linux, folder)) => {
                found.searches.push(("LD_LIBRARY_PATH", vec![folder]))
            }
            Some((Platform::Windows, folder)) => found.dll_folder = Some(folder),
            None => {}
        }
        Ok(found)
    }

    /// Removes and returns the folders whose paths contain `separator`, which a search path cannot
    /// hold.
    pub fn drop_unsearchable(&mut self, separator: char) -> Vec<PathBuf> {
        // A drive's colon is skipped: only sh splits at colons, and it gets the drive as `/c/`.
        let splits = |folder: &mut PathBuf| {
            let mut parts = folder.iter().skip(usize::from(cfg!(windows)));
            parts.any(|part| part.to_string_lossy().contains(separator))
        };
        let lists = self.searches.iter_mut();
        let dropped = lists.flat_map(|(_, folders)| folders.extract_if(.., splits)).collect();
        self.searches.retain(|(_, folders)| !folders.is_empty());
        dropped
    }

    /// Every variable's whole value, where `current` gives what a search path has so far.
    pub fn resolve(
        &self,
        current: impl Fn(&str) -> Option<OsString>,
    ) -> Result<Vec<(&'static str, OsString)>> {
        let mut all: Vec<_> = self.variables.iter().map(|(name, it)| (*name, it.into())).collect();
        for (name, folders) in &self.searches {
            let current = current(name).filter(|value| !value.is_empty());
            let rest = current.iter().flat_map(std::env::split_paths);
            let rest = rest.filter(|folder| !folders.contains(folder));
            let joined = std::env::join_paths(folders.iter().cloned().chain(rest));
            all.push((name, joined.with_context(|| format!("the SDK cannot be put on {name}"))?));
        }
        Ok(all)
    }
}
