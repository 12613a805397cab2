//! Matrix instructions, with the layouts that AMD documents and with wrong ones.

use shimforge_interpreter::{Fault, FaultKind, Program};

use crate::support::{build, noise, run};

/// Multiplies `in` (A, B and C, row-major, as i32) into `out`. The macros say where things go.
const SOURCE: &str = "
#ifdef __GFX11__
#define PER_LANE 16
#define K(e) (e)
#define ROW(e) (2 * (e) + h)
#define WMMA(name) __builtin_amdgcn_wmma_##name##_w32
#define HIGH , true
#else
#define PER_LANE 8
#define K(e) (8 * h + (e))
#define ROW(e) (8 * h + (e))
#define WMMA(name) __builtin_amdgcn_wmma_##name##_w32_gfx12
#define HIGH
#endif
#define AS(T, N, value) __builtin_bit_cast(Vec<T, N>, value)
#define PRODUCT(name, In, Out, STRIDE, k, row, call)                       \\
    KERNEL name(const i32* in, i32* out) {                                 \\
        const int r = TID % 16, h = TID / 16;                              \\
        Vec<In, PER_LANE> a, b;                                            \\
        Vec<Out, 8 * STRIDE> c = {};                                       \\
        for (int e = 0; e < PER_LANE; e++) {                               \\
            a[e] = in[16 * r + (k)];                                       \\
            b[e] = in[256 + 16 * (k) + r];                                 \\
        }                                                                  \\
        const int at = STRIDE - 1;                                         \\
        for (int e = 0; e < 8; e++) c[STRIDE * e + at] = in[512 + 16 * (row) + r];    \\
        c = call;                                                          \\
        for (int e = 0; e < 8; e++) out[16 * (row) + r] = c[STRIDE * e + at];         \\
    }
#define F16 WMMA(f32_16x16x16_f16)(a, b, c)
PRODUCT(f32_f16, f16, f32, 1, K(e), ROW(e), F16)
PRODUCT(f32_bf16, bf16, f32, 1, K(e), ROW(e),
        WMMA(f32_16x16x16_bf16)(AS(i16, PER_LANE, a), AS(i16, PER_LANE, b), c))
PRODUCT(f16_f16, f16, f16, PER_LANE / 8, K(e), ROW(e), WMMA(f16_16x16x16_f16)(a, b, c HIGH))
PRODUCT(i32_i8, i8, i32, 1, K(e), ROW(e),
        WMMA(i32_16x16x16_iu8)(true, AS(i32, PER_LANE / 4, a), true, AS(i32, PER_LANE / 4, b), c, false))
PRODUCT(split_k, f16, f32, 1, (8 * h + e) % 16, ROW(e), F16)
PRODUCT(other_rows, f16, f32, 1, K(e), PER_LANE == 8 ? 2 * e + h : 8 * h + e, F16)
";

/// Whether the kernel's product is right.
fn multiply(program: &Program, kernel: &str, threads: u32) -> Result<bool, Fault> {
    let input: Vec<i32> = (0..768).map(|index| (noise(index) % 15) as i32 - 7).collect();
    let cell = |at: usize| {
        let products = (0..16).map(|k| input[at / 16 * 16 + k] * input[256 + 16 * k + at % 16]);
        (products.sum::<i32>() + input[512 + at]) as u32
    };
    let bits: Vec<u32> = input.iter().map(|&value| value as u32).collect();
    Ok(run(program, kernel, threads, &bits, 256)?.into_iter().eq((0..256).map(cell)))
}

#[test]
fn documented_layouts_multiply_and_planted_ones_are_caught() {
    for gfx in ["gfx1100", "gfx1200"] {
        let program = build(SOURCE, gfx, &[]).program();
        for kernel in ["f32_f16", "f32_bf16", "f16_f16", "i32_i8"] {
            assert!(multiply(&program, kernel, 32).unwrap(), "{gfx} {kernel}");
        }
        assert!(!multiply(&program, "other_rows", 32).unwrap(), "{gfx} took the other layout of D");
        assert_eq!(multiply(&program, "f32_f16", 16).unwrap_err().kind(), FaultKind::WmmaLayout);
        if gfx == "gfx1100" {
            let fault = multiply(&program, "split_k", 32).unwrap_err();
            assert_eq!(fault.kind(), FaultKind::WmmaLayout, "{fault}");
            assert!(fault.to_string().contains("v_wmma_f32_16x16x16_f16"), "{fault}");
        }
    }
}
