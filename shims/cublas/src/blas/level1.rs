//! Level 1. No argument is refused here: a size or increment that makes no sense means no work.

use shimforge_kernels::{Asum, Axpy, Dot, Extreme, Matrix, Scal, VectorCopy, VectorSwap};

pub use super::norm::nrm2;
use super::rotation::{self, Vectors};
use super::{dispatch, factor_of};
use crate::backend::rocblas::Form;
use shimforge_common::hip;
use crate::backend::rocblas::Arguments;
use crate::handle::State;
use crate::pointer::{Ptr, ensure_non_null};
use crate::session::Session;
use crate::status::{Outcome, Result, Route};
use crate::types::Type;

/// The result of a reduction over nothing.
pub(super) fn zero(handle: &State, result: Ptr, bytes: usize) -> Outcome {
    if !handle.device_scalars() {
        return result.write_host_bytes(&[0; 16][..bytes]).map(|()| Route::Host);
    }
    ensure_non_null(&[result])?;
    let session = handle.session()?;
    // SAFETY: in this pointer mode the result is on the device, and `bytes` is the size of its type.
    unsafe { hip::fill(result.on_device(), 0, bytes, session.context.stream) }.map(|()| Route::Hip)
}

/// Where a vector's first element is. With a negative increment, that is the far end.
pub(super) fn first_element(x: Ptr, ty: Type, n: i64, increment: i64) -> Ptr {
    x.offset((1 - n).wrapping_mul(increment.min(0)).wrapping_mul(ty.size()))
}

/// A vector as an n × 1 matrix.
pub(super) fn column(x: Ptr, ty: Type, n: i64, increment: i64) -> Result<Matrix> {
    let first = first_element(x, ty, n, increment).address();
    Ok(Matrix::with_strides(first, ty.own()?, increment, 0))
}

pub fn asum(handle: &State, form: &Form, n: i64, x: Ptr, incx: i64, result: Ptr) -> Outcome {
    if n <= 0 || incx <= 0 {
        return zero(handle, result, form.ty.real().size() as usize);
    }
    dispatch(handle, form, false, (n, x, incx, result), |session| {
        ensure_non_null(&[x, result])?;
        let real = form.ty.real();
        session.deliver(result, real.size(), |session, result| {
            let (x, result) = (form.ty.vector(x, incx)?, real.vector(result, 1)?);
            session.launch(&Asum { n: n as u64, x, result }.plan(&session.device.target)?)
        })
    })
}

/// `iamax` if `largest`, and otherwise `iamin`. The index has `width` bytes, so the caller's form
/// decides rocBLAS's.
pub fn index(
    handle: &State, (form, largest, width): (&Form, bool, usize),
    n: i64, x: Ptr, incx: i64, result: Ptr,
) -> Outcome {
    if n <= 0 || incx <= 0 {
        return zero(handle, result, width);
    }
    let mut session = handle.session()?;
    // rocBLAS does not search 16-bit elements.
    if !(form.ty.is_half() || session.takes_own()) {
        return session.with_rocblas(|rocblas| (n, x, incx, result).call(form, width == 8, rocblas));
    }
    ensure_non_null(&[x, result])?;
    session.deliver(result, width as i64, |session, result| {
        let (x, result) = (form.ty.vector(x, incx)?, result.address());
        let search = Extreme { n: n as u64, x, smallest: !largest, result, wide: width == 8 };
        session.launch(&search.plan(&session.device.target)?)
    })
}

/// With `conjugate`, `dotc`.
pub fn dot(
    handle: &State, (form, conjugate): (&Form, bool),
    n: i64, x: Ptr, incx: i64, y: Ptr, incy: i64, result: Ptr,
) -> Outcome {
    let ty = form.ty;
    if n <= 0 {
        return zero(handle, result, ty.size() as usize);
    }
    ensure_non_null(&[x, y, result])?;
    let mut session = handle.session()?;
    if session.takes_own() {
        return session.deliver(result, ty.size(), |session, result| {
            let (x, y, result) = (ty.vector(x, incx)?, ty.vector(y, incy)?, ty.vector(result, 1)?);
            let x = if conjugate { x.conjugated() } else { x };
            let dot = Dot { n: n as u64, batch: 1, x, y, result };
            session.launch(&dot.plan(&session.device.target)?)
        });
    }
    if ty.is_half() {
        let (ty, execution) = (ty.rocblas(), Type::F32.rocblas());
        return session.rocblas(form, (n, x, ty, incx, y, ty, incy, result, ty, execution));
    }
    session.rocblas(form, (n, x, incx, y, incy, result))
}

