//! Allocating and freeing.

use std::ffi::c_void;
use std::sync::Arc;

use shimforge_rocm::hip::{self, *};

use crate::error::{HipResult, require};
use crate::host::Ptr;
use crate::memory::{CAPACITY, Memory, Place};
use crate::runtime::Runtime;

export! { hip -> hipError_t;
    fn hipMalloc(rt, out: *mut *mut c_void, len: usize) {
        allocate(rt, Place::Device(rt.device()?), out, len)
    }

    fn hipHostMalloc(rt, out: *mut *mut c_void, len: usize, _flags: u32) {
        allocate(rt, Place::Pinned, out, len)
    }

    fn hipMallocManaged(rt, out: *mut *mut c_void, len: usize, _flags: u32) {
        allocate(rt, Place::Managed, out, len)
    }

    fn hipFree(rt, block: *mut c_void) { free(rt, block) }

    fn hipHostFree(rt, block: *mut c_void) { free(rt, block) }

    fn hipMallocAsync(rt, out: *mut *mut c_void, len: usize, stream: hipStream_t) {
        allocate_in_order(rt, out, len, stream.address())
    }

    fn hipFreeAsync(rt, block: *mut c_void, stream: hipStream_t) {
        free_in_order(rt, block, stream.address())
    }

    fn hipHostRegister(rt, start: *mut c_void, len: usize, _flags: u32) {
        rt.begin_allocation()?;
        let address = start.required()?.address();
        require(len > 0 && !crate::memory::is_device_address(address), hipErrorInvalidValue)?;
        require(rt.memory.block_at(address).is_none(), hipErrorHostMemoryAlreadyRegistered)?;
        rt.memory.register(address, len);
        Ok(())
    }

    fn hipHostUnregister(rt, start: *mut c_void) {
        require(place_of(rt, start) == Some(Place::Registered), hipErrorHostMemoryNotRegistered)?;
        rt.begin_free()?;
        rt.memory.release(start.address());
        Ok(())
    }

    fn hipMemGetInfo(rt, free: *mut usize, total: *mut usize) {
        free.write(CAPACITY - rt.memory.used(Place::Device(rt.device()?)))?;
        Ok(total.write(CAPACITY)?)
    }

    fn hipMemPtrGetInfo(rt, pointer: *mut c_void, len: *mut usize) {
        let (_, block) = rt.memory.block_at(pointer.address()).ok_or(hipErrorInvalidValue)?;
        Ok(len.write((block.end - block.start) as usize)?)
    }

    // A memory pool here caches nothing, so its handle only has to identify its device.
    fn hipDeviceGetDefaultMemPool(rt, out: *mut hipMemPool_t, device: i32) {
        rt.gpu(device)?;
        Ok(out.write_address(device as u64 + 1)?)
    }

    fn hipMemPoolTrimTo(rt, pool: hipMemPool_t, _kept: usize) {
        require((1..=rt.gpus.len() as u64).contains(&pool.address()), hipErrorInvalidValue)
    }

    // No address is used twice, so a block's start serves as its id.
    fn hipPointerGetAttribute(rt, out: *mut c_void, which: hipPointer_attribute,
        pointer: hipDeviceptr_t) {
        require(which == HIP_POINTER_ATTRIBUTE_BUFFER_ID, hipErrorNotSupported)?;
        let (_, block) = rt.memory.block_at(pointer.address()).ok_or(hipErrorInvalidValue)?;
        Ok(out.cast().write((block.start >> 8) as u32)?)
    }

    fn hipPointerGetAttributes(rt, out: *mut hipPointerAttribute_t, pointer: *const c_void) {
        Ok(out.write(attributes(rt, pointer.required()?.address())?)?)
    }
}

/// Where the block that begins at `start` lies.
fn place_of(rt: &Runtime, start: Ptr) -> Option<Place> {
    let (place, extent) = rt.memory.block_at(start.address())?;
    (extent.start == start.address()).then_some(place)
}

fn allocate(rt: &mut Runtime, place: Place, out: Ptr<*mut c_void>, len: usize) -> HipResult {
    rt.begin_allocation()?;
    out.write_address(0)?;
    require(rt.controls.faults.grants_memory(), hipErrorOutOfMemory)?;
    if len > 0 {
        out.write_address(rt.memory.allocate(place, len).ok_or(hipErrorOutOfMemory)?)?;
    }
    Ok(())
}

fn free(rt: &mut Runtime, block: Ptr) -> HipResult {
    rt.refuse_unsafe_call()?;
    if block.is_null() {
        return Ok(());
    }
    let place = place_of(rt, block).filter(|&place| place != Place::Registered);
    match place.ok_or(hipErrorInvalidValue)? {
        Place::Device(owner) => rt.wait_for_device(owner)?,
        _ => rt.begin_free()?,
    }
    rt.memory.release(block.address());
    Ok(())
}

fn allocate_in_order(
    rt: &mut Runtime,
    out: Ptr<*mut c_void>,
    len: usize,
    stream: u64,
) -> HipResult {
    let stream = rt.unchecked_stream(stream)?;
    out.write_address(0)?;
    if len == 0 {
        return Ok(());
    }
    if rt.is_capturing(stream) {
        rt.controls.counters.captured_allocations += 1;
    }
    rt.controls.counters.allocations += 1;
    let place = Place::Device(stream.device);
    let address = rt.memory.allocate(place, len).ok_or(hipErrorOutOfMemory)?;
    rt.memory.set_usable(address, false);
    let begin_life = move |memory: &mut Memory| {
        memory.set_usable(address, true);
        Ok(())
    };
    rt.submit(stream, Arc::new(begin_life)).inspect_err(|_| rt.memory.release(address))?;
    Ok(out.write_address(address)?)
}

fn free_in_order(rt: &mut Runtime, block: Ptr, stream: u64) -> HipResult {
    let stream = rt.unchecked_stream(stream)?;
    require(matches!(place_of(rt, block), Some(Place::Device(_))), hipErrorInvalidValue)?;
    // A graph uses the same address at every launch, so it has to keep the block.
    let keep = rt.is_capturing(stream);
    let end_life = move |memory: &mut Memory| {
        if keep {
            memory.set_usable(block.address(), false);
        } else {
            memory.release(block.address());
        }
        Ok(())
    };
    rt.submit(stream, Arc::new(end_life))
}

fn attributes(rt: &Runtime, address: u64) -> HipResult<hipPointerAttribute_t> {
    let current = rt.device()? as i32;
    let (pointer, null) =
        (std::ptr::without_provenance_mut(address as usize), std::ptr::null_mut());
    let place = rt.memory.block_at(address).map(|(place, _)| place);
    let (type_, device, devicePointer, hostPointer) = match place {
        None => (hipMemoryTypeUnregistered, -2, null, null),
        Some(Place::Device(owner)) => (hipMemoryTypeDevice, owner as i32, pointer, null),
        Some(Place::Managed) => (hipMemoryTypeManaged, current, pointer, pointer),
        Some(Place::Pinned | Place::Registered) => (hipMemoryTypeHost, current, pointer, pointer),
    };
    Ok(hipPointerAttribute_t {
        type_,
        device,
        devicePointer,
        hostPointer,
        isManaged: (type_ == hipMemoryTypeManaged).into(),
        allocationFlags: 0,
    })
}
