//! What a gfx name says about the instruction set.

use std::fmt;

use crate::fault::{Result, fault};

/// The RDNA processors, by their number in the low byte of an ELF header's flags.
#[rustfmt::skip]
const MACHINES: [(u32, &str); 21] = [
    (0x33, "gfx1010"), (0x34, "gfx1011"), (0x35, "gfx1012"), (0x42, "gfx1013"), (0x36, "gfx1030"),
    (0x37, "gfx1031"), (0x38, "gfx1032"), (0x39, "gfx1033"), (0x3e, "gfx1034"), (0x3d, "gfx1035"),
    (0x45, "gfx1036"), (0x41, "gfx1100"), (0x46, "gfx1101"), (0x47, "gfx1102"), (0x44, "gfx1103"),
    (0x43, "gfx1150"), (0x4a, "gfx1151"), (0x55, "gfx1152"), (0x58, "gfx1153"), (0x48, "gfx1200"),
    (0x4e, "gfx1201"),
];

/// The instruction sets that the interpreter executes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    /// gfx101x
    Rdna1,
    /// gfx103x
    Rdna2,
    /// gfx110x and gfx115x
    Rdna3,
    /// gfx120x
    Rdna4,
}

/// A processor name such as `gfx1100`, without feature suffixes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Processor(String);

impl Processor {
    /// Takes `gfx1100`, `gfx1010:xnack-` or `amdgcn-amd-amdhsa--gfx1100`.
    pub fn new(id: &str) -> Self {
        let processor = id.rsplit_once("--").map_or(id, |(_, processor)| processor);
        Self(processor.split(':').next().unwrap_or_default().to_owned())
    }

    /// For code objects whose metadata names no target, as Tensile's.
    pub(crate) fn from_elf_flags(flags: u32) -> Option<Self> {
        MACHINES.iter().find(|(number, _)| *number == flags & 0xff).map(|(_, name)| Self::new(name))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// `None` for targets that the interpreter does not execute, such as GCN and CDNA.
    pub fn generation(&self) -> Option<Generation> {
        let number = self.0.strip_prefix("gfx")?;
        match number.parse::<u32>().ok()? / 10 {
            101 => Some(Generation::Rdna1),
            103 => Some(Generation::Rdna2),
            110 | 115 => Some(Generation::Rdna3),
            120 => Some(Generation::Rdna4),
            _ => None,
        }
    }

    pub(crate) fn require_generation(&self) -> Result<Generation> {
        self.generation().ok_or_else(|| {
            fault!(Unsupported, "the interpreter executes RDNA1 to RDNA4, which {self} is not")
        })
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
