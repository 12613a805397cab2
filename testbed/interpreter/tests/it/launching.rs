//! Code objects, launch state, and static figures.

use shimforge_interpreter::{Buffers, CodeObject, FaultKind, Launch, Math, Program};

use crate::support::{TARGETS, build, compile, run, run_bytes, words};

const COPY: &str = "KERNEL __attribute__((amdgpu_flat_work_group_size(1, 64)))
    k(const u32* in, u32* out) { out[TID] = in[TID]; }";

#[test]
fn every_work_item_learns_its_place() {
    let source = "
    #define AXES(what) {__builtin_amdgcn_##what##_x(), __builtin_amdgcn_##what##_y(), __builtin_amdgcn_##what##_z()}
    KERNEL k(const u32* in, u32* out) {
        u32 item[] = AXES(workitem_id), group[] = AXES(workgroup_id);
        u32 block[] = AXES(workgroup_size), grid[] = AXES(grid_size), index = 0;
        for (int axis = 2; axis >= 0; axis--)
            index = index * grid[axis] + group[axis] * block[axis] + item[axis];
        out[index] += index + 1;
    }";
    for gfx in TARGETS {
        let (shape, count) = ([[2, 3, 4], [5, 3, 3]], 24 * 45);
        let output = run_bytes(&compile(source, gfx), "k", shape, vec![], 4 * count).unwrap();
        assert_eq!(words(&output), (1..=count as u32).collect::<Vec<_>>(), "{gfx}");
    }
}

#[test]
fn calls_constants_flat_pointers_and_dynamic_lds() {
    let source = "
    DEVICE const u32 PRIMES[] = {2, 3, 5, 7, 11, 13, 17, 19};
    extern SHARED u32 dynamic[];
    DEVICE __attribute__((noinline)) u32 second(const u32* anywhere) { return anywhere[1]; }
    KERNEL k(u32* data) {
        u32 own[2] = {0, 100 * TID};
        Vec<u32, 16> indexed = TID;
        indexed[data[0]] = 1000;
        dynamic[TID] = PRIMES[TID];
        BARRIER();
        data[2 + TID] = second(data) + second(own) + second(dynamic) + indexed[data[1]];
    }";
    for gfx in TARGETS {
        let mut memory = Buffers::default();
        let data = memory.add([9u32, 9, 0, 0, 0].map(u32::to_le_bytes).concat());
        let args = data.to_le_bytes();
        let launch = Launch { dynamic_lds_bytes: 12, ..Launch::new([1; 3], [3, 1, 1], &args) };
        compile(source, gfx).launch("k", &launch, &mut memory).unwrap();
        assert_eq!(words(memory.get(data))[2..], [1012, 1112, 1212], "{gfx}");
    }
}

#[test]
fn bad_launches_are_refused() {
    let program = compile(COPY, "gfx1200");
    let good = Launch::new([1; 3], [64, 1, 1], &[0; 16]);
    for (kernel, launch, words) in [
        ("missing", good, "has no kernel missing"),
        ("k", Launch { block: [65, 1, 1], ..good }, "at most 64 work-items"),
        ("k", Launch { block: [u32::MAX; 3], ..good }, "at most 64 work-items"),
        ("k", Launch { grid: [1, 0, 1], ..good }, "zero"),
        ("k", Launch { grid: [1 << 26, 1, 1], ..good }, "limits"),
        ("k", Launch { grid: [1, 70_000, 1], ..good }, "limits"),
        ("k", Launch { dynamic_lds_bytes: u32::MAX, ..good }, "bytes of LDS"),
        ("k", Launch { args: &[0; 8], ..good }, "take 16 bytes, not 8"),
    ] {
        let fault = program.launch(kernel, &launch, &mut Buffers::default()).unwrap_err();
        assert_eq!(fault.kind(), FaultKind::BadLaunch, "{fault}");
        assert!(fault.to_string().contains(words), "{fault}");
    }
}

#[test]
fn what_is_not_modelled_is_read_but_not_run() {
    let program = compile(COPY, "gfx906");
    assert_eq!(program.object().target().name(), "gfx906");
    assert_eq!(program.profile("k").unwrap().kernel.explicit_bytes(), 16);
    assert_eq!(run(&program, "k", 1, &[1], 1).unwrap_err().kind(), FaultKind::Unsupported);
}

#[test]
fn damaged_inputs_give_faults() {
    let (built, other) = (build(COPY, "gfx1100", &[]), build(COPY, "gfx1200", &[]));
    let object = CodeObject::parse(&built.object).unwrap();
    let with = |listing: String| run(&Program::new(object.clone(), listing), "k", 1, &[7], 1);
    assert_eq!(with(built.listing.replace('\n', "\r\n")).unwrap(), [7]);
    for listing in [other.listing, String::new()] {
        assert_eq!(with(listing).unwrap_err().kind(), FaultKind::Malformed);
    }
    let header = built.object.first_chunk().unwrap();
    assert_eq!(CodeObject::length_from_header(header), Some(built.object.len()));
    for length in (0..built.object.len()).step_by(97) {
        assert_eq!(
            CodeObject::parse(&built.object[..length]).unwrap_err().kind(),
            FaultKind::Malformed
        );
    }
}

#[test]
fn occupancy_agrees_with_the_compiler() {
    let kernel = |name: &str, register: u32, lds: u32| {
        format!(
            r#"KERNEL __attribute__((amdgpu_flat_work_group_size(128, 128))) {name}(u32* out) {{
                SHARED u32 s[{lds}];
                asm volatile("" ::: "v{register}");
                s[TID] = out[0]; BARRIER(); out[TID] = s[out[1]];
            }}"#
        )
    };
    let kernels = [("a", 20, 128), ("b", 99, 128), ("c", 200, 128), ("d", 20, 6000)];
    let source: String = kernels.iter().map(|&(name, v, lds)| kernel(name, v, lds)).collect();
    for gfx in ["gfx906", "gfx1010", "gfx1031", "gfx1100", "gfx1102", "gfx1151", "gfx1201"] {
        let built = build(&source, gfx, &["-Rpass-analysis=kernel-resource-usage"]);
        let reported = built.remarks.split("Occupancy [waves/SIMD]: ").skip(1);
        let reported: Vec<u32> =
            reported.map(|rest| rest.split(' ').next().unwrap().parse().unwrap()).collect();
        let program = built.program();
        let computed =
            kernels.map(|(name, ..)| program.profile(name).unwrap().occupancy.unwrap().waves);
        assert_eq!(computed[..], reported, "{gfx}");
    }
}

#[test]
fn the_inner_loop_is_the_one_with_the_arithmetic() {
    let source = r#"KERNEL k(u32 count) {
        for (u32 outer = 0; outer < count; outer++) {
            asm volatile(".rept 9\n v_fma_f32 v1, v1, v1, v1\n .endr" ::: "v1");
            asm volatile("1: .rept 6\n v_fma_f32 v1, v1, v1, v1\n .endr\n s_nop 0\n"
                         "s_cmp_eq_u32 s0, 0\n s_cbranch_scc1 1b" ::: "v1", "scc");
        }
    }"#;
    let found = compile(source, "gfx1030").profile("k").unwrap().inner_loop.unwrap();
    assert_eq!((found.math, found.math_instructions, found.instructions), (Math::Fma, 6, 8));
    assert!(compile(COPY, "gfx1030").profile("k").unwrap().inner_loop.is_none());
}
