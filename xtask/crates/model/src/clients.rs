//! What is known of CUDA's clients, from `vendor/clients.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let text = include_str!("../../../../vendor/clients.toml");
    toml::from_str(text).expect("a test reads vendor/clients.toml")
});

#[derive(Deserialize)]
struct Table {
    bindings: Vec<String>,
    client: Vec<Known>,
    default: Vec<DefaultUse>,
    features: BTreeMap<String, Vec<String>>,
    runtime: BTreeMap<String, String>,
}

/// `vendor/clients.toml` describes each field.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Known {
    pub title: String,
    pub packages: Vec<String>,
    file: Option<String>,
    pub home: String,
    pub loads_home: bool,
    pub whole: bool,
    pub searches: Vec<Searched>,
    ignores: Vec<String>,
    pub loads: BTreeMap<String, String>,
    pub old_import: Option<String>,
    pub listed_as: Option<String>,
    pub variables: BTreeMap<String, String>,
    pub build: Option<Build>,
    pub with_ptx: String,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Build {
    pub file: String,
    pub name: String,
    pub mend: String,
}

/// A function of the driver's that an application calls unless it is told not to.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DefaultUse {
    file: String,
    pub client: String,
    pub function: String,
    pub what: String,
    pub instead: String,
}

impl DefaultUse {
    /// That of the application which has a file of this name.
    pub fn by_file(name: &str) -> Option<&'static Self> {
        TABLE.default.iter().find(|it| it.file == name)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Searched {
    Path,
    Conda,
    Toolkit,
    Wheels,
    Torch,
}

impl Known {
    /// In the order in which they get an application's driver.
    pub fn all() -> &'static [Self] {
        &TABLE.client
    }

    /// Like the functions below, it takes a name in lower case.
    pub fn by_package(folder: &str) -> Option<&'static Self> {
        Self::all().iter().find(|known| known.packages.iter().any(|it| it == folder))
    }

    pub fn by_file(name: &str) -> Option<&'static Self> {
        let name = name.strip_prefix("lib").unwrap_or(name);
        Self::all().iter().find(|known| known.file.as_ref().is_some_and(|it| name.starts_with(it)))
    }

    pub fn ignores(&self, file_name: &str) -> bool {
        self.ignores.iter().any(|part| file_name.contains(part))
    }
}

/// Whether this Python package only offers CUDA's functions to others.
pub fn is_binding(package: &str) -> bool {
    TABLE.bindings.iter().any(|it| it == package)
}

/// What a function is for, in a user's words.
pub fn feature_of(function: &str) -> Option<&'static str> {
    let has = |starts: &[String]| starts.iter().any(|start| function.starts_with(start));
    TABLE.features.iter().find(|(_, starts)| has(starts)).map(|(name, _)| name.as_str())
}

/// The driver's function behind one of the runtime's, if some ZLUDA lacks it.
pub fn behind_runtime(function: &str) -> Option<&'static str> {
    TABLE.runtime.get(crate::driver::unversioned(function)).map(String::as_str)
}

#[cfg(test)]
#[test]
fn the_table_agrees_with_what_zluda_implements() {
    use crate::driver::Driver;
    assert!(TABLE.runtime.values().all(|function| !Driver::for_hip(6).serves(function)));
    let starts = Vec::from_iter(TABLE.features.values().flatten());
    assert!(starts.iter().all(|start| !Driver::for_hip(7).serves(start)));
    assert_eq!(behind_runtime("cudaMallocAsync_ptsz"), Some("cuMemAllocAsync"));
    assert_eq!(feature_of("cuMemAllocAsync"), Some("stream-ordered memory pools"));
    assert_eq!(Known::by_file("libggml-cuda.so"), Known::by_package("llama_cpp"));
    assert!(Known::all().iter().all(|known| !known.with_ptx.is_empty()));
}
