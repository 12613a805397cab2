//! The folders in which Windows looks for a DLL, in its order.

use std::env;
use std::path::{Path, PathBuf};

use serde::Serialize;
use shimforge_base::{files, paths};

/// The parts of a Windows machine that a search depends on.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// `C:\Windows`. Without one, Windows' own DLLs and the C++ runtime are assumed to be there.
    pub windows: Option<PathBuf>,
    pub current: Option<PathBuf>,
    pub path: Vec<PathBuf>,
}

impl Machine {
    /// This machine. Off Windows, `WINEPREFIX` and `WINEPATH` count if they are set.
    pub fn here() -> Self {
        let windows = if cfg!(windows) {
            paths::from_env("SystemRoot")
        } else {
            paths::from_env("WINEPREFIX").map(|prefix| prefix.join("drive_c/windows"))
        };
        let wine_path = env::var("WINEPATH").ok().filter(|_| !cfg!(windows)).unwrap_or_default();
        let on_host = |entry: &str| entry.trim_start_matches(['Z', 'z', ':']).replace('\\', "/");
        let path = (wine_path.split(';').map(|entry| on_host(entry).into()))
            .chain(env::split_paths(&env::var_os("PATH").unwrap_or_default()))
            .filter_map(|entry: PathBuf| paths::from_user(entry).ok())
            .collect();
        Self { windows: windows.filter(|dir| dir.is_dir()), current: env::current_dir().ok(), path }
    }

    pub fn system32(&self) -> Option<PathBuf> {
        find_in(self.windows.as_ref()?, "System32")
    }

    /// The standard order, for a program in `folder`. It also holds for a DLL in `folder` that is
    /// loaded by its path with `LOAD_WITH_ALTERED_SEARCH_PATH`.
    pub fn plain(&self, folder: &Path) -> Search {
        let mut search = Search::among([(folder.to_owned(), Role::Own)]);
        search.push_system(self);
        search
            .extend(self.windows.iter().flat_map(|w| [w.join("System"), w.clone()]), Role::Windows);
        search.extend(self.current.clone(), Role::Current);
        search.extend(self.path.clone(), Role::Path);
        search
    }

    /// The order of Python 3.8 and newer, for an extension or a `ctypes` library in `folder`.
    /// It leaves out PATH and the current folder. `added` stands for `os.add_dll_directory`.
    pub fn python(&self, folder: &Path, interpreter: Option<&Path>, added: &[PathBuf]) -> Search {
        let mut search = Search::among([(folder.to_owned(), Role::Own)]);
        search.extend(interpreter.map(Path::to_owned), Role::Interpreter);
        search.extend(added.to_vec(), Role::Added);
        search.push_system(self);
        search
    }
}

/// Why a folder is searched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Own,
    Interpreter,
    Program,
    Added,
    System,
    Windows,
    Current,
    Path,
}

impl Role {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Own => "the file's own folder",
            Self::Interpreter => "the interpreter's folder",
            Self::Program => "the program's folder",
            Self::Added => "an added DLL folder",
            Self::System => "System32",
            Self::Windows => "the Windows folder",
            Self::Current => "the current folder",
            Self::Path => "PATH",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Place {
    /// `None` for System32 on a host that has no Windows folder.
    pub folder: Option<PathBuf>,
    pub role: Role,
}

/// One search order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Search {
    pub places: Vec<Place>,
    /// Files that win by name whatever the order says, as those that ZLUDA's launcher injects.
    pub injected: Vec<PathBuf>,
}

impl Search {
    /// These folders on a freshly installed Windows: no PATH, no SDK, no driver.
    pub fn only(folders: &[PathBuf]) -> Self {
        let mut search = Self::among(folders.iter().map(|folder| (folder.clone(), Role::Own)));
        search.push_system(&Machine::default());
        search
    }

    fn among(folders: impl IntoIterator<Item = (PathBuf, Role)>) -> Self {
        let place = |(folder, role)| Place { folder: Some(folder), role };
        Self { places: folders.into_iter().map(place).collect(), injected: Vec::new() }
    }

    fn push_system(&mut self, machine: &Machine) {
        self.places.push(Place { folder: machine.system32(), role: Role::System });
    }

    pub fn insert_after_own(&mut self, folder: Option<PathBuf>, role: Role) {
        self.places.splice(1..1, folder.map(|folder| Place { folder: Some(folder), role }));
    }

    /// Adds those of `folders` that are not yet searched.
    pub fn extend(&mut self, folders: impl IntoIterator<Item = PathBuf>, role: Role) {
        for folder in folders.into_iter().map(Some) {
            if !self.places.iter().any(|place| place.folder == folder) {
                self.places.push(Place { folder, role });
            }
        }
    }
}

/// The entry of `folder` that Windows would take for `name`, whatever its letter case.
pub fn find_in(folder: &Path, name: &str) -> Option<PathBuf> {
    let mut entries = files::children(folder).into_iter();
    entries.find(|(entry, _)| entry.eq_ignore_ascii_case(name)).map(|(_, path)| path)
}
