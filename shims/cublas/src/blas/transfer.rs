//! Copies of vectors and matrices between the host and the device.

use shimforge_rocm::hip::hipMemcpyKind;

use crate::pointer::{Ptr, Stream};
use crate::status::{Error, ErrorKind, Outcome, Route, ensure_valid};
use shimforge_common::hip;
pub use shimforge_common::hip::{TO_DEVICE, TO_HOST};

const COPY_FAILED: Error = Error::new(ErrorKind::Mapping, "HIP cannot make this copy");

/// Without a stream, it waits for the copy.
pub fn vector(
    kind: hipMemcpyKind,
    [n, element]: [i64; 2],
    from: (Ptr, i64),
    to: (Ptr, i64),
    stream: Option<Stream>,
) -> Outcome {
    copy(kind, [1, n, element], from, to, stream)
}

pub fn matrix(
    kind: hipMemcpyKind,
    [rows, columns, element]: [i64; 3],
    from: (Ptr, i64),
    to: (Ptr, i64),
    stream: Option<Stream>,
) -> Outcome {
    super::ensure_sizes([rows, columns])?;
    copy(kind, [rows, columns, element], from, to, stream)
}

fn copy(
    kind: hipMemcpyKind,
    [rows, columns, element]: [i64; 3],
    (from, from_ld): (Ptr, i64),
    (to, to_ld): (Ptr, i64),
    stream: Option<Stream>,
) -> Outcome {
    ensure_valid(
        element > 0 && from_ld > 0 && to_ld > 0,
        "a step or the element size is not positive",
    )?;
    if rows == 0 || columns == 0 {
        return Ok(Route::Host);
    }
    // cuBLAS leaves these to the CUDA runtime, and reports its refusal as a mapping error.
    if columns < 0 || from.is_null() || to.is_null() || (columns > 1 && from_ld.min(to_ld) < rows) {
        return Err(COPY_FAILED);
    }
    hip::ensure_runtime()?;
    let bytes = |count: i64| count.saturating_mul(element) as usize;
    let (to, from) = ((to.untyped(), bytes(to_ld)), (from.untyped(), bytes(from_ld)));
    // SAFETY: the application promised both sides, until its stream has made the copy.
    match unsafe { hip::copy_2d(kind, to, from, [bytes(rows), columns as usize], stream) } {
        Err(error) if error.kind == ErrorKind::ExecutionFailed => {
            Err(Error { amd_status: error.amd_status, ..COPY_FAILED })
        }
        copied => copied.map(|()| Route::Hip),
    }
}
