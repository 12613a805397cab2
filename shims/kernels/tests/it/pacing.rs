//! No launch of a batched solver gives a small GPU enough work to meet Windows' watchdog.

use shimforge_kernels::{Kernel, Launch, Lu, Matrix, Plan, Qr, Target, Type, Unsupported};

const COMPUTE_UNITS: u32 = 2;
const ADDRESS: u64 = 0x1000;

/// An upper bound on the multiplications of one block.
fn work_of_block(Launch { kernel, args, .. }: &Launch) -> i64 {
    match kernel {
        Kernel::GemmGeneralC64 => 32 * 32 * args.k,
        Kernel::TriangularC64 => args.m * 128 * 22,
        Kernel::SmallLuC64 => args.m * args.m * 32,
        Kernel::LuPanelC64 => args.m * args.n * args.n,
        Kernel::ReflectC64 if args.function != 0 => 2 * args.m * args.n * args.k,
        Kernel::ReflectC64 => 2 * args.m * (256 >> args.row_threads_log2) * args.k,
        Kernel::Interchange | Kernel::ConfirmSingular | Kernel::CombineC64 => 0,
        other => panic!("{other:?} has no estimate"),
    }
}

#[track_caller]
fn assert_short(plans: impl Iterator<Item = Result<Plan, Unsupported>>) {
    let mut most = 0;
    for plan in plans {
        for launch in plan.unwrap().launches(None) {
            let blocks: i64 = launch.grid.into_iter().map(i64::from).product();
            // A block cannot be shared among compute units.
            let work = work_of_block(&launch) * blocks.max(COMPUTE_UNITS.into());
            assert!(work <= i64::from(COMPUTE_UNITS) << 28, "{launch:?}");
            most = most.max(work);
        }
    }
    assert!(most >= 1 << 25, "the launches are needlessly short: {most}");
}

#[test]
fn every_launch_of_a_solver_is_short() {
    let target = &Target::new("gfx1036").with_compute_units(COMPUTE_UNITS);
    let matrices = |ld| Matrix::column_major(ADDRESS, Type::C64, ld as i64).indirect();
    for (n, batch) in [(32, 100_000), (100, 10_000), (2048, 3), (5000, 1)] {
        let lu = Lu { n, batch, a: matrices(n), pivots: ADDRESS };
        assert_short(lu.factor(ADDRESS, target));
        assert_short(lu.invert(lu.a, ADDRESS, target));
    }
    for (m, n, batch) in [(32, 32, 100_000), (2048, 2048, 3), (5000, 5000, 1), (1 << 22, 40, 1)] {
        let qr = Qr { m, n, batch, a: matrices(m), tau: matrices(n) };
        assert_short(qr.factor(target).chain(qr.solve(qr.a, 100, ADDRESS, target)));
    }
}
