//! Level 2 on a matrix in full, banded or packed storage, and `dgmm`. Operands are f32, f64, c32 or
//! c64, and there are no batches.

use crate::refusal::{ensure_sizes, ensure_supported};
use crate::stage::Stage;
use crate::{Args, Kernel, Matrix, Plan, Scalar, Side, Target, Triangle, Unsupported, Vector};

const PACKED_BY_ROWS: u32 = 1;
const BACKWARDS: u32 = 2;

/// The threads of a block, and so the rows that one launch of a solve takes.
const THREADS: u64 = 256;

/// More diagonals than any matrix has.
const ALL: i64 = 1 << 61;

/// How BLAS stores one triangle of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Full,
    /// Only the main diagonal and this many others, each as a row.
    Banded(u64),
    /// The columns of the triangle, one after another. The leading dimension is ignored.
    Packed,
}

/// The diagonals of a matrix that are stored. The rest of it is never read.
///
/// Every packing puts element `(i, j)` at `i` row strides, plus `j` column strides, plus
/// `j·(j + 1)/2` times `growth`. So one kernel serves them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Band {
    matrix: Matrix,
    /// The bytes by which each column is longer than the one before it.
    growth: i64,
    /// Whether it is the rows that grow, as in the transpose of a packed triangle.
    grows_by_rows: bool,
    /// The diagonals below and above the main one.
    below: i64,
    above: i64,
}

impl Band {
    /// The storage of `gbmv`, in the column-major `a`.
    pub fn general(a: Matrix, below: u64, above: u64) -> Self {
        let mut matrix = a.at(above, 0);
        matrix.view.column_stride = a.view.column_stride.wrapping_sub(a.view.row_stride);
        let [below, above] = [below, above].map(|count| count.min(ALL as u64) as i64);
        Self { matrix, growth: 0, grows_by_rows: false, below, above }
    }

    /// One triangle of a matrix of order n, in the column-major `a`.
    pub fn triangle(a: Matrix, n: u64, triangle: Triangle, packing: Packing) -> Self {
        let is_lower = triangle == Triangle::Lower;
        let (below, above) = if is_lower { (ALL, 0) } else { (0, ALL) };
        let mut band = Self { matrix: a, growth: 0, grows_by_rows: false, below, above };
        match packing {
            Packing::Full => {}
            Packing::Banded(k) if is_lower => band = Self::general(a, k, 0),
            Packing::Banded(k) => band = Self::general(a, 0, k),
            Packing::Packed => {
                let size = a.view.row_stride;
                (band.matrix.view.column_stride, band.growth) =
                    if is_lower { (size.wrapping_mul(n as i64), -size) } else { (0, size) };
            }
        }
        band
    }

    #[must_use]
    pub const fn transposed(self) -> Self {
        let Self { matrix, growth, grows_by_rows, below: above, above: below } = self;
        Self { matrix: matrix.transposed(), growth, grows_by_rows: !grows_by_rows, below, above }
    }

    /// See [`Matrix::conjugated`].
    #[must_use]
    pub const fn conjugated(self) -> Self {
        Self { matrix: self.matrix.conjugated(), ..self }
    }

    /// The part that starts at `(row, column)`.
    fn at(self, row: u64, column: u64) -> Self {
        let (mut matrix, shift) = (self.matrix.at(row, column), row as i64 - column as i64);
        let view = &mut matrix.view;
        let (line, stride) = match self.grows_by_rows {
            true => (row as i64, &mut view.row_stride),
            false => (column as i64, &mut view.column_stride),
        };
        *stride = stride.wrapping_add(line.wrapping_mul(self.growth));
        let grown = (line.wrapping_mul(line + 1) >> 1).wrapping_mul(self.growth);
        view.address = view.address.wrapping_add_signed(grown);
        Self { matrix, below: self.below - shift, above: self.above + shift, ..self }
    }

