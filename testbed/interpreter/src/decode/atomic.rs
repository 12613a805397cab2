//! What atomic instructions compute, in global memory and in LDS.

use crate::float;
use crate::machine::wave::{Wave, join};
use crate::number::Type;

#[derive(Clone, Copy)]
pub(super) struct Atomic {
    pub ty: Type,
    /// Compare-and-swap, which has a second source.
    pub compares: bool,
    function: fn(Type, u64, u64) -> u64,
}

impl Atomic {
    /// From `add_u32`, `cmpswap_b64`, or the older `smin` and `cmpswap_x2`.
    pub(super) fn find(name: &str) -> Option<Self> {
        let (stem, suffix) = name.rsplit_once('_').unwrap_or((name, ""));
        let ty = match (stem, suffix) {
            ("smin" | "smax", "") => Type::I32,
            ("smin" | "smax", "x2") => Type::I64,
            ("fmin" | "fmax", "") => Type::F32,
            ("fmin" | "fmax", "x2") => Type::F64,
            (_, "") => Type::U32,
            (_, "x2") => Type::U64,
            _ => Type::parse(suffix).filter(|ty| ty.bits() >= 32)?,
        };
        let compares = matches!(stem, "cmpswap" | "cmpst" | "cmpstore");
        let function: fn(Type, u64, u64) -> u64 = match (stem, ty.is_float()) {
            ("swap" | "wrxchg" | "storexchg", false) => |_, _, data| data,
            (_, false) if compares => |_, _, data| data,
            ("add", false) => |_, old, data| old.wrapping_add(data),
            ("sub", false) => |_, old, data| old.wrapping_sub(data),
            ("and", false) => |_, old, data| old & data,
            ("or", false) => |_, old, data| old | data,
            ("xor", false) => |_, old, data| old ^ data,
            ("inc", false) => |_, old, data| if old >= data { 0 } else { old + 1 },
            ("dec", false) => |_, old, data| if old == 0 || old > data { data } else { old - 1 },
            ("min" | "smin" | "umin", false) => |ty, a, b| if less(ty, a, b) { a } else { b },
            ("max" | "smax" | "umax", false) => |ty, a, b| if less(ty, a, b) { b } else { a },
            ("add", true) => |ty, a, b| ty.to_bits(ty.to_number(a) + ty.to_number(b)),
            ("min" | "min_num" | "fmin", true) => {
                |ty, a, b| ty.to_bits(float::min(ty.to_number(a), ty.to_number(b)))
            }
            ("max" | "max_num" | "fmax", true) => {
                |ty, a, b| ty.to_bits(float::max(ty.to_number(a), ty.to_number(b)))
            }
            _ => return None,
        };
        Some(Self { ty, compares, function })
    }

    pub(super) fn bytes(self) -> usize {
        4 * self.ty.registers()
    }

    /// Updates `cell` for one lane, and leaves its old value in the registers at `into`.
    pub(super) fn apply(self, cell: &mut [u8], wave: &mut Wave, lane: usize, registers: Registers) {
        let wide = self.ty.bits() == 64;
        let read = |first: usize| {
            self.ty
                .extend(join(wave.v[first][lane], if wide { wave.v[first + 1][lane] } else { 0 }))
        };
        let mut old = [0; 8];
        old[..cell.len()].copy_from_slice(cell);
        let old = self.ty.extend(u64::from_le_bytes(old));
        if !self.compares || old == read(registers.expected) {
            let new = (self.function)(self.ty, old, read(registers.data));
            cell.copy_from_slice(&new.to_le_bytes()[..cell.len()]);
        }
        if let Some(into) = registers.into {
            wave.v[into][lane] = old as u32;
            if wide {
                wave.v[into + 1][lane] = (old >> 32) as u32;
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Registers {
    pub into: Option<usize>,
    pub data: usize,
    pub expected: usize,
}

fn less(ty: Type, a: u64, b: u64) -> bool {
    if ty.is_signed() { (a as i64) < b as i64 } else { a < b }
}
