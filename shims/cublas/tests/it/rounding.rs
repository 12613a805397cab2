//! Results that are rounded once, in bounded scratch memory, and norms that stay in range.

use half::{bf16, f16};
use shimforge_probe::library::{by_mut, by_ref};

use crate::matmul::*;
use crate::rig::*;
use crate::stack::Stack;

/// Half of it holds 131,072 sums.
const SMALL_WORKSPACE: (&str, &str) = ("SHIMFORGE_BLAS_WORKSPACE_MB", "1");
const ROCBLAS: i64 = 2;
const OWN: i64 = 3;

/// The reference is the same product into f32, which needs no staging.
#[test]
fn a_result_staged_in_blocks_is_that_of_the_whole() {
    const GELU_AUX_BIAS: i32 = 164;
    const RELU_AUX_BIAS: i32 = 134;
    const DGELU_BGRAD: i32 = 208;
    scenario(|rig| {
        let handle = rig.make("cublasLtCreate", &[]);
        for (shape, batch, epilogue, device_scalars) in [
            ([270, 530, 2], 1, RELU_AUX_BIAS, false),
            ([1100, 121, 3], 1, GELU_AUX_BIAS, true),
            ([200, 230, 2], 3, DGELU_BGRAD, false),
        ] {
            let (beta, padding, transposed) = (-2.0, 1, [device_scalars, batch > 1]);
            let plain = Matmul { epilogue, device_scalars, ..Matmul::plain(F16, shape) };
            let narrow = Matmul { batch, beta, padding, transposed, ..plain };
            let [d, _, aux] = Matmul { output: F32, ..narrow }.run(rig, handle, OWN);
            let products = rig.count("calls:rocblas_gemm");
            let results = [ROCBLAS, OWN].map(|id| narrow.run(rig, handle, id));
            assert!(rig.count("calls:rocblas_gemm") > products + 1, "one block: {narrow:?}");
            for result in &results {
                assert_close(&result[0], &d, 0.001, narrow);
                assert_close(&result[2], &aux, 0.0, narrow);
                assert_close(&result[1], &results[0][1], 0.0, narrow);
            }
        }
    })
    .run("gfx1030", &[SMALL_WORKSPACE]);
}

#[test]
fn a_linear_layer_is_a_copy_of_its_bias_and_one_product() {
    let scenario = scenario(|rig| {
        const BIAS: i32 = 4;
        let layer = Matmul { epilogue: BIAS, ..Matmul::plain(F16, [1024, 1024, 128]) };
        layer.run(rig, rig.make("cublasLtCreate", &[]), 0);
    });
    let log = scenario.run("gfx1030", &[SMALL_WORKSPACE, ("SHIMFORGE_REFERENCE_DRY", "1")]);
    let launches = log.lines().filter_map(|line| line.split_once("launch ")?.1.split(' ').next());
    assert_eq!(Vec::from_iter(launches), ["combine_f32", "rocblas_gemm_ex"], "{log}");
}

#[test]
fn scratch_memory_does_not_grow_with_the_problem() {
    let scenario = scenario(|rig| {
        const GELU_AUX: i32 = 160;
        let (handle, x, n) = (rig.handle(), rig.make("hipMalloc", &[1 << 28]), 1 << 25);
        let matmul = Matmul { epilogue: GELU_AUX, ..Matmul::plain(F16, [256, 1 << 17, 16]) };
        let [descriptor, la, lb, lc, ld] = matmul.describe(rig);
        for (id, value) in [(11, x), (12, 256)] {
            rig.ok("cublasLtMatmulDescSetAttribute", &[descriptor, id, by_ref(&value), 8]);
        }
        let (before, one, y) = (rig.used_memory(), by_ref(&1_f32), x + 4 * n);
        rig.ok(
            "cublasLtMatmul",
            &[handle, descriptor, one, x, la, x, lb, one, y, lc, y, ld, 0, 0, 0, 0],
        );
        rig.ok("cublasSswap_v2", &[handle, n, x, 1, y, 1]);
        rig.ok("cublasSwapEx", &[handle, n, x, F16, 1, y, F16, 1]);
        rig.ok("cublasSetPointerMode_v2", &[handle, 1]);
        rig.ok("cublasIamaxEx", &[handle, n, x, F16, 1, y]);
        if std::env::var("SHIMFORGE_REFERENCE_GFX").unwrap() == "gfx1030" {
            rig.ok("cublasRotmEx", &[handle, n, x, F16, 1, y, F16, 1, x, F16, F32]);
        }
        let taken = rig.used_memory() - before;
        assert!(taken <= 8 << 20, "{taken} bytes, for vectors of 64 MiB and more");
    });
    for gfx in ["gfx1030", "gfx1031"] {
        scenario.run(gfx, &[SMALL_WORKSPACE, ("SHIMFORGE_REFERENCE_DRY", "1")]);
    }
}

