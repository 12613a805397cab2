//! The routes against each other and against a model, at shapes that the recordings lack.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use shimforge_probe::library::by_ref;
use shimforge_testkit::full;

use crate::matmul::*;
use crate::rig::*;
use crate::stack::Stack;

/// The ids of the algorithms that ask for hipBLASLt, rocBLAS and our kernels.
const ROUTES: [i64; 3] = [1, 2, 3];
const EPILOGUES: [i32; 16] = [1, 2, 4, 6, 32, 36, 130, 134, 136, 152, 160, 164, 192, 208, 256, 512];

fn matmuls() -> impl Strategy<Value = Matmul> {
    let pairs = [(F32, F32), (F64, F64), (F16, F16), (F16, F32), (BF16, BF16), (BF16, F32)];
    let types = select([&pairs[..], &[(I8, I32), (I8, F32), (I8, I8)]].concat());
    let shape = ([1..24_usize, 1..24, 1..30], 1..3_usize, 0..3_usize);
    let flags = (
        any::<[bool; 2]>(),
        [prop::bool::weighted(0.2); 3],
        prop::bool::weighted(0.2),
        any::<bool>(),
    );
    let scalars = (select(&[1.0, 2.0, -1.0, 0.0][..]), select(&[0.0, 1.0, -2.0][..]));
    let epilogue = prop_oneof![Just(1), select(&EPILOGUES[..])];
    (types, shape, flags, scalars, epilogue, 0..1_u64 << 32).prop_map(
        |(types, shape, flags, scalars, epilogue, seed)| {
            let ((input, output), (shape, batch, padding), (alpha, beta)) = (types, shape, scalars);
            let (transposed, row_major, device_scalars, in_place) = flags;
            let epilogue = if input == I8 { 1 } else { epilogue };
            Matmul {
                input,
                output,
                shape,
                batch,
                transposed,
                row_major,
                padding,
                alpha,
                beta,
                device_scalars,
                in_place,
                epilogue,
                seed,
            }
        },
    )
}

on_both!(the_routes_agree);
fn the_routes_agree(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let handle = rig.make("cublasLtCreate", &[]);
        let config = Config {
            cases: if full() { 3000 } else { 150 },
            failure_persistence: None,
            ..Config::default()
        };
        let mut runner =
            TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
        let agreed = runner.run(&matmuls(), |matmul| {
            let results = ROUTES.map(|id| matmul.run(rig, handle, id));
            // Only GELU is inexact. Its bias gradient adds up a row of roundings.
            let tolerance = match (matmul.epilogue & (32 | 64) != 0, matmul.output) {
                (false, _) => 0.0,
                (true, BF16) => 0.04,
                (true, F16) => 0.005,
                (true, _) => 1e-5,
            };
            for (id, result) in ROUTES.iter().zip(&results) {
                for (got, wanted) in result.iter().zip(&results[2]) {
                    assert_close(got, wanted, tolerance, ("algorithm", id));
                }
            }
            if matmul.epilogue == 1 {
                assert_close(&results[2][0], &matmul.model(), 0.0, "the model");
            }
            Ok(())
        });
        agreed.unwrap_or_else(|failure| panic!("{failure}"));
    });
    for gfx in ["gfx1200", "gfx1100"] {
        let log = scenario.run_on(&stack(), gfx, &[("SHIMFORGE_LOG", "1")]);
        for route in ["route=hipblaslt", "route=rocblas", "route=own"] {
            assert!(log.matches(route).count() > 25, "{gfx} {route}");
        }
    }
}

fn default_targets() -> Vec<String> {
    let toolchain = shimforge_harness::read("toolchain.toml");
    let list = toolchain.split_once("\ngfx = [").unwrap().1.split_once(']').unwrap().0;
    list.split('"').skip(1).step_by(2).map(Into::into).collect()
}

#[test]
fn ragged_products_of_several_tiles_pass_on_every_default_target() {
    let scenario = scenario(|rig| {
        let (handle, turn) =
            (rig.handle(), std::env::var("TURN").unwrap().parse::<usize>().unwrap());
        for (index, ty) in [F32, F16, BF16, I8].into_iter().enumerate() {
            // Just enough work for the 128 × 128 tiles. Each target takes one type, in turn.
            let tiled = (full() || index == turn % 4).then_some([141, 133, 113]);
            for shape in [[70, 35, 19], [150, 3, 67]].into_iter().chain(tiled) {
                let transposed = [turn & 1 == 1, (turn + index) & 2 == 2];
                let matmul =
                    Matmul { transposed, padding: 1, beta: 1.0, ..Matmul::plain(ty, shape) };
                assert_close(&matmul.run(rig, handle, 0)[0], &matmul.model(), 0.0, matmul);
            }
        }
        assert_eq!(rig.count("calls:rocblas_gemm") + rig.count("calls:hipblasLtMatmul$"), 0);
    });
    let targets = default_targets();
    assert!(targets.len() >= 11);
    for (turn, gfx) in targets.iter().enumerate() {
        scenario.run(gfx, &[("SHIMFORGE_BLAS_ROUTE", "own"), ("TURN", &turn.to_string())]);
    }
}

