//! cuBLAS's enums, parsed once, and their counterparts in AMD's libraries and our kernels.

use half::{bf16, f16};
use shimforge_kernels as kernels;
use shimforge_rocm::abi::{Class, code_of};
use shimforge_rocm::rocblas::*;

use crate::cuda::*;
use crate::pointer::Ptr;
use crate::status::{Error, Result};

pub type Op = cublasOperation_t;
pub type Fill = cublasFillMode_t;
pub type Diag = cublasDiagType_t;
pub type Side = cublasSideMode_t;
pub type DataType = cudaDataType;
pub type ComputeType = cublasComputeType_t;

impl Class for float2 {
    const CODE: u64 = code_of("two floats");
}

impl Class for double2 {
    const CODE: u64 = code_of("two doubles");
}

/// The type of an element. The `C` types are complex, named by the width of one part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    F16,
    BF16,
    F32,
    F64,
    C32,
    C64,
    I8,
    I32,
    C8,
    E4M3,
    E5M2,
}

/// Storage for a scalar of any type.
pub(crate) type ScalarBytes = [u64; 2];

impl Type {
    #[inline(always)]
    pub(crate) fn parse(ty: DataType) -> Result<Self> {
        Ok(match ty {
            CUDA_R_16F => Self::F16,
            CUDA_R_16BF => Self::BF16,
            CUDA_R_32F => Self::F32,
            CUDA_R_64F => Self::F64,
            CUDA_C_32F => Self::C32,
            CUDA_C_64F => Self::C64,
            CUDA_R_8I => Self::I8,
            CUDA_R_32I => Self::I32,
            CUDA_C_8I => Self::C8,
            CUDA_R_8F_E4M3 => Self::E4M3,
            CUDA_R_8F_E5M2 => Self::E5M2,
            _ => return Err(Error::unsupported("no route has this data type")),
        })
    }

    pub(crate) const fn size(self) -> i64 {
        match self {
            Self::I8 | Self::E4M3 | Self::E5M2 => 1,
            Self::F16 | Self::BF16 | Self::C8 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::C32 => 8,
            Self::C64 => 16,
        }
    }

    pub(crate) const fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::C64 | Self::C8)
    }

    pub(crate) const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    pub(crate) const fn is_fp8(self) -> bool {
        matches!(self, Self::E4M3 | Self::E5M2)
    }

    /// The type of one part.
    pub(crate) const fn real(self) -> Self {
        match self {
            Self::C32 => Self::F32,
            Self::C64 => Self::F64,
            Self::C8 => Self::I8,
            real => real,
        }
    }

    /// The accumulator type of a GEMM whose inputs have this type.
    #[inline(always)]
    pub(crate) const fn accumulator(self) -> Self {
        match self {
            Self::F16 | Self::BF16 | Self::E4M3 | Self::E5M2 => Self::F32,
            Self::I8 => Self::I32,
            Self::C8 => Self::C32,
            wide => wide,
        }
    }

    #[inline(always)]
    pub(crate) const fn rocblas(self) -> rocblas_datatype {
        match self {
            Self::F16 => rocblas_datatype_f16_r,
            Self::BF16 => rocblas_datatype_bf16_r,
            Self::F32 => rocblas_datatype_f32_r,
            Self::F64 => rocblas_datatype_f64_r,
            Self::C32 => rocblas_datatype_f32_c,
            Self::C64 => rocblas_datatype_f64_c,
            Self::I8 => rocblas_datatype_i8_r,
            Self::I32 => rocblas_datatype_i32_r,
            Self::C8 | Self::E4M3 | Self::E5M2 => rocblas_datatype_invalid,
        }
    }

    pub(crate) fn own(self) -> Result<kernels::Type> {
        Ok(match self {
            Self::F16 => kernels::Type::F16,
            Self::BF16 => kernels::Type::BF16,
            Self::F32 => kernels::Type::F32,
            Self::F64 => kernels::Type::F64,
            Self::C32 => kernels::Type::C32,
            Self::C64 => kernels::Type::C64,
            Self::I8 => kernels::Type::I8,
            Self::I32 => kernels::Type::I32,
            Self::C8 => kernels::Type::C8,
            Self::E4M3 | Self::E5M2 => {
                return Err(Error::unsupported("FP8 needs a hipBLASLt kernel for this problem"));
            }
        })
    }

    /// A scalar on the host, as its real and imaginary parts.
    #[inline(always)]
    pub(crate) fn read(self, scalar: Ptr) -> Result<[f64; 2]> {
        let real = match self {
            Self::F16 => f16::from_bits(scalar.read_host(0)?).into(),
            Self::BF16 => bf16::from_bits(scalar.read_host(0)?).into(),
            Self::F32 => scalar.read_host::<f32>(0)?.into(),
            Self::F64 => scalar.read_host::<f64>(0)?,
            Self::I32 => scalar.read_host::<i32>(0)?.into(),
            Self::C32 => return Ok(scalar.read_host::<[f32; 2]>(0)?.map(f64::from)),
            Self::C64 => return scalar.read_host(0),
            _ => return Err(Error::unsupported("alpha and beta cannot have an 8-bit type")),
        };
        Ok([real, 0.0])
    }

    /// A scalar in an accumulator type.
    pub(crate) fn encode(self, [re, im]: [f64; 2]) -> ScalarBytes {
        let single = |part: f64| u64::from((part as f32).to_bits());
        match self {
            Self::F64 | Self::C64 => [re.to_bits(), im.to_bits()],
            Self::I32 => [u64::from(re as i32 as u32), 0],
            _ => [single(re) | single(im) << 32, 0],
        }
    }

    /// Writes a scalar of an accumulator type to the host.
    pub(crate) fn write(self, scalar: Ptr, value: [f64; 2]) -> Result<()> {
        let bytes = self.encode(value).map(u64::to_le_bytes);
        scalar.write_host_bytes(&bytes.as_flattened()[..self.size() as usize])
    }

    /// A scalar as our kernels take it.
    pub(crate) fn scalar(self, scalar: Ptr, on_device: bool) -> Result<kernels::Scalar> {
        if on_device {
            crate::pointer::ensure_non_null(&[scalar])?;
            return Ok(kernels::Scalar::Device { address: scalar.address(), element: self.own()? });
        }
        let [re, im] = self.read(scalar)?;
        Ok(kernels::Scalar::Host { re, im })
    }

    pub(crate) fn vector(self, x: Ptr, increment: i64) -> Result<kernels::Vector> {
        Ok(kernels::Vector::new(x.address(), self.own()?, increment))
    }
}

