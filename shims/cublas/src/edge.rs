//! The FFI edge: macros that turn a table into exports, all of one shape.
//!
//! Every export is compared with NVIDIA's prototype at compile time, catches panics, and reports
//! to the logs. `via` names the routes that can serve it, for `docs/functions.md`.

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use shimforge_rocm::abi::{Class, code_of};

use crate::cuda::{self, CUBLAS_STATUS_INTERNAL_ERROR, CUBLAS_STATUS_SUCCESS};
use crate::report;
use crate::status::{Error, Outcome, Result, Status};

pub type Parameters<'a> = &'a [(&'static str, &'a dyn Debug)];

#[inline(always)]
pub fn catch<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    const PANIC: Error =
        Error { status: CUBLAS_STATUS_INTERNAL_ERROR, reason: "the overlay panicked" };
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(PANIC))
}

/// Whether there is nothing to tell anyone about this outcome.
#[inline(always)]
pub fn is_quiet(outcome: &Outcome) -> bool {
    outcome.is_ok() && !report::is_watched()
}

/// Has the compiler lay an export out for its express path. `cold_path` does not survive inlining.
#[cold]
#[inline(never)]
pub fn leave_express() {
    std::hint::black_box(());
}

#[cold]
pub fn conclude(name: &'static str, outcome: Outcome, parameters: Parameters) -> Status {
    catch_unwind(AssertUnwindSafe(|| report::call(name, outcome, parameters))).ok();
    outcome.map_or_else(|error| error.status, |_| CUBLAS_STATUS_SUCCESS)
}

impl Class for cuda::float2 {
    const CODE: u64 = code_of("two floats");
}

impl Class for cuda::double2 {
    const CODE: u64 = code_of("two doubles");
}

