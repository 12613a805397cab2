//! The parameter that every kernel takes. `hip/args.h` declares the same struct in C++, and a test
//! compares the two.
//!
//! No struct here has padding, so all of an [`Args`]' bytes are initialised.

/// A matrix in device memory. Strides are in bytes; a zero stride repeats a row or a column.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct View {
    /// The first element, or a table of pointers with [`View::INDIRECT`]. Zero means absent.
    pub address: u64,
    pub row_stride: i64,
    pub column_stride: i64,
    /// With [`View::INDIRECT`], an offset that is added to each pointer.
    pub batch_stride: i64,
    /// A [`Type`](crate::Type).
    pub element: u32,
    pub flags: u32,
}

impl View {
    pub const INDIRECT: u32 = 1;
    pub const CONJUGATE: u32 = 2;
}

/// Alpha or beta.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Factor {
    /// Its address in device memory, or zero if the value is in `bits`.
    pub address: u64,
    /// The real and imaginary parts, in the type that the kernel scales in.
    pub bits: [u64; 2],
    /// The [`Type`](crate::Type) at `address`.
    pub element: u32,
    pub reserved: u32,
}

/// The only parameter of every kernel, passed by value.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Args {
    /// Added to the block index, so that a grid past the launch limits can be cut into pieces.
    pub origin: [i64; 3],
    pub m: i64,
    pub n: i64,
    /// The k dimension. The copy kernel takes the size of an element here.
    pub k: i64,
    /// If not zero, the grid's z counts slices of k with this length instead of batch members.
    pub slice_length: i64,
    /// The stride in bytes between the `k` matrices that a combine kernel adds up.
    pub term_stride: i64,
    pub a: View,
    /// The thin and dot kernels read an absent `b` as all ones.
    pub b: View,
    pub c: View,
    pub d: View,
    pub bias: View,
    /// GELU's input, or ReLU's bit mask, of which only the column and batch strides are used.
    pub aux: View,
    /// Per-element factors, which replace `alpha` and `beta` where present.
    pub alphas: View,
    pub betas: View,
    pub alpha: Factor,
    pub beta: Factor,
    /// If this is on the device and zero, a GEMM kernel reads neither `a` nor `b`.
    pub guard: Factor,
    /// One of the `FUNCTION_` values.
    pub function: u32,
    pub flags: u32,
    /// In the pointwise kernels, log2 of how many of a block's threads lie along a column.
    pub row_threads_log2: u32,
    /// In the epilogue, finish and transposing kernels, how many columns each thread visits.
    pub columns_per_thread: u32,
    /// In the copy kernel, the [`Order`](crate::Order) of `a` and of `d`.
    pub a_order: u32,
    pub d_order: u32,
}

impl Args {
    pub const FUNCTION_NONE: u32 = 0;
    pub const FUNCTION_RELU: u32 = 1;
    pub const FUNCTION_GELU: u32 = 2;
    pub const FUNCTION_RELU_GRADIENT: u32 = 3;
    pub const FUNCTION_GELU_GRADIENT: u32 = 4;

    /// Integer accumulators are scaled as integers, not as f32.
    pub const INTEGER_SCALE: u32 = 1;
    /// A zero alpha multiplies like any other, so that NaN stays NaN.
    pub const STRICT_ALPHA: u32 = 2;
    /// The triangle's diagonal is all ones and is not read.
    pub const UNIT_DIAGONAL: u32 = 4;
    /// An earlier launch has already multiplied these right-hand sides by alpha.
    pub const ALREADY_SCALED: u32 = 8;
    /// Only this triangle of the result is written.
    pub const LOWER_ONLY: u32 = 16;
    pub const UPPER_ONLY: u32 = 32;
    /// The triangular kernels multiply instead of solving.
    pub const MULTIPLY: u32 = 64;
    /// Only A's lower triangle is stored, and the upper one mirrors it.
    pub const MIRRORED: u32 = 128;
    /// The matrix that has only one triangle stored is Hermitian: its diagonal is real, and its
    /// other triangle is conjugated.
    pub const HERMITIAN: u32 = 256;
    pub const CONJUGATE_ALPHA: u32 = 512;
    /// The copy kernel also writes what `d` held to `a`.
    pub const EXCHANGE: u32 = 1024;
    /// The search is for the smallest element, not the largest.
    pub const SMALLEST: u32 = 2048;
    /// The search stores its index in 64 bits, not 32.
    pub const WIDE_INDEX: u32 = 4096;
}
