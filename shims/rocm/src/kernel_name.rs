//! hipBLASLt's name for the kernel of an algorithm, and what such a name says.

use std::ffi::CStr;

/// The mangled names of the C++ function `hipblaslt_ext::getKernelNameFromAlgo`.
pub const LINUX_SYMBOL: &CStr =
    c"_ZN13hipblaslt_ext21getKernelNameFromAlgoB5cxx11EPvR22_hipblasLtMatmulAlgo_t";
pub const WINDOWS_SYMBOL: &CStr = c"?getKernelNameFromAlgo@hipblaslt_ext@@YA?AV?$basic_string@DU?\
$char_traits@D@std@@V?$allocator@D@2@@std@@PEAXAEAU_hipblasLtMatmulAlgo_t@@@Z";

/// The layout of a `std::string` in this system's C++ library, when its text is too long to be
/// stored inline.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CppString {
    pub text: *const u8,
    #[cfg(windows)]
    pub rest_of_short_text: usize,
    pub length: usize,
    pub capacity: usize,
    #[cfg(not(windows))]
    pub rest_of_short_text: usize,
}

/// What one workgroup of a Tensile kernel computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub rows: u64,
    pub columns: u64,
    /// How much of the k dimension it takes in one step.
    pub depth: u64,
    /// Whether it multiplies with the matrix instructions.
    pub wmma: bool,
    /// For A and for B, whether the kernel uses RDNA4's transposing loads, which have no bounds
    /// check.
    unbounded: [bool; 2],
}

impl Tile {
    /// From a name such as `Cijk_Ailk_Bljk_HHS_BH_MT96x96x32_MI16x16x1_SN_...`.
    pub fn of(kernel: &str) -> Option<Self> {
        let sizes = |prefix: &'static str| {
            kernel.split('_').find_map(move |part| {
                let mut sizes = part.strip_prefix(prefix)?.split('x').map(|size| size.parse().ok());
                Some([sizes.next()??, sizes.next()??, sizes.next()??])
            })
        };
        let [rows, columns, depth] = sizes("MT")?;
        // Those loads serve an operand that goes straight to registers (`DTV`), and whose k
        // dimension runs across its columns.
        let unbounded = [["_DTVA1_", "_Ailk_"], ["_DTVB1_", "_Bjlk_"]].map(|signs| {
            kernel.contains("_ISA12") && signs.iter().all(|sign| kernel.contains(sign))
        });
        Some(Self { rows, columns, depth, wmma: sizes("MI").is_some(), unbounded })
    }

    /// Whether it would read past the end of A or B, which faults if no memory is mapped there.
    pub fn overreads(self, [m, n, k]: [u64; 3]) -> bool {
        let is_ragged =
            |size: u64, tile| !size.is_multiple_of(tile) || !k.is_multiple_of(self.depth);
        (self.unbounded[0] && is_ragged(m, self.rows))
            || (self.unbounded[1] && is_ragged(n, self.columns))
    }

    /// Whether the tile is below 32×32. Such a kernel reads so much for each multiplication that it
    /// is memory-bound.
    pub fn is_tiny(self) -> bool {
        self.rows.saturating_mul(self.columns) < 32 * 32
    }
}

/// Whether a GEMM's speed depends on its kernel's tile: it has at least the work of 512³, and is
/// not so thin that every kernel would be memory-bound.
#[inline(always)]
pub fn is_large([m, n, k, batch]: [i64; 4]) -> bool {
    // Matrices that fit in memory do not overflow this.
    m.wrapping_mul(n).wrapping_mul(k).wrapping_mul(batch) >= 1 << 27 && m.min(n) >= 32
}

#[cfg(test)]
#[test]
fn names_give_the_tile_and_the_unit() {
    let of = |name| Tile::of(name).map(|tile| (tile.rows, tile.columns, tile.wmma, tile.is_tiny()));
    assert_eq!(
        of("Cijk_Ailk_Bljk_HHS_BH_MT96x96x32_MI16x16x1_SN_MIAV1"),
        Some((96, 96, true, false))
    );
    assert_eq!(of("Cijk_Ailk_Bljk_S_B_UserArgs_MT8x8x8_SN_MIAV0"), Some((8, 8, false, true)));
    assert_eq!(of("Cijk_Ailk_Bjlk_HHS_BH_MT64x1x64_SE"), Some((64, 1, false, true)));
    assert_eq!(of("Cijk_Ailk_Bljk_SB_MT32x32x8_SN"), Some((32, 32, false, false)));
    assert_eq!(of("Cijk_S"), None);
}

#[cfg(test)]
#[test]
fn only_transposing_loads_of_ragged_operands_overread() {
    let overreads = |name: &str, sizes| Tile::of(name).unwrap().overreads(sizes);
    let name = "Cijk_Ailk_Bjlk_BBS_BH_MT64x32x16_MI16x16x1_SN_DTVA1_DTVB0_EPS1_ISA1201_IU1";
    let ragged = [[65, 32, 16], [64, 33, 16], [64, 32, 17]];
    assert_eq!(ragged.map(|sizes| overreads(name, sizes)), [true, false, true]);
    let of_b = name.replace("DTVA1_DTVB0", "DTVA0_DTVB1");
    assert_eq!(ragged.map(|sizes| overreads(&of_b, sizes)), [false, true, true]);
    for bounded in [name.replace("Ailk", "Alik"), name.replace("ISA1201", "ISA1100")] {
        assert!(!overreads(&bounded, [65, 33, 17]), "{bounded}");
    }
}
