//! hipBLASLt's handle and descriptors, each freed when dropped.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::{Mutex, MutexGuard};

use shimforge_rocm::hipblaslt::*;
use shimforge_rocm::kernel_name::{self, CppString, Tile};
use shimforge_rocm::loader::Library;

use super::hipblaslt_imports::guarded;
use crate::pointer::{Ptr, Stream};
use crate::status::{Error, Result};
use shimforge_common::call;
use shimforge_common::hip::capture;
use shimforge_common::hip::memory::Allocation;
use shimforge_common::pointer::RawPtr;
use shimforge_common::scratch::{Buffer, StreamOrder};
use shimforge_common::sync::lock;

/// A handle takes 25 MiB of the device for counters, so all cuBLAS handles on a device share one.
pub(crate) struct Hipblaslt {
    state: Mutex<State>,
    counters: Option<Allocation>,
}

struct State {
    handle: RawPtr,
    /// Serialises the kernels that use the counters.
    order: StreamOrder,
}

/// Exclusive use of the handle, for one call.
pub(crate) struct HandleGuard<'handle> {
    state: MutexGuard<'handle, State>,
    stream: Stream,
    /// Whether the call may run a kernel that uses a workspace, and so the counters.
    pub has_counters: bool,
}

pub(crate) struct Layout(hipblasLtMatrixLayout_t);
pub(crate) struct Descriptor(hipblasLtMatmulDesc_t);
struct Preference(hipblasLtMatmulPreference_t);

pub(crate) type Algorithm = hipblasLtMatmulHeuristicResult_t;

/// A GPU's ordinal, and the bytes by which an algorithm names its kernel.
type Solution = (i32, [u8; 16]);

macro_rules! destroyed_by {
    ($($object:ident: $destroy:ident,)*) => {$(
        impl Drop for $object {
            fn drop(&mut self) {
                // SAFETY: the object is live, and is not used again.
                unsafe { call!(Hipblaslt, hipblaslt::$destroy(self.0)) }.ok();
            }
        }
    )*};
}

destroyed_by! {
    Layout: hipblasLtMatrixLayoutDestroy,
    Descriptor: hipblasLtMatmulDescDestroy,
    Preference: hipblasLtMatmulPreferenceDestroy,
}

impl Layout {
    /// Column-major: matmul accepts the row-major order and ignores it.
    pub(crate) fn new(ty: hipDataType, (rows, columns): (i64, i64), ld: i64) -> Result<Self> {
        let (mut layout, rows, columns) = (ptr::null_mut(), rows as u64, columns as u64);
        // SAFETY: the result goes to a local.
        unsafe {
            call!(
                Hipblaslt,
                hipblaslt::hipblasLtMatrixLayoutCreate(&mut layout, ty, rows, columns, ld)
            )
        }?;
        Ok(Self(layout))
    }

    pub(crate) fn set<T>(
        &self,
        attribute: hipblasLtMatrixLayoutAttribute_t,
        value: T,
    ) -> Result<()> {
        let (value, size) = ((&raw const value).cast(), size_of::<T>());
        // SAFETY: the layout is live, and the value has the size that is passed.
        unsafe {
            call!(
                Hipblaslt,
                hipblaslt::hipblasLtMatrixLayoutSetAttribute(self.0, attribute, value, size)
            )
        }
    }
}

impl Descriptor {
    pub(crate) fn new(compute: hipblasComputeType_t, scale: hipDataType) -> Result<Self> {
        let mut descriptor = ptr::null_mut();
        // SAFETY: the result goes to a local.
        unsafe {
            call!(Hipblaslt, hipblaslt::hipblasLtMatmulDescCreate(&mut descriptor, compute, scale))
        }?;
        Ok(Self(descriptor))
    }

    pub(crate) fn set<T>(
        &self,
        attribute: hipblasLtMatmulDescAttributes_t,
        value: T,
    ) -> Result<()> {
        let (value, size) = ((&raw const value).cast(), size_of::<T>());
        // SAFETY: the descriptor is live, and the value has the size that is passed.
        unsafe {
            call!(
                Hipblaslt,
                hipblaslt::hipblasLtMatmulDescSetAttribute(self.0, attribute, value, size)
            )
        }
    }
}

impl Preference {
    fn new(workspace_bytes: u64) -> Result<Self> {
        let mut preference = ptr::null_mut();
        let (attribute, value) =
            (HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &raw const workspace_bytes);
        // SAFETY: the result goes to a local, and the value has the size that is passed.
        unsafe {
            call!(Hipblaslt, hipblaslt::hipblasLtMatmulPreferenceCreate(&mut preference))?;
            let preference = Self(preference);
            call!(
                Hipblaslt,
                hipblaslt::hipblasLtMatmulPreferenceSetAttribute(
                    preference.0,
                    attribute,
                    value.cast(),
                    8
                )
            )?;
            Ok(preference)
        }
    }
}

impl Drop for Hipblaslt {
    fn drop(&mut self) {
        let handle = lock(&self.state).handle;
        // After a reset of the device, it would free whatever now has its memory's address.
        if !handle.is_null() && self.has_its_memory() {
            // SAFETY: the handle is live, and is not used again.
            guarded(|| unsafe { call!(Hipblaslt, hipblaslt::hipblasLtDestroy(handle.raw())) }).ok();
        }
    }
}

