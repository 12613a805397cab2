//! What one call uses of a device: its stream and workspace, scratch memory, and AMD's handles.

use shimforge_common::amd::AmdStatus;
use shimforge_common::gpu::Entered;
use shimforge_common::hip;
use shimforge_common::rocblas::{Call, Rocblas};
use shimforge_common::scratch::{Buffer, CallScratch};
use shimforge_kernels::{Plan, Target, Unsupported};
use shimforge_rocm::loader::Library;
use shimforge_rocm::rocblas::{rocblas_handle, rocblas_status, rocblas_status_memory_error};

use crate::backend::rocblas::{Arguments, Form, Offer};
use crate::context::Context;
use crate::device::Device;
use crate::pointer::Ptr;
use crate::pool::{BackendHandles, BackendPool};
use crate::settings;
use crate::status::{Error, ErrorKind, Outcome, Result, Route};

/// The order of the fields is the order in which they must be dropped.
pub(crate) struct Session<'handle> {
    pub device: &'static Device,
    /// Its workspace is the part of the application's that the call has not yet taken.
    pub context: Context,
    /// The bytes of workspace that a cuBLASLt call allows its algorithm. Zero sets no limit.
    pub workspace_limit: usize,
    pool: &'handle BackendPool,
    /// Present until the session is dropped.
    backends: Option<Box<BackendHandles>>,
    scratch: CallScratch<'handle>,
    _entered: Entered,
}

impl<'handle> Session<'handle> {
    pub(crate) fn new(pool: &'handle BackendPool, context: Context) -> Result<Self> {
        let (device, _entered) = (pool.device, pool.device.enter()?);
        let (backends, scratch) = (Some(pool.take()?), CallScratch::new(&pool.scratch));
        Ok(Self { device, context, workspace_limit: 0, pool, backends, scratch, _entered })
    }

    pub(crate) fn backends(&mut self) -> &mut BackendHandles {
        self.backends.as_mut().expect("a session has its handles until it is dropped")
    }

    /// Scratch memory that nothing else touches until the session ends.
    pub(crate) fn scratch(&mut self, bytes: usize) -> Result<Buffer> {
        self.scratch.take(&mut self.context.workspace, self.context.stream, bytes)
    }

    /// The same for a size that was computed from the call's arguments.
    pub(crate) fn reserve(&mut self, bytes: i64) -> Result<Ptr> {
        const TOO_MUCH: Error = Error::no_memory("the call needs too much scratch memory");
        Ok(self.scratch(usize::try_from(bytes).map_err(|_| TOO_MUCH)?)?.address.into())
    }

