//! What is known of NVIDIA's, AMD's and ZLUDA's libraries, from `vendor/libraries.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let text = include_str!("../../../../vendor/libraries.toml");
    toml::from_str(text).expect("a test reads vendor/libraries.toml")
});

#[derive(Deserialize)]
struct Table {
    prefixes: Prefixes,
    cuda: Vec<Cuda>,
    zluda: Vec<ZludaLibrary>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Prefixes {
    nvidia: Vec<String>,
    amd: Vec<String>,
    zluda: Vec<String>,
    compiler: Vec<String>,
    runtime: Vec<String>,
    functions: Vec<String>,
}

/// A major version of CUDA.
#[derive(Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Cuda {
    pub major: u32,
    libraries: Vec<String>,
    wheels: BTreeMap<String, String>,
}

impl Cuda {
    /// The version that has the most of these DLLs, if one has more than any other. Like the
    /// functions below, it takes names in lower case.
    pub fn of<'a>(dlls: impl Iterator<Item = &'a String> + Clone) -> Option<&'static Self> {
        let count = |cuda: &Self| dlls.clone().filter(|dll| cuda.has(dll)).count();
        let best = TABLE.cuda.iter().max_by_key(|cuda| count(cuda))?;
        TABLE.cuda.iter().all(|cuda| cuda == best || count(cuda) < count(best)).then_some(best)
    }

    pub fn dlls(&self) -> impl Iterator<Item = String> {
        self.libraries.iter().chain(self.wheels.keys()).map(|stem| format!("{stem}.dll"))
    }

    pub fn has(&self, dll: &str) -> bool {
        self.dlls().any(|own| own == dll)
    }

    /// The wheel of NVIDIA's that has this DLL. `preferred` decides if several versions have it.
    pub fn wheel(dll: &str, preferred: Option<&'static Self>) -> Option<&'static str> {
        let mut versions = preferred.into_iter().chain(TABLE.cuda.iter().rev());
        versions.find_map(|cuda| cuda.wheels.get(dll.strip_suffix(".dll")?)).map(String::as_str)
    }
}

/// A DLL's name without its version, which all versions of one library share.
pub fn family(dll: &str) -> &str {
    let stem = dll.trim_end_matches(".dll");
    stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_')
}

/// A library that ZLUDA provides. `vendor/libraries.toml` describes each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ZludaLibrary {
    pub stem: String,
    pub injected: Vec<String>,
    pub backend: Option<String>,
    pub cuda_check: Option<String>,
    pub operator: Option<String>,
}

pub fn of_zluda() -> &'static [ZludaLibrary] {
    &TABLE.zluda
}

/// The library of ZLUDA's whose DLL has this name, if its launcher injects that.
pub fn injected_as(dll: &str) -> Option<&'static ZludaLibrary> {
    of_zluda().iter().find(|it| it.injected.iter().any(|name| name.eq_ignore_ascii_case(dll)))
}

pub fn is_nvidias(file_name: &str) -> bool {
    starts_with_any(&TABLE.prefixes.nvidia, file_name)
}

pub fn is_amds(file_name: &str) -> bool {
    starts_with_any(&TABLE.prefixes.amd, file_name)
}

/// Whether this is one of ZLUDA's files that is not named after an NVIDIA library.
pub fn is_zludas_own(file_name: &str) -> bool {
    starts_with_any(&TABLE.prefixes.zluda, file_name)
}

/// Whether it is NVIDIA's run-time compiler.
pub fn is_compiler(file_name: &str) -> bool {
    starts_with_any(&TABLE.prefixes.compiler, file_name)
}

/// Whether it is CUDA's runtime.
pub fn is_runtime(file_name: &str) -> bool {
    starts_with_any(&TABLE.prefixes.runtime, file_name)
}

/// How the names of CUDA's functions start.
pub fn function_prefixes() -> &'static [String] {
    &TABLE.prefixes.functions
}

fn starts_with_any(prefixes: &[String], file_name: &str) -> bool {
    let name = file_name.to_lowercase();
    let bare = name.strip_prefix("lib").unwrap_or(&name);
    prefixes.iter().any(|prefix| name.starts_with(prefix) || bare.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_known_on_both_systems_and_look_alikes_are_not() {
        assert!(is_nvidias("cublasLt64_12.dll") && is_nvidias("libcufft.so.11"));
        assert!(is_amds("MIOpen.dll") && is_amds("libhipblas.dll") && is_amds("librocblas.so.5"));
        assert!(!is_nvidias("libcurl.so.4") && !is_amds("rocksdb.dll"));
        assert!(!is_amds("amd_ags_x64.dll") && !is_amds("libamd.dll") && is_amds("amdhip64_7.dll"));
        assert!(is_compiler("NVRTC64_120_0.DLL") && is_compiler("libnvrtc-672ee683.so.11.2"));
        assert!(!is_compiler("nvrtc.h"));
        assert_eq!(injected_as("CUFFT64_11.DLL").unwrap().stem, "cufft");
        assert_eq!(of_zluda().iter().flat_map(|it| &it.injected).count(), 17);
    }
}
