//! Checks the lengths that a package claims for its strings. The `msi` crate reserves that much
//! memory before it reads them.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::limits::Tally;

/// `_StringPool`, as Windows Installer packs the name of a table.
const POOL: &str = "\u{4840}\u{3F3F}\u{4577}\u{446C}\u{3E6A}\u{44B2}\u{482F}";
const SUMMARY: &str = "\u{5}SummaryInformation";
/// The type of a property that is a string.
const VT_LPSTR: u64 = 30;

pub(super) fn check(path: &Path, tally: &Tally) -> Result<()> {
    let (mut package, limit) = (cfb::open(path)?, tally.index_bytes());
    let mut read = |name: &str| {
        let mut bytes = Vec::new();
        package.open_stream(name)?.take(limit / 4).read_to_end(&mut bytes)?;
        ensure!((bytes.len() as u64) < limit / 4, tally.index_too_large());
        Ok(bytes)
    };
    let claimed = in_pool(&read(POOL)?).saturating_add(in_summary(&read(SUMMARY)?));
    ensure!(claimed <= limit, "its strings claim {claimed} bytes, over the limit of {limit}");
    Ok(())
}

/// After the code page, each string has a 16-bit length and a count of references. A length of
/// zero with references says that a 32-bit length follows.
fn in_pool(pool: &[u8]) -> u64 {
    let mut words = (4..pool.len() as u64).step_by(4).filter_map(|at| u32_at(pool, at));
    let mut total = 0;
    while let Some(word) = words.next() {
        let is_long = word & 0xFFFF == 0 && word != 0;
        total += if is_long { words.next().unwrap_or(0) } else { word & 0xFFFF };
    }
    total
}

/// A property set ([MS-OLEPS]): a section with a count, then an id and an offset for each.
fn in_summary(summary: &[u8]) -> u64 {
    let field = |at| u32_at(summary, at);
    let section = field(44).unwrap_or(0);
    let count = field(section + 4).unwrap_or(0);
    let offsets = (0..count).map_while(|index| field(section + 12 + 8 * index));
    let strings = offsets.map(|offset| section + offset).filter(|&at| field(at) == Some(VT_LPSTR));
    strings.filter_map(|at| field(at + 4)).sum()
}

fn u32_at(bytes: &[u8], at: u64) -> Option<u64> {
    let word = bytes.get(usize::try_from(at).ok()?..)?.first_chunk()?;
    Some(u32::from_le_bytes(*word).into())
}
