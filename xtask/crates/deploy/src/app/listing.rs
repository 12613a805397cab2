//! The names in one folder, and what kind of folder they show it to be.

use std::path::{Path, PathBuf};

use shimforge_binary::loader::system;
use shimforge_model::clients::Known;
use shimforge_model::{driver, libraries};

use super::{HOOK_STATE, STATE, is_image, lower_name};

/// Each name is in lower case. A link to a folder counts as a file.
pub(super) struct Listing {
    pub files: Vec<(String, PathBuf)>,
    pub folders: Vec<(String, PathBuf)>,
}

impl Listing {
    pub(super) fn of(folder: &Path) -> Self {
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            let list = if is_folder { &mut folders } else { &mut files };
            list.push((entry.file_name().to_string_lossy().to_lowercase(), entry.path()));
        }
        Self { files, folders }
    }

    pub(super) fn has_file(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.files.iter().any(|(name, _)| is_wanted(name))
    }

    pub(super) fn has_folder(&self, wanted: &str) -> bool {
        self.folders.iter().any(|(name, _)| name == wanted)
    }

    pub(super) fn has_program(&self) -> bool {
        self.has_file(|name| name.ends_with(".exe"))
    }

    pub(super) fn is_python(&self) -> bool {
        self.has_file(|name| name == "python.exe" || name == "pyvenv.cfg")
    }

    /// The folder with the packages, if this one is part of a frozen application. PyInstaller has
    /// marks of its own. Nuitka and cx_Freeze leave Python's DLL beside the program, as any program
    /// that embeds Python does.
    pub(super) fn frozen_packages(&self, folder: &Path) -> Option<PathBuf> {
        if lower_name(folder) == "_internal" || self.has_file(|name| name == "base_library.zip") {
            return Some(folder.to_owned());
        } else if !self.has_file(system::is_python) || self.is_python() {
            return None;
        }
        let has_client =
            |it: &Self| it.folders.iter().any(|(name, _)| Known::by_package(name).is_some());
        let lib =
            self.folders.iter().find(|(name, path)| name == "lib" && has_client(&Self::of(path)));
        lib.map(|(_, path)| path.clone()).or_else(|| has_client(self).then(|| folder.to_owned()))
    }

    /// A release of ZLUDA or of a fork.
    pub(super) fn is_zluda(&self) -> bool {
        self.has_file(|name| name == driver::DLL)
            && self.has_file(|name| name.starts_with("zluda"))
            && self.has_nothing_of_an_application()
    }

    /// The `bin` of a stack, or a cache such as uv's, whose files other environments share.
    pub(super) fn is_foreign(&self) -> bool {
        self.has_file(|name| name == "cachedir.tag") && !self.is_python()
            || self.has_file(|name| name == "shimforge-probe.exe")
                && self.has_nothing_of_an_application()
    }

    /// People also copy all of ZLUDA into an application's own folder.
    fn has_nothing_of_an_application(&self) -> bool {
        let is_a_stacks = |name: &str| {
            [libraries::is_nvidias, libraries::is_amds, libraries::is_zludas_own]
                .iter()
                .any(|is| is(name))
                || ["nccl", "ptxas", "shimforge", "zoc"].iter().any(|start| name.starts_with(start))
        };
        !self.has_folder(STATE) && !self.has_file(|name| is_image(name) && !is_a_stacks(name))
    }

    /// The folders inside it that belong to the same application.
    pub(super) fn inner(&self, is_top: bool) -> impl Iterator<Item = &PathBuf> {
        // conda's base environment holds its cache, and the user's other environments.
        let is_conda = self.has_folder("conda-meta");
        let is_left_out = move |name: &str| {
            is_conda && (name == "pkgs" || name == "envs" && is_top)
                || [STATE, HOOK_STATE, ".git", "__pycache__"].contains(&name)
        };
        self.folders.iter().filter(move |(name, _)| !is_left_out(name)).map(|(_, path)| path)
    }
}
