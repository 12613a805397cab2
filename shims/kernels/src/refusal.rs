//! Why the kernels cannot serve a problem.

/// The reason, for the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unsupported(pub &'static str);

impl core::fmt::Display for Unsupported {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str(self.0)
    }
}

impl core::error::Error for Unsupported {}

pub(crate) fn ensure_supported(holds: bool, reason: &'static str) -> Result<(), Unsupported> {
    if holds { Ok(()) } else { Err(Unsupported(reason)) }
}

/// Refuses sizes that could overflow: kernels index with i64, and round sizes up to whole tiles.
pub(crate) fn ensure_sizes(sizes: &[u64]) -> Result<(), Unsupported> {
    ensure_supported(sizes.iter().all(|&size| size < 1 << 62), "a size is 2^62 or more")
}
