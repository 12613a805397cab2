//! The state that all four libraries share.

mod capture;
mod streams;
mod user_object;

use std::any::{Any, TypeId};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use shimforge_rocm::hip::*;

pub(crate) use self::capture::{CAPTURE_MODE, Captures, Frontier, Graph};
pub(crate) use self::streams::{Mark, StreamId, Streams};
pub(crate) use self::user_object::{UserObject, refuse_call_from_destructor, run_due_destructors};
use crate::controls::Controls;
use crate::error::{Fault, HipResult, require};
use crate::gpu::Gpu;
use crate::host::Ptr;
use crate::memory::Memory;

/// What a stream runs. A graph may run it many times.
pub(crate) type Task = Arc<dyn Fn(&mut Memory) -> Result<(), Fault> + Send + Sync>;

/// A task, with the entry point that queued it.
#[derive(Clone)]
pub(crate) struct Work {
    call: &'static str,
    task: Task,
}

thread_local! {
    pub static LAST_ERROR: Cell<hipError_t> = const { Cell::new(hipSuccess) };
    pub static CURRENT_DEVICE: Cell<usize> = const { Cell::new(0) };
    static THREAD: u64 = fresh_id();
}

/// A value for an opaque handle. None is ever used twice, so a stale handle is always noticed.
pub(crate) fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0x5f00_0000_0000_0010);
    NEXT.fetch_add(16, Ordering::Relaxed)
}

fn this_thread() -> u64 {
    THREAD.with(|id| *id)
}

/// The objects behind one kind of opaque handle.
pub(crate) struct Table<T>(BTreeMap<u64, T>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Table<T> {
    pub(crate) fn add(&mut self, object: T) -> u64 {
        let id = fresh_id();
        self.insert(id, object);
        id
    }

    pub(crate) fn insert(&mut self, id: u64, object: T) {
        self.0.insert(id, object);
    }

    pub(crate) fn get<H>(&mut self, handle: Ptr<H>) -> Option<&mut T> {
        self.0.get_mut(&handle.address())
    }

    pub(crate) fn remove<H>(&mut self, handle: Ptr<H>) -> Option<T> {
        self.0.remove(&handle.address())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

#[derive(Default)]
pub(crate) struct Runtime {
    pub gpus: Vec<Gpu>,
    pub controls: Controls,
    pub memory: Memory,
    streams: Streams,
    pub captures: Captures,
    /// Set by the first task that fails. As in HIP, every later call returns it.
    pub fault: Option<hipError_t>,
    /// Each library's own state, by its type, so that the runtime need not know the libraries.
    libraries: BTreeMap<TypeId, Box<dyn Any + Send>>,
}

pub(crate) fn lock() -> MutexGuard<'static, Runtime> {
    static RUNTIME: LazyLock<Mutex<Runtime>> = LazyLock::new(|| {
        let (gpus, controls) = (Gpu::visible(), Controls::from_environment());
        Mutex::new(Runtime { gpus, controls, ..Runtime::default() })
    });
    RUNTIME.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Runtime {
    /// The state that a library keeps under the runtime's lock. It is created at first use.
    pub(crate) fn library_state<T: Any + Default + Send>(&mut self) -> &mut T {
        let state = self.libraries.entry(TypeId::of::<T>()).or_insert_with(|| Box::<T>::default());
        state.downcast_mut().expect("the key is the type of the value")
    }

    /// The calling thread's device, provided that HIP is usable at all.
    pub(crate) fn device(&self) -> HipResult<usize> {
        self.fault.map_or(Ok(()), Err)?;
        require(!self.gpus.is_empty(), hipErrorNoDevice)?;
        Ok(CURRENT_DEVICE.get())
    }

    pub(crate) fn gpu(&self, ordinal: i32) -> HipResult<&Gpu> {
        self.device()?;
        usize::try_from(ordinal).ok().and_then(|i| self.gpus.get(i)).ok_or(hipErrorInvalidDevice)
    }

    /// The side effects of a `hipMalloc`, which AMD's libraries also make for themselves.
    pub(crate) fn begin_allocation(&mut self) -> HipResult {
        self.device()?;
        self.refuse_unsafe_call()?;
        self.controls.counters.allocations += 1;
        Ok(())
    }

    /// The side effects of a `hipFree`.
    pub(crate) fn begin_free(&mut self) -> HipResult {
        let device = self.device()?;
        self.refuse_unsafe_call()?;
        self.wait_for_device(device)
    }

    /// Queues a kernel of one of the emulated libraries. Logs name it after the current entry
    /// point.
    pub(crate) fn launch(&mut self, stream: StreamId, task: Task) -> HipResult {
        self.launch_as(self.controls.call, stream, task)
    }

    /// Like `launch`, for work that uses `len` bytes of workspace. As in AMD's libraries it is two
    /// kernels, and the second needs what the first has left in the workspace.
    pub(crate) fn launch_in(
        &mut self,
        (address, len): (u64, usize),
        stream: StreamId,
        task: Task,
    ) -> HipResult {
        if len == 0 || self.controls.dry {
            return self.launch(stream, task);
        }
        fn span(memory: &mut Memory, address: u64, len: usize) -> Result<&mut [u8], String> {
            memory.span(address, len).map_err(|why| format!("the workspace: {why}"))
        }
        let stamp = fresh_id().to_le_bytes();
        let first = move |memory: &mut Memory| {
            span(memory, address, len)?.iter_mut().zip(stamp).for_each(|(to, byte)| *to = byte);
            Ok(())
        };
        let second = move |memory: &mut Memory| {
            let workspace = span(memory, address, len)?;
            let is_intact = workspace.iter().zip(&stamp).all(|(found, left)| found == left);
            require(is_intact, String::from("work on another stream wrote to the workspace"))?;
            workspace.fill(0xff);
            task(memory)
        };
        self.submit(stream, Arc::new(first))?;
        self.launch(stream, Arc::new(second))
    }

    /// Queues a computation, as opposed to a copy or a marker.
    pub(crate) fn launch_as(
        &mut self,
        description: &str,
        stream: StreamId,
        task: Task,
    ) -> HipResult {
        self.controls.launching(description);
        if self.controls.dry {
            return self.submit(stream, Arc::new(|_| Ok(())));
        }
        if !self.controls.faults.wrong_numbers {
            return self.submit(stream, task);
        }
        let skewed = move |memory: &mut Memory| {
            memory.skew_results = true;
            let outcome = task(memory);
            memory.skew_results = false;
            outcome
        };
        self.submit(stream, Arc::new(skewed))
    }

    /// Reads device memory in stream order and waits for it, as AMD's libraries do for scalars.
    pub(crate) fn fetch(
        &mut self,
        stream: StreamId,
        address: u64,
        len: usize,
    ) -> HipResult<Vec<u8>> {
        self.synchronize(stream)?;
        self.memory.running_on = stream.device;
        self.memory.span(address, len).map(|bytes| bytes.to_vec()).map_err(|reason| {
            report!("{} cannot read a device scalar: {reason}", self.controls.call);
            hipErrorInvalidValue
        })
    }
}
