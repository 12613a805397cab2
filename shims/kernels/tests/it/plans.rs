//! Plans for problems too large to run, and problems that are refused.

use shimforge_kernels::Type::{C32, F16, F32, F64, I8, I32};
use shimforge_kernels::{
    Activation, Axpy, Block, Dot, Epilogue, Gemm, Kernel, Launch, MAX_SCRATCH_BYTES, Mask, Matrix,
    Path, Plan, Pointwise, RankUpdate, Scalar, Side, Symm, Target, TiledProduct, Tiles, Tiling,
    Triangle, Triangular, Type, Unit, Vector,
};

const SCRATCH: Option<u64> = Some(0x7000_0000);

fn target() -> Target {
    Target::new("gfx1031")
}

fn gemm(element: Type, [m, n, k]: [u64; 3]) -> Gemm {
    let matrix = |address, rows: u64| Matrix::column_major(address, element, rows as i64);
    Gemm::new([m, n, k], matrix(0x1000, m), matrix(0x2000, k), matrix(0x3000, m))
}

/// Checks the launch limits, and that the launches cover a box of blocks once. Returns its size.
fn covered_blocks(plan: &Plan) -> [u64; 3] {
    let launches: Vec<Launch> = plan.launches(None).collect();
    let end = |launch: &Launch, axis: usize| {
        launch.args.origin[axis] as u64 + u64::from(launch.grid[axis])
    };
    for (index, launch @ Launch { grid, block, .. }) in launches.iter().enumerate() {
        assert!(u64::from(grid[0]) * u64::from(block[0]) < 1 << 32, "{grid:?} of {block:?}");
        assert!(grid[1] <= 65_535 && grid[2] <= 65_535 && !grid.contains(&0), "{grid:?}");
        for earlier in &launches[..index] {
            let apart = |axis| end(earlier, axis) <= launch.args.origin[axis] as u64;
            assert!((0..3).any(apart), "two launches overlap");
        }
    }
    let extent =
        [0, 1, 2].map(|axis| launches.iter().map(|launch| end(launch, axis)).max().unwrap());
    let blocks = |launch: &Launch| launch.grid.map(u64::from).iter().product::<u64>();
    assert_eq!(launches.iter().map(blocks).sum::<u64>(), extent.iter().product::<u64>());
    extent
}

#[test]
fn a_thin_gemm_reaches_its_last_column() {
    for n in [(1 << 22) + 77, (1 << 33) + 1] {
        let short = gemm(F32, [3, n, 5]).plan(&target()).unwrap();
        assert_eq!(covered_blocks(&short), [1, n.div_ceil(32), 1]);
        // The thin kernels take the long side as rows, 16 to a block.
        let deep = gemm(F16, [3, n, 4096]).plan(&target()).unwrap();
        assert_eq!(covered_blocks(&deep), [n.div_ceil(16), 1, 1]);
    }
}

#[test]
fn huge_batches_and_vectors_stay_within_launch_limits() {
    let batched = Gemm { batch: 1_000_000, ..gemm(F32, [200, 9_000_000, 64]) };
    assert_eq!(covered_blocks(&batched.plan(&target()).unwrap()), [2, 70_313, 1_000_000]);
    let (n, x) = (1 << 36, Vector::contiguous(0x1000, F32));
    let axpy = Axpy { n, batch: 1, alpha: Scalar::ONE, x, y: x };
    assert_eq!(covered_blocks(&axpy.plan(&target()).unwrap()), [n / 1024, 1, 1]);
}

#[test]
fn empty_problems_launch_nothing() {
    let a = Matrix::column_major(0x1000, F32, 1);
    for [m, n, batch] in [[0, 5, 1], [5, 0, 1], [5, 5, 0]] {
        let (side, triangle, alpha) = (Side::Left, Triangle::Lower, Scalar::ONE);
        let (transpose, unit_diagonal) = (false, false);
        let triangular =
            Triangular { m, n, batch, side, triangle, transpose, unit_diagonal, alpha, a, b: a };
        let (hermitian, beta) = (false, Scalar::ZERO);
        let plans = [
            Gemm { batch, ..gemm(F32, [m, n, 9000]) }.plan(&target()),
            Epilogue { batch, ..Epilogue::in_place(m, n, a) }.plan(&target()),
            triangular.solve(&target()),
            triangular.multiply(a.transposed(), &target()),
            Symm { m: m * batch, n, side, triangle, hermitian, alpha, a, b: a, beta, c: a }
                .plan(&target()),
        ];
        for plan in plans {
            assert_eq!(plan.unwrap().launches(SCRATCH).count(), 0);
        }
    }
}

