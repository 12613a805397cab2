//! The start record, which `install` leaves beside the libraries that it installs. It says what
//! `run` would have given the application: an SDK, some variables, and libraries that are loaded
//! before any other copy can be.
//!
//! `shimforge_installed.py` reads the same file in the same way, for a Python that starts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::environment::path_variable;
use crate::module::own_folder;

pub const FILE: &str = "shimforge-start.json";
pub const SCHEMA_VERSION: u32 = 1;

/// `run` sets this variable, and only the folders of a record then apply.
pub const UNDER_RUN: &str = "SHIMFORGE_RUN";

/// Variables, each with its value or none.
pub type Variables = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub schema_version: u32,
    pub sdk: Option<Sdk>,
    pub settings: Vec<Setting>,
    /// Folders to search for libraries. Like those below, these paths start at the record's folder,
    /// so that the application can be moved.
    pub folders: Vec<String>,
    /// Libraries to load, unless the process already has one of that name.
    pub libraries: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sdk {
    pub root: String,
    /// What `HIP_PATH` was during `install`, which `root` was preferred to.
    pub overrides: Option<String>,
}

/// Variables to set or remove, unless the user has made a choice of their own since `install`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    /// The variables that would show such a choice, as they were during `install`.
    pub unless_changed: Variables,
    pub set: Variables,
}

/// A variable's value, without the quotes and spaces that `set` leaves on it.
pub fn variable(name: &str) -> Option<String> {
    path_variable(name).map(|value| value.to_string_lossy().into_owned())
}

impl Record {
    /// The record in `folder`, if it has one of this version.
    pub fn read(folder: &Path) -> Option<Self> {
        let record: Self = serde_json::from_slice(&std::fs::read(folder.join(FILE)).ok()?).ok()?;
        (record.schema_version == SCHEMA_VERSION).then_some(record)
    }

    /// The record that applies to this library.
    fn own() -> Option<(Self, PathBuf)> {
        let folder = own_folder()?;
        let record = Self::read(&folder)?;
        let under_run = || Self { folders: record.folders.clone(), ..Self::default() };
        Some((variable(UNDER_RUN).map(|_| under_run()).unwrap_or(record), folder))
    }

    /// The recorded SDK, unless it is gone, or `HIP_PATH` has since come to name another.
    fn sdk(&self, hip_path: Option<String>) -> Option<PathBuf> {
        let is_sdk = |root: &String| Path::new(root).join(LIBRARIES).is_dir();
        let Some(Sdk { root, overrides }) = self.sdk.as_ref().filter(|sdk| is_sdk(&sdk.root))
        else {
            return hip_path.map(Into::into);
        };
        let own = hip_path.filter(|it| Some(it) != overrides.as_ref() && is_sdk(it));
        Some(own.as_ref().unwrap_or(root).into())
    }
}

/// The folder in an SDK that has its libraries.
pub(crate) const LIBRARIES: &str = if cfg!(windows) { "bin" } else { "lib" };

/// The root of the SDK to use. On Windows this also sets the record's variables, since the
/// application may have loaded nothing of ours before this library.
pub(crate) fn sdk() -> Option<PathBuf> {
    let Some((record, _folder)) = Record::own() else { return path_variable("HIP_PATH") };
    #[cfg(windows)]
    windows::set_variables(&record, &_folder);
    record.sdk(variable("HIP_PATH"))
}

#[cfg(windows)]
pub use self::windows::start;

#[cfg(windows)]
mod windows {
    use std::ffi::{OsStr, OsString, c_void};
    use std::os::windows::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use super::{LIBRARIES, Record, UNDER_RUN, variable};
    use crate::module::Module;

    /// Applies the record beside this library. Returns why each library did not load, if any.
    pub fn start() -> Vec<String> {
        let Some((record, folder)) = Record::own() else { return Vec::new() };
        set_variables(&record, &folder);
        let is_new = |path: &&String| path.rsplit('/').next().and_then(Module::loaded).is_none();
        let libraries = record.libraries.iter().filter(is_new);
        libraries.filter_map(|path| Module::load(&folder.join(path)).err()).collect()
    }

    pub(super) fn set_variables(record: &Record, folder: &Path) {
        for setting in &record.settings {
            let is_changed =
                |(name, was): (&String, &_)| variable(name).is_some() && variable(name) != *was;
            if !setting.unless_changed.iter().any(is_changed) {
                for (name, value) in &setting.set {
                    set(name, value.as_deref().unwrap_or_default().as_ref());
                }
            }
        }
        let sdk = record.sdk(variable("HIP_PATH"));
        if let Some(root) = &sdk {
            set("HIP_PATH", root.as_ref());
        }
        let own = record.folders.iter().flat_map(|it| std::path::absolute(folder.join(it)));
        let ours: Vec<PathBuf> = own.chain(sdk.map(|root| root.join(LIBRARIES))).collect();
        let old =
            Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
        // What `run` has put first stays first.
        let (first, last) = if variable(UNDER_RUN).is_some() { (old, ours) } else { (ours, old) };
        let rest = last.iter().filter(|entry| !first.contains(entry));
        if let Ok(path) = std::env::join_paths(first.iter().chain(rest)) {
            set("PATH", &path);
        }
    }

    /// Sets a variable, or removes it if the value is empty. The C runtime has a copy of the
    /// environment, which is what `getenv` reads, so that is changed too.
    fn set(name: &str, value: &OsStr) {
        type PutEnv = unsafe extern "C" fn(*const u16) -> i32;
        let line = [OsString::from(name), value.into()].join(OsStr::new("="));
        let line = Vec::from_iter(line.encode_wide().chain([0]));
        let runtimes = ["ucrtbase.dll", "msvcrt.dll"].into_iter().filter_map(Module::loaded);
        for function in runtimes.filter_map(|runtime| runtime.symbol(c"_wputenv")) {
            // SAFETY: that is the prototype of `_wputenv`, which copies the zero-terminated line.
            unsafe { std::mem::transmute::<*mut c_void, PutEnv>(function.as_ptr())(line.as_ptr()) };
        }
        // SAFETY: on Windows the system guards the environment with a lock.
        unsafe {
            match value.is_empty() {
                true => std::env::remove_var(name),
                false => std::env::set_var(name, value),
            }
        }
    }
}

#[cfg(test)]
#[test]
fn the_recorded_sdk_yields_only_to_one_that_was_chosen_since() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    for name in ["recorded", "old", "new"] {
        std::fs::create_dir_all(Path::new(&path(name)).join(LIBRARIES)).unwrap();
    }
    let choice = |root: &str, hip_path: Option<&str>| {
        let sdk = Some(Sdk { root: path(root), overrides: Some(path("old")) });
        let chosen = Record { sdk, ..Record::default() }.sdk(hip_path.map(path))?;
        Some(chosen.file_name()?.to_str()?.to_owned())
    };
    for hip_path in [None, Some("old"), Some("no SDK")] {
        assert_eq!(choice("recorded", hip_path).unwrap(), "recorded");
    }
    assert_eq!(choice("recorded", Some("new")).unwrap(), "new");
    assert_eq!(
        (choice("gone", Some("old")).unwrap().as_str(), choice("gone", None)),
        ("old", None)
    );
}
