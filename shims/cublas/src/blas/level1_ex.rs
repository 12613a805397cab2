//! Level 1 with the types as arguments. Each routine picks a form, and goes on as the typed one.

use shimforge_kernels::{Scalar, Transform};

use super::dispatch;
use super::level1::{self, column};
use super::rotation::Vectors;
use crate::batch::in_parts_of;
use crate::handle::State;
use crate::pointer::{Ptr, ensure_non_null};
use crate::session::Session;
use crate::status::{Error, Outcome, Result, Route};
use crate::types::{DataType, Type, Type::*};
use crate::{form, settings};

// For types that a routine lacks, the older routines of cuBLAS return one status and the newer
// another.
const INVALID: Error = Error::invalid("this routine lacks these types");
const UNSUPPORTED: Error = Error::unsupported("this routine lacks these types");

fn parse<const N: usize>(types: [DataType; N], refusal: Error) -> Result<[Type; N]> {
    let mut parsed = [F32; N];
    for (slot, ty) in parsed.iter_mut().zip(types) {
        *slot = Type::parse(ty).map_err(|_| refusal)?;
    }
    Ok(parsed)
}

fn convert(session: &mut Session, n: i64, from: (Ptr, Type, i64), to: (Ptr, Type, i64)) -> Outcome {
    ensure_non_null(&[from.0, to.0])?;
    let (a, d) = (column(from.0, from.1, n, from.2)?, column(to.0, to.1, n, to.2)?);
    let (alpha, beta) = (Scalar::ONE, Scalar::ZERO);
    let transform = Transform { m: n as u64, n: 1, batch: 1, alpha, a, beta, b: None, d };
    session.launch(&transform.plan(&session.device.target)?)
}

pub fn nrm2(
    handle: &State, (): (), n: i64, x: Ptr, x_type: DataType, incx: i64,
    result: Ptr, result_type: DataType, execution: DataType,
) -> Outcome {
    let form = match parse([x_type, result_type, execution], INVALID)? {
        [F16, F16, F32] => form!(F16, rocblas_nrm2_ex),
        [BF16, BF16, F32] => form!(BF16, rocblas_nrm2_ex),
        [F32, F32, F32] => form!(F32, rocblas_snrm2),
        [F64, F64, F64] => form!(F64, rocblas_dnrm2),
        [C32, F32, F32 | C32] => form!(C32, rocblas_scnrm2),
        [C64, F64, F64 | C64] => form!(C64, rocblas_dznrm2),
        _ => return Err(INVALID),
    };
    level1::nrm2(handle, form, n, x, incx, result)
}

pub fn asum(
    handle: &State, (): (), n: i64, x: Ptr, x_type: DataType, incx: i64,
    result: Ptr, result_type: DataType, execution: DataType,
) -> Outcome {
    let form = match parse([x_type, result_type, execution], UNSUPPORTED)? {
        [F32, F32, F32] => form!(F32, rocblas_sasum),
        [F64, F64, F64] => form!(F64, rocblas_dasum),
        [C32, F32, C32] => form!(C32, rocblas_scasum),
        [C64, F64, C64] => form!(C64, rocblas_dzasum),
        _ => return Err(UNSUPPORTED),
    };
    level1::asum(handle, form, n, x, incx, result)
}

/// `IamaxEx` if `largest`, and otherwise `IaminEx`.
pub fn index(
    handle: &State, (largest, width): (bool, usize),
    n: i64, x: Ptr, x_type: DataType, incx: i64, result: Ptr,
) -> Outcome {
    let forms = match parse([x_type], UNSUPPORTED)? {
        [F16] => [form!(F16, rocblas_isamin), form!(F16, rocblas_isamax)],
        [BF16] => [form!(BF16, rocblas_isamin), form!(BF16, rocblas_isamax)],
        [F32] => [form!(F32, rocblas_isamin), form!(F32, rocblas_isamax)],
        [F64] => [form!(F64, rocblas_idamin), form!(F64, rocblas_idamax)],
        [C32] => [form!(C32, rocblas_icamin), form!(C32, rocblas_icamax)],
        [C64] => [form!(C64, rocblas_izamin), form!(C64, rocblas_izamax)],
        _ => return Err(UNSUPPORTED),
    };
    level1::index(handle, (forms[usize::from(largest)], largest, width), n, x, incx, result)
}

