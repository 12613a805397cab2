//! Handles, and the state that cuBLAS keeps in one.

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicUsize};

use shimforge_rocm::abi::{Class, POINTER};
use shimforge_rocm::rocblas::rocblas_handle;

use crate::backend::memory::DeviceMemory;
use crate::context::{Field, SharedContext};
use crate::cuda::*;
use crate::device::Device;
use crate::engine::Engines;
use crate::gate::Gate;
use crate::pointer::{Out, Ptr};
use crate::report::{self, lock};
use crate::scratch::Buffer;
use crate::session::Session;
use crate::status::{Error, Outcome, Result, Route, require};
use crate::version::Version;
use crate::{lt, registry, thread};

pub(crate) const NO_HANDLE: Error =
    Error::uninitialised("the handle is null, destroyed or not ours");

/// A `cublasHandle_t` or `cublasLtHandle_t` as it arrives: any value at all.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Handle(usize);

impl Class for Handle {
    const CODE: u64 = POINTER;
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ptr(self.0).fmt(f)
    }
}

impl Handle {
    #[inline(always)]
    pub fn state<'call>(self) -> Result<&'call State> {
        registry::get(self.0).ok_or(NO_HANDLE)
    }

    /// cuBLASLt takes cuBLAS's as well as its own.
    pub(crate) fn require_live(self) -> Result<()> {
        if registry::is_live_anywhere(self.0) { Ok(()) } else { Err(NO_HANDLE) }
    }

    pub(crate) fn address(self) -> usize {
        self.0
    }

    pub(crate) fn is_null(self) -> bool {
        self.0 == 0
    }
}

/// Atomic throughout, because cuBLAS lets threads share a handle.
pub struct State {
    /// Destroying a handle waits for the device, as cuBLAS documents, by freeing this first.
    /// `hipDeviceSynchronize` would end every capture in the process.
    _token: DeviceMemory,
    /// The owner has an engine to itself, so that it can pass through `gate` with no lock.
    owners_engine: Engines,
    other_engines: Engines,
    /// The first thread to compute with the handle, or zero until one does.
    owner: AtomicUsize,
    gate: Gate,
    context: SharedContext,
    hints: [AtomicI32; Hint::COUNT],
    mantissa_bit_count: AtomicUsize,
    /// Who is to hear when the handle is destroyed.
    listeners: Mutex<Vec<registry::Listener>>,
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
    pub(crate) fn new() -> Result<Self> {
        Self::with(Engines::prepared(Device::current()?)?)
    }

    fn with(owners_engine: Engines) -> Result<Self> {
        let state = Self {
            _token: DeviceMemory::new(1)?,
            other_engines: Engines::new(owners_engine.device),
            owners_engine,
            owner: 0.into(),
            gate: Gate::default(),
            context: SharedContext::default(),
            hints: Default::default(),
            mantissa_bit_count: 0.into(),
            listeners: Mutex::default(),
        };
        let special = CUDA_EMULATION_SPECIAL_VALUES_SUPPORT_DEFAULT;
        state.hints[Hint::SpecialValues as usize].store(special.0, Relaxed);
        Ok(state)
    }

    pub(crate) fn add_listener(&self, listener: registry::Listener) {
        lock(&self.listeners).push(listener);
    }

    pub(crate) fn device_scalars(&self) -> bool {
        self.context.get(Field::DeviceScalars) != 0
    }

