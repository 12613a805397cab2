//! Typed handles. A null, destroyed or foreign one is refused without being dereferenced.
//!
//! A handle is the address of a slot in a static table, and each kind has a table of its own. So a
//! range check recognises the handles of one kind. Slots are reused in rotation, which keeps a
//! destroyed handle invalid for as long as possible.

use std::fmt;
use std::marker::PhantomData;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use shimforge_rocm::abi::{Class, POINTER};
use shimforge_rocm::module::Module;

use crate::pointer::{Out, RawPtr};
use crate::status::{Error, Result, ensure_valid};
use crate::sync::lock;

/// How many handles of one kind can be alive, unless the kind says otherwise.
pub const CAPACITY: usize = 1 << 14;
const PAGE: usize = 4096;

/// The state behind one kind of handle. [`handle_kind!`](crate::handle_kind) implements it.
///
/// Threads may share a handle, so a state that changes holds a mutex or atomics.
pub trait Kind: Sized + Send + Sync + 'static {
    /// The handle's type in the bindings.
    type Declared;
    /// Mixed with a slot's address to mark the slot as live. Libraries that accept each other's
    /// handles must have the same seal, and no two kinds may.
    const SEAL: usize;
    /// The error for a handle that is not live.
    const REFUSAL: Error;

    fn registry() -> &'static Registry<Self>;
}

/// Declares a kind of handle: `handle_kind!(Plan as cuda::toyPlan_t, refusal: Error::invalid(…))`.
/// The seal comes from the name of the declared type, unless `seal: NUMBER` follows.
/// `capacity: POWER_OF_TWO` may follow instead, for a kind of which applications keep very many.
#[macro_export]
macro_rules! handle_kind {
    (@define $state:ty, $declared:ty, $refusal:expr, $seal:expr, $capacity:expr) => {
        impl $crate::handle::Kind for $state {
            type Declared = $declared;
            const SEAL: usize = $seal;
            const REFUSAL: $crate::status::Error = $refusal;

            #[inline(always)]
            fn registry() -> &'static $crate::handle::Registry<Self> {
                static REGISTRY: $crate::handle::Table<[$crate::handle::Slot<$state>; $capacity]> =
                    $crate::handle::Table::new();
                &REGISTRY
            }
        }
    };
    ($state:ty as $declared:ty, refusal: $refusal:expr $(,)?) => {
        $crate::handle_kind!($state as $declared, refusal: $refusal,
            capacity: $crate::handle::CAPACITY);
    };
    ($state:ty as $declared:ty, refusal: $refusal:expr, capacity: $capacity:expr $(,)?) => {
        $crate::handle_kind!(@define $state, $declared, $refusal,
            $crate::rocm::abi::code_of(stringify!($declared)) as usize, $capacity);
    };
    ($state:ty as $declared:ty, refusal: $refusal:expr, seal: $seal:expr $(,)?) => {
        $crate::handle_kind!(@define $state, $declared, $refusal, $seal, $crate::handle::CAPACITY);
    };
}

/// Called with a handle's address after the handle is destroyed.
pub type Listener = extern "C" fn(usize);

#[repr(C)]
struct Entry<T> {
    state: T,
    listeners: Mutex<Vec<Listener>>,
}

/// Other libraries of ours read this, so a change of its layout needs new seals.
#[doc(hidden)]
#[repr(C, align(32))]
pub struct Slot<T> {
    seal: AtomicUsize,
    entry: AtomicPtr<Entry<T>>,
    /// The [`add_listener`] of the library that owns the slot, since only that can read the entry.
    add_listener: AtomicPtr<()>,
}

/// The table of one kind's handles. It is all zeros until used, and so takes no space in the file.
#[repr(C)]
pub struct Table<Slots: ?Sized> {
    next: AtomicUsize,
    slots: Slots,
}

pub type Registry<T> = Table<[Slot<T>]>;

