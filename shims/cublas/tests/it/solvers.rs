//! The faults of rocSOLVER that the batched solvers avoid, on its route and on ours.

use shimforge_probe::library::by_mut;

use crate::rig::*;
use crate::stack::Stack;

fn on_both_routes(scenario: &Scenario, stack: &Stack) {
    for route in ["auto", "own"] {
        scenario.run_on(stack, "gfx1100", &[("SHIMFORGE_BLAS_ROUTE", route)]);
    }
}

/// Uploads the members of a batch. It gives their addresses, and that of the array of those.
fn upload<T>(rig: &Rig, members: &[Vec<T>]) -> (Vec<i64>, i64) {
    let addresses = Vec::from_iter(members.iter().map(|member| rig.upload(member)));
    let array = rig.upload(&addresses);
    (addresses, array)
}

/// A well-conditioned matrix whose largest element in column j is `shift` rows below the diagonal.
fn shifted(n: usize, shift: usize) -> Vec<f32> {
    let element = |i: usize, j: usize| match i == (j + shift) % n {
        true => n as f32,
        false => ((i * 7 + j * 13 + i * j) % 11) as f32 / 11.0 - 0.5,
    };
    (0..n * n).map(|index| element(index % n, index / n)).collect()
}

#[track_caller]
fn assert_inverse(a: &[f32], inverse: &[f32], n: usize) {
    for (i, j) in (0..n * n).map(|index| (index % n, index / n)) {
        let dot: f32 = (0..n).map(|k| a[i + k * n] * inverse[k + j * n]).sum();
        assert!((dot - f32::from(i == j)).abs() <= 1e-5, "order {n}: {dot} at {i},{j}");
    }
}

// The interpreter runs waves in one fixed order, so the results would not show a race.
on_both!(inverses_are_right_and_use_no_kernel_with_a_race);
fn inverses_are_right_and_use_no_kernel_with_a_race(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let handle = rig.handle();
        for (order, count) in [(5, 8), (31, 2), (32, 2), (33, 3), (70, 2)] {
            let members = Vec::from_iter((0..count).map(|member| shifted(order, member + 1)));
            let (pivots, n) = (rig.upload(&vec![0_i32; order * count]), order as i64);
            let ((_, a), info) = (upload(rig, &members), rig.upload(&vec![-1_i32; count]));
            let succeeds = |name, arguments: &[i64]| {
                rig.ok(name, &[&[handle, n, a, n], arguments, &[info, count as i64]].concat());
                assert_eq!(rig.download::<i32>(info, count), vec![0; count], "{name}");
            };
            let inverts = |name, arguments: &[i64]| {
                let (inverses, c) = upload(rig, &members);
                succeeds(name, &[arguments, &[c, n]].concat());
                for (member, inverse) in members.iter().zip(inverses) {
                    assert_inverse(member, &rig.download(inverse, order * order), order);
                }
            };
            if order <= 32 {
                inverts("cublasSmatinvBatched", &[]);
            }
            succeeds("cublasSgetrfBatched", &[pivots]);
            inverts("cublasSgetriBatched", &[pivots]);
        }
    });
    let log = scenario.run_on(&stack(), "gfx1100", &[("SHIMFORGE_REFERENCE_TRACE", "1")]);
    // Up to order 32, `getri`'s kernel uses one wave.
    let has_one_wave =
        |line: &str| ["5", "31", "32"].iter().any(|n| line.contains(&format!("smallILi{n}E")));
    let is_racy = |line: &&str| {
        ["getf2_small_kernel", "trti2_kernel_small"].iter().any(|name| line.contains(name))
            || line.contains("getri_kernel_small") && !has_one_wave(line)
    };
    assert_eq!(log.lines().find(is_racy), None);
    assert!(log.contains("small_lu_f32"), "the trace does not name kernels");
    scenario.run_on(&stack(), "gfx1100", &[("SHIMFORGE_BLAS_ROUTE", "own")]);
}

