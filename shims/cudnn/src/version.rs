//! Versions, and the texts of errors.

use std::ffi::c_char;

use shimforge_common::{infallible_exports, versioned_exports};

use crate::prelude::*;
use crate::status;

/// The release that each version answers as. Clients refuse one that is older than the release that
/// they were built with, so it is the newest whose exports are listed.
const fn release(version: u16) -> [i32; 3] {
    if version == 8 { [8, 9, 7] } else { [CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL] }
}

versioned_exports! {
    via "host"
    cudnnGetVersion() -> usize {
        let [major, minor, patch] = release(VERSION);
        (major * if VERSION == 8 { 1000 } else { 10_000 } + minor * 100 + patch) as usize
    }
    // NVIDIA builds each release for several versions of CUDA. PyTorch only prints this.
    cudnnGetCudartVersion() -> usize { if VERSION == 8 { 11_080 } else { 12_090 } }
    cudnnGetMaxDeviceVersion() -> usize { if VERSION == 8 { 900 } else { 1200 } }
    cudnnGetErrorString(status: cudnnStatus_t) -> *const c_char {
        status::name::<VERSION>(status).as_ptr().cast()
    }
}

infallible_exports! {
    via "host"
    cudnnGetLastErrorString(message: RawPtr, capacity: usize) -> () {
        let mut text = status::take_last_error().into_bytes();
        if let Some(room) = capacity.checked_sub(1) {
            text.truncate(room);
            text.push(0);
            // SAFETY: the application promised `capacity` bytes, or passed null.
            unsafe { message.write_bytes(&text) }.ok();
        }
    }
}

exports! {
    via "host"
    cudnnGetProperty(property: libraryPropertyType, value: Out<i32>) => {
        let part = release(VERSION).get(property.0 as usize).copied();
        ensure(part.is_some(), status::ONCE_INVALID_VALUE, "there is no such property")?;
        value.write(part.unwrap_or_default())
    };
}
