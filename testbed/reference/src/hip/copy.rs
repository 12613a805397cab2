//! Copies and fills.

use std::ffi::c_void;
use std::sync::Arc;

use shimforge_rocm::hip::{self, *};

use crate::error::{Fault, HipResult, require};
use crate::host::Ptr;
use crate::memory::{Memory, Place, is_device_address};
use crate::runtime::{Runtime, StreamId};

type To = *mut c_void;
type From = *const c_void;

export! { hip -> hipError_t;
    fn hipMemcpy(rt, to: To, from: From, len: usize, kind: hipMemcpyKind) {
        copy_now(rt, Transfer::linear(to, from, len, kind))
    }

    fn hipMemcpyHtoD(rt, to: To, from: From, len: usize) {
        copy_now(rt, Transfer::linear(to, from, len, hipMemcpyHostToDevice))
    }

    fn hipMemcpyDtoH(rt, to: To, from: hipDeviceptr_t, len: usize) {
        copy_now(rt, Transfer::linear(to, from, len, hipMemcpyDeviceToHost))
    }

    fn hipMemcpyDtoD(rt, to: To, from: hipDeviceptr_t, len: usize) {
        copy_now(rt, Transfer::linear(to, from, len, hipMemcpyDeviceToDevice))
    }

    fn hipMemcpy2D(rt, to: To, to_pitch: usize, from: From, from_pitch: usize, width: usize,
        height: usize, kind: hipMemcpyKind) {
        copy_now(rt, Transfer { to, to_pitch, from, from_pitch, width, height, kind })
    }

    fn hipMemcpyAsync(rt, to: To, from: From, len: usize, kind: hipMemcpyKind,
        stream: hipStream_t) {
        copy_async(rt, Transfer::linear(to, from, len, kind), stream)
    }

    fn hipMemcpyWithStream(rt, to: To, from: From, len: usize, kind: hipMemcpyKind,
        stream: hipStream_t) {
        rt.refuse_during_any_capture(hipErrorStreamCaptureImplicit)?;
        copy_async(rt, Transfer::linear(to, from, len, kind), stream)?;
        let stream = rt.stream(stream.address())?;
        rt.synchronize(stream)
    }

    fn hipMemcpyPeerAsync(rt, to: To, to_device: i32, from: From, from_device: i32, len: usize,
        stream: hipStream_t) {
        rt.gpu(to_device).and(rt.gpu(from_device))?;
        copy_async(rt, Transfer::linear(to, from, len, hipMemcpyDeviceToDevice), stream)
    }

    fn hipMemcpyHtoDAsync(rt, to: To, from: From, len: usize, stream: hipStream_t) {
        copy_async(rt, Transfer::linear(to, from, len, hipMemcpyHostToDevice), stream)
    }

    fn hipMemcpyDtoHAsync(rt, to: To, from: hipDeviceptr_t, len: usize, stream: hipStream_t) {
        copy_async(rt, Transfer::linear(to, from, len, hipMemcpyDeviceToHost), stream)
    }

    fn hipMemcpyDtoDAsync(rt, to: To, from: hipDeviceptr_t, len: usize, stream: hipStream_t) {
        copy_async(rt, Transfer::linear(to, from, len, hipMemcpyDeviceToDevice), stream)
    }

    fn hipMemcpy2DAsync(rt, to: To, to_pitch: usize, from: From, from_pitch: usize, width: usize,
        height: usize, kind: hipMemcpyKind, stream: hipStream_t) {
        copy_async(rt, Transfer { to, to_pitch, from, from_pitch, width, height, kind }, stream)
    }

    fn hipMemset(rt, to: To, value: i32, len: usize) {
        fill(rt, Rows::one(to, len), [value as u8; 4], None)
    }

    fn hipMemsetD8(rt, to: To, value: u8, len: usize) {
        fill(rt, Rows::one(to, len), [value; 4], None)
    }

    fn hipMemsetD32(rt, to: To, value: i32, count: usize) {
        fill(rt, Rows::one(to, count.saturating_mul(4)), value.to_le_bytes(), None)
    }

    fn hipMemset2D(rt, start: To, pitch: usize, value: i32, width: usize, height: usize) {
        fill(rt, Rows { start, pitch, width, height }, [value as u8; 4], None)
    }

    fn hipMemsetAsync(rt, to: To, value: i32, len: usize, stream: hipStream_t) {
        fill(rt, Rows::one(to, len), [value as u8; 4], Some(stream))
    }

    fn hipMemsetD8Async(rt, to: To, value: u8, len: usize, stream: hipStream_t) {
        fill(rt, Rows::one(to, len), [value; 4], Some(stream))
    }

    fn hipMemsetD32Async(rt, to: To, value: i32, count: usize, stream: hipStream_t) {
        fill(rt, Rows::one(to, count.saturating_mul(4)), value.to_le_bytes(), Some(stream))
    }

    fn hipMemset2DAsync(rt, start: To, pitch: usize, value: i32, width: usize, height: usize,
        stream: hipStream_t) {
        fill(rt, Rows { start, pitch, width, height }, [value as u8; 4], Some(stream))
    }
}

/// One side of a copy.
#[derive(Clone, Copy)]
struct Rows {
    start: Ptr,
    pitch: usize,
    width: usize,
    height: usize,
}

impl Rows {
    fn one(start: Ptr, len: usize) -> Self {
        Self { start, pitch: len, width: len, height: 1 }
    }

