//! Copies of vectors and matrices between the host and the device.

use shimforge_rocm::hip::hipMemcpyKind;

use crate::backend::hip;
pub use crate::backend::hip::{TO_DEVICE, TO_HOST};
use crate::cuda::{CUBLAS_STATUS_EXECUTION_FAILED, CUBLAS_STATUS_MAPPING_ERROR};
use crate::pointer::Ptr;
use crate::status::{Error, Outcome, Route, require};

const UNREACHABLE: Error =
    Error { status: CUBLAS_STATUS_MAPPING_ERROR, reason: "HIP cannot make this copy" };

/// Without a stream, it waits for the copy.
pub fn vector(
    kind: hipMemcpyKind,
    [n, element]: [i64; 2],
    from: (Ptr, i64),
    to: (Ptr, i64),
    stream: Option<Ptr>,
) -> Outcome {
    copy(kind, [1, n, element], from, to, stream)
}

pub fn matrix(
    kind: hipMemcpyKind,
    [rows, columns, element]: [i64; 3],
    from: (Ptr, i64),
    to: (Ptr, i64),
    stream: Option<Ptr>,
) -> Outcome {
    super::require_sizes([rows, columns])?;
    copy(kind, [rows, columns, element], from, to, stream)
}

fn copy(
    kind: hipMemcpyKind,
    [rows, columns, element]: [i64; 3],
    (from, from_ld): (Ptr, i64),
    (to, to_ld): (Ptr, i64),
    stream: Option<Ptr>,
) -> Outcome {
    require(element > 0 && from_ld > 0 && to_ld > 0, "a step or the element size is not positive")?;
    if rows == 0 || columns == 0 {
        return Ok(Route::Host);
    }
    // cuBLAS leaves these to the CUDA runtime, and reports its refusal as a mapping error.
    if columns < 0 || from.is_null() || to.is_null() || (columns > 1 && from_ld.min(to_ld) < rows) {
        return Err(UNREACHABLE);
    }
    hip::require_runtime()?;
    let bytes = |count: i64| count.saturating_mul(element) as usize;
    let (to, from) = ((to, bytes(to_ld)), (from, bytes(from_ld)));
    match hip::copy_runs(kind, to, from, [bytes(rows), columns as usize], stream.map(hip::stream)) {
        Err(error) if error.status == CUBLAS_STATUS_EXECUTION_FAILED => Err(UNREACHABLE),
        copied => copied.map(|()| Route::Hip),
    }
}
