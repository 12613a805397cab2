//! `cudnnReduceTensor`, and the gradient of a bias.

use super::reduction::*;
use super::{Blend, Operand, check_compute_type, check_nan_option};
use crate::call::{target, workspace_size};
use crate::prelude::*;
use crate::tensor::address;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ReduceTensor {
    operator: cudnnReduceTensorOp_t,
    compute_type: cudnnDataType_t,
    nan: cudnnNanPropagation_t,
    indices: cudnnReduceTensorIndices_t,
    index_type: cudnnIndicesType_t,
}

impl Default for ReduceTensor {
    fn default() -> Self {
        Self {
            operator: CUDNN_REDUCE_TENSOR_ADD,
            compute_type: CUDNN_DATA_FLOAT,
            nan: CUDNN_NOT_PROPAGATE_NAN,
            indices: CUDNN_REDUCE_TENSOR_NO_INDICES,
            index_type: CUDNN_32BIT_INDICES,
        }
    }
}

descriptor!(
    ReduceTensorDesc = ReduceTensor as cudnnReduceTensorDescriptor_t,
    cudnnCreateReduceTensorDescriptor,
    cudnnDestroyReduceTensorDescriptor
);

impl ReduceTensor {
    fn reduction(&self) -> Result<Reduction> {
        let nan = if self.nan == CUDNN_PROPAGATE_NAN { 0 } else { MAP_SKIP_NAN };
        let (merge, map) = match self.operator {
            CUDNN_REDUCE_TENSOR_ADD | CUDNN_REDUCE_TENSOR_AVG => (MERGE_SUM, 0),
            CUDNN_REDUCE_TENSOR_NORM1 => (MERGE_SUM, MAP_MAGNITUDE),
            CUDNN_REDUCE_TENSOR_NORM2 => (MERGE_SUM, MAP_SQUARE),
            CUDNN_REDUCE_TENSOR_MUL => (MERGE_PRODUCT, 0),
            CUDNN_REDUCE_TENSOR_MUL_NO_ZEROS => (MERGE_PRODUCT, MAP_SKIP_ZERO),
            CUDNN_REDUCE_TENSOR_MIN => (MERGE_LARGEST, nan | MAP_NEGATE),
            CUDNN_REDUCE_TENSOR_MAX => (MERGE_LARGEST, nan),
            CUDNN_REDUCE_TENSOR_AMAX => (MERGE_LARGEST, nan | MAP_MAGNITUDE),
            _ => return Err(Error::invalid("there is no such operator")),
        };
        let averages = self.operator == CUDNN_REDUCE_TENSOR_AVG;
        Ok(Reduction { merge, map, averages, ..Reduction::default() })
    }

    /// Only extremes have indices. ONNX Runtime also asks for them when it adds integers.
    fn index_bytes(&self, y: &Tensor) -> Result<u64> {
        let wanted = self.indices == CUDNN_REDUCE_TENSOR_FLATTENED_INDICES;
        if !wanted || self.reduction()?.merge != MERGE_LARGEST {
            return Ok(0);
        }
        ensure_supported(self.index_type == CUDNN_32BIT_INDICES, "indices must have 32 bits")?;
        Ok(y.count().saturating_mul(4))
    }
}

exports! {
    via "host"
    cudnnSetReduceTensorDescriptor(
        reduce: ReduceTensorDesc, operator: cudnnReduceTensorOp_t, compute_type: cudnnDataType_t,
        nan: cudnnNanPropagation_t, indices: cudnnReduceTensorIndices_t,
        index_type: cudnnIndicesType_t,
    ) => reduce.set(|| {
        check_compute_type(compute_type)?;
        check_nan_option(nan)?;
        let known = (0..=CUDNN_REDUCE_TENSOR_FLATTENED_INDICES.0).contains(&indices.0)
            && (0..=CUDNN_8BIT_INDICES.0).contains(&index_type.0);
        ensure_valid(known, "there is no such kind of indices")?;
        let reduce = ReduceTensor { operator, compute_type, nan, indices, index_type };
        reduce.reduction().map(|_| reduce)
    });
    cudnnGetReduceTensorDescriptor(
        reduce: ReduceTensorDesc, operator: Out<cudnnReduceTensorOp_t>,
        compute_type: Out<cudnnDataType_t>, nan: Out<cudnnNanPropagation_t>,
        indices: Out<cudnnReduceTensorIndices_t>, index_type: Out<cudnnIndicesType_t>,
    ) => {
        let reduce = reduce.get()?;
        operator.write(reduce.operator)?;
        compute_type.write(reduce.compute_type)?;
        nan.write(reduce.nan)?;
        indices.write(reduce.indices)?;
        index_type.write(reduce.index_type)
    };
    cudnnGetReductionIndicesSize(
        handle: Handle, reduce: ReduceTensorDesc, x: TensorDesc, y: TensorDesc, size: Out<usize>,
    ) => {
        handle.state()?;
        x.get()?;
        size.write(reduce.get()?.index_bytes(&y.get()?)? as usize)
    };
    cudnnGetReductionWorkspaceSize(
        handle: Handle, reduce: ReduceTensorDesc, x: TensorDesc, y: TensorDesc, size: Out<usize>,
    ) => {
        let (x, y) = (Operand::new(&x.get()?, 0)?, Operand::new(&y.get()?, 0)?);
        let bytes = reduce.get()?.reduction()?.partials(target(handle)?.compute_units(), &x, &y);
        // It is for the reduction itself to refuse sizes that do not fit.
        size.write(workspace_size(bytes))
    };
}

exports! {
    via "own"
    cudnnReduceTensor(
        handle: Handle, reduce: ReduceTensorDesc, indices: DevicePtr, indices_size: usize,
        workspace: DevicePtr, workspace_size: usize, alpha: Factor, x_desc: TensorDesc,
        x: DevicePtr, beta: Factor, y_desc: TensorDesc, y: DevicePtr,
    ) => Call::run_with(handle, (workspace, workspace_size), |call| {
        let (x, y) = (Operand::read(x_desc, x)?, Operand::read(y_desc, y)?);
        let reduce = reduce.get()?;
        let index_bytes = reduce.index_bytes(&y.tensor)?;
        ensure_valid(index_bytes <= indices_size as u64, "the array of indices is too small")?;
        let indices = if index_bytes == 0 { 0 } else { address(indices)? };
        let blend = Blend::read(alpha, beta, y.element)?;
        Reduction { indices, ..reduce.reduction()? }.run(call, x, blend, y)
    });
    cudnnConvolutionBackwardBias(
        handle: Handle, alpha: Factor, dy_desc: TensorDesc, dy: DevicePtr, beta: Factor,
        db_desc: TensorDesc, db: DevicePtr,
    ) => Call::run(handle, |call| {
        let (dy, db) = (Operand::read(dy_desc, dy)?, Operand::read(db_desc, db)?);
        let channels = dy.sizes().get(1);
        let fits = db.sizes().get(1) == channels && channels == Some(&(db.tensor.count() as i64));
        ensure_valid(fits, "the bias does not have one element for each channel")?;
        ensure_valid(dy.element == db.element, "the tensors' types differ")?;
        Reduction::sum().run(call, dy, Blend::read(alpha, beta, db.element)?, db)
    });
}