impl<T: Kind, const COUNT: usize> Table<[Slot<T>; COUNT]> {
    #[expect(clippy::new_without_default, reason = "it must be a static")]
    pub const fn new() -> Self {
        assert!(COUNT.is_power_of_two());
        let slots = [const {
            Slot {
                seal: AtomicUsize::new(0),
                entry: AtomicPtr::new(ptr::null_mut()),
                add_listener: AtomicPtr::new(ptr::null_mut()),
            }
        }; COUNT];
        Self { slots, next: AtomicUsize::new(0) }
    }
}

impl<T: Kind> Registry<T> {
    fn insert(&'static self, state: T) -> Result<usize> {
        let entry = Box::into_raw(Box::new(Entry { state, listeners: Mutex::default() }));
        for _ in 0..self.slots.len() {
            let slot = &self.slots[self.next.fetch_add(1, Ordering::Relaxed) % self.slots.len()];
            let (success, failure) = (Ordering::AcqRel, Ordering::Relaxed);
            if slot.entry.compare_exchange(ptr::null_mut(), entry, success, failure).is_ok() {
                let address = ptr::from_ref(slot).expose_provenance();
                slot.add_listener.store(add_listener::<T> as *mut (), Ordering::Relaxed);
                slot.seal.store(address ^ T::SEAL, Ordering::Release);
                return Ok(address);
            }
        }
        // SAFETY: it came from `Box::into_raw` above, and no slot took it.
        drop(unsafe { Box::from_raw(entry) });
        Err(Error::no_memory("too many handles of this kind are alive; destroy some"))
    }

    #[inline(always)]
    fn slot(&self, address: usize) -> Option<&Slot<T>> {
        // Both factors are powers of two, so one mask tests the range and the alignment.
        let offsets = (self.slots.len() - 1) * size_of::<Slot<T>>();
        let offset = address.wrapping_sub(self.slots.as_ptr().addr());
        (offset & !offsets == 0).then(|| &self.slots[offset / size_of::<Slot<T>>()])
    }
}

extern "C" fn add_listener<T: Kind>(address: usize, listener: Listener) {
    if let Some(entry) = Handle::<T>(address, PhantomData).entry() {
        lock(&entry.listeners).push(listener);
    }
}

/// A handle as the application passes it, which may be any value at all. The application promises
/// not to destroy it during the call.
///
/// `Declared` is for an API that gives one kind of handle a second C type.
#[repr(transparent)]
pub struct Handle<'call, T: Kind, Declared = <T as Kind>::Declared>(
    usize,
    PhantomData<(&'call T, Declared)>,
);

// SAFETY: it is one word, and any value of that is checked before it is used.
unsafe impl<T: Kind, Declared> crate::pointer::Plain for Handle<'_, T, Declared> {}

impl<'call, T: Kind, Declared> Handle<'call, T, Declared> {
    /// Writes a new handle to `out`. `make` is not run if that is null.
    pub fn create(out: Out<'_, Self>, make: impl FnOnce() -> Result<T>) -> Result<()> {
        ensure_valid(!out.is_null(), "the pointer that receives the handle is null")?;
        let state = make()?;
        // SAFETY: the handle goes straight to the application.
        out.write(unsafe { Self::register(state) }?)
    }

    /// A new handle, which lives until [`Handle::destroy`].
    ///
    /// # Safety
    /// The caller chooses `'call`, and must not use the result once the application has the handle.
    pub unsafe fn register(state: T) -> Result<Self> {
        Ok(Self(T::registry().insert(state)?, PhantomData))
    }

