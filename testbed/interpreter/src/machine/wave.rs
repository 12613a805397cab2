//! One wave's registers.
//!
//! A wave of 64 lanes runs each vector instruction twice, as the hardware does: for its lower 32
//! lanes, then for its upper 32. In between, the two halves' registers change places.

use std::ops::{Deref, DerefMut};

use super::waits::{Queue, Span, Waits};
use crate::fault::{Result, fault};
use crate::float::Denormals;

pub(crate) const LANES: usize = 32;
pub(crate) type Lanes = [u32; LANES];

pub(crate) const VGPRS: usize = 256;
/// After the real registers come four pairs in which modified sources are staged.
pub(crate) type VectorFile = [Lanes; VGPRS + 8];

/// Scalar registers are numbered as in the RDNA3 encoding.
pub(crate) const SGPRS: usize = 106;
pub(crate) const VCC: usize = 106;
pub(crate) const TTMP: usize = 108;
pub(crate) const M0: usize = 125;
pub(crate) const EXEC: usize = 126;
/// Takes writes to `null`.
pub(crate) const DISCARD: usize = 128;

/// What registers and scratch start as: a NaN in every float type, and no valid address.
pub(crate) const POISON: u32 = 0x7ffd_7ffd;

/// A vector operation's results, before they are masked into registers.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Results {
    pub low: Lanes,
    pub high: Lanes,
    /// All ones or zero: a comparison's outcome, or a carry.
    pub flag: Lanes,
}

#[repr(align(64))]
pub(crate) struct Registers(VectorFile);

impl Deref for Registers {
    type Target = VectorFile;

    #[inline(always)]
    fn deref(&self) -> &VectorFile {
        &self.0
    }
}

impl DerefMut for Registers {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut VectorFile {
        &mut self.0
    }
}

pub(crate) struct Wave {
    /// The vector registers of the half that is running. Between instructions, that is the lower
    /// half.
    pub v: Box<Registers>,
    /// The vector registers of the other half, in a wave of 64.
    other: Option<Box<Registers>>,
    /// 1 while the upper half is running.
    half: usize,
    /// The lower half's bits of a mask, held back while the upper may still read the old value.
    lower_mask: u32,
    pub denormals: Denormals,
    /// One for each half of a dual or packed instruction.
    pub results: [Results; 2],
    pub s: [u32; DISCARD + 16],
    pub scc: bool,
    pub waits: Waits,
    /// Between RDNA4's `s_barrier_signal` and `s_barrier_wait`.
    pub signalled: bool,
    /// The private memory of each lane in turn.
    scratch: Vec<u8>,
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
    pub(crate) fn new(scratch_bytes_per_lane: usize, wave64: bool) -> Self {
        let registers = || Box::new(Registers([[POISON; LANES]; _]));
        Self {
            v: registers(),
            other: wave64.then(registers),
            half: 0,
            lower_mask: 0,
            denormals: Denormals::KEPT,
            results: Default::default(),
            s: [POISON; _],
            scc: false,
            waits: Waits::default(),
            signalled: false,
            scratch: vec![0; (scratch_bytes_per_lane * LANES) << usize::from(wave64)],
        }
    }

    /// Clears what the previous workgroup left behind.
    pub(crate) fn reset(&mut self, vgprs: usize) {
        for registers in [&mut self.v].into_iter().chain(&mut self.other) {
            registers[..vgprs].fill([POISON; LANES]);
        }
        self.s.fill(POISON);
        self.scratch.as_chunks_mut().0.fill(POISON.to_le_bytes());
        self.waits.clear();
        self.signalled = false;
    }

    /// 32 or 64.
    pub(crate) fn lanes(&self) -> usize {
        if self.other.is_some() { 2 * LANES } else { LANES }
    }

    /// The number, in the whole wave, of the running half's first lane.
    #[inline(always)]
    pub(crate) fn first_lane(&self) -> usize {
        self.half * LANES
    }

