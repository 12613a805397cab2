//! Which functions of CUDA's driver each ZLUDA implements. It exports the others too, as stubs.

use crate::config::Config;
use crate::manifest::{Manifest, ZludaInput};

/// The driver's file name on Windows, and the name by which Linux programs load it.
pub const DLL: &str = "nvcuda.dll";
pub const SHARED_OBJECT: &str = "libcuda.so.1";

#[derive(Clone, Copy)]
pub struct Driver {
    /// ZLUDA's major version.
    pub version: u32,
    implemented: &'static str,
}

impl Driver {
    /// The ZLUDA that is pinned for this major version of HIP.
    pub fn for_hip(major: u32) -> Self {
        let (version, implemented) = match major {
            ..=6 => (6, include_str!("../../../../vendor/exports/zluda-6-driver.txt")),
            _ => (7, include_str!("../../../../vendor/exports/zluda-7-driver.txt")),
        };
        Self { version, implemented }
    }

    /// A stack's ZLUDA. One that is not pinned is taken to be like the pin for the SDK's HIP.
    pub fn of(manifest: Option<&Manifest>, config: &Config, hip: Option<u32>) -> Self {
        let input = manifest.and_then(|manifest| manifest.inputs.zluda.as_ref());
        let pinned = config.zluda.versions.values().find(|version| match input {
            Some(ZludaInput::Release { pin, .. }) => {
                version.release.as_ref().is_some_and(|release| release.sha256 == pin.sha256)
            }
            Some(ZludaInput::Source { commit, .. }) => {
                version.commit.as_ref().is_some_and(|pinned| pinned.0 == *commit)
            }
            None => false,
        });
        Self::for_hip(pinned.map(|version| version.hip).or(hip).unwrap_or(u32::MAX))
    }

    /// Whether it implements a function. A name without a version stands for any version, as it
    /// does for `cuGetProcAddress`.
    pub fn serves(self, function: &str) -> bool {
        self.implemented.lines().any(|own| own == function || unversioned(own) == function)
    }
}

/// A function's name without `_v2`, `_ptsz` and the like.
pub fn unversioned(function: &str) -> &str {
    function.split('_').next().unwrap_or(function)
}
