//! The parts of LAPACK that rocSOLVER lacks, or computes with a data race. Matrices are f32, f64,
//! c32 or c64, and an `info` is the address of one `i32` for each member of the batch.

use crate::args::View;
use crate::pace::paced;
use crate::refusal::ensure_supported;
use crate::stage::Stage;
use crate::{
    Address, Args, Kernel, Matrix, Order, Plan, RankUpdate, Reorder, Scalar, Side, Target,
    Triangle, Triangular, Type, Unsupported,
};

/// The order of the blocks that the Cholesky kernel factors.
const BLOCK: u64 = 32;

/// One number for each member of a batch.
pub(crate) fn per_member(address: Address, element: Type) -> View {
    Matrix::column_major(address, element, 1).strided(1).view
}

/// `potrf`: the factor replaces one triangle of A, and the other is not touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cholesky {
    pub n: u64,
    pub batch: u64,
    pub triangle: Triangle,
    pub a: Matrix,
    /// Gets zero, or the order of the first minor that is not positive definite, unless n is zero.
    pub info: Address,
    /// Whether a NaN spreads through the factor, instead of ending it.
    pub accepts_nan: bool,
}

impl Cholesky {
    /// Plans to run in order. They are those of the recursive algorithm, which splits a matrix at a
    /// power of two, and so does most of its work in large GEMMs.
    pub fn plans(self, target: &Target) -> impl Iterator<Item = Result<Plan, Unsupported>> {
        let Self { n, batch, info, .. } = self;
        // A = Uᴴ·U is Aᵀ = L·Lᴴ, with L = Uᵀ.
        let a = if self.triangle == Triangle::Upper { self.a.transposed() } else { self.a };
        let factor = move |first: u64| {
            use Kernel::*;
            let kernel =
                Kernel::for_type([CholeskyF32, CholeskyF64, CholeskyC32, CholeskyC64], a.element)?;
            let (d, bias) = (a.at(first, first).view, per_member(info, Type::I32));
            let function = self.accepts_nan.into();
            let args = Args { d, bias, function, ..Args::sized([BLOCK.min(n - first), 0, first]) };
            Ok(Plan::of(target, Stage::new(kernel, [batch, 1, 1], args)))
        };
        // The left half that ends at `split` is done. This takes its terms out of the right half.
        let update = move |split: u64| {
            let k = 1 << split.trailing_zeros();
            let (rows, below, triangle) =
                (k.min(n - split), a.at(split, split - k), Triangle::Lower);
            let solve = Triangular {
                m: rows,
                n: k,
                batch,
                side: Side::Right,
                triangle,
                transpose: true,
                unit_diagonal: false,
                alpha: Scalar::ONE,
                a: a.at(split - k, split - k).conjugated(),
                b: below,
            };
            let subtract = RankUpdate {
                n: rows,
                k,
                triangle,
                hermitian: true,
                with_transpose: false,
                alpha: Scalar::real(-1.0),
                a: below,
                b: below,
                beta: Scalar::ONE,
                c: a.at(split, split),
            };
            [solve.solve(target), subtract.plan_batch(batch, target)]
        };
        (0..n).step_by(BLOCK as usize).flat_map(move |first| {
            (first > 0).then(|| update(first)).into_iter().flatten().chain([factor(first)])
        })
    }
}

/// A symmetric matrix of order n, which is not Hermitian if complex, as `L·D·Lᵀ` or `U·D·Uᵀ` in
/// LAPACK's layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ldl {
    pub n: u64,
    pub triangle: Triangle,
    pub a: Matrix,
    /// Zero for no pivoting. As in cuSOLVER, an upper triangle then holds `Uᵀ·D·U`.
    pub pivots: Address,
}

impl Ldl {
    /// `sytrf`, which writes 32-bit pivots. `info` gets zero, or the number of a zero pivot.
    pub fn factor(&self, info: Address, target: &Target) -> Result<Plan, Unsupported> {
        use Kernel::*;
        let kernel = Kernel::for_type([LdlF32, LdlF64, LdlC32, LdlC64], self.a.element)?;
        let args = self.args(1)?;
        let args = Args { d: args.a, bias: per_member(info, Type::I32), ..args };
        Ok(Plan::of(target, Stage::new(kernel, [1; 3], args)))
    }

    /// `sytrs`, which reads 64-bit pivots. The solution replaces the `sides` columns of B.
    pub fn solve(&self, b: Matrix, sides: u64, target: &Target) -> Result<Plan, Unsupported> {
        use Kernel::*;
        let kernel =
            Kernel::for_type([LdlSolveF32, LdlSolveF64, LdlSolveC32, LdlSolveC64], b.element)?;
        ensure_supported(self.a.element == b.element, "the matrices differ in type")?;
        let args = Args { d: self.as_lower(b).view, ..self.args(2)? };
        Ok(Plan::of(target, Stage::new(kernel, [sides, 1, 1], args)))
    }

    /// `U·D·Uᵀ` is `L·D·Lᵀ` with the rows and columns in reverse order.
    fn is_reversed(&self) -> bool {
        self.triangle == Triangle::Upper && self.pivots != 0
    }

    /// Reverses the rows, if the problem is reversed.
    fn as_lower(&self, matrix: Matrix) -> Matrix {
        if !self.is_reversed() {
            return matrix;
        }
        let mut reversed = matrix.at(self.n.saturating_sub(1), 0);
        reversed.view.row_stride = -reversed.view.row_stride;
        reversed
    }

