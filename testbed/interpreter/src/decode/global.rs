//! Loads, stores and atomics on global, flat and scratch addresses, and scalar loads.

use super::atomic::{Atomic, Registers};
use super::syntax::Place;
use super::transfer::{Format, Staging, Transfer};
use super::{Action, Scalar, Statement};
use crate::fault::Result;
use crate::machine::waits::{Queue, Span};
use crate::machine::wave::{LANES, Wave, join, lanes_of};
use crate::machine::{Machine, PRIVATE_APERTURE, SHARED_APERTURE};
use crate::number::Type;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Segment {
    Global,
    /// Global, LDS or scratch, by the upper half of each lane's address.
    Flat,
    Scratch,
}

#[derive(Clone, Copy)]
struct Address {
    segment: Segment,
    /// The first vector register, and whether a second holds the upper half.
    vector: Option<(usize, bool)>,
    base: Scalar,
    offset: i64,
}

pub(super) fn decode(s: &mut Statement<'_>, segment: &str, name: &str) -> Result<Action> {
    let (operation, rest) = name.split_once('_').ok_or_else(|| s.unknown())?;
    if !matches!(segment, "global" | "flat" | "scratch") {
        return Err(s.unknown());
    }
    ignore_cache_policy(s);
    if operation == "atomic" && matches!(segment, "global" | "flat") {
        return atomic(s, segment, rest);
    }
    let (rest, transposes) = match rest {
        "tr_b64" | "tr_b128" if !s.wave64 => (&rest[3..], true),
        _ => (rest, false),
    };
    let format = Format::parse(rest).ok_or_else(|| s.unknown())?;
    let (first, second) = (s.place()?, s.place()?);
    match operation {
        "load" => {
            let address = Address::decode(s, segment, second)?;
            let transfer = Transfer::new(s, first, format, 1)?;
            let span = transfer.loaded_span();
            s.load_into(span, Queue::Vector);
            Ok(Action::run(move |wave, machine| {
                let mut staging = [0; _];
                address.access(wave, machine, format.bytes, &mut staging, false)?;
                if transposes {
                    transpose(&mut staging, format.bytes);
                }
                transfer.to_registers(&staging, wave);
                address.issue(wave, Some(span));
                Ok(())
            }))
        }
        "store" => {
            let address = Address::decode(s, segment, first)?;
            let transfer = Transfer::new(s, second, format, 1)?;
            s.touch(transfer.stored_span());
            Ok(Action::run(move |wave, machine| {
                let mut staging = [0; _];
                transfer.to_staging(wave, &mut staging);
                address.issue(wave, None);
                address.access(wave, machine, format.bytes, &mut staging, true)
            }))
        }
        _ => Err(s.unknown()),
    }
}

/// RDNA4's transposing loads for WMMA. Each lane loads eight elements, and each group of eight
/// lanes transposes them.
fn transpose(staging: &mut Staging, lane_bytes: usize) {
    let size = lane_bytes / 8;
    if size == 1 {
        // For bytes, lanes 0 to 3 form a group with lanes 8 to 11, and so on.
        for sixteen in staging[..LANES * 8].chunks_exact_mut(16 * 8) {
            sixteen[4 * 8..12 * 8].rotate_left(4 * 8);
        }
    }
    for block in staging[..LANES * lane_bytes].chunks_exact_mut(8 * lane_bytes) {
        for (row, column) in (0..8).flat_map(|row| (0..row).map(move |column| (row, column))) {
            let (upper, lower) = ((8 * column + row) * size, (8 * row + column) * size);
            (0..size).for_each(|byte| block.swap(upper + byte, lower + byte));
        }
    }
}

/// Discards the cache modifiers, since the interpreter has no caches. They also say whether an
/// atomic returns a value, but its operands show that too.
pub(super) fn ignore_cache_policy(s: &mut Statement<'_>) {
    for key in ["glc", "slc", "dlc", "th", "scope"] {
        s.modifier(key);
    }
}

fn atomic(s: &mut Statement<'_>, segment: &str, name: &str) -> Result<Action> {
    let op = Atomic::find(name).ok_or_else(|| s.unknown())?;
    let count = op.ty.registers();
    let returns = s.remaining_operands() == if segment == "global" { 4 } else { 3 };
    let into = if returns { Some(s.place().and_then(|p| s.as_vgprs(p, count))?) } else { None };
    let span = into.map(|into| Span::vector(into, count, u32::MAX));
    if let Some(span) = span {
        s.load_into(span, Queue::Vector);
    }
    let at = s.place()?;
    let data = s.vgprs(if op.compares { 2 * count } else { count })?;
    let registers = Registers { into, data, expected: data + count };
    let address = Address::decode(s, segment, at)?;
    Ok(Action::run(move |wave, machine| {
        let addresses = address.of_lanes(wave);
        for lane in lanes_of(wave.exec()) {
            let at = addresses[lane];
            if address.segment == Segment::Flat && at >> 32 == SHARED_APERTURE >> 32 {
                op.apply(machine.lds.update(at as u32, op.bytes())?, wave, lane, registers);
            } else {
                let cell = &mut [0; 8][..op.bytes()];
                machine.read(at, cell)?;
                op.apply(cell, wave, lane, registers);
                machine.write(at, cell)?;
            }
        }
        address.issue(wave, span);
        Ok(())
    }))
}

