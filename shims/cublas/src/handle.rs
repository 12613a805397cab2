//! Handles, and the state that cuBLAS keeps in one.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicUsize};

use shimforge_common::hip::memory::DeviceMemory;
use shimforge_common::pointer::RawPtr;
use shimforge_common::scratch::Buffer;
use shimforge_common::{handle_kind, report, thread};
use shimforge_rocm::rocblas::rocblas_handle;

use crate::context::SharedContext;
use crate::cuda::*;
use crate::device::Device;
use crate::fast_path::FastPath;
use crate::pointer::{DevicePtr, Stream};
use crate::pool::BackendPool;
use crate::session::Session;
use crate::status::{Error, Result, ensure_valid};
use crate::version::Version;

pub type Handle<'call> = shimforge_common::handle::Handle<'call, State>;

handle_kind!(
    State as cublasHandle_t,
    refusal: Error::uninitialised("the handle is null, destroyed or not ours"),
    // A cuBLASLt from another release of ours reads it too.
    seal: 0x7368_696d_666f_7202,
);

/// Atomic throughout, because cuBLAS lets threads share a handle.
pub struct State {
    /// cuBLAS documents that destroying a handle waits for the device. Freeing this byte does so,
    /// while `hipDeviceSynchronize` would invalidate every graph capture in the process.
    _token: DeviceMemory,
    /// The owner has AMD's handles to itself, so that its fast path needs no lock.
    owners_pool: BackendPool,
    others_pool: BackendPool,
    /// The first thread to compute with the handle, or zero until one does.
    owner: AtomicUsize,
    fast_path: FastPath,
    context: SharedContext,
    hints: [AtomicI32; Hint::COUNT],
    mantissa_bit_count: AtomicUsize,
}

/// Settings that permit NVIDIA's library to trade accuracy or share the GPU. They are kept and
/// reported, and no route needs them.
#[derive(Clone, Copy)]
pub enum Hint {
    MathMode,
    SmCountTarget,
    EmulationStrategy,
    SpecialValues,
    MantissaControl,
    MaxMantissaBits,
    MantissaBitOffset,
    /// Undocumented. cuSOLVER sets it on the handles that it makes.
    EnvironmentMode,
}

impl Hint {
    const COUNT: usize = Self::EnvironmentMode as usize + 1;
}

impl State {
    /// AMD's handles are made here, so that a failure is reported here.
    pub fn new() -> Result<Self> {
        Self::with(BackendPool::prepared(Device::current()?)?)
    }

    pub(crate) fn with(owners_pool: BackendPool) -> Result<Self> {
        let state = Self {
            _token: DeviceMemory::new(1)?,
            others_pool: BackendPool::new(owners_pool.device),
            owners_pool,
            owner: 0.into(),
            fast_path: FastPath::default(),
            context: SharedContext::default(),
            hints: Default::default(),
            mantissa_bit_count: 0.into(),
        };
        let special = CUDA_EMULATION_SPECIAL_VALUES_SUPPORT_DEFAULT;
        state.hints[Hint::SpecialValues as usize].store(special.0, Relaxed);
        Ok(state)
    }

    pub(crate) fn device_scalars(&self) -> bool {
        self.context.device_scalars()
    }

