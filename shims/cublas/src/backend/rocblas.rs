//! rocBLAS and rocSOLVER, which share a handle.

use shimforge_rocm::abi::{Class, Signature};
use shimforge_rocm::function;
use shimforge_rocm::rocblas::*;
use shimforge_rocm::symbol::Symbol;

use crate::context::Context;
use crate::pointer::Ptr;
use crate::scratch::Buffer;
use crate::session::Session;
use crate::settings;
use crate::status::{AmdStatus, Error, Outcome, Result, Route};
use crate::types::Type;

/// One precision of a routine: a row of a family's table. Made by [`form!`](crate::form).
pub struct Form {
    pub ty: Type,
    /// The type of the result, where the routine mixes types.
    pub output: Type,
    pub narrow: Symbol,
    /// The `_64` function, for sizes that need it.
    pub wide: Option<Symbol>,
}

/// A `&'static Form`: `form!(F32, rocblas_sgemv)`, or `form!(F16 -> F32, rocblas_hssgemv_batched)`.
/// With a library and a module, as in `form!(F32, Rocsolver rocsolver::…)`, there is no `_64`.
#[macro_export]
macro_rules! form {
    ($ty:ident, $($rest:tt)*) => { $crate::form!($ty -> $ty, $($rest)*) };
    ($ty:ident -> $output:ident, $name:ident) => {
        $crate::pastey::paste! {
            $crate::form!(@static $ty $output, $crate::rocm::symbol!(Rocblas, rocblas::$name),
                Some($crate::rocm::symbol!(Rocblas, rocblas::[<$name _64>])))
        }
    };
    ($ty:ident -> $output:ident, $library:ident $module:ident :: $name:ident) => {
        $crate::form!(@static $ty $output, $crate::rocm::symbol!($library, $module::$name), None)
    };
    (@static $ty:ident $output:ident, $narrow:expr, $wide:expr) => {{
        use $crate::types::Type;
        static FORM: $crate::Form =
            $crate::Form { ty: Type::$ty, output: Type::$output, narrow: $narrow, wide: $wide };
        &FORM
    }};
}

/// A value as rocBLAS's 32-bit and 64-bit functions take it. An `i64` is a size.
pub trait Argument: Copy {
    type Narrow: Class;
    type Wide: Class;
    /// Zero if it fits the 32-bit function.
    fn excess(self) -> u64;
    fn narrow(self) -> Self::Narrow;
    fn wide(self) -> Self::Wide;
}

impl Argument for i64 {
    type Narrow = i32;
    type Wide = i64;
    #[inline(always)]
    fn excess(self) -> u64 {
        (self.wrapping_sub(i32::MIN.into()) as u64) >> 32
    }
    #[inline(always)]
    fn narrow(self) -> i32 {
        self as i32
    }
    #[inline(always)]
    fn wide(self) -> i64 {
        self
    }
}

/// A batch's stride, which has 64 bits in both forms.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Stride(pub i64);

impl Class for Stride {
    const CODE: u64 = i64::CODE;
}

macro_rules! same_in_both {
    ($($ty:ty),*) => {$(
        impl Argument for $ty {
            type Narrow = Self;
            type Wide = Self;
            #[inline(always)]
            fn excess(self) -> u64 { 0 }
            #[inline(always)]
            fn narrow(self) -> Self { self }
            #[inline(always)]
            fn wide(self) -> Self { self }
        }
    )*};
}

same_in_both!(Ptr, Stride, i32, u32, rocblas_datatype, rocblas_gemm_algo);
same_in_both!(rocblas_operation, rocblas_fill, rocblas_diagonal, rocblas_side);

/// A routine's arguments after the handle.
pub trait Arguments: Copy {
    /// Calls the 32-bit function if the sizes fit it, unless `wide` insists on the other.
    fn call(self, form: &Form, wide: bool, handle: rocblas_handle) -> Result<rocblas_status>;
}

#[inline(always)]
fn resolve<F: Signature>(symbol: Option<&Symbol>) -> Result<F> {
    let symbol = symbol.ok_or(Error::unsupported("this routine has no 64-bit form in ROCm"))?;
    symbol.get().map_err(Error::unsupported)
}

