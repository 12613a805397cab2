//! Plane rotations.

use num_complex::Complex64;
use shimforge_kernels::Type::{BF16, C32, C64, F16, F32, F64};
use shimforge_kernels::{Rot, Rotation, Rotg, Type};

use super::Rig;
use super::tensor::{Layout, Tensor, epsilon, part, scale_type};

/// `h` is `[h11, h21, h12, h22]`.
fn check(rig: &mut Rig, element: Type, n: u64, rotation: Rotation, h: [Complex64; 4]) {
    let [x, y] = [-2, 1].map(|step| rig.random(element, [n, 1, 1], Layout::spaced(step)));
    rig.run(Rot { n, x: x.vector(), y: y.vector(), rotation }.plan(&rig.target));
    for (row, result) in [&x, &y].into_iter().enumerate() {
        result.expect(rig.gpu, &format!("{rotation:?} in {element:?}"), |at| {
            (h[row] * x.get(at) + h[row + 2] * y.get(at), 16.0 * epsilon(scale_type(element)))
        });
    }
}

pub(crate) fn rotations(rig: &mut Rig) {
    for (turn, element) in [F32, F64, F16, BF16, C32, C64].into_iter().enumerate() {
        let (real, c) = (part(element).unwrap_or(element), Complex64::from(0.75));
        for (n, sine_type, on_device) in
            [(300, element, turn % 2 == 0), (5, real, turn != 0), (1, element, turn % 2 == 1)]
        {
            let s = Complex64::new(-0.5, if sine_type == real { 0.0 } else { 0.25 });
            let (cosine, sine) =
                (rig.scalar(c, real, on_device), rig.scalar(s, sine_type, on_device));
            check(rig, element, n, Rotation::Givens { cosine, sine }, [c, -s.conj(), s, c]);
        }
        if real != element {
            continue;
        }
        let entries @ [h11, h21, h12, h22] = [0.5, -0.25, 1.5, 2.0];
        check(rig, element, 40, Rotation::Entries(entries), entries.map(Into::into));
        // The entries that a flag implies hold NaN.
        let nan = f64::NAN;
        for (param, h) in [
            ([-1.0, h11, h21, h12, h22], entries),
            ([0.0, nan, h21, h12, nan], [1.0, h21, h12, 1.0]),
            ([1.0, h11, nan, nan, h22], [h11, -1.0, 1.0, h22]),
            ([-2.0, nan, nan, nan, nan], [1.0, 0.0, 0.0, 1.0]),
        ] {
            let param = rig.filled(element, [5, 1, 1], Layout::DENSE, |[i, ..]| param[i as usize]);
            check(rig, element, 3, Rotation::Parameters(param.address()), h.map(Into::into));
        }
    }
}

/// The rotation must be unitary and take (a, b) to (r, 0), also where the squares leave the range.
pub(crate) fn constructions(rig: &mut Rig) {
    for (element, unit) in [(F32, 1e-30), (F64, 1e300), (C32, 1e30), (C64, 1e-300)] {
        let is_real = part(element).is_none();
        // a, b, and for real types r and z.
        for [a, b, r, z] in
            [[3.0, -4.0, -5.0, -5.0 / 3.0], [-4.0, 3.0, -5.0, -0.6], [0.0, 2.0, 2.0, 1.0]]
        {
            let phases = if is_real { [1.0.into(); 2] } else { [0.5, -2.0].map(Complex64::cis) };
            let given = [a * phases[0], b * phases[1]];
            let mut cells = Tensor::new(element, [4, 1, 1], Layout::DENSE);
            cells.fill(|[i, ..]| given.get(i as usize).map_or(0.0.into(), |x| x * unit));
            let cells = cells.upload(rig.gpu);
            let [a, b, cosine, sine] = [0, 1, 2, 3].map(|i| cells.address() + i * element.size());
            rig.run(Rotg { element, a, b, cosine, sine }.plan(&rig.target));

            let after = cells.fetch(rig.gpu, "rotg");
            let [got_r, got_z, c, s] = [0, 1, 2, 3].map(|i| after.get([i, 0, 0]));
            let equal = [
                (c * given[0] + s * given[1], got_r / unit),
                (c * given[1], s.conj() * given[0]),
                (c * c + s * s.conj(), 1.0.into()),
                if is_real { (got_r / unit, r.into()) } else { (c, c.norm().into()) },
                if is_real { (got_z, z.into()) } else { (got_z / unit, given[1]) },
            ];
            let close = |(x, y): &(Complex64, Complex64)| (x - y).norm() <= 32.0 * epsilon(element);
            assert!(equal.iter().all(close), "rotg of {given:?} in {element:?}: {equal:?}");
        }
    }
}
