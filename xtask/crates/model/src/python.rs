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
        path.ancestors().find(|folder| is_packages(folder)).map(Self::with_packages)
    }

    /// The environment whose packages are in this folder. That is also its root, unless a Python
    /// is found around it.
    pub fn with_packages(packages: &Path) -> Self {
        let mut around = packages.ancestors().skip(2).take(2).filter_map(Self::with_root);
        let alone = || Self { root: packages.to_owned(), packages: packages.to_owned() };
        around.find(|it| it.packages == packages).unwrap_or_else(alone)
    }

    /// Whether its Python is sure to take `packages` for a `site-packages`, and run the `.pth`
    /// files there.
    pub fn is_standard(&self) -> bool {
        self.root != self.packages
    }

    pub fn describe(&self) -> &'static str {
        if self.root.join("conda-meta").is_dir() {
            "conda environment"
        } else if self.root.join("pyvenv.cfg").is_file() {
            "virtual environment"
        } else if path_file(&self.root).is_some() {
            "embedded Python"
        } else {
            "Python environment"
        }
    }

    /// The `._pth` file of an embedded Python that skips `site`, and so runs no `.pth` file.
    pub fn path_file_without_site(&self) -> Option<PathBuf> {
        path_file(&self.root).filter(|file| !imports_site(file))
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

pub fn is_packages(folder: &Path) -> bool {
    let is_named = |name| folder.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name));
    is_named("site-packages") || is_named("dist-packages")
}

/// The `._pth` file beside an embedded Python. It replaces the search path, and makes that Python
/// ignore its variables.
pub fn path_file(folder: &Path) -> Option<PathBuf> {
    let mut files = files::children(folder).into_iter();
    files.find(|(name, _)| name.to_lowercase().ends_with("._pth")).map(|(_, path)| path)
}

pub fn imports_site(path_file: &Path) -> bool {
    text::read(path_file).is_ok_and(|text| text.lines().any(|line| line.trim() == "import site"))
}
