//! What a launch is given, and what it reports.

/// Which mistakes end a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Checks {
    /// Every mistake that the interpreter can detect, even if a GPU would let it pass.
    #[default]
    Strict,
    /// For kernels that are known to work on the hardware, and that rely on what it tolerates:
    /// races, missing waits, and LDS accesses that are out of range or read what was never written.
    /// Global memory is still checked.
    Relaxed,
}

/// One launch, in HIP's terms.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// In workgroups.
    pub grid: [u32; 3],
    /// In work-items.
    pub block: [u32; 3],
    /// The explicit arguments, at the offsets in [`Kernel::args`](crate::Kernel::args). The
    /// interpreter fills in the hidden ones.
    pub args: &'a [u8],
    pub dynamic_lds_bytes: u32,
    /// A wave that executes more instructions than this is taken to be stuck.
    pub wave_step_limit: u64,
    pub checks: Checks,
}

impl<'a> Launch<'a> {
    pub fn new(grid: [u32; 3], block: [u32; 3], args: &'a [u8]) -> Self {
        let checks = Checks::Strict;
        Self { grid, block, args, dynamic_lds_bytes: 0, wave_step_limit: 1 << 31, checks }
    }
}

/// What a finished launch did.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    /// Instructions executed, each counted once for its whole wave.
    pub instructions: u64,
}
