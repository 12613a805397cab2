//! LU and QR factors of several panels, and what they solve.

use num_complex::Complex64;
use shimforge_kernels::Type::{C32, C64, F32, F64, I32};
use shimforge_kernels::{Lu, Plan, Qr, Target, Type, Unsupported};

use super::Rig;
use super::solver::integers;
use super::tensor::{Layout, Tensor, epsilon};

const POINTERS: Layout = Layout { indirect: true, ..Layout::SKEWED };

/// In c32, each block has a launch of its own, as it would in a very large problem.
fn target_for(rig: &Rig, element: Type) -> Target {
    if element == C32 { rig.target.with_grid_limit([1; 3]) } else { rig.target }
}

fn run_all(rig: &mut Rig, plans: impl Iterator<Item = Result<Plan, Unsupported>>) {
    plans.for_each(|plan| rig.run(plan));
}

/// Random matrices, as `change` leaves each element.
fn matrices(
    rig: &mut Rig,
    element: Type,
    shape: [u64; 3],
    change: impl Fn([u64; 3], Complex64) -> Complex64,
) -> Tensor {
    let noise = rig.random(element, shape, Layout::DENSE);
    let mut a = Tensor::new(element, shape, POINTERS);
    a.fill(|at| change(at, noise.get(at)));
    a.upload(rig.gpu)
}

/// Asserts that the terms add up to `want`, within the rounding of their sizes.
#[track_caller]
fn assert_sum(
    element: Type,
    terms: impl Iterator<Item = Complex64>,
    want: Complex64,
    at: [u64; 3],
) {
    let (sum, size) = terms.fold((-want, want.norm()), |(sum, size), x| (sum + x, size + x.norm()));
    assert!(sum.norm() <= 200.0 * epsilon(element) * size, "{element:?} {at:?} is off by {sum}");
}

/// Factors `a`, checks `P·A = L·U`, and gives the infos.
fn factor_lu(rig: &mut Rig, a: &Tensor, has_pivots: bool) -> (Lu, Vec<i64>) {
    let ([n, _, batch], element, target) = (a.shape, a.element, target_for(rig, a.element));
    let [pivots, info] =
        [batch * n, batch].map(|count| rig.poisoned(I32, [count, 1, 1], Layout::DENSE));
    let lu = Lu { n, batch, a: a.matrix(), pivots: if has_pivots { pivots.address() } else { 0 } };
    run_all(rig, lu.factor(info.address(), &target));
    let (pivots, factors) = (integers(rig, &pivots), a.fetch(rig.gpu, "LU"));
    for (z, pivots) in (0..).zip(pivots.chunks(n as usize)) {
        let mut rows = Vec::from_iter(0..n);
        for (k, &pivot) in pivots.iter().enumerate().filter(|_| has_pivots) {
            rows.swap(k, pivot as usize - 1);
        }
        // Every column of a large matrix would take too long.
        for (i, j) in
            (0..n).flat_map(|i| (i % 3..n).step_by(3 + n as usize / 32).map(move |j| (i, j)))
        {
            let lower = |k| if k == i { 1.0.into() } else { factors.get([i, k, z]) };
            let is_bounded = lower(j.min(i)).norm() <= 1.0 + 10.0 * epsilon(element);
            assert!(is_bounded, "{element:?}: the pivot's modulus was not the largest");
            let terms = (0..=i.min(j)).map(|k| lower(k) * factors.get([k, j, z]));
            assert_sum(element, terms, a.get([rows[i as usize], j, z]), [i, j, z]);
        }
    }
    (lu, integers(rig, &info))
}

pub(crate) fn lu(rig: &mut Rig) {
    let cases =
        [(F32, 67, true), (F64, 33, false), (C32, 35, true), (C64, 33, true), (C32, 6, false)];
    for (element, n, has_pivots) in cases {
        // The second member is singular in its last panel. Without pivots the diagonal dominates.
        let a = matrices(rig, element, [n, n, 2], |[i, j, z], x| match [j, z] == [n - 1, 1] {
            true => Complex64::ZERO,
            false => x + if i == j && !has_pivots { 40.0 } else { 0.0 },
        });
        let ((lu, infos), target) = (factor_lu(rig, &a, has_pivots), target_for(rig, element));
        assert_eq!(infos, [0, n as i64], "{element:?}");

        for adjoint in [false, true] {
            let b = rig.random(element, [n, 2, 1], POINTERS);
            let factors = if adjoint { lu.a.conjugated() } else { lu.a };
            run_all(rig, Lu { a: factors, batch: 1, ..lu }.solve(adjoint, b.matrix(), 2, &target));
            let x = b.fetch(rig.gpu, "getrs");
            let op = |i, k| if adjoint { a.get([k, i, 0]).conj() } else { a.get([i, k, 0]) };
            b.for_each_index(|at @ [i, j, _]| {
                assert_sum(element, (0..n).map(|k| op(i, k) * x.get([k, j, 0])), b.get(at), at);
            });
        }
        let c = rig.poisoned(element, a.shape, POINTERS);
        let info = rig.poisoned(I32, [2, 1, 1], Layout::DENSE);
        run_all(rig, lu.invert(c.matrix(), info.address(), &target));
        assert_eq!(integers(rig, &info), infos, "{element:?}");
        let inverse = c.fetch(rig.gpu, "getri");
        for (i, j) in (0..n * n).step_by(5).map(|index| (index % n, index / n)) {
            let terms = (0..n).map(|k| a.get([i, k, 0]) * inverse.get([k, j, 0]));
            assert_sum(element, terms, f64::from(i == j).into(), [i, j, 0]);
        }
    }
    // A panel with more rows than a block has threads.
    if rig.is_thorough {
        let a = rig.random(F32, [290, 290, 1], POINTERS);
        assert_eq!(factor_lu(rig, &a, true).1, [0]);
    }
}

