//! Level 1 and gemv.

use num_complex::Complex64;
use shimforge_kernels::Type::{BF16, C32, C64, F16, F32, F64, I8};
use shimforge_kernels::{Asum, Axpy, Dot, Extreme, Gemv, Nrm2, Rotmg, Scal, Scalar, Type};
use shimforge_kernels::{VectorCopy, VectorSwap};

use super::Rig;
use super::tensor::{Layout, Tensor, epsilon, part, scale_type};

const REALS: [Type; 4] = [F32, F16, BF16, F64];
/// Length, batch, and the increments of x and y.
const VECTORS: [(u64, u64, i64, i64); 3] = [(1101, 1, 1, 1), (70, 2, -2, 3), (1, 1, 5, -1)];

pub(crate) fn updates(rig: &mut Rig) {
    for (n, batch, x_step, y_step) in VECTORS {
        let y_layout = Layout { indirect: batch > 1, ..Layout::spaced(y_step) };
        for element in REALS {
            let error = 4.0 * epsilon(scale_type(element));
            let alpha = rig.scalar((-1.25).into(), scale_type(element), batch > 1);
            let x = rig.random(element, [n, 1, batch], Layout::spaced(x_step));
            let y = rig.random(element, [n, 1, batch], y_layout);
            rig.run(Axpy { n, batch, alpha, x: x.vector(), y: y.vector() }.plan(&rig.target));
            y.expect(rig.gpu, "axpy", |at| (y.get(at) - 1.25 * x.get(at), error));

            let (rows, beta) = (6, Scalar::real(0.5));
            let a =
                rig.random(element, [rows, n, batch], Layout::DENSE.by_rows(element.size() == 2));
            let y = rig.random(element, [rows, 1, batch], y_layout);
            let (columns, a_view, x_view) = (n, a.matrix(), x.vector());
            let gemv =
                Gemv { rows, columns, batch, alpha, a: a_view, x: x_view, beta, y: y.vector() };
            rig.run(gemv.plan(&rig.target));
            y.expect(rig.gpu, "gemv", |at @ [i, _, z]| {
                let sum: Complex64 = (0..n).map(|j| a.get([i, j, z]) * x.get([j, 0, z])).sum();
                (0.5 * y.get(at) - 1.25 * sum, error * n as f64)
            });

            rig.run(Scal { n, batch, alpha, x: x.vector() }.plan(&rig.target));
            x.expect(rig.gpu, "scal", |at| (-1.25 * x.get(at), 0.0));
        }
        for element in [I8, F16, F32, F64, C64] {
            let x = rig.random(element, [n, 1, batch], Layout::spaced(x_step));
            let y = rig.poisoned(element, [n, 1, batch], y_layout);
            rig.run(VectorCopy { n, batch, x: x.vector(), y: y.vector() }.plan(&rig.target));
            y.expect(rig.gpu, "copy", |at| (x.get(at), 0.0));

            let [x, y] =
                [x_step, y_step].map(|step| rig.random(element, [n, 1, 1], Layout::spaced(step)));
            rig.run(VectorSwap { n, x: x.vector(), y: y.vector() }.plan(&rig.target));
            x.expect(rig.gpu, "swap", |at| (y.get(at), 0.0));
            y.expect(rig.gpu, "swap", |at| (x.get(at), 0.0));
        }
    }
    let x = rig.poisoned(F32, [1; 3], Layout::DENSE);
    rig.run(Scal { n: 1, batch: 1, alpha: Scalar::ZERO, x: x.vector() }.plan(&rig.target));
    assert!(x.fetch(rig.gpu, "scal").get([0; 3]).is_nan(), "zero times NaN is NaN");
}

pub(crate) fn reductions(rig: &mut Rig) {
    for (n, batch, x_step, y_step) in VECTORS.into_iter().chain([(9001, 1, -1, 1), (0, 1, 1, 1)]) {
        for element in [F32, F16, BF16, F64, C32, C64] {
            let output = part(element).unwrap_or(element);
            let error = 8.0 * epsilon(scale_type(output));
            let x = rig.random(element, [n, 1, batch], Layout::spaced(x_step));
            let results = rig.poisoned(output, [batch, 1, 1], Layout::DENSE);
            let result = results.vector();
            rig.run(Nrm2 { n, batch, x: x.vector(), result }.plan(&rig.target));
            results.expect(rig.gpu, &format!("nrm2 of {n} {element:?}"), |[z, ..]| {
                let norm = (0..n).map(|i| x.get([i, 0, z]).norm_sqr()).sum::<f64>().sqrt();
                (norm.into(), error * norm * norm.max(1.0))
            });
            assert_eq!(rig.last.len(), if n > 8192 { 2 } else { 1 });
            if batch == 1 {
                rig.run(Asum { n, x: x.vector(), result }.plan(&rig.target));
                let sum: f64 = (0..n).map(|i| x.get([i, 0, 0]).l1_norm()).sum();
                results.expect(rig.gpu, "asum", |_| (sum.into(), 8.0 * error * sum));
            }
            let results = rig.poisoned(element, [batch, 1, 1], Layout::DENSE);
            let y = rig.random(element, [n, 1, batch], Layout::spaced(y_step));
            let (conjugates, result) = (x_step < 0, results.vector());
            let first = if conjugates { x.vector().conjugated() } else { x.vector() };
            rig.run(Dot { n, batch, x: first, y: y.vector(), result }.plan(&rig.target));
            results.expect(rig.gpu, &format!("dot of {n} {element:?}"), |[z, ..]| {
                let left = |i| if conjugates { x.get([i, 0, z]).conj() } else { x.get([i, 0, z]) };
                ((0..n).map(|i| left(i) * y.get([i, 0, z])).sum(), error * n as f64 / 4.0)
            });
        }
    }
    norms_at_the_limits(rig);
    extremes(rig);
}