    fn args(&self, rows: u64, columns: u64, flags: u32) -> Args {
        Args {
            a: self.matrix.view,
            k: self.below,
            slice_length: self.above,
            term_stride: self.growth,
            function: if self.grows_by_rows { PACKED_BY_ROWS } else { 0 },
            flags,
            ..Args::sized([rows, columns, 0])
        }
    }
}

/// What a [`Band`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Structure {
    /// Itself, with zeros around it.
    Plain,
    /// The same with ones on the main diagonal.
    UnitDiagonal,
    /// A triangle and its transpose.
    Symmetric,
    /// A triangle and its conjugate transpose. The main diagonal counts as real.
    Hermitian,
}

/// The kernel of `family` for operands that all have the type of `a`, and scalars that fit it.
fn kernel_for(
    family: [Kernel; 4],
    a: &Matrix,
    others: &[Matrix],
    scalars: &[Scalar],
) -> Result<Kernel, Unsupported> {
    let agree = others.iter().all(|other| other.element == a.element);
    ensure_supported(agree, "the operands differ in type")?;
    let fits = |scalar: &Scalar| scalar.fits(a.element) && !matches!(scalar, Scalar::PerRow(_));
    ensure_supported(scalars.iter().all(fits), "alpha or beta has the wrong type")?;
    Kernel::for_type(family, a.element)
}

/// `y = alpha · A·x + beta · y`: `gbmv`, `symv`, `trmv` and their kin. y must not overlap x.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BandProduct {
    /// The length of y.
    pub rows: u64,
    /// The length of x.
    pub columns: u64,
    pub alpha: Scalar,
    pub a: Band,
    pub structure: Structure,
    pub x: Vector,
    pub beta: Scalar,
    pub y: Vector,
}

impl BandProduct {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        let Self { rows, columns, alpha, a, structure, x, beta, y } = *self;
        ensure_sizes(&[rows, columns])?;
        // The kernel mirrors only a lower triangle.
        let mirrored = |upper: Band| {
            let lower = if a.above == 0 { a } else { upper.transposed() };
            Band { above: lower.below, ..lower }
        };
        let (a, flags) = match structure {
            Structure::Plain => (a, 0),
            Structure::UnitDiagonal => (a, Args::UNIT_DIAGONAL),
            Structure::Symmetric => (mirrored(a), Args::MIRRORED),
            Structure::Hermitian => (mirrored(a.conjugated()), Args::MIRRORED | Args::HERMITIAN),
        };
        let vectors = [x.column(columns), y.column(rows)];
        Ok(Plan::of(target, product(a, [rows, columns], flags, [alpha, beta], vectors)?))
    }
}

fn product(
    a: Band,
    [rows, columns]: [u64; 2],
    flags: u32,
    [alpha, beta]: [Scalar; 2],
    [x, y]: [Matrix; 2],
) -> Result<Stage, Unsupported> {
    use Kernel::*;
    let family = [BandProductF32, BandProductF64, BandProductC32, BandProductC64];
    let kernel = kernel_for(family, &a.matrix, &[x, y], &[alpha, beta])?;
    // A square block of threads uses whole cache lines, whichever way the matrix lies.
    let terms = columns.min((a.below + a.above + 1) as u64);
    let lanes = (terms / 4).clamp(1, (THREADS / rows.max(1)).max(16)).next_power_of_two();
    let mut args = a.args(rows, columns, flags);
    (args.b, args.d, args.row_threads_log2) = (x.view, y.view, lanes.ilog2());
    args.set_factors(&alpha, &beta, y.element);
    Ok(Stage::new(kernel, [rows.div_ceil(THREADS / lanes), 1, 1], args))
}

/// `trsv`, `tbsv` and `tpsv`: the solution of `A·x = b` replaces b.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BandSolve {
    pub n: u64,
    /// A [`Band::triangle`].
    pub a: Band,
    pub unit_diagonal: bool,
    pub x: Vector,
}

