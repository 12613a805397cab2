//! Element types, and their bytes.

use half::{bf16, f16};

use super::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    E4m3,
    E5m2,
    F16,
    Bf16,
    F32,
    F64,
    C32,
    C64,
    I8,
    I32,
    I64,
}

fn take<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let mut array = [0; N];
    array.copy_from_slice(&bytes[..N]);
    array
}

impl Kind {
    pub(crate) fn size(self) -> usize {
        match self {
            Self::E4m3 | Self::E5m2 | Self::I8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::C32 | Self::I64 => 8,
            Self::C64 => 16,
        }
    }

    pub(crate) fn is_complex(self) -> bool {
        self != self.real()
    }

    pub(crate) fn is_fp8(self) -> bool {
        matches!(self, Self::E4m3 | Self::E5m2)
    }

    /// The type of the real part.
    pub(crate) fn real(self) -> Self {
        match self {
            Self::C32 => Self::F32,
            Self::C64 => Self::F64,
            other => other,
        }
    }

    /// Reads the element at the start of `bytes`.
    pub(crate) fn load(self, bytes: &[u8]) -> Value {
        Value::real(match self {
            Self::E4m3 | Self::E5m2 => self.decode_fp8(bytes[0]),
            Self::F16 => f16::from_le_bytes(take(bytes)).into(),
            Self::Bf16 => bf16::from_le_bytes(take(bytes)).into(),
            Self::F32 => f32::from_le_bytes(take(bytes)).into(),
            Self::F64 => f64::from_le_bytes(take(bytes)),
            Self::I8 => (bytes[0] as i8).into(),
            Self::I32 => i32::from_le_bytes(take(bytes)).into(),
            Self::I64 => i64::from_le_bytes(take(bytes)) as f64,
            Self::C32 | Self::C64 => {
                let part = self.real();
                return Value { re: part.load(bytes).re, im: part.load(&bytes[part.size()..]).re };
            }
        })
    }

    /// Writes the nearest element at the start of `bytes`. Integers and FP8 saturate.
    pub(crate) fn store(self, value: Value, bytes: &mut [u8]) {
        let (x, bytes) = (value.re, &mut bytes[..self.size()]);
        match self {
            Self::E4m3 | Self::E5m2 => bytes[0] = self.encode_fp8(x),
            // These are rounded to f32 first, because the GPU computes them in f32.
            Self::F16 => bytes.copy_from_slice(&f16::from_f32(x as f32).to_le_bytes()),
            Self::Bf16 => bytes.copy_from_slice(&bf16::from_f32(x as f32).to_le_bytes()),
            Self::F32 => bytes.copy_from_slice(&(x as f32).to_le_bytes()),
            Self::F64 => bytes.copy_from_slice(&x.to_le_bytes()),
            Self::I8 => bytes[0] = x.round_ties_even() as i8 as u8,
            Self::I32 => bytes.copy_from_slice(&(x.round_ties_even() as i32).to_le_bytes()),
            Self::I64 => bytes.copy_from_slice(&(x as i64).to_le_bytes()),
            Self::C32 | Self::C64 => {
                let part = self.real();
                part.store(value, bytes);
                part.store(Value::real(value.im), &mut bytes[part.size()..]);
            }
        }
    }

    pub(crate) fn bytes(self, value: Value) -> Vec<u8> {
        let mut bytes = vec![0; self.size()];
        self.store(value, &mut bytes);
        bytes
    }

    /// What a register of this type would hold.
    pub(crate) fn round(self, value: Value) -> Value {
        let mut bytes = [0; 16];
        self.store(value, &mut bytes);
        self.load(&bytes)
    }

    /// `a * x + b * y` in this compute type. Integers wrap, and a zero `b` ignores `y`.
    pub(crate) fn combine(self, a: Value, x: Value, b: Value, y: Value) -> Value {
        if self != Self::I32 {
            return a.scales(x) + b.scales(y);
        }
        let [a, x, b, y] = [a, x, b, y].map(|value| value.re as i64 as i32);
        Value::real(a.wrapping_mul(x).wrapping_add(b.wrapping_mul(y)).into())
    }

    fn decode_fp8(self, code: u8) -> f64 {
        if self == Self::E5m2 {
            return f16::from_bits(u16::from(code) << 8).into();
        }
        let (exponent, fraction) = (i32::from(code >> 3 & 15), f64::from(code & 7));
        let magnitude = match exponent {
            0 => fraction / 512.0,
            15 if fraction == 7.0 => f64::NAN,
            _ => (8.0 + fraction) * 2f64.powi(exponent - 10),
        };
        if code < 0x80 { magnitude } else { -magnitude }
    }

    fn encode_fp8(self, x: f64) -> u8 {
        if x.is_nan() {
            return 0x7f;
        }
        let largest = if self == Self::E4m3 { 0x7e } else { 0x7b };
        // Codes rise with their magnitudes. Stop at the first whose upper boundary is not passed.
        let code = (0..largest).find(|&code| {
            let boundary = (self.decode_fp8(code) + self.decode_fp8(code + 1)) / 2.0;
            x.abs() < boundary || (x.abs() == boundary && code % 2 == 0)
        });
        code.unwrap_or(largest) | if x.is_sign_negative() { 0x80 } else { 0 }
    }
}
