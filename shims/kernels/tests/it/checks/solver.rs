//! Factorisations, checked by what they solve. The half of A that is not stored holds NaN.

use num_complex::Complex64;
use shimforge_kernels::Triangle::{Lower, Upper};
use shimforge_kernels::Type::{C32, C64, F32, F64, I32};
use shimforge_kernels::{
    Cholesky, Ldl, Scaling, SmallLu, SmallSvd, Solver, Triangle, Type, ZeroPivot,
};

use super::Rig;
use super::tensor::{Layout, Tensor, epsilon, part};

const NAN: Complex64 = Complex64::new(f64::NAN, f64::NAN);
const CASES: [(Type, Triangle); 4] = [(F32, Lower), (F64, Upper), (C32, Upper), (C64, Lower)];

fn is_stored(triangle: Triangle, i: u64, j: u64) -> bool {
    i == j || (i < j) == (triangle == Upper)
}

fn one_triangle(
    rig: &mut Rig,
    (element, triangle): (Type, Triangle),
    [n, batch]: [u64; 2],
    value: impl Fn([u64; 3]) -> Complex64,
) -> Tensor {
    let mut a =
        Tensor::new(element, [n, n, batch], Layout { indirect: batch > 1, ..Layout::SKEWED });
    a.fill(|[i, j, member]| if is_stored(triangle, i, j) { value([i, j, member]) } else { NAN });
    a.upload(rig.gpu)
}

pub(super) fn integers(rig: &mut Rig, tensor: &Tensor) -> Vec<i64> {
    let fetched = tensor.fetch(rig.gpu, "integers");
    (0..tensor.shape[0]).map(|i| fetched.get([i, 0, 0]).re as i64).collect()
}

pub(crate) fn cholesky(rig: &mut Rig) {
    for ((element, triangle), n) in CASES.into_iter().zip([67, 35, 34, 5]) {
        let noise = rig.random(element, [n, n, 2], Layout::DENSE);
        // The second member stops being definite in its last block.
        let value = |[i, j, member]: [u64; 3]| match i == j {
            true => Complex64::from(if [i, member] == [n - 2, 1] { -1.0 } else { 20.0 }),
            false => noise.get([i, j, member]),
        };
        let a = one_triangle(rig, (element, triangle), [n, 2], value);
        let info = rig.poisoned(I32, [2, 1, 1], Layout::DENSE);
        let (a_view, info_at, target) = (a.matrix(), info.address(), rig.target);
        let problem =
            Cholesky { n, batch: 2, triangle, a: a_view, info: info_at, accepts_nan: false };
        problem.plans(&target).for_each(|plan| rig.run(plan));
        assert_eq!(integers(rig, &info), [0, n as i64 - 1], "{element:?}");
        let factor = a.fetch(rig.gpu, "Cholesky");
        let at = |i, j, member| if triangle == Lower { [i, j, member] } else { [j, i, member] };
        a.for_each_index(|[i, j, member]| {
            let got = factor.get(at(i, j, member));
            if i < j {
                assert!(got.is_nan(), "{element:?}: the other triangle has {got}");
            } else if member == 0 || i < n - 2 {
                let term = |k| factor.get(at(i, k, member)) * factor.get(at(j, k, member)).conj();
                let error = (0..=j).map(term).sum::<Complex64>() - a.get(at(i, j, member));
                assert!(error.norm() <= 400.0 * epsilon(element), "{element:?} {i},{j}: {error}");
            }
        });
    }
}

