//! Cached build steps. A step is skipped while its named inputs are unchanged. When it runs again,
//! it reports which input changed.
//!
//! A finished step is a folder named by the hash of its inputs, with a stamp that lists its files.
//! The folder is filled under another name and renamed, so it is either whole or absent.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use fs_err as fs;
use serde::{Deserialize, Serialize};

use crate::digest::Sha256;
use crate::files::Lock;
use crate::{files, parallel, ui};

const STAMP: &str = ".stamp.json";
const STAMP_VERSION: u32 = 1;
const PARTIAL: &str = "partial-";

/// Each step keeps this many results, and any that are younger than [`KEPT_AGE`], which another
/// build may still be reading.
const KEPT_RESULTS: usize = 4;
const KEPT_AGE: Duration = Duration::from_secs(3600);

/// A step's name, and everything that its output depends on.
pub struct Key {
    name: String,
    inputs: BTreeMap<String, String>,
}

impl Key {
    /// `name` completes "Building …", as in `kernels for gfx1200`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), inputs: BTreeMap::new() }
    }

    #[must_use]
    pub fn input(mut self, name: &str, value: impl Display) -> Self {
        self.inputs.insert(name.to_owned(), value.to_string());
        self
    }

    fn folder_name(&self) -> String {
        self.name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-")
    }
}

/// Hashes a step's source code, for use as an input, so that editing the code reruns the step. The
/// hash is FNV-1a, which can run at compile time, so the source text stays out of the program.
pub const fn recipe(mut sources: &[&[u8]]) -> u64 {
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    while let [source, others @ ..] = sources {
        let mut bytes = *source;
        while let [byte, rest @ ..] = bytes {
            hash = (hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3);
            bytes = rest;
        }
        sources = others;
    }
    hash
}

/// One file that a step made.
#[derive(Clone, Debug)]
pub struct Artifact {
    /// Its portable path within the step's folder.
    pub name: String,
    pub path: PathBuf,
    pub sha256: Sha256,
    pub size: u64,
}

impl Artifact {
    /// Hashes an existing file.
    pub fn of_file(name: impl Into<String>, path: &Path) -> Result<Self> {
        let sha256 = Sha256::of_file(path)?;
        Ok(Self {
            name: name.into(),
            path: path.to_owned(),
            sha256,
            size: fs::metadata(path)?.len(),
        })
    }
}

/// A finished step.
#[derive(Clone, Debug)]
pub struct Output {
    pub dir: PathBuf,
    pub files: Vec<Artifact>,
}

impl Output {
    pub fn file(&self, name: &str) -> Result<&Artifact> {
        let found = self.files.iter().find(|file| file.name == name);
        found.with_context(|| format!("{name} is missing from {}", self.dir.display()))
    }
}

#[derive(Serialize, Deserialize)]
struct Stamp {
    schema_version: u32,
    inputs: BTreeMap<String, String>,
    files: BTreeMap<String, Stamped>,
}

#[derive(Serialize, Deserialize)]
struct Stamped {
    sha256: Sha256,
    size: u64,
    modified_ns: u64,
}

/// A step that had to run.
#[derive(Clone, Debug, Serialize)]
pub struct Ran {
    pub step: String,
    pub reason: String,
}

/// A folder of finished steps.
pub struct Steps {
    root: PathBuf,
    ran: Mutex<Vec<Ran>>,
}

impl Steps {
    /// The steps kept under a work or cache folder.
    pub fn under(dir: &Path) -> Self {
        Self { root: dir.join("steps"), ran: Mutex::default() }
    }

    /// The steps that ran so far, and why.
    pub fn ran(&self) -> Vec<Ran> {
        self.ran.lock().expect("nothing panics with this lock").clone()
    }

    /// The step's output, if it is finished and undamaged.
    pub fn finished(&self, key: &Key) -> Option<Output> {
        load(&self.result_dir(key), key)
    }

