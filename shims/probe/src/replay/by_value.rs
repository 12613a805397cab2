//! Calls that pass or return floating-point numbers by value, as cuBLAS's legacy API does.

use std::ffi::{CStr, c_char};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

/// More than any legacy function takes.
const SLOTS: usize = 16;

/// An argument or a result that is more than an integer.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Value {
    I32(i32),
    F32(f32),
    F64(f64),
    C32([f32; 2]),
    C64([f64; 2]),
    Text(String),
}

pub(super) enum Slot<'a> {
    Integer(i64),
    Value(&'a Value),
}

/// What a call left in `xmm0` and `xmm1`.
#[repr(C)]
struct Pair(f64, f64);

impl Value {
    /// The parts of a number, for comparing. Text has none.
    pub fn parts(&self) -> Vec<f64> {
        match *self {
            Self::I32(value) => vec![value.into()],
            Self::F32(value) => vec![value.into()],
            Self::F64(value) => vec![value],
            Self::C32(parts) => parts.map(f64::from).into(),
            Self::C64(parts) => parts.into(),
            Self::Text(_) => Vec::new(),
        }
    }

    /// The eight-byte words of a floating-point value.
    fn words(&self) -> Result<Vec<u64>> {
        Ok(match *self {
            Self::F32(value) => vec![value.to_bits().into()],
            Self::F64(value) => vec![value.to_bits()],
            Self::C32([re, im]) => vec![u64::from(re.to_bits()) | u64::from(im.to_bits()) << 32],
            Self::C64(parts) => parts.map(f64::to_bits).into(),
            Self::I32(_) | Self::Text(_) => bail!("{self:?} can only be a result"),
        })
    }

