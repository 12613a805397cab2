//! The four kinds of descriptor. Each is a set of attributes, which a table describes.

use std::collections::BTreeMap;
use std::ffi::c_void;

use shimforge_rocm::hipblaslt::{self, *};

use super::{Answer, objects};
use crate::error::require;
use crate::host::Ptr;
use crate::runtime::Runtime;

/// The value of a type attribute that has not been set.
pub(super) const NO_TYPE: i64 = 255;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Layout,
    Matmul,
    Preference,
    Transform,
}

#[derive(Clone)]
pub(super) struct Descriptor {
    class: Class,
    /// The compute type of a matmul, which is not one of its attributes.
    pub compute: hipblasComputeType_t,
    values: BTreeMap<i32, i64>,
}

struct Attribute {
    bytes: usize,
    default: i64,
    /// Many attributes can be set but not read.
    readable: bool,
}

fn describe(class: Class, which: i32) -> Option<Attribute> {
    let none = HIPBLAS_OP_N.0.into();
    let (bytes, default, readable) = match class {
        Class::Layout => match hipblasLtMatrixLayoutAttribute_t(which) {
            HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT => (4, 1, true),
            HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET => (8, 0, true),
            HIPBLASLT_MATRIX_LAYOUT_TYPE | HIPBLASLT_MATRIX_LAYOUT_ORDER => (4, 0, false),
            HIPBLASLT_MATRIX_LAYOUT_ROWS
            | HIPBLASLT_MATRIX_LAYOUT_COLS
            | HIPBLASLT_MATRIX_LAYOUT_LD => (8, 0, false),
            _ => return None,
        },
        Class::Matmul => match hipblasLtMatmulDescAttributes_t(which) {
            HIPBLASLT_MATMUL_DESC_TRANSA | HIPBLASLT_MATMUL_DESC_TRANSB => (4, none, true),
            HIPBLASLT_MATMUL_DESC_EPILOGUE => (4, HIPBLASLT_EPILOGUE_DEFAULT.0.into(), true),
            HIPBLASLT_MATMUL_DESC_POINTER_MODE => (4, 0, true),
            HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE
            | HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE
            | HIPBLASLT_MATMUL_DESC_COMPUTE_INPUT_TYPE_A_EXT
            | HIPBLASLT_MATMUL_DESC_COMPUTE_INPUT_TYPE_B_EXT => (4, NO_TYPE, true),
            HIPBLASLT_MATMUL_DESC_BIAS_POINTER
            | HIPBLASLT_MATMUL_DESC_A_SCALE_POINTER
            | HIPBLASLT_MATMUL_DESC_B_SCALE_POINTER
            | HIPBLASLT_MATMUL_DESC_AMAX_D_POINTER => (8, 0, true),
            HIPBLASLT_MATMUL_DESC_C_SCALE_POINTER
            | HIPBLASLT_MATMUL_DESC_D_SCALE_POINTER
            | HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_POINTER
            | HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER
            | HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD
            | HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE => (8, 0, false),
            HIPBLASLT_MATMUL_DESC_A_SCALE_MODE
            | HIPBLASLT_MATMUL_DESC_B_SCALE_MODE
            | HIPBLASLT_MATMUL_DESC_EPILOGUE_ACT_ARG0_EXT
            | HIPBLASLT_MATMUL_DESC_EPILOGUE_ACT_ARG1_EXT => (4, 0, false),
            _ => return None,
        },
        Class::Preference => match hipblasLtMatmulPreferenceAttributes_t(which) {
            HIPBLASLT_MATMUL_PREF_SEARCH_MODE => (4, 0, true),
            HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES => (8, 0, true),
            _ => return None,
        },
        Class::Transform => match hipblasLtMatrixTransformDescAttributes_t(which) {
            HIPBLASLT_MATRIX_TRANSFORM_DESC_SCALE_TYPE
            | HIPBLASLT_MATRIX_TRANSFORM_DESC_POINTER_MODE => (4, 0, true),
            HIPBLASLT_MATRIX_TRANSFORM_DESC_TRANSA | HIPBLASLT_MATRIX_TRANSFORM_DESC_TRANSB => {
                (4, none, true)
            }
            _ => return None,
        },
    };
    Some(Attribute { bytes, default, readable })
}

impl Descriptor {
    pub(super) fn get(&self, which: i32) -> i64 {
        let default = || describe(self.class, which).map_or(0, |attribute| attribute.default);
        self.values.get(&which).copied().unwrap_or_else(default)
    }
}

