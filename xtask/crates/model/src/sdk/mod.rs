//! AMD's SDK: finding one on this machine, and reading from its files what it is.

mod advice;
pub mod debian;
mod discover;
mod inventory;

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use shimforge_base::error::failure;
use shimforge_base::finding::{Finding, Severity};
use shimforge_base::{files, text};
use shimforge_rocm::loader::Library::{Hipblaslt, Rocblas};

pub use self::advice::warnings;
pub use self::discover::{Candidate, discover, on_path};
pub use self::inventory::KernelFolder;
use crate::config::Pin;
use crate::layout::Platform;
use crate::manifest::{Package, SdkInput};

/// Where a multi-arch SDK keeps the kernels of its DLLs.
pub const KERNEL_PACKS: &str = ".kpack";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "String")]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

/// One of the SDK's libraries.
#[derive(Clone, Debug, Serialize)]
pub struct SdkLibrary {
    /// Its file name, in lower case.
    pub name: String,
    pub path: PathBuf,
}

#[derive(Clone, Debug, Serialize)]
pub struct Sdk {
    pub root: PathBuf,
    /// The folder that it was named by or found in: its root, or a Python's `site-packages`.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
    /// Its name in the config, and the pins it was unpacked from. A folder has neither.
    pub name: Option<String>,
    #[serde(skip)]
    pub pins: Vec<Pin>,
    /// What it was unpacked from, if it is Debian's build.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<Package>,
    /// Why this one was chosen.
    pub reason: String,
    /// The system that its libraries are for.
    pub target: Platform,
    /// HIP's version, whose third number is a build number.
    pub version: Option<Version>,
    pub runtime: Option<SdkLibrary>,
    pub rocblas: Option<SdkLibrary>,
    pub rocsolver: Option<SdkLibrary>,
    pub hipblas: Option<SdkLibrary>,
    pub hipblaslt: Option<SdkLibrary>,
    pub clang: Option<PathBuf>,
    /// The folder of device libraries, for `--rocm-device-lib-path`.
    pub bitcode: Option<PathBuf>,
    pub rocblas_kernels: KernelFolder,
    pub hipblaslt_kernels: KernelFolder,
}

impl Sdk {
    /// Reads an SDK root. Whatever it lacks is absent from the result.
    pub fn inspect(root: &Path, reason: impl Into<String>) -> Self {
        let has_dlls = files::children(&root.join("bin"))
            .iter()
            .any(|(name, _)| name.to_lowercase().ends_with(".dll"));
        let has_objects =
            || files::children(&root.join("lib")).iter().any(|(name, _)| name.contains(".so"));
        let target = if !has_dlls && has_objects() { Platform::Linux } else { Platform::Windows };
        let folder = root.join(target.folder());
        let listed = files::children(&folder);
        let library = |stem: &str| find_library(&listed, target, stem);
        let first = |places: &[&str], exists: fn(&Path) -> bool| {
            places
                .iter()
                .map(|place| root.join(place).components().collect::<PathBuf>())
                .find(|path| exists(path))
        };
        Self {
            root: root.to_owned(),
            folder: None,
            name: None,
            pins: Vec::new(),
            packages: debian::packages_in(root),
            reason: reason.into(),
            target,
            version: read_version(root),
            runtime: library("amdhip64").or_else(|| {
                find_library(&files::children(&root.join(debian::RUNTIME)), target, "amdhip64")
            }),
            rocblas: library("rocblas"),
            rocsolver: library("rocsolver"),
            hipblas: library("hipblas"),
            hipblaslt: library("hipblaslt"),
            clang: first(
                &[
                    "lib/llvm/bin/clang.exe",
                    "bin/clang.exe",
                    "lib/llvm/bin/clang",
                    "llvm/bin/clang",
                    "bin/clang",
                ],
                Path::is_file,
            ),
            bitcode: first(&["lib/llvm/amdgcn/bitcode", "amdgcn/bitcode"], Path::is_dir),
            rocblas_kernels: KernelFolder::beside(Rocblas, &folder),
            hipblaslt_kernels: KernelFolder::beside(Hipblaslt, &folder),
        }
    }

    /// Whether anything marks the folder as an SDK.
    pub fn is_recognised(&self) -> bool {
        let libraries = [&self.runtime, &self.rocblas, &self.hipblas, &self.hipblaslt];
        self.version.is_some() || libraries.iter().any(|library| library.is_some())
    }

