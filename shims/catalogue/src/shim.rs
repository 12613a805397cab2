//! One `shim.toml`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::{Bench, Check, Headers, WRAPPERS};

const SCHEMA_VERSION: u32 = 1;

/// Our replacement for one of NVIDIA's products. That may be several libraries that share handles,
/// as cuBLAS and cuBLASLt do.
///
/// A path is relative to the shim's folder, and may hold `{version}`. [`Shim::path`] resolves it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shim {
    /// Its folder under `shims/`, which also names its smoke layer.
    #[serde(skip)]
    pub name: String,
    schema_version: u32,
    /// NVIDIA's spelling, for messages.
    pub title: String,
    component: Option<String>,
    /// The major versions that it stands in for, oldest first.
    pub versions: Vec<u16>,
    /// The stems of the AMD libraries that it loads on need.
    #[serde(default)]
    pub backends: Vec<String>,
    /// Whether ZLUDA's libraries of the same stems are left out of the stack.
    #[serde(default)]
    pub replaces_zluda: bool,
    /// Set if it wraps the application's own library. It says what goes wrong without the wrapper.
    pub wraps: Option<String>,
    /// The status with which it declines a call.
    pub not_supported: ByVersion<i32>,
    /// The path of NVIDIA's declarations, as `cargo xtask bindings` writes them.
    pub bindings: String,
    /// What those are generated from.
    pub headers: Option<Headers>,
    /// The path of hand-written declarations, in the format of `bindings`, for functions that
    /// NVIDIA's library exports and its headers leave out.
    pub undeclared: Option<String>,
    /// The path of the recorded cases that the probe carries.
    pub cases: Option<String>,
    /// The path of the list of exports that only return `not_supported`.
    pub unimplemented: Option<String>,
    /// The path of a HIP file, which is compiled to a code object of its own for each GPU target.
    pub kernels: Option<String>,
    /// How the names of its own environment variables start, as `SHIMFORGE_BLAS`.
    pub variable_prefix: Option<String>,
    /// A library may import those after it, so they are loaded last to first.
    #[serde(rename = "library")]
    pub libraries: Vec<Library>,
    #[serde(default)]
    pub smoke: Vec<Check>,
    /// The cases that `port` replays on a new GPU target, with none of AMD's kernels at hand.
    pub port: Option<Check>,
    /// The probe that launches the problems which `survey` reports on.
    pub survey_probe: Option<String>,
    /// The path of the script with which `bench` times a call into the first library.
    pub overhead_bench: Option<String>,
    pub bench: Option<Bench>,
}

/// One DLL or shared object, in each of the shim's versions.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Library {
    /// `cublasLt` gives `cublasLt64_12.dll` and `libcublasLt.so.12`.
    pub stem: String,
    /// The cargo package whose static library defines the exports.
    pub package: ByVersion<String>,
    /// The path of the list of names to export.
    pub exports: String,
    /// The function that answers `MAJOR_VERSION`, with the prototype of `cublasGetProperty`.
    pub version_query: Option<String>,
    /// How its file names spell each version, if not as the major version alone.
    dll_version: Option<ByVersion<String>>,
    so_version: Option<ByVersion<String>>,
}

/// One value for all versions, or a table with one for each.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected one value, or a table with one for each version")]
pub enum ByVersion<T> {
    All(T),
    Each(BTreeMap<String, T>),
}

impl<T> ByVersion<T> {
    /// Parsing has checked that there is a value for each of the shim's versions.
    pub fn get(&self, version: u16) -> Option<&T> {
        match self {
            Self::All(value) => Some(value),
            Self::Each(values) => values.get(&version.to_string()),
        }
    }
}

impl Shim {
    pub(crate) fn parse(name: &str, text: &str) -> Result<Self> {
        let shim = Self { name: name.to_owned(), ..toml::from_str(text)? };
        ensure!(
            shim.schema_version == SCHEMA_VERSION,
            "it has schema_version {}, and this shimforge reads only {SCHEMA_VERSION}",
            shim.schema_version
        );
        ensure!(
            !shim.versions.is_empty() && shim.versions.is_sorted_by(|a, b| a < b),
            "`versions` must list at least one version, oldest first, and each once"
        );
        ensure!(!shim.libraries.is_empty(), "it needs at least one [[library]]");
        for &version in &shim.versions {
            let has_status = shim.not_supported.get(version).is_some();
            ensure!(has_status, "`not_supported` has no value for version {version}");
            for Library { stem, package, dll_version, so_version, .. } in &shim.libraries {
                let has_package = package.get(version).is_some();
                ensure!(has_package, "`package` of `{stem}` has no value for version {version}");
                for (key, spellings) in [("dll_version", dll_version), ("so_version", so_version)] {
                    let is_valid = |it: &ByVersion<String>| {
                        it.get(version).is_some_and(|it| !it.is_empty() && is_version(it))
                    };
                    ensure!(
                        spellings.as_ref().is_none_or(is_valid),
                        "`{key}` of `{stem}` needs a value of digits, `.` and `_` for version \
                         {version}"
                    );
                }
            }
        }
        for Library { stem, .. } in &shim.libraries {
            let is_word = !stem.is_empty() && stem.chars().all(|c| c.is_ascii_alphanumeric());
            ensure!(is_word, "the stem `{stem}` must be letters and digits");
        }
        ensure!(
            shim.wraps.is_none() || shim.cases.is_none() && !shim.replaces_zluda,
            "a shim with `wraps` works only over an application's library, so it cannot have \
             `cases` or `replaces_zluda`"
        );
        ensure!(
            shim.bench.as_ref().is_none_or(|it| it.routes.is_empty())
                || shim.variable_prefix.is_some(),
            "[bench] has `routes`, so `variable_prefix` must be set"
        );
        shim.smoke.iter().chain(&shim.port).try_for_each(|check| shim.validate(check))?;
        Ok(shim)
    }

