use std::path::Path;

use shimforge_interpreter::{Buffers, CodeObject, Fault, Launch, Program};
use shimforge_testkit::llvm;

/// One target for each instruction set. gfx1150 adds scalar floats to RDNA3.
pub(crate) const TARGETS: [&str; 5] = ["gfx1010", "gfx1030", "gfx1100", "gfx1150", "gfx1200"];

const PRELUDE: &str = r#"
#define KERNEL extern "C" __attribute__((global)) void
#define SHARED __attribute__((shared))
#define DEVICE __attribute__((device))
#define TID __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define BARRIER()                                              \
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");     \
    __builtin_amdgcn_s_barrier();                              \
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")
template <class T, int N> using Vec = T __attribute__((ext_vector_type(N)));
using u8 = unsigned char; using u16 = unsigned short; using u32 = unsigned;
using i8 = signed char; using i16 = short; using i32 = int;
using u64 = unsigned long long; using i64 = long long;
using f16 = _Float16; using bf16 = __bf16; using f32 = float; using f64 = double;
"#;

pub(crate) struct Built {
    pub object: Vec<u8>,
    pub listing: String,
    /// What clang printed.
    pub remarks: String,
}

impl Built {
    pub(crate) fn program(&self) -> Program {
        Program::new(CodeObject::parse(&self.object).unwrap(), self.listing.clone())
    }
}

pub(crate) fn build(source: &str, gfx: &str, flags: &[&str]) -> Built {
    build_bare(&format!("{PRELUDE}{source}"), gfx, flags)
}

pub(crate) fn build_bare(source: &str, gfx: &str, flags: &[&str]) -> Built {
    let dir = tempfile::tempdir().unwrap();
    let [file, object] = ["k.hip", "k.hsaco"].map(|name| dir.path().join(name));
    std::fs::write(&file, source).unwrap();
    let remarks = llvm::compile(&file, gfx, flags, &object);
    // A listing is for one size of wave.
    let mode = flags.contains(&"-mwavefrontsize64").then_some("--mattr=+wavefrontsize64");
    Built { remarks, ..disassemble_with(&object, mode) }
}

pub(crate) fn disassemble(object: &Path) -> Built {
    disassemble_with(object, None)
}

fn disassemble_with(object: &Path, flag: Option<&str>) -> Built {
    let [listing, remarks] =
        llvm::output(llvm::program("llvm-objdump").args(flag).arg("-d").arg(object));
    Built { object: std::fs::read(object).unwrap(), listing, remarks }
}

pub(crate) fn compile(source: &str, gfx: &str) -> Program {
    build(source, gfx, &[]).program()
}

/// Runs a kernel whose arguments are a pointer to `input` and one to `output_bytes` of zeros.
pub(crate) fn run_bytes(
    program: &Program,
    kernel: &str,
    [grid, block]: [[u32; 3]; 2],
    input: Vec<u8>,
    output_bytes: usize,
) -> Result<Vec<u8>, Fault> {
    let mut memory = Buffers::default();
    let pointers = [memory.add(input), memory.add(vec![0; output_bytes])];
    let args = pointers.map(u64::to_le_bytes);
    let launch =
        Launch { wave_step_limit: 1 << 20, ..Launch::new(grid, block, args.as_flattened()) };
    program.launch(kernel, &launch, &mut memory)?;
    Ok(memory.get(pointers[1]).to_vec())
}

/// The same for one workgroup and 32-bit words.
pub(crate) fn run(
    program: &Program,
    kernel: &str,
    threads: u32,
    input: &[u32],
    outputs: usize,
) -> Result<Vec<u32>, Fault> {
    let input = input.iter().flat_map(|word| word.to_le_bytes()).collect();
    run_bytes(program, kernel, [[1; 3], [threads, 1, 1]], input, 4 * outputs).map(|out| words(&out))
}

pub(crate) fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// Well-mixed bits that are the same on every run.
pub(crate) fn noise(index: usize) -> u64 {
    let step = |x: u64| (x ^ x >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    step(step(step(index as u64 + 1))).rotate_left(29)
}
