//! One description for every GEMM: `D = epilogue(alpha · op(A)·op(B) + beta · C)`.
//!
//! [`Problem`] and [`Fusion`] hold all that the choice of a route depends on, and no pointers.

use shimforge_kernels::{Block, Matrix, Scalar};

use crate::cuda::*;
use crate::pointer::{Ptr, ensure_non_null};
use crate::status::{Error, Result};
use crate::types::{ComputeType, Operation, Type};

/// A column-major matrix under an operation. A row-major one counts as transposed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub ty: Type,
    pub op: Operation,
    pub ld: i64,
    /// From one member of the batch to the next.
    pub stride: i64,
}

impl Layout {
    /// A batch of matrices with no gaps.
    pub(crate) const fn dense(ty: Type, rows: i64, columns: i64) -> Self {
        let ld = if rows > 1 { rows } else { 1 };
        Self { ty, op: Operation::NONE, ld, stride: ld.saturating_mul(columns) }
    }

    /// The bytes in a dense batch.
    pub(crate) const fn bytes(&self, batch: i64) -> i64 {
        self.stride.saturating_mul(batch).saturating_mul(self.ty.size())
    }

    pub(crate) const fn transposed(mut self) -> Self {
        self.op.transposed = !self.op.transposed;
        self
    }

    /// The address of an element of a strided batch. Null stays null.
    fn locate(&self, start: Ptr, [row, column, member]: [u64; 3]) -> Ptr {
        let (fast, slow) = self.op.apply(row as i64, column as i64);
        let elements = fast
            .wrapping_add(slow.wrapping_mul(self.ld))
            .wrapping_add(self.stride.wrapping_mul(member as i64));
        if start.is_null() { start } else { start.offset(elements.wrapping_mul(self.ty.size())) }
    }

    pub(crate) fn matrix(&self, address: Ptr, indirect: bool) -> Result<Matrix> {
        let matrix = self.op.matrix(address, self.ty, self.ld)?;
        Ok(if indirect { matrix.indirect() } else { matrix.strided(self.stride) })
    }
}

/// Where alpha and beta are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scalars {
    Host,
    Device,
    /// One of each for every row of D.
    DeviceVectors,
    /// One alpha for every row of D, and beta on the host.
    AlphaVector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Problem {
    pub m: i64,
    pub n: i64,
    pub k: i64,
    pub batch: i64,
    pub a: Layout,
    pub b: Layout,
    pub c: Layout,
    pub d: Layout,
    /// The type of alpha and beta. The accumulator is always `a.ty.accumulator()`, which is at
    /// least as precise as any compute type asks.
    pub scale: Type,
    pub scalars: Scalars,
    /// Whether the four matrices are device arrays of pointers.
    pub indirect: bool,
}

/// A `cublasLtEpilogue_t`, whose bits say what it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Epilogue(i32);

impl Epilogue {
    pub(crate) const NONE: Self = Self(CUBLASLT_EPILOGUE_DEFAULT.0);

    pub(crate) const ALL: [cublasLtEpilogue_t; 16] = [
        CUBLASLT_EPILOGUE_DEFAULT,
        CUBLASLT_EPILOGUE_BIAS,
        CUBLASLT_EPILOGUE_RELU,
        CUBLASLT_EPILOGUE_RELU_BIAS,
        CUBLASLT_EPILOGUE_RELU_AUX,
        CUBLASLT_EPILOGUE_RELU_AUX_BIAS,
        CUBLASLT_EPILOGUE_GELU,
        CUBLASLT_EPILOGUE_GELU_BIAS,
        CUBLASLT_EPILOGUE_GELU_AUX,
        CUBLASLT_EPILOGUE_GELU_AUX_BIAS,
        CUBLASLT_EPILOGUE_DRELU,
        CUBLASLT_EPILOGUE_DRELU_BGRAD,
        CUBLASLT_EPILOGUE_DGELU,
        CUBLASLT_EPILOGUE_DGELU_BGRAD,
        CUBLASLT_EPILOGUE_BGRADA,
        CUBLASLT_EPILOGUE_BGRADB,
    ];

