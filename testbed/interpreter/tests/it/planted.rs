//! Each check must fire on a kernel with a planted bug, and stay quiet on the correct version.

use std::sync::LazyLock;

use shimforge_interpreter::{Fault, FaultKind, Program};

use crate::support::{Built, TARGETS, build, compile, run};

const SOURCE: &str = r#"
#define ARGS const u32* in, u32* out
KERNEL copy(ARGS) { out[TID] = in[TID]; }
KERNEL reverse(ARGS) { SHARED u32 s[64]; s[TID] = in[TID]; BARRIER(); out[TID] = s[63 - TID]; }
KERNEL no_barrier(ARGS) { SHARED u32 s[64]; s[TID] = in[TID]; out[TID] = s[63 - TID]; }
KERNEL no_fence(ARGS) {
    SHARED u32 s[64];
    s[TID] = in[TID];
    __builtin_amdgcn_s_barrier();
    out[TID] = s[63 - TID];
}
// Two rounds through one buffer, as in a tiled GEMM. Each barrier can be left out.
#define ROUNDS(name, after_reading, after_writing, other) \
    KERNEL name(ARGS) {                                   \
        SHARED u32 s[64];                                 \
        s[TID] = in[TID];                                 \
        BARRIER();                                        \
        u32 first = s[other];                             \
        after_reading;                                    \
        s[TID] = first + 1;                               \
        after_writing;                                    \
        out[TID] = s[other];                              \
    }
ROUNDS(rounds, BARRIER(), BARRIER(), in[TID] % 32)
ROUNDS(overwrites_early, , BARRIER(), in[TID] % 32 + 32)
ROUNDS(reads_early, BARRIER(), , in[TID] % 32)
KERNEL two_writers(ARGS) { SHARED u32 s[32]; s[TID % 32] = in[TID]; BARRIER(); out[TID] = s[TID % 32]; }
KERNEL private_array(ARGS) {
    u32 own[80];
    for (int i = 0; i < 80; i++) own[i] = in[i % 64] + i;
    own[in[1]] = 0;
    out[TID] = own[in[TID]];
}
KERNEL endless(ARGS) { while (*(volatile const u32*)in == 0) {} }
KERNEL traps(ARGS) { if (in[TID] == 40) __builtin_trap(); }
"#;

static BUILT: LazyLock<Vec<Built>> =
    LazyLock::new(|| TARGETS.iter().map(|gfx| build(SOURCE, gfx, &[])).collect());

fn programs() -> impl Iterator<Item = Program> {
    BUILT.iter().map(Built::program)
}

fn counting(count: u32) -> Vec<u32> {
    (0..count).collect()
}

#[track_caller]
fn caught(outcome: Result<Vec<u32>, Fault>, kind: FaultKind, words: &str) -> Fault {
    let fault = outcome.expect_err("the planted bug went unnoticed");
    assert_eq!(fault.kind(), kind, "{fault}");
    assert!(fault.to_string().contains(words), "{fault}");
    fault
}

#[test]
fn global_access_out_of_bounds() {
    for p in programs() {
        assert_eq!(run(&p, "copy", 64, &counting(64), 64).unwrap(), counting(64));
        let fault =
            caught(run(&p, "copy", 64, &counting(63), 64), FaultKind::OutOfBounds, "read of");
        let site = fault.site().unwrap();
        assert!(site.instruction.starts_with("global_load_"), "{fault}");
        assert_eq!((site.kernel.as_str(), site.wave), ("copy", Some(([0; 3], 1))));
        caught(run(&p, "copy", 64, &counting(64), 63), FaultKind::OutOfBounds, "write of");
    }
}

#[test]
fn lds_and_scratch_out_of_bounds() {
    for p in programs() {
        caught(run(&p, "reverse", 65, &counting(65), 65), FaultKind::OutOfBounds, "LDS write");
        assert_eq!(run(&p, "private_array", 4, &counting(64), 4).unwrap(), [0, 0, 4, 6]);
        let far: Vec<u32> = (0..64).map(|index| 50 * index).collect();
        caught(run(&p, "private_array", 4, &far, 4), FaultKind::OutOfBounds, "scratch");
    }
}

#[test]
fn uninitialised_lds() {
    for p in programs() {
        let reversed: Vec<u32> = (0..64).rev().collect();
        assert_eq!(run(&p, "reverse", 64, &counting(64), 64).unwrap(), reversed);
        caught(
            run(&p, "reverse", 63, &counting(64), 64),
            FaultKind::UninitialisedLds,
            "offset 252",
        );
    }
}

#[test]
fn missing_barrier() {
    for p in programs() {
        let go = |kernel| run(&p, kernel, 64, &counting(64), 64);
        assert_eq!(go("rounds").unwrap(), (0..64).map(|i| i % 32 + 1).collect::<Vec<_>>());
        caught(go("no_barrier"), FaultKind::UninitialisedLds, "a barrier is missing");
        // These two would give the right numbers in the order in which the waves run here.
        caught(go("overwrites_early"), FaultKind::LdsRace, "another wave read");
        caught(go("reads_early"), FaultKind::LdsRace, "another wave wrote");
        caught(go("two_writers"), FaultKind::LdsRace, "LDS write");
    }
}

