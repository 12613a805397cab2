//! Tensors and filters, and the factors that scale them.

mod exports;

use std::fmt;

use shimforge_common::rocm::abi::{Class, POINTER};

use crate::prelude::*;

pub(crate) const MAX_RANK: usize = CUDNN_DIM_MAX as usize;

/// A tensor's type and layout. Its dimensions are N, C and then the spatial ones, whatever their
/// order in memory. A descriptor that has not been set has rank 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tensor {
    pub data_type: cudnnDataType_t,
    rank: usize,
    sizes: [i64; MAX_RANK],
    strides: [i64; MAX_RANK],
}

/// A filter is a packed tensor whose dimensions are K, C and then the spatial ones.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Filter {
    pub tensor: Tensor,
    pub format: cudnnTensorFormat_t,
}

impl Default for Tensor {
    fn default() -> Self {
        Self::new(CUDNN_DATA_FLOAT, &[], &[])
    }
}

impl Default for Filter {
    fn default() -> Self {
        Self { tensor: Tensor::default(), format: CUDNN_TENSOR_NCHW }
    }
}

impl Tensor {
    /// The slices have one length, of at most [`MAX_RANK`].
    pub(crate) fn new(data_type: cudnnDataType_t, sizes: &[i64], strides: &[i64]) -> Self {
        let rank = sizes.len();
        let mut tensor = Self { data_type, rank, sizes: [1; MAX_RANK], strides: [0; MAX_RANK] };
        tensor.sizes[..rank].copy_from_slice(sizes);
        tensor.strides[..rank].copy_from_slice(strides);
        tensor
    }

    pub(crate) fn packed(
        data_type: cudnnDataType_t,
        format: cudnnTensorFormat_t,
        sizes: &[i64],
    ) -> Self {
        let mut tensor = Self::new(data_type, sizes, sizes);
        let mut inner_first = Vec::from_iter((0..sizes.len()).rev());
        if format == CUDNN_TENSOR_NHWC && sizes.len() > 2 {
            inner_first[..sizes.len() - 1].rotate_right(1);
        }
        let mut stride = 1_i64;
        for axis in inner_first {
            tensor.strides[axis] = stride;
            stride = stride.saturating_mul(sizes[axis]);
        }
        tensor
    }

    pub(crate) fn rank(&self) -> usize {
        self.rank
    }

    pub(crate) fn sizes(&self) -> &[i64] {
        &self.sizes[..self.rank]
    }

    /// In elements.
    pub(crate) fn strides(&self) -> &[i64] {
        &self.strides[..self.rank]
    }

    pub(crate) fn count(&self) -> u64 {
        self.sizes().iter().fold(1, |count, &size| count.saturating_mul(size as u64))
    }

    /// Whether each of its elements is at the same offset as in `other`, and has the same type.
    pub(crate) fn has_layout_of(&self, other: &Self) -> bool {
        let agrees =
            |axis: usize| self.sizes[axis] == 1 || self.strides[axis] == other.strides[axis];
        self.data_type == other.data_type
            && self.sizes() == other.sizes()
            && (0..self.rank).all(agrees)
    }

    /// Its type, if the kernels compute on such a tensor.
    pub(crate) fn element(&self) -> Result<Type> {
        ensure_supported(self.strides.iter().all(|&it| it >= 0), "a stride is negative")?;
        element(self.data_type)
    }

    /// From the start of its first element to the end of its last.
    pub(crate) fn span_in_bytes(&self) -> u64 {
        let steps = self.sizes().iter().zip(self.strides());
        let last = steps.map(|(size, stride)| (size - 1).saturating_mul(*stride) as u64);
        last.fold(self.rank.min(1) as u64, u64::saturating_add)
            .saturating_mul(size_in_bytes(self.data_type))
    }
}

pub(crate) fn element(data_type: cudnnDataType_t) -> Result<Type> {
    match data_type {
        CUDNN_DATA_FLOAT => Ok(Type::F32),
        CUDNN_DATA_DOUBLE => Ok(Type::F64),
        CUDNN_DATA_HALF => Ok(Type::F16),
        CUDNN_DATA_BFLOAT16 => Ok(Type::BF16),
        _ => Err(Error::unsupported("only f16, bf16, f32 and f64 tensors are implemented")),
    }
}

fn size_in_bytes(data_type: cudnnDataType_t) -> u64 {
    match data_type {
        CUDNN_DATA_DOUBLE | CUDNN_DATA_INT64 => 8,
        CUDNN_DATA_FLOAT | CUDNN_DATA_INT32 => 4,
        CUDNN_DATA_HALF | CUDNN_DATA_BFLOAT16 => 2,
        _ => 1,
    }
}

/// Alpha or beta, on the host. It is an f64 for f64 tensors, and otherwise an f32.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct Factor<'call>(In<'call, f32>);

impl Factor<'_> {
    pub(crate) fn read(self, element: Type) -> Result<f64> {
        if element != Type::F64 {
            return self.0.read().map(f64::from);
        }
        // SAFETY: for f64 tensors the application promised eight bytes.
        let [low, high] = unsafe { [self.0.read_at(0)?, self.0.read_at(1)?] }.map(f32::to_bits);
        Ok(f64::from_bits(u64::from(high) << 32 | u64::from(low)))
    }
}

impl Class for Factor<'_> {
    const CODE: u64 = POINTER;
}

impl fmt::Debug for Factor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The address of a tensor's data, as a kernel takes it.
pub(crate) fn address(data: DevicePtr) -> Result<u64> {
    ensure_valid(!data.is_null(), "a tensor's data pointer is null")?;
    Ok(data.untyped().address())
}

descriptor!(
    TensorDesc = Tensor as cudnnTensorDescriptor_t,
    cudnnCreateTensorDescriptor,
    cudnnDestroyTensorDescriptor
);
descriptor!(
    FilterDesc = Filter as cudnnFilterDescriptor_t,
    cudnnCreateFilterDescriptor,
    cudnnDestroyFilterDescriptor
);
