//! The values of attributes, and the types that the API gives them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::node::Node;
use crate::prelude::*;

pub(super) type Name = cudnnBackendAttributeName_t;
pub(super) type Kind = cudnnBackendDescriptorType_t;
type Ty = cudnnBackendAttributeType_t;

/// The longest array that is accepted. It bounds what a wrong count can allocate.
const MOST_ELEMENTS: i64 = 1 << 20;

#[derive(Clone)]
pub(super) enum Value {
    Plain(Ty, Vec<u8>),
    Nodes(Vec<Arc<Node>>),
}

impl Value {
    pub(super) fn integers(ty: Ty, values: &[i64]) -> Self {
        let bytes =
            values.iter().flat_map(|it| it.to_le_bytes().into_iter().take(size_of_type(ty)));
        Self::Plain(ty, bytes.collect())
    }

    pub(super) fn ty(&self) -> Ty {
        match self {
            Self::Plain(ty, _) => *ty,
            Self::Nodes(_) => CUDNN_TYPE_BACKEND_DESCRIPTOR,
        }
    }

    pub(super) fn count(&self) -> usize {
        match self {
            Self::Plain(ty, bytes) => bytes.len() / size_of_type(*ty),
            Self::Nodes(nodes) => nodes.len(),
        }
    }

    /// Each element's bits, which for 64-bit integers and small enums is its value.
    pub(super) fn bits(&self) -> impl Iterator<Item = i64> {
        let bytes = if let Self::Plain(_, bytes) = self { bytes.as_slice() } else { &[] };
        let number = |bytes: &[u8]| bytes.iter().rfold(0, |all, &byte| all << 8 | i64::from(byte));
        bytes.chunks(size_of_type(self.ty())).map(number)
    }

    pub(super) fn real(&self) -> Option<f64> {
        let bits = self.bits().next()?;
        let is_double = self.ty() == CUDNN_TYPE_DOUBLE;
        Some(if is_double {
            f64::from_bits(bits as u64)
        } else {
            f32::from_bits(bits as u32).into()
        })
    }
}

pub(super) fn size_of_type(ty: Ty) -> usize {
    match ty {
        CUDNN_TYPE_BOOLEAN | CUDNN_TYPE_CHAR => 1,
        CUDNN_TYPE_HANDLE | CUDNN_TYPE_VOID_PTR | CUDNN_TYPE_BACKEND_DESCRIPTOR => 8,
        CUDNN_TYPE_INT64 | CUDNN_TYPE_DOUBLE => 8,
        CUDNN_TYPE_FRACTION => 16,
        _ => 4,
    }
}

pub(super) fn checked_count(count: i64) -> Result<usize> {
    let is_sane = (0..=MOST_ELEMENTS).contains(&count);
    ensure_valid(is_sane, "the number of elements is negative, or over a million")?;
    Ok(count as usize)
}

/// The numbers of a kind's attributes. The kinds that no engine serves take any attribute.
pub(super) fn names_of(kind: Kind) -> Option<RangeInclusive<i32>> {
    let from = |first: Name, count: i32| first.0..=first.0 + count - 1;
    Some(match kind {
        CUDNN_BACKEND_POINTWISE_DESCRIPTOR => from(CUDNN_ATTR_POINTWISE_MODE, 100),
        CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR => from(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, 100),
        CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR => from(CUDNN_ATTR_ENGINEHEUR_MODE, 100),
        CUDNN_BACKEND_ENGINECFG_DESCRIPTOR => from(CUDNN_ATTR_ENGINECFG_ENGINE, 100),
        CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR => from(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, 100),
        CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR => {
            from(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 6)
        }
        CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR => {
            from(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, 6)
        }
        CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR => {
            from(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, 6)
        }
        CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR => {
            from(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, 20)
        }
        CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR => from(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, 100),
        CUDNN_BACKEND_TENSOR_DESCRIPTOR => from(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 100),
        CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR => from(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, 100),
        CUDNN_BACKEND_ENGINE_DESCRIPTOR => from(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, 100),
        _ => return None,
    })
}

/// What an attribute that the shim reads must be set to.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    One(Ty),
    List(Ty),
    /// An f32 or an f64.
    Real,
    Node(Kind),
    /// Finalising computes it.
    Computed,
}

