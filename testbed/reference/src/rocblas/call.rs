//! What every rocBLAS and rocSOLVER routine needs: scalars, operands, checks and launches.

use std::sync::{Arc, OnceLock};

use shimforge_rocm::hip::*;
use shimforge_rocm::rocblas::*;

use super::handle::{DEFAULT_WORKSPACE, Handle, Workspace};
use super::handles;
use super::table::{Diagonal, Fill, Operation, Side};
use crate::error::require;
use crate::gpu::Gpu;
use crate::host::{Null, Ptr};
use crate::math::{Kind, Op, Outcome, Scalar, Triangle, Value, View};
use crate::memory::Memory;
use crate::runtime::{CURRENT_DEVICE, Runtime, StreamId, Task};

pub(crate) type Answer<T = ()> = Result<T, rocblas_status>;

pub(super) fn from_hip(error: hipError_t) -> rocblas_status {
    match error {
        hipErrorOutOfMemory => rocblas_status_memory_error,
        hipErrorInvalidDevice | hipErrorInvalidHandle => rocblas_status_invalid_handle,
        _ => rocblas_status_internal_error,
    }
}

pub(crate) fn sizes(valid: bool) -> Answer {
    require(valid, rocblas_status_invalid_size)
}

pub(crate) fn pointers(all: &[Ptr]) -> Answer {
    require(!all.iter().any(|pointer| pointer.is_null()), rocblas_status_invalid_pointer)
}

fn either<T: PartialEq>(given: T, yes: T, no: T) -> Answer<bool> {
    require(given == yes || given == no, rocblas_status_invalid_value).map(|()| given == yes)
}

pub(super) fn is_upper(fill: Fill) -> Answer<bool> {
    either(fill, rocblas_fill_upper, rocblas_fill_lower)
}

pub(super) fn is_left(side: Side) -> Answer<bool> {
    either(side, rocblas_side_left, rocblas_side_right)
}

pub(crate) fn operation(operation: Operation) -> Answer<Op> {
    match operation {
        rocblas_operation_none => Ok(Op::None),
        rocblas_operation_transpose => Ok(Op::Transpose),
        rocblas_operation_conjugate_transpose => Ok(Op::Adjoint),
        _ => Err(rocblas_status_invalid_value),
    }
}

pub(super) fn triangle((fill, trans, diagonal): (Fill, Operation, Diagonal)) -> Answer<Triangle> {
    let unit = either(diagonal, rocblas_diagonal_unit, rocblas_diagonal_non_unit)?;
    Ok(Triangle { upper: is_upper(fill)?, op: operation(trans)?, unit })
}

/// A matrix or vector argument, or a batch of them.
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub ptr: Ptr,
    /// The leading dimension, or a vector's increment.
    pub ld: i64,
    /// In elements. `None` if `ptr` is an array of pointers, itself in device memory.
    pub stride: Option<i64>,
}

impl Operand {
    pub(crate) fn one(ptr: Ptr, ld: i64) -> Self {
        Self::strided(ptr, ld, 0)
    }

    pub(crate) fn strided(ptr: Ptr, ld: i64, stride: i64) -> Self {
        Self { ptr, ld, stride: Some(stride) }
    }

    pub(crate) fn array(ptr: Ptr, ld: i64) -> Self {
        Self { ptr, ld, stride: None }
    }

    fn place(self, memory: &mut Memory, index: i64, first: View) -> Outcome<View> {
        Ok(match self.stride {
            Some(stride) => first.member(index, stride),
            None => first.at(memory.pointer(self.ptr.address(), index)?),
        })
    }

    pub(crate) fn matrix(
        self,
        memory: &mut Memory,
        index: i64,
        kind: Kind,
        (rows, cols): (i64, i64),
    ) -> Outcome<View> {
        self.place(memory, index, View::matrix(self.ptr.address(), kind, rows, cols, self.ld))
    }

