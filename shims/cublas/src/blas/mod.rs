//! The routines of cuBLAS: each checks its arguments as NVIDIA's does, then hands the work on.
//!
//! They keep BLAS's long argument lists, laid out by hand to read like its documentation.

#[rustfmt::skip] mod band;
#[allow(unsafe_code)]
#[rustfmt::skip]
pub mod fast_gemm;
#[rustfmt::skip]
pub mod gemm;
#[allow(unsafe_code)]
#[rustfmt::skip] pub mod lapack;
#[allow(unsafe_code)]
pub mod legacy;
#[allow(unsafe_code)]
#[rustfmt::skip] pub mod level1;
#[allow(unsafe_code)]
#[rustfmt::skip] pub mod level1_ex;
#[rustfmt::skip] pub mod level2;
#[rustfmt::skip] pub mod level3;
#[rustfmt::skip] pub mod matrix;
#[allow(unsafe_code)]
#[rustfmt::skip] pub mod norm;
#[rustfmt::skip] mod own_solvers;
#[rustfmt::skip] mod rotation;
pub mod rotmg;
#[allow(unsafe_code)]
pub mod transfer;

use shimforge_kernels::Scalar;

use crate::backend::rocblas::Arguments;
use crate::backend::rocblas::Form;
use crate::gemm::MAX_COLUMNS;
use crate::handle::State;
use crate::pointer::{Ptr, ensure_non_null};
use crate::session::Session;
use crate::status::{Outcome, Result, Route, ensure_valid};

#[inline(always)]
fn ensure_sizes<const N: usize>(sizes: [i64; N]) -> Result<()> {
    ensure_valid(sizes.into_iter().fold(0, |signs, size| signs | size) >= 0, "a size is negative")
}

/// Most routines refuse a leading dimension of zero even for an empty matrix.
#[inline(always)]
fn ensure_ld(ld: i64, rows: i64) -> Result<()> {
    ensure_ld_or_empty(ld, rows.max(1))
}

#[inline(always)]
fn ensure_ld_or_empty(ld: i64, rows: i64) -> Result<()> {
    ensure_valid(ld >= rows, "a leading dimension is too small")
}

fn ensure_increments<const N: usize>(increments: [i64; N]) -> Result<()> {
    ensure_valid(!increments.contains(&0), "an increment is zero")
}

/// Alpha or beta, for a term whose inputs may be null if that factor is zero. With a null input, a
/// factor on the device is taken to be zero, so the host need not wait to read it.
fn factor_of(inputs: &[Ptr], factor: Scalar) -> Result<Scalar> {
    match ensure_non_null(inputs) {
        Ok(()) => Ok(factor),
        Err(_) if matches!(factor, Scalar::Device { .. }) || factor == Scalar::ZERO => {
            Ok(Scalar::ZERO)
        }
        Err(error) => Err(error),
    }
}

/// Whether AMD's kernels cover this many columns. Only RDNA4 has a grid limit that is too low.
fn fits_amd_grid(session: &Session, columns: i64) -> bool {
    columns <= MAX_COLUMNS || !session.device.gfx.starts_with("gfx12")
}

/// Hands a routine to rocBLAS with these `arguments`, or to our kernels, unless it is `empty`.
fn dispatch(
    handle: &State,
    form: &Form,
    empty: bool,
    arguments: impl Arguments,
    own: impl FnOnce(&mut Session) -> Outcome,
) -> Outcome {
    if empty {
        return Ok(Route::Host);
    }
    let mut session = handle.session()?;
    if session.takes_own() { own(&mut session) } else { session.rocblas(form, arguments) }
}
