//! Turns a thread's number into addresses in several tensors, whatever their strides.

use super::Operand;
use crate::prelude::*;

kernel_args! {
    "walk";
    /// The most tensors that one walk goes through.
    const WALKED: usize = 4;
    ---
    /// Dimensions, innermost first. A place is up to `width` neighbours along the first of them.
    struct Walk {
        /// The first counts places, not elements.
        sizes: [Divisor; 8],
        /// In bytes, for each dimension and tensor.
        strides: [[u64; WALKED]; 8],
        places: u64,
        /// The elements along the first dimension.
        length: u64,
        rank: u32,
        width: u32,
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub size: u64,
    pub strides: [u64; WALKED],
}

impl Axis {
    /// A dimension of `sized`, with the strides of each of `operands` along it.
    pub(super) fn of(sized: &Operand, axis: usize, operands: &[Operand]) -> Self {
        let strides = std::array::from_fn(|it| operands.get(it).map_or(0, |it| it.stride(axis)));
        Self { size: sized.sizes()[axis] as u64, strides }
    }
}

/// The elements that a thread loads at once. `Lanes` in `hip/lanes.h` has as many.
pub(super) fn lanes(element: Type) -> u64 {
    if element == Type::F64 { 1 } else { 4 }
}

impl Walk {
    /// Goes through at most eight `axes` in their order, an element at a time.
    pub(super) fn new(axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut merged = Vec::<Axis>::new();
        for axis in axes.into_iter().filter(|axis| axis.size > 1) {
            match merged.last_mut() {
                Some(last) if last.strides.map(|it| it * last.size) == axis.strides => {
                    last.size *= axis.size;
                }
                _ => merged.push(axis),
            }
        }
        let rank = merged.len() as u32;
        let length = merged.first().map_or(1, |axis| axis.size);
        let mut walk = Self { places: 1, length, rank, width: 1, ..Self::default() };
        for (index, axis) in merged.iter().enumerate() {
            walk.sizes[index] = Divisor::new(axis.size);
            walk.strides[index] = axis.strides;
            walk.places *= axis.size;
        }
        walk
    }

    /// Goes through `axes` in the order that the first tensor has in memory.
    pub(super) fn in_memory_order(axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut axes = Vec::from_iter(axes);
        axes.sort_by_key(|axis| axis.strides[0]);
        Self::new(axes)
    }

    /// Takes several elements at a time, if each of `operands` is packed or broadcast along the
    /// first dimension.
    pub(super) fn widened(mut self, operands: &[Operand]) -> Self {
        let mut pairs = operands.iter().zip(self.strides[0]);
        if self.rank > 0 && pairs.all(|(it, stride)| stride == 0 || stride == it.element.size()) {
            let width = lanes(operands[0].element);
            let places = self.length.div_ceil(width);
            self.places = self.places / self.length * places;
            self.sizes[0] = Divisor::new(places);
            self.strides[0] = self.strides[0].map(|stride| stride * width);
            self.width = width as u32;
        }
        self
    }
}
