//! Python environments, as folders: a virtual environment, a conda one, or a plain installation.

use std::path::{Path, PathBuf};

use shimforge_base::{files, text};
use shimforge_binary::loader::find_in;

pub struct Environment {
    pub root: PathBuf,
    /// `site-packages`.
    pub packages: PathBuf,
}

impl Environment {
    /// The environment whose top folder or interpreter is `path`.
    pub fn at(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        if path.is_dir() {
            return Self::with_root(path);
        }
        // A virtual environment keeps its interpreter in `Scripts` or `bin`.
        let folders = path.ancestors().skip(1).take(2);
        folders
            .filter(|_| name.starts_with("python") && !name.ends_with(".dll"))
            .find_map(Self::with_root)
    }

    /// The environment that a file or folder is installed in.
    pub fn around(path: &Path) -> Option<Self> {
        let packages = path.ancestors().find(|folder| folder.ends_with("site-packages"))?;
        let root = packages.ancestors().nth(2).unwrap_or(packages).to_owned();
        Some(Self { root, packages: packages.to_owned() })
    }

    fn with_root(root: &Path) -> Option<Self> {
        let lib = find_in(root, "Lib")?;
        let versioned =
            files::children(&lib).into_iter().filter(|(name, _)| name.starts_with("python"));
        let mut folders = std::iter::once(lib).chain(versioned.map(|(_, path)| path));
        let packages = folders.find_map(|folder| find_in(&folder, "site-packages"))?;
        Some(Self { root: root.to_owned(), packages })
    }

    pub fn interpreter(&self) -> Option<PathBuf> {
        let places = ["python.exe", "Scripts/python.exe", "bin/python3", "bin/python"];
        places.into_iter().map(|place| self.root.join(place)).find(|path| path.is_file())
    }

    /// The folder of the base interpreter. A virtual environment's `python.exe` only redirects to
    /// that.
    pub fn interpreter_folder(&self) -> PathBuf {
        let settings = text::read(&self.root.join("pyvenv.cfg")).unwrap_or_default();
        let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
        let home = pairs.find(|(key, _)| key.trim() == "home").map(|(_, value)| value.trim());
        home.map(PathBuf::from).filter(|home| home.is_dir()).unwrap_or_else(|| self.root.clone())
    }
}
