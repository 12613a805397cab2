// Every kernel of a code object. src/kernel.rs lists the same names and block sizes.
//
// This needs no SDK and no header from outside this folder. It also compiles for NVIDIA:
//     nvcc -x cu -std=c++17 -cubin -arch=native kernels.hip

#include "band.h"
#include "combine.h"
#include "extreme.h"
#include "finish.h"
#include "gemm_general.h"
#include "gemm_thin.h"
#include "gemm_tiled.h"
#include "householder.h"
#include "jacobi.h"
#include "layout.h"
#include "lu.h"
#include "pointwise.h"
#include "reduction.h"
#include "rotation.h"
#include "rotmg.h"
#include "scaling.h"
#include "solver.h"
#include "sparse.h"
#include "symmetric.h"
#include "triangular.h"

#define KERNEL(name, threads) TYPED_KERNEL(name, Args, threads, 0, 1)
#define ARGS PARAMETER(Args)

using c32 = Complex<float>;
using c64 = Complex<double>;

KERNEL(gemm_general_f32, general::THREADS) { general::gemm<float>(ARGS); }
KERNEL(gemm_general_f64, general::THREADS) { general::gemm<double>(ARGS); }
KERNEL(gemm_general_c32, general::THREADS) { general::gemm<c32>(ARGS); }
KERNEL(gemm_general_c64, general::THREADS) { general::gemm<c64>(ARGS); }
KERNEL(gemm_general_i32, general::THREADS) { general::gemm<u32>(ARGS); }

#define TILED_KERNEL(name, Format, columns)                                                   \
    using name##_core = tiled::CoreFor<Format, columns>;                                      \
    TYPED_KERNEL(name, Args, tiled::THREADS, name##_core::REGISTERS, columns == 64 ? 3 : 2) { \
        tiled::gemm<Format, name##_core>(ARGS);                                               \
    }

TILED_KERNEL(gemm_tiled_f32, FormatF32, 128)
TILED_KERNEL(gemm_tiled_f16, FormatF16, 128)
TILED_KERNEL(gemm_tiled_bf16, FormatBF16, 128)
TILED_KERNEL(gemm_tiled_i8, FormatI8, 128)
TILED_KERNEL(gemm_narrow_f32, FormatF32, 64)
TILED_KERNEL(gemm_narrow_f16, FormatF16, 64)
TILED_KERNEL(gemm_narrow_bf16, FormatBF16, 64)

KERNEL(gemm_thin_rows_f32, thin::THREADS) { thin::gemm_rows<float>(ARGS); }
KERNEL(gemm_thin_rows_f64, thin::THREADS) { thin::gemm_rows<double>(ARGS); }
KERNEL(gemm_thin_rows_i32, thin::THREADS) { thin::gemm_rows<u32>(ARGS); }
KERNEL(gemm_thin_columns_f32, thin::THREADS) { thin::gemm_columns<float>(ARGS); }
KERNEL(gemm_thin_columns_f64, thin::THREADS) { thin::gemm_columns<double>(ARGS); }

KERNEL(combine_f32, pointwise::THREADS) { combine::add<float>(ARGS); }
KERNEL(combine_f64, pointwise::THREADS) { combine::add<double>(ARGS); }
KERNEL(combine_c32, pointwise::THREADS) { combine::add<c32>(ARGS); }
KERNEL(combine_c64, pointwise::THREADS) { combine::add<c64>(ARGS); }
KERNEL(combine_i32, pointwise::THREADS) { combine::add<u32>(ARGS); }
KERNEL(merge_f32, pointwise::THREADS) { combine::merge(ARGS); }
KERNEL(transpose_f32, pointwise::THREADS) { combine::transpose<float>(ARGS); }
KERNEL(transpose_f64, pointwise::THREADS) { combine::transpose<double>(ARGS); }
KERNEL(epilogue_f32, pointwise::THREADS) { pointwise::epilogue<float>(ARGS); }
KERNEL(epilogue_f64, pointwise::THREADS) { pointwise::epilogue<double>(ARGS); }
KERNEL(finish_f32, pointwise::THREADS) { finish::apply(ARGS); }
KERNEL(copy_elements, pointwise::THREADS) { pointwise::copy(ARGS); }

