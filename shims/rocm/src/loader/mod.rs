//! Finds ROCm's libraries, and makes sure that all of them use the application's HIP runtime.
//!
//! Device pointers and streams are not valid in a second runtime. So a runtime that the process has
//! already loaded is always chosen, and a math library built for the other major version is
//! refused.

mod table;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub use self::table::Library;
use self::table::{Description, KernelFiles};
use crate::installed;
use crate::module::{Module, own_folder};

/// The major versions of the HIP runtime, in ZLUDA's order of preference.
const MAJORS: [u32; 2] = [7, 6];

impl Library {
    /// AMD's spelling, for messages.
    pub fn title(self) -> &'static str {
        self.description().title
    }

    /// The module, loaded on first use, or why there is none.
    pub fn module(self) -> Result<Module, &'static str> {
        let runtime = runtime()?;
        if self == Self::Hip {
            return Ok(runtime.module);
        }
        self.cell().get_or_init(|| self.load_for(runtime)).as_ref().copied().map_err(|e| &**e)
    }

    pub(crate) fn kernel_files(self) -> Option<&'static KernelFiles> {
        self.description().kernel_files.as_ref()
    }

    /// The kernel folder that a copy in `home` reads, unless a variable names another. `None` for a
    /// library that has no kernel files.
    pub(crate) fn kernel_folder(self, home: &Path) -> Option<PathBuf> {
        let folders = self.kernel_files()?.folders.iter();
        let mut paths = folders.map(|folder| home.join(folder).components().collect::<PathBuf>());
        paths.clone().find(|path| path.is_dir()).or_else(|| paths.next_back())
    }

    /// The folder from which the library is or would be loaded. `rocblas.dll` is hundreds of
    /// megabytes, so this loads the library only if it takes the system's search to find it.
    pub fn folder(self) -> Result<PathBuf, &'static str> {
        let major = runtime()?.major;
        if self.loaded(major).is_none()
            && let Some(folder) = self.files(major).first().and_then(|file| file.parent())
        {
            return Ok(folder.into());
        }
        self.module()?.folder().ok_or("the system does not say where the library is")
    }

    fn names(self, major: u32) -> &'static [&'static str] {
        let Description { windows, linux, .. } = self.description();
        let [for_hip_6, for_hip_7] = if cfg!(windows) { windows } else { linux };
        if major == 6 { for_hip_6 } else { for_hip_7 }
    }

    fn loaded(self, major: u32) -> Option<Module> {
        let modules = self.names(major).iter().filter_map(|name| Module::loaded(name));
        modules.min_by_key(|module| self.lacks_kernels(&module.folder().unwrap_or_default()))
    }

    fn file_in(self, folder: &Path, major: u32) -> Option<PathBuf> {
        self.names(major).iter().map(|name| folder.join(name)).find(|file| file.is_file())
    }

    /// The copies in our folders, best first.
    fn files(self, major: u32) -> Vec<PathBuf> {
        let mut folders: Vec<_> = folders().iter().collect();
        folders.sort_by_key(|folder| self.lacks_kernels(folder));
        folders.into_iter().filter_map(|folder| self.file_in(folder, major)).collect()
    }

    /// Whether this is a hipBLASLt with no kernels beside it. Such a copy is only the stack's
    /// forwarder to the SDK's library, which has another name.
    pub fn lacks_kernels(self, folder: &Path) -> bool {
        self == Self::Hipblaslt && !self.kernel_folder(folder).is_some_and(|it| it.is_dir())
    }

    fn load_for(self, runtime: Runtime) -> Result<Module, String> {
        let major = runtime.major;
        let other = MAJORS[usize::from(major == MAJORS[0])];
        // On Windows the math libraries have the same names in both SDKs, and are told apart by
        // the runtime beside them.
        let is_of_other_sdk = |folder: &Path| {
            Self::Hip.file_in(folder, other).is_some() && Self::Hip.file_in(folder, major).is_none()
        };
        let mismatch = |folder: &Path| {
            let (name, folder) = (self.names(major)[0], folder.display());
            format!("{name} in {folder} is for HIP {other}, but this process runs HIP {major}")
        };
        let had_other = Self::Hip.loaded(other).is_some();
        let module = match (self.loaded(major), self.files(major).first()) {
            (Some(module), _) => module,
            (None, Some(file)) => match file.parent().filter(|folder| is_of_other_sdk(folder)) {
                Some(folder) => return Err(mismatch(folder)),
                None => Module::load(file)?,
            },
            (None, None) => self.search_system(major)?,
        };
        let folder = module.folder().unwrap_or_default();
        if is_of_other_sdk(&folder) || (!had_other && Self::Hip.loaded(other).is_some()) {
            return Err(mismatch(&folder));
        }
        Ok(module)
    }

    fn search_system(self, major: u32) -> Result<Module, String> {
        let names = self.names(major);
        names.iter().find_map(|name| Module::load(name.as_ref()).ok()).ok_or_else(|| {
            format!("no {} loads from {:?} or the system's folders", names[0], folders())
        })
    }
}

#[derive(Clone, Copy)]
struct Runtime {
    module: Module,
    major: u32,
}

fn runtime() -> Result<Runtime, &'static str> {
    static RUNTIME: OnceLock<Result<Runtime, String>> = OnceLock::new();
    RUNTIME.get_or_init(find_runtime).as_ref().copied().map_err(|reason| &**reason)
}

fn find_runtime() -> Result<Runtime, String> {
    let adopt = || {
        let found = |major| Some(Runtime { module: Library::Hip.loaded(major)?, major });
        MAJORS.into_iter().find_map(found)
    };
    if let Some(runtime) = adopt() {
        return Ok(runtime);
    }
    // No runtime is loaded, so ZLUDA has not started yet. It will load rocBLAS and use the runtime
    // that rocBLAS imports. Doing the same here gives the same runtime.
    if cfg!(windows)
        && let Some(rocblas) = Library::Rocblas.files(MAJORS[0]).first()
        && Module::load(rocblas).is_ok()
        && let Some(runtime) = adopt()
    {
        return Ok(runtime);
    }
    let mut failure = None;
    for folder in folders() {
        for major in MAJORS {
            match Library::Hip.file_in(folder, major).map(|file| Module::load(&file)) {
                Some(Ok(module)) => return Ok(Runtime { module, major }),
                Some(Err(reason)) => failure = failure.or(Some(reason)),
                None => {}
            }
        }
    }
    for major in MAJORS {
        match Library::Hip.search_system(major) {
            Ok(module) => return Ok(Runtime { module, major }),
            Err(reason) => failure = failure.or(Some(reason)),
        }
    }
    let reason = failure.unwrap_or_default();
    Err(format!(
        "there is no HIP runtime ({reason}); run `shimforge install` again, or set HIP_PATH to \
         the SDK's root"
    ))
}

/// The folders in which ZLUDA looks for AMD's libraries: its own, and then the SDK's.
fn folders() -> &'static [PathBuf] {
    static FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();
    FOLDERS.get_or_init(|| {
        let sdk = installed::sdk().map(|root| root.join(installed::LIBRARIES));
        own_folder().into_iter().chain(sdk).collect()
    })
}
