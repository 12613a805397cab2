//! `rotmg`, on the host or in our kernel: rocBLAS's loses part of the matrix if it rescales twice.

use shimforge_kernels::Rotmg;

use crate::backend::rocblas::Form;
use crate::handle::State;
use crate::pointer::{Ptr, ensure_non_null};
use crate::status::{Outcome, Route};

/// The weights are kept between this and its reciprocal, in steps of its square root.
const LIMIT: f64 = 4096.0 * 4096.0;

/// Updates `[d1, d2, x1]`, and gives the flag and those entries of `[h11, h21, h12, h22]` that it needs.
fn rotate([d1, d2, x1]: &mut [f64; 3], y1: f64, param: &mut [Option<f64>; 5]) {
    let (p1, p2) = (*d1 * *x1, *d2 * y1);
    let (q1, q2) = (p1 * *x1, p2 * y1);
    if *d1 >= 0.0 && p2 == 0.0 {
        param[0] = Some(-2.0);
        return;
    }
    let x_is_larger = q1.abs() > q2.abs();
    let mut h =
        if x_is_larger { [1.0, -y1 / *x1, p2 / p1, 1.0] } else { [p1 / p2, -1.0, 1.0, *x1 / y1] };
    let determinant = h[0] * h[3] - h[1] * h[2];
    if *d1 < 0.0 || determinant <= 0.0 || (!x_is_larger && q2 < 0.0) {
        ([*d1, *d2, *x1], *param) = ([0.0; 3], [-1.0, 0.0, 0.0, 0.0, 0.0].map(Some));
        return;
    }
    let (mut flag, mut stored): (f64, &[usize]) =
        if x_is_larger { (0.0, &[1, 2]) } else { (1.0, &[0, 3]) };
    let (first, second, x) = if x_is_larger { (*d1, *d2, *x1) } else { (*d2, *d1, y1) };
    [*d1, *d2, *x1] = [first / determinant, second / determinant, x * determinant];

    for (row, weight) in [d1, d2].into_iter().enumerate() {
        while weight.is_normal() && (weight.abs() <= LIMIT.recip() || weight.abs() >= LIMIT) {
            let step = if weight.abs() < 1.0 { LIMIT.recip() } else { LIMIT }.sqrt();
            *weight /= step * step;
            (h[row], h[row + 2]) = (h[row] * step, h[row + 2] * step);
            *x1 *= if row == 0 { step } else { 1.0 };
            (flag, stored) = (-1.0, &[0, 1, 2, 3]);
        }
    }
    param[0] = Some(flag);
    stored.iter().for_each(|&entry| param[entry + 1] = Some(h[entry]));
}

pub fn rotmg(
    handle: &State,
    form: &Form,
    d1: Ptr,
    d2: Ptr,
    x1: Ptr,
    y1: Ptr,
    param: Ptr,
) -> Outcome {
    ensure_non_null(&[d1, d2, x1, y1, param])?;
    let ty = form.ty;
    if handle.device_scalars() {
        let mut session = handle.session()?;
        let own = session.try_own(true, |target| {
            let [d1, d2, x1, y1, param] = [d1, d2, x1, y1, param].map(Ptr::address);
            Ok(Rotmg { element: ty.own()?, d1, d2, x1, y1, param }.plan(target)?)
        });
        return own.unwrap_or_else(|| session.rocblas(form, (d1, d2, x1, y1, param)));
    }
    let read = |from: Ptr| ty.read(from).map(|[value, _]| value);
    // An entry that the flag implies is left as it was.
    let (mut state, mut entries) = ([read(d1)?, read(d2)?, read(x1)?], [None; 5]);
    rotate(&mut state, read(y1)?, &mut entries);
    let places = (0..).map(|index| param.offset(index * ty.size()));
    for (to, value) in [d1, d2, x1].into_iter().zip(state.map(Some)).chain(places.zip(entries)) {
        let Some(value) = value else { continue };
        ty.write(to, [value, 0.0])?;
    }
    Ok(Route::Host)
}