    pub(crate) fn session(&self) -> Result<Session<'_>> {
        if self.owner.load(Relaxed) == 0 {
            self.owner.compare_exchange(0, thread::id(), Relaxed, Relaxed).ok();
        }
        let is_owner = self.owner.load(Relaxed) == thread::id();
        if is_owner {
            self.gate.lock();
        }
        let engines = if is_owner { &self.owners_engine } else { &self.other_engines };
        Session::new(engines, self.context.load())
    }

    /// Lets this thread's next products skip the session, if that would have nothing to do.
    pub(crate) fn open_express(&self, session: &mut Session) {
        let engine = session.engine();
        if engine.rocblas_first
            && self.owner.load(Relaxed) == thread::id()
            && let Some(rocblas) = &engine.rocblas
        {
            self.gate.try_open(self.owners_engine.device, rocblas, &self.context);
        }
    }

    /// rocBLAS's handle, if the express path is open to this thread.
    #[inline(always)]
    pub(crate) fn express(&self) -> Option<rocblas_handle> {
        self.gate.pass()
    }

    #[inline(always)]
    fn change<const N: usize>(&self, fields: [(Field, usize); N]) -> Outcome {
        fields.into_iter().for_each(|(field, value)| self.context.set(field, value));
        self.gate.follow(&self.context);
        Ok(Route::Host)
    }

    /// As in cuBLAS, this also goes back to the library's own workspace.
    #[inline]
    pub fn set_stream(&self, stream: Ptr) -> Outcome {
        self.change([(Field::Stream, stream.0), (Field::Workspace, 0), (Field::WorkspaceBytes, 0)])
    }

    pub fn stream(&self) -> Ptr {
        Ptr(self.context.get(Field::Stream))
    }

    #[inline]
    pub fn set_workspace(&self, workspace: Ptr, bytes: usize) -> Outcome {
        let Buffer { address, bytes } = Buffer::aligned(workspace, bytes);
        self.change([(Field::Workspace, address.0), (Field::WorkspaceBytes, bytes)])
    }

    pub fn set_pointer_mode(&self, mode: cublasPointerMode_t) -> Outcome {
        let known = matches!(mode, CUBLAS_POINTER_MODE_HOST | CUBLAS_POINTER_MODE_DEVICE);
        require(known, "there is no such pointer mode")?;
        self.change([(Field::DeviceScalars, (mode == CUBLAS_POINTER_MODE_DEVICE).into())])
    }

    pub fn pointer_mode(&self) -> cublasPointerMode_t {
        if self.device_scalars() { CUBLAS_POINTER_MODE_DEVICE } else { CUBLAS_POINTER_MODE_HOST }
    }

    pub fn set_atomics_mode(&self, mode: cublasAtomicsMode_t) -> Outcome {
        let known = matches!(mode, CUBLAS_ATOMICS_NOT_ALLOWED | CUBLAS_ATOMICS_ALLOWED);
        require(known, "there is no such atomics mode")?;
        self.change([(Field::Atomics, (mode == CUBLAS_ATOMICS_ALLOWED).into())])
    }

    pub fn atomics_mode(&self) -> cublasAtomicsMode_t {
        if self.context.load().atomics {
            CUBLAS_ATOMICS_ALLOWED
        } else {
            CUBLAS_ATOMICS_NOT_ALLOWED
        }
    }

    pub fn set_math_mode(&self, version: Version, mode: cublasMath_t) -> Outcome {
        let emulation = match version {
            Version::V11 => 0,
            Version::V12 => CUBLAS_FP32_EMULATED_BF16X9_MATH.0,
            Version::V13 => {
                CUBLAS_FP32_EMULATED_BF16X9_MATH.0 | CUBLAS_FP64_EMULATED_FIXEDPOINT_MATH.0
            }
        };
        let base = mode.0 & !(emulation | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION.0);
        let known = (CUBLAS_DEFAULT_MATH.0..=CUBLAS_TF32_TENSOR_OP_MATH.0).contains(&base);
        require(known, "there is no such math mode")?;
        self.set_hint(Hint::MathMode, mode.0)
    }

    pub fn set_hint(&self, hint: Hint, value: i32) -> Outcome {
        let valid = match hint {
            Hint::SmCountTarget | Hint::MaxMantissaBits => value >= 0,
            Hint::EmulationStrategy => (0..=CUBLAS_EMULATION_STRATEGY_EAGER.0).contains(&value),
            Hint::MantissaControl => (0..=CUDA_EMULATION_MANTISSA_CONTROL_FIXED.0).contains(&value),
            _ => true,
        };
        require(valid, "the setting is out of range")?;
        self.hints[hint as usize].store(value, Relaxed);
        Ok(Route::Host)
    }

    pub fn hint(&self, hint: Hint) -> i32 {
        self.hints[hint as usize].load(Relaxed)
    }

    pub fn set_mantissa_bit_count_pointer(&self, pointer: Ptr) -> Outcome {
        self.mantissa_bit_count.store(pointer.0, Relaxed);
        Ok(Route::Host)
    }

    pub fn mantissa_bit_count_pointer(&self) -> Ptr {
        Ptr(self.mantissa_bit_count.load(Relaxed))
    }
}

impl Drop for State {
    fn drop(&mut self) {
        report::statistics::flush();
    }
}

pub fn create(handle: Out<Handle>) -> Outcome {
    require(!handle.is_null(), "the handle has nowhere to go")?;
    handle.answer(register(State::new()?)?)
}

pub fn create_lt(handle: Out<Handle>) -> Outcome {
    require(!handle.is_null(), "the handle has nowhere to go")?;
    let made = register(State::with(Engines::new(Device::current()?))?)?;
    lt::engines::of(made).inspect_err(|_| _ = destroy(made))?;
    handle.answer(made)
}

fn register(state: State) -> Result<Handle> {
    let address = registry::insert(Box::new(state));
    Ok(Handle(address.map_err(|_| Error::no_memory("16,384 handles are alive"))?))
}

pub fn destroy(handle: Handle) -> Outcome {
    let state = registry::remove(handle.0).ok_or(NO_HANDLE)?;
    let listeners = std::mem::take(&mut *lock(&state.listeners));
    drop(state);
    listeners.into_iter().for_each(|listener| listener(handle.0));
    Ok(Route::Host)
}

pub fn destroy_lt(handle: Handle) -> Outcome {
    require(!handle.is_null(), "the handle is null")?;
    destroy(handle)
}
