//! Reads environment variables, and sets them for the duration of one call into a library.
//!
//! rocBLAS reads some settings only from the environment, when it creates a handle. They must not
//! stay set, or the application's child processes would inherit them.

use std::io;
use std::path::PathBuf;

use crate::process_lock::ProcessLock;

/// A path from the environment, without the quotes and spaces that `set` leaves on it.
pub fn path_variable(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name)?;
    let path: PathBuf = match value.to_str() {
        Some(text) => text.trim().trim_matches('"').into(),
        None => value.into(),
    };
    (!path.as_os_str().is_empty()).then_some(path)
}

/// Runs `call` with these variables set, and then puts the environment back.
pub fn with<T>(variables: &[(&str, &str)], call: impl FnOnce() -> T) -> io::Result<T> {
    // Without the lock, one caller could mistake another's temporary values for the application's,
    // and restore those.
    let _turn = ProcessLock::take()?;
    let _undo = Change::new(variables);
    Ok(call())
}

/// The variables' previous values, which dropping this restores.
#[cfg(windows)]
struct Change(Vec<(String, Option<std::ffi::OsString>)>);

#[cfg(windows)]
impl Change {
    fn new(variables: &[(&str, &str)]) -> Self {
        let swap = |&(name, value): &(&str, &str)| {
            let before = std::env::var_os(name);
            // SAFETY: on Windows the system guards the environment with a lock.
            unsafe { std::env::set_var(name, value) };
            (name.to_owned(), before)
        };
        Self(variables.iter().map(swap).collect())
    }
}

#[cfg(windows)]
impl Drop for Change {
    fn drop(&mut self) {
        for (name, before) in &self.0 {
            // SAFETY: as above.
            unsafe {
                match before {
                    Some(value) => std::env::set_var(name, value),
                    None => std::env::remove_var(name),
                }
            }
        }
    }
}

#[cfg(unix)]
use unix::Change;

/// `setenv` frees memory that another thread's `getenv` may be reading. So the whole array is
/// exchanged for one that is never freed.
#[cfg(unix)]
mod unix {
    use std::ffi::{CStr, CString, c_char};
    use std::ptr;
    use std::sync::atomic::AtomicPtr;
    use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
    use std::sync::{Mutex, PoisonError};

    unsafe extern "C" {
        safe static environ: AtomicPtr<*const c_char>;
    }

    pub(super) struct Change {
        before: *mut *const c_char,
        during: *mut *const c_char,
    }

    impl Change {
        pub(super) fn new(variables: &[(&str, &str)]) -> Self {
            // The last array and its entries are kept, and reused if the same environment is wanted
            // again.
            static LAST: Mutex<(Vec<CString>, usize)> = Mutex::new((Vec::new(), 0));
            let before = environ.load(Acquire);
            // `getenv` takes the first entry of a name.
            let added =
                variables.iter().flat_map(|(name, value)| CString::new(format!("{name}={value}")));
            // SAFETY: the environment is null, or an array of C strings that ends in a null.
            let present = (0..).map_while(|index| unsafe {
                let entry = *ptr::NonNull::new(before)?.add(index).as_ptr();
                (!entry.is_null()).then(|| CStr::from_ptr(entry).to_owned())
            });
            let entries: Vec<_> = added.chain(present).collect();
            let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
            if last.0 != entries {
                let pointers = entries.iter().map(|entry| entry.clone().into_raw().cast_const());
                let array = Vec::from_iter(pointers.chain([ptr::null()])).leak();
                *last = (entries, array.as_mut_ptr().expose_provenance());
            }
            let during = ptr::with_exposed_provenance_mut(last.1);
            environ.store(during, Release);
            Self { before, during }
        }
    }

    impl Drop for Change {
        fn drop(&mut self) {
            // If another thread has added a variable meanwhile, its array is the one to keep.
            environ.compare_exchange(self.during, self.before, AcqRel, Acquire).ok();
        }
    }
}

#[cfg(test)]
#[test]
fn variables_hold_for_the_call_alone() {
    let read =
        || ["SHIMFORGE_UNSET", "PATH", "CARGO_PKG_NAME"].map(|name| std::env::var(name).ok());
    let before = read();
    assert!(before[1].is_some());
    for value in ["0", "0", "1"] {
        let during = with(&[("SHIMFORGE_UNSET", value), ("PATH", "elsewhere")], read).unwrap();
        assert_eq!(during, [Some(value.into()), Some("elsewhere".into()), before[2].clone()]);
        assert_eq!(read(), before);
    }
}
