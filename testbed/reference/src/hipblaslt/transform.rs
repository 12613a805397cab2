//! C = alpha op(A) + beta op(B), between memory orders.

use std::ffi::c_void;
use std::sync::Arc;

use shimforge_rocm::hip::*;
use shimforge_rocm::hipblaslt::{self, *};

use super::descriptors::{Class, Layout, find, layout};
use super::{Answer, device_of, kind, launch_stream};
use crate::error::require;
use crate::host::Ptr;
use crate::math::Kind::*;
use crate::math::{Dense, Scalar, Value, View};
use crate::memory::Memory;
use crate::runtime::Runtime;

/// A scalar, a matrix and its layout.
type Term = (Ptr, Ptr, Ptr<hipblasLtMatrixLayoutOpaque_t>);

export! { hipblaslt -> hipblasStatus_t;
    fn hipblasLtMatrixTransform(rt, handle: hipblasLtHandle_t,
        descriptor: hipblasLtMatrixTransformDesc_t, alpha: *const c_void, a: *const c_void,
        a_layout: hipblasLtMatrixLayout_t, beta: *const c_void, b: *const c_void,
        b_layout: hipblasLtMatrixLayout_t, c: *mut c_void, c_layout: hipblasLtMatrixLayout_t,
        stream: hipStream_t) {
        let terms = [(alpha, a, a_layout), (beta, b, b_layout)];
        transform(rt, handle, descriptor, terms, (c, c_layout), stream)
    }
}

fn transform(
    rt: &mut Runtime,
    handle: Ptr,
    descriptor: Ptr<hipblasLtMatrixTransformDescOpaque_t>,
    terms: [Term; 2],
    (c, c_layout): (Ptr, Ptr<hipblasLtMatrixLayoutOpaque_t>),
    stream: Ptr<ihipStream_t>,
) -> Answer {
    let device = device_of(rt, handle)?;
    let descriptor = find(rt, Class::Transform, descriptor)?.clone();
    let out = layout(rt, c_layout).map_err(|_| HIPBLAS_STATUS_INVALID_VALUE)?;
    let layouts = terms.map(|(.., handle)| layout(rt, handle).ok());
    let described = (0..2).all(|term| layouts[term].is_some() || terms[term].1.is_null());
    let complete = described && !c.is_null() && layouts.iter().any(Option::is_some);
    require(complete, HIPBLAS_STATUS_INVALID_VALUE)?;

    // A's type, batch count and batch stride serve for all three matrices.
    let absent = Layout { datatype: HIP_R_32F.0.into(), batch: 1, stride: 0, ..out };
    let Layout { datatype, batch, stride, .. } = layouts[0].unwrap_or(absent);
    let scale = descriptor.get(HIPBLASLT_MATRIX_TRANSFORM_DESC_SCALE_TYPE.0);
    let (Some(element @ (F16 | Bf16 | F32 | I8 | I32)), Some(scale)) =
        (kind(datatype), kind(scale))
    else {
        return Err(HIPBLAS_STATUS_INTERNAL_ERROR);
    };
    let orders = [HIPBLASLT_ORDER_COL, HIPBLASLT_ORDER_ROW];
    let has_kernel = (scale == F32 || [element, scale] == [F16; 2])
        && layouts.iter().flatten().chain([&out]).all(|layout| orders.contains(&layout.order))
        && rt.gpus[device].has_hipblaslt();
    require(has_kernel, HIPBLAS_STATUS_INTERNAL_ERROR)?;

    let view = |matrix: Ptr, layout: Layout, transposed: bool| {
        let by_rows = (layout.order == HIPBLASLT_ORDER_ROW) != transposed;
        let (down, across) = if by_rows { (layout.ld, 1) } else { (1, layout.ld) };
        View::strided(matrix.address(), element, out.rows, out.cols, down, across)
    };
    let on_device = descriptor.get(HIPBLASLT_MATRIX_TRANSFORM_DESC_POINTER_MODE.0)
        == i64::from(HIPBLASLT_POINTER_MODE_DEVICE.0);
    let ops = [HIPBLASLT_MATRIX_TRANSFORM_DESC_TRANSA, HIPBLASLT_MATRIX_TRANSFORM_DESC_TRANSB];
    let mut inputs = Vec::new();
    for (((factor, matrix, _), layout), op) in terms.into_iter().zip(layouts).zip(ops) {
        let Some(layout) = layout.filter(|_| !matrix.is_null() && !factor.is_null()) else {
            continue;
        };
        let factor = if on_device {
            Scalar::Device(View::scalar(factor.address(), scale))
        } else {
            Scalar::Host(scale.load(&factor.read_bytes(scale.size())?))
        };
        inputs.push((
            factor,
            view(matrix, layout, descriptor.get(op.0) != i64::from(HIPBLAS_OP_N.0)),
        ));
    }
    let c = view(c, out, false);
    let run = move |memory: &mut Memory| {
        (0..batch).try_for_each(|index| {
            let c = c.member(index, stride);
            let mut sum = c.load(memory).map(|old| Dense::zeros(old.rows, old.cols))?;
            for (factor, input) in &inputs {
                let factor = factor.get(memory)?;
                let add = &mut |row, col, entry| sum[(row, col)] += factor * entry;
                input.member(index, stride).visit(memory, add)?;
            }
            c.update(memory, &mut |row, col, _| match element {
                // The kernel computes in f32 and converts with a C cast.
                I8 | I32 => Value::real(F32.round(sum[(row, col)]).re.trunc()),
                _ => sum[(row, col)],
            })
        })
    };
    let stream = launch_stream(rt, device, stream)?;
    rt.launch(stream, Arc::new(run)).map_err(|_| HIPBLAS_STATUS_INTERNAL_ERROR)
}
