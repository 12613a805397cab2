//! The shipped code objects, on the interpreter.

use shimforge_kernels::{Axpy, Scalar, Target, Type, Vector};
use shimforge_probe::library::{by_mut, by_ref};

use crate::device::*;

const GFX: &str = "gfx1200";

fn image() -> Vec<u8> {
    let folder = if cfg!(windows) { "bin" } else { "lib" };
    std::fs::read(stack().join(format!("{folder}/kernels/{GFX}.hsaco"))).unwrap()
}

/// Queues y += 2 x over `n` elements, and gives the status.
fn axpy(device: &Device, n: u64, x: i64, y: i64, grid: Option<[u32; 3]>, packed: bool) -> i32 {
    let module = new!(device, hipModuleLoadData(by_ref(&*image())));
    let [x, y] = [x, y].map(|address| Vector::contiguous(address as u64, Type::F32));
    let plan = Axpy { n, batch: 1, alpha: Scalar::real(2.0), x, y }.plan(&Target::new(GFX));
    let launch = plan.unwrap().launches(None).next().unwrap();
    let function = new!(device, hipModuleGetFunction(module, by_ref(launch.kernel.c_name())));
    let (arguments, len) = (by_ref(&launch.args), size_of_val(&launch.args));
    let buffer = [1, arguments, 2, by_ref(&len), 3];
    let (parameters, extra) = if packed { (0, by_ref(&buffer)) } else { (by_ref(&arguments), 0) };
    let ([gx, gy, gz], [bx, by, bz]) = (grid.unwrap_or(launch.grid), launch.block);
    call!(device, hipModuleLaunchKernel(function, gx, gy, gz, bx, by, bz, 0, 0, parameters, extra))
}

#[test]
fn a_kernel_takes_its_arguments_in_either_form() {
    run(&[], |device| {
        let (x, y) = (device.upload(&[1f32, 2.0, 3.0]), device.upload(&[10f32, 20.0, 30.0]));
        assert_eq!([true, false].map(|packed| axpy(device, 2, x, y, None, packed)), [0, 0]);
        assert_eq!(device.count("pending"), 2);
        assert_eq!(device.download::<f32>(y, 3), [14.0, 28.0, 30.0]);

        assert_eq!(device.inject(c"wrong-numbers"), 0);
        assert_eq!(axpy(device, 1, x, y, None, true), 0);
        assert_eq!(device.value(y), 20.0, "16, with one bit of its mantissa flipped");
    });
}

#[test]
fn a_kernels_fault_surfaces_at_the_next_wait() {
    let stderr = run(&[], |device| {
        let (x, y) = (device.upload(&[1f32; 2]), device.upload(&[1f32; 3]));
        assert_eq!(axpy(device, 3, x, y, None, true), 0);
        assert_eq!(call!(device, hipStreamSynchronize(0)), ILLEGAL_ADDRESS);
    });
    assert_says(&stderr, "fault in work queued by hipModuleLaunchKernel");
    assert_says(&stderr, "out of bounds of the 8 bytes");
}

#[test]
fn grids_beyond_the_limits_are_refused() {
    run(&[], |device| {
        let x = device.upload(&[1f32]);
        for grid in [[0, 1, 1], [1, 65_536, 1], [1, 1, 65_536], [1 << 30, 1, 1]] {
            assert_eq!(axpy(device, 1, x, x, Some(grid), true), INVALID_VALUE, "{grid:?}");
        }
    });
}

#[test]
fn only_a_code_object_for_this_gfx_loads() {
    let stderr = run(&emulating("gfx1201,gfx1200"), |device| {
        let load =
            |image: &[u8]| call!(device, hipModuleLoadData(by_mut(&mut 0i64), by_ref(image)));
        let image = image();
        assert_eq!([load(&image), load(b"not ELF")], [209, 200]);
        ok!(device, hipSetDevice(1));
        let module = new!(device, hipModuleLoadData(by_ref(&*image)));
        let missing = by_ref(c"missing");
        assert_eq!(call!(device, hipModuleGetFunction(by_mut(&mut 0i64), module, missing)), 500);
    });
    assert_says(&stderr, "a code object for gfx1200 cannot load on gfx1201");
}

#[test]
fn a_dry_launch_is_named_and_not_run() {
    let stderr = run(&[("SHIMFORGE_REFERENCE_DRY", "1")], |device| {
        let x = device.upload(&[1f32]);
        assert_eq!(axpy(device, 1, x, x, Some([5, 2, 1]), true), 0);
        assert_eq!(device.value(x), 1.0);
    });
    assert_says(&stderr, "grid 5,2,1 block 256,1,1");
}