#[test]
fn barrier_without_a_fence() {
    for p in programs() {
        caught(run(&p, "no_fence", 64, &counting(64), 64), FaultKind::MissingWait, "release fence");
    }
}

/// Takes each wait out of the compiler's own code in turn.
#[test]
fn every_wait_is_missed_when_removed() {
    for built in BUILT.iter() {
        let start = built.listing.find("<reverse>:").unwrap();
        let body = &built.listing[start..][..built.listing[start..].find("s_endpgm").unwrap()];
        let waits = ["s_waitcnt ", "s_wait_loadcnt", "s_wait_dscnt", "s_wait_kmcnt"];
        let places: Vec<_> = waits.iter().flat_map(|wait| body.match_indices(wait)).collect();
        assert!(places.len() >= 4, "{body}");
        for (at, wait) in places {
            let mut listing = built.listing.clone();
            listing.replace_range(start + at..start + at + wait.len(), "s_nop ");
            let program = Built { listing, object: built.object.clone(), remarks: String::new() };
            let outcome = run(&program.program(), "reverse", 64, &counting(64), 64);
            caught(outcome, FaultKind::MissingWait, "cnt");
        }
    }
}

#[test]
fn counters_keep_their_ordering_rules() {
    // Two loads, a wait that leaves one in flight, and then a use of the first or the second.
    let source = r#"
    #ifdef __GFX12__
    #define ONE_LEFT(old, counter) "s_wait_" counter " 1\n"
    #define ALL "s_wait_loadcnt_dscnt 0\n s_wait_kmcnt 0"
    #else
    #define ONE_LEFT(old, counter) "s_waitcnt " old "(1)\n"
    #define ALL "s_waitcnt vmcnt(0) lgkmcnt(0)"
    #endif
    #define TWO(name, text, used)                                                   \
        KERNEL name(const u32* in, u32* out) {                                      \
            u32 result;                                                             \
            asm volatile(text "v_mov_b32 %0, " used "\n" ALL                        \
                         : "=&v"(result) : "v"(0), "s"(in) : "v8", "v9", "s20", "s21"); \
            out[0] = result;                                                        \
        }
    #define VECTOR "global_load_b32 v8, %1, %2\n global_load_b32 v9, %1, %2 offset:4\n"
    #define SCALAR "s_load_b32 s20, %2, 0\n s_load_b32 s21, %2, 4\n"
    #define LDS "ds_bpermute_b32 v8, %1, %1\n"
    TWO(first, VECTOR ONE_LEFT("vmcnt", "loadcnt"), "v8")
    TWO(second, VECTOR ONE_LEFT("vmcnt", "loadcnt"), "v9")
    TWO(scalar, SCALAR ONE_LEFT("lgkmcnt", "kmcnt"), "s20")
    TWO(lds_then_lds, LDS "ds_bpermute_b32 v9, %1, %1\n" ONE_LEFT("lgkmcnt", "dscnt"), "v8")
    TWO(lds_then_scalar, LDS SCALAR ONE_LEFT("lgkmcnt", "dscnt"), "v8")
    TWO(overwrite, VECTOR "v_mov_b32 v9, 0\n", "0")
    "#;
    for gfx in ["gfx1100", "gfx1200"] {
        let program = compile(source, gfx);
        let go = |kernel| run(&program, kernel, 32, &[11, 22], 1);
        assert_eq!(go("first").unwrap(), [11]);
        assert_eq!(go("lds_then_lds").unwrap(), [0]);
        caught(go("second"), FaultKind::MissingWait, "v9 is used before");
        caught(go("scalar"), FaultKind::MissingWait, "s20 is used before");
        caught(go("lds_then_scalar"), FaultKind::MissingWait, "v8 is used before");
        caught(go("overwrite"), FaultKind::MissingWait, "v9 is used before");
    }
}

#[test]
fn unknown_instruction_or_modifier() {
    let source = r#"
    #define WITH(name, text) KERNEL name(const u32* in, u32* out) { if (in[0]) asm volatile(text ::: "v1"); }
    WITH(instruction, "v_cubeid_f32 v1, v1, v1, v1")
    WITH(modifier, "v_add_f32 v1, v1, v1 mul:2")
    WITH(known, "v_add_f32 v1, v1, v1 clamp")
    "#;
    for gfx in ["gfx1030", "gfx1200"] {
        let program = compile(source, gfx);
        // With this input the unknown instruction is never reached, but it is still an error.
        let go = |kernel| run(&program, kernel, 32, &[0], 1);
        go("known").unwrap();
        caught(go("instruction"), FaultKind::UnknownInstruction, "v_cubeid_f32");
        caught(go("modifier"), FaultKind::UnknownInstruction, "the modifier mul");
        assert_eq!(program.check("modifier").unwrap_err().kind(), FaultKind::UnknownInstruction);
    }
}

#[test]
fn traps_and_endless_loops() {
    for p in programs() {
        run(&p, "traps", 40, &counting(64), 0).unwrap();
        caught(run(&p, "traps", 64, &counting(64), 0), FaultKind::Trap, "wave 1");
    }
    caught(run(&BUILT[0].program(), "endless", 1, &[0], 0), FaultKind::Runaway, "has not ended");
}
