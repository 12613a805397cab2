//! `nrm2`. Our kernel comes first: rocBLAS squares without scaling, and so overflows at 1e19.

use half::{bf16, f16};
use shimforge_kernels::Nrm2;

use super::level1::zero;
use crate::backend::rocblas::Form;
use shimforge_common::hip::{self, capture};
use crate::handle::State;
use crate::pointer::{Ptr, Stream, ensure_non_null};
use crate::session::Session;
use crate::status::{Outcome, Result, Route, ensure_supported};
use crate::types::{ScalarBytes, Type};

/// How much of a vector comes to the host at once.
const PIECE_BYTES: i64 = 1 << 20;

pub fn nrm2(handle: &State, form: &Form, n: i64, x: Ptr, incx: i64, result: Ptr) -> Outcome {
    let real = form.ty.real();
    if n <= 0 || incx <= 0 {
        return zero(handle, result, real.size() as usize);
    }
    ensure_non_null(&[x, result])?;
    let mut session = handle.session()?;
    if session.device.kernels().is_err() {
        return on_rocblas(&mut session, form, n, (x, incx), result);
    }
    session.deliver(result, real.size(), |session, result| {
        let (x, result) = (form.ty.vector(x, incx)?, real.vector(result, 1)?);
        session.launch(&Nrm2 { n: n as u64, batch: 1, x, result }.plan(&session.device.target)?)
    })
}

/// Waits for rocBLAS's answer, and sums again on the host if its squares may have left their range.
fn on_rocblas(
    session: &mut Session, form: &Form, n: i64, (x, incx): (Ptr, i64), result: Ptr,
) -> Outcome {
    let (real, stream) = (form.ty.real(), session.context.stream);
    let reason = "under capture, nrm2 needs kernels of ours for the GPU";
    ensure_supported(!capture::is_capturing(stream), reason)?;
    let on_device = std::mem::replace(&mut session.context.device_scalars, false);
    let mut norm = ScalarBytes::default();
    // SAFETY: `norm` holds a scalar of any type, and rocBLAS waits to write a result on the host.
    let to = unsafe { Ptr::of_mut(&mut norm) };
    if real.is_half() {
        let (ty, execution) = (real.rocblas(), Type::F32.rocblas());
        session.rocblas(form, (n, x, ty, incx, to, ty, execution))?;
    } else {
        session.rocblas(form, (n, x, incx, to))?;
    }
    // Each square can lose up to the least normal number, which must not show in their sum.
    let least_square = match real {
        Type::F64 => f64::MIN_POSITIVE / f64::EPSILON,
        _ => f64::from(f32::MIN_POSITIVE / f32::EPSILON),
    };
    let [answer, _] = real.read(to)?;
    if !answer.is_finite() || answer < (least_square * n as f64).sqrt() {
        let exact = on_host(form.ty, n, (x, incx), stream)?;
        norm = match real {
            Type::F16 => [f16::from_f64(exact).to_bits().into(), 0],
            Type::BF16 => [bf16::from_f64(exact).to_bits().into(), 0],
            _ => real.encode([exact, 0.0]),
        };
    }
    let bytes = &norm[0].to_le_bytes()[..real.size() as usize];
    if on_device {
        // SAFETY: in this pointer mode the result is on the device, and has the type `real`.
        unsafe { hip::upload(result.on_device(), bytes, stream) }?;
    } else {
        result.write_host_bytes(bytes)?;
    }
    Ok(Route::Rocblas)
}

fn on_host(ty: Type, n: i64, (x, incx): (Ptr, i64), stream: Stream) -> Result<f64> {
    let step = incx.saturating_mul(ty.size());
    let most = (PIECE_BYTES / step).clamp(1, n);
    let span = |count: i64| ((count - 1) * step + ty.size()) as usize;
    let (mut piece, mut norm) = (vec![0_u8; span(most)], 0_f64);
    for first in (0..n).step_by(most as usize) {
        let count = most.min(n - first);
        let from = x.offset(first.wrapping_mul(step));
        // SAFETY: the span lies within the `n` elements that the application promised.
        unsafe { hip::download(&mut piece[..span(count)], from.on_device(), stream) }?;
        // SAFETY: the loop below reads only the elements that were just copied.
        let copied = unsafe { Ptr::of_mut(&mut piece[..]) };
        for index in 0..count {
            let [re, im] = ty.read(copied.offset(index * step))?;
            // `hypot` would let an infinity hide it.
            if re.is_nan() || im.is_nan() {
                return Ok(f64::NAN);
            }
            norm = norm.hypot(re.hypot(im));
        }
    }
    Ok(norm)
}