KERNEL(dot_f32, reduction::THREADS) { reduction::dot<float>(ARGS); }
KERNEL(dot_f64, reduction::THREADS) { reduction::dot<double>(ARGS); }
KERNEL(nrm2, reduction::THREADS) { reduction::nrm2(ARGS); }
KERNEL(find_extreme, extreme::THREADS) { extreme::find(ARGS); }

KERNEL(triangular_f32, triangular::THREADS) { triangular::apply<FormatF32>(ARGS); }
KERNEL(triangular_f64, triangular::THREADS) { triangular::apply<FormatF64>(ARGS); }
KERNEL(triangular_c32, triangular::THREADS) { triangular::apply<ComplexOf<FormatF32>>(ARGS); }
KERNEL(triangular_c64, triangular::THREADS) { triangular::apply<ComplexOf<FormatF64>>(ARGS); }

KERNEL(cholesky_f32, solver::ORDER) { solver::cholesky<FormatF32>(ARGS); }
KERNEL(cholesky_f64, solver::ORDER) { solver::cholesky<FormatF64>(ARGS); }
KERNEL(cholesky_c32, solver::ORDER) { solver::cholesky<ComplexOf<FormatF32>>(ARGS); }
KERNEL(cholesky_c64, solver::ORDER) { solver::cholesky<ComplexOf<FormatF64>>(ARGS); }
KERNEL(small_lu_f32, solver::ORDER) { solver::small_lu<FormatF32>(ARGS); }
KERNEL(small_lu_f64, solver::ORDER) { solver::small_lu<FormatF64>(ARGS); }
KERNEL(small_lu_c32, solver::ORDER) { solver::small_lu<ComplexOf<FormatF32>>(ARGS); }
KERNEL(small_lu_c64, solver::ORDER) { solver::small_lu<ComplexOf<FormatF64>>(ARGS); }
KERNEL(ldl_f32, solver::LDL_THREADS) { solver::ldl<FormatF32>(ARGS); }
KERNEL(ldl_f64, solver::LDL_THREADS) { solver::ldl<FormatF64>(ARGS); }
KERNEL(ldl_c32, solver::LDL_THREADS) { solver::ldl<ComplexOf<FormatF32>>(ARGS); }
KERNEL(ldl_c64, solver::LDL_THREADS) { solver::ldl<ComplexOf<FormatF64>>(ARGS); }
KERNEL(ldl_solve_f32, solver::SOLVE_THREADS) { solver::ldl_solve<FormatF32>(ARGS); }
KERNEL(ldl_solve_f64, solver::SOLVE_THREADS) { solver::ldl_solve<FormatF64>(ARGS); }
KERNEL(ldl_solve_c32, solver::SOLVE_THREADS) { solver::ldl_solve<ComplexOf<FormatF32>>(ARGS); }
KERNEL(ldl_solve_c64, solver::SOLVE_THREADS) { solver::ldl_solve<ComplexOf<FormatF64>>(ARGS); }
KERNEL(small_svd_f32, jacobi::ORDER) { jacobi::svd<FormatF32>(ARGS); }
KERNEL(small_svd_f64, jacobi::ORDER) { jacobi::svd<FormatF64>(ARGS); }
KERNEL(small_svd_c32, jacobi::ORDER) { jacobi::svd<ComplexOf<FormatF32>>(ARGS); }
KERNEL(small_svd_c64, jacobi::ORDER) { jacobi::svd<ComplexOf<FormatF64>>(ARGS); }
KERNEL(confirm_singular, 1) { solver::confirm_singular(ARGS); }
KERNEL(normalise, scaling::THREADS) { scaling::normalise(ARGS); }
KERNEL(restore, scaling::THREADS) { scaling::restore(ARGS); }

KERNEL(sparse_f32, sparse::THREADS) { sparse::multiply<float>(ARGS); }
KERNEL(sparse_f64, sparse::THREADS) { sparse::multiply<double>(ARGS); }
KERNEL(sparse_c32, sparse::THREADS) { sparse::multiply<c32>(ARGS); }
KERNEL(sparse_c64, sparse::THREADS) { sparse::multiply<c64>(ARGS); }
KERNEL(sparse_i32, sparse::THREADS) { sparse::multiply<u32>(ARGS); }
KERNEL(reindex, sparse::THREADS) { sparse::reindex(ARGS); }
KERNEL(permute, sparse::THREADS) { sparse::permute(ARGS); }

