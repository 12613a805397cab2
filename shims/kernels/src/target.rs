//! What planning needs to know about a GPU.

use crate::{MAX_SCRATCH_BYTES, Type};

/// The instructions with which a target's tiled GEMM multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// One multiply-add at a time.
    Fma,
    /// Two f16 or four int8 products at a time.
    PackedDot,
    /// 16×16×16 matrix instructions.
    Wmma,
}

impl core::fmt::Display for Unit {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.pad(match self {
            Self::Fma => "FMA",
            Self::PackedDot => "packed dot",
            Self::Wmma => "WMMA",
        })
    }
}

/// The GPU that a plan is for. It affects only speed: any plan is correct on any target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    best_unit: Unit,
    pub(crate) compute_units: u64,
    pub(crate) grid_limit: [u32; 3],
    pub(crate) tile_columns: Option<u64>,
    pub(crate) scratch_limit: u64,
}

impl Target {
    /// HIP counts a grid's threads in 32 bits, and CUDA allows 65,535 blocks along y and z.
    pub const GRID_LIMIT: [u32; 3] = [1 << 22, 65_535, 65_535];

    /// Takes a name such as `gfx1031` or `gfx906:xnack-`. An unknown GPU is assumed to have only
    /// FMA.
    pub fn new(gfx: &str) -> Self {
        let name = gfx.split(':').next().unwrap_or(gfx);
        let best_unit = match name.strip_prefix("gfx").unwrap_or("").as_bytes() {
            [b'1', b'1', _, _] | b"1200" | b"1201" => Unit::Wmma,
            [b'1', b'0', b'3', _] | [b'9', b'4' | b'5', _] => Unit::PackedDot,
            b"1011" | b"1012" | b"906" | b"908" | b"90a" => Unit::PackedDot,
            _ => Unit::Fma,
        };
        Self {
            best_unit,
            compute_units: 64,
            grid_limit: Self::GRID_LIMIT,
            tile_columns: None,
            scratch_limit: MAX_SCRATCH_BYTES,
        }
    }

    /// Sets how many compute units there are to keep busy. The default is 64.
    #[must_use]
    pub fn with_compute_units(self, count: u32) -> Self {
        Self { compute_units: count.max(1).into(), ..self }
    }

    pub fn compute_units(&self) -> u64 {
        self.compute_units
    }

    /// The pairs of compute units. A pair has 128 lanes, and on RDNA it shares one block's waves.
    pub fn processors(&self) -> u64 {
        self.compute_units.div_ceil(2)
    }

    /// Sets the most scratch memory that a GEMM takes to split k. A larger GPU needs more slices.
    #[must_use]
    pub fn with_scratch_limit(self, bytes: u64) -> Self {
        Self { scratch_limit: bytes, ..self }
    }

    /// Takes tiles of this many columns wherever a kernel has them, whatever the shape.
    #[must_use]
    pub fn with_tile_columns(self, columns: u64) -> Self {
        Self { tile_columns: Some(columns), ..self }
    }

    /// Lowers the most blocks that one launch may have along x, y and z.
    #[must_use]
    pub fn with_grid_limit(self, limit: [u32; 3]) -> Self {
        let grid_limit = [0, 1, 2].map(|axis| limit[axis].clamp(1, Self::GRID_LIMIT[axis]));
        Self { grid_limit, ..self }
    }

    /// The instructions that the tiled GEMM uses for this input type.
    pub fn unit(&self, input: Type) -> Unit {
        match (input, self.best_unit) {
            (Type::F16 | Type::I8, unit) | (Type::BF16, unit @ Unit::Wmma) => unit,
            _ => Unit::Fma,
        }
    }
}
