//! AMD's handles, workspaces and cached choices: all that only one call may use at a time.
//!
//! A handle's engine belongs to the first thread that computes with it, which so needs no lock.
//! Other threads, and cuBLASLt, borrow an idle engine from the device, and never wait for one.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::backend::{hip, hipblaslt::Hipblaslt, rocblas_handles::Rocblas};
use crate::cuda::CUBLAS_STATUS_ALLOC_FAILED;
use crate::device::Device;
use crate::gemm::Choices;
use crate::status::{Result, Route};
use crate::workspace::Workspaces;
use crate::{report, settings};

/// The order of the fields is the order in which they must be dropped.
#[derive(Default)]
pub struct Engine {
    pub equipped: bool,
    /// Whether rocBLAS gets every product that it can do, but for large ones.
    pub rocblas_first: bool,
    pub choices: Choices,
    pub rocblas: Option<Rocblas>,
    pub hipblaslt: Option<Hipblaslt>,
    pub workspaces: Workspaces,
}

impl Engine {
    /// Makes all that needs device memory. Until then, only our own kernels can run.
    pub fn equip(&mut self, device: &'static Device) -> Result<()> {
        if self.equipped {
            return Ok(());
        }
        let _relaxed = hip::relax_capture();
        let settings = settings::get();

        // Why there are none is logged, and told again to any call that needs them.
        device.kernels().ok();

        if device.has_hipblaslt() {
            self.hipblaslt = unless_lost("hipBLASLt", Hipblaslt::new())?;
        }
        if device.rocblas_kernels().is_ok() {
            // Our own kernels can do without a workspace, so only rocBLAS gets one ahead of need.
            self.rocblas = unless_lost("rocBLAS", Rocblas::new(self.workspaces.first()?))?;
        }
        self.rocblas_first = self.rocblas.is_some()
            && match settings.route {
                Some(Route::Rocblas) => true,
                Some(Route::Own) => false,
                Some(_) => self.hipblaslt.is_none(),
                None => self.hipblaslt.is_none() && settings.tuning_table.is_none(),
            };
        self.choices = Choices::default();
        self.equipped = true;
        Ok(())
    }
}

/// A library that fails loses its route, unless it lacked only memory, which may come free.
fn unless_lost<T>(name: &str, made: Result<T>) -> Result<Option<T>> {
    match made {
        Err(error) if error.status != CUBLAS_STATUS_ALLOC_FAILED => {
            report::warn(&format!("{name} is lost: {}", error.reason));
            Ok(None)
        }
        made => made.map(Some),
    }
}

/// A place for one engine, from which any thread may take it.
#[derive(Default)]
pub struct EngineSlot(AtomicPtr<Engine>);

impl EngineSlot {
    pub fn is_empty(&self) -> bool {
        self.0.load(Ordering::Relaxed).is_null()
    }

    pub fn take(&self) -> Option<Box<Engine>> {
        let engine = self.0.swap(ptr::null_mut(), Ordering::Acquire);
        // SAFETY: the slot held null or a box, which the exchange has given to this thread alone.
        (!engine.is_null()).then(|| unsafe { Box::from_raw(engine) })
    }

    /// For a slot that no other thread takes from.
    pub fn take_as_owner(&self) -> Option<Box<Engine>> {
        let engine = self.0.load(Ordering::Acquire);
        self.0.store(ptr::null_mut(), Ordering::Relaxed);
        // SAFETY: the slot held null or a box, and only this thread could take it.
        (!engine.is_null()).then(|| unsafe { Box::from_raw(engine) })
    }

    /// For a slot that is empty, and that no other thread will fill.
    pub fn fill(&self, engine: Box<Engine>) {
        self.0.store(Box::into_raw(engine), Ordering::Release);
    }

    /// Gives the engine back if the slot is full.
    pub fn offer(&self, engine: Box<Engine>) -> Result<(), Box<Engine>> {
        let engine = Box::into_raw(engine);
        match self.0.compare_exchange(ptr::null_mut(), engine, Ordering::Release, Ordering::Relaxed)
        {
            Ok(_) => Ok(()),
            // SAFETY: it came from `Box::into_raw` above, and the slot did not take it.
            Err(_) => Err(unsafe { Box::from_raw(engine) }),
        }
    }
}