impl Shape {
    pub(super) fn of(name: Name) -> Option<Self> {
        Some(match name {
            CUDNN_ATTR_TENSOR_DIMENSIONS
            | CUDNN_ATTR_TENSOR_STRIDES
            | CUDNN_ATTR_CONVOLUTION_DILATIONS
            | CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES
            | CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS
            | CUDNN_ATTR_CONVOLUTION_POST_PADDINGS
            | CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS => Self::List(CUDNN_TYPE_INT64),
            CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS => Self::List(CUDNN_TYPE_VOID_PTR),
            CUDNN_ATTR_OPERATIONGRAPH_OPS | CUDNN_ATTR_ENGINECFG_KNOB_CHOICES => {
                Self::List(CUDNN_TYPE_BACKEND_DESCRIPTOR)
            }
            CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT
            | CUDNN_ATTR_TENSOR_UNIQUE_ID
            | CUDNN_ATTR_TENSOR_VECTOR_COUNT
            | CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS
            | CUDNN_ATTR_ENGINE_GLOBAL_INDEX => Self::One(CUDNN_TYPE_INT64),
            CUDNN_ATTR_TENSOR_DATA_TYPE
            | CUDNN_ATTR_CONVOLUTION_COMP_TYPE
            | CUDNN_ATTR_POINTWISE_MATH_PREC => Self::One(CUDNN_TYPE_DATA_TYPE),
            CUDNN_ATTR_TENSOR_IS_VIRTUAL | CUDNN_ATTR_TENSOR_IS_BY_VALUE => {
                Self::One(CUDNN_TYPE_BOOLEAN)
            }
            CUDNN_ATTR_CONVOLUTION_CONV_MODE => Self::One(CUDNN_TYPE_CONVOLUTION_MODE),
            CUDNN_ATTR_POINTWISE_MODE => Self::One(CUDNN_TYPE_POINTWISE_MODE),
            CUDNN_ATTR_ENGINEHEUR_MODE => Self::One(CUDNN_TYPE_HEUR_MODE),
            CUDNN_ATTR_VARIANT_PACK_WORKSPACE => Self::One(CUDNN_TYPE_VOID_PTR),
            CUDNN_ATTR_OPERATIONGRAPH_HANDLE | CUDNN_ATTR_EXECUTION_PLAN_HANDLE => {
                Self::One(CUDNN_TYPE_HANDLE)
            }
            CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP
            | CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP
            | CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE
            | CUDNN_ATTR_POINTWISE_ELU_ALPHA
            | CUDNN_ATTR_POINTWISE_SOFTPLUS_BETA
            | CUDNN_ATTR_POINTWISE_SWISH_BETA
            | CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA
            | CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA
            | CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA
            | CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA
            | CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA
            | CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA
            | CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1
            | CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2 => Self::Real,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X
            | CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W
            | CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y
            | CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX
            | CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W
            | CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY
            | CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X
            | CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW
            | CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY
            | CUDNN_ATTR_OPERATION_POINTWISE_XDESC
            | CUDNN_ATTR_OPERATION_POINTWISE_BDESC
            | CUDNN_ATTR_OPERATION_POINTWISE_YDESC => Self::Node(CUDNN_BACKEND_TENSOR_DESCRIPTOR),
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC
            | CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC
            | CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC => {
                Self::Node(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            }
            CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR => {
                Self::Node(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
            }
            CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH | CUDNN_ATTR_ENGINE_OPERATION_GRAPH => {
                Self::Node(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
            }
            CUDNN_ATTR_ENGINECFG_ENGINE => Self::Node(CUDNN_BACKEND_ENGINE_DESCRIPTOR),
            CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG => {
                Self::Node(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
            }
            CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT
            | CUDNN_ATTR_ENGINEHEUR_RESULTS
            | CUDNN_ATTR_ENGINE_NUMERICAL_NOTE
            | CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE
            | CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE
            | CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE => Self::Computed,
            _ => return None,
        })
    }

    pub(super) fn check(self, name: Name, ty: Ty, count: i64) -> Result<()> {
        let (has_type, is_list) = match self {
            Self::One(wanted) => (ty == wanted, false),
            Self::List(wanted) => (ty == wanted, true),
            Self::Real => (matches!(ty, CUDNN_TYPE_FLOAT | CUDNN_TYPE_DOUBLE), false),
            Self::Node(_) => (ty == CUDNN_TYPE_BACKEND_DESCRIPTOR, false),
            Self::Computed => return Err(Error::invalid("the attribute can only be read")),
        };
        // NVIDIA's library has no finer status for this one attribute.
        let is_coarse = name == CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS;
        let status =
            if is_coarse { CUDNN_STATUS_BAD_PARAM } else { CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE };
        ensure(has_type, status, "the attribute has another type")?;
        ensure_valid(is_list || count == 1, "the attribute has one element")
    }
}
