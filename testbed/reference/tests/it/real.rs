//! Those of AMD's libraries that the shim does not call, in Debian's build.

use std::f64::consts::TAU;

use shimforge_probe::library::by_ref;
use shimforge_testkit::debian_environment;

use crate::device::*;

fn on_each_generation(body: impl Fn(&Device)) {
    for gfx in ["gfx1030", "gfx1100", "gfx1201"] {
        let real = debian_environment().iter().map(|(name, value)| (&**name, &**value));
        run(&Vec::from_iter(real.chain(emulating(gfx))), &body);
    }
}

#[test]
#[ignore = "needs AMD's libraries: cargo xtask test --real"]
fn rocfft_compiles_its_kernels_and_transforms() {
    const OUT_OF_PLACE: i32 = 1;
    const DOUBLE: i32 = 1;
    on_each_generation(|device| {
        ok!(device, rocfft_setup());
        // A prime length takes Bluestein's algorithm.
        for [columns, rows] in [[32_usize, 16], [101, 1]] {
            let len = columns * rows;
            let signal = Vec::from_iter((0..len).map(|at| [(at * 7 % 11) as f64, (at % 3) as f64]));
            let (lengths, axes) = ([columns, rows], 1 + i32::from(rows > 1));
            let plan = new!(
                device,
                rocfft_plan_create(OUT_OF_PLACE, 0, DOUBLE, axes, by_ref(&lengths), 1, 0)
            );
            let (input, output) = (device.upload(&signal), device.upload(&signal));
            ok!(device, rocfft_execute(plan, by_ref(&input), by_ref(&output), 0));
            for (k, got) in device.download::<[f64; 2]>(output, len).into_iter().enumerate() {
                let term = |(n, [re, im]): (usize, &[f64; 2])| {
                    let turns = (k % columns * (n % columns)) as f64 / columns as f64
                        + (k / columns * (n / columns)) as f64 / rows as f64;
                    let (sin, cos) = (-TAU * turns).sin_cos();
                    [re * cos - im * sin, re * sin + im * cos]
                };
                let sum = signal
                    .iter()
                    .enumerate()
                    .map(term)
                    .fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
                assert!(
                    (got[0] - sum[0]).hypot(got[1] - sum[1]) < 1e-9,
                    "{k}: {got:?}, not {sum:?}"
                );
            }
        }
    });
}

#[test]
#[ignore = "needs AMD's libraries: cargo xtask test --real"]
fn rocsparse_multiplies_and_converts() {
    const N_ROWS: i32 = 70;
    on_each_generation(|device| {
        let places = Vec::from_iter((0..N_ROWS * N_ROWS).filter(|at| at % 7 < 2 || at % 11 == 0));
        let (rows, columns): (Vec<_>, Vec<_>) =
            places.iter().map(|at| (at / N_ROWS, at % N_ROWS)).unzip();
        let starts =
            Vec::from_iter((0..=N_ROWS).map(|row| rows.partition_point(|&it| it < row) as i32));
        let values = Vec::from_iter(places.iter().map(|at| (at % 5) as f32 - 2.0));
        let (x, mut expected) =
            (Vec::from_iter((0..N_ROWS).map(|at| at as f32)), [0_f32; N_ROWS as usize]);
        for ((&row, &column), value) in rows.iter().zip(&columns).zip(&values) {
            expected[row as usize] += value * x[column as usize];
        }

        let (handle, kind) =
            (new!(device, rocsparse_create_handle()), new!(device, rocsparse_create_mat_descr()));
        let (count, starts, y) = (places.len() as i32, device.upload(&starts), device.upload(&x));
        let (values, columns, x) =
            (device.upload(&values), device.upload(&columns), device.upload(&x));
        let (one, zero) = (by_ref(&1_f32), by_ref(&0_f32));
        ok!(
            device,
            rocsparse_scsrmv(
                handle, N, N_ROWS, N_ROWS, count, one, kind, values, starts, columns, 0, x, zero, y
            )
        );
        assert_eq!(device.download::<f32>(y, expected.len()), expected);
        ok!(device, rocsparse_csr2coo(handle, starts, count, N_ROWS, columns, 0));
        assert_eq!(device.download::<i32>(columns, rows.len()), rows);
    });
}