/// The body of an export that returns a status.
#[macro_export]
macro_rules! guarded {
    ($name:expr, ($($parameter:ident),*) => $body:expr) => {{
        let outcome = $crate::edge::catch(#[inline(always)] || $body);
        if $crate::edge::is_quiet(&outcome) {
            $crate::cuda::CUBLAS_STATUS_SUCCESS
        } else {
            // Copies, so that only this branch needs the parameters in memory.
            $crate::edge::conclude($name, outcome, &[
                $((stringify!($parameter), &{ $parameter })),*
            ])
        }
    }};
}

/// Defines one export, with an optional suffix on its symbol.
#[macro_export]
macro_rules! export {
    (
        $name:ident $($suffix:literal)? ($($parameter:ident: $ty:ty),* $(,)?) -> $result:ty
        $body:block
    ) => {
        const _: () = {
            #[unsafe(export_name = concat!(stringify!($name) $(, $suffix)?))]
            unsafe extern "C" fn export($($parameter: $ty),*) -> $result $body

            use $crate::rocm::abi::Signature;
            assert!(
                <$crate::cuda::$name>::CODE == <unsafe extern "C" fn($($ty),*) -> $result>::CODE,
                concat!(stringify!($name), " differs from NVIDIA's prototype"),
            );
        };
    };
}

/// Defines an export for each version of the library. The body sees `VERSION`.
#[macro_export]
macro_rules! versioned {
    (via $routes:literal $($name:ident $parameters:tt -> $result:ty $body:block)*) => {$(
        $crate::versioned!(@as V11 $name "__v11" $parameters -> $result $body);
        $crate::versioned!(@as V12 $name "__v12" $parameters -> $result $body);
        $crate::versioned!(@as V13 $name "" $parameters -> $result $body);
    )*};
    (via $routes:literal $($name:ident($($parameter:ident: $ty:ty),* $(,)?) => $body:expr;)*) => {
        $crate::versioned! { via $routes $($name($($parameter: $ty),*) -> $crate::status::Status {
            $crate::guarded!(stringify!($name), ($($parameter),*) => $body)
        })* }
    };
    (@as $version:ident $($export:tt)*) => {
        const _: () = {
            const VERSION: $crate::version::Version = $crate::version::Version::$version;
            $crate::export!($($export)*);
        };
    };
}

/// Defines exports that stand alone: `name(parameters) => outcome;`.
#[macro_export]
macro_rules! functions {
    (via $routes:literal $($name:ident($($parameter:ident: $ty:ty),* $(,)?) => $body:expr;)*) => {$(
        $crate::export!($name($($parameter: $ty),*) -> $crate::status::Status {
            $crate::guarded!(stringify!($name), ($($parameter),*) => $body)
        });
    )*};
}

/// Defines exports that cannot fail or panic, and return something other than a status.
#[macro_export]
macro_rules! answers {
    (via $routes:literal $($name:ident $parameters:tt -> $result:ty $body:block)*) => {
        $($crate::export!($name $parameters -> $result $body);)*
    };
}

/// Defines the forms of routines that share a parameter list, after the handle.
///
/// Each group names a function of the core, and the type of the value by which that tells the
/// forms apart. Each row gives an export, its `_64` twin if it has one, and that value. `Int` is
/// the width of the export's sizes. `express` names a function to try first, inside the export.
#[macro_export]
macro_rules! family {
    (@enter $core:path, $variant:ty, ($($parameter:ident: $ty:ty),* $(,)?)) => {
        #[allow(dead_code)]
        type Int = i64;
        #[inline(never)]
        #[allow(clippy::too_many_arguments)]
        fn enter(
            name: &'static str,
            variant: $variant,
            handle: $crate::handle::Handle,
            $($parameter: $ty),*
        ) -> $crate::status::Status {
            $crate::guarded!(name, (handle $(, $parameter)*) =>
                $core(handle.state()?, variant, $($parameter),*))
        }
    };
    (@rows $parameters:tt $express:tt $($narrow:ident $($wide:ident)? = $value:expr;)*) => {$(
        $crate::family!(@form $narrow i32 $value, $express $parameters);
        $($crate::family!(@form $wide i64 $value, $express $parameters);)?
    )*};
    (
        @form $name:ident $int:ident $value:expr, $express:tt
        ($($parameter:ident: $ty:ty),* $(,)?)
    ) => {
        const _: () = {
            #[allow(dead_code)]
            type Int = $int;
            $crate::export!($name(handle: $crate::handle::Handle, $($parameter: $ty),*)
                -> $crate::status::Status {
                let variant = $value;
                $crate::family!(@express $express $name (handle, variant, $($parameter.into()),*));
                enter(stringify!($name), variant, handle, $($parameter.into()),*)
            });
        };
    };
    (@express [] $name:ident $arguments:tt) => {};
    (@express [$express:path] $name:ident ($($argument:expr),*)) => {
        match $crate::edge::catch(#[inline(always)] || $express($($argument),*).transpose()) {
            Ok(Some(_)) => return $crate::cuda::CUBLAS_STATUS_SUCCESS,
            Ok(None) => $crate::edge::leave_express(),
            Err(error) => return $crate::edge::conclude(stringify!($name), Err(error), &[]),
        }
    };
    ($parameters:tt $(
        $core:path: $variant:ty, $(express $express:path,)? via $routes:literal { $($rows:tt)* }
    )*) => {$(
        const _: () = {
            $crate::family!(@enter $core, $variant, $parameters);
            $crate::family!(@rows $parameters [$($express)?] $($rows)*);
        };
    )*};
}

/// Defines exports that answer `NOT_SUPPORTED`. In the x86-64 calling conventions the caller
/// clears the arguments away, so they need not be declared.
#[macro_export]
macro_rules! unsupported {
    ($reason:literal: $($name:ident)*) => {$(
        const _: () = {
            #[unsafe(export_name = stringify!($name))]
            extern "C" fn export() -> $crate::status::Status {
                let refusal = Err($crate::status::Error::unsupported($reason));
                $crate::edge::conclude(stringify!($name), refusal, &[])
            }
        };
    )*};
}