    fn row(self, index: usize) -> Ptr<u8> {
        self.start.cast().skip(index * self.pitch)
    }

    /// Checks the bounds, and says where the rows lie. `None` is pageable host memory.
    fn locate(self, rt: &Runtime) -> HipResult<Option<Place>> {
        let address = self.start.required()?.address();
        let len = self.pitch.saturating_mul(self.height - 1).saturating_add(self.width);
        match rt.memory.block_at(address) {
            Some((place, block)) if len as u64 <= block.end - address => Ok(Some(place)),
            None if !is_device_address(address) => Ok(None),
            _ => {
                report!("{}: {len} bytes at {address:#x} are out of bounds", rt.controls.call);
                Err(hipErrorInvalidValue)
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub to: Ptr,
    pub to_pitch: usize,
    pub from: Ptr,
    pub from_pitch: usize,
    pub width: usize,
    pub height: usize,
    pub kind: hipMemcpyKind,
}

impl Transfer {
    fn linear(to: Ptr, from: Ptr, len: usize, kind: hipMemcpyKind) -> Self {
        Self { to, to_pitch: len, from, from_pitch: len, width: len, height: 1, kind }
    }

    /// Queues the copy, and says where its destination and source lie.
    fn submit(self, rt: &mut Runtime, stream: StreamId) -> HipResult<[Option<Place>; 2]> {
        let Self { width, height, .. } = self;
        let to = Rows { start: self.to, pitch: self.to_pitch, width, height };
        let from = Rows { start: self.from, pitch: self.from_pitch, width, height };
        require(width <= to.pitch.min(from.pitch), hipErrorInvalidPitchValue)?;
        let places = [to.locate(rt)?, from.locate(rt)?];
        let [to_known, from_known] = places.map(|place| place.is_some());
        let fits_kind = match self.kind {
            hipMemcpyHostToHost | hipMemcpyDefault => true,
            hipMemcpyHostToDevice => to_known,
            hipMemcpyDeviceToHost => from_known,
            hipMemcpyDeviceToDevice | hipMemcpyDeviceToDeviceNoCU => to_known || from_known,
            _ => return Err(hipErrorInvalidMemcpyDirection),
        };
        require(fits_kind, hipErrorInvalidValue)?;
        let copy = move |memory: &mut Memory| -> Result<(), Fault> {
            let null = |_| String::from("a row's address wrapped round to null");
            for index in 0..height {
                let (to, from) = (to.row(index), from.row(index));
                let bytes = if from_known {
                    memory.span_for_copy(from.address(), width)?.to_vec()
                } else {
                    from.read_bytes(width).map_err(null)?
                };
                if to_known {
                    memory.span_for_copy(to.address(), width)?.copy_from_slice(&bytes);
                } else {
                    to.write_bytes(&bytes).map_err(null)?;
                }
            }
            Ok(())
        };
        rt.submit(stream, Arc::new(copy))?;
        Ok(places)
    }

    fn is_empty(self) -> bool {
        self.width == 0 || self.height == 0
    }
}

fn is_on_device(place: Option<Place>) -> bool {
    matches!(place, Some(Place::Device(_)))
}

pub(crate) fn copy_now(rt: &mut Runtime, transfer: Transfer) -> HipResult {
    let stream = rt.stream(0)?;
    rt.refuse_during_any_capture(hipErrorStreamCaptureImplicit)?;
    // The host does not wait for a copy that stays on the device.
    if transfer.is_empty() || transfer.submit(rt, stream)?.into_iter().all(is_on_device) {
        return Ok(());
    }
    rt.synchronize(stream)
}

pub(crate) fn copy_async(
    rt: &mut Runtime,
    transfer: Transfer,
    stream: Ptr<ihipStream_t>,
) -> HipResult {
    let stream = rt.unchecked_stream(stream.address())?;
    if transfer.is_empty() {
        return Ok(());
    }
    // With pageable memory on either side the copy is synchronous, whatever its name.
    if transfer.submit(rt, stream)?.contains(&None) && !rt.is_capturing(stream) {
        let mark = rt.mark(stream);
        rt.wait_for(mark)?;
    }
    Ok(())
}

fn fill(
    rt: &mut Runtime,
    rows: Rows,
    pattern: [u8; 4],
    on: Option<Ptr<ihipStream_t>>,
) -> HipResult {
    let stream = rt.stream(on.map_or(0, Ptr::address))?;
    if on.is_none() {
        rt.refuse_during_any_capture(hipErrorStreamCaptureImplicit)?;
    }
    if rows.width == 0 || rows.height == 0 {
        return Ok(());
    }
    require(rows.width <= rows.pitch, hipErrorInvalidValue)?;
    let place = rows.locate(rt)?;
    require(place.is_some(), hipErrorInvalidValue)?;
    let fill = move |memory: &mut Memory| {
        for index in 0..rows.height {
            let row = memory.span_for_copy(rows.row(index).address(), rows.width)?;
            if pattern == [pattern[0]; 4] {
                row.fill(pattern[0]);
            } else {
                row.chunks_exact_mut(4).for_each(|word| word.copy_from_slice(&pattern));
            }
        }
        Ok(())
    };
    rt.submit(stream, Arc::new(fill))?;
    if on.is_some() || is_on_device(place) { Ok(()) } else { rt.synchronize(stream) }
}
