//! The inputs of each stage of a build. A stage takes one of these requests, never all the
//! settings.

use std::path::PathBuf;

use crate::cache::Cache;
use crate::catalogue::Catalogue;
use crate::config::{Config, SdkKind, SdkPins};
use crate::gfx::Gfx;
use crate::layout::Platform;

/// For finding the compilers and other programs, and installing those that are missing.
#[derive(Clone, Copy, Debug)]
pub struct ToolsRequest<'a> {
    pub config: &'a Config,
    pub cache: &'a Cache,
    /// Whether the user has already agreed to installing them.
    pub may_install: bool,
}

#[derive(Clone, Debug)]
pub enum SdkChoice {
    None,
    /// The first of the SDKs that are already on this machine.
    Auto,
    /// An entry of `[sdk]`, or one that a manifest pins.
    Pinned {
        name: String,
        pins: Box<SdkPins>,
    },
    Folder(PathBuf),
}

impl SdkChoice {
    /// The entry of `[sdk]` with this name.
    pub fn configured(config: &Config, name: &str) -> Option<Self> {
        Some(Self::Pinned { name: name.to_owned(), pins: config.sdk.get(name)?.clone().into() })
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    /// Its entry in the config, if it is Debian's build.
    pub fn debian(&self) -> Option<&SdkPins> {
        let Self::Pinned { pins, .. } = self else { return None };
        Some(&**pins).filter(|pins| pins.kind == SdkKind::Debian)
    }
}

/// For getting an SDK onto the disk.
#[derive(Clone, Copy, Debug)]
pub struct SdkRequest<'a> {
    pub choice: &'a SdkChoice,
    /// Why this SDK was chosen, as a clause that follows "because" in messages.
    pub reason: &'static str,
    /// Whether `--sdk` gave it.
    pub is_named: bool,
    /// The GPUs whose device wheels are wanted.
    pub gfx: &'a [Gfx],
    pub accepts_licence: bool,
    pub config: &'a Config,
    pub cache: &'a Cache,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ZludaChoice {
    None,
    Source,
    Release,
    Checkout(PathBuf),
}

/// For fetching or building ZLUDA.
#[derive(Clone, Debug)]
pub struct ZludaRequest<'a> {
    pub choice: &'a ZludaChoice,
    /// The SDK choice, which decides the version of ZLUDA until the SDK has been unpacked.
    pub sdk: &'a SdkChoice,
    pub target: Platform,
    /// The shims' declarations, which say which of ZLUDA's libraries they replace.
    pub catalogue: &'a Catalogue,
    /// The folder for the compiler's logs.
    pub logs: PathBuf,
    pub tools: ToolsRequest<'a>,
}