    pub(crate) fn vector(
        self,
        memory: &mut Memory,
        index: i64,
        kind: Kind,
        len: i64,
    ) -> Outcome<View> {
        self.place(memory, index, View::vector(self.ptr.address(), kind, len, self.ld))
    }
}

/// One call on a valid handle.
pub(crate) struct Call<'a> {
    rt: &'a mut Runtime,
    key: Ptr<_rocblas_handle>,
    handle: Handle,
    /// The part of the caller's workspace that the work will overwrite.
    scratch: Option<(u64, usize)>,
}

impl<'a> Call<'a> {
    pub(crate) fn new(rt: &'a mut Runtime, key: Ptr<_rocblas_handle>) -> Answer<Self> {
        let handle = *handles(rt).get(key).ok_or(rocblas_status_invalid_handle)?;
        Ok(Self { rt, key, handle, scratch: None })
    }

    pub(crate) fn gpu(&self) -> &Gpu {
        &self.rt.gpus[self.handle.device]
    }

    pub(crate) fn wait(&mut self) -> Answer {
        let stream = self.stream()?;
        self.rt.synchronize(stream).map_err(from_hip)
    }

    pub(crate) fn uses_hipblaslt(&self) -> bool {
        self.handle.uses_hipblaslt
    }

    pub(crate) fn scalars_on_host(&self) -> bool {
        self.handle.pointer_mode != rocblas_pointer_mode_device
    }

    pub(crate) fn scalar(&self, pointer: Ptr, kind: Kind) -> Result<Scalar, Null> {
        Ok(if self.scalars_on_host() {
            Scalar::Host(kind.load(&pointer.read_bytes(kind.size())?))
        } else {
            Scalar::Device(View::scalar(pointer.required()?.address(), kind))
        })
    }

    /// A scalar that rocBLAS needs on the host. In device pointer mode this waits for the stream.
    pub(crate) fn scalar_now(&mut self, pointer: Ptr, kind: Kind) -> Answer<Option<Value>> {
        if pointer.is_null() {
            return Ok(None);
        }
        let bytes = if self.scalars_on_host() {
            pointer.read_bytes(kind.size())?
        } else {
            let stream = self.stream()?;
            self.rt.fetch(stream, pointer.address(), kind.size()).map_err(from_hip)?
        };
        Ok(Some(kind.load(&bytes)))
    }

    /// Alpha and beta for Tensile, rocBLAS's GEMM library, which takes them by value. If `k` is
    /// zero, alpha is not read.
    pub(crate) fn factors_now(
        &mut self,
        k: i64,
        alpha: (Ptr, Kind),
        beta: (Ptr, Kind),
    ) -> Answer<[Option<Value>; 2]> {
        let alpha = if k == 0 { Some(Value::ZERO) } else { self.scalar_now(alpha.0, alpha.1)? };
        Ok([alpha, self.scalar_now(beta.0, beta.1)?])
    }

    /// Claims workspace. rocBLAS grows its own workspace on demand, but fails if the caller has set
    /// one that is too small.
    pub(crate) fn workspace(&mut self, bytes: i64) -> Answer {
        let bytes = (bytes.max(1) as usize).next_multiple_of(64);
        if self.handle.query.is_some_and(|most| bytes > most) {
            self.handle.query = Some(bytes);
            return self.save_handle().and(Err(rocblas_status_size_increased));
        }
        self.unless_querying()?;
        match self.handle.workspace {
            Workspace::User { address, len } => {
                require(bytes <= len, rocblas_status_memory_error)?;
                self.scratch = Some((address, bytes));
            }
            Workspace::Managed { len } if bytes > len => {
                let freed = if len > 0 { self.rt.begin_free() } else { Ok(()) };
                let grown = freed.and_then(|()| self.rt.begin_allocation());
                grown.map_err(|_| rocblas_status_memory_error)?;
                self.handle.workspace = Workspace::Managed { len: bytes + DEFAULT_WORKSPACE };
                self.save_handle()?;
            }
            Workspace::Managed { .. } => {}
        }
        Ok(())
    }

