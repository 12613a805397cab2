//! Which GPUs the device emulates, and what AMD ships for each.

use std::env;

use shimforge_rocm::kernel_folder::{self, Kernels, ROCBLAS_TARGETS};

/// The most workgroups along a grid axis whose index has only 16 bits.
pub(crate) const NARROW_GRID: u32 = 1 << 16;

const INTEGRATED: [&str; 9] = [
    "gfx90c", "gfx1033", "gfx1035", "gfx1036", "gfx1103", "gfx1150", "gfx1151", "gfx1152",
    "gfx1153",
];

#[derive(Clone)]
pub(crate) struct Gpu {
    /// As HIP reports it, with any feature suffix: `gfx1010:xnack-`.
    pub target: String,
    /// Its index among all GPUs, the hidden ones included.
    pub slot: usize,
    pub has_rocblas: bool,
}

impl Gpu {
    /// The GPUs of `SHIMFORGE_REFERENCE_GFX` that `HIP_VISIBLE_DEVICES` leaves.
    ///
    /// On Linux the variable orders them too. On Windows it only filters, and its numbers count the
    /// adapters that HIP then rejects (`rocclr/device/pal/paldevice.cpp` in AMD's CLR).
    pub(crate) fn visible() -> Vec<Self> {
        let targets = variable("SHIMFORGE_REFERENCE_GFX").unwrap_or_else(|| "gfx1200".into());
        let adapters: Vec<Option<Self>> = (targets.to_lowercase().split([',', ';', ' ']))
            .filter(|target| !target.is_empty() && *target != "none")
            .enumerate()
            .map(|(slot, target)| (target != "rejected").then(|| Self::new(slot, target))?)
            .filter(|adapter| cfg!(windows) || adapter.is_some())
            .collect();
        let Some(list) =
            variable("HIP_VISIBLE_DEVICES").or_else(|| variable("CUDA_VISIBLE_DEVICES"))
        else {
            return adapters.into_iter().flatten().collect();
        };
        // HIP keeps what came before the first entry that names no adapter.
        let named = |entry: &str| adapters.get(entry.parse::<usize>().ok()?);
        let mut chosen: Vec<Self> = Vec::new();
        for gpu in list.trim_matches('"').split(',').map_while(named).flatten() {
            if chosen.iter().all(|other| other.slot != gpu.slot) {
                chosen.push(gpu.clone());
            }
        }
        if cfg!(windows) {
            chosen.sort_by_key(|gpu| gpu.slot);
        }
        chosen
    }

    fn new(slot: usize, target: &str) -> Option<Self> {
        let mut gpu = Self { target: target.into(), slot, has_rocblas: false };
        if gpu.version().is_none() {
            report!("SHIMFORGE_REFERENCE_GFX names `{target}`; write a target such as gfx1100");
            return None;
        }
        gpu.has_rocblas = match variable("ROCBLAS_TENSILE_LIBPATH") {
            Some(folder) => {
                Kernels::read(&kernel_folder::for_gfx(folder.as_ref(), gpu.gfx()), gpu.gfx())
                    .is_ok()
            }
            None => ROCBLAS_TARGETS.contains(&gpu.gfx()),
        };
        Some(gpu)
    }

    /// The processor name alone.
    pub(crate) fn gfx(&self) -> &str {
        self.target.split(':').next().unwrap_or_default()
    }

    fn version(&self) -> Option<(i32, i32)> {
        let digits = self.gfx().strip_prefix("gfx")?;
        let (major, rest) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
        Some((major.parse().ok()?, i32::from_str_radix(rest, 16).ok()? >> 4))
    }

    pub(crate) fn major(&self) -> i32 {
        self.version().unwrap_or_default().0
    }

    pub(crate) fn minor(&self) -> i32 {
        self.version().unwrap_or_default().1
    }

    pub(crate) fn is_integrated(&self) -> bool {
        INTEGRATED.contains(&self.gfx())
    }

    pub(crate) fn has_hipblaslt(&self) -> bool {
        self.major() >= 11 && ROCBLAS_TARGETS.contains(&self.gfx())
    }

    /// The number of workgroup processors (pairs of compute units) in the largest card with this
    /// chip. AMD's libraries choose their kernels by it.
    pub(crate) fn processors(&self) -> i32 {
        match self.gfx() {
            "gfx1100" => 48,
            "gfx1030" => 40,
            "gfx1201" => 32,
            "gfx1101" => 30,
            "gfx1010" | "gfx1031" | "gfx1151" => 20,
            _ if self.is_integrated() => 6,
            _ => 16,
        }
    }

    /// Whether the y and z axes of a grid have only 16 bits.
    pub(crate) fn has_narrow_grids(&self) -> bool {
        self.major() == 12
    }

    /// How many of a GEMM's `n` columns AMD's kernels write. They put tiles, which can be as narrow
    /// as eight columns, on the y axis of the grid, so a 16-bit axis may not reach them all.
    pub(crate) fn columns_reached(&self, n: i64) -> i64 {
        const MOST: i64 = 8 * NARROW_GRID as i64;
        if !self.has_narrow_grids() || n <= MOST {
            return n;
        }
        report!("a GEMM on {} leaves columns {MOST} to {n} unwritten", self.gfx());
        MOST
    }

    /// The device's name. It is never a real card's, so that no report can be mistaken for one from
    /// real hardware.
    pub(crate) fn name(&self) -> String {
        format!("shimforge reference device ({})", self.gfx())
    }
}

/// An environment variable, unless it is unset or empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
