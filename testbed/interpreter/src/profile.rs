//! Static figures for a kernel: the GPU resources that it occupies, and what its hot loop does.

use std::collections::BTreeMap;
use std::fmt;

use crate::disassembly::Line;
use crate::{Generation, Kernel, Processor};

#[derive(Clone, Debug)]
pub struct Profile {
    /// Registers, spills, LDS and scratch.
    pub kernel: Kernel,
    /// `None` for a target whose register file is not known here.
    pub occupancy: Option<Occupancy>,
    /// `None` if no loop multiplies and adds.
    pub inner_loop: Option<InnerLoop>,
}

/// Waves per SIMD, as registers and LDS allow with workgroups of the kernel's largest size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occupancy {
    pub waves: u32,
    pub limit: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Math {
    Fma,
    Dot,
    Wmma,
}

/// Of the innermost loops that multiply and add, the one that does the most arithmetic.
#[derive(Clone, Copy, Debug)]
pub struct InnerLoop {
    pub math: Math,
    /// Instructions of that kind. A dual-issue pair is one instruction.
    pub math_instructions: usize,
    /// All instructions but waits and scheduling hints, which take no issue slot of an ALU.
    pub instructions: usize,
    /// The fewest instructions of that kind between a read of LDS and the wait for it.
    pub read_lead: Option<usize>,
}

impl InnerLoop {
    /// Between 0 and 1.
    pub fn share(&self) -> f64 {
        self.math_instructions as f64 / self.instructions as f64
    }
}

impl fmt::Display for Math {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Fma => "FMA",
            Self::Dot => "dot",
            Self::Wmma => "WMMA",
        })
    }
}

impl Profile {
    pub(crate) fn new(target: &Processor, kernel: &Kernel, lines: &[Line]) -> Self {
        let occupancy = occupancy(target, kernel);
        Self { kernel: kernel.clone(), occupancy, inner_loop: inner_loop(lines) }
    }
}

fn occupancy(target: &Processor, kernel: &Kernel) -> Option<Occupancy> {
    const SIMDS: u32 = 4;
    let name = target.name();
    let large = matches!(name, "gfx1100" | "gfx1101" | "gfx1151" | "gfx1200" | "gfx1201");
    // Registers per lane of a SIMD, their allocation step, wave slots, and KiB of LDS per 4 SIMDs.
    let (registers, step, limit, lds_kib) = match (target.generation(), kernel.wave_size) {
        (Some(Generation::Rdna1), 32) => (1024, 8, 20, 128),
        (Some(_), 32) if large => (1536, 24, 16, 128),
        (Some(_), 32) => (1024, 16, 16, 128),
        _ if matches!(name, "gfx803" | "gfx900" | "gfx902" | "gfx906" | "gfx90c") => {
            (256, 4, 10, 64)
        }
        _ => return None,
    };
    let by_registers = registers / kernel.vgprs.max(1).next_multiple_of(step);
    let waves_per_group = kernel.max_workgroup_size.div_ceil(kernel.wave_size.max(1));
    // Each workgroup of several waves needs one of the barriers, of which there are 16 per 64 KiB.
    let by_barriers = if waves_per_group > 1 { lds_kib / 4 } else { SIMDS * limit };
    let by_lds = (lds_kib * 1024).checked_div(kernel.lds_bytes).unwrap_or(u32::MAX);
    let by_groups = by_lds.min(by_barriers).saturating_mul(waves_per_group).div_ceil(SIMDS);
    Some(Occupancy { waves: by_registers.min(by_groups).min(limit), limit })
}

fn math(line: &Line) -> Option<Math> {
    let kind = |text: &str| {
        let name = text.strip_prefix("v_")?;
        let name = name.strip_prefix("dual_").or_else(|| name.strip_prefix("pk_")).unwrap_or(name);
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        if starts(&["wmma", "mfma"]) {
            Some(Math::Wmma)
        } else if starts(&["dot"]) {
            Some(Math::Dot)
        } else {
            starts(&["fma", "mac_f", "mad_f", "mad_mix", "mad_i32_i24"]).then_some(Math::Fma)
        }
    };
    line.text.split(" :: ").filter_map(kind).max()
}

fn is_hint(line: &Line) -> bool {
    ["s_wait", "s_delay_alu", "s_clause", "s_nop"].iter().any(|hint| line.text.starts_with(hint))
}

/// How many LDS operations a wait leaves in flight.
fn lds_wait(line: &Line) -> Option<usize> {
    let hexadecimal = |text| usize::from_str_radix(text, 16).ok();
    if let Some(count) = line.text.strip_prefix("s_wait_dscnt 0x") {
        return hexadecimal(count);
    }
    if let Some((_, counts)) = line.text.split_once("cnt_dscnt 0x") {
        return hexadecimal(counts).map(|both| both & 0x3f);
    }
    line.text.split_once("lgkmcnt(")?.1.split_once(')')?.0.parse().ok()
}

/// Goes round the loop twice, since a read at its end is waited for at its start.
fn read_lead(body: &[Line]) -> Option<usize> {
    let (mut in_flight, mut done, mut leads) = (Vec::new(), 0, Vec::new());
    for line in body.iter().chain(body) {
        if line.text.starts_with("ds_") {
            let reads = line.text.starts_with("ds_read") || line.text.starts_with("ds_load");
            in_flight.push(reads.then_some(done));
        } else if let Some(left) = lds_wait(line) {
            let finished = in_flight.drain(..in_flight.len().saturating_sub(left));
            leads.extend(finished.flatten().map(|issued| done - issued));
        }
        done += usize::from(math(line).is_some());
    }
    leads.into_iter().min()
}

fn inner_loop(lines: &[Line]) -> Option<InnerLoop> {
    let kinds: Vec<_> = lines.iter().map(math).collect();
    // A loop may have several branches back to its start, and the last one ends it.
    let loops: BTreeMap<usize, usize> = (0..lines.len())
        .filter_map(|last| {
            let target = lines[last].branch_target()?;
            let first = lines.binary_search_by_key(&target, |line| line.address).ok()?;
            (first <= last && kinds[first..last].iter().any(Option::is_some))
                .then_some((first, last))
        })
        .collect();
    let loops = Vec::from_iter(loops);
    let contains = |outer: &(usize, usize), inner: &(usize, usize)| {
        outer != inner && outer.0 <= inner.0 && inner.1 <= outer.1
    };
    loops
        .iter()
        .filter(|outer| !loops.iter().any(|inner| contains(outer, inner)))
        .filter_map(|&(first, last)| {
            let math = kinds[first..=last].iter().copied().max()??;
            Some(InnerLoop {
                math,
                math_instructions: kinds[first..=last].iter().filter(|&&k| k == Some(math)).count(),
                instructions: lines[first..=last].iter().filter(|line| !is_hint(line)).count(),
                read_lead: read_lead(&lines[first..=last]),
            })
        })
        .max_by_key(|found| (found.math, found.math_instructions, usize::MAX - found.instructions))
}