/// Factors `a`, and checks that the reflectors are unitary and take each column to that of R.
fn factor_qr(rig: &mut Rig, a: &Tensor) -> (Qr, Tensor) {
    let ([m, n, batch], element, target) = (a.shape, a.element, target_for(rig, a.element));
    let tau = rig.poisoned(element, [m.min(n), 1, batch], POINTERS);
    let qr = Qr { m, n, batch, a: a.matrix(), tau: tau.matrix() };
    run_all(rig, qr.factor(&target));
    let [factors, tau] = [a, &tau].map(|tensor| tensor.fetch(rig.gpu, "QR"));
    let error = 100.0 * epsilon(element);
    for (j, z) in (0..n * batch).map(|index| (index % n, index / n)) {
        let size = (0..m).map(|i| a.get([i, j, z]).norm()).fold(f64::MIN_POSITIVE, f64::max);
        let mut column = Vec::from_iter((0..m).map(|i| a.get([i, j, z]).unscale(size)));
        for k in 0..m.min(j + 1) {
            let v = |i| if i == k { 1.0.into() } else { factors.get([i, k, z]) };
            let (v, tau) = (Vec::from_iter((k..m).map(v)), tau.get([k, 0, z]));
            let square: f64 = v.iter().map(Complex64::norm_sqr).sum();
            let is_unitary = (tau.norm_sqr() * square - 2.0 * tau.re).abs() <= error;
            assert!(
                is_unitary && (tau.re >= 1.0 || tau == 0.0.into()),
                "{element:?} {k},{z}: {tau}"
            );
            let rest = &mut column[k as usize..];
            let dot: Complex64 = v.iter().zip(&*rest).map(|(v, x)| v.conj() * x).sum();
            rest.iter_mut().zip(&v).for_each(|(x, v)| *x -= tau.conj() * v * dot);
        }
        for (i, got) in (0..).zip(column) {
            let r = if i <= j { factors.get([i, j, z]).unscale(size) } else { Complex64::ZERO };
            let is_near = (got - r).norm() <= error * (m as f64).sqrt();
            assert!(
                is_near && (i != j || r.im == 0.0),
                "{element:?} {i},{j},{z}: {got}, R has {r}"
            );
        }
    }
    (qr, tau)
}

pub(crate) fn qr(rig: &mut Rig) {
    for (element, [m, n]) in [(F32, [37, 34]), (F64, [4200, 2]), (C32, [150, 3]), (C64, [5, 5])] {
        // The second member's last column is zero.
        let a =
            matrices(rig, element, [m, n, 2], |[_, j, z], x| x * f64::from([j, z] != [n - 1, 1]));
        let ((qr, _), target) = (factor_qr(rig, &a), target_for(rig, element));
        let c = rig.random(element, [m, 2, 2], POINTERS);
        let info = rig.poisoned(I32, [2, 1, 1], Layout::DENSE);
        run_all(rig, qr.solve(c.matrix(), 2, info.address(), &target));
        assert_eq!(integers(rig, &info), [0, n as i64], "{element:?}");
        // The normal equations hold.
        let x = c.fetch(rig.gpu, "gels");
        for (j, side) in (0..2 * n).map(|index| (index / 2, index % 2)) {
            let row = |i| (0..n).map(move |k| (i, k));
            let term = |(i, k)| a.get([i, j, 0]).conj() * a.get([i, k, 0]) * x.get([k, side, 0]);
            let right = (0..m).map(|i| -a.get([i, j, 0]).conj() * c.get([i, side, 0]));
            let terms = (0..m).flat_map(row).map(term).chain(right);
            assert_sum(element, terms, Complex64::ZERO, [j, side, 0]);
        }
    }
    if rig.is_thorough {
        let large = rig.random(F32, [530, 70, 1], POINTERS);
        factor_qr(rig, &large);
    }
    let wide = rig.random(C32, [3, 40, 1], POINTERS);
    factor_qr(rig, &wide);

    // Columns whose squares leave the range, and a constant matrix, whose remainders underflow.
    for (element, extreme) in [(F32, 1e36_f64), (F64, 1e300), (C64, 1e300)] {
        let a = matrices(rig, element, [9, 9, 2], |[_, j, z], x| match z {
            0 => x * [extreme, extreme.recip(), 1.0][j as usize % 3],
            _ => (0.3 / extreme.sqrt()).into(),
        });
        let (_, tau) = factor_qr(rig, &a);
        assert_eq!(tau.get([8, 0, 0]) == 0.0.into(), element != C64, "the last real one is zero");
    }
}
