//! The pointers of BLAS's argument lists.

use std::fmt;

pub use shimforge_common::pointer::{DevicePtr, Out, Stream, Text};
use shimforge_common::pointer::{Plain, RawPtr};
use shimforge_rocm::abi::{Class, POINTER};

use crate::status::{Result, ensure_valid};

/// An operand whose element type and side depend on other arguments: a matrix in the routine's
/// precision, or a scalar that lies where the pointer mode says.
///
/// Other crates get one only as a parameter of an export, so it carries the application's promise
/// that it is null or valid for the call. This crate accesses it only as cuBLAS's documentation
/// describes that parameter, and makes one of its own only in an `unsafe` block.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Ptr(RawPtr);

impl Ptr {
    pub(crate) const NULL: Self = Self(RawPtr::NULL);

    /// # Safety
    /// The memory stays valid for every use that is made of the result, and is large enough for it.
    pub(crate) const unsafe fn new(address: RawPtr) -> Self {
        Self(address)
    }

    /// An input on the host.
    ///
    /// # Safety
    /// As for [`Ptr::new`].
    pub(crate) unsafe fn of<T>(value: &T) -> Self {
        Self(RawPtr::of(value))
    }

    /// An output on the host.
    ///
    /// # Safety
    /// As for [`Ptr::new`].
    pub(crate) unsafe fn of_mut<T: ?Sized>(value: &mut T) -> Self {
        Self(RawPtr::of_mut(value))
    }

    /// A scalar on the host that is never freed, and is large enough for any type.
    pub(crate) fn of_constant(value: &'static [u64; 2]) -> Self {
        Self(RawPtr::of(value))
    }

    pub(crate) const fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub(crate) const fn untyped(self) -> RawPtr {
        self.0
    }

    pub(crate) fn raw<T>(self) -> *mut T {
        self.0.raw()
    }

    pub(crate) const fn address(self) -> u64 {
        self.0.address()
    }

    pub(crate) const fn offset(self, bytes: i64) -> Self {
        Self(self.0.offset(bytes))
    }

    /// For an operand that the API puts on the device.
    pub(crate) const fn on_device(self) -> DevicePtr {
        // SAFETY: the application promised device memory.
        unsafe { self.0.assume_device() }
    }

    /// Element `index` of an array that the API puts on the host.
    #[inline]
    pub(crate) fn read_host<T: Plain>(self, index: usize) -> Result<T> {
        // SAFETY: the application promised a host array that has this element.
        unsafe { self.0.read(index) }
    }

    /// Writes to memory that the API puts on the host.
    #[inline]
    pub(crate) fn write_host_bytes(self, bytes: &[u8]) -> Result<()> {
        // SAFETY: the application promised this many bytes, and `bytes` is ours.
        unsafe { self.0.write_bytes(bytes) }
    }
}

impl From<DevicePtr> for Ptr {
    fn from(address: DevicePtr) -> Self {
        Self(address.untyped())
    }
}

/// `INVALID_VALUE` if any of them is null.
pub(crate) fn ensure_non_null(pointers: &[Ptr]) -> Result<()> {
    ensure_valid(!pointers.contains(&Ptr::NULL), "a pointer is null")
}

impl Class for Ptr {
    const CODE: u64 = POINTER;
}

impl fmt::Debug for Ptr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
