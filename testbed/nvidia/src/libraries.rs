//! NVIDIA's libraries, loaded so that no call can come back into the shim.
//!
//! The shim is preloaded under NVIDIA's sonames, and NVIDIA's cuBLAS imports its Lt library by
//! soname. So these are copies under other sonames, made by `testbed/clients/stacks.py`. They are
//! opened with `RTLD_DEEPBIND`, which looks in their own dependencies before the global scope.

use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

const RTLD_DEEPBIND: c_int = 8;
/// The CUDA runtime is a private copy too, so that its last error is separate from the
/// application's, as it is under ZLUDA.
const FILES: [&str; 3] = ["libnvdart.so.13", "libnvrealLt.so.13", "libnvreal.so.13"];

/// The folder with those copies and with the cubins of our kernels.
pub(crate) fn folder() -> PathBuf {
    PathBuf::from(std::env::var_os("HIP_PATH").unwrap_or_default()).join("nvidia")
}

static LIBRARIES: LazyLock<Vec<Library>> = LazyLock::new(|| {
    let paths = FILES.map(|file| folder().join(file)).into_iter().chain(["libcuda.so.1".into()]);
    // SAFETY: NVIDIA's libraries are made to be loaded at any time.
    let open = |path| unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND) };
    paths.map(open).collect::<Result<_, _>>().unwrap_or_else(|error| {
        eprintln!("shimforge-nvidia: {error}; testbed/clients/run.py sets this device up");
        Vec::new()
    })
});

/// A function's address, looked up at its first use.
pub(crate) struct Symbol {
    name: &'static str,
    address: AtomicPtr<c_void>,
}

impl Symbol {
    pub(crate) const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicPtr::new(null_mut()) }
    }

    /// Null if no library has it.
    #[inline]
    pub(crate) fn address(&self) -> *mut c_void {
        let known = self.address.load(Ordering::Acquire);
        if known.is_null() { self.look_up() } else { known }
    }

    #[cold]
    fn look_up(&self) -> *mut c_void {
        // SAFETY: the symbol is only read as an address, and the libraries are never unloaded.
        let find =
            |library: &Library| unsafe { library.get(self.name.as_bytes()).ok().map(|s| *s) };
        let address = LIBRARIES.iter().find_map(find).unwrap_or(null_mut());
        self.address.store(address, Ordering::Release);
        address
    }
}

/// NVIDIA's function of this name and type, if it loads. For use inside `unsafe`.
macro_rules! function {
    ($name:ident: $ty:ty) => {{
        static SYMBOL: $crate::libraries::Symbol =
            $crate::libraries::Symbol::new(stringify!($name));
        std::mem::transmute::<*mut std::ffi::c_void, Option<$ty>>(SYMBOL.address())
    }};
}

/// Calls cuBLAS or cuBLASLt with arguments in either library's types. Gives a `Result`.
macro_rules! cublas {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::convert::checked(match $crate::libraries::function!($name: $crate::cublas::$name) {
            Some(function) => function($($crate::convert::ToCuda::to_cuda($argument)),*),
            None => $crate::cublas::CUBLAS_STATUS_NOT_INITIALIZED,
        })
    };
}

/// Calls CUDA's runtime or driver, whose parameters must have the arguments' layouts. HIP numbers
/// its errors as they do.
macro_rules! cuda {
    ($name:ident($($argument:expr => $ty:ty),* $(,)?)) => {{
        use shimforge_rocm::hip::{hipErrorNoDevice, hipError_t, hipSuccess};
        match $crate::libraries::function!($name: unsafe extern "C" fn($($ty),*) -> hipError_t) {
            Some(function) => match function($($argument),*) {
                hipSuccess => Ok(()),
                error => Err(error),
            },
            None => Err(hipErrorNoDevice),
        }
    }};
}

pub(crate) use {cublas, cuda, function};
