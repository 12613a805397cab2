//! Checks a recorded call against the function's prototype, and converts its values.

use std::ffi::{CStr, c_char};

use anyhow::{Context, Result, bail, ensure};

use super::case::{Argument, Call, Value};
use super::storage::Buffers;
use crate::signature::{Bits, Signature, Type};

/// The arguments for the thunk. It is an error if they, or the recorded result, do not fit.
pub(super) fn arguments(
    call: &Call,
    signature: &Signature,
    buffers: &Buffers,
) -> Result<Vec<Bits>> {
    let (expected, given) = (signature.parameters.len(), call.args.len());
    ensure!(expected == given, "it takes {expected} arguments, and the case gives {given}");
    let result = signature.result;
    if call.status.is_some() {
        ensure!(is_int(result), "it returns {result}, not a status; use `returns`");
    }
    if let Some(recorded) = call.returns.as_ref().map(Value::ty) {
        let fits = recorded == result || (is_int(recorded) && is_int(result));
        ensure!(fits, "it returns {result}, and the case records {recorded}");
    }
    let convert = |(index, (argument, &ty)): (usize, (&Argument, &Type))| {
        bits(argument, ty, buffers).with_context(|| format!("argument {} has type {ty}", index + 1))
    };
    call.args.iter().zip(signature.parameters).enumerate().map(convert).collect()
}

fn is_int(ty: Type) -> bool {
    matches!(ty, Type::I32 | Type::U32)
}

fn bits(argument: &Argument, ty: Type, buffers: &Buffers) -> Result<Bits> {
    let range = match ty {
        // The sign of C's `char` depends on the platform.
        Type::I8 => i8::MIN.into()..=u8::MAX.into(),
        Type::U8 => 0..=u8::MAX.into(),
        Type::I16 => i16::MIN.into()..=i16::MAX.into(),
        Type::U16 => 0..=u16::MAX.into(),
        Type::I32 => i32::MIN.into()..=i32::MAX.into(),
        Type::U32 => 0..=u32::MAX.into(),
        Type::I64 | Type::U64 | Type::Pointer => i64::MIN..=i64::MAX,
        _ => return float_bits(argument, ty),
    };
    let integer = match argument {
        Argument::Integer(value) if range.contains(value) => *value,
        Argument::Integer(value) => bail!("{value} is out of its range"),
        Argument::Address(at) if ty == Type::Pointer => buffers.address(at),
        Argument::Address(at) => bail!("the case gives the address of `{}`", at.buffer),
        // The thunk takes as many of the eight bytes as the parameter has.
        Argument::Contents(at) => buffers.contents(at),
        Argument::Value(value) => bail!("the case gives {}; write a plain integer", value.ty()),
    };
    Ok(Bits(integer.cast_unsigned().into()))
}

fn float_bits(argument: &Argument, ty: Type) -> Result<Bits> {
    let single = |value: f32| u128::from(value.to_bits());
    let double = |value: f64| u128::from(value.to_bits());
    Ok(Bits(match (argument, ty) {
        (&Argument::Value(Value::F32(value)), Type::F32) => single(value),
        (&Argument::Value(Value::F64(value)), Type::F64) => double(value),
        (&Argument::Value(Value::C32([re, im])), Type::C32) => single(re) | single(im) << 32,
        (&Argument::Value(Value::C64([re, im])), Type::C64) => double(re) | double(im) << 64,
        (_, Type::C32 | Type::C64) => bail!("write it as {{\"{ty}\": [RE, IM]}}"),
        _ => bail!("write it as {{\"{ty}\": NUMBER}}"),
    }))
}

/// What a function returned, if a case can record that type.
///
/// # Safety
/// For text, `bits` must be null or the address of a C string.
pub(super) unsafe fn result(ty: Type, Bits(bits): Bits) -> Option<Value> {
    let single = |bits: u128| f32::from_bits(bits as u32);
    let double = |bits: u128| f64::from_bits(bits as u64);
    Some(match ty {
        Type::I32 | Type::U32 => Value::I32(bits as i32),
        Type::F32 => Value::F32(single(bits)),
        Type::F64 => Value::F64(double(bits)),
        Type::C32 => Value::C32([bits, bits >> 32].map(single)),
        Type::C64 => Value::C64([bits, bits >> 64].map(double)),
        Type::Text if bits == 0 => Value::Text("(null)".into()),
        Type::Text => {
            let text = std::ptr::with_exposed_provenance::<c_char>(bits as usize);
            // SAFETY: the caller guarantees that this is a C string.
            Value::Text(unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
        }
        _ => return None,
    })
}
