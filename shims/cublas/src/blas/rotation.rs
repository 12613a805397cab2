//! Our route for `rot`, `rotm` and `rotg`.

use shimforge_kernels::{Rot, Rotation, Rotg};

use crate::pointer::{Ptr, ensure_non_null};
use crate::session::Session;
use crate::status::{Outcome, Route};
use crate::types::Type;

/// The arguments of `rot` and `rotm` that describe the vectors.
#[derive(Clone, Copy)]
pub(super) struct Vectors {
    pub ty: Type,
    pub n: i64,
    pub x: (Ptr, i64),
    pub y: (Ptr, i64),
}

impl Vectors {
    /// The cosine is real, and the sine has the type `sine_type`.
    pub(super) fn rot(self, session: &mut Session, c: Ptr, s: Ptr, sine_type: Type) -> Outcome {
        let on_device = session.context.device_scalars;
        let cosine = sine_type.real().scalar(c, on_device)?;
        self.rotate(session, Rotation::Givens { cosine, sine: sine_type.scalar(s, on_device)? })
    }

    pub(super) fn rotm(self, session: &mut Session, param: Ptr) -> Outcome {
        ensure_non_null(&[param])?;
        if session.context.device_scalars {
            return self.rotate(session, Rotation::Parameters(param.address()));
        }
        let at = |index: i64| self.ty.read(param.offset(index * self.ty.size())).map(|[re, _]| re);
        let entries = match at(0)? {
            -2.0 => return Ok(Route::Host),
            0.0 => [1.0, at(2)?, at(3)?, 1.0],
            flag if flag > 0.0 => [at(1)?, -1.0, 1.0, at(4)?],
            _ => [at(1)?, at(2)?, at(3)?, at(4)?],
        };
        self.rotate(session, Rotation::Entries(entries))
    }

    fn rotate(self, session: &mut Session, rotation: Rotation) -> Outcome {
        let Self { ty, n, x: (x, incx), y: (y, incy) } = self;
        ensure_non_null(&[x, y])?;
        let rot = Rot { n: n as u64, x: ty.vector(x, incx)?, y: ty.vector(y, incy)?, rotation };
        session.launch(&rot.plan(&session.device.target)?)
    }
}

pub(super) fn rotg(session: &mut Session, ty: Type, operands: [Ptr; 4]) -> Outcome {
    ensure_non_null(&operands)?;
    if session.context.device_scalars {
        let [a, b, cosine, sine] = operands.map(Ptr::address);
        let rotg = Rotg { element: ty.own()?, a, b, cosine, sine };
        return session.launch(&rotg.plan(&session.device.target)?);
    }
    let [a, b, c, s] = operands;
    let (first, second) = (ty.read(a)?, ty.read(b)?);
    let (r, cosine, sine) = match ty.is_complex() {
        true => complex_rotation(first, second),
        false => {
            let [r, z, cosine, sine] = real_rotation(first[0], second[0]);
            ty.write(b, [z, 0.0])?;
            ([r, 0.0], cosine, [sine, 0.0])
        }
    };
    ty.write(a, r)?;
    ty.real().write(c, [cosine, 0.0])?;
    ty.write(s, sine).map(|()| Route::Host)
}

/// r, the number z from which the rotation can be rebuilt, the cosine and the sine.
fn real_rotation(a: f64, b: f64) -> [f64; 4] {
    let a_is_larger = a.abs() > b.abs();
    let r = a.hypot(b).copysign(if a_is_larger { a } else { b });
    if r == 0.0 {
        return [0.0, 0.0, 1.0, 0.0];
    }
    let (cosine, sine) = (a / r, b / r);
    let z = if a_is_larger { sine } else if cosine == 0.0 { 1.0 } else { cosine.recip() };
    [r, z, cosine, sine]
}

/// r, the cosine and the sine.
fn complex_rotation(a: [f64; 2], b: [f64; 2]) -> ([f64; 2], f64, [f64; 2]) {
    let size = a[0].hypot(a[1]);
    if size == 0.0 {
        return (b, 0.0, [1.0, 0.0]);
    }
    let norm = size.hypot(b[0].hypot(b[1]));
    let (phase @ [p, q], [x, y]) = (a.map(|part| part / size), b.map(|part| part / norm));
    (phase.map(|part| part * norm), size / norm, [p * x + q * y, q * x - p * y])
}
