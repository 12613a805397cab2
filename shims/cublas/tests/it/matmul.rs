//! A cuBLASLt matmul with inputs whose sums are exact in every type, and a model of its result.

use half::{bf16, f16};
use shimforge_probe::library::{by_mut, by_ref};

use crate::rig::Rig;

pub(crate) const F32: i64 = 0;
pub(crate) const F64: i64 = 1;
pub(crate) const F16: i64 = 2;
pub(crate) const I8: i64 = 3;
pub(crate) const I32: i64 = 10;
pub(crate) const BF16: i64 = 14;
pub(crate) const E4M3: i64 = 28;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Matmul {
    pub input: i64,
    pub output: i64,
    pub shape: [usize; 3],
    pub batch: usize,
    pub transposed: [bool; 2],
    /// Of A, of B, and of C and D.
    pub row_major: [bool; 3],
    pub padding: usize,
    pub alpha: f64,
    pub beta: f64,
    pub device_scalars: bool,
    pub in_place: bool,
    pub epilogue: i32,
    pub seed: u64,
}

fn encode(ty: i64, values: &[f64]) -> Vec<u8> {
    let bytes = |&value: &f64| match ty {
        F32 => (value as f32).to_le_bytes().to_vec(),
        F16 => f16::from_f64(value).to_le_bytes().to_vec(),
        BF16 => bf16::from_f64(value).to_le_bytes().to_vec(),
        E4M3 => vec![[0xb8, 0, 0x38][(value + 1.0) as usize]],
        I8 => (value as i8).to_le_bytes().to_vec(),
        I32 => (value as i32).to_le_bytes().to_vec(),
        _ => value.to_le_bytes().to_vec(),
    };
    values.iter().flat_map(bytes).collect()
}

fn download(rig: &Rig, ty: i64, address: i64, count: usize) -> Vec<f64> {
    fn widen<T: Clone + Default + Into<f64>>(rig: &Rig, address: i64, count: usize) -> Vec<f64> {
        rig.download::<T>(address, count).into_iter().map(Into::into).collect()
    }
    let widen = match ty {
        F32 => widen::<f32>,
        F16 => widen::<f16>,
        BF16 => widen::<bf16>,
        I8 => widen::<i8>,
        I32 => widen::<i32>,
        _ => widen::<f64>,
    };
    widen(rig, address, count)
}

/// How one operand is stored.
struct Storage {
    rows: usize,
    columns: usize,
    ld: usize,
    stride: usize,
    row_major: bool,
    transposed: bool,
}

impl Storage {
    fn at(&self, member: usize, i: usize, j: usize) -> usize {
        let (fast, slow) = if self.row_major == self.transposed { (i, j) } else { (j, i) };
        member * self.stride + slow * self.ld + fast
    }
}

impl Matmul {
    pub(crate) fn plain(ty: i64, shape: [usize; 3]) -> Self {
        Self {
            input: ty,
            output: match ty {
                I8 => I32,
                E4M3 => BF16,
                _ => ty,
            },
            shape,
            batch: 1,
            transposed: [false; 2],
            row_major: [false; 3],
            padding: 0,
            alpha: 1.0,
            beta: 0.0,
            device_scalars: false,
            in_place: false,
            epilogue: 1,
            seed: 1,
        }
    }

    /// Of A, B or C.
    fn storage(&self, operand: usize) -> Storage {
        let [m, n, k] = self.shape;
        let (rows, columns) = [(m, k), (k, n), (m, n)][operand];
        let (transposed, row_major) =
            (operand < 2 && self.transposed[operand], self.row_major[operand]);
        let (rows, columns) = if transposed { (columns, rows) } else { (rows, columns) };
        let (fast, slow) = if row_major { (columns, rows) } else { (rows, columns) };
        let ld = fast + self.padding;
        Storage { rows, columns, ld, stride: ld * slow + self.padding, row_major, transposed }
    }

    /// From -1, 0 and 1, and different for each `stream`.
    fn values(&self, stream: u64, count: usize) -> Vec<f64> {
        let mut state = self.seed.wrapping_mul(8) + stream;
        let mut next = || {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            ((state >> 33) % 3) as f64 - 1.0
        };
        (0..count).map(|_| next()).collect()
    }

    fn operand(&self, operand: usize) -> Vec<f64> {
        self.values(operand as u64, self.storage(operand).stride * self.batch)
    }

    /// A or B.
    pub(crate) fn upload(&self, rig: &Rig, operand: usize) -> i64 {
        rig.upload(&encode(self.input, &self.operand(operand)))
    }

    /// The compute type and the scale type.
    fn precision(&self) -> [i64; 2] {
        match self.output {
            F64 => [70, F64],
            I32 => [72, I32],
            I8 => [72, F32],
            _ => [68, F32],
        }
    }