    /// Why an SDK from before HIP 6 cannot be used, if it is one.
    pub fn too_old(&self) -> Option<Finding> {
        // On Windows, the runtime's name has had its version in it since HIP 6.
        let is_unnumbered = self.runtime.as_ref().is_some_and(|it| it.name == "amdhip64.dll");
        let is_old = self.hip_major().map_or(is_unnumbered, |major| major < 6);
        is_old.then(|| {
            Severity::Fault.finding(
                "old-sdk",
                format!("{} in {} is too old; HIP 6 and 7 work", self.title(), self.root.display()),
                "use --sdk rocm-7.2, --sdk rocm-10.0 or --sdk hip-6.4",
            )
        })
    }

    pub fn require_usable(&self) -> Result<()> {
        if self.is_recognised() {
            return self.too_old().map_or(Ok(()), |fault| Err(fault.into_error()));
        }
        Err(failure(
            format!(
                "{} is not a HIP SDK: it has no HIP runtime, no rocBLAS and no \
                 include/hip/hip_version.h",
                self.root.display()
            ),
            "name the folder that has bin and include in it, or a Python environment with AMD's \
             wheels",
        ))
    }

    /// Whether it is Debian's build, whose libraries also run on the reference device's runtime.
    pub fn is_debian(&self) -> bool {
        !self.packages.is_empty()
    }

    /// Whether each GPU's kernels come in a device wheel of their own.
    pub fn is_multi_arch(&self) -> bool {
        let is_recent = self.version.is_some_and(|it| (it.major, it.minor) >= (7, 13));
        is_recent || self.root.join(KERNEL_PACKS).is_dir()
    }

    /// The folder with its libraries.
    pub fn libraries(&self) -> PathBuf {
        self.root.join(self.target.folder())
    }

    /// HIP's major version, from the runtime's name or else the headers.
    pub fn hip_major(&self) -> Option<u32> {
        let numbered = self.runtime.as_ref().and_then(|runtime| library_major(&runtime.name));
        numbered.or(self.version.map(|version| version.major))
    }

    /// As in `rocm-7.2 (HIP 7.2.53211)`.
    pub fn title(&self) -> String {
        let version = self.hip_title();
        self.name.as_ref().map_or(version.clone(), |name| format!("{name} ({version})"))
    }

    /// The part of the title that is the same however the SDK was named.
    pub fn hip_title(&self) -> String {
        self.version.map_or("HIP of unknown version".to_owned(), |version| format!("HIP {version}"))
    }

    /// What the manifest records of it.
    pub fn as_input(&self) -> SdkInput {
        SdkInput {
            name: self.name.clone(),
            version: self.version.map(String::from),
            runtime: self.runtime.as_ref().map(|runtime| runtime.name.clone()),
            pins: self.pins.iter().map(Pin::public).collect(),
            packages: self.packages.clone(),
        }
    }
}

/// Finds `<stem>.dll`, `lib<stem>.dll`, `<stem>_7.dll` or `lib<stem>.so.7`, and takes the newest.
fn find_library(listed: &[(String, PathBuf)], target: Platform, stem: &str) -> Option<SdkLibrary> {
    let matching = |(name, path): &(String, PathBuf)| {
        let name = name.to_lowercase();
        let rest = name.strip_prefix("lib").unwrap_or(&name).strip_prefix(stem)?;
        let version = match target {
            Platform::Windows => rest.strip_suffix(".dll")?.trim_start_matches('_'),
            Platform::Linux => rest.strip_prefix(".so")?.trim_start_matches('.'),
        };
        (version.bytes().all(|byte| byte.is_ascii_digit()) && path.is_file())
            .then(|| SdkLibrary { name: name.clone(), path: path.clone() })
    };
    // `rev` makes the first in name order win a tie, which is the name without `lib`.
    listed.iter().rev().filter_map(matching).max_by_key(|library| library_major(&library.name))
}

fn library_major(name: &str) -> Option<u32> {
    name.trim_end_matches(".dll").rsplit(['_', '.']).next()?.parse().ok()
}

fn read_version(root: &Path) -> Option<Version> {
    let read = |file: &str| {
        let text = text::read(&root.join(file)).ok()?;
        // `#define HIP_VERSION_MAJOR 7` in the header, `HIP_VERSION_MAJOR=7` in the other.
        let number = |part: &str| {
            let name = format!("HIP_VERSION_{part}");
            text.lines().find_map(|line| {
                let value = line.split_once(&name)?.1.trim_start_matches([' ', '\t', '=']);
                value.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
            })
        };
        Some(Version {
            major: number("MAJOR")?,
            minor: number("MINOR")?,
            patch: number("PATCH").unwrap_or(0),
        })
    };
    ["include/hip/hip_version.h", "bin/.hipVersion", "share/hip/version"].into_iter().find_map(read)
}