pub(crate) fn indefinite_systems(rig: &mut Rig) {
    for ((element, triangle), n) in CASES.into_iter().zip([35, 12, 11, 9]) {
        let noise = rig.random(element, [n, n, 1], Layout::DENSE);
        // A small diagonal forces interchanges and 2 × 2 pivots.
        let value =
            |i: u64, j: u64| noise.get([i.max(j), i.min(j), 0]) / if i == j { 8.0 } else { 1.0 };
        let a = one_triangle(rig, (element, triangle), [n, 1], |[i, j, _]| value(i, j));
        let [pivots, info] = [n, 1].map(|count| rig.poisoned(I32, [count, 1, 1], Layout::DENSE));
        let ldl = Ldl { n, triangle, a: a.matrix(), pivots: pivots.address() };
        rig.run(ldl.factor(info.address(), &rig.target));
        assert_eq!(integers(rig, &info), [0]);
        let pivots = integers(rig, &pivots);
        assert!(pivots.iter().any(|&pivot| pivot < 0), "{pivots:?}");

        let pivots = rig.gpu.upload(pivots.into_iter().flat_map(i64::to_le_bytes).collect());
        let b = rig.random(element, [n, 2, 1], Layout::SKEWED);
        rig.run(Ldl { pivots, ..ldl }.solve(b.matrix(), 2, &rig.target));
        let x = b.fetch(rig.gpu, "the solution");
        b.for_each_index(|[i, side, _]| {
            let terms = (0..n).map(|j| value(i, j) * x.get([j, side, 0]));
            let bound = 100.0 * epsilon(element) * terms.clone().map(Complex64::norm).sum::<f64>();
            let error = terms.sum::<Complex64>() - b.get([i, side, 0]);
            assert!(error.norm() <= bound, "{element:?} {i},{side}: {error}");
        });
    }
}

/// The members are random, of rank one, zero, and graded by columns.
pub(crate) fn small_svds(rig: &mut Rig) {
    for (element, [m, n]) in
        [(F32, [32, 9]), (F64, [3, 6]), (C32, [4, 7]), (C64, [5, 5]), (F32, [2, 1])]
    {
        let noise = rig.random(element, [m, n, 2], Layout::DENSE);
        let mut a = Tensor::new(element, [m, n, 4], Layout::SKEWED);
        a.fill(|[i, j, member]| match member {
            0 => noise.get([i, j, 0]),
            1 => noise.get([i, 0, 1]) * f64::from(1 << (j % 2)),
            2 => Complex64::ZERO,
            _ => noise.get([i, j, 1]) * 1e-3_f64.powi(j as i32),
        });
        let (a, k) = (a.upload(rig.gpu), m.min(n));
        let s = rig.poisoned(part(element).unwrap_or(element), [k, 1, 4], Layout::SKEWED);
        let [u, v] = [m, n].map(|order| rig.poisoned(element, [order, order, 4], Layout::SKEWED));
        let info = rig.poisoned(I32, [4, 1, 1], Layout::DENSE);
        let vectors = Some([u.matrix(), v.matrix()]);
        let problem = SmallSvd {
            m,
            n,
            batch: 4,
            a: a.matrix(),
            s: s.matrix(),
            vectors,
            info: info.address(),
        };
        rig.run(problem.plan(&rig.target));
        assert_eq!(integers(rig, &info), [0; 4], "{element:?}");
        let [s, u, v] = [s, u, v].map(|tensor| tensor.fetch(rig.gpu, "a small SVD"));
        let assert_near = |got: Complex64, want: Complex64, at: [u64; 3]| {
            let is_near = (got - want).norm() <= 100.0 * epsilon(element);
            assert!(is_near, "{element:?} {at:?}: {got}, expected {want}");
        };
        a.for_each_index(|[i, j, z]| {
            let term = |l| u.get([i, l, z]) * s.get([l, 0, z]) * v.get([j, l, z]).conj();
            assert_near((0..k).map(term).sum(), a.get([i, j, z]), [i, j, z]);
        });
        for q in [&u, &v] {
            q.for_each_index(|[i, j, z]| {
                let terms = (0..q.shape[0]).map(|l| q.get([l, i, z]).conj() * q.get([l, j, z]));
                assert_near(terms.sum(), f64::from(i == j).into(), [i, j, z]);
            });
        }
        s.for_each_index(|[i, _, z]| {
            assert!(s.get([i, 0, z]).re <= s.get([i.max(1) - 1, 0, z]).re)
        });
    }
}

