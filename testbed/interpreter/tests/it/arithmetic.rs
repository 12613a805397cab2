//! C expressions against the same expressions in Rust, bit for bit.
//!
//! Each is compiled three ways, which reach different instructions: with operands that differ by
//! lane, with operands that are uniform (the scalar unit), and two at a time (packed forms).

use half::{bf16, f16};

use crate::support::{TARGETS, build, noise, run_bytes};

const SAMPLES: usize = 1024;

trait Number: Copy + std::fmt::Debug {
    const NAME: &str;
    fn from_raw(bits: u64) -> Self;
    /// The value's bits, with every NaN mapped to the same pattern.
    fn raw(self) -> u64;
    fn edges() -> Vec<Self>;
}

macro_rules! integers {
    ($($ty:ident)*) => {$(
        impl Number for $ty {
            const NAME: &str = stringify!($ty);
            fn from_raw(bits: u64) -> Self { bits as Self }
            fn raw(self) -> u64 { self as u64 }
            fn edges() -> Vec<Self> {
                vec![0, 1, 2, 7, !0, !1, Self::MIN + 1, Self::MAX, Self::MAX / 2, Self::MAX / 2 + 1]
            }
        }
    )*};
}
integers!(u8 i8 u16 i16 u32 i32 u64 i64);

macro_rules! floats {
    ($($ty:ident)*) => {$(
        impl Number for $ty {
            const NAME: &str = stringify!($ty);
            fn from_raw(bits: u64) -> Self { Self::from_bits(bits as _) }
            fn raw(self) -> u64 { if self.is_nan() { u64::MAX } else { self.to_bits().into() } }
            fn edges() -> Vec<Self> {
                let sizes = [0, 1, 3].map(Self::from_bits).into_iter().chain([1u8, 3].map(Self::from));
                let sizes = sizes.chain([Self::MIN_POSITIVE, Self::MAX, Self::INFINITY, Self::NAN]);
                sizes.flat_map(|size| [size, -size]).collect()
            }
        }
    )*};
}
floats!(f16 bf16 f32 f64);

