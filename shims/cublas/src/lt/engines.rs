//! What cuBLASLt keeps for a handle.
//!
//! The handle may be cuBLAS's, and so of another library, and it serves whichever device is current.
//! So its engines are kept here, until the library that made it says that it is destroyed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use shimforge_rocm::module::own_folder;

use crate::device::Device;
use crate::edge::catch;
use crate::engine::Engines;
use crate::handle::{Handle, NO_HANDLE};
use crate::registry;
use crate::report::lock;
use crate::status::Result;

/// By the handle's address and the device's ordinal.
static ENGINES: Mutex<BTreeMap<(usize, i32), Arc<Engines>>> = Mutex::new(BTreeMap::new());

/// The handle's engines on the current device.
pub fn of(handle: Handle) -> Result<Arc<Engines>> {
    let device = Device::current()?;
    let key = (handle.address(), device.ordinal);
    if let Some(engines) = lock(&ENGINES).get(&key) {
        return Ok(engines.clone());
    }
    let made = Arc::new(Engines::prepared(device)?);
    // This keeps our code loaded for as long as the other library can call it.
    own_folder();
    registry::notify_on_destroy(handle.address(), forget).then_some(()).ok_or(NO_HANDLE)?;
    Ok(lock(&ENGINES).entry(key).or_insert_with(|| made.clone()).clone())
}

extern "C" fn forget(handle: usize) {
    let release = || {
        let range = (handle, i32::MIN)..=(handle, i32::MAX);
        // They are dropped once the lock is released, since freeing waits for the device.
        let _ended = Vec::from_iter(lock(&ENGINES).extract_if(range, |_, _| true));
        Ok(())
    };
    catch(release).ok();
}
