//! What each GPU can be served by, decided once for each.

use std::sync::OnceLock;

use shimforge_kernels::Target;
use shimforge_rocm::kernel_folder::Kernels as KernelFiles;
use shimforge_rocm::loader::Library;

use crate::backend::hip;
use crate::backend::own::Kernels;
use crate::engine::{Engine, EngineSlot};
use crate::report;
use crate::status::{Error, Result};

pub struct Device {
    pub ordinal: i32,
    /// With one GPU there is no need to ask which is current.
    pub only: bool,
    pub gfx: String,
    pub target: Target,
    rocblas: Result<KernelFiles, String>,
    hipblaslt: Result<KernelFiles, String>,
    kernels: OnceLock<Result<Kernels, String>>,
    idle: [EngineSlot; 64],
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
            kernels: OnceLock::new(),
            idle: std::array::from_fn(|_| EngineSlot::default()),
        }
    }

    pub fn is_rdna(&self) -> bool {
        self.gfx.starts_with("gfx1")
    }

    pub fn rocblas_kernels(&'static self) -> Result<&'static KernelFiles> {
        self.rocblas.as_ref().map_err(|reason| Error::unsupported(reason))
    }

    pub fn has_hipblaslt(&self) -> bool {
        self.hipblaslt.is_ok()
    }

    /// Our kernels, loaded on first use. This device must be current.
    pub fn kernels(&'static self) -> Result<&'static Kernels> {
        let load = || {
            Kernels::load(&self.gfx).inspect_err(|reason| {
                report::note(&format!("device {} ({}): {reason}", self.ordinal, self.gfx));
            })
        };
        self.kernels.get_or_init(load).as_ref().map_err(|reason| Error::unsupported(reason))
    }

    /// Makes this the current device until the result is dropped.
    pub fn make_current(&self) -> Result<hip::DeviceGuard> {
        if self.only { Ok(hip::DeviceGuard::UNCHANGED) } else { hip::switch_device(self.ordinal) }
    }

    /// An idle engine, or else a new one that is not yet equipped.
    pub fn borrow_engine(&self) -> Box<Engine> {
        let mut filled = self.idle.iter().filter(|slot| !slot.is_empty());
        filled.find_map(EngineSlot::take).unwrap_or_default()
    }

    pub fn return_engine(&self, mut engine: Box<Engine>) {
        for slot in &self.idle {
            match slot.offer(engine) {
                Ok(()) => return,
                Err(refused) => engine = refused,
            }
        }
    }

    /// Takes the engine of a destroyed handle. One is kept, since programs that make a handle for
    /// each call are common, and AMD's handles take milliseconds to make.
    pub fn retire_engine(&self, engine: Box<Engine>) {
        if let Err(spare) = self.idle[0].offer(engine) {
            let _current = self.make_current();
            drop(spare);
        }
    }
}
