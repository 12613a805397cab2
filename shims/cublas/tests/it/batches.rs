//! Batches that are larger than an axis of RDNA4's grid.

use shimforge_probe::library::{by_mut, by_ref};

use crate::rig::*;
use crate::stack::Stack;

const COUNT: usize = 70_000;

/// A batch of matrices, side by side, and the array of pointers to them.
struct Batch {
    start: i64,
    pointers: i64,
    len: usize,
}

impl Batch {
    /// Member `i` has the values that `member` gives for a number from 1 to 7, different for
    /// neighbours and for members a grid's axis apart.
    fn new<const N: usize>(rig: &Rig, member: impl Fn(f32) -> [f32; N]) -> Self {
        let start = rig.upload(&Self::values(member));
        let pointers = Vec::from_iter((0..COUNT).map(|index| start + (4 * N * index) as i64));
        Self { start, pointers: rig.upload(&pointers), len: N * COUNT }
    }

    fn values<const N: usize>(member: impl Fn(f32) -> [f32; N]) -> Vec<f32> {
        (0..COUNT).flat_map(|index| member((index % 7 + 1) as f32)).collect()
    }

    #[track_caller]
    fn assert_is<const N: usize>(&self, rig: &Rig, member: impl Fn(f32) -> [f32; N]) {
        let pairs = rig.download::<f32>(self.start, self.len).into_iter().zip(Self::values(member));
        let wrong = pairs
            .enumerate()
            .find(|(_, (got, wanted))| got.is_nan() || (got - wanted).abs() > 1e-5);
        assert_eq!(wrong, None, "the element's index, its value and the right one");
    }
}

on_both!(the_solvers_reach_every_member);
fn the_solvers_reach_every_member(stack: fn() -> Stack) {
    solvers().run_on(&stack(), "gfx1201", &[]);
}

#[test]
#[ignore = "interprets a million blocks: cargo xtask test --full"]
fn our_solvers_reach_every_member() {
    solvers().run("gfx1201", &[("SHIMFORGE_BLAS_ROUTE", "own")]);
}

fn solvers() -> Scenario {
    scenario(|rig| {
        let (handle, count, mut status) = (rig.handle(), COUNT as i64, 0_i32);
        let (pivots, info) = (rig.upload(&[0_i32; 2 * COUNT]), rig.upload(&[0_i32; COUNT]));
        let solved = |name, arguments: &[i64]| {
            rig.ok("hipMemset", &[info, 0xff, 4 * count]);
            rig.ok(name, &[&[handle], arguments, &[info, count]].concat());
            assert!(rig.download::<i32>(info, COUNT).iter().all(|&info| info == 0), "{name}");
        };
        // Its rows are exchanged in only some members.
        let matrix = |x: f32| if x > 3.0 { [0.0, 1.0, x, 0.0] } else { [1.0, 0.0, 0.0, x] };
        let inverse =
            |x: f32| if x > 3.0 { [0.0, 1.0 / x, 1.0, 0.0] } else { [1.0, 0.0, 0.0, 1.0 / x] };
        let (a, c) = (Batch::new(rig, matrix), Batch::new(rig, |_| [9.0; 4]));
        solved("cublasSmatinvBatched", &[2, a.pointers, 2, c.pointers, 2]);
        c.assert_is(rig, inverse);

        solved("cublasSgetrfBatched", &[2, a.pointers, 2, pivots]);
        a.assert_is(rig, |x| [1.0, 0.0, 0.0, x]);
        let (b, status) = (Batch::new(rig, |_| [1.0, 0.0, 0.0, 1.0]), by_mut(&mut status));
        rig.ok(
            "cublasSgetrsBatched",
            &[handle, 0, 2, 2, a.pointers, 2, pivots, b.pointers, 2, status, count],
        );
        b.assert_is(rig, inverse);
        let c = Batch::new(rig, |_| [9.0; 4]);
        solved("cublasSgetriBatched", &[2, a.pointers, 2, pivots, c.pointers, 2]);
        c.assert_is(rig, inverse);

        let column = |x: f32| [3.0 * x, 4.0 * x];
        let (a, tau) = (Batch::new(rig, column), Batch::new(rig, |_| [9.0]));
        rig.ok("cublasSgeqrfBatched", &[handle, 2, 1, a.pointers, 2, tau.pointers, status, count]);
        a.assert_is(rig, |x| [-5.0 * x, 0.5]);
        tau.assert_is(rig, |_| [1.6]);
        let (a, b) = (Batch::new(rig, |x| [x]), Batch::new(rig, |x| [x * x]));
        solved("cublasSgelsBatched", &[0, 1, 1, 1, a.pointers, 1, b.pointers, 1, status]);
        b.assert_is(rig, |x| [x]);
    })
}

on_both!(products_and_triangular_solves_reach_every_member);
fn products_and_triangular_solves_reach_every_member(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let (handle, count, one) = (rig.handle(), COUNT as i64, by_ref(&1_f32));
        let (a, c) = (Batch::new(rig, |x| [x]), Batch::new(rig, |_| [0.0]));
        let ([ap, cp], [a1, c1]) = ([a.pointers, c.pointers], [a.start, c.start]);
        rig.ok(
            "cublasSgemmBatched",
            &[handle, 0, 0, 1, 1, 1, one, ap, 1, ap, 1, one, cp, 1, count],
        );
        rig.ok(
            "cublasSgemmStridedBatched",
            &[handle, 0, 0, 1, 1, 1, one, a1, 1, 1, a1, 1, 1, one, c1, 1, 1, count],
        );
        rig.ok("cublasSgemvBatched", &[handle, 0, 1, 1, one, ap, 1, ap, 1, one, cp, 1, count]);
        rig.ok(
            "cublasSgemvStridedBatched",
            &[handle, 0, 1, 1, one, a1, 1, 1, a1, 1, 1, one, c1, 1, 1, count],
        );
        rig.ok("cublasStrsmBatched", &[handle, 0, 0, 0, 0, 1, 1, one, ap, 1, cp, 1, count]);
        c.assert_is(rig, |x| [4.0 * x]);
    });
    scenario.run_on(&stack(), "gfx1201", &[HIPBLASLT_FIRST]);
}
