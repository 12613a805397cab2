//! GEMM, and the choice among its kernels.

use crate::refusal::{ensure_sizes, ensure_supported};
use crate::stage::{Split, Stage};
use crate::transform::combine_kernel;
use crate::{Args, Kernel, Matrix, Scalar, Target, TiledProduct, Tiles, Type, Unsupported, Vector};

/// A function that a GEMM applies to its result. GELU is the tanh form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activation {
    #[default]
    None,
    Relu,
    Gelu,
}

/// A family of GEMM kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    /// 32×32 tiles, for every type. Small problems and the 64-bit and complex types take it.
    General,
    /// 128×128 or 128×64 tiles of f32, f16, bf16 or int8, on the target's best [`Unit`](crate::Unit).
    Tiled,
    /// One pass over the larger operand when the other has at most a few columns.
    Thin,
}

/// `D = activation(alpha · A·B + beta · C + bias)` for each member of a batch.
///
/// | A and B | C and D | Accumulator | Alpha and beta |
/// |---|---|---|---|
/// | f32, f16 or bf16 | f32, f16, bf16 or int8 | f32 | f32 |
/// | int8 | int32 | int32 | int32 |
/// | int8 | f32, f16, bf16 or int8 | int32 | f32 |
/// | f64, c32 or c64 | the same | the same | the same |
/// | c8 | c32 | c32 | c32 |
///
/// An int8 result is rounded to nearest even and saturated. A zero beta ignores C, and a zero
/// alpha reads neither A nor B. C may be D, but must not otherwise overlap it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gemm {
    pub m: u64,
    pub n: u64,
    pub k: u64,
    pub batch: u64,
    /// m × k, after any [`Matrix::transposed`].
    pub a: Matrix,
    /// k × n.
    pub b: Matrix,
    pub c: Matrix,
    pub d: Matrix,
    pub alpha: Scalar,
    pub beta: Scalar,
    /// One value for each row of D.
    pub bias: Option<Vector>,
    pub activation: Activation,
}

/// Up to this many columns, streaming A once or twice is faster than a mostly empty 128-wide tile.
const THIN_COLUMNS: u64 = 8;

impl Gemm {
    /// `D = A·B`, to be refined with struct update syntax. C starts as D.
    pub const fn new([m, n, k]: [u64; 3], a: Matrix, b: Matrix, d: Matrix) -> Self {
        let (alpha, beta) = (Scalar::ONE, Scalar::ZERO);
        let activation = Activation::None;
        Self { m, n, k, batch: 1, a, b, c: d, d, alpha, beta, bias: None, activation }
    }

    /// The path that [`Gemm::plan`] takes.
    pub fn path(&self) -> Path {
        let (short, long) = (self.m.min(self.n), self.m.max(self.n));
        let product = self.oriented(Path::Thin);
        if short <= THIN_COLUMNS && self.k >= 64 && product.kernel(Path::Thin).is_some() {
            return Path::Thin;
        }
        // The tiled kernels are so much faster that they win even on a mostly empty tile.
        let work = [long, self.k, self.batch].into_iter().fold(short, u64::saturating_mul);
        let fills_tiles = short > THIN_COLUMNS && long >= 64 && work >= 1 << 21;
        if fills_tiles && product.kernel(Path::Tiled).is_some() {
            Path::Tiled
        } else {
            Path::General
        }
    }

    fn scale(&self) -> Type {
        if self.d.element == Type::I32 { Type::I32 } else { self.d.element.widened() }
    }

    pub(crate) fn check(&self) -> Result<(), Unsupported> {
        ensure_sizes(&[self.m, self.n, self.k, self.batch])?;
        let (input, output, scale) = (self.a.element, self.d.element, self.scale());
        ensure_supported(input == self.b.element, "A and B differ in type")?;
        let served = match (input, output) {
            (Type::I32, _) | (_, Type::C8) => false,
            (_, Type::I32) => input == Type::I8,
            _ => input.widened() == scale,
        };
        ensure_supported(served, "no kernel multiplies this input type into this output type")?;
        let readable = |element: Type| match scale {
            Type::I32 => element == Type::I32,
            _ => element.widened() == scale,
        };
        ensure_supported(readable(self.c.element), "C's type does not go with D's")?;
        ensure_supported(
            self.bias.is_none_or(|bias| readable(bias.element())),
            "the bias has the wrong type",
        )?;
        ensure_supported(
            self.alpha.fits(scale) && self.beta.fits(scale),
            "alpha or beta has the wrong type",
        )?;
        ensure_supported(
            self.activation == Activation::None || scale.is_real_float(),
            "activations need a real floating-point scale type",
        )
    }

