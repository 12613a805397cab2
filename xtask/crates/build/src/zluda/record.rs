//! Records what went into a build of ZLUDA. The record is stored among its files, so that an
//! archive of them carries it too.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shimforge_base::files;
use shimforge_model::manifest::{Embedded, Patch};

use crate::crates::Crate;

pub(super) const FILE: &str = "zluda-build.json";
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    schema_version: u32,
    pub commit: String,
    /// In the order of application.
    pub patches: Vec<Patch>,
    pub compiler: String,
    pub rustc: String,
    /// For each file that holds any, the prebuilt bitcode in it.
    pub embedded: BTreeMap<String, Vec<Embedded>>,
    pub crates: Vec<Crate>,
    /// The licence texts of the C and C++ projects under `ext/`, by their folders.
    pub licences: BTreeMap<String, Vec<String>>,
}

impl Record {
    pub(super) fn new(commit: &str) -> Self {
        Self { schema_version: VERSION, commit: commit.to_owned(), ..Self::default() }
    }

    /// Reads the record in a folder of ZLUDA's files. Upstream's own releases have none.
    pub(super) fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE);
        path.is_file().then(|| files::read_versioned(&path, VERSION)).transpose()
    }

    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        files::write(&folder.join(FILE), serde_json::to_vec(self)?)
    }
}