on_both!(only_a_zero_pivot_is_reported_as_singular);
fn only_a_zero_pivot_is_reported_as_singular(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let handle = rig.handle();
        for order in [6, 40, 66] {
            let members = [f32::NAN, 0.0, 1.0].map(|factor| {
                let mut a = shifted(order, 1);
                a[2 * order..][..order].iter_mut().for_each(|x| *x *= factor);
                a
            });
            let ((_, a), n) = (upload(rig, &members), order as i64);
            let (pivots, info) = (rig.upload(&vec![0_i32; 3 * order]), rig.upload(&[-1; 3]));
            rig.ok("cublasSgetrfBatched", &[handle, n, a, n, pivots, info, 3]);
            assert_eq!(rig.download::<i32>(info, 3), [0, 3, 0], "order {n}");
            let pivots = rig.download::<i32>(pivots, 3 * order);
            assert!(pivots.iter().all(|&row| (1..=n).contains(&row.into())), "{pivots:?}");
        }
    });
    on_both_routes(&scenario, &stack());
}

/// Q·R and Qᵀ·Q, from the reflectors of a square matrix.
fn multiply_out(packed: &[f32], tau: &[f32]) -> [Vec<f64>; 2] {
    let (n, at) = (tau.len(), |i: usize, j: usize| f64::from(packed[i + j * tau.len()]));
    let reflect = |column: &mut [f64], k: usize| {
        let v = |i| if i == k { 1.0 } else { at(i, k) };
        let weight = f64::from(tau[k]) * (k..n).map(|i| v(i) * column[i]).sum::<f64>();
        (k..n).for_each(|i| column[i] -= weight * v(i));
    };
    let mut r =
        Vec::from_iter((0..n * n).map(|x| if x % n <= x / n { at(x % n, x / n) } else { 0.0 }));
    let mut identity = Vec::from_iter((0..n * n).map(|x| f64::from(x % n == x / n)));
    for (r, identity) in r.chunks_mut(n).zip(identity.chunks_mut(n)) {
        (0..n).rev().for_each(|k| reflect(r, k));
        (0..n).rev().chain(0..n).for_each(|k| reflect(identity, k));
    }
    [r, identity]
}

on_both!(qr_factors_are_right_for_constant_matrices_and_columns_of_any_size);
fn qr_factors_are_right_for_constant_matrices_and_columns_of_any_size(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let (handle, mut status) = (rig.handle(), 0_i32);
        for order in [3, 5, 6, 7, 10, 19] {
            let mut members = [1.0, 0.3, 7.0, 1e-21, 1e21].map(|x| vec![x; order * order]).to_vec();
            let graded = shifted(order, 1).into_iter().enumerate();
            members.push(graded.map(|(i, x)| x * [1e-25, 1e25, 1.0][i / order % 3]).collect());
            let ((factors, a), (taus, tau)) = (upload(rig, &members), upload(rig, &members));
            let n = order as i64;
            rig.ok("cublasSgeqrfBatched", &[handle, n, n, a, n, tau, by_mut(&mut status), 6]);
            for (index, member) in members.iter().enumerate() {
                let packed = rig.download(factors[index], order * order);
                let [product, identity] = multiply_out(&packed, &rig.download(taus[index], order));
                for (x, (i, j)) in (0..order * order).map(|x| (x, (x % order, x / order))) {
                    let size: f32 = member[j * order..][..order].iter().map(|x| x.abs()).sum();
                    let errors = [
                        (product[x] - f64::from(member[x])) / f64::from(size),
                        identity[x] - f64::from(i == j),
                    ];
                    let is_small = errors.iter().all(|error| error.abs() <= 1e-5);
                    assert!(is_small, "order {n}, member {index}, {i},{j}: {errors:?}");
                }
            }
        }
    });
    on_both_routes(&scenario, &stack());
}

