//! `hip/layout.h` asserts, in every build of the kernels, what Rust says about the arguments.

use std::fmt::Write;
use std::mem::offset_of;

use shimforge_kernels::args::{Factor, View};
use shimforge_kernels::{Args, Order, Type};

fn field_size<S, F>(_: fn(&S) -> &F) -> usize {
    size_of::<F>()
}

macro_rules! fields {
    ($out:ident, $name:ident: $($field:ident)*) => {
        let name = stringify!($name);
        let mut total = 0;
        writeln!($out, "\nstatic_assert(sizeof({name}) == {});", size_of::<$name>()).unwrap();
        $(
            let (offset, size) = (offset_of!($name, $field), field_size(|x: &$name| &x.$field));
            writeln!($out, "FIELD({name}, {}, {offset}, {size});", stringify!($field)).unwrap();
            total += size;
        )*
        assert_eq!(total, size_of::<$name>(), "{name} has padding, or a field is not listed here");
    };
}

macro_rules! constants {
    ($out:ident, $owner:ident: $($name:ident)*) => {
        $(
            let (name, value) = (stringify!($name), $owner::$name as u32);
            writeln!($out, "static_assert({name} == {value});").unwrap();
        )*
    };
}

const PREAMBLE: &str = "\
// Generated from the Rust types by tests/it/layout.rs. To rewrite it, run that test with
// SHIMFORGE_TEST_BLESS=1.
#pragma once

#include \"args.h\"

#define FIELD(type, field, offset, size) \\
    static_assert(OFFSET_OF(type, field) == offset && sizeof(type::field) == size)
";

#[test]
fn the_hip_side_asserts_the_rust_layout() {
    let mut text = PREAMBLE.to_owned();
    fields!(text, View: address row_stride column_stride batch_stride element flags);
    fields!(text, Factor: address bits element reserved);
    fields!(text, Args: origin m n k slice_length term_stride a b c d bias aux alphas betas alpha
        beta guard function flags row_threads_log2 columns_per_thread a_order d_order);
    text.push('\n');
    constants!(text, Type: F32 F16 BF16 I8 I32 F64 C32 C64 C8);
    constants!(text, View: INDIRECT CONJUGATE);
    constants!(text, Args: FUNCTION_NONE FUNCTION_RELU FUNCTION_GELU FUNCTION_RELU_GRADIENT
        FUNCTION_GELU_GRADIENT INTEGER_SCALE STRICT_ALPHA UNIT_DIAGONAL ALREADY_SCALED LOWER_ONLY
        UPPER_ONLY MULTIPLY MIRRORED HERMITIAN CONJUGATE_ALPHA EXCHANGE SMALLEST WIDE_INDEX);
    for (name, order) in [
        ("STRIDED", Order::Strided),
        ("PACKED", Order::Packed),
        ("COL32", Order::Col32),
        ("COL4_4R2_8C", Order::Col4_4R2_8C),
        ("COL32_2R_4R4", Order::Col32_2R4R4),
    ] {
        writeln!(text, "static_assert({name} == {});", order as u32).unwrap();
    }

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/hip/layout.h");
    if std::env::var_os("SHIMFORGE_TEST_BLESS").is_some() {
        std::fs::write(path, &text).unwrap();
    }
    let stored = std::fs::read_to_string(path).unwrap();
    assert!(stored == text, "hip/layout.h is stale; run this test with SHIMFORGE_TEST_BLESS=1");
}
