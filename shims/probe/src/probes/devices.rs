//! What a HIP runtime says of itself and its GPUs.

use std::ffi::CStr;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use shimforge_probe::library::{Library, by_mut};
use shimforge_probe::protocol::{self, Outcome, Report};
use shimforge_rocm::hip::{hipDeviceProp_tR0600, hipErrorNoDevice};

use super::Probe;
use crate::options::Options;

#[derive(Serialize)]
pub(crate) struct Gpu {
    index: i32,
    name: String,
    pub gfx: String,
    integrated: bool,
    pub memory: usize,
    pci: String,
}

pub(crate) fn parse(options: &mut Options) -> Result<Probe> {
    let path = options.path("--hip")?;
    Ok(Box::new(move || {
        protocol::step("loading the runtime");
        let hip = Library::open(&path)?;
        let ask = |function| {
            let mut answer = 0_i32;
            // SAFETY: each of these functions takes one pointer to an int.
            let status = unsafe { hip.call(function, &[by_mut(&mut answer)]) }?;
            anyhow::Ok((status, answer))
        };
        protocol::step("listing the GPUs");
        let count = match ask("hipGetDeviceCount")? {
            (0, count) => count,
            (status, _) if status == hipErrorNoDevice.0 => 0,
            (status, _) => anyhow::bail!("hipGetDeviceCount returned {status}"),
        };
        let gpus = (0..count).map(|index| describe(&hip, index)).collect::<Result<Vec<_>>>()?;
        let version = |function| match ask(function) {
            Ok((0, n)) => Some(format!("{}.{}.{}", n / 10_000_000, n / 100_000 % 100, n % 100_000)),
            _ => None,
        };
        Ok(Report {
            outcome: Outcome::Pass,
            detail: format!("{count} GPU(s)"),
            data: json!({ "version": version("hipRuntimeGetVersion"), "gpus": gpus }),
        })
    }))
}

pub(crate) fn describe(hip: &Library, index: i32) -> Result<Gpu> {
    // SAFETY: the structure holds only integers, for which zero is valid.
    let mut properties: hipDeviceProp_tR0600 = unsafe { std::mem::zeroed() };
    let arguments = [by_mut(&mut properties), index.into()];
    // SAFETY: the function fills in exactly that structure.
    unsafe { hip.check("hipGetDevicePropertiesR0600", &arguments, &[]) }?;
    let text = |field: [std::ffi::c_char; 256]| {
        let bytes = field.map(|c| c as u8);
        CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into_owned()
    };
    let p = &properties;
    Ok(Gpu {
        index,
        name: text(p.name),
        // The name may go on with features, as in `gfx1030:xnack-`.
        gfx: text(p.gcnArchName).split(':').next().unwrap_or_default().to_owned(),
        integrated: p.integrated != 0,
        memory: p.totalGlobalMem as usize,
        pci: format!("{:04x}:{:02x}:{:02x}", p.pciDomainID, p.pciBusID, p.pciDeviceID),
    })
}
