//! One call's use of a device: its stream, its scalars' whereabouts, a workspace and an engine.

use shimforge_kernels::{Plan, Target};

use crate::backend::hip::{self, DeviceGuard};
use crate::context::Context;
use crate::device::Device;
use crate::engine::{Engine, EngineSlot};
use crate::pointer::Ptr;
use crate::settings;
use crate::status::{Error, Outcome, Result, Route};
use crate::workspace::Buffer;

/// Left over by [`Session::reserve`], since rocBLAS takes an empty workspace for none and
/// allocates its own.
pub const SPARE_BYTES: usize = 256;

pub struct Session<'handle> {
    pub device: &'static Device,
    pub context: Context,
    /// The bytes of workspace that a cuBLASLt call allows its algorithm. Zero sets no limit.
    pub workspace_limit: usize,
    /// Present until the session is dropped.
    engine: Option<Box<Engine>>,
    /// Where the engine goes back to, if not to the device.
    home: Option<&'handle EngineSlot>,
    _current: DeviceGuard,
}

impl<'handle> Session<'handle> {
    /// Without a `home`, the engine is borrowed from the device.
    pub fn on_handle(
        device: &'static Device,
        home: Option<&'handle EngineSlot>,
        context: Context,
    ) -> Result<Self> {
        let _current = device.make_current()?;
        let (engine, home) = match home.and_then(EngineSlot::take_as_owner) {
            Some(engine) => (engine, home),
            None => (borrow_equipped(device, context.stream)?, None),
        };
        Ok(Self { device, context, workspace_limit: 0, engine: Some(engine), home, _current })
    }

    /// On the current device, as cuBLASLt works.
    pub fn shared(context: Context) -> Result<Self> {
        let device = Device::current()?;
        Ok(Self::with(device, context, borrow_equipped(device, context.stream)?))
    }

    /// A question that names no stream may be asked under capture unbeknown to us, and so gets
    /// whatever engine there is.
    pub fn for_planning(stream: Option<Ptr>) -> Result<Self> {
        if let Some(stream) = stream {
            return Self::shared(Context { stream: hip::stream(stream), ..Context::default() });
        }
        let device = Device::current()?;
        Ok(Self::with(device, Context::default(), device.borrow_engine()))
    }

    fn with(device: &'static Device, context: Context, engine: Box<Engine>) -> Self {
        let _current = DeviceGuard::UNCHANGED;
        Self { device, context, workspace_limit: 0, engine: Some(engine), home: None, _current }
    }

    pub fn engine(&mut self) -> &mut Engine {
        self.engine.as_mut().expect("a session has its engine until it is dropped")
    }

    /// The application's workspace if that is large enough, and otherwise ours.
    pub fn workspace(&mut self, bytes: usize) -> Result<Buffer> {
        if self.context.workspace.bytes >= bytes.max(1) {
            return Ok(self.context.workspace);
        }
        self.own_workspace(bytes)
    }

    pub fn own_workspace(&mut self, bytes: usize) -> Result<Buffer> {
        let (stream, engine) = (self.context.stream, self.engine());
        // The buffer that rocBLAS was given may be about to be outgrown.
        if let Some(rocblas) = &mut engine.rocblas {
            rocblas.unbind();
        }
        engine.workspaces.get(stream, bytes)
    }

    /// Scratch memory that nothing else in this session will touch.
    pub fn reserve(&mut self, bytes: i64) -> Result<Ptr> {
        let bytes = usize::try_from(bytes).ok().and_then(|size| size.checked_next_multiple_of(256));
        let bytes = bytes.ok_or(Error::no_memory("the call needs too much scratch memory"))?;
        let buffer = self.free_workspace(bytes + SPARE_BYTES)?;
        self.context.workspace = buffer.after(bytes);
        Ok(buffer.address)
    }

    /// As [`Session::workspace`], but clear of everything reserved so far.
    pub fn free_workspace(&mut self, bytes: usize) -> Result<Buffer> {
        let remainder = self.context.workspace;
        let buffer = self.workspace(bytes)?;
        if buffer != remainder && buffer.contains(remainder.address) {
            return self.own_workspace(buffer.bytes + 1);
        }
        Ok(buffer)
    }

    /// Runs one of our kernels' plans.
    pub fn launch(&mut self, plan: &Plan) -> Outcome {
        let kernels = self.device.kernels()?;
        // A plan does without scratch memory if it must.
        let scratch = match plan.scratch_bytes() as usize {
            0 => None,
            bytes => self.free_workspace(bytes).ok().map(|buffer| buffer.address.address()),
        };
        for launch in plan.launches(scratch) {
            kernels.launch(&launch, self.context.stream)?;
        }
        Ok(Route::Own)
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
        hip::copy(hip::TO_HOST, result, staging, bytes as usize, Some(self.context.stream))?;
        hip::synchronise(self.context.stream)?;
        Ok(route)
    }
}

fn borrow_equipped(device: &'static Device, stream: Ptr) -> Result<Box<Engine>> {
    let mut engine = device.borrow_engine();
    if !engine.equipped && !hip::is_capturing(stream) {
        engine.equip(device)?;
    }
    Ok(engine)
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let Some(mut engine) = self.engine.take() else { return };
        engine.workspaces.release(self.context.stream);
        match self.home {
            Some(home) => home.fill(engine),
            None => self.device.return_engine(engine),
        }
    }
}
