//! Cuts a batch, or a matrix's columns, into parts that AMD's libraries can launch.
//!
//! They put these on the grid's y or z axis, which has 16 bits on RDNA4. rocSOLVER ignores a
//! launch that fails, and reports success.

use crate::pointer::Ptr;
use crate::status::{Outcome, Route};

pub(crate) const MAX_BATCH: i64 = 65_535;

#[derive(Clone, Copy)]
pub(crate) struct Part {
    first: i64,
    pub count: i64,
}

impl Part {
    /// This part's start in an array that has `bytes` for each member. Null stays null.
    pub(crate) fn of(self, array: Ptr, bytes: i64) -> Ptr {
        if array.is_null() { array } else { array.offset(self.first.wrapping_mul(bytes)) }
    }

    /// This part of a vector of `n` elements that are `bytes` apart. As in BLAS, a vector is given
    /// by its lowest address, which with a negative step is that of its last element.
    pub(crate) fn of_vector(self, x: Ptr, n: i64, bytes: i64) -> Ptr {
        let first = if bytes < 0 { self.first + self.count - n } else { self.first };
        Self { first, ..self }.of(x, bytes)
    }

    /// This part's start in an array of pointers.
    pub(crate) fn pointers(self, array: Ptr) -> Ptr {
        self.of(array, 8)
    }
}

pub(crate) fn in_parts(count: i64, run: impl FnMut(Part) -> Outcome) -> Outcome {
    in_parts_of(MAX_BATCH, count, run)
}

pub(crate) fn in_parts_of(most: i64, count: i64, mut run: impl FnMut(Part) -> Outcome) -> Outcome {
    let mut firsts = (0..count).step_by(most as usize);
    firsts.try_fold(Route::Host, |_, first| run(Part { first, count: most.min(count - first) }))
}