#[test]
fn a_long_16_bit_rotation_pairs_the_right_elements() {
    scenario(|rig| {
        let (handle, n) = (rig.handle(), 70_001_usize);
        let values = |period| Vec::from_iter((0..n).map(|i| f16::from_f32((i % period) as f32)));
        let (x, y) = (values(101), values(97));
        let [on_x, on_y] = [&x, &y].map(|values| rig.upload(values));
        let param = [-1.0, 1.0, 2.0, 3.0, -1.0].map(f16::from_f32);
        let arguments = [handle, n as i64, on_x, F16, 1, on_y, F16, -1, by_ref(&param), F16, F32];
        rig.ok("cublasRotmEx", &arguments);
        let [new_x, new_y] = [on_x, on_y].map(|address| rig.download::<f16>(address, n));
        for (i, j) in (0..n).zip((0..n).rev()) {
            let [x, y, new_x, new_y] = [x[i], y[j], new_x[i], new_y[j]].map(f32::from);
            assert_eq!([new_x, new_y], [x + 3.0 * y, 2.0 * x - y], "element {i}");
        }
    })
    .run("gfx1030", &[SMALL_WORKSPACE]);
}

#[test]
fn norms_stay_in_range_without_our_kernels() {
    let scenario = scenario(|rig| {
        let handle = rig.handle();
        for unit in [1.0, 2_f32.powi(100), 2_f32.powi(-100), 0.0] {
            let (values, mut norm) = ([3.0 * unit, f32::NAN, -4.0 * unit], -1_f32);
            rig.ok("cublasSetPointerMode_v2", &[handle, 0]);
            rig.ok("cublasSnrm2_v2", &[handle, 2, rig.upload(&values), 2, by_mut(&mut norm)]);
            assert_eq!(norm, 5.0 * unit);
            let (x, mut norm) = (rig.upload(&values.map(bf16::from_f32)), bf16::NAN);
            rig.ok("cublasNrm2Ex", &[handle, 2, x, BF16, 2, by_mut(&mut norm), BF16, F32]);
            assert_eq!(f32::from(norm), 5.0 * unit);

            // Several of the pieces in which a vector goes to the host.
            let (unit, norm) = (f64::from(unit).powi(9), rig.upload(&[-1_f64]));
            let mut pairs = vec![[0.0; 2]; 70_000];
            (pairs[0][1], pairs[69_999][0]) = (3.0 * unit, 4.0 * unit);
            rig.ok("cublasSetPointerMode_v2", &[handle, 1]);
            rig.ok("cublasDznrm2_v2", &[handle, 70_000, rig.upload(&pairs), 1, norm]);
            assert_eq!(rig.download::<f64>(norm, 1), [5.0 * unit]);
        }
    });
    let (_folder, stack) = Stack::native().without_own_kernels();
    scenario.run_on(&stack, "gfx1030", &[]);
}

