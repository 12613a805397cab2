//! Cuts off the tiles of a GEMM that would leave the GPU half empty in their last round.

use crate::{Block, Gemm, Target, Tiles};

impl Gemm {
    /// Two parts that the tiled kernels compute sooner than the whole. The first fills the GPU for
    /// whole rounds. The tiles that are left would not, and so the second part splits k.
    pub(crate) fn in_two(&self, target: &Target) -> Option<[Self; 2]> {
        let whole = Block { row: 0, column: 0, member: 0, m: self.m, n: self.n, batch: 1 };
        let (long, short) = (self.m.max(self.n), self.m.min(self.n));
        let cut = |head: u64| match self.m >= self.n {
            true => [Block { m: head, ..whole }, Block { row: head, m: long - head, ..whole }],
            false => [Block { n: head, ..whole }, Block { column: head, n: long - head, ..whole }],
        };
        let cycles = |gemm: &Self| gemm.tiled(target).choose(target).cycles;
        let in_all =
            |parts: &[Self; 2]| parts.iter().map(cycles).fold(Tiles::LAUNCH, u64::saturating_add);
        let heads = in_whole_rounds(long, short, target).filter(|_| self.batch == 1);
        let best = heads.map(|head| cut(head).map(|block| self.part(block))).min_by_key(in_all)?;
        (in_all(&best) < cycles(self)).then_some(best)
    }
}

/// How much of a result's long side fills whole rounds of the GPU, if that is neither none nor
/// all of it. A processor takes two tiles in a round, so wide and narrow ones give other lengths.
fn in_whole_rounds(long: u64, short: u64, target: &Target) -> impl Iterator<Item = u64> + use<> {
    let round = 2 * target.processors();
    [Tiles::WIDE, Tiles::NARROW].into_iter().filter_map(move |columns| {
        let across = short.div_ceil(columns);
        let rounds = long.div_ceil(Tiles::ROWS).saturating_mul(across) / round;
        let length = (rounds * round).checked_div(across)?.saturating_mul(Tiles::ROWS);
        (1..long).contains(&length).then_some(length)
    })
}