KERNEL(symmetric_f32, general::THREADS) { symmetric::gemm<FormatF32>(ARGS); }
KERNEL(symmetric_f64, general::THREADS) { symmetric::gemm<FormatF64>(ARGS); }
KERNEL(symmetric_c32, general::THREADS) { symmetric::gemm<ComplexOf<FormatF32>>(ARGS); }
KERNEL(symmetric_c64, general::THREADS) { symmetric::gemm<ComplexOf<FormatF64>>(ARGS); }

KERNEL(construct_rotation, 1) { rotmg::construct(ARGS); }
KERNEL(construct_givens, 1) { rotation::construct(ARGS); }
KERNEL(rotate_f32, rotation::THREADS) { rotation::apply<float>(ARGS); }
KERNEL(rotate_f64, rotation::THREADS) { rotation::apply<double>(ARGS); }
KERNEL(rotate_c32, rotation::THREADS) { rotation::apply<c32>(ARGS); }
KERNEL(rotate_c64, rotation::THREADS) { rotation::apply<c64>(ARGS); }

KERNEL(dot_c32, reduction::THREADS) { reduction::complex_dot<ComplexOf<FormatF32>>(ARGS); }
KERNEL(dot_c64, reduction::THREADS) { reduction::complex_dot<ComplexOf<FormatF64>>(ARGS); }
KERNEL(asum, reduction::THREADS) { reduction::asum(ARGS); }

KERNEL(band_product_f32, band::THREADS) { band::multiply<FormatF32>(ARGS); }
KERNEL(band_product_f64, band::THREADS) { band::multiply<FormatF64>(ARGS); }
KERNEL(band_product_c32, band::THREADS) { band::multiply<ComplexOf<FormatF32>>(ARGS); }
KERNEL(band_product_c64, band::THREADS) { band::multiply<ComplexOf<FormatF64>>(ARGS); }

KERNEL(band_solve_f32, band::THREADS) { band::solve<FormatF32>(ARGS); }
KERNEL(band_solve_f64, band::THREADS) { band::solve<FormatF64>(ARGS); }
KERNEL(band_solve_c32, band::THREADS) { band::solve<ComplexOf<FormatF32>>(ARGS); }
KERNEL(band_solve_c64, band::THREADS) { band::solve<ComplexOf<FormatF64>>(ARGS); }

KERNEL(band_update_f32, pointwise::THREADS) { band::update<FormatF32>(ARGS); }
KERNEL(band_update_f64, pointwise::THREADS) { band::update<FormatF64>(ARGS); }
KERNEL(band_update_c32, pointwise::THREADS) { band::update<ComplexOf<FormatF32>>(ARGS); }
KERNEL(band_update_c64, pointwise::THREADS) { band::update<ComplexOf<FormatF64>>(ARGS); }

KERNEL(dgmm_f32, pointwise::THREADS) { band::scale_by_diagonal<FormatF32>(ARGS); }
KERNEL(dgmm_f64, pointwise::THREADS) { band::scale_by_diagonal<FormatF64>(ARGS); }
KERNEL(dgmm_c32, pointwise::THREADS) { band::scale_by_diagonal<ComplexOf<FormatF32>>(ARGS); }
KERNEL(dgmm_c64, pointwise::THREADS) { band::scale_by_diagonal<ComplexOf<FormatF64>>(ARGS); }

KERNEL(reflect_f32, householder::THREADS) { householder::reflect<FormatF32>(ARGS); }
KERNEL(reflect_f64, householder::THREADS) { householder::reflect<FormatF64>(ARGS); }
KERNEL(reflect_c32, householder::THREADS) { householder::reflect<ComplexOf<FormatF32>>(ARGS); }
KERNEL(reflect_c64, householder::THREADS) { householder::reflect<ComplexOf<FormatF64>>(ARGS); }

KERNEL(lu_panel_f32, lu::THREADS) { lu::panel<FormatF32>(ARGS); }
KERNEL(lu_panel_f64, lu::THREADS) { lu::panel<FormatF64>(ARGS); }
KERNEL(lu_panel_c32, lu::THREADS) { lu::panel<ComplexOf<FormatF32>>(ARGS); }
KERNEL(lu_panel_c64, lu::THREADS) { lu::panel<ComplexOf<FormatF64>>(ARGS); }
KERNEL(interchange_rows, lu::INTERCHANGE_THREADS) { lu::interchange(ARGS); }
