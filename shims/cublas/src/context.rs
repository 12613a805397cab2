//! Where and how a call runs, as the application has set it.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::backend::hip;
use crate::pointer::Ptr;
use crate::scratch::Buffer;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Context {
    pub stream: Ptr,
    /// The application's, or empty.
    pub workspace: Buffer,
    pub device_scalars: bool,
    pub atomics: bool,
}

#[derive(Clone, Copy)]
pub enum Field {
    /// As the application named it.
    Stream,
    Workspace,
    WorkspaceBytes,
    DeviceScalars,
    Atomics,
}

/// A context that threads share. Each field is read and written on its own.
#[derive(Default)]
pub struct SharedContext([AtomicUsize; Field::Atomics as usize + 1]);

impl SharedContext {
    #[inline(always)]
    pub fn get(&self, field: Field) -> usize {
        self.0[field as usize].load(Relaxed)
    }

    #[inline(always)]
    pub fn set(&self, field: Field, value: usize) {
        self.0[field as usize].store(value, Relaxed);
    }

    pub fn load(&self) -> Context {
        Context {
            stream: hip::stream(Ptr(self.get(Field::Stream))),
            workspace: Buffer {
                address: Ptr(self.get(Field::Workspace)),
                bytes: self.get(Field::WorkspaceBytes),
            },
            device_scalars: self.get(Field::DeviceScalars) != 0,
            atomics: self.get(Field::Atomics) != 0,
        }
    }

    pub fn copy_from(&self, other: &Self) {
        self.0.iter().zip(&other.0).for_each(|(to, from)| to.store(from.load(Relaxed), Relaxed));
    }

    /// The workspace comes first, since it is what most often differs.
    #[inline(always)]
    pub fn equals(&self, other: &Self) -> bool {
        use Field::*;
        let same = |field| self.get(field) == other.get(field);
        same(Workspace)
            && same(WorkspaceBytes)
            && same(Stream)
            && same(DeviceScalars)
            && same(Atomics)
    }
}
