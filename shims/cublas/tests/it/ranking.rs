//! The route that a GEMM takes by default, seen with dry launches.

use shimforge_probe::library::by_ref;

use crate::matmul::*;
use crate::rig::*;
use crate::stack::Stack;

/// The types of the inputs and the result, the size of each side, and the route on gfx1030, gfx1100
/// and gfx1201.
const PRODUCTS: [([i64; 2], i64, [&str; 3]); 8] = [
    ([F32, F32], 64, ["rocblas", "rocblas", "rocblas"]),
    ([F32, F32], 3000, ["rocblas", "rocblas", "own"]),
    ([F64, F64], 3000, ["rocblas", "rocblas", "rocblas"]),
    ([F16, F16], 64, ["rocblas", "hipblaslt", "hipblaslt"]),
    ([F16, F16], 3000, ["rocblas", "hipblaslt", "hipblaslt"]),
    ([BF16, BF16], 64, ["rocblas", "hipblaslt", "hipblaslt"]),
    ([BF16, BF16], 3000, ["own", "hipblaslt", "hipblaslt"]),
    ([I8, I32], 3000, ["rocblas", "hipblaslt", "hipblaslt"]),
];
const GPUS: [&str; 3] = ["gfx1030", "gfx1100", "gfx1201"];
const DRY: (&str, &str) = ("SHIMFORGE_REFERENCE_DRY", "1");

/// As a scalar of any type, it is not zero.
static ALPHA: u64 = 0x3c3c_3c3c_3c3c_3c3c;

fn gemm(
    rig: &Rig,
    name: &str,
    handle: i64,
    [input, output]: [i64; 2],
    n: i64,
    x: i64,
    count: &[i64],
) {
    let compute = match output {
        F64 => 70,
        I32 => 72,
        _ => 68,
    };
    let (a, alpha) = ([x, input, n], by_ref(&ALPHA));
    let arguments = [
        &[handle, 0, 0, n, n, n, alpha][..],
        &a,
        &a,
        &[alpha, x, output, n],
        count,
        &[compute, -1],
    ];
    rig.ok(name, &arguments.concat());
}

fn routes_of<'a>(log: &'a str, function: &str) -> Vec<&'a str> {
    let calls = log.lines().filter(|line| line.contains(&format!(" {function}(")));
    calls.map(|line| line.rsplit_once("route=").unwrap().1).collect()
}

on_both!(each_type_takes_a_kernel_that_is_fit_for_its_size);
fn each_type_takes_a_kernel_that_is_fit_for_its_size(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let (handle, x) = (rig.handle(), rig.make("hipMalloc", &[1 << 28]));
        for (types, n, _) in PRODUCTS {
            gemm(rig, "cublasGemmEx", handle, types, n, x, &[]);
        }
        gemm(rig, "cublasGemmBatchedEx", handle, [F16; 2], 512, rig.upload(&[x; 4]), &[4]);
        let matmul = rig.make("cublasLtMatmulDescCreate", &[68, F32]);
        let (l, alpha) =
            (rig.make("cublasLtMatrixLayoutCreate", &[F32, 3000, 3000, 3000]), by_ref(&ALPHA));
        rig.ok(
            "cublasLtMatmul",
            &[handle, matmul, alpha, x, l, x, l, alpha, x, l, x, l, 0, 0, 0, 0],
        );
    });
    for (column, gfx) in GPUS.into_iter().enumerate() {
        let log = scenario.run_on(&stack(), gfx, &[DRY, ("SHIMFORGE_LOG", "1")]);
        assert_eq!(
            routes_of(&log, "cublasGemmEx"),
            PRODUCTS.map(|product| product.2[column]),
            "{gfx}"
        );
        for function in ["cublasGemmBatchedEx", "cublasLtMatmul"] {
            assert_eq!(routes_of(&log, function), [["rocblas", "rocblas", "own"][column]], "{gfx}");
        }
    }
}

#[test]
fn a_large_product_leaves_the_express_path_unless_rocblas_is_named() {
    let scenario = scenario(|rig| {
        let (handle, x) = (rig.handle(), rig.make("hipMalloc", &[1 << 28]));
        for n in [64, 64, 3000] {
            gemm(rig, "cublasGemmEx", handle, [BF16; 2], n, x, &[]);
        }
    });
    assert!(scenario.run("gfx1030", &[DRY]).contains("launch gemm_tiled_bf16"));
    let named = scenario.run("gfx1030", &[DRY, ("SHIMFORGE_BLAS_ROUTE", "rocblas")]);
    assert_eq!(named.matches("launch rocblas_gemm_ex").count(), 3, "{named}");
}

#[test]
fn a_layer_with_short_sums_goes_to_rocblas_like_any_other() {
    scenario(|rig| {
        const RELU_BIAS: i32 = 6;
        let layer = Matmul { epilogue: RELU_BIAS, ..Matmul::plain(F32, [768, 1024, 16]) };
        layer.run(rig, rig.make("cublasLtCreate", &[]), 0);
        assert_eq!(rig.count("calls:rocblas_gemm"), 1);
    })
    .run("gfx1030", &[DRY]);
}
