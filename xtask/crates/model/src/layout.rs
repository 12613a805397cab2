//! The target systems, and where things are in a built stack.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use shimforge_base::owned::Folder;

use crate::catalogue::{Library, Shim};
use crate::gfx::Gfx;

/// The file name of the reference device's library that moves a process to another glibc.
pub const GLIBC_SWITCH: &str = "shimforge-glibc.so";

/// In a release: where `--with-amd-files` puts the SDK's libraries.
pub const SDK_FOLDER: &str = "sdk";

/// The DLL that `install` has a Windows program load, to get what `run` would give it.
pub const START_LIBRARY: &str = "shimforge-start.dll";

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

    /// The file name of one of our libraries.
    pub fn library(self, library: &Library, version: u16) -> String {
        match self {
            Self::Windows => library.dll(version),
            Self::Linux => library.shared_object(version),
        }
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

    /// The code object that a shim's route `own` runs: its own, or else the shared one.
    pub fn kernel_of(&self, shim: &Shim, gfx: Gfx) -> PathBuf {
        let own = |_| self.shipped().join("kernels").join(&shim.name).join(format!("{gfx}.hsaco"));
        shim.kernels.as_ref().map_or_else(|| self.kernel(gfx), own)
    }

    /// A shim's libraries in one version, each with the flag that gives it to the probe.
    pub fn libraries(&self, shim: &Shim, version: u16) -> Vec<(String, PathBuf)> {
        let path =
            |library| self.shipped().join(shim.staged(&self.target.library(library, version)));
        shim.libraries.iter().map(|it| (format!("--{}", it.key()), path(it))).collect()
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

    /// The stack's folder with its ownership ledger, since the user may keep files there too.
    pub fn folder(&self) -> Folder {
        let state = self.state();
        Folder { root: self.root.clone(), ledger: state.join("files.json"), state }
    }

    /// The tool's own records about this folder.
    pub fn state(&self) -> PathBuf {
        self.root.join(".shimforge")
    }
}
