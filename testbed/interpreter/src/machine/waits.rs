//! Which loads are still in flight, as far as the program can know.
//!
//! The interpreter completes each load at once. The hardware does not, and only a wait on the
//! load's counter makes its destination safe to touch.

use std::collections::VecDeque;
use std::fmt;

use super::wave::VGPRS;
use crate::Generation;
use crate::fault::{Result, fault};

/// The most operations that a counter can hold; the hardware stalls rather than pass it.
const COUNTER_LIMIT: usize = 63;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Queue {
    /// Global and scratch loads, which return in order.
    Vector,
    /// LDS loads and stores, which return in order.
    Lds,
    /// Scalar loads, which return in any order.
    Scalar,
}

/// Consecutive registers. Scalar ones are numbered after the vector ones.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    first: u16,
    count: u16,
    /// Which bits of each: 16-bit instructions touch only a half.
    bits: u32,
}

/// An instruction's use of registers.
#[derive(Clone, Copy)]
pub(crate) struct Use {
    pub span: Span,
    /// For a load's destination: the queue whose earlier loads are sure to land before it.
    pub ordered_after: Option<Queue>,
}

/// One bit per register, for the quick test before each instruction.
#[derive(Clone, Copy, Default)]
pub(crate) struct RegisterSet([u64; 6]);

#[derive(Clone, Copy)]
struct InFlight {
    destination: Span,
    stores: bool,
}

#[derive(Default)]
pub(crate) struct Waits {
    /// A superset of the registers that pending loads will write.
    suspects: RegisterSet,
    queues: [VecDeque<InFlight>; 3],
}

impl Span {
    pub(crate) const NONE: Self = Self { first: 0, count: 0, bits: 0 };

    pub(crate) fn vector(first: usize, count: usize, bits: u32) -> Self {
        Self { first: first as u16, count: count as u16, bits }
    }

    pub(crate) fn scalar(first: usize, count: usize) -> Self {
        Self::vector(VGPRS + first, count, u32::MAX)
    }

    fn overlaps(self, other: Self) -> bool {
        self.first < other.first + other.count
            && other.first < self.first + self.count
            && self.bits & other.bits != 0
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, first) = match self.first.checked_sub(VGPRS as u16) {
            Some(first) => ('s', first),
            None => ('v', self.first),
        };
        match self.count {
            1 => write!(f, "{file}{first}"),
            count => write!(f, "{file}[{first}:{}]", first + count - 1),
        }
    }
}

impl RegisterSet {
    pub(crate) fn insert(&mut self, span: Span) {
        for register in usize::from(span.first)..usize::from(span.first + span.count) {
            if let Some(word) = self.0.get_mut(register / 64) {
                *word |= 1 << (register % 64);
            }
        }
    }

    fn remove(&mut self, span: Span) {
        for register in usize::from(span.first)..usize::from(span.first + span.count) {
            if let Some(word) = self.0.get_mut(register / 64) {
                *word &= !(1 << (register % 64));
            }
        }
    }

    #[inline]
    fn intersects(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).fold(0, |common, (a, b)| common | a & b) != 0
    }
}

impl Waits {
    pub(crate) fn clear(&mut self) {
        self.suspects = RegisterSet::default();
        self.queues.iter_mut().for_each(VecDeque::clear);
    }

    pub(crate) fn issue(&mut self, queue: Queue, destination: Span, stores: bool) {
        self.suspects.insert(destination);
        self.queues[queue as usize].push_back(InFlight { destination, stores });
        if queue != Queue::Scalar {
            self.wait(queue, COUNTER_LIMIT);
        }
    }

    /// The queue's counter has dropped to `allowed` or below.
    ///
    /// Before RDNA4, scalar loads share the LDS counter. They can only keep it higher, so a wait
    /// proves just as much about LDS accesses. Scalar loads return in any order, so only a wait for
    /// zero proves that one has arrived.
    pub(crate) fn wait(&mut self, queue: Queue, allowed: usize) {
        if queue == Queue::Scalar && allowed > 0 {
            return;
        }
        let entries = &mut self.queues[queue as usize];
        let landed = entries.len().saturating_sub(allowed);
        if landed == 0 {
            return;
        }
        for entry in entries.drain(..landed) {
            self.suspects.remove(entry.destination);
        }
        // A register can be the destination of two loads at once.
        for entry in self.queues.iter().flatten() {
            self.suspects.insert(entry.destination);
        }
    }

    pub(crate) fn has_lds_stores(&self) -> bool {
        self.queues[Queue::Lds as usize].iter().any(|entry| entry.stores)
    }

    #[inline]
    pub(crate) fn may_conflict(&self, touched: &RegisterSet) -> bool {
        self.suspects.intersects(touched)
    }

    pub(crate) fn check(&self, uses: &[Use], generation: Generation) -> Result<()> {
        for queue in [Queue::Vector, Queue::Lds, Queue::Scalar] {
            let entries = &self.queues[queue as usize];
            for (later, entry) in entries.iter().rev().enumerate() {
                let span = entry.destination;
                if uses.iter().any(|u| u.span.overlaps(span) && u.ordered_after != Some(queue)) {
                    let count = if queue == Queue::Scalar { 0 } else { later };
                    let counter = queue.counter(generation);
                    return Err(fault!(
                        MissingWait,
                        "{span} is used before its load has arrived; \
                         that needs a wait until {counter} is at most {count}"
                    ));
                }
            }
        }
        Ok(())
    }
}

impl Queue {
    pub(crate) fn counter(self, generation: Generation) -> &'static str {
        match (self, generation) {
            (Self::Vector, Generation::Rdna4) => "loadcnt",
            (Self::Lds, Generation::Rdna4) => "dscnt",
            (Self::Scalar, Generation::Rdna4) => "kmcnt",
            (Self::Vector, _) => "vmcnt",
            (Self::Lds | Self::Scalar, _) => "lgkmcnt",
        }
    }
}
