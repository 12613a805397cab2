//! Tells live handles from null, destroyed and foreign ones, without following a stray pointer.
//!
//! A handle is the address of a slot in a static table, so this library's own are recognised by a
//! range check. Slots are reused in rotation, which keeps a destroyed handle invalid for as long
//! as possible.

use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use shimforge_rocm::module::Module;

use crate::handle::State;

const CAPACITY: usize = 1 << 14;
const PAGE: usize = 4096;

/// Mixed with a slot's address to mark it live. Every library of the overlay reads the others'
/// seals, so changing a slot's layout means changing this.
const SEAL: usize = 0x7368_696d_666f_7202;

/// Called with a handle's address once that is destroyed.
pub type Listener = extern "C" fn(usize);

#[repr(C, align(32))]
struct Slot {
    seal: AtomicUsize,
    state: AtomicPtr<State>,
    /// The [`listen`] of the library whose slot this is, since only that can read the state.
    listen: AtomicPtr<()>,
}

static SLOTS: [Slot; CAPACITY] = [const {
    Slot {
        seal: AtomicUsize::new(0),
        state: AtomicPtr::new(ptr::null_mut()),
        listen: AtomicPtr::new(ptr::null_mut()),
    }
}; CAPACITY];

/// Gives the state back if every slot is taken.
pub fn insert(state: Box<State>) -> Result<usize, Box<State>> {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let state = Box::into_raw(state);
    for _ in 0..CAPACITY {
        let slot = &SLOTS[NEXT.fetch_add(1, Ordering::Relaxed) % CAPACITY];
        let (success, failure) = (Ordering::AcqRel, Ordering::Relaxed);
        if slot.state.compare_exchange(ptr::null_mut(), state, success, failure).is_ok() {
            let address = ptr::from_ref(slot).expose_provenance();
            slot.listen.store(listen as *mut (), Ordering::Relaxed);
            slot.seal.store(address ^ SEAL, Ordering::Release);
            return Ok(address);
        }
    }
    // SAFETY: it came from `Box::into_raw` above, and no slot took it.
    Err(unsafe { Box::from_raw(state) })
}

#[inline(always)]
fn slot(address: usize) -> Option<&'static Slot> {
    // Both factors are powers of two, so one mask tests the range and the alignment.
    const OFFSETS: usize = (CAPACITY - 1) * size_of::<Slot>();
    let offset = address.wrapping_sub(SLOTS.as_ptr().addr());
    (offset & !OFFSETS == 0).then(|| &SLOTS[offset / size_of::<Slot>()])
}

#[inline(always)]
pub fn get<'call>(address: usize) -> Option<&'call State> {
    // SAFETY: a slot holds null or a live box, and cuBLAS forbids destroying a handle during a call
    // on it.
    unsafe { slot(address)?.state.load(Ordering::Acquire).as_ref() }
}

pub fn remove(address: usize) -> Option<Box<State>> {
    let slot = slot(address)?;
    // Of two threads that destroy one handle, only the one that breaks the seal goes on.
    (slot.seal.swap(0, Ordering::AcqRel) != 0).then(|| {
        // SAFETY: a sealed slot holds a box from `insert`, and nothing else takes it.
        unsafe { Box::from_raw(slot.state.swap(ptr::null_mut(), Ordering::AcqRel)) }
    })
}

/// Whether this is a live handle of any library of the overlay in this process.
pub fn is_live_anywhere(address: usize) -> bool {
    /// Pages of other libraries that have held a handle. Those libraries stay loaded.
    static KNOWN: [AtomicUsize; 64] = [const { AtomicUsize::new(usize::MAX) }; 64];
    if slot(address).is_some() {
        return get(address).is_some();
    }
    let page = address / PAGE;
    let known = &KNOWN[page % KNOWN.len()];
    if !address.is_multiple_of(size_of::<Slot>())
        || (known.load(Ordering::Acquire) != page && Module::containing(address).is_none())
    {
        return false;
    }
    // SAFETY: the address is aligned and lies in the image of a module that stays loaded.
    let seal = unsafe { ptr::with_exposed_provenance::<usize>(address).read_volatile() };
    if seal == address ^ SEAL {
        known.store(page, Ordering::Release);
    }
    seal == address ^ SEAL
}

extern "C" fn listen(address: usize, listener: Listener) {
    get(address).inspect(|state| state.add_listener(listener));
}

/// False if this is no live handle of any library of the overlay.
pub fn notify_on_destroy(address: usize, listener: Listener) -> bool {
    let is_live = is_live_anywhere(address);
    if is_live {
        // SAFETY: the seal shows that this is a slot of this layout, and `insert` has filled it.
        let listen = unsafe {
            let slot = &*ptr::with_exposed_provenance::<Slot>(address);
            let listen = slot.listen.load(Ordering::Acquire);
            std::mem::transmute::<*mut (), extern "C" fn(usize, Listener)>(listen)
        };
        listen(address, listener);
    }
    is_live
}
