//! The attributes of each kind of descriptor: sizes, defaults, and the versions that have them.
//!
//! Order matters. Those that an older header's smaller descriptor must hold come first.

use std::ops::RangeInclusive;

use super::descriptor::{Attribute, Kind};
use crate::cuda::*;
use crate::pointer::Ptr;
use crate::version::Version::{self, V11, V12, V13};

/// Attributes of version 12 alone, which ask a matmul to wait for and signal other kernels.
pub(super) const SYNC_COUNTERS: [i32; 2] = [29, 30];

const fn attribute(id: i32, bytes: usize) -> Attribute {
    Attribute { id, bytes, default: 0, versions: V11..=V13 }
}

impl Attribute {
    const fn or(self, default: i32) -> Self {
        Self { default: default as i64, ..self }
    }

    const fn only(self, versions: RangeInclusive<Version>) -> Self {
        Self { versions, ..self }
    }
}

pub static MATMUL: Kind = Kind::new(
    0xd5a1,
    56,
    &[
        attribute(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE.0, 4),
        attribute(CUBLASLT_MATMUL_DESC_SCALE_TYPE.0, 4),
        attribute(CUBLASLT_MATMUL_DESC_POINTER_MODE.0, 4),
        attribute(CUBLASLT_MATMUL_DESC_TRANSA.0, 4),
        attribute(CUBLASLT_MATMUL_DESC_TRANSB.0, 4),
        attribute(CUBLASLT_MATMUL_DESC_TRANSC.0, 4),
        attribute(CUBLASLT_MATMUL_DESC_FILL_MODE.0, 4).or(CUBLAS_FILL_MODE_FULL.0),
        attribute(CUBLASLT_MATMUL_DESC_EPILOGUE.0, 4).or(CUBLASLT_EPILOGUE_DEFAULT.0),
        attribute(CUBLASLT_MATMUL_DESC_BIAS_POINTER.0, 8),
        attribute(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE.0, 8),
        attribute(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER.0, 8),
        attribute(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD.0, 8),
        attribute(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE.0, 8),
        attribute(CUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE.0, 8),
        attribute(CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET.0, 4),
        attribute(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER.0, 8),
        attribute(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER.0, 8),
        attribute(CUBLASLT_MATMUL_DESC_C_SCALE_POINTER.0, 8),
        attribute(CUBLASLT_MATMUL_DESC_D_SCALE_POINTER.0, 8),
        attribute(CUBLASLT_MATMUL_DESC_AMAX_D_POINTER.0, 8),
        attribute(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE.0, 4).or(-1),
        attribute(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_POINTER.0, 8),
        attribute(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_AMAX_POINTER.0, 8),
        attribute(CUBLASLT_MATMUL_DESC_FAST_ACCUM.0, 1),
        attribute(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE.0, 4).or(-1),
        // No header names it, and every version answers to it.
        attribute(16, 4),
        // Version 12's chunks and counters for synchronising with other kernels.
        attribute(27, 4).only(V12..=V12),
        attribute(28, 4).only(V12..=V12),
        attribute(SYNC_COUNTERS[0], 8).only(V12..=V12),
        attribute(SYNC_COUNTERS[1], 8).only(V12..=V12),
        attribute(CUBLASLT_MATMUL_DESC_A_SCALE_MODE.0, 4).only(V12..=V13),
        attribute(CUBLASLT_MATMUL_DESC_B_SCALE_MODE.0, 4).only(V12..=V13),
        attribute(CUBLASLT_MATMUL_DESC_C_SCALE_MODE.0, 4).only(V12..=V13),
        attribute(CUBLASLT_MATMUL_DESC_D_SCALE_MODE.0, 4).only(V12..=V13),
        attribute(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_MODE.0, 4).only(V12..=V13),
        attribute(CUBLASLT_MATMUL_DESC_D_OUT_SCALE_POINTER.0, 8).only(V12..=V13),
        attribute(CUBLASLT_MATMUL_DESC_D_OUT_SCALE_MODE.0, 4).only(V12..=V13),
        attribute(CUBLASLT_MATMUL_DESC_EMULATION_DESCRIPTOR.0, 8).only(V13..=V13),
        attribute(CUBLASLT_MATMUL_DESC_ALPHA_BATCH_STRIDE.0, 8).only(V13..=V13),
        attribute(CUBLASLT_MATMUL_DESC_BETA_BATCH_STRIDE.0, 8).only(V13..=V13),
        attribute(CUBLASLT_MATMUL_DESC_BATCH_INVARIANCE_FLAGS.0, 4)
            .or(CUBLASLT_BATCH_INVARIANCE_UNSET.0)
            .only(V13..=V13),
    ],
);

pub static LAYOUT: Kind = Kind::new(
    0xd5a2,
    56,
    &[
        attribute(CUBLASLT_MATRIX_LAYOUT_TYPE.0, 4),
        attribute(CUBLASLT_MATRIX_LAYOUT_ORDER.0, 4),
        attribute(CUBLASLT_MATRIX_LAYOUT_ROWS.0, 8),
        attribute(CUBLASLT_MATRIX_LAYOUT_COLS.0, 8),
        attribute(CUBLASLT_MATRIX_LAYOUT_LD.0, 8),
        attribute(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT.0, 4).or(1),
        attribute(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET.0, 8),
        attribute(CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET.0, 8),
        attribute(CUBLASLT_MATRIX_LAYOUT_BATCH_MODE.0, 4).only(V12..=V13),
        attribute(CUBLASLT_GROUPED_MATRIX_LAYOUT_ROWS_ARRAY.0, 8).only(V13..=V13),
        attribute(CUBLASLT_GROUPED_MATRIX_LAYOUT_COLS_ARRAY.0, 8).only(V13..=V13),
        attribute(CUBLASLT_GROUPED_MATRIX_LAYOUT_LD_ARRAY.0, 8).only(V13..=V13),
        attribute(CUBLASLT_GROUPED_MATRIX_LAYOUT_ROWS_COLS_ARRAY_INTEGER_WIDTH.0, 4)
            .only(V13..=V13),
        attribute(CUBLASLT_GROUPED_MATRIX_LAYOUT_LD_ARRAY_INTEGER_WIDTH.0, 4).only(V13..=V13),
    ],
);

