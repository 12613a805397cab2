//! Pointers that come from the caller, and every access that the host makes through them.

use std::ffi::{CStr, c_char, c_void};
use std::io::{self, Read};
use std::marker::PhantomData;

use crate::memory::is_device_address;

/// A null pointer where a value was needed.
pub struct Null;

/// A caller's pointer: to host memory, to device memory, or an opaque handle.
pub(crate) struct Ptr<T = c_void>(usize, PhantomData<fn() -> T>);

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

impl<T> Ptr<T> {
    pub(crate) const NULL: Self = Self(0, PhantomData);

    /// # Safety
    /// Unless `pointer` is null or a device address, it must be valid for every host access that
    /// the API which received it documents, until the work that uses it has run.
    pub(crate) unsafe fn new(pointer: *const T) -> Self {
        Self(pointer.expose_provenance(), PhantomData)
    }

    pub(crate) fn address(self) -> u64 {
        self.0 as u64
    }

    pub(crate) fn is_null(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn required(self) -> Result<Self, Null> {
        if self.is_null() { Err(Null) } else { Ok(self) }
    }

    pub(crate) fn cast<U>(self) -> Ptr<U> {
        Ptr(self.0, PhantomData)
    }

    /// The pointer `count` elements on.
    pub(crate) fn skip(self, count: usize) -> Self {
        Self(self.0.wrapping_add(count.wrapping_mul(size_of::<T>())), PhantomData)
    }

    fn on_host(self) -> Result<*mut T, Null> {
        if is_device_address(self.address()) {
            // The process would fault here anyway. This way it says why.
            report!("the host used device memory at {:#x} where a host pointer belongs", self.0);
            std::process::abort();
        }
        Ok(std::ptr::with_exposed_provenance_mut(self.required()?.0))
    }

    pub(crate) fn read(self) -> Result<T, Null> {
        // SAFETY: it is a host pointer that is not null, so the promise made to `new` covers it.
        Ok(unsafe { self.on_host()?.read_unaligned() })
    }

    pub(crate) fn write(self, value: T) -> Result<(), Null> {
        // SAFETY: as in `read`.
        unsafe { self.on_host()?.write_unaligned(value) };
        Ok(())
    }

    pub(crate) fn read_bytes(self, len: usize) -> Result<Vec<u8>, Null> {
        // SAFETY: as in `read`.
        Ok(unsafe { std::slice::from_raw_parts(self.on_host()?.cast(), len) }.to_vec())
    }

    pub(crate) fn write_bytes(self, bytes: &[u8]) -> Result<(), Null> {
        // SAFETY: as in `read`.
        unsafe { self.on_host()?.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }
}

impl<T> Ptr<*mut T> {
    /// Writes an address or a handle to the caller's output parameter.
    pub(crate) fn write_address(self, address: u64) -> Result<(), Null> {
        self.cast().write(address)
    }

    /// Reads the pointer that this one points to. The caller's promise covers that one too.
    pub(crate) fn follow(self) -> Result<Ptr<T>, Null> {
        Ok(Ptr(self.cast().read()?, PhantomData))
    }
}

impl Ptr<c_char> {
    pub(crate) fn read_text(self) -> Result<String, Null> {
        // SAFETY: as in `read`; the APIs that call this take a C string.
        Ok(unsafe { CStr::from_ptr(self.on_host()?) }.to_string_lossy().into_owned())
    }

    /// Writes as much of `text` as fits `capacity` bytes together with its terminator.
    pub(crate) fn write_text(self, text: &str, capacity: usize) -> Result<(), Null> {
        let mut bytes: Vec<u8> = text.bytes().take(capacity.checked_sub(1).ok_or(Null)?).collect();
        bytes.push(0);
        self.write_bytes(&bytes)
    }
}

/// For data whose length is known only as it is read. The reader must not read past its end.
impl Read for Ptr<u8> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let bytes = self.read_bytes(into.len()).map_err(|Null| io::ErrorKind::InvalidInput)?;
        into.copy_from_slice(&bytes);
        *self = self.skip(into.len());
        Ok(into.len())
    }
}