    /// Goes from one half to the other.
    pub(crate) fn switch_half(&mut self) {
        if let Some(other) = &mut self.other {
            std::mem::swap(&mut self.v, other);
            self.half ^= 1;
        }
    }

    /// For an instruction that sees the whole wave: the registers of a lane, and its place there.
    pub(crate) fn registers_of(&mut self, lane: usize) -> (&mut VectorFile, usize) {
        match &mut self.other {
            Some(upper) if lane & LANES != 0 => (upper, lane % LANES),
            _ => (&mut self.v, lane % LANES),
        }
    }

    /// The active lanes of the running half.
    #[inline(always)]
    pub(crate) fn exec(&self) -> u32 {
        self.s[EXEC + self.half]
    }

    /// The mask that starts at this register, with a bit for each lane of the whole wave.
    pub(crate) fn mask(&self, first: usize) -> u64 {
        if self.other.is_some() { self.scalar_pair(first) } else { self.s[first].into() }
    }

    /// Sets the running half's bits of the mask that starts at this register.
    #[inline(always)]
    pub(crate) fn set_mask(&mut self, first: usize, bits: u32) {
        match (&self.other, self.half) {
            (None, _) => self.s[first] = bits,
            (Some(_), 0) => self.lower_mask = bits,
            (Some(_), _) => self.set_scalar_pair(first, join(self.lower_mask, bits)),
        }
    }

    /// Notes a memory instruction, which counts once however many halves it runs for.
    pub(crate) fn issue(&mut self, queue: Queue, destination: Span, stores: bool) {
        if self.half == 0 {
            self.waits.issue(queue, destination, stores);
        }
    }

    pub(crate) fn scratch_bytes_per_lane(&self) -> usize {
        self.scratch.len() / self.lanes()
    }

    pub(crate) fn scalar_pair(&self, first: usize) -> u64 {
        join(self.s[first], self.s[first + 1])
    }

    pub(crate) fn set_scalar_pair(&mut self, first: usize, value: u64) {
        self.s[first] = value as u32;
        self.s[first + 1] = (value >> 32) as u32;
    }

    pub(crate) fn private(&mut self, lane: usize, offset: u32, len: usize) -> Result<&mut [u8]> {
        let (size, lane) = (self.scratch_bytes_per_lane(), self.first_lane() + lane);
        let own = &mut self.scratch[lane * size..][..size];
        own.get_mut(offset as usize..offset as usize + len).ok_or_else(|| {
            fault!(OutOfBounds, "lane {lane} touches scratch at offset {offset}, of {size} bytes")
        })
    }
}

#[inline(always)]
pub(crate) fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// The numbers of the lanes in `mask`.
pub(crate) fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// All ones for the lanes in `mask`, zero for the rest.
#[inline]
pub(crate) fn expand(mask: u32) -> Lanes {
    let mut lanes = LANE_BITS;
    for lane in &mut lanes {
        *lane = if mask & *lane == 0 { 0 } else { u32::MAX };
    }
    lanes
}

/// The inverse of [`expand`].
#[inline]
pub(crate) fn compress(lanes: &Lanes) -> u32 {
    lanes.iter().zip(&LANE_BITS).fold(0, |mask, (lane, bit)| mask | lane & bit)
}

/// Copies the lanes in `mask`.
#[inline]
pub(crate) fn blend(into: &mut Lanes, from: &Lanes, mask: u32) {
    if mask == u32::MAX {
        *into = *from;
    } else {
        blend_bits(into, from, mask, u32::MAX);
    }
}

/// Copies `bits` of the lanes in `mask`.
#[inline(never)]
pub(crate) fn blend_bits(into: &mut Lanes, from: &Lanes, mask: u32, bits: u32) {
    for ((into, from), bit) in into.iter_mut().zip(from).zip(&LANE_BITS) {
        let taken = if mask & bit == 0 { 0 } else { bits };
        *into = *into & !taken | from & taken;
    }
}
