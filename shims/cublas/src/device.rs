//! Which of AMD's libraries and our kernels serve each GPU, and what its handles share.

use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use rustc_hash::FxBuildHasher;
use shimforge_common::gpu::{Gpu, PerGpu};
use shimforge_common::own_kernels::OwnKernels;
use shimforge_common::sync::lock;
use shimforge_common::{hip, report};
use shimforge_kernels::Target;
use shimforge_rocm::kernel_folder::Kernels as KernelFiles;
use shimforge_rocm::loader::Library;

use crate::backend::hipblaslt::Hipblaslt;
use crate::backend::own::Preloaded;
use crate::status::{Error, Result};
use crate::winners::Winners;

/// A [`Gpu`], with what cuBLAS knows of it.
pub(crate) struct Device {
    gpu: &'static Gpu,
    pub target: Target,
    rocblas: Result<KernelFiles, String>,
    hipblaslt: Result<KernelFiles, String>,
    sdk_fingerprint: OnceLock<u64>,
    winners: OnceLock<Winners>,
    kernels: Preloaded,
    /// It holds device memory, so it lives only while a cuBLAS handle has it.
    hipblaslt_handle: Mutex<Weak<Hipblaslt>>,
}

impl Deref for Device {
    type Target = Gpu;

    fn deref(&self) -> &Gpu {
        self.gpu
    }
}

impl Device {
    pub(crate) fn current() -> Result<&'static Self> {
        static DEVICES: PerGpu<Device> = PerGpu::new();
        let gpu = Gpu::current()?;
        Ok(DEVICES.get_or_init(gpu, || Self::new(gpu)))
    }

    fn new(gpu: &'static Gpu) -> Self {
        let Gpu { ordinal, gfx, .. } = gpu;
        let [rocblas, hipblaslt] = [Library::Rocblas, Library::Hipblaslt].map(|library| {
            let (found, name) = (KernelFiles::of(library, gfx), library.title());
            report::note(&match &found {
                Ok(_) => format!("device {ordinal} ({gfx}): {name} has kernels"),
                Err(reason) => format!("device {ordinal} ({gfx}): no {name}: {reason}"),
            });
            found.map_err(|reason| format!("{name} cannot serve {gfx}: {reason}"))
        });
        let own = OwnKernels::of(gpu);
        Self {
            gpu,
            target: own.target,
            rocblas,
            hipblaslt,
            sdk_fingerprint: OnceLock::new(),
            winners: OnceLock::new(),
            kernels: Preloaded::new(own),
            hipblaslt_handle: Mutex::default(),
        }
    }

    pub(crate) fn rocblas_kernels(&'static self) -> Result<&'static KernelFiles> {
        self.rocblas.as_ref().map_err(|reason| Error::unsupported(reason))
    }

    /// Tells SDKs apart by HIP's version, and by the sizes of the libraries and kernel files that
    /// serve this GPU. An SDK that is moved or copied keeps it.
    pub(crate) fn sdk_fingerprint(&self) -> u64 {
        *self.sdk_fingerprint.get_or_init(|| {
            let used = [(Library::Rocblas, &self.rocblas), (Library::Hipblaslt, &self.hipblaslt)];
            let sizes = used.map(|(library, kernels)| {
                let kernels = kernels.as_ref().ok()?.sizes();
                Some((kernels, library.module().ok()?.file()?.metadata().ok()?.len()))
            });
            FxBuildHasher.hash_one((hip::runtime_version(), sizes))
        })
    }

    pub(crate) fn winners(&self) -> &Winners {
        self.winners.get_or_init(|| Winners::read(self, || self.sdk_fingerprint()))
    }

    /// The one hipBLASLt handle, if that library serves this device, which must be current.
    pub(crate) fn hipblaslt(&self) -> Option<Result<Arc<Hipblaslt>>> {
        self.hipblaslt.as_ref().ok()?;
        let mut place = lock(&self.hipblaslt_handle);
        let usable = place.upgrade().filter(|handle| handle.has_its_memory());
        let shared = usable.map_or_else(|| Hipblaslt::new().map(Arc::new), Ok);
        Some(shared.inspect(|shared| *place = Arc::downgrade(shared)))
    }

    /// Loads our kernels unless they are loaded. This device must be current. Only a lack of memory
    /// is an error: [`Device::kernels`] gives any other reason to the calls that need them.
    pub(crate) fn load_kernels(&self) -> Result<()> {
        self.kernels.load()
    }

    pub(crate) fn kernels(&'static self) -> Result<&'static Preloaded> {
        self.kernels.get()
    }
}
