//! One call's use of a device: its stream, its scalars' whereabouts, scratch memory and an engine.

use shimforge_kernels::{Plan, Target};

use crate::backend::capture::{self, Relaxed};
use crate::backend::hip::{self, DeviceGuard};
use crate::context::Context;
use crate::device::Device;
use crate::engine::{Engine, Engines};
use crate::pointer::Ptr;
use crate::scratch::{Buffer, Lease};
use crate::settings;
use crate::status::{Error, Outcome, Result, Route};

/// The order of the fields is the order in which they must be dropped.
pub struct Session<'handle> {
    pub device: &'static Device,
    /// Its workspace is what the call has not yet taken of the application's.
    pub context: Context,
    /// The bytes of workspace that a cuBLASLt call allows its algorithm. Zero sets no limit.
    pub workspace_limit: usize,
    engines: &'handle Engines,
    /// Present until the session is dropped.
    engine: Option<Box<Engine>>,
    /// Absent until the call needs scratch of ours.
    lease: Option<Lease<'handle>>,
    /// How many pieces of it the call has.
    pieces: usize,
    /// Whatever we or AMD's libraries do, a capture on another stream goes on.
    _relaxed: Relaxed,
    _current: DeviceGuard,
}

impl<'handle> Session<'handle> {
    pub fn new(engines: &'handle Engines, context: Context) -> Result<Self> {
        let device = engines.device;
        let (_current, _relaxed) = (device.make_current()?, capture::relax());
        let (engine, lease) = (Some(engines.take()?), None);
        let (workspace_limit, pieces) = (0, 0);
        Ok(Self {
            device,
            context,
            workspace_limit,
            engines,
            engine,
            lease,
            pieces,
            _relaxed,
            _current,
        })
    }

    pub fn engine(&mut self) -> &mut Engine {
        self.engine.as_mut().expect("a session has its engine until it is dropped")
    }

    /// Scratch memory that nothing else touches until the session ends: from the application's
    /// workspace if enough of that is left, and otherwise ours.
    pub fn scratch(&mut self, bytes: usize) -> Result<Buffer> {
        if let Some(buffer) = self.context.workspace.split_off(bytes.max(1)) {
            return Ok(buffer);
        }
        let lease = match &mut self.lease {
            Some(lease) => lease,
            none => none.insert(self.engines.scratch.lease(self.context.stream)?),
        };
        lease.take(self.pieces, bytes).inspect(|_| self.pieces += 1)
    }

    /// The same for a size that was computed from the call's arguments.
    pub fn reserve(&mut self, bytes: i64) -> Result<Ptr> {
        const TOO_MUCH: Error = Error::no_memory("the call needs too much scratch memory");
        Ok(self.scratch(usize::try_from(bytes).map_err(|_| TOO_MUCH)?)?.address)
    }

    /// Runs one step of a call. Later steps can use its scratch again, being on the same stream.
    pub fn with_own_scratch<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        let before = (self.context.workspace, self.pieces);
        let result = step(self);
        (self.context.workspace, self.pieces) = before;
        result
    }

    /// Runs one of our kernels' plans.
    pub fn launch(&mut self, plan: &Plan) -> Outcome {
        let kernels = self.device.kernels()?;
        self.with_own_scratch(|session| {
            // A plan does without scratch memory if it must.
            let scratch = match plan.scratch_bytes() as usize {
                0 => None,
                bytes => session.scratch(bytes).ok().map(|buffer| buffer.address.address()),
            };
            for launch in plan.launches(scratch) {
                kernels.launch(&launch, session.context.stream)?;
            }
            Ok(Route::Own)
        })
    }

    /// Whether a routine that both rocBLAS and our kernels have should go to ours.
    pub fn prefers_own(&mut self) -> bool {
        self.engine().rocblas.is_none() || settings::get().route == Some(Route::Own)
    }

    /// Runs our kernels if they are `wanted` and can serve it. `None` leaves it to rocBLAS,
    /// which also has the last word on null pointers, since a scalar on the device may excuse them.
    pub fn try_own(
        &mut self,
        wanted: bool,
        plan: impl FnOnce(&Target) -> Result<Plan>,
    ) -> Option<Outcome> {
        if !(wanted || self.prefers_own()) {
            return None;
        }
        match self.device.kernels().and_then(|_| plan(&self.device.target)) {
            Ok(plan) => Some(self.launch(&plan)),
            Err(error) if error.status == crate::cuda::CUBLAS_STATUS_NOT_SUPPORTED => None,
            Err(_) if self.engine().rocblas.is_some() => None,
            Err(error) => Some(Err(error)),
        }
    }

    /// Has `compute` write a result of `bytes` to device memory, and delivers it where the pointer
    /// mode says. As in cuBLAS, a result on the host is waited for.
    pub fn deliver(
        &mut self,
        result: Ptr,
        bytes: i64,
        compute: impl FnOnce(&mut Self, Ptr) -> Outcome,
    ) -> Outcome {
        if self.context.device_scalars {
            return compute(self, result);
        }
        let staging = self.reserve(bytes)?;
        let route = compute(self, staging)?;
        hip::copy(hip::TO_HOST, result, staging, bytes as usize, self.context.stream)?;
        hip::synchronise(self.context.stream)?;
        Ok(route)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if let Some(engine) = self.engine.take() {
            self.engines.put_back(engine);
        }
    }
}