    /// A value of this one's type, read from the words that a call returned.
    ///
    /// # Safety
    /// For text, the first word must be null or a C string.
    unsafe fn like(&self, [low, high]: [u64; 2]) -> Self {
        let single = |bits: u64| f32::from_bits(bits as u32);
        match self {
            Self::I32(_) => Self::I32(low as i32),
            Self::F32(_) => Self::F32(single(low)),
            Self::F64(_) => Self::F64(f64::from_bits(low)),
            Self::C32(_) => Self::C32([single(low), single(low >> 32)]),
            Self::C64(_) => Self::C64([low, high].map(f64::from_bits)),
            Self::Text(_) if low == 0 => Self::Text("(null)".into()),
            Self::Text(_) => {
                let text = std::ptr::with_exposed_provenance::<c_char>(low as usize);
                // SAFETY: the caller vouches for the string.
                Self::Text(unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
            }
        }
    }
}

/// Calls `function`. It returns a value of the same type as `like`, or nothing of interest.
///
/// # Safety
/// The function must have these parameters and that result, and the arguments must be valid.
pub(super) unsafe fn call(
    function: *const (),
    arguments: &[Slot],
    like: Option<&Value>,
) -> Result<Option<Value>> {
    let (mut integers, mut floats) = (Vec::new(), Vec::new());
    // Windows returns sixteen bytes through a hidden first argument, and passes them by address.
    let mut wide_result = 0_u128;
    let mut wide_arguments = [0_u128; SLOTS];
    let returns_by_address = cfg!(windows) && matches!(like, Some(Value::C64(_)));
    if returns_by_address {
        integers.push((&raw mut wide_result).expose_provenance() as u64);
    }
    for (argument, copy) in arguments.iter().zip(&mut wide_arguments) {
        match argument {
            Slot::Integer(value) => integers.push(value.cast_unsigned()),
            Slot::Value(value) => match value.words()?[..] {
                [word] if cfg!(windows) => integers.push(word),
                [low, high] if cfg!(windows) => {
                    *copy = u128::from(low) | u128::from(high) << 64;
                    integers.push(std::ptr::from_mut(copy).expose_provenance() as u64);
                }
                ref words => floats.extend(words),
            },
        }
    }
    let too_many = "too many arguments for a call by value";
    anyhow::ensure!(arguments.len() <= SLOTS, too_many);
    let integers = padded(&integers).context(too_many)?;
    let floats = padded(&floats).context(too_many)?.map(f64::from_bits);

    // SAFETY: the caller vouches for the call, and each arm reads the registers that the
    // platform returns that type in.
    unsafe {
        let words = match like {
            Some(Value::F32(_) | Value::F64(_)) => {
                [invoke::<f64>(function, integers, floats).to_bits(), 0]
            }
            Some(Value::C32(_) | Value::C64(_)) if !cfg!(windows) => {
                let Pair(low, high) = invoke(function, integers, floats);
                [low, high].map(f64::to_bits)
            }
            _ => match invoke::<u64>(function, integers, floats) {
                _ if returns_by_address => [wide_result as u64, (wide_result >> 64) as u64],
                word => [word, 0],
            },
        };
        Ok(like.map(|like| like.like(words)))
    }
}

fn padded<const N: usize>(words: &[u64]) -> Option<[u64; N]> {
    let mut all = [0; N];
    all.get_mut(..words.len())?.copy_from_slice(words);
    Some(all)
}

/// # Safety
/// As for [`call`]. The first parameter must not be a floating-point number.
unsafe fn invoke<R>(function: *const (), a: [u64; SLOTS], f: [f64; 8]) -> R {
    // SAFETY: System V fills the integer and the floating-point registers independently. Windows
    // assigns the first four by position, and a variadic call puts each float among them in both
    // of its registers, so the callee finds it wherever it looks. The caller cleans up in both.
    unsafe {
        let function =
            std::mem::transmute::<*const (), unsafe extern "C" fn(u64, ...) -> R>(function);
        macro_rules! call_with {
            ($($next:expr),*) => {
                function(
                    a[0], $($next,)* a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13],
                    a[14], a[15],
                )
            };
        }
        if cfg!(windows) {
            call_with!(f64::from_bits(a[1]), f64::from_bits(a[2]), f64::from_bits(a[3]))
        } else {
            call_with!(a[1], a[2], a[3], f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[repr(C)]
    struct Single(f32, f32);

    extern "C" fn wide(n: i32, a: f32, z: Pair, m: i64, b: f64, c: Single, k: i32) -> Pair {
        let integers = f64::from(n) + 10.0 * m as f64 + 100.0 * f64::from(k);
        Pair(integers + z.0 * f64::from(a * c.0), z.1 * b + f64::from(c.1))
    }

    extern "C" fn narrow(n: i32, c: Single, a: f32) -> Single {
        Single(c.0 * a, c.1 + n as f32)
    }

    extern "C" fn real(n: i32, a: f64) -> f32 {
        n as f32 - a as f32
    }

    #[test]
    fn numbers_reach_the_callee_and_come_back() {
        let parts = |function: *const (), arguments: &[Slot], like| {
            // SAFETY: each call below matches its function.
            unsafe { call(function, arguments, Some(&like)) }.unwrap().unwrap().parts()
        };
        let (a, z) = (Value::F32(0.5), Value::C64([0.25, 3.0]));
        let (b, c) = (Value::F64(-2.0), Value::C32([4.0, 0.125]));
        let ([a, z, b, c], i) = ([&a, &z, &b, &c].map(|v| move || Slot::Value(v)), Slot::Integer);
        let mixed = [i(1), a(), z(), i(2), b(), c(), i(3)];
        assert_eq!(parts(wide as _, &mixed, Value::C64([0.0; 2])), [321.5, -5.875]);
        assert_eq!(parts(narrow as _, &[i(7), c(), a()], Value::C32([0.0; 2])), [2.0, 7.125]);
        assert_eq!(parts(real as _, &[i(7), b()], Value::F32(0.0)), [9.0]);
    }
}