#[test]
fn large_symmetric_problems_do_most_of_their_work_on_the_tiled_kernel() {
    let (n, a) = (4096, Matrix::column_major(0x1000, F32, 4096));
    let (triangle, hermitian, alpha, beta) = (Triangle::Upper, false, Scalar::ONE, Scalar::ONE);
    let (side, with_transpose) = (Side::Right, true);
    let plans = [
        Symm { m: n, n, side, triangle, hermitian, alpha, a, b: a, beta, c: a }.plan(&target()),
        RankUpdate { n, k: n, triangle, hermitian, with_transpose, alpha, a, b: a, beta, c: a }
            .plan(&target()),
    ];
    for plan in plans.map(Result::unwrap) {
        let kernels = [Kernel::GemmTiledF32, Kernel::GemmNarrowF32];
        let tiled = plan.launches(None).filter(|launch| kernels.contains(&launch.kernel));
        let products: i64 = tiled.map(|Launch { args, .. }| args.m * args.n * args.k).sum();
        assert_eq!(products as u64, n.pow(3) / 8 * 7);
    }
}

#[test]
fn scratch_is_bounded() {
    let target = target().with_compute_units(u32::MAX);
    let sizes = [1, 7, 128, 700, 5000, 1 << 40];
    for element in [F16, F64, C32] {
        for (m, n) in sizes.into_iter().flat_map(|m| sizes.map(|n| (m, n))) {
            let plan = gemm(element, [m, n, 1 << 30]).plan(&target).unwrap();
            assert!(plan.scratch_bytes() <= MAX_SCRATCH_BYTES, "{m}×{n} of {element:?}");
        }
    }
    let x = Vector::contiguous(0x1000, F64);
    let dot = Dot { n: 1 << 50, batch: 1, x, y: x, result: x }.plan(&target).unwrap();
    assert!((1..=MAX_SCRATCH_BYTES).contains(&dot.scratch_bytes()));
}

#[test]
fn shapes_take_the_paths_made_for_them() {
    let path = |element, shape| gemm(element, shape).path();
    assert_eq!(path(F32, [13, 11, 7]), Path::General);
    assert_eq!(path(F32, [4096; 3]), Path::Tiled);
    assert_eq!(path(F64, [4096; 3]), Path::General);
    assert_eq!(path(F16, [4096, 1, 4096]), Path::Thin);
    assert_eq!(path(F16, [8, 4096, 4096]), Path::Thin);
    assert_eq!(path(F16, [4096, 9, 4096]), Path::Tiled);
    assert_eq!(path(F16, [48, 48, 4096]), Path::General);
    assert_eq!(Target::new("gfx1100:xnack-").unit(F16), Unit::Wmma);
}

#[test]
fn tiles_that_whole_rounds_leave_over_get_a_launch_of_their_own() {
    let columns = |shape| {
        let plan = gemm(F32, shape).plan(&target().with_compute_units(64)).unwrap();
        let products = plan.launches(SCRATCH).filter(|launch| launch.kernel != Kernel::MergeF32);
        Vec::from_iter(products.map(|launch| launch.args.n))
    };
    // 32 processors take 64 tiles in a round.
    assert_eq!(columns([512, 4224, 4096]), [4096, 128]);
    assert_eq!(columns([512, 1152, 4096]), [1024, 128]);
    assert_eq!(columns([512, 4096, 4096]), [4096]);
}

#[test]
fn a_short_result_is_transposed_if_that_saves_tiles_and_k_is_long() {
    let rows = |shape| {
        let plan = gemm(F32, shape).plan(&target()).unwrap();
        plan.launches(None).next().unwrap().args.m
    };
    assert_eq!(rows([64, 1024, 1024]), 1024);
    assert_eq!(rows([64, 1024, 64]), 64);
    assert_eq!(rows([128, 1024, 1024]), 128);
}

#[test]
fn int8_sums_that_could_overflow_are_kept_in_f32() {
    let kernel = |output, k| {
        let d = Matrix::column_major(0x3000, output, 256);
        let plan = Gemm { c: d, d, ..gemm(I8, [256, 256, k]) }.plan(&target()).unwrap();
        plan.launches(None).next().unwrap().kernel
    };
    assert_eq!(kernel(F32, (1 << 17) - 1), Kernel::GemmTiledI8);
    assert_eq!(kernel(F32, 1 << 17), Kernel::GemmGeneralF32);
    assert_eq!(kernel(I32, 1 << 17), Kernel::GemmTiledI8);
}

