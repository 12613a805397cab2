//! rocBLAS and rocSOLVER. The conformance cases check most of the arithmetic, through the shim.
//! These tests cover where the two libraries differ from cuBLAS, and what those cases cannot reach.

use shimforge_probe::library::{by_mut, by_ref};

use crate::device::*;

const F16: i32 = 150;
const F32: i32 = 151;
const I8: i32 = 160;
const I32: i32 = 162;

/// A GEMM of one row by one column, into `c`.
fn inner_product<E>(device: &Device, types: [i32; 3], [one, c]: [i64; 2], a: &[E]) -> i32 {
    let ([input, output, compute], k) = (types, a.len() as i64);
    let (handle, a, zero) = (device.blas(0), device.upload(a), by_ref(&0i64));
    call!(
        device,
        rocblas_gemm_ex(
            handle, N, N, 1, 1, k, one, a, input, 1, a, input, k, zero, c, output, 1, c, output, 1,
            compute, 0, 0, 0,
        )
    )
}

#[test]
fn gemm_aborts_where_there_are_no_kernels() {
    let stderr = dies(&emulating("gfx1031"), |device| {
        let (handle, x) = (device.blas(0), device.upload(&[1f32]));
        assert_eq!(device.scale(handle, x, 2.0), 15, "level 1 fails without aborting");
        inner_product(device, [F32; 3], [by_ref(&1f32), x], &[1f32]);
    });
    assert_says(&stderr, "Cannot read TensileLibrary.dat for GPU arch gfx1031");
}

#[test]
fn a_library_path_with_an_index_supplies_kernels() {
    let pack = tempfile::tempdir().unwrap();
    for name in ["TensileLibrary_lazy_gfx1031.dat", "Kernels.so-000-gfx1031.hsaco"] {
        std::fs::write(pack.path().join(name), "").unwrap();
    }
    let path = ("ROCBLAS_TENSILE_LIBPATH", pack.path().to_str().unwrap());
    run(&[emulating("gfx1031")[0], path], |device| {
        // This is the child, which made a folder of its own and will exit without unwinding.
        std::fs::remove_dir_all(pack.path()).unwrap();
        let c = device.upload(&[0f32]);
        assert_eq!(inner_product(device, [F32; 3], [by_ref(&1f32), c], &[3f32, 4.0]), 0);
        assert_eq!(device.value(c), 25.0);
    });
}

#[test]
fn gemm_on_gfx12_stops_at_the_end_of_its_grid() {
    run(&[], |device| {
        const REACHED: i64 = 1 << 19;
        let (one, zero) = (by_ref(&1f32), by_ref(&0f32));
        let (b, c) = (device.upload(&vec![3f32; 1 << 20]), new!(device, hipMalloc(4 << 20)));
        let handle = device.blas(0);
        ok!(device, rocblas_sgemm(handle, N, N, 1, REACHED + 1, 1, one, b, 1, b, 1, zero, c, 1));
        assert_eq!(device.value(c + 4 * (REACHED - 1)), 9.0);
        assert!(device.value(c + 4 * REACHED).is_nan());
    });
}

#[test]
fn int8_multiplies_into_int32_but_not_into_f32() {
    run(&[], |device| {
        let (a, c) = ([-128i8, 3], device.upload(&[0i32]));
        assert_eq!(inner_product(device, [I8, F32, F32], [by_ref(&1f32), c], &a), 2);
        assert_eq!(inner_product(device, [I8, I32, I32], [by_ref(&1i32), c], &a), 0);
        assert_eq!(device.download::<i32>(c, 1), [16_393]);
    });
}

#[test]
fn sums_have_the_range_and_precision_of_their_compute_type() {
    run(&[], |device| {
        const ONE: u16 = 0x3c00;
        let (ones, c) = ([ONE; 4096], device.upload(&[0u16]));
        for (compute, one, sum) in [(F32, by_ref(&1f32), 0x6c00), (F16, by_ref(&ONE), 0x6800)] {
            assert_eq!(inner_product(device, [F16, F16, compute], [one, c], &ones), 0);
            assert_eq!(device.download::<u16>(c, 1), [sum], "4096, or 2048 where f16 stalls");
        }
        let (x, mut norm) = (device.upload(&[1e30f32]), 0f32);
        ok!(device, rocblas_snrm2(device.blas(0), 1, x, 1, by_mut(&mut norm)));
        assert_eq!(norm, f32::INFINITY);
    });
}

