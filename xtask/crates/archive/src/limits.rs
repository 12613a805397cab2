//! Limits on the disk space, memory and time that unpacking may use, against decompression bombs.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};

/// The ratio limit starts here, since a small file of zeros is harmless.
const RATIO_FLOOR: u64 = 64 << 20;
/// The average number of bytes allowed for each entry: in an archive's index, and (below) in names.
const INDEX_BYTES: u64 = 200;
const NAME_BYTES: u64 = 500;

/// What one folder may receive, over all of its archives.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub bytes: u64,
    /// Unpacked bytes for each archive byte.
    pub ratio: u64,
    pub entries: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { bytes: 32_000_000_000, ratio: 200, entries: 100_000 }
    }
}

/// Running totals, which are checked against the limits.
#[derive(Default)]
pub(crate) struct Tally {
    limits: Limits,
    packed: AtomicU64,
    bytes: AtomicU64,
    entries: AtomicU64,
    folders: AtomicU64,
    name_bytes: AtomicU64,
    skipped_bytes: AtomicU64,
    skipped_entries: AtomicU64,
}

/// Returns the new total.
fn add(counter: &AtomicU64, more: u64) -> u64 {
    counter.fetch_add(more, Ordering::Relaxed).saturating_add(more)
}

impl Tally {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { limits, ..Self::default() }
    }

    /// Adds to the count of compressed bytes, which raises what the ratio limit lets us unpack.
    pub(crate) fn credit(&self, packed: u64) {
        add(&self.packed, packed);
    }

    /// Fails early if the sizes that the headers claim would exceed the limits. It counts nothing.
    pub(crate) fn expect(&self, entries: u64, bytes: u64) -> Result<()> {
        self.within(
            entries.saturating_add(self.entries.load(Ordering::Relaxed)),
            bytes.saturating_add(self.bytes.load(Ordering::Relaxed)),
        )
    }

    /// Counts what is really written, since headers can lie.
    pub(crate) fn count(&self, entries: u64, bytes: u64) -> Result<()> {
        self.within(add(&self.entries, entries), add(&self.bytes, bytes))
    }

    /// Counts what must be decompressed only to get past it.
    pub(crate) fn count_skipped(&self, entries: u64, bytes: u64) -> Result<()> {
        self.within(add(&self.skipped_entries, entries), add(&self.skipped_bytes, bytes))
    }

    pub(crate) fn count_folders(&self, folders: u64) -> Result<()> {
        self.within(add(&self.folders, folders), 0)
    }

    /// Counts a name that stays in memory.
    pub(crate) fn count_name(&self, name: &str) -> Result<()> {
        let limit = self.for_all_entries(NAME_BYTES);
        let total = add(&self.name_bytes, name.len() as u64);
        ensure!(total <= limit, "its names together are longer than the limit of {limit} bytes");
        Ok(())
    }

    /// The largest list of members that is read into memory.
    pub(crate) fn index_bytes(&self) -> u64 {
        self.for_all_entries(INDEX_BYTES)
    }

    /// The error for an oversized index. A truncated zip gets it too, when the search for its index
    /// reaches the limit.
    pub(crate) fn index_too_large(&self) -> anyhow::Error {
        let limit = self.index_bytes();
        anyhow::anyhow!("it is damaged, or its list of entries is over the limit of {limit} bytes")
    }

    /// A total budget of `each` bytes an entry. Lowering the entry limit does not shrink it.
    fn for_all_entries(&self, each: u64) -> u64 {
        self.limits.entries.max(Limits::default().entries).saturating_mul(each)
    }

    fn within(&self, entries: u64, bytes: u64) -> Result<()> {
        let Limits { bytes: max_bytes, ratio, entries: max_entries } = self.limits;
        let packed = self.packed.load(Ordering::Relaxed);
        ensure!(entries <= max_entries, "it has more entries than the limit of {max_entries}");
        ensure!(bytes <= max_bytes, "it unpacks to more than the size limit of {max_bytes} bytes");
        ensure!(
            bytes <= packed.saturating_mul(ratio).max(RATIO_FLOOR),
            "its {packed} bytes unpack to {bytes} or more, over the ratio limit of {ratio} to 1"
        );
        Ok(())
    }
}
