//! What AMD's libraries and ZLUDA's kernels need, and our own kernels do not use.

use shimforge_interpreter::{Buffers, Checks, FaultKind, Launch};

use crate::support::{TARGETS, build, compile, run, run_bytes, words};

#[test]
fn a_wave_of_64_has_both_halves_in_its_masks() {
    let source = "KERNEL k(const u32* in, u32* out) {
        u32 value = in[TID];
        u64 odd = __builtin_amdgcn_ballot_w64(value & 1);
        u32 before = __builtin_amdgcn_mbcnt_hi(odd >> 32, __builtin_amdgcn_mbcnt_lo(odd, 0));
        for (u32 i = 0; i < value % 5; i++) asm volatile(\"v_add_nc_u32 %0, 1000, %0\" : \"+v\"(before));
        out[TID] = before + (__builtin_amdgcn_readlane(value, 35) << 16);
    }";
    let input = Vec::from_iter((0..100).map(|lane| lane * 7 % 23));
    let expected = |lane: usize| {
        let wave = &input[lane / 64 * 64..];
        let before = wave[..lane % 64].iter().filter(|&value| value & 1 == 1).count() as u32;
        before + 1000 * (input[lane] % 5) + (wave[35] << 16)
    };
    for gfx in TARGETS {
        let program = build(source, gfx, &["-mwavefrontsize64"]).program();
        assert_eq!(program.object().kernel("k").unwrap().wave_size, 64);
        assert_eq!(
            run(&program, "k", 100, &input, 100).unwrap(),
            Vec::from_iter((0..100).map(expected)),
            "{gfx}"
        );
    }
}

#[test]
fn subnormals_are_flushed_as_the_kernel_asks() {
    let source = "KERNEL k(const u32* in, u32* out) {
        *(f64*)out = *(const f64*)in * *(const f64*)(in + 2);
        *(f32*)(out + 2) = *(const f32*)in * *(const f32*)(in + 4);
    }";
    // The least number of each type, times three.
    let input = [1, 0, 0, (3_f64.to_bits() >> 32) as u32, 3_f32.to_bits()];
    let zluda = ["-fdenormal-fp-math=preserve-sign", "-Xclang", "-fdenormal-fp-math-f32=ieee"];
    for (flags, expected) in
        [(&[][..], [3, 0, 3]), (&["-fgpu-flush-denormals-to-zero"], [3, 0, 0]), (&zluda, [0, 0, 3])]
    {
        for gfx in ["gfx1030", "gfx1200"] {
            let program = build(source, gfx, flags).program();
            assert_eq!(run(&program, "k", 1, &input, 3).unwrap(), expected, "{gfx} {flags:?}");
        }
    }
}

#[test]
fn a_buffer_reads_zero_and_drops_stores_past_its_end() {
    let source = "KERNEL k(u32* in, u32* out) {
        auto from = __builtin_amdgcn_make_buffer_rsrc(in, 0, 8, 0x31004000);
        auto to = __builtin_amdgcn_make_buffer_rsrc(out, 0, 12, 0x31004000);
        u32 value = __builtin_amdgcn_raw_buffer_load_b32(from, 4 * TID, 0, 0);
        __builtin_amdgcn_raw_buffer_store_b32(value + 10, to, 4 * TID, 0, 0);
    }";
    for gfx in TARGETS {
        assert_eq!(
            run(&compile(source, gfx), "k", 32, &[1, 2, 3], 4).unwrap(),
            [11, 12, 10, 0],
            "{gfx}"
        );
    }
}

#[test]
fn fp8_converts_both_ways() {
    let source = "KERNEL k(const u32* in, f32* out) {
        out[4 * TID] = __builtin_amdgcn_cvt_f32_fp8(TID, 0);
        out[4 * TID + 1] = __builtin_amdgcn_cvt_f32_bf8(TID, 0);
        ((u32*)out)[4 * TID + 2] = (u8)__builtin_amdgcn_cvt_pk_fp8_f32(out[4 * TID] * 1.01f, 0, 0, false);
        ((u32*)out)[4 * TID + 3] = (u8)__builtin_amdgcn_cvt_pk_bf8_f32(out[4 * TID + 1] * 0.99f, 0, 0, false);
    }";
    let output = run(&compile(source, "gfx1201"), "k", 256, &[0], 1024).unwrap();
    for (code, got) in (0..).zip(output.as_chunks::<4>().0) {
        let value = |mantissa_bits: u32, bias: i32| {
            let (exponent, mantissa) =
                ((code & 0x7f) >> mantissa_bits, code % (1 << mantissa_bits));
            let units = mantissa + if exponent > 0 { 1 << mantissa_bits } else { 0 };
            let size =
                units as f32 * 2_f32.powi(exponent.max(1) as i32 - bias - mantissa_bits as i32);
            (if code < 128 { size } else { -size }).to_bits()
        };
        if code & 0x7f < 0x7c {
            assert_eq!(*got, [value(3, 7), value(2, 15), code, code], "{code:#x}");
        }
    }
    assert_eq!(
        [0x7e, 0x7f].map(|code| f32::from_bits(output[4 * code]).to_string()),
        ["448", "NaN"]
    );
}

#[test]
fn the_pieces_of_two_over_pi_add_up() {
    let source =
        "KERNEL k(const f64* in, f64* out) { out[TID] = __builtin_amdgcn_trig_preop(*in, TID); }";
    let (program, input) = (compile(source, "gfx1100"), 1e6_f64.to_le_bytes().to_vec());
    let output = run_bytes(&program, "k", [[1; 3], [2, 1, 1]], input, 16).unwrap();
    let [high, low] = [0, 1].map(|piece| f64::from_le_bytes(output.as_chunks().0[piece]));
    assert!(0.0 < low && low < f64::EPSILON / 2.0);
    assert_eq!(high + low, std::f64::consts::FRAC_2_PI);
}

/// As in rocSOLVER's `potf2`, every work-item reads a value that the first then overwrites.
#[test]
fn a_race_that_real_gpus_win_is_allowed_only_with_relaxed_checks() {
    let source = "KERNEL k(u32* out) {
        SHARED u32 s;
        if (TID == 0) s = 7;
        BARRIER();
        out[TID] = *(volatile u32*)&s;
        if (TID == 0) *(volatile u32*)&s = 9;
    }";
    let outcome = |checks| {
        let mut memory = Buffers::default();
        let out = memory.add(vec![0; 4 * 96]);
        let args = out.to_le_bytes();
        let launch = Launch { checks, ..Launch::new([1; 3], [96, 1, 1], &args) };
        compile(source, "gfx1100").launch("k", &launch, &mut memory).map(|_| words(memory.get(out)))
    };
    assert_eq!(outcome(Checks::Strict).unwrap_err().kind(), FaultKind::LdsRace);
    assert_eq!(outcome(Checks::Relaxed).unwrap(), [7; 96]);
}

#[test]
#[cfg(target_os = "linux")]
fn llvms_library_serves_in_place_of_a_listing() {
    use shimforge_interpreter::{CodeObject, Llvm, Program};

    let source = "KERNEL k(const u32* in, u32* out) { for (u32 i = 0; i < in[TID]; i++) out[TID] += in[i]; }";
    for gfx in TARGETS {
        let object = CodeObject::parse(&build(source, gfx, &[]).object).unwrap();
        let llvm = Llvm::get().expect("clang comes with libLLVM");
        let program = Program::with_disassembler(object, Box::new(llvm));
        assert_eq!(run(&program, "k", 3, &[1, 2, 3], 3).unwrap(), [1, 3, 6], "{gfx}");
    }
}
