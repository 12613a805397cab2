//! Which GPUs a rocBLAS or hipBLASLt kernel folder serves.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::files;
use crate::gfx::Gfx;

#[derive(Clone, Debug, Default, Serialize)]
pub struct KernelFolder {
    pub path: PathBuf,
    /// The targets that have an index. Without one, rocBLAS aborts at its first GEMM.
    pub targets: BTreeSet<Gfx>,
    /// The longest file name, from `path`.
    #[serde(skip)]
    pub longest: String,
}

impl KernelFolder {
    /// Reads a `library` folder, which need not exist.
    pub fn read(path: &Path) -> Self {
        let mut found = Self { path: path.to_owned(), ..Self::default() };
        let entries = files::children(path);
        let names: Vec<&str> = entries.iter().map(|(name, _)| name.as_str()).collect();
        found.targets = served(&names);
        found.note_longest("", &names);
        for (folder, inside) in entries.iter().filter(|(name, _)| name.starts_with("gfx")) {
            let (Ok(gfx), true) = (folder.parse::<Gfx>(), inside.is_dir()) else { continue };
            let entries = files::children(inside);
            let names: Vec<&str> = entries.iter().map(|(name, _)| name.as_str()).collect();
            found.note_longest(&format!("{folder}/"), &names);
            // A target's own subfolder wins, even when it is empty.
            if served(&names).contains(&gfx) || names.iter().any(|name| index_of(name) == Some(""))
            {
                found.targets.insert(gfx);
            } else {
                found.targets.remove(&gfx);
            }
        }
        found
    }

    pub fn serves(&self, gfx: Gfx) -> bool {
        self.targets.contains(&gfx)
    }

    /// The folder that the library should be pointed at for this GPU.
    pub fn for_gfx(&self, gfx: Gfx) -> PathBuf {
        Some(self.path.join(gfx.name()))
            .filter(|own| own.is_dir())
            .unwrap_or_else(|| self.path.clone())
    }

    fn note_longest(&mut self, folder: &str, names: &[&str]) {
        let longest =
            names.iter().max_by_key(|name| name.len()).map(|name| format!("{folder}{name}"));
        if let Some(longest) = longest.filter(|longest| longest.len() > self.longest.len()) {
            self.longest = longest;
        }
    }
}

fn served(names: &[&str]) -> BTreeSet<Gfx> {
    let indexes: Vec<&str> = names.iter().filter_map(|name| index_of(name)).collect();
    // One index for all targets does not name them, but its code objects do.
    let objects = names.iter().filter(|name| {
        indexes.contains(&"") && (name.ends_with(".co") || name.ends_with(".hsaco"))
    });
    let in_objects = objects.flat_map(|name| name.split(['_', '-', '.']));
    let named = indexes.iter().filter_map(|index| index.split('-').next());
    named
        .chain(in_objects)
        .filter(|name| name.starts_with("gfx"))
        .filter_map(|name| name.parse().ok())
        .collect()
}

/// The target in an index file's name, or `""` for `TensileLibrary.dat`.
fn index_of(name: &str) -> Option<&str> {
    let name = name.strip_suffix(".zlib").unwrap_or(name);
    let stem =
        name.strip_suffix(".dat").or(name.strip_suffix(".yaml"))?.strip_prefix("TensileLibrary")?;
    let target = stem.strip_prefix("_lazy_").or(stem.strip_prefix('_')).unwrap_or(stem);
    (target.is_empty() || target.starts_with("gfx") && !target.contains('_')).then_some(target)
}
