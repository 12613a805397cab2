//! Every kernel of `hip/kernels.hip`: its name, its parameter and the threads in its block.

use std::ffi::CStr;
use std::marker::PhantomData;

use super::Kernel;

/// Each row is a family, which becomes an array in the order of its names.
macro_rules! kernels {
    ($($family:ident: $args:ty, $threads:literal = $($name:literal)+;)*) => {
        pub(crate) const NAMES: &[&CStr] = &[$($($name,)+)*];

        $(pub(crate) const $family: [Kernel<$args>; [$($name),+].len()] =
            [$(Kernel { index: index($name), threads: $threads, parameter: PhantomData }),+];)*

        #[cfg(test)]
        const SIGNATURES: &[(&[&CStr], usize, u32)] =
            &[$((&[$($name),+], size_of::<$args>(), $threads),)*];
    };
}

const fn index(name: &CStr) -> usize {
    let (name, mut index) = (name.to_bytes(), 0);
    while !NAMES[index].to_bytes().eq_ignore_ascii_case(name) {
        index += 1;
    }
    index
}

kernels! {
    // Convolution.

    // Operators on tensors.

    // Sequences.
}
