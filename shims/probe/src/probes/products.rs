//! Large GEMMs of every type, for `shimforge survey` to see which kernels they launch.
//!
//! Each is named on stderr, where the device names its kernels. All matrices are one buffer, and no
//! result is read.

use anyhow::{Result, ensure};
use serde_json::json;
use shimforge_probe::device::{Device, Memory};
use shimforge_probe::library::{Library, Unsupported, by_mut, by_ref};
use shimforge_probe::protocol::{self, Report};

use super::Probe;
use super::matmul::{self, NOT_SUPPORTED};
use crate::options::Options;

const BUFFER_BYTES: usize = 1 << 30;

#[derive(Clone, Copy)]
enum Call {
    Plain,
    Strided(i64),
    Pointers(i64),
    /// cuBLASLt, with a bias where the type has one.
    Matmul,
}

/// m, n and k.
const SHAPES: [([i64; 3], Call); 20] = [
    ([1024, 1024, 1024], Call::Plain),
    ([3000, 3000, 3000], Call::Plain),
    ([4096, 4096, 4096], Call::Plain),
    ([5000, 5000, 5000], Call::Plain),
    ([1001, 999, 1003], Call::Plain),
    // Llama 7B: a prompt of 512 tokens, then decoding 1, 4 and 16 sequences.
    ([11008, 512, 4096], Call::Plain),
    ([4096, 1, 4096], Call::Plain),
    ([11008, 4, 4096], Call::Plain),
    ([4096, 16, 11008], Call::Plain),
    // SDXL: a feed-forward layer, and the projection of a prompt's 77 tokens.
    ([1280, 1024, 5120], Call::Plain),
    ([1280, 77, 2048], Call::Plain),
    // Whisper's encoder.
    ([1280, 1500, 1280], Call::Plain),
    // A small policy network: a layer over 65,536 samples, and its weights' gradient.
    ([256, 65536, 64], Call::Plain),
    ([256, 256, 65536], Call::Plain),
    // Attention, as PyTorch and as llama.cpp call it.
    ([1024, 1024, 64], Call::Strided(20)),
    ([64, 1024, 1024], Call::Strided(20)),
    ([512, 512, 128], Call::Pointers(32)),
    // Linear layers of BERT, SDXL and Llama.
    ([3072, 384, 768], Call::Matmul),
    ([640, 4096, 640], Call::Matmul),
    ([4096, 3000, 4096], Call::Matmul),
];

/// A name, and CUDA's numbers for the types of A and B, of C, of the scalars and of the arithmetic.
const TYPES: [(&str, [i64; 4]); 10] = [
    ("f32", [0, 0, 0, 68]),
    ("f16", [2, 2, 0, 68]),
    ("bf16", [14, 14, 0, 68]),
    ("f16-f32", [2, 0, 0, 68]),
    ("bf16-f32", [14, 0, 0, 68]),
    ("int8", [3, 10, 10, 72]),
    ("fp8", [28, 14, 0, 68]),
    ("f64", [1, 1, 1, 70]),
    ("c32", [4, 4, 4, 68]),
    ("c64", [5, 5, 5, 70]),
];

pub(crate) fn parse(options: &mut Options) -> Result<Probe> {
    let hip = options.path("--hip")?;
    let (cublas, cublaslt) = (options.path("--cublas")?, options.path("--cublaslt")?);
    let only = options.texts("--only")?;
    Ok(Box::new(move || {
        protocol::step("loading the libraries");
        let device = Device::hip(&hip)?;
        let (blas, lt) = (Library::open(&cublas)?, Library::open(&cublaslt)?);
        let mut handle = 0_i64;
        // SAFETY: `handle` has a handle's size.
        unsafe { blas.check("cublasCreate_v2", &[by_mut(&mut handle)], &[]) }?;
        let (buffer, pointers) = (device.allocate(BUFFER_BYTES)?, device.allocate(8 * 32)?);
        pointers.write(&buffer.address().to_le_bytes().repeat(32))?;
        let caller = Caller { blas, lt, handle, buffer, pointers };
        let mut products = Vec::new();
        for (name, types) in TYPES
            .into_iter()
            .filter(|(name, _)| only.is_empty() || only.iter().any(|it| it == name))
        {
            for (sizes, call) in SHAPES {
                for ops in [[0, 0], [0, 1], [1, 0], [1, 1]] {
                    let [m, n, k] = sizes;
                    let [a, b] = ops.map(|op| ["N", "T"][op as usize]);
                    let (batch, kind) = match call {
                        Call::Plain => (1, String::new()),
                        Call::Strided(count) => (count, format!(" {count} strided")),
                        Call::Pointers(count) => (count, format!(" {count} by pointer")),
                        Call::Matmul => (1, " Lt".into()),
                    };
                    let step = format!("{name} {a}{b} {m}x{n}x{k}{kind}");
                    protocol::step(&step);
                    eprintln!("product: {step}");
                    match caller.multiply(types, ops, sizes, call) {
                        Err(error) if error.is::<Unsupported>() => {}
                        outcome => outcome?,
                    }
                    products
                        .push(json!({ "name": step, "types": name, "sizes": [m, n, k, batch] }));
                }
            }
        }
        ensure!(!products.is_empty(), "--only takes {}", TYPES.map(|(name, _)| name).join(", "));
        device.synchronize()?;
        Ok(Report { data: products.into(), ..Report::pass("the products were launched") })
    }))
}

struct Caller<'a> {
    blas: Library,
    lt: Library,
    handle: i64,
    buffer: Memory<'a>,
    pointers: Memory<'a>,
}

impl Caller<'_> {
    fn multiply(&self, types: [i64; 4], ops: [i64; 2], sizes: [i64; 3], call: Call) -> Result<()> {
        let ([input, output, scale, compute], [m, n, k]) = (types, sizes);
        let [lda, ldb] = matmul::leading_dimensions(ops, sizes);
        let one: [u64; 2] = match scale {
            1 | 5 => [1_f64.to_bits(), 0],
            10 => [1, 0],
            _ => [1_f32.to_bits().into(), 0],
        };
        let zero = [0_u64; 2];
        let (alpha, beta, at) = (by_ref(&one), by_ref(&zero), self.buffer.address());
        let check = |library: &Library, name, arguments: &[&[i64]]| {
            // SAFETY: each use follows the function's prototype, and the buffer holds any matrix.
            unsafe { library.check(name, &arguments.concat(), &NOT_SUPPORTED) }
        };
        let gemm = |name, at, stride: &[i64], count: &[i64]| {
            let start = [self.handle, ops[0], ops[1], m, n, k, alpha];
            let (a, b, c) = ([at, input, lda], [at, input, ldb], [beta, at, output, m]);
            let arguments = [&start[..], &a, stride, &b, stride, &c, stride, count, &[compute, -1]];
            check(&self.blas, name, &arguments)
        };
        match call {
            Call::Plain => gemm("cublasGemmEx", at, &[], &[]),
            Call::Strided(count) => gemm("cublasGemmStridedBatchedEx", at, &[1 << 20], &[count]),
            Call::Pointers(count) => {
                gemm("cublasGemmBatchedEx", self.pointers.address(), &[], &[count])
            }
            Call::Matmul => {
                let bias = (scale == 0).then_some(at);
                let [matmul, a, b, c] = matmul::describe(&self.lt, types, ops, sizes, bias)?;
                let operands = [alpha, at, a, at, b, beta, at, c, at, c];
                check(&self.lt, "cublasLtMatmul", &[&[self.handle, matmul], &operands, &[0; 4]])
            }
        }
    }
}
