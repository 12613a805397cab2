//! The kernels of `hip/kernels.hip`, and the parameters that they take.

#[cfg(test)]
pub(crate) mod header;

use std::ffi::CStr;
use std::marker::PhantomData;

use shimforge_kernels::Type;

/// A kernel whose only parameter is an `A`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kernel<A> {
    pub name: &'static CStr,
    pub threads: u32,
    pub parameter: PhantomData<A>,
}

/// Declares kernels of `hip/kernels.hip`. A row has their parameter, the threads in their block and
/// their names, and becomes an array in that order.
macro_rules! kernels {
    ($($family:ident: $args:ty, $threads:literal = $($name:literal)+;)*) => {$(
        pub(crate) const $family: [$crate::kernel::Kernel<$args>; [$($name),+].len()] = [$(
            $crate::kernel::Kernel {
                name: $name,
                threads: $threads,
                parameter: std::marker::PhantomData,
            }
        ),+];
    )*};
}
pub(crate) use kernels;

/// Of a pair of kernels that compute in f32 and in f64, the one for tensors of this type.
pub(crate) fn for_type<A>([single, double]: [Kernel<A>; 2], element: Type) -> Kernel<A> {
    if element == Type::F64 { double } else { single }
}

/// Declares constants and structures for both Rust and the kernels. `cargo xtask test --update`
/// writes them to `hip/args/NAME.h`.
macro_rules! kernel_args {
    (
        $file:literal;
        $($(#[doc = $constant_doc:literal])* const $constant:ident: $kind:ty = $value:expr;)*
        ---
        $($(#[doc = $doc:literal])* struct $name:ident {
            $($(#[doc = $field_doc:literal])* $field:ident: $ty:ty,)*
        })*
    ) => {
        $($(#[doc = $constant_doc])* pub(crate) const $constant: $kind = $value;)*
        $(
            $(#[doc = $doc])*
            #[repr(C)]
            #[derive(Clone, Copy, Debug, Default)]
            pub(crate) struct $name {
                $($(#[doc = $field_doc])* pub $field: $ty,)*
            }
        )*

        #[cfg(test)]
        #[test]
        fn the_generated_header_is_current() {
            let mut header = $crate::kernel::header::Header::new(file!());
            $(header.constant(stringify!($constant), stringify!($kind), $constant);)*
            $(header.structure(stringify!($name), size_of::<$name>(), &[
                $((stringify!($field), stringify!($ty)),)*
            ]);)*
            header.assert_current($file);
        }
    };
}
pub(crate) use kernel_args;

kernel_args! {
    "grid";
    /// The most blocks along a grid's x. More of them continue along y.
    const GRID_WIDTH: u64 = 1 << 20;
    ---
    /// Divides any number below 2⁶³ by `value`, with a multiplication and a shift.
    struct Divisor {
        value: u64,
        magic: u64,
        shift: u64,
    }
}

impl Divisor {
    /// Zero counts as one, since an empty range has nothing to divide.
    pub(crate) fn new(value: u64) -> Self {
        let value = value.max(1);
        let shift = u64::from(u64::BITS - (value - 1).leading_zeros());
        let excess = (1 << shift) - u128::from(value);
        Self { value, magic: ((excess << 64) / u128::from(value) + 1) as u64, shift }
    }
}

#[cfg(test)]
#[test]
fn a_divisor_gives_exact_quotients() {
    let edges = (0..63).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
    let numbers = Vec::from_iter(edges.chain([7, 49, 12_345, i64::MAX as u64]));
    for &value in numbers.iter().filter(|&&value| value != 0) {
        let Divisor { magic, shift, .. } = Divisor::new(value);
        for &number in &numbers {
            let high = ((u128::from(number) * u128::from(magic)) >> 64) as u64;
            assert_eq!((high + number) >> shift, number / value, "{number} / {value}");
        }
    }
}
