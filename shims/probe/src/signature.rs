//! Calls a C function whose prototype is known only by its name at run time.
//!
//! The build script expands [`signature!`] once for each distinct prototype in the bindings. Each
//! expansion holds a thunk, which calls through a correctly typed function pointer. The compiler
//! therefore applies the platform's calling convention, and nothing here depends on it.

use std::fmt;

/// How C passes a parameter or a result. An enum is `I32`, and `size_t` is `U64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "the catalogue's bindings decide which of these are used")]
pub(crate) enum Type {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    Pointer,
    F32,
    F64,
    C32,
    C64,
    /// A `const char *` result.
    Text,
    Void,
}

/// The Rust type for each [`Type`]. Every bit pattern is a valid value of each.
#[allow(dead_code, reason = "the catalogue's bindings decide which of these are used")]
pub(crate) mod c {
    pub(crate) type I8 = i8;
    pub(crate) type U8 = u8;
    pub(crate) type I16 = i16;
    pub(crate) type U16 = u16;
    pub(crate) type I32 = i32;
    pub(crate) type U32 = u32;
    pub(crate) type I64 = i64;
    pub(crate) type U64 = u64;
    pub(crate) type Pointer = *mut std::ffi::c_void;
    pub(crate) type F32 = f32;
    pub(crate) type F64 = f64;
    #[derive(Clone, Copy)]
    #[repr(C, align(8))]
    pub(crate) struct C32(f32, f32);
    #[derive(Clone, Copy)]
    #[repr(C, align(16))]
    pub(crate) struct C64(f64, f64);
    pub(crate) type Text = *const std::ffi::c_char;
    pub(crate) type Void = ();
}

/// The bytes of one argument or result, as a little-endian number. Smaller types use the low end.
#[derive(Clone, Copy)]
pub(crate) struct Bits(pub(crate) u128);

impl Bits {
    /// # Safety
    /// `T` must be one of the types in [`c`].
    pub(crate) unsafe fn read<T: Copy>(self) -> T {
        // SAFETY: those types take at most 16 bytes, and accept any bit pattern.
        unsafe { std::mem::transmute_copy(&self.0) }
    }

    /// # Safety
    /// `T` must be one of the types in [`c`].
    pub(crate) unsafe fn of<T: Copy>(value: T) -> Self {
        let mut bits = 0_u128;
        // SAFETY: those types take at most 16 bytes, and have no padding.
        unsafe { (&raw mut bits).cast::<T>().write_unaligned(value) };
        Self(bits)
    }
}

pub(crate) struct Signature {
    pub(crate) parameters: &'static [Type],
    pub(crate) result: Type,
    /// Calls the function at an address, with one argument for each parameter. The function must
    /// have this signature, and the arguments must be valid for it.
    pub(crate) thunk: unsafe fn(*const (), &[Bits]) -> Bits,
}

/// `signature!((a0: Pointer, a1: F32) -> I32)` is the [`Signature`] of `int f(void *, float)`.
macro_rules! signature {
    (($($name:ident: $type:ident),*) -> $result:ident) => {{
        use $crate::signature::{Bits, Signature, Type, c};

        unsafe fn thunk(address: *const (), arguments: &[Bits]) -> Bits {
            type Function = unsafe extern "C" fn($(c::$type),*) -> c::$result;
            let &[$($name),*] = arguments else { unreachable!("the caller counts the arguments") };
            // SAFETY: the caller guarantees the function's type and the arguments, and all the
            // types are from `c`.
            unsafe { Bits::of(std::mem::transmute::<*const (), Function>(address)($($name.read()),*)) }
        }
        Signature { parameters: &[$(Type::$type),*], result: Type::$result, thunk }
    }};
}
pub(crate) use signature;

/// The name that case files and messages use.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