/// An operation on a column-major matrix. Conjugation alone arises from row-major operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operation {
    pub transposed: bool,
    pub conjugated: bool,
}

impl Operation {
    pub(crate) const NONE: Self = Self { transposed: false, conjugated: false };

    #[inline(always)]
    pub(crate) fn parse(op: Op) -> Result<Self> {
        match op {
            CUBLAS_OP_N | CUBLAS_OP_T | CUBLAS_OP_C => {
                Ok(Self { transposed: op != CUBLAS_OP_N, conjugated: op == CUBLAS_OP_C })
            }
            _ => Err(Error::invalid("an operation is not N, T or C")),
        }
    }

    /// The shape of a matrix's counterpart under this operation.
    #[inline(always)]
    pub(crate) const fn apply(self, rows: i64, columns: i64) -> (i64, i64) {
        if self.transposed { (columns, rows) } else { (rows, columns) }
    }

    /// Conjugation is dropped for real types, for which not every rocBLAS routine accepts it.
    #[inline(always)]
    pub(crate) const fn rocblas(self, ty: Type) -> rocblas_operation {
        match (self.transposed, self.conjugated && ty.is_complex()) {
            (false, _) => rocblas_operation_none,
            (true, false) => rocblas_operation_transpose,
            (true, true) => rocblas_operation_conjugate_transpose,
        }
    }

    pub(crate) fn matrix(self, a: Ptr, ty: Type, ld: i64) -> Result<kernels::Matrix> {
        let matrix = kernels::Matrix::column_major(a.address(), ty.own()?, ld);
        let matrix = if self.transposed { matrix.transposed() } else { matrix };
        Ok(if self.conjugated { matrix.conjugated() } else { matrix })
    }
}

pub(crate) fn fill(uplo: Fill) -> Result<rocblas_fill> {
    match uplo {
        CUBLAS_FILL_MODE_LOWER => Ok(rocblas_fill_lower),
        CUBLAS_FILL_MODE_UPPER => Ok(rocblas_fill_upper),
        _ => Err(Error::invalid("the fill mode is not lower or upper")),
    }
}

pub(crate) fn triangle(uplo: rocblas_fill) -> kernels::Triangle {
    if uplo == rocblas_fill_lower { kernels::Triangle::Lower } else { kernels::Triangle::Upper }
}

pub(crate) fn diagonal(diag: Diag) -> Result<rocblas_diagonal> {
    match diag {
        CUBLAS_DIAG_NON_UNIT => Ok(rocblas_diagonal_non_unit),
        CUBLAS_DIAG_UNIT => Ok(rocblas_diagonal_unit),
        _ => Err(Error::invalid("the diagonal is not unit or non-unit")),
    }
}

/// The side, and the order of a square matrix that stands there beside an m × n one.
pub(crate) fn side(side: Side, m: i64, n: i64) -> Result<(rocblas_side, i64)> {
    match side {
        CUBLAS_SIDE_LEFT => Ok((rocblas_side_left, m)),
        CUBLAS_SIDE_RIGHT => Ok((rocblas_side_right, n)),
        _ => Err(Error::invalid("the side is not left or right")),
    }
}
