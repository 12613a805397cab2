//! Operators on tensors: everything between one convolution and the next.

pub(crate) mod activation;
pub(crate) mod pointwise;
pub(crate) mod walk;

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

fn check_nan_option(nan: cudnnNanPropagation_t) -> Result<()> {
    let known = matches!(nan, CUDNN_NOT_PROPAGATE_NAN | CUDNN_PROPAGATE_NAN);
    ensure_valid(known, "there is no such NaN option")
}
