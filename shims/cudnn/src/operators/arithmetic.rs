//! The exports that add, copy, fill, scale and combine whole tensors.

use super::pointwise::*;
use super::{Blend, Operand, check_compute_type, check_nan_option, ensure_same_precision};
use crate::prelude::*;

#[derive(Clone, Copy, Debug)]
pub(crate) struct OpTensor {
    operator: cudnnOpTensorOp_t,
    compute_type: cudnnDataType_t,
    nan: cudnnNanPropagation_t,
}

impl Default for OpTensor {
    fn default() -> Self {
        let (operator, nan) = (CUDNN_OP_TENSOR_ADD, CUDNN_NOT_PROPAGATE_NAN);
        Self { operator, compute_type: CUDNN_DATA_FLOAT, nan }
    }
}

descriptor!(
    OpTensorDesc = OpTensor as cudnnOpTensorDescriptor_t,
    cudnnCreateOpTensorDescriptor,
    cudnnDestroyOpTensorDescriptor
);

fn formula(operator: cudnnOpTensorOp_t) -> Result<u32> {
    match operator {
        CUDNN_OP_TENSOR_ADD => Ok(POINT_ADD),
        CUDNN_OP_TENSOR_MUL => Ok(POINT_MULTIPLY),
        CUDNN_OP_TENSOR_MIN => Ok(POINT_MIN),
        CUDNN_OP_TENSOR_MAX => Ok(POINT_MAX),
        CUDNN_OP_TENSOR_SQRT => Ok(POINT_SQRT),
        CUDNN_OP_TENSOR_NOT => Ok(POINT_NOT),
        _ => Err(Error::invalid("there is no such operator")),
    }
}

exports! {
    via "host"
    cudnnSetOpTensorDescriptor(
        operation: OpTensorDesc, operator: cudnnOpTensorOp_t, compute_type: cudnnDataType_t,
        nan: cudnnNanPropagation_t,
    ) => operation.set(|| {
        formula(operator)?;
        check_compute_type(compute_type)?;
        check_nan_option(nan).map(|()| OpTensor { operator, compute_type, nan })
    });
    cudnnGetOpTensorDescriptor(
        operation: OpTensorDesc, operator: Out<cudnnOpTensorOp_t>,
        compute_type: Out<cudnnDataType_t>, nan: Out<cudnnNanPropagation_t>,
    ) => {
        let operation = operation.get()?;
        operator.write(operation.operator)?;
        compute_type.write(operation.compute_type)?;
        nan.write(operation.nan)
    };
}

exports! {
    via "own"
    cudnnAddTensor(
        handle: Handle, alpha: Factor, a_desc: TensorDesc, a: DevicePtr, beta: Factor,
        c_desc: TensorDesc, c: DevicePtr,
    ) => Call::run(handle, |call| {
        let (a, c) = (Operand::read(a_desc, a)?, Operand::read(c_desc, c)?);
        ensure_valid(a.element == c.element, "the tensors' types differ")?;
        copy(call, a, Blend::read(alpha, beta, c.element)?, c)
    });
    cudnnTransformTensor(
        handle: Handle, alpha: Factor, x_desc: TensorDesc, x: DevicePtr, beta: Factor,
        y_desc: TensorDesc, y: DevicePtr,
    ) => Call::run(handle, |call| {
        let (x, y) = (Operand::read(x_desc, x)?, Operand::read(y_desc, y)?);
        ensure_valid(x.sizes() == y.sizes(), "the tensors' sizes differ")?;
        ensure_same_precision(&x, &y)?;
        copy(call, x, Blend::read(alpha, beta, y.element)?, y)
    });
    cudnnSetTensor(handle: Handle, y_desc: TensorDesc, y: DevicePtr, value: Factor) =>
        Call::run(handle, |call| {
            let y = Operand::read(y_desc, y)?;
            fill(call, value.read(y.element)?, y)
        });
    cudnnScaleTensor(handle: Handle, y_desc: TensorDesc, y: DevicePtr, alpha: Factor) =>
        Call::run(handle, |call| {
            let y = Operand::read(y_desc, y)?;
            copy(call, y, Blend { alpha: alpha.read(y.element)?, beta: 0.0 }, y)
        });
    cudnnOpTensor(
        handle: Handle, operation: OpTensorDesc, a_alpha: Factor, a_desc: TensorDesc, a: DevicePtr,
        b_alpha: Factor, b_desc: TensorDesc, b: DevicePtr, beta: Factor, c_desc: TensorDesc,
        c: DevicePtr,
    ) => Call::run(handle, |call| {
        let (a, c) = (Operand::read(a_desc, a)?, Operand::read(c_desc, c)?);
        ensure_valid(a.sizes() == c.sizes(), "the sizes of A and C differ")?;
        let operation = operation.get()?;
        let formula = formula(operation.operator)?;
        let (b, b_alpha) = match formula {
            POINT_SQRT | POINT_NOT => (a, 0.0),
            _ => (Operand::read(b_desc, b)?, b_alpha.read(c.element)?),
        };
        let propagates = operation.nan == CUDNN_PROPAGATE_NAN;
        let formula = Formula(formula, [a_alpha.read(c.element)?, b_alpha, propagates.into()]);
        formula.run(call, &[a, b], Blend { alpha: 1.0, beta: beta.read(c.element)? }, c)
    });
}