on_both!(a_thin_product_with_a_long_k_is_added_once);
/// rocBLAS 5 gives these to `gemv`, even when it is only asked how much workspace it would like.
fn a_thin_product_with_a_long_k_is_added_once(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let (handle, one, k) = (rig.handle(), by_ref(&1_f32), 2048);
        let ones = rig.upload(&[f16::ONE; 4 * 2048]);
        for (transa, transb) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            for (m, n) in [(4, 1), (1, 4)] {
                let (lda, ldb) = (if transa == 0 { m } else { k }, if transb == 0 { k } else { n });
                let c = rig.upload(&[f16::ZERO; 4]);
                let inputs = [handle, transa, transb, m, n, k, one, ones, F16, lda, ones, F16, ldb];
                rig.ok("cublasGemmEx", &[&inputs[..], &[one, c, F16, m, 68, -1]].concat());
                let sums = rig.download::<f16>(c, 4);
                assert_eq!(sums, [f16::from_f32(2048.0); 4], "{transa} {transb} {m} {n}");
            }
        }
    });
    for gfx in ["gfx1030", "gfx1100"] {
        scenario.run_on(&stack(), gfx, &[("SHIMFORGE_BLAS_ROUTE", "rocblas")]);
    }
}

on_both!(matrix_vector_products_round_only_their_sums);
/// rocBLAS's `gemv` rounds some 16-bit products before it adds them, and so does a GEMM that it gives
/// to `gemv`.
fn matrix_vector_products_round_only_their_sums(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let (handle, one, zero) = (rig.handle(), by_ref(&1_f32), by_ref(&0_f32));
        let mut wrong = Vec::new();
        let cases = [(F16, "HSH", 1.0 / 1024.0), (BF16, "TST", 1.0 / 128.0)]
            .into_iter()
            .flat_map(|ty| [(2, 1), (2, 16), (80, 1), (80, 16)].map(|sizes| (ty, sizes)));
        for ((ty, letters, ulp), (k, count)) in cases {
            let bits = |x| {
                if ty == F16 { f16::from_f32(x).to_bits() } else { bf16::from_f32(x).to_bits() }
            };
            // (1 + u)² − (1 + 2u) is u², and zero if the square is rounded.
            let term =
                |terms: [f32; 2], at: i64| bits(32.0 * terms.get(at as usize).unwrap_or(&0.0));
            let vector = rig
                .upload(&Vec::from_iter((0..k).map(|at| term([1.0 + ulp, 1.0 + 2.0 * ulp], at))));
            let mut check = |name: &str, before: &[i64], after: &[i64]| {
                let c = rig.upload(&[bits(1.0); 64]);
                rig.ok(name, &[&[handle], before, &[zero, c], after].concat());
                if rig
                    .download::<u16>(c, 4 * count as usize)
                    .iter()
                    .any(|&sum| sum != bits(1024.0 * ulp * ulp))
                {
                    wrong.push(format!("{name} {ty} {count} {:?}", &before[..5]));
                }
            };
            // Four rows of k, stored along k or across it.
            for (along, ld) in [(1, k), (0, 4)] {
                let place = |at| if along == 1 { at % k } else { at / 4 };
                let matrix = rig.upload(&Vec::from_iter(
                    (0..4 * k).map(|at| term([1.0 + ulp, -1.0], place(at))),
                ));
                let [m, n] = if along == 1 { [k, 4] } else { [4, k] };
                let gemv = format!("cublas{letters}gemvStridedBatched");
                check(&gemv, &[along, m, n, one, matrix, ld, 0, vector, 1, 0], &[1, 4, count]);
                for (op, step) in [(1, k), (0, 1)] {
                    let gemm = "cublasGemmStridedBatchedEx";
                    let column =
                        [along, 1 - op, 4, 1, k, one, matrix, ty, ld, 0, vector, ty, step, 0];
                    check(gemm, &column, &[ty, 4, 4, count, 68, -1]);
                    let row = [op, 1 - along, 1, 4, k, one, vector, ty, step, 0, matrix, ty, ld, 0];
                    check(gemm, &row, &[ty, 1, 4, count, 68, -1]);
                }
            }
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
    });
    scenario.run_on(&stack(), "gfx1030", &[]);
    scenario.run_on(&stack(), "gfx1100", &[("SHIMFORGE_BLAS_ROUTE", "rocblas")]);
}