    /// The stage for a plan that has no scratch memory.
    pub(crate) fn unsplit_stage(&self, target: &Target) -> Option<Stage> {
        self.stage(self.path(), &target.with_scratch_limit(0))
    }

    pub(crate) fn stage(&self, path: Path, target: &Target) -> Option<Stage> {
        let product = self.oriented(path);
        let mut args = Args::sized([self.m, self.n, product.k]);
        args.set_factors(&self.alpha, &self.beta, self.scale());
        args.guard = args.alpha;
        (args.c, args.d) = (self.c.view, self.d.view);
        args.bias = self.bias.map(|bias| bias.column(self.m).view).unwrap_or_default();
        args.function = match self.activation {
            Activation::None => Args::FUNCTION_NONE,
            Activation::Relu => Args::FUNCTION_RELU,
            Activation::Gelu => Args::FUNCTION_GELU,
        };
        if product.transposed {
            args.transpose_result();
        }
        (args.a, args.b) = (product.a.view, product.b.view);

        let (mut kernel, [rows, mut columns]) = product.kernel(path)?;
        let Product { m, n, .. } = product;
        let slices = if path == Path::Tiled {
            let tiles = self.tiled(target).choose(target);
            if let Some(narrow) = product.narrow_kernel().filter(|_| tiles.columns == Tiles::NARROW)
            {
                (kernel, columns) = (narrow, tiles.columns);
            }
            tiles.slices
        } else {
            // These kernels' blocks are small, so it takes eight to keep a compute unit busy.
            let tiles = m.div_ceil(rows).saturating_mul(n.div_ceil(columns)).max(1);
            let most_slices = self.most_slices(&product, target);
            (target.compute_units * 8 / tiles).min(most_slices).min(product.k / 256).min(64)
        };
        // Whole steps, so that slices keep their operands' alignment.
        let step = if path == Path::Tiled { Tiles::step(product.a.element) } else { 32 };
        let split = (slices > 1).then(|| Split {
            slice_length: product.k.div_ceil(slices).next_multiple_of(step),
            partial: product.sum,
            merge: match product.sum {
                Type::F32 => Kernel::MergeF32,
                other => combine_kernel(other),
            },
        });
        let tiles = [m.div_ceil(rows), n.div_ceil(columns)];
        Some(Stage { kernel, blocks: [tiles[0], tiles[1], self.batch], args, split })
    }

    /// Transposes the problem if that suits `path`, since `Dᵀ = Bᵀ·Aᵀ`. The thin kernels want the
    /// long side as rows, and the others want to store down contiguous columns.
    fn oriented(&self, path: Path) -> Product {
        let transposed = match path {
            Path::Thin => self.n > self.m,
            Path::General => self.d.prefers_transpose(self.m, self.n),
            Path::Tiled => self.tiles_transposed(),
        };
        let (a, b) =
            if transposed { (self.b.transposed(), self.a.transposed()) } else { (self.a, self.b) };
        let k = if self.alpha == Scalar::ZERO { 0 } else { self.k };
        // An i32 accumulator overflows after 2^17 products of -128 and -128. That is expected only
        // if D is i32 too. For any other D, a k that long accumulates in f32.
        let exact = a.element == Type::I8 && (k < 1 << 17 || self.d.element == Type::I32);
        let sum = if exact { Type::I32 } else { a.element.widened() };
        let (m, n) = if transposed { (self.n, self.m) } else { (self.m, self.n) };
        Product { a, b, m, n, k, sum, transposed }
    }

