//! cuBLASLt's epilogues, as passes that follow any GEMM.
//!
//! | `CUBLASLT_EPILOGUE_` | Plan |
//! |---|---|
//! | `BIAS`, `…_BIAS` | [`Epilogue::bias`] |
//! | `RELU`, `RELU_AUX` | [`Pointwise::Relu`] |
//! | `GELU`, `GELU_AUX` | [`Pointwise::Gelu`] |
//! | `DRELU`, `DGELU` | [`Pointwise::ReluGradient`], [`Pointwise::GeluGradient`] |
//! | `…_BGRAD` | [`Epilogue::bias_gradient`] |
//! | `BGRADA`, `BGRADB` | [`RowSums`] of op(A), or of op(B) transposed |

use crate::args::View;
use crate::refusal::{ensure_sizes, ensure_supported};
use crate::stage::Stage;
use crate::{Address, Args, Gemm, Kernel, Matrix, Path, Plan, Target, Type, Unsupported, Vector};

/// ReLU's column-major bit mask: set where its input was at least zero, lowest bit first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mask {
    pub address: Address,
    /// In bits, and a multiple of 8.
    pub ld: i64,
    /// In bits, and a multiple of 8.
    pub batch_stride: i64,
}

/// What an epilogue does to each element `x`, once the bias is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointwise {
    None,
    /// `max(x, 0)`, writing the mask if there is one.
    Relu {
        mask: Option<Mask>,
    },
    /// `gelu(x)`, writing `x` to `aux` if there is one.
    Gelu {
        aux: Option<Matrix>,
    },
    /// `x` where the mask is set, and otherwise zero.
    ReluGradient {
        mask: Mask,
    },
    /// `x · gelu'(aux)`.
    GeluGradient {
        aux: Matrix,
    },
}

/// `D = function(input + bias)`, all m × n and of real floating-point types. `input` may be `d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epilogue {
    pub m: u64,
    pub n: u64,
    pub batch: u64,
    pub input: Matrix,
    pub d: Matrix,
    /// One value for each row.
    pub bias: Option<Vector>,
    pub function: Pointwise,
    /// Receives the sum of each row of D.
    pub bias_gradient: Option<Vector>,
}

impl Epilogue {
    /// A pass over `d` that does nothing, to be refined with struct update syntax.
    pub const fn in_place(m: u64, n: u64, d: Matrix) -> Self {
        let function = Pointwise::None;
        Self { m, n, batch: 1, input: d, d, bias: None, function, bias_gradient: None }
    }

    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        ensure_sizes(&[self.m, self.n, self.batch])?;
        let wide = self.d.element.widened();
        let view = |matrix: Matrix| {
            let fits = matrix.element.is_real_float() && matrix.element.widened() == wide;
            ensure_supported(
                fits,
                "an epilogue's operands must be all f64, or all f32, f16 or bf16",
            )?;
            Ok(matrix.view)
        };
        let mut args = Args::sized([self.m, self.n, 0]);
        (args.a, args.d) = (view(self.input)?, view(self.d)?);
        if let Some(bias) = self.bias {
            args.bias = view(bias.column(self.m))?;
        }
        let (function, aux) = match self.function {
            Pointwise::None => (Args::FUNCTION_NONE, None),
            Pointwise::Relu { mask } => (Args::FUNCTION_RELU, mask.map(Mask::view)),
            Pointwise::Gelu { aux } => (Args::FUNCTION_GELU, aux.map(view)),
            Pointwise::ReluGradient { mask } => (Args::FUNCTION_RELU_GRADIENT, Some(mask.view())),
            Pointwise::GeluGradient { aux } => (Args::FUNCTION_GELU_GRADIENT, Some(view(aux))),
        };
        args.function = function;
        let transposes = aux.is_none() && self.d.prefers_transpose(self.m, self.n);
        let is_plain = aux.is_none() && !transposes && self.input == self.d && wide == Type::F32;
        if let Some(aux) = aux {
            args.aux = aux?;
            ensure_supported(args.aux.address != 0, "the epilogue's auxiliary pointer is null")?;
        } else if transposes {
            args.transpose_result();
            args.a = args.a.transposed();
        }
        let pass = if is_plain {
            // A thread takes 4 rows of 4 columns, as `hip/finish.h` expects.
            args.columns_per_thread = 4;
            Stage::pointwise(Kernel::FinishF32, args, 4, self.batch)
        } else {
            // Giving a thread several columns amortises its setup, but only a large pass still has
            // enough threads to fill the GPU then.
            let elements = self.m.saturating_mul(self.n).saturating_mul(self.batch);
            args.columns_per_thread = (elements / (target.compute_units << 15)).clamp(1, 4) as u32;
            let kernel = if wide == Type::F64 { Kernel::EpilogueF64 } else { Kernel::EpilogueF32 };
            Stage::pointwise(kernel, args, 8, self.batch)
        };
        let sums = self.bias_gradient.map(|output| {
            let (rows, columns, batch) = (self.m, self.n, self.batch);
            RowSums { rows, columns, batch, input: self.d, output }.stage(target)
        });
        Ok(Plan::of_two(target, pass, sums.transpose()?))
    }
}

impl Mask {
    fn view(self) -> Result<View, Unsupported> {
        ensure_supported(
            self.ld % 8 == 0 && self.batch_stride % 8 == 0,
            "the ReLU mask's strides are not whole bytes",
        )?;
        Ok(Matrix::column_major(self.address, Type::I8, self.ld / 8)
            .strided(self.batch_stride / 8)
            .view)
    }
}

/// `output[i] = Σⱼ input[i, j]`: a bias gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowSums {
    pub rows: u64,
    pub columns: u64,
    pub batch: u64,
    pub input: Matrix,
    pub output: Vector,
}

impl RowSums {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        Ok(Plan::of(target, self.stage(target)?))
    }

    fn stage(&self, target: &Target) -> Result<Stage, Unsupported> {
        ensure_sizes(&[self.rows, self.columns, self.batch])?;
        let (input, output) = (self.input.element, self.output.element());
        let refusal = "a bias gradient's operands must be both f64, or both f32, f16 or bf16";
        ensure_supported(input.is_real_float() && output.is_real_float(), refusal)?;
        ensure_supported(input.widened() == output.widened(), refusal)?;
        let ones = Matrix::with_strides(0, input, 0, 0);
        let shape = [self.rows, self.rows.min(1), self.columns];
        let product = Gemm::new(shape, self.input, ones, self.output.column(self.rows));
        Gemm { batch: self.batch, ..product }.stage(Path::Thin, target).ok_or(Unsupported(refusal))
    }
}