    #[inline(always)]
    fn entry(self) -> Option<&'call Entry<T>> {
        // SAFETY: a slot holds null or a live box. Only `destroy` frees that, and its caller
        // promises that no call is using the handle.
        unsafe { T::registry().slot(self.0)?.entry.load(Ordering::Acquire).as_ref() }
    }

    #[inline(always)]
    pub fn state(self) -> Result<&'call T> {
        self.entry().map(|entry| &entry.state).ok_or(T::REFUSAL)
    }

    /// Drops the state, then tells the listeners.
    ///
    /// # Safety
    /// No reference from [`Handle::state`] may be used afterwards. That holds in an export that
    /// does nothing else, since the application must not destroy a handle during another call on it.
    pub unsafe fn destroy(self) -> Result<()> {
        // Of two threads that destroy one handle, only the one that clears the seal goes on.
        let slot = T::registry().slot(self.0);
        let slot =
            slot.filter(|slot| slot.seal.swap(0, Ordering::AcqRel) != 0).ok_or(T::REFUSAL)?;
        // SAFETY: a sealed slot holds a box from `insert`, and nothing else takes it.
        let entry = unsafe { Box::from_raw(slot.entry.swap(ptr::null_mut(), Ordering::AcqRel)) };
        let listeners = std::mem::take(&mut *lock(&entry.listeners));
        drop(entry);
        listeners.into_iter().for_each(|listener| listener(self.0));
        Ok(())
    }

    /// For an API in which destroying a null handle succeeds.
    ///
    /// # Safety
    /// As for [`Handle::destroy`].
    pub unsafe fn destroy_unless_null(self) -> Result<()> {
        // SAFETY: the caller promised it.
        if self.is_null() { Ok(()) } else { unsafe { self.destroy() } }
    }

    pub fn address(self) -> usize {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    /// Accepts a live handle of this kind from any library of ours in the process.
    pub fn ensure_live_anywhere(self) -> Result<()> {
        let is_live = match T::registry().slot(self.0) {
            Some(_) => self.entry().is_some(),
            None => is_sealed_elsewhere(self.0, T::SEAL),
        };
        if is_live { Ok(()) } else { Err(T::REFUSAL) }
    }

    /// Has `listener` called when the handle is destroyed, by whichever library made it. The
    /// listener's own library must stay loaded until then.
    pub fn on_destroy(self, listener: Listener) -> Result<()> {
        self.ensure_live_anywhere()?;
        // SAFETY: the seal shows that this is a slot of this layout, which `insert` has filled.
        let add = unsafe {
            let slot = &*ptr::with_exposed_provenance::<Slot<T>>(self.0);
            let add = slot.add_listener.load(Ordering::Acquire);
            std::mem::transmute::<*mut (), extern "C" fn(usize, Listener)>(add)
        };
        add(self.0, listener);
        Ok(())
    }

    /// Hides [`AnyDeclared::declared`](crate::ffi::AnyDeclared::declared), so that the prototype
    /// check notices a handle in the place of another kind.
    #[doc(hidden)]
    pub fn declared() -> Option<Declared> {
        None
    }
}

impl<T: Kind, Declared> Out<'_, Handle<'_, T, Declared>> {
    #[doc(hidden)]
    pub fn declared() -> Option<*mut Declared> {
        None
    }
}

fn is_sealed_elsewhere(address: usize, seal: usize) -> bool {
    /// Pages of other libraries that have held a handle. Those libraries stay loaded.
    static KNOWN: [AtomicUsize; 64] = [const { AtomicUsize::new(usize::MAX) }; 64];
    let page = address / PAGE;
    let known = &KNOWN[page % KNOWN.len()];
    if !address.is_multiple_of(size_of::<Slot<()>>())
        || (known.load(Ordering::Acquire) != page && Module::containing(address).is_none())
    {
        return false;
    }
    // SAFETY: the address is aligned and lies in the image of a module that stays loaded.
    let found = unsafe { ptr::with_exposed_provenance::<usize>(address).read_volatile() };
    if found == address ^ seal {
        known.store(page, Ordering::Release);
    }
    found == address ^ seal
}

impl<T: Kind, Declared> Clone for Handle<'_, T, Declared> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Kind, Declared> Copy for Handle<'_, T, Declared> {}

impl<T: Kind, Declared> Class for Handle<'_, T, Declared> {
    const CODE: u64 = POINTER;
}

impl<T: Kind, Declared> fmt::Debug for Handle<'_, T, Declared> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        RawPtr(self.0).fmt(f)
    }
}