pub static PREFERENCE: Kind = Kind::new(
    0xd5a3,
    64,
    &[
        attribute(CUBLASLT_MATMUL_PREF_SEARCH_MODE.0, 4),
        attribute(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES.0, 8),
        attribute(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK.0, 4)
            .or(CUBLASLT_REDUCTION_SCHEME_MASK.0),
        attribute(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES.0, 4).or(256),
        attribute(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES.0, 4).or(256),
        attribute(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES.0, 4).or(256),
        attribute(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES.0, 4).or(256),
        attribute(CUBLASLT_MATMUL_PREF_MAX_WAVES_COUNT.0, 4),
        attribute(CUBLASLT_MATMUL_PREF_IMPL_MASK.0, 8).or(-1),
        // Version 11's masks of math modes, 3M, pointer modes and epilogues, and its SM count.
        attribute(2, 4).or(1).only(V11..=V11),
        attribute(4, 4).or(1).only(V11..=V11),
        attribute(10, 4).or(3).only(V11..=V11),
        attribute(11, 4).or(1).only(V11..=V11),
        attribute(13, 4).only(V11..=V11),
        attribute(CUBLASLT_MATMUL_PREF_GROUPED_AVERAGE_REDUCTION_DIM.0, 8).only(V13..=V13),
        attribute(CUBLASLT_MATMUL_PREF_GROUPED_DESC_D_AVERAGE_ROWS.0, 8).only(V13..=V13),
        attribute(CUBLASLT_MATMUL_PREF_GROUPED_DESC_D_AVERAGE_COLS.0, 8).only(V13..=V13),
        attribute(CUBLASLT_MATMUL_PREF_A_EQUALS_B.0, 4).only(V13..=V13),
    ],
);

pub static TRANSFORM: Kind = Kind::new(
    0xd5a4,
    64,
    &[
        attribute(CUBLASLT_MATRIX_TRANSFORM_DESC_SCALE_TYPE.0, 4),
        attribute(CUBLASLT_MATRIX_TRANSFORM_DESC_POINTER_MODE.0, 4),
        attribute(CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSA.0, 4),
        attribute(CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSB.0, 4),
    ],
);

pub static EMULATION: Kind = Kind::new(
    0xd5a5,
    64,
    &[
        attribute(CUBLASLT_EMULATION_DESC_STRATEGY.0, 4),
        attribute(CUBLASLT_EMULATION_DESC_SPECIAL_VALUES_SUPPORT.0, 4).or(0xffff),
        attribute(CUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_CONTROL.0, 4),
        attribute(CUBLASLT_EMULATION_DESC_FIXEDPOINT_MAX_MANTISSA_BIT_COUNT.0, 4),
        attribute(CUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_BIT_OFFSET.0, 4),
        attribute(CUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_BIT_COUNT_POINTER.0, 8),
    ],
);

pub static ALGORITHM: Kind = Kind::new(
    0xd5a6,
    64,
    &[
        attribute(CUBLASLT_ALGO_CONFIG_ID.0, 4),
        attribute(CUBLASLT_ALGO_CONFIG_TILE_ID.0, 4),
        attribute(CUBLASLT_ALGO_CONFIG_SPLITK_NUM.0, 4).or(1),
        attribute(CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME.0, 4),
        attribute(CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING.0, 4),
        attribute(CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION.0, 4),
        attribute(CUBLASLT_ALGO_CONFIG_STAGES_ID.0, 4),
        attribute(CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID.0, 2),
        attribute(CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID.0, 2),
    ],
);

pub fn of_matmul(compute: cublasComputeType_t, scale: cudaDataType) -> [(i32, i64); 2] {
    [
        (CUBLASLT_MATMUL_DESC_COMPUTE_TYPE.0, compute.0.into()),
        (CUBLASLT_MATMUL_DESC_SCALE_TYPE.0, scale.0.into()),
    ]
}

pub fn of_layout(ty: cudaDataType, rows: u64, columns: u64, ld: i64) -> [(i32, i64); 4] {
    [
        (CUBLASLT_MATRIX_LAYOUT_TYPE.0, ty.0.into()),
        (CUBLASLT_MATRIX_LAYOUT_ROWS.0, rows as i64),
        (CUBLASLT_MATRIX_LAYOUT_COLS.0, columns as i64),
        (CUBLASLT_MATRIX_LAYOUT_LD.0, ld),
    ]
}

pub fn of_grouped_layout(
    ty: cudaDataType,
    groups: i32,
    rows: Ptr,
    columns: Ptr,
    ld: Ptr,
) -> [(i32, i64); 6] {
    [
        (CUBLASLT_MATRIX_LAYOUT_TYPE.0, ty.0.into()),
        (CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT.0, groups.into()),
        (CUBLASLT_MATRIX_LAYOUT_BATCH_MODE.0, CUBLASLT_BATCH_MODE_GROUPED.0.into()),
        (CUBLASLT_GROUPED_MATRIX_LAYOUT_ROWS_ARRAY.0, rows.address() as i64),
        (CUBLASLT_GROUPED_MATRIX_LAYOUT_COLS_ARRAY.0, columns.address() as i64),
        (CUBLASLT_GROUPED_MATRIX_LAYOUT_LD_ARRAY.0, ld.address() as i64),
    ]
}