on_both!(least_squares_is_right_for_columns_of_any_size);
fn least_squares_is_right_for_columns_of_any_size(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let (handle, mut status) = (rig.handle(), 0_i32);
        let sizes = [[1e-22_f32; 2], [1e22; 2], [1e-25, 1e25], [1.0, 0.0]];
        // The columns are orthogonal, and have the norm 3.
        let columns = [[1_f32, 2.0, 2.0], [2.0, 1.0, -2.0]];
        let sides = [[3_f32, 3.0, 0.0], [0.0, 3.0, 6.0]];
        let solutions = [[1.0, 1.0], [2.0, -1.0]];
        // A complex matrix is the real one times i, and so is its right-hand side.
        for (name, parts) in [("cublasSgelsBatched", 1), ("cublasCgelsBatched", 2)] {
            let stored = |x: &[f32]| {
                Vec::from_iter(x.iter().flat_map(|&x| [0.0, x].into_iter().skip(2 - parts)))
            };
            let members =
                sizes.map(|size| stored(&[0, 1].map(|j| columns[j].map(|x| x * size[j])).concat()));
            let ((factors, a), (results, c)) =
                (upload(rig, &members), upload(rig, &vec![stored(&sides.concat()); 4]));
            let info = rig.upload(&[-1; 4]);
            rig.ok(name, &[handle, 0, 3, 2, 2, a, 3, c, 3, by_mut(&mut status), info, 4]);
            assert_eq!(rig.download::<i32>(info, 4), [0, 0, 0, 2], "{name}");
            for (index, size) in sizes[..3].iter().enumerate() {
                let [r, x] =
                    [&factors, &results].map(|it| rig.download::<f32>(it[index], 6 * parts));
                for (i, side) in [(0, 0), (1, 0), (0, 1), (1, 1)] {
                    let errors = [
                        x[(i + 3 * side) * parts] * size[i] - solutions[side][i],
                        r[4 * i * parts].abs() / size[i] - 3.0,
                    ];
                    assert!(
                        errors.iter().all(|it| it.abs() <= 1e-5),
                        "{name} {size:?}: {errors:?}"
                    );
                }
            }
            let unsolved = rig.download::<f32>(results[3], 6 * parts);
            // Our route divides by the zero. rocSOLVER's stops before that.
            let is_own = std::env::var("SHIMFORGE_BLAS_ROUTE").is_ok_and(|route| route == "own");
            assert_eq!(unsolved.iter().all(|x| x.abs() < 7.0), !is_own, "{name}: {unsolved:?}");
        }
    });
    on_both_routes(&scenario, &stack());
}

/// Debian's rocSOLVER has no code for gfx1031. Given another GPU's files, rocBLAS seems to have.
#[test]
#[cfg(unix)]
#[ignore = "needs AMD's libraries: cargo xtask test --real"]
fn where_the_real_rocsolver_has_no_code_our_kernels_serve() {
    let scenario = scenario(|rig| {
        let (handle, mut status, member) = (rig.handle(), 0_i32, shifted(3, 0));
        let (info, status) = (rig.upload(&[0]), by_mut(&mut status));
        let pivots = rig.upload(&[1, 2, 3]);
        let inverse_by = |calls: &dyn Fn(i64, i64)| {
            let identity = Vec::from_iter((0..9).map(|at| f32::from(at % 4 == 0)));
            let [(_, a), (results, c)] = [member.clone(), identity].map(|it| upload(rig, &[it]));
            calls(a, c);
            assert_inverse(&member, &rig.download(results[0], 9), 3);
        };
        let ok = |name, arguments: &[i64]| rig.ok(name, &[&[handle], arguments, &[1]].concat());
        inverse_by(&|a, c| {
            ok("cublasSgetrfBatched", &[3, a, 3, 0, info]);
            ok("cublasSgetrsBatched", &[0, 3, 3, a, 3, pivots, c, 3, status]);
        });
        inverse_by(&|a, c| {
            ok("cublasSgetrfBatched", &[3, a, 3, 0, info]);
            ok("cublasSgetriBatched", &[3, a, 3, pivots, c, 3, info]);
        });
        inverse_by(&|a, c| ok("cublasSmatinvBatched", &[3, a, 3, c, 3, info]));
        inverse_by(&|a, c| ok("cublasSgelsBatched", &[0, 3, 3, 3, a, 3, c, 3, status, info]));
        let [(_, a), (_, tau)] = [(); 2].map(|()| upload(rig, &[shifted(3, 1)]));
        ok("cublasSgeqrfBatched", &[3, 3, a, 3, tau, status]);
    });
    let (_, source) = shimforge_testkit::debian_environment()
        .iter()
        .find(|(name, _)| name == "ROCBLAS_TENSILE_LIBPATH")
        .unwrap();
    let folder = tempfile::tempdir().unwrap();
    for entry in std::fs::read_dir(source).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if name.contains("gfx1030") || !name.contains("gfx") {
            let link = folder.path().join(name.replace("gfx1030", "gfx1031"));
            std::os::unix::fs::symlink(entry.path(), link).unwrap();
        }
    }
    let path = folder.path().to_str().unwrap();
    let variables = [("ROCBLAS_TENSILE_LIBPATH", path), ("SHIMFORGE_LOG", "1")];
    let log = scenario.run_on(&Stack::real(), "gfx1031", &variables);
    assert!(log.contains("rocBLAS has kernels") && !log.contains("route=roc"), "{log}");
    assert_eq!(log.matches("route=own").count(), 7, "{log}");
}