    pub(crate) fn session(&self) -> Result<Session<'_>> {
        if self.owner.load(Relaxed) == 0 {
            self.owner.compare_exchange(0, thread::id(), Relaxed, Relaxed).ok();
        }
        let is_owner = self.owner.load(Relaxed) == thread::id();
        if is_owner {
            self.fast_path.disable();
        }
        let pool = if is_owner { &self.owners_pool } else { &self.others_pool };
        Session::new(pool, self.context.load())
    }

    /// Lets this thread's next GEMMs skip the session, if that would have nothing to do.
    pub(crate) fn enable_fast_path(&self, session: &mut Session) {
        let backends = session.backends();
        if backends.rocblas_first
            && self.owner.load(Relaxed) == thread::id()
            && let Some(rocblas) = &backends.rocblas
        {
            self.fast_path.try_enable(self.owners_pool.device, rocblas, &self.context);
        }
    }

    /// rocBLAS's handle, if this thread may take the fast path.
    #[inline(always)]
    pub(crate) fn try_fast_path(&self) -> Option<rocblas_handle> {
        self.fast_path.try_enter()
    }

    #[inline(always)]
    fn change(&self, edit: impl FnOnce(&SharedContext)) -> Result<()> {
        edit(&self.context);
        self.fast_path.on_state_change(&self.context);
        Ok(())
    }

    /// As in cuBLAS, this also goes back to the library's own workspace.
    #[inline]
    pub fn set_stream(&self, stream: Stream) -> Result<()> {
        self.change(|context| {
            context.set_stream(stream);
            context.set_workspace(Buffer::default());
        })
    }

    pub fn stream(&self) -> Stream {
        self.context.stream()
    }

    #[inline]
    pub fn set_workspace(&self, workspace: DevicePtr, bytes: usize) -> Result<()> {
        self.change(|context| context.set_workspace(Buffer::aligned(workspace, bytes)))
    }

    pub fn set_pointer_mode(&self, mode: cublasPointerMode_t) -> Result<()> {
        let known = matches!(mode, CUBLAS_POINTER_MODE_HOST | CUBLAS_POINTER_MODE_DEVICE);
        ensure_valid(known, "there is no such pointer mode")?;
        self.change(|context| context.set_device_scalars(mode == CUBLAS_POINTER_MODE_DEVICE))
    }

    pub fn pointer_mode(&self) -> cublasPointerMode_t {
        if self.device_scalars() { CUBLAS_POINTER_MODE_DEVICE } else { CUBLAS_POINTER_MODE_HOST }
    }

    pub fn set_atomics_mode(&self, mode: cublasAtomicsMode_t) -> Result<()> {
        let known = matches!(mode, CUBLAS_ATOMICS_NOT_ALLOWED | CUBLAS_ATOMICS_ALLOWED);
        ensure_valid(known, "there is no such atomics mode")?;
        self.change(|context| context.set_atomics(mode == CUBLAS_ATOMICS_ALLOWED))
    }

    pub fn atomics_mode(&self) -> cublasAtomicsMode_t {
        if self.context.load().atomics {
            CUBLAS_ATOMICS_ALLOWED
        } else {
            CUBLAS_ATOMICS_NOT_ALLOWED
        }
    }

    pub fn set_math_mode(&self, version: Version, mode: cublasMath_t) -> Result<()> {
        let emulation = match version {
            Version::V11 => 0,
            Version::V12 => CUBLAS_FP32_EMULATED_BF16X9_MATH.0,
            Version::V13 => {
                CUBLAS_FP32_EMULATED_BF16X9_MATH.0 | CUBLAS_FP64_EMULATED_FIXEDPOINT_MATH.0
            }
        };
        let base = mode.0 & !(emulation | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION.0);
        let known = (CUBLAS_DEFAULT_MATH.0..=CUBLAS_TF32_TENSOR_OP_MATH.0).contains(&base);
        ensure_valid(known, "there is no such math mode")?;
        self.set_hint(Hint::MathMode, mode.0)
    }

    pub fn set_hint(&self, hint: Hint, value: i32) -> Result<()> {
        let valid = match hint {
            Hint::SmCountTarget | Hint::MaxMantissaBits => value >= 0,
            Hint::EmulationStrategy => (0..=CUBLAS_EMULATION_STRATEGY_EAGER.0).contains(&value),
            Hint::MantissaControl => (0..=CUDA_EMULATION_MANTISSA_CONTROL_FIXED.0).contains(&value),
            _ => true,
        };
        ensure_valid(valid, "the setting is out of range")?;
        self.hints[hint as usize].store(value, Relaxed);
        Ok(())
    }

    pub fn hint(&self, hint: Hint) -> i32 {
        self.hints[hint as usize].load(Relaxed)
    }

    pub fn set_mantissa_bit_count_pointer(&self, pointer: RawPtr) -> Result<()> {
        self.mantissa_bit_count.store(pointer.0, Relaxed);
        Ok(())
    }

    pub fn mantissa_bit_count_pointer(&self) -> RawPtr {
        RawPtr(self.mantissa_bit_count.load(Relaxed))
    }
}

impl Drop for State {
    fn drop(&mut self) {
        report::statistics::flush();
    }
}