#[test]
fn a_callers_workspace_is_overwritten_and_can_be_too_small() {
    run(&[], |device| {
        let (handle, x, mut out) = (device.blas(0), device.upload(&[3f32]), 0f32);
        let (workspace, result) = (device.upload(&[0f32; 16]), by_mut(&mut out));
        let dot = || call!(device, rocblas_sdot(handle, 1, x, 1, x, 1, result));
        ok!(device, rocblas_set_workspace(handle, workspace, 8));
        assert_eq!(dot(), 5);
        let mut needed = 0usize;
        ok!(device, rocblas_start_device_memory_size_query(handle));
        assert_eq!([dot(), dot()], [9, 10]);
        ok!(device, rocblas_stop_device_memory_size_query(handle, by_mut(&mut needed)));
        ok!(device, rocblas_set_workspace(handle, workspace, needed as i64));
        assert_eq!((needed, dot()), (64, 0));
        assert_eq!(out, 9.0);
        assert!(device.value(workspace).is_nan());
    });
}

#[test]
fn least_squares_solves_tall_wide_and_transposed_systems() {
    run(&[], |device| {
        let (tall, wide) = ([1.0, 1.0, 1.0, 0.0, 1.0, 2.0], [1.0, 0.0, 1.0, 1.0, 1.0, 2.0]);
        // The best line through three points, and the shortest solution of two equations.
        let fit: (&[f64], &[f64]) = (&[6.0, 0.0, 0.0], &[5.0, -3.0]);
        let shortest: (&[f64], &[f64]) = (&[6.0, 8.0, f64::NAN], &[1.0, 2.0, 3.0]);
        for (a, m, n, op, (b, x)) in [
            (tall, 3, 2, N, fit),
            (wide, 2, 3, T, fit),
            (wide, 2, 3, N, shortest),
            (tall, 3, 2, T, shortest),
        ] {
            let (a, b, info) = (device.upload::<f64>(&a), device.upload(b), device.upload(&[7]));
            let (all_a, all_b, handle) = (device.upload(&[a]), device.upload(&[b]), device.blas(0));
            ok!(device, rocsolver_dgels_batched(handle, op, m, n, 1, all_a, m, all_b, 3, info, 1));
            assert_eq!(device.download::<i32>(info, 1), [0]);
            for (got, want) in device.download::<f64>(b, x.len()).iter().zip(x) {
                assert!((got - want).abs() <= 1e-12, "{m} x {n}, {op}: {got}, expected {want}");
            }
        }
    });
}

#[test]
fn lu_reports_the_first_zero_pivot_of_each_matrix() {
    run(&[], |device| {
        let matrices = [[0.0, 2.0, 1.0, 4.0], [1.0, 2.0, 2.0, 4.0f32]].map(|a| device.upload(&a));
        let (all, pivots, info) =
            (device.upload(&matrices), device.upload(&[0; 4]), device.upload(&[7; 2]));
        ok!(device, rocsolver_sgetrf_batched(device.blas(0), 2, 2, all, 2, pivots, 2, info, 2));
        assert_eq!(device.download::<i32>(info, 2), [0, 2]);
        assert_eq!(device.download::<i32>(pivots, 4), [2, 2, 2, 2]);
        assert_eq!(device.download::<f32>(matrices[1], 4), [2.0, 0.5, 4.0, 0.0]);
    });
}

#[test]
fn rocblas_queries_the_stream_that_it_leaves() {
    let stderr = dies(&emulating("gfx1100"), |device| {
        let stream = new!(device, hipStreamCreate());
        let handle = device.blas(stream);
        ok!(device, hipStreamDestroy(stream));
        call!(device, rocblas_set_stream(handle, 0));
    });
    assert_says(&stderr, "rocblas_set_stream was given a destroyed stream");
}

#[test]
fn on_gfx12_rocblas_makes_a_hipblaslt_handle_and_so_exits_under_capture() {
    let stderr = dies(&emulating("gfx1201"), |device| {
        ok!(device, hipStreamBeginCapture(new!(device, hipStreamCreateWithFlags(NON_BLOCKING)), 2));
        device.blas(0);
    });
    assert_says(&stderr, "on which hipBLASLt exits");
}

#[test]
fn on_gfx12_rocblas_waits_to_read_arrays_of_pointers() {
    run(&emulating("gfx1201"), |device| {
        let (handle, one) = (device.blas(0), by_ref(&1f32));
        let x = device.upload(&[device.upload(&[1f32])]);
        let waits = device.count("synchronizations");
        ok!(device, rocblas_sgemm_batched(handle, N, N, 1, 1, 1, one, x, 1, x, 1, one, x, 1, 1));
        assert!(device.count("synchronizations") > waits);
    });
}

#[test]
fn on_gfx12_rocsolver_drops_a_batch_that_is_too_large() {
    run(&emulating("gfx1201"), |device| {
        let a = device.upload(&vec![device.upload(&[2f32]); 65_537]);
        let (handle, info) = (device.blas(0), device.upload(&vec![-1i32; 65_537]));
        for (batch, written) in [(65_537, -1), (65_536, 0)] {
            ok!(device, rocsolver_sgetrf_npvt_batched(handle, 1, 1, a, 1, info, batch));
            assert_eq!(device.download::<i32>(info, 1), [written]);
        }
    });
}
