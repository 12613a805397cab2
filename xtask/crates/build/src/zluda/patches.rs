//! The ordered patch series that is applied to the pinned commit.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shimforge_base::digest::Sha256;
use shimforge_base::error::Advise;
use shimforge_base::{files, text};
use shimforge_model::manifest::Patch;
use shimforge_model::request::ZludaRequest;
use shimforge_model::source::Source;

#[derive(Default)]
pub(super) struct Series {
    pub patches: Vec<(Patch, PathBuf)>,
}

impl Series {
    /// Reads `series`, which names one patch file a line. `#` starts a comment.
    pub(super) fn read(request: &ZludaRequest) -> Result<Self> {
        let folder = match &request.tools.config.zluda.patches {
            Some(folder) => folder.clone(),
            None => Source::locate()?.root.join("vendor").join("zluda-patches"),
        };
        let list = text::read(&folder.join("series")).bad_usage()?;
        let names = list.lines().filter_map(|line| line.split('#').next()).map(str::trim);
        let patch = |name: &str| {
            let path = folder.join(name);
            let sha256 =
                Sha256::of_file(&path).context("the ZLUDA patch series names a missing file");
            let sha256 = sha256.hint("add the file, or remove its line from `series`")?;
            Ok((Patch { name: name.to_owned(), sha256 }, path))
        };
        Ok(Self {
            patches: names.filter(|name| !name.is_empty()).map(patch).collect::<Result<_>>()?,
        })
    }

    /// It changes with any patch, and with their order.
    pub(super) fn digest(&self) -> Sha256 {
        Sha256::of(self.patches.iter().flat_map(|(patch, _)| patch.sha256.0).collect::<Vec<u8>>())
    }

    pub(super) fn recorded(&self) -> Vec<Patch> {
        self.patches.iter().map(|(patch, _)| patch.clone()).collect()
    }

    /// Copies the patches into `folder`, numbered in their order, and returns their list.
    pub(super) fn copy_to(&self, folder: &Path) -> Result<Vec<Patch>> {
        for (number, (_, path)) in (1..).zip(&self.patches) {
            let name = path.file_name().unwrap_or_default().display();
            files::copy(path, &folder.join(format!("{number:02}-{name}")))?;
        }
        Ok(self.recorded())
    }
}
