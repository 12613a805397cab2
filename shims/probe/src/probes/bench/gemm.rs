//! The GEMMs of real models, called as PyTorch calls them.

use anyhow::Result;
use shimforge_probe::library::by_ref;

use super::blas::Blas;
use super::operand::{Type, value};
use super::{Call, Suite, Work};
use crate::probes::matmul::{self, NOT_SUPPORTED};

const F32: i64 = 0;
const COMPUTE_32F: i64 = 68;
const DEFAULT_ALGORITHM: i64 = -1;

/// Whether A and B are transposed.
pub(super) const NN: [bool; 2] = [false, false];
pub(super) const NT: [bool; 2] = [false, true];
pub(super) const TN: [bool; 2] = [true, false];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Plain,
    Strided(usize),
    /// cuBLASLt, with a bias.
    Linear,
}

/// m, n and k, in cuBLAS's column-major terms.
const SHAPES: [(&str, [bool; 2], [usize; 3], Form); 15] = [
    ("Llama 7B token", TN, [4096, 1, 4096], Form::Plain),
    ("Llama 7B 16 tokens", TN, [11008, 16, 4096], Form::Plain),
    ("Llama 7B prompt", TN, [11008, 512, 4096], Form::Plain),
    ("GPT-2 logits", TN, [50257, 128, 768], Form::Plain),
    ("BERT linear", TN, [3072, 384, 768], Form::Linear),
    ("BERT data gradient", NN, [768, 4096, 3072], Form::Plain),
    ("BERT weight gradient", NT, [768, 3072, 4096], Form::Plain),
    ("SDXL prompt", TN, [1280, 77, 2048], Form::Plain),
    ("SDXL linear", TN, [1280, 1024, 5120], Form::Linear),
    ("SDXL attention scores", TN, [1024, 1024, 64], Form::Strided(20)),
    ("SDXL attention values", NN, [64, 1024, 1024], Form::Strided(20)),
    ("Whisper linear", TN, [1280, 1500, 1280], Form::Linear),
    ("PPO weight gradient", NT, [256, 256, 65536], Form::Plain),
    ("small square", NN, [1024, 1024, 1024], Form::Plain),
    ("large square", NN, [4096, 4096, 4096], Form::Plain),
];

pub(super) fn suite(blas: &Blas, shrink: usize) -> Suite<'_> {
    let entry = |(model, transposed, sizes, form): (&str, [bool; 2], [usize; 3], Form)| {
        let sizes @ [m, n, k] = sizes.map(|size| size.div_ceil(shrink));
        let form = match form {
            Form::Strided(_) if shrink > 1 => Form::Strided(2),
            other => other,
        };
        let [a, b] = transposed.map(|it| if it { 'T' } else { 'N' });
        let batch = if let Form::Strided(count) = form { format!("x{count}") } else { "".into() };
        let work: Box<dyn Work> = Box::new(Gemm { blas, transposed, sizes, form });
        (format!("{model} {a}{b} {m}x{n}x{k}{batch}"), work)
    };
    SHAPES.map(entry).into()
}

/// Its matrices have no gaps. A bias is the start of A.
pub(super) struct Gemm<'a> {
    pub blas: &'a Blas,
    pub transposed: [bool; 2],
    pub sizes: [usize; 3],
    pub form: Form,
}

impl Gemm<'_> {
    fn batch(&self) -> usize {
        if let Form::Strided(count) = self.form { count } else { 1 }
    }
}

impl Work for Gemm<'_> {
    fn flops(&self) -> f64 {
        2.0 * (self.sizes.iter().product::<usize>() * self.batch()) as f64
    }

    fn elements(&self) -> [usize; 3] {
        let [m, n, k] = self.sizes;
        [m * k, k * n, m * n].map(|elements| elements * self.batch())
    }

    fn depth(&self) -> usize {
        self.sizes[2]
    }

    fn expected(&self, index: usize) -> f64 {
        let ([m, n, k], [ta, tb]) = (self.sizes, self.transposed);
        let (row, column, member) = (index % m, index / m % n, index / (m * n));
        let a = |at| value(0, member * m * k + if ta { row * k + at } else { at * m + row });
        let b = |at| value(1, member * k * n + if tb { at * n + column } else { column * k + at });
        let bias = if self.form == Form::Linear { value(0, row) } else { 0.0 };
        (0..k).map(|at| a(at) * b(at)).sum::<f64>() + bias
    }

    fn prepare(&self, ty: Type, [a, b, c]: [i64; 3]) -> Result<Call<'_>> {
        static SCALARS: [f32; 2] = [1.0, 0.0];
        let [alpha, beta] = SCALARS.each_ref().map(by_ref);
        let Blas { blas, lt, handle } = self.blas;
        let (sizes, ops) = (self.sizes.map(|it| it as i64), self.transposed.map(i64::from));
        let ([m, n, k], [lda, ldb]) = (sizes, matmul::leading_dimensions(ops, sizes));
        let start = [*handle, ops[0], ops[1], m, n, k, alpha];
        let operands = [&[a, ty.cuda, lda][..], &[b, ty.cuda, ldb], &[beta, c, ty.cuda, m]];
        let end = [COMPUTE_32F, DEFAULT_ALGORITHM];
        let (library, function, arguments) = match self.form {
            Form::Plain => (blas, "cublasGemmEx", [&start[..], &operands.concat(), &end].concat()),
            Form::Strided(count) => {
                let [a, b, c] = operands;
                let parts = [&start[..], a, &[m * k], b, &[k * n], c, &[m * n, count as i64], &end];
                (blas, "cublasGemmStridedBatchedEx", parts.concat())
            }
            Form::Linear => {
                let types = [ty.cuda, ty.cuda, F32, COMPUTE_32F];
                let [matmul, of_a, of_b, of_c] = matmul::describe(lt, types, ops, sizes, Some(a))?;
                let operands = [alpha, a, of_a, b, of_b, beta, c, of_c, c, of_c];
                (lt, "cublasLtMatmul", [&[*handle, matmul][..], &operands, &[0; 4]].concat())
            }
        };
        // SAFETY: the arguments follow the prototype, and each buffer has `elements`.
        Ok(Box::new(move || unsafe { library.check(function, &arguments, &NOT_SUPPORTED) }))
    }

    fn route_of(&self, call: &Call) -> Result<String> {
        self.blas.route_of(call)
    }
}
