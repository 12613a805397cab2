//! The libraries of one shim, loaded, with the declarations of their major version.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::library::{Library, Unsupported};
use crate::shims::{Shim, Version};
use crate::signature::Signature;

/// Our shim or NVIDIA's original: the replayer treats them alike.
pub struct LibrariesUnderTest {
    /// Such as `cuFFT 12`.
    name: String,
    version: &'static Version,
    libraries: Vec<Library>,
}

impl LibrariesUnderTest {
    /// `paths` has a file for each of the shim's libraries, in their order.
    pub fn open(shim: &'static Shim, paths: &[PathBuf]) -> Result<Self> {
        assert_eq!(paths.len(), shim.libraries.len(), "each library needs a path");
        let loaded = paths.iter().rev().map(|path| Library::open(path));
        let mut libraries = loaded.collect::<Result<Vec<_>>>()?;
        libraries.reverse();
        let version = version_of(shim, &libraries)?;
        Ok(Self { name: format!("{} {}", shim.title, version.major), version, libraries })
    }

    /// The contents of the shim's `cases` file for this version.
    pub fn built_in_cases(&self) -> Result<&'static [u8]> {
        self.version.cases.with_context(|| {
            format!("the probe has no built-in cases for {}; name a case file", self.name)
        })
    }

    pub(super) fn not_supported(&self) -> i32 {
        self.version.not_supported
    }

    /// A function's address and signature. A missing export is an [`Unsupported`] error.
    pub(super) fn function(&self, function: &str) -> Result<(*const (), &'static Signature)> {
        let name = &self.name;
        let address = self.libraries.iter().find_map(|library| library.address(function).ok());
        let address =
            address.ok_or_else(|| Unsupported(format!("{name} does not export {function}")))?;
        match self.version.prototype(function) {
            Some(Ok(signature)) => Ok((address, signature)),
            Some(Err(structure)) => bail!(
                "{function} passes the structure {structure} by value, which a case cannot \
                 express; call it from a test instead"
            ),
            None => bail!(
                "the bindings of {name} do not declare {function}; regenerate them, or declare it \
                 in the `undeclared` file of shim.toml"
            ),
        }
    }
}

fn version_of(shim: &'static Shim, libraries: &[Library]) -> Result<&'static Version> {
    let mut pairs = shim.libraries.iter().zip(libraries);
    let query = pairs.find_map(|(declared, library)| Some((declared.version_query?, library)));
    let Some((query, library)) = query else {
        return shim.versions.last().context("the shim has no versions");
    };
    // SAFETY: the catalogue requires this prototype of a `version_query`.
    let major = unsafe { library.major_version(query) }?;
    shim.versions.iter().find(|version| u32::from(version.major) == major).with_context(|| {
        let known: Vec<_> = shim.versions.iter().map(|it| it.major.to_string()).collect();
        format!(
            "{query} gives version {major}, but the probe has bindings only for {} {}; give it a \
             library of such a version",
            shim.title,
            known.join(", ")
        )
    })
}
