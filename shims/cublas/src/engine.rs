//! AMD's handles and cached choices: all that only one call may use at a time.
//!
//! Engines belong to a handle and end with it, and so does the memory of a set-up that failed.

use std::sync::{Arc, Mutex};

use crate::backend::hipblaslt::Hipblaslt;
use crate::backend::rocblas_handles::Rocblas;
use crate::cuda::CUBLAS_STATUS_ALLOC_FAILED;
use crate::device::Device;
use crate::gemm::Choices;
use crate::report::{self, lock};
use crate::scratch::Scratch;
use crate::settings;
use crate::status::{Result, Route};

/// The order of the fields is the order in which they must be dropped.
pub struct Engine {
    /// Whether rocBLAS gets every product that it can do, but for large ones.
    pub rocblas_first: bool,
    pub choices: Choices,
    pub rocblas: Option<Rocblas>,
    pub hipblaslt: Option<Arc<Hipblaslt>>,
}

// SAFETY: its raw pointers are handles and descriptors of AMD's libraries, which belong to no thread.
unsafe impl Send for Engine {}

impl Engine {
    /// `device` must be current. This does not disturb a graph capture.
    fn new(device: &'static Device) -> Result<Self> {
        device.load_kernels()?;
        let hipblaslt = unless_lost("hipBLASLt", device.hipblaslt())?;
        let rocblas =
            unless_lost("rocBLAS", device.rocblas_kernels().ok().map(|_| Rocblas::new()))?;
        let settings = settings::get();
        let rocblas_first = rocblas.is_some()
            && match settings.route {
                Some(Route::Rocblas) => true,
                Some(Route::Own) => false,
                Some(_) => hipblaslt.is_none(),
                None => hipblaslt.is_none() && settings.tuning_table.is_none(),
            };
        Ok(Self { rocblas_first, choices: Choices::default(), rocblas, hipblaslt })
    }
}

/// A lack of memory fails the call. After any other failure this engine does without the library.
/// Either way, the next engine tries again.
fn unless_lost<T>(name: &str, made: Option<Result<T>>) -> Result<Option<T>> {
    match made {
        Some(Err(error)) if error.status != CUBLAS_STATUS_ALLOC_FAILED => {
            report::warn(&format!("{name} is lost to this handle: {}", error.reason));
            Ok(None)
        }
        made => made.transpose(),
    }
}

/// A handle's engines on one device: as many as it has had calls at once.
pub struct Engines {
    pub device: &'static Device,
    #[allow(clippy::vec_box, reason = "an engine is moved at every call")]
    idle: Mutex<Vec<Box<Engine>>>,
    pub scratch: Arc<Scratch>,
}

impl Engines {
    pub fn new(device: &'static Device) -> Self {
        Self { device, idle: Mutex::default(), scratch: device.scratch() }
    }

    /// With one engine made, so that a failure is reported now.
    pub fn prepared(device: &'static Device) -> Result<Self> {
        let engines = Self::new(device);
        engines.put_back(engines.take()?);
        Ok(engines)
    }

    pub fn take(&self) -> Result<Box<Engine>> {
        let idle = lock(&self.idle).pop();
        idle.map_or_else(|| Engine::new(self.device).map(Box::new), Ok)
    }

    pub fn put_back(&self, engine: Box<Engine>) {
        lock(&self.idle).push(engine);
    }
}