    /// The operation's descriptor, and the layouts of A, B, C and D.
    pub(crate) fn describe(&self, rig: &Rig) -> [i64; 5] {
        let descriptor = rig.make("cublasLtMatmulDescCreate", &self.precision());
        let [transa, transb] = self.transposed.map(i32::from);
        for (id, value) in
            [(2, self.device_scalars.into()), (3, transa), (4, transb), (7, self.epilogue)]
        {
            rig.ok("cublasLtMatmulDescSetAttribute", &[descriptor, id, by_ref(&value), 4]);
        }
        let [a, b, c] = [0, 1, 2].map(|operand| {
            let Storage { rows, columns, ld, stride, row_major, .. } = self.storage(operand);
            let ty = if operand < 2 { self.input } else { self.output };
            let layout = rig
                .make("cublasLtMatrixLayoutCreate", &[ty, rows as i64, columns as i64, ld as i64]);
            for (id, value, bytes) in [(1, row_major.into(), 4), (5, self.batch, 4), (6, stride, 8)]
            {
                rig.ok("cublasLtMatrixLayoutSetAttribute", &[layout, id, by_ref(&value), bytes]);
            }
            layout
        });
        [descriptor, a, b, c, c]
    }

    /// Runs algorithm `id`. Returns D, the bias and the auxiliary buffer, padding included.
    pub(crate) fn run(&self, rig: &Rig, handle: i64, id: i64) -> [Vec<f64>; 3] {
        let ([descriptor, la, lb, lc, ld], [compute, scale]) =
            (self.describe(rig), self.precision());
        let ([m, n, _], output, mut algorithm) = (self.shape, self.output, [0_u64; 8]);
        let algorithm = by_mut(&mut algorithm);
        let input = self.input;
        rig.ok(
            "cublasLtMatmulAlgoInit",
            &[handle, compute, scale, input, input, output, output, id, algorithm],
        );

        let (longest, c_values) = (m.max(n), self.operand(2));
        let is_mask = [130, 134, 136, 152].contains(&self.epilogue);
        let aux_type = if is_mask { I8 } else { output };
        // ReLU's mask needs a multiple of 128 bits.
        let aux_ld = m.next_multiple_of(128);
        let counts = [c_values.len(), longest * self.batch, aux_ld * n * self.batch];
        let upload = |ty, values: &[f64]| rig.upload(&encode(ty, values));
        let (a, b, c) = (self.upload(rig, 0), self.upload(rig, 1), upload(output, &c_values));
        let d = if self.in_place { c } else { upload(output, &c_values) };
        let bias = upload(output, &self.values(3, counts[1]));
        let aux = upload(aux_type, &self.values(4, counts[2]));
        // Gradients need a vector for each member of the batch, and a plain bias is shared.
        let bias_stride = if self.epilogue & 4 == 0 { longest } else { 0 };
        let sizes =
            [(10, bias_stride), (12, aux_ld), (13, aux_ld * n)].map(|(id, size)| (id, size as i64));
        for (id, value) in [(8, bias), (11, aux)].into_iter().chain(sizes) {
            rig.ok("cublasLtMatmulDescSetAttribute", &[descriptor, id, by_ref(&value), 8]);
        }
        let scalars = [self.alpha, self.beta].map(|scalar| encode(scale, &[scalar]));
        let [alpha, beta] = scalars
            .each_ref()
            .map(|x| if self.device_scalars { rig.upload(x) } else { by_ref(&**x) });

        let arguments =
            [handle, descriptor, alpha, a, la, b, lb, beta, c, lc, d, ld, algorithm, 0, 0, 0];
        assert_eq!(rig.call("cublasLtMatmul", &arguments), 0, "algorithm {id} on {self:?}");
        [(output, d, counts[0]), (output, bias, counts[1]), (aux_type, aux, counts[2])]
            .map(|(ty, address, count)| download(rig, ty, address, count))
    }

    /// D, for no epilogue.
    pub(crate) fn model(&self) -> Vec<f64> {
        let ([m, n, k], [a, b, mut d]) =
            (self.shape, [0, 1, 2].map(|operand| self.operand(operand)));
        let [sa, sb, sd] = [0, 1, 2].map(|operand| self.storage(operand));
        for member in 0..self.batch {
            for j in 0..n {
                let column = Vec::from_iter((0..k).map(|p| b[sb.at(member, p, j)]));
                let step = sa.at(0, 0, 1);
                for i in 0..m {
                    let (mut at, mut sum) = (sa.at(member, i, 0), 0.0);
                    for factor in &column {
                        sum += a[at] * factor;
                        at += step;
                    }
                    let at = sd.at(member, i, j);
                    d[at] = self.alpha * sum + self.beta * d[at];
                }
            }
        }
        d
    }
}

#[track_caller]
pub(crate) fn assert_close(
    got: &[f64],
    wanted: &[f64],
    tolerance: f64,
    context: impl std::fmt::Debug,
) {
    assert_eq!(got.len(), wanted.len());
    for (at, (got, wanted)) in got.iter().zip(wanted).enumerate() {
        let slack = tolerance * wanted.abs().max(1.0);
        assert!((got - wanted).abs() <= slack, "[{at}] is {got}, expected {wanted}: {context:?}");
    }
}
