//! Level 1.

use shimforge_rocm::rocblas::{self, *};

use crate::rocblas::level1::Measure::*;
use crate::rocblas::level1::*;
use crate::rocblas::rotation::*;
use crate::rocblas::table::*;

routines! { rocblas;
    fn(call, n: I, alpha: *const U, x: *mut T, incx: I)
        => scal(call, Ok([U::KIND, T::KIND, T::KIND]), n, alpha, (x, incx));
    S: rocblas_sscal rocblas_sscal_64, D: rocblas_dscal rocblas_dscal_64,
    C: rocblas_cscal rocblas_cscal_64, Z: rocblas_zscal rocblas_zscal_64,
    C + S: rocblas_csscal rocblas_csscal_64, Z + D: rocblas_zdscal rocblas_zdscal_64;

    fn(call, n: I, alpha: *const T, alpha_type: Datatype, x: *mut T, x_type: Datatype, incx: I,
        execution: Datatype)
        => scal_ex(call, among(SCAL_TYPES, [alpha_type, x_type, execution]), n, alpha, (x, incx));
    Any: rocblas_scal_ex rocblas_scal_ex_64;

    fn(call, n: I, alpha: *const T, x: *const T, incx: I, y: *mut T, incy: I)
        => axpy(call, Ok([T::KIND; 4]), n, alpha, (x, incx), (y, incy));
    H: rocblas_haxpy rocblas_haxpy_64, S: rocblas_saxpy rocblas_saxpy_64,
    D: rocblas_daxpy rocblas_daxpy_64, C: rocblas_caxpy rocblas_caxpy_64,
    Z: rocblas_zaxpy rocblas_zaxpy_64;

    fn(call, n: I, alpha: *const T, alpha_type: Datatype, x: *const T, x_type: Datatype, incx: I,
        y: *mut T, y_type: Datatype, incy: I, execution: Datatype)
        => axpy(call, among(AXPY_TYPES, [alpha_type, x_type, y_type, execution]), n, alpha,
            (x, incx), (y, incy));
    Any: rocblas_axpy_ex rocblas_axpy_ex_64;

    fn(call, n: I, x: *const T, incx: I, y: *mut T, incy: I)
        => copy(call, T::KIND, n, (x, incx), (y, incy), false);
    S: rocblas_scopy rocblas_scopy_64, D: rocblas_dcopy rocblas_dcopy_64,
    C: rocblas_ccopy rocblas_ccopy_64, Z: rocblas_zcopy rocblas_zcopy_64;

    fn(call, n: I, x: *mut T, incx: I, y: *mut T, incy: I)
        => copy(call, T::KIND, n, (x, incx), (y, incy), true);
    S: rocblas_sswap rocblas_sswap_64, D: rocblas_dswap rocblas_dswap_64,
    C: rocblas_cswap rocblas_cswap_64, Z: rocblas_zswap rocblas_zswap_64;

    fn(call, n: I, x: *const T, incx: I, y: *const T, incy: I, result: *mut T)
        => dot(call, Ok([T::KIND, T::KIND, T::KIND, U::KIND]), false, n, (x, incx), (y, incy),
            result);
    H: rocblas_hdot rocblas_hdot_64, S: rocblas_sdot rocblas_sdot_64,
    D: rocblas_ddot rocblas_ddot_64, B + S: rocblas_bfdot rocblas_bfdot_64,
    C: rocblas_cdotu rocblas_cdotu_64, Z: rocblas_zdotu rocblas_zdotu_64;

    fn(call, n: I, x: *const T, incx: I, y: *const T, incy: I, result: *mut T)
        => dot(call, Ok([T::KIND; 4]), true, n, (x, incx), (y, incy), result);
    C: rocblas_cdotc rocblas_cdotc_64, Z: rocblas_zdotc rocblas_zdotc_64;

    fn(call, n: I, x: *const T, x_type: Datatype, incx: I, y: *const T, y_type: Datatype, incy: I,
        result: *mut T, result_type: Datatype, execution: Datatype)
        => dot(call, among(DOT_TYPES, [x_type, y_type, result_type, execution]), false, n,
            (x, incx), (y, incy), result);
    Any: rocblas_dot_ex rocblas_dot_ex_64;

    fn(call, n: I, x: *const T, x_type: Datatype, incx: I, y: *const T, y_type: Datatype, incy: I,
        result: *mut T, result_type: Datatype, execution: Datatype)
        => dot(call, among(DOT_TYPES, [x_type, y_type, result_type, execution]), true, n,
            (x, incx), (y, incy), result);
    Any: rocblas_dotc_ex rocblas_dotc_ex_64;

    fn(call, n: I, x: *const T, incx: I, result: *mut R)
        => measure(call, Ok([T::KIND, R::KIND, R::KIND]), AbsoluteSum, n, (x, incx), result);
    S: rocblas_sasum rocblas_sasum_64, D: rocblas_dasum rocblas_dasum_64,
    C: rocblas_scasum rocblas_scasum_64, Z: rocblas_dzasum rocblas_dzasum_64;

    fn(call, n: I, x: *const T, incx: I, result: *mut R)
        => measure(call, Ok([T::KIND, R::KIND, R::KIND]), Norm, n, (x, incx), result);
    S: rocblas_snrm2 rocblas_snrm2_64, D: rocblas_dnrm2 rocblas_dnrm2_64,
    C: rocblas_scnrm2 rocblas_scnrm2_64, Z: rocblas_dznrm2 rocblas_dznrm2_64;

    fn(call, n: I, x: *const T, x_type: Datatype, incx: I, result: *mut T, result_type: Datatype,
        execution: Datatype)
        => measure(call, among(NRM2_TYPES, [x_type, result_type, execution]), Norm, n, (x, incx),
            result);
    Any: rocblas_nrm2_ex rocblas_nrm2_ex_64;

    fn(call, n: I, x: *const T, incx: I, result: *mut I)
        => measure(call, Ok([T::KIND, I::KIND, R::KIND]), Largest, n, (x, incx), result);
    S: rocblas_isamax rocblas_isamax_64, D: rocblas_idamax rocblas_idamax_64,
    C: rocblas_icamax rocblas_icamax_64, Z: rocblas_izamax rocblas_izamax_64;

    fn(call, n: I, x: *const T, incx: I, result: *mut I)
        => measure(call, Ok([T::KIND, I::KIND, R::KIND]), Smallest, n, (x, incx), result);
    S: rocblas_isamin rocblas_isamin_64, D: rocblas_idamin rocblas_idamin_64,
    C: rocblas_icamin rocblas_icamin_64, Z: rocblas_izamin rocblas_izamin_64;

    fn(call, n: I, x: *mut T, incx: I, y: *mut T, incy: I, c: *const R, s: *const U)
        => rot(call, Ok([T::KIND, T::KIND, U::KIND, T::KIND]), n, (x, incx), (y, incy), c, s);
    S: rocblas_srot rocblas_srot_64, D: rocblas_drot rocblas_drot_64,
    C: rocblas_crot rocblas_crot_64, Z: rocblas_zrot rocblas_zrot_64,
    C + S: rocblas_csrot rocblas_csrot_64, Z + D: rocblas_zdrot rocblas_zdrot_64;

    fn(call, n: I, x: *mut T, x_type: Datatype, incx: I, y: *mut T, y_type: Datatype, incy: I,
        c: *const T, s: *const T, cs_type: Datatype, execution: Datatype)
        => rot(call, among(ROT_TYPES, [x_type, y_type, cs_type, execution]), n, (x, incx),
            (y, incy), c, s);
    Any: rocblas_rot_ex rocblas_rot_ex_64;

    fn(call, a: *mut T, b: *mut T, c: *mut R, s: *mut T) => rotg(call, T::KIND, a, b, c, s);
    S: rocblas_srotg rocblas_srotg_64, D: rocblas_drotg rocblas_drotg_64,
    C: rocblas_crotg rocblas_crotg_64, Z: rocblas_zrotg rocblas_zrotg_64;

    fn(call, n: I, x: *mut T, incx: I, y: *mut T, incy: I, param: *const T)
        => rotm(call, T::KIND, n, (x, incx), (y, incy), param);
    S: rocblas_srotm rocblas_srotm_64, D: rocblas_drotm rocblas_drotm_64;

    fn(call, d1: *mut T, d2: *mut T, x1: *mut T, y1: *const T, param: *mut T)
        => rotmg(call, T::KIND, [d1, d2, x1, y1], param);
    S: rocblas_srotmg rocblas_srotmg_64, D: rocblas_drotmg rocblas_drotmg_64;
}
