//! Finds which GPUs a rocBLAS or hipBLASLt kernel folder serves, by the same rule as the shims.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use shimforge_base::files;
use shimforge_rocm::kernel_folder::{self, Kernels};
use shimforge_rocm::loader::Library;

use crate::gfx::Gfx;

#[derive(Clone, Debug, Default, Serialize)]
pub struct KernelFolder {
    pub path: PathBuf,
    /// The targets that have an index and code. For any other, rocBLAS aborts at its first GEMM.
    pub targets: BTreeSet<Gfx>,
    /// The longest file name, from `path`.
    #[serde(skip)]
    pub longest: String,
}

impl KernelFolder {
    /// The kernel folder that `library` reads when it is loaded from `home`.
    pub fn beside(library: Library, home: &Path) -> Self {
        Self::read(&kernel_folder::beside(library, home))
    }

    /// Reads a `library` folder, which need not exist.
    pub fn read(path: &Path) -> Self {
        let mut found = Self { path: path.to_owned(), ..Self::default() };
        let serves = |&gfx: &Gfx| Kernels::read(&found.for_gfx(gfx), gfx.name()).is_ok();
        found.targets = Gfx::all().filter(serves).collect();
        let names = files::list(path).unwrap_or_default().into_iter().map(|(name, _)| name);
        found.longest = names.max_by_key(String::len).unwrap_or_default();
        found
    }

    pub fn serves(&self, gfx: Gfx) -> bool {
        self.targets.contains(&gfx)
    }

    /// The folder that the library should be pointed at for this GPU.
    pub fn for_gfx(&self, gfx: Gfx) -> PathBuf {
        kernel_folder::for_gfx(&self.path, gfx.name())
    }
}