/// Each extreme occurs twice, in different slices of the long vector, and a NaN comes before both.
fn extremes(rig: &mut Rig) {
    for (turn, element) in [F16, BF16, F32, F64, C32, C64].into_iter().enumerate() {
        let n: u64 = if turn % 5 == 0 { 13_000 } else { 700 };
        let mut x = Tensor::new(element, [n, 1, 1], Layout::spaced(1 + turn as i64 % 2));
        x.fill(|[i, ..]| match i {
            0 => f64::NAN.into(),
            _ if i == n / 2 || i == n - 2 => Complex64::new(-9.0, 9.0),
            _ if i == n / 2 + 257 || i == n - 1 => Complex64::new(0.5, -0.25),
            // As a complex number, it has the larger modulus and the smaller sum of parts.
            3 if part(element).is_some() => 15.0.into(),
            _ => (-2.0 - (i % 5) as f64).into(),
        });
        let x = x.upload(rig.gpu).vector();
        for (smallest, wanted) in [(false, n / 2 + 1), (true, n / 2 + 258)] {
            let (wide, bytes) = (smallest, if smallest { 8 } else { 4 });
            let result = rig.gpu.upload(vec![0xff; bytes]);
            rig.run(Extreme { n, x, smallest, result, wide }.plan(&rig.target));
            assert_eq!(rig.gpu.download(result), wanted.to_le_bytes()[..bytes], "{element:?}");
            assert_eq!(rig.last.len(), if n > 8192 { 2 } else { 1 });
        }
    }
}

fn norms_at_the_limits(rig: &mut Rig) {
    let mut norm = |element, values: [f64; 2]| {
        let x = rig.filled(element, [2, 1, 1], Layout::DENSE, |[i, ..]| values[i as usize]);
        let result = rig.poisoned(element, [1; 3], Layout::DENSE);
        rig.run(Nrm2 { n: 2, batch: 1, x: x.vector(), result: result.vector() }.plan(&rig.target));
        result.fetch(rig.gpu, "nrm2").get([0; 3]).re
    };
    // The last two pairs straddle the thresholds at which squares are scaled.
    let units =
        [(F32, 1e37), (F32, 1e-37), (F64, 1e307), (F64, 1e-307), (F64, 6e145), (F64, 4e-155)];
    for (element, unit) in units {
        let got = norm(element, [3.0 * unit, -4.0 * unit]) / unit;
        assert!((got - 5.0).abs() <= 20.0 * epsilon(element), "‖(3, -4)‖ at {unit:e} is {got}");
    }
    assert!(norm(F64, [1e300, f64::NAN]).is_nan());
    assert_eq!(norm(F64, [1.0, f64::NEG_INFINITY]), f64::INFINITY);
}

/// H must zero y1 and keep the weighted norm, and the weights must end in range.
pub(crate) fn rotations(rig: &mut Rig) {
    // d1, d2, x1, y1 and the flag that they give. The large and small weights are rescaled twice.
    let cases = [
        ([4.0, 1.0, 3.0, 2.0], 0.0),
        ([1.0, 4.0, 2.0, -3.0], 1.0),
        ([2.0, 3.0, 5.0, 0.0], -2.0),
        ([1e18, 2.0, 1.0, 3.0], -1.0),
        ([3e-18, 1e-17, 2.0, 7.0], -1.0),
        ([-1.0, 1.0, 1.0, 1.0], -1.0),
        ([1.0, -4.0, 1.0, 1.0], -1.0),
    ];
    for (element, (before, flag)) in [F32, F64].into_iter().flat_map(|t| cases.map(|c| (t, c))) {
        let value = |[i, ..]: [u64; 3]| before.get(i as usize).copied().unwrap_or(f64::NAN);
        let cells = rig.filled(element, [9, 1, 1], Layout::DENSE, value);
        let [d1, d2, x1, y1, param] = [0, 1, 2, 3, 4].map(|i| cells.address() + i * element.size());
        rig.run(Rotmg { element, d1, d2, x1, y1, param }.plan(&rig.target));

        let fetched = cells.fetch(rig.gpu, "rotmg");
        let after: [f64; 9] = std::array::from_fn(|i| fetched.get([i as u64, 0, 0]).re);
        let what = format!("rotmg of {before:?} in {element:?} gave {after:?}");
        let ([w1, w2, x, y], [d1, d2, x1, _, got_flag, stored @ ..]) = (before, after);
        let implied = match flag {
            0.0 => [Some(1.0), None, None, Some(1.0)],
            1.0 => [None, Some(-1.0), Some(1.0), None],
            -2.0 => [1.0, 0.0, 0.0, 1.0].map(Some),
            _ => [None; 4],
        };
        assert_eq!(got_flag, flag, "{what}");
        assert_eq!(stored.map(f64::is_nan), implied.map(|entry| entry.is_some()), "{what}");
        if w1 < 0.0 || w2 < 0.0 {
            assert_eq!((&after[..3], stored), (&[0.0; 3][..], [0.0; 4]), "{what}");
            continue;
        }
        let [h11, h21, h12, h22] = std::array::from_fn(|i| implied[i].unwrap_or(stored[i]));
        let equal = [
            (h11 * x + h12 * y, x1),
            (h21 * x, -h22 * y),
            (d1 * h11 * h11 + d2 * h21 * h21, w1),
            (d1 * h12 * h12 + d2 * h22 * h22, w2),
        ];
        let close = |(a, b): (f64, f64)| (a - b).abs() <= 16.0 * epsilon(element) * b.abs();
        assert!(equal.into_iter().all(close), "{what}");
        assert!([d1, d2].iter().all(|weight| weight.log2().abs() < 24.0), "{what}");
    }
}