    /// Tiles are taller than wide, so a short result fills them better when it is transposed.
    fn tiles_transposed(&self) -> bool {
        /// Storing a tile across its columns takes about as long as this many steps.
        const CROSSING_STEPS: u64 = 16;
        let preferred = self.d.prefers_transpose(self.m, self.n);
        let steps = self.k.div_ceil(Tiles::step(self.a.element));
        let columns = if self.a.element == Type::I8 { Tiles::WIDE } else { Tiles::NARROW };
        let work = |transposed: bool, steps: u64| {
            let (m, n) = if transposed { (self.n, self.m) } else { (self.m, self.n) };
            m.div_ceil(Tiles::ROWS).saturating_mul(n.div_ceil(columns)).saturating_mul(steps)
        };
        // A small saving does not pay for the slower stores, if the estimate of those is off.
        let is_worth = work(!preferred, steps + CROSSING_STEPS) < work(preferred, steps) / 4 * 3;
        preferred != is_worth
    }

    /// Into how many slices split-K may cut k. The grid's z counts either slices or members.
    fn most_slices(&self, product: &Product, target: &Target) -> u64 {
        if self.batch != 1 || self.a.view.is_indirect() || self.b.view.is_indirect() {
            return 1;
        }
        let slice_bytes = Split::slice_bytes(product.sum, product.m, product.n);
        target.scratch_limit.checked_div(slice_bytes).unwrap_or(1)
    }

    pub(crate) fn tiled(&self, target: &Target) -> TiledProduct {
        let product = self.oriented(Path::Tiled);
        TiledProduct {
            m: product.m,
            n: product.n,
            steps: product.k.div_ceil(Tiles::step(self.a.element)),
            batch: self.batch,
            widths: [true, product.narrow_kernel().is_some()],
            most_slices: self.most_slices(&product, target),
        }
    }
}

/// The operands as a kernel sees them.
struct Product {
    a: Matrix,
    b: Matrix,
    m: u64,
    n: u64,
    k: u64,
    sum: Type,
    transposed: bool,
}

impl Product {
    fn narrow_kernel(&self) -> Option<Kernel> {
        match self.a.element {
            Type::F32 => Some(Kernel::GemmNarrowF32),
            Type::F16 => Some(Kernel::GemmNarrowF16),
            Type::BF16 => Some(Kernel::GemmNarrowBF16),
            _ => None,
        }
    }

    /// The kernel, and the rows and columns of the result that one block computes.
    fn kernel(&self, path: Path) -> Option<(Kernel, [u64; 2])> {
        Some(match path {
            Path::General => {
                let kernel = match self.sum {
                    Type::F64 => Kernel::GemmGeneralF64,
                    Type::C32 => Kernel::GemmGeneralC32,
                    Type::C64 => Kernel::GemmGeneralC64,
                    Type::I32 => Kernel::GemmGeneralI32,
                    _ => Kernel::GemmGeneralF32,
                };
                (kernel, [32, 32])
            }
            Path::Tiled => {
                let kernel = match (self.a.element, self.sum) {
                    (Type::F32, _) => Kernel::GemmTiledF32,
                    (Type::F16, _) => Kernel::GemmTiledF16,
                    (Type::BF16, _) => Kernel::GemmTiledBF16,
                    (Type::I8, Type::I32) => Kernel::GemmTiledI8,
                    _ => return None,
                };
                (kernel, [Tiles::ROWS, Tiles::WIDE])
            }
            Path::Thin => match (self.a.element, self.sum, self.a.has_contiguous_rows()) {
                (Type::I8, Type::I32, true) => (Kernel::GemmThinRowsI32, [16, 4]),
                (Type::I8, ..) => return None,
                (_, Type::F32, true) => (Kernel::GemmThinRowsF32, [16, 4]),
                (_, Type::F32, false) => (Kernel::GemmThinColumnsF32, [64, 4]),
                (_, Type::F64, true) => (Kernel::GemmThinRowsF64, [16, 1]),
                (_, Type::F64, false) => (Kernel::GemmThinColumnsF64, [64, 1]),
                _ => return None,
            },
        })
    }
}
