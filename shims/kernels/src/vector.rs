//! Level 1 and gemv.
//!
//! These do the arithmetic for any increment. The caller handles BLAS's special cases: scal and
//! nrm2 with an increment below 1, and gemv's early return when a size is zero.

use crate::refusal::{ensure_sizes, ensure_supported};
use crate::stage::{Split, Stage};
use crate::{
    Address, Args, Gemm, Kernel, Matrix, Order, Plan, Reorder, Scalar, Target, Transform, Type,
    Unsupported, Vector,
};

/// `y = alpha · A·x + beta · y`, for the types of [`Gemm`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gemv {
    /// The length of y.
    pub rows: u64,
    /// The length of x.
    pub columns: u64,
    pub batch: u64,
    pub alpha: Scalar,
    /// `rows` × `columns`, after any [`Matrix::transposed`].
    pub a: Matrix,
    pub x: Vector,
    pub beta: Scalar,
    pub y: Vector,
}

impl Gemv {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        let Self { rows, columns, batch, alpha, a, x, beta, y } = *self;
        let product = Gemm::new([rows, 1, columns], a, x.column(columns), y.column(rows));
        Gemm { batch, alpha, beta, ..product }.plan(target)
    }
}

/// `y = alpha · x + y`, for the types of [`Transform`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Axpy {
    pub n: u64,
    pub batch: u64,
    pub alpha: Scalar,
    pub x: Vector,
    pub y: Vector,
}

impl Axpy {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        let Self { n, batch, alpha, x, y } = *self;
        let (a, d) = (x.column(n), y.column(n));
        Transform { m: n, n: 1, batch, alpha, a, beta: Scalar::ONE, b: Some(d), d }.plan(target)
    }
}

/// `x = alpha · x`, for the types of [`Transform`]. Zero times NaN is NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scal {
    pub n: u64,
    pub batch: u64,
    pub alpha: Scalar,
    pub x: Vector,
}

impl Scal {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        let Self { n, batch, alpha, x } = *self;
        let d = x.column(n);
        let scaling = Transform { m: n, n: 1, batch, alpha, a: d, beta: Scalar::ZERO, b: None, d };
        Ok(Plan::of(target, scaling.stage(Args::STRICT_ALPHA)?))
    }
}

/// `y = x`, bit for bit, for any type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VectorCopy {
    pub n: u64,
    pub batch: u64,
    pub x: Vector,
    pub y: Vector,
}

impl VectorCopy {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        let Self { n, batch, x, y } = *self;
        let (from, to) = ((x.column(n), Order::Strided), (y.column(n), Order::Strided));
        Reorder { m: n, n: 1, batch, from, to, triangle: None }.plan(target)
    }
}

/// Exchanges x and y, bit for bit, for any type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VectorSwap {
    pub n: u64,
    pub x: Vector,
    pub y: Vector,
}

impl VectorSwap {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        let Self { n, x, y } = *self;
        let (from, to) = ((x.column(n), Order::Strided), (y.column(n), Order::Strided));
        let mut stage = Reorder { m: n, n: 1, batch: 1, from, to, triangle: None }.stage()?;
        stage.args.flags |= Args::EXCHANGE;
        Ok(Plan::of(target, stage))
    }
}

/// `result = x · y`, for any floating-point type. An empty sum writes zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dot {
    pub n: u64,
    pub batch: u64,
    /// It may be [`Vector::conjugated`].
    pub x: Vector,
    pub y: Vector,
    /// In device memory, with one element for each member of the batch.
    pub result: Vector,
}

impl Dot {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        ensure_supported(self.x.element() == self.y.element(), "x and y differ in type")?;
        let sum = self.x.element().widened();
        let family = [Kernel::DotF32, Kernel::DotF64, Kernel::DotC32, Kernel::DotC64];
        let kernel = Kernel::for_type(family, sum)?;
        let Self { n, batch, x, y, result } = *self;
        Reduction { kernel, partial: sum, n, batch, x, y: Some(y), result }.plan(target)
    }
}

/// `result = ‖x‖₂`, for real or complex x, with no overflow or underflow on the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nrm2 {
    pub n: u64,
    pub batch: u64,
    pub x: Vector,
    /// In device memory, with one element for each member of the batch.
    pub result: Vector,
}

impl Nrm2 {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        let Self { n, batch, x, result } = *self;
        Reduction { kernel: Kernel::Nrm2, partial: Type::F64, n, batch, x, y: None, result }
            .plan(target)
    }
}

