//! Dropout. The application's `states` hold a seed and a counter. Each forward call draws a key
//! from them on the device, so a replayed graph gets a new mask. The reserve space keeps the key.

use std::sync::{Arc, Mutex};

use shimforge_common::sync::lock;

use crate::kernel::for_type;
use crate::prelude::*;
use crate::tensor::address;

const STATES_BYTES: usize = 16;
pub(crate) const KEY_BYTES: u64 = 8;

kernel_args! {
    "dropout";
    ---
    /// Draws a key into `key`. If that is null, it starts the states from `seed`.
    struct Generator {
        states: u64,
        key: u64,
        seed: u64,
    }
    struct Mask {
        from: u64,
        to: u64,
        key: u64,
        /// The number of the first element, among all that share the key.
        first: u64,
        count: u64,
        /// An element is dropped if its 32 random bits are below this.
        threshold: u64,
        scale: f64,
        sizes: [Divisor; 8],
        /// In bytes.
        from_strides: [u64; 8],
        to_strides: [u64; 8],
        rank: u32,
        element: u32,
    }
}

kernels! {
    GENERATOR: Generator, 64 = c"dropout_generator";
    DROPOUT: Mask, 256 = c"dropout_f32" c"dropout_f64";
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Dropout {
    probability: f32,
    states: u64,
    seed: u64,
}

/// An RNN's descriptor shares this with the dropout descriptor, whose later changes it follows.
pub(crate) type Shared = Arc<Mutex<Dropout>>;

descriptor!(
    DropoutDesc = Shared as cudnnDropoutDescriptor_t,
    cudnnCreateDropoutDescriptor,
    cudnnDestroyDropoutDescriptor
);

/// The address of a buffer in which kernels keep 64-bit words.
pub(crate) fn aligned(buffer: DevicePtr) -> Result<u64> {
    let address = buffer.untyped().address();
    ensure_valid(address.is_multiple_of(8), "the states or the reserve space are misaligned")?;
    Ok(address)
}

impl Dropout {
    pub(crate) fn drops(&self) -> bool {
        self.probability != 0.0
    }

    /// Stores the key of a new mask.
    pub(crate) fn draw(&self, call: &Call, key: u64) -> Result<()> {
        if !self.drops() {
            return Ok(());
        }
        ensure_valid(self.states != 0, "the dropout descriptor has no states")?;
        call.launch(GENERATOR[0], 1, Generator { states: self.states, key, seed: 0 })
    }

    /// Masks and scales a tensor into another of the same shape, or in place.
    pub(crate) fn apply(
        &self,
        call: &Call,
        (key, first): (u64, u64),
        [(source, from), (target, to)]: [(&Tensor, u64); 2],
    ) -> Result<()> {
        let (element, probability) = (source.element()?, f64::from(self.probability));
        ensure_valid((0.0..=1.0).contains(&probability), "dropout is not between 0 and 1")?;
        let mut mask = Mask {
            from,
            to,
            key,
            first,
            count: source.count(),
            threshold: (probability * 2_f64.powi(32)) as u64,
            scale: 1.0 / (1.0 - probability),
            element: element as u32,
            ..Mask::default()
        };
        for axis in (0..source.rank()).filter(|&axis| source.sizes()[axis] > 1) {
            let mut size = source.sizes()[axis] as u64;
            let [from, to] =
                [source, target].map(|it| (it.strides()[axis] as u64).wrapping_mul(element.size()));
            let continues = |outer: &usize| {
                mask.from_strides[*outer] == from.wrapping_mul(size)
                    && mask.to_strides[*outer] == to.wrapping_mul(size)
            };
            // Dimensions that both tensors pack together cost only one division.
            if let Some(outer) = (mask.rank as usize).checked_sub(1).filter(continues) {
                size = size.saturating_mul(mask.sizes[outer].value);
                mask.rank -= 1;
            }
            let slot = mask.rank as usize;
            (mask.from_strides[slot], mask.to_strides[slot]) = (from, to);
            mask.sizes[slot] = Divisor::new(size.min(i64::MAX as u64));
            mask.rank += 1;
        }
        call.launch_threads(for_type(DROPOUT, element), mask.count, mask)
    }
}

fn restore(
    dropout: DropoutDesc,
    handle: Handle,
    probability: f32,
    (states, bytes): (DevicePtr, usize),
    seed: u64,
) -> Result<()> {
    handle.state()?;
    ensure_valid(states.is_null() || bytes >= STATES_BYTES, "the dropout states are too small")?;
    *lock(&*dropout.get()?) = Dropout { probability, states: aligned(states)?, seed };
    Ok(())
}

fn run(
    handle: Handle,
    dropout: DropoutDesc,
    [(source, from), (target, to)]: [(TensorDesc, DevicePtr); 2],
    (reserve, bytes): (DevicePtr, usize),
    forward: bool,
) -> Result<&'static str> {
    let (dropout, source, target) = (*lock(&*dropout.get()?), source.get()?, target.get()?);
    ensure_valid(source.rank() > 0, "a tensor's descriptor has not been set")?;
    ensure_valid(source.sizes() == target.sizes(), "the tensors differ in shape")?;
    ensure_valid(source.data_type == target.data_type, "the tensors differ in type")?;
    let fits = !reserve.is_null() && bytes as u64 >= KEY_BYTES;
    ensure_valid(fits, "the reserve space is null or too small")?;
    let (key, tensors) = (aligned(reserve)?, [(&source, address(from)?), (&target, address(to)?)]);
    Call::run(handle, |call| {
        if forward {
            dropout.draw(call, key)?;
        }
        dropout.apply(call, (key, 0), tensors)
    })
}

