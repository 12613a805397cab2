//! AMD's handles and the route cache, which only one call may use at a time.
//!
//! A pool belongs to a cuBLAS handle. A library that fails to initialise is left out for that
//! handle only.

use std::any::Any;
use std::sync::{Arc, Mutex};

use crate::backend::hipblaslt::Hipblaslt;
use crate::device::Device;
use crate::settings;
use crate::status::ErrorKind;
use crate::status::{Result, Route};
use shimforge_common::report;
use shimforge_common::rocblas::Rocblas;
use shimforge_common::scratch::Scratch;
use shimforge_common::sync::lock;

/// The order of the fields is the order in which they must be dropped.
pub(crate) struct BackendHandles {
    /// Whether rocBLAS gets every GEMM that it supports, except large ones.
    pub rocblas_first: bool,
    /// The cache of `gemm`, whose type this module cannot name: its entries run on a session.
    pub route_cache: Option<Box<dyn Any>>,
    pub rocblas: Option<Rocblas>,
    pub hipblaslt: Option<Arc<Hipblaslt>>,
}

// SAFETY: it and its cache hold only plain data, and handles and descriptors of AMD's libraries,
// which belong to no thread.
unsafe impl Send for BackendHandles {}

impl BackendHandles {
    /// `device` must be current. This does not disturb a graph capture.
    fn new(device: &'static Device) -> Result<Self> {
        device.load_kernels()?;
        let hipblaslt = optional("hipBLASLt", device.hipblaslt())?;
        let rocblas = optional("rocBLAS", device.rocblas_kernels().ok().map(|_| Rocblas::new()))?;
        let settings = settings::get();
        let rocblas_first = rocblas.is_some()
            && match settings.route {
                Some(Route::Rocblas) => true,
                Some(Route::Own) => false,
                Some(_) => hipblaslt.is_none(),
                None => {
                    hipblaslt.is_none() && !settings.times_routes() && !device.winners().has_small
                }
            };
        Ok(Self { rocblas_first, route_cache: None, rocblas, hipblaslt })
    }
}

/// A lack of memory fails the call. After any other failure these handles do without the library.
/// Either way, the next ones try again.
fn optional<T>(name: &str, made: Option<Result<T>>) -> Result<Option<T>> {
    match made {
        Some(Err(error)) if error.kind != ErrorKind::NoMemory => {
            report::warn(&format!(
                "{name} failed to initialise, so this handle does without it: {error}"
            ));
            Ok(None)
        }
        made => made.transpose(),
    }
}

/// The [`BackendHandles`] of one cuBLAS handle on one device: one for each concurrent call.
pub(crate) struct BackendPool {
    pub device: &'static Device,
    #[allow(clippy::vec_box, reason = "one is moved at every call")]
    idle: Mutex<Vec<Box<BackendHandles>>>,
    pub scratch: Arc<Scratch>,
}

impl BackendPool {
    pub(crate) fn new(device: &'static Device) -> Self {
        Self {
            device,
            idle: Mutex::default(),
            scratch: device.scratch(settings::get().workspace_bytes),
        }
    }

    /// With one set of handles made, so that a failure is reported now.
    pub(crate) fn prepared(device: &'static Device) -> Result<Self> {
        let pool = Self::new(device);
        pool.put_back(pool.take()?);
        Ok(pool)
    }

    pub(crate) fn take(&self) -> Result<Box<BackendHandles>> {
        let idle = lock(&self.idle).pop();
        idle.map_or_else(|| BackendHandles::new(self.device).map(Box::new), Ok)
    }

    pub(crate) fn put_back(&self, backends: Box<BackendHandles>) {
        lock(&self.idle).push(backends);
    }
}
