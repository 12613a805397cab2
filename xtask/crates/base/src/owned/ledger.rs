//! The record of which files in a folder are ours.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::commit::Move;
use super::{Folder, same_name};
use crate::digest::Sha256;
use crate::{files, paths, text};

/// An installation's journal of version 1 is a ledger with no `pending` and no `notes`.
const SCHEMA_VERSION: u32 = 2;

/// The files and folders that we created. Paths are relative to the folder's root, with `/`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ledger<N> {
    schema_version: u32,
    /// False while a commit is in progress, from its first change to its last.
    pub settled: bool,
    pub files: BTreeMap<String, Entry>,
    /// The folders that were not there before.
    pub folders: BTreeSet<String>,
    /// The moves of an unfinished commit, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) pending: Vec<Move>,
    /// The caller's own data, which is committed atomically with the files.
    #[serde(default)]
    pub notes: N,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The file that was there before ours, and is now among the backups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<Sha256>,
    /// The hash of what we put there. There are several while a commit is unfinished, and none if
    /// an earlier release recorded only the path.
    pub ours: BTreeSet<Sha256>,
}

impl<N: Default> Default for Ledger<N> {
    fn default() -> Self {
        let (files, folders, pending, notes) = Default::default();
        Self { schema_version: SCHEMA_VERSION, settled: true, files, folders, pending, notes }
    }
}

impl<N> Ledger<N> {
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        let other_case = || self.files.iter().find(|(known, _)| same_name(known, name));
        self.files.get(name).or_else(|| other_case().map(|(_, entry)| entry))
    }

    /// Whether we wrote `found` at `name`. An original that equals our file is still the user's.
    pub fn owns(&self, name: &str, found: Sha256) -> bool {
        let placed = |entry: &Entry| entry.ours.contains(&found) && entry.original != Some(found);
        self.entry(name).is_some_and(placed)
    }
}

impl Folder {
    /// Reads the folder's ledger. Returns `None` if it has none.
    pub fn read<N: DeserializeOwned + Default>(&self) -> Result<Option<Ledger<N>>> {
        if !self.ledger.exists() {
            return Ok(None);
        }
        self.parse(&text::read(&self.ledger)?).map(Some)
    }

    pub fn parse<N: DeserializeOwned + Default>(&self, text: &str) -> Result<Ledger<N>> {
        let shown = self.ledger.display().to_string();
        let ledger: Ledger<N> = files::parse_versioned(text, &shown, SCHEMA_VERSION)?;
        let moved = ledger.pending.iter().flat_map(Move::paths);
        for name in ledger.files.keys().chain(&ledger.folders).chain(moved) {
            ensure!(paths::is_confined(name), "{shown} names `{name}`, outside its folder");
        }
        Ok(Ledger { schema_version: SCHEMA_VERSION, ..ledger })
    }

    /// Writes nothing if the file already says the same.
    pub(super) fn write<N: Serialize>(&self, ledger: &Ledger<N>) -> Result<()> {
        let json = files::to_json(ledger)?;
        if std::fs::read(&self.ledger).is_ok_and(|old| old == json.as_bytes()) {
            return Ok(());
        }
        let staged = self.staging().join("ledger.json");
        files::write(&staged, json)?;
        files::flush(&staged)?;
        files::rename(&staged, &self.ledger)
    }
}