    fn args(&self, words_per_pivot: i64) -> Result<Args, Unsupported> {
        ensure_supported(self.n < 1 << 30, "the order is 2^30 or more")?;
        let pivots = Matrix::with_strides(self.pivots, Type::I32, words_per_pivot, 0);
        let a = self.as_lower(self.as_lower(self.a).transposed());
        let is_transposed = self.triangle == Triangle::Upper && !self.is_reversed();
        Ok(Args {
            a: if is_transposed { a } else { a.transposed() }.view,
            aux: self.as_lower(pivots).view,
            flags: if self.is_reversed() { Args::UPPER_ONLY } else { 0 },
            ..Args::sized([self.n, 0, 0])
        })
    }
}

/// `A = U·diag(S)·Vᴴ` with square U and V, for matrices that a [`Scaling`](crate::Scaling) has normalised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SmallSvd {
    pub m: u64,
    pub n: u64,
    pub batch: u64,
    pub a: Matrix,
    /// A real column, which descends.
    pub s: Matrix,
    pub vectors: Option<[Matrix; 2]>,
    /// Gets zero, or min(m, n) + 1 if the rotations did not converge.
    pub info: Address,
}

impl SmallSvd {
    pub const MAX_ORDER: u64 = 32;

    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        use Kernel::*;
        let Self { m, n, batch, a, s, vectors, info } = *self;
        let kernel =
            Kernel::for_type([SmallSvdF32, SmallSvdF64, SmallSvdC32, SmallSvdC64], a.element)?;
        ensure_supported(m.max(n) <= Self::MAX_ORDER, "the matrix has over 32 rows or columns")?;
        let [u, v] = vectors.map(|vectors| vectors.map(|it| it.view)).unwrap_or_default();
        // Aᴴ = V·diag(S)·Uᴴ.
        let (a, c, d) = if m < n { (a.transposed().conjugated(), v, u) } else { (a, u, v) };
        let (aux, bias) = (s.view, per_member(info, Type::I32));
        let args = Args { a: a.view, c, d, aux, bias, ..Args::sized([m.max(n), m.min(n), 0]) };
        Ok(Plan::of(target, Stage::new(kernel, [if m * n == 0 { 0 } else { batch }, 1, 1], args)))
    }
}

/// `getrf` for small square matrices. rocSOLVER's kernel has a data race.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SmallLu {
    pub n: u64,
    pub batch: u64,
    pub a: Matrix,
    /// Gets n row numbers of 32 bits for each member. Zero means no pivoting.
    pub pivots: Address,
    /// Gets zero, or the number of the first zero pivot.
    pub info: Address,
}

impl SmallLu {
    pub const MAX_ORDER: u64 = 32;

    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        use Kernel::*;
        let Self { n, batch, a, pivots, info } = *self;
        let kernel = Kernel::for_type([SmallLuF32, SmallLuF64, SmallLuC32, SmallLuC64], a.element)?;
        ensure_supported(n <= Self::MAX_ORDER, "the matrix has over 32 rows")?;
        let aux = Matrix::column_major(pivots, Type::I32, 1).strided(n as i64).view;
        let bias = per_member(info, Type::I32);
        let args = Args { d: a.view, aux, bias, ..Args::sized([n, 0, 0]) };
        let target = paced(target, [n, Self::MAX_ORDER, 4 * Self::MAX_ORDER]);
        Ok(Plan::of(&target, Stage::new(kernel, [1, 1, batch], args)))
    }
}

/// Copies pivots of 64 bits to an array of 32 bits. rocSOLVER's 64-bit `getrf` has no data race.
pub fn narrow_pivots(
    wide: Address,
    narrow: Address,
    count: u64,
    target: &Target,
) -> Result<Plan, Unsupported> {
    let row = |address, step| (Matrix::column_major(address, Type::I32, step), Order::Strided);
    let (from, to) = (row(wide, 2), row(narrow, 1));
    Reorder { m: 1, n: count, batch: 1, from, to, triangle: None }.plan(target)
}

/// Corrects the info of an LU factorisation. rocSOLVER may take a column of NaN for a zero pivot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ZeroPivot {
    /// The factors, and the length of their diagonal.
    pub a: Matrix,
    pub n: u64,
    pub batch: u64,
    /// rocSOLVER's infos, of 64 bits. A single one may have 32. Zero searches the whole diagonal.
    pub claimed: Address,
    /// Gets the first zero on the diagonal from there on, or zero. A single one may be `claimed`.
    pub info: Address,
}

impl ZeroPivot {
    pub fn plan(&self, target: &Target) -> Plan {
        let (mut d, parts) = as_real(self.a);
        d.column_stride += self.a.view.row_stride;
        let aux = Matrix::column_major(self.claimed, Type::I32, 1).strided(2).view;
        let bias = per_member(self.info, Type::I32);
        let args = Args { d, aux, bias, ..Args::sized([parts, self.n, parts]) };
        Plan::of(target, Stage::new(Kernel::ConfirmSingular, [self.batch, 1, 1], args))
    }
}

/// A complex column-major matrix as a real one with twice the rows, and the parts of an element.
pub(crate) fn as_real(matrix: Matrix) -> (View, u64) {
    let real = matrix.element.part();
    let view = View { row_stride: real.size() as i64, element: real as u32, ..matrix.view };
    (view, matrix.element.size() / real.size())
}
