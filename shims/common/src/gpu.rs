//! The GPUs that HIP finds, and state that a library keeps for each.

use std::sync::{Arc, Mutex, OnceLock, Weak};

use shimforge_rocm::loader::Library;

use crate::hip::capture::{self, Relaxed};
use crate::hip::{self, DeviceGuard};
use crate::scratch::{Graphs, Scratch};
use crate::status::{Error, Result};
use crate::sync::lock;
use crate::{backends, report};

pub struct Gpu {
    pub ordinal: i32,
    /// The card's name, such as `AMD Radeon RX 6800`.
    pub name: String,
    /// The target's name without feature suffixes, such as `gfx1100`.
    pub gfx: String,
    pub compute_units: u32,
    /// How many GPUs there are.
    count: usize,
    /// These hold device memory, so they live only while a handle or a graph has them.
    scratch: Mutex<Weak<Scratch>>,
    graphs: Mutex<Weak<Graphs>>,
    /// Whether each of AMD's libraries can run here, once that is known.
    backends: [OnceLock<Result<(), String>>; Library::COUNT],
}

/// Restores the application's capture mode and then its current device when dropped.
pub struct Entered {
    _relaxed: Relaxed,
    _current: DeviceGuard,
}

impl Gpu {
    /// The calling thread's current GPU. The first call loads the HIP runtime.
    pub fn current() -> Result<&'static Self> {
        static GPUS: OnceLock<Vec<OnceLock<Gpu>>> = OnceLock::new();
        let gpus = match GPUS.get() {
            Some(gpus) => gpus,
            None => {
                let count = hip::device_count().inspect_err(|error| report::warn(error.reason))?;
                GPUS.get_or_init(|| (0..count).map(|_| OnceLock::new()).collect())
            }
        };
        let count = gpus.len();
        let ordinal = if count == 1 { 0 } else { hip::current_device()? };
        let cell = gpus.get(ordinal as usize).ok_or(Error::uninitialised("HIP finds no GPU"))?;
        if let Some(gpu) = cell.get() {
            return Ok(gpu);
        }
        let (name, gfx, compute_units) = hip::identify(ordinal)?;
        let (scratch, graphs, backends) = Default::default();
        let gpu = Self { ordinal, name, gfx, compute_units, count, scratch, graphs, backends };
        Ok(cell.get_or_init(|| gpu))
    }

    /// With only one GPU, there is no need to ask HIP which is current.
    pub fn is_only(&self) -> bool {
        self.count == 1
    }

    pub fn is_rdna(&self) -> bool {
        self.gfx.starts_with("gfx1")
    }

    /// Starts a call's work on this GPU. It becomes the current device, and what this thread does
    /// meanwhile cannot invalidate a graph capture on another stream.
    #[inline(always)]
    pub fn enter(&self) -> Result<Entered> {
        let _current =
            if self.is_only() { DeviceGuard::UNCHANGED } else { hip::switch_device(self.ordinal)? };
        Ok(Entered { _relaxed: capture::relax(), _current })
    }

    /// Succeeds if `library` loads and has code for this GPU. Otherwise the error is `Unsupported`.
    /// Ask before calling the library.
    #[inline]
    pub fn require(&'static self, library: Library) -> Result<()> {
        let known = &self.backends[library as usize];
        let verdict = match known.get() {
            Some(verdict) => verdict,
            None => {
                let _entered = self.enter()?;
                let verdict = backends::check(library, &self.gfx)?;
                known.get_or_init(|| verdict)
            }
        };
        verdict.as_ref().copied().map_err(|reason| Error::unsupported(reason))
    }

    /// The scratch memory that this library's handles share, which is freed with the last of them.
    /// Between calls, each of its arenas keeps at most about twice `budget` bytes.
    pub fn scratch(&self, budget: usize) -> Arc<Scratch> {
        share(&self.scratch, || Scratch::new(share(&self.graphs, || Graphs::new(budget)), budget))
    }
}

fn share<T>(place: &Mutex<Weak<T>>, make: impl FnOnce() -> T) -> Arc<T> {
    let mut place = lock(place);
    let shared = place.upgrade().unwrap_or_else(|| Arc::new(make()));
    *place = Arc::downgrade(&shared);
    shared
}

/// One value for each GPU, made at first use.
pub struct PerGpu<T>(OnceLock<Vec<OnceLock<T>>>);

impl<T> PerGpu<T> {
    #[expect(clippy::new_without_default, reason = "it is for statics")]
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub fn get_or_init(&self, gpu: &Gpu, make: impl FnOnce() -> T) -> &T {
        let values = self.0.get_or_init(|| (0..gpu.count).map(|_| OnceLock::new()).collect());
        values[gpu.ordinal as usize].get_or_init(make)
    }
}