impl Address {
    /// Takes the operands that follow the data.
    fn decode(s: &mut Statement<'_>, segment: &str, vector: Place) -> Result<Self> {
        let (segment, base, wide) = match segment {
            "flat" => (Segment::Flat, Scalar::Constant(0), true),
            "global" => {
                let base = s.place()?;
                (Segment::Global, s.use_scalar(base, Type::U64)?, base == Place::Off)
            }
            _ => (Segment::Scratch, s.scalar(Type::U32)?, false),
        };
        let vector = match vector {
            Place::Off => None,
            place => Some((s.use_vgprs(place, 1 + usize::from(wide))?, wide)),
        };
        Ok(Self { segment, vector, base, offset: s.number("offset")?.unwrap_or(0) })
    }

    fn of_lanes(self, wave: &Wave) -> [u64; LANES] {
        let mut addresses = [self.base.get(wave).wrapping_add_signed(self.offset); LANES];
        if let Some((first, wide)) = self.vector {
            let high = if wide { &wave.v[first + 1] } else { &[0; LANES] };
            for ((address, &low), &high) in addresses.iter_mut().zip(&wave.v[first]).zip(high) {
                *address = address.wrapping_add(join(low, high));
            }
        }
        addresses
    }

    /// Records the access as in flight. `destination` is `None` for an instruction that returns
    /// nothing, which the hardware counts on another counter.
    fn issue(self, wave: &mut Wave, destination: Option<Span>) {
        if let Some(span) = destination {
            wave.issue(Queue::Vector, span, false);
        }
        if self.segment == Segment::Flat {
            wave.issue(Queue::Lds, destination.unwrap_or(Span::NONE), false);
        }
    }

    /// Moves `size` bytes for each active lane between `staging` and memory.
    fn access(
        self,
        wave: &mut Wave,
        machine: &mut Machine<'_>,
        size: usize,
        staging: &mut Staging,
        stores: bool,
    ) -> Result<()> {
        let addresses = self.of_lanes(wave);
        let mut remaining = u64::from(wave.exec());
        while remaining != 0 {
            let lane = remaining.trailing_zeros() as usize;
            let address = addresses[lane];
            let aperture = match self.segment {
                Segment::Global => 0,
                Segment::Flat => address >> 32 << 32,
                Segment::Scratch => PRIVATE_APERTURE,
            };
            let mut end = lane + 1;
            if aperture != PRIVATE_APERTURE && aperture != SHARED_APERTURE {
                while remaining >> end & 1 != 0
                    && addresses[end] == addresses[end - 1].wrapping_add(size as u64)
                {
                    end += 1;
                }
            }
            remaining = remaining >> end << end;
            let bytes = &mut staging[lane * size..end * size];
            let offset = address as u32;
            match (aperture, stores) {
                (PRIVATE_APERTURE, true) => {
                    wave.private(lane, offset, size)?.copy_from_slice(bytes)
                }
                (PRIVATE_APERTURE, false) => {
                    bytes.copy_from_slice(wave.private(lane, offset, size)?)
                }
                (SHARED_APERTURE, true) => machine.lds.write(offset, bytes)?,
                (SHARED_APERTURE, false) => machine.lds.read(offset, bytes)?,
                (_, true) => machine.write(address, bytes)?,
                (_, false) => machine.read(address, bytes)?,
            }
        }
        Ok(())
    }
}

pub(super) fn decode_scalar_load(s: &mut Statement<'_>, name: &str) -> Result<Action> {
    let format = name.strip_prefix("load_").and_then(Format::parse).ok_or_else(|| s.unknown())?;
    ignore_cache_policy(s);
    let count = format.registers();
    let (into, base) = (s.scalar_destination(count)?, s.sgprs(2)?);
    // A register offset is unsigned; a constant one is signed, and arrives extended.
    let (index, offset) = (s.scalar(Type::U32)?, s.number("offset")?.unwrap_or(0));
    Ok(Action::run(move |wave, machine| {
        let address = wave.scalar_pair(base).wrapping_add(index.get(wave));
        // The hardware ignores the address bits below the element's size.
        let address = address.wrapping_add_signed(offset) & !(format.bytes.min(4) as u64 - 1);
        let bytes = &mut [0; 64][..format.bytes];
        machine.read(address, bytes)?;
        format.to_scalars(bytes, wave, into);
        Ok(())
    }))
}
