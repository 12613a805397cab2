//! What an SDK's DLLs export.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use shimforge_base::error::Advise;
use shimforge_base::files;
use shimforge_binary::pe::Image;
use shimforge_model::sdk::Sdk;

use super::{Abi, Bridge, CHANGED, Family, SET_WORKSPACE, runtime_major, without_v2};

/// One of the SDK's math libraries.
#[derive(Debug, Serialize)]
pub struct Dll {
    #[serde(rename = "library")]
    pub family: Family,
    pub name: &'static str,
    #[serde(skip)]
    pub path: PathBuf,
    /// For hipBLAS 2 and 3 only.
    pub abi: Option<Abi>,
    #[serde(skip)]
    pub exports: BTreeSet<String>,
    /// The HIP runtime that it imports.
    #[serde(skip)]
    hip: Option<u32>,
}

#[derive(Debug, Serialize)]
pub struct Provided {
    /// The major version of the HIP runtime that these DLLs bring into a process.
    pub hip: Option<u32>,
    #[serde(rename = "libraries")]
    pub dlls: Vec<Dll>,
}

impl Provided {
    /// Reads only hipBLAS and hipBLASLt. They alone have two file names, so a build needs no
    /// others.
    pub fn read(sdk: &Sdk) -> Result<Self> {
        Self::read_some(sdk, &[Family::Hipblas, Family::HipblasLt])
    }

    pub fn read_all(sdk: &Sdk) -> Result<Self> {
        Self::read_some(sdk, &Family::ALL)
    }

    fn read_some(sdk: &Sdk, families: &[Family]) -> Result<Self> {
        let runtime = sdk.runtime.as_ref().and_then(|runtime| runtime_major(&runtime.name));
        let of_sdk = runtime.or(sdk.hip_major());
        let mut dlls = Vec::new();
        for (name, path) in files::children(&sdk.libraries()) {
            if let Some((family, name)) =
                Family::of_file(&name).filter(|it| families.contains(&it.0))
            {
                dlls.push(Dll::read(family, name, &path, of_sdk)?);
            }
        }
        Ok(Self { hip: dlls.iter().find_map(|dll| dll.hip).or(of_sdk), dlls })
    }

    pub fn named(&self, name: &str) -> Option<&Dll> {
        self.dlls.iter().find(|dll| dll.name == name)
    }

    /// The DLL that best serves a client of `name`: one of its ABI, then one of its name.
    pub fn serving(&self, name: &str, abi: Option<Abi>) -> Option<&Dll> {
        let (family, _) = Family::of_file(name)?;
        let candidates = self.dlls.iter().filter(|dll| dll.family == family);
        candidates.max_by_key(|dll| (dll.abi == abi, dll.name == name))
    }

    /// Bridges for the alternative file names that the SDK lacks, such as `hipblas.dll` when it has
    /// only `libhipblas.dll`.
    pub(crate) fn other_names(&self) -> Vec<Bridge<'_>> {
        let names = Family::ALL.into_iter().flat_map(Family::file_names);
        let bridge = |&name: &&'static str| {
            // Only hipBLAS 3 was ever called libhipblas.dll.
            let abi = (name == "libhipblas.dll").then_some(Abi::Three);
            let target = self.serving(name, abi).filter(|dll| dll.can_be_bridged())?;
            Some(Bridge::new(name, abi, target))
        };
        names.filter(|name| self.named(name).is_none()).filter_map(bridge).collect()
    }
}

impl Dll {
    fn read(family: Family, name: &'static str, path: &Path, of_sdk: Option<u32>) -> Result<Self> {
        let image = Image::read(path).hint("the SDK is damaged; install or fetch it again")?;
        let exports: BTreeSet<String> = image.export_names().map(str::to_owned).collect();
        let hip = image.imports.iter().find_map(|import| runtime_major(&import.library));
        let abi = (family == Family::Hipblas).then(|| hipblas_abi(&exports, hip.or(of_sdk)));
        Ok(Self { family, name, path: path.to_owned(), abi: abi.flatten(), exports, hip })
    }

    pub(crate) fn can_be_bridged(&self) -> bool {
        !self.exports.is_empty() && (self.family != Family::Hipblas || self.abi.is_some())
    }
}

/// The ABI of a hipBLAS DLL, from its exports. The HIP version only rules out unknown releases, and
/// decides for a DLL that exports none of the functions in which the two ABIs differ.
fn hipblas_abi(exports: &BTreeSet<String>, hip: Option<u32>) -> Option<Abi> {
    let of_runtime = hip.map_or(Some(Abi::Three), Abi::of_hip)?;
    Some(if exports.iter().any(|name| without_v2(name).is_some()) {
        Abi::Two
    } else if CHANGED.iter().chain([&SET_WORKSPACE]).any(|name| exports.contains(*name)) {
        Abi::Three
    } else {
        of_runtime
    })
}
