//! Matrices on the host.

use std::ops::{Index, IndexMut};

use super::{Kind, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    None,
    Transpose,
    Adjoint,
}

impl Op {
    /// The stored shape of a matrix that is `rows` by `cols` once this is applied.
    pub(crate) fn shape(self, rows: i64, cols: i64) -> (i64, i64) {
        if self == Self::None { (rows, cols) } else { (cols, rows) }
    }

    /// Where entry (`row`, `col`) goes, and what it becomes.
    pub(crate) fn entry(self, row: usize, col: usize, value: Value) -> (usize, usize, Value) {
        match self {
            Self::None => (row, col, value),
            Self::Transpose => (col, row, value),
            Self::Adjoint => (col, row, value.conj()),
        }
    }
}

/// How one triangle of a matrix implies the other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Symmetry {
    Symmetric,
    Hermitian,
}

impl Symmetry {
    /// The entry across the diagonal from `value`.
    pub(crate) fn mirror(self, value: Value) -> Value {
        value.conj_if(self == Self::Hermitian)
    }

    /// A Hermitian diagonal is real, whatever is stored there.
    pub(crate) fn entry(self, row: usize, col: usize, value: Value) -> Value {
        if self == Self::Hermitian && row == col { value.real_part() } else { value }
    }

    /// The operation under which such a matrix is unchanged.
    pub(crate) fn op(self) -> Op {
        if self == Self::Hermitian { Op::Adjoint } else { Op::Transpose }
    }

    /// The type of the scalars by which a matrix of `kind` can be scaled without losing this
    /// symmetry.
    pub(crate) fn scale_kind(self, kind: Kind) -> Kind {
        if self == Self::Hermitian { kind.real() } else { kind }
    }
}

/// How a triangular matrix is read.
#[derive(Clone, Copy)]
pub(crate) struct Triangle {
    pub upper: bool,
    /// The diagonal is taken to be one, whatever is stored there.
    pub unit: bool,
    pub op: Op,
}

/// Column-major, with no padding.
#[derive(Clone)]
pub(crate) struct Dense {
    pub rows: usize,
    pub cols: usize,
    values: Vec<Value>,
}

impl Index<(usize, usize)> for Dense {
    type Output = Value;

    fn index(&self, (row, col): (usize, usize)) -> &Value {
        &self.values[row + col * self.rows]
    }
}

impl IndexMut<(usize, usize)> for Dense {
    fn index_mut(&mut self, (row, col): (usize, usize)) -> &mut Value {
        &mut self.values[row + col * self.rows]
    }
}

impl Dense {
    pub(crate) fn zeros(rows: usize, cols: usize) -> Self {
        Self { rows, cols, values: vec![Value::ZERO; rows * cols] }
    }

    pub(crate) fn from_fn(rows: usize, cols: usize, entry: &dyn Fn(usize, usize) -> Value) -> Self {
        let values = (0..rows * cols).map(|index| entry(index % rows, index / rows)).collect();
        Self { rows, cols, values }
    }

    pub(crate) fn identity(n: usize) -> Self {
        Self::from_fn(n, n, &|row, col| if row == col { Value::ONE } else { Value::ZERO })
    }

    pub(crate) fn into_values(self) -> Vec<Value> {
        self.values
    }

    pub(crate) fn apply(self, op: Op) -> Self {
        if op == Op::None {
            return self;
        }
        Self::from_fn(self.cols, self.rows, &|row, col| self[(col, row)].conj_if(op == Op::Adjoint))
    }

    pub(crate) fn swap_rows(&mut self, a: usize, b: usize) {
        for col in 0..self.cols {
            self.values.swap(a + col * self.rows, b + col * self.rows);
        }
    }

    /// The 1-based index of the first zero on the diagonal, or 0 if there is none: LAPACK's `info`.
    pub(crate) fn first_zero_on_diagonal(&self) -> usize {
        (0..self.rows.min(self.cols)).find(|&i| self[(i, i)].is_zero()).map_or(0, |i| i + 1)
    }

    pub(crate) fn times(&self, other: &Self) -> Self {
        assert_eq!(self.cols, other.rows, "the inner dimensions agree");
        let mut product = Self::zeros(self.rows, other.cols);
        if product.values.is_empty() || self.cols == 0 {
            return product;
        }
        let is_complex = |dense: &Self| dense.values.iter().any(|value| value.im != 0.0);
        // Each term is (part of the left, part of the right, part of the product, sign).
        let terms = [(0, 0, 0, 1.0), (1, 1, 0, -1.0), (0, 1, 1, 1.0), (1, 0, 1, 1.0)];
        let count = if is_complex(self) || is_complex(other) { 4 } else { 1 };
        let (m, k, n) = (self.rows, self.cols, other.cols);
        for &(left, right, out, sign) in &terms[..count] {
            // SAFETY: `Value` is two `f64` in C's layout, so with these strides each part of each
            // matrix is a matrix of the stated shape inside its own vector, and none is empty.
            unsafe {
                let a = self.values.as_ptr().cast::<f64>().add(left);
                let b = other.values.as_ptr().cast::<f64>().add(right);
                let c = product.values.as_mut_ptr().cast::<f64>().add(out);
                let (lda, ldb) = (2 * m as isize, 2 * k as isize);
                matrixmultiply::dgemm(m, k, n, sign, a, 2, lda, b, 2, ldb, 1.0, c, 2, lda);
            }
        }
        product
    }

    /// The matrix product as an accumulator of type `compute` would hold it. Only f16 is narrow
    /// enough to need rounding at each step. That rounding shows when a caller chooses f16 by
    /// mistake.
    pub(crate) fn times_in(&self, other: &Self, compute: Kind) -> Self {
        if compute != Kind::F16 {
            return self.times(other);
        }
        Self::from_fn(self.rows, other.cols, &|row, col| {
            (0..self.cols)
                .fold(Value::ZERO, |sum, i| compute.round(sum + self[(row, i)] * other[(i, col)]))
        })
    }

    /// Overwrites the leading rows of `x` with the solution for this matrix's leading square.
    pub(crate) fn solve(&self, triangle: Triangle, x: &mut Self) {
        let n = self.rows.min(self.cols);
        let entry = |row, col| match triangle.op {
            Op::None => self[(row, col)],
            op => self[(col, row)].conj_if(op == Op::Adjoint),
        };
        let backward = triangle.upper == (triangle.op == Op::None);
        for col in 0..x.cols {
            for step in 0..n {
                let pivot = if backward { n - 1 - step } else { step };
                if !triangle.unit {
                    x[(pivot, col)] = x[(pivot, col)] / entry(pivot, pivot);
                }
                let known = x[(pivot, col)];
                for row in if backward { 0..pivot } else { pivot + 1..n } {
                    x[(row, col)] -= entry(row, pivot) * known;
                }
            }
        }
    }
}
