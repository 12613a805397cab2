//! What each GPU can be served by, and what the handles on it share.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use rustc_hash::FxBuildHasher;
use shimforge_kernels::Target;
use shimforge_rocm::kernel_folder::Kernels as KernelFiles;
use shimforge_rocm::loader::Library;

use crate::backend::hip;
use crate::backend::hipblaslt::Hipblaslt;
use crate::backend::own::{Kernels, LazyKernels};
use crate::report::{self, lock};
use crate::scratch::{Graphs, Scratch};
use crate::status::{Error, Result};

pub struct Device {
    pub ordinal: i32,
    /// With one GPU there is no need to ask which is current.
    pub only: bool,
    pub gfx: String,
    pub target: Target,
    rocblas: Result<KernelFiles, String>,
    hipblaslt: Result<KernelFiles, String>,
    sdk_fingerprint: OnceLock<u64>,
    kernels: LazyKernels,
    /// These hold device memory, so they live only while a handle or a graph has them.
    scratch: Mutex<Weak<Scratch>>,
    graphs: Mutex<Weak<Graphs>>,
    hipblaslt_handle: Mutex<Weak<Hipblaslt>>,
}

fn share<T>(place: &Mutex<Weak<T>>, make: impl FnOnce() -> T) -> Arc<T> {
    let mut place = lock(place);
    let shared = place.upgrade().unwrap_or_else(|| Arc::new(make()));
    *place = Arc::downgrade(&shared);
    shared
}

impl Device {
    pub fn current() -> Result<&'static Self> {
        static DEVICES: OnceLock<Vec<OnceLock<Device>>> = OnceLock::new();
        let devices = match DEVICES.get() {
            Some(devices) => devices,
            None => {
                let count = hip::device_count().inspect_err(|error| report::warn(error.reason))?;
                DEVICES.get_or_init(|| (0..count).map(|_| OnceLock::new()).collect())
            }
        };
        let only = devices.len() == 1;
        let ordinal = if only { 0 } else { hip::current_device()? };
        let cell = devices.get(ordinal as usize).ok_or(Error::uninitialised("HIP finds no GPU"))?;
        if let Some(device) = cell.get() {
            return Ok(device);
        }
        let (gfx, compute_units) = hip::identify(ordinal)?;
        Ok(cell.get_or_init(|| Self::survey(ordinal, only, gfx, compute_units)))
    }

    fn survey(ordinal: i32, only: bool, gfx: String, compute_units: u32) -> Self {
        let [rocblas, hipblaslt] = [Library::Rocblas, Library::Hipblaslt].map(|library| {
            let found = KernelFiles::of(library, &gfx);
            let name = if library == Library::Rocblas { "rocBLAS" } else { "hipBLASLt" };
            report::note(&match &found {
                Ok(_) => format!("device {ordinal} ({gfx}): {name} has kernels"),
                Err(reason) => format!("device {ordinal} ({gfx}): no {name}: {reason}"),
            });
            found.map_err(|reason| format!("{name} cannot serve {gfx}: {reason}"))
        });
        Self {
            ordinal,
            only,
            target: Target::new(&gfx).with_compute_units(compute_units),
            gfx,
            rocblas,
            hipblaslt,
            sdk_fingerprint: OnceLock::new(),
            kernels: LazyKernels::default(),
            scratch: Mutex::default(),
            graphs: Mutex::default(),
            hipblaslt_handle: Mutex::default(),
        }
    }

    pub fn is_rdna(&self) -> bool {
        self.gfx.starts_with("gfx1")
    }

    pub fn rocblas_kernels(&'static self) -> Result<&'static KernelFiles> {
        self.rocblas.as_ref().map_err(|reason| Error::unsupported(reason))
    }

    /// Tells SDKs apart by HIP's version, and by the sizes of the libraries and kernel files that
    /// serve this GPU. An SDK that is moved or copied keeps it.
    pub fn sdk_fingerprint(&self) -> u64 {
        *self.sdk_fingerprint.get_or_init(|| {
            let used = [(Library::Rocblas, &self.rocblas), (Library::Hipblaslt, &self.hipblaslt)];
            let sizes = used.map(|(library, kernels)| {
                let kernels = kernels.as_ref().ok()?.sizes();
                Some((kernels, library.module().ok()?.file()?.metadata().ok()?.len()))
            });
            FxBuildHasher.hash_one((hip::runtime_version(), sizes))
        })
    }

    /// The one hipBLASLt handle, if that library serves this device, which must be current.
    pub fn hipblaslt(&self) -> Option<Result<Arc<Hipblaslt>>> {
        self.hipblaslt.as_ref().ok()?;
        let mut place = lock(&self.hipblaslt_handle);
        let usable = place.upgrade().filter(|handle| handle.has_its_memory());
        let shared = usable.map_or_else(|| Hipblaslt::new().map(Arc::new), Ok);
        Some(shared.inspect(|shared| *place = Arc::downgrade(shared)))
    }

    pub fn scratch(&self) -> Arc<Scratch> {
        share(&self.scratch, || Scratch::new(share(&self.graphs, Graphs::default)))
    }

    /// Loads our kernels unless they are loaded. This device must be current. Only a lack of memory
    /// is an error: [`Device::kernels`] gives any other reason to the calls that need them.
    pub fn load_kernels(&self) -> Result<()> {
        self.kernels.load(self.ordinal, &self.gfx)
    }

    pub fn kernels(&'static self) -> Result<&'static Kernels> {
        self.kernels.get()
    }

    /// Makes this the current device until the result is dropped.
    pub fn make_current(&self) -> Result<hip::DeviceGuard> {
        if self.only { Ok(hip::DeviceGuard::UNCHANGED) } else { hip::switch_device(self.ordinal) }
    }
}