#[test]
fn the_last_columns_of_a_very_long_product_are_written() {
    let scenario = scenario(|rig| {
        let n = if full() { (1 << 22) + 77 } else { (1 << 19) + 77 };
        let (handle, row) = (rig.handle(), Vec::from_iter((0..n).map(|j| (j % 1000) as f32)));
        let (a, b) = (rig.upload(&[2_f32]), rig.upload(&row));
        Product::new(rig).run(rig, handle);
        for (transb, ldb) in [(0, 1), (1, n)] {
            let (c, one, zero) =
                (rig.upload(&vec![-1_f32; row.len()]), by_ref(&1_f32), by_ref(&0_f32));
            rig.ok("cublasSgemm_v2", &[handle, 0, transb, 1, n, 1, one, a, 1, b, ldb, zero, c, 1]);
            assert!(
                rig.download::<f32>(c, row.len()).iter().zip(&row).all(|(&c, &b)| c == 2.0 * b)
            );
        }
    });
    scenario.run("gfx1200", &[HIPBLASLT_FIRST]);
    scenario.run("gfx1200", &[("SHIMFORGE_BLAS_ROUTE", "rocblas")]);
}

#[test]
fn a_zero_alpha_on_the_device_excuses_null_inputs() {
    scenario(|rig| {
        let (handle, c) = (rig.handle(), rig.upload(&[3_f32]));
        let [zero, two] = [0_f32, 2.0].map(|x| rig.upload(&[x]));
        rig.ok("cublasSetPointerMode_v2", &[handle, 1]);
        rig.ok("cublasSsymm_v2", &[handle, 0, 0, 1, 1, zero, 0, 1, 0, 1, two, c, 1]);
        assert_eq!(rig.download::<f32>(c, 1), [6.0]);
    })
    .run("gfx1030", &[]);
}

#[test]
fn a_very_wide_triangular_product_avoids_rocblas() {
    scenario(|rig| {
        let (handle, n) = (rig.handle(), (1 << 19) + 77);
        let row = Vec::from_iter((0..n).map(|j| (j % 1000) as f32));
        let (a, b, one) = (rig.upload(&[2_f32]), rig.upload(&row), by_ref(&1_f32));
        rig.ok("cublasStrmm_v2", &[handle, 0, 0, 0, 0, 1, n, one, a, 1, b, 1, b, 1]);
        assert!(rig.download::<f32>(b, row.len()).iter().zip(&row).all(|(&c, &b)| c == 2.0 * b));
        assert_eq!(rig.count("calls:rocblas_strmm"), 0);
    })
    .run("gfx1200", &[]);
}

#[test]
fn a_matmul_that_hipblaslt_refuses_falls_back_and_is_not_offered_again() {
    scenario(|rig| {
        let (product, handle) = (Product::new(rig), rig.handle());
        product.run(rig, handle);
        // A lack of memory may pass, so it is not remembered.
        for (fault, calls) in [(c"fail:hipblasLtMatmul", [4, 3]), (c"no-algorithms", [5, 6])] {
            rig.inject(fault);
            (0..3).for_each(|_| product.run(rig, handle));
            assert_eq!(
                ["calls:hipblasLtMatmul$", "calls:rocblas_gemm"].map(|name| rig.count(name)),
                calls
            );
        }
        product.assert_ran(rig, 7);
    })
    .run("gfx1200", &[HIPBLASLT_FIRST]);
}

/// As older bitsandbytes does: transform to tiles, multiply, and transform the result back.
#[test]
fn int8_products_take_the_tiled_orders() {
    let scenario = scenario(|rig| {
        let matmul = Matmul { transposed: [false, true], ..Matmul::plain(I8, [5, 40, 37]) };
        let (handle, [a, b]) = (rig.handle(), [0, 1].map(|operand| matmul.upload(rig, operand)));
        let layout = |ty, [rows, columns]: [i64; 2], order: i32, ld| {
            let layout = rig.make("cublasLtMatrixLayoutCreate", &[ty, rows, columns, ld]);
            rig.ok("cublasLtMatrixLayoutSetAttribute", &[layout, 1, by_ref(&order), 4]);
            layout
        };
        let (room, copy) =
            (|| rig.upload(&[0_u8; 8192]), rig.make("cublasLtMatrixTransformDescCreate", &[F32]));
        let transform = |from, from_layout, to_layout| {
            let (to, one, zero) = (room(), by_ref(&1_f32), by_ref(&0_f32));
            rig.ok(
                "cublasLtMatrixTransform",
                &[handle, copy, one, from, from_layout, zero, 0, 0, to, to_layout, 0],
            );
            to
        };
        let (la, lc) = (layout(I8, [5, 37], 2, 160), layout(I32, [5, 40], 2, 160));
        let tiled_a = transform(a, layout(I8, [5, 37], 0, 5), la);
        // In COL32, element (3, 33) is in the second group of columns, on its fourth row.
        assert_eq!(
            rig.download::<i8>(tiled_a, 320)[160 + 3 * 32 + 1],
            rig.download::<i8>(a, 185)[33 * 5 + 3]
        );
        for (order, ld) in [(3, 32 * 40), (4, 32 * 64)] {
            let (lb, c, descriptor) =
                (layout(I8, [40, 37], order, ld), room(), matmul.describe(rig)[0]);
            let (tiled_b, one, zero) =
                (transform(b, layout(I8, [40, 37], 0, 40), lb), by_ref(&1_i32), by_ref(&0_i32));
            rig.ok(
                "cublasLtMatmul",
                &[
                    handle, descriptor, one, tiled_a, la, tiled_b, lb, zero, c, lc, c, lc, 0, 0, 0,
                    0,
                ],
            );
            let plain = rig.download::<i32>(transform(c, lc, layout(I32, [5, 40], 0, 5)), 200);
            assert_close(
                &Vec::from_iter(plain.into_iter().map(f64::from)),
                &matmul.model(),
                0.0,
                order,
            );
        }
    });
    scenario.run("gfx1200", &[]);
    scenario.run("gfx1031", &[]);
}