    /// Whether a step of this name has ever finished here, with whatever inputs.
    pub fn has_run(&self, name: &str) -> bool {
        let results = files::children(&self.root.join(Key::new(name).folder_name()));
        results.iter().any(|(_, dir)| dir.join(STAMP).is_file())
    }

    /// Returns the step's output, first calling `make` to fill an empty folder if there is none.
    pub fn run(&self, key: &Key, make: impl FnOnce(&Path) -> Result<()>) -> Result<Output> {
        let (home, dir) = (self.root.join(key.folder_name()), self.result_dir(key));
        let (last_used, inputs) = (home.join("last.json"), files::to_json(&key.inputs)?);
        let previous = fs::read_to_string(&last_used).ok();
        let output = match load(&dir, key) {
            Some(output) => output,
            None => self.make(key, previous.as_deref(), make)?,
        };
        if previous.as_ref() != Some(&inputs) {
            // This file is used only to explain the next rebuild, so a read-only cache is not an
            // error.
            let _ = files::write_atomic(&last_used, inputs);
        }
        Ok(output)
    }

    fn make(
        &self,
        key: &Key,
        previous: Option<&str>,
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Output> {
        let (home, dir) = (self.root.join(key.folder_name()), self.result_dir(key));
        let _lock = Lock::acquire(&home.join("lock"), &key.name)?;
        if let Some(output) = load(&dir, key) {
            return Ok(output);
        }
        let reason = reason(key, previous);
        match &reason {
            Some(reason) => ui::status("Rebuilding", format_args!("{}: {reason}", key.name)),
            None => ui::status("Building", &key.name),
        }
        // A killed run's compiler may still be writing, so each run fills a folder of its own.
        for (_, abandoned) in
            files::children(&home).iter().filter(|(name, _)| name.starts_with(PARTIAL))
        {
            let _ = files::remove(abandoned);
        }
        let partial = home.join(format!("{PARTIAL}{}", std::process::id()));
        files::create_dir(&partial)?;
        let made = make(&partial).and_then(|()| stamp(&partial, key));
        if made.is_err() {
            let _ = files::remove(&partial);
        }
        made?;
        files::remove(&dir)?;
        files::rename(&partial, &dir)?;
        trim(&home);
        let reason = reason.unwrap_or_else(|| "not built before".to_owned());
        let mut ran = self.ran.lock().expect("nothing panics with this lock");
        ran.push(Ran { step: key.name.clone(), reason });
        load(&dir, key).with_context(|| format!("{} changed while it was built", dir.display()))
    }

    fn result_dir(&self, key: &Key) -> PathBuf {
        let inputs = serde_json::to_string(&key.inputs).expect("a map of strings serialises");
        self.root.join(key.folder_name()).join(Sha256::of(inputs).short())
    }
}

/// Each step's lock, and its finished and partial results, under a work or cache folder.
pub fn results_under(dir: &Path) -> Vec<(PathBuf, Vec<PathBuf>)> {
    let homes = files::children(&dir.join("steps")).into_iter().map(|(_, home)| home);
    let results = |home: &Path| {
        let found = files::children(home).into_iter();
        found
            .filter(|(name, dir)| name.starts_with(PARTIAL) || dir.join(STAMP).is_file())
            .map(|(_, dir)| dir)
            .collect()
    };
    homes
        .filter(|home| home.join("lock").is_file())
        .map(|home| (home.join("lock"), results(&home)))
        .collect()
}

fn reason(key: &Key, previous: Option<&str>) -> Option<String> {
    let previous: BTreeMap<String, String> = serde_json::from_str(previous?).ok()?;
    let added = key.inputs.keys().filter(|name| !previous.contains_key(*name));
    let changed: Vec<&str> = (previous.keys().chain(added))
        .filter(|name| previous.get(*name) != key.inputs.get(*name))
        .map(String::as_str)
        .collect();
    Some(if changed.is_empty() {
        "its output is missing or damaged".to_owned()
    } else {
        format!("{} changed", changed.join(", "))
    })
}

fn modified_ns(metadata: &std::fs::Metadata) -> u64 {
    let since_epoch =
        metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    since_epoch.map_or(0, |time| time.as_nanos() as u64)
}

fn stamp(dir: &Path, key: &Key) -> Result<()> {
    let files = parallel::try_map(&files::list(dir)?, |(name, path)| {
        let (sha256, metadata) = (Sha256::of_file(path)?, fs::metadata(path)?);
        let stamped = Stamped { sha256, size: metadata.len(), modified_ns: modified_ns(&metadata) };
        Ok((name.clone(), stamped))
    })?;
    let files = files.into_iter().collect();
    let stamp = Stamp { schema_version: STAMP_VERSION, inputs: key.inputs.clone(), files };
    files::write(&dir.join(STAMP), files::to_json(&stamp)?)
}

/// Reads a finished step, if its files are intact. A file whose size and time are as stamped is not
/// hashed again here. Staging hashes whatever it copies, so no wrong byte can reach a stack that
/// way.
fn load(dir: &Path, key: &Key) -> Option<Output> {
    let stamp: Stamp = files::read_versioned(&dir.join(STAMP), STAMP_VERSION).ok()?;
    let intact = |(name, stamped): (String, Stamped)| {
        let path = dir.join(&name);
        let metadata = fs::metadata(&path).ok().filter(|now| now.len() == stamped.size)?;
        let same = modified_ns(&metadata) == stamped.modified_ns
            || Sha256::of_file(&path).ok()? == stamped.sha256;
        same.then_some(Artifact { name, path, sha256: stamped.sha256, size: stamped.size })
    };
    let files = stamp.files.into_iter().map(intact).collect::<Option<_>>()?;
    (stamp.inputs == key.inputs).then(|| Output { dir: dir.to_owned(), files })
}

fn trim(home: &Path) {
    let finished = |(_, dir): (String, PathBuf)| {
        Some((fs::metadata(dir.join(STAMP)).ok()?.modified().ok()?, dir))
    };
    let mut results: Vec<(SystemTime, PathBuf)> =
        files::children(home).into_iter().filter_map(finished).collect();
    results.sort();
    for (time, dir) in results.into_iter().rev().skip(KEPT_RESULTS) {
        if time.elapsed().is_ok_and(|age| age > KEPT_AGE) {
            let _ = files::remove(&dir);
        }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn a_step_reruns_only_for_a_reason_and_names_it() {
        let work = tempfile::tempdir().unwrap();
        let steps = Steps::under(work.path());
        let key = |clang: u32| Key::new("kernels").input("clang", clang).input("gfx", 1200);
        let run = |clang| steps.run(&key(clang), |dir| files::write(&dir.join("a"), "x")).unwrap();
        run(20);
        run(20);
        fs::write(&run(22).files[0].path, "damaged").unwrap();
        assert_eq!(fs::read(&run(22).files[0].path).unwrap(), b"x");
        run(20);
        let reasons: Vec<_> = steps.ran().into_iter().map(|ran| ran.reason).collect();
        assert_eq!(
            reasons,
            ["not built before", "clang changed", "its output is missing or damaged"]
        );
    }

    #[test]
    fn a_recipe_is_the_fnv_hash_of_all_its_sources() {
        assert_eq!(recipe(&[b"foo", b"", b"bar"]), 0x8594_4171_f739_67e8);
    }

    #[test]
    fn a_failed_step_leaves_no_result() {
        let work = tempfile::tempdir().unwrap();
        let (steps, key) = (Steps::under(work.path()), Key::new("link"));
        let failed = steps.run(&key, |dir| {
            files::write(&dir.join("half"), "x")?;
            bail!("interrupted")
        });
        assert!(failed.is_err() && steps.finished(&key).is_none());
    }
}
