//! Level 1.

use crate::prelude::*;

family! {
    (n: Int, x: Ptr, incx: Int, result: Ptr)
    level1::nrm2: &Form, via "rocblas own" {
        cublasSnrm2_v2 cublasSnrm2_v2_64 = form!(F32, rocblas_snrm2);
        cublasDnrm2_v2 cublasDnrm2_v2_64 = form!(F64, rocblas_dnrm2);
        cublasScnrm2_v2 cublasScnrm2_v2_64 = form!(C32, rocblas_scnrm2);
        cublasDznrm2_v2 cublasDznrm2_v2_64 = form!(C64, rocblas_dznrm2);
    }
    level1::asum: &Form, via "rocblas own" {
        cublasSasum_v2 cublasSasum_v2_64 = form!(F32, rocblas_sasum);
        cublasDasum_v2 cublasDasum_v2_64 = form!(F64, rocblas_dasum);
        cublasScasum_v2 cublasScasum_v2_64 = form!(C32, rocblas_scasum);
        cublasDzasum_v2 cublasDzasum_v2_64 = form!(C64, rocblas_dzasum);
    }
    level1::index: (&Form, bool, usize), via "rocblas own" {
        cublasIsamax_v2 cublasIsamax_v2_64 = (form!(F32, rocblas_isamax), true, size_of::<Int>());
        cublasIdamax_v2 cublasIdamax_v2_64 = (form!(F64, rocblas_idamax), true, size_of::<Int>());
        cublasIcamax_v2 cublasIcamax_v2_64 = (form!(C32, rocblas_icamax), true, size_of::<Int>());
        cublasIzamax_v2 cublasIzamax_v2_64 = (form!(C64, rocblas_izamax), true, size_of::<Int>());
        cublasIsamin_v2 cublasIsamin_v2_64 = (form!(F32, rocblas_isamin), false, size_of::<Int>());
        cublasIdamin_v2 cublasIdamin_v2_64 = (form!(F64, rocblas_idamin), false, size_of::<Int>());
        cublasIcamin_v2 cublasIcamin_v2_64 = (form!(C32, rocblas_icamin), false, size_of::<Int>());
        cublasIzamin_v2 cublasIzamin_v2_64 = (form!(C64, rocblas_izamin), false, size_of::<Int>());
    }
}

family! {
    (n: Int, x: Ptr, incx: Int, y: Ptr, incy: Int, result: Ptr)
    level1::dot: (&Form, bool), via "rocblas own" {
        cublasSdot_v2 cublasSdot_v2_64 = (form!(F32, rocblas_sdot), false);
        cublasDdot_v2 cublasDdot_v2_64 = (form!(F64, rocblas_ddot), false);
        cublasCdotu_v2 cublasCdotu_v2_64 = (form!(C32, rocblas_cdotu), false);
        cublasZdotu_v2 cublasZdotu_v2_64 = (form!(C64, rocblas_zdotu), false);
        cublasCdotc_v2 cublasCdotc_v2_64 = (form!(C32, rocblas_cdotc), true);
        cublasZdotc_v2 cublasZdotc_v2_64 = (form!(C64, rocblas_zdotc), true);
    }
}

family! {
    (n: Int, alpha: Ptr, x: Ptr, incx: Int)
    level1::scal: &Form, via "rocblas own" {
        cublasSscal_v2 cublasSscal_v2_64 = form!(F32, rocblas_sscal);
        cublasDscal_v2 cublasDscal_v2_64 = form!(F64, rocblas_dscal);
        cublasCscal_v2 cublasCscal_v2_64 = form!(C32, rocblas_cscal);
        cublasZscal_v2 cublasZscal_v2_64 = form!(C64, rocblas_zscal);
        cublasCsscal_v2 cublasCsscal_v2_64 = form!(F32 -> C32, rocblas_csscal);
        cublasZdscal_v2 cublasZdscal_v2_64 = form!(F64 -> C64, rocblas_zdscal);
    }
}

family! {
    (n: Int, alpha: Ptr, x: Ptr, incx: Int, y: Ptr, incy: Int)
    level1::axpy: &Form, via "rocblas own" {
        cublasSaxpy_v2 cublasSaxpy_v2_64 = form!(F32, rocblas_saxpy);
        cublasDaxpy_v2 cublasDaxpy_v2_64 = form!(F64, rocblas_daxpy);
        cublasCaxpy_v2 cublasCaxpy_v2_64 = form!(C32, rocblas_caxpy);
        cublasZaxpy_v2 cublasZaxpy_v2_64 = form!(C64, rocblas_zaxpy);
    }
}

family! {
    (n: Int, x: Ptr, incx: Int, y: Ptr, incy: Int)
    level1::copy: &Form, via "rocblas own" {
        cublasScopy_v2 cublasScopy_v2_64 = form!(F32, rocblas_scopy);
        cublasDcopy_v2 cublasDcopy_v2_64 = form!(F64, rocblas_dcopy);
        cublasCcopy_v2 cublasCcopy_v2_64 = form!(C32, rocblas_ccopy);
        cublasZcopy_v2 cublasZcopy_v2_64 = form!(C64, rocblas_zcopy);
    }
    level1::swap: &Form, via "rocblas own" {
        cublasSswap_v2 cublasSswap_v2_64 = form!(F32, rocblas_sswap);
        cublasDswap_v2 cublasDswap_v2_64 = form!(F64, rocblas_dswap);
        cublasCswap_v2 cublasCswap_v2_64 = form!(C32, rocblas_cswap);
        cublasZswap_v2 cublasZswap_v2_64 = form!(C64, rocblas_zswap);
    }
}

