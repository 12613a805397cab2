//! Checks each tuned kernel with GEMMs that span several tiles and end in partial ones.
//!
//! The recorded cases are too small to reach the tiled kernels, which are the ones that differ most
//! between targets.

use anyhow::{Result, anyhow, ensure};
use half::{bf16, f16};
use shimforge_interpreter::{Buffers, Launch, Program};
use shimforge_kernels::{Args, Gemm, Matrix, Path, Target, Tiles, Type};
use shimforge_model::gfx::Gfx;

use super::Check;
use crate::probe::Outcome;

/// m, n and k: at least two tiles each way, and more than two steps along k.
const TILED: [u64; 3] = [150, 133, 70];
const THIN: [u64; 3] = [150, 3, 300];

#[derive(Clone, Copy, Debug)]
struct Problem {
    path: Path,
    input: Type,
    size: [u64; 3],
    /// The width of a tile. Left to itself, the planner gives so small a problem narrow ones.
    columns: u64,
    /// Whether A and B are stored by rows.
    transposed: [bool; 2],
}

pub fn check(program: &Program, gfx: Gfx) -> Check {
    let mut problems = Vec::new();
    for input in [Type::F32, Type::F16, Type::BF16, Type::I8] {
        for transposed in [[true, false], [false, true]] {
            let wide =
                Problem { path: Path::Tiled, input, size: TILED, columns: Tiles::WIDE, transposed };
            problems.push(wide);
            if input != Type::I8 {
                problems.push(Problem { columns: Tiles::NARROW, ..wide });
            }
            // The thin int8 kernel reads A by rows only.
            if input != Type::I8 || transposed[0] {
                problems.push(Problem { path: Path::Thin, size: THIN, ..wide });
            }
        }
    }
    let name = "Multi-tile products";
    for problem in &problems {
        let target = Target::new(gfx.name()).with_tile_columns(problem.columns);
        if let Err(error) = problem.solve(program, &target) {
            let Problem { path, input, size: [m, n, k], .. } = problem;
            let detail = format!("{input:?} {m}x{n}x{k} on the {path:?} path: {error}");
            return Check::new(name, Outcome::Wrong, detail);
        }
    }
    Check::new(
        name,
        Outcome::Pass,
        format!("{} on the tiled and thin paths, exact", problems.len()),
    )
}

impl Problem {
    /// Runs the GEMM in the interpreter, and checks its result. Small integers make every sum exact
    /// in every type, so no tolerance can hide an error.
    fn solve(&self, program: &Program, target: &Target) -> Result<()> {
        let [m, n, k] = self.size;
        let mut memory = Buffers::default();
        let (a_values, b_values) = (values(1, m * k), values(2, k * n));
        let a = self.upload(&mut memory, &a_values, [m, k], self.transposed[0]);
        let b = self.upload(&mut memory, &b_values, [k, n], self.transposed[1]);
        let output = if self.input == Type::I8 { Type::I32 } else { Type::F32 };
        let address = memory.add(vec![0x7f; (4 * m * n) as usize]);
        let gemm = Gemm::new(self.size, a, b, Matrix::column_major(address, output, m as i64));
        let plan = gemm.plan_on(self.path, target).map_err(|refusal| anyhow!("{}", refusal.0))?;
        for launch in plan.launches(None) {
            let shape = Launch::new(launch.grid, launch.block, bytes_of(&launch.args));
            program.launch(launch.kernel.name(), &shape, &mut memory)?;
        }
        let [m, _, k] = self.size.map(|size| size as usize);
        for (index, &word) in memory.get(address).as_chunks().0.iter().enumerate() {
            let (row, column) = (index % m, index / m);
            let mut expected = 0;
            for step in 0..k {
                expected += i32::from(a_values[row + step * m] * b_values[step + column * k]);
            }
            let got = match output {
                Type::I32 => f64::from(i32::from_le_bytes(word)),
                _ => f32::from_le_bytes(word).into(),
            };
            ensure!(got == f64::from(expected), "C[{row},{column}] is {got}, expected {expected}");
        }
        Ok(())
    }

    /// Stores a matrix, given its `values` in column-major order. The buffer ends with the last
    /// element, so an overrun faults.
    fn upload(
        &self,
        memory: &mut Buffers,
        values: &[i8],
        shape: [u64; 2],
        by_rows: bool,
    ) -> Matrix {
        let [rows, columns] = shape.map(|size| size as usize);
        let mut bytes = Vec::new();
        for index in 0..values.len() {
            let value =
                values[if by_rows { index % columns * rows + index / columns } else { index }];
            match self.input {
                Type::I8 => bytes.extend(value.to_le_bytes()),
                Type::F16 => bytes.extend(f16::from(value).to_le_bytes()),
                Type::BF16 => bytes.extend(bf16::from(value).to_le_bytes()),
                _ => bytes.extend(f32::from(value).to_le_bytes()),
            }
        }
        match by_rows {
            true => Matrix::row_major(memory.add(bytes), self.input, columns as i64),
            false => Matrix::column_major(memory.add(bytes), self.input, rows as i64),
        }
    }
}

/// Pseudo-random values from -8 to 7, with no period that could line up with a tile.
fn values(seed: u64, count: u64) -> Vec<i8> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    let states = std::iter::successors(Some(seed), next).skip(1);
    states.take(count as usize).map(|state| (state as i64 >> 60) as i8).collect()
}

fn bytes_of(args: &Args) -> &[u8] {
    // SAFETY: `Args` is `repr(C)` plain data with no padding, so all its bytes are initialised.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(args).cast(), size_of::<Args>()) }
}
