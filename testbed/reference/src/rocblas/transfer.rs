//! Copies of vectors and matrices between the host and the device.

use std::ffi::c_void;

use shimforge_rocm::hip::*;
use shimforge_rocm::rocblas::{self, *};

use super::call::{Answer, from_hip, pointers, sizes};
use super::table::Widen;
use crate::hip::{Transfer, copy_async, copy_now};
use crate::host::Ptr;
use crate::runtime::Runtime;

/// Each row is a direction, the integer type, and the vector and matrix functions with their
/// asynchronous forms.
macro_rules! transfers {
    ($($kind:ident $int:ident
        $vector:ident $vector_async:ident $matrix:ident $matrix_async:ident;)*) => {$(
        export! { rocblas -> rocblas_status;
            fn $vector(rt, n: $int, size: $int, x: *const c_void, incx: $int, y: *mut c_void,
                incy: $int) {
                copy(rt, $kind, [1, n, size, incx, incy].map(Widen::widen), x, y, None)
            }

            fn $vector_async(rt, n: $int, size: $int, x: *const c_void, incx: $int,
                y: *mut c_void, incy: $int, stream: hipStream_t) {
                copy(rt, $kind, [1, n, size, incx, incy].map(Widen::widen), x, y, Some(stream))
            }

            fn $matrix(rt, rows: $int, cols: $int, size: $int, a: *const c_void, lda: $int,
                b: *mut c_void, ldb: $int) {
                copy(rt, $kind, [rows, cols, size, lda, ldb].map(Widen::widen), a, b, None)
            }

            fn $matrix_async(rt, rows: $int, cols: $int, size: $int, a: *const c_void, lda: $int,
                b: *mut c_void, ldb: $int, stream: hipStream_t) {
                copy(rt, $kind, [rows, cols, size, lda, ldb].map(Widen::widen), a, b, Some(stream))
            }
        }
    )*};
}

transfers! {
    hipMemcpyHostToDevice i32 rocblas_set_vector rocblas_set_vector_async
        rocblas_set_matrix rocblas_set_matrix_async;
    hipMemcpyDeviceToHost i32 rocblas_get_vector rocblas_get_vector_async
        rocblas_get_matrix rocblas_get_matrix_async;
    hipMemcpyHostToDevice i64 rocblas_set_vector_64 rocblas_set_vector_async_64
        rocblas_set_matrix_64 rocblas_set_matrix_async_64;
    hipMemcpyDeviceToHost i64 rocblas_get_vector_64 rocblas_get_vector_async_64
        rocblas_get_matrix_64 rocblas_get_matrix_async_64;
}

/// A vector is copied as a matrix of one row.
fn copy(
    rt: &mut Runtime,
    kind: hipMemcpyKind,
    [rows, cols, size, from_ld, to_ld]: [i64; 5],
    from: Ptr,
    to: Ptr,
    stream: Option<Ptr<ihipStream_t>>,
) -> Answer {
    if rows == 0 || cols == 0 {
        return Ok(());
    }
    sizes(rows > 0 && cols > 0 && size > 0 && from_ld >= rows && to_ld >= rows)?;
    pointers(&[from, to])?;
    let [width, from_pitch, to_pitch] =
        [rows, from_ld, to_ld].map(|count| count.saturating_mul(size) as usize);
    let transfer = Transfer { to, to_pitch, from, from_pitch, width, height: cols as usize, kind };
    match stream {
        Some(stream) => copy_async(rt, transfer, stream),
        None => copy_now(rt, transfer),
    }
    .map_err(from_hip)
}
