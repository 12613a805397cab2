//! Instructions that move data between lanes, dot products, and atomics.

use half::f16;

use crate::support::{TARGETS, compile, noise, run};

/// From a lane's number and every lane's `x`.
type Case = (&'static str, fn(usize, &[u32]) -> u32);

fn check(targets: &[&str], cases: &[Case]) {
    let stores: String = (cases.iter().enumerate())
        .map(|(index, (text, _))| format!("out[{index} * 32 + TID] = {text};\n"))
        .collect();
    let source = format!(
        "#define DPP(...) __builtin_amdgcn_update_dpp(7, x, __VA_ARGS__)
        #define AS(T, value) __builtin_bit_cast(T, value)
        using Pair = Vec<f16, 2>;
        KERNEL k(const u32* in, u32* out) {{ u32 x = in[TID], y = in[TID ^ 1]; {stores} }}"
    );
    let input: Vec<u32> = (0..32).map(|lane| noise(lane) as u32).collect();
    for gfx in targets {
        let output = run(&compile(&source, gfx), "k", 32, &input, 32 * cases.len()).unwrap();
        for ((text, expected), got) in cases.iter().zip(output.chunks(32)) {
            let expected: Vec<u32> = (0..32).map(|lane| expected(lane, &input)).collect();
            assert_eq!(got, expected, "{gfx}: {text}");
        }
    }
}

#[test]
fn shuffles() {
    let cases: &[Case] = &[
        ("DPP(0xb1, 15, 15, false)", |l, x| x[l ^ 1]),
        ("DPP(0x102, 15, 15, false)", |l, x| if l % 16 < 14 { x[l + 2] } else { 7 }),
        ("DPP(0x111, 15, 15, true) ^ y", |l, x| x[l ^ 1] ^ if l % 16 > 0 { x[l - 1] } else { 0 }),
        ("DPP(0x123, 15, 15, false)", |l, x| x[l / 16 * 16 + (l + 13) % 16]),
        ("DPP(0x140, 2, 5, false)", |l, x| if l >= 16 && l & 4 == 0 { x[47 - l] } else { 7 }),
        ("DPP(0x141, 15, 15, false)", |l, x| x[l / 8 * 8 + 7 - l % 8]),
        ("DPP(0x155, 15, 15, false)", |l, x| x[l & 16 | 5]),
        ("DPP(0x168, 15, 15, false)", |l, x| x[l ^ 8]),
        ("TID & 1 ? 9 : DPP(0xb1, 15, 15, false)", |l, _| if l & 1 == 1 { 9 } else { 7 }),
        ("__builtin_amdgcn_mov_dpp8(x, 007654321)", |l, x| x[l / 8 * 8 + (l + 1) % 8]),
        ("__builtin_amdgcn_ds_swizzle(x, 0x401f)", |l, x| x[l ^ 16]),
        ("__builtin_amdgcn_ds_swizzle(x, 0x801b)", |l, x| x[l ^ 3]),
        ("__builtin_amdgcn_ds_bpermute(4 * (TID + 5) & 127, x)", |l, x| x[(l + 5) % 32]),
        ("__builtin_amdgcn_ds_permute(4 * (TID + 5) & 127, x)", |l, x| x[(l + 27) % 32]),
        ("__builtin_amdgcn_permlanex16(0, x, 0x76543210, 0xfedcba98, 0, 0)", |l, x| x[l ^ 16]),
        ("__builtin_amdgcn_permlane16(0, x, 0x89abcdef, 0x01234567, 0, 0)", |l, x| x[l ^ 15]),
        ("__builtin_amdgcn_readlane(x, 19)", |_, x| x[19]),
        ("TID > 4 ? __builtin_amdgcn_readfirstlane(x) : 0", |l, x| if l > 4 { x[5] } else { 0 }),
        ("__builtin_amdgcn_mbcnt_lo(x, 3)", |l, x| 3 + (x[l] & ((1 << l) - 1)).count_ones()),
        ("__builtin_amdgcn_ballot_w32(x & 1)", |_, x| (0..32).map(|l| (x[l] & 1) << l).sum()),
        ("__builtin_amdgcn_perm(x, y, 0x0c0d0904)", |l, x| {
            x[l] & 0xff | ((x[l ^ 1] >> 31) * 0xff00) | 0xff_0000
        }),
    ];
    check(&TARGETS, cases);
}

fn dot4(lane: usize, x: &[u32], widen: [fn(u8) -> i32; 2]) -> u32 {
    let (a, b) = (x[lane].to_le_bytes(), x[lane ^ 1].to_le_bytes());
    (0..4).fold(5, |sum, i| sum + widen[0](a[i]) * widen[1](b[i])) as u32
}

#[test]
fn dot_products() {
    const SIGNED: fn(u8) -> i32 = |byte| (byte as i8).into();
    // The masks leave small numbers with few digits, so that every sum is exact.
    let dot2: Case = (
        "AS(u32, __builtin_amdgcn_fdot2(AS(Pair, x & 0x83008300 | 0x40004400),
             AS(Pair, y & 0x83008300 | 0x3c004000), 3.0f, false))",
        |l, x| {
            let (a, b) = (x[l] & 0x8300_8300 | 0x4000_4400, x[l ^ 1] & 0x8300_8300 | 0x3c00_4000);
            let at = |word: u32, shift: u32| f16::from_bits((word >> shift) as u16).to_f32();
            (at(a, 0) * at(b, 0) + at(a, 16) * at(b, 16) + 3.0).to_bits()
        },
    );
    let unsigned: Case =
        ("__builtin_amdgcn_udot4(x, y, 5, false)", |l, x| dot4(l, x, [i32::from; 2]));
    let signed: Case = ("__builtin_amdgcn_sdot4(x, y, 5, false)", |l, x| dot4(l, x, [SIGNED; 2]));
    let mixed: Case = ("__builtin_amdgcn_sudot4(true, x, false, y, 5, false)", |l, x| {
        dot4(l, x, [SIGNED, i32::from])
    });
    check(&["gfx1012", "gfx1030"], &[dot2, unsigned, signed]);
    check(&["gfx1100", "gfx1200"], &[dot2, unsigned, mixed]);
}

#[test]
fn atomics_in_lds_and_global_memory() {
    let source = "KERNEL k(const u32* in, u32* out) {
        SHARED u32 cells[3];
        if (TID < 3) cells[TID] = 1;
        BARRIER();
        __atomic_fetch_add(&cells[0], in[TID], __ATOMIC_RELAXED);
        __atomic_fetch_max(&cells[1], in[TID], __ATOMIC_RELAXED);
        u32 expected = 1;
        bool won = __atomic_compare_exchange_n(&cells[2], &expected, 8, false, 0, 0);
        BARRIER();
        if (TID < 3) out[TID] = cells[TID];
        __atomic_fetch_add(&out[3], won, __ATOMIC_RELAXED);
        __atomic_fetch_min((i32*)&out[4], 40 - i32(in[TID]), __ATOMIC_SEQ_CST);
        __atomic_fetch_add((f32*)&out[5], f32(in[TID]), __ATOMIC_RELAXED);
        __atomic_fetch_add((f64*)&out[6], f64(in[TID]), __ATOMIC_RELAXED);
    }";
    let input: Vec<u32> = (0..96).collect();
    let expected =
        [4561, 95, 8, 1, -55i32 as u32, 4560f32.to_bits(), 0, (4560f64.to_bits() >> 32) as u32];
    for gfx in TARGETS {
        assert_eq!(run(&compile(source, gfx), "k", 96, &input, 8).unwrap(), expected, "{gfx}");
    }
}
