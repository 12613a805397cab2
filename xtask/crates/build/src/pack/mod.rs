//! A community rocBLAS pack: a `rocblas.dll` and its kernel folder, rebuilt for more targets.

mod fit;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::error::failure;
use shimforge_base::step::Artifact;
use shimforge_base::{files, parallel};
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::Stack;
use shimforge_model::manifest::Origin;
use shimforge_model::sdk::{KernelFolder, Sdk};

pub use self::fit::check;
use crate::stage::{Item, Notes, PACK_COMMAND};

/// Where its kernels go in a stack.
pub const LIBRARY: &str = "bin/rocblas/library";

/// The two parts of a pack, wherever its author put them.
pub struct Pack {
    pub dll: PathBuf,
    pub kernels: KernelFolder,
}

/// Checks the pack that is in a stack against another SDK.
pub(crate) fn check_staged(stack: &Stack, notes: &Notes, sdk: &Sdk) -> Result<()> {
    let dll = stack.shipped().join("rocblas.dll");
    let found = Sha256::of_file(&dll).ok();
    if !notes.added_by(PACK_COMMAND).any(|entry| Some(entry.sha256) == found) {
        return Ok(());
    }
    check(&Pack { dll, kernels: KernelFolder::read(&stack.root.join(LIBRARY)) }, sdk, None)
}

impl Pack {
    pub fn find(root: &Path, wanted: Option<Gfx>) -> Result<Self> {
        let listed = files::list_except(root, |name| name == "__MACOSX")?;
        let base = |name: &str| name.rsplit('/').next().unwrap_or_default().to_lowercase();
        let dlls: Vec<&PathBuf> = listed
            .iter()
            .filter(|(name, _)| base(name) == "rocblas.dll")
            .map(|(_, path)| path)
            .collect();
        let indexes = listed.iter().filter(|(name, _)| {
            base(name).starts_with("tensilelibrary") && !name.to_lowercase().contains("hipblaslt/")
        });
        let homes: BTreeSet<&Path> =
            indexes.filter_map(|(_, path)| library_of(path, root)).collect();
        let mut folders: Vec<KernelFolder> = homes.into_iter().map(KernelFolder::read).collect();
        folders.retain(|folder| !folder.targets.is_empty());

        let contents = || {
            let names: Vec<&str> = listed.iter().take(5).map(|(name, _)| name.as_str()).collect();
            format!("it holds {} files: {}", listed.len(), names.join(", "))
        };
        if folders.is_empty() {
            return Err(failure(
                format!(
                    "it has no kernel index, such as TensileLibrary_lazy_gfx1031.dat; {}",
                    contents()
                ),
                "if the pack holds further archives, unpack them all and name the folder",
            ));
        }
        let served: BTreeSet<Gfx> =
            folders.iter().flat_map(|folder| folder.targets.clone()).collect();
        folders.retain(|folder| wanted.is_none_or(|gfx| folder.serves(gfx)));
        let kernels = match (&folders[..], wanted) {
            ([only], _) => only.clone(),
            ([], Some(gfx)) => {
                return Err(failure(
                    format!("it has kernels for {}, and none for {gfx}", Gfx::join(&served)),
                    format!("`cargo xtask port {gfx}` needs no pack"),
                ));
            }
            _ => return Err(ambiguous("kernel folders", folders.iter().map(|f| &f.path), root)),
        };
        // In a bundle of packs, a folder's DLL is the one nearest to it.
        let shared = |dll: &Path| dll.iter().zip(&kernels.path).take_while(|(a, b)| a == b).count();
        let nearest = dlls.iter().map(|dll| shared(dll)).max();
        let dlls: Vec<&PathBuf> =
            dlls.into_iter().filter(|dll| Some(shared(dll)) == nearest).collect();
        match dlls[..] {
            [dll] => Ok(Self { dll: dll.clone(), kernels }),
            [] => Err(failure(
                "it has kernels but no rocblas.dll, which holds the level 1 and 2 kernels of a \
                 target",
                "put the rocblas.dll that was built with them in one folder with them, and name \
                 that",
            )),
            _ => Err(ambiguous("copies of rocblas.dll", dlls.into_iter(), root)),
        }
    }

    /// The DLL and the kernels, as files of a stack. Installers, scripts and other DLLs are left
    /// out.
    pub fn items(&self, origin: &Origin) -> Result<Vec<Item>> {
        let is_data = |name: &str| {
            let name = name.to_lowercase();
            let kinds = [".dat", ".co", ".hsaco", ".yaml", ".zlib", ".txt"];
            kinds.iter().any(|kind| name.ends_with(kind))
        };
        let mut kernels = files::list(&self.kernels.path)?;
        kernels.retain(|(name, _)| is_data(name));
        let mut items = parallel::try_map(&kernels, |(name, path)| {
            Ok(Item::shipped(LIBRARY, Artifact::of_file(name, path)?, origin.clone()))
        })?;
        items.push(Item::shipped(
            "bin",
            Artifact::of_file("rocblas.dll", &self.dll)?,
            origin.clone(),
        ));
        Ok(items)
    }
}

/// The folder that rocBLAS would be pointed at: an index's own, or the one above `gfxNNNN/`.
fn library_of<'a>(index: &'a Path, root: &Path) -> Option<&'a Path> {
    let folder = index.parent()?;
    let name = folder.file_name()?.to_string_lossy();
    let per_target = name.parse::<Gfx>().is_ok_and(|gfx| gfx.name() == name);
    if per_target && folder != root { folder.parent() } else { Some(folder) }
}

fn ambiguous<'a>(
    what: &str,
    paths: impl Iterator<Item = &'a PathBuf>,
    root: &Path,
) -> anyhow::Error {
    let relative =
        |path: &PathBuf| shimforge_base::paths::portable(path.strip_prefix(root).unwrap_or(path));
    failure(
        format!("it has several {what}: {}", paths.map(relative).collect::<Vec<_>>().join(", ")),
        "name the target, as in `port gfx1031 --pack FILE`; or unpack it and name one folder",
    )
}