/// `asum`: the sum of `|re| + |im|` over x.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Asum {
    pub n: u64,
    pub x: Vector,
    /// A real number in device memory.
    pub result: Vector,
}

impl Asum {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        let Self { n, x, result } = *self;
        Reduction { kernel: Kernel::Asum, partial: Type::F64, n, batch: 1, x, y: None, result }
            .plan(target)
    }
}

/// `iamax` and `iamin`: the 1-based index of the first element with the largest or smallest `|re| +
/// |im|`. NaN is skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extreme {
    /// At least 1.
    pub n: u64,
    pub x: Vector,
    pub smallest: bool,
    /// An integer in device memory.
    pub result: Address,
    /// Whether `result` has 64 bits, not 32.
    pub wide: bool,
}

impl Extreme {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        let Self { n, x, smallest, result, wide } = *self;
        ensure_sizes(&[n])?;
        ensure_supported(
            x.element().part().is_real_float(),
            "iamax takes a floating-point vector",
        )?;
        let mut args = Args::sized([1, 1, n]);
        args.a = x.column(n).transposed().view;
        args.d = Matrix::column_major(result, Type::I32, 0).view;
        args.flags = if smallest { Args::SMALLEST } else { 0 };
        args.flags |= if wide { Args::WIDE_INDEX } else { 0 };
        // Each slice writes its best score and its index, which fill four i32 words. The type I32
        // tells the kernel that it is merging those, and not searching a vector.
        let split = slices_of(&args, Kernel::Extreme, Type::I32, target);
        Ok(Plan::of(target, Stage { kernel: Kernel::Extreme, blocks: [1; 3], args, split }))
    }
}

/// BLAS's `rotmg` in f32 or f64, with all of its operands in device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rotmg {
    pub element: Type,
    pub d1: Address,
    pub d2: Address,
    pub x1: Address,
    pub y1: Address,
    /// The flag, and the four entries of H.
    pub param: Address,
}

impl Rotmg {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        let Self { element, d1, d2, x1, y1, param } = *self;
        ensure_supported(matches!(element, Type::F32 | Type::F64), "rotmg takes f32 or f64")?;
        let [a, b, c, bias, d] =
            [d1, d2, x1, y1, param].map(|address| Matrix::column_major(address, element, 0).view);
        let args = Args { a, b, c, bias, d, ..Args::default() };
        Ok(Plan::of(target, Stage::new(Kernel::Rotmg, [1; 3], args)))
    }
}

/// A reduction of n elements, described as a 1 × n by n × 1 GEMM. It has one block for each member
/// of the batch, or for each slice of n.
struct Reduction {
    kernel: Kernel,
    partial: Type,
    n: u64,
    batch: u64,
    x: Vector,
    y: Option<Vector>,
    result: Vector,
}

impl Reduction {
    fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        let Self { kernel, partial, n, batch, x, y, result } = *self;
        ensure_sizes(&[n, batch])?;
        // Only a dot product of complex numbers is complex.
        let input = if y.is_none() { x.element().part() } else { x.element() };
        let output = result.element();
        ensure_supported(
            [input, output].iter().all(|it| it.part().is_real_float())
                && input.widened() == output.widened(),
            "a reduction's operands must have one type, or all be f32, f16 or bf16",
        )?;
        let mut args = Args::sized([1, 1, n]);
        args.a = x.column(n).transposed().view;
        args.b = y.map(|y| y.column(n).view).unwrap_or_default();
        args.d = result.column(batch).view;
        args.d.batch_stride = args.d.row_stride;
        ensure_supported(!args.d.is_indirect(), "a reduction's results must lie in one array")?;

        let split = slices_of(&args, kernel, partial, target).filter(|_| batch == 1);
        Ok(Plan::of(target, Stage { kernel, blocks: [1, 1, batch], args, split }))
    }
}

/// How to cut a long reduction into slices. The same kernel then merges their results.
fn slices_of(args: &Args, merge: Kernel, partial: Type, target: &Target) -> Option<Split> {
    let n = args.k as u64;
    let slices = (n / 4096).min(target.compute_units * 8).min(4096);
    let direct = !args.a.is_indirect() && !args.b.is_indirect();
    (direct && slices > 1).then(|| Split {
        slice_length: n.div_ceil(slices).next_multiple_of(1024),
        partial,
        merge,
    })
}
