//! `ds_` instructions: LDS accesses, and the shuffles that use the LDS crossbar.

use super::atomic::{Atomic, Registers};
use super::transfer::{Format, Staging, Transfer};
use super::{Action, Statement};
use crate::Generation;
use crate::fault::{Result, fault};
use crate::machine::lds::Lds;
use crate::machine::waits::{Queue, Span};
use crate::machine::wave::{LANES, Lanes, Wave, blend, lanes_of};

pub(super) fn decode(s: &mut Statement<'_>, name: &str) -> Result<Action> {
    match name {
        "bpermute_b32" => return permute(s, true),
        "permute_b32" => return permute(s, false),
        "swizzle_b32" => return swizzle(s),
        _ => {}
    }
    let verbs = [("load", false), ("read", false), ("store_", true), ("write", true)];
    let access = verbs.iter().find_map(|&(verb, stores)| Some((name.strip_prefix(verb)?, stores)));
    let Some((rest, stores)) = access else { return atomic(s, name) };
    let rest = rest.trim_start_matches('_');
    // The two-address forms count their offsets in elements, or in rows of 64 elements.
    let pairs = [("2addr_stride64_", 64), ("2st64_", 64), ("2addr_", 1), ("2_", 1)];
    let pair = pairs.iter().find_map(|&(form, stride)| Some((rest.strip_prefix(form)?, stride)));
    let format = Format::parse(pair.map_or(rest, |(rest, _)| rest)).ok_or_else(|| s.unknown())?;
    let mut offset = |key, unit: usize| Ok(s.number(key)?.unwrap_or(0) as u32 * unit as u32);
    let offsets: Vec<u32> = match pair {
        Some((_, stride)) => {
            let unit = stride * format.bytes;
            vec![offset("offset0", unit)?, offset("offset1", unit)?]
        }
        None => vec![offset("offset", 1)?],
    };
    if stores { store(s, format, offsets) } else { load(s, format, offsets) }
}

fn load(s: &mut Statement<'_>, format: Format, offsets: Vec<u32>) -> Result<Action> {
    let (into, address) = (s.place()?, s.vgprs(1)?);
    let transfer = Transfer::new(s, into, format, offsets.len())?;
    let span = match offsets.len() {
        1 => transfer.loaded_span(),
        _ => Span::vector(s.as_vgprs(into, 2 * format.registers())?, 2 * format.registers(), !0),
    };
    s.load_into(span, Queue::Lds);
    let read = by_size::<false>(format.bytes);
    Ok(Action::run(move |wave, machine| {
        outside_barrier(wave, &machine.lds)?;
        // The addresses are copied, because the first load of a pair may overwrite their register.
        let (addresses, mut transfer, mut staging) = (wave.v[address], transfer, [0; _]);
        for &offset in &offsets {
            read(&mut machine.lds, &addresses, offset, wave.exec(), &mut staging)?;
            transfer.to_registers(&staging, wave);
            transfer = transfer.next();
        }
        wave.issue(Queue::Lds, span, false);
        Ok(())
    }))
}

fn store(s: &mut Statement<'_>, format: Format, offsets: Vec<u32>) -> Result<Action> {
    let address = s.vgprs(1)?;
    let mut parts = Vec::new();
    for offset in offsets {
        let data = s.place()?;
        let transfer = Transfer::new(s, data, format, 1)?;
        s.touch(transfer.stored_span());
        parts.push((transfer, offset));
    }
    let write = by_size::<true>(format.bytes);
    Ok(Action::run(move |wave, machine| {
        outside_barrier(wave, &machine.lds)?;
        let mut staging = [0; _];
        for &(transfer, offset) in &parts {
            transfer.to_staging(wave, &mut staging);
            write(&mut machine.lds, &wave.v[address], offset, wave.exec(), &mut staging)?;
        }
        wave.issue(Queue::Lds, Span::NONE, true);
        Ok(())
    }))
}

/// Refuses an LDS access between a barrier's signal and its wait. It belongs to neither side of the
/// barrier, so races with it could be missed.
fn outside_barrier(wave: &Wave, lds: &Lds) -> Result<()> {
    if wave.signalled && lds.is_checked() {
        return Err(fault!(Unsupported, "LDS access between a barrier's signal and its wait"));
    }
    Ok(())
}

type Access = fn(&mut Lds, &Lanes, u32, u32, &mut Staging) -> Result<()>;