pub(super) fn find<T>(rt: &mut Runtime, class: Class, handle: Ptr<T>) -> Answer<&mut Descriptor> {
    let found = objects(rt).descriptors.get(handle).filter(|found| found.class == class);
    found.ok_or(match class {
        Class::Layout | Class::Matmul => HIPBLAS_STATUS_NOT_INITIALIZED,
        Class::Preference | Class::Transform => HIPBLAS_STATUS_INVALID_VALUE,
    })
}

/// A copy of a matrix layout.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub datatype: i64,
    pub order: hipblasLtOrder_t,
    pub rows: i64,
    pub cols: i64,
    pub ld: i64,
    pub batch: i64,
    pub stride: i64,
}

pub(super) fn layout(
    rt: &mut Runtime,
    handle: Ptr<hipblasLtMatrixLayoutOpaque_t>,
) -> Answer<Layout> {
    let layout = find(rt, Class::Layout, handle)?;
    Ok(Layout {
        datatype: layout.get(HIPBLASLT_MATRIX_LAYOUT_TYPE.0),
        order: hipblasLtOrder_t(layout.get(HIPBLASLT_MATRIX_LAYOUT_ORDER.0) as i32),
        rows: layout.get(HIPBLASLT_MATRIX_LAYOUT_ROWS.0),
        cols: layout.get(HIPBLASLT_MATRIX_LAYOUT_COLS.0),
        ld: layout.get(HIPBLASLT_MATRIX_LAYOUT_LD.0),
        batch: layout.get(HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT.0),
        stride: layout.get(HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET.0),
    })
}

export! { hipblaslt -> hipblasStatus_t;
    fn hipblasLtMatrixLayoutCreate(rt, out: *mut hipblasLtMatrixLayout_t, datatype: hipDataType,
        rows: u64, cols: u64, ld: i64) {
        create(rt, Class::Layout, out, HIPBLAS_COMPUTE_32F, &[
            (HIPBLASLT_MATRIX_LAYOUT_TYPE.0, datatype.0.into()),
            (HIPBLASLT_MATRIX_LAYOUT_ROWS.0, rows as i64),
            (HIPBLASLT_MATRIX_LAYOUT_COLS.0, cols as i64),
            (HIPBLASLT_MATRIX_LAYOUT_LD.0, ld),
        ])
    }

    // The scale type is checked and then ignored: scalars have the compute type.
    fn hipblasLtMatmulDescCreate(rt, out: *mut hipblasLtMatmulDesc_t,
        compute: hipblasComputeType_t, scale: hipDataType) {
        let known = COMPUTE_TYPES.contains(&compute)
            && [HIP_R_32F, HIP_R_64F, HIP_R_32I].contains(&scale);
        require(known, HIPBLAS_STATUS_INVALID_VALUE)?;
        create(rt, Class::Matmul, out, compute, &[])
    }

    fn hipblasLtMatmulPreferenceCreate(rt, out: *mut hipblasLtMatmulPreference_t) {
        require(!out.is_null(), HIPBLAS_STATUS_NOT_INITIALIZED)?;
        create(rt, Class::Preference, out, HIPBLAS_COMPUTE_32F, &[])
    }

    fn hipblasLtMatrixTransformDescCreate(rt, out: *mut hipblasLtMatrixTransformDesc_t,
        scale: hipDataType) {
        let scale = (HIPBLASLT_MATRIX_TRANSFORM_DESC_SCALE_TYPE.0, scale.0.into());
        create(rt, Class::Transform, out, HIPBLAS_COMPUTE_32F, &[scale])
    }
}

const COMPUTE_TYPES: [hipblasComputeType_t; 7] = [
    HIPBLAS_COMPUTE_16F,
    HIPBLAS_COMPUTE_32F,
    HIPBLAS_COMPUTE_32F_FAST_16F,
    HIPBLAS_COMPUTE_32F_FAST_16BF,
    HIPBLAS_COMPUTE_32F_FAST_TF32,
    HIPBLAS_COMPUTE_64F,
    HIPBLAS_COMPUTE_32I,
];

