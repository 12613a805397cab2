//! Devices, and the guards on their memory.

use shimforge_probe::library::{by_mut, by_ref};

use crate::device::*;

fn gfx_of(device: &Device, ordinal: i32) -> String {
    let mut properties = [0u8; 1472];
    ok!(device, hipGetDevicePropertiesR0600(by_mut(&mut properties), ordinal));
    properties[1160..].iter().take_while(|&&byte| byte != 0).map(|&byte| byte as char).collect()
}

fn device_count(device: &Device) -> (i32, i32) {
    let mut count = -1;
    (call!(device, hipGetDeviceCount(by_mut(&mut count))), count)
}

#[test]
fn plays_gfx1200_by_default() {
    run(&[], |device| assert_eq!((device_count(device), &*gfx_of(device, 0)), ((0, 1), "gfx1200")));
}

#[test]
fn visible_devices_are_reordered_only_on_linux_and_end_at_a_stale_entry() {
    let gpus = emulating("gfx1036,GFX1100,gfx1010:xnack-")[0];
    run(&[gpus, ("HIP_VISIBLE_DEVICES", "2,1,7,0")], |device| {
        assert_eq!(device_count(device), (0, 2));
        let [first, second] = if cfg!(windows) { [1, 0] } else { [0, 1] };
        assert_eq!([gfx_of(device, first), gfx_of(device, second)], ["gfx1010:xnack-", "gfx1100"]);
        assert_eq!(call!(device, hipSetDevice(2)), 101);
    });
}

#[test]
fn hiding_every_gpu_leaves_no_device() {
    run(&[("HIP_VISIBLE_DEVICES", "1")], |device| {
        assert_eq!(device_count(device), (100, 0));
        assert_ne!(call!(device, rocblas_create_handle(by_mut(&mut 0i64))), 0);
    });
}

#[test]
fn the_host_cannot_read_device_memory() {
    dies(&[], |device| {
        let address = device.upload(&[1u8]) as usize;
        // SAFETY: none; the fault is what is tested, in a process of its own.
        unsafe { std::ptr::with_exposed_provenance::<u8>(address).read_volatile() };
    });
}

#[test]
fn a_device_scalar_in_host_pointer_mode_is_fatal() {
    let stderr = dies(&[], |device| {
        let x = device.upload(&[2f32]);
        call!(device, rocblas_sscal(device.blas(0), 1, x, x, 1));
    });
    assert_says(&stderr, "where a host pointer belongs");
}

/// The work that `misuse` queues must fault at the next wait, and stay faulted until a reset.
fn faults(words: &str, misuse: impl FnOnce(&Device, i64, i64) -> i32) {
    let stderr = run(&emulating("gfx1200,gfx1100"), |device| {
        assert_eq!(misuse(device, device.blas(0), device.upload(&[1f32; 4])), 0);
        assert_eq!(call!(device, hipDeviceSynchronize()), ILLEGAL_ADDRESS);
        assert_eq!(call!(device, hipMalloc(by_mut(&mut 0i64), 4)), ILLEGAL_ADDRESS);
        ok!(device, hipDeviceReset());
        assert_eq!(device.value(device.upload(&[3f32])), 3.0);
    });
    assert_says(&stderr, "fault in work queued by rocblas_");
    assert_says(&stderr, words);
}

#[test]
fn one_element_too_many_faults() {
    faults("20 bytes at offset 0 are out of bounds of the 16", |device, handle, x| {
        call!(device, rocblas_sscal(handle, 5, by_ref(&2f32), x, 1))
    });
}

#[test]
fn one_element_before_the_start_faults() {
    faults("out of bounds", |device, handle, x| device.scale(handle, x - 4, 2.0));
}

#[test]
fn freed_memory_faults() {
    faults("was freed", |device, handle, x| {
        ok!(device, hipFree(x));
        device.scale(handle, x, 2.0)
    });
}

#[test]
fn a_host_scalar_in_device_pointer_mode_faults() {
    faults("is it a host pointer?", |device, handle, x| {
        ok!(device, rocblas_set_pointer_mode(handle, 1));
        device.scale(handle, x, 2.0)
    });
}

#[test]
fn a_host_array_of_pointers_faults() {
    faults("is it a host pointer?", |device, handle, x| {
        let (one, array) = (by_ref(&1f32), by_ref(&x));
        call!(
            device,
            rocblas_sgemv_batched(handle, N, 1, 1, one, array, 1, array, 1, one, array, 1, 1)
        )
    });
}

#[test]
fn the_memory_of_another_gpu_faults() {
    faults("memory of device 1, used on device 0", |device, handle, _| {
        ok!(device, hipSetDevice(1));
        let foreign = device.upload(&[1f32]);
        ok!(device, hipSetDevice(0));
        device.scale(handle, foreign, 2.0)
    });
}

#[test]
fn memory_used_before_its_stream_allocates_it_faults() {
    faults("before its hipMallocAsync", |device, handle, _| {
        let stream = new!(device, hipStreamCreateWithFlags(NON_BLOCKING));
        device.scale(handle, new!(device, hipMallocAsync(4, stream)), 2.0)
    });
}

#[test]
fn copies_and_fills_respect_pitches_and_bounds() {
    run(&[], |device| {
        let block = new!(device, hipMalloc(8));
        assert!(device.value(block).is_nan(), "new memory is poisoned");
        ok!(device, hipMemset2D(block, 4, 7, 3, 2));
        ok!(device, hipMemcpy2D(block + 1, 4, by_ref(&[1u8, 9, 2]), 2, 1, 2, 1));
        assert_eq!(device.download::<u8>(block, 8), [7, 1, 7, 255, 7, 2, 7, 255]);
        ok!(device, hipMemsetD32(block + 4, 0x0403_0201, 1));
        assert_eq!(device.download::<u8>(block + 3, 5), [255, 1, 2, 3, 4]);

        assert_eq!(call!(device, hipMemcpyHtoD(block + 1, by_ref(&[0u8; 8]), 8)), INVALID_VALUE);
        assert_eq!(call!(device, hipMemset2D(block, 6, 0, 3, 2)), INVALID_VALUE);
        assert_eq!(call!(device, hipMemcpyHtoD(by_mut(&mut 0u8), block, 1)), INVALID_VALUE);
        assert_eq!(call!(device, hipFree(block + 1)), INVALID_VALUE);
        assert_eq!(call!(device, hipMalloc(by_mut(&mut 0i64), 1i64 << 40)), 2);
        assert_eq!([(); 2].map(|()| call!(device, hipGetLastError())), [2, 0]);
    });
}