macro_rules! arguments {
    () => {};
    ($first:ident $($rest:ident)*) => {
        arguments!(@tuple $first $($rest)*);
        arguments!($($rest)*);
    };
    (@tuple $($name:ident)*) => {
        #[allow(non_snake_case)]
        impl<$($name: Argument),*> Arguments for ($($name,)*) {
            #[inline(always)]
            fn call(
                self, form: &Form, wide: bool, handle: rocblas_handle,
            ) -> Result<rocblas_status> {
                let ($($name,)*) = self;
                if !wide && 0 $(| $name.excess())* == 0 {
                    let function: unsafe extern "C" fn(rocblas_handle, $($name::Narrow),*) -> _ =
                        resolve(Some(&form.narrow))?;
                    // SAFETY: the prototype was compared, and the pointers are the application's.
                    Ok(unsafe { function(handle, $($name.narrow()),*) })
                } else {
                    let function: unsafe extern "C" fn(rocblas_handle, $($name::Wide),*) -> _ =
                        resolve(form.wide.as_ref())?;
                    // SAFETY: as above.
                    Ok(unsafe { function(handle, $($name.wide()),*) })
                }
            }
        }
    };
}

arguments!(A B C D E F G H I J K L M N O P Q R S T U V W X Y Z AA AB);

type Call<'a> = &'a dyn Fn(rocblas_handle) -> Result<rocblas_status>;

/// The scratch that a call is offered when the application gives no workspace.
#[derive(Clone, Copy)]
pub enum Offer {
    Bytes(usize),
    /// What rocBLAS says that it would like. Some GEMMs run when they are only asked, so this is for
    /// routines that are known not to.
    AsAsked,
}

impl Session<'_> {
    pub fn rocblas(&mut self, form: &Form, arguments: impl Arguments) -> Outcome {
        // These two take a slower way if they find no workspace. The others refuse to run.
        let is_faster = ["gemv", "trsm"].iter().any(|family| form.narrow.name().contains(family));
        let offer = if is_faster { Offer::AsAsked } else { Offer::Bytes(0) };
        self.call_rocblas(offer, &|handle| arguments.call(form, false, handle))
    }

    pub fn rocsolver(&mut self, form: &Form, arguments: impl Arguments) -> Outcome {
        self.rocblas(form, arguments).map(|_| Route::Rocsolver)
    }

    pub fn with_rocblas(
        &mut self,
        call: impl Fn(rocblas_handle) -> Result<rocblas_status>,
    ) -> Outcome {
        self.call_rocblas(Offer::Bytes(0), &call)
    }

    /// Runs `call` on a handle that is set to this session's context. It gets the application's
    /// workspace or else `offer`, and more only if it refuses to run with that.
    ///
    /// What it gets never depends on earlier calls, because rocBLAS chooses its kernels, and so the
    /// order of its sums, by the size of its workspace.
    pub fn call_rocblas(&mut self, offer: Offer, call: Call) -> Outcome {
        self.with_own_scratch(|session| {
            let mut workspace = session.context.workspace;
            let wanted = match offer {
                _ if workspace.bytes > 0 => 0,
                Offer::Bytes(bytes) => bytes,
                Offer::AsAsked => needed_bytes(session.bind(workspace)?, call),
            };
            if wanted > 0 {
                let wanted = wanted.min(settings::get().workspace_bytes);
                workspace = session.scratch(wanted).unwrap_or_default();
            }
            let handle = session.bind(workspace)?;
            let mut status = call(handle)?;
            // rocBLAS claims its workspace before it touches any data, so the call can be repeated.
            if status == rocblas_status_memory_error
                && let needed = needed_bytes(handle, call)
                && needed > workspace.bytes
            {
                workspace = session.scratch(needed)?;
                status = call(session.bind(workspace)?)?;
            }
            status.check().map(|()| Route::Rocblas)
        })
    }

    fn bind(&mut self, workspace: Buffer) -> Result<rocblas_handle> {
        const NO_HANDLE: Error = Error::unsupported("there is no rocBLAS handle for this call");
        self.device.rocblas_kernels()?;
        let context = Context { workspace, ..self.context };
        self.engine().rocblas.as_mut().ok_or(NO_HANDLE)?.bind(context)
    }
}

/// Zero if rocBLAS does not say.
fn needed_bytes(handle: rocblas_handle, call: Call) -> usize {
    let mut bytes = 0;
    if let Ok(start) = function!(Rocblas, rocblas::rocblas_start_device_memory_size_query)
        && let Ok(stop) = function!(Rocblas, rocblas::rocblas_stop_device_memory_size_query)
    {
        // SAFETY: the handle is live. Between these two, a routine only reports its needs.
        unsafe {
            if start(handle) == rocblas_status_success {
                call(handle).ok();
                stop(handle, &mut bytes);
            }
        }
    }
    bytes
}