macro_rules! accessors {
    ($($class:ident $handle:ident $which:ident $set:ident $get:ident $destroy:ident;)*) => {$(
        export! { hipblaslt -> hipblasStatus_t;
            fn $set(rt, handle: $handle, which: $which, value: *const c_void, len: usize) {
                set(find(rt, Class::$class, handle)?, which.0, value, len)
            }

            fn $get(rt, handle: $handle, which: $which, out: *mut c_void, len: usize,
                written: *mut usize) {
                get(find(rt, Class::$class, handle)?, which.0, out, len, written)
            }

            fn $destroy(rt, handle: $handle) { destroy(rt, Class::$class, handle.cast()) }
        }
    )*};
}

accessors! {
    Layout hipblasLtMatrixLayout_t hipblasLtMatrixLayoutAttribute_t
        hipblasLtMatrixLayoutSetAttribute hipblasLtMatrixLayoutGetAttribute
        hipblasLtMatrixLayoutDestroy;
    Matmul hipblasLtMatmulDesc_t hipblasLtMatmulDescAttributes_t
        hipblasLtMatmulDescSetAttribute hipblasLtMatmulDescGetAttribute
        hipblasLtMatmulDescDestroy;
    Preference hipblasLtMatmulPreference_t hipblasLtMatmulPreferenceAttributes_t
        hipblasLtMatmulPreferenceSetAttribute hipblasLtMatmulPreferenceGetAttribute
        hipblasLtMatmulPreferenceDestroy;
    Transform hipblasLtMatrixTransformDesc_t hipblasLtMatrixTransformDescAttributes_t
        hipblasLtMatrixTransformDescSetAttribute hipblasLtMatrixTransformDescGetAttribute
        hipblasLtMatrixTransformDescDestroy;
}

fn create<T>(
    rt: &mut Runtime,
    class: Class,
    out: Ptr<*mut T>,
    compute: hipblasComputeType_t,
    values: &[(i32, i64)],
) -> Answer {
    let descriptor = Descriptor { class, compute, values: values.iter().copied().collect() };
    Ok(out.required()?.write_address(objects(rt).descriptors.add(descriptor))?)
}

fn destroy(rt: &mut Runtime, class: Class, handle: Ptr) -> Answer {
    if class != Class::Transform || !handle.is_null() {
        find(rt, class, handle).map_err(|_| HIPBLAS_STATUS_INVALID_VALUE)?;
        objects(rt).descriptors.remove(handle);
    }
    Ok(())
}

/// A longer buffer is fine, except for a transform. A preference's length is not checked by
/// hipBLASLt, which then overruns the buffer; that is refused here.
fn check_length(class: Class, attribute: &Attribute, len: usize) -> Answer {
    let fits = len == attribute.bytes || (len > attribute.bytes && class != Class::Transform);
    require(fits, HIPBLAS_STATUS_INVALID_VALUE)
}

fn set(descriptor: &mut Descriptor, which: i32, value: Ptr, len: usize) -> Answer {
    let attribute = describe(descriptor.class, which).ok_or(HIPBLAS_STATUS_INVALID_VALUE)?;
    check_length(descriptor.class, &attribute, len)?;
    let value: i64 = if attribute.bytes == 4 {
        value.cast::<i32>().read()?.into()
    } else {
        value.cast().read()?
    };
    let modes = [HIPBLASLT_MATMUL_DESC_A_SCALE_MODE.0, HIPBLASLT_MATMUL_DESC_B_SCALE_MODE.0];
    if descriptor.class == Class::Matmul && modes.contains(&which) {
        let known = matches!(
            hipblasLtMatmulMatrixScale_t(value as i32),
            HIPBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F
                | HIPBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0
                | HIPBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F
        );
        require(known, HIPBLAS_STATUS_INVALID_VALUE)?;
    }
    descriptor.values.insert(which, value);
    Ok(())
}

fn get(descriptor: &Descriptor, which: i32, out: Ptr, len: usize, written: Ptr<usize>) -> Answer {
    let attribute = describe(descriptor.class, which).filter(|attribute| attribute.readable);
    let attribute = attribute.ok_or(HIPBLAS_STATUS_INVALID_VALUE)?;
    let optional = matches!(descriptor.class, Class::Layout | Class::Matmul);
    if !optional {
        check_length(descriptor.class, &attribute, len)?;
    }
    if !(optional && written.is_null()) {
        written.write(attribute.bytes)?;
    }
    check_length(descriptor.class, &attribute, len)?;
    Ok(out.write_bytes(&descriptor.get(which).to_le_bytes()[..attribute.bytes])?)
}
