//! Checked wrappers of the HIP runtime.

pub mod capture;
mod copy;
mod device;
pub mod memory;
mod stream;

pub use self::copy::{TO_DEVICE, TO_HOST, copy, copy_2d, download, fill, upload};
pub use self::device::{DeviceGuard, ensure_runtime, is_current, runtime_version};
pub(crate) use self::device::{current_device, device_count, identify, switch_device};
pub use self::stream::{Event, OwnedStream, synchronise};
