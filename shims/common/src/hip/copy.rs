//! Copies and fills, in the order of a stream.

use shimforge_rocm::hip::*;

use super::{capture, synchronise};
use crate::call;
use crate::pointer::{DevicePtr, Plain, RawPtr, Stream};
use crate::status::Result;

pub const TO_DEVICE: hipMemcpyKind = hipMemcpyHostToDevice;
pub const TO_HOST: hipMemcpyKind = hipMemcpyDeviceToHost;

/// Enqueues a fill.
///
/// # Safety
/// `to` is device memory of at least `bytes`, which the caller may write.
pub unsafe fn fill(to: DevicePtr, byte: i32, bytes: usize, stream: Stream) -> Result<()> {
    // SAFETY: the caller promised the memory, and the stream is that of the call in progress.
    unsafe { call!(Hip, hip::hipMemsetAsync(to.raw(), byte, bytes, stream.raw())) }
}

/// Copies from the device, and waits for the stream.
///
/// # Safety
/// `from` is device memory at least as large as `to`.
pub unsafe fn download<T: Plain>(to: &mut [T], from: DevicePtr, stream: Stream) -> Result<()> {
    let (bytes, _relaxed) = (size_of_val(to), capture::relax());
    // SAFETY: `to` has this size, takes any bytes, and stays borrowed until the copy is done.
    unsafe { copy(TO_HOST, RawPtr::of_mut(to), from.untyped(), bytes, stream) }?;
    synchronise(stream)
}

/// Copies to the device, and waits for the stream.
///
/// # Safety
/// `to` is device memory at least as large as `from`, which the caller may write.
pub unsafe fn upload<T: Plain>(to: DevicePtr, from: &[T], stream: Stream) -> Result<()> {
    let _relaxed = capture::relax();
    // SAFETY: `from` has this size, and stays borrowed until the copy is done.
    unsafe { copy(TO_DEVICE, to.untyped(), RawPtr::of(from), size_of_val(from), stream) }?;
    synchronise(stream)
}

/// Enqueues a copy.
///
/// # Safety
/// Both sides have `bytes` where `kind` says, and stay valid until the stream has made the copy.
pub unsafe fn copy(
    kind: hipMemcpyKind,
    to: RawPtr,
    from: RawPtr,
    bytes: usize,
    stream: Stream,
) -> Result<()> {
    // SAFETY: the caller promised both sides.
    unsafe { call!(Hip, hip::hipMemcpyAsync(to.raw(), from.raw(), bytes, kind, stream.raw())) }
}

/// Copies `height` rows of `width` bytes. Each side is an address and a pitch in bytes. Without a
/// stream, it waits for the copy.
///
/// # Safety
/// As for [`copy`], for every row.
pub unsafe fn copy_2d(
    kind: hipMemcpyKind,
    (to, to_pitch): (RawPtr, usize),
    (from, from_pitch): (RawPtr, usize),
    [width, height]: [usize; 2],
    stream: Option<Stream>,
) -> Result<()> {
    // HIP's synchronous copies would invalidate every graph capture in the process.
    let (on, _relaxed) = (stream.unwrap_or(Stream::NULL), capture::relax());
    if height == 1 || (to_pitch == width && from_pitch == width) {
        // SAFETY: the caller promised the rows, and there are no gaps between them.
        unsafe { copy(kind, to, from, width.saturating_mul(height), on) }?;
    } else {
        let (to, from, on) = (to.raw(), from.raw(), on.raw());
        // SAFETY: the caller promised the rows.
        unsafe {
            call!(
                Hip,
                hip::hipMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, kind, on)
            )
        }?;
    }
    if stream.is_none() { synchronise(on) } else { Ok(()) }
}
