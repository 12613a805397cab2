//! The compilers and linkers for one target, located after preflight has checked that they exist.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use shimforge_model::config::Config;
use shimforge_model::layout::Platform;
use shimforge_model::sdk::Sdk;

use super::{Llvm, Msvc, Rust, program, version, windows_std};

/// What is needed to link for Windows on another host.
#[derive(Clone, Debug)]
pub struct Cross {
    /// The folder with MinGW's `libgcc.a`.
    pub libgcc: PathBuf,
    pub mingw_version: String,
    /// The sysroot that has Rust's Windows standard library.
    pub sysroot: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Toolchain {
    pub target: Platform,
    pub rust: Rust,
    pub llvm: Llvm,
    pub cross: Option<Cross>,
    pub msvc: Option<Msvc>,
}

impl Toolchain {
    pub fn find(config: &Config, target: Platform, sdk: Option<&Sdk>) -> Result<Self> {
        let rust = Rust::find(config).context("Rust")?;
        let cross = || -> Result<Cross> {
            let gcc = program(config, "mingw").context("MinGW")?;
            let libgcc = PathBuf::from(version(&gcc, "-print-libgcc-file-name")?);
            Ok(Cross {
                libgcc: libgcc.parent().context("MinGW has no libgcc")?.to_owned(),
                mingw_version: version(&gcc, "-dumpversion")?,
                sysroot: windows_std::find(&rust).context("Rust's Windows standard library")?,
            })
        };
        let windows = target == Platform::Windows;
        Ok(Self {
            target,
            llvm: Llvm::find(config, sdk)?,
            cross: (windows && !cfg!(windows)).then(cross).transpose()?,
            msvc: (windows && cfg!(windows)).then(Msvc::find).transpose()?,
            rust,
        })
    }

    /// The arguments that make clang compile for the target.
    pub(crate) fn clang_target(&self) -> String {
        let triple = if self.cross.is_some() { "x86_64-w64-mingw32" } else { self.target.triple() };
        format!("--target={triple}")
    }

    /// The arguments that make clang link for the target with lld, to the same bytes every time.
    pub fn clang_link_args(&self) -> Vec<String> {
        let mut args = vec![self.clang_target(), "-fuse-ld=lld".to_owned()];
        if let Some(cross) = &self.cross {
            args.push(format!("-L{}", cross.libgcc.display()));
            args.push("-Wl,--no-insert-timestamp".to_owned());
        }
        if self.msvc.is_some() {
            args.push("-Wl,/Brepro,/DEBUG:NONE".to_owned());
        }
        args
    }

    /// A command with the variables that this target's compilers and linkers need.
    pub fn prepare(&self, command: duct::Expression) -> duct::Expression {
        self.msvc.iter().fold(command, |command, msvc| msvc.prepare(command))
    }

    /// Each tool's version, for step keys and the manifest.
    pub fn versions(&self) -> BTreeMap<String, String> {
        let mut versions = BTreeMap::from([
            ("clang".to_owned(), self.llvm.clang_version.clone()),
            ("lld".to_owned(), self.llvm.lld_version.clone()),
            ("rustc".to_owned(), self.rust.version.clone()),
        ]);
        if let Some(cross) = &self.cross {
            versions.insert("mingw".to_owned(), cross.mingw_version.clone());
            // rustup's standard library and ours are different builds, and give different output.
            let shipped = self.rust.sysroot().is_ok_and(|own| own == cross.sysroot);
            let origin = if shipped { "rustup" } else { "built from rust-src" };
            versions.insert("rust-std".to_owned(), origin.to_owned());
        }
        if let Some(msvc) = &self.msvc {
            versions.insert("msvc".to_owned(), msvc.version.clone());
        }
        versions
    }
}
