//! Loads, stores and atomics through a buffer descriptor.
//!
//! Tensile's kernels access their matrices this way, and rely on the descriptor's bounds check at
//! the edge of a tile. RDNA1 and RDNA2 access scratch memory this way too.

use super::atomic::{Atomic, Registers};
use super::global::ignore_cache_policy;
use super::syntax::Place;
use super::transfer::{Format, Staging, Transfer};
use super::{Action, Scalar, Statement};
use crate::fault::{Fault, Result, fault};
use crate::machine::waits::{Queue, Span};
use crate::machine::wave::{Wave, join, lanes_of};
use crate::machine::{Machine, SCRATCH_DESCRIPTOR_MARK};
use crate::number::Type;

#[derive(Clone, Copy)]
struct Address {
    /// The first of its four scalar registers.
    descriptor: usize,
    /// The vector register with each lane's offset.
    vector: Option<usize>,
    scalar: Scalar,
    offset: u32,
}

/// A raw buffer descriptor: plain bytes, with no stride or swizzle.
struct Raw {
    base: u64,
    size: u32,
}

pub(super) fn decode(s: &mut Statement<'_>, name: &str) -> Result<Action> {
    let (operation, rest) = name.split_once('_').ok_or_else(|| s.unknown())?;
    let returns = s.flag("glc") || s.modifier("th").is_some_and(|hint| hint.contains("RETURN"));
    ignore_cache_policy(s);
    let data = s.place()?;
    let address = Address::decode(s)?;
    if operation == "atomic" {
        return atomic(s, rest, data, address, returns);
    }
    let format = Format::parse(rest).ok_or_else(|| s.unknown())?;
    let transfer = Transfer::new(s, data, format, 1)?;
    match operation {
        "load" => {
            let span = transfer.loaded_span();
            s.load_into(span, Queue::Vector);
            Ok(Action::run(move |wave, machine| {
                let mut staging = [0; _];
                address.access(wave, machine, format.bytes, &mut staging, false)?;
                transfer.to_registers(&staging, wave);
                wave.issue(Queue::Vector, span, false);
                Ok(())
            }))
        }
        "store" => {
            s.touch(transfer.stored_span());
            Ok(Action::run(move |wave, machine| {
                let mut staging = [0; _];
                transfer.to_staging(wave, &mut staging);
                address.access(wave, machine, format.bytes, &mut staging, true)
            }))
        }
        _ => Err(s.unknown()),
    }
}

pub(super) fn decode_scalar_load(s: &mut Statement<'_>, name: &str) -> Result<Action> {
    let format = name.strip_prefix("buffer_load_").and_then(Format::parse);
    let format = format.ok_or_else(|| s.unknown())?;
    ignore_cache_policy(s);
    let (into, descriptor) = (s.scalar_destination(format.registers())?, s.sgprs(4)?);
    let (index, offset) = (s.scalar(Type::U32)?, s.number("offset")?.unwrap_or(0) as u32);
    Ok(Action::run(move |wave, machine| {
        let (raw, bytes) = (Raw::read(wave, descriptor)?, &mut [0; 64][..format.bytes]);
        let offset = offset.wrapping_add(index.get(wave) as u32);
        match raw.reach(offset, format.bytes) {
            0 => {}
            reach => machine.read(raw.base + u64::from(offset), &mut bytes[..reach])?,
        }
        format.to_scalars(bytes, wave, into);
        Ok(())
    }))
}

/// A buffer atomic. If it returns the old value, that overwrites the data registers.
fn atomic(
    s: &mut Statement<'_>,
    name: &str,
    data: Place,
    address: Address,
    returns: bool,
) -> Result<Action> {
    let op = Atomic::find(name).ok_or_else(|| s.unknown())?;
    let count = op.ty.registers();
    let data = s.use_vgprs(data, if op.compares { 2 * count } else { count })?;
    let registers = Registers { into: returns.then_some(data), data, expected: data + count };
    Ok(Action::run(move |wave, machine| {
        let raw = address.raw(wave)?;
        for lane in lanes_of(wave.exec()) {
            let (offset, cell) = (address.offset_of(wave, lane), &mut [0; 8][..op.bytes()]);
            if raw.reach(offset, cell.len()) == cell.len() {
                let at = raw.base + u64::from(offset);
                machine.read(at, cell)?;
                op.apply(cell, wave, lane, registers);
                machine.write(at, cell)?;
            } else {
                op.apply(cell, wave, lane, registers);
            }
        }
        if returns {
            wave.issue(Queue::Vector, Span::vector(data, count, u32::MAX), false);
        }
        Ok(())
    }))
}