pub(crate) fn small_lu(rig: &mut Rig) {
    for ((element, _), n) in CASES.into_iter().zip([32, 5, 17, 3]) {
        let noise = rig.random(element, [n, n, 2], Layout::DENSE);
        // The second member has a column of zeros.
        let mut a = Tensor::new(element, [n, n, 2], Layout { indirect: true, ..Layout::SKEWED });
        a.fill(|[i, j, z]| if [j, z] == [1, 1] { 0.0.into() } else { noise.get([i, j, z]) });
        let a = a.upload(rig.gpu);
        let [pivots, info] =
            [2 * n, 2].map(|count| rig.poisoned(I32, [count, 1, 1], Layout::DENSE));
        let problem =
            SmallLu { n, batch: 2, a: a.matrix(), pivots: pivots.address(), info: info.address() };
        rig.run(problem.plan(&rig.target));
        assert_eq!(integers(rig, &info), [0, 2], "{element:?}");
        let (pivots, factors) = (integers(rig, &pivots), a.fetch(rig.gpu, "LU"));
        a.for_each_index(|[i, j, z]| {
            let mut rows = Vec::from_iter(0..n);
            (0..n).for_each(|k| rows.swap(k as usize, pivots[(z * n + k) as usize] as usize - 1));
            let lower = |k| if k == i { 1.0.into() } else { factors.get([i, k, z]) };
            let is_bounded = lower(j.min(i)).norm() <= 1.0 + 10.0 * epsilon(element);
            assert!(is_bounded, "{element:?}: the pivot's modulus was not the largest");
            let product: Complex64 =
                (0..=i.min(j)).map(|k| lower(k) * factors.get([k, j, z])).sum();
            let error = product - a.get([rows[i as usize], j, z]);
            assert!(error.norm() <= 100.0 * epsilon(element), "{element:?} {i},{j}: {error}");
        });
    }
}

pub(crate) fn zero_pivots(rig: &mut Rig) {
    for (element, _) in CASES {
        let diagonal = [1.0, f64::NAN, 0.0, f64::NAN];
        let value = |[i, j, _]: [u64; 3]| if i == j { diagonal[i as usize] } else { 0.0 };
        let a = rig.filled(element, [4, 4, 1], Layout::SKEWED, value).matrix();
        for (claimed, confirmed) in [(0.0, 0), (2.0, 3), (3.0, 3), (4.0, 0)] {
            let info = rig.filled(I32, [1; 3], Layout::DENSE, |_| claimed);
            let problem =
                ZeroPivot { a, n: 4, batch: 1, claimed: info.address(), info: info.address() };
            rig.run(Ok(problem.plan(&rig.target)));
            assert_eq!(integers(rig, &info), [confirmed], "{element:?}");
        }
        // In a batch, each claim has 64 bits. Only the second member has a zero.
        let value = |[i, j, z]: [u64; 3]| if z == 1 { value([i, j, z]) } else { 1.0 };
        let a = rig.filled(element, [4, 4, 3], Layout { indirect: true, ..Layout::SKEWED }, value);
        let claim = |[i, ..]: [u64; 3]| if i % 2 == 0 { 2.0 } else { 0.0 };
        let claimed = rig.filled(I32, [6, 1, 1], Layout::DENSE, claim).address();
        let info = rig.poisoned(I32, [3, 1, 1], Layout::DENSE);
        let problem = ZeroPivot { a: a.matrix(), n: 4, batch: 3, claimed, info: info.address() };
        rig.run(Ok(problem.plan(&rig.target)));
        assert_eq!(integers(rig, &info), [0, 3, 0], "{element:?}");
    }
}

fn scaling_for(rig: &mut Rig, solver: Solver, batch: u64, n: u64) -> Scaling {
    let scratch = rig.gpu.upload(vec![0xff; Scaling::scratch_bytes(solver, batch, n) as usize]);
    Scaling { solver, batch, scratch }
}

