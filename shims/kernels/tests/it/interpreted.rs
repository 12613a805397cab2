//! Runs the checks on the machine code that ships, in the interpreter.

use shimforge_interpreter::{Buffers, Program};
use shimforge_kernels::{Gemm, Kernel, Launch, Matrix, Path, Target, Type};

use crate::checks::{self, Gpu, Rig, bytes_of};
use crate::objects::{BUILT, Built};

struct Interpreter<'a> {
    program: &'a Program,
    memory: Buffers,
}

impl Gpu for Interpreter<'_> {
    fn upload(&mut self, bytes: Vec<u8>) -> u64 {
        self.memory.add(bytes)
    }

    fn download(&mut self, address: u64) -> Vec<u8> {
        self.memory.get(address).to_vec()
    }

    fn launch(&mut self, launch: &Launch) {
        let work =
            shimforge_interpreter::Launch::new(launch.grid, launch.block, bytes_of(&launch.args));
        if let Err(fault) = self.program.launch(launch.kernel.name(), &work, &mut self.memory) {
            panic!("{fault}\n{launch:?}");
        }
    }
}

fn on(built: &Built, check: impl FnOnce(&mut Rig)) {
    println!("on {}", built.gfx);
    let mut gpu = Interpreter { program: &built.program, memory: Buffers::default() };
    check(&mut Rig::new(&mut gpu, Target::new(&built.gfx)));
}

#[test]
fn every_kernel_matches_the_model_on_every_target() {
    for built in &*BUILT {
        on(built, |rig| {
            rig.is_thorough = shimforge_testkit::full();
            for (name, check) in checks::ALL {
                println!("  {name}");
                check(rig);
            }
            assert!(rig.launched.iter().eq(Kernel::ALL), "only these ran: {:?}", rig.launched);
        });
    }
}

/// Each column is a buffer of its own, and the interpreter puts those a terabyte apart.
#[test]
fn strides_past_32_bits_reach_their_columns() {
    const ORDER: usize = 9;
    let value = |matrix: usize, row: usize, column: usize| (matrix + 2 * row + 3 * column) as f32;
    for path in [Path::General, Path::Tiled, Path::Thin] {
        on(&BUILT[0], |rig| {
            let columns = [0, 1, 2].map(|matrix| {
                std::array::from_fn::<_, ORDER, _>(|column| {
                    let values = (0..ORDER).map(|row| value(matrix, row, column));
                    rig.gpu.upload(values.flat_map(f32::to_le_bytes).collect())
                })
            });
            let [a, b, d] = columns.map(|addresses| {
                let ld = (addresses[1] - addresses[0]) / 4;
                assert!(ld > u64::from(u32::MAX));
                Matrix::column_major(addresses[0], Type::F32, ld as i64)
            });
            rig.run(Gemm::new([ORDER as u64; 3], a, b, d).plan_on(path, &rig.target));
            for (column, address) in columns[2].into_iter().enumerate() {
                let sum = |row| (0..ORDER).map(|k| value(0, row, k) * value(1, k, column)).sum();
                let want: Vec<_> = (0..ORDER).map(sum).flat_map(f32::to_le_bytes).collect();
                assert_eq!(rig.gpu.download(address), want, "{path:?}, column {column}");
            }
        });
    }
}
