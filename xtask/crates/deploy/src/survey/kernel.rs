//! Judges a launched kernel by its name: its tile size, and whether it is tuned and uses WMMA.

use std::fmt;

use serde::Serialize;
use shimforge_kernels::{Target, Type, Unit};
use shimforge_model::gfx::Gfx;
use shimforge_rocm::kernel_name::Tile;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Flaw {
    TinyTile,
    /// A kernel for any case, which nobody tuned: rocBLAS's fallback, or our general one.
    Fallback,
    NoWmma,
}

#[derive(Debug, Serialize)]
pub struct Kernel {
    pub name: String,
    pub flaw: Option<Flaw>,
}

/// Whether a kernel does the multiplication itself, rather than scaling, converting or adding up
/// partial results.
pub(crate) fn multiplies(name: &str) -> bool {
    Tile::of(name).is_some() || name.starts_with("gemm_") || name.contains("rocblas_gem")
}

impl Kernel {
    pub fn new(name: &str, types: &str, gfx: Gfx) -> Self {
        let could_use_wmma =
            types.contains("f16") && Target::new(gfx.name()).unit(Type::F16) == Unit::Wmma;
        let flaw = match Tile::of(name) {
            // Tensile compiles its fallbacks from source, for no instruction set in particular.
            Some(_) if name.contains("_ISA000_") => Some(Flaw::Fallback),
            Some(tile) if tile.is_tiny() => Some(Flaw::TinyTile),
            Some(tile) if could_use_wmma && !tile.wmma => Some(Flaw::NoWmma),
            Some(_) => None,
            None => (!name.starts_with("gemm_tiled")).then_some(Flaw::Fallback),
        };
        Self { name: name.to_owned(), flaw }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Tile::of(&self.name) {
            Some(Tile { rows, columns, wmma, .. }) => {
                let unit = if wmma { " WMMA" } else { "" };
                let kind = if self.flaw == Some(Flaw::Fallback) { " fallback" } else { "" };
                write!(f, "{rows}x{columns}{unit}{kind}")
            }
            None if self.name.contains("gemv") => f.write_str("gemv"),
            None => f.write_str(&self.name),
        }
    }
}

#[cfg(test)]
#[test]
fn flaws_are_read_from_names() {
    let flaw = |name, types, gfx: &str| Kernel::new(name, types, gfx.parse().unwrap()).flaw;
    assert_eq!(
        flaw("Cijk_Ailk_Bljk_S_B_UserArgs_MT8x8x8_SN", "f32", "gfx1100"),
        Some(Flaw::TinyTile)
    );
    assert_eq!(
        flaw("Cijk_SB_MT128x64x8_SN_GLS0_ISA000_IU1", "f32", "gfx1201"),
        Some(Flaw::Fallback)
    );
    let dot = "Cijk_HHS_BH_MT128x128x16_SN_ISA1030_IU1";
    assert_eq!(flaw(dot, "f16", "gfx1030"), None);
    assert_eq!(flaw(dot, "f16", "gfx1100"), Some(Flaw::NoWmma));
    assert_eq!(flaw("Cijk_BBS_BH_MT96x96x32_MI16x16x1_SN", "bf16", "gfx1100"), None);
    assert_eq!(flaw("gemm_tiled_f32", "f32", "gfx1201"), None);
    assert_eq!(flaw("gemm_general_f64", "f64", "gfx1201"), Some(Flaw::Fallback));
}
