//! The table macro for routines that come in several precisions and in a `_64` form.

/// Defines the forms of routines that share a parameter list, after the handle.
///
/// Each group names a function of the core, and the type of the value by which that tells the
/// forms apart. Each row gives an export, its `_64` twin if it has one, and that value. `Int` is
/// the width of the export's sizes. `fast` names a fast path, which the export tries first.
macro_rules! family {
    (@enter $core:path, $variant:ty, ($($parameter:ident: $ty:ty),* $(,)?)) => {
        #[allow(dead_code)]
        type Int = i64;
        #[inline(never)]
        #[allow(clippy::too_many_arguments)]
        fn enter(
            name: &'static str,
            variant: $variant,
            handle: Handle,
            $($parameter: $ty),*
        ) -> Status {
            guarded!(crate::Cublas, name, (handle $(, $parameter)*) =>
                $core(handle.state()?, variant, $($parameter),*))
        }
    };
    (
        @rows $routes:literal $parameters:tt $fast:tt
        $($narrow:ident $($wide:ident)? = $value:expr;)*
    ) => {$(
        family!(@form $routes $narrow i32 $value, $fast $parameters);
        $(family!(@form $routes $wide i64 $value, $fast $parameters);)?
    )*};
    (
        @form $routes:literal $name:ident $int:ident $value:expr, $fast:tt
        ($($parameter:ident: $ty:ty),* $(,)?)
    ) => {
        const _: () = {
            #[allow(dead_code)]
            type Int = $int;
            export!(via $routes $name(handle: Handle, $($parameter: $ty),*)
                -> Status {
                let variant = $value;
                family!(@fast $fast $name (handle, variant, $($parameter.into()),*));
                enter(stringify!($name), variant, handle, $($parameter.into()),*)
            });
        };
    };
    (@fast [] $name:ident $arguments:tt) => {};
    (@fast [$fast:path] $name:ident ($($argument:expr),*)) => {
        match ffi::catch(#[inline(always)] || $fast($($argument),*).transpose()) {
            Ok(Some(_)) => return CUBLAS_STATUS_SUCCESS,
            Ok(None) => crate::family::leave_fast_path(),
            Err(error) => {
                return ffi::log_and_return::<crate::Cublas>(stringify!($name), Err(error), &[]);
            }
        }
    };
    ($parameters:tt $(
        $core:path: $variant:ty, $(fast $fast:path,)? via $routes:literal { $($rows:tt)* }
    )*) => {$(
        const _: () = {
            family!(@enter $core, $variant, $parameters);
            family!(@rows $routes $parameters [$($fast)?] $($rows)*);
        };
    )*};
}

pub(crate) use family;

/// Makes the compiler lay an export out for its fast path. `cold_path` does not survive inlining.
#[cold]
#[inline(never)]
pub(crate) fn leave_fast_path() {
    std::hint::black_box(());
}
