//! Libraries under test, and calls into them.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};

/// The error for a call that a library declines or does not export, as opposed to a wrong result.
#[derive(Debug)]
pub struct Unsupported(pub String);

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unsupported {}

/// The limit of [`Library::call`]. The replayer calls through typed thunks, which have none.
const MAX_ARGUMENTS: usize = 32;
/// `MAJOR_VERSION` in CUDA's `libraryPropertyType`.
const MAJOR_VERSION: i64 = 0;

/// A loaded library. It is never unloaded, as in an application that imports it.
#[derive(Clone)]
pub struct Library {
    handle: &'static libloading::Library,
    path: PathBuf,
}

impl Library {
    /// Loads `path`. A bare file name is searched for in the system's usual way.
    pub fn open(path: &Path) -> Result<Self> {
        let handle = load(path).map_err(|error| {
            anyhow!("{} does not load: {:#}", path.display(), anyhow::Error::from(error))
        })?;
        Ok(Self { handle: Box::leak(Box::new(handle)), path: path.to_owned() })
    }

    /// The address of an export. A missing one is an [`Unsupported`] error.
    pub fn address(&self, name: &str) -> Result<*const ()> {
        // SAFETY: the symbol is only read as an address.
        let symbol = unsafe { self.handle.get::<*const ()>(name.as_bytes()) };
        let file = self.path.file_name().unwrap_or_default().display();
        symbol.map(|s| *s).map_err(|_| Unsupported(format!("{file} does not export {name}")).into())
    }

    /// Calls a function whose arguments are all integers or pointers, and returns its `int`.
    ///
    /// # Safety
    /// `arguments` must be valid for the function.
    pub unsafe fn call(&self, name: &str, arguments: &[i64]) -> Result<i32> {
        #[rustfmt::skip]
        type Function = unsafe extern "C" fn(
            i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64,
            i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64,
        ) -> i32;
        let mut a = [0; MAX_ARGUMENTS];
        a.get_mut(..arguments.len())
            .with_context(|| format!("{name} is given more than {MAX_ARGUMENTS} arguments"))?
            .copy_from_slice(arguments);
        let address = self.address(name)?;
        // SAFETY: both x86-64 conventions give each integer or pointer a 64-bit slot and leave
        // the clean-up to the caller, so the function never sees the slots that it does not take.
        Ok(unsafe {
            std::mem::transmute::<*const (), Function>(address)(
                a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12],
                a[13], a[14], a[15], a[16], a[17], a[18], a[19], a[20], a[21], a[22], a[23], a[24],
                a[25], a[26], a[27], a[28], a[29], a[30], a[31],
            )
        })
    }

    /// Like [`Self::call`], for a function that returns 0 on success. A status in `refusals`
    /// is an [`Unsupported`] error.
    ///
    /// # Safety
    /// `arguments` must be valid for the function.
    pub unsafe fn check(&self, name: &str, arguments: &[i64], refusals: &[i32]) -> Result<()> {
        // SAFETY: the caller vouches for the arguments.
        match unsafe { self.call(name, arguments) }? {
            0 => Ok(()),
            status if refusals.contains(&status) => {
                Err(Unsupported(format!("{name} returned {status} (not supported)")).into())
            }
            status => bail!("{name} returned {status}"),
        }
    }

    /// Asks the library for its major version.
    ///
    /// # Safety
    /// `query` must have the prototype `int query(libraryPropertyType, int *)`.
    pub unsafe fn major_version(&self, query: &str) -> Result<u32> {
        let mut major = 0_u32;
        // SAFETY: the caller guarantees the prototype, and `major` has the size of an int.
        unsafe { self.check(query, &[MAJOR_VERSION, by_mut(&mut major)], &[]) }?;
        Ok(major)
    }
}

/// The argument slot for something that the callee reads.
pub fn by_ref<T: ?Sized>(value: &T) -> i64 {
    std::ptr::from_ref(value).cast::<u8>().expose_provenance() as i64
}

/// The argument slot for something that the callee writes.
pub fn by_mut<T: ?Sized>(value: &mut T) -> i64 {
    std::ptr::from_mut(value).cast::<u8>().expose_provenance() as i64
}

#[cfg(windows)]
fn load(path: &Path) -> Result<libloading::Library, libloading::Error> {
    use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
    // The flag makes a library's imports resolve beside it. It needs an absolute path with
    // backslashes, which `absolute` gives.
    let (path, flags) = match std::path::absolute(path) {
        Ok(absolute) if path.components().count() > 1 => (absolute, LOAD_WITH_ALTERED_SEARCH_PATH),
        _ => (path.to_owned(), 0),
    };
    // SAFETY: running the library's initialisers is the purpose of a probe.
    unsafe { Library::load_with_flags(path, flags) }.map(Into::into)
}

#[cfg(not(windows))]
fn load(path: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: running the library's initialisers is the purpose of a probe.
    unsafe { libloading::Library::new(path) }
}

/// The files of the libraries that this process has loaded.
#[cfg(windows)]
pub fn loaded() -> Vec<String> {
    use windows_sys::Win32::Foundation::HMODULE;
    use windows_sys::Win32::System::LibraryLoader::GetModuleFileNameW;
    use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
    use windows_sys::Win32::System::Threading::GetCurrentProcess;

    let mut modules = vec![HMODULE::default(); 4096];
    let (size, mut used) = (size_of_val(&*modules) as u32, 0);
    // SAFETY: `size` is the size of `modules` in bytes. On failure `used` stays 0.
    unsafe { K32EnumProcessModules(GetCurrentProcess(), modules.as_mut_ptr(), size, &mut used) };
    modules.truncate(used as usize / size_of::<HMODULE>());
    let mut name = vec![0; 32_768];
    let mut path_of = |module| {
        // SAFETY: the capacity is that of `name`.
        let length = unsafe { GetModuleFileNameW(module, name.as_mut_ptr(), name.len() as u32) };
        String::from_utf16_lossy(&name[..length as usize])
    };
    modules.into_iter().map(&mut path_of).filter(|path| !path.is_empty()).collect()
}

/// The files of the libraries that this process has loaded.
#[cfg(not(windows))]
pub fn loaded() -> Vec<String> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let mut paths: Vec<String> = String::from_utf8_lossy(&maps)
        .lines()
        .filter(|line| line.split(' ').nth(1).is_some_and(|access| access.contains('x')))
        .filter_map(|line| line.find('/').map(|start| line[start..].to_owned()))
        .collect();
    paths.dedup();
    paths
}
