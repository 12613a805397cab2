//! One recorded case, as stored.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::by_value::Value;

/// The newest version of the format. A line without `format` has version 1.
const FORMAT: u32 = 2;
/// Far above any recorded buffer, so that a damaged `size` is an error and not an abort.
const MAX_BUFFER: usize = 1 << 31;

/// A sequence of calls, with the buffers that it uses and what they hold afterwards.
#[derive(Debug, Deserialize)]
pub struct Case {
    pub id: String,
    #[serde(default)]
    format: u32,
    pub(super) tolerance: f64,
    pub(super) buffers: BTreeMap<String, Buffer>,
    pub(super) calls: Vec<Call>,
    pub(super) expect: BTreeMap<String, Bytes>,
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

#[derive(Debug, Deserialize)]
pub(super) struct Buffer {
    #[serde(rename = "type")]
    pub element: Element,
    pub on: Place,
    pub data: Option<Bytes>,
    pub size: Option<usize>,
    pub to: Option<Vec<String>>,
    #[serde(default)]
    pub scratch: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Element {
    F16,
    Bf16,
    F32,
    F64,
    C32,
    C64,
    I8,
    U8,
    I32,
    U32,
    I64,
    Ptr,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Place {
    Host,
    Device,
}

#[derive(Debug, Deserialize)]
pub(super) struct Call {
    #[serde(rename = "fn")]
    pub function: String,
    pub args: Vec<Argument>,
    /// Absent for a function that returns no status.
    pub status: Option<i32>,
    pub returns: Option<Value>,
}

#[derive(Debug)]
pub(super) enum Argument {
    Integer(i64),
    /// The address of this buffer.
    Address(String),
    /// The handle stored in this host buffer.
    Handle(String),
    Value(Value),
}

#[derive(Debug)]
pub(super) struct Bytes(pub Vec<u8>);

impl Case {
    /// Parses one line of a case file, and checks that its names refer to its buffers.
    pub fn parse(line: &str) -> Result<Self> {
        // A newer format may not parse at all, and then its version is the better message.
        let case = serde_json::from_str::<Self>(line);
        let format = match &case {
            Ok(case) => case.format,
            Err(_) => serde_json::from_str::<Version>(line).map_or(0, |version| version.format),
        };
        ensure!(format <= FORMAT, "the case has format {format}; this probe reads up to {FORMAT}");
        let case = case?;
        let buffer = |name: &String| match case.buffers.get(name) {
            Some(buffer) => Ok(buffer),
            None => bail!("{} names no buffer `{name}`", case.id),
        };
        for (name, spec) in &case.buffers {
            let sources = [spec.data.is_some(), spec.size.is_some(), spec.to.is_some()];
            ensure!(sources.contains(&true), "`{name}` needs one of `data`, `size` and `to`");
            ensure!(spec.len() <= MAX_BUFFER, "`{name}` is larger than {MAX_BUFFER} bytes");
            spec.to.iter().flatten().try_for_each(|target| buffer(target).map(drop))?;
        }
        for (name, expected) in &case.expect {
            let size = buffer(name)?.len();
            ensure!(expected.0.len() == size, "`expect` does not give `{name}`'s {size} bytes");
        }
        for argument in case.calls.iter().flat_map(|call| &call.args) {
            match argument {
                Argument::Integer(_) | Argument::Value(_) => {}
                Argument::Address(name) => drop(buffer(name)?),
                Argument::Handle(name) => {
                    let spec = buffer(name)?;
                    let holds_handle = matches!(spec.on, Place::Host) && spec.len() >= 8;
                    ensure!(holds_handle, "`*{name}` needs a host buffer of 8 bytes or more");
                }
            }
        }
        Ok(case)
    }

    /// The first part of the id, such as `gemm`.
    pub fn family(&self) -> &str {
        family(&self.id)
    }
}

pub(super) fn family(id: &str) -> &str {
    id.split_once('/').map_or(id, |(family, _)| family)
}

impl Buffer {
    pub fn len(&self) -> usize {
        let pointers = self.to.as_ref().map(|targets| 8 * targets.len());
        pointers.or(self.data.as_ref().map(|data| data.0.len())).or(self.size).unwrap_or(0)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(input)?).map(Self).map_err(D::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Argument {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        use serde_json::Value as Json;
        match Json::deserialize(input)? {
            object @ Json::Object(_) => {
                Value::deserialize(object).map(Self::Value).map_err(D::Error::custom)
            }
            Json::Null => Ok(Self::Integer(0)),
            Json::String(name) => Ok(match name.strip_prefix('*') {
                Some(holder) => Self::Handle(holder.to_owned()),
                None => Self::Address(name),
            }),
            other => (other.as_i64().or(other.as_u64().map(u64::cast_signed)))
                .map(Self::Integer)
                .ok_or_else(|| D::Error::custom(format!("{other} is not an argument"))),
        }
    }
}