    pub(crate) fn parse(epilogue: cublasLtEpilogue_t) -> Result<Self> {
        let known = Self::ALL.contains(&epilogue).then_some(Self(epilogue.0));
        known.ok_or(Error::invalid("there is no such epilogue"))
    }

    pub(crate) const fn kind(self) -> cublasLtEpilogue_t {
        cublasLtEpilogue_t(self.0)
    }

    /// Whether it does all that `part` does.
    pub(crate) const fn has(self, part: cublasLtEpilogue_t) -> bool {
        self.0 & part.0 == part.0
    }

    pub(crate) const fn adds_bias(self) -> bool {
        self.has(CUBLASLT_EPILOGUE_BIAS)
    }

    pub(crate) const fn bias_alone(self) -> Self {
        if self.adds_bias() { Self(CUBLASLT_EPILOGUE_BIAS.0) } else { Self::NONE }
    }

    pub(crate) const fn sums_rows_of_d(self) -> bool {
        self.has(CUBLASLT_EPILOGUE_DRELU_BGRAD) || self.has(CUBLASLT_EPILOGUE_DGELU_BGRAD)
    }

    pub(crate) const fn writes_bias(self) -> bool {
        self.sums_rows_of_d()
            || self.has(CUBLASLT_EPILOGUE_BGRADA)
            || self.has(CUBLASLT_EPILOGUE_BGRADB)
    }

    /// Whether the auxiliary buffer is ReLU's mask of bits.
    pub(crate) const fn uses_mask(self) -> bool {
        self.has(CUBLASLT_EPILOGUE_RELU_AUX) || self.has(CUBLASLT_EPILOGUE_DRELU)
    }

    pub(crate) const fn uses_aux(self) -> bool {
        self.uses_mask()
            || self.has(CUBLASLT_EPILOGUE_GELU_AUX)
            || self.has(CUBLASLT_EPILOGUE_DGELU)
    }
}

/// What cuBLASLt adds to a plain GEMM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fusion {
    pub epilogue: Epilogue,
    pub bias_type: Type,
    pub bias_stride: i64,
    pub aux: Layout,
    pub alpha_stride: i64,
    /// Which of [`Extras::scales`] are given.
    pub scaled: [bool; 5],
    /// Whether the scales of A and B have one value for each row and column of D.
    pub outer_scales: bool,
}

/// A [`Fusion`] with its pointers.
#[derive(Clone, Copy)]
pub(crate) struct Extras {
    pub fusion: Fusion,
    pub bias: Ptr,
    pub aux: Ptr,
    /// FP8's scales of A, B, C and D, and where D's largest magnitude goes.
    pub scales: [Ptr; 5],
}

impl Extras {
    pub(crate) const NONE: Self = Self {
        fusion: Fusion {
            epilogue: Epilogue::NONE,
            bias_type: Type::F32,
            bias_stride: 0,
            aux: Layout::dense(Type::F32, 0, 0),
            alpha_stride: 0,
            scaled: [false; 5],
            outer_scales: false,
        },
        bias: Ptr::NULL,
        aux: Ptr::NULL,
        scales: [Ptr::NULL; 5],
    };
}

/// A [`Problem`] with its pointers.
#[derive(Clone, Copy)]
pub(crate) struct Gemm {
    pub problem: Problem,
    pub alpha: Ptr,
    pub beta: Ptr,
    pub a: Ptr,
    pub b: Ptr,
    pub c: Ptr,
    pub d: Ptr,
}

/// Stands for a pointer that is not known yet. As a scalar of any type, it is not zero.
pub(crate) fn placeholder() -> Ptr {
    static BYTES: [u64; 2] = [0x3c3c_3c3c_3c3c_3c3c; 2];
    Ptr::of_constant(&BYTES)
}

