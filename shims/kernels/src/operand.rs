//! Matrices, vectors and scalars as the caller describes them.

use crate::args::{Factor, View};

/// An address in device memory.
pub type Address = u64;

/// The type of an element. The `C` types are complex, named by the width of one part.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    F32,
    F16,
    BF16,
    I8,
    I32,
    F64,
    C32,
    C64,
    /// A pair of `I8`, for input only.
    C8,
}

impl Type {
    /// Bytes in one element.
    pub const fn size(self) -> u64 {
        match self {
            Self::I8 => 1,
            Self::F16 | Self::BF16 | Self::C8 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::C32 => 8,
            Self::C64 => 16,
        }
    }

    /// The floating-point type in which kernels hold an element of this type.
    pub(crate) const fn widened(self) -> Self {
        match self {
            Self::F32 | Self::F16 | Self::BF16 | Self::I8 | Self::I32 => Self::F32,
            Self::C32 | Self::C8 => Self::C32,
            Self::F64 | Self::C64 => self,
        }
    }

    /// The type of one part of a complex number. A real type is its own.
    pub(crate) const fn part(self) -> Self {
        match self {
            Self::C32 => Self::F32,
            Self::C64 => Self::F64,
            Self::C8 => Self::I8,
            real => real,
        }
    }

    pub(crate) const fn is_real_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16 | Self::F64)
    }
}

/// The address and strides of a matrix, or of a batch of them. Its shape comes from the problem
/// that uses it.
///
/// Strides count elements. Without [`Matrix::strided`] or [`Matrix::indirect`], every member of
/// a batch is the same matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrix {
    pub(crate) element: Type,
    pub(crate) view: View,
}

impl Matrix {
    /// Element `(i, j)` is `i * row_stride + j * column_stride` elements from `address`.
    pub const fn with_strides(
        address: Address,
        element: Type,
        row_stride: i64,
        column_stride: i64,
    ) -> Self {
        let size = element.size() as i64;
        let view = View {
            address,
            row_stride: row_stride.wrapping_mul(size),
            column_stride: column_stride.wrapping_mul(size),
            batch_stride: 0,
            element: element as u32,
            flags: 0,
        };
        Self { element, view }
    }

    pub const fn column_major(address: Address, element: Type, ld: i64) -> Self {
        Self::with_strides(address, element, 1, ld)
    }

    pub const fn row_major(address: Address, element: Type, ld: i64) -> Self {
        Self::with_strides(address, element, ld, 1)
    }

    #[must_use]
    pub const fn transposed(mut self) -> Self {
        self.view = self.view.transposed();
        self
    }

    /// Conjugates the elements as they are read. Real types ignore it.
    #[must_use]
    pub const fn conjugated(mut self) -> Self {
        self.view.flags ^= View::CONJUGATE;
        self
    }

    /// A batch whose members are `stride` elements apart.
    #[must_use]
    pub const fn strided(mut self, stride: i64) -> Self {
        self.view.flags &= !View::INDIRECT;
        self.view.batch_stride = stride.wrapping_mul(self.element.size() as i64);
        self
    }

    /// A batch for which the address is that of a device array of pointers to the members.
    #[must_use]
    pub const fn indirect(mut self) -> Self {
        self.view.flags |= View::INDIRECT;
        self.view.batch_stride = 0;
        self
    }

    pub const fn element(&self) -> Type {
        self.element
    }

    /// The part that starts at `(row, column)`.
    pub(crate) fn at(mut self, row: u64, column: u64) -> Self {
        let bytes = (row as i64)
            .wrapping_mul(self.view.row_stride)
            .wrapping_add((column as i64).wrapping_mul(self.view.column_stride));
        if self.view.is_indirect() {
            self.view.batch_stride = self.view.batch_stride.wrapping_add(bytes);
        } else {
            self.view.address = self.view.address.wrapping_add_signed(bytes);
        }
        self
    }

    /// The batch without its first `member` members.
    pub(crate) fn starting_at_member(mut self, member: u64) -> Self {
        let step = if self.view.is_indirect() { 8 } else { self.view.batch_stride };
        // An operand that will not be read may be null, and a kernel must still see that.
        if self.view.address != 0 {
            let bytes = step.wrapping_mul(member as i64);
            self.view.address = self.view.address.wrapping_add_signed(bytes);
        }
        self
    }

