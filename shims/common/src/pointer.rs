//! The pointer parameters of exports.
//!
//! | Type | Points at |
//! |---|---|
//! | [`In`], [`Out`], [`Text`] | Host memory that is valid for the length of the call |
//! | [`DevicePtr`] | Device memory |
//! | [`Stream`] | A HIP stream |
//! | [`RawPtr`] | Memory whose type or side depends on other arguments. Following it is `unsafe` |

use std::ffi::{CStr, c_char, c_void};
use std::fmt;
use std::marker::PhantomData;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use shimforge_rocm::abi::{Class, POINTER};
use shimforge_rocm::hip::hipStream_t;

use crate::status::{Error, Result, ensure_valid};

const NULL: Error = Error::invalid("a pointer is null");

/// Plain data, which may be copied from and to the application's memory.
///
/// # Safety
/// Every bit pattern must be a valid value, and the type must have no padding.
pub unsafe trait Plain: Copy {}

macro_rules! plain {
    ($($ty:ty),*) => {$(
        // SAFETY: it is a primitive number.
        unsafe impl Plain for $ty {}
    )*};
}

plain!(i8, u8, i16, u16, i32, u32, i64, u64, usize, f32, f64);

// SAFETY: an array adds no padding to its elements.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// An untyped address. Like a raw pointer, it promises nothing and keeps nothing alive.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct RawPtr(pub usize);

impl RawPtr {
    pub const NULL: Self = Self(0);

    pub fn of<T: ?Sized>(value: &T) -> Self {
        Self(std::ptr::from_ref(value).expose_provenance())
    }

    pub fn of_mut<T: ?Sized>(value: &mut T) -> Self {
        Self(std::ptr::from_mut(value).expose_provenance())
    }

    pub const fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn raw<T>(self) -> *mut T {
        with_exposed_provenance_mut(self.0)
    }

    pub const fn address(self) -> u64 {
        self.0 as u64
    }

    #[must_use]
    pub const fn offset(self, bytes: i64) -> Self {
        Self(self.0.wrapping_add_signed(bytes as isize))
    }

    /// Reads element `index` of an array on the host, which need not be aligned.
    ///
    /// # Safety
    /// The address is null, or that of a live host array that has this element.
    #[inline]
    pub unsafe fn read<T: Plain>(self, index: usize) -> Result<T> {
        ensure_valid(!self.is_null(), NULL.reason)?;
        // SAFETY: the caller promised the element, and any bytes are a valid `T`.
        Ok(unsafe { with_exposed_provenance::<T>(self.0).add(index).read_unaligned() })
    }

    /// # Safety
    /// The address is null, or that of this many bytes on the host that nothing else refers to.
    #[inline]
    pub unsafe fn write_bytes(self, bytes: &[u8]) -> Result<()> {
        ensure_valid(!self.is_null(), NULL.reason)?;
        // SAFETY: the caller promised the memory, and that `bytes` does not refer to it.
        unsafe { self.raw::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    /// # Safety
    /// The address is null, or that of device memory.
    pub const unsafe fn assume_device(self) -> DevicePtr {
        DevicePtr(self)
    }
}

/// An address in device memory, or null. The host never dereferences it. It has no length,
/// so the functions that copy to or from one are unsafe.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct DevicePtr(RawPtr);

impl DevicePtr {
    pub const NULL: Self = Self(RawPtr::NULL);

    pub const fn untyped(self) -> RawPtr {
        self.0
    }

    pub const fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn raw(self) -> *mut c_void {
        self.0.raw()
    }

    #[must_use]
    pub const fn offset(self, bytes: i64) -> Self {
        Self(self.0.offset(bytes))
    }
}

/// A stream as the application names it. ZLUDA's streams are HIP's.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stream(usize);

impl Stream {
    pub const NULL: Self = Self(0);
    /// CUDA's other name for the null stream, which HIP 6's libraries may not know.
    const LEGACY: Self = Self(1);
    /// Names a different stream in each thread.
    pub const PER_THREAD: Self = Self(2);

    /// # Safety
    /// The address is that of a stream, which stays live while the result is used.
    pub const unsafe fn from_address(address: usize) -> Self {
        Self(address)
    }

    pub const fn address(self) -> usize {
        self.0
    }

    /// The one name that HIP has for this stream, for comparisons.
    #[must_use]
    #[inline(always)]
    pub fn canonical(self) -> Self {
        if self == Self::LEGACY { Self::NULL } else { self }
    }

    #[inline(always)]
    pub fn raw(self) -> hipStream_t {
        with_exposed_provenance_mut(self.canonical().0)
    }
}

/// An input on the host.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct In<'call, T: Plain>(RawPtr, PhantomData<&'call T>);

impl<T: Plain> In<'_, T> {
    pub fn read(self) -> Result<T> {
        // SAFETY: the application promised null or one element, for the length of the call.
        unsafe { self.read_at(0) }
    }

    /// # Safety
    /// The API says that the array has this element.
    pub unsafe fn read_at(self, index: usize) -> Result<T> {
        // SAFETY: the application promised null, or the array that the API describes.
        unsafe { self.0.read(index) }
    }
}

/// An output on the host.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Out<'call, T: Copy>(*mut T, PhantomData<&'call ()>);

impl<T: Copy> Out<'_, T> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn untyped(self) -> RawPtr {
        RawPtr(self.0.expose_provenance())
    }

    pub fn write(self, value: T) -> Result<()> {
        // SAFETY: the application promised null or one element, for the length of the call.
        unsafe { self.write_at(0, value) }
    }

    /// # Safety
    /// The API says that the array has this element.
    pub unsafe fn write_at(self, index: usize, value: T) -> Result<()> {
        ensure_valid(!self.is_null(), NULL.reason)?;
        // SAFETY: the application promised the array that the API describes.
        unsafe { self.0.add(index).write_unaligned(value) };
        Ok(())
    }
}

/// A C string.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Text<'call>(*const c_char, PhantomData<&'call CStr>);

impl Text<'_> {
    pub fn read(self) -> Option<String> {
        // SAFETY: the application promised null or a C string, for the length of the call.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into())
    }
}

/// Makes each type a pointer to the prototype check, and says what the log shows of it.
macro_rules! parameters {
    ($([$($generics:tt)*] $ty:ty: |$this:ident, $f:ident| $show:expr;)*) => {$(
        impl<$($generics)*> Class for $ty {
            const CODE: u64 = POINTER;
        }

        impl<$($generics)*> fmt::Debug for $ty {
            fn fmt(&self, $f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let $this = self;
                $show
            }
        }
    )*};
}

parameters! {
    [] RawPtr: |this, f| write!(f, "{:#x}", this.0);
    [] Stream: |this, f| write!(f, "{:#x}", this.0);
    [] DevicePtr: |this, f| this.0.fmt(f);
    [T: Plain] In<'_, T>: |this, f| this.0.fmt(f);
    [T: Copy] Out<'_, T>: |this, f| this.untyped().fmt(f);
    [] Text<'_>: |this, f| this.read().fmt(f);
}