impl Gemm {
    /// A problem to plan for, and not to run.
    pub(crate) fn unbound(problem: Problem) -> Self {
        let [alpha, beta, a, b, c, d] = [placeholder(); 6];
        Self { problem, alpha, beta, a, b, c, d }
    }

    pub(crate) const fn is_empty(&self) -> bool {
        self.problem.m == 0 || self.problem.n == 0 || self.problem.batch == 0
    }

    pub(crate) fn alpha_is_zero(&self) -> Result<bool> {
        let Problem { scalars, scale, .. } = self.problem;
        Ok(scalars == Scalars::Host && scale.read(self.alpha)? == [0.0; 2])
    }

    pub(crate) fn beta_is_zero(&self) -> Result<bool> {
        let Problem { scalars, scale, .. } = self.problem;
        let on_host = matches!(scalars, Scalars::Host | Scalars::AlphaVector);
        Ok(on_host && scale.read(self.beta)? == [0.0; 2])
    }

    /// Whether beta may be other than zero.
    pub(crate) fn adds_c(&self) -> bool {
        !self.beta_is_zero().is_ok_and(|is_zero| is_zero)
    }

    /// m, n, k and the batch's size.
    pub(crate) fn sizes(&self) -> [u64; 4] {
        let problem = &self.problem;
        [problem.m, problem.n, problem.k, problem.batch].map(|size| size as u64)
    }

    /// The GEMM that computes one block of D. With arrays of pointers it must be all of D.
    pub(crate) fn part(&self, Block { row, column, member, m, n, batch }: Block) -> Self {
        let Problem { a, b, c, d, .. } = self.problem;
        Self {
            problem: Problem { m: m as i64, n: n as i64, batch: batch as i64, ..self.problem },
            a: a.locate(self.a, [row, 0, member]),
            b: b.locate(self.b, [0, column, member]),
            c: c.locate(self.c, [row, column, member]),
            d: d.locate(self.d, [row, column, member]),
            ..*self
        }
    }

    /// The same GEMM with this matrix as both C and D.
    pub(crate) fn onto(&self, d: Ptr, layout: Layout) -> Self {
        Self { problem: Problem { c: layout, d: layout, ..self.problem }, c: d, d, ..*self }
    }

    /// Whether alpha and beta are known to give C back as it is.
    pub(crate) fn keeps_c(&self) -> bool {
        self.alpha_is_zero().is_ok_and(|is_zero| is_zero)
            && self.problem.scale.read(self.beta).is_ok_and(|beta| beta == [1.0, 0.0])
    }

    /// Checks the pointers, and drops what does not matter, so that like problems share a choice.
    pub(crate) fn normalise(&mut self) -> Result<()> {
        ensure_non_null(&[self.alpha, self.beta, self.d])?;
        if self.beta_is_zero()? {
            (self.c, self.problem.c) = (self.d, self.problem.d);
        }
        ensure_non_null(&[self.c])?;
        // cuBLAS lets a zero alpha on the device excuse null arrays of pointers, and nothing else.
        let Problem { indirect, scalars, .. } = self.problem;
        if indirect && scalars == Scalars::Device && (self.a.is_null() || self.b.is_null()) {
            self.problem.k = 0;
        }
        if self.problem.k > 0 && !self.alpha_is_zero()? {
            ensure_non_null(&[self.a, self.b])?;
        }
        self.problem.normalise();
        Ok(())
    }

    /// The same GEMM as `Dᵀ = op(B)ᵀ·op(A)ᵀ`.
    pub(crate) fn transposed(self) -> Self {
        let Problem { m, n, a, b, c, d, .. } = self.problem;
        let [a, b, c, d] = [b, a, c, d].map(Layout::transposed);
        let problem = Problem { m: n, n: m, a, b, c, d, ..self.problem };
        Self { problem, a: self.b, b: self.a, ..self }
    }

