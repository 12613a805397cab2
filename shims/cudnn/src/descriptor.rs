//! Descriptors: handles of plain values, which the application sets and calls then read.

use std::sync::Mutex;

use shimforge_common::handle::{Handle, Kind};
use shimforge_common::pointer::{In, Out, Plain};
use shimforge_common::status::Result;
use shimforge_common::sync::lock;

/// What a descriptor's handle refers to. A new one holds the default.
#[derive(Default)]
pub(crate) struct Described<T>(Mutex<T>);

impl<T> Described<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }
}

/// Declares a kind of descriptor, the type of its handles, and the exports that create and destroy
/// one: `descriptor!(PoolingDesc = Pooling as cudnnPoolingDescriptor_t, CREATE, DESTROY)`.
macro_rules! descriptor {
    ($alias:ident = $value:ty as $declared:ty, $create:ident, $destroy:ident) => {
        pub(crate) type $alias<'call, Declared = $declared> =
            shimforge_common::handle::Handle<
                'call, $crate::descriptor::Described<$value>, Declared,
            >;

        shimforge_common::handle_kind!(
            $crate::descriptor::Described<$value> as $declared,
            refusal: Error::invalid(
                concat!("a ", stringify!($declared), " is null, destroyed or not ours"),
            ),
            capacity: $crate::descriptor::CAPACITY,
        );

        exports! {
            via "host"
            $create(descriptor: Out<$alias>) =>
                $alias::create(descriptor, || Ok(Default::default()));
            // SAFETY: this call borrows nothing from it, and the API forbids a concurrent one.
            $destroy(descriptor: $alias) => unsafe { descriptor.destroy_unless_null() };
        }
    };
}
pub(crate) use descriptor;

/// How many descriptors of one kind can be alive. An RNN of version 8 takes several for each step
/// of its sequence.
pub(crate) const CAPACITY: usize = 1 << 18;

pub(crate) trait Descriptor<T> {
    /// A copy of its value.
    fn get(self) -> Result<T>;

    fn update<R>(self, change: impl FnOnce(&mut T) -> Result<R>) -> Result<R>;

    /// Replaces its value. `make` does not run unless the descriptor is live.
    fn set(self, make: impl FnOnce() -> Result<T>) -> Result<()>
    where
        Self: Sized,
    {
        self.update(|value| make().map(|made| *value = made))
    }
}

impl<T: Clone, Declared> Descriptor<T> for Handle<'_, Described<T>, Declared>
where
    Described<T>: Kind,
{
    fn get(self) -> Result<T> {
        self.update(|value| Ok(value.clone()))
    }

    fn update<R>(self, change: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        change(&mut lock(&self.state()?.0))
    }
}

/// # Safety
/// The API says that the array has `count` elements.
pub(crate) unsafe fn read_array<T: Plain>(array: In<T>, count: usize) -> Result<Vec<T>> {
    // SAFETY: the caller promised each of them.
    (0..count).map(|index| unsafe { array.read_at(index) }).collect()
}

/// # Safety
/// The API says that the array has room for all of `values`.
pub(crate) unsafe fn write_array<T: Copy>(
    array: Out<T>,
    values: impl IntoIterator<Item = T>,
) -> Result<()> {
    // SAFETY: the caller promised each of them.
    values.into_iter().enumerate().try_for_each(|(index, it)| unsafe { array.write_at(index, it) })
}

/// For a result that the application declines with a null pointer.
pub(crate) fn write_optional<T: Copy>(out: Out<T>, value: T) -> Result<()> {
    if out.is_null() { Ok(()) } else { out.write(value) }
}