#[test]
fn refusals_name_their_cause() {
    let base = gemm(F32, [4; 3]);
    let other = |element| Matrix::column_major(0x4000, element, 4);
    let cases = [
        (Gemm { b: other(F16), ..base }, "A and B differ"),
        (Gemm { d: other(F64), ..base }, "output type"),
        (Gemm { d: other(I32), ..base }, "output type"),
        (Gemm { c: other(C32), ..base }, "C's type"),
        (Gemm { bias: Some(Vector::contiguous(0x5000, F64)), ..base }, "bias"),
        (Gemm { alpha: Scalar::Device { address: 0x5000, element: F64 }, ..base }, "alpha"),
        (Gemm { activation: Activation::Relu, ..gemm(C32, [4; 3]) }, "activations"),
        (Gemm { m: u64::MAX, ..base }, "2^62"),
    ];
    for (problem, cause) in cases {
        let reason = problem.plan(&target()).unwrap_err().0;
        assert!(reason.contains(cause), "{reason:?} does not mention {cause:?}");
    }
    for (mask, cause) in [
        (Mask { address: 0x5000, ld: 12, batch_stride: 0 }, "whole bytes"),
        (Mask { address: 0, ld: 8, batch_stride: 0 }, "null"),
    ] {
        let function = Pointwise::ReluGradient { mask };
        let pass = Epilogue { function, ..Epilogue::in_place(4, 4, other(F32)) };
        assert!(pass.plan(&target()).unwrap_err().0.contains(cause));
    }
}

#[test]
fn blocks_cover_a_batch_once_and_fit_their_room() {
    let sizes = [1, 127, 128, 300, 5000, 70_001];
    for whole @ [m, n, batch] in sizes.into_iter().flat_map(|m| sizes.map(|n| [m, n, 3])) {
        for room in [1 << 18, 3_000_000] {
            let tiling = Tiling::new(whole, room);
            assert!(tiling.elements() <= room, "{tiling:?}");
            // Each block starts where the last one ended.
            let mut next = [0; 3];
            for block in tiling.blocks() {
                assert_eq!([block.row, block.column, block.member], next, "{tiling:?}");
                assert!(
                    block.row % 128 == 0 && block.m * block.n * block.batch <= tiling.elements()
                );
                next = match [block.row + block.m, block.column + block.n] {
                    [row, _] if row != m => [row, block.column, block.member],
                    [_, column] if column != n => [0, column, block.member],
                    _ => [0, 0, block.member + block.batch],
                };
            }
            assert_eq!(next, [0, 0, batch], "{tiling:?}");
        }
    }
}

#[test]
fn a_part_moves_pointer_arrays_and_values_for_each_row() {
    let whole = gemm(F32, [300, 200, 7]);
    let vector = |increment| Vector::new(0x8000, F32, increment).strided(1000);
    let (alpha, bias) = (Scalar::PerRow(vector(1)), Some(vector(-2)));
    let whole = Gemm { batch: 4, a: whole.a.indirect(), alpha, bias, ..whole };
    let part = whole.part(Block { row: 128, column: 10, member: 3, m: 100, n: 20, batch: 1 });
    let args = part.plan(&target()).unwrap().launches(None).next().unwrap().args;
    assert_eq!([args.a.address, args.a.batch_stride as u64], [0x1000 + 3 * 8, 128 * 4]);
    assert_eq!(args.alphas.address, 0x8000 + 4 * (3000 + 128));
    assert_eq!(args.bias.address, 0x8000 + 4 * (3000 + 2 * (299 - 128)));
}

#[test]
fn tiles_are_narrowed_or_split_only_to_fill_the_gpu() {
    let choose = |[m, n, steps]: [u64; 3], most_slices| {
        let product = TiledProduct { m, n, steps, batch: 1, widths: [true; 2], most_slices };
        let Tiles { columns, slices, .. } = product.choose(&target().with_compute_units(64));
        (columns, slices)
    };
    assert_eq!(choose([4096, 4096, 512], 64), (Tiles::WIDE, 1));
    assert_eq!(choose([65_536, 64, 72], 64), (Tiles::NARROW, 1));
    // Four wide tiles, on 32 processors that each run two at once.
    assert_eq!(choose([256, 256, 8192], 64), (Tiles::WIDE, 16));
    assert_eq!(choose([256, 256, 8192], 1), (Tiles::NARROW, 1));
    assert_eq!(choose([256, 256, 2], 64).1, 1);
}