/// The form's `output` is the type of x, and its `ty` that of alpha.
pub fn scal(handle: &State, form: &Form, n: i64, alpha: Ptr, x: Ptr, incx: i64) -> Outcome {
    if n <= 0 || incx <= 0 {
        return Ok(Route::Host);
    }
    ensure_non_null(&[alpha, x])?;
    let (mut session, element) = (handle.session()?, form.output);
    let own = session.try_own(false, |target| {
        let alpha = form.ty.scalar(alpha, handle.device_scalars())?;
        // A real alpha scales the two parts of a complex vector as a batch of two.
        let (x, batch) = match element.is_complex() && !form.ty.is_complex() {
            true => (element.real().vector(x, incx.wrapping_mul(2))?.strided(1), 2),
            false => (element.vector(x, incx)?, 1),
        };
        Ok(Scal { n: n as u64, batch, alpha, x }.plan(target)?)
    });
    own.unwrap_or_else(|| match element.is_half() {
        true => {
            let (alpha_type, execution) = (form.ty.rocblas(), Type::F32.rocblas());
            session.rocblas(form, (n, alpha, alpha_type, x, element.rocblas(), incx, execution))
        }
        false => session.rocblas(form, (n, alpha, x, incx)),
    })
}

/// The form's `output` is the type of the vectors, and its `ty` that of alpha.
pub fn axpy(
    handle: &State, form: &Form, n: i64, alpha: Ptr, x: Ptr, incx: i64, y: Ptr, incy: i64,
) -> Outcome {
    if n <= 0 {
        return Ok(Route::Host);
    }
    let (mut session, element) = (handle.session()?, form.output);
    let own = session.try_own(false, |target| {
        let alpha = factor_of(&[x], form.ty.scalar(alpha, handle.device_scalars())?)?;
        ensure_non_null(&[y])?;
        let (x, y) = (element.vector(x, incx)?, element.vector(y, incy)?);
        Ok(Axpy { n: n as u64, batch: 1, alpha, x, y }.plan(target)?)
    });
    own.unwrap_or_else(|| match element.is_half() {
        true => {
            let [alpha_type, ty, execution] = [form.ty, element, Type::F32].map(Type::rocblas);
            session.rocblas(form, (n, alpha, alpha_type, x, ty, incx, y, ty, incy, execution))
        }
        false => session.rocblas(form, (n, alpha, x, incx, y, incy)),
    })
}

fn copy_with_own(
    session: &mut Session, ty: Type, n: i64, (x, incx): (Ptr, i64), (y, incy): (Ptr, i64),
) -> Outcome {
    ensure_non_null(&[x, y])?;
    let (x, y) = (ty.vector(x, incx)?, ty.vector(y, incy)?);
    session.launch(&VectorCopy { n: n as u64, batch: 1, x, y }.plan(&session.device.target)?)
}

/// rocBLAS has no copy or swap of 16-bit elements.
fn moves_with_own(session: &mut Session, form: &Form) -> bool {
    form.output.is_half() || session.takes_own()
}

pub fn copy(handle: &State, form: &Form, n: i64, x: Ptr, incx: i64, y: Ptr, incy: i64) -> Outcome {
    if n <= 0 {
        return Ok(Route::Host);
    }
    let mut session = handle.session()?;
    if moves_with_own(&mut session, form) {
        return copy_with_own(&mut session, form.output, n, (x, incx), (y, incy));
    }
    session.rocblas(form, (n, x, incx, y, incy))
}

pub fn swap(handle: &State, form: &Form, n: i64, x: Ptr, incx: i64, y: Ptr, incy: i64) -> Outcome {
    if n <= 0 {
        return Ok(Route::Host);
    }
    let (mut session, ty) = (handle.session()?, form.output);
    if !moves_with_own(&mut session, form) {
        return session.rocblas(form, (n, x, incx, y, incy));
    }
    ensure_non_null(&[x, y])?;
    let swap = VectorSwap { n: n as u64, x: ty.vector(x, incx)?, y: ty.vector(y, incy)? };
    session.launch(&swap.plan(&session.device.target)?)
}

/// The form's `output` is the type of the vectors, and its `ty` that of the sine.
pub fn rot(
    handle: &State, form: &Form, n: i64, x: Ptr, incx: i64, y: Ptr, incy: i64, c: Ptr, s: Ptr,
) -> Outcome {
    let vectors = Vectors { ty: form.output, n, x: (x, incx), y: (y, incy) };
    let arguments = (n, x, incx, y, incy, c, s);
    dispatch(handle, form, n <= 0, arguments, |session| vectors.rot(session, c, s, form.ty))
}

pub fn rotm(
    handle: &State, form: &Form, n: i64, x: Ptr, incx: i64, y: Ptr, incy: i64, param: Ptr,
) -> Outcome {
    let vectors = Vectors { ty: form.ty, n, x: (x, incx), y: (y, incy) };
    let arguments = (n, x, incx, y, incy, param);
    dispatch(handle, form, n <= 0, arguments, |session| vectors.rotm(session, param))
}

pub fn rotg(handle: &State, form: &Form, a: Ptr, b: Ptr, c: Ptr, s: Ptr) -> Outcome {
    let mut session = handle.session()?;
    // Scalars on the host need no kernel.
    if session.takes_own() || (session.prefers_own() && !handle.device_scalars()) {
        return rotation::rotg(&mut session, form.ty, [a, b, c, s]);
    }
    session.rocblas(form, (a, b, c, s))
}