impl Raw {
    fn read(wave: &Wave, descriptor: usize) -> Result<Self> {
        let [low, high, size] = std::array::from_fn(|word| wave.s[descriptor + word]);
        // The upper half of the second word holds the stride and the swizzle.
        if high >> 16 != 0 {
            return Err(not_raw());
        }
        Ok(Self { base: join(low, high), size })
    }

    /// How many of the bytes at `offset` are in range. Each word is checked by itself.
    fn reach(&self, offset: u32, bytes: usize) -> usize {
        let (left, unit) = (self.size.saturating_sub(offset) as usize, bytes.min(4));
        bytes.min(left / unit * unit)
    }
}

fn not_raw() -> Fault {
    fault!(Unsupported, "only descriptors of raw buffers are modelled")
}

impl Address {
    fn decode(s: &mut Statement<'_>) -> Result<Self> {
        let vector = if s.flag("offen") {
            Some(s.vgprs(1)?)
        } else if s.place()? == Place::Off {
            None
        } else {
            return Err(s.refuse("an index"));
        };
        let (descriptor, scalar) = (s.sgprs(4)?, s.scalar(Type::U32)?);
        Ok(Self { descriptor, vector, scalar, offset: s.number("offset")?.unwrap_or(0) as u32 })
    }

    fn offset_of(self, wave: &Wave, lane: usize) -> u32 {
        self.vector.map_or(0, |register| wave.v[register][lane]).wrapping_add(self.offset)
    }

    /// What is left of the buffer after the scalar offset. Tensile's kernels stay within their
    /// matrices only because that offset counts in the range check.
    fn raw(self, wave: &Wave) -> Result<Raw> {
        const ADDS_LANE: u32 = 1 << 23;
        const RAW_RANGE: u32 = 3 << 28;
        if wave.s[self.descriptor + 3] & (ADDS_LANE | RAW_RANGE) != RAW_RANGE {
            return Err(not_raw());
        }
        let raw = Raw::read(wave, self.descriptor)?;
        let skipped = self.scalar.get(wave) as u32;
        Ok(Raw { base: raw.base + u64::from(skipped), size: raw.size.saturating_sub(skipped) })
    }

    /// Moves `size` bytes for each active lane between `staging` and memory. Out of range, a load
    /// leaves `staging` as it is and a store is dropped.
    fn access(
        self,
        wave: &mut Wave,
        machine: &mut Machine<'_>,
        size: usize,
        staging: &mut Staging,
        stores: bool,
    ) -> Result<()> {
        if wave.s[self.descriptor + 3] == SCRATCH_DESCRIPTOR_MARK {
            // The scalar offset counts the bytes of the whole wave.
            let base = (self.scalar.get(wave) / wave.lanes() as u64) as u32;
            for lane in lanes_of(wave.exec()) {
                let offset = self.offset_of(wave, lane).wrapping_add(base);
                let (own, staged) =
                    (wave.private(lane, offset, size)?, &mut staging[lane * size..][..size]);
                if stores { own.copy_from_slice(staged) } else { staged.copy_from_slice(own) }
            }
            return Ok(());
        }
        let raw = self.raw(wave)?;
        for lane in lanes_of(wave.exec()) {
            let offset = self.offset_of(wave, lane);
            let bytes = &mut staging[lane * size..][..raw.reach(offset, size)];
            match (bytes.is_empty(), stores) {
                (true, _) => {}
                (false, true) => machine.write(raw.base + u64::from(offset), bytes)?,
                (false, false) => machine.read(raw.base + u64::from(offset), bytes)?,
            }
        }
        Ok(())
    }
}
