//! One wave's registers.

use super::waits::Waits;
use crate::fault::{Result, fault};

pub const LANES: usize = 32;
pub type Lanes = [u32; LANES];

pub const VGPRS: usize = 256;
/// After the real registers come four pairs in which modified sources are staged.
pub type VectorFile = [Lanes; VGPRS + 8];

/// Scalar registers are numbered as in the RDNA3 encoding.
pub const SGPRS: usize = 106;
pub const VCC: usize = 106;
pub const TTMP: usize = 108;
pub const M0: usize = 125;
pub const EXEC: usize = 126;
/// Takes writes to `null`.
pub const DISCARD: usize = 128;

/// What registers and scratch start as: a NaN in every float type, and no valid address.
pub const POISON: u32 = 0x7ffd_7ffd;

/// A vector operation's results, before they are masked into registers.
#[derive(Default)]
#[repr(align(64))]
pub struct Results {
    pub low: Lanes,
    pub high: Lanes,
    /// All ones or zero: a comparison's outcome, or a carry.
    pub flag: Lanes,
}

#[repr(C, align(64))]
pub struct Wave {
    pub v: VectorFile,
    /// One for each half of a dual or packed instruction.
    pub results: [Results; 2],
    pub s: [u32; DISCARD + 16],
    pub scc: bool,
    pub waits: Waits,
    /// Between RDNA4's `s_barrier_signal` and `s_barrier_wait`.
    pub signalled: bool,
    /// The private memory of each lane in turn.
    pub scratch: Vec<u8>,
}

/// `1 << lane`, as a table because SSE2 has no per-element shift.
const LANE_BITS: Lanes = {
    let mut bits = [0; LANES];
    let mut lane = 0;
    while lane < LANES {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

impl Wave {
    pub fn new(scratch_bytes_per_lane: usize) -> Self {
        Self {
            v: [[POISON; LANES]; _],
            results: Default::default(),
            s: [POISON; _],
            scc: false,
            waits: Waits::default(),
            signalled: false,
            scratch: vec![0; scratch_bytes_per_lane * LANES],
        }
    }

    /// Forgets the previous workgroup.
    pub fn reset(&mut self, vgprs: usize) {
        self.v[..vgprs].fill([POISON; LANES]);
        self.s.fill(POISON);
        self.scratch.as_chunks_mut().0.fill(POISON.to_le_bytes());
        self.waits.clear();
        self.signalled = false;
    }

    pub fn exec(&self) -> u32 {
        self.s[EXEC]
    }

    pub fn scalar_pair(&self, first: usize) -> u64 {
        join(self.s[first], self.s[first + 1])
    }

    pub fn set_scalar_pair(&mut self, first: usize, value: u64) {
        self.s[first] = value as u32;
        self.s[first + 1] = (value >> 32) as u32;
    }

    pub fn private(&mut self, lane: usize, offset: u32, len: usize) -> Result<&mut [u8]> {
        let size = self.scratch.len() / LANES;
        let own = &mut self.scratch[lane * size..][..size];
        own.get_mut(offset as usize..offset as usize + len).ok_or_else(|| {
            fault!(OutOfBounds, "lane {lane} touches scratch at offset {offset}, of {size} bytes")
        })
    }
}

#[inline(always)]
pub fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// The numbers of the lanes in `mask`.
pub fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// All ones for the lanes in `mask`, zero for the rest.
#[inline]
pub fn expand(mask: u32) -> Lanes {
    let mut lanes = LANE_BITS;
    for lane in &mut lanes {
        *lane = if mask & *lane == 0 { 0 } else { u32::MAX };
    }
    lanes
}

/// The inverse of [`expand`].
#[inline]
pub fn compress(lanes: &Lanes) -> u32 {
    lanes.iter().zip(&LANE_BITS).fold(0, |mask, (lane, bit)| mask | lane & bit)
}

/// Copies the lanes in `mask`.
#[inline]
pub fn blend(into: &mut Lanes, from: &Lanes, mask: u32) {
    if mask == u32::MAX {
        *into = *from;
    } else {
        blend_bits(into, from, mask, u32::MAX);
    }
}

/// Copies `bits` of the lanes in `mask`.
#[inline(never)]
pub fn blend_bits(into: &mut Lanes, from: &Lanes, mask: u32, bits: u32) {
    for ((into, from), bit) in into.iter_mut().zip(from).zip(&LANE_BITS) {
        let taken = if mask & bit == 0 { 0 } else { bits };
        *into = *into & !taken | from & taken;
    }
}
