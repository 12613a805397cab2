//! Bit-for-bit copies between storage orders.

use crate::args::View;
use crate::refusal::{ensure_sizes, ensure_supported};
use crate::stage::Stage;
use crate::{Args, Kernel, Matrix, Triangle, Unsupported};

/// How a matrix is stored. All but `Strided` start from a [`Matrix::column_major`].
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// As the [`Matrix`] says.
    Strided,
    /// The columns of a triangle, one after another. The leading dimension is ignored.
    Packed,
    /// cuBLASLt's tiled orders, whose leading dimension is the step between groups of 32 columns.
    Col32,
    Col4_4R2_8C,
    Col32_2R4R4,
}

/// Copies an m × n matrix, or one triangle of it. Padding in the destination is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reorder {
    pub m: u64,
    pub n: u64,
    pub batch: u64,
    pub from: (Matrix, Order),
    pub to: (Matrix, Order),
    /// The only part to copy, diagonal included. [`Order::Packed`] needs one.
    pub triangle: Option<Triangle>,
}

impl Reorder {
    pub(crate) fn stage(&self) -> Result<Stage, Unsupported> {
        let Self { m, n, batch, from: (from, from_order), to: (to, to_order), triangle } = *self;
        ensure_sizes(&[m, n, batch])?;
        ensure_supported(from.element == to.element, "a copy cannot change the type")?;
        ensure_supported(
            ![from_order, to_order].contains(&Order::Packed) || (triangle.is_some() && m == n),
            "only a triangle of a square matrix can be packed",
        )?;
        ensure_supported(
            (from.view.flags | to.view.flags) & View::CONJUGATE == 0,
            "a copy cannot conjugate",
        )?;
        let args = Args {
            a: from.view,
            d: to.view,
            a_order: from_order as u32,
            d_order: to_order as u32,
            flags: match triangle {
                None => 0,
                Some(Triangle::Lower) => Args::LOWER_ONLY,
                Some(Triangle::Upper) => Args::UPPER_ONLY,
            },
            ..Args::sized([m, n, from.element.size()])
        };
        Ok(Stage::pointwise(Kernel::Copy, args, 1, batch))
    }
}
