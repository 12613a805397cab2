//! Plane rotations: `rot`, `rotm` and `rotg`.

use crate::refusal::{ensure_sizes, ensure_supported};
use crate::stage::Stage;
use crate::{Address, Args, Kernel, Matrix, Plan, Scalar, Target, Type, Unsupported, Vector};

const MODIFIED: u32 = 1;

/// A 2 × 2 matrix H.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rotation {
    /// `[cosine, sine; -conj(sine), cosine]`. Either may be real for complex vectors.
    Givens { cosine: Scalar, sine: Scalar },
    /// `[h11, h21, h12, h22]`, for real vectors.
    Entries([f64; 4]),
    /// `rotm`'s flag and four entries, in device memory, for real vectors of the same type.
    Parameters(Address),
}

/// Replaces each `(xᵢ, yᵢ)` with H times it, for any floating-point type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rot {
    pub n: u64,
    pub x: Vector,
    pub y: Vector,
    pub rotation: Rotation,
}

impl Rot {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        use Kernel::*;
        let Self { n, x, y, rotation } = *self;
        let (element, scale) = (x.element(), x.element().widened());
        ensure_sizes(&[n])?;
        ensure_supported(element == y.element(), "x and y differ in type")?;
        let is_givens = matches!(rotation, Rotation::Givens { .. });
        let real = if is_givens { element.part() } else { element };
        ensure_supported(real.is_real_float(), "this rotation lacks that type")?;
        let kernel = Kernel::for_type([RotateF32, RotateF64, RotateC32, RotateC64], scale)?;
        let mut args = Args { a: x.column(n).view, d: y.column(n).view, ..Args::sized([n, 1, 0]) };
        match rotation {
            Rotation::Givens { cosine, sine } => {
                let fits = |it: Scalar| {
                    (it.fits(scale) || it.fits(scale.part())) && !matches!(it, Scalar::PerRow(_))
                };
                ensure_supported(fits(cosine) && fits(sine), "c or s has the wrong type")?;
                args.set_factors(&cosine, &sine, scale);
            }
            Rotation::Entries([h11, h21, h12, h22]) => {
                let column = |re, im| Scalar::Host { re, im };
                args.set_factors(&column(h11, h21), &column(h12, h22), scale);
                args.function = MODIFIED;
            }
            Rotation::Parameters(address) => args.b = Vector::contiguous(address, element).0.view,
        }
        let blocks = n.div_ceil(kernel.threads().into());
        Ok(Plan::of(target, Stage::new(kernel, [blocks, 1, 1], args)))
    }
}

/// BLAS's `rotg` in f32, f64, c32 or c64, with all of its operands in device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rotg {
    pub element: Type,
    pub a: Address,
    /// It is written only if it is real.
    pub b: Address,
    /// Always real.
    pub cosine: Address,
    pub sine: Address,
}

impl Rotg {
    pub fn plan(&self, target: &Target) -> Result<Plan, Unsupported> {
        let Self { element, a, b, cosine, sine } = *self;
        let (kernel, real) = (Kernel::for_type([Kernel::Rotg; 4], element)?, element.part());
        let [a, b, c, d] = [a, b, cosine, sine].map(|it| Matrix::column_major(it, real, 0).view);
        let args = Args { a, b, c, d, ..Args::sized([0, 0, element.size() / real.size()]) };
        Ok(Plan::of(target, Stage::new(kernel, [1; 3], args)))
    }
}
