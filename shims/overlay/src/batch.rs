//! Cuts a batch into parts that AMD's libraries can launch.
//!
//! They put the batch on the grid's y or z axis, which has 16 bits on RDNA4. rocSOLVER ignores a
//! launch that fails, and reports success.

use crate::pointer::Ptr;
use crate::status::{Outcome, Route};

pub const MOST_MEMBERS: i64 = 65_535;

#[derive(Clone, Copy)]
pub struct Part {
    first: i64,
    pub count: i64,
}

impl Part {
    /// This part's start in an array that has `bytes` for each member. Null stays null.
    pub fn of(self, array: Ptr, bytes: i64) -> Ptr {
        if array.is_null() { array } else { array.offset(self.first.wrapping_mul(bytes)) }
    }

    /// This part's start in an array of pointers.
    pub fn pointers(self, array: Ptr) -> Ptr {
        self.of(array, 8)
    }
}

pub fn in_parts(count: i64, mut run: impl FnMut(Part) -> Outcome) -> Outcome {
    let mut firsts = (0..count).step_by(MOST_MEMBERS as usize);
    firsts.try_fold(Route::Host, |_, first| {
        run(Part { first, count: MOST_MEMBERS.min(count - first) })
    })
}