pub fn dot(
    handle: &State, conjugate: bool, n: i64, x: Ptr, x_type: DataType, incx: i64,
    y: Ptr, y_type: DataType, incy: i64, result: Ptr, result_type: DataType, execution: DataType,
) -> Outcome {
    let form = match (parse([x_type, y_type, result_type, execution], INVALID)?, conjugate) {
        ([F16, F16, F16, F32], _) => form!(F16, rocblas_dot_ex),
        ([BF16, BF16, BF16, F32], _) => form!(BF16, rocblas_dot_ex),
        ([F32, F32, F32, F32], _) => form!(F32, rocblas_sdot),
        ([F64, F64, F64, F64], _) => form!(F64, rocblas_ddot),
        ([C32, C32, C32, C32], false) => form!(C32, rocblas_cdotu),
        ([C32, C32, C32, C32], true) => form!(C32, rocblas_cdotc),
        ([C64, C64, C64, C64], false) => form!(C64, rocblas_zdotu),
        ([C64, C64, C64, C64], true) => form!(C64, rocblas_zdotc),
        _ => return Err(INVALID),
    };
    level1::dot(handle, (form, conjugate), n, x, incx, y, incy, result)
}

pub fn scal(
    handle: &State, (): (), n: i64, alpha: Ptr, alpha_type: DataType,
    x: Ptr, x_type: DataType, incx: i64, execution: DataType,
) -> Outcome {
    let form = match parse([alpha_type, x_type, execution], INVALID)? {
        [F32, F16, F32] => form!(F32 -> F16, rocblas_scal_ex),
        [F32, BF16, F32] => form!(F32 -> BF16, rocblas_scal_ex),
        [F32, F32, F32] => form!(F32, rocblas_sscal),
        [F64, F64, F64] => form!(F64, rocblas_dscal),
        [C32, C32, C32] => form!(C32, rocblas_cscal),
        [C64, C64, C64] => form!(C64, rocblas_zscal),
        [F32, C32, C32] => form!(F32 -> C32, rocblas_csscal),
        [F64, C64, C64] => form!(F64 -> C64, rocblas_zdscal),
        _ => return Err(INVALID),
    };
    level1::scal(handle, form, n, alpha, x, incx)
}

pub fn axpy(
    handle: &State, (): (), n: i64, alpha: Ptr, alpha_type: DataType,
    x: Ptr, x_type: DataType, incx: i64, y: Ptr, y_type: DataType, incy: i64, execution: DataType,
) -> Outcome {
    let form = match parse([alpha_type, x_type, y_type, execution], INVALID)? {
        [F32, F16, F16, F32] => form!(F32 -> F16, rocblas_axpy_ex),
        [F32, BF16, BF16, F32] => form!(F32 -> BF16, rocblas_axpy_ex),
        [F32, F32, F32, F32] => form!(F32, rocblas_saxpy),
        [F64, F64, F64, F64] => form!(F64, rocblas_daxpy),
        [C32, C32, C32, C32] => form!(C32, rocblas_caxpy),
        [C64, C64, C64, C64] => form!(C64, rocblas_zaxpy),
        _ => return Err(INVALID),
    };
    level1::axpy(handle, form, n, alpha, x, incx, y, incy)
}

pub fn copy(
    handle: &State, (): (),
    n: i64, x: Ptr, x_type: DataType, incx: i64, y: Ptr, y_type: DataType, incy: i64,
) -> Outcome {
    let form = match parse([x_type, y_type], UNSUPPORTED)? {
        [F16, F16] | [BF16, BF16] => form!(F32 -> F16, rocblas_scopy),
        [F32, F32] => form!(F32, rocblas_scopy),
        [F64, F64] => form!(F64, rocblas_dcopy),
        [C32, C32] => form!(C32, rocblas_ccopy),
        [C64, C64] => form!(C64, rocblas_zcopy),
        _ => return Err(UNSUPPORTED),
    };
    level1::copy(handle, form, n, x, incx, y, incy)
}

pub fn swap(
    handle: &State, (): (),
    n: i64, x: Ptr, x_type: DataType, incx: i64, y: Ptr, y_type: DataType, incy: i64,
) -> Outcome {
    let form = match parse([x_type, y_type], UNSUPPORTED)? {
        [F16, F16] | [BF16, BF16] => form!(F32 -> F16, rocblas_sswap),
        [F32, F32] => form!(F32, rocblas_sswap),
        [F64, F64] => form!(F64, rocblas_dswap),
        [C32, C32] => form!(C32, rocblas_cswap),
        [C64, C64] => form!(C64, rocblas_zswap),
        _ => return Err(UNSUPPORTED),
    };
    level1::swap(handle, form, n, x, incx, y, incy)
}

