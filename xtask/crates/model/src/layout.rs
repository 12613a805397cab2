//! The target systems, and where things are in a built stack.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use shimforge_base::owned::Folder;

use crate::gfx::Gfx;

/// The cuBLAS major versions that the overlay stands in for.
pub const CUBLAS_VERSIONS: [u16; 3] = [11, 12, 13];
/// The overlay's two libraries, by the stems of their file names.
pub const CUBLAS_LIBRARIES: [&str; 2] = ["cublas", "cublasLt"];

/// Among the reference device's libraries: the one that moves a process to another glibc.
pub const GLIBC_SWITCH: &str = "shimforge-glibc.so";

/// In a release: where `--with-amd-files` puts the SDK's libraries.
pub const SDK_FOLDER: &str = "sdk";

pub const MANIFEST: &str = "manifest.json";
pub const CHECKSUMS: &str = "SHA256SUMS";
/// A signature over [`CHECKSUMS`], which is void once that changes.
pub const SIGNATURE: &str = "SHA256SUMS.minisig";

/// The system that a stack runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    Windows,
    Linux,
}

impl Platform {
    pub const HOST: Self = if cfg!(windows) { Self::Windows } else { Self::Linux };

    /// Rust's name for the target, when built from this host.
    pub fn triple(self) -> &'static str {
        match self {
            Self::Windows if cfg!(windows) => "x86_64-pc-windows-msvc",
            Self::Windows => "x86_64-pc-windows-gnu",
            Self::Linux => "x86_64-unknown-linux-gnu",
        }
    }

    /// The folder that holds what ships.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Windows => "bin",
            Self::Linux => "lib",
        }
    }

    /// A program's file name.
    pub fn program(self, stem: &str) -> String {
        match self {
            Self::Windows => format!("{stem}.exe"),
            Self::Linux => stem.to_owned(),
        }
    }

    /// The file name of one of [`CUBLAS_LIBRARIES`].
    pub fn cublas(self, library: &str, version: u16) -> String {
        match self {
            Self::Windows => format!("{library}64_{version}.dll"),
            Self::Linux => format!("lib{library}.so.{version}"),
        }
    }

    /// The file names of the overlay's six libraries.
    pub fn overlay_files(self) -> Vec<String> {
        let versions = |library| CUBLAS_VERSIONS.map(|version| self.cublas(library, version));
        CUBLAS_LIBRARIES.into_iter().flat_map(versions).collect()
    }

    /// The file name of the reference device's HIP runtime.
    pub fn reference_runtime(self) -> &'static str {
        match self {
            Self::Windows => "amdhip64_7.dll",
            Self::Linux => "libamdhip64.so.7",
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Windows => "windows",
            Self::Linux => "linux",
        })
    }
}

/// An `<out>` folder.
#[derive(Clone, Debug)]
pub struct Stack {
    pub root: PathBuf,
    pub target: Platform,
}

impl Stack {
    /// `bin/` or `lib/`.
    pub fn shipped(&self) -> PathBuf {
        self.root.join(self.target.folder())
    }

    pub fn kernel(&self, gfx: Gfx) -> PathBuf {
        self.shipped().join("kernels").join(format!("{gfx}.hsaco"))
    }

    pub fn probe(&self) -> PathBuf {
        self.shipped().join(self.target.program("shimforge-probe"))
    }

    /// The reference device, which is an SDK root.
    pub fn reference(&self) -> PathBuf {
        self.root.join("reference")
    }

    pub fn manifest(&self) -> PathBuf {
        self.root.join(MANIFEST)
    }

    pub fn checksums(&self) -> PathBuf {
        self.root.join(CHECKSUMS)
    }

    pub fn logs(&self) -> PathBuf {
        self.root.join("logs")
    }

    /// The folder as one that the user shares with the tool.
    pub fn folder(&self) -> Folder {
        let state = self.state();
        Folder { root: self.root.clone(), ledger: state.join("files.json"), state }
    }

    /// The tool's own records about this folder.
    pub fn state(&self) -> PathBuf {
        self.root.join(".shimforge")
    }
}
