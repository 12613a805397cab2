//! One lock for all of our libraries in a process.
//!
//! Each library has its own copy of this crate, and so of any `static`. Only the system can hold a
//! lock that they share.

pub(crate) use system::ProcessLock;

#[cfg(windows)]
mod system {
    use std::io;
    use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};

    use windows_sys::Win32::Foundation::WAIT_FAILED;
    use windows_sys::Win32::System::Threading::{
        CreateMutexW, INFINITE, ReleaseMutex, WaitForSingleObject,
    };

    /// A mutex that is named after the process. The thread that takes it must drop it.
    pub(crate) struct ProcessLock(OwnedHandle);

    impl ProcessLock {
        pub(crate) fn take() -> io::Result<Self> {
            let name = format!("Local\\shimforge-{}\0", std::process::id());
            let name = Vec::from_iter(name.encode_utf16());
            // SAFETY: the name ends in a zero, and the attributes may be null. The result is null,
            // or a handle that nothing else owns.
            let mutex = unsafe {
                HandleOrNull::from_raw_handle(CreateMutexW(std::ptr::null(), 0, name.as_ptr()))
            };
            let mutex = OwnedHandle::try_from(mutex).map_err(|_| io::Error::last_os_error())?;
            // SAFETY: the handle is open.
            match unsafe { WaitForSingleObject(mutex.as_raw_handle(), INFINITE) } {
                WAIT_FAILED => Err(io::Error::last_os_error()),
                _ => Ok(Self(mutex)),
            }
        }
    }

    impl Drop for ProcessLock {
        fn drop(&mut self) {
            // SAFETY: the handle is open.
            unsafe { ReleaseMutex(self.0.as_raw_handle()) };
        }
    }
}

#[cfg(unix)]
mod system {
    use std::fs::File;
    use std::io;

    /// A file lock on `/proc/self`.
    pub(crate) struct ProcessLock(File);

    impl ProcessLock {
        pub(crate) fn take() -> io::Result<Self> {
            let folder = File::open("/proc/self")?;
            loop {
                match folder.lock() {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    locked => return locked.map(|()| Self(folder)),
                }
            }
        }
    }

    impl Drop for ProcessLock {
        fn drop(&mut self) {
            // Closing the file might not release the lock: a child that was forked meanwhile has it
            // open too.
            self.0.unlock().ok();
        }
    }
}

#[cfg(test)]
#[test]
fn one_thread_holds_it_at_a_time() {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    let is_held = AtomicBool::new(false);
    let take_turns = || {
        for _ in 0..200 {
            let _lock = ProcessLock::take().unwrap();
            assert!(!is_held.swap(true, SeqCst));
            std::thread::yield_now();
            is_held.store(false, SeqCst);
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(take_turns)));
}