family! {
    (n: Int, x: Ptr, incx: Int, y: Ptr, incy: Int, c: Ptr, s: Ptr)
    level1::rot: &Form, via "rocblas own" {
        cublasSrot_v2 cublasSrot_v2_64 = form!(F32, rocblas_srot);
        cublasDrot_v2 cublasDrot_v2_64 = form!(F64, rocblas_drot);
        cublasCrot_v2 cublasCrot_v2_64 = form!(C32, rocblas_crot);
        cublasZrot_v2 cublasZrot_v2_64 = form!(C64, rocblas_zrot);
        cublasCsrot_v2 cublasCsrot_v2_64 = form!(F32 -> C32, rocblas_csrot);
        cublasZdrot_v2 cublasZdrot_v2_64 = form!(F64 -> C64, rocblas_zdrot);
    }
}

family! {
    (n: Int, x: Ptr, incx: Int, y: Ptr, incy: Int, param: Ptr)
    level1::rotm: &Form, via "rocblas own" {
        cublasSrotm_v2 cublasSrotm_v2_64 = form!(F32, rocblas_srotm);
        cublasDrotm_v2 cublasDrotm_v2_64 = form!(F64, rocblas_drotm);
    }
}

family! {
    (a: Ptr, b: Ptr, c: Ptr, s: Ptr)
    level1::rotg: &Form, via "rocblas host own" {
        cublasSrotg_v2 = form!(F32, Rocblas rocblas::rocblas_srotg);
        cublasDrotg_v2 = form!(F64, Rocblas rocblas::rocblas_drotg);
        cublasCrotg_v2 = form!(C32, Rocblas rocblas::rocblas_crotg);
        cublasZrotg_v2 = form!(C64, Rocblas rocblas::rocblas_zrotg);
    }
}

family! {
    (d1: Ptr, d2: Ptr, x1: Ptr, y1: Ptr, param: Ptr)
    rotmg::rotmg: &Form, via "host own rocblas" {
        cublasSrotmg_v2 = form!(F32, Rocblas rocblas::rocblas_srotmg);
        cublasDrotmg_v2 = form!(F64, Rocblas rocblas::rocblas_drotmg);
    }
}

family! {
    (
        n: Int, x: Ptr, x_type: DataType, incx: Int, result: Ptr, result_type: DataType,
        execution: DataType,
    )
    level1_ex::nrm2: (), via "rocblas own" {
        cublasNrm2Ex cublasNrm2Ex_64 = ();
    }
    level1_ex::asum: (), via "rocblas own" {
        cublasAsumEx cublasAsumEx_64 = ();
    }
}

family! {
    (n: Int, x: Ptr, x_type: DataType, incx: Int, result: Ptr)
    level1_ex::index: (bool, usize), via "rocblas own" {
        cublasIamaxEx cublasIamaxEx_64 = (true, size_of::<Int>());
        cublasIaminEx cublasIaminEx_64 = (false, size_of::<Int>());
    }
}

family! {
    (
        n: Int, x: Ptr, x_type: DataType, incx: Int, y: Ptr, y_type: DataType, incy: Int,
        result: Ptr, result_type: DataType, execution: DataType,
    )
    level1_ex::dot: bool, via "rocblas own" {
        cublasDotEx cublasDotEx_64 = false;
        cublasDotcEx cublasDotcEx_64 = true;
    }
}

family! {
    (
        n: Int, alpha: Ptr, alpha_type: DataType, x: Ptr, x_type: DataType, incx: Int,
        execution: DataType,
    )
    level1_ex::scal: (), via "rocblas own" {
        cublasScalEx cublasScalEx_64 = ();
    }
}

family! {
    (
        n: Int, alpha: Ptr, alpha_type: DataType, x: Ptr, x_type: DataType, incx: Int, y: Ptr,
        y_type: DataType, incy: Int, execution: DataType,
    )
    level1_ex::axpy: (), via "rocblas own" {
        cublasAxpyEx cublasAxpyEx_64 = ();
    }
}

family! {
    (n: Int, x: Ptr, x_type: DataType, incx: Int, y: Ptr, y_type: DataType, incy: Int)
    level1_ex::copy: (), via "rocblas own" {
        cublasCopyEx cublasCopyEx_64 = ();
    }
    level1_ex::swap: (), via "rocblas own" {
        cublasSwapEx cublasSwapEx_64 = ();
    }
}

family! {
    (
        n: Int, x: Ptr, x_type: DataType, incx: Int, y: Ptr, y_type: DataType, incy: Int, c: Ptr,
        s: Ptr, cs_type: DataType, execution: DataType,
    )
    level1_ex::rot: (), via "rocblas own" {
        cublasRotEx cublasRotEx_64 = ();
    }
}

family! {
    (
        n: Int, x: Ptr, x_type: DataType, incx: Int, y: Ptr, y_type: DataType, incy: Int,
        param: Ptr, param_type: DataType, execution: DataType,
    )
    level1_ex::rotm: (), via "rocblas own" {
        cublasRotmEx cublasRotmEx_64 = ();
    }
}

family! {
    (a: Ptr, b: Ptr, ab_type: DataType, c: Ptr, s: Ptr, cs_type: DataType, execution: DataType)
    level1_ex::rotg: (), via "rocblas host own" {
        cublasRotgEx = ();
    }
}

family! {
    (
        d1: Ptr, d1_type: DataType, d2: Ptr, d2_type: DataType, x1: Ptr, x1_type: DataType, y1: Ptr,
        y1_type: DataType, param: Ptr, param_type: DataType, execution: DataType,
    )
    level1_ex::rotmg: (), via "host own rocblas" {
        cublasRotmgEx = ();
    }
}
