//! cuBLASLt's handles, and the pools of AMD's handles that it keeps for them.
//!
//! The application may pass a cuBLAS handle instead, whose state belongs to another DLL. Either
//! kind serves whichever device is current. So the pools are kept here, by handle and device, until
//! the DLL that made the handle reports that it is destroyed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use shimforge_common::ffi::catch;
use shimforge_common::sync::lock;
use shimforge_rocm::module::own_folder;

use crate::cuda::cublasLtHandle_t;
use crate::device::Device;
use crate::handle::State;
use crate::pointer::Out;
use crate::pool::BackendPool;
use crate::status::{Result, ensure_valid};

pub type LtHandle<'call> = shimforge_common::handle::Handle<'call, State, cublasLtHandle_t>;

/// By the handle's address and the device's ordinal.
static POOLS: Mutex<BTreeMap<(usize, i32), Arc<BackendPool>>> = Mutex::new(BTreeMap::new());

pub fn create<'call>(out: Out<'_, LtHandle<'call>>) -> Result<()> {
    ensure_valid(!out.is_null(), "the pointer that receives the handle is null")?;
    let state = State::with(BackendPool::new(Device::current()?))?;
    // SAFETY: the last use of the handle here gives it to the application.
    let handle = unsafe { LtHandle::register(state) }?;
    // SAFETY: nothing else has seen the handle.
    pool_of(handle).inspect_err(|_| _ = unsafe { handle.destroy() })?;
    out.write(handle)
}

/// # Safety
/// No call is using the handle.
pub unsafe fn destroy(handle: LtHandle) -> Result<()> {
    ensure_valid(!handle.is_null(), "the handle is null")?;
    // SAFETY: the caller promised it.
    unsafe { handle.destroy() }
}

/// The handle's pool on the current device.
pub(super) fn pool_of(handle: LtHandle) -> Result<Arc<BackendPool>> {
    let device = Device::current()?;
    let key = (handle.address(), device.ordinal);
    if let Some(pool) = lock(&POOLS).get(&key) {
        return Ok(pool.clone());
    }
    let made = Arc::new(BackendPool::prepared(device)?);
    // This keeps our code loaded for as long as the other library can call it.
    own_folder();
    handle.on_destroy(drop_pools)?;
    Ok(lock(&POOLS).entry(key).or_insert_with(|| made.clone()).clone())
}

extern "C" fn drop_pools(handle: usize) {
    let release = || {
        let range = (handle, i32::MIN)..=(handle, i32::MAX);
        // They are dropped once the lock is released, since freeing waits for the device.
        let _ended = Vec::from_iter(lock(&POOLS).extract_if(range, |_, _| true));
        Ok(())
    };
    catch(release).ok();
}