type Case<T> = (&'static str, fn(T, T, T) -> T);

/// Every pair of edge values, then random bits of every size.
fn samples<T: Number>() -> Vec<[T; 3]> {
    let edges = T::edges();
    let count = edges.len();
    let sample = |i: usize| match edges.get(i / count) {
        Some(&a) => [a, edges[i % count], edges[noise(i) as usize % count]],
        None => [0, 1, 2].map(|j| {
            let shift = if i.is_multiple_of(4) { noise(7 * i + j) % 64 } else { 0 };
            T::from_raw(noise(3 * i + j) >> shift)
        }),
    };
    (0..SAMPLES).map(sample).collect()
}

fn source<T: Number>(cases: &[Case<T>]) -> String {
    let name = T::NAME;
    let stores: String = (cases.iter().enumerate())
        .map(|(e, (text, _))| format!("out[{e} * {SAMPLES} + i] = T({text});\n"))
        .collect();
    let ops = ["min", "max", "abs", "sqrt", "floor", "ceil", "trunc", "roundeven", "fma"];
    let more = ["copysign", "add_sat", "sub_sat", "popcount", "bitreverse"];
    let names: String = (ops.iter().chain(&more))
        .map(|op| format!("#define {op}(...) __builtin_elementwise_{op}(__VA_ARGS__)\n"))
        .collect();
    format!(
        "{names} using T = {name};
        DEVICE inline __attribute__((always_inline))
        void all(const T* __restrict in, T* __restrict out, u32 i) {{
            const T a = in[i], b = in[{SAMPLES} + i], c = in[2 * {SAMPLES} + i];
            {stores}
        }}
        #define ARGS const T* __restrict in, T* __restrict out
        KERNEL divergent(ARGS) {{ all(in, out, 64 * GROUP + TID); }}
        KERNEL uniform(ARGS) {{ all(in, out, GROUP); }}
        KERNEL paired(ARGS) {{ u32 i = 2 * (64 * GROUP + TID); all(in, out, i); all(in, out, i + 1); }}"
    )
}

fn check<T: Number>(cases: &[Case<T>], to_bits: fn(T) -> u64) {
    let (samples, size, count) = (samples::<T>(), size_of::<T>(), SAMPLES as u32);
    let columns = (0..3).flat_map(|j| samples.iter().map(move |sample| sample[j]));
    let input: Vec<u8> = columns.flat_map(|x| to_bits(x).to_le_bytes()[..size].to_vec()).collect();
    let expected: Vec<T> = (cases.iter())
        .flat_map(|(_, function)| samples.iter().map(move |&[a, b, c]| function(a, b, c)))
        .collect();
    let levels: &[&str] = if shimforge_testkit::full() { &["-O3", "-O1", "-O0"] } else { &["-O3"] };
    for (gfx, level) in TARGETS.iter().flat_map(|gfx| levels.iter().map(move |l| (gfx, l))) {
        let program =
            build(&source(cases), gfx, &[level, "-ffp-contract=off", "-fwrapv"]).program();
        for (kernel, groups, threads) in
            [("divergent", count / 64, 64), ("uniform", count, 1), ("paired", count / 128, 64)]
        {
            let shape = [[groups, 1, 1], [threads, 1, 1]];
            let output = run_bytes(&program, kernel, shape, input.clone(), expected.len() * size)
                .unwrap_or_else(|fault| panic!("{gfx} {level}: {fault}"));
            for (index, (bytes, want)) in output.chunks(size).zip(&expected).enumerate() {
                let mut bits = [0; 8];
                bits[..size].copy_from_slice(bytes);
                let got = T::from_raw(u64::from_le_bytes(bits));
                let (text, sample) = (cases[index / SAMPLES].0, samples[index % SAMPLES]);
                assert!(
                    got.raw() == want.raw(),
                    "{gfx} {level} {kernel}: `{text}` of {sample:?} is {got:?}, expected {want:?}"
                );
            }
        }
    }
}

macro_rules! integer_tests {
    ($($test:ident: $ty:ident;)*) => {$(
        #[test]
        fn $test() {
            type T = $ty;
            let cases: &[Case<T>] = &[
                ("a + b + c", |a, b, c| a.wrapping_add(b).wrapping_add(c)),
                ("a - b", |a, b, _| a.wrapping_sub(b)),
                ("100 - a", |a, _, _| T::wrapping_sub(100, a)),
                ("a * b + c", |a, b, c| a.wrapping_mul(b).wrapping_add(c)),
                ("b == 0 || b == T(-1) ? c : a / b", |a, b, c| if b == 0 || b == !0 { c } else { a / b }),
                ("c == 0 || c == T(-1) ? b : a % c", |a, b, c| if c == 0 || c == !0 { b } else { a % c }),
                ("a / 7 + b % 10", |a, b, _| a / 7 + b % 10),
                ("a << (b & (8 * sizeof a - 1))", |a, b, _| a.wrapping_shl(b as u32)),
                ("a >> (b & (8 * sizeof a - 1))", |a, b, _| a.wrapping_shr(b as u32)),
                ("(a << 3) + b", |a, b, _| (a << 3).wrapping_add(b)),
                ("(a >> 2 & 31) | b << 5", |a, b, _| a >> 2 & 31 | b << 5),
                ("(a & b) | (~a & c)", |a, b, c| a & b | !a & c),
                ("a ^ ~b ^ c", |a, b, c| a ^ !b ^ c),
                ("a < b ? c : a", |a, b, c| if a < b { c } else { a }),
                ("(a >= c) + 2 * (a == b) + 4 * (b != 7)", |a, b, c| {
                    T::from(a >= c) + 2 * T::from(a == b) + 4 * T::from(b != 7)
                }),
                ("min(T(min(a, b)), c)", |a, b, c| a.min(b).min(c)),
                ("min(T(max(a, b)), c)", |a, b, c| a.max(b).min(c)),
                ("min(T(max(c, T(3))), T(99))", |_, _, c| c.clamp(3, 99)),
                ("add_sat(a, b)", |a, b, _| a.saturating_add(b)),
                ("sub_sat(a, b)", |a, b, _| a.saturating_sub(b)),
                ("popcount(a)", |a, _, _| a.count_ones() as T),
                ("bitreverse(a)", |a, _, _| a.reverse_bits()),
                ("a ? __builtin_ctzll(a) : 99", |a, _, _| if a == 0 { 99 } else { a.trailing_zeros() as T }),
                ("__builtin_clzll(a | 1)", |a, _, _| (a as u64 | 1).leading_zeros() as T),
                ("__builtin_bswap32(a)", |a, _, _| (a as u32).swap_bytes() as T),
                ("__builtin_rotateleft32(a, b)", |a, b, _| (a as u32).rotate_left(b as u32) as T),
                ("i64(a) * i64(b) >> 32", |a, b, _| ((a as i64).wrapping_mul(b as i64) >> 32) as T),
                ("i8(a) * i16(b) + u8(c >> 4)", |a, b, c| {
                    (i32::from(a as i8) * i32::from(b as i16) + i32::from((c >> 4) as u8)) as T
                }),
                ("f32(a) * 0.25f", |a, _, _| (a as f32 * 0.25) as T),
                ("f64(a) * 0.3", |a, _, _| (a as f64 * 0.3) as T),
            ];
            check(cases, T::raw);
        }
    )*};
}

integer_tests! {
    unsigned_8: u8;
    signed_8: i8;
    unsigned_16: u16;
    signed_16: i16;
    unsigned_32: u32;
    signed_32: i32;
    unsigned_64: u64;
    signed_64: i64;
}

macro_rules! float_tests {
    ($($test:ident: $ty:ident;)*) => {$(
        #[test]
        fn $test() {
            type T = $ty;
            let cases: &[Case<T>] = &[
                ("a + b", |a, b, _| a + b),
                ("abs(a) - c", |a, _, c| a.abs() - c),
                ("a * -b", |a, b, _| a * -b),
                ("a * T(0.3) + 2", |a, _, _| a * 0.3 + 2.0),
                ("fma(a, b, -c)", |a, b, c| a.mul_add(b, -c)),
                ("fma(a, T(3), c)", |a, _, c| a.mul_add(3.0, c)),
                ("a / b", |a, b, _| a / b),
                ("1 / c", |_, _, c| 1.0 / c),
                ("sqrt(a)", |a, _, _| a.sqrt()),
                ("floor(a)", |a, _, _| a.floor()),
                ("ceil(a)", |a, _, _| a.ceil()),
                ("trunc(a)", |a, _, _| a.trunc()),
                ("roundeven(a)", |a, _, _| a.round_ties_even()),
                ("copysign(a, b)", |a, b, _| a.copysign(b)),
                ("max(T(min(a, b)), c) + 0", |a, b, c| a.min(b).max(c) + 0.0),
                ("min(T(max(a * b, T(0))), T(1)) + 0", |a, b, _| (a * b).max(0.0).min(1.0) + 0.0),
                ("a < b ? -c : b", |a, b, c| if a < b { -c } else { b }),
                ("!(a >= c) + 2 * (a == b) + 4 * (b != b)", |a, b, c| {
                    let below = a < c || a.is_nan() || c.is_nan();
                    (u8::from(below) + 2 * u8::from(a == b) + 4 * u8::from(b.is_nan())).into()
                }),
                ("__builtin_isnormal(a) + 2 * __builtin_isinf(b)", |a, b, _| {
                    (u8::from(a.is_normal()) + 2 * u8::from(b.is_infinite())).into()
                }),
                ("abs(a) < 1e9 ? i32(a) : 5", |a, _, _| if a.abs() < 1e9 { a as i32 as T } else { 5.0 }),
                ("abs(b) < 1e18 ? i64(b) : 5", |_, b, _| if b.abs() < 1e18 { b as i64 as T } else { 5.0 }),
                ("f32(a)", |a, _, _| a as f32 as T),
                ("f64(a) * 0.1", |a, _, _| (a as f64 * 0.1) as T),
                ("__builtin_ldexp(a, -30)", |a, _, _| a / 1_073_741_824.0),
                ("f16(f32(a) + f32(b))", |a, b, _| f16::from_f32(a as f32 + b as f32).into()),
                ("bf16(f32(a) + f32(b))", |a, b, _| bf16::from_f32(a as f32 + b as f32).into()),
            ];
            check(cases, |x| x.to_bits().into());
        }
    )*};
}

float_tests! {
    single_precision: f32;
    double_precision: f64;
}

/// Sums, products and quotients of these types are correctly rounded by way of f32.
macro_rules! narrow_tests {
    ($($test:ident: $ty:ident;)*) => {$(
        #[test]
        fn $test() {
            type T = $ty;
            let cases: &[Case<T>] = &[
                ("a + b", |a, b, _| a + b),
                ("-a - c", |a, _, c| -a - c),
                ("a * b", |a, b, _| a * b),
                ("a * T(4)", |a, _, _| a * T::from_f32(4.0)),
                ("b + T(0.3f)", |_, b, _| b + T::from_f32(0.3)),
                ("a / b", |a, b, _| a / b),
                ("a < b ? c : a", |a, b, c| if a < b { c } else { a }),
                ("floor(f32(a))", |a, _, _| T::from_f32(a.to_f32().floor())),
                ("fma(f32(a), 0.3f, -f32(c))", |a, _, c| T::from_f32(a.to_f32().mul_add(0.3, -c.to_f32()))),
                ("abs(f32(a)) < 999 ? i16(a) : 5", |a, _, _| {
                    T::from_f32(if a.to_f32().abs() < 999.0 { f32::from(a.to_f32() as i16) } else { 5.0 })
                }),
            ];
            check(cases, |x| x.to_bits().into());
        }
    )*};
}

narrow_tests! {
    half_precision: f16;
    brain_float: bf16;
}
