//! Operators on tensors: everything between one convolution and the next.

pub(crate) mod activation;
mod arithmetic;
pub(crate) mod batch_norm;
mod image;
pub(crate) mod lrn;
pub(crate) mod pointwise;
pub(crate) mod pooling;
mod reduce_tensor;
pub(crate) mod reduction;
mod softmax;
pub(crate) mod spatial_transformer;
mod tiling;
mod walk;

use crate::prelude::*;
use crate::tensor::address;

/// A tensor and the address of its data.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub tensor: Tensor,
    pub element: Type,
    pub address: u64,
}

impl Operand {
    pub(crate) fn new(tensor: &Tensor, address: u64) -> Result<Self> {
        ensure_valid(tensor.rank() > 0, "a tensor's descriptor has not been set")?;
        let fits = tensor.count().max(tensor.span_in_bytes()) < 1 << 60;
        ensure_supported(fits, "a tensor is larger than any memory")?;
        Ok(Self { tensor: *tensor, element: tensor.element()?, address })
    }

    fn read(descriptor: TensorDesc, data: DevicePtr) -> Result<Self> {
        Self::new(&descriptor.get()?, address(data)?)
    }

    fn sizes(&self) -> &[i64] {
        self.tensor.sizes()
    }

    /// In bytes. It is zero along a dimension of size 1, which broadcasts that.
    fn stride(&self, axis: usize) -> u64 {
        let stride = self.tensor.strides()[axis] as u64;
        if self.sizes()[axis] == 1 { 0 } else { stride * self.element.size() }
    }

    fn is_laid_out_as(&self, other: &Self) -> bool {
        let mut axes = 0..self.tensor.rank();
        self.sizes() == other.sizes() && axes.all(|axis| self.stride(axis) == other.stride(axis))
    }

    fn is_packed(&self, format: cudnnTensorFormat_t) -> bool {
        let tensor = Tensor::packed(self.tensor.data_type, format, self.sizes());
        self.is_laid_out_as(&Self { tensor, ..*self })
    }

    /// A new packed tensor, of the type in which sums of this one's elements are kept.
    fn accumulators(&self, call: &mut Call, sizes: &[i64]) -> Result<Self> {
        let tensor = Tensor::packed(wide_type(self.tensor.data_type), CUDNN_TENSOR_NCHW, sizes);
        let unplaced = Self::new(&tensor, 0)?;
        Ok(Self { address: call.take(tensor.span_in_bytes())?, ..unplaced })
    }

    fn broadcasts_to(&self, other: &Self) -> bool {
        let mut pairs = self.sizes().iter().zip(other.sizes());
        self.tensor.rank() == other.tensor.rank() && pairs.all(|(a, b)| a == b || *a == 1)
    }
}

/// A result is stored as alpha · result + beta · what was there.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Blend {
    alpha: f64,
    beta: f64,
}

impl Blend {
    const REPLACE: Self = Self { alpha: 1.0, beta: 0.0 };

    fn read(alpha: Factor, beta: Factor, element: Type) -> Result<Self> {
        Ok(Self { alpha: alpha.read(element)?, beta: beta.read(element)? })
    }
}

fn ensure_alike(first: &Operand, others: &[Operand]) -> Result<()> {
    others.iter().try_for_each(|other| {
        ensure_valid(first.sizes() == other.sizes(), "the tensors' sizes differ")?;
        ensure_valid(first.element == other.element, "the tensors' types differ")
    })
}

/// A kernel computes in f32 or in f64, and reads only the types that suit that.
fn ensure_same_precision(a: &Operand, b: &Operand) -> Result<()> {
    let alike = (a.element == Type::F64) == (b.element == Type::F64);
    ensure_supported(alike, "f64 tensors cannot be mixed with other types")
}

fn wide_type(data_type: cudnnDataType_t) -> cudnnDataType_t {
    if data_type == CUDNN_DATA_DOUBLE { CUDNN_DATA_DOUBLE } else { CUDNN_DATA_FLOAT }
}

fn check_compute_type(data_type: cudnnDataType_t) -> Result<()> {
    let known = matches!(data_type, CUDNN_DATA_FLOAT | CUDNN_DATA_DOUBLE | CUDNN_DATA_HALF);
    ensure_valid(known, "the type must be f16, f32 or f64")
}

fn check_nan_option(nan: cudnnNanPropagation_t) -> Result<()> {
    let known = matches!(nan, CUDNN_NOT_PROPAGATE_NAN | CUDNN_PROPAGATE_NAN);
    ensure_valid(known, "there is no such NaN option")
}
