//! What a gfx name says about the instruction set.

use std::fmt;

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
pub struct Target(String);

impl Target {
    /// Takes `gfx1100`, `gfx1010:xnack-` or `amdgcn-amd-amdhsa--gfx1100`.
    pub fn new(id: &str) -> Self {
        let processor = id.rsplit_once("--").map_or(id, |(_, processor)| processor);
        Self(processor.split(':').next().unwrap_or_default().to_owned())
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
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
