//! Functions of ROCm's libraries, each resolved at its first call.
//!
//! An SDK that lacks one function loses only that function.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::abi::Signature;
use crate::loader::Library;

/// Where a function's address is kept once it is known.
pub type Address = AtomicPtr<c_void>;

pub struct Symbol {
    /// The address is a separate static, so that the rest of the symbol is constant and the
    /// compiler can do the prototype check at compile time.
    address: &'static Address,
    prototype: u64,
    library: Library,
    name: &'static CStr,
}

impl Symbol {
    /// `F` is the function's type in the bindings, and `name` ends in a zero byte.
    ///
    /// # Safety
    /// `address` must be null, and no other symbol may use it.
    pub const unsafe fn new<F: Signature>(
        library: Library,
        name: &'static str,
        address: &'static Address,
    ) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else {
            panic!("a symbol's name must end in a zero byte")
        };
        Self { address, prototype: F::CODE, library, name }
    }

    pub fn name(&self) -> &'static str {
        self.name.to_str().unwrap_or_default()
    }

    /// The function, or why it cannot be had. `F` may differ from the function's own type only in
    /// what its pointers point at.
    #[inline(always)]
    pub fn get<F: Signature>(&self) -> Result<F, &'static str> {
        assert!(self.prototype == F::CODE, "a ROCm function was called with the wrong prototype");
        let address = match NonNull::new(self.address.load(Ordering::Acquire)) {
            Some(address) => address,
            None => self.resolve()?,
        };
        // SAFETY: every `Signature` is a function pointer, and this one matches the prototype.
        Ok(unsafe { std::mem::transmute_copy(&address) })
    }

    #[cold]
    fn resolve(&self) -> Result<NonNull<c_void>, &'static str> {
        let address = self.library.module()?.symbol(self.name);
        let address = address.ok_or("this SDK lacks a function that the call needs")?;
        self.address.store(address.as_ptr(), Ordering::Release);
        Ok(address)
    }
}

/// A [`Symbol`], to initialise a static: `symbol!(Rocblas, rocblas::rocblas_sgemv)`.
#[macro_export]
macro_rules! symbol {
    ($library:ident, $module:ident :: $name:ident) => {{
        static ADDRESS: $crate::symbol::Address =
            $crate::symbol::Address::new(::std::ptr::null_mut());
        let (library, name) = ($crate::loader::Library::$library, concat!(stringify!($name), "\0"));
        // SAFETY: the address starts null, and nothing outside this block can name it.
        unsafe { $crate::symbol::Symbol::new::<$crate::$module::$name>(library, name, &ADDRESS) }
    }};
}

/// A function with its type from the bindings, or why it cannot be had:
/// `function!(Hip, hip::hipMalloc)`.
#[macro_export]
macro_rules! function {
    ($library:ident, $module:ident :: $name:ident) => {{
        static SYMBOL: $crate::symbol::Symbol = $crate::symbol!($library, $module::$name);
        SYMBOL.get::<$crate::$module::$name>()
    }};
}
