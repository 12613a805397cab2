//! A thread id that takes one instruction to read on x86-64.

/// Never zero, and always even. A new thread may get the id of one that has ended.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn id() -> usize {
    let block;
    // SAFETY: each system keeps the address of the thread's control block at this place in it.
    unsafe {
        #[cfg(windows)]
        std::arch::asm!("mov {}, gs:[0x30]", out(reg) block, options(nostack, readonly, pure));
        #[cfg(not(windows))]
        std::arch::asm!("mov {}, fs:[0]", out(reg) block, options(nostack, readonly, pure));
    }
    block
}

#[cfg(not(target_arch = "x86_64"))]
pub fn id() -> usize {
    thread_local!(static ANCHOR: usize = const { 0 });
    ANCHOR.with(|anchor| std::ptr::from_ref(anchor).addr())
}
