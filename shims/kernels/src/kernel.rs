//! The kernels that every code object exports.

use core::ffi::CStr;

use crate::{Type, Unsupported};

macro_rules! kernels {
    ($($variant:ident = $name:literal, $threads:literal;)*) => {
        /// A kernel of `hip/kernels.hip`. Names and block sizes are the same on every target.
        ///
        /// `kernel as usize` is its place in [`Kernel::ALL`], for tables of loaded functions.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Kernel {
            $($variant,)*
        }

        impl Kernel {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
            pub const COUNT: usize = Self::ALL.len();

            /// The symbol, as `hipModuleGetFunction` wants it.
            pub const fn c_name(self) -> &'static CStr {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// Threads in a block.
            pub const fn threads(self) -> u32 {
                match self {
                    $(Self::$variant => $threads,)*
                }
            }
        }
    };
}

kernels! {
    GemmGeneralF32 = c"gemm_general_f32", 64;
    GemmGeneralF64 = c"gemm_general_f64", 64;
    GemmGeneralC32 = c"gemm_general_c32", 64;
    GemmGeneralC64 = c"gemm_general_c64", 64;
    GemmGeneralI32 = c"gemm_general_i32", 64;
    GemmTiledF32 = c"gemm_tiled_f32", 128;
    GemmTiledF16 = c"gemm_tiled_f16", 128;
    GemmTiledBF16 = c"gemm_tiled_bf16", 128;
    GemmTiledI8 = c"gemm_tiled_i8", 128;
    GemmNarrowF32 = c"gemm_narrow_f32", 128;
    GemmNarrowF16 = c"gemm_narrow_f16", 128;
    GemmNarrowBF16 = c"gemm_narrow_bf16", 128;
    GemmThinRowsF32 = c"gemm_thin_rows_f32", 128;
    GemmThinRowsF64 = c"gemm_thin_rows_f64", 128;
    GemmThinRowsI32 = c"gemm_thin_rows_i32", 128;
    GemmThinColumnsF32 = c"gemm_thin_columns_f32", 128;
    GemmThinColumnsF64 = c"gemm_thin_columns_f64", 128;
    CombineF32 = c"combine_f32", 256;
    CombineF64 = c"combine_f64", 256;
    CombineC32 = c"combine_c32", 256;
    CombineC64 = c"combine_c64", 256;
    CombineI32 = c"combine_i32", 256;
    MergeF32 = c"merge_f32", 256;
    TransposeF32 = c"transpose_f32", 256;
    TransposeF64 = c"transpose_f64", 256;
    EpilogueF32 = c"epilogue_f32", 256;
    EpilogueF64 = c"epilogue_f64", 256;
    FinishF32 = c"finish_f32", 256;
    Copy = c"copy_elements", 256;
    DotF32 = c"dot_f32", 256;
    DotF64 = c"dot_f64", 256;
    Nrm2 = c"nrm2", 256;
    Extreme = c"find_extreme", 256;
    TriangularF32 = c"triangular_f32", 128;
    TriangularF64 = c"triangular_f64", 128;
    TriangularC32 = c"triangular_c32", 128;
    TriangularC64 = c"triangular_c64", 128;
    CholeskyF32 = c"cholesky_f32", 32;
    CholeskyF64 = c"cholesky_f64", 32;
    CholeskyC32 = c"cholesky_c32", 32;
    CholeskyC64 = c"cholesky_c64", 32;
    SmallLuF32 = c"small_lu_f32", 32;
    SmallLuF64 = c"small_lu_f64", 32;
    SmallLuC32 = c"small_lu_c32", 32;
    SmallLuC64 = c"small_lu_c64", 32;
    LdlF32 = c"ldl_f32", 256;
    LdlF64 = c"ldl_f64", 256;
    LdlC32 = c"ldl_c32", 256;
    LdlC64 = c"ldl_c64", 256;
    LdlSolveF32 = c"ldl_solve_f32", 64;
    LdlSolveF64 = c"ldl_solve_f64", 64;
    LdlSolveC32 = c"ldl_solve_c32", 64;
    LdlSolveC64 = c"ldl_solve_c64", 64;
    SmallSvdF32 = c"small_svd_f32", 32;
    SmallSvdF64 = c"small_svd_f64", 32;
    SmallSvdC32 = c"small_svd_c32", 32;
    SmallSvdC64 = c"small_svd_c64", 32;
    ConfirmSingular = c"confirm_singular", 1;
    Normalise = c"normalise", 256;
    Restore = c"restore", 256;
    SparseF32 = c"sparse_f32", 256;
    SparseF64 = c"sparse_f64", 256;
    SparseC32 = c"sparse_c32", 256;
    SparseC64 = c"sparse_c64", 256;
    SparseI32 = c"sparse_i32", 256;
    Reindex = c"reindex", 256;
    Permute = c"permute", 256;
    SymmetricF32 = c"symmetric_f32", 64;
    SymmetricF64 = c"symmetric_f64", 64;
    SymmetricC32 = c"symmetric_c32", 64;
    SymmetricC64 = c"symmetric_c64", 64;
    Rotmg = c"construct_rotation", 1;
    Rotg = c"construct_givens", 1;
    RotateF32 = c"rotate_f32", 256;
    RotateF64 = c"rotate_f64", 256;
    RotateC32 = c"rotate_c32", 256;
    RotateC64 = c"rotate_c64", 256;
    DotC32 = c"dot_c32", 256;
    DotC64 = c"dot_c64", 256;
    Asum = c"asum", 256;
    BandProductF32 = c"band_product_f32", 256;
    BandProductF64 = c"band_product_f64", 256;
    BandProductC32 = c"band_product_c32", 256;
    BandProductC64 = c"band_product_c64", 256;
    BandSolveF32 = c"band_solve_f32", 256;
    BandSolveF64 = c"band_solve_f64", 256;
    BandSolveC32 = c"band_solve_c32", 256;
    BandSolveC64 = c"band_solve_c64", 256;
    BandUpdateF32 = c"band_update_f32", 256;
    BandUpdateF64 = c"band_update_f64", 256;
    BandUpdateC32 = c"band_update_c32", 256;
    BandUpdateC64 = c"band_update_c64", 256;
    DgmmF32 = c"dgmm_f32", 256;
    DgmmF64 = c"dgmm_f64", 256;
    DgmmC32 = c"dgmm_c32", 256;
    DgmmC64 = c"dgmm_c64", 256;
    ReflectF32 = c"reflect_f32", 256;
    ReflectF64 = c"reflect_f64", 256;
    ReflectC32 = c"reflect_c32", 256;
    ReflectC64 = c"reflect_c64", 256;
    LuPanelF32 = c"lu_panel_f32", 256;
    LuPanelF64 = c"lu_panel_f64", 256;
    LuPanelC32 = c"lu_panel_c32", 256;
    LuPanelC64 = c"lu_panel_c64", 256;
    Interchange = c"interchange_rows", 64;
}

impl Kernel {
    /// The GEMM kernels that do the bulk of large problems.
    pub const TILED: [Self; 4] =
        [Self::GemmTiledF32, Self::GemmTiledF16, Self::GemmTiledBF16, Self::GemmTiledI8];

    /// Of a family's kernels for f32, f64, c32 and c64, the one for `element`.
    pub(crate) fn for_type(family: [Self; 4], element: Type) -> Result<Self, Unsupported> {
        let place = [Type::F32, Type::F64, Type::C32, Type::C64].iter().position(|&t| t == element);
        place.map(|place| family[place]).ok_or(Unsupported("the type is not f32, f64, c32 or c64"))
    }

    pub fn name(self) -> &'static str {
        self.c_name().to_str().unwrap_or_default()
    }
}
