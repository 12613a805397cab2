//! Data-parallel primitives (DPP): modifiers that take an instruction's first source from another
//! lane.

use crate::decode::Statement;
use crate::fault::Result;
use crate::machine::wave::{LANES, Lanes};

const ROW: usize = 16;

pub(super) struct Dpp {
    /// The lane that each lane reads; `None` where a shift leaves the row.
    sources: [Option<u8>; LANES],
    /// The lanes of the whole wave that the row and bank masks let write.
    enabled: u64,
    /// A lane with nothing to read takes zero, instead of not writing.
    zero_fill: bool,
    reads_inactive: bool,
}

/// Gives the lane to read, from a lane's index in its row and the modifier's number.
type RowPattern = fn(usize, usize) -> Option<usize>;

const ROW_PATTERNS: [(&str, RowPattern); 7] = [
    ("row_shl", |lane, by| Some(lane + by).filter(|&from| from < ROW)),
    ("row_shr", usize::checked_sub),
    ("row_ror", |lane, by| Some((lane + ROW - by) % ROW)),
    ("row_share", |_, from| Some(from)),
    ("row_xmask", |lane, mask| Some(lane ^ mask)),
    ("row_mirror", |lane, _| Some(lane ^ 15)),
    ("row_half_mirror", |lane, _| Some(lane ^ 7)),
];

impl Dpp {
    pub(super) fn decode(s: &mut Statement<'_>) -> Result<Self> {
        let group = s.list("dpp8")?.or(s.list("quad_perm")?);
        let zero_fill = s.flag("bound_ctrl") || group.as_ref().is_some_and(|list| list.len() == 8);
        let sources = match group {
            Some(list) if list.iter().all(|&from| usize::from(from) < list.len()) => {
                let size = list.len();
                std::array::from_fn(|lane| Some((lane - lane % size) as u8 + list[lane % size]))
            }
            _ => row_sources(s)?,
        };
        let rows = s.number("row_mask")?.unwrap_or(0xf);
        let banks = s.number("bank_mask")?.unwrap_or(0xf);
        let enabled = (0..2 * LANES)
            .filter(|lane| rows >> (lane / ROW) & banks >> (lane / 4 % 4) & 1 != 0)
            .fold(0, |mask, lane| mask | 1 << lane);
        Ok(Self { sources, enabled, zero_fill, reads_inactive: s.flag("fi") })
    }

    /// Permutes `lanes`, and returns the lanes that may write their result.
    pub(super) fn apply(&self, lanes: &mut Lanes, exec: u32, first_lane: usize) -> u32 {
        let (before, mut enabled) = (*lanes, (self.enabled >> first_lane) as u32);
        for (lane, from) in self.sources.iter().enumerate() {
            let from = from.filter(|&from| self.reads_inactive || exec >> from & 1 != 0);
            lanes[lane] = from.map_or(0, |from| before[usize::from(from) % LANES]);
            if from.is_none() && !self.zero_fill {
                enabled &= !(1 << lane);
            }
        }
        enabled
    }
}

fn row_sources(s: &mut Statement<'_>) -> Result<[Option<u8>; LANES]> {
    for (key, pattern) in ROW_PATTERNS {
        if let Some(text) = s.modifier(key) {
            let number = if text.is_empty() { Some(0) } else { text.parse().ok() };
            let number = number.filter(|&number| number < ROW).ok_or_else(|| s.refuse(text))?;
            return Ok(std::array::from_fn(|lane| {
                pattern(lane % ROW, number).map(|from| (lane - lane % ROW + from) as u8)
            }));
        }
    }
    Err(s.refuse("this DPP pattern"))
}