impl BandSolve {
    /// Plans to run in order. Each solves for a block of x, and takes its terms out of the rest.
    pub fn plans(self, target: &Target) -> impl Iterator<Item = Result<Plan, Unsupported>> {
        use Kernel::*;
        let Self { n, a, unit_diagonal, .. } = self;
        let (x, is_lower) = (self.x.column(n), a.above == 0);
        // The lowest index among the next `count` rows. An upper triangle starts at the bottom.
        let first = move |done: u64, count: u64| if is_lower { done } else { n - done - count };
        (0..n).step_by(THREADS as usize).map(move |done| {
            ensure_sizes(&[n])?;
            let family = [BandSolveF32, BandSolveF64, BandSolveC32, BandSolveC64];
            let kernel = kernel_for(family, &a.matrix, &[x], &[])?;
            let count = THREADS.min(n - done);
            let start = first(done, count);
            let flags = if unit_diagonal { Args::UNIT_DIAGONAL } else { 0 };
            let mut args = a.at(start, start).args(count, count, flags);
            args.d = x.at(start, 0).view;
            args.function |= if is_lower { 0 } else { BACKWARDS };

            let reached = (n - done - count).min(a.below.max(a.above) as u64);
            let next = first(done + count, reached);
            let (factors, vectors) =
                ([Scalar::real(-1.0), Scalar::ONE], [x.at(start, 0), x.at(next, 0)]);
            let subtract = product(a.at(next, start), [reached, count], 0, factors, vectors)?;
            Ok(Plan::of_two(target, Stage::new(kernel, [1; 3], args), Some(subtract)))
        })
    }
}

/// `syr`, `her`, `spr` and their kin: `A += alpha · x·xᵀ`, or with y, `alpha · x·yᵀ` and its
/// transpose. A zero alpha reads and writes nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BandUpdate {
    pub n: u64,
    /// Whether each transpose is conjugated too. Without y, alpha is then real.
    pub hermitian: bool,
    pub alpha: Scalar,
    pub x: Vector,
    pub y: Option<Vector>,
    /// A [`Band::triangle`].
    pub a: Band,
}

impl BandUpdate {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        use Kernel::*;
        let Self { n, hermitian, alpha, x, y, a } = *self;
        ensure_sizes(&[n])?;
        let (x, y, element) = (x.column(n), y.map(|y| y.column(n)), a.matrix.element);
        let family = [BandUpdateF32, BandUpdateF64, BandUpdateC32, BandUpdateC64];
        let is_real = hermitian && y.is_none() && alpha.fits(element.part());
        let scalars = if is_real { &[][..] } else { &[alpha] };
        let kernel = kernel_for(family, &a.matrix, &[x, y.unwrap_or(x)], scalars)?;
        let mut args = a.args(n, n, if hermitian { Args::HERMITIAN } else { 0 });
        (args.b, args.c) = (x.view, y.map(|y| y.view).unwrap_or_default());
        args.set_factors(&alpha, &Scalar::ZERO, element);
        Ok(Plan::of(target, Stage::pointwise(kernel, args, 1, 1)))
    }
}

/// `C = diag(x)·A` or `C = A·diag(x)`, where A and C are m × n. C may be A.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dgmm {
    pub m: u64,
    pub n: u64,
    /// Where the diagonal stands.
    pub side: Side,
    pub a: Matrix,
    pub x: Vector,
    pub c: Matrix,
}

impl Dgmm {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        use Kernel::*;
        let Self { m, n, side, a, x, c } = *self;
        ensure_sizes(&[m, n])?;
        let x = if side == Side::Left { x.column(m) } else { x.column(n).transposed() };
        let kernel = kernel_for([DgmmF32, DgmmF64, DgmmC32, DgmmC64], &a, &[x, c], &[])?;
        let args = Args { a: a.view, b: x.view, d: c.view, ..Args::sized([m, n, 0]) };
        Ok(Plan::of(target, Stage::pointwise(kernel, args, 1, 1)))
    }
}
