//! The two changes that `install` makes to an application's own files. Each replaces the file with
//! an edited copy, so the original goes to the backups and returns from there.

use std::path::Path;

use anyhow::{Context, Result};
use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_base::owned::Content;
use shimforge_binary::add_import;
use shimforge_model::layout::START_LIBRARY;
use shimforge_model::python;

use crate::app;

#[derive(Clone, Copy)]
pub(super) enum Edit {
    /// Has a program or DLL load the start library.
    LoadStart,
    /// Has an embedded Python run `.pth` files.
    ImportSite,
}

impl Edit {
    pub(super) fn describe(self) -> String {
        match self {
            Self::LoadStart => format!("by a copy that loads {START_LIBRARY}"),
            Self::ImportSite => "by a copy that has `import site`".into(),
        }
    }

    pub(super) fn is_in(self, file: &Path) -> bool {
        match self {
            Self::LoadStart => app::loads_start_library(file),
            Self::ImportSite => python::imports_site(file),
        }
    }

    /// The edited copy of `original`. A large one is written at `scratch`.
    pub(super) fn make(self, original: &Path, scratch: &Path) -> Result<Content> {
        match self {
            Self::LoadStart => {
                add_import::copy(original, START_LIBRARY, scratch)
                    .with_context(|| format!("cannot add an import to {}", original.display()))?;
                Ok(Content::Copy(scratch.to_owned(), Sha256::of_file(scratch)?))
            }
            Self::ImportSite => {
                Ok(Content::Bytes([&files::read(original)?[..], b"\r\nimport site\r\n"].concat()))
            }
        }
    }
}