/// These are large enough to be cut into slices, of which only the last holds the largest element.
pub(crate) fn dithering(rig: &mut Rig) {
    for (element, solver, [m, n]) in
        [(F32, Solver::Qr, [4200, 3]), (C64, Solver::Direct, [150, 16])]
    {
        let is_qr = solver == Solver::Qr;
        let unit = |i, j| if i == m - 1 && (is_qr || j == n - 1) { 1.0 } else { 0.25 };
        let size = |j| 2_f64.powi(if is_qr { 50 * j as i32 - 60 } else { 7 });
        let a = rig.filled(element, [m, n, 1], Layout::SKEWED, |[i, j, _]| unit(i, j) * size(j));
        let scaling = scaling_for(rig, solver, 1, n);
        rig.run(Ok(scaling.normalise(a.matrix(), [m, n], None, &rig.target)));
        assert_eq!(rig.last.len(), 2);
        rig.run(Ok(scaling.restore(a.matrix(), [m, n], Some(Upper), None, &rig.target)));
        let (scaled, mut flipped) = (a.fetch(rig.gpu, "dithering"), 0);
        a.for_each_index(|[i, j, _]| {
            let ratio = scaled.get([i, j, 0]) / unit(i, j) / if i <= j { size(j) } else { 1.0 };
            let is_flipped = i != j && ratio == (1.0 + 2.0 * epsilon(element)).into();
            assert!(is_flipped || ratio == 1.0.into(), "{element:?} {i},{j}: {ratio}");
            flipped += u64::from(is_flipped);
        });
        assert!((45..55).contains(&(100 * flipped / (m * n))), "{flipped}");
    }
}

pub(crate) fn scaling(rig: &mut Rig) {
    for (element, triangle) in CASES {
        // The members' largest elements are 3 · 2⁻¹⁰⁰, 3 · 2¹⁰⁰ and infinity.
        let sizes = [0.5_f64.powi(100), 2_f64.powi(100), f64::INFINITY];
        let unit = |i, j| if [i, j] == [2, 2] { 1.5 } else { 0.25 };
        let value = |[i, j, member]: [u64; 3]| (2.0 * unit(i, j) * sizes[member as usize]).into();
        let a = one_triangle(rig, (element, triangle), [4, 3], value);
        let scaling = scaling_for(rig, Solver::Jacobi, 3, 4);
        rig.run(Ok(scaling.normalise(a.matrix(), [4, 4], Some(triangle), &rig.target)));
        let scaled = a.fetch(rig.gpu, "normalise");
        a.for_each_index(|[i, j, member]| match scaled.get([i, j, member]) {
            got if !is_stored(triangle, i, j) => assert!(got.is_nan()),
            got => assert_eq!(got, if member == 2 { 0.0 } else { unit(i, j) }.into()),
        });

        let values =
            rig.filled(part(element).unwrap_or(element), [2, 1, 3], Layout::SKEWED, |_| 0.5);
        let info = rig.filled(I32, [3, 1, 1], Layout::DENSE, |_| 0.0);
        rig.run(Ok(scaling.restore(
            values.matrix(),
            [2, 1],
            None,
            Some((info.address(), 9)),
            &rig.target,
        )));
        let restored = values.fetch(rig.gpu, "restore");
        let [small, large, infinite] = [0, 1, 2].map(|member| restored.get([1, 0, member]).re);
        assert!([small, large] == sizes[..2] && infinite.is_nan(), "{small} {large} {infinite}");
        assert_eq!(integers(rig, &info), [0, 0, 9]);

        let vectors = rig.filled(element, [2, 2, 3], Layout::SKEWED, |_| 0.5);
        rig.run(Ok(scaling.spread_nan(vectors.matrix(), [2, 2], &rig.target)));
        let spread = vectors.fetch(rig.gpu, "spread_nan");
        vectors.for_each_index(|at| {
            assert!(if at[2] == 2 { spread.get(at).is_nan() } else { spread.get(at).re == 0.5 });
        });
    }
}