    /// Alpha and beta, as our kernels take them.
    pub(crate) fn factors(&self, fusion: &Fusion) -> Result<[Scalar; 2]> {
        let Problem { scalars, scale, .. } = self.problem;
        let per_row = |vector, stride| Ok(Scalar::PerRow(scale.vector(vector, 1)?.strided(stride)));
        let on_device = scalars == Scalars::Device;
        let alpha: Result<_> = match scalars {
            Scalars::Host | Scalars::Device => scale.scalar(self.alpha, on_device),
            _ => per_row(self.alpha, fusion.alpha_stride),
        };
        let beta = match scalars {
            Scalars::DeviceVectors => per_row(self.beta, 0),
            _ => scale.scalar(self.beta, on_device),
        };
        Ok([alpha?, beta?])
    }

    /// D, as our kernels take it.
    pub(crate) fn result(&self) -> Result<Matrix> {
        self.problem.d.matrix(self.d, self.problem.indirect)
    }

    /// A, B, C and D, as our kernels take them.
    pub(crate) fn matrices(&self) -> Result<[Matrix; 4]> {
        let Problem { a, b, c, indirect, .. } = self.problem;
        let matrix = |layout: Layout, address| layout.matrix(address, indirect);
        Ok([matrix(a, self.a)?, matrix(b, self.b)?, matrix(c, self.c)?, self.result()?])
    }
}

impl Problem {
    pub(crate) fn normalise(&mut self) {
        for layout in [&mut self.a, &mut self.b, &mut self.c, &mut self.d] {
            layout.op.conjugated &= layout.ty.is_complex();
            if self.batch == 1 || self.indirect {
                layout.stride = 0;
            }
        }
    }
}

/// The least precision that a compute type allows, as a real type.
pub(crate) fn precision(compute: ComputeType) -> Result<Type> {
    // Before CUDA 11 the compute type was a data type, and cuBLAS still accepts that.
    const OLD_16F: ComputeType = cublasComputeType_t(CUDA_R_16F.0);
    const OLD_32F: ComputeType = cublasComputeType_t(CUDA_R_32F.0);
    const OLD_64F: ComputeType = cublasComputeType_t(CUDA_R_64F.0);
    const OLD_32I: ComputeType = cublasComputeType_t(CUDA_R_32I.0);
    const OLD_C32: ComputeType = cublasComputeType_t(CUDA_C_32F.0);
    const OLD_C64: ComputeType = cublasComputeType_t(CUDA_C_64F.0);
    Ok(match compute {
        CUBLAS_COMPUTE_16F | CUBLAS_COMPUTE_16F_PEDANTIC | OLD_16F => Type::F16,
        CUBLAS_COMPUTE_32F | CUBLAS_COMPUTE_32F_PEDANTIC | OLD_32F | OLD_C32 => Type::F32,
        CUBLAS_COMPUTE_32F_FAST_16F | CUBLAS_COMPUTE_32F_FAST_16BF => Type::F32,
        CUBLAS_COMPUTE_32F_FAST_TF32 | CUBLAS_COMPUTE_32F_EMULATED_16BFX9 => Type::F32,
        CUBLAS_COMPUTE_64F | CUBLAS_COMPUTE_64F_PEDANTIC | OLD_64F | OLD_C64 => Type::F64,
        CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT => Type::F64,
        CUBLAS_COMPUTE_32I | CUBLAS_COMPUTE_32I_PEDANTIC | OLD_32I => Type::I32,
        _ => return Err(Error::unsupported("there is no such compute type")),
    })
}

/// The type of alpha and beta, if cuBLAS multiplies `input` into `output` at this precision.
pub(crate) fn scale_type(precision: Type, input: Type, output: Type) -> Result<Type> {
    use Type::*;
    match (precision, input, output) {
        (F32, F16, F16) | (F32, BF16, BF16) | (F32, F16 | BF16 | F32 | I8, F32) => Ok(F32),
        (F16, F16, F16) | (F64, F64, F64) | (F64, C64, C64) => Ok(output),
        (F32, C32 | C8, C32) | (I32, I8, I32) => Ok(output),
        _ => Err(Error::unsupported("cuBLAS has no GEMM of these types")),
    }
}
