//! What the user has added to a stack. It is part of the ledger, so it changes with the files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use shimforge_model::gfx::Gfx;
use shimforge_model::hipblas::Abi;
use shimforge_model::manifest::{Entry, SdkInput};

/// The commands that add files to a stack, as the manifest's `added_by` names them.
pub(crate) const ABI_COMMAND: &str = "abi";
pub const PACK_COMMAND: &str = "port --pack";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    /// The targets that `port` added.
    pub targets: BTreeSet<Gfx>,
    /// The targets of a stack that came without notes. `port` may have added any of them.
    pub earlier_targets: BTreeSet<Gfx>,
    /// The DLL names that `abi` was asked to serve, and the ABI of their clients.
    pub bridges: BTreeMap<String, Option<Abi>>,
    /// The files that commands added, with `added_by`.
    pub files: Vec<Entry>,
    pub sdk: Option<SdkUsed>,
}

/// The SDK that a stack was built with. It is kept here because the manifest has no local paths.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SdkUsed {
    pub root: PathBuf,
    /// The folder that `--sdk` named or found: a root, or a Python's `site-packages`.
    pub folder: Option<PathBuf>,
    /// Absent only for a stack that has lost its manifest.
    pub input: Option<SdkInput>,
}

impl Notes {
    /// `listed`, with the targets that `port` added. For a stack that came without notes, these are
    /// assumed to be its targets that the config does not list.
    pub fn with_ported(&self, listed: &[Gfx], configured: &[Gfx]) -> Vec<Gfx> {
        let earlier = self.earlier_targets.iter().filter(|gfx| !configured.contains(gfx));
        let ported: BTreeSet<Gfx> = self.targets.iter().chain(earlier).copied().collect();
        if ported.iter().all(|gfx| listed.contains(gfx)) {
            return listed.to_vec();
        }
        Gfx::all().filter(|gfx| listed.contains(gfx) || ported.contains(gfx)).collect()
    }

    pub fn added_by<'a>(&'a self, command: &'a str) -> impl Iterator<Item = &'a Entry> {
        self.files.iter().filter(move |entry| entry.added_by.as_deref() == Some(command))
    }
}
