//! Runs a case and judges it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::by_value::{self, Slot};
use super::case::{Argument, Buffer, Call, Case, Place};
use super::compare::{first_difference, same_value};
use super::{Summary, Verdict};
use crate::device::{Device, Memory};
use crate::library::Unsupported;
use crate::library::{Library, by_ref};

/// Follows every buffer, to catch a write past its end.
const GUARD: [u8; 64] = [0xa5; 64];
const CUBLAS_STATUS_NOT_SUPPORTED: i32 = 15;

/// The libraries under test, and the device whose memory they are given.
pub struct Target {
    device: Device,
    cublas: Library,
    cublaslt: Library,
}

impl Target {
    pub fn open(device: Device, cublas: &Path, cublaslt: &Path) -> Result<Self> {
        // NVIDIA's cuBLAS imports its Lt library, so that one goes first.
        let cublaslt = Library::open(cublaslt)?;
        Ok(Self { device, cublas: Library::open(cublas)?, cublaslt })
    }

    /// Runs the cases in order.
    pub fn run_all(&self, cases: &[Case]) -> Summary {
        let mut summary = Summary::default();
        cases.iter().for_each(|case| summary.record(case, self.run(case)));
        summary
    }

    /// Runs one case. A case is a program: its calls are made as they are written.
    pub fn run(&self, case: &Case) -> Verdict {
        match self.try_run(case) {
            Ok(()) => Verdict::Pass,
            Err(error) if error.is::<Unsupported>() => Verdict::Unsupported(format!("{error:#}")),
            Err(error) => Verdict::Wrong(format!("{error:#}")),
        }
    }

    fn try_run(&self, case: &Case) -> Result<()> {
        let mut storage = BTreeMap::new();
        for (name, buffer) in &case.buffers {
            storage.insert(name.as_str(), Storage::new(&self.device, buffer)?);
        }
        for (name, buffer) in &case.buffers {
            storage[name.as_str()].write(&initial_bytes(buffer, &storage))?;
        }
        self.device.synchronize()?;
        // The first wrong status ends the case: later calls would use objects that it did not make.
        case.calls.iter().try_for_each(|call| self.call(call, &storage, case.tolerance))?;

        for (name, buffer) in &case.buffers {
            let after = storage[name.as_str()].read()?;
            let (got, guard) = after.split_at(buffer.len());
            ensure!(guard == GUARD, "wrote past the end of {name}");
            match case.expect.get(name) {
                _ if buffer.scratch => {}
                None => ensure!(after == initial_bytes(buffer, &storage), "{name} must not change"),
                Some(want) => {
                    let difference = first_difference(buffer.element, got, &want.0, case.tolerance);
                    if let Some((index, got, want)) = difference {
                        bail!("{name}[{index}] is {got}, recorded {want}");
                    }
                }
            }
        }
        Ok(())
    }

    fn call(&self, call: &Call, storage: &BTreeMap<&str, Storage>, tolerance: f64) -> Result<()> {
        let Call { function, args, status, returns } = call;
        let slots: Vec<Slot> = (args.iter())
            .map(|argument| match argument {
                Argument::Integer(value) => Slot::Integer(*value),
                Argument::Address(name) => Slot::Integer(storage[name.as_str()].address()),
                Argument::Handle(name) => Slot::Integer(storage[name.as_str()].handle()),
                Argument::Value(value) => Slot::Value(value),
            })
            .collect();
        let library = if function.starts_with("cublasLt") { &self.cublaslt } else { &self.cublas };
        let Some(recorded) = status else {
            // SAFETY: the arguments and the result's type were recorded for this function.
            let got =
                unsafe { by_value::call(library.address(function)?, &slots, returns.as_ref()) }?;
            self.device.synchronize().with_context(|| format!("after {function}"))?;
            if let (Some(got), Some(want)) = (&got, returns) {
                let same = same_value(got, want, tolerance);
                ensure!(same, "{function} returned {got:?}, recorded {want:?}");
            }
            return Ok(());
        };
        let integer = |slot: &Slot| match slot {
            Slot::Integer(value) => Ok(*value),
            Slot::Value(_) => bail!("{function} returns a status, so it takes no number by value"),
        };
        let slots = slots.iter().map(integer).collect::<Result<Vec<_>>>()?;
        // SAFETY: the arguments are those that were recorded for this function, over live buffers.
        let status = unsafe { library.call(function, &slots) }?;
        self.device.synchronize().with_context(|| format!("after {function}"))?;
        if status == *recorded {
            return Ok(());
        }
        let reason = format!("{function} returned {status}, recorded {recorded}");
        if status == CUBLAS_STATUS_NOT_SUPPORTED {
            bail!(Unsupported(reason))
        } else {
            bail!(reason)
        }
    }
}

fn initial_bytes(buffer: &Buffer, storage: &BTreeMap<&str, Storage>) -> Vec<u8> {
    let mut bytes = match (&buffer.to, &buffer.data) {
        (Some(targets), _) => {
            targets.iter().flat_map(|t| storage[t.as_str()].address().to_le_bytes()).collect()
        }
        (None, Some(data)) => data.0.clone(),
        (None, None) => vec![0; buffer.len()],
    };
    bytes.extend(GUARD);
    bytes
}

enum Storage<'a> {
    /// `u128` gives the alignment of a double complex, and `Cell` lets the library write.
    Host {
        words: Box<[Cell<u128>]>,
        size: usize,
    },
    Device(Memory<'a>),
}

impl<'a> Storage<'a> {
    fn new(device: &'a Device, buffer: &Buffer) -> Result<Self> {
        let size = buffer.len() + GUARD.len();
        Ok(match buffer.on {
            Place::Host => Self::Host { words: vec![Cell::new(0); size.div_ceil(16)].into(), size },
            Place::Device => Self::Device(device.allocate(size)?),
        })
    }

    fn address(&self) -> i64 {
        match self {
            Self::Host { words, .. } => by_ref(&**words),
            Self::Device(memory) => memory.address(),
        }
    }

    fn handle(&self) -> i64 {
        match self {
            Self::Host { words, .. } => words[0].get() as i64,
            Self::Device(_) => unreachable!("`Case::parse` allows handles only in host buffers"),
        }
    }

    fn write(&self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Host { words, .. } => {
                for (word, chunk) in words.iter().zip(bytes.chunks(16)) {
                    let mut padded = [0; 16];
                    padded[..chunk.len()].copy_from_slice(chunk);
                    word.set(u128::from_le_bytes(padded));
                }
                Ok(())
            }
            Self::Device(memory) => memory.write(bytes),
        }
    }

    fn read(&self) -> Result<Vec<u8>> {
        match self {
            Self::Host { words, size } => {
                Ok(words.iter().flat_map(|word| word.get().to_le_bytes()).take(*size).collect())
            }
            Self::Device(memory) => memory.read(),
        }
    }
}