    /// Runs one step of a call. Later steps can use its scratch again, being on the same stream.
    pub(crate) fn with_scratch_scope<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        let (workspace, mark) = (self.context.workspace, self.scratch.mark());
        let result = step(self);
        self.context.workspace = workspace;
        self.scratch.rewind(mark);
        result
    }

    /// Runs one of our kernels' plans.
    pub(crate) fn launch(&mut self, plan: &Plan) -> Outcome {
        let kernels = self.device.kernels()?;
        self.with_scratch_scope(|session| {
            // A plan does without scratch memory if it must.
            let scratch = match plan.scratch_bytes() as usize {
                0 => None,
                bytes => {
                    session.scratch(bytes).ok().map(|buffer| buffer.address.untyped().address())
                }
            };
            kernels.enqueue(plan, scratch, session.context.stream)?;
            Ok(Route::Own)
        })
    }

    /// Runs plans in order.
    pub(crate) fn launch_all(
        &mut self,
        plans: impl IntoIterator<Item = Result<Plan, Unsupported>>,
    ) -> Outcome {
        plans.into_iter().try_fold(Route::Own, |_, plan| self.launch(&plan?))
    }

    /// Whether a routine that both rocBLAS and our kernels have should go to ours.
    pub(crate) fn prefers_own(&mut self) -> bool {
        self.backends().rocblas.is_none() || settings::get().route == Some(Route::Own)
    }

    /// Whether our kernels are preferred, and there are some for this GPU.
    pub(crate) fn takes_own(&mut self) -> bool {
        self.prefers_own() && self.device.kernels().is_ok()
    }

    /// The same for a routine of rocSOLVER, which may lack a GPU that rocBLAS serves.
    pub(crate) fn takes_own_solver(&mut self) -> bool {
        let is_lacking = |error: Error| error.kind == ErrorKind::Unsupported;
        self.device.kernels().is_ok()
            && (self.prefers_own()
                || self.device.require(Library::Rocsolver).is_err_and(is_lacking))
    }

    /// Runs our kernels if they are `wanted` and can serve it. `None` leaves it to rocBLAS,
    /// which also decides about null pointers, since a zero scalar on the device may allow them.
    pub(crate) fn try_own(
        &mut self,
        wanted: bool,
        plan: impl FnOnce(&Target) -> Result<Plan>,
    ) -> Option<Outcome> {
        if !(wanted || self.prefers_own()) {
            return None;
        }
        match self.device.kernels().and_then(|_| plan(&self.device.target)) {
            Ok(plan) => Some(self.launch(&plan)),
            Err(error) if error.kind == ErrorKind::Unsupported => None,
            Err(_) if self.backends().rocblas.is_some() => None,
            Err(error) => Some(Err(error)),
        }
    }

    /// Has `compute` write a scalar of `bytes` to device memory, and delivers it where the pointer
    /// mode says. As in cuBLAS, a result on the host is waited for.
    pub(crate) fn deliver(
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
        let mut value = [0_u8; 16];
        let value = &mut value[..bytes as usize];
        // SAFETY: `staging` is scratch memory of `bytes`.
        #[allow(unsafe_code)]
        unsafe { hip::download(value, staging.on_device(), self.context.stream) }?;
        result.write_host_bytes(value)?;
        Ok(route)
    }

    pub(crate) fn rocblas(&mut self, form: &Form, arguments: impl Arguments) -> Outcome {
        // Without a workspace these two use a slower kernel. Other routines that need one fail.
        let is_faster = ["gemv", "trsm"].iter().any(|family| form.narrow.name().contains(family));
        let offer = if is_faster { Offer::Queried } else { Offer::Bytes(0) };
        self.call_rocblas(offer, &|handle| arguments.call(form, false, handle))
    }

    pub(crate) fn rocsolver(&mut self, form: &Form, arguments: impl Arguments) -> Outcome {
        self.device.require(Library::Rocsolver)?;
        self.rocblas(form, arguments).map(|_| Route::Rocsolver)
    }

    pub(crate) fn with_rocblas(
        &mut self,
        call: impl Fn(rocblas_handle) -> Result<rocblas_status>,
    ) -> Outcome {
        self.call_rocblas(Offer::Bytes(0), &call)
    }

    /// Runs `call` on a handle that is set to this session's context. It gets the application's
    /// workspace or else `offer`, and more only if it refuses to run with that.
    ///
    /// What it gets never depends on earlier calls, because rocBLAS chooses its kernels, and so the
    /// order of its additions, by the size of its workspace.
    pub(crate) fn call_rocblas(&mut self, offer: Offer, call: Call) -> Outcome {
        self.with_scratch_scope(|session| {
            let mut workspace = session.context.workspace;
            let wanted = match offer {
                _ if workspace.bytes > 0 => 0,
                Offer::Bytes(bytes) => bytes,
                Offer::Queried => session.needed_bytes(workspace, call)?,
            };
            if wanted > 0 {
                let wanted = wanted.min(settings::get().workspace_bytes);
                workspace = session.scratch(wanted).unwrap_or_default();
            }
            let mut status = call(session.bind(workspace)?)?;
            // rocBLAS claims its workspace before it touches any data, so the call can be repeated.
            if status == rocblas_status_memory_error
                && let needed = session.needed_bytes(workspace, call)?
                && needed > workspace.bytes
            {
                workspace = session.scratch(needed)?;
                status = call(session.bind(workspace)?)?;
            }
            status.check().map(|()| Route::Rocblas)
        })
    }

    fn needed_bytes(&mut self, workspace: Buffer, call: Call) -> Result<usize> {
        self.bind(workspace)?;
        Ok(self.rocblas_handles()?.needed_bytes(call))
    }

    fn bind(&mut self, workspace: Buffer) -> Result<rocblas_handle> {
        let context = Context { workspace, ..self.context };
        self.rocblas_handles()?.bind(context)
    }

    fn rocblas_handles(&mut self) -> Result<&mut Rocblas> {
        const NO_HANDLE: Error = Error::unsupported("there is no rocBLAS handle for this call");
        self.device.rocblas_kernels()?;
        self.backends().rocblas.as_mut().ok_or(NO_HANDLE)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if let Some(backends) = self.backends.take() {
            self.pool.put_back(backends);
        }
    }
}