    fn save_handle(&mut self) -> Answer {
        *handles(self.rt).get(self.key).ok_or(rocblas_status_invalid_handle)? = self.handle;
        Ok(())
    }

    /// For the routines in which rocBLAS does not check whether a workspace size query is in
    /// progress.
    pub(crate) fn ignore_query(&mut self) {
        self.handle.query = None;
    }

    /// Ends the call early during a workspace size query, which does no work.
    pub(crate) fn unless_querying(&self) -> Answer {
        require(self.handle.query.is_none(), rocblas_status_size_unchanged)
    }

    fn stream(&mut self) -> Answer<StreamId> {
        self.unless_querying()?;
        let stream = self.rt.unchecked_stream(self.handle.stream).map_err(from_hip)?;
        let (own, current) = (self.handle.device, CURRENT_DEVICE.get());
        if own != current || own != stream.device {
            report!(
                "{}: the handle is of device {own}, its stream of {}, and {current} is current",
                self.rt.controls.call,
                stream.device
            );
            return Err(rocblas_status_invalid_handle);
        }
        Ok(stream)
    }

    /// Queues one of the kernels that are compiled into rocBLAS itself for each target, unlike
    /// Tensile's.
    pub(crate) fn launch(
        &mut self,
        task: impl Fn(&mut Memory) -> Outcome + Send + Sync + 'static,
    ) -> Answer {
        self.launch_task(Arc::new(task))
    }

    fn launch_task(&mut self, task: Task) -> Answer {
        let gpu = self.gpu();
        if !gpu.has_rocblas {
            report!("{}: this rocBLAS holds no code for {}", self.rt.controls.call, gpu.gfx());
            return Err(rocblas_status_arch_mismatch);
        }
        let stream = self.stream()?;
        self.rt.launch_in(self.scratch.unwrap_or_default(), stream, task).map_err(from_hip)
    }

    /// Opens the library of GEMM kernels. Where there is none, rocBLAS aborts the process.
    pub(crate) fn load_tensile(&self) {
        let gpu = self.gpu();
        if !gpu.has_rocblas {
            report!(
                "rocBLAS error: Cannot read TensileLibrary.dat for GPU arch {}; {} aborts",
                gpu.gfx(),
                self.rt.controls.call
            );
            std::process::abort();
        }
    }

    /// Computes one number for `result`. In host pointer mode this waits for the stream.
    pub(crate) fn reduce(
        &mut self,
        result: Ptr,
        kind: Kind,
        compute: impl Fn(&mut Memory) -> Outcome<Value> + Send + Sync + 'static,
    ) -> Answer {
        self.workspace(kind.size() as i64)?;
        if !self.scalars_on_host() {
            let result = View::scalar(result.address(), kind);
            return self.launch(move |memory| {
                let value = compute(memory)?;
                result.set(memory, &[value])
            });
        }
        // The task keeps no host pointer, as it would outlive this call if the wait were refused.
        let computed = Arc::new(OnceLock::new());
        let slot = Arc::clone(&computed);
        self.launch(move |memory| {
            let value = compute(memory)?;
            slot.get_or_init(|| memory.skew().map_or(value, |skew| value * Value::real(skew)));
            Ok(())
        })?;
        self.wait()?;
        let value = computed.get().copied().or(self.rt.controls.dry.then_some(Value::ZERO));
        Ok(result.write_bytes(&kind.bytes(value.ok_or(rocblas_status_internal_error)?))?)
    }

    /// Writes zero, the result of a reduction over no elements.
    pub(crate) fn zero(&mut self, result: Ptr, kind: Kind) -> Answer {
        self.unless_querying()?;
        if self.scalars_on_host() {
            return Ok(result.write_bytes(&kind.bytes(Value::ZERO))?);
        }
        let result = View::scalar(result.required()?.address(), kind);
        let stream = self.stream()?;
        let clear = move |memory: &mut Memory| result.set(memory, &[Value::ZERO]);
        self.rt.submit(stream, Arc::new(clear)).map_err(from_hip)
    }
}
