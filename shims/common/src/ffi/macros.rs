//! The macros that define exports.
//!
//! Each group starts with `via "ROUTES"`: the routes that can serve its functions, separated by
//! spaces. That goes into the function table, a section named `.shimfn` in the built library. It
//! has one line for each definition, `NAME;VERSION;ROUTES`. The version is empty if all share the
//! definition, and the routes are empty if it is unsupported.

#![allow(clippy::crate_in_macro_def, reason = "`library!` is in the root of the calling crate")]

/// Prepares a crate for the other macros. It goes in the crate's root, where `bindings` names the
/// module of declarations and `api` the type that implements [`Api`](crate::status::Api).
///
/// With `api: Name`, all versions have the same statuses and share each export. With
/// `api: Name<VERSION>`, the type takes the major version as a `const u16`, and every export is
/// defined once for each version.
#[macro_export]
macro_rules! library {
    (bindings: $bindings:ident, api: $api:ident, versions: [$($version:literal),+] $(,)?) => {
        macro_rules! define_export {
            (shared $export:tt) => {
                $crate::export!(@define [] crate::$api, $bindings $export);
            };
            (versioned $export:tt) => {
                $($crate::export!(@define [$version] crate::$api, $bindings $export);)+
            };
        }
        pub(crate) use define_export;
    };
    (
        bindings: $bindings:ident, api: $api:ident<VERSION>, versions: [$($version:literal),+] $(,)?
    ) => {
        macro_rules! define_export {
            ($sharing:ident $export:tt) => {
                $($crate::export!(@define [$version] crate::$api<$version>, $bindings $export);)+
            };
        }
        pub(crate) use define_export;
    };
}

/// Defines exports that return a status: `name(parameters) => body;`. The body gives a `Result` of
/// a [`RouteName`](crate::status::RouteName).
#[macro_export]
macro_rules! exports {
    (via $routes:literal $($rows:tt)*) => { $crate::exports!(@as shared $routes $($rows)*); };
    (
        @as $sharing:ident $routes:literal
        $($name:ident($($parameter:ident: $ty:ty),* $(,)?) => $body:expr;)*
    ) => {$(
        crate::define_export!($sharing {
            $routes $name($($parameter: $ty),*) -> <ThisApi as $crate::status::Api>::Status {
                $crate::guarded!(ThisApi, stringify!($name), ($($parameter),*) => $body)
            }
        });
    )*};
}

/// Defines exports that cannot fail or panic, and return something other than a status:
/// `name(parameters) -> Type { body }`.
#[macro_export]
macro_rules! infallible_exports {
    (via $routes:literal $($name:ident $parameters:tt -> $result:ty $body:block)*) => {
        $($crate::export!(via $routes $name $parameters -> $result $body);)*
    };
}

/// Like [`exports!`] or [`infallible_exports!`], for bodies that read `VERSION`, the major version.
/// Each gets a symbol `name__v<major>`, which the linker exports as `name`.
#[macro_export]
macro_rules! versioned_exports {
    (via $routes:literal $($name:ident $parameters:tt -> $result:ty $body:block)*) => {
        $(crate::define_export!(versioned { $routes $name $parameters -> $result $body });)*
    };
    (via $routes:literal $($rows:tt)*) => { $crate::exports!(@as versioned $routes $($rows)*); };
}

/// Defines exports that only return "not supported": `unsupported! { "reason": name name }`.
#[macro_export]
macro_rules! unsupported {
    ($reason:literal: $($name:ident)*) => {
        $(crate::define_export!(shared { unsupported $name $reason });)*
    };
}

/// The body of an export that returns a status. It catches panics and reports the call.
#[macro_export]
macro_rules! guarded {
    ($api:ty, $name:expr, ($($parameter:ident),*) => $body:expr) => {{
        let outcome = $crate::ffi::catch(#[inline(always)] || $body);
        if $crate::ffi::is_quiet(&outcome) {
            <$api as $crate::status::Api>::SUCCESS
        } else {
            // Copies, so that only this branch needs the outcome and the parameters in memory.
            let route = outcome.map($crate::status::RouteName::route_name);
            $crate::ffi::log_and_return::<$api>($name, route, &[
                $((stringify!($parameter), &{ $parameter })),*
            ])
        }
    }};
}

/// Defines one export, for a library's own table macros. The body must catch its panics.
#[macro_export]
macro_rules! export {
    (via $routes:literal $name:ident $parameters:tt -> $result:ty $body:block) => {
        crate::define_export!(shared { $routes $name $parameters -> $result $body });
    };
    (@define [$($version:literal)?] $api:ty, $bindings:ident {
        unsupported $name:ident $reason:literal
    }) => {
        const _: () = {
            // In the x86-64 calling conventions the caller removes the arguments, so they need not
            // be declared.
            #[unsafe(export_name = concat!(stringify!($name) $(, "__v", $version)?))]
            extern "C" fn export() -> <$api as $crate::status::Api>::Status {
                let refusal = Err($crate::status::Error::unsupported($reason));
                $crate::ffi::log_and_return::<$api>(stringify!($name), refusal, &[])
            }
            $crate::export!(@row $name [$($version)?] "");
        };
    };
    (@define [$($version:literal)?] $api:ty, $bindings:ident {
        $routes:literal $name:ident($($parameter:ident: $ty:ty),* $(,)?) -> $result:ty $body:block
    }) => {
        const _: () = {
            $(#[allow(dead_code)] const VERSION: u16 = $version;)?
            #[allow(dead_code)]
            type ThisApi = $api;

            #[unsafe(export_name = concat!(stringify!($name) $(, "__v", $version)?))]
            unsafe extern "C" fn export($($parameter: $ty),*) -> $result $body

            $crate::export!(@row $name [$($version)?] $routes);
            assert!(
                <crate::$bindings::$name as $crate::rocm::abi::Signature>::CODE
                    == $crate::rocm::abi::signature_code(
                        <$result as $crate::rocm::abi::Class>::CODE,
                        &[$(<$ty as $crate::rocm::abi::Class>::CODE),*],
                    ),
                concat!(stringify!($name), " differs from its prototype in the bindings"),
            );
            // Never called. It compiles only if each handle has the kind that is declared there.
            #[allow(dead_code)]
            unsafe fn check_handles(declared: crate::$bindings::$name) -> Option<()> {
                #[allow(unused_imports)]
                use $crate::ffi::AnyDeclared as _;
                // SAFETY: nothing calls this.
                unsafe { declared($(<$ty>::declared()?),*) };
                None
            }
        };
    };
    (@row $name:ident [$($version:literal)?] $routes:literal) => {
        const _: () = {
            const ROW: &str = concat!(stringify!($name), ";", $($version,)? ";", $routes, "\n");
            #[used]
            #[unsafe(link_section = ".shimfn")]
            static BYTES: [u8; ROW.len()] = *ROW.as_bytes().first_chunk().unwrap();
        };
    };
}