    fn validate(&self, check: &Check) -> Result<()> {
        let name = &check.name;
        ensure!(self.cases.is_some(), "the check `{name}` replays cases, so `cases` must be set");
        ensure!(
            check.version.is_none_or(|version| self.versions.contains(&version)),
            "the check `{name}` has a `version` that is not in `versions`"
        );
        ensure!(
            check.prefer.is_none() || self.variable_prefix.is_some(),
            "the check `{name}` has `prefer`, so `variable_prefix` must be set"
        );
        Ok(())
    }

    /// What the manifest calls the origin of its files.
    pub fn component(&self) -> &str {
        self.component.as_deref().unwrap_or(&self.name)
    }

    /// The name of one of its variables. `ROUTE` names the route to try first, and `TUNING` a file
    /// of tuned choices.
    pub fn variable(&self, suffix: &str) -> Option<String> {
        Some(format!("{}_{suffix}", self.variable_prefix.as_ref()?))
    }

    /// The path of one of its files, from the stack's `bin` or `lib`.
    pub fn staged(&self, file_name: &str) -> String {
        if self.wraps.is_some() { format!("{WRAPPERS}/{file_name}") } else { file_name.to_owned() }
    }

    pub fn newest(&self) -> u16 {
        self.versions[self.versions.len() - 1]
    }

    /// One of its paths, relative to the workspace's root and with `/` between the parts.
    pub fn path(&self, declared: &str, version: u16) -> String {
        let declared = declared.replace("{version}", &version.to_string());
        let mut parts = vec!["shims", &self.name];
        for part in declared.split(['/', '\\']) {
            match part {
                "" | "." => {}
                ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
                _ => parts.push(part),
            }
        }
        parts.join("/")
    }
}

impl Library {
    /// The stem in lower case. `--KEY FILE` gives the library to the probe.
    pub fn key(&self) -> String {
        self.stem.to_lowercase()
    }

    pub fn dll(&self, version: u16) -> String {
        format!("{}64_{}.dll", self.stem, spell(self.dll_version.as_ref(), version))
    }

    pub fn shared_object(&self, version: u16) -> String {
        format!("lib{}.so.{}", self.stem, spell(self.so_version.as_ref(), version))
    }

    /// Whether this is its file name, in any version or none, on either system.
    pub fn is_named(&self, file_name: &str) -> bool {
        let (name, key) = (file_name.to_lowercase(), self.key());
        let version = match name.strip_suffix(".dll") {
            Some(dll) => dll.strip_prefix(&key),
            None => name.strip_prefix(&format!("lib{key}.so")),
        };
        version.is_some_and(is_version)
    }
}

fn spell(spellings: Option<&ByVersion<String>>, version: u16) -> String {
    spellings.and_then(|it| it.get(version)).cloned().unwrap_or_else(|| version.to_string())
}

fn is_version(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_digit() || "._".contains(c))
}

#[cfg(test)]
#[test]
fn a_wrapper_has_its_own_file_names_and_folder() {
    let parse = |top: &str, library: &str| {
        let text = format!(
            "schema_version = 1\ntitle = 'W'\nversions = [1, 2]\nnot_supported = 1\n\
             bindings = 'b'\nwraps = 'it fails'\n{top}\n\
             [[library]]\nstem = 'w'\npackage = 'p'\nexports = 'e'\n{library}"
        );
        Shim::parse("w", &text).map_err(|error| error.to_string())
    };
    let shim = parse("", "dll_version = { 1 = '10_0', 2 = '20_0' }").unwrap();
    let library = &shim.libraries[0];
    assert_eq!(shim.staged(&library.dll(2)), "wrappers/w64_20_0.dll");
    assert_eq!(library.shared_object(2), "libw.so.2");
    for library in ["so_version = { 1 = '1.2' }", "so_version = '../1'"] {
        assert!(parse("", library).unwrap_err().contains("`so_version` of `w` needs a value"));
    }
    assert!(parse("cases = 'c'", "").unwrap_err().contains("cannot have `cases`"));
}
