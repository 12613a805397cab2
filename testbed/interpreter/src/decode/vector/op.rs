//! A vector operation: a loop over the lanes, with the types of what it reads and writes.
//!
//! The types come from the closure that states the operation, so the two cannot disagree.

use crate::machine::wave::{LANES, Lanes, Results, VectorFile, join};
use crate::number::{Type, narrow_f16, widen_f16};

/// The registers that hold the sources, after any staging.
pub(super) type Slots = [usize; 4];
pub(super) type Kernel = Box<dyn Fn(&VectorFile, &Slots, &mut Results) + Send + Sync>;

pub(super) struct Op {
    pub result: Option<Type>,
    /// Whether it gives a bit per lane too: a carry, or a comparison's outcome.
    pub flag: bool,
    pub sources: Vec<Type>,
    /// Whether the wave's [`Denormals`](crate::float::Denormals) apply to its floats.
    pub obeys_mode: bool,
    pub kernel: Kernel,
}

/// A value in one lane.
pub(super) trait Value: Copy + 'static {
    const TYPE: Type;
    fn from_bits(bits: u64) -> Self;
    fn bits(self) -> u64;
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Half(pub f32);

/// Two f16 or bf16 values, as bits.
#[derive(Clone, Copy)]
pub(super) struct Pair(pub u16, pub u16);

/// This lane's bit of a scalar mask.
#[derive(Clone, Copy)]
pub(super) struct Bit(pub bool);

macro_rules! values {
    ($($rust:ty: $ty:ident, $from:expr, $to:expr;)*) => {$(
        impl Value for $rust {
            const TYPE: Type = Type::$ty;
            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                $from(bits)
            }
            #[inline(always)]
            fn bits(self) -> u64 {
                $to(self)
            }
        }
    )*};
}

values! {
    u16: U16, |bits| bits as u16, u64::from;
    i16: I16, |bits| bits as i16, |x| x as u16 as u64;
    u32: U32, |bits| bits as u32, u64::from;
    i32: I32, |bits| bits as i32, |x| x as u32 as u64;
    u64: U64, |bits| bits, |x| x;
    i64: I64, |bits| bits as i64, |x| x as u64;
    f32: F32, |bits| f32::from_bits(bits as u32), |x: f32| x.to_bits().into();
    f64: F64, f64::from_bits, f64::to_bits;
    Half: F16, |bits| Half(widen_f16(bits as u16)), |x: Half| narrow_f16(x.0).into();
    Pair: Pair, |bits| Pair(bits as u16, (bits >> 16) as u16), |x: Pair| u64::from(x.0) | u64::from(x.1) << 16;
    Bit: Mask, |bits| Bit(bits as u32 != 0), |x: Bit| x.0.into();
}

/// What a closure may return: a value, a flag, or both.
pub(super) trait Outcome: 'static {
    const RESULT: Option<Type>;
    const FLAG: bool;
    fn store(self, results: &mut Results, lane: usize);
}

impl<T: Value> Outcome for T {
    const RESULT: Option<Type> = Some(T::TYPE);
    const FLAG: bool = false;
    #[inline(always)]
    fn store(self, results: &mut Results, lane: usize) {
        let bits = self.bits();
        results.low[lane] = bits as u32;
        if size_of::<T>() == 8 {
            results.high[lane] = (bits >> 32) as u32;
        }
    }
}

impl Outcome for bool {
    const RESULT: Option<Type> = None;
    const FLAG: bool = true;
    #[inline(always)]
    fn store(self, results: &mut Results, lane: usize) {
        results.flag[lane] = if self { u32::MAX } else { 0 };
    }
}

impl<T: Value> Outcome for (T, bool) {
    const RESULT: Option<Type> = Some(T::TYPE);
    const FLAG: bool = true;
    #[inline(always)]
    fn store(self, results: &mut Results, lane: usize) {
        self.0.store(results, lane);
        self.1.store(results, lane);
    }
}

/// A source's register, and the next one for the upper half of a 64-bit value.
#[derive(Clone, Copy)]
pub(super) struct Column<'a>(&'a Lanes, &'a Lanes);

impl<'a> Column<'a> {
    #[inline(always)]
    pub(super) fn new(file: &'a VectorFile, slot: usize) -> Self {
        Self(&file[slot], &file[slot + 1])
    }

    #[inline(always)]
    pub(super) fn get<T: Value>(self, lane: usize) -> T {
        let high = if size_of::<T>() == 8 { self.1[lane] } else { 0 };
        T::from_bits(join(self.0[lane], high))
    }
}

macro_rules! constructors {
    ($($name:ident($($source:ident $slot:literal),+);)*) => {$(
        pub(crate) fn $name<$($source: Value,)+ R: Outcome>(
            function: impl Fn($($source),+) -> R + Send + Sync + 'static,
        ) -> Op {
            let kernel: Kernel = Box::new(move |file, slots, results| {
                let columns = [$(Column::new(file, slots[$slot])),+];
                for lane in 0..LANES {
                    function($(columns[$slot].get::<$source>(lane)),+).store(results, lane);
                }
            });
            let sources = vec![$($source::TYPE),+];
            Op { result: R::RESULT, flag: R::FLAG, sources, obeys_mode: true, kernel }
        }
    )*};
}

constructors! {
    unary(A 0);
    binary(A 0, B 1);
    ternary(A 0, B 1, C 2);
    quaternary(A 0, B 1, C 2, D 3);
}
