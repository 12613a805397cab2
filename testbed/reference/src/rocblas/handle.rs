//! Handles and their settings.

use std::ffi::{c_char, c_void};

use shimforge_rocm::hip::*;
use shimforge_rocm::rocblas::{self, *};

use super::call::{Answer, from_hip};
use super::handles;
use crate::error::require;
use crate::gpu::variable;
use crate::hipblaslt::exit_unless;
use crate::host::Ptr;
use crate::runtime::{self, Runtime};

const VERSION: &str = "5.2.0.reference";

pub(super) const DEFAULT_WORKSPACE: usize = 32 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Handle {
    pub device: usize,
    pub stream: u64,
    pub pointer_mode: rocblas_pointer_mode,
    pub workspace: Workspace,
    /// During a size query, the most workspace that a call has asked for.
    pub query: Option<usize>,
    /// Whether it has a hipBLASLt handle of its own, as on gfx12 in AMD's builds. Debian's build
    /// has none.
    pub uses_hipblaslt: bool,
    atomics: rocblas_atomics_mode,
    math: rocblas_math_mode,
}

#[derive(Clone, Copy)]
pub(crate) enum Workspace {
    /// rocBLAS's own workspace. Only its size is kept, because a caller can observe only when
    /// rocBLAS allocates or frees it.
    Managed {
        len: usize,
    },
    User {
        address: u64,
        len: usize,
    },
}

impl Workspace {
    fn is_allocated(self) -> bool {
        matches!(self, Self::Managed { len: 1.. })
    }
}

export! { rocblas -> rocblas_status;
    fn rocblas_create_handle(rt, out: *mut rocblas_handle) { create(rt, out) }

    fn rocblas_destroy_handle(rt, handle: rocblas_handle) { destroy(rt, handle) }

    fn rocblas_set_stream(rt, handle: rocblas_handle, stream: hipStream_t) {
        set_stream(rt, handle, stream.address())
    }

    fn rocblas_get_stream(rt, handle: rocblas_handle, out: *mut hipStream_t) {
        Ok(out.write_address(find(rt, handle)?.stream)?)
    }

    fn rocblas_set_pointer_mode(rt, handle: rocblas_handle, mode: rocblas_pointer_mode) {
        find(rt, handle).map(|handle| handle.pointer_mode = mode)
    }

    fn rocblas_get_pointer_mode(rt, handle: rocblas_handle, out: *mut rocblas_pointer_mode) {
        Ok(out.write(find(rt, handle)?.pointer_mode)?)
    }

    fn rocblas_set_atomics_mode(rt, handle: rocblas_handle, mode: rocblas_atomics_mode) {
        find(rt, handle).map(|handle| handle.atomics = mode)
    }

    fn rocblas_get_atomics_mode(rt, handle: rocblas_handle, out: *mut rocblas_atomics_mode) {
        Ok(out.write(find(rt, handle)?.atomics)?)
    }

    // The only other mode needs instructions that no Radeon has, and is accepted without effect.
    fn rocblas_set_math_mode(rt, handle: rocblas_handle, _mode: rocblas_math_mode) {
        find(rt, handle).map(|handle| handle.math = rocblas_default_math)
    }

    fn rocblas_get_math_mode(rt, handle: rocblas_handle, out: *mut rocblas_math_mode) {
        Ok(out.write(find(rt, handle)?.math)?)
    }

    fn rocblas_set_workspace(rt, handle: rocblas_handle, start: *mut c_void, len: usize) {
        if find(rt, handle)?.workspace.is_allocated() {
            rt.begin_free().map_err(from_hip)?;
        }
        find(rt, handle)?.workspace = match (start.address(), len) {
            (0, _) | (_, 0) => Workspace::Managed { len: 0 },
            (address, len) => Workspace::User { address, len },
        };
        Ok(())
    }

    fn rocblas_get_device_memory_size(rt, handle: rocblas_handle, out: *mut usize) {
        let (Workspace::Managed { len } | Workspace::User { len, .. }) =
            find(rt, handle)?.workspace;
        Ok(out.write(len)?)
    }

    fn rocblas_start_device_memory_size_query(rt, handle: rocblas_handle) {
        let query = &mut find(rt, handle)?.query;
        require(query.is_none(), rocblas_status_size_query_mismatch).map(|()| *query = Some(0))
    }

    fn rocblas_stop_device_memory_size_query(rt, handle: rocblas_handle, out: *mut usize) {
        let query = &mut find(rt, handle)?.query;
        out.write(query.ok_or(rocblas_status_size_query_mismatch)?)?;
        *query = None;
        Ok(())
    }

    fn rocblas_get_version_string_size(_, out: *mut usize) { Ok(out.write(VERSION.len() + 1)?) }

    fn rocblas_get_version_string(_, out: *mut c_char, len: usize) {
        out.required()?;
        require(len > VERSION.len(), rocblas_status_invalid_size)?;
        Ok(out.write_text(VERSION, len)?)
    }
}