impl Hipblaslt {
    pub(crate) fn new() -> Result<Self> {
        let mut handle = ptr::null_mut();
        // SAFETY: the result goes to a local.
        let mut create = || unsafe { call!(Hipblaslt, hipblaslt::hipblasLtCreate(&mut handle)) };
        // A lack of memory shows in HIP's status. A failure of hipBLASLt itself makes it unusable.
        let memory = guarded(|| create().map_err(|error| Error::unsupported(error.reason)));
        let state =
            State { handle: RawPtr(handle.expose_provenance()), order: StreamOrder::default() };
        let counters = memory.ok().filter(|address| !address.is_null()).map(Allocation::at);
        // After a failure in HIP there is a handle all the same, which this destroys.
        let made = Self { state: state.into(), counters };
        memory.map(|_| made)
    }

    pub(crate) fn has_its_memory(&self) -> bool {
        self.counters.is_none_or(Allocation::exists)
    }

    /// The tile of an algorithm's kernel, if this hipBLASLt names it. `ordinal` is the handle's GPU.
    pub(crate) fn tile(&self, ordinal: i32, algorithm: &Algorithm) -> Option<Tile> {
        type Name =
            unsafe extern "C" fn(hipblasLtHandle_t, *mut hipblasLtMatmulAlgo_t) -> CppString;
        // A name belongs to hipBLASLt's C++ library and cannot be freed here, so each is asked once.
        static TILES: Mutex<BTreeMap<Solution, Option<Tile>>> = Mutex::new(BTreeMap::new());
        let mut algo = algorithm.algo;
        *lock(&TILES).entry((ordinal, algo.data)).or_insert_with(|| {
            let symbol =
                if cfg!(windows) { kernel_name::WINDOWS_SYMBOL } else { kernel_name::LINUX_SYMBOL };
            let function = Library::Hipblaslt.module().ok()?.symbol(symbol)?;
            // SAFETY: the symbol spells this prototype, and both objects are live. A text of 16
            // characters or more lies on the heap.
            let name = unsafe {
                let name = std::mem::transmute::<*mut std::ffi::c_void, Name>(function.as_ptr())(
                    lock(&self.state).handle.raw(),
                    &mut algo,
                );
                (name.length >= 16).then(|| std::slice::from_raw_parts(name.text, name.length))?
            };
            Tile::of(str::from_utf8(name).ok()?)
        })
    }

    /// Kernels that use a workspace also use the counters, and can deadlock if two of them overlap.
    /// So they are serialised across streams, and a graph, which may run at any time, gets none.
    pub(crate) fn allows_workspace(&self, stream: Stream) -> bool {
        !capture::is_capturing(stream) && self.has_its_memory()
    }

    /// `wants_counters` only if [`Hipblaslt::allows_workspace`].
    pub(crate) fn lock(&self, stream: Stream, wants_counters: bool) -> HandleGuard<'_> {
        let mut state = lock(&self.state);
        let has_counters = wants_counters && state.order.enter(stream).is_ok();
        HandleGuard { state, stream, has_counters }
    }

    /// Up to `count` algorithms, best first. Having none is not an error to hipBLASLt.
    pub(crate) fn algorithms(
        &self,
        descriptor: &Descriptor,
        [a, b, c, d]: &[Layout; 4],
        workspace_bytes: usize,
        count: usize,
    ) -> Result<Vec<Algorithm>> {
        let preference = Preference::new(workspace_bytes as u64)?;
        let (mut found, state) = (0, lock(&self.state));
        // SAFETY: a result is plain numbers, every object is live, and there is space for `count`.
        let mut results = unsafe {
            let mut results: Vec<Algorithm> = vec![std::mem::zeroed(); count];
            let (count, buffer) = (count as i32, results.as_mut_ptr());
            call!(
                Hipblaslt,
                hipblaslt::hipblasLtMatmulAlgoGetHeuristic(
                    state.handle.raw(),
                    descriptor.0,
                    a.0,
                    b.0,
                    c.0,
                    d.0,
                    preference.0,
                    count,
                    buffer,
                    &mut found
                )
            )?;
            results
        };
        results.truncate(found.max(0) as usize);
        results.retain(|result| result.state == HIPBLAS_STATUS_SUCCESS);
        Ok(results)
    }
}

impl Drop for HandleGuard<'_> {
    fn drop(&mut self) {
        if self.has_counters {
            self.state.order.leave(self.stream);
        }
    }
}

impl HandleGuard<'_> {
    pub(crate) fn matmul(
        &self,
        descriptor: &Descriptor,
        layouts: &[Layout; 4],
        algorithm: &Algorithm,
        scalars: [Ptr; 2],
        matrices: [Ptr; 4],
        workspace: Buffer,
    ) -> Result<()> {
        let ([alpha, beta], [a, b, c, d]) = (scalars.map(Ptr::raw), matrices.map(Ptr::raw));
        let [la, lb, lc, ld] = layouts.each_ref().map(|layout| layout.0);
        let (algo, buffer, bytes) = (&algorithm.algo, workspace.address.raw(), workspace.bytes);
        let (handle, desc, stream) = (self.state.handle.raw(), descriptor.0, self.stream.raw());
        // SAFETY: every object is live, and the matrices are what the application described.
        unsafe {
            call!(
                Hipblaslt,
                hipblaslt::hipblasLtMatmul(
                    handle, desc, alpha, a, la, b, lb, beta, c, lc, d, ld, algo, buffer, bytes,
                    stream
                )
            )
        }
    }
}
