//! Scaled sums of two matrices, with any change of order or type.

use crate::refusal::{ensure_sizes, ensure_supported};
use crate::stage::Stage;
use crate::{Args, Kernel, Matrix, Scalar, Type, Unsupported};

/// `D = alpha · A + beta · B`, all m × n. This is `cublasLtMatrixTransform`, and also `geam`.
///
/// An operand whose factor is zero is not read. It computes in int32 when all three matrices are
/// int32 and both factors are integers, and otherwise in D's type, widened to at least f32.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transform {
    pub m: u64,
    pub n: u64,
    pub batch: u64,
    pub alpha: Scalar,
    pub a: Matrix,
    pub beta: Scalar,
    pub b: Option<Matrix>,
    pub d: Matrix,
}

impl Transform {
    pub(crate) fn stage(&self, flags: u32) -> Result<Stage, Unsupported> {
        ensure_sizes(&[self.m, self.n, self.batch])?;
        let beta = if self.b.is_some() { self.beta } else { Scalar::ZERO };
        let b = self.b.unwrap_or(self.d);
        let matrices = [self.a, b, self.d];
        let whole = |factor: &Scalar| match *factor {
            Scalar::Host { re, .. } => f64::from(re as i32) == re,
            _ => factor.fits(Type::I32),
        };
        let integer = matrices.iter().all(|matrix| matrix.element == Type::I32)
            && whole(&self.alpha)
            && whole(&beta);
        let wide = self.d.element.widened();
        let scale = if integer { Type::I32 } else { wide };
        ensure_supported(
            self.d.element != Type::C8 && matrices.iter().all(|x| x.element.widened() == wide),
            "no kernel converts between these types",
        )?;
        ensure_supported(
            self.alpha.fits(scale) && beta.fits(scale),
            "alpha or beta has the wrong type",
        )?;

        let ignores_a = self.alpha == Scalar::ZERO && flags & Args::STRICT_ALPHA == 0;
        let mut args = Args { flags, ..Args::sized([self.m, self.n, (!ignores_a).into()]) };
        args.set_factors(&self.alpha, &beta, scale);
        (args.a, args.c, args.d) = (self.a.view, b.view, self.d.view);
        if self.d.prefers_transpose(self.m, self.n) {
            args.transpose_result();
            args.a = args.a.transposed();
        }
        let size = self.a.element.size() as i64;
        let crosses = args.a.column_stride == size && args.a.row_stride != size;
        let mut kernel = combine_kernel(scale);
        if crosses && !ignores_a && args.n >= 4 && self.a.element.is_real_float() {
            kernel = if scale == Type::F64 { Kernel::TransposeF64 } else { Kernel::TransposeF32 };
            args.columns_per_thread = 4;
        }
        Ok(Stage::pointwise(kernel, args, 4, self.batch))
    }
}

pub(crate) fn combine_kernel(sum: Type) -> Kernel {
    match sum {
        Type::F64 => Kernel::CombineF64,
        Type::C32 => Kernel::CombineC32,
        Type::C64 => Kernel::CombineC64,
        Type::I32 => Kernel::CombineI32,
        _ => Kernel::CombineF32,
    }
}
