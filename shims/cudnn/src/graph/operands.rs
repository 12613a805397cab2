//! Reads tensors, convolutions and variant packs out of their descriptors, and checks them.

use super::node::Node;
use crate::convolution::{Direction, Problem, Window};
use crate::prelude::*;
use crate::status::error;
use crate::tensor::MAX_RANK;

/// A tensor of a graph.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub id: i64,
    pub tensor: Tensor,
    /// It exists only between two operations.
    pub is_virtual: bool,
    /// It is an array in device memory that its strides describe, or virtual.
    pub is_plain: bool,
}

impl Operand {
    pub(super) fn read(node: &Node) -> Result<Self> {
        let sizes = node.integers(CUDNN_ATTR_TENSOR_DIMENSIONS)?;
        let strides = node.integers(CUDNN_ATTR_TENSOR_STRIDES)?;
        let is_rank = (1..=MAX_RANK).contains(&sizes.len()) && sizes.len() == strides.len();
        ensure_valid(is_rank, "a tensor needs 1 to 8 sizes, and as many strides")?;
        ensure_valid(sizes.iter().all(|&size| size >= 0), "a size is negative")?;
        ensure_valid(strides.iter().all(|&stride| stride >= 0), "a stride is negative")?;
        node.integer(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)?;
        let data_type = cudnnDataType_t(node.integer(CUDNN_ATTR_TENSOR_DATA_TYPE)? as i32);
        let special = [CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_ATTR_TENSOR_REORDERING_MODE];
        let indirect = [CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC, CUDNN_ATTR_TENSOR_CONSTANT_VALUE];
        Ok(Self {
            id: node.integer(CUDNN_ATTR_TENSOR_UNIQUE_ID)?,
            tensor: Tensor::new(data_type, &sizes, &strides),
            is_virtual: node.is_set(CUDNN_ATTR_TENSOR_IS_VIRTUAL),
            is_plain: node.integer(CUDNN_ATTR_TENSOR_VECTOR_COUNT).unwrap_or(1) == 1
                && !special.into_iter().any(|flag| node.is_set(flag))
                && indirect.into_iter().all(|name| node.find(name).is_none()),
        })
    }
}

pub(super) fn windows(convolution: &Node) -> Result<Vec<Window>> {
    let rank = convolution.integer(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS)?;
    let list = |name, least| {
        let values = convolution.integers(name)?;
        ensure_valid(values.len() as i64 == rank, "a list lacks one of the spatial dimensions")?;
        let reason = "a padding is negative, or a stride or a dilation is not positive";
        ensure_valid(values.iter().all(|&value| value >= least), reason).map(|()| values)
    };
    let before = list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 0)?;
    let after = list(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 0)?;
    let strides = list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 1)?;
    let dilations = list(CUDNN_ATTR_CONVOLUTION_DILATIONS, 1)?;
    let window = |axis: usize| Window {
        padding: [before[axis], after[axis]],
        stride: strides[axis],
        dilation: dilations[axis],
    };
    Ok((0..before.len()).map(window).collect())
}

/// An operation that convolves.
pub(super) struct Convolving<'node> {
    pub direction: Direction,
    /// x, w and y.
    pub operands: [Operand; 3],
    pub alpha: f64,
    pub beta: f64,
    convolution: &'node Node,
}

impl<'node> Convolving<'node> {
    /// `None` for any other operation.
    pub(super) fn read(operation: &'node Node) -> Option<Result<Self>> {
        let (direction, [alpha, beta, convolution, x, w, y]) = match operation.kind {
            CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR => (
                Direction::Forward,
                [
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                ],
            ),
            CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR => (
                Direction::DataGradient,
                [
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                ],
            ),
            CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR => (
                Direction::FilterGradient,
                [
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                ],
            ),
            _ => return None,
        };
        let operand = |name| Operand::read(operation.node(name)?);
        let read = || {
            Ok(Self {
                direction,
                operands: [operand(x)?, operand(w)?, operand(y)?],
                alpha: operation.real_or(alpha, 1.0),
                beta: operation.real_or(beta, 0.0),
                convolution: operation.node(convolution)?,
            })
        };
        Some(read())
    }

    /// The problem, with `result` in the place of the operation's own.
    pub(super) fn problem(&self, result: Tensor) -> Result<Problem> {
        let mut tensors = self.operands.map(|operand| operand.tensor);
        *self.direction.result(tensors.each_mut()) = result;
        let windows = windows(self.convolution)?;
        let has_group_dimension = tensors.iter().all(|it| it.rank() == windows.len() + 3);
        ensure_supported(!has_group_dimension, "a dimension for the groups is not implemented")?;
        let [x, w] = [tensors[0], tensors[1]].map(|it| it.sizes().get(1).copied().unwrap_or(1));
        let groups = x.checked_div(w).unwrap_or(1).max(1);
        let mode = self.convolution.integer(CUDNN_ATTR_CONVOLUTION_CONV_MODE)?;
        ensure_supported(mode <= CUDNN_CROSS_CORRELATION.0.into(), "there is no such mode")?;
        let is_mirrored = mode == i64::from(CUDNN_CONVOLUTION.0);
        let problem = Problem::new(self.direction, tensors, windows, groups, is_mirrored)?;
        ensure_valid(problem.has_every_pixel(), "y is smaller than the filter's positions in x")?;
        let compute_type = self.convolution.integer(CUDNN_ATTR_CONVOLUTION_COMP_TYPE)?;
        problem.check_compute_type(cudnnDataType_t(compute_type as i32)).map(|()| problem)
    }
}

/// A variant pack.
#[derive(Clone)]
pub(super) struct Pack {
    /// Each tensor's id and address.
    tensors: Vec<(i64, i64)>,
    pub workspace: i64,
}

impl Pack {
    pub(super) fn read(node: &Node) -> Result<Self> {
        let ids = node.integers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS)?;
        let addresses = node.integers(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)?;
        ensure_valid(ids.len() == addresses.len(), "a variant pack needs one pointer for each id")?;
        let overrides = node.find(CUDNN_ATTR_VARIANT_PACK_OVERRIDE_UNIQUE_IDS);
        let keeps_shapes = overrides.is_none_or(|ids| ids.count() == 0);
        ensure_supported(keeps_shapes, "a variant pack cannot change a plan's shapes")?;
        let workspace = node.integer(CUDNN_ATTR_VARIANT_PACK_WORKSPACE).unwrap_or(0);
        Ok(Self { tensors: ids.into_iter().zip(addresses).collect(), workspace })
    }

    pub(super) fn address(&self, id: i64) -> Result<u64> {
        match self.tensors.iter().find(|(other, _)| *other == id) {
            None => Err(Error::invalid("the variant pack lacks one of the graph's tensors")),
            Some((_, 0)) => {
                Err(error(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "a data pointer is null"))
            }
            Some(&(_, address)) => Ok(address as u64),
        }
    }
}