fn by_size<const STORES: bool>(bytes: usize) -> Access {
    match bytes {
        1 => access::<STORES, 1>,
        2 => access::<STORES, 2>,
        4 => access::<STORES, 4>,
        8 => access::<STORES, 8>,
        12 => access::<STORES, 12>,
        _ => access::<STORES, 16>,
    }
}

fn access<const STORES: bool, const BYTES: usize>(
    lds: &mut Lds,
    addresses: &Lanes,
    offset: u32,
    exec: u32,
    staging: &mut Staging,
) -> Result<()> {
    let values = staging.as_chunks_mut::<BYTES>().0;
    for lane in lanes_of(exec) {
        let address = addresses[lane].wrapping_add(offset);
        if STORES {
            lds.write(address, &values[lane])
        } else {
            lds.read(address, &mut values[lane])
        }?;
    }
    Ok(())
}

fn destination(s: &mut Statement<'_>, count: usize) -> Result<(usize, Span)> {
    let place = s.place()?;
    let first = s.as_vgprs(place, count)?;
    let span = Span::vector(first, count, u32::MAX);
    s.load_into(span, Queue::Lds);
    Ok((first, span))
}

fn atomic(s: &mut Statement<'_>, name: &str) -> Result<Action> {
    let op = Atomic::find(&name.replace("_rtn", "")).ok_or_else(|| s.unknown())?;
    let count = op.ty.registers();
    let returned = if name.contains("_rtn") { Some(destination(s, count)?) } else { None };
    let (address, first) = (s.vgprs(1)?, s.vgprs(count)?);
    let second = if op.compares { s.vgprs(count)? } else { first };
    // RDNA3 swapped the operands of compare-and-store.
    let (data, expected) =
        if s.generation < Generation::Rdna3 { (second, first) } else { (first, second) };
    let registers = Registers { into: returned.map(|(into, _)| into), data, expected };
    let offset = s.number("offset")?.unwrap_or(0) as u32;
    Ok(Action::run(move |wave, machine| {
        outside_barrier(wave, &machine.lds)?;
        for lane in lanes_of(wave.exec()) {
            let cell =
                machine.lds.update(wave.v[address][lane].wrapping_add(offset), op.bytes())?;
            op.apply(cell, wave, lane, registers);
        }
        wave.issue(Queue::Lds, returned.map_or(Span::NONE, |(_, span)| span), true);
        Ok(())
    }))
}

/// `ds_bpermute` and `ds_permute`: each lane names another by a byte address, and reads from it or
/// writes to it.
fn permute(s: &mut Statement<'_>, pulls: bool) -> Result<Action> {
    let ((into, span), address, data) = (destination(s, 1)?, s.vgprs(1)?, s.vgprs(1)?);
    let offset = s.number("offset")?.unwrap_or(0) as u32;
    Ok(Action::compute(move |wave| {
        let (exec, mut moved) = (wave.exec(), [0; LANES]);
        for lane in lanes_of(exec) {
            let other = (wave.v[address][lane].wrapping_add(offset) / 4) as usize % LANES;
            let (from, to) = if pulls { (other, lane) } else { (lane, other) };
            if exec >> from & 1 != 0 {
                moved[to] = wave.v[data][from];
            }
        }
        blend(&mut wave.v[into], &moved, exec);
        wave.issue(Queue::Lds, span, false);
    }))
}

fn swizzle(s: &mut Statement<'_>) -> Result<Action> {
    let ((into, span), data) = (destination(s, 1)?, s.vgprs(1)?);
    s.modifier("offset");
    let pattern = usize::from(s.line.immediate);
    if pattern >= 0xc000 {
        return Err(s.refuse("a rotate or FFT pattern"));
    }
    let sources: [usize; LANES] = std::array::from_fn(|lane| {
        if pattern & 0x8000 != 0 {
            lane & !3 | pattern >> (2 * (lane & 3)) & 3
        } else {
            ((lane & pattern | pattern >> 5) ^ pattern >> 10) % LANES
        }
    });
    Ok(Action::compute(move |wave| {
        let exec = wave.exec();
        let moved = sources.map(|from| if exec >> from & 1 != 0 { wave.v[data][from] } else { 0 });
        blend(&mut wave.v[into], &moved, exec);
        wave.issue(Queue::Lds, span, false);
    }))
}