#[unsafe(no_mangle)]
extern "C" fn rocblas_is_managing_device_memory(handle: rocblas_handle) -> bool {
    // SAFETY: a handle is only ever compared, never read.
    let handle = unsafe { Ptr::new(handle) };
    let workspace = find(&mut runtime::lock(), handle).map(|handle| handle.workspace);
    matches!(workspace, Ok(Workspace::Managed { .. }))
}

#[unsafe(no_mangle)]
extern "C" fn rocblas_status_to_string(status: rocblas_status) -> *const c_char {
    macro_rules! names {
        ($($name:ident)*) => {
            match status {
                $($name => concat!(stringify!($name), "\0").as_ptr().cast(),)*
                _ => c"<undefined rocblas_status value>".as_ptr(),
            }
        };
    }
    names! {
        rocblas_status_success rocblas_status_invalid_handle rocblas_status_not_implemented
        rocblas_status_invalid_pointer rocblas_status_invalid_size rocblas_status_memory_error
        rocblas_status_internal_error rocblas_status_invalid_value rocblas_status_arch_mismatch
        rocblas_status_size_query_mismatch rocblas_status_size_increased
        rocblas_status_size_unchanged
    }
}

const _: rocblas_is_managing_device_memory = rocblas_is_managing_device_memory;
const _: rocblas_status_to_string = rocblas_status_to_string;

fn find(rt: &mut Runtime, handle: Ptr<_rocblas_handle>) -> Answer<&mut Handle> {
    handles(rt).get(handle).ok_or(rocblas_status_invalid_handle)
}

fn create(rt: &mut Runtime, out: Ptr<rocblas_handle>) -> Answer {
    require(!out.is_null(), rocblas_status_invalid_handle)?;
    let device = rt.device().map_err(from_hip)?;
    let size = variable("ROCBLAS_DEVICE_MEMORY_SIZE").and_then(|size| size.parse().ok());
    let len = size.unwrap_or(DEFAULT_WORKSPACE);
    if len > 0 {
        rt.begin_allocation().map_err(from_hip)?;
    }
    let uses_hipblaslt =
        variable("ROCBLAS_USE_HIPBLASLT").map_or(rt.gpus[device].major() == 12, |is| is == "1");
    if uses_hipblaslt {
        let made = rt
            .begin_allocation()
            .and_then(|()| rt.refuse_during_any_capture(hipErrorStreamCaptureImplicit));
        exit_unless(made, "rocblas_create_handle");
    }
    let handle = Handle {
        device,
        uses_hipblaslt,
        stream: 0,
        pointer_mode: rocblas_pointer_mode_host,
        workspace: Workspace::Managed { len },
        query: None,
        atomics: rocblas_atomics_not_allowed,
        math: rocblas_default_math,
    };
    Ok(out.write_address(handles(rt).add(handle))?)
}

fn destroy(rt: &mut Runtime, handle: Ptr<_rocblas_handle>) -> Answer {
    let handle = handles(rt).remove(handle).ok_or(rocblas_status_invalid_handle)?;
    if handle.uses_hipblaslt {
        exit_unless(rt.begin_free(), "rocblas_destroy_handle");
    }
    let Workspace::Managed { len } = handle.workspace else { return Ok(()) };
    if rt.refuse_unsafe_call().is_err() {
        report!("rocBLAS error: freeing the handle's memory failed during a capture, so it aborts");
        std::process::abort();
    }
    if len > 0 {
        // A fault that this wait uncovers stays set, for the next HIP call to return.
        let _ = rt.wait_for_device(handle.device);
    }
    Ok(())
}

fn set_stream(rt: &mut Runtime, handle: Ptr<_rocblas_handle>, new: u64) -> Answer {
    let old = find(rt, handle)?.stream;
    if new == old {
        return Ok(());
    }
    let [old, stream] = [old, new]
        .map(|stream| rt.unchecked_stream(stream).map_err(|_| rocblas_status_invalid_value));
    let (was_capturing, stream) = (rt.is_capturing(old?), stream?);
    if new != 0 {
        rt.capture_status(stream).map_err(|_| rocblas_status_invalid_value)?;
        if !was_capturing && !rt.is_capturing(stream) {
            // rocBLAS queries the stream and ignores the error, but the query still invalidates a
            // capture on another stream.
            let _ = rt.refuse_wait(stream);
        }
    }
    find(rt, handle)?.stream = new;
    Ok(())
}