exports! {
    via "host"
    cudnnDropoutGetStatesSize(handle: Handle, size: Out<usize>) =>
        handle.state().and_then(|_| size.write(STATES_BYTES));
    cudnnDropoutGetReserveSpaceSize(x: TensorDesc, size: Out<usize>) =>
        x.get().and_then(|_| size.write(KEY_BYTES as usize));
    cudnnRestoreDropoutDescriptor(
        dropout: DropoutDesc, handle: Handle, probability: f32, states: DevicePtr, bytes: usize,
        seed: u64,
    ) => restore(dropout, handle, probability, (states, bytes), seed);
    cudnnGetDropoutDescriptor(
        dropout: DropoutDesc, handle: Handle, probability: Out<f32>, states: Out<RawPtr>,
        seed: Out<u64>,
    ) => {
        handle.state()?;
        let dropout = *lock(&*dropout.get()?);
        write_optional(probability, dropout.probability)?;
        write_optional(states, RawPtr(dropout.states as usize))?;
        write_optional(seed, dropout.seed)
    };
}

exports! {
    via "host own"
    cudnnSetDropoutDescriptor(
        dropout: DropoutDesc, handle: Handle, probability: f32, states: DevicePtr, bytes: usize,
        seed: u64,
    ) => {
        restore(dropout, handle, probability, (states, bytes), seed)?;
        let start = Generator { states: aligned(states)?, key: 0, seed };
        match states.is_null() {
            true => Ok("host"),
            false => Call::run(handle, |call| call.launch(GENERATOR[0], 1, start)),
        }
    };
    cudnnDropoutForward(
        handle: Handle, dropout: DropoutDesc, x_desc: TensorDesc, x: DevicePtr, y_desc: TensorDesc,
        y: DevicePtr, reserve: DevicePtr, bytes: usize,
    ) => run(handle, dropout, [(x_desc, x), (y_desc, y)], (reserve, bytes), true);
    cudnnDropoutBackward(
        handle: Handle, dropout: DropoutDesc, dy_desc: TensorDesc, dy: DevicePtr,
        dx_desc: TensorDesc, dx: DevicePtr, reserve: DevicePtr, bytes: usize,
    ) => run(handle, dropout, [(dy_desc, dy), (dx_desc, dx)], (reserve, bytes), false);
}