    pub(crate) fn has_contiguous_columns(&self) -> bool {
        self.view.row_stride == self.element.size() as i64
    }

    pub(crate) fn has_contiguous_rows(&self) -> bool {
        self.view.column_stride == self.element.size() as i64
    }

    /// Whether threads that walk down the columns of this `rows` × `columns` matrix would do
    /// better on its transpose.
    pub(crate) fn prefers_transpose(&self, rows: u64, columns: u64) -> bool {
        columns > 1 && self.has_contiguous_rows() && (rows == 1 || !self.has_contiguous_columns())
    }
}

impl View {
    pub(crate) const fn transposed(self) -> Self {
        Self { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }

    pub(crate) const fn is_indirect(&self) -> bool {
        self.flags & Self::INDIRECT != 0
    }
}

/// The address and increment of a vector, or of a batch of them.
///
/// As in BLAS, the address is the lowest one, so a negative increment starts at the far end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vector(pub(crate) Matrix);

impl Vector {
    pub const fn new(address: Address, element: Type, increment: i64) -> Self {
        Self(Matrix::with_strides(address, element, increment, 0))
    }

    pub const fn contiguous(address: Address, element: Type) -> Self {
        Self::new(address, element, 1)
    }

    /// See [`Matrix::strided`].
    #[must_use]
    pub const fn strided(self, stride: i64) -> Self {
        Self(self.0.strided(stride))
    }

    /// See [`Matrix::indirect`].
    #[must_use]
    pub const fn indirect(self) -> Self {
        Self(self.0.indirect())
    }

    /// See [`Matrix::conjugated`].
    #[must_use]
    pub const fn conjugated(self) -> Self {
        Self(self.0.conjugated())
    }

    pub const fn element(&self) -> Type {
        self.0.element
    }

    /// The matrix of which every column is this vector.
    pub(crate) fn column(self, length: u64) -> Matrix {
        if self.0.view.row_stride < 0 && length > 0 {
            self.0.at(1u64.wrapping_sub(length), 0)
        } else {
            self.0
        }
    }
}

/// Alpha or beta.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    /// A value read on the host. An f64 holds every f16, f32 and i32 exactly.
    Host { re: f64, im: f64 },
    /// A value that the kernel reads when it runs.
    Device { address: Address, element: Type },
    /// One value for each row of the result, in the type that the problem scales in: f32 for
    /// 8-bit and 16-bit results, and otherwise the result's type.
    PerRow(Vector),
}

impl Scalar {
    pub const ZERO: Self = Self::real(0.0);
    pub const ONE: Self = Self::real(1.0);

    pub const fn real(re: f64) -> Self {
        Self::Host { re, im: 0.0 }
    }

    /// Whether a kernel that scales in `scale` can read this.
    pub(crate) fn fits(&self, scale: Type) -> bool {
        match *self {
            Self::Host { .. } => true,
            Self::Device { element, .. } => {
                element == scale || (scale != Type::I32 && element.widened() == scale)
            }
            Self::PerRow(vector) => vector.element() == scale,
        }
    }

    /// Encodes this for a kernel, as a single factor and as a view of per-row factors, for a result
    /// of `rows` rows.
    pub(crate) fn encode(&self, scale: Type, rows: u64) -> (Factor, View) {
        match *self {
            Self::Host { re, im } => {
                let bits = [re, im].map(|part| match scale {
                    Type::F64 | Type::C64 => part.to_bits(),
                    Type::I32 => u64::from(part as i32 as u32),
                    _ => u64::from((part as f32).to_bits()),
                });
                (Factor { bits, ..Factor::default() }, View::default())
            }
            Self::Device { address, element } => {
                (Factor { address, element: element as u32, ..Factor::default() }, View::default())
            }
            Self::PerRow(vector) => (Self::ONE.encode(scale, rows).0, vector.column(rows).view),
        }
    }
}

/// Whether A multiplies the other operand from the left or from the right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

/// The half of a matrix, as it is stored, that holds the triangle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    Lower,
    Upper,
}
