//! LLVM's assembly syntax: operands and modifiers.

use crate::machine::wave::{EXEC, M0, SGPRS, TTMP, VCC};
use crate::machine::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::number::Type;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    /// `half` is set by a `.l` (false) or `.h` (true) suffix.
    Vector {
        first: usize,
        count: usize,
        half: Option<bool>,
    },
    Scalar {
        first: usize,
        count: usize,
    },
    Constant(Constant),
    Scc,
    Null,
    Off,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Constant {
    /// Printed in decimal: an inline integer, the same bits whatever the operand's type.
    Integer(i64),
    /// Printed with a point: an inline float, in the operand's own format.
    Float(f64),
    /// Printed in hexadecimal: a word that follows the instruction.
    Literal(u64),
}

#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub place: Place,
    pub negate: bool,
    pub absolute: bool,
    pub sign_extend: bool,
}

impl Constant {
    pub(crate) fn bits(self, ty: Type) -> u64 {
        match (self, ty) {
            (Self::Integer(value), _) => value as u64,
            (Self::Float(value), Type::F16) => ty.to_bits(value),
            (Self::Float(value), _) if ty.bits() == 64 => value.to_bits(),
            (Self::Float(value), _) => Type::F32.to_bits(value),
            (Self::Literal(word), Type::F64) if word >> 32 == 0 => word << 32,
            (Self::Literal(word), Type::I64) if word >> 32 == 0 => Type::I32.extend(word),
            (Self::Literal(word), _) => word,
        }
    }
}

impl Operand {
    pub(crate) fn plain(place: Place) -> Self {
        Self { place, negate: false, absolute: false, sign_extend: false }
    }

    pub(crate) fn is_plain(&self) -> bool {
        !(self.negate || self.absolute || self.sign_extend)
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let call = |name: &str| text.strip_prefix(name)?.strip_suffix(')');
        let minus = text.strip_prefix('-').filter(|rest| !starts_with_digit(rest));
        let bars = text.strip_prefix('|').and_then(|rest| rest.strip_suffix('|'));
        if let Some(inner) = minus.or_else(|| call("neg(")) {
            Some(Self { negate: true, ..Self::parse(inner)? })
        } else if let Some(inner) = bars.or_else(|| call("abs(")) {
            Some(Self { absolute: true, ..Self::parse(inner)? })
        } else if let Some(inner) = call("sext(") {
            Some(Self { sign_extend: true, ..Self::parse(inner)? })
        } else {
            place(call("lit(").unwrap_or(text)).map(Self::plain)
        }
    }
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

fn place(text: &str) -> Option<Place> {
    let scalar = |first, count| Some(Place::Scalar { first, count });
    let aperture = |base: u64| Some(Place::Constant(Constant::Integer(base as i64)));
    match text {
        "off" => return Some(Place::Off),
        "null" => return Some(Place::Null),
        "src_scc" => return Some(Place::Scc),
        "vcc_lo" => return scalar(VCC, 1),
        "vcc_hi" => return scalar(VCC + 1, 1),
        "vcc" => return scalar(VCC, 2),
        "exec_lo" => return scalar(EXEC, 1),
        "exec_hi" => return scalar(EXEC + 1, 1),
        "exec" => return scalar(EXEC, 2),
        "m0" => return scalar(M0, 1),
        "src_shared_base" => return aperture(SHARED_APERTURE),
        "src_private_base" => return aperture(PRIVATE_APERTURE),
        _ => {}
    }
    if let Some(rest) = text.strip_prefix('v') {
        let (rest, half) = match rest.split_once('.') {
            None => (rest, None),
            Some((rest, "l")) => (rest, Some(false)),
            Some((rest, "h")) => (rest, Some(true)),
            Some(_) => return None,
        };
        let (first, count) = registers(rest)?;
        Some(Place::Vector { first, count, half })
    } else if let Some(rest) = text.strip_prefix('s') {
        registers(rest)
            .filter(|(first, count)| first + count <= SGPRS)
            .and_then(|r| scalar(r.0, r.1))
    } else if let Some(rest) = text.strip_prefix("ttmp") {
        let (first, count) = registers(rest).filter(|(first, count)| first + count <= 16)?;
        scalar(TTMP + first, count)
    } else {
        constant(text).map(Place::Constant)
    }
}

/// `7` or `[4:7]`, as the first register and the count.
fn registers(text: &str) -> Option<(usize, usize)> {
    let Some(range) = text.strip_prefix('[') else {
        return Some((text.parse::<u8>().ok()?.into(), 1));
    };
    let (first, last) = range.strip_suffix(']')?.split_once(':')?;
    let (first, last) = (first.parse::<u8>().ok()?, last.parse::<u8>().ok()?);
    Some((first.into(), usize::from(last.checked_sub(first)?) + 1))
}

fn constant(text: &str) -> Option<Constant> {
    if let Some(digits) = text.strip_prefix("0x") {
        u64::from_str_radix(digits, 16).ok().map(Constant::Literal)
    } else if text.contains('.') {
        text.parse().ok().map(Constant::Float)
    } else {
        integer(text).map(Constant::Integer)
    }
}

/// Decimal or hexadecimal, with an optional sign.
pub(crate) fn integer(text: &str) -> Option<i64> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let size = match digits.strip_prefix("0x") {
        Some(hex) => u32::from_str_radix(hex, 16),
        None => digits.parse(),
    };
    Some(sign * i64::from(size.ok()?))
}

/// `[1,0,1]`
pub(crate) fn list(text: &str) -> Option<Vec<u8>> {
    text.strip_prefix('[')?.strip_suffix(']')?.split(',').map(|item| item.parse().ok()).collect()
}

/// Splits what follows a mnemonic into operands, which commas separate, and `key:value`
/// modifiers, which spaces separate.
pub(crate) fn split(text: &str) -> (Vec<&str>, Vec<(&str, &str)>) {
    let (mut operands, mut modifiers) = (Vec::new(), Vec::new());
    let mut expects_operand = true;
    for word in text.split_ascii_whitespace() {
        let (key, value) = word.split_once(':').unwrap_or((word, ""));
        if expects_operand && (value.is_empty() || key.contains('[')) {
            expects_operand = word.ends_with(',');
            operands.push(word.trim_end_matches(','));
        } else {
            modifiers.push((key, value));
        }
    }
    (operands, modifiers)
}
