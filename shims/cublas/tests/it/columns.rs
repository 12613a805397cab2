//! Matrices with more columns than an axis of RDNA4's grid reaches.

use shimforge_probe::library::{by_mut, by_ref};

use crate::rig::*;
use crate::stack::Stack;

const N: i64 = (1 << 19) + 77;

fn row(value: impl Fn(f32, f32) -> f32) -> Vec<f32> {
    let plain = |j: i64| (j % 1000) as f32;
    (0..N).map(|j| value(plain(j), plain(N - 1 - j))).collect()
}

/// `value` gets what a column first held, and what the column as far from the other end did.
#[track_caller]
fn assert_row(rig: &Rig, address: i64, value: impl Fn(f32, f32) -> f32) {
    let got = rig.download::<f32>(address, N as usize);
    assert_eq!(got.iter().zip(row(value)).position(|(&got, wanted)| got != wanted), None);
}

#[test]
fn rocblas_gets_wide_updates_and_scalings_in_parts() {
    let scenario = scenario(|rig| {
        let (handle, one, two) = (rig.handle(), by_ref(&1_f32), rig.upload(&[2_f32]));
        let [a, c] = [(); 2].map(|()| rig.upload(&row(|own, _| own)));
        rig.ok("cublasSger_v2", &[handle, 1, N, one, two, 1, a, -1, c, 1]);
        assert_row(rig, c, |own, mirrored| own + 2.0 * mirrored);
        rig.ok("cublasSdgmm", &[handle, 1, 1, N, a, 1, a, -1, c, 1]);
        assert_row(rig, c, |own, mirrored| own * mirrored);
        rig.ok("cublasSdgmm", &[handle, 0, 1, N, a, 1, two, 1, c, 1]);
        assert_row(rig, c, |own, _| 2.0 * own);
        rig.ok("cublasSgeam", &[handle, 1, 0, 1, N, one, a, N, one, c, 1, c, 1]);
        assert_row(rig, c, |own, _| 3.0 * own);
        for (routine, parts) in [("sger", 2), ("sdgmm", 4), ("sgeam", 2)] {
            assert_eq!(rig.count(&format!("calls:rocblas_{routine}")), parts, "{routine}");
        }
    });
    scenario.run("gfx1201", &[]);
}

#[test]
fn without_our_kernels_a_wide_solve_is_refused_only_on_rdna4() {
    let scenario = scenario(|rig| {
        let (handle, one, two) = (rig.handle(), by_ref(&1_f32), rig.upload(&[2_f32]));
        let b = rig.upload(&row(|own, _| own));
        let status = rig.call("cublasStrsm_v2", &[handle, 0, 0, 0, 0, 1, N, one, two, 1, b, 1]);
        let refused = std::env::var("SHIMFORGE_REFERENCE_GFX").unwrap() == "gfx1201";
        assert_eq!(status, if refused { NOT_SUPPORTED } else { 0 });
        assert_row(rig, b, |own, _| if refused { own } else { own / 2.0 });
    });
    let (_folder, stack) = Stack::native().without_own_kernels();
    for gfx in ["gfx1201", "gfx1030"] {
        scenario.run_on(&stack, gfx, &[]);
    }
}

/// rocSOLVER would report success after launches that failed.
#[test]
fn the_solvers_refuse_so_many_columns_on_rdna4() {
    scenario(|rig| {
        let (handle, mut info) = (rig.handle(), 0_i32);
        let (wide, pivots, info) =
            (rig.upload(&row(|own, _| own)), rig.upload(&[1_i32]), by_mut(&mut info));
        let [a, b] = [rig.upload(&[2_f32]), wide].map(|matrix| rig.upload(&[matrix]));
        let statuses = [
            rig.call("cublasSgetrsBatched", &[handle, 0, 1, N, a, 1, pivots, b, 1, info, 1]),
            rig.call("cublasSgelsBatched", &[handle, 0, 1, 1, N, a, 1, b, 1, info, 0, 1]),
            rig.call("cublasSgeqrfBatched", &[handle, 1, N, b, 1, a, info, 1]),
        ];
        assert_eq!(statuses, [NOT_SUPPORTED; 3]);
        assert_row(rig, wide, |own, _| own);
    })
    .run("gfx1201", &[]);
}
