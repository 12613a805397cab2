//! The kernels that a compiler has built into a program or library, and their `<<<...>>>` launches.
//!
//! A library registers its kernels as it loads: rocSOLVER has 16,000. Nothing is unpacked until one
//! of them is launched.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use shimforge_rocm::hip::{self, *};

use super::launch::{Shape, launch};
use super::module::{Function, Module, load_image};
use super::objects;
use crate::error::{HipResult, require};
use crate::host::Ptr;
use crate::os;
use crate::runtime::{Runtime, fresh_id};

/// What the compiler passes to `__hipRegisterFatBinary`.
#[repr(C)]
struct Wrapper {
    magic_and_version: [u32; 2],
    bundle: *const c_void,
}

/// A kernel or a variable.
#[derive(Clone, Copy)]
struct Symbol {
    binary: u64,
    name: Ptr<c_char>,
}

struct Registry {
    /// The bundle behind each handle.
    binaries: BTreeMap<u64, Ptr>,
    /// Keyed by the host address that identifies each symbol.
    symbols: BTreeMap<u64, Symbol>,
}

/// The registry has a lock of its own, to avoid a deadlock. Registration runs under the system
/// loader's lock, and the runtime calls the loader while it holds the runtime's lock.
fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> =
        Mutex::new(Registry { binaries: BTreeMap::new(), symbols: BTreeMap::new() });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// # Safety
/// `wrapper` is the compiler's, and its bundle stays until it is unregistered.
#[unsafe(no_mangle)]
unsafe extern "C" fn __hipRegisterFatBinary(wrapper: *const Wrapper) -> u64 {
    // SAFETY: promised by the caller.
    let (handle, bundle) = (fresh_id(), unsafe { Ptr::new((*wrapper).bundle) });
    registry().binaries.insert(handle, bundle);
    handle
}

#[unsafe(no_mangle)]
extern "C" fn __hipUnregisterFatBinary(handle: u64) {
    registry().binaries.remove(&handle);
}

/// Both functions have further arguments. They are not needed, because a code object's metadata has
/// the same information.
macro_rules! register {
    ($($name:ident)*) => {$(
        /// # Safety
        /// `name` is a C string that stays until `binary` is unregistered.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(binary: u64, on_host: u64, _: *const c_char, name: *const c_char) {
            // SAFETY: promised by the caller.
            let name = unsafe { Ptr::new(name) };
            registry().symbols.insert(on_host, Symbol { binary, name });
        }
    )*};
}

register!(__hipRegisterFunction __hipRegisterVar);

thread_local! {
    /// An argument of one launch may itself launch a kernel, hence the stack.
    static CONFIGURATIONS: RefCell<Vec<(dim3, dim3, usize, u64)>> = const { RefCell::new(Vec::new()) };
}

export! { hip -> hipError_t;
    fn __hipPushCallConfiguration(_, grid: dim3, block: dim3, lds_bytes: usize,
        stream: hipStream_t) {
        CONFIGURATIONS.with_borrow_mut(|all| all.push((grid, block, lds_bytes, stream.address())));
        Ok(())
    }

    fn __hipPopCallConfiguration(_, grid: *mut dim3, block: *mut dim3, lds_bytes: *mut usize,
        stream: *mut hipStream_t) {
        let pushed = CONFIGURATIONS.with_borrow_mut(Vec::pop).ok_or(hipErrorMissingConfiguration)?;
        grid.write(pushed.0)?;
        block.write(pushed.1)?;
        lds_bytes.write(pushed.2)?;
        Ok(stream.write_address(pushed.3)?)
    }

    fn hipLaunchKernel(rt, on_host: *const c_void, grid: dim3, block: dim3,
        parameters: *mut *mut c_void, lds_bytes: usize, stream: hipStream_t) {
        let [grid, block] = [grid, block].map(|dim3 { x, y, z }| [x, y, z]);
        let (function, shape) = (kernel(rt, on_host)?, Shape::new(grid, block, lds_bytes));
        launch(rt, function, shape, stream, [parameters, Ptr::NULL]).map_err(|error| match error {
            hipErrorInvalidValue => hipErrorInvalidConfiguration,
            other => other,
        })
    }

    // Both attributes are hints on a Radeon.
    fn hipFuncSetAttribute(_, function: *const c_void, which: hipFuncAttribute, _value: i32) {
        require(!function.is_null(), hipErrorInvalidDeviceFunction)?;
        let hints = [hipFuncAttributeMaxDynamicSharedMemorySize,
            hipFuncAttributePreferredSharedMemoryCarveout];
        require(hints.contains(&which), hipErrorInvalidValue)
    }

    fn hipMemcpyFromSymbol(rt, to: *mut c_void, on_host: *const c_void, len: usize, offset: usize,
        kind: hipMemcpyKind) {
        require([hipMemcpyDeviceToHost, hipMemcpyDefault].contains(&kind),
            hipErrorInvalidMemcpyDirection)?;
        let (module, name) = find(rt, on_host)?.ok_or(hipErrorInvalidSymbol)?;
        let value = module.program.object().variable(&name).ok_or(hipErrorInvalidSymbol)?;
        let part = value.get(offset..offset.saturating_add(len)).ok_or(hipErrorInvalidValue)?;
        Ok(to.write_bytes(part)?)
    }
}

fn kernel(rt: &mut Runtime, on_host: Ptr) -> HipResult<Function> {
    let (module, name) = find(rt, on_host)?.ok_or(hipErrorInvalidDeviceFunction)?;
    Function::of(&module, name).map_err(|_| hipErrorInvalidDeviceFunction)
}

/// The module of a registered symbol on the current device, and its name there.
fn find(rt: &mut Runtime, on_host: Ptr) -> HipResult<Option<(Module, String)>> {
    let registered = {
        let registry = registry();
        let symbol = registry.symbols.get(&on_host.address());
        symbol.and_then(|symbol| Some((*symbol, *registry.binaries.get(&symbol.binary)?)))
    };
    let Some((Symbol { binary, name }, bundle)) = registered else { return Ok(None) };
    let key = (binary, rt.device()?);
    if !objects(rt).fat_binaries.contains_key(&key) {
        let module = load_image(rt, bundle, os::library_at(bundle.address()).as_deref());
        objects(rt).fat_binaries.insert(key, module);
    }
    Ok(Some((
        objects(rt).fat_binaries[&key].as_ref().map(Arc::clone).map_err(|e| *e)?,
        name.read_text()?,
    )))
}
