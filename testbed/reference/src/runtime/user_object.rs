//! HIP's user objects: data of the caller's that a graph keeps alive, with its destructor.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;

type Destructor = unsafe extern "C" fn(*mut c_void);

/// When the last reference goes, its destructor becomes due.
pub(crate) struct UserObject(pub Destructor, pub u64);

thread_local! {
    static DUE: RefCell<Vec<(Destructor, u64)>> = const { RefCell::new(Vec::new()) };
    static IN_DESTRUCTOR: Cell<bool> = const { Cell::new(false) };
}

impl Drop for UserObject {
    fn drop(&mut self) {
        DUE.with_borrow_mut(|due| due.push((self.0, self.1)));
    }
}

/// For the end of an entry point, once the runtime's lock is released.
pub(crate) fn run_due_destructors() {
    for (destructor, data) in DUE.try_with(RefCell::take).unwrap_or_default() {
        IN_DESTRUCTOR.set(true);
        // SAFETY: the caller of `hipUserObjectCreate` gave this function for this pointer.
        unsafe { destructor(std::ptr::with_exposed_provenance_mut(data as usize)) };
        IN_DESTRUCTOR.set(false);
    }
}

/// HIP may run a destructor on the very thread that completes queued work.
pub(crate) fn refuse_call_from_destructor(name: &str) {
    if IN_DESTRUCTOR.get() {
        report!("a user object's destructor calls {name}, which can deadlock in HIP");
        std::process::abort();
    }
}