pub fn rot(
    handle: &State, (): (), n: i64, x: Ptr, x_type: DataType, incx: i64,
    y: Ptr, y_type: DataType, incy: i64, c: Ptr, s: Ptr, cs_type: DataType, execution: DataType,
) -> Outcome {
    let types = parse([x_type, y_type, cs_type, execution], UNSUPPORTED)?;
    let [vector, other, cs, execution] = types;
    if vector != other || execution != vector.accumulator() || ![vector, vector.real()].contains(&cs)
        || !matches!(vector, F16 | BF16 | F32 | F64 | C32 | C64)
    {
        return Err(UNSUPPORTED);
    }
    let vectors = Vectors { ty: vector, n, x: (x, incx), y: (y, incy) };
    let own = |session: &mut Session| vectors.rot(session, c, s, cs);
    let [vector, _, cs, execution] = types.map(Type::rocblas);
    let arguments = (n, x, vector, incx, y, vector, incy, c, s, cs, execution);
    dispatch(handle, form!(F32, rocblas_rot_ex), n <= 0, arguments, own)
}

pub fn rotm(
    handle: &State, (): (), n: i64, x: Ptr, x_type: DataType, incx: i64,
    y: Ptr, y_type: DataType, incy: i64, param: Ptr, param_type: DataType, execution: DataType,
) -> Outcome {
    let (ty, form) = match parse([x_type, y_type, param_type, execution], UNSUPPORTED)? {
        [F16, F16, F16, F32] => (F16, form!(F32, rocblas_srotm)),
        [BF16, BF16, BF16, F32] => (BF16, form!(F32, rocblas_srotm)),
        [F32, F32, F32, F32] => (F32, form!(F32, rocblas_srotm)),
        [F64, F64, F64, F64] => (F64, form!(F64, rocblas_drotm)),
        _ => return Err(UNSUPPORTED),
    };
    if !ty.is_half() || n <= 0 {
        return level1::rotm(handle, form, n, x, incx, y, incy, param);
    }
    let mut session = handle.session()?;
    if session.takes_own() {
        return Vectors { ty, n, x: (x, incx), y: (y, incy) }.rotm(&mut session, param);
    }
    let mut on_host = [0_f32; 5];
    let param = if handle.device_scalars() {
        let wide = session.reserve(5 * F32.size())?;
        convert(&mut session, 5, (param, ty, 1), (wide, F32, 1))?;
        wide
    } else {
        for (index, value) in (0..).zip(&mut on_host) {
            *value = ty.read(param.offset(index * ty.size()))?[0] as f32;
        }
        // SAFETY: it has the five values that rocBLAS reads, and outlives the calls below.
        unsafe { Ptr::of(&on_host) }
    };
    let most = n.min(settings::get().workspace_bytes as i64 / 4 / F32.size());
    let wide_x = session.reserve(2 * most * F32.size())?;
    let wide_y = wide_x.offset(most * F32.size());
    in_parts_of(most, n, |part| {
        let pairs = [(x, incx, wide_x), (y, incy, wide_y)].map(|(vector, increment, wide)| {
            let start = part.of_vector(vector, n, increment.wrapping_mul(ty.size()));
            ((start, ty, increment), (wide, F32, 1))
        });
        for (narrow, wide) in pairs {
            convert(&mut session, part.count, narrow, wide)?;
        }
        session.rocblas(form, (part.count, wide_x, 1_i64, wide_y, 1_i64, param))?;
        for (narrow, wide) in pairs {
            convert(&mut session, part.count, wide, narrow)?;
        }
        Ok(Route::RocblasAndOwn)
    })
}

pub fn rotg(
    handle: &State, (): (),
    a: Ptr, b: Ptr, ab_type: DataType, c: Ptr, s: Ptr, cs_type: DataType, execution: DataType,
) -> Outcome {
    let form = match parse([ab_type, cs_type, execution], UNSUPPORTED)? {
        [F32, F32, F32] => form!(F32, Rocblas rocblas::rocblas_srotg),
        [F64, F64, F64] => form!(F64, Rocblas rocblas::rocblas_drotg),
        _ => return Err(UNSUPPORTED),
    };
    level1::rotg(handle, form, a, b, c, s)
}

pub fn rotmg(
    handle: &State, (): (), d1: Ptr, d1_type: DataType, d2: Ptr, d2_type: DataType,
    x1: Ptr, x1_type: DataType, y1: Ptr, y1_type: DataType,
    param: Ptr, param_type: DataType, execution: DataType,
) -> Outcome {
    let types = [d1_type, d2_type, x1_type, y1_type, param_type, execution];
    let form = match parse(types, UNSUPPORTED)? {
        [F32, F32, F32, F32, F32, F32] => form!(F32, Rocblas rocblas::rocblas_srotmg),
        [F64, F64, F64, F64, F64, F64] => form!(F64, Rocblas rocblas::rocblas_drotmg),
        _ => return Err(UNSUPPORTED),
    };
    super::rotmg::rotmg(handle, form, d1, d2, x1, y1, param)
}
