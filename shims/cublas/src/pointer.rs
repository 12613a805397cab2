//! Pointers from the application.
//!
//! Outside this crate these types can be had only as parameters of an export, so each carries the
//! application's promise that it is null or valid for the length of the call.

use std::ffi::{CStr, c_char};
use std::fmt;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use shimforge_rocm::abi::{Class, POINTER};

use crate::status::{Error, Outcome, Result, Route, require};

const NULL: Error = Error::invalid("a pointer is null");

/// An untyped address: device memory, a stream, or a scalar that lies where the pointer mode says.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Ptr(pub(crate) usize);

impl Ptr {
    pub const NULL: Self = Self(0);

    pub(crate) fn of<T>(value: &T) -> Self {
        Self(std::ptr::from_ref(value).expose_provenance())
    }

    pub(crate) fn of_mut<T>(value: &mut T) -> Self {
        Self(std::ptr::from_mut(value).expose_provenance())
    }

    pub(crate) const fn is_null(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn raw<T>(self) -> *mut T {
        with_exposed_provenance_mut(self.0)
    }

    pub(crate) const fn address(self) -> u64 {
        self.0 as u64
    }

    pub(crate) const fn offset(self, bytes: i64) -> Self {
        Self(self.0.wrapping_add_signed(bytes as isize))
    }

    /// Element `index` of an array that the API puts on the host. `T` is plain numbers.
    #[inline]
    pub(crate) fn read_host<T: Copy>(self, index: usize) -> Result<T> {
        if self.is_null() {
            return Err(NULL);
        }
        // SAFETY: the application promised a host array that has this element.
        Ok(unsafe { with_exposed_provenance::<T>(self.0).add(index).read_unaligned() })
    }

    /// Writes to memory that the API puts on the host.
    pub(crate) fn write_host_bytes(self, bytes: &[u8]) -> Result<()> {
        require(!self.is_null(), NULL.reason)?;
        // SAFETY: the application promised room for this many bytes, and `bytes` is ours.
        unsafe { self.raw::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }
}

/// `INVALID_VALUE` if any of them is null.
pub(crate) fn require_pointers(pointers: &[Ptr]) -> Result<()> {
    require(!pointers.contains(&Ptr::NULL), NULL.reason)
}

/// Where on the host a result goes.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub(crate) fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub(crate) fn address(self) -> Ptr {
        Ptr(self.0.expose_provenance())
    }

    pub(crate) fn write_at(self, index: usize, value: T) -> Result<()> {
        require(!self.is_null(), NULL.reason)?;
        // SAFETY: the application promised room for this element.
        unsafe { self.0.add(index).write_unaligned(value) };
        Ok(())
    }

    /// Writes the answer of a call that has nothing else to do.
    pub fn answer(self, value: T) -> Outcome {
        self.write_at(0, value).map(|()| Route::Host)
    }
}

impl<T> Clone for Out<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Out<T> {}

/// A C string.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Text(*const c_char);

impl Text {
    pub(crate) fn read(self) -> Option<String> {
        // SAFETY: the application promised a C string.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into())
    }
}

impl Class for Ptr {
    const CODE: u64 = POINTER;
}

impl<T> Class for Out<T> {
    const CODE: u64 = POINTER;
}

impl Class for Text {
    const CODE: u64 = POINTER;
}

impl fmt::Debug for Ptr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl<T> fmt::Debug for Out<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.read().fmt(f)
    }
}
