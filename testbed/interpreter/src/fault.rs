//! Why a code object could not be read, or a launch did not finish.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// Not a code object, or the listing belongs to another one.
    Malformed,
    /// A target, wave size or machine feature that the interpreter does not model.
    Unsupported,
    /// No such kernel, or a grid, block or argument size that it cannot take.
    BadLaunch,
    /// An instruction, operand or modifier that the interpreter does not know.
    UnknownInstruction,
    /// A global, LDS or scratch access outside its allocation.
    OutOfBounds,
    /// A read of LDS that nothing in the workgroup has written.
    UninitialisedLds,
    /// Two waves touched the same LDS, one writing, with no barrier between.
    LdsRace,
    /// A load's destination was used before a wait guaranteed its arrival.
    MissingWait,
    /// WMMA operands that break the layout which the hardware requires.
    WmmaLayout,
    /// The kernel trapped, jumped outside its code or misused a barrier.
    Trap,
    /// A wave ran past [`Launch::wave_step_limit`](crate::Launch::wave_step_limit).
    Runaway,
}

/// The instruction at which a fault happened.
#[derive(Clone, Debug)]
pub struct Site {
    pub kernel: String,
    /// As in the listing.
    pub address: u64,
    pub instruction: String,
    /// The workgroup and the wave within it; `None` for a fault found while decoding.
    pub wave: Option<([u32; 3], usize)>,
}

/// Boxed, so that the `Result` of every interpreted instruction is one word.
#[derive(Clone, Debug)]
pub struct Fault(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: FaultKind,
    message: String,
    site: Option<Site>,
}

pub(crate) type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    #[cold]
    pub(crate) fn new(kind: FaultKind, message: String) -> Self {
        Self(Box::new(Details { kind, message, site: None }))
    }

    #[cold]
    pub(crate) fn at(mut self, site: Site) -> Self {
        self.0.site = Some(site);
        self
    }

    pub fn kind(&self) -> FaultKind {
        self.0.kind
    }

    pub fn site(&self) -> Option<&Site> {
        self.0.site.as_ref()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        if let Some(Site { kernel, address, instruction, wave }) = &self.0.site {
            write!(f, "\n  in {kernel} at {address:#x}: {instruction}")?;
            if let Some(([x, y, z], wave)) = wave {
                write!(f, "\n  workgroup ({x}, {y}, {z}), wave {wave}")?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for Fault {}

/// `fault!(Kind, "format", ...)`
macro_rules! fault {
    ($kind:ident, $($message:tt)+) => {
        $crate::Fault::new($crate::FaultKind::$kind, format!($($message)+))
    };
}
pub(crate) use fault;
