//! The tables from which the typed, batched and 64-bit forms of each routine come.

use std::ffi::c_void;

use shimforge_rocm::rocblas::*;

use crate::host::Ptr;
use crate::math::Kind;

/// Defines one entry point for each name in a family's rows.
///
/// A row gives the element type `T`, perhaps a second type `U`, the function's name, and perhaps
/// the name of its 64-bit form. In the signature, which leaves out the handle, `R` is the real type
/// of `T` and `I` the integer type. The body gets every integer as `i64` and every pointer untyped.
macro_rules! routines {
    ($module:ident; $(fn $signature:tt => $body:expr;
        $($t:ident $(+ $u:ident)?: $narrow:ident $($wide:ident)?),*;)*) => {$($(
        routines!(@row $module $signature $body, [$($u)? $t] $t $narrow $($wide)?);
    )*)*};
    (@row $module:ident $signature:tt $body:expr, $u:tt $t:ident $narrow:ident $($wide:ident)?) => {
        routines!(@one $module $signature $body, $u $t i32 $narrow);
        $(routines!(@one $module $signature $body, $u $t i64 $wide);)?
    };
    (@one $module:ident ($call:ident $(, $arg:ident: $type:ty)*) $body:expr,
        [$u:ident $($_:ident)?] $t:ident $int:ident $name:ident) => {
        #[allow(dead_code)]
        const _: () = {
            type T = $t;
            type U = $u;
            type R = <T as $crate::rocblas::table::Element>::Real;
            type I = $int;
            export! { $module -> rocblas_status;
                fn $name(rt, handle: rocblas_handle $(, $arg: $type)*) {
                    $(let $arg = $crate::rocblas::table::Widen::widen($arg);)*
                    let $call = &mut $crate::rocblas::Call::new(rt, handle)?;
                    $body
                }
            }
        };
    };
}

pub(crate) type H = rocblas_half;
pub(crate) type B = rocblas_bfloat16;
pub(crate) type S = f32;
pub(crate) type D = f64;
pub(crate) type C = rocblas_float_complex;
pub(crate) type Z = rocblas_double_complex;
/// The element of the `_ex` functions, whose types are arguments.
pub(crate) type Any = c_void;

pub(crate) type Operation = rocblas_operation;
pub(crate) type Fill = rocblas_fill;
pub(crate) type Diagonal = rocblas_diagonal;
pub(crate) type Side = rocblas_side;
pub(crate) type Datatype = rocblas_datatype;

pub(crate) trait Element {
    type Real;
    type Scale;
}

/// The type of the scalars that go with `T` in the mixed-precision routines.
pub(crate) type Scale<T> = <T as Element>::Scale;

pub(crate) trait Typed {
    const KIND: Kind;
}

macro_rules! elements {
    ($($type:ident $real:ident $scale:ident $kind:ident,)*) => {$(
        impl Element for $type {
            type Real = $real;
            type Scale = $scale;
        }
        impl Typed for $type {
            const KIND: Kind = Kind::$kind;
        }
    )*};
}

elements! {
    H H S F16, B B S Bf16, S S S F32, D D D F64, C S C C32, Z D Z C64,
    i32 i32 i32 I32, i64 i64 i64 I64,
}

impl Element for Any {
    type Real = Any;
    type Scale = Any;
}

/// The kind that a `rocblas_datatype` names, if any routine takes it.
pub(crate) fn kind(datatype: Datatype) -> Option<Kind> {
    Some(match datatype {
        rocblas_datatype_f16_r => Kind::F16,
        rocblas_datatype_bf16_r => Kind::Bf16,
        rocblas_datatype_f32_r => Kind::F32,
        rocblas_datatype_f64_r => Kind::F64,
        rocblas_datatype_f32_c => Kind::C32,
        rocblas_datatype_f64_c => Kind::C64,
        rocblas_datatype_i8_r => Kind::I8,
        rocblas_datatype_i32_r => Kind::I32,
        _ => return None,
    })
}

/// The types of a call, or an error if they are unsupported. A routine looks at this only after its
/// early returns, as rocBLAS does.
pub(crate) type Types<const N: usize> = Result<[Kind; N], Unsupported<N>>;

/// A combination that a routine lacks.
#[derive(Clone, Copy)]
pub struct Unsupported<const N: usize>([Option<Kind>; N]);

impl<const N: usize> From<Unsupported<N>> for rocblas_status {
    fn from(_: Unsupported<N>) -> Self {
        rocblas_status_not_implemented
    }
}

/// One of the types of a call, whether or not they go together.
pub(crate) fn nth<const N: usize>(types: Types<N>, index: usize) -> Result<Kind, Unsupported<N>> {
    types.map(|kinds| kinds[index]).or_else(|given| given.0[index].ok_or(given))
}

/// Finds the caller's types among those that a routine supports.
pub(crate) fn among<const N: usize>(supported: &[[Kind; N]], given: [Datatype; N]) -> Types<N> {
    let given = given.map(kind);
    let found = supported.iter().find(|row| row.map(Some) == given);
    found.copied().ok_or(Unsupported(given))
}

/// Converts an argument to the type that all forms of a routine share: `i64`, or an untyped
/// pointer.
pub(crate) trait Widen {
    type Wide;

    fn widen(self) -> Self::Wide;
}

impl<T> Widen for Ptr<T> {
    type Wide = Ptr;

    fn widen(self) -> Ptr {
        self.cast()
    }
}

macro_rules! widen {
    ($($narrow:ty => $wide:ty),*) => {$(
        impl Widen for $narrow {
            type Wide = $wide;

            fn widen(self) -> $wide {
                self.into()
            }
        }
    )*};
}

widen!(i32 => i64, u32 => i64, i64 => i64, Operation => Self, Fill => Self, Diagonal => Self);
widen!(Side => Self, Datatype => Self, rocblas_gemm_algo => Self);
